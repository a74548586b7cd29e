"""Records what torchaudio makes of a chirp in noise. The Go tests make the same sound."""

import base64
import json
from pathlib import Path
from typing import Any

import torch
import torchaudio


def chirp(count: int) -> torch.Tensor:
    i = torch.arange(count, dtype=torch.float64)
    return (0.5 * torch.sin(0.0007 * i * i) + 0.1 * torch.sin(0.37 * i * i + 1.3 * i)).float().double()


def case(source_rate: int, **s: Any) -> dict[str, Any]:
    count = s["samples"] * source_rate // s["rate"]
    x = torchaudio.functional.resample(chirp(count), source_rate, s["rate"])
    if "mels" in s:
        spectrogram = torchaudio.transforms.MelSpectrogram(
            s["rate"], s["fft"], s.get("window"), s["hop"], s.get("min_frequency", 0), s.get("max_frequency"), n_mels=s["mels"]
        )
        x = spectrogram.double()(x)
        x = torchaudio.transforms.AmplitudeToDB()(x) if s.get("decibels") else torch.log(x + s.get("offset", 1e-6))
    if s.get("time_first"):
        x = x.T
    want = base64.b64encode(x.numpy().astype("<f4").tobytes()).decode()
    return {"rate": source_rate, "count": count, "settings": s, "shape": list(x.shape), "want": want}


def main() -> None:
    cases = [
        case(16000, rate=16000, samples=1600, mels=20, fft=400, hop=160),
        case(8000, rate=8000, samples=777, mels=12, fft=256, window=200, hop=80, min_frequency=60, max_frequency=3800, offset=0.01),
        case(44100, rate=16000, samples=800, mels=10, fft=147, hop=100, decibels=True, time_first=True),
        case(8000, rate=16000, samples=120),
        case(48000, rate=16000, samples=100),
    ]
    (Path(__file__).parent / "sounds.json").write_text("[\n" + ",\n".join(json.dumps(c) for c in cases) + "\n]\n")


if __name__ == "__main__":
    main()
