"""Where jobs run: in worker processes on this machine, one for each GPU, or on a Slurm cluster."""

import logging
import multiprocessing
import os
import shutil
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from itertools import cycle, islice
from multiprocessing.queues import SimpleQueue
from typing import Any, Literal, Protocol

import torch
from pydantic import Field, PositiveInt

from cdfsl_lib.errors import InputError, RunError
from cdfsl_lib.locations import cache_root, shown
from cdfsl_lib.progress import LOG_VARIABLE
from cdfsl_lib.validation import Settings

SLURM_DEFAULTS = {"job_name": "cdfsl", "time": 24 * 60, "stderr_to_stdout": True}
LARGEST_ARRAY = 1000  # Slurm's default MaxArraySize
MOST_TIME_OUTS = 100

Work = Callable[[], Any]


class Execution(Settings):
    """The lines of a profile that belong to the runner, not to a notebook. docs/clusters.md describes them."""

    executor: Literal["none", "local", "slurm"] = "none"
    workers: PositiveInt | None = None
    slurm: dict[str, Any] = Field(default={})

    def start(self) -> AbstractContextManager["Submit"]:
        return slurm_jobs(self.slurm) if self.executor == "slurm" else local_workers(self.workers)


class Promise(Protocol):
    def result(self) -> Any: ...


Submit = Callable[[Sequence[Work]], Sequence[Promise]]


@contextmanager
def local_workers(count: int | None) -> Iterator[Submit]:
    """The workers take turns on the GPUs, and share the threads."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    gpus = (visible.split(",") if visible else [str(index) for index in range(torch.cuda.device_count())]) or [""]
    context, count = multiprocessing.get_context("spawn"), count or len(gpus)
    places = context.SimpleQueue()
    for gpu in islice(cycle(gpus), count):
        places.put(gpu)
    threads, others = max(1, torch.get_num_threads() // count), set(multiprocessing.active_children())
    with ProcessPoolExecutor(count, context, _settle, (places, threads)) as pool:
        try:
            yield lambda works: [pool.submit(work) for work in works]
        except BaseException:
            for worker in set(multiprocessing.active_children()) - others:
                worker.terminate()
            raise


def _settle(places: "SimpleQueue[str]", threads: int) -> None:
    os.environ["CUDA_VISIBLE_DEVICES"] = places.get()
    torch.set_num_threads(threads)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the runner answers Ctrl-C

    def end_with_the_runner() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=end_with_the_runner, daemon=True).start()


@dataclass
class Requeued:
    """submitit requeues a pre-empted or timed-out job if it has `checkpoint`. Our progress is in the cache already."""

    work: Work

    def __call__(self) -> Any:
        return self.work()

    def checkpoint(self) -> Any:
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)


@contextmanager
def slurm_jobs(settings: dict[str, Any]) -> Iterator[Submit]:
    import submitit

    if not shutil.which("sbatch"):
        raise InputError("executor is slurm, but there is no sbatch here. Run this on the cluster, or use local.")
    logging.getLogger("submitit").setLevel(logging.ERROR)
    threads = "${SLURM_CPUS_PER_TASK:-1}"  # srun of Slurm 22.05 does not inherit it
    setup = [f"export {LOG_VARIABLE}=- OMP_NUM_THREADS={threads} SRUN_CPUS_PER_TASK={threads}"]
    if not isinstance(own_setup := settings.get("setup", []), list):
        raise InputError("Under slurm, setup is a list of commands. Write it as [module load cuda].")
    executor = submitit.SlurmExecutor(folder := cache_root() / "slurm", MOST_TIME_OUTS)
    jobs: list[submitit.Job[Any]] = []
    try:
        executor.update_parameters(**SLURM_DEFAULTS | settings | {"setup": [*setup, *own_setup]})
    except ValueError as error:
        raise InputError(f"Under slurm in the profile: {error}") from None

    def submit(works: Sequence[Work]) -> Sequence[Promise]:
        first = len(jobs)
        for start in range(0, len(works), LARGEST_ARRAY):
            try:
                jobs.extend(executor.submit_array([Requeued(work) for work in works[start : start + LARGEST_ARRAY]]))
            except submitit.core.utils.FailedJobError as error:
                raise RunError(f"Slurm refused the jobs. Correct the profile's slurm settings:\n{error}") from None
            print(f"  Slurm job {jobs[-1].job_id.partition('_')[0]}, with logs in {shown(folder)}/", flush=True)
        return jobs[first:]

    try:
        yield submit
    except BaseException:
        for job in jobs:
            if not job.paths.result_pickle.exists():
                job.cancel(check=False)
        raise
