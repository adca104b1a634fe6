"""Makes a way cheaper and smoother, and cuts it into steps."""

from typing import NamedTuple, Self

import numpy as np

from raycmax.common.arrays import Floats, compiled, inlined
from raycmax.common.background import pause
from raycmax.planner.search.joints.pricing import Ground, price, prices

_SPACING = 0.3
"""Radians between the states that are moved."""
_LEAST_GAIN = 0.002
"""In radians. A change that cannot gain this much is not priced."""
_STRAIGHT, _ONE_JOINT = 0.45, 0.7
"""Changes are drawn up to these shares. The rest bend the way, which only helps near obstacles."""
_RESTORED = (1.6, 2.6)
"""So many times what blurring took is added back. The second keeps about the very corner."""
_ROUNDING = 1.04
"""A smoother way may cost so many times as much."""
_SMOOTHING = 1
"""Changes that are tried for each step."""
_BATCH = 16


class Way(NamedTuple):
    """N + 1 states (N + 1, J), and the prices (N,) of the straight moves between them."""

    states: Floats
    prices: Floats

    @classmethod
    def through(cls, ground: Ground, states: Floats) -> Self:
        states = np.array(states, np.float64, order="C")
        return cls(states, prices(ground, states[:-1], states[1:]))

    @property
    def cost(self) -> float:
        return float(self.prices.sum())

    @property
    def length(self) -> float:
        return float(np.linalg.norm(np.diff(self.states, axis=0), axis=1).sum())


@inlined
def _apart(first: Floats, second: Floats) -> float:
    total = 0.0
    for joint in range(len(first)):
        total += (first[joint] - second[joint]) ** 2
    return float(np.sqrt(total))


