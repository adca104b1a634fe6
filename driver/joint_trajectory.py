"""Times for an arm's route."""

from dataclasses import dataclass

import numpy as np

from raycmax.common.arrays import Floats

_ROUNDS = 200


@dataclass(frozen=True)
class JointTrajectory:
    """It begins and ends at rest."""

    joints: tuple[str, ...]
    times: Floats
    """(N,) seconds from the start."""
    positions: Floats
    velocities: Floats
    """(N, J) each."""


def timed(joints: tuple[str, ...], positions: Floats, speeds: Floats, acceleration: float) -> JointTrajectory:
    """Each move is slowed until none exceeds `speeds` (J,), nor changes the speed of a joint too quickly."""
    positions = positions[np.append(True, np.diff(positions, axis=0).any(axis=1))]
    moves = np.diff(positions, axis=0)
    seconds = (np.abs(moves) / speeds).max(axis=1)
    for done in range(_ROUNDS + 1 if len(moves) else 0):
        rates, spans = np.pad(moves / seconds[:, None], ((1, 1), (0, 0))), np.pad(seconds, 1)
        excess = np.abs(np.diff(rates, axis=0)).max(axis=1) / (spans[1:] + spans[:-1]) * 2 / acceleration
        rising = np.diff(np.linalg.norm(rates, axis=1)) > 0  # the faster of two moves gives way
        worst = np.maximum((excess * rising)[:-1], (excess * ~rising)[1:]).clip(1)
        seconds = seconds * (worst**0.1 if done < _ROUNDS else np.sqrt(max(excess.max(), 1)))
    velocities = np.zeros(positions.shape)
    velocities[1:-1] = (moves[1:] + moves[:-1]) / (seconds[1:] + seconds[:-1])[:, None]
    return JointTrajectory(joints, np.append(0, seconds.cumsum()), positions, velocities)
