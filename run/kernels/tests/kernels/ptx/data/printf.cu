// printf.ptx is `nvcc --ptx -arch=compute_80 printf.cu`, from CUDA 13.0.
#include <cassert>
#include <cstdio>

extern "C" __global__ void prints(int *out) {
  out[threadIdx.x] = printf("%u: %5d|%-4x|%lld|%hd|%c|%.2s|%08.3f|%g|%e|%*d|%p|100%%\n", threadIdx.x,
                            -42, 255, -1ll << 40, 70000, 'A', "text", 3.14159f, 1e-7, 12345.678, 4, 7, (void *)16);
}

extern "C" __global__ void asserts(int *out) { assert(threadIdx.x != 5); }
