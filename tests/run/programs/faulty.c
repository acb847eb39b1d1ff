/* Programs with one fault each. */
#include "cases.h"
#include <signal.h>

CASE(blocking_streams_race) {
    add(new_stream(CU_STREAM_DEFAULT), x, 0, 1);
    add(CU_STREAM_PER_THREAD, x, 0, 2);
}

CASE(a_blocking_stream_does_not_wait_for_the_legacy_one) {
    add(NULL, x, 0, 1);
    CU(cuStreamSynchronize(CU_STREAM_PER_THREAD));
    add(s1, y, x, 2);
}

CASE(a_blank_event_orders_nothing) {
    add(s1, x, 0, 1);
    CU(cuStreamWaitEvent(s2, e, 0));
    add(s2, y, x, 2);
}

CASE(a_plain_memset_returns_early) {
    CU(cuMemsetD32(x, 1, N));
    add(s1, y, x, 2);
}

CASE(a_plain_device_copy_returns_early) {
    CU(cuMemcpyDtoD(y, x, BYTES));
    add(s1, x, 0, 2);
}

CASE(halves_overlap_by_a_word) {
    launch("add", N / 2 + 1, s1, x, 0, 1);
    launch("add", N / 2, s2, x + BYTES / 2, 0, 2);
}

CASE(an_atomic_races_with_a_read) {
    launch("count", N, s1, x, 0, 1);
    add(s2, y, x, 2);
}

CASE(a_shared_counter_hides_no_race) {
    add(s1, x, 0, 1);
    launch("count", N, s1, y, 0, 1);
    launch("count", N, s2, y, 0, 1);
    add(s2, x, 0, 2);
}

CASE(an_atomic_read_hides_no_plain_one) {
    add(s1, y, x, 1);
    launch("await", 1, s1, 0, x, 0);
    launch("count", 1, s2, x, 0, 0);
}

CASE(an_atomic_read_races_with_a_write) {
    launch("await", 1, s1, 0, x, 0);
    add(s2, x, 0, 0);
}

CASE(the_host_reads_a_kernels_result_early) {
    add(s1, (CUdeviceptr)h, 0, 1);
    printf("%d\n", h[5]);
}

CASE(the_host_changes_a_kernels_input) {
    add(s1, x, (CUdeviceptr)h, 1);
    h[5] = 1;
}

CASE(the_host_reads_into_a_copy) {
    CU(cuMemcpyDtoHAsync(h + 8, x, 32, s1));
    for (int i = 0; i < N; i++)
        assert(((volatile int *)h)[i] == 0);
}

CASE(the_host_writes_registered_memory) {
    int *own = aligned_alloc(4096, 4096);
    CU(cuMemHostRegister(own, 4096, 0));
    CU(cuMemAlloc(&x, 4096));
    CU(cuMemcpyHtoDAsync(x, own, 4096, s1));
    own[5] = 1;
}

CASE(a_host_function_hides_no_race) {
    static sem_t ignored;
    sem_init(&ignored, 0, 0);
    add(s1, x, 0, 1);
    CU(cuLaunchHostFunc(s1, post, &ignored));
    add(s2, y, x, 2);
    CU(cuCtxSynchronize());
}

CASE(a_launch_follows_a_free) {
    CU(cuMemFree(x));
    add(s1, x, 0, 1);
}

CASE(a_free_does_not_wait) {
    add(s1, x, 0, 1);
    CU(cuMemFree(x));
}

CASE(a_release_is_on_another_stream) {
    CU(cuMemAllocAsync(&x, BYTES, s1));
    add(s1, x, 0, 1);
    CU(cuMemFreeAsync(x, s2));
}

CASE(a_use_does_not_follow_its_allocation) {
    CU(cuMemAllocAsync(&x, BYTES, s1));
    add(s2, x, 0, 1);
}

CASE(a_buffer_is_freed_twice) {
    CU(cuMemFree(x));
    cuMemFree(x);
}

