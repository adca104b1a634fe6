"""The `race` world: laps of a car whose model lacks the tyres' slip, the steering's delay and a lag."""

from typing import Any

from raycmax.worlds.options import RaceOptions
from raycmax.worlds.problem import Problem
from raycmax.worlds.race.car import FRICTION, MASS, SingleTrackCar
from raycmax.worlds.race.env import RaceEnv
from raycmax.worlds.race.layout import generate_circuit
from raycmax.worlds.race.model import SECONDS, KinematicCar
from raycmax.worlds.race.reading import read_circuit
from raycmax.worlds.seeds import generator

_SLOWEST = 1.0
"""The mean speed, in metres a second, of a lap that just meets the step limit."""


def make_race(seed: int, **options: Any) -> Problem:
    """The instance that `seed` draws; `RaceOptions` describes the options."""
    chosen = RaceOptions.parse(options)
    circuit = read_circuit(chosen.map) if chosen.map else generate_circuit(generator(seed, "circuit"))
    grip, weight = 1 + chosen.mismatch * generator(seed, "car").uniform(-1, 1, 2)
    car = SingleTrackCar(circuit, grip * FRICTION, weight * MASS, chosen.lag)
    model = car if chosen.true_model else KinematicCar(circuit)
    return Problem(
        RaceEnv(car, len(model.periods), chosen.flying),
        model,
        settings={"max_steps": round(circuit.length / (_SLOWEST * SECONDS))},
    )
