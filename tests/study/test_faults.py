"""Whatever befalls a run, the next one ends with the numbers of an undisturbed run."""

import multiprocessing
import os
import random
import sys
import time

import pytest
import torch

from cdfsl_lib import InputError, store
from cdfsl_lib.study.running.cli import main
from cdfsl_lib.study.session import Study
from cdfsl_lib.training import loop

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses a fork server and resource limits")


def measure(cache, folder, answers, largest_file):
    import resource

    os.environ["CDFSL_CACHE"], loop.MIN_SECONDS_BETWEEN_CHECKPOINTS, loop.MAX_SHARE_OF_TIME_SAVING = cache, 0.05, 0.5
    torch.set_num_threads(1)
    if largest_file:  # writes then fail part-way, as on a full disk
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    settings = {"sources": {folder: "test_resnet"}, "targets": [folder], "image_size": 16, "batch_size": 8}
    study = Study("faults", settings | {"budget": 300, "n_way": 2, "n_shots": [1], "n_query": 3, "n_episodes": 200})
    answers.put("started")
    try:
        answers.put([score.per_episode.tolist() for score in study.measure(study.grid(["sl", "sl->ssl"]))["score"]])
    except InputError as error:
        answers.put(str(error))


@pytest.fixture
def start(class_folders, tmp_path):
    context, folder = multiprocessing.get_context("forkserver"), class_folders("noise", dict.fromkeys("abc", 20))
    context.set_forkserver_preload(["cdfsl_lib.study.session", "timm", "torch._dynamo"])

    def call(cache, largest_file=None):
        answers = context.Queue()
        process = context.Process(target=measure, args=(str(tmp_path / cache), folder, answers, largest_file))
        process.start()
        assert answers.get(timeout=120) == "started"
        return process, lambda: answers.get(timeout=120)

    return call


def finished(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("*/*.safetensors")}


def test_kills_at_random_moments(start, tmp_path):
    _, answer = start("undisturbed")
    began, expected = time.monotonic(), answer()
    duration, moments, kept, n_killed = time.monotonic() - began, random.Random(0), {}, 0
    for _ in range(8):
        process, _ = start("cache")
        time.sleep(moments.uniform(0, duration / 3))
        n_killed += process.is_alive()
        process.kill()
        process.join()
        earlier, kept = kept, finished(tmp_path / "cache")
        assert earlier.items() <= kept.items(), "no finished result is lost"
        for path in kept:
            store.read(path, path.parent.name)
    assert n_killed and start("cache")[1]() == expected


def test_a_full_disk(start, tmp_path):
    message = start("cache", largest_file=100_000)[1]()
    assert "could not be written" in message and "cdfsl cache --prune" in message
    assert finished(tmp_path / "cache") and not list((tmp_path / "cache").rglob(".*"))
    assert start("cache")[1]() == start("undisturbed")[1]()


def test_truncated_entries_of_every_kind(start, tmp_path):
    expected = start("cache")[1]()
    files = [path for path in (tmp_path / "cache").glob("*/*") if path.suffix != ".lock"]
    assert {path.parent.name for path in files} == {"pixels", "backbones", "features", "scores", "summaries"}
    for path in files:
        os.truncate(path, path.stat().st_size - 7)
    assert start("cache")[1]() == expected


def test_two_runs_on_one_cache(start):
    rivals = [start("cache")[1] for _ in range(2)]
    assert rivals[0]() == rivals[1]() == start("undisturbed")[1]()


def test_pruning_keeps_what_took_training_and_what_is_not_ours(start, tmp_path, empty_cache, capsys):
    expected, trained = start("cache")[1](), set(empty_cache.glob("backbones/*.safetensors"))
    (foreign := empty_cache / "features/notes.safetensors").touch()
    (scrap := empty_cache / f"backbones/.{'0' * 24}.checkpoint.{'0' * 32}.part").touch()
    assert main(["cache"]) == 0 and "backbones       3 files" in capsys.readouterr().out
    assert main(["cache", "--prune", "pixles"]) == 1 and main(["cache", "--prune"]) == 0
    assert foreign.exists() and not scrap.exists() and not list(empty_cache.glob("pixels/*.uint8"))
    assert set(empty_cache.glob("backbones/*.safetensors")) == trained
    assert main(["cache", "--prune", "scores"]) == 0 and not list(empty_cache.glob("scores/*.safetensors"))
    assert start("cache")[1]() == expected
