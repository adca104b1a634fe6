"""Trust region policy optimisation (Schulman et al., 2015)."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from raycmax.learner.policies.networks import difference
from raycmax.learner.policies.on_policy.actor_critic import ActorCritic, Dataset
from raycmax.learner.policies.on_policy.learner import OnPolicyLearner
from raycmax.learner.policies.reward_settings import TrpoSettings
from raycmax.learner.policies.rows import Rows


def conjugate_gradient(product: Callable[[Tensor], Tensor], wanted: Tensor, iterations: int) -> Tensor:
    """x with `product(x)` near `wanted`. SciPy's would take each vector off the device."""
    solution, residual, direction = torch.zeros_like(wanted), wanted, wanted
    size = first_size = residual @ residual
    for _ in range(iterations):
        if size <= 1e-12 * first_size:
            break
        image = product(direction)
        step = size / (direction @ image)
        solution, residual = solution + step * direction, residual - step * image
        size, before = residual @ residual, size
        direction = residual + size / before * direction
    return solution


def gain_and_divergence(agent: ActorCritic, data: Dataset) -> tuple[Tensor, Tensor]:
    now = agent.distribution(data, data.sequences)
    ratios = difference(now.log_probability(data.actions), data.old_log_probabilities).exp()
    gain = (ratios * data.advantages).mean() + agent.exploration_bonus(now)
    return gain, data.old.divergence(now).mean()


def line_search(
    agent: ActorCritic, data: Dataset, step: Tensor, gain: float, bound: float, tries: int
) -> float:
    """Takes the first of step, step / 2, ... that is allowed, if any, and returns its divergence."""
    weights, before = agent.actor.weights, agent.actor.weights.clone()
    with torch.no_grad():
        for halvings in range(tries):
            weights.copy_(before + step / 2**halvings)
            reached, divergence = gain_and_divergence(agent, data)
            if reached.isfinite() and reached >= gain and divergence <= bound:
                return divergence.item()
        weights.copy_(before)
    return 0.0


def trust_region_update(
    agent: ActorCritic, episodes: Sequence[Rows], settings: TrpoSettings, stride: float = 1.0
) -> None:
    actor, data, bound = agent.actor, agent.dataset(episodes), stride * settings.max_divergence
    gain, divergence = gain_and_divergence(agent, data)
    slope = actor.gradient(divergence, create_graph=True)

    def curvature(vector: Tensor) -> Tensor:
        return actor.gradient(slope @ vector, retain_graph=True) + settings.damping * vector

    direction = conjugate_gradient(curvature, actor.gradient(gain, retain_graph=True), settings.cg_iterations)
    step = direction * (2 * bound / (direction @ curvature(direction) + 1e-8)).sqrt()
    agent.log("divergence", line_search(agent, data, step, gain.item(), bound, settings.halvings + 1))
    agent.log("entropy", data.old.entropy().mean())
    agent.fit_values(data)
    agent.update_statistics(episodes)


class Trpo(OnPolicyLearner):
    name = "trpo"
    settings: TrpoSettings

    def improve(self, episodes: Sequence[Rows]) -> None:
        trust_region_update(self.agent, episodes, self.settings, self.stride)
