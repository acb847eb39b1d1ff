/* Programs that end, or fail to, outside the driver, and races that lie behind a known one. */
#include "cases.h"
#include <signal.h>

static sem_t go;

static void on_signal(int signal) {
    sem_post(&go);
}

static void take_despite_signals(void *semaphore) {
    while (sem_wait(semaphore)) {}
}

static void await_child(int has_child) {
    signal(SIGCHLD, on_signal);
    if (has_child && !fork()) usleep(400000), _exit(0);
    CU(cuLaunchHostFunc(s1, take_despite_signals, &go));
    CU(cuStreamSynchronize(s1));
}

CASE(awaits_a_child) { await_child(1); }
CASE(awaits_no_child) { await_child(0); }

static void *work(void *races) {
    CU(cuCtxSetCurrent(context));
    usleep(300000);
    add(s1, x, 0, 1); // after main
    add(races ? s2 : s1, x, 0, 2);
    CU(cuLaunchHostFunc(s1, post, &go));
    sem_wait(&go);
    CU(cuCtxSynchronize());
    puts("done");
    return NULL;
}

static void leave_main(void *races) {
    pthread_t thread;
    CU(cuLaunchHostFunc(s1, post, &go));
    sem_wait(&go);
    pthread_create(&thread, NULL, work, races);
    pthread_exit(NULL);
}

CASE(main_exits) { leave_main(NULL); }
CASE(main_exits_before_a_race) { leave_main(&go); }

static void post_behind_flag(void) {
    CU(cuStreamWaitValue32(s1, (CUdeviceptr)h, 1, 1));
    CU(cuLaunchHostFunc(s1, post, &go));
}

CASE(sleeps_behind_a_flag) {
    post_behind_flag();
    sem_wait(&go);
}

CASE(sets_the_flag_late) {
    post_behind_flag();
    usleep(200000);
    *(volatile int *)h = 1;
    sem_wait(&go);
}

CASE(naps_behind_a_flag) {
    post_behind_flag();
    while (sem_trywait(&go)) usleep(100000);
}

static void read_twice(int waits) {
    volatile int *pinned = new_pinned(4096);
    CUdeviceptr from;
    CU(cuMemAlloc(&from, 4096));
    CU(cuMemcpyDtoHAsync((void *)pinned, from, 4096, s1));
    pinned[0] = 1; // known access
    if (waits) CU(cuCtxSynchronize());
    printf("%d\n", pinned[0]); // new access
    CU(cuCtxSynchronize());
}

CASE(host_races_once) { read_twice(1); }
CASE(host_races_twice) { read_twice(0); }

static void overwrite(int waits) {
    CU(cuMemsetD32Async(x, 1, N, s1));
    CU(cuMemsetD32Async(x, 2, N, s2)); // known fill
    if (waits) CU(cuCtxSynchronize());
    add(s2, y, x, 0); // new kernel
    CU(cuCtxSynchronize());
}

CASE(stream_races_once) { overwrite(1); }
CASE(stream_races_twice) { overwrite(0); }
