"""Robots with continuous states or a changing world, each with a plausible model that is wrong.

Where a factory takes `true_model`, that gives the same world with the right model.
"""

from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np
from scipy import ndimage

import raycmax
from raycmax.common.arrays import Array
from raycmax.planner.agents.memory.agent import Memory


class Counted(gymnasium.Wrapper):
    """Every step costs 1."""

    def step(self, action: Any) -> Any:
        observation, _, terminated, truncated, info = self.env.step(action)
        return observation, -1.0, terminated, truncated, info


class Simulated:
    """A model from `advance(states, controls)`, which applies one control to each state (N, D)."""

    def __init__(self, env: raycmax.MotionPrimitives) -> None:
        self.controls = np.array(env.primitives, float)

    def advance(self, states: Array, controls: Array) -> Array:
        raise NotImplementedError

    def successors(self, states: Array) -> tuple[Array, Array]:
        count = len(self.controls)
        reached = states.repeat(count, axis=0).astype(float)
        for tick in range(self.controls.shape[1]):
            reached = self.advance(reached, np.concatenate([self.controls[:, tick]] * len(states)))
        return reached.reshape(len(states), count, -1), np.ones((len(states), count))

    def heuristic(self, states: Array, goals: Array) -> Array:
        return np.zeros(len(states))


class Car(Simulated):
    force = 0.001

    def advance(self, states: Array, controls: Array) -> Array:
        speed = states[:, 1] + (controls - 1) * self.force - 0.0025 * np.cos(3 * states[:, 0])
        speed = speed.clip(-0.07, 0.07)
        position = (states[:, 0] + speed).clip(-1.2, 0.6)
        return np.column_stack([position, np.where(position > -1.2, speed, speed.clip(0))])

    def is_goal(self, states: Array, goals: Array) -> Array:
        return (states[:, 0] >= goals[:, 0]) & (states[:, 1] >= 0)


def mountain_car(seed: int, true_model: bool = False) -> raycmax.Problem:
    """The engine has 70% of the model's force. An action is held for 4 steps."""
    real = gymnasium.make("MountainCar-v0").unwrapped
    real.force = 0.0007
    env = raycmax.MotionPrimitives(real, hold=4)
    model = Car(env)
    model.force = real.force if true_model else model.force
    return raycmax.Problem(Counted(env), model, goal=[0.5], settings={"max_steps": 200})


class Pendulums(Simulated):
    """The equations of Sutton and Barto's acrobot, with the second link's mass as a parameter."""

    periods = (2 * np.pi, 2 * np.pi, 0, 0)
    mass = 1.0

    def slopes(self, states: Array, torques: Array) -> Array:
        (first, second, first_rate, second_rate), mass = states.T, self.mass
        cosine, sine = np.cos(second), np.sin(second)
        whole, coupling = 2.25 + mass * (1.25 + cosine), 1 + mass * (0.25 + cosine / 2)
        outer = mass * 4.9 * np.sin(first + second)
        inner = (
            outer
            + (0.5 + mass) * 9.8 * np.sin(first)
            - mass * sine * second_rate * (second_rate / 2 + first_rate)
        )
        elbow = torques + coupling / whole * inner - mass / 2 * first_rate**2 * sine - outer
        elbow /= 1 + mass / 4 - coupling**2 / whole
        return np.column_stack([first_rate, second_rate, -(coupling * elbow + inner) / whole, elbow])

    def advance(self, states: Array, controls: Array) -> Array:
        slopes = [self.slopes(states, controls - 1)]
        for seconds in (0.1, 0.1, 0.2):
            slopes.append(self.slopes(states + seconds * slopes[-1], controls - 1))
        reached = states + 0.2 / 6 * (slopes[0] + 2 * slopes[1] + 2 * slopes[2] + slopes[3])
        reached[:, :2] = (reached[:, :2] + np.pi) % (2 * np.pi) - np.pi
        reached[:, 2:] = reached[:, 2:].clip([-4 * np.pi, -9 * np.pi], [4 * np.pi, 9 * np.pi])
        return reached

    def is_goal(self, states: Array, goals: Array) -> Array:
        return -np.cos(states[:, 0]) - np.cos(states[:, 0] + states[:, 1]) > goals[:, 0]


def acrobot(seed: int, true_model: bool = False) -> raycmax.Problem:
    """The second link weighs 1.3 times what the model says. An action is held for 2 steps."""
    real = gymnasium.make("Acrobot-v1").unwrapped
    real.LINK_MASS_2 = 1.3
    env = raycmax.MotionPrimitives(real, hold=2)
    model = Pendulums(env)
    model.mass = real.LINK_MASS_2 if true_model else model.mass

    def angles(seen: Array) -> Array:
        return np.append(np.arctan2(seen[[1, 3]], seen[[0, 2]]), seen[4:])

    return raycmax.Problem(Counted(env), model, angles, goal=[1.0], settings={"max_steps": 250})


