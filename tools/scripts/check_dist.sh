#!/usr/bin/env bash
# check_dist.sh BUILD: the archive of the last commit is complete, and configures alone and as a
# subproject.
# check_dist.sh BUILD install [MESON OPTION...]: installed from that archive and from a git URL, with
# source and build folders deleted, oprun trains.
set -euo pipefail
source tools/scripts/checks.sh
options=("${@:3}")

if [ ! -e .git ]; then
    echo "SKIP: meson dist needs a git checkout" >&2
    exit
fi
dist=(meson dist -C "$1" --no-tests --formats gztar)
if [[ $(meson dist --help) == *--allow-dirty* ]]; then
    dist+=(--allow-dirty)
fi
rm -rf "$1/meson-dist"
output=$("${dist[@]}" 2>&1) || fail "$output"
archive=$(realpath "$1"/meson-dist/oprun-*.tar.gz)

unpack() {
    mkdir -p "$1"
    tar -xf "$archive" -C "$1" --strip-components=1
}

check_archive() {
    unpack source
    find source ! -type d -printf '%P\n' | sort |
        diff <(git -C "$top" ls-tree -r --name-only HEAD | sort) -
    meson setup build source
    ninja -C build -n
}

check_subproject() {
    cp -r "$top/examples" parent
    unpack parent/subprojects/oprun
    meson setup build parent --force-fallback-for=oprun
    ninja -C build -n | tee steps
    grep -q 'Linking target subprojects/oprun/plugins/conv.so' steps
    grep -q 'Linking target train' steps
    if grep -E 'subprojects/oprun/(tests|examples)/' steps; then
        fail "a subproject builds tests or examples"
    fi
}

install_and_train() {
    meson setup source/build source --prefix "$PWD/prefix" -Dtests=disabled "${options[@]}"
    meson install -C source/build
    rm -rf source
    prefix/bin/oprun prefix/share/oprun/graphs/multitask.graph --steps 100 --out run
    expect_metric run accuracy 0.5 1
}

check_from_archive() {
    unpack source
    install_and_train
}

check_from_git() {
    git clone "file://$top" source
    install_and_train
}

if [ "${2-}" = install ]; then
    run_checks from_archive
    run_checks from_git
else
    run_checks archive subproject
fi
