/* ---- What every reproducer needs. The calls that matter are in run(), at the end. ---- */

#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#pragma GCC diagnostic ignored "-Wunused-function"
#pragma GCC diagnostic ignored "-Wunused-variable"
#define LOAD(x) __atomic_load_n(&(x), __ATOMIC_SEQ_CST)
#define STORE(x, value) __atomic_store_n(&(x), value, __ATOMIC_SEQ_CST)
#define ADD(x, value) __atomic_add_fetch(&(x), value, __ATOMIC_SEQ_CST)

enum { NOT_SEEN, SEEN, CANNOT_RUN, AGAIN };
enum { SUBMITTED, RUNNING, COMPLETE, FAILED };
enum { GIVEN, NOT_READY, PROFILING_OFF, LOST };

#ifndef SECONDS_OF_RUNS
#define SECONDS_OF_RUNS 3
#endif
#define SECONDS_TO_HANG 10
#define MOST_PROCESSES 100

/* A gate holds commands until the host opens it. `word` turns from 0 to 1 at that moment. */
struct gate {
    int settled;
    unsigned *word;
    void *native;
    uint64_t delay;
    pthread_t timer;
};

struct stamps {
    int answer;
    uint64_t submit, start, end, error;
};

static struct gate gates[GATES + 1];
static int ran[COMMANDS + 1], delivered[COMMANDS + 1];
static int runs, earlier_runs, steps_taken, failure_caused, is_device_named, is_other_device;
static uint64_t run_began;
static const char *latest_step = "opening the device";

static void open_device(const char *wanted);
static void create_gate(struct gate *gate);
static void settle_gate(struct gate *gate, int fails);
static void destroy_gate(struct gate *gate);
static void run(void);

static uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static void sleep_for(uint64_t nanos) {
    struct timespec time = {(time_t)(nanos / 1000000000), (long)(nanos % 1000000000)};
    nanosleep(&time, NULL);
}

/* Leaves no kernel spinning, and does not wait for the driver's exit handlers. */
static void leave(int status) {
    for (int at = 0; at <= GATES; at++)
        if (gates[at].word) STORE(*gates[at].word, 1);
    fflush(NULL);
    _exit(status);
}

static void STEP(const char *step) {
    STORE(latest_step, step);
    ADD(steps_taken, 1);
}

static void EXPECT(int holds, const char *otherwise) {
    if (holds) return;
    printf("run %d, at `%s`: %s\n", earlier_runs + LOAD(runs), LOAD(latest_step), otherwise);
    leave(LOAD(runs) ? SEEN : CANNOT_RUN);
}

/* Whether a call gave 0. Once the program has made work fail, any call may give an error. */
#define CALL(call) succeeded((long)(call), #call)
static int succeeded(long code, const char *call) {
    if (code == 0 || LOAD(failure_caused)) return code == 0;
    printf("%s gave %ld\n", call, code);
    EXPECT(0, "a valid call was refused");
    return 0;
}

/* How well a device's name fits: best if it contains `wanted`, or else by how it begins. */
static size_t likeness(const char *name, const char *wanted) {
    size_t same = 0;
    while (name[same] && name[same] == wanted[same]) same++;
    return strstr(name, wanted) ? SIZE_MAX : same;
}

/* A program that sees nothing on another driver has not shown that the fault is gone. */
static void note_device(const char *name, const char *wanted) {
    if (!earlier_runs) printf("%s\n", name);
    EXPECT(!is_device_named || strstr(name, wanted), "no device has that in its name");
    is_other_device = likeness(name, wanted) < strcspn(wanted, " ");
}

static int is_open(struct gate *gate) { return LOAD(gate->settled); }

static void open_gate(struct gate *gate) {
    STORE(gate->settled, 1);
    settle_gate(gate, 0);
}

static void fail_gate(struct gate *gate) {
    STORE(gate->settled, 1);
    settle_gate(gate, 1);
}

static void *open_late(void *gate) {
    sleep_for(((struct gate *)gate)->delay);
    open_gate((struct gate *)gate);
    return NULL;
}

static pthread_t spawn(void *(*body)(void *), void *argument) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, body, argument)) leave(CANNOT_RUN);
    return thread;
}

static void open_gate_after(struct gate *gate, uint64_t nanos) {
    gate->delay = nanos + 1;
    gate->timer = spawn(open_late, gate);
}

static void join_timers(void) {
    for (int at = 1; at <= GATES; at++) {
        if (gates[at].delay) pthread_join(gates[at].timer, NULL);
        gates[at].delay = 0;
    }
}

static void wait_until_open(struct gate *gate) {
    while (!is_open(gate)) sleep_for(20000);
}

