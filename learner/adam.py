"""Adam on one vector of weights."""

from typing import Any

import torch
from torch.optim.adam import adam

from raycmax.common.arrays import Array, compiled

TINY = 1e-9


@compiled
def _flush_tiny(weights: Array, first_moments: Array, second_moments: Array) -> None:
    """Weight decay drives the weights of idle units towards zero, where the products become subnormal
    numbers, on which a CPU is many times slower."""
    for index in range(len(weights)):
        weights[index] *= abs(weights[index]) >= TINY
        first_moments[index] *= abs(first_moments[index]) >= TINY**2
        second_moments[index] *= second_moments[index] >= TINY**4


class Adam:
    """PyTorch's, with its state as arrays and no subnormal numbers.

    It calls the function, since making a `torch.optim.Adam` imports PyTorch's compiler, which takes a second.
    """

    def __init__(self, weights: torch.Tensor, rate: float, decay: float = 0.0, epsilon: float = 1e-8) -> None:
        self.weights, self.rate = weights, rate
        self._options: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": epsilon, "weight_decay": decay}
        moments = {name: torch.zeros_like(weights) for name in ("exp_avg", "exp_avg_sq")}
        self._state = moments | {"step": weights.new_zeros(())}
        self._arrays = [tensor.numpy() for tensor in (weights, *moments.values())] if weights.is_cpu else None

    def step(self, gradient: torch.Tensor) -> None:
        first, second, steps = ([tensor] for tensor in self._state.values())
        tensors = [self.weights], [gradient], first, second, list[torch.Tensor](), steps
        with torch.no_grad():
            adam(*tensors, fused=True, amsgrad=False, maximize=False, lr=self.rate, **self._options)
        if self._arrays:
            _flush_tiny(*self._arrays)

    def state_dict(self) -> dict[str, Any]:
        return {name: tensor.numpy(force=True) for name, tensor in self._state.items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, tensor in self._state.items():
            tensor.copy_(torch.tensor(state.get(name, 0.0)))
