"""Our code beside the usual PyTorch recipe, timed in one run on one machine."""

import json
import subprocess
import sys
import time
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure

import cdfsl_lib
from cdfsl_lib.errors import unknown
from cdfsl_lib.models.backbones import check_backbone_name
from cdfsl_lib.study.display import Table, Text
from cdfsl_lib.study.experiments import SCHEME_TITLES
from cdfsl_lib.study.names import FULL_T3S, METHOD_TITLES, backbone_title, dataset_title, episodic_title
from cdfsl_lib.study.parameters import Parameters
from cdfsl_lib.study.plots import panels
from cdfsl_lib.study.session import Study
from cdfsl_lib.study.stages import episodic_stage
from cdfsl_lib.study.timings import remembered

SIDES = ("usual", "ours")
PROBE_SHOT, T3S_TRUNK = 5, "resnet10"
RESNET_DEPTHS = {"resnet10": (1, 1, 1, 1), "resnet18": (2, 2, 2, 2), "resnet50": (3, 4, 6, 3)}


def step_config(name: str, parameters: Parameters) -> cdfsl_lib.PretrainConfig:
    """For a name such as "sl", "ssl/byol" or "msl+/startup". A fixed rate, so that STARTUP does not search."""
    scheme, _, method = name.partition("/")
    sizes: dict[str, Any] = {"image_size": parameters.image_size, "batch_size": parameters.batch_size or 64}
    return cdfsl_lib.PretrainConfig(scheme=scheme, method=method or "simclr", learning_rate=0.01, **sizes)


def plan(study: Study) -> None:
    if study.parameters.backbone not in RESNET_DEPTHS:
        raise unknown("backbone for the usual recipe", study.parameters.backbone, RESNET_DEPTHS)
    check_backbone_name(study.parameters.backbone, study.parameters.pretrained)
    check_backbone_name(study.parameters.episodic_backbone)
    for name in study.parameters.timed_methods:
        step_config(name, study.parameters)
    for name in [*study.parameters.competitors, "t3s"]:
        episodic_stage(name, study.parameters, {})
    study.requires(study.parameters.target, max(PROBE_SHOT, *study.parameters.n_shots), "timings")


def _in_new_process(side: str, study: Study) -> dict[str, Any]:
    request = json.dumps({"side": side, "parameters": study.parameters.model_dump()})
    finished = subprocess.run([sys.executable, "-m", f"{__name__}.jobs"], input=request, capture_output=True, text=True)
    if finished.returncode:
        raise RuntimeError(f"Timing the {side} side failed:\n{finished.stderr[-1500:]}")
    return json.loads(finished.stdout.splitlines()[-1])


def measure(study: Study) -> dict[str, Any]:
    """Every job of both sides, by side, kind and name."""
    data = study.workshop.dataset(study.parameters.target).identity
    return {side: remembered(study, partial(_in_new_process, side, study), side, data) for side in SIDES}


def compare(timings: dict[str, Any], *kinds: str) -> pd.DataFrame:
    """Seconds for each job of "training", "evaluation" or "t3s", by the usual recipe and by ours."""
    rows = []
    for kind in kinds:
        for job, ours in timings["ours"][kind].items():
            usual = timings["usual"][kind][job.removesuffix(" in fp32")]["seconds"]
            extras = map(ours.get, ["start_up", "gigabytes", "share_of_peak", "peak"])
            rows.append((job, usual, ours["seconds"], usual / ours["seconds"], *extras))
    columns = "job usual_seconds our_seconds speed_up our_start_up our_peak_gb share_of_peak peak_flops"
    return pd.DataFrame(rows, columns=columns.split())


def speed_figure(study: Study, timings: pd.DataFrame) -> Figure:
    figure, (ax,) = panels(1, "How many times as fast as the usual recipe", size=(8, 0.9 + 0.3 * len(timings)))
    names = [("T3S. " if job.startswith("t3s") else "") + _job_title(job, study) for job in timings["job"]]
    ax.bar_label(ax.barh(names, timings["speed_up"] - 1, left=1), timings["speed_up"].map("{:.1f}×".format), padding=3)
    ax.set(xscale="log", xlabel=f"Speed-up ({study.workshop.hardware})", ylim=(len(names) - 0.5, -0.5), xmargin=0.2)
    ax.xaxis.set_major_formatter("{x:g}×")
    ax.minorticks_off()
    return figure


def _job_title(job: str, study: Study) -> str:
    parameters, name = study.parameters, job.partition(" ")[0]
    if job == "t3s/step":
        options = episodic_stage("t3s", parameters, {}).options
        return f"A training step of {options.episodes_per_step} five-shot episodes, in two views"
    if job in ("files", "t3s/files"):
        return f"{parameters.n_episodes} episodes at {' and '.join(map(str, parameters.n_shots))} shots, from files"
    if job == "probes":
        return f"{parameters.n_episodes} five-shot probes, from features"
    scheme, _, method = name.partition("/")
    title = SCHEME_TITLES.get(scheme, "MSL⁺") + (f", {METHOD_TITLES.get(method, method)}" if method else "")
    return title + job.removeprefix(name)


