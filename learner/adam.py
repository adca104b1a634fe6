"""Adam on one vector of weights, which is an array or a tensor."""

from typing import Any

import numpy as np

from raycmax.common.arrays import Array, lean

TINY = 1e-9
_FIRST, _SECOND = 0.9, 0.999


def as_array(vector: Any) -> Array:
    """It shares the memory of a vector on the CPU."""
    return vector if isinstance(vector, np.ndarray) else np.asarray(vector.numpy(force=True))


def assign(vector: Any, values: Any) -> None:
    vector[...] = values if isinstance(vector, np.ndarray) else vector.new_tensor(values)


@lean
def _step(weights: Array, gradient: Array, first: Array, second: Array, terms: Array) -> None:
    """Weight decay drives the weights of idle units towards zero, where the products would become subnormal
    numbers, on which a CPU is many times slower."""
    rate, unbias, decay, epsilon, new_first, new_second = (
        terms[0],
        terms[1],
        terms[2],
        terms[3],
        terms[4],
        terms[5],
    )
    zero = np.float32(0)
    for index in range(len(weights)):
        slope = gradient[index] + decay * weights[index]
        mean = first[index] + new_first * (slope - first[index])
        square = second[index] + new_second * (slope * slope - second[index])
        weight = weights[index] - rate * mean / (np.sqrt(square) * unbias + epsilon)
        weights[index] = zero if abs(weight) < np.float32(TINY) else weight
        first[index] = zero if abs(mean) < np.float32(TINY**2) else mean
        second[index] = zero if square < np.float32(TINY**4) else square


class Adam:
    """As PyTorch's, which takes over on a GPU."""

    def __init__(self, weights: Any, rate: float, decay: float = 0.0, epsilon: float = 1e-8) -> None:
        self.rate, self.decay, self.epsilon = rate, decay, epsilon
        self._on_cpu = getattr(weights, "is_cpu", True)
        weights = as_array(weights) if self._on_cpu else weights.detach()
        self._weights: Any = weights
        zeros = (lambda shape: np.zeros(shape, weights.dtype)) if self._on_cpu else weights.new_zeros
        self._state: dict[str, Any] = {
            "exp_avg": zeros(weights.shape),
            "exp_avg_sq": zeros(weights.shape),
            "step": zeros(()),
        }

    def step(self, gradient: Any) -> None:
        first, second, steps = self._state.values()
        if self._on_cpu:
            steps += 1
            corrections = self.rate / (1 - _FIRST ** int(steps)), (1 - _SECOND ** int(steps)) ** -0.5
            terms = np.array([*corrections, self.decay, self.epsilon, 1 - _FIRST, 1 - _SECOND], first.dtype)
            _step(self._weights, as_array(gradient), first, second, terms)
            return
        from torch.optim.adam import adam  # making a `torch.optim.Adam` would import PyTorch's compiler

        options: dict[str, Any] = {"lr": self.rate, "beta1": _FIRST, "beta2": _SECOND, "eps": self.epsilon}
        options |= {"weight_decay": self.decay, "fused": True, "amsgrad": False, "maximize": False}
        adam([self._weights], [gradient], [first], [second], [], [steps], **options)

    def state_dict(self) -> dict[str, Any]:
        return {name: as_array(part) for name, part in self._state.items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in self._state.items():
            assign(part, state.get(name, 0.0))
