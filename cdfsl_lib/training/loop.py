"""The one training loop."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from cdfsl_lib import store
from cdfsl_lib.errors import InputError, TrainingError
from cdfsl_lib.hardware import generators
from cdfsl_lib.metrics import feature_spread
from cdfsl_lib.models.episodic import EpisodicMethod
from cdfsl_lib.models.pretraining import Method
from cdfsl_lib.progress import track
from cdfsl_lib.training.schedules import Schedule

STEPS_BETWEEN_CHECKS = 10  # reading a loss makes a GPU wait
MIN_SECONDS_BETWEEN_CHECKPOINTS = 5.0
MAX_SHARE_OF_TIME_SAVING = 0.01
CURVE_POINTS = 50


@dataclass(frozen=True)
class Selection:
    """Keep the weights of `kept` with the least `loss`, which is measured `every` so many steps and at the end."""

    loss: Callable[[Any], float]
    every: int
    kept: Callable[[Any], nn.Module] = attrgetter("backbone")


class Training:
    """Everything that changes as a method trains. A checkpoint holds all of it."""

    def __init__(self, method: Method | EpisodicMethod, optimizer: torch.optim.Optimizer, n_steps: int) -> None:
        self.method, self.optimizer, self.n_steps = method, optimizer, n_steps
        self.step = 0
        self.log = torch.zeros(n_steps, 2, device=method.backbone.mean.device)  # each step's loss and spread
        # Small gradients would vanish in fp16.
        self.scaler = torch.GradScaler(self.log.device.type, enabled=method.backbone.precision == torch.float16)
        self.best_loss = math.inf
        self.best_weights: dict[str, Tensor] = {}
        self.notes: list[Any] = []  # plain values that a selection wants to keep

    def run(
        self,
        batches: Callable[[int, int], Iterator[Any]],
        rates: Sequence[Schedule],
        description: str,
        checkpoint: Path | None = None,
        selection: Selection | None = None,
    ) -> None:
        """Train to the last step, from `checkpoint` if there is one. Each group of parameters has its own rate."""
        if checkpoint:
            self._resume(checkpoint)
        save_at = time.monotonic() + MIN_SECONDS_BETWEEN_CHECKPOINTS
        self.method.train()
        for batch in track(batches(self.step, self.n_steps), description, self.n_steps, self.step):
            for group, rate in zip(self.optimizer.param_groups, rates, strict=True):
                group["lr"] = rate(self.step, self.log[: self.step, 0])
            self.take_step(batch)

            last = self.step == self.n_steps
            saving = not last and time.monotonic() >= save_at
            if last or saving or self.step % STEPS_BETWEEN_CHECKS == 0:
                self._require_finite(description)
            if selection and (last or self.step % selection.every == 0):
                self._select(selection)
            if checkpoint and saving:
                started = time.monotonic()
                self._save(checkpoint)
                pause = (time.monotonic() - started) / MAX_SHARE_OF_TIME_SAVING
                save_at = started + max(MIN_SECONDS_BETWEEN_CHECKPOINTS, pause)
        if selection and self.best_weights:
            selection.kept(self.method).load_state_dict(self.best_weights)

    def take_step(self, batch: Any) -> None:
        """Nothing in here reads a value back from the device."""
        loss, vectors = self.method(batch)
        self.scaler.scale(loss).backward()
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()
        self.method.after_step()
        self.log[self.step] = torch.stack([loss.detach(), feature_spread(vectors)])
        self.step += 1

    def curves(self) -> dict[str, list[float]]:
        """The loss and the spread, each averaged down to a few points."""
        parts = self.log.cpu().tensor_split(min(CURVE_POINTS, self.n_steps))
        loss, spread = torch.stack([part.mean(dim=0) for part in parts]).T.tolist()
        return {"loss": loss, "spread": spread}

    def _require_finite(self, description: str) -> None:
        first = max(0, self.step - STEPS_BETWEEN_CHECKS)
        finite = self.log[first : self.step, 0].isfinite()
        if self.step == self.n_steps:  # no later loss would show what the last update did
            finite[-1] &= all(weights.isfinite().all() for weights in self._parameters())
        if not finite.all():
            raise TrainingError(
                f"{description}: the loss is not finite from step {first + int(finite.int().argmin()) + 1}. "
                'Lower learning_rate, or use precision="fp32".'
            )

    @torch.no_grad()
    def _select(self, selection: Selection) -> None:
        loss = selection.loss(self.method.eval())
        self.method.train()
        if loss < self.best_loss:
            self.best_loss = loss
            weights = selection.kept(self.method).state_dict()
            self.best_weights = {name: value.clone() for name, value in weights.items()}

    def _parameters(self) -> list[Tensor]:
        return [parameter for group in self.optimizer.param_groups for parameter in group["params"]]

    def _method_state(self) -> dict[str, Tensor]:
        """Like `state_dict`, but a module that is reachable under two names appears once."""
        return dict([*self.method.named_parameters(), *self.method.named_buffers()])

    def _save(self, path: Path) -> None:
        tensors = {"log": self.log} | {name: each.get_state() for name, each in generators(self.log.device).items()}
        tensors |= {f"method/{name}": value for name, value in self._method_state().items()}
        tensors |= {f"best/{name}": value for name, value in self.best_weights.items()}
        for index, parameter in enumerate(self._parameters()):
            state = self.optimizer.state.get(parameter, {})
            tensors |= {f"optimizer/{index}/{name}": value for name, value in state.items()}
        values = {
            "step": self.step,
            "best_loss": self.best_loss,
            "notes": self.notes,
            "scale": self.scaler.state_dict(),
        }
        store.write(path, "checkpoints", store.Record(tensors, values))

    @torch.no_grad()
    def _resume(self, path: Path) -> None:
        try:
            record = store.read(path, "checkpoints")
        except InputError:  # absent or damaged: start from the beginning
            return

        def under(prefix: str) -> dict[str, Tensor]:
            return {name[len(prefix) :]: value for name, value in record.tensors.items() if name.startswith(prefix)}

        for name, value in self._method_state().items():
            value.copy_(record.tensors[f"method/{name}"])
        for index, parameter in enumerate(self._parameters()):
            for name, value in under(f"optimizer/{index}/").items():
                # Fused optimisers walk raw memory, so a state must be laid out as its parameter is.
                home = torch.empty_like(parameter if value.shape == parameter.shape else value, device=parameter.device)
                self.optimizer.state[parameter][name] = home.copy_(value)
        self.step, self.best_loss = record.values["step"], record.values["best_loss"]
        self.best_weights, self.notes = under("best/"), record.values.get("notes", [])
        self.log.copy_(record.tensors["log"])
        self.scaler.load_state_dict(record.values.get("scale", {}))
        for name, generator in generators(self.log.device).items():
            generator.set_state(record.tensors.get(name, generator.get_state()))
