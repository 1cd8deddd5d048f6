#!/usr/bin/env bash
# check_install.sh BUILD: an installed oprun must find its plugins and graph library after a move.
set -euo pipefail
source tools/scripts/checks.sh

meson install -C "$1" --no-rebuild --quiet --destdir "$scratch/staged"
program=$(find "$scratch/staged" -path '*/bin/oprun')
mv "${program%/bin/oprun}" "$scratch/prefix"
# No space in the name yet, since $(pkg-config --cflags oprun) would split it.
tools/scripts/check_kit.sh "$scratch/prefix"
mv "$scratch/prefix" "$scratch/moved prefix"

# Away from the library, the graph's includes can only be found through the installation.
mkdir "$scratch/work"
cp graphs/multitask.graph "$scratch/work"
cd "$scratch/work"
oprun="$scratch/moved prefix/bin/oprun"
"$oprun" build multitask.graph -o graph.bin
"$oprun" graph.bin --steps 2 --out run
test -s run/checkpoint.bin

# The build tree is still there, so prove that neither part was taken from it.
must_fail() {
    if "$oprun" "$@" 2>/dev/null; then
        fail "'oprun $*' used files from outside the prefix"
    fi
}
find "$scratch/moved prefix" -name '*.graph' -delete
must_fail build multitask.graph -o again.bin
find "$scratch/moved prefix" -name conv.so -delete
must_fail graph.bin --steps 2 --out again
