import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cdfsl_lib.data.catalog import CATALOG
from cdfsl_lib.data.decode import decode
from cdfsl_lib.data.demo import TILE, cut_tiles
from cdfsl_lib.data.load import load_dataset


def test_demo_sets_are_large_enough_and_share_nothing():
    sets = [load_dataset(name) for name, dataset in CATALOG.items() if dataset.folder is None and not dataset.table]
    assert len(sets) == 5
    for images in sets:
        assert len(images.classes) >= 6 and np.bincount(images.labels).min() >= 60 and not images.partial
    classes = [name for images in sets for name in images.classes]
    assert len(set(classes)) == len(classes)
    tiles = [decode(path)[0].tobytes() for images in sets for path in images.paths]
    assert len(set(tiles)) == len(tiles)
    assert {len(tile) for tile in tiles} == {TILE * TILE * 3}


def test_a_demo_set_is_written_once():
    assert load_dataset("demo_scenes").identity == load_dataset("demo_scenes").identity


@given(st.integers(TILE, 100), st.integers(TILE, 100), st.sampled_from([(), (3,)]))
def test_tiles_match_plain_slicing(height, width, channels):
    pixels = np.random.default_rng(0).integers(0, 256, (height, width, *channels), dtype=np.uint8)
    tops, lefts = range(0, height - TILE + 1, TILE), range(0, width - TILE + 1, TILE)
    assert np.array_equal(cut_tiles(pixels), [pixels[y : y + TILE, x : x + TILE] for y in tops for x in lefts])
