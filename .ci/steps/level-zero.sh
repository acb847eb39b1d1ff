#!/usr/bin/env bash
# The Level Zero backend, reproducers and SYCL programs on the simulated driver, through the real loader.
set -euo pipefail
. .ci/common.sh
. tests/level_zero/tools.sh
install_packages clang-14 llvm-spirv-14 spirv-tools
use_level_zero
from_conda dpcpp-2025.3.2 dpcpp_linux-64=2025.3.2 intel-opencl-rt
export INFLIGHT_SYCL_CXX=$INFLIGHT_TOOLS/dpcpp-2025.3.2/bin/icpx

kernel=$(mktemp)
real-backends/src/level_zero/build-kernel.sh "$kernel"
cmp "$kernel" real-backends/src/level_zero/mix.spv || { echo "mix.spv is stale: run build-kernel.sh." >&2; exit 1; }

cargo test --locked --test level_zero -- --ignored
# `inflight run` fails if no test reaches the driver.
tests=$(backend_tests)
inflight run --replay run1-hold-all -- "$tests" --ignored level_zero_
tests=$(executable inflight_real_backends test --lib)
inflight run --replay run1-hold-all -- "$tests" --ignored level_zero::
