"""The timed jobs. Each side runs in a process of its own, so neither inherits the other's allocator or memory peak.

Ours go through the public functions, in a cache that starts empty.
"""

import json
import math
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial

import numpy as np
import torch

import cdfsl_lib as cd
from cdfsl_lib.hardware import choose_hardware
from cdfsl_lib.progress import report
from cdfsl_lib.study.parameters import Parameters
from cdfsl_lib.study.speed import PROBE_SHOT, episodic, step_config, usual
from cdfsl_lib.study.speed.arithmetic import against_peak, operations, operations_per_image
from cdfsl_lib.study.speed.clock import Timing, step_seconds
from cdfsl_lib.study.timings import seconds

OUR_STEPS_PER_USUAL_STEP = 4  # so that both sides are timed for about as long
BATCHES_IN_TRAINING_SET = 5


def peak_gigabytes() -> float:
    if sys.platform == "win32":
        return math.nan
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def training(ours: bool, parameters: Parameters) -> Iterator[Timing]:
    unlabeled, _ = cd.load_dataset(parameters.target, partial=parameters.partial).split()
    chosen = np.random.default_rng(0).permutation(len(unlabeled))
    images = unlabeled.subset(chosen[: BATCHES_IN_TRAINING_SET * (parameters.batch_size or 64)])
    device = choose_hardware(parameters.device).device

    def our_training(config: cd.PretrainConfig, precision: str, n_steps: int) -> None:
        backbone = cd.load_backbone(parameters.backbone)
        backbone.classifier_for(images.classes)  # distillation needs a teacher, but its speed needs no trained one
        source, target = (images if used else None for used in (config.uses_source, config.uses_target))
        budget = round(n_steps * config.passes_per_step(len(source or ()), len(target or ())))
        settings = dict(config.replace(budget=budget), device=parameters.device, precision=precision)
        cd.pretrain(backbone=backbone, source=source, target=target, **settings)

    for place, name in enumerate(parameters.timed_methods):
        config, first = step_config(name, parameters), place == 0
        variants = {name: (config, parameters.precision)}
        if ours and first and choose_hardware(parameters.device, parameters.precision).precision != torch.float32:
            variants[f"{name} in fp32"] = config, "fp32"
        for size in parameters.small_sizes * first:
            variants[f"{name} at {size} px"] = config.replace(image_size=size), parameters.precision
        for job, (own, precision) in variants.items():
            n_timed = parameters.timed_steps * max(1, round(config.image_size / own.image_size))
            if not ours:
                yield job, step_seconds(partial(usual.train, own, parameters.backbone, images, device), n_timed, device)
                continue
            timing = step_seconds(partial(our_training, own, precision), OUR_STEPS_PER_USUAL_STEP * n_timed, device)
            passes = own.passes_per_step(len(images) * own.uses_source, len(images) * own.uses_target)
            count = passes * operations_per_image(parameters.backbone, own.image_size, training=True)
            yield job, against_peak(timing, count, choose_hardware(parameters.device, precision))


def evaluation(ours: bool, parameters: Parameters) -> Iterator[Timing]:
    """The usual recipe is timed on a few episodes and scaled up: each of its episodes costs the same."""
    started = time.perf_counter()
    _, labeled = cd.load_dataset(parameters.target, partial=parameters.partial).split()
    device, n_episodes = choose_hardware(parameters.device).device, parameters.n_episodes

    def episodes(n_shot: int, count: int) -> cd.Episodes:
        return cd.sample_episodes(labeled.labels, parameters.n_way, n_shot, parameters.n_query, count)

    if ours:
        backbone = cd.load_backbone(parameters.backbone, parameters.pretrained)
        placement = {"device": parameters.device, "precision": parameters.precision}
        features = cd.embed(backbone, labeled, parameters.image_size, **placement)
        for n_shot in parameters.n_shots:
            cd.evaluate(features, episodes(n_shot, n_episodes))
        timing = {"seconds": time.perf_counter() - started}
        count = len(labeled) * operations_per_image(parameters.backbone, parameters.image_size, training=False)
        yield "files", against_peak(timing, count, choose_hardware(parameters.device, parameters.precision))
        probing = partial(cd.evaluate, features, episodes(PROBE_SHOT, n_episodes))
        yield "probes", against_peak({"seconds": seconds(probing)}, operations(probing), choose_hardware("cpu", "fp32"))
        return

    total = 0.0
    for n_shot in parameters.n_shots:
        few = episodes(n_shot, parameters.timed_episodes + 1)
        accuracies = usual.episode_accuracies(parameters.backbone, labeled, few, parameters.image_size, device)
        next(accuracies)  # warms up
        total += seconds(list, accuracies) * n_episodes / parameters.timed_episodes
    yield "files", {"seconds": total}
    some = episodes(PROBE_SHOT, min(n_episodes, 10 * parameters.timed_episodes))
    features = torch.rand(len(labeled), usual.PlainResNet(parameters.backbone).n_features, device=device)
    probes = map(usual.probe_accuracy, features[some.support], features[some.query])
    yield "probes", {"seconds": seconds(list, probes) * n_episodes / len(some)}


if __name__ == "__main__":
    request = json.load(sys.stdin)
    kinds = {"evaluation": evaluation, "t3s": episodic.t3s, "training": training}  # by rising use of memory
    if request["side"] == "ours":
        kinds["competitors"] = episodic.competitors
    timings: dict[str, dict[str, dict[str, float]]] = {kind: {} for kind in kinds}
    for kind, jobs in kinds.items():
        with tempfile.TemporaryDirectory() as os.environ["CDFSL_CACHE"]:
            for job, taken in jobs(request["side"] == "ours", Parameters(**request["parameters"])):
                timings[kind][job] = taken | {"gigabytes": peak_gigabytes()}
                report(f"Timed {job} ({request['side']}): {taken['seconds']:,.2f} s")
    print(json.dumps(timings))
