/* Programs of one shape each, on CUDA or (with LEVEL_ZERO defined) Level Zero: sweep SHAPE N */
#ifdef LEVEL_ZERO
#include "sweep_level_zero.h"
#else
#include "sweep_cuda.h"
#endif

enum { WIDE = 256, DENSE = 32, SMALL = 64 };

static Queue queues[WIDE];
static char *buffer;

static void open_queues(int count) {
    for (int i = 0; i < count; i++)
        queues[i] = new_queue();
}

static void drain_queues(int count) {
    for (int i = 0; i < count; i++)
        drain(queues[i]);
}

/* N commands over `width` queues, each with its own bytes. */
static void spread(int n, int width) {
    open_queues(width);
    for (int i = 0; i < n; i++)
        fill(queues[i % width], buffer + i % width * SMALL, SMALL);
    drain_queues(width);
}

static void deep(int n) { spread(n, 1); }

static void wide(int n) { spread(n, WIDE); }

/* N waits, in rounds in which each queue waits for every other. */
static void dense(int n) {
    open_queues(DENSE);
    for (int round = 0; round < n / (DENSE * DENSE); round++) {
        Event events[DENSE];
        for (int i = 0; i < DENSE; i++) {
            fill(queues[i], buffer + (i + round) % DENSE * SMALL, SMALL);
            events[i] = record(queues[i]);
        }
        for (int i = 0; i < DENSE; i++)
            follow(queues[i], events, DENSE);
    }
    drain_queues(DENSE);
}

/* N buffers, all live at once. */
static void buffers(int n) {
    char **all = malloc(n * sizeof *all);
    open_queues(4);
    for (int i = 0; i < n; i++)
        fill(queues[i % 4], all[i] = new_buffer(SMALL), SMALL);
    drain_queues(4);
    for (int i = 0; i < n; i++)
        release(all[i]);
}

/* N downloads of disjoint ranges of one buffer into one pinned buffer. */
static void ranges(int n) {
    char *all = new_buffer((size_t)n * SMALL), *host = new_host_buffer((size_t)n * SMALL);
    open_queues(4);
    for (size_t i = 0; i < n; i++) {
        fill(queues[i % 4], all + i * SMALL, SMALL);
        download(queues[i % 4], host + i * SMALL, all + i * SMALL, SMALL);
    }
    drain_queues(4);
    assert(host[(size_t)n * SMALL - 1] == 1);
}

/* N downloads with no order between them. */
static void unordered(int n) {
    char *host = new_host_buffer((size_t)n * SMALL);
    for (size_t i = 0; i < n; i++)
        download(unordered_queue(), host + i * SMALL, buffer, SMALL);
    drain_unordered();
    assert(host[(size_t)n * SMALL - 1] == 0);
}

/* N commands that are submitted at once, and then polled for one by one. */
static void polls(int n) {
    Event *events = malloc(n * sizeof *events);
    open_queues(WIDE);
    for (int i = 0; i < n; i++) {
        fill(queues[i % WIDE], buffer + i % WIDE * SMALL, SMALL);
        events[i] = record(queues[i % WIDE]);
    }
    for (int i = 0; i < n; i++)
        while (!is_done(events[i])) {}
}

/* N races. */
static void races(int n) {
    open_queues(2);
    for (int i = 0; i < n; i++)
        fill(queues[i % 2], buffer, SMALL);
    drain_queues(2);
}

#define SHAPE(name) if (!strcmp(arguments[1], #name)) return name(atoi(arguments[2])), 0

int main(int count, char **arguments) {
    open_device();
    buffer = new_buffer(WIDE * SMALL);
    SHAPE(deep);
    SHAPE(wide);
    SHAPE(dense);
    SHAPE(buffers);
    SHAPE(ranges);
    SHAPE(unordered);
    SHAPE(polls);
    SHAPE(races);
    return 2;
}
