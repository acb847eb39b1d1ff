#!/usr/bin/env bash
# Prints src/sys.rs: the value of each constant of cuda.h that the other sources name.
# Usage: constants.sh CUDA_INCLUDE_FOLDER
set -euo pipefail
cd "$(dirname "$0")"
program=$(mktemp)
trap 'rm "$program"' EXIT
{
    printf '#include <cuda.h>\n#include <stdio.h>\nint main(void) {\n'
    grep -rh --exclude=sys.rs -v '^ *//' src | grep -oP '(?<!["`])\b(CU_|CUDA_(ERROR|GRAPH|SUCCESS))[A-Z0-9_]*' | LC_ALL=C sort -u |
        sed 's/.*/printf("pub const &: u32 = %u;\\n", (unsigned)&);/'
    echo '}'
} | cc -x c -I"$1" - -o "$program"
printf '//! Constants of `cuda.h`, written by `constants.sh`.\n\n'
"$program"
