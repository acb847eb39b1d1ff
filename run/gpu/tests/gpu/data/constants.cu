// device/build.sh compiles this to constants.sm_*.cubin.
extern "C" {
__constant__ float scale, bias;
__constant__ int table[64];
__device__ int counter;

__global__ void uses_scale(float *x) { x[threadIdx.x] *= scale; }
__global__ void uses_bias_and_table(float *x) { x[threadIdx.x] = bias + table[threadIdx.x]; }
__global__ void publishes(float *x) {
    x[threadIdx.x] = 1;
    __threadfence();
    atomicAdd(&counter, 1);
}
__global__ void tells_block(float *x) { x[0] = 1, __threadfence_block(), x[1] = 1; }
__global__ void tells_host(float *x) { x[0] = 1, __threadfence_system(), x[1] = 1; }
}
