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
# The `faster` tests time real hardware. One other compares event times, which count the host's
# time, so the tests must not hold one another up.
LD_LIBRARY_PATH="$INFLIGHT_CUDA_13/lib" cargo run --locked --quiet -- run --runs 1 --patience 600 -- \
    "${tests[@]}" -- driver:: --skip faster --include-ignored --skip test_post_alloc_memory --skip test_device_side_assert --test-threads 1 | tee "$copy/log"
grep -q '^test result: ok\. 42 passed' "$copy/log"
