// SYCL behind a C interface. Each function makes one SYCL call, and decides nothing.
// bridge.rs declares the same types and functions.

// DPC++ announces some khr extensions that it declares only with this.
#define __DPCPP_ENABLE_UNFINISHED_KHR_EXTENSIONS
#include <sycl/sycl.hpp>

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#ifdef SYCL_EXT_ONEAPI_ENQUEUE_FUNCTIONS
namespace eventless = sycl::ext::oneapi::experimental;
#endif

#ifdef SYCL_EXT_ONEAPI_GRAPH
namespace graphs = sycl::ext::oneapi::experimental;
using Recorder = graphs::command_graph<graphs::graph_state::modifiable>;
using Graph = graphs::command_graph<graphs::graph_state::executable>;
#else
struct Recorder {};
struct Graph {};
#endif

using Sink = void (*)(void *to, const char *text);

struct Abilities {
    bool host_tasks, barriers, flush, profiling, host_atomics, shared_memory, graphs;
};

struct Device {
    sycl::device device;
    sycl::context context;
};

// What a queue's handler has been given.
struct Inbox {
    std::mutex lock;
    std::vector<std::string> errors;
};

struct Queue {
    sycl::queue queue;
    std::shared_ptr<Inbox> inbox;
    std::optional<Recorder> recorder;
};

struct Spin {
    uint32_t *gate, *ticks, *departures;
    uint32_t target, patience;
};

enum class Op : uint32_t { Mix, Copy, Fill, HostTask, Barrier, BarrierOnList, Blank, Prefetch, Replay };

enum class Memory : uint32_t { Device, Host, Shared };

struct Command {
    Op op;
    bool shortcut;
    sycl::event *const *after;
    size_t after_len;
    uint8_t *to;
    size_t to_len;
    const uint8_t *from;
    size_t from_len;  // of a fill: the length of the pattern
    uint32_t value;   // the salt, or the pattern
    size_t groups, group_size;
    Spin spin;
    void *task;
    const char *(*run_task)(void *);
    void (*drop_task)(void *);
    Graph *graph;
};

struct MixKernel {
    uint8_t *to;
    const uint8_t *from;
    size_t to_len, from_len;
    uint32_t salt;
    Spin spin;

    using Word = sycl::atomic_ref<uint32_t, sycl::memory_order::acq_rel, sycl::memory_scope::system,
                                  sycl::access::address_space::global_space>;

    void operator()(sycl::nd_item<1> item) const {
        if (spin.gate && item.get_global_id(0) == 0) {
            Word gate(*spin.gate), ticks(*spin.ticks);
            uint32_t began = ticks.load();
            while (int32_t(gate.load() - spin.target) < 0 && ticks.load() - began < spin.patience) {
            }
            Word(*spin.departures).fetch_add(1);
        }
        sycl::group_barrier(item.get_group());
        for (size_t i = item.get_global_id(0); i < to_len; i += item.get_global_range(0))
            to[i] = uint8_t(3 * to[i] + (from_len ? from[i % from_len] : 0) + salt + i);
    }
};

