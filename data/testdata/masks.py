"""Has Pillow save one mask of two classes, and one of three, in the forms that masks come in."""

from pathlib import Path

import numpy as np
from PIL import Image

HERE = Path(__file__).parent / "masks"
TWO = np.array([[0, 1, 1], [0, 0, 1]], np.uint8)
THREE = np.array([[2, 0, 1], [2, 2, 1]], np.uint8)


def painted(labels: np.ndarray, *colours: tuple[int, ...]) -> Image.Image:
    return Image.fromarray(np.array(colours, np.uint8)[labels])


def indexed(labels: np.ndarray, *palette: int) -> Image.Image:
    image = Image.fromarray(labels)
    image.putpalette(palette)
    return image


def main() -> None:
    HERE.mkdir(exist_ok=True)
    in_alpha, clear = painted(TWO, (0, 0, 0, 0), (0, 0, 0, 255)), (0, 0, 0, 0)
    masks = {
        "2-quantized.png": Image.fromarray(TWO * 255).quantize(2),
        "2-quantized-red.png": painted(TWO, (0, 0, 0), (255, 0, 0)).quantize(2),
        "2-grey.gif": Image.fromarray(TWO * 255),
        "2-red-on-white.png": indexed(TWO, 255, 255, 255, 255, 0, 0),
        "2-no-colours.png": indexed(TWO, *[0] * 6),
        "2-alpha.png": in_alpha,
        "2-alpha.tif": in_alpha,
        "2-alpha.webp": in_alpha,
        "2-alpha.gif": in_alpha,
        "2-alpha-palette.png": in_alpha.quantize(2),
        "2-alpha-white.png": painted(TWO, (255, 0), (255, 255)),
        "2-alpha-red.png": painted(TWO, clear, (255, 0, 0, 255)),
        "2-opaque-alpha.png": painted(TWO, (0, 0, 0, 255), (255, 255, 255, 255)),
        "2-deep.png": Image.fromarray(TWO.astype(np.uint16) * 65535),
        "3-quantized.png": Image.fromarray(THREE).quantize(3),
        "3-greys-to-see.png": indexed(THREE, *[0] * 3, *[128] * 3, *[255] * 3),
        "3-transparent-ground.png": painted(THREE, clear, (1, 1, 1, 255), (2, 2, 2, 255)),
        "either.png": painted(TWO, (255, 255, 255, 0), (0, 0, 0, 255)),
    }
    for name, image in masks.items():
        image.save(HERE / name)
    exif = Image.Exif()
    exif[0x0112] = 6
    indexed(np.rot90(THREE), 0, 0, 0, 128, 0, 0, 0, 128, 0).save(HERE / "3-turned-palette.png", exif=exif)
    Image.fromarray(np.rot90(THREE).astype(np.uint16)).save(HERE / "3-turned-deep.png", exif=exif)


if __name__ == "__main__":
    main()
