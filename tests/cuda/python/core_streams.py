"""Streams, events, memory and a graph in cuda.core. The argument `fixed` adds the missing wait."""
import ctypes
import sys
from cuda.core import Device, LaunchConfig, LegacyPinnedMemoryResource, Program, ProgramOptions, launch

device = Device()
device.set_current()
source = 'extern "C" __global__ void add(int *x) { x[threadIdx.x] += 2; }'
add = Program(source, "c++", ProgramOptions(arch=f"sm_{device.arch}")).compile("cubin").get_kernel("add")
config = LaunchConfig(grid=1, block=256)

compute, copy = device.create_stream(), device.create_stream()
host = LegacyPinnedMemoryResource().allocate(1024)
values = (ctypes.c_int * 256).from_address(int(host.handle))
values[255] = 1
x = device.allocate(1024, stream=compute)
x.copy_from(host, stream=compute)
compute.sync()

builder = device.create_graph_builder().begin_building()
launch(builder, config, add, x)
graph = builder.end_building().complete()
graph.launch(compute)
compute.sync()

launch(compute, config, add, x)  # party
added = compute.record()
if "fixed" in sys.argv:
    copy.wait(added)
x.copy_to(host, stream=copy)  # party
device.sync()
print(values[255])
x.close(compute)
