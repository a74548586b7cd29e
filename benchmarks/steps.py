"""`steps.py MODEL qat|float BATCH THREADS SECONDS LAYOUT...` prints PyTorch's training step in ms, in the best of the layouts.

A step is forward, backward and Adam, with batch norms and observers live.
"""

import copy
import sys

import torch
from torch import nn
from torch.ao.quantization import get_default_qat_qconfig_mapping, quantize_fx

import zoo
from engines import median_ms

# By the rank of the input. PyTorch has no channels-last for one spatial dimension.
CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


def step_ms(model: nn.Module, x: torch.Tensor, seconds: float) -> float:
    optimizer = torch.optim.Adam(model.parameters(), 1e-4)
    labels = torch.arange(len(x)) % 10

    def step() -> None:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), labels).backward()
        optimizer.step()

    return median_ms(step, seconds)


def main(name: str, kind: str, batch: str, threads: str, seconds: str, *layouts: str) -> None:
    torch.set_num_threads(int(threads))
    model, samples = zoo.build(name)
    x = torch.randn(int(batch), *samples.shape[1:])
    formats = {"channels-first": torch.contiguous_format, "channels-last": CHANNELS_LAST.get(x.ndim, torch.contiguous_format)}
    times = []
    for layout in {formats[layout] for layout in layouts}:
        # A lone layout is asked for to measure memory, which a spare copy would inflate.
        trainee = (copy.deepcopy(model) if len(layouts) > 1 else model).train().to(memory_format=layout)
        if kind == "qat":
            trainee = quantize_fx.prepare_qat_fx(trainee, get_default_qat_qconfig_mapping("x86"), (x,))
        times.append(step_ms(trainee, x.contiguous(memory_format=layout), float(seconds)))
    print(min(times))


if __name__ == "__main__":
    main(*sys.argv[1:])
