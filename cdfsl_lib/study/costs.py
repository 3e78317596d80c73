"""What a plan would take on this machine: time, from a few steps of each backbone, and disk."""

import time
from dataclasses import dataclass, field
from functools import cache

import torch

from cdfsl_lib.data.catalog import CATALOG
from cdfsl_lib.data.pixels import MAX_CACHED_BYTES
from cdfsl_lib.evaluation import batch_for
from cdfsl_lib.hardware import Hardware
from cdfsl_lib.models.backbones import Backbone, load_backbone
from cdfsl_lib.models.episodic.files import method_class
from cdfsl_lib.study.experiments import EpisodicStage, Model, Part
from cdfsl_lib.study.plan import Plan
from cdfsl_lib.study.workshop import Workshop
from cdfsl_lib.training.episodic.batches import Course
from cdfsl_lib.training.pretrain import OVERSAMPLING

FORWARD_SHARE = 1 / 3  # of a pass with gradients
STAND_IN_SIZE = 5000  # images, for a missing set whose size the catalog does not know

_network = cache(load_backbone)


@cache
def seconds_per_pass(name: str, image_size: int, hardware: Hardware) -> float:
    """Of one image through a backbone and back."""
    backbone: Backbone = _network(name).copy_to(hardware.device, hardware.precision).train()
    n_images = max(2, min(128, batch_for(image_size, hardware.device) // 2))
    images, times = torch.rand(n_images, 3, image_size, image_size, device=hardware.device), []
    with hardware.training():
        for _ in range(3):
            started = time.perf_counter()
            backbone(images).mean().backward()
            if hardware.device.type != "cpu":
                torch.accelerator.synchronize()
            times.append(time.perf_counter() - started)
    return min(times) / n_images


def n_images(workshop: Workshop, part: Part | None, labeled: bool = False) -> int:
    """A missing set counts as the catalog lists it."""
    if part is None:
        return 0
    if workshop.has(part.name):
        return len(workshop.images(part, labeled))
    share = 1 if part.split is None else 1 - part.split[0] if labeled else part.split[0]
    return int(share * (getattr(CATALOG.get(part.name), "n_images", None) or STAND_IN_SIZE))


def n_passes(workshop: Workshop, run: Model) -> float:
    config, *parts = run.stages[-1]
    if isinstance(config, EpisodicStage):
        course = Course(method_class(config.method), config.options)
        return (course.n_steps - course.n_cached) * course.passes_per_step
    counts = [n_images(workshop, part) for part in parts]
    return config.n_steps(*counts) * config.passes_per_step(*counts)


@dataclass
class Costs:
    """Of what is not cached, as if all the data were here. What several plans share counts once."""

    training: dict[Model, float | None] = field(default_factory=dict)  # seconds, or None if it is cached
    embedding: dict[object, float] = field(default_factory=dict)
    disk: dict[object, float] = field(default_factory=dict)  # bytes

    def add(self, plan: Plan) -> None:
        workshop = plan.workshop
        for experiment in plan.experiments:
            model, part = workshop.model(experiment), experiment.target_part
            for run in model.lineage:
                if run not in self.training:
                    self._add_run(workshop, run)
            scored = not plan.obstacles[experiment] and workshop.score_entry(experiment).path.exists()
            if not scored and experiment.scheme != "ours":
                count, rate = n_images(workshop, part, labeled=True), self._rate(workshop, model)
                self.embedding[model, part] = FORWARD_SHARE * count * rate
                self.disk[model, part] = 4 * count * _network(model.backbone).n_features * (not model.is_episodic)
                self._add_pixels((part, "labeled"), count, model.image_size * (2 if model.is_episodic else 1))

    def _add_run(self, workshop: Workshop, run: Model) -> None:
        if not workshop.absent(run.datasets) and workshop.is_trained(run):
            self.training[run] = None
            return
        self.training[run] = n_passes(workshop, run) * self._rate(workshop, run)
        self.disk[run] = sum(weights.nbytes for weights in _network(run.backbone).parameters())
        for part in filter(None, run.stages[-1][1:]):
            self._add_pixels(part, n_images(workshop, part), OVERSAMPLING * run.image_size)

    def _add_pixels(self, what: object, count: int, side: int) -> None:
        self.disk[what, side] = min(3 * count * side**2, MAX_CACHED_BYTES)

    @staticmethod
    def _rate(workshop: Workshop, model: Model) -> float:
        return seconds_per_pass(model.backbone, model.image_size, workshop.hardware)

    @property
    def seconds(self) -> float:
        return sum(filter(None, self.training.values())) + sum(self.embedding.values())


def duration(seconds: float) -> str:
    for unit, length in [("days", 86400), ("hours", 3600), ("minutes", 60)]:
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{max(1, seconds):.0f} s"