namespace {

thread_local std::string last_error;

// No exception leaves the bridge: 0 is success, 1 is errc::invalid, 2 is a lack of memory and 3 is
// anything else.
template <class Body> int guarded(Body body) noexcept {
    try {
        body();
        return 0;
    } catch (const sycl::exception &error) {
        last_error = error.what();
        return error.code() == sycl::errc::invalid ? 1 : error.code() == sycl::errc::memory_allocation ? 2 : 3;
    } catch (const std::bad_alloc &error) {
        last_error = error.what();
        return 2;
    } catch (const std::exception &error) {
        last_error = error.what();
    } catch (...) {
        last_error = "an exception of unknown type";
    }
    return 3;
}

MixKernel kernel(const Command &c) { return {c.to, c.from, c.to_len, c.from_len, c.value, c.spin}; }
sycl::nd_range<1> grid(const Command &c) { return {c.groups * c.group_size, c.group_size}; }

template <class Fill> void with_pattern(const Command &c, Fill fill) {
    if (c.from_len == 4)
        fill(reinterpret_cast<uint32_t *>(c.to), c.value, c.to_len / 4);
    else if (c.from_len == 2)
        fill(reinterpret_cast<uint16_t *>(c.to), uint16_t(c.value), c.to_len / 2);
    else
        fill(c.to, uint8_t(c.value), c.to_len);
}

void fill_in(sycl::handler &group, const Command &c, const std::vector<sycl::event> &after,
             const std::shared_ptr<void> &task) {
    if (c.op != Op::BarrierOnList) group.depends_on(after);
    switch (c.op) {
    case Op::Mix: return group.parallel_for(grid(c), kernel(c));
    case Op::Copy: return group.memcpy(c.to, c.from, c.to_len);
    case Op::Fill:
        return with_pattern(c, [&](auto *to, auto value, size_t count) { group.fill(to, value, count); });
    case Op::Prefetch: return group.prefetch(c.to, c.to_len);
#ifdef SYCL_EXT_ONEAPI_GRAPH
    case Op::Replay: return group.ext_oneapi_graph(*c.graph);
#endif
#ifndef __ADAPTIVECPP__
    case Op::HostTask:
        return group.host_task([task, run = c.run_task] {
            if (const char *error = run(task.get())) throw std::runtime_error(error);
        });
#endif
#ifdef SYCL_EXT_ONEAPI_ENQUEUE_BARRIER
    case Op::Barrier: return group.ext_oneapi_barrier();
    case Op::BarrierOnList: return group.ext_oneapi_barrier(after);
#endif
    default: return;
    }
}

// These two give false where SYCL has no shortcut for the command.
bool shortcut(sycl::queue &queue, const Command &c, const std::vector<sycl::event> &after, sycl::event &event) {
    switch (c.op) {
    case Op::Mix:
        event = after.empty() ? queue.parallel_for(grid(c), kernel(c)) : queue.parallel_for(grid(c), after, kernel(c));
        return true;
    case Op::Copy: event = queue.memcpy(c.to, c.from, c.to_len, after); return true;
    case Op::Prefetch: event = queue.prefetch(c.to, c.to_len, after); return true;
#ifdef SYCL_EXT_ONEAPI_GRAPH
    case Op::Replay: event = queue.ext_oneapi_graph(*c.graph, after); return true;
#endif
    case Op::Fill:
        with_pattern(c, [&](auto *to, auto value, size_t count) {
            event = sizeof value == 1 ? queue.memset(to, value, count, after) : queue.fill(to, value, count, after);
        });
        return true;
#ifdef SYCL_EXT_ONEAPI_ENQUEUE_BARRIER
    case Op::Barrier:
        if (after.empty()) event = queue.ext_oneapi_submit_barrier();
        return after.empty();
    case Op::BarrierOnList: event = queue.ext_oneapi_submit_barrier(after); return true;
#endif
    default: return false;
    }
}

#ifdef SYCL_EXT_ONEAPI_ENQUEUE_FUNCTIONS
bool eventless_shortcut(sycl::queue &queue, const Command &c) {
    switch (c.op) {
    case Op::Mix: eventless::nd_launch(queue, grid(c), kernel(c)); return true;
    case Op::Copy: eventless::memcpy(queue, c.to, c.from, c.to_len); return true;
    case Op::Fill:
        with_pattern(c, [&](auto *to, auto value, size_t count) {
            sizeof value == 1 ? eventless::memset(queue, to, value, count) : eventless::fill(queue, to, value, count);
        });
        return true;
    case Op::Barrier: eventless::barrier(queue); return true;
    default: return false;
    }
}
#endif

}  // namespace

