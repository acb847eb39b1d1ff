#include <level_zero/ze_api.h>
#include <pthread.h> // unless open_gate_after run_together

/* SPIR-V of two kernels. inflight_mix(out, in, {0, out_size, 0, in_size}, salt) is mix(), and
 * inflight_mix_held(..., {1, 1}, gate, never, departures) first spins while *gate is 0. */
static const uint32_t KERNEL[] = {
    WORDS_OF_KERNEL
};

/* An immediate list or, if `regular`, a command queue and the regular list that is being filled. */
struct queue {
    ze_command_queue_handle_t handle;
    ze_command_list_handle_t list;
    int in_order, profiling;
    pthread_mutex_t lock;
};

struct event {
    ze_event_handle_t handle;
    struct queue *queue;
};

static int regular;
static ze_api_version_t version;
static ze_device_handle_t device;
static ze_device_properties_t properties = {ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2};
static ze_context_handle_t context;
static ze_kernel_handle_t kernels[2];
static ze_command_list_handle_t transfers;
static uint32_t compute, engines, next_engine;
static unsigned *spare_words;
static pthread_mutex_t shared = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t transferring = PTHREAD_MUTEX_INITIALIZER;

/* What a run has created. The device may refer to it until the run is over. */
enum kind { QUEUE, LIST, FENCE, POOL, EVENT };
static struct made {
    enum kind kind;
    void *handle;
    int run;
    struct made *earlier;
} *made;

static void keep(enum kind kind, void *handle) {
    struct made *it = malloc(sizeof *it);
    *it = (struct made){kind, handle, LOAD(runs), NULL};
    it->earlier = __atomic_exchange_n(&made, it, __ATOMIC_SEQ_CST);
}

static ze_result_t synchronize(struct queue *queue, uint64_t timeout) {
    return regular ? zeCommandQueueSynchronize(queue->handle, timeout)
                   : zeCommandListHostSynchronize(queue->list, timeout);
}

static void destroy_last_run(void) {
    if (!made || made->run == runs) return;
    for (struct made *it = made; it; it = it->earlier)
        if (it->kind == QUEUE) CALL(synchronize(it->handle, UINT64_MAX));
    for (struct made *it; (it = made); made = it->earlier, free(it)) {
        struct queue *queue = it->handle;
        if (it->kind == QUEUE) CALL(regular ? zeCommandQueueDestroy(queue->handle) : zeCommandListDestroy(queue->list));
        if (it->kind == QUEUE) free(queue);
        if (it->kind == LIST) CALL(zeCommandListDestroy(it->handle));
        if (it->kind == FENCE) CALL(zeFenceDestroy(it->handle));
        if (it->kind == POOL) CALL(zeEventPoolDestroy(it->handle));
        if (it->kind == EVENT) CALL(zeEventDestroy(it->handle));
    }
}

static ze_event_handle_t new_event(int timed) {
    ze_event_pool_flags_t flags = ZE_EVENT_POOL_FLAG_HOST_VISIBLE | (timed ? ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP : 0);
    ze_event_pool_desc_t one = {ZE_STRUCTURE_TYPE_EVENT_POOL_DESC, NULL, flags, 1};
    ze_event_desc_t first = {ZE_STRUCTURE_TYPE_EVENT_DESC, NULL, 0, ZE_EVENT_SCOPE_FLAG_HOST, ZE_EVENT_SCOPE_FLAG_HOST};
    ze_event_pool_handle_t pool = NULL;
    ze_event_handle_t event = NULL;
    CALL(zeEventPoolCreate(context, &one, 0, NULL, &pool));
    CALL(zeEventCreate(pool, &first, &event));
    keep(POOL, pool);
    keep(EVENT, event);
    return event;
}

static struct event create_event(struct queue *queue) { return (struct event){new_event(queue->profiling), queue}; }

static ze_command_queue_desc_t on_engine(uint32_t ordinal, uint32_t index, ze_command_queue_flags_t flags) {
    return (ze_command_queue_desc_t){ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC, NULL, ordinal, index, flags,
                                     ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS, ZE_COMMAND_QUEUE_PRIORITY_NORMAL};
}

