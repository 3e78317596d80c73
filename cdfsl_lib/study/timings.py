"""Timing, and remembering what was timed, so that a rerun shows the same figures at no cost."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from cdfsl_lib import store
from cdfsl_lib.study.session import Study

STUDY = Path(__file__).parent


def seconds(function: Callable[..., object], *arguments: Any, **options: Any) -> float:
    started = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - started


def remembered(study: Study, measure: Callable[[], dict[str, Any]], *determinants: object) -> dict[str, Any]:
    """Timings are kept until the timed code, the parameters or the hardware change, or `remeasure` is set."""
    timed = [path for path in sorted(STUDY.parent.rglob("*.py")) if STUDY not in path.parents]
    code = [path.read_text("utf-8") for path in [*timed, *sorted(STUDY.glob("speed/[!_]*.py"))]]
    parameters = study.parameters.model_dump(exclude={"remeasure", "profile"})
    entry = store.Entry("timings", code, parameters, torch.__version__, str(study.workshop.hardware), *determinants)
    if study.parameters.remeasure:
        entry.path.unlink(missing_ok=True)
    return entry.get(lambda: store.Record(values=measure())).values
