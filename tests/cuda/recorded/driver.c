/* Prints which calls of the driver wait for pending work, and what misuse and capture return.
 * driver.txt is its output on an H200 with driver 580.178.04.
 * With that file as its argument, it holds work for long only
 * where the call should return, so that a slow machine cannot change a row. */
#define _GNU_SOURCE
#include <assert.h>
#include <cuda.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define CU(call) assert((call) == CUDA_SUCCESS)
enum { BYTES = 1024 };

static const char ptx[] =
    ".version 8.0\n.target sm_75\n.address_size 64\n"
    ".visible .entry nothing() { ret; }\n"
    ".visible .entry other() { ret; }\n"
    ".visible .entry spin(.param .u64 flag) {\n"
    ".reg .b64 a, t, end; .reg .b32 v; .reg .pred p;\n"
    "ld.param.u64 a, [flag]; mov.u64 end, %globaltimer; add.u64 end, end, 20000000000;\n"
    "again: ld.volatile.u32 v, [a]; mov.u64 t, %globaltimer; setp.lt.u64 p, t, end;\n"
    "setp.eq.and.u32 p, v, 0, p; @p bra again; ret; }\n";

static CUcontext context;
static CUmodule module;
static CUfunction spin, nothing, other;
static CUstream s, t, blocking;
static CUevent e, f;
static CUdeviceptr x, y;
static volatile int *flag;
static char recorded[1 << 16], row[200];
static sem_t returned;
static pthread_t releaser;

static CUresult launch_on(CUfunction function, CUstream on) {
    return cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, on, (void *[]){&flag}, NULL);
}
static CUresult launch(CUstream on) { return launch_on(nothing, on); }

static void *release(void *milliseconds) {
    struct timespec end;
    clock_gettime(CLOCK_REALTIME, &end);
    end.tv_nsec += 1000000 * (long)milliseconds;
    end.tv_sec += end.tv_nsec / 1000000000, end.tv_nsec %= 1000000000;
    long has_waited = sem_timedwait(&returned, &end) != 0;
    *flag = 1;
    return (void *)has_waited;
}

static void hold(CUstream on, const char *format, ...) {
    char line[220];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(row, sizeof row, format, arguments);
    snprintf(line, sizeof line, "\n%s: returns\n", row);
    *flag = 0;
    sem_init(&returned, 0, 0);
    CU(launch_on(spin, on));
    pthread_create(&releaser, NULL, release, (void *)(!*recorded ? 80L : strstr(recorded, line) ? 5000L : 15L));
}

static void finish(CUresult result) {
    void *has_waited;
    sem_post(&returned);
    pthread_join(releaser, &has_waited);
    CU(cuCtxSynchronize());
    if (result)
        printf("%s: %d\n", row, result);
    else
        printf("%s: %s\n", row, has_waited ? "waits" : "returns");
}

#define WAITS(on, call, ...) (hold(on, __VA_ARGS__), finish(call))
#define BESIDE(call) WAITS(s, call, "%s beside work", #call)

static CUdeviceptr memory(int kind) {
    CUdeviceptr p;
    switch (kind) {
    case 0: CU(cuMemAlloc(&p, BYTES)); return p;
    case 1: CU(cuMemAllocManaged(&p, BYTES, CU_MEM_ATTACH_GLOBAL)); return p;
    case 2: CU(cuMemAllocHost((void **)&p, BYTES)); return p;
    default: return (CUdeviceptr)aligned_alloc(4096, 4096);
    }
}

static CUresult record_and_wait(CUstream on) {
    CU(cuEventRecord(e, on));
    return cuEventSynchronize(e);
}