static struct queue *create_queue(int out_of_order, int profiling) {
    destroy_last_run();
    struct queue *queue = malloc(sizeof *queue);
    *queue = (struct queue){NULL, NULL, !out_of_order, profiling, PTHREAD_MUTEX_INITIALIZER};
    ze_command_queue_desc_t description =
        on_engine(compute, next_engine++ % engines, regular || out_of_order ? 0 : ZE_COMMAND_QUEUE_FLAG_IN_ORDER);
    CALL(regular ? zeCommandQueueCreate(context, device, &description, &queue->handle)
                 : zeCommandListCreateImmediate(context, device, &description, &queue->list));
    keep(QUEUE, queue);
    return queue;
}

/* Takes the queue's list for one thread. The in-order flag chains commands within one list only. */
static void begin_command(struct queue *queue) {
    pthread_mutex_lock(&queue->lock);
    if (queue->list) return;
    ze_command_list_desc_t description = {ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC, NULL, compute,
                                          queue->in_order ? ZE_COMMAND_LIST_FLAG_IN_ORDER : 0};
    CALL(zeCommandListCreate(context, device, &description, &queue->list));
    keep(LIST, queue->list);
    if (queue->in_order) CALL(zeCommandListAppendBarrier(queue->list, NULL, 0, NULL));
}

static void end_command(struct queue *queue) { pthread_mutex_unlock(&queue->lock); }

static void flush(struct queue *queue) {
    pthread_mutex_lock(&queue->lock);
    if (regular && queue->list) {
        ze_fence_handle_t fence = NULL;
        CALL(zeFenceCreate(queue->handle, &(ze_fence_desc_t){ZE_STRUCTURE_TYPE_FENCE_DESC}, &fence));
        keep(FENCE, fence);
        CALL(zeCommandListClose(queue->list));
        CALL(zeCommandQueueExecuteCommandLists(queue->handle, 1, &queue->list, fence));
        queue->list = NULL;
    }
    pthread_mutex_unlock(&queue->lock);
}

static ze_result_t wait_for(struct event event) {
    flush(event.queue);
    return zeEventHostSynchronize(event.handle, UINT64_MAX);
}

static ze_result_t finish(struct queue *queue) {
    flush(queue);
    return synchronize(queue, UINT64_MAX);
}

static ze_result_t append_mix(ze_command_list_handle_t list, void *out, uint64_t out_size, void *in, uint64_t in_size,
                              uint32_t salt, struct gate *gate, ze_event_handle_t signal, uint32_t count,
                              ze_event_handle_t *waits) {
    ze_kernel_handle_t kernel = kernels[gate != NULL];
    uint64_t shape[] = {0, out_size, 0, in_size};
    uint32_t limits[] = {1, 1};
    void *words[] = {gate ? gate->word : NULL, spare_words, spare_words + 1};
    const void *values[] = {&out, &in, shape, &salt, limits, &words[0], &words[1], &words[2]};
    const size_t sizes[] = {8, 8, 32, 4, 8, 8, 8, 8};
    pthread_mutex_lock(&shared);
    for (uint32_t at = 0; at < (gate ? 8 : 4); at++) CALL(zeKernelSetArgumentValue(kernel, at, sizes[at], values[at]));
    CALL(zeKernelSetGroupSize(kernel, 64, 1, 1));
    ze_result_t result = zeCommandListAppendLaunchKernel(list, kernel, &(ze_group_count_t){1, 1, 1}, signal, count, waits);
    pthread_mutex_unlock(&shared);
    return result;
}

struct job {
    void (*body)(void *);
    ze_event_handle_t turn, done;
};

static void *do_job(void *argument) {
    struct job job = *(struct job *)argument;
    free(argument);
    if (CALL(zeEventHostSynchronize(job.turn, UINT64_MAX))) job.body(NULL);
    CALL(zeEventHostSignal(job.done));
    return NULL;
}

