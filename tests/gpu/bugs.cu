// CUDA runtime programs with one ordering bug each, and with it fixed: bugs NAME bug|fixed
//
// Those with a number, such as b6, are reductions of public bug reports.
#include <cuda.h>
#include <cuda_runtime.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#define OK(call) check(call, #call)
#define DRIVER(name) ((decltype(&name))driver(#name))

constexpr int N = 4096, BYTES = N * sizeof(int);
constexpr long long DEADLINE = 10'000'000'000;
static bool fixed;
static cudaStream_t s, t;
static cudaEvent_t event;
static int *x, *y, *pinned;

static void check(int result, const char *call) {
    if (result) fprintf(stderr, "%s returned %d\n", call, result), exit(9);
}

static void *driver(const char *name) {
    void *function;
    OK(cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault));
    return function;
}

__constant__ int scale, unrelated;
__device__ int variable[N];

__device__ int at() { return blockIdx.x * blockDim.x + threadIdx.x; }
__global__ void fill(int *to, int value) { to[at()] = value; }
__global__ void add(int *to, const int *from) { to[at()] += from[at()]; }
__global__ void scaled(int *to) { to[at()] *= scale; }
__global__ void fill_through(int **table) { table[1][at()] = 1; }
__global__ void fill_variable() { variable[at()] = 1; }
__global__ void read_variable(int *to) { to[at()] = variable[at()]; }
__global__ void count_and_fill(int *counter, int *to) { atomicAdd(counter, 1), to[at()] = 1; }

__global__ void publish(int *data, volatile int *flag) {
    *data = 1;
    __threadfence_system();
    *flag = 1;
}

__global__ void consume(int *data, volatile int *flag) {
    for (long long start = clock64(); flag && !*flag && clock64() - start < DEADLINE;) {}
    __threadfence_system();
    data[1] = *data;
}

__global__ void set_turn(volatile int *flag, int turn) { *flag = turn; }

__global__ void await_turn(volatile int *flag, int turn) {
    for (long long start = clock64(); *flag < turn && clock64() - start < DEADLINE;) {}
}

#define ON(stream) <<<N / 256, 256, 0, stream>>>

static void join(cudaStream_t waiter, cudaStream_t other) {
    OK(cudaEventRecord(event, other));
    OK(cudaStreamWaitEvent(waiter, event));
}

static void join_if_fixed(cudaStream_t waiter, cudaStream_t other) {
    if (fixed) join(waiter, other);
}

