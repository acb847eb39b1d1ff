#!/usr/bin/env bash
# The Level Zero backend and reproducers on the simulated driver, through the real loader.
set -euo pipefail
. .ci/common.sh
. tests/level_zero/tools.sh
install_packages clang-14 llvm-spirv-14 spirv-tools
use_level_zero

kernel=$(mktemp)
real-backends/src/level_zero/build-kernel.sh "$kernel"
cmp "$kernel" real-backends/src/level_zero/mix.spv || { echo "mix.spv is stale: run build-kernel.sh." >&2; exit 1; }

cargo test --locked --test level_zero -- --ignored
# `inflight run` fails if no test reaches the driver.
tests=$(backend_tests)
inflight run --runs 2 -- "$tests" --ignored level_zero_
tests=$(executable inflight_real_backends test --lib)
inflight run --runs 2 -- "$tests" --ignored level_zero::
