"""From an experiment and the parameters to the stages of training that it needs."""

from typing import Any

from cdfsl_lib.data.catalog import CATALOG
from cdfsl_lib.errors import InputError, unknown
from cdfsl_lib.models.episodic import EPISODIC_METHODS, Options
from cdfsl_lib.models.episodic.files import method_class, options_for
from cdfsl_lib.models.pretraining import DISTILLATION_METHODS, SSL_METHODS
from cdfsl_lib.study.experiments import PUBLIC_SOURCE, EpisodicStage, Experiment, Model, Part
from cdfsl_lib.study.parameters import Parameters
from cdfsl_lib.training.config import PretrainConfig

# T3S's Baseline, which is that of Chen et al. 2019 in batches of 32.
TRUNK = {"optimizer": "adam", "learning_rate": 1e-3, "milestones": (), "batch_size": 32, "augmentation": "startup"}
TRUNK_EPOCHS = 400


def model_of(experiment: Experiment, parameters: Parameters) -> Model:
    if experiment.scheme == "ours":
        return Model(experiment.backbone, True, 0, max(each.image_size for each in experiment.recipe.networks))
    if experiment.scheme == "episodic":
        return _episodic_model(experiment, parameters)
    steps = [] if experiment.scheme == "untrained" else experiment.scheme.split("->")
    pretrained = steps[:1] == ["sl"] and experiment.source == PUBLIC_SOURCE
    unlabeled = experiment.target_part
    stages = []
    for step in steps[pretrained:]:
        config = _config(step, experiment, parameters)
        source = unlabeled if step == "target_sl" else Part(experiment.source)
        stages.append((config, source if config.uses_source else None, unlabeled if config.uses_target else None))
    size = stages[-1][0].image_size if stages else parameters.image_size
    if experiment.is_public:
        size = parameters.public_image_size
    return Model(experiment.backbone, pretrained, 0 if pretrained else experiment.seed, size, tuple(stages))


def _config(step: str, experiment: Experiment, parameters: Parameters) -> PretrainConfig:
    supervised = step in ("sl", "target_sl")
    settings: dict[str, Any] = {
        "scheme": "sl" if supervised else step,
        "image_size": parameters.image_size,
        "batch_size": parameters.batch_size,
        "augmentation": experiment.augmentation,
        "seed": experiment.seed,
        "budget": parameters.budget,
    }
    if not supervised:
        settings["method"] = experiment.method
    if (experiment.scheme, step) == ("msl->ssl", "ssl"):
        settings["optimizer"] = "sgd"  # Appendix M.1: BYOL keeps the first stage's optimiser
    for name in ("all", step, experiment.source if step == "sl" else settings.get("method")):
        settings |= parameters.overrides.get(name or "", {})
    if step == "msl":
        settings["gamma"] = experiment.gamma
        settings["source_batch_size"] = experiment.source_batch_size or settings.get("source_batch_size")
    if parameters.epochs:
        settings["epochs"] = parameters.epochs
    if settings.get("epochs"):
        settings["budget"] = None

    config = PretrainConfig(**settings)
    factor = 1 if experiment.schedule == "standard" else 2
    cycles = 2 if experiment.schedule == "repeated" else config.cycles
    if config.budget:  # two stages share one budget, so that every scheme costs the same
        return config.replace(budget=config.budget * factor // len(experiment.scheme.split("->")), cycles=cycles)
    return config.replace(epochs=(config.epochs or config.recipe.epochs) * factor, cycles=cycles)


def _episodic_model(experiment: Experiment, parameters: Parameters) -> Model:
    """Every method starts from the same supervised trunk."""
    shared: dict[str, Any] = {"image_size": parameters.image_size, "seed": experiment.seed}
    settings: dict[str, Any] = TRUNK | {"epochs": None if "budget" in parameters.trunk else TRUNK_EPOCHS}
    trunk = PretrainConfig(scheme="sl", **settings | parameters.trunk | shared)
    stage = episodic_stage(experiment.method, parameters, dict(experiment.variant) | shared)
    source, validation = Part(experiment.source), Part(parameters.validation) if parameters.validation else None
    stages = (trunk, source, None), (stage, source, validation)
    return Model(experiment.backbone, False, experiment.seed, parameters.image_size, stages)


def episodic_stage(method: str, parameters: Parameters, changes: dict[str, Any]) -> EpisodicStage:
    settings: dict[str, Any] = {"budget": parameters.budget}
    if method_class(method).fixed_way:
        settings["n_way"] = max(parameters.n_way, Options().n_way)
    settings |= parameters.episodic.get("all", {}) | parameters.episodic.get(method, {}) | changes
    if "episodes" in settings:
        settings["budget"] = None
    return EpisodicStage(method, options_for(method, settings))


def check_overrides(parameters: Parameters) -> None:
    valid = {"all", "sl", "ssl", "msl", "msl+", "target_sl", *SSL_METHODS, *DISTILLATION_METHODS, *parameters.sources}
    for name, settings in parameters.overrides.items():
        if name not in valid | CATALOG.keys():
            raise unknown("key of overrides", name, valid)
        for fixed in settings.keys() & {"scheme", "method", "augmentation", "gamma", "seed"}:
            raise InputError(f"overrides cannot set {fixed}, which names an experiment. Set it in the notebook's grid.")
        PretrainConfig(scheme="sl", **settings)
    for name in parameters.episodic.keys() - {"all", *EPISODIC_METHODS}:
        raise unknown("key of episodic", name, ["all", *EPISODIC_METHODS])
    for fixed in parameters.trunk.keys() & {"scheme", "image_size", "seed"}:
        raise InputError(f"trunk cannot set {fixed}. Use the parameters image_size and seeds.")
