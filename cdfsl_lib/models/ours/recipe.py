"""Which public backbones the recipe reads, at which layers, and which of its steps are on."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field, field_validator

from cdfsl_lib.errors import unknown
from cdfsl_lib.validation import Settings

VERSION = 1  # raise it when the adaptation changes
DECODED_SIDE = 128


@dataclass(frozen=True)
class Extractor:
    """A frozen network. It gives its last layer, which knows objects, and a middle one, which knows textures."""

    title: str
    backbone: str
    image_size: int
    middle: int  # the index of a transformer's block or of a ResNet's stage
    widths: tuple[int, int]  # of the last layer and of the middle one
    last_weights: tuple[float, float]  # of the last layer: in the mix for objects, and in the mix for textures
    class_token: bool = False  # whether the middle layer is read there, or as the mean over the image
    most_trimmed: float = 0.0  # the share of the long side that is cut off, at most, to come nearer to a square


EXTRACTORS = {
    "dinov2": Extractor("DINOv2-B", "vit_base_patch14_dinov2.lvd142m", 84, 8, (768, 768), (1.0, 0.0), False, 1 / 3),
    "dino": Extractor("DINO-S", "vit_small_patch16_224.dino", 96, 8, (384, 384), (0.15, 1.0), class_token=True),
    "resnet18": Extractor("ResNet18", "resnet18", 128, 3, (512, 256), (0.05, 0.5)),
}


@dataclass(frozen=True)
class Block:
    """Some neighbouring columns of the features: one layer of one extractor."""

    width: int
    for_objects: float
    for_textures: float


class Recipe(Settings):
    extractors: Annotated[tuple[str | Extractor, ...], Field(min_length=1)] = tuple(EXTRACTORS)
    middle_layers: bool = True
    whiten: bool = True  # without it the pool is not used at all
    choose_layers: bool = True
    diffuse: bool = True

    @field_validator("extractors")
    @classmethod
    def _known(cls, names: tuple[str | Extractor, ...]) -> tuple[str | Extractor, ...]:
        for name in {name for name in names if isinstance(name, str)} - EXTRACTORS.keys():
            raise unknown("extractor", name, EXTRACTORS)
        return names

    @property
    def networks(self) -> list[Extractor]:
        return [EXTRACTORS[each] if isinstance(each, str) else each for each in self.extractors]

    @property
    def identity(self) -> list[object]:
        return [VERSION, self.model_dump(), repr(self.networks)]

    @property
    def blocks(self) -> list[Block]:
        blocks = []
        for extractor in self.networks:
            blocks.append(Block(extractor.widths[0], *extractor.last_weights))
            blocks += [Block(extractor.widths[1], 0.0, 1.0)] * self.middle_layers
        return blocks

    @property
    def widths(self) -> list[int]:
        return [block.width for block in self.blocks]

    @property
    def decoded_side(self) -> int:
        """Files are reduced to this once, and each extractor resizes that to its own square."""
        return max(DECODED_SIDE, *(each.image_size for each in self.networks))