static pthread_barrier_t starting_line;

static void run_together(unsigned count, void *(*const *bodies)(void *)) {
    pthread_t threads[64];
    pthread_barrier_init(&starting_line, NULL, count);
    for (unsigned at = 0; at < count; at++) threads[at] = spawn(bodies[at], NULL);
    for (unsigned at = 0; at < count; at++) pthread_join(threads[at], NULL);
    pthread_barrier_destroy(&starting_line);
}

/* What kernels and host tasks compute. Two of these do not commute, so their order shows. */
static void mix(unsigned char *out, size_t out_size, const unsigned char *in, size_t in_size, unsigned salt) {
    for (size_t i = 0; i < out_size; i++)
        out[i] = (unsigned char)(3 * out[i] + (in_size ? in[i % in_size] : 0) + salt + i);
}

static uint64_t hash(const unsigned char *bytes, size_t size) {
    uint64_t sum = 0;
    for (size_t i = 0; i < size; i++) sum = sum * 1000003 + bytes[i];
    return sum;
}

/* Clocks may be poor, so only stamps that are much further apart than the run is long count. */
static int far_apart(uint64_t a, uint64_t b) {
    return (a > b ? a - b : b - a) > 2 * (now() - run_began) + 1000000000;
}

static void expect_stamps(int holds, struct stamps of, const char *otherwise) {
    if (holds || of.answer != GIVEN) return;
    printf("submit %llu, start %llu, end %llu\n", (unsigned long long)of.submit,
           (unsigned long long)of.start, (unsigned long long)of.end);
    EXPECT(0, otherwise);
}

static void expect_ordered(struct stamps of) {
    expect_stamps(!far_apart(of.submit, of.start) && !far_apart(of.start, of.end), of,
                  "these stamps are not on one clock");
    expect_stamps(of.submit <= of.start + of.error && of.start <= of.end + of.error, of,
                  "these stamps are out of order");
}

static void expect_submitted_after(struct stamps of, struct stamps earlier) {
    if (earlier.answer != GIVEN) return;
    expect_stamps(!far_apart(earlier.submit, of.submit), of, "an earlier command's stamps are on another clock");
    expect_stamps(earlier.submit <= of.submit + of.error, of, "an earlier command has a later submit stamp");
}

static void expect_started_after(struct stamps of, struct stamps dependency) {
    if (dependency.answer != GIVEN) return;
    expect_stamps(dependency.end <= of.start + of.error, of, "a dependency's end stamp is after this start");
}

static void *watch(void *unused) {
    for (int before = -1, idle = 0;; sleep_for(100000000)) {
        int taken = LOAD(steps_taken);
        idle = taken == before ? idle + 1 : 0;
        before = taken;
        EXPECT(idle < 10 * SECONDS_TO_HANG, "the call did not end");
    }
    return unused;
}

/* A failure can spoil a driver for as long as its process lasts, so a scenario that makes work fail
 * gets a new process for each run. Only those processes return. */
static void fork_for_each_run(void) {
    for (int status;; earlier_runs++) {
        pid_t child = fork();
        if (child == 0) return;
        if (child < 0 || waitpid(child, &status, 0) < 0) leave(CANNOT_RUN);
        if (WIFSIGNALED(status)) raise(WTERMSIG(status));
        if (WEXITSTATUS(status) != AGAIN) leave(WIFEXITED(status) ? WEXITSTATUS(status) : SEEN);
    }
}

int main(int count, char **arguments) {
    uint64_t started = now();
    if (FAILS) fork_for_each_run();
    is_device_named = count > 1;
    open_device(is_device_named ? arguments[1] : DEVICE);
    spawn(watch, NULL);
    uint64_t began = now();
    do {
        ADD(runs, 1);
        run_began = now();
        STEP("setting up");
        memset(ran, 0, sizeof ran);
        memset(delivered, 0, sizeof delivered);
        for (int at = 1; at <= GATES; at++) {
            gates[at].settled = 0;
            create_gate(&gates[at]);
        }
        run();
        for (int at = 1; at <= GATES; at++) destroy_gate(&gates[at]);
    } while (!FAILS && now() - began < SECONDS_OF_RUNS * 1e9);
    if (FAILS && earlier_runs + 1 < MOST_PROCESSES && now() - started < 10 * SECONDS_OF_RUNS * 1e9) leave(AGAIN);
    printf("not seen in %d runs\n", earlier_runs + runs);
    if (is_other_device) printf("but this is not %s: give part of a name to test another device\n", DEVICE);
    leave(is_other_device ? CANNOT_RUN : NOT_SEEN);
}
