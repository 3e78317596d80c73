"""Our code beside the usual PyTorch recipe, timed in one run on one machine."""

import json
import os
import subprocess
import sys
import tempfile
import time
from typing import Any

import numpy as np
import pandas as pd
import torch

import cdfsl_lib
from cdfsl_lib.errors import unknown
from cdfsl_lib.models.backbones import check_backbone_name
from cdfsl_lib.study.display import Table, Text
from cdfsl_lib.study.experiments import SCHEME_TITLES
from cdfsl_lib.study.names import FULL_T3S, METHOD_TITLES, backbone_title, dataset_title, episodic_title
from cdfsl_lib.study.parameters import Parameters
from cdfsl_lib.study.session import Study
from cdfsl_lib.study.stages import episodic_stage
from cdfsl_lib.study.timings import remembered

SIDES = ("usual", "ours")
PROBE_SHOT, EPISODIC_TRUNK = 5, "resnet10"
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
    for name in study.parameters.timed_methods:
        step_config(name, study.parameters)
    for name in [*study.parameters.competitors, "t3s"]:
        episodic_stage(name, study.parameters, {})
    study.requires(study.parameters.target, max(PROBE_SHOT, *study.parameters.n_shots), "timings")


def _in_new_process(kind: str, side: str, study: Study) -> dict[str, dict[str, float]]:
    request = json.dumps({"kind": kind, "side": side, "parameters": study.parameters.model_dump()})
    with tempfile.TemporaryDirectory() as empty_cache:
        command, environment = [sys.executable, "-m", f"{__name__}.jobs"], os.environ | {"CDFSL_CACHE": empty_cache}
        finished = subprocess.run(command, input=request, capture_output=True, text=True, env=environment)
    if finished.returncode:
        raise RuntimeError(f"Timing the {side} {kind} failed:\n{finished.stderr[-1500:]}")
    return json.loads(finished.stdout.splitlines()[-1])


def compare(study: Study, kind: str) -> pd.DataFrame:
    """Seconds for each job of "training", "evaluation" or "t3s", by the usual recipe and by ours."""
    data = study.workshop.dataset(study.parameters.target).identity
    timings = remembered(study, lambda: {side: _in_new_process(kind, side, study) for side in SIDES}, kind, data)
    rows = []
    for job, ours in timings["ours"].items():
        usual = timings["usual"][job.removesuffix(" in fp32")]["seconds"]
        rows.append((job, usual, ours["seconds"], usual / ours["seconds"], ours.get("start_up"), ours["gigabytes"]))
    return pd.DataFrame(
        rows, columns=["job", "usual_seconds", "our_seconds", "speed_up", "our_start_up", "our_peak_gb"]
    )


def _job_title(job: str, study: Study) -> str:
    parameters, name = study.parameters, job.removesuffix(" in fp32")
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
            "Our start-up": timings["our_start_up"].map("{:.1f} s".format, na_action="ignore"),
            "Our peak memory so far": timings["our_peak_gb"].map("{:.1f} GB".format),
        }
    ).set_axis([_job_title(job, study) for job in timings["job"]])
    is_t3s = timings["job"].str.startswith("t3s").any()
    network = (EPISODIC_TRUNK, parameters.episodic_size) if is_t3s else (parameters.backbone, parameters.image_size)
    return Table(cells.dropna(axis=1), caption, [_conditions(study, *network)], timings.round(4))


def _conditions(study: Study, backbone: str, image_size: int) -> str:
    setting = f"{backbone_title(backbone)} at {image_size} px on {dataset_title(study.parameters.target)}"
    return f"{setting}. {study.workshop.hardware}; PyTorch {torch.__version__}."


def competitors_table(study: Study) -> Table:
    data = study.workshop.dataset(study.parameters.target).identity
    timings = remembered(study, lambda: _in_new_process("competitors", "ours", study), "competitors", data)
    frame = 1000 * pd.DataFrame(timings).T[["seconds", "test"]].set_axis(["training_ms", "test_ms"], axis=1)
    cells = frame.map("{:,.2f} ms".format).set_axis(["Training", "Test"], axis=1)
    cells = cells.rename(lambda method: episodic_title(method, FULL_T3S * (method == "t3s")))
    notes = [_conditions(study, EPISODIC_TRUNK, study.parameters.competitor_size)]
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
