"""Cross-domain few-shot classification: files → pixels → backbone → features → episodes → head → accuracy."""

from cdfsl_lib.classifier.model import FewShotClassifier
from cdfsl_lib.data.images import ImageSet
from cdfsl_lib.data.load import load_dataset
from cdfsl_lib.episodic_evaluation import encode
from cdfsl_lib.errors import InputError, MissingDataError, TrainingError
from cdfsl_lib.evaluation import embed, evaluate
from cdfsl_lib.metrics import (
    Score,
    domain_similarity,
    earth_movers_distance,
    few_shot_difficulty,
    gain,
    paired_difference,
)
from cdfsl_lib.models.backbones import Backbone, load_backbone
from cdfsl_lib.models.episodic.files import load_model, save_model
from cdfsl_lib.samplers import Episodes, sample_episodes
from cdfsl_lib.training.config import PretrainConfig
from cdfsl_lib.training.episodic.train import meta_train
from cdfsl_lib.training.pretrain import pretrain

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
