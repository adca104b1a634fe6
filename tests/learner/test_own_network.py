import numpy as np
import pytest
import torch

from raycmax import Agent, InputError
from raycmax.learner.architectures import Perceptron
from tests.support import DETOUR, RIGHT, Floor


def wide(inputs, outputs):
    hidden = torch.nn.Linear(inputs, 32), torch.nn.BatchNorm1d(32), torch.nn.Tanh(), torch.nn.Dropout(0.1)
    return torch.nn.Sequential(*hidden, torch.nn.Linear(32, outputs))


def stall(agent, times):
    for _ in range(times):
        agent.observe([1, 1], RIGHT, 1.0, [1, 1], goal=[6, 1])
    return agent.lookahead([[0, 1], [1, 1]], [[6, 1]] * 2).values.tolist()


def test_the_written_out_gradient_is_autograds():
    network = Perceptron((5, 8, 8, 3), "cpu", np.random.default_rng(0))
    network.weights += torch.randn(len(network.weights), generator=torch.Generator().manual_seed(0))
    inputs, slope = torch.linspace(-1, 1, 20).reshape(4, 5), torch.linspace(-1, 2, 12).reshape(4, 3)
    weights, hidden = network.weights.clone().requires_grad_(), inputs
    for index, (matrix, bias) in enumerate(network._cut(weights)):
        hidden = (hidden.relu() if index else hidden) @ matrix + bias
    torch.testing.assert_close(
        network.forward(inputs)[1](slope), torch.autograd.grad(hidden, weights, slope)[0]
    )


def test_a_users_module_learns_from_a_stall_and_leaves_torchs_generator_alone():
    agent, before = Agent(Floor(DETOUR), "cmaxpp", network=wide, learning_rate=0.01), torch.get_rng_state()
    assert stall(agent, 1)[1] + 1 < stall(agent, 10)[1]
    assert torch.equal(before, torch.get_rng_state())


def test_it_is_saved_with_its_buffers_and_must_be_given_again(tmp_path):
    agent = Agent(Floor(DETOUR), "cmaxpp", network=wide)
    first = stall(agent, 2)
    agent.save(tmp_path / "agent")
    with pytest.raises(InputError, match="saved with the network wide; pass that"):
        Agent.load(tmp_path / "agent", Floor(DETOUR))
    with pytest.raises(InputError, match="saved network has"):
        Agent.load(tmp_path / "agent", Floor(DETOUR), network=torch.nn.Linear)
    twin = Agent.load(tmp_path / "agent", Floor(DETOUR), network=wide)
    assert stall(twin, 0) == first
    assert stall(twin, 2) == stall(agent, 2) != first


def test_a_file_names_it_on_the_command_line_and_the_run_resumes(cli, tmp_path):
    (tmp_path / "linear.py").write_text("from torch.nn import Linear as make\n")
    run = "run", "grid", "--size", 8, "--agent", "cmax", "--repetitions", 1, "--out", tmp_path / "run"
    assert cli(*run, "--network", f"{tmp_path}/linear.py:make")[0] == 0
    assert cli("resume", tmp_path / "run", "--repetitions", 2)[0] == 0


@pytest.mark.parametrize(
    ("network", "cause"),
    [
        (torch.nn.Linear(6, 1), "give a function"),
        (lambda inputs, outputs: None, "must return a torch.nn.Module"),
        (lambda inputs, outputs: torch.nn.Linear(inputs, 9), r"into \(2, 1\), not \(2, 9\)"),
        (lambda inputs, outputs: torch.nn.Linear(3, outputs), r"fails on a batch of shape \(2, 6\)"),
        ("math:pi", "must be a function"),
    ],
)
def test_a_wrong_network_is_named_before_the_first_step(network, cause):
    with pytest.raises(InputError, match=cause):
        Agent(Floor(DETOUR), "cmax", network=network).act([0, 1], [6, 1])
