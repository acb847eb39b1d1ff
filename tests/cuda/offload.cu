// Scales a vector on one stream and downloads it on another. The argument `fixed` adds the wait.
#include <cstdio>

__global__ void scale(float *x) { x[threadIdx.x] = 2.0f * threadIdx.x; }

int main(int argc, char **) {
    float *x, *host;
    cudaStream_t compute, copy;
    cudaEvent_t scaled;
    cudaMalloc(&x, 1024);
    cudaMallocHost(&host, 1024);
    cudaStreamCreate(&compute);
    cudaStreamCreate(&copy);
    cudaEventCreate(&scaled);

    scale<<<1, 256, 0, compute>>>(x);
    cudaEventRecord(scaled, compute);
    if (argc > 1)
        cudaStreamWaitEvent(copy, scaled);
    cudaMemcpyAsync(host, x, 1024, cudaMemcpyDeviceToHost, copy);
    cudaDeviceSynchronize();
    printf("%g\n", host[21]);
}
