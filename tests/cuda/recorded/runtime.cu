// Prints what calls of the CUDA runtime return. runtime.txt is its output on an H200 with CUDA 13.0.
#include <cstdio>
#include <cstdlib>

#define GIVES(...) printf("%s: %d\n", #__VA_ARGS__, (int)(__VA_ARGS__))

__device__ int symbol[4];
__global__ void nothing() {}
__global__ void __launch_bounds__(64) narrow() {}
__global__ void fail() { __trap(); }
static void host_only() {}

int main() {
    int value, host[8], *x, *pinned, *managed;
    unsigned flags;
    void *p;
    float ms;
    cudaEvent_t blank;
    cudaStream_t s;
    cudaGraph_t graph;
    cudaPointerAttributes at;
    setlinebuf(stdout);
    GIVES(cudaGetLastError());
    GIVES(cudaSetDevice(99));
    GIVES(cudaMalloc(&x, 1024));
    GIVES(cudaPeekAtLastError());
    GIVES(cudaGetLastError());
    GIVES(cudaGetLastError());
    GIVES(cudaMallocHost(&pinned, 1024) ?: cudaMallocManaged(&managed, 1024) ?: cudaEventCreate(&blank) ?: cudaStreamCreate(&s));
    GIVES(cudaMalloc(&p, 0) ?: p != nullptr);
    GIVES(cudaMallocHost(&p, 0) ?: p != nullptr);
    GIVES(cudaMallocManaged(&p, 0) ?: p != nullptr);
    GIVES(cudaMalloc(&p, 1UL << 50));
    GIVES(cudaFree(nullptr));
    GIVES(cudaFree(host));
    GIVES(cudaFreeHost(x));
    GIVES(cudaMemcpy(x, host, 4, (cudaMemcpyKind)9));
    GIVES(cudaMemcpy(x, host, 4, cudaMemcpyDeviceToHost));
    GIVES(cudaMemcpy(host, x, 4, cudaMemcpyHostToDevice));
    GIVES(cudaMemcpy(x, host, 4, cudaMemcpyDeviceToDevice));
    GIVES(cudaMemcpy(x, host, 4, cudaMemcpyHostToHost));
    GIVES(cudaMemcpy(x, x + 8, 4, cudaMemcpyHostToDevice));
    GIVES(cudaMemcpy(x, pinned, 4, cudaMemcpyDeviceToHost));
    GIVES(cudaMemcpy(nullptr, nullptr, 0, cudaMemcpyDefault));
    GIVES(cudaMemcpy2D(x, 4, host, 8, 8, 2, cudaMemcpyDefault));
    GIVES(cudaMemset(host, 0, 4));
    GIVES(cudaMemcpyToSymbol(symbol, host, 20));
    GIVES(cudaMemcpyToSymbol(symbol, host, 4, 0, cudaMemcpyDeviceToHost));
    GIVES(cudaMemcpyToSymbol(host, host, 4));
    GIVES(cudaPointerGetAttributes(&at, host) ?: 100 * at.type + at.device);
    GIVES(cudaPointerGetAttributes(&at, x) ?: 100 * at.type + !at.hostPointer);
    GIVES(cudaPointerGetAttributes(&at, pinned) ?: 100 * at.type + !at.hostPointer);
    GIVES(cudaPointerGetAttributes(&at, managed) ?: 100 * at.type + !at.hostPointer);
    GIVES(cudaEventElapsedTime(&ms, blank, blank));
    GIVES(cudaGetDeviceFlags(&flags) ?: flags);
    GIVES(cudaSetDeviceFlags(cudaDeviceScheduleBlockingSync));
    GIVES(cudaGetDeviceFlags(&flags) ?: flags);
    GIVES(cudaDeviceGetAttribute(&value, cudaDevAttrWarpSize, 99));
    GIVES(cudaDeviceEnablePeerAccess(0, 0));
    GIVES(cudaGetLastError());
    GIVES(nothing<<<0, 1>>>(), cudaGetLastError());
    GIVES(nothing<<<1, 1025>>>(), cudaGetLastError());
    GIVES(nothing<<<1, 1, 49 << 10>>>(), cudaGetLastError());
    GIVES(narrow<<<1, 128>>>(), cudaGetLastError());
    GIVES(cudaLaunchKernel((void *)host_only, 1, 1, nullptr));
    GIVES(cudaStreamBeginCapture(s, cudaStreamCaptureModeGlobal) ?: cudaFree(nullptr));
    GIVES(cudaMemcpy(host, x, 4, cudaMemcpyDefault));
    GIVES(cudaStreamEndCapture(s, &graph));
    GIVES(cudaMemcpyToSymbol(symbol, &(value = 7), 4) ?: cudaDeviceReset() ?: cudaMemcpyFromSymbol(&value, symbol, 4) ?: value);
    GIVES(fail<<<1, 1>>>(), cudaDeviceSynchronize());
    GIVES(cudaGetLastError());
    GIVES(cudaGetLastError());
    GIVES(cudaMalloc(&p, 4));
    GIVES(cudaGetDevice(&value));
}
