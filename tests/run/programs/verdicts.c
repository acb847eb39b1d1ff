/* Programs whose verdict depends on more than a finding. */
#include "cases.h"
#include <fcntl.h>

int cuTexObjectDestroy(unsigned long long);

static void race(void) {
    add(s1, x, 0, 1); // first party
    add(s2, x, 0, 2); // second party
}

CASE(races) {
    race();
}

CASE(races_twice) {
    race();
    CU(cuMemsetD32Async(y, 0, N, s1));
    CU(cuMemsetD32Async(y, 0, N, s2));
}

CASE(races_then_crashes) {
    race();
    CU(cuCtxSynchronize());
    abort();
}

/* The result is wrong only if the first stream is held back. */
CASE(races_then_checks) {
    race();
    cuStreamQuery(s3);
    CU(cuStreamSynchronize(s2));
    assert(result(x) == 2);
}

CASE(crashes_once) {
    CU(cuMemcpyDtoHAsync(h, x, 4, s1));
    CU(cuStreamSynchronize(s1));
    if (open("crashed", O_CREAT | O_EXCL, 0644) >= 0) abort();
}

CASE(races_after_a_refusal) {
    cuTexObjectDestroy(1);
    race();
    CU(cuCtxSynchronize());
    abort();
}

CASE(races_before_a_refusal) {
    race();
    cuTexObjectDestroy(1);
}

CASE(frees_early_in_two_places) {
    add(s1, x, 0, 1);
    CU(cuMemFree(x));
    add(s1, y, 0, 1);
    CU(cuMemFree(y));
}

CASE(polls) {
    add(s1, x, 0, 1);
    while (cuStreamQuery(s1) == NOT_READY) {}
}

CASE(sleeps_for_ever) {
    for (;;) usleep(100000);
}

CASE(works_slowly) {
    for (int i = 0; i < 12; i++) add(s1, x, x, 1), usleep(500000);
}
