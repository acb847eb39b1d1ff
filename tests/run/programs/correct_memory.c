/* Correct programs about memory and modules. Each passes on a GPU, and raises no alarm. */
#include "cases.h"
#include <sys/syscall.h>

CASE(a_pageable_source_is_free_at_once) {
    int pageable[N] = {1};
    CU(cuMemcpyHtoDAsync(x, pageable, BYTES, s1));
    pageable[0] = 2;
    CU(cuMemcpyHtoD(y, pageable, BYTES));
    pageable[0] = 3;
    assert(result(x) == 1 && result(y) == 2);
}

CASE(a_plain_pinned_upload_has_arrived) {
    h[0] = 1;
    CU(cuMemcpyHtoD(x, h, BYTES));
    h[0] = 5;
    add(s1, y, x, 2);
    assert(result(y) == 3);
}

CASE(the_host_reads_a_source) {
    h[0] = 1;
    CU(cuMemcpyHtoDAsync(x, h, BYTES, s1));
    assert(h[0] == 1 && result(x) == 1);
}

CASE(the_host_uses_the_rest_of_a_page) {
    add(s1, x, 0, 1);
    CU(cuMemcpyDtoHAsync(h + 8, x, 32, s1));
    for (int i = 0; i < N; i++)
        if (i < 8 || i >= 16)
            h[i] += 2;
    CU(cuStreamSynchronize(s1));
    assert(h[7] == 2 && h[8] == 1 && h[15] == 1 && h[16] == 2);
}

CASE(the_host_uses_the_rest_of_a_page_for_long) {
    CU(cuMemcpyDtoHAsync(h, x, 32, s1));
    for (int i = 0; i < 60000; i++)
        ((volatile int *)h)[8]++;
    CU(cuStreamSynchronize(s1));
    assert(h[8] == 60000);
}

CASE(a_raw_system_call_uses_the_rest_of_a_page) {
    int ends[2];
    assert(!pipe(ends));
    CU(cuMemcpyDtoHAsync(h, x, 32, s1));
    assert(syscall(SYS_write, ends[1], h + 8, 4) == 4);
    CU(cuStreamSynchronize(s1));
}

CASE(a_kernel_and_the_host_share_a_page) {
    launch("add", N / 2, s1, (CUdeviceptr)h, (CUdeviceptr)h, 1);
    h[N / 2] = 2;
    CU(cuStreamSynchronize(s1));
    assert(h[N / 2 - 1] == 1 && h[N / 2] == 2);
}

CASE(a_flag_publishes_a_kernels_pinned_results) {
    int *flag = new_pinned(4);
    add(s1, (CUdeviceptr)h, 0, 7);
    launch("count", 1, s1, (CUdeviceptr)flag, 0, 1);
    while (!__atomic_load_n(flag, __ATOMIC_ACQUIRE)) {}
    assert(h[5] == 7);
}

CASE(a_hundred_streams_fill_a_buffer) {
    for (int i = 0; i < 100; i++)
        CU(cuMemsetD32Async(x + 4 * i, 1, 1, i ? new_stream(CU_STREAM_NON_BLOCKING) : s1));
    assert(result(x + 4 * 99) == 1);
}

CASE(a_lock_orders_launches) {
    for (int i = 0; i < 4; i++)
        launch("locked", 1, i % 2 ? s1 : s2, x, y, 1);
    assert(result(x) == 4);
}

CASE(registered_memory_is_pinned) {
    int *own = aligned_alloc(4096, 8192);
    own[0] = 1;
    CU(cuMemHostRegister(own, 8192, 0));
    assert(cuMemHostRegister(own + 1, 4, 0) == 712);
    CU(cuMemcpyHtoDAsync(x, own, BYTES, s1));
    assert(result(x) == 1);
    CU(cuMemHostUnregister(own));
    free(own);
}

CASE(stream_ordered_memory_crosses_streams) {
    CUdeviceptr z;
    CU(cuMemAllocAsync(&z, BYTES, s1));
    add(s1, z, 0, 1);
    join(s2, s1);
    add(s2, y, z, 2);
    CU(cuMemFreeAsync(z, s2));
    assert(result(y) == 3);
}

CASE(more_is_freed_than_the_device_has) {
    for (int i = 0; i < 200; i++) {
        CUdeviceptr z;
        CU(cuMemAllocAsync(&z, 100 << 20, s1));
        launch("add", 1, s1, z, y, 1);
        launch("add", 1, s1, y, z, 0);
        CU(cuMemFreeAsync(z, s1));
    }
    assert(result(y) == 200);
}

CASE(a_context_takes_its_work_and_memory_with_it) {
    add(s1, x, 0, 1);
    CU(cuDevicePrimaryCtxRelease(0));
    assert(cuMemAlloc(&x, 4) == 709);
    set_up();
    assert(result(x) == 0);
}

CASE(a_module_has_variables) {
    CUdeviceptr seven;
    size_t size;
    CU(cuModuleGetGlobal(&seven, &size, module, "seven"));
    assert(size == 4 && result(seven) == 7);
    assert(cuModuleGetGlobal(&seven, &size, module, "eight") == 500);
}

CASE(malformed_ptx_gets_an_error_and_a_line) {
    char log[200] = "";
    CUjit_option keys[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    void *values[] = {log, (void *)sizeof log};
    const char *text = ".version 7.0\n.target sm_70\n.address_size 64\n.entry k() { ret ret; }\n";
    assert(cuModuleLoadDataEx(&module, text, 2, keys, values) == 218);
    assert(strstr(log, "line 4"));
}

CASE(bad_arguments_get_errors) {
    void *parameters[] = {&x, &y, h};
    assert(cuMemAlloc(&x, 0) == 1 && cuMemAlloc(NULL, 4) == 1);
    assert(cuMemAlloc(&y, 1ull << 50) == 2);
    assert(cuLaunchKernel(kernel("add"), 0, 1, 1, 1, 1, 1, 0, s1, parameters, NULL) == 1);
    assert(cuLaunchKernel(kernel("add"), 1, 1, 1, 2000, 1, 1, 0, s1, parameters, NULL) == 1);
    assert(cuLaunchKernel(kernel("add"), 1, 1, 1, 1, 1, 1, 50000, s1, parameters, NULL) == 1);
    assert(cuModuleLoadData(&module, "hello") == 200 && cuMemHostRegister(h, 4, 0) == 1);
    CU(cuMemFree(0));
}
