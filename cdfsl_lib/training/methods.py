"""From settings to the method and optimiser that they describe."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from cdfsl_lib.models.backbones import Backbone
from cdfsl_lib.models.pretraining import SSL_METHODS, Method, MixedSupervised, Supervised
from cdfsl_lib.models.pretraining.distillation import DynamicDistillation, Startup
from cdfsl_lib.training.config import PretrainConfig


def build_method(
    config: PretrainConfig, backbone: Backbone, classes: Sequence[str], target_features: Callable[[], Tensor]
) -> Method:
    """`classes` are the source's. Only STARTUP asks for the features of the target."""
    if config.scheme == "sl":
        return Supervised(backbone, classes)
    if config.scheme == "ssl":
        return SSL_METHODS[config.method](backbone)
    classifier = backbone.classifier_for(classes)  # before any method copies the backbone
    if config.scheme == "msl":
        return MixedSupervised(SSL_METHODS[config.method](backbone), classes, config.gamma)
    if config.method == "dynamic_distillation":
        return DynamicDistillation(backbone, classifier)
    return Startup(backbone, classifier, target_features().to(backbone.mean.device))


def build_optimizer(config: PretrainConfig, method: Method, fused: bool | None) -> torch.optim.Optimizer:
    """The loop sets the rate at every step."""
    parameters = [weights for weights in method.parameters() if weights.requires_grad]
    if (config.optimizer or config.recipe.optimizer) == "adam":
        return torch.optim.Adam(parameters, fused=fused)
    optimizer = torch.optim.SGD(parameters, momentum=0.9, weight_decay=1e-4, fused=fused)
    if method.backbone.precision == torch.float16:  # a first step that overflows would leave these uninitialised
        optimizer.state.update({weights: {"momentum_buffer": torch.zeros_like(weights)} for weights in parameters})
    return optimizer


def stage_identity(config: PretrainConfig) -> list[object]:
    return [config.model_dump(), repr(config.recipe), own_code(SSL_METHODS.get(config.method, object))]


def own_code(method: type) -> list[object]:
    """For a user's own method its code, so that editing it in a notebook trains it again."""
    own = [cls for cls in inspect.getmro(method) if not cls.__module__.startswith(("cdfsl_lib", "torch", "builtins"))]
    members = [
        value for cls in own for name, value in vars(cls).items() if callable(value) or not name.startswith("__")
    ]
    return [_member_identity(member) for member in members]


def _member_identity(member: Any) -> object:
    member = getattr(member, "fget", None) or getattr(member, "__func__", member)  # properties and static methods
    if inspect.isfunction(member := inspect.unwrap(member)):
        return [_member_identity(part) for part in (member.__code__, member.__defaults__, member.__kwdefaults__)]
    if inspect.iscode(member):
        return [member.co_code.hex(), member.co_names, [_member_identity(value) for value in member.co_consts]]
    return repr(member)
