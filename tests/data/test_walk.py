import os

import pytest

from cdfsl_lib.data import walk
from cdfsl_lib.data.folders import list_files


@pytest.fixture
def tree(tmp_path, empty_cache, monkeypatch):
    monkeypatch.setattr(walk, "FEWEST_FILES_CACHED", 3)
    for file in ["a/1.jpg", "a/deep/猫.jpg", "b/3.jpg"]:
        (path := tmp_path / "tree" / file).parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    return tmp_path / "tree"


def settle(tree):
    for folder in [tree, *tree.rglob("*/")]:
        os.utime(folder, (1e9, 1e9))


def test_a_large_tree_is_scanned_once(tree, monkeypatch):
    settle(tree)
    files = list_files(tree)
    monkeypatch.setattr(walk, "_scan", None)
    assert list_files(tree) == files == ["a/1.jpg", "a/deep/猫.jpg", "b/3.jpg"]


@pytest.mark.parametrize(
    "change",
    [
        lambda tree: (tree / "a/deep/new.jpg").touch(),
        lambda tree: (tree / "b/3.jpg").unlink(),
        lambda tree: (tree / "a/deep").rename(tree / "b/deep"),
    ],
)
def test_any_change_is_seen(change, tree):
    settle(tree)
    before = list_files(tree)
    change(tree)
    assert before != list_files(tree) == sorted(path.relative_to(tree).as_posix() for path in tree.rglob("*.jpg"))


def test_a_tree_that_is_still_changing_is_not_cached(tree, empty_cache):
    assert len(list_files(tree)) == 3 and not empty_cache.exists()
