/* Files and sockets on pinned memory. IO_CALL names the function of the C library to use. */
#define _GNU_SOURCE
#include "cases.h"
#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/uio.h>

/* Two halves that meet inside a page, each too large for stdio to buffer. */
enum { HALF = 10000 };
static char *first, *second;

ssize_t __read_chk(int, void *, size_t, size_t);
size_t __fread_chk(void *, size_t, size_t, size_t, FILE *);

#define TRY(name, ...) if (!strcmp(getenv("IO_CALL"), #name)) return name(__VA_ARGS__)

static int is_for_sockets(void) {
    return strstr(getenv("IO_CALL"), "send") || strstr(getenv("IO_CALL"), "recv");
}

/* What is written to the first can be read from the second. */
static void connect_ends(int ends[2]) {
    char path[40];
    if (is_for_sockets()) {
        assert(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
        return;
    }
    sprintf(path, "/proc/self/fd/%d", ends[0] = fileno(tmpfile()));
    ends[1] = open(path, O_RDONLY);
}

static ssize_t put(int file, char *bytes, size_t len) {
    struct iovec parts[] = {{bytes, 8}, {bytes + 8, len - 8}};
    FILE *stream = fdopen(file, "w");
    setbuf(stream, NULL);
    TRY(write, file, bytes, len);
    TRY(pwrite64, file, bytes, len, 0);
    TRY(writev, file, parts, 2);
    TRY(send, file, bytes, len, 0);
    TRY(sendmsg, file, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, 0);
    TRY(fwrite, bytes, 1, len, stream);
    abort();
}

static ssize_t get(int file, char *bytes, size_t len) {
    struct iovec parts[] = {{bytes, 8}, {bytes + 8, len - 8}};
    TRY(read, file, bytes, len);
    TRY(__read_chk, file, bytes, len, len);
    TRY(pread, file, bytes, len, 0);
    TRY(readv, file, parts, 2);
    TRY(recv, file, bytes, len, 0);
    TRY(recvmsg, file, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, 0);
    TRY(fread, bytes, 1, len, fdopen(file, "r"));
    TRY(__fread_chk, bytes, len, 1, len, fdopen(file, "r"));
    abort();
}

/* A file or socket that holds HALF sevens. */
static int sevens(void) {
    char bytes[HALF];
    int ends[2];
    connect_ends(ends);
    assert(write(ends[0], memset(bytes, 7, HALF), HALF) == HALF);
    close(ends[0]);
    return ends[1];
}

static void halve(void *memory) {
    first = memory, second = first + HALF;
    CU(cuMemAlloc(&x, HALF));
}

CASE(saves_early) {
    int ends[2];
    connect_ends(ends);
    halve(new_pinned(2 * HALF));
    CU(cuMemcpyDtoHAsync(second, x, HALF, s1));
    put(ends[0], second, HALF);
    CU(cuStreamSynchronize(s1));
}

CASE(saves_registered_memory_early) {
    halve(aligned_alloc(4096, 5 * 4096));
    CU(cuMemHostRegister(second, HALF, 0));
    CU(cuMemcpyDtoHAsync(second, x, HALF, s1));
    put(fileno(tmpfile()), first, 2 * HALF);
    CU(cuStreamSynchronize(s1));
}

CASE(saves_one_byte_too_many) {
    halve(new_pinned(2 * HALF));
    CU(cuMemcpyDtoHAsync(second, x, HALF, s1));
    put(fileno(tmpfile()), first, HALF + 1);
    CU(cuStreamSynchronize(s1));
}

CASE(saves_freed_memory) {
    add(s1, x, 0, 1);
    CU(cuMemFreeHost(h));
    put(fileno(tmpfile()), (char *)h, BYTES);
}

CASE(loads_early) {
    halve(new_pinned(2 * HALF));
    CU(cuMemcpyHtoDAsync(x, second, HALF, s1));
    get(sevens(), second, HALF);
    CU(cuStreamSynchronize(s1));
}

/* The correct programs print what they moved. A failure would be retried, and could go unseen. */
CASE(saves_the_other_half) {
    char saved[HALF] = "";
    int ends[2];
    connect_ends(ends);
    halve(new_pinned(2 * HALF));
    memset(first, 7, HALF);
    CU(cuMemcpyDtoHAsync(second, x, HALF, s1));
    CU(cuMemcpyHtoDAsync(y, first, BYTES, s1));
    ssize_t count = put(ends[0], first, HALF);
    close(ends[0]);
    read(ends[1], saved, HALF);
    printf("%zd %d\n", count, saved[HALF - 1]);
    CU(cuStreamSynchronize(s1));
}

/* It offers both halves, but the file ends with the first. */
CASE(loads_the_other_half) {
    halve(new_pinned(2 * HALF));
    CU(cuMemcpyHtoDAsync(x, second, HALF, s1));
    ssize_t count = get(sevens(), first, 2 * HALF);
    printf("%zd %d\n", count, first[HALF - 1]);
    assert(get(open("/", O_RDONLY), first, HALF) <= 0 && (errno == EISDIR || errno == ENOTSOCK));
    CU(cuStreamSynchronize(s1));
}

static void *load(void *file) {
    return (void *)get(*(int *)file, (char *)h, 16);
}

CASE(races_after_a_cancelled_load) {
    int ends[2];
    pthread_t loader;
    void *ending;
    assert(!pipe(ends));
    CU(cuMemcpyDtoHAsync(h + 8, x, 32, s1));
    pthread_create(&loader, NULL, load, ends);
    pthread_cancel(loader);
    pthread_join(loader, &ending);
    assert(ending == PTHREAD_CANCELED);
    h[8] = 1;
}

CASE(a_download_starts_during_a_load) {
    int ends[2];
    pthread_t loader;
    void *count;
    assert(!pipe(ends));
    pthread_create(&loader, NULL, load, ends);
    usleep(20000);
    CU(cuMemcpyDtoHAsync(h + 8, x, 32, s1));
    write(ends[1], "\7\0\0", 4);
    pthread_join(loader, &count);
    printf("%zd %d\n", (ssize_t)count, h[0]);
    CU(cuStreamSynchronize(s1));
}
