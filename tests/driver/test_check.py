import itertools
import threading

import numpy as np
import pytest

from raycmax import CachedModel, GridModel, ModelError, StepModel, check_model
from tests.support import DETOUR, MOVES, Floor
from tests.worlds.files import write_ros_map

START, GOAL = [0, 1], [6, 1]


def spoiled(**members):
    """A floor whose methods are replaced by `member(the sound result, *arguments)`, or given new ones."""
    model, sound = Floor(DETOUR), Floor(DETOUR)
    for name, member in members.items():
        if hasattr(sound, name):
            setattr(model, name, lambda *args, n=name, m=member: m(getattr(sound, n)(*args), *args))
        else:
            setattr(model, name, member)
    return model


def far_off(value):
    """A cost that is wrong only several moves from the start."""

    def spoil(out, states):
        out[1][(states == (4, 3)).all(axis=1), 0] = value
        return out

    return spoil


def wipe(out, points):
    points[:] = 0
    return out


def faults(model, states=START, goals=GOAL):
    with pytest.raises(ModelError) as raised:
        check_model(model, states, goals)
    return str(raised.value).split("\n- ")[1:]


NOISE = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("members", "words"),
    [
        ({"successors": lambda out, _: (out[0][..., 0], out[1])}, ["shape (1, 4)", "expected (1, A, 2)"]),
        ({"successors": lambda out, _: (out[0][:1], out[1][:1])}, ["next states has shape (1, 4, 2)"]),
        ({"successors": lambda out, _: out[0]}, ["must return a pair"]),
        ({"successors": far_off(np.nan)}, ["NaN cost", "state [4, 3]", "must be positive"]),
        ({"successors": far_off(-1)}, ["negative cost", "state [4, 3]", "negate it"]),
        ({"successors": far_off(0)}, ["cost of 0", "state [4, 3]"]),
        (
            {"successors": lambda out, _: (out[0], out[1] + 1e-9 * NOISE.random(out[1].shape))},
            ["successors is not deterministic", "state [0, 1]"],
        ),
        ({"successors": wipe}, ["successors changes its input states", "[0, 1]", "copy"]),
        ({"successors": lambda out, s: (out[0], out[1] + s.mean())}, ["rows of model.successors", "axis=1"]),
        ({"heuristic": lambda out, *_: out[:, None]}, ["heuristic has shape"]),
        ({"heuristic": lambda out, *_: np.where(out == 2, np.nan, out)}, ["heuristic is NaN"]),
        ({"heuristic": lambda out, *_: out - 3}, ["heuristic is negative", "clip"]),
        ({"heuristic": lambda out, *_: out + 1}, ["not 0 at the goal", "state [6, 1]"]),
        ({"heuristic": lambda out, *_: out * 1.01}, ["inconsistent", "costs 1 but", "scale it down"]),
        ({"heuristic": lambda out, *_: out * (out % 2)}, ["inconsistent"]),  # though it is a lower bound
        ({"heuristic": lambda out, *_: out * (len(out) > 1)}, ["rows of model.heuristic"]),
        ({"heuristic": lambda out, _, goals: wipe(out, goals)}, ["heuristic changes its input goals"]),
        ({"heuristic": lambda out, states, _: states[:, 2]}, ["heuristic raised IndexError", "[0, 1]"]),
        ({"is_goal": lambda out, *_: out.any()}, ["is_goal has shape ()"]),
        ({"is_goal": lambda out, *_: out * 0.5}, ["is_goal gave 0.5", "True or False"]),
        ({"lock": threading.Lock()}, ["cannot be pickled", "function that builds it"]),
        ({"features": lambda states, _: states[:, 0]}, ["features has shape"]),
        ({"features": lambda states, _: np.where(states == 3, np.inf, 0)}, ["features gave NaN or infinity"]),
        ({"features": lambda states, _: states - states.mean(axis=0)}, ["rows of model.features"]),
        ({"achieved_goal": lambda states: states[:, :1]}, ["achieved_goal has shape"]),
        ({"achieved_goal": lambda states: states + 1}, ["refuses what achieved_goal gave"]),
        ({"snap": lambda states: states[0]}, ["snap has shape"]),
        ({"snap": lambda states: np.maximum(states - 1, 0)}, ["snap moves its own result"]),
        ({"scales": [1, 1, 1]}, ["scales must be one number or 2"]),
        ({"resolution": 0}, ["resolution must be positive"]),
        ({"resolution": 5}, ["resolution [5.0, 5.0] exceeds every move"]),
        ({"tolerance": 1}, ["tolerance [1.0, 1.0] exceeds every move"]),
        ({"goal": [1, 2, 3]}, ["model.goal must have shape (2,)"]),
    ],
)
def test_a_fault_is_named_and_no_other(members, words):
    (fault,) = faults(spoiled(**members))
    for word in words:
        assert word in fault


def test_a_next_state_with_nan_is_named():
    (fault,) = faults(StepModel(lambda x, _: x + (1 if x < 3 else np.nan), 1), [0.0], [5.0])
    assert "next state with NaN or infinity for action 0 in state [3.0]" in fault


