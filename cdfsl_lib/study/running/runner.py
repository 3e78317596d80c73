"""`cdfsl run`: check everything, list the work, and then do it."""

import tempfile
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from textwrap import fill, indent
from typing import Any

from tqdm import tqdm

from cdfsl_lib.errors import InputError, RunError
from cdfsl_lib.locations import project_root, shown
from cdfsl_lib.models.backbones import load_backbone
from cdfsl_lib.study.costs import Costs, duration
from cdfsl_lib.study.experiments import PUBLIC_SOURCE, Model
from cdfsl_lib.study.plan import Plan
from cdfsl_lib.study.running import pages
from cdfsl_lib.study.running.execution import Values, execute_all, relaying_progress
from cdfsl_lib.study.running.executors import Execution, Promise, Submit
from cdfsl_lib.study.running.jobs import waves
from cdfsl_lib.study.running.notebooks import Notebook, all_notebooks, choose
from cdfsl_lib.study.running.profiles import check_declared, checked, execution_of, load_profile
from cdfsl_lib.study.session import LISTING_ONLY


def run(profile_name: str, wanted: Sequence[str], overrides: Mapping[str, str], plan_only: bool = False) -> None:
    everything = all_notebooks()
    profile, notebooks = load_profile(profile_name, everything), choose(everything, wanted)
    check_declared(overrides, notebooks)
    execution = execution_of(profile.shared | dict(overrides))
    changes = {notebook: checked(notebook, overrides) for notebook in notebooks}
    values = {notebook: profile.values_for(notebook) for notebook in notebooks}
    name = overrides.get("profile", profile.name)
    print(f"Profile {name}")
    plans = print_plan({notebook: values[notebook] | changes[notebook] for notebook in notebooks}, plan_only)
    if plan_only:
        return
    if not plans:
        raise InputError("Nothing can run without the datasets above. Get them, or choose another target.")

    folder = project_root() / "outputs" / name
    headlines = carry_out({notebook: values[notebook] for notebook in plans}, changes, folder, execution, plans)
    pages.publish(folder)
    for headline in headlines:
        print(f"\n{headline}")
    first = shown(
        folder / (pages.REPORT if notebooks[-1].name == pages.FINDINGS else f"{next(iter(plans)).name}.ipynb")
    )
    print(f"\nThe executed notebooks, results.csv, tables/ and figures/ are in {shown(folder)}/. Start with {first}.")


def carry_out(
    values: Values, changes: Values, folder: Path, execution: Execution, plans: Mapping[Notebook, Plan | None]
) -> list[str]:
    notebooks = partial(execute_all, values, changes, folder)
    if execution.executor == "none":
        return notebooks()
    experiments = [each for plan in filter(None, plans.values()) for each in plan.runnable]
    for name in {each.backbone for each in experiments if each.source == PUBLIC_SOURCE and each.scheme[:2] == "sl"}:
        load_backbone(name, pretrained=True)  # a cluster's nodes often cannot download
    with (
        tempfile.TemporaryDirectory() as scratch,
        relaying_progress(Path(scratch) / "log"),
        execution.start() as submit,
    ):
        fill_cache({notebook: {**values[notebook], **changes[notebook]} for notebook in values}, submit)
        if execution.executor == "slurm":  # the cache is keyed by the nodes' hardware, which this machine may lack
            print("Running the notebooks on a node", flush=True)
            return outcome(submit([notebooks])[0], "The notebooks")
    return notebooks()


def fill_cache(values: Values, submit: Submit) -> None:
    """A worker lists the jobs, since what is cached depends on its hardware."""
    for number, jobs in enumerate(outcome(submit([partial(waves, values)])[0], "Listing the jobs"), start=1):
        print(f"Wave {number}: {len(jobs):,} jobs", flush=True)
        failures = []
        for count, (job, promise) in enumerate(zip(jobs, submit(jobs), strict=True), start=1):
            try:
                outcome(promise, job.title)
                print(f"  {count:,} of {len(jobs):,} done: {job.title}", flush=True)
            except RunError as error:
                failures.append(error)
        if failures:
            kept = "The others are kept, and the same command tries these again."
            raise RunError(f"{len(failures):,} of {len(jobs):,} jobs failed. {kept}\n{failures[0]}")


def outcome(promise: Promise, title: str) -> Any:
    try:
        return promise.result()
    except Exception as error:  # whatever the job raised, or its executor's report that it died
        raise RunError(f"{title}: {error}") from error


def print_plan(values: Values, listing_only: bool) -> dict[Notebook, Plan | None]:
    """Returns the notebooks that can run. A user's own may have no plan."""
    plans: dict[Notebook, Plan | None] = dict.fromkeys(values)
    missing: dict[str, str] = {}
    runs: set[Model] = set()
    costs, lines = Costs(), []
    for notebook, own in values.items():
        if study := notebook.study({**own, LISTING_ONLY: listing_only}):
            plan = plans[notebook] = study.plan()
            plan.check()
            missing |= study.workshop.missing
            runs |= plan.runs(plan.experiments)
            lines.append(f"  {notebook.name}: {f'not run, for lack of {study.lacks}' if study.lacks else plan}")
            lines += map(_bullet, plan.misfits)
            if listing_only:
                costs.add(plan)
                hardware = study.workshop.hardware
            if study.lacks:
                del plans[notebook]
    for model, seconds in costs.training.items():
        print(f"  {'cached' if seconds is None else duration(seconds):>11}  {model}")
    print(*lines, f"  In all: {len(runs):,} distinct training runs", sep="\n")
    if costs.seconds:
        print(
            f"  With all the data, what is not cached takes about {duration(costs.seconds)} on one such device "
            f"({hardware}) and up to {tqdm.format_sizeof(sum(costs.disk.values()), 'B')} of cache.\n"
            "  That counts passes through the backbones, timed just now: not heads, our own recipe or benchmarks."
        )
    if missing:
        print("Missing datasets. Experiments that need them are shown as not run.")
    for instructions in missing.values():
        print(_bullet(instructions))
    return plans


def _bullet(text: str) -> str:
    return indent(
        fill(text, 104, initial_indent="- ", subsequent_indent="  ", break_long_words=False, break_on_hyphens=False),
        "    ",
    )