/* Before API 1.17 a thread runs the task between two barriers. */
static ze_result_t append_host_task(ze_command_list_handle_t list, void (*body)(void *), ze_event_handle_t signal,
                                    uint32_t count, ze_event_handle_t *waits) {
#if ZE_API_VERSION_CURRENT_M >= ZE_MAKE_VERSION(1, 17)
    if (version >= ZE_API_VERSION_1_17) return zeCommandListAppendHostFunction(list, body, NULL, NULL, signal, count, waits);
#endif
    struct job job = {body, new_event(0), new_event(0)};
    CALL(zeCommandListAppendBarrier(list, job.turn, count, waits));
    pthread_detach(spawn(do_job, memcpy(malloc(sizeof job), &job, sizeof job)));
    return zeCommandListAppendBarrier(list, signal, 1, &job.done);
}

static unsigned char *allocate_host(size_t size) {
    void *bytes = NULL;
    CALL(zeMemAllocHost(context, &(ze_host_mem_alloc_desc_t){ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC}, size ? size : 1, 64, &bytes));
    return bytes;
}

static unsigned char *allocate(size_t size) {
    ze_device_mem_alloc_desc_t description = {ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC};
    void *bytes = NULL;
    CALL(zeMemAllocDevice(context, &description, size ? size : 1, 64, device, &bytes));
    return bytes;
}

static void free_host(unsigned char *bytes) { CALL(zeMemFree(context, bytes)); }
static void free_device(unsigned char *bytes) { CALL(zeMemFree(context, bytes)); }

static void transfer(void *to, const void *from, size_t size) {
    ze_event_handle_t done = new_event(0);
    pthread_mutex_lock(&transferring);
    CALL(zeCommandListAppendMemoryCopy(transfers, to, from, size, done, 0, NULL));
    pthread_mutex_unlock(&transferring);
    CALL(zeEventHostSynchronize(done, UINT64_MAX));
}

static void upload(unsigned char *to, size_t at, const unsigned char *from, size_t size) {
    unsigned char *staging = memcpy(allocate_host(size), from, size);
    transfer(to + at, staging, size);
    free_host(staging);
}

static void download(unsigned char *from, size_t at, unsigned char *to, size_t size) {
    unsigned char *staging = allocate_host(size);
    transfer(staging, from + at, size);
    memcpy(to, staging, size);
    free_host(staging);
}

static ze_driver_handle_t choose_device(const char *wanted) {
    ze_driver_handle_t drivers[8], chosen = NULL;
    uint32_t driver_count = 8;
    CALL(zeInit(0));
    CALL(zeDriverGet(&driver_count, drivers));
    for (uint32_t driver = 0; driver < driver_count; driver++) {
        ze_device_handle_t devices[64];
        uint32_t count = 64;
        CALL(zeDeviceGet(drivers[driver], &count, devices));
        for (uint32_t at = 0; at < count; at++) {
            ze_device_properties_t other = {ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2};
            CALL(zeDeviceGetProperties(devices[at], &other));
            if (strstr(other.name, wanted) && (!chosen || strstr(DEVICE, other.name)))
                chosen = drivers[driver], device = devices[at], properties = other;
        }
    }
    EXPECT(chosen != NULL, "no device has that name: give part of another as the argument");
    return chosen;
}

/* A gate may stall a whole engine, so transfers get a copy engine or the last compute engine. */
static void choose_engines(void) {
    const uint32_t COPY = ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COPY, BOTH = COPY | ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE;
    ze_command_queue_group_properties_t groups[16];
    uint32_t count = 16, copy = UINT32_MAX;
    for (uint32_t at = 0; at < count; at++)
        groups[at] = (ze_command_queue_group_properties_t){ZE_STRUCTURE_TYPE_COMMAND_QUEUE_GROUP_PROPERTIES};
    CALL(zeDeviceGetCommandQueueGroupProperties(device, &count, groups));
    for (uint32_t at = count; at--;) {
        if ((groups[at].flags & BOTH) == BOTH) compute = at;
        if ((groups[at].flags & BOTH) == COPY) copy = at;
    }
    engines = groups[compute].numQueues;
    if (copy == UINT32_MAX) copy = compute, engines -= engines > 1;
    ze_command_queue_desc_t description = on_engine(copy, groups[copy].numQueues - 1, 0);
    CALL(zeCommandListCreateImmediate(context, device, &description, &transfers));
}

