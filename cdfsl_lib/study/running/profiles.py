"""Profiles and command-line overrides, checked against what the notebooks declare."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from cdfsl_lib.errors import InputError, unknown
from cdfsl_lib.locations import project_root, shown
from cdfsl_lib.study.parameters import Parameters, as_type, check_own_parameter, parse_parameters
from cdfsl_lib.study.running.executors import Execution
from cdfsl_lib.study.running.notebooks import Notebook


@dataclass(frozen=True)
class Profile:
    """Values for every notebook that declares them, and sections, under notebooks' names, for one notebook each."""

    name: str
    shared: dict[str, Any]
    sections: dict[str, dict[str, Any]]

    def values_for(self, notebook: Notebook) -> dict[str, Any]:
        values = self.shared | self.sections.get(notebook.name, {}) | {"profile": self.name}
        return checked(notebook, values)


def load_profile(name_or_path: str, notebooks: Sequence[Notebook]) -> Profile:
    named = {path.stem: path for path in (project_root() / "params").glob("*.y*ml")}
    path = named.get(name_or_path, Path(name_or_path))
    if not path.is_file():
        raise InputError(f"{unknown('profile', name_or_path, named)} Or give the path of a YAML file.")
    try:
        content = yaml.safe_load(path.read_bytes()) or {}
    except yaml.YAMLError as error:
        raise InputError(f"{shown(path)} is not valid YAML. Correct it here:\n{error}") from None
    if not isinstance(content, dict):
        raise InputError(f"{shown(path)} should hold lines such as `n_episodes: 100`.")

    by_name = {notebook.name: notebook for notebook in notebooks}
    declared = _declared(notebooks)
    for name in content.keys() - declared - by_name.keys():
        raise InputError(f"{shown(path)}: {unknown('parameter', name, declared | by_name.keys())}")
    sections = {name: content[name] or {} for name in content.keys() & by_name.keys()}
    for name, section in sections.items():
        if not isinstance(section, dict):
            raise InputError(f"{shown(path)}: indent the parameters of {name} on the lines below its name.")
        for stray in section.keys() - by_name[name].defaults.keys():
            raise InputError(f"{shown(path)}, under {name}: {unknown('parameter', stray, by_name[name].defaults)}")
    return Profile(path.stem, {name: content[name] for name in content.keys() - sections.keys()}, sections)


def check_declared(overrides: Mapping[str, Any], notebooks: Sequence[Notebook]) -> None:
    for name in overrides.keys() - _declared(notebooks):
        raise unknown("parameter", name, _declared(notebooks))


def _declared(notebooks: Sequence[Notebook]) -> set[str]:
    return {name for notebook in notebooks for name in notebook.defaults} | Execution.model_fields.keys()


def execution_of(values: Mapping[str, Any]) -> Execution:
    fields = Execution.model_fields
    typed = {name: as_type(values[name], fields[name].annotation) for name in fields if name in values}
    return Execution(**{name: value for name, value in typed.items() if value is not None})


def checked(notebook: Notebook, values: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `values` that the notebook declares, in their proper types."""
    own = {name: values[name] for name in notebook.defaults if name in values}
    parsed = parse_parameters(own)
    return {
        name: getattr(parsed, name)
        if name in Parameters.model_fields
        else check_own_parameter(name, value, notebook.defaults[name])
        for name, value in own.items()
    }
