"""Exports small encoders that mask attention with -inf, and records PyTorch's loss and gradients for each.

Run it from this folder: python encoders.py
"""

import json
import math
from pathlib import Path

import onnx
import torch
import torch.nn.functional as F
from reference import Record, listed, wave
from torch import Tensor, nn

WIDTH, HEADS = 4, 2
# The token 0 is padding.
TOKENS = torch.tensor([[3, 1, 4, 2], [5, 2, 0, 0], [1, 5, 3, 0]])


class Encoder(nn.Module):
    """Its padding row is zeros, and goes through a layer norm with BERT's epsilon."""

    def __init__(self, masking: str) -> None:
        super().__init__()
        self.masking = masking
        self.embedding = nn.Embedding(6, WIDTH, padding_idx=0)
        self.norm = nn.LayerNorm(WIDTH, eps=1e-12)
        if masking == "layer":
            self.layer = nn.TransformerEncoderLayer(WIDTH, HEADS, 8, dropout=0, batch_first=True)
        else:
            self.qkv = nn.Linear(WIDTH, 3 * WIDTH)
        self.head = nn.Linear(WIDTH, 2)
        self.register_buffer("causal", torch.full((4, 4), -math.inf).triu(1))

    def attend(self, x: Tensor, padded: Tensor) -> Tensor:
        if self.masking == "layer":
            return self.layer(x, src_key_padding_mask=padded)
        q, k, v = self.qkv(x).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        if self.masking == "empty_rows":  # a padded query has no key at all
            mixed = F.scaled_dot_product_attention(q, k, v, ~padded[:, None, None] & ~padded[:, None, :, None])
        else:
            scores = q @ k.transpose(-1, -2)
            scores = scores + self.causal if self.masking == "additive" else scores.masked_fill(padded[:, None, None], -math.inf)
            mixed = (scores / math.sqrt(WIDTH // HEADS)).softmax(-1) @ v
        return x + mixed.transpose(1, 2).flatten(2)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.head(self.attend(self.norm(self.embedding(tokens)), tokens == 0)).mean(1)


def export(model: Encoder, path: Path, dynamo: bool) -> None:
    opset = 18 if dynamo else 14  # which spells the layer norm out
    torch.onnx.export(model, (TOKENS,), path, input_names=["tokens"], dynamo=dynamo, external_data=False, opset_version=opset)
    exported = onnx.load(path)
    del exported.graph.value_info[:]
    for part in [exported.graph, *exported.graph.node, *exported.graph.input, *exported.graph.output, *exported.graph.initializer]:
        del part.metadata_props[:]  # which hold stack traces
    onnx.save(exported, path)


def record(model: Encoder) -> Record:
    """Exports rename and transpose parameters, so all but the table count only in the norm of the gradient."""
    loss = F.mse_loss(model(TOKENS), wave((3, 2), 1).float())
    loss.backward()
    norm = torch.cat([p.grad.flatten() for p in model.parameters()]).norm()
    return {"loss": loss.item(), "norm": norm.item(), "table": listed(model.embedding.weight.grad)}


def main() -> None:
    torch.backends.mha.set_fastpath_enabled(False)
    records = {}
    for masking, dynamo in [("filled", False), ("additive", False), ("layer", False), ("layer", True), ("empty_rows", True)]:
        torch.manual_seed(0)
        model, name = Encoder(masking).eval(), masking + "_dynamo" * dynamo
        with torch.no_grad():
            for p in model.parameters():
                if p.dim() == 1:  # or the exporter would store equal vectors once
                    p += 0.1 * torch.randn_like(p)
        export(model, Path("encoders", name + ".onnx"), dynamo)
        records[name] = record(model)
    Path("encoders.json").write_text("{\n" + ",\n".join(f'"{key}":{json.dumps(value)}' for key, value in records.items()) + "\n}\n")


if __name__ == "__main__":
    main()
