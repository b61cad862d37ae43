#!/bin/sh
# Compiles the named .cu files of this folder, or all of them, to the PTX that the binary embeds. Needs nvcc, but no GPU.
# A source asks for more options with a line that starts with "// nvcc:".
set -eu

cd "$(dirname "$0")"
[ $# -gt 0 ] || set -- *.cu
for source in "$@"; do
    source=$(basename "$source")
    ptx="${source%.cu}.ptx"
    # shellcheck disable=SC2046
    nvcc -ptx -arch=sm_80 -lineinfo $(sed -n 's|^// nvcc:||p' "$source") "$source" -o "$ptx.new"
    # nvcc records whole paths, which differ between machines.
    sed -E 's|^([[:space:]]*\.file[[:space:]]+[0-9]+ ")[^"]*/|\1|' "$ptx.new" >"$ptx"
    rm "$ptx.new"
done