def test_all_faults_are_listed_at_once():
    model = spoiled(successors=far_off(-1), heuristic=lambda out, *_: 2 * out, lock=threading.Lock())
    assert len(faults(model)) == 3


def test_a_goal_beyond_the_sample_is_examined_too():
    model = StepModel(lambda x, _: x + 1, 1, heuristic=lambda x, goal: 1)
    assert "not 0 at the goal" in faults(model, [0], [10**6])[0]


@pytest.mark.parametrize("wrap", [lambda model: model, CachedModel])
def test_a_cache_hides_no_fault(wrap):
    calls = itertools.count()
    model = StepModel(lambda x, _: (x + 1, 1 + next(calls)), 1)
    assert "not deterministic" in faults(wrap(model), [0], [5])[0]


def test_a_builder_must_build_the_same_model_each_time():
    assert "second build" in faults(lambda: Floor(DETOUR, np.random.default_rng().uniform(1, 2)))[0]


def test_a_compiled_form_must_agree():
    class Stale(GridModel):
        def compiled(self):
            return GridModel(np.ones((3, 3), bool)).compiled()

    assert "compiled() disagrees" in faults(Stale(~np.eye(3, dtype=bool)), [1, 0], [2, 1])[0]


class Learned:
    """In float32, through a matrix product, with a goal region and free moves at the goal."""

    def __init__(self):
        self.mix = np.linalg.qr(np.random.default_rng(0).normal(size=(64, 2)))[0].astype(np.float32)
        self.buffer = np.empty((10_000, 4, 2), np.float32)

    def successors(self, states):
        reached = self.buffer[: len(states)]
        reached[:] = (states.astype(np.float32) @ self.mix.T @ self.mix)[:, None] + 0.1 * MOVES
        allowed = (np.abs(reached) < 0.95).all(axis=2)
        reached[~allowed] = np.nan
        return reached, np.where(allowed, 0.1, np.inf) * ~self.is_goal(states, np.float32([0.5, 0.5]))[
            :, None
        ]

    def heuristic(self, states, goals):
        return np.maximum(np.linalg.norm(states - goals, axis=1) - 0.05, 0).astype(np.float32)

    def is_goal(self, states, goals):
        return self.heuristic(states, goals) == 0


@pytest.mark.parametrize(
    ("model", "states", "goals"),
    [
        (Floor(DETOUR), [START, [3, 3]], [GOAL, START]),
        (Floor("S#G"), [0, 0], [2, 0]),
        (lambda: spoiled(lock=threading.Lock()), np.array([START, GOAL]), np.array(GOAL, float)),
        (StepModel(lambda x, a: x + MOVES[a], 4, heuristic=lambda x, g: abs(g - x).sum()), START, GOAL),
        (StepModel(lambda x, _: x + 1, 1, is_goal=lambda x, g: x[0] == (4, 9)[g[0]]), 0, 1),
        (Learned, [0, 0], [0.5, 0.5]),
    ],
)
def test_a_sound_model_passes(model, states, goals):
    check_model(model, states, goals)


def test_checking_leaves_a_local_class_its_variables():
    walls = []

    class Changing(Floor):
        def heuristic(self, states, goals):
            return np.full(len(states), len(walls))

    check_model(model := Changing(DETOUR), START, GOAL)
    walls.append(1)
    assert model.heuristic([START], [GOAL]).tolist() == [1]


@pytest.mark.parametrize(
    "world",
    [
        ["grid"],
        ["grid", "--ice", 0.2, "--seed", 3],
        ["gym", "--env", "Taxi-v4"],
        ["gym", "--env", "FrozenLake-v1"],
    ],
)
def test_built_in_worlds_are_sound(cli, world):
    status, out, _ = cli("check", *world)
    assert (status, out[:18]) == (0, "the model is sound")


@pytest.mark.slow
def test_so_are_the_arm_and_a_rotated_ros_map(cli, tmp_path):
    path = write_ros_map(tmp_path, np.full((9, 9), 254), origin=[-100, 2, 0.7], resolution=0.05)
    assert cli("check", "grid", "--map", path)[0] == 0
    pytest.importorskip("mujoco")
    assert cli("check", "lift")[0] == 0


def test_the_command_lists_a_worlds_faults_without_moving_its_robot(cli, tmp_path):
    (file := tmp_path / "unsound_world.py").write_text("""
import raycmax
from tests.support import DETOUR, MOVES, RealFloor

def factory(seed, actions):
    env = RealFloor(DETOUR)
    env.step = None
    return raycmax.Problem(env, raycmax.StepModel(lambda x, a: (x + MOVES[a], -1), actions))
""")
    status, out, err = cli("check", f"{file}:factory", "--option", "actions=3")
    assert (status, out) == (2, "")
    assert all(
        words in err for words in ("2 faults", "negative cost", "3 actions, but the environment has 4")
    )
