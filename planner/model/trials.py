"""Measures a `Body` by trying its model, since nothing of that is declared."""

from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from raycmax.common.arrays import Bools, Floats
from raycmax.planner.model.body import Body, turn_pairs
from raycmax.planner.model.checked_model import CheckedModel


class _Constants(NamedTuple):
    trials: int = 96
    trial_steps: int = 32
    """Random drives, which show how far each axis moves."""
    switching: float = 0.12
    """The chance a step that one of them takes another command."""
    settling: int = 6
    """Steps in which a shifted axis must leave a robot at rest as it is."""
    unchanged: float = 0.02
    """In typical moves."""
    idle: float = 0.6
    """The share of the trials' steps on which an axis that is only pushed lies still."""
    unsteered: float = 0.9
    """The share of them on which an axis that no command steers moves alike in all trials."""
    turn: float = 0.7
    """Radians by which a robot is turned, to see whether its moves turn with it."""
    effort: float = 0.3
    """The regulator's price for a command. With less, a robot that lags would swing."""
    direct: float = 0.15
    """An inner axis is a velocity if it moves the place by this share of what the best does."""
    reach: float = 200.0
    """How far from the start it is tried whether places are forbidden."""
    response: int = 4
    """Steps over which the brake's feedback means to take the speed away."""


TRIALS = _Constants()


def measure_body(model: CheckedModel, origin: Floats) -> Body:
    """Around a first state (D,). The same model and state always give the same."""
    trials = _Trials(model, origin)
    body = _sorted_axes(trials, np.zeros(len(origin), bool))
    if (tallies := trials.tallies(body)).any():
        body = _sorted_axes(trials, tallies)
    return trials.complete(body)


def _sorted_axes(trials: "_Trials", tallies: Bools) -> Body:
    """With its rest, and each axis in its kind. The `tallies` (D,) are known to only keep count."""
    rest, trim = trials.rest(tallies)
    free, forgotten = (each & ~tallies for each in trials.shifts(rest, trim))
    heading, turned = trials.heading(free)
    changes, others = trials.influences(free), np.arange(len(free)) != heading
    # A place's axis changes no move but those of axes that keep count. A steering angle, say, does.
    straight = free & others & (trials.space.periods == 0)
    passive = (straight | forgotten | tallies) & ~np.eye(len(free), dtype=bool)
    straight &= ~(changes & ~passive).any(axis=1) | np.isin(np.arange(len(free)), turned[:1])
    counting = changes[straight].any(axis=0) & (straight | forgotten)
    counting &= np.count_nonzero(straight & ~counting) >= 2
    moving = straight & ~counting
    pushed = moving & trials.idle & (moving & ~trials.idle).any()
    kinds = moving & ~pushed, ~(straight | counting | tallies) & others, counting & forgotten, pushed
    places, inner, looked_up, still = map(np.flatnonzero, kinds)
    space = trials.space
    return Body(space, space.scales, rest, trim, places, inner, looked_up, still, heading, turned)


