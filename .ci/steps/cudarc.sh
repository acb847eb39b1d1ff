#!/usr/bin/env bash
# cudarc's own driver tests, unchanged, on the simulated libcuda.
set -euo pipefail
. .ci/common.sh

use_nvcc

# The version that the CUDA backend uses, whose source Cargo has fetched already.
source=$(cargo metadata --locked --format-version 1 | python3 -c '
import json, os, sys
print(*(os.path.dirname(p["manifest_path"]) for p in json.load(sys.stdin)["packages"] if p["name"] == "cudarc"))')
copy="$INFLIGHT_TOOLS/$(basename "$source")"
mkdir -p "$copy"
cp -ru "$source/." "$copy"

tests=(cargo test --manifest-path "$copy/Cargo.toml" --target-dir "$copy/target" --lib
    --no-default-features --features std,driver,nvrtc,dynamic-loading,cuda-13000)
"${tests[@]}" --no-run
# The `faster` tests time real hardware.
LD_LIBRARY_PATH="$INFLIGHT_CUDA_13/lib" cargo run --locked --quiet -- run --runs 1 --patience 600 -- \
    "${tests[@]}" -- driver:: --skip faster | tee "$copy/log"
grep -q '^test result: ok\. 39 passed' "$copy/log"
