"""Writes a state dict, and what its model gives for an input of a ramp. Run it from this folder: python state.py"""

import json
from collections import OrderedDict
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import nn


def main() -> None:
    torch.manual_seed(0)
    layers = OrderedDict(conv=nn.Conv2d(1, 4, 2), bn=nn.BatchNorm2d(4), up=nn.ConvTranspose2d(4, 6, 2, groups=2))
    model = nn.Sequential(OrderedDict(**layers, flat=nn.Flatten(), fc=nn.Linear(54, 2)))
    model(torch.randn(8, 1, 3, 3))  # moves the running statistics
    save_file(nn.DataParallel(model).state_dict(), "state.safetensors")
    Path("state.json").write_text(json.dumps(model.eval()(torch.arange(9.0).reshape(1, 1, 3, 3))[0].tolist()) + "\n")


if __name__ == "__main__":
    main()
