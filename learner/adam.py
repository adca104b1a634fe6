"""Adam on one vector of weights."""

from typing import Any

import torch
from torch.optim.adam import adam

from raycmax.common.arrays import Array, compiled

TINY = 1e-9
_STATE = ("exp_avg", "exp_avg_sq", "step")


@compiled
def _flush_tiny(weights: Array, first_moments: Array, second_moments: Array) -> None:
    """Weight decay drives the weights of idle units towards zero, where the products become subnormal
    numbers, on which a CPU is many times slower."""
    for index in range(len(weights)):
        weights[index] *= abs(weights[index]) >= TINY
        first_moments[index] *= abs(first_moments[index]) >= TINY**2
        second_moments[index] *= second_moments[index] >= TINY**4


class Adam:
    """PyTorch's fused kernel, without its `Optimizer`, which costs more than a small network's step and
    imports the whole compiler."""

    def __init__(self, weights: torch.Tensor, rate: float, decay: float = 0.0, epsilon: float = 1e-8) -> None:
        self.weights, self.rate = weights, rate
        self.state = torch.zeros_like(weights), torch.zeros_like(weights), weights.new_zeros(())
        self._options: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "weight_decay": decay, "eps": epsilon}
        self._arrays = [tensor.numpy() for tensor in (weights, *self.state[:2])] if weights.is_cpu else None

    def step(self, gradient: torch.Tensor) -> None:
        first, second, steps = self.state
        options: dict[str, Any] = {"fused": True, "amsgrad": False, "maximize": False, "lr": self.rate}
        adam([self.weights], [gradient], [first], [second], [], [steps], **options, **self._options)
        if self._arrays:
            _flush_tiny(*self._arrays)

    def state_dict(self) -> dict[str, Any]:
        return {name: tensor.numpy(force=True) for name, tensor in zip(_STATE, self.state, strict=True)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, tensor in zip(_STATE, self.state, strict=True):
            tensor.copy_(torch.tensor(state.get(name, 0.0)))
