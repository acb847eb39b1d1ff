/* The further part of the driver API that the programs about graphs, devices and mappings use. */
#ifndef USE_CUDA_H
typedef struct graph *CUgraph;
typedef struct executable *CUgraphExec;
typedef struct library *CUlibrary;
typedef unsigned long long CUmemGenericAllocationHandle;
typedef struct { int type, id; } CUmemLocation;
typedef struct { int type, requestedHandleTypes; CUmemLocation location; void *further[2]; } CUmemAllocationProp;
typedef struct { CUmemLocation location; int flags; } CUmemAccessDesc;

#define cuStreamBeginCapture V2(cuStreamBeginCapture)
CUresult cuCtxSetFlags(unsigned);
CUresult cuCtxEnablePeerAccess(CUcontext, unsigned);
CUresult cuPointerSetAttribute(const void *, int, CUdeviceptr);
CUresult cuMemsetD2D32Async(CUdeviceptr, size_t, unsigned, size_t, size_t, CUstream);
CUresult cuLibraryLoadData(CUlibrary *, const void *, void *, void *, unsigned, void *, void *, unsigned);
CUresult cuLibraryGetModule(CUmodule *, CUlibrary);
CUresult cuLibraryUnload(CUlibrary);
CUresult cuModuleUnload(CUmodule);
CUresult cuStreamBeginCapture(CUstream, int);
CUresult cuStreamEndCapture(CUstream, CUgraph *);
CUresult cuGraphInstantiateWithFlags(CUgraphExec *, CUgraph, unsigned long long);
CUresult cuGraphLaunch(CUgraphExec, CUstream);
CUresult cuGraphDestroy(CUgraph);
CUresult cuMemAddressReserve(CUdeviceptr *, size_t, size_t, CUdeviceptr, unsigned long long);
CUresult cuMemCreate(CUmemGenericAllocationHandle *, size_t, const CUmemAllocationProp *, unsigned long long);
CUresult cuMemRelease(CUmemGenericAllocationHandle);
CUresult cuMemMap(CUdeviceptr, size_t, size_t, CUmemGenericAllocationHandle, unsigned long long);
CUresult cuMemUnmap(CUdeviceptr, size_t);
CUresult cuMemSetAccess(CUdeviceptr, size_t, const CUmemAccessDesc *, size_t);
#endif

/* Ends the capture of a stream, and gives what can be launched. */
static inline CUgraphExec captured(CUstream stream) {
    CUgraph graph;
    CUgraphExec executable;
    CU(cuStreamEndCapture(stream, &graph));
    CU(cuGraphInstantiateWithFlags(&executable, graph, 0));
    CU(cuGraphDestroy(graph));
    return executable;
}
