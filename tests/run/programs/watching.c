/* The host beside, and in, pinned bytes that a command uses. FAULTY is set for the faulty form. */
#define _GNU_SOURCE
#include "cases.h"
#include <aio.h>
#include <sys/syscall.h>
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>

#define FAULTY (getenv("FAULTY") != NULL)
enum { PAGE = 4096 };

static CUdeviceptr new_device(size_t bytes) {
    CUdeviceptr device;
    CU(cuMemAlloc(&device, bytes));
    return device;
}

/* Its first page also holds the allocator's data, and other blocks. */
CASE(registered) {
    volatile char *before = calloc(100, 1), *bytes = calloc(10000, 1);
    CU(cuMemHostRegister((void *)bytes, 10000, 0));
    CU(cuMemcpyDtoHAsync((void *)bytes, new_device(10000), 10000, s1));
    before[99] = 1;
    free((void *)before);
    if (!FAULTY) CU(cuStreamSynchronize(s1));
    printf("%d\n", bytes[0]);
}

CASE(on_the_stack) {
    int words[100];
    CU(cuMemHostRegister(words, sizeof words, 0));
    CU(cuMemcpyDtoHAsync(words, x, sizeof words, s1));
    CU(cuMemcpyDtoHAsync(h + 8, x, 32, s1));
    h[FAULTY ? 8 : 7] = 1;
    CU(cuStreamSynchronize(s1));
    CU(cuMemHostUnregister(words));
}

CASE(after_many_accesses) {
    volatile int *words = h;
    CU(cuMemcpyDtoHAsync(h + 8, x, 32, s1));
    for (int i = 0; i < 60000; i++) words[i % 8] = i;
    words[FAULTY ? 8 : 16] = 1;
}

/* The last byte of the memset, or of the memcpy's source, is the first that a command uses. */
CASE(overruns) {
    char *bytes = (char *)new_pinned(2 * PAGE), copy[PAGE];
    size_t len = atoi(getenv("LEN"));
    if (len % 2) {
        CU(cuMemcpyHtoDAsync(x, bytes + len - FAULTY, BYTES, s1));
        memset(bytes, 0, len);
    } else {
        CU(cuMemcpyDtoHAsync(bytes + len - FAULTY, x, BYTES, s1));
        memcpy(copy, bytes, len);
    }
    CU(cuStreamSynchronize(s1));
}

/* Strings just before a download, and just after one at the end of a page. */
CASE(strings_beside) {
    char *bytes = (char *)new_pinned(2 * PAGE), copy[400];
    for (size_t len = 1; len < 330; len += 21) {
        char *both[] = {bytes, bytes + PAGE - len};
        for (int i = 0; i < 2; i++) memset(both[i], 'a', len - 1), both[i][len - 1] = 0;
        CU(cuMemcpyDtoHAsync(both[0] + len, x, BYTES, s1));
        CU(cuMemcpyDtoHAsync(both[1] - BYTES, x, BYTES, s1));
        for (int i = 0; i < 2; i++) {
            assert(strlen(both[i]) == len - 1 && !strchr(both[i], 'b') && !memchr(both[i], 'b', len));
            assert(!strcmp(strcpy(copy, both[i]), both[i]) && !memcmp(copy, both[i], len));
        }
        if (FAULTY) copy[0] = memcmp(both[0] + len, copy, 200 + len % 2);
        CU(cuStreamSynchronize(s1));
    }
}

static void *write_with_signals_blocked(void *first) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    for (int i = 0; i < 100; i++) ((volatile int *)first)[i] = 1;
    return NULL;
}

CASE(signals_blocked) {
    pthread_t writer;
    CU(cuMemcpyHtoDAsync(x, h, 100, s1));
    pthread_create(&writer, NULL, write_with_signals_blocked, h + (FAULTY ? 24 : 25));
    pthread_join(writer, NULL);
    puts("done");
}

/* The C library makes this system call itself, so a watched page cuts it short. */
CASE(aio_beside) {
    char *bytes = (char *)new_pinned(20000);
    struct aiocb job = {.aio_fildes = creat("aio.out", 0644), .aio_buf = bytes, .aio_nbytes = 10000 + FAULTY};
    CU(cuMemcpyDtoHAsync(bytes + 10000, new_device(10000), 10000, s1));
    aio_write(&job);
    aio_suspend(&(const struct aiocb *){&job}, 1, NULL);
    printf("%zd\n", aio_return(&job));
    /* Watching cuts that write short only sometimes, and a raw system call always. */
    assert(!getenv("INSIST") || syscall(SYS_pwrite64, job.aio_fildes, bytes, 10000, 0) == 10000);
}

/* With a second thread, the allocator holds its lock while it links the block into a list. */
CASE(frees_registered_memory) {
    pthread_t other;
    pthread_create(&other, NULL, (void *(*)(void *))pause, NULL);
    char *bytes = aligned_alloc(PAGE, 4 * PAGE);
    assert(malloc(4 * PAGE));
    CU(cuMemHostRegister(bytes, 4 * PAGE, 0));
    CU(cuMemcpyHtoDAsync(new_device(4 * PAGE), bytes, 4 * PAGE, s1));
    if (!FAULTY) CU(cuStreamSynchronize(s1));
    free(bytes);
}

static sigjmp_buf recovery;
static struct sigaction replaced;

static void recover(int signal) {
    siglongjmp(recovery, 1);
}

static void fault(void) {
    *(volatile char *)mmap(NULL, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 1;
}

CASE(recovers_from_faults) {
    signal(SIGSEGV, recover);
    CU(cuMemcpyDtoHAsync(h, x, BYTES, s1));
    for (volatile int i = 0; i < 3; i++)
        if (!sigsetjmp(recovery, 1)) fault();
    if (!FAULTY) CU(cuStreamSynchronize(s1));
    printf("%d\n", h[0]);
}

/* As Python's faulthandler does. */
static void say_and_pass_on(int signal) {
    write(1, "fatal\n", 6);
    sigaction(signal, &replaced, NULL);
    raise(signal);
}

CASE(passes_a_fault_back) {
    CU(cuMemcpyDtoHAsync(h, x, BYTES, s1));
    CU(cuStreamSynchronize(s1));
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = say_and_pass_on}, &replaced);
    CU(cuMemcpyDtoHAsync(h, x, BYTES, s1));
    fault();
}
