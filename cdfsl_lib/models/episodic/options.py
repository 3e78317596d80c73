"""The settings that every episodic method has. A method's own `Options` add to them and change their defaults."""

from typing import Annotated, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from cdfsl_lib.data.augment import AUGMENTATIONS
from cdfsl_lib.errors import unknown
from cdfsl_lib.validation import Settings

N_STAGES = 5  # a ResNet's stem and its four stages


class Options(Settings):
    """docs/episodic.md describes each. The defaults are the common recipe of Chen et al. 2019 and Tseng et al. 2020."""

    # Episodes
    n_way: Annotated[int, Field(ge=2)] = 5
    n_shots: Annotated[tuple[PositiveInt, ...], Field(min_length=1)] = (1, 5)  # steps take turns
    n_query: PositiveInt = 16
    image_size: int = 224
    augmentation: str = "startup"
    # Length
    episodes: PositiveInt = 40_000
    budget: PositiveInt | None = None  # image passes through the trunk, in place of episodes: equal compute
    warm_up: NonNegativeInt = 0  # episodes before those, on cached maps of the frozen trunk
    episodes_per_step: PositiveInt = 1
    # Adam
    learning_rate: PositiveFloat = 1e-3
    trunk_rate: NonNegativeFloat = 1e-3  # 0 freezes the trunk
    halvings: NonNegativeInt = 0
    frozen_statistics: bool = False  # of the trunk's batch normalisation
    # Model selection
    validations: PositiveInt = 10
    validation_episodes: PositiveInt = 100
    seed: NonNegativeInt = 0
    # Task-level self-supervision
    metric_loss: bool = False
    permute: bool = False
    relation_temperature: PositiveFloat = 1.0
    relative_distances: bool = True

    @model_validator(mode="after")
    def _check_augmentation(self) -> Self:
        if self.augmentation not in AUGMENTATIONS:
            raise unknown("augmentation", self.augmentation, AUGMENTATIONS)
        return self

    @property
    def n_views(self) -> int:
        return 2 if self.metric_loss else 1

    @property
    def transductive(self) -> bool:
        """Whether the prediction for one query depends on the others."""
        return False


class NormalisedOptions(Options):
    """For methods whose authors normalise with the statistics of the test episode, which makes them transductive."""

    batch_statistics: bool = False

    @property
    def transductive(self) -> bool:
        return self.batch_statistics
