"""Compares the writes that Inflight records with the bytes that really change.

Run it under `inflight run --device cuda:0` with INFLIGHT_TRACE set. It reads its own trace.
"""

import json
import os

import numpy
import torch
import torch.nn.functional as F
from cuda.bindings import driver

torch.manual_seed(0)
random = numpy.random.default_rng(0)
half = lambda *shape: torch.randn(*shape, device="cuda", dtype=torch.bfloat16)
a, b, bias, q, images = half(512, 256), half(256, 384), half(384), half(2, 4, 256, 64), half(8, 64, 32, 32)
filters, order = half(64, 64, 3, 3), torch.randperm(512, device="cuda")[:100]
OPERATIONS = {
    "add": lambda: a + 1,
    "odd size": lambda: a.flatten()[3:10004].float(),
    "columns": lambda: torch.empty(999, 3, device="cuda", dtype=torch.uint8)[:, 1].fill_(1),
    "transpose": lambda: a.t().contiguous(),
    "scatter": lambda: torch.empty_like(a).index_copy_(0, order, a[:100]),
    "sum": lambda: images.float().sum(),
    "softmax": lambda: a.softmax(1),
    "layer norm": lambda: F.layer_norm(a, [256]),
    "sort": lambda: images.flatten().float().sort(),
    "cumulative sum": lambda: images.flatten().float().cumsum(0),
    "many tensors": lambda: torch._foreach_mul([a, b, bias], 2),
    "product": lambda: a @ b,
    "product with bias": lambda: torch.addmm(bias, a, b),
    "product into columns": lambda: torch.mm(a, b, out=a.new_empty(512, 512)[:, 64:448]),
    "batched product": lambda: q @ q.mT,
    "float product": lambda: a.float() @ b.float(),
    "convolution": lambda: F.conv2d(images, filters, padding=1),
    "attention": lambda: F.scaled_dot_product_attention(q, q, q),
    "fft": lambda: torch.fft.rfft(a.float()),
}


def memory():
    """Each segment of PyTorch's allocator, by its address."""
    torch.cuda.synchronize()
    segments = {}
    for segment in torch.cuda.memory_snapshot():
        copy = segments[segment["address"]] = numpy.empty(segment["total_size"], "uint8")
        assert not driver.cuMemcpyDtoH(copy, segment["address"], copy.size)[0]
    return segments


def scramble_free_blocks():
    for segment in torch.cuda.memory_snapshot():
        for block in segment["blocks"]:
            if block["state"] == "inactive":
                noise = numpy.frombuffer(random.bytes(block["size"]), "uint8")
                assert not driver.cuMemcpyHtoD(block["address"], noise, noise.size)[0]


def recorded_writes(trace):
    for _, step in map(json.loads, trace):
        for _, runs in step.get("finished", []):
            yield from ((start, end) for use, start, end in runs if use in ("write", "atomic-write", "atomic-update"))
        work = step.get("submit", [None, {}])[1]
        for kind in "copy", "fill":
            if kind in work:
                to = work[kind]["to"]
                count, stride = to.get("steps", [(1, 0)])[0]
                yield from ((to["start"] + row * stride, to["start"] + row * stride + to["width"]) for row in range(count))


for operation in OPERATIONS.values():
    operation()
with open(f"{os.environ['INFLIGHT_TRACE']}/gpu-{os.getpid()}.jsonl") as trace:
    wrong = []
    for name, operation in OPERATIONS.items():
        scramble_free_blocks()
        before = memory()
        trace.readlines()
        operation()
        torch.cuda.synchronize()
        writes = list(recorded_writes(trace.readlines()))
        after = memory()
        missed = unchanged = recorded = 0
        for address, old in before.items():
            is_recorded = numpy.zeros(old.size, bool)
            for start, end in writes:
                is_recorded[max(start - address, 0) : max(end - address, 0)] = True
            has_changed = old != after[address]
            missed += int((has_changed & ~is_recorded).sum())
            unchanged += int((is_recorded & ~has_changed).sum())
            recorded += int(is_recorded.sum())
        print(f"{name}: {recorded} bytes recorded, {unchanged} of them unchanged, {missed} changed but not recorded")
        # One byte in 256 is written with the value that it had.
        if missed or not recorded or unchanged > recorded / 100 + 16:
            wrong.append(name)
assert not wrong, wrong
