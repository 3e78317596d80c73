import os

import numpy as np
import pytest
from hypothesis import settings
from PIL import Image

import cdfsl_lib as cd

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ["OMP_NUM_THREADS"] = "1"  # PyTorch is not loaded yet, and each worker has one core


def pytest_collection_modifyitems(items):
    """The longest files go first, so that the workers end together."""
    items.sort(key=lambda item: item.path.name not in ("test_notebooks.py", "test_executors.py"))


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    """Tests never read or write the user's data and cache."""
    folder = tmp_path_factory.mktemp("project")
    os.environ.update(CDFSL_DATA=str(folder / "data"), CDFSL_CACHE=str(folder / "cache"))


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CDFSL_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def digits():
    """(unlabeled, labeled)"""
    return cd.load_dataset("demo_digits").split()


@pytest.fixture(scope="session")
def photos():
    return cd.load_dataset("demo_photos")


@pytest.fixture
def image_set(tmp_path):
    """Makes a set of PNG files, in two classes, from uint8 arrays."""

    def make(arrays):
        files = [f"{index}.png" for index in range(len(arrays))]
        for file, array in zip(files, arrays, strict=True):
            Image.fromarray(array).save(tmp_path / file)
        return cd.ImageSet("made", tmp_path, files, np.arange(len(files)) % 2, ["even", "odd"])

    return make