def speed_table(study: Study, timings: pd.DataFrame, caption: str) -> Table:
    parameters = study.parameters
    cells = pd.DataFrame(
        {
            "Usual": timings["usual_seconds"].map("{:,.3f} s".format),
            "Ours": timings["our_seconds"].map("{:,.3f} s".format),
            "Speed-up": timings["speed_up"].map("{:.1f}×".format),
            "Of the peak": timings["share_of_peak"].map("{:.0%}".format, na_action="ignore"),
            "Our start-up": timings["our_start_up"]
            .astype(float)
            .clip(lower=0)
            .map("{:.1f} s".format, na_action="ignore"),
            "Our peak memory so far": timings["our_peak_gb"].map("{:.1f} GB".format),
        }
    ).set_axis([_job_title(job, study) for job in timings["job"]])
    is_t3s = timings["job"].str.startswith("t3s").any()
    network = parameters.backbone, parameters.image_size
    if is_t3s:
        network = T3S_TRUNK, parameters.episodic_size
    peaks = " or ".join(f"{peak / 1e9:,.0f}" for peak in timings["peak_flops"].dropna().unique())
    notes = [_conditions(study, *network), f"This machine's peak is {peaks} GFLOP/s." * bool(peaks)]
    return Table(cells.dropna(axis=1, how="all"), caption, notes, timings.round(4))


def _conditions(study: Study, backbone: str, image_size: int) -> str:
    setting = f"{backbone_title(backbone)} at {image_size} px on {dataset_title(study.parameters.target)}"
    return f"{setting}. {study.workshop.hardware}; PyTorch {torch.__version__}."


def competitors_table(study: Study, timings: dict[str, Any]) -> Table:
    frame = 1000 * pd.DataFrame(timings["ours"]["competitors"]).T[["seconds", "test"]]
    frame = frame.set_axis(["training_ms", "test_ms"], axis=1)
    cells = frame.map("{:,.2f} ms".format).set_axis(["Training", "Test"], axis=1)
    cells = cells.rename(lambda method: episodic_title(method, FULL_T3S * (method == "t3s")))
    notes = [_conditions(study, study.parameters.episodic_backbone, study.parameters.competitor_size)]
    return Table(cells, "One five-shot episode", notes, frame.rename_axis("method").reset_index().round(3))


def precision_table(study: Study) -> Table:
    """The same backbone, episodes and probe, on features computed in this machine's precision and in fp32."""
    parameters, rows = study.parameters, {}

    def measure() -> dict[str, Any]:
        backbone = cdfsl_lib.load_backbone(parameters.backbone, parameters.pretrained)
        scores: dict[str, Any] = {f"{n_shot}-shot": [] for n_shot in parameters.n_shots}
        for precision in (parameters.precision, "fp32"):
            features = cdfsl_lib.embed(
                backbone, labeled, parameters.image_size, device=parameters.device, precision=precision
            )
            for n_shot, means in zip(parameters.n_shots, scores.values(), strict=True):
                shape = parameters.n_way, n_shot, parameters.n_query, parameters.n_episodes
                means.append(cdfsl_lib.evaluate(features, cdfsl_lib.sample_episodes(labeled.labels, *shape)).mean)
        return scores

    _, labeled = study.workshop.dataset(parameters.target).split()
    for name, (default, exact) in remembered(study, measure, "precision", labeled.identity).items():
        rows[name] = {"Default": f"{default:.2f}", "fp32": f"{exact:.2f}", "Difference": f"{default - exact:+.2f}"}
    note = f"Accuracy in percent, with {'ImageNet' if parameters.pretrained else 'untrained'} weights."
    return Table(
        pd.DataFrame(rows).T, "Accuracy by precision", [f"{note} The default here: {study.workshop.hardware}."]
    )


def time_similarity(study: Study, n_source: int, n_target: int, per_class: int = 50, dim: int = 2048) -> Text:
    def measure() -> dict[str, Any]:
        random = np.random.default_rng(0)
        arguments: list[Any] = []
        for n_classes in (n_source, n_target):
            labels = np.repeat(np.arange(n_classes), per_class)
            arguments += [random.random((len(labels), dim), np.float32), labels]
        times = []
        for _ in range(2):
            started = time.perf_counter()
            cdfsl_lib.domain_similarity(*arguments)
            times.append(time.perf_counter() - started)
        return {"first": times[0], "again": times[1]}

    taken = remembered(study, measure, "similarity", n_source, n_target, per_class, dim)
    return Text(
        f"Similarity between {n_source:,} and {n_target:,} classes of {per_class} random {dim:,}-dimensional features "
        f"takes {taken['again']:.2f} s, or {taken['first']:.2f} s on the first call, which imports the solver."
    )
