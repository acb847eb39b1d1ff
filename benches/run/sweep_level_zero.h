/* What sweep.c asks of an API, on Level Zero's immediate lists. */
#include <assert.h>
#include <level_zero/ze_api.h>
#include <stdlib.h>
#include <string.h>

typedef ze_command_list_handle_t Queue;
typedef ze_event_handle_t Event;

enum { POOL = 1024 };

static ze_device_handle_t device;
static ze_context_handle_t context;

#define ZE(call) assert((call) == ZE_RESULT_SUCCESS)
#define release(buffer) ZE(zeMemFree(context, buffer))
#define fill(queue, to, bytes) ZE(zeCommandListAppendMemoryFill(queue, to, "\1", 1, bytes, NULL, 0, NULL))
#define download(queue, to, from, bytes) ZE(zeCommandListAppendMemoryCopy(queue, to, from, bytes, NULL, 0, NULL))
#define follow(queue, events, count) ZE(zeCommandListAppendWaitOnEvents(queue, count, events))
#define drain(queue) ZE(zeCommandListHostSynchronize(queue, UINT64_MAX))
#define new_queue() new_list(ZE_COMMAND_QUEUE_FLAG_IN_ORDER)
#define drain_unordered() drain(unordered_queue())
#define is_done(event) (zeEventQueryStatus(event) != ZE_RESULT_NOT_READY)

static void open_device(void) {
    ze_driver_handle_t driver;
    uint32_t one = 1;
    ZE(zeInit(0));
    ZE(zeDriverGet(&one, &driver));
    ZE(zeDeviceGet(driver, &one, &device));
    ZE(zeContextCreate(driver, &(ze_context_desc_t){ZE_STRUCTURE_TYPE_CONTEXT_DESC}, &context));
}

static Queue new_list(ze_command_queue_flags_t flags) {
    ze_command_queue_desc_t description = {ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC, .flags = flags};
    Queue list;
    ZE(zeCommandListCreateImmediate(context, device, &description, &list));
    return list;
}

static Queue unordered_queue(void) {
    static Queue list;
    return list ? list : (list = new_list(0));
}

static char *new_buffer(size_t bytes) {
    void *buffer;
    ZE(zeMemAllocDevice(context, &(ze_device_mem_alloc_desc_t){ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC}, bytes, 0, device, &buffer));
    return buffer;
}

static char *new_host_buffer(size_t bytes) {
    void *buffer;
    ZE(zeMemAllocHost(context, &(ze_host_mem_alloc_desc_t){ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC}, bytes, 0, &buffer));
    return buffer;
}

static Event record(Queue queue) {
    static ze_event_pool_handle_t pool;
    static uint32_t made;
    ze_event_pool_desc_t visible = {ZE_STRUCTURE_TYPE_EVENT_POOL_DESC, NULL, ZE_EVENT_POOL_FLAG_HOST_VISIBLE, POOL};
    if (made % POOL == 0)
        ZE(zeEventPoolCreate(context, &visible, 0, NULL, &pool));
    Event event;
    ZE(zeEventCreate(pool, &(ze_event_desc_t){ZE_STRUCTURE_TYPE_EVENT_DESC, .index = made++ % POOL}, &event));
    ZE(zeCommandListAppendSignalEvent(queue, event));
    return event;
}
