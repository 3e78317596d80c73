"""What a notebook will compute, what is cached, and what is missing. Making a plan trains nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from cdfsl_lib.errors import InputError
from cdfsl_lib.models.backbones import check_backbone_name
from cdfsl_lib.study.experiments import Experiment, Model
from cdfsl_lib.study.results import obstacle
from cdfsl_lib.study.workshop import Workshop


@dataclass
class Plan:
    workshop: Workshop
    experiments: Sequence[Experiment]
    other_datasets: Sequence[str] = ()
    other_work: Sequence[str] = ()

    @cached_property
    def obstacles(self) -> dict[Experiment, str]:
        return {experiment: obstacle(experiment, self.workshop) for experiment in self.experiments}

    @property
    def runnable(self) -> list[Experiment]:
        return [experiment for experiment, reason in self.obstacles.items() if not reason]

    def runs(self, experiments: Sequence[Experiment]) -> set[Model]:
        """The distinct stages of training behind these experiments."""
        return {stage for experiment in experiments for stage in self.workshop.model(experiment).lineage}

    def check(self) -> None:
        """Refuse what is a mistake and not just missing data."""
        workshop = self.workshop
        for model in {workshop.model(experiment) for experiment in self.experiments if experiment.scheme != "ours"}:
            check_backbone_name(model.backbone, model.pretrained)
        workshop.hardware  # noqa: B018 (choosing it checks the device)
        workshop.absent(self.other_datasets)
        main = [
            each
            for each in self._with_data
            if each.target in (*workshop.parameters.targets, workshop.parameters.target)
        ]
        if main and all(self.obstacles[each] for each in main):
            raise InputError(self.obstacles[main[0]])

    @property
    def _with_data(self) -> list[Experiment]:
        return [each for each in self.experiments if not self.workshop.absent(self.workshop.datasets_of(each))]

    @property
    def misfits(self) -> list[str]:
        """Why experiments cannot run although their data is here."""
        return list(dict.fromkeys(filter(None, map(self.obstacles.get, self._with_data))))

    def __str__(self) -> str:
        parts = list(self.other_work)
        if self.experiments:
            runnable, workshop = self.runnable, self.workshop
            n_trained = sum(map(workshop.is_trained, self.runs(runnable)))
            n_scored = sum(workshop.score_entry(experiment).path.exists() for experiment in runnable)
            parts.insert(0, f"{len(self.runs(self.experiments)):,} training runs ({n_trained:,} cached)")
            parts.insert(1, f"{len(self.obstacles):,} accuracies ({n_scored:,} cached)")
            if n_blocked := len(self.obstacles) - len(runnable):
                parts.append(f"{n_blocked:,} of the accuracies cannot be measured")
        return ", ".join(parts) or "nothing to train"