class _Trials:
    """Random drives of the model."""

    def __init__(self, model: CheckedModel, origin: Floats) -> None:
        assert model.bounds
        self.model, self.origin, self.bounds, self.space = model, origin, model.bounds, model.space
        rng, shape = np.random.default_rng(0), (TRIALS.trial_steps, TRIALS.trials)
        drawn = rng.uniform(-1.3, 1.3, (*shape, len(self.bounds))).clip(-1, 1)
        switches = (rng.random(shape) < TRIALS.switching).cumsum(axis=0).clip(max=shape[0] - 1)
        self.commands = drawn[switches, np.arange(shape[1])]
        self.held = np.broadcast_to(drawn[0], drawn.shape)
        states, moves = (each.reshape(-1, len(origin)) for each in self._drive(origin, self.commands))
        # An angle that the model wraps without saying so.
        jumps = (np.abs(np.abs(moves) - 2 * np.pi) < 1).any(axis=0) & (np.ptp(states, axis=0) < 2.1 * np.pi)
        self.space = replace(self.space, periods=np.where(jumps, 2 * np.pi, self.space.periods))
        self.space = replace(self.space, scales=_typical(self.space.difference(moves, 0 * moves), 1.0))
        self.idle = (moves == 0).mean(axis=0) > TRIALS.idle
        some = slice(None, None, len(states) // TRIALS.trials + 1)
        self.states, self.tried = states[some], self.commands.reshape(len(states), -1)[some]

    def _moves(self, states: Floats, commands: Floats) -> Floats:
        """They are 0 where the model has no answer."""
        with np.errstate(all="ignore"):
            reached = self.model.step(states, self.bounds.controls(commands))[0]
            return np.nan_to_num(self.space.difference(reached, states), posinf=0, neginf=0)

    def _drive(self, start: Floats, commands: Floats, body: Body | None = None) -> tuple[Floats, Floats]:
        """(T, B, D) the states and the moves. A `body` is held in its place, and kept valid."""
        states, moves = [np.broadcast_to(start, (commands.shape[1], start.shape[-1])).copy()], []
        for each in commands:
            moves.append(self._moves(states[-1], each))
            reached = states[-1] + moves[-1]
            if body:
                reached = np.where(np.isin(np.arange(len(start)), body.inner), reached, start)
                if self.model.is_valid(start):
                    reached = np.where(self.model.is_valid(reached)[:, None], reached, states[-1])
            states.append(reached)
        return np.array(states[:-1]), np.array(moves)

    def tallies(self, body: Body) -> Bools:
        """(D,) the axes that run on whatever the robot does, as a clock or a battery's charge does.

        Were they taken for places or for speeds, it would try to hold them still.
        """
        drives = np.array([self._drive(start, self.commands)[1] for start in (self.origin, body.rest)])
        ways, axes = drives / self.space.scales, np.arange(len(self.origin))
        unsteered = np.isclose(ways[0], np.median(ways[0], axis=1, keepdims=True)).mean(axis=(0, 1))
        one_way = (ways >= 0).all(axis=(0, 1, 2)) | (ways <= 0).all(axis=(0, 1, 2))
        # A glider's height, too, goes one way. But a state begins with its place.
        leading = np.logical_and.accumulate(np.isin(axes, body.places))
        one_way &= ~(leading | np.isin(axes, [body.heading, *np.ravel(body.turned)]))
        return np.asarray(((unsteered > TRIALS.unsteered) | one_way) & ~self.idle & (axes > 0))

    def rest(self, tallies: Bools) -> tuple[Floats, Floats]:
        from scipy.optimize import least_squares

        axes, units, own = len(self.origin), self.space.scales, ~tallies

        def unrest(changes: Floats) -> Floats:
            """(B, D + U) -> (B, 2 D + U). Of all states of rest, the nearest is wanted."""
            states = self.origin + changes[:, :axes] * units * own
            moves = self._moves(states, changes[:, axes:].clip(-1, 1)) * own
            return np.hstack([moves / units, 1e-3 * changes, 0.1 * (np.abs(changes[:, axes:]) - 1).clip(0)])

        def misses(change: Floats) -> Floats:
            return np.asarray(unrest(change[None])[0])

        def slopes(change: Floats) -> Floats:
            nudges = 1e-3 * np.eye(len(change))
            return np.asarray(
                np.subtract(*np.split(unrest(np.vstack([change + nudges, change - nudges])), 2)).T / 2e-3
            )

        commands = np.vstack([self.bounds.basics, self.held[0]])
        starts = np.pad(commands, ((0, 0), (axes, 0)))
        starts = starts[np.argsort(np.square(unrest(starts)).sum(axis=1), kind="stable")[[0, 4, 16]]]
        found = [least_squares(misses, start, slopes, max_nfev=40) for start in starts]
        best = min(found, key=lambda result: result.cost).x
        rest = self.origin + best[:axes] * units * own
        rest[np.abs(rest) < TRIALS.unchanged * units] = 0
        return np.where(np.abs(best[:axes]) < TRIALS.unchanged, self.origin, rest), best[axes:].clip(-1, 1)

    def shifts(self, rest: Floats, trim: Floats) -> tuple[Bools, Bools]:
        """(D,) the axes whose shift a robot at rest keeps without stirring, and those that leave no trace."""
        axes, units = len(rest), self.space.scales
        shifts = np.vstack([np.zeros(axes), np.eye(axes), -np.eye(axes)])
        states = self._drive(rest + shifts * units, np.tile(trim, (TRIALS.settling + 1, len(shifts), 1)))[0][
            -1
        ]
        left = self.space.difference(states[1:], states[0]) / units
        forgotten = (np.abs(left) < TRIALS.unchanged).all(axis=1).reshape(2, axes).all(axis=0)
        kept = (np.abs(left - shifts[1:])[:, ~forgotten] < TRIALS.unchanged).all(axis=1)
        return np.asarray(kept.reshape(2, axes).any(axis=0) & ~forgotten), np.asarray(forgotten)

    def _differs(self, moves: Floats, others: Floats, share: float = 0.5) -> Bools:
        """(D,) whether more than this share of them do."""
        return np.asarray(
            (np.abs(moves - others) > TRIALS.unchanged * self.space.scales).mean(axis=0) > share
        )

    def heading(self, free: Bools) -> tuple[int, tuple[tuple[int, int], ...]]:
        """An angle with which a pair of free axes turns, and perhaps a velocity in the world's frame."""
        moves, pairs = (
            self._moves(self.states, self.tried),
            [(axis, axis + 1) for axis in range(len(free) - 1)],
        )
        places = [pair for pair in pairs if free[list(pair)].all()]
        velocities = [(), *((pair,) for pair in pairs if not free[list(pair)].any())]
        for axis, place, velocity, way in product(range(len(free)), places, velocities, (1, -1)):
            turned = tuple(pair if way > 0 else (pair[1], pair[0]) for pair in (place, *velocity))
            if axis not in np.ravel(turned):
                states = (
                    turn_pairs(self.states, turned[1:], TRIALS.turn) + TRIALS.turn * np.eye(len(free))[axis]
                )
                wanted, axes = turn_pairs(moves, turned, TRIALS.turn), np.ravel(turned)
                differs = self._differs(self._moves(states, self.tried), wanted)
                if self._differs(moves, wanted, 0.25)[axes[:2]].all() and not differs[[axis, *axes]].any():
                    return int(axis), turned
        return -1, ()

    def influences(self, free: Bools) -> Bools:
        """(D, D) whether a long shift along each free axis changes most moves along each other."""
        moves, changes = self._moves(self.states, self.tried), np.zeros((len(free), len(free)), bool)
        for axis in np.flatnonzero(free):
            shifted = self.states + TRIALS.settling * self.space.scales * np.eye(len(free))[axis]
            changes[axis] = self._differs(self._moves(shifted, self.tried), moves, 0.3)
        return changes

    def complete(self, body: Body) -> Body:
        """With its units and its ways of stopping."""
        states, moves = (
            each.reshape(-1, len(body.rest)) for each in self._drive(body.rest, self.commands, body)
        )
        units, spans = _typical(moves, self.space.scales), _typical(states - body.rest, self.space.scales)
        for shared in (*np.array(body.turned, int), body.places):
            units[shared], spans[shared] = np.linalg.norm(units[shared]), np.linalg.norm(spans[shared])
        units[body.pushed] = units[body.places[:1]].sum()
        periods = self.space.periods.copy()
        if body.turned:
            periods[body.heading] = 2 * np.pi
        body = replace(body, space=replace(self.space, scales=units, periods=periods), spans=spans)

        states, moves = self._drive(body.rest, self.held, body)
        speeds = np.maximum.accumulate(np.quantile(body.speed(moves / units), 0.9, axis=1))
        effects = body.in_own_frame(states[TRIALS.response], moves[TRIALS.response])[:, body.places]
        gains = np.linalg.lstsq(np.column_stack([self.held[0], np.ones(TRIALS.trials)]), effects)[0][:-1]
        brake = np.zeros((len(units), len(self.bounds)))
        if gains.size:
            gains[np.abs(gains).max(axis=1) < 0.25 * np.abs(gains).max()] = 0  # such a control steers
            brake[body.places] = np.linalg.pinv(gains, rtol=0.25)

        nudges = np.diag(0.1 * units * np.isin(np.arange(len(units)), body.inner))
        edges = ~self.model.is_valid(body.rest + np.stack([-nudges, nudges])) & self.model.is_valid(body.rest)
        reaches = np.stack([body.rest - states.min(axis=(0, 1)), states.max(axis=(0, 1)) - body.rest])
        edges |= (reaches < 0.01 * nudges.diagonal()) & (reaches[::-1] > nudges.diagonal())
        limits = np.where(edges, body.rest, [[-np.inf], [np.inf]])
        body = replace(
            body,
            speeds=tuple(speeds.tolist()),
            forbids=self._forbids(body),
            slowest=float(body.speed(self._moves(body.rest[None], body.trim[None])[0] / units)),
            brake=brake,
            limits=limits,
        )
        body = replace(body, steering=self._steering(body, brake, states, moves))
        return self._regulated(replace(body, mirror=self._mirror(body)))

    def _forbids(self, body: Body) -> bool:
        states, rng = np.tile(body.rest, (4 * TRIALS.trials, 1)), np.random.default_rng(0)
        reaches = np.geomspace(1, TRIALS.reach, len(states) - 1)[:, None] * body.unit
        states[1:, body.places] += reaches * rng.normal(size=(len(reaches), len(body.places)))
        costs = body.coast(self.model, states)[1]
        return bool(costs[0] < np.inf == costs.max())

    def _regulated(self, body: Body) -> Body:
        """With a linear-quadratic regulator, for a linear fit of its moves near rest."""
        inner = body.inner
        if body.turned or not 0 < len(body.places) <= len(inner):
            return body
        rng, count = np.random.default_rng(0), 8 * TRIALS.trials
        offsets, states = rng.uniform(-0.5, 0.5, (count, len(inner))), np.tile(body.rest, (count, 1))
        states[:, inner] += offsets * body.spans[inner]
        commands = (body.trim + rng.uniform(-1, 1, (count, len(body.trim)))).clip(-1, 1)
        moves, features = self._moves(states, commands), np.column_stack([offsets, commands, np.ones(count)])
        fitted = np.linalg.lstsq(features, (moves / body.spans)[:, inner], 1e-6)[0].T
        drift, push = np.eye(len(inner)) + fitted[:, : len(inner)], fitted[:, len(inner) : -1]
        direct = np.linalg.norm(np.linalg.lstsq(features, moves[:, body.places])[0][: len(inner)], axis=1)
        costs = np.eye(len(inner))
        for _ in range(
            2 * TRIALS.trial_steps
        ):  # Riccati's recursion, which also bears axes that nothing steers
            gains = np.linalg.solve(
                TRIALS.effort * np.eye(push.shape[1]) + push.T @ costs @ push, push.T @ costs @ drift
            )
            costs = np.eye(len(inner)) + drift.T @ costs @ (drift - push @ gains)
        regulator, rates = (
            np.zeros((len(body.rest), push.shape[1])),
            np.abs(np.linalg.eigvals(drift - push @ gains)),
        )
        regulator[inner] = gains.T / body.spans[inner, None]
        return replace(
            body,
            regulator=regulator,
            attitude=inner[direct < TRIALS.direct * direct.max()],
            settling=1 / (1 - rates[rates < 0.99].max(initial=0)),
        )

    def _mirror(self, body: Body) -> Floats | None:
        if not (np.abs(body.steering[0]) > 0.95).any():
            return None
        signs = np.where(np.abs(body.steering[0]) > 0.95, -1.0, 1.0)
        drives = (
            self._drive(body.rest, commands, body) for commands in (self.commands, signs * self.commands)
        )
        left, right = (
            body.in_own_frame(*(each.reshape(-1, len(body.rest)) for each in drive)) for drive in drives
        )
        gaps = np.array(
            [np.quantile(np.abs(left - sign * right), 0.7, axis=0) * body.own for sign in (1, -1)]
        )
        return (
            np.append(signs, 1.0 - 2 * gaps.argmin(axis=0))
            if gaps.min(axis=0).max() < TRIALS.unchanged
            else None
        )

    def _steering(self, body: Body, brake: Floats, states: Floats, moves: Floats) -> Floats:
        """From (T, B, D) the drives under the held commands."""
        steering, late = np.zeros((3, len(self.bounds))), slice(TRIALS.response, None, TRIALS.response)
        if not body.turned:
            return steering
        moves = body.in_own_frame(*(each[late].reshape(-1, states.shape[2]) for each in (states, moves)))
        commands = (self.held[late] - body.trim).reshape(len(moves), -1)
        commands = commands - commands @ np.linalg.pinv(brake, rtol=0.25) @ brake
        features = np.hstack([commands, commands * moves[:, body.turned[0][:1]]])
        gains = np.linalg.lstsq(features, moves[:, body.heading] * body.units[body.heading], 1e-3)[0].reshape(
            2, -1
        )
        if size := np.linalg.norm(way := gains[np.linalg.norm(gains, axis=1).argmax()]):
            steering[0], steering[1:, 0] = way / size, gains @ way / size
        return steering


def _typical(values: Floats, otherwise: Floats | float) -> Floats:
    """(N, D) -> (D,) the size of those that are not 0, which a few wild ones do not change."""
    sizes = np.abs(values)
    typical = [np.quantile(each[each > 1e-12], 0.7) if (each > 1e-12).any() else 0 for each in sizes.T]
    return np.where(np.array(typical) > 0, typical, otherwise)