@compiled
def _change(ground: Ground, way: Way, limits: Floats, draws: Floats, longest: int, least_gain: float) -> None:
    """Try one change to a stretch for each row of `draws` (T, 5 + J), and keep those that make it cheaper."""
    states, costs = way
    new, new_costs, joints = np.empty_like(states), np.empty_like(costs), states.shape[1]
    for draw in draws:
        moves = 2 + int(draw[0] * (min(longest, len(costs)) - 1))
        first = min(
            max(int(draw[1] * (len(costs) + moves / 2)) - moves // 2 - moves // 4, 0), len(costs) - moves
        )
        share, bent = min(2 * draw[3], 1.0), draw[2] > _ONE_JOINT
        bend = bent * 0.03 * 30 ** draw[4] * _apart(states[first], states[first + moves]) / np.sqrt(joints)
        saved = surcharge = 0.0
        for move in range(moves + 1):
            along = move / moves
            for joint in range(joints):
                old = states[first + move, joint]
                straight = (1 - along) * states[first, joint] + along * states[first + moves, joint]
                pulled = draw[2] < _STRAIGHT or (not bent and joint == int(draw[4] * joints))
                new[move, joint] = old + pulled * share * (straight - old)
                if bent and 0 < move < moves:
                    aside = bend * 4 * along * (1 - along) * (2 * draw[5 + joint] - 1)
                    new[move, joint] = min(max(old + aside, limits[0, joint]), limits[1, joint])
            if move:
                new_costs[move - 1] = _apart(new[move - 1], new[move])
                saved += costs[first + move - 1] - new_costs[move - 1]
                surcharge += costs[first + move - 1] - _apart(states[first + move - 1], states[first + move])
        if bent and surcharge < 10 * _LEAST_GAIN:
            continue
        for turn in range(moves):  # from the middle, which is the likeliest to be blocked
            if saved >= least_gain:
                move = (turn + moves // 2) % moves
                length = new_costs[move]
                new_costs[move] = price(ground, new[move], new[move + 1], length + saved)
                saved -= new_costs[move] - length
        if saved >= least_gain:
            for move in range(moves):
                costs[first + move] = new_costs[move]
                for joint in range(joints * (move > 0)):
                    states[first + move, joint] = new[move, joint]


@compiled
def _skipped(ground: Ground, way: Way) -> Floats:
    """(N,) the price from each state to the next that is kept, or 0 where a straight move passes it."""
    kept, here = np.zeros(len(way.prices)), 0
    while here < len(way.prices):
        kept[here], there = way.prices[here], len(way.prices)
        while there > here + 1:
            cost = price(ground, way.states[here], way.states[there], way.prices[here:there].sum() + 1e-9)
            if cost < np.inf:
                kept[here] = cost
                break
            there -= 1 + (there - here) // 4
        here = max(there, here + 1)
    return kept


def _respaced(ground: Ground, way: Way) -> Way:
    costs = _skipped(ground, way)
    corners, costs = way.states[np.append(costs > 0, True)], costs[costs > 0]
    lengths = np.linalg.norm(np.diff(corners, axis=0), axis=1)
    states, counts = divided(corners, _SPACING), np.ceil(lengths / _SPACING - 1e-9).clip(1).astype(int)
    shares, uneven = (
        (costs / counts).repeat(counts),
        ((costs > lengths + _LEAST_GAIN) & (counts > 1)).repeat(counts),
    )
    shares[uneven] = prices(ground, states[:-1][uneven], states[1:][uneven])
    return Way(states, shares)


def divided(states: Floats, longest: float, order: float = 2) -> Floats:
    """The same way, with each move cut into equal ones."""
    counts = np.ceil(np.linalg.norm(np.diff(states, axis=0), order, axis=1) / longest - 1e-9).clip(1)
    return _at(states, np.append(0, counts.cumsum()), np.arange(counts.sum() + 1))


def _at(states: Floats, marks: Floats, wanted: Floats) -> Floats:
    places = np.interp(wanted, marks, np.arange(len(marks)))
    before = places.astype(int).clip(max=len(marks) - 2)
    shares = (places - before)[:, None]
    return np.asarray((1 - shares) * states[before] + shares * states[before + 1])


def _changed(
    ground: Ground,
    way: Way,
    limits: Floats,
    tries: int,
    checks: float,
    longest: int,
    least_gain: float,
    rng: np.random.Generator,
) -> Way:
    until = ground.work[0] + checks
    for _ in range(0, tries * (len(way.prices) > 1), _BATCH):
        if ground.work[0] < until:
            pause()
            _change(ground, way, limits, rng.random((_BATCH, 5 + limits.shape[1])), longest, least_gain)
    return way


def shortened(ground: Ground, way: Way, limits: Floats, checks: float, rng: np.random.Generator) -> Way:
    """It stops after about so many checks, or when there is little left to gain."""
    until = ground.work[0] + checks
    while way.cost < np.inf:
        before, way = way.cost, _respaced(ground, way)
        way = _changed(
            ground,
            way,
            limits,
            4 * len(way.prices),
            until - ground.work[0],
            len(way.prices),
            _LEAST_GAIN,
            rng,
        )
        if ground.work[0] >= until or before - way.cost < 0.005 * way.length:
            break
    return way


def in_steps(ground: Ground, way: Way, limits: Floats, step: float, rng: np.random.Generator) -> Way:
    """With rounded corners, and moves that change no joint by more than `step`."""
    even = Way.through(ground, _evenly(way.states, step))
    if even.cost > 1.05 * way.cost + _SPACING:  # it has cut a corner
        even = Way.through(ground, divided(way.states, step, np.inf))
    if even.cost == np.inf:
        return even
    even = _changed(ground, even, limits, _SMOOTHING * len(even.prices), np.inf, 6, _LEAST_GAIN / 10, rng)
    # Blurring cuts corners, where the obstacles are. Adding back what it took spreads each bend instead.
    blurred = _blurred(even.states)
    taken = _blurred(even.states - blurred)
    for times in _RESTORED:
        rounded = np.vstack([blurred[0], (blurred + times * taken)[1:-1].clip(*limits), blurred[-1]])
        if (smooth := Way.through(ground, _evenly(rounded, step))).cost < _ROUNDING * even.cost:
            return smooth
    return Way.through(ground, divided(even.states, step, np.inf))


def _evenly(states: Floats, step: float) -> Floats:
    marks = np.append(0, np.abs(np.diff(states, axis=0)).max(axis=1).cumsum())
    return _at(states, marks, np.linspace(0, marks[-1], 1 + max(1, int(np.ceil(marks[-1] / step - 1e-9)))))


def _blurred(states: Floats) -> Floats:
    states = states.copy()
    for _ in range(4):
        states[1:-1] = (states[:-2] + 2 * states[1:-1] + states[2:]) / 4
    return states
