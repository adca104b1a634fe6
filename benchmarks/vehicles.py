"""Small vehicles of other makes than the built-in worlds', each with a short model that is wrong."""

import gymnasium
import numpy as np

import raycmax


class Plant(gymnasium.Env):
    """`truth(state, control, hidden)` gives the next state, and keeps what the state lacks in `hidden`."""

    def __init__(self, model, truth, start, noise=0.0, fails=None):
        self.model, self.truth, self.start, self.noise, self.fails = (
            model,
            truth,
            np.array(start, float),
            noise,
            fails,
        )
        self.action_space = gymnasium.spaces.Box(*map(np.array, model.control_bounds), dtype=np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.hidden = self.start, {}
        return self.state, {}

    def step(self, control):
        self.state = self.truth(self.state, control, self.hidden)
        crashed = not self.model.is_valid(self.state[None])[0] or bool(self.hidden.get("broken"))
        return self.state + self.noise * self.np_random.normal(size=len(self.state)), -1.0, crashed, False, {}


def late(hidden, control, steps):
    queue = hidden.setdefault("queue", [0 * control] * steps)
    queue.append(control)
    return queue.pop(0)


def problem(model, truth, start, goal, limit, **plant):
    return raycmax.Problem(
        Plant(model, truth, start, **plant),
        model,
        goal=goal,
        settings={"repetitions": 10, "max_steps": limit},
    )


class Car:
    """(x, y, heading, speed, angle round the middle) at 10 Hz, by steering and acceleration, on an oval."""

    control_bounds = (-0.5, -6.0), (0.5, 4.0)
    periods = (0, 0, 2 * np.pi, 0, 0)

    def step(self, states, controls, grip=np.inf):
        x, y, heading, speed, round_ = states.T
        speed = np.clip(speed + 0.1 * controls[:, 1], 0, 10)
        most = grip / np.maximum(speed, 0.1)
        heading = heading + 0.1 * np.clip(speed * np.tan(controls[:, 0]), -most, most)
        east, north = x + 0.1 * speed * np.cos(heading), y + 0.1 * speed * np.sin(heading)
        round_ = round_ + np.arctan2(x * north - y * east, x * east + y * north)
        return np.column_stack([east, north, heading, speed, round_]), np.ones(len(states))

    def is_valid(self, states):
        return np.abs(np.hypot(np.maximum(np.abs(states[:, 0]) - 5, 0), states[:, 1]) - 4) < 1

    def heuristic(self, states, goals):
        return 6 * np.maximum(goals[:, 0] - states[:, 4], 0)

    def is_goal(self, states, goals):
        return states[:, 4] >= goals[:, 0]


def car(seed, ice=False, rollover=False):
    """Its tyres saturate. With `ice`, far sooner in one bend. With `rollover`, it tips over before they
    do."""
    model, grip = Car(), np.random.default_rng(seed).uniform(6, 10)

    def truth(state, control, hidden):
        reached = model.step(state[None], control[None], grip * (0.35 if ice and state[0] < -5 else 1))[0][0]
        hidden["broken"] = rollover and abs(reached[2] - state[2]) * reached[3] > 0.07 * grip
        return reached

    return problem(model, truth, [0, -4, 0, 0, 0], [2 * np.pi], 400)


class Quadrotor:
    """(x, z, tilt) and their speeds at 25 Hz, by two rotors' thrusts, over a wall."""

    control_bounds = (0.0, 0.0), (10.0, 10.0)

    def step(self, states, controls, mass=1.0, wind=0.0):
        thrust, tilt = controls.sum(axis=1) / mass, states[:, 2]
        pushes = (
            wind - thrust * np.sin(tilt),
            thrust * np.cos(tilt) - 9.81,
            6 * (controls[:, 1] - controls[:, 0]),
        )
        speeds = states[:, 3:] + 0.04 * np.column_stack(pushes)
        return np.hstack([states[:, :3] + 0.04 * speeds, speeds]), np.ones(len(states))

    def is_valid(self, states):
        x, z, tilt = states[:, :3].T
        return (np.abs(x) < 5) & (z > 0) & (z < 5) & (np.abs(tilt) < 1.2) & ((np.abs(x) > 0.4) | (z > 2.8))

    def heuristic(self, states, goals):
        return np.maximum(np.linalg.norm(states[:, :2] - goals, axis=1) - 0.3, 0) / 0.2

    def is_goal(self, states, goals):
        return (np.linalg.norm(states[:, :2] - goals, axis=1) < 0.3) & (
            np.linalg.norm(states[:, 3:5], axis=1) < 1
        )


def quadrotor(seed):
    """It is heavier and in wind, and its rotors lag."""
    model, (mass, wind) = Quadrotor(), np.random.default_rng(seed).uniform((1.1, -1), (1.3, 1))

    def truth(state, control, hidden):
        hidden["rotors"] = rotors = (hidden.get("rotors", np.full(2, 4.9 * mass)) + control) / 2
        return model.step(state[None], rotors[None], mass, wind)[0][0]

    return problem(model, truth, [-3, 1.5, 0, 0, 0, 0], [3, 1.5], 500)


class Base:
    """(x, y, heading) at 10 Hz, by a speed and a rate of turn, round two partitions."""

    periods = (0, 0, 2 * np.pi)

    def __init__(self, speeds=(-0.3, 1.5)):
        self.control_bounds = (speeds[0], -2.0), (speeds[1], 2.0)

    def step(self, states, controls):
        heading = states[:, 2] + 0.1 * controls[:, 1]
        places = states[:, :2] + 0.1 * controls[:, :1] * np.column_stack([np.cos(heading), np.sin(heading)])
        return np.column_stack([places, heading % (2 * np.pi)]), np.ones(len(states))

    def is_valid(self, states):
        x, y = states[:, 0], states[:, 1]
        walls = ((np.abs(x - 3) < 0.2) & (y < 3.8)) | ((np.abs(x - 6) < 0.2) & (y > 1.2))
        return (x > 0) & (x < 9) & (y > 0) & (y < 5) & ~walls

    def heuristic(self, states, goals):
        return np.maximum(np.linalg.norm(states[:, :2] - goals, axis=1) - 0.25, 0) / 0.15

    def is_goal(self, states, goals):
        return np.linalg.norm(states[:, :2] - goals, axis=1) < 0.25


def base(seed, speeds=(-0.3, 1.5), noise=0.005):
    """Its commands are two steps late, lag, and do nothing while they are small. Its poses are noisy."""
    model = Base(speeds)

    def truth(state, control, hidden):
        control = late(hidden, control * (np.abs(control) > 0.1), 2)
        hidden["wheels"] = 0.7 * hidden.get("wheels", np.array([max(speeds[0], 0), 0])) + 0.3 * control
        return model.step(state[None], hidden["wheels"][None])[0][0]

    return problem(model, truth, [1, 1, 0], [8, 4], 600, noise=noise)


def glider(seed):
    """The same, but it cannot stop."""
    return base(seed, (0.8, 1.5), 0.0)


class Hall:
    """The way from (2, 2) to (18, 8) leads round two partitions."""

    def is_valid(self, states):
        x, y = states[:, 0], states[:, 1]
        walls = ((np.abs(x - 7) < 0.5) & (y < 7)) | ((np.abs(x - 13) < 0.5) & (y > 3))
        return (x > 0) & (x < 20) & (y > 0) & (y < 10) & ~walls

    def heuristic(self, states, goals):
        return np.maximum(np.linalg.norm(states[:, :2] - goals, axis=1) - 0.5, 0) / 0.3

    def is_goal(self, states, goals):
        return np.linalg.norm(states[:, :2] - goals, axis=1) < 0.5


class Kart(Hall):
    """(x, y, heading, speed, steering angle) at 20 Hz, by the rates of the last two."""

    control_bounds, periods = ((-2.0, -5.0), (2.0, 3.0)), (0, 0, 2 * np.pi, 0, 0)

    def step(self, states, controls, grip=np.inf):
        x, y, heading, speed, angle = states.T
        angle, speed = (
            np.clip(angle + 0.05 * controls[:, 0], -0.5, 0.5),
            np.clip(speed + 0.05 * controls[:, 1], -1, 6),
        )
        most = grip / np.maximum(np.abs(speed), 0.1)
        heading = heading + 0.05 * np.clip(speed * np.tan(angle) / 0.6, -most, most)
        x, y = x + 0.05 * speed * np.cos(heading), y + 0.05 * speed * np.sin(heading)
        return np.column_stack([x, y, heading, speed, angle]), np.ones(len(states))


def kart(seed):
    """Its tyres saturate, its motor is weaker, and its commands are a step late."""
    model, grip = Kart(), np.random.default_rng(seed).uniform(4, 7)

    def truth(state, control, hidden):
        return model.step(state[None], late(hidden, control, 1)[None] * (1, 0.8), grip)[0][0]

    return problem(model, truth, [2, 2, 0, 0, 0], [18, 8], 700)


class Boat(Hall):
    """(x, y, heading, surge, sway, rate of turn) at 10 Hz, by two propellers."""

    control_bounds, periods = ((-0.5, -0.5), (1.0, 1.0)), (0, 0, 2 * np.pi, 0, 0, 0)

    def step(self, states, controls, mass=1.0, drag=1.0, current=(0.0, 0.0)):
        (x, y, heading, surge, sway, rate), (left, right) = states.T, controls.T / mass
        surge, sway, rate = (
            surge + 0.1 * (left + right - 0.4 * surge + sway * rate),
            sway - 0.1 * (1.5 * drag * sway + surge * rate),
            rate + 0.1 * (1.5 * (right - left) - drag * rate),
        )
        x = x + 0.1 * (surge * np.cos(heading) - sway * np.sin(heading) + current[0])
        y = y + 0.1 * (surge * np.sin(heading) + sway * np.cos(heading) + current[1])
        return np.column_stack([x, y, heading + 0.1 * rate, surge, sway, rate]), np.ones(len(states))


def boat(seed):
    """It is heavier, slides further, lies in a current, and its commands are a step late."""
    model, current = Boat(), np.random.default_rng(seed).uniform(-0.3, 0.3, 2)

    def truth(state, control, hidden):
        return model.step(state[None], late(hidden, control, 1)[None], 1.3, 0.6, current)[0][0]

    return problem(model, truth, [2, 2, 0, 0, 0, 0], [18, 8], 700)


class Puck(Hall):
    """(x, y) and their speeds at 10 Hz, by a force."""

    control_bounds = (-3.0, -3.0), (3.0, 3.0)

    def step(self, states, controls):
        speeds = states[:, 2:] + 0.1 * controls
        return np.hstack([states[:, :2] + 0.1 * speeds, speeds]), np.ones(len(states))


def puck(seed):
    """On a slippery slope between the partitions it has 30% of its force."""
    model = Puck()

    def truth(state, control, _):
        force = 0.3 * control + (0, 1) if 7 < state[0] < 13 and state[1] < 5 else control
        return model.step(state[None], force[None])[0][0]

    return problem(model, truth, [2, 2, 0, 0], [18, 8], 500)


class Crane:
    """(x, y) of a trolley, its speeds, the rope's two angles and their speeds. The load has to end still."""

    control_bounds = (-1.0, -1.0), (1.0, 1.0)

    def step(self, states, controls, rope=2.0):
        speeds, angles = states[:, 2:4] + 0.1 * controls, states[:, 4:6]
        swings = states[:, 6:] - 0.1 * (9.81 * np.sin(angles) + controls * np.cos(angles)) / rope
        reached = states[:, :2] + 0.1 * speeds, speeds, angles + 0.1 * swings, swings
        return np.hstack(reached), np.ones(len(states))

    def is_valid(self, states):
        load = states[:, :2] + 2 * np.sin(states[:, 4:6])
        within = (np.abs(load) < 9) & (np.abs(states[:, 4:6]) < 0.6)
        return within.all(axis=1) & ((np.abs(load[:, 0]) > 0.7) | (load[:, 1] > 2))

    def heuristic(self, states, goals):
        return np.maximum(np.linalg.norm(states[:, :2] - goals, axis=1) - 0.4, 0) / 0.25

    def is_goal(self, states, goals):
        still = (np.abs(states[:, 2:]) < np.repeat([0.25, 0.05, 0.12], 2)).all(axis=1)
        return still & (self.heuristic(states, goals) == 0)


def crane(seed):
    """Its rope has another length, and its drives another force, which acts a step late."""
    model, (rope, force) = Crane(), np.random.default_rng(seed).uniform((1.4, 0.8), (2.8, 1.1))

    def truth(state, control, hidden):
        return model.step(state[None], force * late(hidden, control, 1)[None], rope)[0][0]

    return problem(model, truth, [-6, -3, 0, 0, 0, 0, 0, 0], [6, -3], 500)


class Pendulum:
    """(angle from upright, its speed), by a torque that is too weak to lift it."""

    control_bounds, periods = ((-2.0,), (2.0,)), (2 * np.pi, 0)

    def step(self, states, controls, mass=1.0):
        speed = np.clip(states[:, 1] + 0.05 * (15 * np.sin(states[:, 0]) + 3 * controls[:, 0] / mass), -8, 8)
        return np.column_stack([states[:, 0] + 0.05 * speed, speed]), np.ones(len(states))

    def is_valid(self, states):
        return np.ones(len(states), bool)

    def heuristic(self, states, goals):
        return np.maximum(np.arccos(np.cos(states[:, 0])) - 0.2, 0) / 0.4

    def is_goal(self, states, goals):
        return (np.cos(states[:, 0]) > np.cos(0.2)) & (np.abs(states[:, 1]) < 1)


class UnguidedPendulum(Pendulum):
    def heuristic(self, states, goals):
        return np.zeros(len(states))


def pendulum(seed, guided=True):
    """It is heavier."""
    model, mass = (Pendulum if guided else UnguidedPendulum)(), np.random.default_rng(seed).uniform(1.3, 2)
    return problem(
        model,
        lambda state, control, _: model.step(state[None], control[None], mass)[0][0],
        [np.pi, 0],
        [0, 0],
        400,
    )