CASE(the_host_reads_freed_pinned_memory) {
    CU(cuMemcpyDtoH(h, x, BYTES));
    CU(cuMemFreeHost(h));
    assert(h[5] == 0);
}

CASE(the_host_writes_pinned_memory_of_a_released_context) {
    CU(cuDevicePrimaryCtxRelease(0));
    h[5] = 1;
}

CASE(a_kernel_overruns) {
    launch("add", N + 1, s1, x, 0, 1);
    assert(cuStreamSynchronize(s1) == 700);
}

CASE(a_copy_overruns) {
    assert(cuMemcpyDtoD(y, x + 4, BYTES) == 1);
}

CASE(a_destroyed_stream_is_used) {
    CU(cuStreamDestroy(s1));
    cuStreamSynchronize(s1);
}

CASE(nobody_opens_the_gate) {
    CU(cuStreamWaitValue32(s1, (CUdeviceptr)h, 1, 0));
    cuStreamSynchronize(s1);
}

static void *synchronize(void *stream) {
    cuStreamSynchronize(stream);
    return NULL;
}

CASE(a_host_function_waits_for_its_waiters) {
    pthread_t first, second;
    sem_t never;
    sem_init(&never, 0, 0);
    CU(cuLaunchHostFunc(s1, take, &never));
    pthread_create(&first, NULL, synchronize, s1);
    pthread_create(&second, NULL, synchronize, s1);
    pthread_join(first, NULL);
}

CASE(a_kernel_spins_for_ever) {
    launch("await", 1, s1, 0, x, 1);
    cuStreamSynchronize(s1);
}

CASE(a_poll_never_ends) {
    CU(cuStreamWaitValue32(s1, x, 1, 0));
    while (cuStreamQuery(s1) == NOT_READY)
        usleep(1000);
}

/* After celerity/celerity-runtime#263: both finish between two polls. */
CASE(polls_see_the_later_event_first) {
    CUevent later = new_event();
    add(s1, x, 0, 1);
    CU(cuEventRecord(e, s1));
    add(s1, y, 0, 1);
    CU(cuEventRecord(later, s1));
    int has_seen_first = cuEventQuery(e) == 0;
    assert(cuEventQuery(later) == NOT_READY || has_seen_first);
}

CASE(a_race_is_followed_by_a_kill) {
    blocking_streams_race();
    raise(SIGKILL);
}

CASE(a_crash_follows_a_guard) {
    CU(cuMemcpyDtoHAsync(h, x, BYTES, s1));
    *(volatile int *)x = 1;
}

CASE(an_array_is_ignored) {
    cuArrayDestroy(NULL);
}

CASE(a_function_is_called_without_its_version) {
    CUresult cuCtxCreate(CUcontext *, unsigned, CUdevice);
    CU(cuCtxCreate(&context, 0, 0));
}

CASE(a_pinned_buffer_is_freed_under_a_copy) {
    CU(cuMemcpyDtoHAsync(h, x, BYTES, s1));
    CU(cuMemFreeHost(h));
    CU(cuStreamSynchronize(s1));
}

CASE(the_runtime_library_starts) {
    const void *table;
    cuGetExportTable(&table, "sixteen byte key");
}

CASE(an_endless_module_is_ignored) {
    cuModuleLoad(&module, "/dev/zero");
}

CASE(a_cubin_is_ignored) {
    /* A fat binary with no entry. */
    cuModuleLoadData(&module, (unsigned[]){0xba55ed50, 0x100001, 0, 0});
}

CASE(a_texture_is_ignored) {
    CUfunction function;
    cuModuleLoadData(&module, ".version 7.0\n.target sm_70\n.address_size 64\n.entry k() {\n"
                              ".reg .b32 %r<5>; .reg .b64 %t;\n"
                              "tex.1d.v4.s32.s32 {%r0, %r1, %r2, %r3}, [%t, {%r4}];\nret; }\n");
    cuModuleGetFunction(&function, module, "k");
}
