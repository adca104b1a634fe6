"""The residuals that PyTorch trains: a user's `torch.nn.Module`, or the built-in layers on a GPU."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from raycmax.common.arrays import Array
from raycmax.common.errors import InputError
from raycmax.learner.architectures import Architecture, Backward, Perceptron


def require_device(name: str) -> None:
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(
            f"setting device = {name!r}: PyTorch finds {torch.cuda.device_count()} CUDA devices here"
        )


def _with_backward(outputs: torch.Tensor, parameters: Sequence[torch.Tensor]) -> tuple[Array, Backward]:
    @torch.inference_mode(False)
    def backward(slope: Array) -> torch.Tensor:
        pieces = torch.autograd.grad(outputs, parameters, outputs.new_tensor(slope), materialize_grads=True)
        return torch.cat([piece.reshape(-1) for piece in pieces])

    return outputs.numpy(force=True), backward


class OnDevice(Perceptron):
    @torch.inference_mode(False)  # the caller may have switched gradients off
    def __init__(self, widths: Sequence[int], device: str, rng: np.random.Generator) -> None:
        super().__init__(widths, rng)
        self.weights = torch.tensor(self.weights, device=device)
        self.layers = [layer.detach().requires_grad_() for layer in self.cut(self.weights)]

    @torch.inference_mode(False)
    def forward(self, inputs: Array) -> tuple[Array, Backward]:
        outputs = self.weights.new_tensor(inputs)
        for index, layer in enumerate(self.layers):
            outputs = torch.addmm(layer[-1], outputs.relu_() if index else outputs, layer[:-1])
        return _with_backward(outputs, self.layers)


@contextmanager
def seeded_torch(seed: int) -> Iterator[None]:
    """PyTorch's global generator belongs to the user's program, so it is put back afterwards."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def _trained(module: torch.nn.Module) -> list[torch.nn.Parameter]:
    return [parameter for parameter in module.parameters() if parameter.requires_grad]


def _build(make: Callable[[int, int], Any], inputs: int, outputs: int, seed: int) -> torch.nn.Module:
    with seeded_torch(seed):
        module = make(inputs, outputs)
        if not isinstance(module, torch.nn.Module):
            raise InputError(f"network(inputs, outputs) must return a torch.nn.Module, not {module!r:.80}")
        try:
            with torch.no_grad():
                shape = tuple(module.float().eval()(torch.zeros(2, inputs)).shape)
        except (RuntimeError, AttributeError) as error:
            raise InputError(f"the network fails on a batch of shape (2, {inputs}): {error}") from None
    if shape != (2, outputs):
        raise InputError(f"the network must turn the shape (2, {inputs}) into (2, {outputs}), not {shape}")
    if not _trained(module):
        raise InputError("the network has no parameter to train")
    return module


def _load_buffers(module: torch.nn.Module, buffers: dict[str, Array]) -> None:
    for name, buffer in module.named_buffers():
        buffer.copy_(torch.tensor(buffers[name]))


class UserModule(Architecture):
    """What `make(inputs, outputs)` returns. Its parameters become views of `weights`."""

    saved = ("buffers", "rng")

    @torch.inference_mode(False)
    def __init__(
        self,
        make: Callable[[int, int], Any],
        inputs: int,
        outputs: int,
        device: str,
        rng: np.random.Generator,
    ) -> None:
        self.rng = rng.spawn(1)[0]
        self.build = partial(_build, make, inputs, outputs, int(rng.integers(2**63)))
        self.module = self.build().to(device)
        self.parameters = _trained(self.module)
        self.weights = parameters_to_vector(self.parameters).detach()
        vector_to_parameters(self.weights, self.parameters)

    @property
    def buffers(self) -> dict[str, Array]:
        return {name: buffer.numpy(force=True).copy() for name, buffer in self.module.named_buffers()}

    @buffers.setter
    def buffers(self, buffers: dict[str, Array]) -> None:
        _load_buffers(self.module, buffers)

    @torch.inference_mode(False)
    def forward(self, inputs: Array) -> tuple[Array, Backward]:
        with seeded_torch(int(self.rng.integers(2**63))):  # the seed is for dropout
            # Batch normalisation needs two rows.
            outputs = self.module.train(len(inputs) > 1)(self.weights.new_tensor(inputs))
        return _with_backward(outputs, self.parameters)

    def frozen(self, weights: Array) -> Callable[[Array], Array]:
        return _FrozenModule(self.build, weights, self.buffers)


@dataclass(frozen=True)
class _FrozenModule:
    """Travels as arrays, and is built again where it is first called."""

    build: Callable[[], torch.nn.Module]
    weights: Array
    buffers: dict[str, Array]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.build, self.weights, self.buffers)

    @cached_property
    def module(self) -> torch.nn.Module:
        module = self.build()
        vector_to_parameters(torch.tensor(self.weights), _trained(module))
        _load_buffers(module, self.buffers)
        return module

    def __call__(self, inputs: Array) -> Array:
        module = self.module
        with torch.inference_mode():
            return np.asarray(module(torch.from_numpy(inputs)))
