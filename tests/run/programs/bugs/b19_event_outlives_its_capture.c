/* After chelsea0x3b/cudarc#590: a buffer's event is recorded in a capture, and waited on when the buffer is dropped. */
#include "bug.h"
#include "driver_more.h"

static void program(void) {
    CU(cuStreamBeginCapture(s1, 0));
    add(s1, x, x, 1);
    CU(cuEventRecord(e, s1));
    CU(cuGraphLaunch(captured(s1), s1));
    if (fixed)
        CU(cuEventRecord(e, s1));
    cuStreamWaitEvent(s2, e, 0); // party
    assert(result(x) == 1);
}