static void await(std::atomic<int> &flag, int value = 1) {
    for (int turn = 0; flag < value && turn < 10'000; turn++) usleep(1000);
}

static void launch(cudaGraph_t graph, int times) {
    cudaGraphExec_t executable;
    OK(cudaGraphInstantiate(&executable, graph));
    OK(cudaGraphDestroy(graph));
    while (times--) OK(cudaGraphLaunch(executable, s));
}

static void b6() {
    static std::atomic<int> released;
    cudaStream_t merger;
    cudaEvent_t merged;
    OK(cudaStreamCreateWithFlags(&merger, cudaStreamNonBlocking));
    OK(cudaEventCreate(&merged));
    OK(cudaEventRecord(merged, merger));
    OK(cudaLaunchHostFunc(s, [](void *) { await(released); }, nullptr));
    fill ON(s)(x, 1);
    join(merger, s);
    if (fixed) OK(cudaEventRecord(merged, merger));
    OK(cudaStreamWaitEvent(t, merged));
    fill ON(t)(x, 2);
    released = 1;
}

static void b7() {
    std::vector<int> data(N, 7);
    add ON(s)(y, x);
    if (fixed) OK(cudaStreamSynchronize(s));
    int *next_owner = x;
    OK(cudaMemcpyAsync(next_owner, data.data(), BYTES, cudaMemcpyDefault, t));
}

static void b9() {
    std::atomic<int> published = 0, taken = 0;
    OK(cudaEventRecord(event, s));
    OK(cudaEventSynchronize(event));
    std::thread other([&] {
        await(published);
        while (cudaEventQuery(event) == cudaErrorNotReady) {}
        fill ON(t)(x, 2);
        taken = 1;
    });
    fill ON(s)(x, 1);
    if (fixed) OK(cudaEventRecord(event, s));
    published = 1;
    await(taken);
    if (!fixed) OK(cudaEventRecord(event, s));
    other.join();
}

static void b10() {
    int *scratch;
    cudaGraph_t graph;
    OK(cudaStreamBeginCapture(s, cudaStreamCaptureModeGlobal));
    OK(cudaMallocAsync(&scratch, BYTES, s));
    join(t, s);
    fill ON(t)(scratch, 1);
    OK(cudaFreeAsync(scratch, fixed ? t : s));
    join(s, t);
    OK(cudaStreamEndCapture(s, &graph));
    launch(graph, 3);
}

static void b13() {
    OK(cudaMemcpyAsync(x, pinned, BYTES, cudaMemcpyDefault, s));
    if (fixed) OK(cudaStreamSynchronize(s));
    pinned[N - 1] = 1;
}

static void b16() {
    std::vector<int> data(N, 7);
    OK(cudaMemcpy(x, data.data(), BYTES, cudaMemcpyDefault));
    if (fixed) OK(cudaStreamSynchronize(0));
    add ON(s)(y, x);
}

static void b19() {
    cudaGraph_t graph;
    OK(cudaStreamBeginCapture(s, cudaStreamCaptureModeGlobal));
    fill ON(s)(x, 1);
    if (!fixed) OK(cudaEventRecord(event, s));
    OK(cudaStreamEndCapture(s, &graph));
    launch(graph, 1);
    if (fixed) OK(cudaEventRecord(event, s));
    cudaStreamWaitEvent(s, event);
}

static void b21() {
    OK(cudaMemcpyAsync(x, pinned, BYTES, cudaMemcpyDefault, s));
    if (!fixed) OK(cudaLaunchHostFunc(s, [](void *) { cudaFreeHost(pinned); }, nullptr));
    OK(cudaStreamSynchronize(s));
    if (fixed) OK(cudaFreeHost(pinned));
}

static void constant() {
    if (fixed) OK(cudaMemcpyToSymbolAsync(unrelated, x, 4, 0, cudaMemcpyDefault, s));
    else OK(cudaMemcpyToSymbolAsync(scale, x, 4, 0, cudaMemcpyDefault, s));
    scaled ON(t)(y);
}

static void device_variable() {
    fill_variable ON(s)();
    join_if_fixed(t, s);
    read_variable ON(t)(y);
}

static void stored_pointer() {
    int *pointers[] = {y, x}, **table;
    OK(cudaMalloc(&table, sizeof pointers));
    OK(cudaMemcpyAsync(table, pointers, sizeof pointers, cudaMemcpyDefault, s));
    fill_through ON(s)(table);
    fill ON(t)(fixed ? y : x, 2);
}

static void shared_counter() {
    count_and_fill ON(s)(x + N, x);
    count_and_fill ON(t)(x + N, fixed ? y : x);
}

static void managed() {
    int *shared;
    OK(cudaMallocManaged(&shared, BYTES));
    shared[7] = 0;
    fill ON(s)(shared, 1);
    if (fixed) OK(cudaStreamSynchronize(s));
    pinned[0] = shared[7];
}

static void registered() {
    int *own = (int *)aligned_alloc(4096, BYTES);
    OK(cudaHostRegister(own, BYTES, 0));
    OK(cudaMemcpyAsync(own, x, BYTES, cudaMemcpyDefault, s));
    if (fixed) OK(cudaStreamSynchronize(s));
    pinned[0] = own[N / 2];
}

static void per_thread() {
    fill ON(cudaStreamPerThread)(x, 1);
    std::thread([] { add ON(fixed ? cudaStreamLegacy : cudaStreamPerThread)(y, x); }).join();
}

static void pitched() {
    OK(cudaMemset2DAsync(x, 64, 0, 30, 100, s));
    OK(cudaMemcpy2DAsync(y, 64, (char *)x + (fixed ? 30 : 29), 64, 34, 100, cudaMemcpyDefault, t));
}

static void batched() {
    void *to[] = {x + N, x};
    const void *from[] = {y, y};
    size_t sizes[] = {BYTES, BYTES}, first = 0;
    cudaMemcpyAttributes attributes = {cudaMemcpySrcAccessOrderStream};
    OK(cudaMemcpyBatchAsync(to, from, sizes, 2, &attributes, &first, 1, s));
    join_if_fixed(t, s);
    fill ON(t)(x, 1);
}

static void stream_ordered() {
    int *scratch;
    OK(cudaMallocAsync(&scratch, BYTES, s));
    join(t, s);
    fill ON(t)(scratch, 1);
    join_if_fixed(s, t);
    OK(cudaFreeAsync(scratch, s));
}

static void mapped() {
    constexpr size_t SIZE = 2 << 20;
    CUmemAllocationProp kind = {CU_MEM_ALLOCATION_TYPE_PINNED, {}, {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    CUmemAccessDesc access = {kind.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle memory;
    CUdeviceptr start;
    OK(DRIVER(cuMemAddressReserve)(&start, 2 * SIZE, 0, 0, 0));
    for (size_t offset : {size_t{0}, SIZE}) {
        OK(DRIVER(cuMemCreate)(&memory, SIZE, &kind, 0));
        OK(DRIVER(cuMemMap)(start + offset, SIZE, 0, memory, 0));
    }
    OK(DRIVER(cuMemSetAccess)(start, 2 * SIZE, &access, 1));
    fill ON(s)((int *)(start + SIZE) - N / 2, 1);
    join_if_fixed(t, s);
    add ON(t)(y, (int *)(start + SIZE));
}

static void graph_update() {
    int value = 1, *to[] = {x, y};
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    cudaGraphNode_t node;
    void *arguments[] = {nullptr, &value};
    cudaKernelNodeParams kernel = {(void *)fill, N / 256, 256, 0, arguments};
    OK(cudaGraphCreate(&graph, 0));
    for (int *&pointer : to) {
        arguments[0] = &pointer;
        OK(cudaGraphAddKernelNode(&node, graph, nullptr, 0, &kernel));
    }
    OK(cudaGraphInstantiate(&executable, graph));
    OK(cudaGraphLaunch(executable, s));
    to[1] = x + (fixed ? N : N - 1);
    OK(cudaGraphExecKernelNodeSetParams(executable, node, &kernel));
    OK(cudaGraphLaunch(executable, t));
}

static void graph_host_node() {
    cudaGraph_t graph;
    OK(cudaStreamBeginCapture(s, cudaStreamCaptureModeGlobal));
    OK(cudaMemcpyAsync(pinned, x, BYTES, cudaMemcpyDefault, s));
    OK(cudaLaunchHostFunc(s, [](void *) { pinned[0]++; }, nullptr));
    OK(cudaMemcpyAsync(x, pinned, BYTES, cudaMemcpyDefault, s));
    OK(cudaStreamEndCapture(s, &graph));
    launch(graph, 2);
    join_if_fixed(t, s);
    add ON(t)(y, x);
}

static void wait_value() {
    OK(DRIVER(cuStreamWaitValue32)(t, (CUdeviceptr)(x + N), 1, 0));
    add ON(t)(y, x);
    if (fixed) fill ON(s)(x, 1);
    OK(DRIVER(cuStreamWriteValue32)(s, (CUdeviceptr)(x + N), 1, 0));
    if (!fixed) fill ON(s)(x, 1);
}

static void kernel_flag() {
    consume<<<1, 1, 0, t>>>(x, fixed ? x + N : nullptr);
    publish<<<1, 1, 0, s>>>(x, x + N);
}

// It goes on until other kernels would reuse their footprints and be unpatched.
static void flag_loop() {
    constexpr int TURNS = 3000;
    for (int turn = 1; turn <= TURNS; turn++) {
        bool is_late = !fixed && turn == TURNS;
        await_turn<<<1, 1, 0, t>>>(x + N, turn);
        OK(cudaMemcpyAsync(y, x, BYTES, cudaMemcpyDefault, t));
        if (!is_late) OK(cudaMemcpyAsync(x, y + N, BYTES, cudaMemcpyDefault, s));
        set_turn<<<1, 1, 0, s>>>(x + N, turn);
        if (is_late) OK(cudaMemcpyAsync(x, y + N, BYTES, cudaMemcpyDefault, s));
        OK(cudaDeviceSynchronize());
    }
}

static void flag_to_host() {
    volatile int *flag = pinned;
    if (fixed) fill ON(s)(y, 1);
    publish<<<1, 1, 0, s>>>(x, flag);
    if (!fixed) fill ON(s)(y, 1);
    for (int turn = 0; !*flag && turn < 10'000; turn++) usleep(1000);
    add ON(t)(x + N, y);
}

// The callback always happens to have run. Only the fixed form waits for it.
static void callback() {
    static std::atomic<int> calls;
    for (int turn = 1; turn <= 3; turn++) {
        fill ON(s)(x, 1);
        OK(cudaMemcpyAsync(pinned, x, BYTES, cudaMemcpyDefault, s));
        OK(cudaLaunchHostFunc(s, [](void *) { calls += pinned[0]; }, nullptr));
        if (fixed) await(calls, turn);
        else usleep(200'000);
        add ON(t)(y, x);
        OK(cudaDeviceSynchronize());
    }
}

int main(int count, char **words) {
    std::map<std::string, void (*)()> programs = {
#define P(name) {#name, name}
        P(b6), P(b7), P(b9), P(b10), P(b13), P(b16), P(b19), P(b21), P(constant), P(device_variable),
        P(stored_pointer), P(shared_counter), P(managed), P(registered), P(per_thread), P(pitched),
        P(batched), P(stream_ordered), P(mapped), P(graph_update), P(graph_host_node), P(wait_value),
        P(kernel_flag), P(flag_loop), P(flag_to_host), P(callback), {"child_process", b7}};
    if (count != 3 || !programs.count(words[1])) return fputs("bugs NAME bug|fixed\n", stderr), 2;
    fixed = words[2] == std::string("fixed");
    if (int status; words[1] == std::string("child_process") && fork()) return wait(&status), status != 0;

    // Loading a kernel at its first launch would wait for streams that some programs hold.
    setenv("CUDA_MODULE_LOADING", "EAGER", 1);
    for (cudaStream_t *stream : {&s, &t}) OK(cudaStreamCreateWithFlags(stream, cudaStreamNonBlocking));
    for (int **buffer : {&x, &y}) OK(cudaMalloc(buffer, 2 * BYTES)), OK(cudaMemset(*buffer, 0, 2 * BYTES));
    OK(cudaMallocHost(&pinned, BYTES));
    OK(cudaEventCreate(&event));
    OK(cudaDeviceSynchronize());
    pinned[0] = 0;
    programs[words[1]]();
    OK(cudaDeviceSynchronize());
}
