"""Prints the time of a training step of a six-layer transformer encoder: step.py WIDTH BATCH [STEPS]

A second stream uploads the next batch meanwhile. The first steps are timed apart, since Inflight
measures every launch of those.
"""

import statistics
import sys
import time

import torch

width, batch = int(sys.argv[1]), int(sys.argv[2])
steps = int(sys.argv[3]) if len(sys.argv) > 3 else 60
torch.manual_seed(0)
layer = torch.nn.TransformerEncoderLayer(width, 8, 4 * width, batch_first=True)
model = torch.nn.TransformerEncoder(layer, 6).to("cuda", torch.bfloat16)
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
batches = [torch.randn(batch, 256, width).bfloat16().pin_memory() for _ in range(2)]
uploads = torch.cuda.Stream()


def prefetch(step):
    with torch.cuda.stream(uploads):
        return batches[step % 2].to("cuda", non_blocking=True)


times, upcoming = [], prefetch(0)
for step in range(steps):
    start = time.perf_counter()
    torch.cuda.current_stream().wait_stream(uploads)
    x = upcoming
    x.record_stream(torch.cuda.current_stream())
    upcoming = prefetch(step + 1)
    optimizer.zero_grad()
    loss = (model(x) - x).float().square().mean()
    loss.backward()
    optimizer.step()
    loss = loss.item()
    times.append(1000 * (time.perf_counter() - start))

late = times[steps // 2 :]
print(
    f"second half: median {statistics.median(late):.1f} ms, mean {statistics.mean(late):.1f} ms;",
    f"first half: {sum(times[: steps // 2]) / 1000:.1f} s in all; loss {loss:.3f}",
)
