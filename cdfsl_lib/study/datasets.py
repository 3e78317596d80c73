"""The datasets of one notebook: which are here, their splits, and the columns of a label table as sets of their own."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from cdfsl_lib.data.images import ImageSet
from cdfsl_lib.data.load import label_columns, load_dataset
from cdfsl_lib.errors import InputError, MissingDataError
from cdfsl_lib.samplers import Episodes, SmallClassWarning, draw_criteria, sample_episodes, usable_classes
from cdfsl_lib.study.experiments import Experiment, Part
from cdfsl_lib.study.parameters import Parameters


@dataclass(frozen=True)
class Criterion:
    """One column of a label table, and the share of the task-agnostic test that it drew."""

    column: str
    n_way: int
    n_episodes: int


class Datasets:
    def __init__(self, parameters: Parameters, may_download: bool = True) -> None:
        self.parameters, self.may_download = parameters, may_download
        self.missing: dict[str, str] = {}  # dataset → how to get it
        self.criteria: dict[str, Criterion] = {}
        self.loaded: dict[str, ImageSet] = {}
        self._splits: dict[Part, tuple[ImageSet, ImageSet]] = {}

    def has(self, name: str) -> bool:
        if name not in self.loaded and name not in self.missing:
            try:
                self.loaded[name] = load_dataset(name, partial=self.parameters.partial, download=self.may_download)
            except MissingDataError as error:
                self.missing[name] = str(error)
        return name in self.loaded

    def dataset(self, name: str) -> ImageSet:
        if not self.has(name):
            raise MissingDataError(self.missing[name])
        return self.loaded[name]

    def absent(self, names: Iterable[str]) -> list[str]:
        return [name for name in dict.fromkeys(names) if not self.has(name)]

    def images(self, part: Part, labeled: bool = False) -> ImageSet:
        if part.split is None:
            return self.dataset(part.name)
        if part not in self._splits:
            self._splits[part] = self.dataset(part.name).split(*part.split)
        return self._splits[part][labeled]

    def labeled(self, experiment: Experiment) -> ImageSet:
        return self.images(experiment.target_part, labeled=True)

    def n_query(self, target: str) -> int:
        return min(self.parameters.n_query, self.parameters.fewer_queries.get(target, self.parameters.n_query))

    def episode_shape(self, experiment: Experiment) -> tuple[int, int, int, int]:
        """Way, shot, queries and episodes."""
        counts = self.criteria.get(experiment.target, self.parameters)
        return counts.n_way, experiment.n_shot, self.n_query(experiment.target), counts.n_episodes

    def episodes(self, experiment: Experiment) -> Episodes:
        with warnings.catch_warnings(action="ignore", category=SmallClassWarning):  # the tables name them
            return sample_episodes(self.labeled(experiment).labels, *self.episode_shape(experiment))

    def left_out(self, experiment: Experiment) -> dict[str, int]:
        """The classes that are too small for this experiment's episodes. Raises if too few remain."""
        try:
            return usable_classes(self.labeled(experiment).labels, *self.episode_shape(experiment)[:3])[1]
        except InputError as error:
            raise InputError(f"{self.dataset(experiment.target).name}: {error}") from None

    def add_criteria(self, target: str) -> list[str]:
        """A target for each column of the label table that can fill an episode. With the set missing, only its name."""
        parameters, table = self.parameters, self.parameters.labels or None
        try:
            columns = parameters.criteria or label_columns(target, table)
            with warnings.catch_warnings(action="ignore"):  # a blank cell leaves the image out of that column only
                sets = {
                    name: load_dataset(target, labels=table, label_column=name, partial=parameters.partial)
                    for name in columns
                }
        except MissingDataError as error:
            self.missing[target] = str(error)
            return [target]
        needed = parameters.n_shot + self.n_query(target)
        ways = {name: int((np.bincount(images.labels) >= needed).sum()) for name, images in sets.items()}
        usable = [name for name in columns if ways[name] >= 2]
        if not usable or (parameters.criteria and usable != columns):
            lacking = ", ".join(name for name in columns if name not in usable)
            raise InputError(
                f"A criterion needs two classes of {needed} images, and these columns have none or one: {lacking}. "
                "Lower n_shot or n_query, or choose other criteria."
            )
        counts = draw_criteria(usable, parameters.n_episodes)
        if min(counts.values()) < 2:
            raise InputError(
                f"{parameters.n_episodes} episodes are too few for {len(usable)} criteria. Raise n_episodes."
            )
        for name, count in counts.items():
            self.loaded[f"{target}: {name}"] = sets[name]
            self.criteria[f"{target}: {name}"] = Criterion(name, min(parameters.n_way, ways[name]), count)
        return [f"{target}: {name}" for name in usable]
