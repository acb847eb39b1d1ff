/* Programs that catch their stack's overflow on a small alternate stack, as Rust's do. */
#include "cases.h"
#include <signal.h>
#include <sys/auxv.h>
#include <sys/mman.h>

static void say_overflow(int signal) {
    write(1, "overflow\n", 9);
    _exit(0);
}

static void catch_overflow(void) {
    size_t size = getauxval(AT_MINSIGSTKSZ) + 4096, fence = 1 << 16;
    size = size < 8192 ? 8192 : size;
    char *memory = mmap(NULL, fence + size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert(!mprotect(memory + fence, size, PROT_READ | PROT_WRITE));
    assert(!sigaltstack(&(stack_t){.ss_sp = memory + fence, .ss_size = size}, NULL));
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = say_overflow, .sa_flags = SA_ONSTACK}, NULL);
    CU(cuMemcpyDtoHAsync(h, x, 32, s1));
    h[8] = 1;
}

static int descend(int depth) {
    return depth < 0 ? 0 : descend(depth + 1) + 1;
}

static void *overflow(void *unused) {
    CU(cuCtxSetCurrent(context));
    catch_overflow();
    descend(0);
    return NULL;
}

CASE(overflows) {
    pthread_t thread;
    pthread_create(&thread, NULL, overflow, NULL);
    pthread_join(thread, NULL);
}

CASE(races) {
    catch_overflow();
    h[0] = 1;
}
