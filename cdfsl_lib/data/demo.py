"""Small real datasets that need no download, cut from images that ship with scikit-learn and scikit-image."""

from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cdfsl_lib.data.download import build_once
from cdfsl_lib.locations import cache_root

VERSION = 1  # raise it when the tiles change
TILE, MOST_PER_CLASS = 24, 150

# Each photograph is divided into (rows, columns) regions, and each region is a class.
REGIONS = {
    "demo_photos": {
        "astronaut.png": (2, 2),
        "chelsea.png": (1, 2),
        "flower.jpg": (1, 3),
        "hubble_deep_field.jpg": (1, 1),
        "ihc.png": (1, 1),
        "retina.jpg": (1, 1),
    },
    "demo_scenes": {"china.jpg": (3, 1), "rocket.jpg": (3, 1)},
    "demo_objects": {"coffee.png": (2, 2), "motorcycle_left.png": (2, 2)},
    "demo_textures": {
        f"{name}.png": (1, 1) for name in ("brick", "cell", "coins", "grass", "gravel", "moon", "page", "text")
    },
}
_IN_SCIKIT_LEARN = {"china.jpg", "flower.jpg"}

Classes = Iterator[tuple[str, NDArray[np.uint8]]]


def demo_folder(name: str) -> Path:
    """The class folders of a demo set, written on first use."""

    def write(scratch: Path) -> Path:
        for label, images in _regions(name) if name in REGIONS else _digits():
            (scratch / name / label).mkdir(parents=True)
            for number, pixels in enumerate(images):
                image = Image.fromarray(pixels).resize((TILE, TILE), Image.Resampling.BILINEAR)
                image.save(scratch / name / label / f"{number:03d}.png")
        if name == "demo_traits":
            (scratch / name / "labels.csv").write_text("\n".join(_traits()), encoding="utf-8")
        return scratch / name

    folder = cache_root() / "demo" / f"v{VERSION}" / name
    build_once(folder, write)
    return folder


def cut_tiles(pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Non-overlapping tiles in reading order: (height, width, ...) to (tiles, TILE, TILE, ...)."""
    rows, columns, channels = len(pixels) // TILE, pixels.shape[1] // TILE, pixels.shape[2:]
    grid = pixels[: rows * TILE, : columns * TILE].reshape(rows, TILE, columns, TILE, *channels)
    return grid.swapaxes(1, 2).reshape(rows * columns, TILE, TILE, *channels)


def _digits() -> Classes:
    from sklearn.datasets import load_digits

    digits = load_digits()
    pixels = np.round(digits.images * 255 / 16).astype(np.uint8)  # the counts run from 0 to 16
    for digit in digits.target_names:
        yield str(digit), pixels[digits.target == digit]


def _traits() -> Iterator[str]:
    """A table with three criteria for the digits. Ink is heavy if there is more than the digit's median."""
    yield "file,digit,parity,ink"
    for digit, images in _digits():
        ink, parity = images.sum(axis=(1, 2)), ("even", "odd")[int(digit) % 2]
        for number, heavy in enumerate(ink > np.median(ink)):
            yield f"{digit}/{number:03d}.png,{digit},{parity},{'heavy' if heavy else 'light'}"


def _regions(name: str) -> Classes:
    for filename, (rows, columns) in REGIONS[name].items():
        # The files themselves, since scikit-image's loaders turn to the network for any that they lack.
        package = "sklearn.datasets.images" if filename in _IN_SCIKIT_LEARN else "skimage.data"
        with (files(package) / filename).open("rb") as file:
            photograph = np.asarray(Image.open(file))
        bands = np.array_split(photograph, rows)
        regions = [region for band in bands for region in np.array_split(band, columns, axis=1)]
        for number, region in enumerate(regions, start=1):
            tiles = cut_tiles(region)
            # Blank margins would put the same tile in several classes.
            tiles = tiles[np.ptp(tiles, axis=(1, 2)).reshape(len(tiles), -1).max(axis=1) > 2]
            kept = np.sort(np.random.RandomState(0).permutation(len(tiles))[:MOST_PER_CLASS])
            yield Path(filename).stem + (f"_{number}" if len(regions) > 1 else ""), tiles[kept]
