/* Prints the microseconds that common calls take, on whichever libcuda is loaded. */
#include "common.h"
#include <time.h>

enum { ROUNDS = 5, STREAMS = 1000 };

static CUfunction nothing;
static CUstream streams[STREAMS];

static void empty(CUstream stream) {
    CU(cuLaunchKernel(nothing, 1, 1, 1, 1, 1, 1, 0, stream, NULL, NULL));
}

static void launch_only(int i) {
    empty(s1);
}

static void launch_on_many(int i) {
    empty(streams[i % STREAMS]);
}

static void launch_and_wait(int i) {
    empty(s1);
    CU(cuStreamSynchronize(s1));
}

static void launch_and_join(int i) {
    empty(i % 2 ? s1 : s2);
    join(i % 2 ? s2 : s1, i % 2 ? s1 : s2);
}

static void download_and_wait(int i) {
    CU(cuMemcpyDtoHAsync(h, x, BYTES, s1));
    CU(cuStreamSynchronize(s1));
}

static void allocate_and_free(int i) {
    CUdeviceptr buffer;
    CU(cuMemAllocAsync(&buffer, BYTES, s1));
    CU(cuMemFreeAsync(buffer, s1));
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e6 + time.tv_nsec / 1e3;
}

static void measure(const char *name, void (*step)(int), int count) {
    double best = 1e30;
    for (int round = 0; round < ROUNDS; round++) {
        double began = now();
        for (int i = 0; i < count; i++)
            step(i);
        CU(cuCtxSynchronize());
        double took = (now() - began) / count;
        best = took < best ? took : best;
    }
    printf("%f %s\n", best, name);
}

int main(void) {
    set_up();
    nothing = kernel("nothing");
    for (int i = 0; i < STREAMS; i++)
        streams[i] = new_stream(CU_STREAM_NON_BLOCKING);
    measure("empty launch, 200,000 in a row", launch_only, 200000);
    measure("empty launch and wait", launch_and_wait, 20000);
    measure("empty launch and an event to another stream", launch_and_join, 20000);
    measure("1 KiB download to pinned memory and wait", download_and_wait, 20000);
    measure("stream-ordered allocation and free", allocate_and_free, 20000);
    measure("empty launch, over 1,000 streams", launch_on_many, 20000);
    return 0;
}
