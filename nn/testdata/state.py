"""Writes state dicts, and what their models give for an input of a ramp. Run it from this folder: python state.py"""

import copy
import json
from collections import OrderedDict
from pathlib import Path

import torch
from safetensors.torch import save_file, save_model
from torch import Tensor, nn
from torch.ao import quantization

outputs: dict[str, list[float]] = {}


def record(name: str, model: nn.Module) -> nn.Module:
    model(torch.randn(8, 1, 3, 3))  # moves the running statistics
    outputs[name] = model.eval()(torch.arange(9.0).reshape(1, 1, 3, 3)).flatten().tolist()
    return model.train()


def block(inputs: int) -> list[nn.Module]:
    norm = nn.BatchNorm2d(2)
    nn.init.uniform_(norm.bias, 1, 2)  # so that the ReLU hides little
    return [nn.Conv2d(inputs, 2, 1), norm, nn.ReLU()]


def named(**modules: nn.Module) -> nn.Module:
    return nn.Sequential(OrderedDict(modules))


def three_forms(name: str, model: nn.Module, groups: list[list[str]]) -> None:
    save_file(record(name, model).state_dict(), f"{name}_plain.safetensors")
    fused = quantization.fuse_modules_qat(copy.deepcopy(model), groups)
    save_file(fused.state_dict(), f"{name}_fused.safetensors")
    fused.qconfig = quantization.get_default_qat_qconfig("x86")
    save_file(quantization.prepare_qat(fused).state_dict(), f"{name}_qat.safetensors")


def forms() -> None:
    three_forms("one", nn.Sequential(*block(1)), [["0", "1", "2"]])
    layers = [*block(1), *block(2), nn.Sequential(*block(2)), nn.Conv2d(2, 2, 1), nn.ReLU(), nn.Flatten(), nn.Linear(18, 2)]
    three_forms("positions", nn.Sequential(*layers), [["0", "1", "2"], ["3", "4", "5"], ["6.0", "6.1", "6.2"], ["7", "8"]])
    groups = [[f"conv{i}", f"bn{i}", f"relu{i}"] for i in (1, 2)]
    three_forms("names", named(**dict(zip(groups[0] + groups[1], block(1) + block(2), strict=True))), groups)


def tied() -> None:
    first, second, twice = nn.Linear(9, 9), nn.Linear(9, 9), nn.Linear(9, 9)
    second.weight = first.weight
    model = record("tied", named(flat=nn.Flatten(), z=first, a=second, y=twice, b=twice))
    save_model(model, "tied_model.safetensors")
    state: dict[str, Tensor] = {key: t.clone() for key, t in model.state_dict().items()}
    save_file({key: t for key, t in state.items() if key not in ("z.weight", "y.weight", "y.bias")}, "tied_once.safetensors")
    unread = {"ids": torch.arange(3, dtype=torch.int16), "tiny": torch.ones(5).to(torch.float8_e4m3fn), "none": torch.empty(0, 2)}
    save_file(state | unread, "tied_cloned.safetensors")
    save_file(state | {"a.weight": -state["a.weight"], "z.bias": state["z.bias"].to(torch.float8_e5m2)}, "tied_wrong.safetensors")


def main() -> None:
    torch.manual_seed(0)
    layers = {"conv": nn.Conv2d(1, 4, 2), "bn": nn.BatchNorm2d(4), "up": nn.ConvTranspose2d(4, 6, 2, groups=2)}
    model = named(**layers, flat=nn.Flatten(), fc=nn.Linear(54, 2))
    save_file(nn.DataParallel(record("state", model)).state_dict(), "state.safetensors")
    model.up = torch.compile(model.up)
    save_file(torch.compile(nn.DataParallel(model)).state_dict(), "state_compiled.safetensors")
    forms()
    tied()
    Path("state.json").write_text(json.dumps(outputs) + "\n")


if __name__ == "__main__":
    main()
