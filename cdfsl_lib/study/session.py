"""What a notebook holds in its hand: checked parameters, a way to list and measure experiments, and a place to save."""

import re
from collections.abc import Iterable, Mapping, MutableMapping
from dataclasses import fields
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from cdfsl_lib.errors import MissingDataError, unknown
from cdfsl_lib.locations import project_root
from cdfsl_lib.models.backbones import check_backbone_name, fetch_weights
from cdfsl_lib.models.pretraining import Recipe
from cdfsl_lib.study import plots
from cdfsl_lib.study.display import Table
from cdfsl_lib.study.experiments import SOURCE_EXTRACTOR, Experiment
from cdfsl_lib.study.parameters import Parameters, parse_parameters
from cdfsl_lib.study.plan import Plan
from cdfsl_lib.study.provenance import write_record
from cdfsl_lib.study.results import COLUMNS, replace_rows, result_row
from cdfsl_lib.study.stages import check_overrides
from cdfsl_lib.study.workshop import Workshop

LISTING_ONLY = "__listing_only__"  # in the namespace when the runner only lists the work


class Study:
    def __init__(self, notebook: str, namespace: MutableMapping[str, Any]) -> None:
        """Check the parameters in `namespace`, and write them back in their proper types ("false" becomes False)."""
        self.notebook = notebook
        self.parameters = parse_parameters(namespace)
        check_overrides(self.parameters)
        namespace.update(
            {name: getattr(self.parameters, name) for name in Parameters.model_fields if name in namespace}
        )
        self.workshop = Workshop(self.parameters, may_download=not namespace.get(LISTING_ONLY))
        self.experiments: dict[Experiment, None] = {}  # an ordered set
        self.other_datasets: list[str] = []
        self.other_work: list[str] = []
        self.lacks = ""  # a dataset without which the notebook cannot run
        self._rows: dict[Experiment, dict[str, Any]] = {}
        self._recorded = False
        self._checked: set[Experiment] = set()
        plots.use_style()

    @property
    def folder(self) -> Path:
        return project_root() / "outputs" / self.parameters.profile

    def grid(
        self, scheme: str | list[str], sources: Mapping[str, str] | None = None, **choices: Any
    ) -> list[Experiment]:
        """Every combination of the choices, each a value or a list for a field of `Experiment`. Nothing runs yet.

        `sources` maps each source to its backbone. It, `target`, `n_shot` and `seed` default to the parameters.
        """
        names = {field.name for field in fields(Experiment)} - {"source", "backbone"}
        for name in choices.keys() - names:
            raise unknown("choice", name, names)
        parameters = self.parameters
        defaults = {"target": parameters.targets, "seed": parameters.seeds, "n_shot": parameters.n_shots}
        # Shots vary fastest, so that neighbours share their features.
        ordered = {"scheme": scheme, **choices} | {name: choices.get(name, value) for name, value in defaults.items()}
        ordered["n_shot"] = ordered.pop("n_shot")
        options = {name: value if isinstance(value, list) else [value] for name, value in ordered.items()}
        if sizes := options.get("source_batch_size"):  # the usual size is the experiment without the option
            usual = parameters.batch_size or Recipe.batch_size
            options["source_batch_size"] = [None if size == usual else size for size in sizes]
        experiments = dict.fromkeys(
            Experiment(source=source, backbone=backbone, **dict(zip(ordered, values, strict=True))).normalised()
            for source, backbone in (parameters.sources if sources is None else sources).items()
            for values in product(*options.values())
        )
        self.experiments |= experiments
        return list(experiments)

    def uses(self, datasets: Iterable[str], work: str, extractors: Iterable[str] = ()) -> None:
        """Add work that is not an experiment to the plan."""
        for name in set(extractors) - {SOURCE_EXTRACTOR}:
            check_backbone_name(name, pretrained=True)
        self.other_datasets += datasets
        self.other_work.append(work)

    def requires(self, target: str, n_shot: int, work: str) -> None:
        """For a notebook that is all about one target: the runner skips it if that is missing."""
        self.uses([target], work)
        if self.workshop.has(target):
            self.workshop.left_out(Experiment("untrained", target, "", n_shot))  # refuses episodes that do not fit
        else:
            self.lacks = target

    def requires_data_of(self, experiments: Iterable[Experiment]) -> None:
        """For a notebook that can show nothing without these: the runner skips it if their data is missing."""
        names = (name for experiment in experiments for name in self.workshop.datasets_of(experiment))
        self.lacks = " and ".join(self.workshop.absent(names))

    def requires_weights(self, backbones: Iterable[str]) -> None:
        """Download public backbones now. Offline, the runner skips the notebook."""
        try:
            for name in backbones if self.workshop.may_download else ():
                fetch_weights(name)
        except MissingDataError as error:
            self.lacks = "public weights"
            self.workshop.missing[self.lacks] = str(error)

    def episodic(self, method: str | list[str], **choices: Any) -> list[Experiment]:
        """The `grid` of episodic methods, trained on the parameter `source` from one `backbone`."""
        return self.grid("episodic", {self.parameters.source: self.parameters.backbone}, method=method, **choices)

    def plan(self) -> Plan:
        return Plan(self.workshop, list(self.experiments), self.other_datasets, self.other_work)

    def available(self, names: Iterable[str]) -> list[str]:
        return [name for name in dict.fromkeys(names) if self.workshop.has(name)]

    def measure(self, experiments: Iterable[Experiment]) -> pd.DataFrame:
        """One row for each experiment, training whatever is not cached."""
        wanted = list(dict.fromkeys(experiments))
        if not self._checked.issuperset(everything := [*self.experiments, *wanted]):
            Plan(self.workshop, everything).check()
            self._checked.update(everything)
        for experiment in wanted:
            if experiment not in self._rows:
                self._rows[experiment] = {"notebook": self.notebook} | result_row(experiment, self.workshop)
        return self._frame(wanted)

    def save_results(self) -> None:
        """Replace this notebook's rows in `results.csv`. It comes last, so that a run that stops early loses none."""
        self._record()
        replace_rows(self.folder / "results.csv", self.notebook, self._frame(self._rows))

    def _record(self) -> None:
        write_record(self.folder / "runs" / f"{self.notebook}.json", self.workshop)
        self._recorded = True

    def _frame(self, experiments: Iterable[Experiment]) -> pd.DataFrame:
        frame = pd.DataFrame([self._rows[experiment] for experiment in experiments], columns=COLUMNS)
        return frame.astype(dict.fromkeys(["accuracy", "ci95", "published", "published_ci95", "epochs"], float))

    def save(self, item: Any, name: str) -> Any:
        """Save a table as CSV and LaTeX, or a figure as PNG and PDF, and return it for the notebook to show."""
        stem = re.sub(r"\W", "_", f"{self.notebook.partition('_')[0]}_{name}").lower()
        if not self._recorded:
            self._record()
        if isinstance(item, Table):
            item.save(self.folder / "tables" / stem)
        elif isinstance(item, Figure):
            plots.save_figure(item, self.folder / "figures" / stem)
        return item
