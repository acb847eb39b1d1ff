#!/bin/bash
# Times step.py plain, under Inflight and under PyTorch's stream sanitizer: compare.sh INFLIGHT
step=$(dirname "$0")/step.py
for size in "256 8" "1024 32"; do
    echo "Width and batch $size"
    echo "  plain:     $(python "$step" $size)"
    echo "  inflight:  $("$1" run --device cuda:0 -- python "$step" $size)"
    echo "  sanitizer: $(TORCH_CUDA_SANITIZER=1 python "$step" $size 12)"
done