class Ball(Simulated):
    """A point with inertia inside the maze's outer walls."""

    resolution = (0.2, 0.2, 1.5, 1.5)

    def advance(self, states: Array, controls: Array) -> Array:
        speeds = 0.9976 * states[:, 2:].clip(-5, 5) + 0.2382 * controls
        return np.hstack([states[:, :2] + 0.01 * speeds, speeds])

    def is_valid(self, states: Array) -> Array:
        return (np.abs(states[..., :2]) < 2.9).all(axis=-1)

    def successors(self, states: Array) -> tuple[Array, Array]:
        reached, costs = super().successors(states)
        clear = self.is_valid(reached)
        # From a touch or at speed, no move may be clear. The wall then does the braking.
        braked = ~clear.any(axis=1, keepdims=True) & (np.abs(reached[..., :2]) < 3.3).all(axis=-1)
        return reached, np.where(clear | braked, costs, np.inf)

    def heuristic(self, states: Array, goals: Array) -> Array:
        return (np.abs(states[:, :2] - goals).max(axis=1) - 0.45).clip(0) / (0.0525 * self.controls.shape[1])

    def is_goal(self, states: Array, goals: Array) -> Array:
        return np.linalg.norm(states[:, :2] - goals, axis=1) <= 0.45


def point_maze(seed: int) -> raycmax.Problem:
    """Gymnasium-Robotics' medium maze, with new tasks. The model lacks the inner walls."""
    import gymnasium_robotics  # noqa: F401

    real = gymnasium.make("PointMaze_Medium-v3", continuing_task=False).unwrapped
    env = raycmax.MotionPrimitives(real, hold=8)
    return raycmax.Problem(Counted(env), Ball(env), settings={"max_steps": 400})


class Pusher:
    """The gripper and the block are discs on a table, and the gripper goes where it is told."""

    moves = 0.03 * np.array([(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1) if x or y])
    resolution = 0.015
    contact = 0.055

    def successors(self, states: Array) -> tuple[Array, Array]:
        gripper, block = (
            states[:, None, part].repeat(len(self.moves), 1) for part in (slice(2), slice(2, 4))
        )
        for _ in range(3):
            gripper = gripper + self.moves / 3
            gaps = np.linalg.norm(block - gripper, axis=2, keepdims=True)
            block = block + (block - gripper) * (self.contact / np.maximum(gaps, 1e-6) - 1).clip(0, 1)
        reached = np.concatenate([gripper, block], axis=2)
        before, after = (np.abs(place - [1.3, 0.75]) for place in (states[:, None, 2:], block))
        over_the_edge = ((after > [0.2, 0.3]) & (after > before + 0.002)).any(axis=2)
        return reached, np.where(over_the_edge, np.inf, 1.0)

    def achieved_goal(self, states: Array) -> Array:
        return states[:, 2:]

    def heuristic(self, states: Array, goals: Array) -> Array:
        way = goals - states[:, 2:]
        length = np.linalg.norm(way, axis=1)
        behind = states[:, 2:] - self.contact * way / np.maximum(length, 1e-6)[:, None]
        return (
            np.where(length < 0.05, 0, length - 0.05 + np.linalg.norm(states[:, :2] - behind, axis=1)) / 0.043
        )

    def is_goal(self, states: Array, goals: Array) -> Array:
        return np.linalg.norm(states[:, 2:] - goals, axis=1) < 0.05


def fetch_push(seed: int) -> raycmax.Problem:
    """Gymnasium-Robotics' FetchPush, with new tasks. A move is one command and two steps of rest."""
    import gymnasium_robotics  # noqa: F401

    pushes = [[[*move / 0.05, 0, 0], [0] * 4, [0] * 4] for move in Pusher.moves]
    env = raycmax.MotionPrimitives(gymnasium.make("FetchPush-v4").unwrapped, pushes)
    return raycmax.Problem(
        Counted(env),
        Pusher(),
        lambda seen: seen["observation"][[0, 1, 3, 4]],
        lambda seen: seen["desired_goal"][:2],
        settings={"max_steps": 150},
    )


_LONGEST_PUSH = 0.028
"""In metres. The arm makes two thirds of the move that it is told."""


