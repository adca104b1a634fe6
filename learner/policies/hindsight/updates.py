"""`ddpg-her` and `dqn-her`."""

import torch

from raycmax.common.arrays import Array
from raycmax.common.errors import InputError
from raycmax.learner.policies.hindsight.her import HindsightLearner
from raycmax.learner.policies.networks import TrainableNetwork, chosen_values, onward_values
from raycmax.learner.policies.rows import Rows
from raycmax.learner.policies.spaces import Spaces


class DdpgHer(HindsightLearner):
    name = "ddpg-her"

    def check(self, spaces: Spaces) -> None:
        super().check(spaces)
        spaces.require_actions(self.name, False, "dqn-her")

    def make_networks(self, inputs: int) -> TrainableNetwork:
        actions = self.spaces.actions
        self.critic = self.add_network("critic", lambda: self.builder(inputs + actions, 1))
        return self.add_network(
            "actor", lambda: self.builder(inputs, actions), self.settings.actor_learning_rate
        )

    def fit(self, rows: Rows) -> Array:
        actor, critic = self.acting, self.critic
        now, after = (self.tensor(self.inputs(rows, when)) for when in ("", "next_"))
        onward = critic.target(torch.cat([after, actor.target(after).tanh()], 1))[:, 0]
        taken = critic(torch.cat([now, self.tensor(rows["action"])], 1))[:, 0]
        critic_loss, errors = self.critic_loss(rows, taken, self.targets(rows, onward))

        chosen = actor(now).tanh()
        values = critic(torch.cat([now, chosen], 1))[:, 0]
        loss = self.settings.action_penalty * chosen.square().mean() - values.mean()
        for variant in self.variants.values():
            loss = variant.actor_loss(loss, rows, chosen, values, taken)
        # The actor goes first: its gradient runs through the critic's weights as they were.
        self.log("actor loss", actor.step(loss))
        self.log("critic loss", critic.step(critic_loss))
        return errors


class DqnHer(HindsightLearner):
    name = "dqn-her"

    def check(self, spaces: Spaces) -> None:
        super().check(spaces)
        spaces.require_actions(self.name, True, "ddpg-her")
        if self.settings.update != "critic" or self.settings.reflections:
            raise InputError("the policy gradient and reflections need continuous actions, and so ddpg-her")

    def make_networks(self, inputs: int) -> TrainableNetwork:
        return self.add_network("q", lambda: self.builder(inputs, self.spaces.actions))

    def fit(self, rows: Rows) -> Array:
        network = self.acting
        now, after = (self.tensor(self.inputs(rows, when)) for when in ("", "next_"))
        with torch.no_grad():
            onward = onward_values(network.target(after), network(after) if self.settings.double_q else None)
        values, targets = network(now), self.targets(rows, onward)
        loss, errors = self.critic_loss(rows, chosen_values(values, self.tensor(rows["action"])), targets)
        for variant in self.variants.values():
            loss = variant.q_loss(loss, rows, values, targets)
        self.log("Q loss", network.step(loss))
        return errors
