/* The calls whose parameters or structures differ between CUDA 12 and 13. */
#include <assert.h>
#include <cuda_runtime_api.h>
#include <stdio.h>

#define CU(call) assert((call) == 0)

int main(void) {
    struct cudaDeviceProp properties;
    struct cudaGraphNodeParams fill = {cudaGraphNodeTypeMemset};
    enum cudaStreamCaptureStatus status;
    cudaGraph_t graph;
    cudaGraphNode_t first, second, from, to;
    cudaGraphExec_t executable;
    size_t edges = 1;
    int version, *x;
    CU(cudaRuntimeGetVersion(&version));
    assert(version / 1000 == 12 && CUDART_VERSION / 1000 == 12);
    CU(cudaGetDeviceProperties(&properties, 1));
    assert(properties.major == 9 && properties.clockRate > 0 && properties.multiProcessorCount == 132);
    assert(properties.sharedMemPerBlockOptin == 227 << 10 && properties.totalGlobalMem == 16UL << 30);
    CU(cudaMallocManaged((void **)&x, sizeof *x, cudaMemAttachGlobal));
    CU(cudaMemAdvise(x, sizeof *x, cudaMemAdviseSetReadMostly, 0));
    CU(cudaMemPrefetchAsync(x, sizeof *x, cudaCpuDeviceId, 0));
    CU(cudaStreamGetCaptureInfo(0, &status, NULL, NULL, NULL, NULL));
    assert(status == cudaStreamCaptureStatusNone);

    CU(cudaGraphCreate(&graph, 0));
    fill.memset = (struct cudaMemsetParamsV2){x, 0, 2, 4, 1, 1};
    CU(cudaGraphAddNode(&second, graph, NULL, 0, &fill));
    fill.memset.value = 1;
    CU(cudaGraphAddNode(&first, graph, NULL, 0, &fill));
    CU(cudaGraphAddDependencies(graph, &first, &second, 1));
    CU(cudaGraphGetEdges(graph, &from, &to, &edges));
    assert(edges == 1 && from == first && to == second);
    CU(cudaGraphInstantiate(&executable, graph, 0));
    CU(cudaGraphLaunch(executable, 0));
    CU(cudaDeviceSynchronize());
    assert(*x == 2);
    puts("passed");
}