def fetch_simulator() -> raycmax.SimulatorModel:
    """FetchPush's own MuJoCo scene as the model, over the same states and moves as `Pusher`."""
    import gymnasium_robotics  # noqa: F401
    import mujoco

    env = gymnasium.make("FetchPush-v4").unwrapped
    env.reset(seed=0)
    scene, hand, discs = env.model, env.model.body("robot0:gripper_link").id, Pusher()
    arm = np.arange(
        scene.joint("robot0:shoulder_pan_joint").dofadr[0],
        scene.joint("robot0:wrist_roll_joint").dofadr[0] + 1,
    )

    def read(data: Any) -> Array:
        return np.append(data.site("robot0:grip").xpos[:2], data.site("object0").xpos[:2])

    def write(data: Any, state: Array) -> None:
        """Newton's method brings the gripper there, with its height and its bearing kept."""
        jacobian, turn, bearing = np.zeros((6, scene.nv)), np.zeros(3), data.xquat[hand].copy()
        wanted = data.xpos[hand] + np.append(state[:2] - read(data)[:2], 0)
        for _ in range(6):
            mujoco.mj_jacBody(scene, data, jacobian[:3], jacobian[3:], hand)
            mujoco.mju_subQuat(turn, bearing, data.xquat[hand])
            error = np.append(wanted - data.xpos[hand], data.xmat[hand].reshape(3, 3) @ turn)
            data.qpos[arm] += np.linalg.lstsq(jacobian[:, arm], error, rcond=1e-2)[0]
            mujoco.mj_kinematics(scene, data)
            mujoco.mj_comPos(scene, data)
        data.joint("object0:joint").qpos[:2] = state[2:]

    def step(data: Any, action: int) -> float:
        before = read(data)
        for move in (discs.moves[action], (0, 0), (0, 0)):
            data.mocap_pos[0], data.mocap_quat[0] = data.xpos[hand] + np.append(move, 0), data.xquat[hand]
            data.mocap_quat[0] += (1, 0, 1, 0)
            mujoco.mj_step(scene, data, env.n_substeps)
        away = np.abs(np.array([before, read(data)])[:, 2:] - [1.3, 0.75])
        return np.inf if ((away[1] > [0.2, 0.3]) & (away[1] > away[0] + 0.002)).any() else 1.0

    return raycmax.SimulatorModel(
        env.data,
        step,
        len(discs.moves),
        read=read,
        write=write,
        heuristic=lambda state, goal: discs.heuristic(state[None], goal[None])[0] * 0.043 / _LONGEST_PUSH,
        is_goal=lambda state, goal: discs.is_goal(state[None], goal[None])[0],
        achieved_goal=lambda state: state[2:],
        resolution=discs.resolution,
    )


def heavy_fetch_push(seed: int) -> raycmax.Problem:
    """The real block weighs twice what the simulator's does."""
    problem = fetch_push(seed)
    scene = problem.env.unwrapped.model
    scene.body("object0").mass[:] *= 2
    scene.body("object0").inertia[:] *= 2
    return replace(problem, model=fetch_simulator, settings={**problem.settings, "repetitions": 10})


class Clutter(gymnasium.Env):
    """A floor of 12 × 12 cells, on which some of the boxes are moved between trips."""

    action_space = gymnasium.spaces.Discrete(8)
    size, share = 12, 0.2

    def __init__(self, moved: float) -> None:
        self.moved, self.floor = moved, raycmax.GridModel(np.ones((self.size, self.size), bool))

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        while True:
            drawn, redrawn = self.np_random.random((2, self.size, self.size))
            free = (
                drawn > self.share
                if seed is not None
                else np.where(redrawn < self.moved, drawn > self.share, self.free)
            )
            free[0, 0] = free[-1, -1] = True
            parts = ndimage.label(free)[0]
            if parts[0, 0] == parts[-1, -1]:
                break
        self.free, self.cell = free, np.zeros(2, int)
        return self.cell, {}

    def step(self, action: int) -> Any:
        reached, cost = (column[0, action] for column in self.floor.successors(self.cell[None]))
        hit = not self.free[reached[1], reached[0]]
        self.cell = self.cell if hit else reached
        return self.cell, -min(cost, 2), bool((self.cell == self.size - 1).all()), False, {"collision": hit}


class Forgetful(Memory):
    """The default agent, which forgets everything before each trip."""

    def end_repetition(self, mind: raycmax.AgentContext, outcome: Any) -> None:
        super().end_repetition(mind, outcome)
        mind.experience.keep(np.zeros(len(mind.experience.pairs), bool))
        self.forget(mind)


def clutter(seed: int, moved: float = 1.0) -> raycmax.Problem:
    env = Clutter(moved)
    return raycmax.Problem(env, env.floor, goal=[env.size - 1] * 2, settings={"repetitions": 100})
