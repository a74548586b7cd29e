"""Writes tiny BERTs with random weights as a hub would publish them, and in expected.json what PyTorch gives for some texts."""

import json
import shutil
import string
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
import transformers
from onnxruntime import quantization
from tokenizers import BertWordPieceTokenizer

HERE = Path(__file__).parent
WORDS = (
    "a the how do i my is to can where card lost stolen new password reset forgot order parcel late refund money back cancel open"
    " hours shop"
)
LETTERS = string.ascii_lowercase
TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *LETTERS[1:], *("##" + c for c in LETTERS), *"?.,", *WORDS.split()]
TEXTS = ["I lost my card.", "", "Where is the parcel? My ordér is late, and I want my money back", "reset password " * 30]
INPUTS = ["input_ids", "attention_mask", "token_type_ids"]
POSITIONS, LENGTH = 48, 40
Feed = dict[str, torch.Tensor]

tokenizer = BertWordPieceTokenizer({token: i for i, token in enumerate(dict.fromkeys(TOKENS))})


def write(path: Path, value: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value) + "\n")


def encoded(texts: list[Any]) -> Feed:
    tokenizer.enable_padding()
    tokenizer.enable_truncation(LENGTH)
    rows = tokenizer.encode_batch(texts)
    columns = zip(*((row.ids, row.attention_mask, row.type_ids) for row in rows), strict=True)
    return {name: torch.tensor(column) for name, column in zip(INPUTS, columns, strict=True)}


def published(kind: Any, path: Path, **settings: Any) -> Any:
    config = transformers.BertConfig(len(TOKENS), 32, 1, 2, 32, max_position_embeddings=POSITIONS, attn_implementation="eager", **settings)
    model = kind(config).eval()
    for name, weight in model.named_parameters():  # words outweigh places, so that texts which share words are alike
        if weight.dim() == 2:
            torch.nn.init.normal_(weight, std=1 if "word" in name else 0.1)
    path.parent.mkdir(parents=True, exist_ok=True)
    axes = {name: {0: "batch", 1: "tokens"} for name in INPUTS}
    example = tuple(encoded(TEXTS).values())
    torch.onnx.export(model, example, path, dynamo=False, input_names=INPUTS, output_names=["y"], dynamic_axes=axes)
    return model


class Calibration(quantization.CalibrationDataReader):
    def __init__(self) -> None:
        self.feeds: Iterator[dict[str, np.ndarray]] = ({k: x.numpy() for k, x in encoded([text]).items()} for text in TEXTS)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.feeds, None)


def by_runtime(path: Path, feed: Feed) -> np.ndarray:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(path, options).run(None, {k: x.numpy() for k, x in feed.items()})[0]


def main() -> None:
    torch.manual_seed(0)
    encoder, classifier, feed = HERE / "encoder", HERE / "classifier", encoded(TEXTS)
    states = published(transformers.BertModel, encoder / "onnx/model.onnx")(**feed)[0]
    modules = [("", "Transformer"), ("1_Pooling", "Pooling"), ("2_Normalize", "Normalize")]
    write(encoder / "modules.json", [{"path": path, "type": "sentence_transformers.models." + kind} for path, kind in modules])
    write(encoder / "1_Pooling/config.json", {"pooling_mode_cls_token": False, "pooling_mode_mean_tokens": True})
    write(encoder / "sentence_bert_config.json", {"max_seq_length": LENGTH})
    logits = published(transformers.BertForSequenceClassification, classifier / "model.onnx", num_labels=3)(**feed)[0]
    write(classifier / "config.json", {"id2label": {"0": "cards", "1": "orders", "2": "accounts"}})
    write(classifier / "tokenizer_config.json", {"model_max_length": LENGTH})
    ranker = published(transformers.BertForSequenceClassification, HERE / "ranker.onnx", num_labels=1)
    relevance = ranker(**encoded([("my card", text) for text in TEXTS]))[0]
    tokenizer.no_truncation()
    tokenizer.save(str(encoder / "tokenizer.json"), pretty=False)
    shutil.copy(encoder / "tokenizer.json", classifier)

    quantization.quantize_dynamic(classifier / "model.onnx", HERE / "dynamic.onnx", per_channel=True)
    quantization.quantize_static(
        classifier / "model.onnx", HERE / "qoperator.onnx", Calibration(), quantization.QuantFormat.QOperator,
        op_types_to_quantize=["MatMul", "Gemm", "Gather"], activation_type=quantization.QuantType.QUInt8,  # codes cannot hold the mask
    )  # fmt: skip
    mask = feed["attention_mask"][..., None]
    mean = (states * mask).sum(1) / mask.sum(1)
    results = {
        "mean": mean, "normalized": torch.nn.functional.normalize(mean), "cls": states[:, 0],
        "max": states.masked_fill(mask == 0, -1e9).amax(1), "probabilities": logits.softmax(1), "relevance": relevance,
        **{name: torch.tensor(by_runtime(HERE / f"{name}.onnx", feed)) for name in ("dynamic", "qoperator")},
    }  # fmt: skip
    rounded = {name: x.double().round(decimals=5).tolist() for name, x in results.items()}
    write(HERE / "expected.json", {"texts": TEXTS, "results": rounded})


if __name__ == "__main__":
    main()
