/* What sweep.c asks of an API, on CUDA. */
#include "common.h"

typedef CUstream Queue;
typedef CUevent Event;

#define open_device set_up
#define new_queue() new_stream(CU_STREAM_NON_BLOCKING)
#define new_host_buffer(bytes) (char *)new_pinned(bytes)
#define release(buffer) CU(cuMemFree((CUdeviceptr)(buffer)))
#define fill(queue, to, bytes) CU(cuMemsetD32Async((CUdeviceptr)(to), 0x01010101, (bytes) / 4, queue))
#define download(queue, to, from, bytes) CU(cuMemcpyDtoHAsync(to, (CUdeviceptr)(from), bytes, queue))
#define drain(queue) CU(cuStreamSynchronize(queue))
#define unordered_queue new_queue
#define drain_unordered() CU(cuCtxSynchronize())
#define is_done(event) (cuEventQuery(event) != NOT_READY)

static char *new_buffer(size_t bytes) {
    CUdeviceptr buffer;
    CU(cuMemAlloc(&buffer, bytes));
    return (char *)buffer;
}

static Event record(Queue queue) {
    Event event = new_event();
    CU(cuEventRecord(event, queue));
    return event;
}

static void follow(Queue queue, Event *events, int count) {
    for (int i = 0; i < count; i++)
        CU(cuStreamWaitEvent(queue, events[i], 0));
}