extern "C" {

const char *inflight_last_error() { return last_error.c_str(); }

int inflight_names(Sink sink, void *to) {
    return guarded([&] {
        for (const sycl::device &device : sycl::device::get_devices()) {
            std::string name = device.get_info<sycl::info::device::name>();
            name.erase(name.find_last_not_of(' ') + 1);
            sink(to, (name + ", driver " + device.get_info<sycl::info::device::driver_version>()).c_str());
        }
    });
}

int inflight_open(size_t index, Device **opened, Abilities *can) {
    return guarded([&] {
        sycl::device device = sycl::device::get_devices().at(index);
        *can = {};
#ifndef __ADAPTIVECPP__
        can->host_tasks = true;
#endif
#ifdef SYCL_EXT_ONEAPI_ENQUEUE_BARRIER
        can->barriers = true;
#endif
#ifdef SYCL_KHR_QUEUE_FLUSH
        can->flush = true;
#endif
        can->profiling = device.has(sycl::aspect::queue_profiling);
        can->host_atomics = device.is_cpu() || device.has(sycl::aspect::usm_atomic_host_allocations);
        can->shared_memory = device.has(sycl::aspect::usm_shared_allocations);
#ifdef SYCL_EXT_ONEAPI_GRAPH
        can->graphs = device.has(sycl::aspect::ext_oneapi_limited_graph);
#endif
        // With no handler, an error that nobody asked for would end the process.
        *opened = new Device{device, sycl::context(device, [](sycl::exception_list) {})};
    });
}

int inflight_close(Device *device) { return guarded([&] { delete device; }); }

int inflight_allocate(Device *on, Memory kind, size_t bytes, void **memory) {
    return guarded([&] {
        *memory = kind == Memory::Host     ? sycl::malloc_host(bytes, on->context)
                  : kind == Memory::Shared ? sycl::malloc_shared(bytes, on->device, on->context)
                                           : sycl::malloc_device(bytes, on->device, on->context);
        if (!*memory) throw std::bad_alloc();
    });
}

int inflight_free(Device *on, void *memory) { return guarded([&] { sycl::free(memory, on->context); }); }

int inflight_create_queue(Device *on, bool in_order, bool profiling, Queue **queue) {
    return guarded([&] {
        using namespace sycl::property::queue;
        using List = sycl::property_list;
        List properties = in_order ? (profiling ? List{sycl::property::queue::in_order{}, enable_profiling{}}
                                                : List{sycl::property::queue::in_order{}})
                                   : (profiling ? List{enable_profiling{}} : List{});
        auto inbox = std::make_shared<Inbox>();
        auto handler = [inbox](sycl::exception_list errors) {
            std::lock_guard<std::mutex> locked(inbox->lock);
            for (const std::exception_ptr &error : errors) {
                guarded([&] { std::rethrow_exception(error); });
                inbox->errors.push_back(last_error);
            }
        };
        *queue = new Queue{sycl::queue(on->context, on->device, handler, properties), inbox, {}};
    });
}

int inflight_drop_queue(Queue *queue) { return guarded([&] { delete queue; }); }
int inflight_drop_event(sycl::event *event) { return guarded([&] { delete event; }); }

int inflight_drop_graph(Graph *graph) { return guarded([&] { delete graph; }); }

int inflight_begin_recording(Queue *on) {
    return guarded([&] {
#ifdef SYCL_EXT_ONEAPI_GRAPH
        on->recorder.emplace(on->queue.get_context(), on->queue.get_device()).begin_recording(on->queue);
#endif
    });
}

int inflight_end_recording(Queue *on, Graph **graph) {
    return guarded([&] {
#ifdef SYCL_EXT_ONEAPI_GRAPH
        on->recorder.value().end_recording(on->queue);
        *graph = new Graph(on->recorder->finalize());
        on->recorder.reset();
#endif
    });
}

// With no place for an event, none is asked for.
int inflight_submit(Queue *on, const Command *command, sycl::event **made) {
    return guarded([&] {
        const Command &c = *command;
        std::shared_ptr<void> task;
        if (c.task) task.reset(c.task, c.drop_task);
        std::vector<sycl::event> after;
        for (size_t i = 0; i < c.after_len; ++i) after.push_back(*c.after[i]);
        auto group = [&](sycl::handler &handler) { fill_in(handler, c, after, task); };
#ifdef SYCL_EXT_ONEAPI_ENQUEUE_FUNCTIONS
        if (!made && c.op != Op::Blank) {
            if (!(c.shortcut && after.empty() && eventless_shortcut(on->queue, c))) eventless::submit(on->queue, group);
            return;
        }
#endif
        sycl::event event;
        if (c.op != Op::Blank && !(c.shortcut && shortcut(on->queue, c, after, event))) event = on->queue.submit(group);
        if (made) *made = new sycl::event(std::move(event));
    });
}

// ext_oneapi_prod is no substitute: it promises nothing, and over OpenCL it waits for the queue.
int inflight_flush(Queue *on) {
    return guarded([&] {
#ifdef SYCL_KHR_QUEUE_FLUSH
        on->queue.khr_flush();
#endif
    });
}

int inflight_is_empty(Queue *on, bool *empty) {
    return guarded([&] {
#if defined(SYCL_KHR_QUEUE_EMPTY_QUERY)
        *empty = on->queue.khr_empty();
#elif defined(SYCL_EXT_ONEAPI_QUEUE_EMPTY)
        *empty = on->queue.ext_oneapi_empty();
#else
        throw std::runtime_error("no emptiness query");
#endif
    });
}

int inflight_finish(Queue *on) { return guarded([&] { on->queue.wait(); }); }
int inflight_wait(sycl::event *event) { return guarded([&] { event->wait(); }); }

int inflight_take_errors(Queue *on, Sink sink, void *to) {
    return guarded([&] {
        on->queue.throw_asynchronous();
        std::lock_guard<std::mutex> locked(on->inbox->lock);
        for (const std::string &error : on->inbox->errors) sink(to, error.c_str());
        on->inbox->errors.clear();
    });
}

// 0 is submitted, 1 is running, 2 is complete, and 3 is a value outside the enumeration.
int inflight_status(sycl::event *event, uint32_t *code) {
    return guarded([&] {
        using Status = sycl::info::event_command_status;
        Status status = event->get_info<sycl::info::event::command_execution_status>();
        *code = status == Status::submitted ? 0 : status == Status::running ? 1 : status == Status::complete ? 2 : 3;
    });
}

int inflight_stamps(sycl::event *event, uint64_t (*stamps)[3]) {
    return guarded([&] {
        using namespace sycl::info::event_profiling;
        (*stamps)[2] = event->get_profiling_info<command_end>();
        (*stamps)[1] = event->get_profiling_info<command_start>();
        (*stamps)[0] = event->get_profiling_info<command_submit>();
    });
}

}  // extern "C"
