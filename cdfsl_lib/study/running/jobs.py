"""The notebooks' work as independent jobs. They fill the cache, in which the notebooks then find everything."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from cdfsl_lib.study.experiments import Experiment, Model
from cdfsl_lib.study.running.notebooks import Notebook
from cdfsl_lib.study.session import Study

Values = Mapping[str, Any]


@dataclass
class Job:
    """Trains one stage of one model and scores it. Run again after a kill, it goes on from the checkpoint."""

    title: str
    n_stages: int
    # Each notebook that needs the model, with its parameters and the experiments that the model is a stage of.
    needs: dict[Notebook, tuple[Values, list[Experiment]]] = field(default_factory=dict)

    def __call__(self) -> None:
        for notebook, (values, experiments) in self.needs.items():
            # Its plan cells register the user's own methods and label tables, so the job runs them too.
            if study := notebook.study(values):
                for experiment in experiments:
                    model = study.workshop.model(experiment)
                    if len(model.stages) == self.n_stages:
                        study.workshop.score(experiment)
                    if self.n_stages:
                        study.workshop.history(model.lineage[self.n_stages - 1])


def waves(values: Mapping[Notebook, Values]) -> list[list[Job]]:
    """The jobs that are not cached. Those of a wave need nothing but the waves before it."""
    jobs: dict[Model, Job] = {}
    for notebook, own in values.items():
        if study := notebook.study(own):
            for experiment in study.plan().runnable:
                for stage in _unfinished(study, experiment):
                    job = jobs.setdefault(stage, Job(str(stage), len(stage.stages)))
                    job.needs.setdefault(notebook, (own, []))[1].append(experiment)
    depths = sorted({max(1, job.n_stages) for job in jobs.values()})
    return [[job for job in jobs.values() if max(1, job.n_stages) == depth] for depth in depths]


def _unfinished(study: Study, experiment: Experiment) -> list[Model]:
    workshop, model = study.workshop, study.workshop.model(experiment)
    stages = [stage for stage in model.lineage if not workshop.is_trained(stage)]
    return stages if model in stages or workshop.score_entry(experiment).path.exists() else [*stages, model]
