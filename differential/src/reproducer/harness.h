#include <pthread.h> // if open_gate_after run_together
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h> // if failure_caused
#include <time.h>
#include <unistd.h>

#define LOAD(x) __atomic_load_n(&(x), __ATOMIC_SEQ_CST)
#define STORE(x, value) __atomic_store_n(&(x), value, __ATOMIC_SEQ_CST)
#define ADD(x, value) __atomic_add_fetch(&(x), value, __ATOMIC_SEQ_CST)

enum { SUBMITTED, RUNNING, COMPLETE, FAILED };
enum { GIVEN, NOT_READY, PROFILING_OFF, LOST };

/* A gate holds commands until the host opens it. */
struct gate {
    int settled;
    unsigned *word;
    void *native;
    uint64_t delay; // if open_gate_after
    pthread_t timer; // if open_gate_after
};

struct stamps {
    int answer;
    uint64_t submit, start, end, error;
};

static struct gate gates[GATES + 1];
static int ran[COMMANDS + 1];
static int delivered[COMMANDS + 1];
static int failure_caused;
static uint64_t run_began;
static int runs;
static const char *volatile step = "opening the device";

static void EXPECT(int holds, const char *otherwise) {
    if (holds) return;
    printf("run %d, at `%s`: %s\n", runs, step, otherwise);
    for (int at = 1; at <= GATES; at++) if (gates[at].word) STORE(*gates[at].word, 1); // if spin_on address_of
    fflush(NULL);
    _exit(runs ? 1 : 2);
}

static int succeeded(long code, const char *call) {
    if (LOAD(failure_caused)) return code == 0; /* Any call may give an error now. */ // if failure_caused
    if (code != 0) printf("%s gave %ld\n", call, code);
    EXPECT(code == 0, "a valid call was refused");
    return 1;
}
#define CALL(call) succeeded((long)(call), #call)

static uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

static int is_open(struct gate *gate) { return LOAD(gate->settled); }

static void wait_until_open(struct gate *gate) {
    while (!is_open(gate)) usleep(20);
}

static void wait_for_callback(int *calls) {
    for (uint64_t end = now() + 3e9; !LOAD(*calls); usleep(100)) EXPECT(now() < end, "the callback was not called");
}

/* A kernel that is given this gate spins until it opens. */
static struct gate *spin_on(struct gate *gate) { return gate; }

static pthread_t spawn(void *(*body)(void *), void *argument) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, body, argument)) _exit(2);
    return thread;
}

THE_API

static void open_gate(struct gate *gate) {
    STORE(gate->settled, 1);
    settle_gate(gate, 0);
}

static void fail_gate(struct gate *gate) {
    STORE(gate->settled, 1);
    settle_gate(gate, 1);
}

static void *open_late(void *gate) {
    usleep(((struct gate *)gate)->delay);
    open_gate((struct gate *)gate);
    return NULL;
}

static void open_gate_after(struct gate *gate, uint64_t microseconds) {
    gate->delay = microseconds;
    gate->timer = spawn(open_late, gate);
}

static void join_timers(void) {
    for (int at = 1; at <= GATES; at++) {
        if (gates[at].delay) pthread_join(gates[at].timer, NULL);
        gates[at].delay = 0;
    }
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
static int far_apart(uint64_t a, uint64_t b) { return (a > b ? a - b : b - a) > 2 * (now() - run_began) + 1000000000; }

static void expect_stamps(int holds, struct stamps of, const char *otherwise) {
    if (holds || of.answer != GIVEN) return;
    printf("submit %ju, start %ju, end %ju\n", (uintmax_t)of.submit, (uintmax_t)of.start, (uintmax_t)of.end);
    EXPECT(0, otherwise);
}

static void expect_ordered(struct stamps of) {
    expect_stamps(!far_apart(of.submit, of.start) && !far_apart(of.start, of.end), of, "these stamps are not on one clock");
    expect_stamps(of.submit <= of.start + of.error && of.start <= of.end + of.error, of, "these stamps are out of order");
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

/* The host bounds the time between two stamps. A clock may be off by a quarter, and by 20 ms. */
static void expect_pace(struct stamps of, uint64_t earlier, int64_t least, int64_t most) {
    double gap = (int64_t)(of.end - earlier), slack = 2e7 + 2 * of.error;
    expect_stamps(gap >= (least > 0 ? least / 1.25 : least * 1.25) - slack && gap <= (most > 0 ? most * 1.25 : most / 1.25) + slack,
                  of, "the time between two stamps is not the time that passed on the host");
}

THE_SCENARIO

static void hung(int signal) { EXPECT(!signal, "the call did not end"); }

int main(int count, char **arguments) { // unless failure_caused
    open_device(count > 1 ? arguments[1] : DRIVER);
    signal(SIGALRM, hung);
    for (uint64_t end = now() + SECONDS_OF_RUNS * 1e9; runs == 0 || now() < end;) {
        runs++;
        alarm(SECONDS_TO_HANG);
        run_began = now(); // if expect_ordered expect_submitted_after
        run();
    }
    printf("not seen in %d runs\n", runs);
    fflush(NULL);
    _exit(0);
}

/* A failure can spoil a driver for as long as its process lasts, so each run has a new one. */
int main(int count, char **arguments) { // if failure_caused
    int earlier_runs = 0, status;
    for (uint64_t end = now() + SECONDS_OF_RUNS * 1e10; earlier_runs == 0 || (earlier_runs < 100 && now() < end); earlier_runs++) {
        if (fork() == 0) {
            open_device(count > 1 ? arguments[1] : DRIVER);
            signal(SIGALRM, hung);
            alarm(SECONDS_TO_HANG);
            runs = earlier_runs + 1;
            run_began = now(); // if expect_ordered expect_submitted_after
            run();
            _exit(0);
        }
        if (wait(&status) < 0) return 2;
        if (WIFSIGNALED(status)) raise(WTERMSIG(status));
        if (status != 0) return WEXITSTATUS(status);
    }
    printf("not seen in %d runs\n", earlier_runs);
}