static void waits(void) {
    const char *kinds[] = {"device", "managed", "pinned", "pageable"};
    CUdeviceptr from[4], to[4], p;
    for (int i = 0; i < 4; i++)
        from[i] = memory(i), to[i] = memory(i);
    for (int i = 0; i < 16; i++) {
        CUdeviceptr a = from[i / 4], b = to[i % 4];
        CU(cuMemcpy(b, a, BYTES));
        CU(cuCtxSynchronize());
        WAITS(0, cuMemcpy(b, a, BYTES), "cuMemcpy from %s to %s", kinds[i / 4], kinds[i % 4]);
        WAITS(s, cuMemcpyAsync(b, a, BYTES, s), "cuMemcpyAsync from %s to %s", kinds[i / 4], kinds[i % 4]);
    }
    for (int i = 0; i < 3; i++) {
        WAITS(0, cuMemsetD8(to[i], 1, BYTES), "cuMemsetD8 of %s", kinds[i]);
        WAITS(0, cuMemsetD2D8(to[i], 512, 1, 16, 2), "cuMemsetD2D8 of %s", kinds[i]);
        WAITS(s, cuMemsetD8Async(to[i], 1, BYTES, s), "cuMemsetD8Async of %s", kinds[i]);
    }
    CU(cuCtxSetFlags(CU_CTX_SYNC_MEMOPS));
    WAITS(0, cuMemsetD8(x, 1, BYTES), "cuMemsetD8 under CU_CTX_SYNC_MEMOPS");
    WAITS(0, cuMemcpy(y, x, BYTES), "cuMemcpy under CU_CTX_SYNC_MEMOPS");
    WAITS(s, cuMemcpyAsync(y, x, BYTES, s), "cuMemcpyAsync under CU_CTX_SYNC_MEMOPS");
    CU(cuCtxSetFlags(0));
    CU(cuPointerSetAttribute(&(int){1}, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, to[0]));
    WAITS(0, cuMemsetD8(to[0], 1, BYTES), "cuMemsetD8 of memory with SYNC_MEMOPS");
    WAITS(0, cuMemcpy(y, to[0], BYTES), "cuMemcpy from memory with SYNC_MEMOPS");

    const char *names[] = {"legacy", "per-thread", "blocking", "non-blocking"};
    CUstream streams[] = {CU_STREAM_LEGACY, CU_STREAM_PER_THREAD, blocking, s};
    for (int i = 0; i < 16; i++) {
        CUstream busy = streams[i / 4], on = streams[i % 4];
        WAITS(busy, cuStreamSynchronize(on), "synchronising %s with work on %s", names[i % 4], names[i / 4]);
        WAITS(busy, record_and_wait(on), "an event of %s with work on %s", names[i % 4], names[i / 4]);
    }

    CUdeviceptr device = from[0], managed = from[1], pooled;
    void *pinned = (void *)from[2], *pageable = (void *)from[3];
    CUstream doomed;
    CU(cuStreamCreate(&doomed, CU_STREAM_NON_BLOCKING));
    WAITS(doomed, cuStreamDestroy(doomed), "destroying a busy stream");
    BESIDE(cuCtxSynchronize());
    BESIDE(cuMemcpyDtoH(pinned, x, BYTES));
    BESIDE(cuMemAlloc(&p, BYTES));
    BESIDE(cuMemAllocHost((void **)&p, BYTES));
    BESIDE(cuMemAllocAsync(&pooled, BYTES, t));
    BESIDE(cuMemFree(pooled));
    BESIDE(cuMemHostRegister(pageable, 4096, 0));
    BESIDE(cuMemHostUnregister(pageable));
    BESIDE(cuMemPrefetchAsync(managed, BYTES, (CUmemLocation){CU_MEM_LOCATION_TYPE_DEVICE}, 0, t));
    BESIDE(cuMemFree(0));
    BESIDE(cuMemFree(device));
    BESIDE(cuMemFree(managed));
    BESIDE(cuMemFreeHost(pinned));

    CUmemAllocationProp properties = {CU_MEM_ALLOCATION_TYPE_PINNED, 0, {CU_MEM_LOCATION_TYPE_DEVICE}};
    CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle physical;
    size_t size = 2 << 20;
    CU(cuMemCreate(&physical, size, &properties, 0));
    CU(cuMemAddressReserve(&p, size, 0, 0, 0));
    BESIDE(cuMemMap(p, size, 0, physical, 0));
    CU(cuMemSetAccess(p, size, &access, 1));
    BESIDE(cuMemUnmap(p, size));

    CUgraph graph;
    CUgraphExec exec;
    CU(cuStreamBeginCapture(t, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CU(launch(t));
    CU(cuStreamEndCapture(t, &graph));
    CU(cuGraphInstantiate(&exec, graph, 0));
    CU(cuGraphLaunch(exec, t));
    WAITS(s, cuGraphLaunch(exec, s), "launching a graph behind work");
    WAITS(s, cuGraphLaunch(exec, s) ?: cuGraphLaunch(exec, t) ?: cuStreamSynchronize(t), "a graph's second launch, on another stream");
    WAITS(s, cuGraphLaunch(exec, s) ?: cuGraphExecDestroy(exec), "destroying a launched graph");
}

#define GIVES(call) printf("%s: %d\n", #call, call)

static void misuse(void) {
    CUdeviceptr p, null = 0;
    CUevent untimed, blank;
    CUfunction function;
    CUlibrary library;
    CUmodule part;
    CUstream stream;
    CUcontext popped;
    void *pinned = (void *)memory(2), *pageable = (void *)memory(3);
    float ms;
    int value;
    CU(cuEventCreate(&untimed, CU_EVENT_DISABLE_TIMING));
    CU(cuEventCreate(&blank, 0));
    CU(cuEventRecord(untimed, s));
    CU(record_and_wait(s));
    CU(cuLibraryLoadData(&library, ptx, 0, 0, 0, 0, 0, 0));
    CU(cuLibraryGetModule(&part, library));
    GIVES(cuMemAlloc(&p, 0));
    GIVES(cuMemAlloc(&p, 1UL << 50));
    GIVES(cuMemAllocManaged(&p, 0, CU_MEM_ATTACH_GLOBAL));
    GIVES(cuMemAllocManaged(&p, BYTES, 0));
    GIVES(cuMemFree(x + 4));
    GIVES(cuMemFree((CUdeviceptr)pinned));
    GIVES(cuMemFreeHost((void *)x));
    GIVES(cuMemHostUnregister(pageable));
    GIVES(cuMemHostRegister(pinned, BYTES, 0));
    GIVES(cuMemHostRegister(pageable, 4096, 0) ?: cuMemHostRegister(pageable, 4096, 0));
    GIVES(cuMemcpyDtoD(y, x, 1 << 30));
    GIVES(cuMemcpyDtoD(y, null, 4));
    GIVES(cuMemcpyDtoD(null, null, 0));
    GIVES(cuMemsetD32(x + 1, 0, 1));
    GIVES(cuMemsetD2D8(x, 8, 0, 16, 2));
    GIVES(cuMemAdvise(x, BYTES, CU_MEM_ADVISE_SET_READ_MOSTLY, (CUmemLocation){CU_MEM_LOCATION_TYPE_DEVICE}));
    GIVES(cuMemPrefetchAsync(x, BYTES, (CUmemLocation){CU_MEM_LOCATION_TYPE_DEVICE}, 0, s));
    GIVES(cuMemAddressReserve(&p, 1000, 0, 0, 0));
    GIVES(cuPointerGetAttribute(&value, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, (CUdeviceptr)&value));
    GIVES(cuStreamCreate(&stream, 8));
    GIVES(cuStreamWaitEvent(s, blank, 0));
    GIVES(cuStreamWaitEvent(s, e, CU_EVENT_WAIT_EXTERNAL));
    GIVES(cuEventRecordWithFlags(f, s, CU_EVENT_RECORD_EXTERNAL));
    GIVES(cuEventQuery(blank));
    GIVES(cuEventQuery(NULL));
    GIVES(cuEventCreate(&blank, CU_EVENT_INTERPROCESS));
    GIVES(cuEventElapsedTime(&ms, e, untimed));
    GIVES(cuEventElapsedTime(&ms, e, blank));
    GIVES(cuModuleGetFunction(&function, module, "absent"));
    GIVES(cuModuleGetGlobal(&p, NULL, module, "absent"));
    GIVES(cuModuleUnload(part));
    GIVES(cuLaunchKernel(nothing, 0, 1, 1, 1, 1, 1, 0, s, NULL, NULL));
    GIVES(cuLaunchKernel(nothing, 1, 1, 1, 1025, 1, 1, 0, s, NULL, NULL));
    GIVES(cuLaunchKernel(nothing, 1, 1, 1, 1, 1, 1, 49 << 10, s, NULL, NULL));
    GIVES(cuLaunchKernel(spin, 1, 1, 1, 1, 1, 1, 0, s, NULL, NULL));
    GIVES(cuLaunchCooperativeKernel(nothing, 100000, 1, 1, 32, 1, 1, 0, s, NULL));
    GIVES(cuDeviceGet(&value, 99));
    GIVES(cuCtxEnablePeerAccess(context, 0));
    GIVES(cuCtxDestroy(context));
    CU(cuCtxPopCurrent(&popped));
    GIVES(cuMemAlloc(&p, BYTES));
    GIVES(cuCtxPopCurrent(&popped));
    CU(cuCtxPushCurrent(context));
}

static void *allocate_elsewhere(void *_) {
    CUdeviceptr p;
    CU(cuCtxSetCurrent(context));
    return (void *)(long)cuMemAlloc(&p, BYTES);
}

static void *end_elsewhere(void *_) {
    CUgraph graph;
    CU(cuCtxSetCurrent(context));
    return (void *)(long)cuStreamEndCapture(s, &graph);
}

static CUresult on_thread(void *(*body)(void *)) {
    pthread_t thread;
    void *result;
    pthread_create(&thread, NULL, body, NULL);
    pthread_join(thread, &result);
    return (long)result;
}

/* Prints a call's result, the capture's status after it, what ending gives, and the graph's size. */
static void end(const char *mode, const char *call, CUstream on, CUresult result) {
    CUstreamCaptureStatus status = 9;
    CUgraph graph = NULL;
    size_t nodes = 0, edges = 0;
    cuStreamIsCapturing(on, &status);
    CUresult ended = cuStreamEndCapture(on, &graph);
    if (!ended)
        cuGraphGetNodes(graph, NULL, &nodes), cuGraphGetEdges(graph, NULL, NULL, NULL, &edges);
    printf("%s capture, %s: %d, status %d, end %d, %zu nodes, %zu edges\n", mode, call, result, status, ended, nodes, edges);
    cuStreamCreate(&s, CU_STREAM_NON_BLOCKING), cuStreamCreate(&t, CU_STREAM_NON_BLOCKING);
    cuEventCreate(&e, 0), cuEventCreate(&f, 0);
}

#define CAPTURE(on, mode, call) \
    (cuStreamBeginCapture(on, CU_STREAM_CAPTURE_MODE_##mode), launch(on), end(#mode, #call, on, call))
#define DURING(call) CAPTURE(s, GLOBAL, call)

static CUresult join(CUstream waiter, CUstream producer) {
    return cuEventRecord(e, producer) ?: cuStreamWaitEvent(waiter, e, 0);
}

static CUresult relaxed_allocation(void) {
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    CUdeviceptr p;
    CU(cuThreadExchangeStreamCaptureMode(&mode));
    CUresult result = cuMemAlloc(&p, BYTES);
    CU(cuThreadExchangeStreamCaptureMode(&mode));
    return result;
}

static void host(void *_) {}
static void callback(CUstream stream, CUresult status, void *_) {}

static void capture(void) {
    CUdeviceptr p, pinned = memory(2), pageable = memory(3), doomed = memory(0);
    CUgraph graph, second;
    CUgraphExec exec;
    CUstreamCaptureStatus status;
    CUevent earlier;
    float ms;
    CU(cuEventCreate(&earlier, 0));
    CU(cuEventRecord(earlier, t));
    CU(cuStreamBeginCapture(s, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CU(launch(s));
    CU(cuEventRecord(e, s));
    CU(cuStreamEndCapture(s, &graph));
    CU(cuGraphInstantiate(&exec, graph, 0));
    printf("after the capture that recorded e\n");
    GIVES(cuEventQuery(e));
    GIVES(cuEventSynchronize(e));
    GIVES(cuStreamWaitEvent(t, e, 0));
    GIVES(cuStreamIsCapturing(t, &status) ?: (int)status);
    GIVES(cuEventElapsedTime(&ms, earlier, e));
    GIVES(cuGraphDestroy(graph) ?: cuStreamWaitEvent(t, e, 0));
    GIVES(cuEventRecord(e, s) ?: cuEventSynchronize(e));
    GIVES(cuStreamEndCapture(s, &graph));
    GIVES(cuStreamBeginCapture(CU_STREAM_LEGACY, CU_STREAM_CAPTURE_MODE_GLOBAL));

    DURING(launch(s));
    DURING(launch(t));
    DURING(launch(CU_STREAM_LEGACY));
    DURING(cuStreamSynchronize(s));
    DURING(cuStreamQuery(s));
    DURING(cuStreamSynchronize(t));
    DURING(cuStreamQuery(t));
    DURING(cuEventSynchronize(earlier));
    DURING(cuEventQuery(earlier));
    DURING(cuCtxSynchronize());
    DURING(cuEventRecord(e, s) ?: cuEventQuery(e));
    DURING(cuEventRecord(e, s) ?: cuEventSynchronize(e));
    DURING(cuStreamWaitEvent(s, earlier, 0));
    DURING(cuStreamWaitEvent(s, f, 0));
    DURING(cuStreamWaitEvent(s, earlier, CU_EVENT_WAIT_EXTERNAL));
    DURING(cuEventRecordWithFlags(e, s, CU_EVENT_RECORD_EXTERNAL));
    DURING(cuStreamBeginCapture(s, CU_STREAM_CAPTURE_MODE_GLOBAL));
    DURING(join(t, s));
    DURING(join(t, s) ?: launch(t));
    DURING(join(t, s) ?: launch(t) ?: join(s, t));
    DURING(join(t, s) ?: launch(t) ?: launch(s) ?: join(s, t) ?: launch(s));
    DURING(join(t, s) ?: launch(t) ?: join(s, t) ?: launch(s));
    DURING(join(t, s) ?: cuStreamEndCapture(t, &second));
    DURING(join(CU_STREAM_LEGACY, s));
    DURING(cuStreamAddCallback(s, callback, NULL, 0));
    DURING(cuLaunchHostFunc(s, host, NULL));
    DURING(cuGraphLaunch(exec, s));
    DURING(cuMemAlloc(&p, BYTES));
    DURING(cuMemAllocHost((void **)&p, BYTES));
    DURING(cuMemAllocManaged(&p, BYTES, CU_MEM_ATTACH_GLOBAL));
    DURING(cuMemFree(doomed));
    DURING(cuMemAllocAsync(&p, BYTES, s) ?: cuMemFreeAsync(p, s));
    DURING(cuMemAllocAsync(&p, BYTES, t));
    DURING(cuMemFreeAsync(x, s));
    DURING(cuMemcpy(y, x, BYTES));
    DURING(cuMemcpy(pageable, x, BYTES));
    DURING(cuMemcpyAsync(pinned, x, BYTES, s));
    DURING(cuMemcpyAsync(pageable, x, BYTES, s));
    DURING(cuMemcpyAsync(x, pageable, BYTES, s));
    DURING(cuMemsetD8Async(x, 0, BYTES, s));
    DURING(cuStreamWriteValue32(s, x, 0, 0));
    DURING(cuStreamSynchronize(s) ? launch(s) : 0);
    DURING(cuLaunchKernel(nothing, 0, 1, 1, 1, 1, 1, 0, s, NULL, NULL));
    DURING(relaxed_allocation());
    DURING(on_thread(allocate_elsewhere));
    DURING(on_thread(end_elsewhere));
    CAPTURE(s, THREAD_LOCAL, cuMemAlloc(&p, BYTES));
    CAPTURE(s, THREAD_LOCAL, on_thread(allocate_elsewhere));
    CAPTURE(s, RELAXED, cuMemAlloc(&p, BYTES));
    CAPTURE(s, RELAXED, cuCtxSynchronize());
    CAPTURE(s, RELAXED, on_thread(end_elsewhere));
    CAPTURE(CU_STREAM_PER_THREAD, GLOBAL, launch(CU_STREAM_PER_THREAD));
    CAPTURE(blocking, GLOBAL, cuStreamIsCapturing(CU_STREAM_LEGACY, &status));
    CAPTURE(blocking, GLOBAL, launch(CU_STREAM_LEGACY));
    CAPTURE(blocking, RELAXED, cuStreamSynchronize(CU_STREAM_LEGACY));
    CU(cuStreamBeginCapture(blocking, CU_STREAM_CAPTURE_MODE_RELAXED));
    CU(launch(blocking));
    DURING(join(s, blocking));
    GIVES(cuStreamEndCapture(blocking, &graph));
}

static void graphs(void) {
    CUgraph graph, longer, copy;
    CUgraphNode a, b, c;
    CUgraphExec exec, again;
    CUgraphExecUpdateResultInfo info;
    CUDA_KERNEL_NODE_PARAMS kernel = {nothing, 1, 1, 1, 1, 1, 1};
    CUDA_MEM_ALLOC_NODE_PARAMS allocation = {.poolProps = {CU_MEM_ALLOCATION_TYPE_PINNED, 0, {CU_MEM_LOCATION_TYPE_DEVICE}}, .bytesize = BYTES};
    CU(cuGraphCreate(&graph, 0));
    CU(cuGraphAddKernelNode(&a, graph, NULL, 0, &kernel));
    CU(cuGraphAddKernelNode(&b, graph, &a, 1, &kernel));
    CU(cuGraphInstantiate(&exec, graph, 0));
    CU(cuGraphClone(&longer, graph));
    CU(cuGraphAddEmptyNode(&c, longer, NULL, 0));
    GIVES(cuGraphAddDependencies(graph, &a, &b, NULL, 1));
    GIVES(cuGraphAddDependencies(graph, &a, &c, NULL, 1));
    GIVES(cuGraphRemoveDependencies(graph, &b, &a, NULL, 1));
    GIVES(cuGraphAddEmptyNode(&c, graph, (CUgraphNode[]){a, a}, 2));
    GIVES(cuGraphExecUpdate(exec, longer, &info));
    GIVES((int)info.result);
    kernel.func = other;
    GIVES(cuGraphKernelNodeSetParams(b, &kernel) ?: cuGraphExecUpdate(exec, graph, &info));
    GIVES(cuGraphExecKernelNodeSetParams(exec, c, &kernel));
    GIVES(cuGraphAddDependencies(graph, &b, &a, NULL, 1));
    GIVES(cuGraphInstantiate(&again, graph, 0));
    CU(cuGraphCreate(&graph, 0));
    CU(cuGraphAddMemAllocNode(&a, graph, NULL, 0, &allocation));
    printf("a graph that allocates and does not free\n");
    GIVES(cuGraphClone(&copy, graph));
    GIVES(cuGraphDestroyNode(a));
    GIVES(cuGraphInstantiate(&exec, graph, 0));
    GIVES(cuGraphInstantiate(&again, graph, 0));
    GIVES(cuGraphLaunch(exec, s));
    GIVES(cuGraphLaunch(exec, s));
    GIVES(cuMemFreeAsync(allocation.dptr, s) ?: cuGraphLaunch(exec, s));
    GIVES(cuStreamSynchronize(s) ?: cuMemFree(allocation.dptr));
    GIVES(cuGraphAddMemFreeNode(&b, graph, &a, 1, x));
}

int main(int count, char **arguments) {
    if (count > 1)
        assert(fread(recorded + 1, 1, sizeof recorded - 2, fopen(arguments[1], "r")) && (*recorded = '\n'));
    setlinebuf(stdout);
    CU(cuInit(0));
    CU(cuDevicePrimaryCtxRetain(&context, 0));
    CU(cuCtxSetCurrent(context));
    CU(cuModuleLoadData(&module, ptx));
    CU(cuModuleGetFunction(&spin, module, "spin"));
    CU(cuModuleGetFunction(&nothing, module, "nothing"));
    CU(cuModuleGetFunction(&other, module, "other"));
    CU(cuStreamCreate(&s, CU_STREAM_NON_BLOCKING));
    CU(cuStreamCreate(&t, CU_STREAM_NON_BLOCKING));
    CU(cuStreamCreate(&blocking, 0));
    CU(cuEventCreate(&e, 0));
    CU(cuEventCreate(&f, 0));
    CU(cuMemAllocHost((void **)&flag, 4096));
    x = memory(0), y = memory(0);
    CU(launch(s));
    CU(cuCtxSynchronize());
    waits();
    misuse();
    capture();
    graphs();
}
