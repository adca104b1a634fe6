import numpy as np

from raycmax.driver.training.algorithms import make_learner, settings_class
from raycmax.driver.training.trainer import Trainer
from raycmax.workers.in_process import InProcessPool
from raycmax.worlds.environments import learner_defaults, make_environment

PUSH, BITS, MAZE, CUE = (f"raycmax/{name}-v0" for name in ("PointPush", "BitFlip", "PointMaze", "Cue"))


def trainer_of(algorithm, env=PUSH, options=None, plugins=(), **settings):
    env = make_environment(env, options or {}) if isinstance(env, str) else env
    kind = settings_class(algorithm)
    layout = {name: value for name, value in learner_defaults(env).items() if name in kind.model_fields}
    learner = make_learner(
        algorithm, env, kind.parse({"hidden_layers": (16,), **layout, **settings}), plugins
    )
    learner.begin()
    return Trainer(learner, InProcessPool(env))


def learner_of(*arguments, **settings):
    return trainer_of(*arguments, **settings).learner


def trained(*arguments, **settings):
    trainer = trainer_of(*arguments, **settings)
    trainer.train(None, lambda record: None)
    return trainer


def episode_along(achieved, goal=9.0, observations=8, actions=2):
    """Made up, from what is achieved (T + 1, G)."""
    achieved = np.array(achieved, np.float32)
    steps, seen = len(achieved) - 1, np.zeros((len(achieved), observations), np.float32)
    return {
        "observation": seen[:-1],
        "next_observation": seen[1:],
        "achieved": achieved[:-1],
        "next_achieved": achieved[1:],
        "goal": np.full_like(achieved[1:], goal),
        "action": np.zeros((steps, actions), np.float32),
        "reward": np.full(steps, -1, np.float32),
        "context": np.zeros((steps, 0), np.float32),
        **{name: np.zeros(steps, bool) for name in ("terminated", "truncated", "fell")},
    }


def numbered(episode, steps):
    """What it achieves is (episode, t)."""
    return episode_along([(episode, t) for t in range(steps + 1)], goal=-9.0)
