# shellcheck shell=bash
# Building for 64-bit Arm on Debian. Source it after setup.sh.

# fetch_arm_libraries FOLDER PACKAGE... unpacks their arm64 builds there; the system stays as it is.
fetch_arm_libraries() {
    local root=$1 state=$1.apt package link
    shift
    local apt=(
        apt-get -q -y -o APT::Architecture=arm64 -o APT::Architectures=arm64
        -o "Dir::State=$state" -o "Dir::State::status=$state/status" -o "Dir::Cache=$state"
        -o Debug::NoLocking=1 -o "APT::Sandbox::User=$(id -un)"
    )
    say "Fetching libraries for arm64"
    rm -rf "$state" && mkdir -p "$state"/{lists,archives}/partial && : >"$state/status" || return
    "${apt[@]}" update >/dev/null &&
        "${apt[@]}" install --download-only --no-install-recommends "$@" >/dev/null || return
    for package in "$state"/archives/*.deb; do
        dpkg-deb -x "$package" "$state/root" || return
    done
    # Absolute links would lead out of the folder.
    while IFS= read -r -d '' link; do
        ln -sfnr "$state/root$(readlink "$link")" "$link" || return
    done < <(find "$state/root" -type l -lname '/*' -print0)
    mv "$state/root" "$root" && rm -rf "$state"
}

# set_up_arm_build FOLDER PACKAGE... prepares to build for aarch64, and to test under qemu-user.
set_up_arm_build() {
    local folder=$1 root=$PWD/$1/sysroot output compiler=aarch64-linux-gnu-gcc
    local lib=$root/usr/lib/aarch64-linux-gnu
    shift
    install_missing gcc-aarch64-linux-gnu=$compiler qemu-user=qemu-aarch64 || return
    [ -d "$root" ] || fetch_arm_libraries "$root" "$@" || return
    if [ -f "$folder/build.ninja" ]; then
        return
    fi
    cat >"$folder/cross.ini" <<EOF
[binaries]
c = '$compiler'
ar = 'aarch64-linux-gnu-ar'
strip = 'aarch64-linux-gnu-strip'
pkgconfig = 'pkg-config'
exe_wrapper = ['qemu-aarch64', '-L', '$root']

[properties]
sys_root = '$root'
pkg_config_libdir = ['$lib/pkgconfig', '$root/usr/share/pkgconfig']

[built-in options]
c_args = ['--sysroot=$root']
c_link_args = ['--sysroot=$root', '-B$lib']

[host_machine]
system = 'linux'
cpu_family = 'aarch64'
cpu = 'aarch64'
endian = 'little'
EOF
    if ! output=$(meson setup --cross-file "$folder/cross.ini" -Dtests=enabled -Dwerror=true \
        -Ddebug=false "$folder" 2>&1); then
        printf '%s\n' "$output" >&2
        return 1
    fi
}
