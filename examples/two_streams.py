"""One stream fills a buffer and another downloads it, through CUDA's driver API.

Try `inflight run -- python3 examples/two_streams.py`, and then add the argument `fixed`.
"""
import sys
from ctypes import CDLL, byref, c_size_t, c_void_p, string_at

cuda = CDLL("libcuda.so.1")
context, producer, consumer, filled, buffer, result = (c_void_p() for _ in range(6))
size, NON_BLOCKING = c_size_t(1024), 1
cuda.cuInit(0)
cuda.cuDevicePrimaryCtxRetain(byref(context), 0)
cuda.cuCtxSetCurrent(context)
cuda.cuStreamCreate(byref(producer), NON_BLOCKING)
cuda.cuStreamCreate(byref(consumer), NON_BLOCKING)
cuda.cuEventCreate(byref(filled), 0)
cuda.cuMemAlloc_v2(byref(buffer), size)
cuda.cuMemAllocHost_v2(byref(result), size)

cuda.cuMemsetD8Async(buffer, 42, size, producer)
if "fixed" in sys.argv:
    cuda.cuEventRecord(filled, producer)
    cuda.cuStreamWaitEvent(consumer, filled, 0)
cuda.cuMemcpyDtoHAsync_v2(result, buffer, size, consumer)
cuda.cuStreamSynchronize(consumer)
print(string_at(result, 1)[0])
