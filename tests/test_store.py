import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from cdfsl_lib import InputError, store


def test_a_failed_write_leaves_the_old_file_and_no_scraps(tmp_path):
    path = tmp_path / "kept.txt"
    path.write_text("old")
    with pytest.raises(InputError, match=r"could not be written \(full"), store.atomic(path) as scratch:
        scratch.write_text("half")
        raise OSError("full")
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


def test_rivals_compute_an_entry_once(empty_cache):
    calls = []

    def compute():
        calls.append(time.sleep(0.1))
        return store.Record(values={"answer": len(calls)})

    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda _: store.Entry("scores", "key").get(compute).values["answer"], range(4)))
    assert answers == [1] * 4


def test_raising_a_recipe_version_changes_the_key(monkeypatch):
    before = store.Entry("scores", 1).key
    monkeypatch.setitem(store.RECIPE_VERSIONS, "scores", 99)
    assert store.Entry("scores", 1).key != before
