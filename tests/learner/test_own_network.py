import numpy as np
import pytest
import torch

from raycmax import Agent, InputError
from raycmax.learner.adam import Adam, assign
from raycmax.learner.architectures import Perceptron
from raycmax.learner.torch_networks import OnDevice
from raycmax.planner.search.network import Network
from tests.support import DETOUR, RIGHT, Floor


def wide(inputs, outputs):
    hidden = torch.nn.Linear(inputs, 32), torch.nn.BatchNorm1d(32), torch.nn.Tanh(), torch.nn.Dropout(0.1)
    return torch.nn.Sequential(*hidden, torch.nn.Linear(32, outputs))


def stall(agent, times):
    for _ in range(times):
        agent.observe([1, 1], RIGHT, 1.0, [1, 1], goal=[6, 1])
    return agent.lookahead([[0, 1], [1, 1]], [[6, 1]] * 2).values.tolist()


def test_the_written_out_gradient_is_autograds():
    rng = np.random.default_rng(0)
    ours, theirs = Perceptron((5, 8, 8, 3), rng), OnDevice((5, 8, 8, 3), "cpu", rng)
    ours.weights += rng.normal(size=len(ours.weights))
    assign(theirs.weights, ours.weights)
    inputs, slope = (rng.normal(size=(4, size)).astype(np.float32) for size in (5, 3))
    (outputs, backward), (wanted, autograd) = ours.forward(inputs), theirs.forward(inputs)
    np.testing.assert_allclose(outputs, wanted, atol=1e-4)
    np.testing.assert_allclose(backward(slope), autograd(slope), atol=1e-4)


class Elsewhere(torch.Tensor):
    """It takes the way of a GPU's."""

    is_cpu = False


@pytest.mark.parametrize("placed", [np.asarray, lambda array: torch.from_numpy(array).as_subclass(Elsewhere)])
def test_adam_is_pytorchs(placed):
    rng = np.random.default_rng(0)
    weights = rng.normal(size=37).astype(np.float32)
    ours, tensor = Adam(placed(weights), 0.01, 0.1), torch.tensor(weights)
    theirs = torch.optim.Adam([tensor], 0.01, weight_decay=0.1)
    for gradient in rng.normal(size=(20, 37)).astype(np.float32):
        tensor.grad = torch.tensor(gradient)
        ours.step(placed(gradient))
        ours.load_state_dict(ours.state_dict())
        theirs.step()
    np.testing.assert_allclose(weights, tensor, atol=1e-5)


@pytest.mark.parametrize("widths", [(1, 1), (34, 64, 64, 14), (3, 9, 17, 33, 1), (70, 130, 100, 65)])
def test_the_compiled_layers_are_the_trained_ones_and_give_a_row_the_same_bits_in_any_batch(widths):
    rng = np.random.default_rng(0)
    trained, inputs = Perceptron(widths, rng), rng.normal(size=(37, widths[0])).astype(np.float32)
    trained.weights += 0.1 * rng.normal(size=len(trained.weights))
    mean = np.zeros(widths[0], np.float32)
    network = Network(mean, mean + 1, 1.5, trained.frozen(trained.weights))
    np.testing.assert_allclose(network(inputs), trained.forward(inputs.clip(-1.5, 1.5))[0], atol=1e-4)
    np.testing.assert_allclose(
        network.forward(inputs), trained.forward(inputs)[0], atol=1e-4
    )  # as wide ones run
    assert np.array_equal(network(inputs)[20:23], network(inputs[20:23]))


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
