/* After NVIDIA/warp#1418: a captured free follows the first stream, and not the one that used the buffer. */
#include "bug.h"
#include "driver_more.h"

static void program(void) {
    CUdeviceptr scratch;
    CU(cuStreamBeginCapture(s1, 0));
    join(s2, s1);
    CU(cuMemAllocAsync(&scratch, BYTES, s2));
    join(s1, s2);
    add(s2, scratch, x, 1); // party
    CU(cuMemFreeAsync(scratch, fixed ? s2 : s1)); // party
    join(s1, s2);
    CUgraphExec graph = captured(s1);
    for (int replay = 0; replay < 3; replay++)
        CU(cuGraphLaunch(graph, s1));
    CU(cuStreamSynchronize(s1));
}
