"""A two-stage grid gives the same results in the notebook, in local workers and on Slurm."""

import os
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
import torch

from cdfsl_lib.errors import RunError
from cdfsl_lib.study.running import executors, runner
from cdfsl_lib.study.running.cli import main
from cdfsl_lib.study.running.jobs import waves
from cdfsl_lib.study.running.notebooks import Notebook

NOTEBOOK = """# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% tags=["parameters"]
sources = {"demo_photos": "test_resnet"}
targets = ["demo_digits"]
image_size = 16
batch_size = 16
budget = 900
n_episodes = 50
profile = "demo"

# %% tags=["plan"]
from cdfsl_lib.study.session import Study
from cdfsl_lib.training import loop

loop.MIN_SECONDS_BETWEEN_CHECKPOINTS, loop.MAX_SHARE_OF_TIME_SAVING = 0.1, 0.5
study = Study("40_grid", globals())
experiments = study.grid(["ssl", "sl->ssl", "sl->msl"])

# %%
study.measure(experiments)
study.save_results()
"""


@pytest.fixture(scope="module")
def grid(tmp_path_factory, digits, photos):
    """Starts `cdfsl run` on one thread, in a study of its own."""

    def start(profile, *arguments, folder=None):
        folder = folder or tmp_path_factory.mktemp("a grid")
        for name, text in [("notebooks/40_grid.py", NOTEBOOK), ("params/demo.yml", profile)]:
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(text)
        environment = {name: value for name, value in os.environ.items() if not name.startswith("CDFSL_")}
        process = subprocess.Popen(
            [Path(sys.executable).with_name("cdfsl"), "run", *arguments],
            cwd=folder,
            env=environment | {"OMP_NUM_THREADS": "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        return process, folder

    return start


def finish(process, folder):
    printed = process.communicate(timeout=400)[0]
    assert process.returncode == 0, printed
    return pd.read_csv(folder / "outputs/demo/results.csv")["accuracy"].tolist(), printed


def wait_for_a_checkpoint(process, folder):
    while not list(folder.glob("outputs/cache/backbones/*.checkpoint")):
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.01)


@pytest.fixture(scope="module")
def expected(grid):
    """Of a run in the notebook itself, which Ctrl-C stopped once."""
    if sys.platform == "win32":
        pytest.skip("signals a process group")
    accuracies, _ = finish(*grid("", folder=interrupt(grid, "")))
    assert len(set(accuracies)) == 6
    return accuracies


def interrupt(grid, profile):
    # A shell starts a background job with Ctrl-C ignored, and its children would inherit that.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    process, folder = grid(profile)
    signal.signal(signal.SIGINT, inherited)
    wait_for_a_checkpoint(process, folder)
    os.killpg(process.pid, signal.SIGINT)
    printed = process.communicate(timeout=60)[0]  # it returns once no process holds the pipe
    assert process.returncode == 130 and "Interrupted" in printed and "Traceback" not in printed, printed
    assert not (folder / "outputs/demo/results.csv").exists()
    assert list(folder.glob("outputs/cache/backbones/*.checkpoint")) + list(folder.glob("*/*/backbones/*.safetensors"))
    return folder


def test_local_workers_stop_at_ctrl_c_and_then_resume(grid, expected):
    folder = interrupt(grid, profile := "executor: local\nworkers: 2")
    accuracies, printed = finish(*grid(profile, folder=folder))
    assert accuracies == expected
    assert "Training" not in printed.partition("Running 40_grid")[2], "the workers did it all"


@pytest.mark.skipif(not os.environ.get("CDFSL_TEST_SLURM"), reason="run the tests through .ci/slurm")
def test_slurm_with_a_job_killed_and_requeued(grid, expected):
    process, folder = grid("executor: slurm\nslurm: {cpus_per_task: 1, array_parallelism: 1}")
    wait_for_a_checkpoint(process, folder)
    running = subprocess.check_output(["squeue", "-h", "-t", "running", "-o", "%i"], text=True).strip()
    subprocess.run(["scancel", "--signal=USR2", running], check=True)  # as Slurm warns of pre-emption
    accuracies, printed = finish(process, folder)
    assert accuracies == expected and "Wave 1: 2 jobs" in printed and "Wave 2: 2 jobs" in printed
    log = (folder / f"outputs/cache/slurm/{running}_0_log.out").read_text()
    assert "Requeued job" in log and log.count("Starting with") == 2


def test_a_shared_stage_is_one_job_and_a_cached_one_is_none(project, empty_cache, monkeypatch):
    monkeypatch.setattr("cdfsl_lib.training.loop.MIN_SECONDS_BETWEEN_CHECKPOINTS", 5.0)  # restored after the notebook
    monkeypatch.setattr("cdfsl_lib.training.loop.MAX_SHARE_OF_TIME_SAVING", 0.01)
    (path := project / "notebooks/40_grid.py").write_text(NOTEBOOK)
    values = {Notebook(path): {"budget": 100}, Notebook(path): {"budget": 100, "n_episodes": 9}}
    first, second = waves(values)
    assert [len(first), len(second)] == [2, 2] and all(" → " in job.title for job in second)
    for job in [*first, second[0]]:
        job()
    assert [[job.title for job in wave] for wave in waves(values)] == [[second[1].title]]


def test_a_failed_job_stops_no_other_and_holds_back_the_next_wave(monkeypatch):
    done = []

    class Job:
        def __init__(self, title):
            self.title = title

        def result(self):
            done.append(self.title)
            return 1 / len(self.title)

    class Listed:
        def result(self):
            return [[Job(""), Job("other")], [Job("second stage")]]

    with pytest.raises(RunError, match=r"(?s)1 of 2 jobs failed.*division by zero"):
        runner.fill_cache({}, lambda works: works if isinstance(works[0], Job) else [Listed()])
    assert done == ["", "other"]


def own_gpu(folder):
    """Waits for the other worker, so that neither takes both jobs."""
    (folder / str(os.getpid())).touch()
    while len(list(folder.iterdir())) < 2:
        time.sleep(0.05)
    return os.environ["CUDA_VISIBLE_DEVICES"], torch.get_num_threads()


def test_each_gpu_gets_a_worker(monkeypatch, tmp_path):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    threads = max(1, torch.get_num_threads() // 2)
    with executors.local_workers(None) as submit:
        assert {each.result() for each in submit([partial(own_gpu, tmp_path)] * 2)} == {("3", threads), ("5", threads)}


def test_a_misspelt_executor_is_refused(project, capsys):
    assert main(["run", "demo", "01", "-p", "executor", "slrum"]) == 1
    assert "'slurm'" in capsys.readouterr().err
