#!/usr/bin/env bash
# Generated kernels give the same results in the interpreter as in Intel's CPU OpenCL.
set -euo pipefail
. .ci/common.sh

from_conda dpcpp-2025.3.2 dpcpp_linux-64=2025.3.2 intel-opencl-rt
dpcpp=$INFLIGHT_TOOLS/dpcpp-2025.3.2
OCL_ICD_VENDORS=$dpcpp/etc/OpenCL/vendors INFLIGHT_CLANG_FOLDER=$dpcpp/bin/compiler run_ignored intel_cpu
