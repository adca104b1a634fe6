import csv
import json

import gymnasium
import numpy as np
import pytest

import raycmax
from raycmax import Agent, InputError
from tests.driver.storage.cart import GOAL, Cart
from tests.support import DETOUR, RIGHT, Floor, RealFloor

WALLS = ("grid", "--size", "10", "--hidden-walls", "0.15", "--values", "table", "--repetitions", "2")


@pytest.mark.parametrize(
    ("end", "collided", "counted"),
    [((1, 1), None, False), ((0, 1), None, True), ((0, 1), False, False), ((1, 1), True, True)],
)
def test_the_worlds_word_wins_and_survives_a_crash(end, collided, counted, tmp_path):
    with Agent(Floor(DETOUR), values="table", out=tmp_path) as agent:
        assert agent.observe((0, 1), RIGHT, 1, end, collided=collided).collision is counted
        assert Agent.load(tmp_path, Floor(DETOUR), out=None).tally.collisions == counted
        assert agent.end_repetition().collisions == counted


@pytest.mark.parametrize(("made", "counted"), [(0.01, True), (0.1, True), (0.15, False), (0.45, False)])
def test_a_noisy_pose_collides_if_it_makes_under_a_quarter_of_its_move(made, counted):
    agent = Agent(Cart(), values="table")
    assert agent.observe([1.01, 2.0], 0, 1, [1.01 + made, 2.01], goal=GOAL).collision is counted


def test_a_word_that_is_no_truth_value_is_refused():
    with pytest.raises(InputError, match="collided"):
        Agent(Floor(DETOUR), values="table").observe((0, 1), RIGHT, 1, (1, 1), collided="no")


def test_an_environments_bumpers_are_counted():
    class Bumping(gymnasium.Wrapper):
        def step(self, action):
            return (*self.env.step(action)[:4], {"collision": np.array([False, True])})

    trips = raycmax.run(Bumping(RealFloor(DETOUR)), Floor(DETOUR), values="table", repetitions=2).repetitions
    assert [(done.outcome, done.collisions) for done in trips] == [("goal", done.steps) for done in trips]


def test_run_and_compare_show_the_counts(cli, tmp_path):
    counts = [done["collisions"] for done in json.loads(cli("run", *WALLS, "--json")[1])["repetitions"]]
    _, out, err = cli("run", *WALLS)
    assert counts[0] > 0
    assert f"{counts[0]} collisions" in err
    assert f"Collisions: {sum(counts)} in all, {counts[-1]} in the last repetition." in out

    compare = ("compare", *WALLS, "--agents", "memory", "--seeds", "0:1", "--jobs", "0", "--out", tmp_path)
    assert json.loads(cli(*compare, "--json")[1])["contenders"][0]["total_collisions"]["mean"] == sum(counts)
    rows = csv.DictReader((tmp_path / "compare.csv").read_text().splitlines())
    assert [int(row["collisions"]) for row in rows] == counts
