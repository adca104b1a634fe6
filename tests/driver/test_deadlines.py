import json
import subprocess
import sys
import threading
import time
from types import SimpleNamespace

import numpy as np
import pytest

import raycmax
from raycmax import Agent
from raycmax.common.background import Background, pause
from raycmax.driver.core import cycle
from raycmax.driver.robot import Robot
from raycmax.planner.agents.memory.deliberation import Deliberation
from raycmax.worlds.grid import make_grid
from raycmax.worlds.lift import make_lift
from raycmax.worlds.rover import make_rover
from tests.driver.test_shared_model import GOAL, Yard, drive
from tests.support import DETOUR, Floor, RealFloor

AFTER_PREPARE = """
import sys
from numba.core.dispatcher import Dispatcher
import raycmax
from raycmax.worlds.grid import make_grid
from raycmax.worlds.rover import make_rover

def loaded():
    ours = [sys.modules[name] for name in sys.modules if name[:8] == "raycmax." and "worlds" not in name]
    kernels = [item for module in ours for item in vars(module).values() if isinstance(item, Dispatcher)]
    return {*sys.modules, *(f"{kernel} {signature}" for kernel in kernels for signature in kernel.overloads)}

prepare = raycmax.Agent.prepare
def watched(*arguments, **options):
    global before
    prepare(*arguments, **options)
    before = loaded()
raycmax.Agent.prepare = watched

raycmax.run(eval(sys.argv[2]), deadline_ms=100, repetitions=3, max_steps=60, out=sys.argv[1])
assert loaded() == before, loaded() - before
assert "torch" not in sys.modules
"""


@pytest.mark.process
@pytest.mark.parametrize(
    "problem",
    [
        "make_grid(1, ice=0.2, slip=0.3, size=12)",
        "make_rover(1, mud=2, random_tasks=True)",
        "make_rover(1, lidar=5)",
    ],
)
def test_nothing_is_compiled_or_imported_after_prepare(problem, tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", AFTER_PREPARE, tmp_path, problem], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def test_a_cycle_is_charged_for_its_own_sensing_alone(monkeypatch):
    clock = SimpleNamespace(now=0.0, perf_counter=lambda: clock.now)
    monkeypatch.setattr(cycle, "time", clock)
    timed = cycle.Cycle(1000)
    for began in (1.0, 8.0, 8.5):  # the first was made while the robot stood
        clock.now = began + 0.1
        timed.sensed(began)
    clock.now = 9.0
    timed.begin_act()
    assert timed.searching_ends == pytest.approx(9 - 0.2 + 0.65)
    timed.end_act()
    clock.now = 9.4
    timed.sensed(9.3)
    timed.begin_observe()
    assert timed.learning_ends == pytest.approx(9.4 - 0.3 + 0.75)


def test_prepare_changes_no_action():
    with Agent(Yard()) as prepared, Agent(Yard()) as plain:
        prepared.prepare([0, 0], GOAL)
        assert (prepared.steps, prepared.repetitions) == (0, [])
        assert drive(prepared) == drive(plain)


class Counting(raycmax.CachedModel):
    calls = 0

    def successors(self, states):
        self.calls += len(states)
        return self.model.successors(states)


@pytest.mark.parametrize("problem", [make_grid(1, ice=0.2, slip=0.3, size=12), make_rover(1)])
def test_a_cycle_without_any_time_asks_the_model_about_one_state(problem):
    model, most = Counting(problem.model), 0
    with Agent(model, deadline_ms=1e-6, model_batch=1) as agent:
        seen = problem.env.reset(seed=0)[0]
        agent.prepare(seen["observation"], seen["desired_goal"], compile_all=False)
        for _ in range(150):
            state, model.calls = seen["observation"], 0
            if (action := agent.act(state, seen["desired_goal"])) is None:
                break
            seen, reward, *_ = problem.env.step(action)
            agent.observe(state, action, -reward, seen["observation"])
            # A pose that noise has put where no move is allowed needs a second one, to plan from.
            trapped = np.isinf(problem.model.successors(state[None])[1]).all()
            most = max(most, model.calls - trapped)
    assert most == 1


def test_after_the_first_plan_the_rover_mostly_arrives_by_steering_alone(tmp_path):
    """With no time at all, about one in six never finds its way round the pallets."""
    settings, arrivals = {"deadline_ms": 1e-6, "values": "table", "repetitions": 1, "max_steps": 600}, 0
    for seed in range(100, 105):
        arrivals += raycmax.run(make_rover(seed), out=tmp_path / str(seed), **settings).succeeded
        _, *later = map(json.loads, (tmp_path / str(seed) / "steps.jsonl").read_text().splitlines())
        assert sum(step["expansions"] for step in later) <= 2 * len(later)
    assert arrivals >= 3


def test_planning_goes_on_although_no_piece_of_it_seems_to_fit_a_cycle(monkeypatch):
    monkeypatch.setattr(Background, "next_piece_seconds", 1e6)
    begun, run = [], Deliberation.run
    monkeypatch.setattr(Deliberation, "run", lambda self: begun.append(self) or run(self))
    problem = make_rover(1)
    with Agent(problem.model, deadline_ms=60_000, values="table") as agent:
        robot = Robot(problem, agent.model)
        robot.reset(1)
        agent.act(robot.state, robot.goal)
        assert len(begun) == 1


def test_a_deadline_that_is_never_reached_leaves_the_planning_in_the_cycle(tmp_path):
    before = set(threading.enumerate())
    result = raycmax.run(make_rover(100), deadline_ms=1e6, values="table", repetitions=2, out=tmp_path)
    assert result.succeeded
    assert "steering" not in (tmp_path / "steps.jsonl").read_text()
    assert not [thread for thread in {*threading.enumerate()} - before if thread.name.startswith("raycmax")]


def test_a_deadline_that_is_never_reached_costs_the_arm_no_collisions():
    plain, timed = (
        [(trip.steps, trip.collisions) for trip in raycmax.run(make_lift(401), **settings).repetitions]
        for settings in ({"repetitions": 2}, {"repetitions": 2, "deadline_ms": 1e6})
    )
    assert timed == plain


@pytest.mark.parametrize("settings", [{"asynchronous": True}, {"deadline_ms": 200}])
def test_a_model_that_hangs_in_the_learners_thread_does_not_stall_the_robot(settings):
    entered, released = threading.Event(), threading.Event()

    class Hanging(Floor):
        def successors(self, states):
            if threading.current_thread().name == "raycmax learner":
                entered.set()
                released.wait()
            return super().successors(states)

    env = RealFloor(DETOUR)
    with Agent(Hanging(DETOUR), "cmaxpp", radius=0, expansions=100, **settings) as agent:
        state = env.start
        for _ in range(3):
            action = agent.act(state, env.goal)
            reached, cost = env.move(state, action)
            agent.observe(state, action, cost, reached)
            state = reached
            assert entered.wait(60)
        assert agent.context.learner.values.updates == 0
    released.set()


def test_background_work_runs_only_in_its_turns_and_can_be_broken_off():
    done, unwound = [], []

    def work():
        try:
            while True:
                done.append(len(done))
                pause()
        finally:
            unwound.append(len(done))

    background = Background(work, "counting")
    background.run_until(-np.inf)
    assert done == []
    for _ in range(3):
        background.run_until(-np.inf, at_least_once=True)
    time.sleep(0.01)
    assert done == [0, 1, 2]
    background.break_off()
    assert (done, unwound) == ([0, 1, 2], [3])
    background.stop()
