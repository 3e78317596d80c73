"""The type and limits of every notebook parameter. Their values are in the notebooks and in `params/`."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal, get_origin

import yaml
from pydantic import ConfigDict, Field, NonNegativeInt, PositiveInt, field_validator

from cdfsl_lib.data.augment import AUGMENTATIONS
from cdfsl_lib.errors import InputError, unknown
from cdfsl_lib.models.backbones import MAX_IMAGE_SIZE, MIN_IMAGE_SIZE
from cdfsl_lib.models.heads import HEADS
from cdfsl_lib.samplers import MAX_EPISODES
from cdfsl_lib.training.config import BatchSize, Share
from cdfsl_lib.validation import Settings

ImageSize = Annotated[int, Field(ge=MIN_IMAGE_SIZE, le=MAX_IMAGE_SIZE)]
NAMES = (list[str], dict[str, str])
Shots = Annotated[list[PositiveInt], Field(min_length=1)]


class Parameters(Settings):
    """docs/parameters.md describes each field. A default applies where a notebook does not declare the name."""

    model_config = ConfigDict(strict=True)

    profile: Annotated[str, Field(pattern=r"^\w[\w .-]*$")] = "demo"
    # Data
    sources: dict[str, str] = Field(default={})
    targets: list[str] = Field(default=[])
    target: str = ""
    partial: bool = False
    # Episodes
    n_way: Annotated[int, Field(ge=2)] = 5
    n_shot: PositiveInt = 5
    n_shots: Shots = Field(default=[1, 5])
    n_query: PositiveInt = 15
    fewer_queries: dict[str, PositiveInt] = Field(default={})
    n_episodes: Annotated[int, Field(ge=2, le=MAX_EPISODES)] = 600
    head: str = "linear"
    # Pre-training
    image_size: ImageSize = 224
    public_image_size: ImageSize = 224
    epochs: PositiveInt | None = None
    budget: Annotated[int, Field(ge=2)] | None = None
    batch_size: BatchSize | None = None
    overrides: dict[str, dict[str, Any]] = Field(default={})
    seeds: Annotated[list[NonNegativeInt], Field(min_length=1)] = Field(default=[0])
    device: str = "auto"
    precision: Literal["auto", "bf16", "fp16", "fp32"] = "auto"
    # Which experiments
    methods: list[str] = Field(default=[])
    other_methods: list[str] = Field(default=[])
    distillation_methods: list[str] = Field(default=[])
    augmentations: list[str] = Field(default=["strong"], min_length=1)
    focus_targets: list[str] = Field(default=[])
    public_backbones: list[str] = Field(default=[])
    larger_backbones: dict[str, str] = Field(default={})
    many_shots: list[PositiveInt] = Field(default=[])
    unlabeled_ratios: list[Annotated[float, Field(gt=0, lt=1)]] = Field(default=[])
    extractors: list[str] = Field(default=[])
    similarity_images: PositiveInt | None = None
    difficulty_shots: Shots = Field(default=[5])
    split_seeds: Annotated[list[NonNegativeInt], Field(min_length=1)] = Field(default=[1])
    gammas: list[Share] = Field(default=[])
    gamma_sources: dict[str, str] = Field(default={})
    source_batch_sizes: list[BatchSize] = Field(default=[])
    source_batch_targets: list[str] = Field(default=[])
    schedules: list[Literal["extended", "repeated"]] = Field(default=[])
    same_domain: dict[str, str] = Field(default={})
    # Episodic methods
    source: str = ""
    validation: str = ""
    source_test: str = ""
    trunk: dict[str, Any] = Field(default={})
    episodic: dict[str, dict[str, Any]] = Field(default={})
    competitors: list[str] = Field(default=[])
    readings: list[dict[str, Any]] = Field(default=[])
    episode: NonNegativeInt = 0
    labels: str = ""
    criteria: list[str] = Field(default=[])
    # Our recipe
    recipes: list[dict[str, Any]] = Field(default=[])
    labelled: str = ""
    label_column: str = ""
    path_column: str = ""
    unlabeled: str = ""
    predict: str = ""
    minutes: Annotated[float, Field(ge=0)] = 2.0
    # Benchmarks
    backbone: str = "resnet18"
    pretrained: bool = False
    timed_methods: list[str] = Field(default=[])
    timed_steps: PositiveInt = 3
    timed_episodes: PositiveInt = 8
    small_sizes: list[ImageSize] = Field(default=[])
    episodic_backbone: str = "resnet10"
    episodic_size: ImageSize = 84
    competitor_size: ImageSize = 64
    remeasure: bool = False

    @field_validator("head")
    @classmethod
    def _known_head(cls, head: str) -> str:
        if head not in HEADS:
            raise unknown("head", head, HEADS)
        return head

    @field_validator("augmentations")
    @classmethod
    def _known_augmentations(cls, names: list[str]) -> list[str]:
        for name in set(names) - AUGMENTATIONS.keys():
            raise unknown("augmentation", name, AUGMENTATIONS)
        return names


def parse_parameters(values: Mapping[str, Any]) -> Parameters:
    """Check the values that are parameters. Text from a command line is read as the type that the name has."""
    fields = Parameters.model_fields
    return Parameters(**{name: as_type(values[name], fields[name].annotation) for name in fields if name in values})


def as_type(value: Any, annotation: Any) -> Any:
    """Read "false" as False, "1,5" as [1, 5] and 5 as [5], where the type asks for it. Checking comes later."""
    wants_list = list in (annotation, get_origin(annotation))
    if isinstance(value, str) and annotation is not str:
        bare = wants_list and not value.lstrip().startswith("[")
        with suppress(yaml.YAMLError):  # the text stays, and is refused with the parameter's name
            loader = yaml.BaseLoader if annotation in NAMES else yaml.SafeLoader  # a folder may be called 2024
            value = None if value.lower() == "none" else yaml.load(f"[{value}]" if bare else value, loader)
    if wants_list and not isinstance(value, list):
        return [] if value is None else list(value) if isinstance(value, tuple | range) else [value]
    return value


def check_own_parameter(name: str, value: Any, default: Any) -> Any:
    """A parameter that a user added to a notebook has the type of its default."""
    value = as_type(value, type(default))
    if default is not None and type(value) is not type(default) and (type(value), type(default)) != (int, float):
        raise InputError(f"{name} cannot be {value!r}: it should be of the same type as its default, {default!r}.")
    return value
