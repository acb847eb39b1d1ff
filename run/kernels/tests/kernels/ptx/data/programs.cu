// Kernels whose results on an H100 are in recorded.txt. Each runs as 8 blocks of 256 threads, with
// 16 KiB of random words to read and 2,048 zeroed 64-bit words to write.
// programs.ptx is `nvcc --ptx -arch=compute_80 programs.cu`, from CUDA 13.0.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
namespace cg = cooperative_groups;
typedef unsigned long long u64;
#define KERNEL(name) extern "C" __global__ void name(const unsigned *in, u64 *out)
#define I (blockIdx.x * blockDim.x + threadIdx.x)

KERNEL(divergent_loops) {
  unsigned n = in[I] % 1000 + 1, steps = 0;
  while (n != 1 && steps < 60) {
    if (n % 7 == 0) return;
    n = n & 1 ? 3 * n + 1 : n / 2;
    steps++;
  }
  out[I] = (u64)n << 32 | steps;
}

KERNEL(shared_scan) {
  __shared__ unsigned sums[256];
  sums[threadIdx.x] = in[I];
#pragma unroll 1
  for (int step = 1; step < 256; step *= 2) {
    __syncthreads();
    unsigned before = threadIdx.x >= step ? sums[threadIdx.x - step] : 0;
    __syncthreads();
    sums[threadIdx.x] += before;
  }
  out[I] = sums[threadIdx.x];
}

KERNEL(histogram) {
  extern __shared__ unsigned bins[];
  __shared__ char sign[3];
  if (threadIdx.x < 3) sign[threadIdx.x] = threadIdx.x + 1;
  bins[threadIdx.x] = 0;
  __syncthreads();
  atomicAdd(&bins[in[I] % 256], sign[I % 3]);
  __syncthreads();
  atomicAdd(&out[threadIdx.x], (u64)bins[threadIdx.x]);
}

__device__ __noinline__ unsigned fibonacci(unsigned n) {
  return n < 2 ? n : fibonacci(n - 1) + 3 * fibonacci(n - 2);
}
KERNEL(recursion) { out[I] = fibonacci(in[I] % 7); }

struct Shape { __device__ virtual unsigned area(unsigned side) { return side * side; } };
struct Strip : Shape { __device__ unsigned area(unsigned side) override { return side + 5; } };
KERNEL(virtual_calls) {
  Shape shape;
  Strip strip;
  Shape *volatile chosen = in[I] & 64 ? &shape : &strip;
  out[I] = chosen->area(in[I]);
}

struct Triple { short a; u64 b; char c; };
__device__ __noinline__ Triple rotate(Triple t, unsigned *counter) {
  *counter += t.c;
  return {(short)t.b, (u64)t.c, (char)t.a};
}
KERNEL(generic_pointers) {
  __shared__ unsigned shared[256];
  unsigned local[4] = {1, 2, 3, 4};
  shared[threadIdx.x] = 9;
  unsigned x = in[I];
  unsigned *counter = x % 3 == 0 ? &shared[threadIdx.x] : x % 3 == 1 ? &local[x >> 30] : (unsigned *)&out[I];
  Triple t = rotate({(short)x, (u64)x * x, (char)(x >> 9)}, counter);
  out[I] = *counter + t.a * t.b + t.c + local[x & 3] + __isShared(counter);
}

__constant__ short weights[4] = {-3, 5, 700, 11};
__device__ int table[4] = {10, 20, 30};
__device__ int *cursor = &table[1];
KERNEL(variables) {
  uint4 v = ((const uint4 *)in)[I % 1024];
  ((uint2 *)out)[I] = make_uint2(weights[v.x % 4] * v.y, cursor[v.z % 3] + v.w);
}

KERNEL(divergent_shuffles) {
  unsigned x = in[I];
  if (x & 32) x = __shfl_xor_sync(~0u, x * 3, 1) + 1;
  else x = __shfl_xor_sync(~0u, x + 7, 2) * 5;
  unsigned odd = __ballot_sync(~0u, x & 4);
  if (x & 4) x += __reduce_add_sync(odd, x);
  auto tile = cg::tiled_partition<8>(cg::this_thread_block());
  out[I] = (u64)cg::reduce(tile, x, cg::greater<unsigned>()) << 32 | x;
}

KERNEL(spin_lock) {
  if (I % 50 != 0) return;
  while (atomicCAS(&out[0], 0, 1) != 0) {}
  __threadfence();
  *(volatile u64 *)&out[1] += in[I];
  __threadfence();
  atomicExch(&out[0], 0);
}

// Each block waits for the one after it.
KERNEL(block_chain) {
  __shared__ u64 later;
  volatile u64 *totals = out;
  if (threadIdx.x == 0) {
    later = 1;
    if (blockIdx.x + 1 < gridDim.x) while ((later = totals[blockIdx.x + 1]) == 0) {}
    totals[blockIdx.x] = later + in[blockIdx.x];
  }
  __syncthreads();
  if (I >= 8) out[I] = later + I;
}

KERNEL(named_barriers) {
  __shared__ unsigned box[128];
  if (threadIdx.x >= 128) {
    box[threadIdx.x - 128] = in[I];
    asm volatile("bar.arrive 1, 256;" ::: "memory");
  } else {
    asm volatile("bar.sync 1, 256;" ::: "memory");
    out[I] = box[127 - threadIdx.x];
  }
}
