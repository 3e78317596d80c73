"""Building a method by its name, and storing a trained one."""

from pathlib import Path
from typing import Any

import torch

from cdfsl_lib import store
from cdfsl_lib.errors import InputError, unknown
from cdfsl_lib.models.backbones import Backbone
from cdfsl_lib.models.episodic import EPISODIC_METHODS, EpisodicMethod, Options


def method_class(name: str) -> type[EpisodicMethod]:
    if name not in EPISODIC_METHODS:
        raise unknown("episodic method", name, EPISODIC_METHODS)
    return EPISODIC_METHODS[name]


def options_for(name: str, settings: dict[str, Any]) -> Options:
    if "episodes" in settings and settings.get("budget"):
        raise InputError("episodes and budget both set the length of training. Give one of them.")
    if settings.get("metric_loss") and method_class(name).plain_share == 1:
        raise InputError(f"{name} trains on no episodes, so it has no views for metric_loss. Leave that out.")
    return method_class(name).Options(**settings)


def to_record(model: EpisodicMethod) -> store.Record:
    name = next(name for name, cls in EPISODIC_METHODS.items() if cls is type(model))
    values = {"method": name, "options": model.options.model_dump(mode="json"), "n_classes": model.n_classes}
    return store.Record(
        dict(model.state_dict()), values | {"history": model.history, "backbone": model.backbone.description}
    )


def from_record(record: store.Record) -> EpisodicMethod:
    values = record.values
    cls = method_class(values["method"])
    with torch.random.fork_rng(devices=[]):
        model = cls(
            Backbone.from_description(values["backbone"]), cls.Options(**values["options"]), values["n_classes"]
        )
    model.load_state_dict(record.tensors)
    model.history = values["history"]
    return model.eval()


def save_model(model: EpisodicMethod, path: str | Path) -> None:
    """Write a file that `load_model` opens."""
    store.write(Path(path).expanduser(), "models", to_record(model))


def load_model(path: str | Path) -> EpisodicMethod:
    return from_record(store.read(Path(path).expanduser(), "models"))
