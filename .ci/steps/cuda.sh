#!/usr/bin/env bash
# CUDA C++ programs, built with nvcc from PyPI, on the simulated runtime and driver.
set -euo pipefail
. .ci/common.sh

use_nvcc
from_pypi cudart-12.9.79 nvidia-cuda-runtime-cu12==12.9.79
export INFLIGHT_CUDA_12="$INFLIGHT_TOOLS/cudart-12.9.79/nvidia/cuda_runtime"
run_ignored nvcc_
