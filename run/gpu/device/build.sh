#!/bin/bash
# Rebuilds the fat binaries here, and the tests' cubins. It needs no GPU:
#
#   pip install --target DIR nvidia-cuda-{nvcc,crt}==13.0.88 nvidia-nvvm==13.0.88 \
#       nvidia-cuda-runtime==13.0.96 nvidia-cuda-cccl==13.0.85 nvidia-cuda-sanitizer-api==13.5.76
#   run/gpu/device/build.sh DIR/nvidia/cu13
set -euo pipefail
cuda=$(realpath "${1:?name the folder that holds bin/nvcc and compute-sanitizer/include}")
cd "$(dirname "$0")"

# The Sanitizer API takes machine code only. That for one generation runs on its later minor versions.
targets=(-Xfatbin -compress-all)
for sm in 75 80 86 89 90 100 103 110 120; do targets+=(-gencode "arch=compute_$sm,code=sm_$sm"); done
"$cuda/bin/nvcc" --fatbin "${targets[@]}" -I "$cuda/compute-sanitizer/include" \
    --keep-device-functions -Xptxas --compile-as-tools-patch patches.cu -o patches.fatbin
"$cuda/bin/nvcc" --fatbin "${targets[@]}" kernels.cu -o kernels.fatbin

cd ../tests/gpu/data
for sm in 75 90 120; do "$cuda/bin/nvcc" --cubin -arch "sm_$sm" constants.cu -o "constants.sm_$sm.cubin"; done
