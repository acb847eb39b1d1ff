// kernels.ptx is `nvcc --ptx -arch=compute_80 kernels.cu`, from CUDA 13.0.
// kernels.cl is the same in OpenCL C.

extern "C" __global__ void saxpy(const float *x, const float *, float *y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = 2.0f * x[i] + y[i];
}

extern "C" __global__ void product(const float *a, const float *b, float *c, int n) {
  __shared__ float left[16][16], right[16][16];
  int x = threadIdx.x, y = threadIdx.y, column = blockIdx.x * 16 + x, row = blockIdx.y * 16 + y;
  float sum = 0;
  for (int tile = 0; tile < n; tile += 16) {
    left[y][x] = a[row * n + tile + x];
    right[y][x] = b[(tile + y) * n + column];
    __syncthreads();
    for (int k = 0; k < 16; k++) sum += left[y][k] * right[k][x];
    __syncthreads();
  }
  c[row * n + column] = sum;
}

extern "C" __global__ void uniform(const float *x, const float *, float *y, int n) {
  float sum = 0;
  for (int i = 0; i < 1000000; i++) sum += x[i % n];
  *y = sum;
}

// The kernels below have no twin in OpenCL C.
#define KERNEL(name) extern "C" __global__ void name(const float *x, const float *, float *y, int n)
#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)

KERNEL(tree_sum) {
  __shared__ float partial[256];
  partial[threadIdx.x] = x[INDEX];
  for (int step = 128; step; step /= 2) {
    __syncthreads();
    if (threadIdx.x < step) partial[threadIdx.x] += partial[threadIdx.x + step];
  }
  if (!threadIdx.x) y[blockIdx.x] = partial[0];
}

KERNEL(warp_sum) {
  float sum = x[INDEX];
  for (int step = 16; step; step /= 2) sum += __shfl_down_sync(~0, sum, step);
  if (threadIdx.x % 32 == 0) y[INDEX / 32] = sum;
}

KERNEL(stencil) {
  int column = INDEX, row = blockIdx.y * blockDim.y + threadIdx.y, i = row * n + column;
  if (row && column && row < n - 1 && column < n - 1) y[i] = x[i - 1] + x[i + 1] + x[i - n] + x[i + n] - 4 * x[i];
}

KERNEL(histogram) { atomicAdd(y + (int)x[INDEX], 1); }

KERNEL(gather) { y[INDEX] = x[INDEX * 2654435761u % n]; }

KERNEL(collatz) {
  unsigned steps = 0;
  for (unsigned value = INDEX + 1; value > 1; steps++) value = value % 2 ? 3 * value + 1 : value / 2;
  y[INDEX] = steps;
}

KERNEL(transpose) {
  __shared__ float tile[16][17];
  tile[threadIdx.y][threadIdx.x] = x[(blockIdx.y * 16 + threadIdx.y) * n + INDEX];
  __syncthreads();
  y[(blockIdx.x * 16 + threadIdx.y) * n + blockIdx.y * 16 + threadIdx.x] = tile[threadIdx.x][threadIdx.y];
}

KERNEL(row_sums) {
  float sum = 0;
  for (int column = 0; column < n; column++) sum += x[INDEX * n + column];
  y[INDEX] = sum;
}

KERNEL(vectors) {
  if (INDEX >= n / 4) return;
  float4 v = ((const float4 *)x)[INDEX];
  ((float4 *)y)[INDEX] = make_float4(sqrtf(v.x * v.x), fmaxf(v.y, v.z), v.z / 2, (int)v.w % 3);
}
