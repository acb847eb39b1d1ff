"""Races through a library, and one inside it. With the argument `fixed` there is none."""
import ctypes
import sys

LIBRARY = """
import ctypes
cuda = ctypes.CDLL("libcuda.so.1")

def call(name, *arguments):
    assert getattr(cuda, name)(*arguments) == 0, name

def new(name, *arguments):
    made = ctypes.c_void_p()
    call(name, ctypes.byref(made), *arguments)
    return made

def fill(buffer, stream):
    call("cuMemsetD8Async", buffer, 1, ctypes.c_size_t(64), stream)

def fill_twice(buffer, first, second):
    call("cuMemsetD8Async", buffer, 1, ctypes.c_size_t(64), first)
    call("cuMemsetD8Async", buffer, 1, ctypes.c_size_t(64), second)
"""
# Its frames look like PyTorch's.
torch = {}
exec(compile(LIBRARY, "/v/site-packages/torch/ops.py", "exec"), torch)
call, new, fill = torch["call"], torch["new"], torch["fill"]


def wait_if_fixed(stream):
    if "fixed" in sys.argv:
        call("cuStreamSynchronize", stream)


def produce(buffer):
    fill(buffer, first)  # produce
    wait_if_fixed(first)


call("cuInit", 0)
call("cuCtxSetCurrent", new("cuDevicePrimaryCtxRetain", 0))
first, second = new("cuStreamCreate", 1), new("cuStreamCreate", 1)
size = ctypes.c_size_t(64)
for _ in range(20):
    x, y = new("cuMemAlloc_v2", size), new("cuMemAlloc_v2", size)
    produce(x)  # make x
    fill(x, second)  # use x
    produce(y)  # make y
    fill(y, second)  # use y
call("cuCtxSynchronize")
torch["fill_twice"](y, first, first if "fixed" in sys.argv else second)  # twice
pinned = new("cuMemHostAlloc", size, 0)
call("cuMemcpyDtoHAsync_v2", pinned, x, size, first)  # download
wait_if_fixed(first)
print(ctypes.string_at(pinned, 1)[0])  # read
