from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from PIL import Image

import cdfsl_lib as cd
from cdfsl_lib.models.backbones import fetch_weights
from cdfsl_lib.models.ours.recipe import EXTRACTORS

COLOURS = {"007": (200, 40, 40), "NA": (40, 200, 40), "猫 =1+1": (40, 40, 200)}


@pytest.fixture(scope="session")
def small():
    """The classifier, on ResNet18 alone and at 32 px."""
    try:
        fetch_weights("resnet18")
    except cd.MissingDataError as error:
        pytest.skip(str(error))
    return partial(cd.FewShotClassifier, extractors=[replace(EXTRACTORS["resnet18"], image_size=32)])


@pytest.fixture
def picture():
    def draw(label, seed):
        noise = np.random.default_rng([seed, *COLOURS[label]]).normal(0, 25, (4, 5, 3))
        return Image.fromarray((noise + COLOURS[label]).clip(0, 255).astype(np.uint8)).resize((40, 32))

    return draw


@pytest.fixture
def folder(tmp_path, picture):
    """Makes class folders of the three colours, with so many pictures in each."""

    def make(name="pets", sizes=(4, 4, 4), first_seed=0):
        for label, size in zip(COLOURS, sizes, strict=False):
            (tmp_path / name / label).mkdir(parents=True)
            for index in range(size):
                picture(label, first_seed + index).save(tmp_path / name / label / f"{index}.png")
        return tmp_path / name

    return make
