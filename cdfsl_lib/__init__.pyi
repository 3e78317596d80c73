from .classifier.model import FewShotClassifier
from .data.images import ImageSet
from .data.load import load_dataset
from .episodic_evaluation import encode
from .errors import InputError, MissingDataError, TrainingError
from .evaluation import embed, evaluate
from .metrics import (
    Score,
    domain_similarity,
    earth_movers_distance,
    few_shot_difficulty,
    gain,
    paired_difference,
)
from .models.backbones import Backbone, load_backbone
from .models.episodic.files import load_model, save_model
from .samplers import Episodes, sample_episodes
from .training.config import PretrainConfig
from .training.episodic.train import meta_train
from .training.pretrain import pretrain

__all__ = [
    "Backbone",
    "Episodes",
    "FewShotClassifier",
    "ImageSet",
    "InputError",
    "MissingDataError",
    "PretrainConfig",
    "Score",
    "TrainingError",
    "domain_similarity",
    "earth_movers_distance",
    "embed",
    "encode",
    "evaluate",
    "few_shot_difficulty",
    "gain",
    "load_backbone",
    "load_dataset",
    "load_model",
    "meta_train",
    "paired_difference",
    "pretrain",
    "sample_episodes",
    "save_model",
]