static void create_kernels(void) {
    ze_module_desc_t source = {ZE_STRUCTURE_TYPE_MODULE_DESC, NULL, ZE_MODULE_FORMAT_IL_SPIRV, sizeof KERNEL,
                               (const uint8_t *)KERNEL, "", NULL};
    ze_module_handle_t module = NULL;
    CALL(zeModuleCreate(context, device, &source, &module, NULL));
    for (int held = 0; held <= 1; held++) { // if spin_on
    for (int held = 0; held < 1; held++) { // unless spin_on
        ze_kernel_desc_t entry = {ZE_STRUCTURE_TYPE_KERNEL_DESC, NULL, 0, held ? "inflight_mix_held" : "inflight_mix"};
        CALL(zeKernelCreate(module, &entry, &kernels[held]));
    }
    spare_words = memset(allocate_host(2 * sizeof(unsigned)), 0, 2 * sizeof(unsigned));
}

static void open_device(const char *wanted) {
    ze_driver_handle_t driver = choose_device(wanted);
    regular = strstr(DEVICE, "regular lists") != NULL;
    printf("%s, %s lists\n", properties.name, regular ? "regular" : "immediate");
    CALL(zeDriverGetApiVersion(driver, &version));
    CALL(zeContextCreate(driver, &(ze_context_desc_t){ZE_STRUCTURE_TYPE_CONTEXT_DESC}, &context));
    choose_engines();
    create_kernels(); // if append_mix
    for (int at = 1; at <= GATES; at++) gates[at].word = (unsigned *)allocate_host(sizeof(unsigned)); // if gates
}

static void create_gate(struct gate *gate) {
    destroy_last_run();
    gate->settled = 0;
    STORE(*gate->word, 0);
    gate->native = new_event(0);
}

static void settle_gate(struct gate *gate, int fails) {
    STORE(*gate->word, !fails);
    CALL(zeEventHostSignal(gate->native));
}

static int status_of(struct event event) {
    ze_result_t answer = zeEventQueryStatus(event.handle);
    return answer == ZE_RESULT_NOT_READY ? SUBMITTED : succeeded(answer, "zeEventQueryStatus") ? COMPLETE : FAILED;
}

static int is_empty(struct queue *queue) {
    pthread_mutex_lock(&queue->lock);
    int unflushed = regular && queue->list;
    pthread_mutex_unlock(&queue->lock);
    ze_result_t answer = unflushed ? ZE_RESULT_NOT_READY : synchronize(queue, 0);
    if (answer != ZE_RESULT_NOT_READY) succeeded(answer, "synchronize(queue, 0)");
    return answer != ZE_RESULT_NOT_READY;
}

/* Ticks count from a little before the first stamp that was read, so that the counter's wrap does not show. */
static uint64_t nanos(uint64_t ticks) {
    static uint64_t first = UINT64_MAX;
    uint64_t mask = UINT64_MAX >> (64 - properties.kernelTimestampValidBits), none = UINT64_MAX;
    __atomic_compare_exchange_n(&first, &none, ticks, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
    uint64_t origin = LOAD(first) - 10 * properties.timerResolution;
    return (uint64_t)((double)((ticks - origin) & mask) * 1e9 / (double)properties.timerResolution);
}

static struct stamps stamps_of(struct event event, int profiling) {
    if (!profiling) return (struct stamps){PROFILING_OFF};
    ze_kernel_timestamp_result_t ticks;
    ze_result_t answer = zeEventQueryKernelTimestamp(event.handle, &ticks);
    if (answer == ZE_RESULT_NOT_READY) return (struct stamps){NOT_READY};
    if (!succeeded(answer, "zeEventQueryKernelTimestamp")) return (struct stamps){LOST};
    uint64_t start = nanos(ticks.global.kernelStart);
    return (struct stamps){GIVEN, start, start, nanos(ticks.global.kernelEnd), 0};
}
