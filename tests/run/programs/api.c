/* Flags, graphs, managed and virtual memory, and two devices. Each fault has a twin, NAME_fixed. */
#include "cases.h"
#include "driver_more.h"

#define TWINS(name)                       \
    static void both_##name(int fixed);   \
    CASE(name) { both_##name(0); }        \
    CASE(name##_fixed) { both_##name(1); } \
    static void both_##name(int fixed)

enum { SYNC_MEMOPS = 0x80, POINTER_SYNC_MEMOPS = 6, NO_MEMORY_BARRIER = 1, GRANULE = 2 << 20 };

TWINS(a_plain_memset_needs_sync_memops) {
    CU(cuCtxSetFlags(fixed ? SYNC_MEMOPS : 0));
    CU(cuMemsetD32(x, 1, N));
    add(s1, y, x, 1);
    assert(result(y) == 2 || !fixed);
}

TWINS(a_plain_copy_needs_sync_memops_on_its_memory) {
    CU(cuPointerSetAttribute(&fixed, POINTER_SYNC_MEMOPS, x));
    CU(cuMemcpyDtoD(y, x, BYTES));
    add(s1, x, 0, 1);
    CU(cuCtxSynchronize());
}

TWINS(a_value_is_written_with_no_barrier) {
    add(s1, x, 0, 1);
    CU(cuStreamWriteValue32(s1, y, 1, fixed ? 0 : NO_MEMORY_BARRIER));
    CU(cuStreamWaitValue32(s2, y, 1, 0));
    add(s2, x, x, 2);
    CU(cuCtxSynchronize());
}

TWINS(a_librarys_module_is_unloaded) {
    CUlibrary library;
    CUmodule part;
    add(s1, x, 0, 1);
    CU(cuLibraryLoadData(&library, ptx, 0, 0, 0, 0, 0, 0));
    CU(cuLibraryGetModule(&part, library));
    int error = fixed ? cuLibraryUnload(library) : cuModuleUnload(part);
    if (error)
        fprintf(stderr, "error %d\n", error), exit(1);
}

TWINS(two_nodes_have_no_edge) {
    CU(cuStreamBeginCapture(s1, 0));
    join(s2, s1);
    add(s1, x, x, 1);
    if (fixed)
        join(s2, s1);
    add(s2, y, x, 2);
    join(s1, s2);
    CUgraphExec graph = captured(s1);
    /* Launches of one graph follow one another, whatever their streams. */
    CU(cuGraphLaunch(graph, s1));
    CU(cuGraphLaunch(graph, s3));
    assert(result(y) == 4 || !fixed);
}

TWINS(a_graph_is_launched_beside_its_input) {
    CU(cuStreamBeginCapture(s1, 0));
    add(s1, y, x, 2);
    CUgraphExec graph = captured(s1);
    add(s1, x, 0, 1);
    CU(cuGraphLaunch(graph, fixed ? s1 : s2));
    assert(result(y) == 3 || !fixed);
}

TWINS(a_graph_outlives_its_buffer) {
    CU(cuStreamBeginCapture(s1, 0));
    add(s1, y, x, 2);
    CUgraphExec graph = captured(s1);
    if (!fixed)
        CU(cuMemFree(x));
    CU(cuGraphLaunch(graph, s1));
    cuCtxSynchronize();
}

CASE(an_expected_error_of_a_capture_is_no_finding) {
    CUgraph graph;
    CUdeviceptr scratch;
    add(s1, x, 0, 1);
    CU(cuStreamBeginCapture(s1, 0));
    assert(cuMemAlloc(&scratch, BYTES) == 900 && cuStreamEndCapture(s1, &graph) == 901);
}

TWINS(the_host_reads_managed_memory_early) {
    CUdeviceptr managed;
    CU(cuMemAllocManaged(&managed, BYTES, 1));
    *(int *)managed = 1;
    add(s1, managed, managed, 2);
    if (fixed)
        CU(cuStreamSynchronize(s1));
    assert(*(volatile int *)managed == 3 || !fixed);
}

TWINS(columns_overlap) {
    CU(cuMemsetD2D32Async(x, 64, 1, fixed ? 8 : 9, 16, s1));
    CU(cuMemsetD2D32Async(x + 32, 64, 2, 8, 16, s2));
    assert(result(x + 64 + 28) == 1 && result(x + 15 * 64 + 60) == 2);
}

/* Makes the second device current, with a module and a stream, and gives a buffer on it. */
static CUdeviceptr second_device(CUstream *stream) {
    CUcontext second;
    CUdeviceptr buffer;
    CU(cuDevicePrimaryCtxRetain(&second, 1));
    CU(cuCtxSetCurrent(second));
    CU(cuModuleLoadData(&module, ptx));
    CU(cuMemAlloc(&buffer, BYTES));
    *stream = new_stream(CU_STREAM_NON_BLOCKING);
    return buffer;
}

TWINS(a_kernel_needs_peer_access) {
    CUstream far;
    CUdeviceptr z = second_device(&far);
    if (fixed)
        CU(cuCtxEnablePeerAccess(context, 0));
    add(far, z, x, 1);
    assert(cuCtxSynchronize() == (fixed ? 0 : 700));
}

TWINS(devices_need_an_event) {
    CUstream far;
    add(s1, x, 0, 1);
    CU(cuEventRecord(e, s1));
    CUdeviceptr z = second_device(&far);
    CU(cuCtxEnablePeerAccess(context, 0));
    if (fixed)
        CU(cuStreamWaitEvent(far, e, 0));
    add(far, z, x, 1);
    assert(result(z) == 2 || !fixed);
    CU(cuStreamSynchronize(s1));
}

CASE(a_plain_copy_between_devices_orders_both) {
    CUstream far;
    add(s1, x, 0, 1);
    CUdeviceptr z = second_device(&far);
    CU(cuMemcpyDtoD(z, x, BYTES));
    add(far, z, z, 1);
    CU(cuMemsetD32Async(x, 0, N, s2));
    assert(result(z) == 2);
}

static CUmemGenericAllocationHandle create(void) {
    CUmemGenericAllocationHandle memory;
    CU(cuMemCreate(&memory, GRANULE, &(CUmemAllocationProp){1, 0, {1, 0}}, 0));
    return memory;
}

static CUdeviceptr map_both(CUmemGenericAllocationHandle first, CUmemGenericAllocationHandle second) {
    CUdeviceptr start;
    CU(cuMemAddressReserve(&start, 1UL << 36, 0, 0, 0));
    CU(cuMemMap(start, GRANULE, 0, first, 0));
    CU(cuMemMap(start + GRANULE, GRANULE, 0, second, 0));
    CU(cuMemSetAccess(start, 2 * GRANULE, &(CUmemAccessDesc){{1, 0}, 3}, 1));
    return start;
}

TWINS(two_mappings_are_one_memory) {
    CUmemGenericAllocationHandle memory = create();
    CUdeviceptr start = map_both(memory, memory);
    add(s1, start, 0, 1);
    add(fixed ? s1 : s2, y, start + GRANULE, 1);
    assert(result(y) == 2 || !fixed);
}

TWINS(memory_is_unmapped_under_a_kernel) {
    CUmemGenericAllocationHandle first = create(), second = create();
    CUdeviceptr start = map_both(first, second), across = start + GRANULE - BYTES / 2;
    CU(cuMemRelease(first));
    CU(cuMemsetD32Async(across, 5, N, s1));
    add(s1, across, across, 1);
    CU(cuMemcpyDtoHAsync(h, across, BYTES, s1));
    CU(cuStreamSynchronize(s1));
    assert(h[0] == 6 && h[N - 1] == 6);
    add(s1, y, start, 1);
    if (fixed)
        CU(cuStreamSynchronize(s1));
    CU(cuMemUnmap(start, 2 * GRANULE));
    cuCtxSynchronize();
}

/* A fat binary's header, and one entry that claims more bytes than there are. */
CASE(a_broken_fat_binary_is_an_invalid_image) {
    unsigned image[20] = {0xba55ed50, 0x100001, 64, 0, 0x1010001, 64, 1 << 20};
    add(s1, x, 0, 1);
    assert(cuModuleLoadData(&module, image) == 200);
}
