"""Writes the images in this folder, and what torchvision makes of them."""

import base64
import json
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps
from torchvision import transforms

HERE = Path(__file__).parent
IMAGENET = {"mean": [0.485, 0.456, 0.406], "deviation": [0.229, 0.224, 0.225]}


def write_images() -> None:
    rng = np.random.default_rng(0)
    rgba = Image.fromarray(rng.integers(0, 256, (19, 26, 4), dtype=np.uint8))
    rgb = rgba.convert("RGB")
    rgba.save(HERE / "alpha.png")
    rgb.save(HERE / "colour.png")
    rgb.transpose(Image.Transpose.TRANSPOSE).save(HERE / "tall.png")
    rgba.convert("L").save(HERE / "grey.png")
    rgba.convert("LA").save(HERE / "grey-alpha.png")
    rgb.convert("1").save(HERE / "bilevel.png")
    rgb.quantize(16).save(HERE / "palette.png", transparency=3)
    photo = rgb.crop((0, 0, 5, 4)).resize((26, 19), Image.Resampling.BICUBIC)
    for name, subsampling in {"444": 0, "422": 1, "420": 2}.items():
        photo.save(HERE / f"chroma{name}.jpg", quality=90, subsampling=subsampling)
    photo.convert("L").save(HERE / "grey.jpg", progressive=True)
    photo.convert("CMYK").save(HERE / "cmyk.jpg")
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif.endian = "<>"[orientation % 2]
        exif[0x010F], exif[0x0112] = "camera", orientation
        rgb.crop((0, 0, 4, 3)).save(HERE / f"turned{orientation}.png", exif=exif)
        if orientation == 6:
            photo.save(HERE / "turned6.jpg", exif=exif)
            write_other_formats(photo.crop((0, 0, 12, 8)), exif)
    photo.resize((40, 40)).save(HERE / "restarts.jpeg", progressive=True, restart_marker_blocks=1)


def write_other_formats(photo: Any, exif: Any) -> None:
    """Each gets a PNG beside it, with the pixels that PIL reads."""
    options: dict[str, dict[str, Any]] = {
        "colour.bmp": {},
        "palette.bmp": {},
        "colour.tif": {"compression": "tiff_lzw"},
        "turned6.tif": {"exif": exif},
        "lossless.webp": {"lossless": True},
        "turned6.webp": {"lossless": True, "exif": exif},
        "lossy.webp": {"quality": 90},
    }
    for name, chosen in options.items():
        (photo.quantize(16) if name.startswith("palette") else photo).save(HERE / name, **chosen)
        ImageOps.exif_transpose(Image.open(HERE / name)).convert("RGB").save(HERE / f"{name}.png")


def write_drawings() -> None:
    """Ink on a transparent ground, and the other files that come from drawing programs, cameras and the web."""
    alpha = Image.fromarray(np.random.default_rng(1).choice(np.array([0, 0, 90, 255], np.uint8), (6, 8)))
    black = Image.new("RGBA", alpha.size)
    black.putalpha(alpha)
    for name in ("ink.png", "ink.tif", "ink.gif"):
        black.save(HERE / name)
    black.save(HERE / "ink.webp", quality=90)
    black.quantize(4).save(HERE / "ink-palette.png")
    Image.merge("LA", (alpha.point(lambda a: 255 * bool(a)), alpha)).save(HERE / "white-ink.png")
    with Image.open(HERE / "colour.png") as rgb:
        rgb.crop((0, 0, 8, 6)).save(HERE / "animated.gif", save_all=True, append_images=[alpha])
        rgb.crop((0, 0, 4, 3)).save(HERE / "planar.tiff", tiffinfo={284: 2})
    for photometric in (0, 1):
        alpha.convert("1").save(HERE / f"fax{photometric}.tif", compression="group4", tiffinfo={262: photometric})


def shown(name: str) -> Any:
    image = ImageOps.exif_transpose(Image.open(HERE / name)).convert("RGBA")
    backdrop = Image.new("RGB", image.size, "black" if name.startswith("white") else "white")
    backdrop.paste(image, mask=image)
    return backdrop


def case(name: str, channels: int, height: int, width: int, **more: Any) -> dict[str, Any]:
    image = shown(name).convert("L" if channels == 1 else "RGB")
    mode = transforms.InterpolationMode(more.get("filter", "bilinear"))
    steps = [
        transforms.Resize(more.get("short_side", (height, width)), mode),
        transforms.CenterCrop((height, width)),
        transforms.ToTensor(),
        transforms.Normalize(more.get("mean", 0.0), more.get("deviation", 1.0)),
    ]
    sample = transforms.Compose(steps)(image).numpy()
    if more.get("channels_last"):
        sample = np.moveaxis(sample, 0, -1)
    settings = {"channels": channels, "height": height, "width": width, **more}
    return {"file": name, "settings": settings, "want": base64.b64encode(sample.astype("<f4").tobytes()).decode()}


def main() -> None:
    write_images()
    write_drawings()
    cases = [
        case("colour.png", 3, 7, 9, **IMAGENET),
        case("colour.png", 3, 5, 4, channels_last=True, mean=[0.5], deviation=[0.5]),
        case("colour.png", 1, 19, 26),
        case("colour.png", 1, 1, 1),
        case("colour.png", 3, 8, 8, short_side=11, **IMAGENET),
        case("tall.png", 3, 6, 7, short_side=9, filter="bicubic"),
        case("tall.png", 1, 9, 9, short_side=40, filter="bicubic"),
        case("turned1.png", 1, 11, 13),
    ]
    cases += [case(f"{name}.png", 3, 5, 6) for name in ("alpha", "grey", "grey-alpha", "bilevel", "palette")]
    drawings = ("ink.png", "ink.tif", "ink.gif", "ink.webp", "ink-palette.png", "white-ink.png", "animated.gif")
    cases += [case(name, 1, 3, 4) for name in (*drawings, "fax0.tif", "fax1.tif")]
    cases += [case(f"turned{i}.png", 1, *((3, 4) if i < 5 else (4, 3))) for i in range(1, 9)]
    cases += [case(path.name, 3, 9, 12, short_side=19) for path in sorted(HERE.glob("*.jpg"))]
    (HERE / "cases.json").write_text("[\n" + ",\n".join(map(json.dumps, cases)) + "\n]\n")


if __name__ == "__main__":
    main()
