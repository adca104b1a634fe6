"""Takes a fleet's news into one robot's learner."""

from collections import defaultdict
from contextlib import suppress

import numpy as np

from raycmax.common.archive import unpacked
from raycmax.common.arrays import Floats
from raycmax.common.errors import InputError
from raycmax.driver.core.controller import Controller
from raycmax.driver.fleet.mailbox import Mailbox
from raycmax.learner.fleet.messages import Ground, Item, Kind
from raycmax.learner.outcomes.fitter import BODY, TERRAIN
from raycmax.learner.senses import Senses
from raycmax.learner.values.neural import NeuralLearner
from raycmax.learner.values.sharing import Batch

_TEACHERS = 5
"""The latest robots whose lessons of a kind are kept."""


def points_in(
    news: list[Item], senses: Senses, freed: dict[int, Floats]
) -> tuple[list[Floats], dict[int, Floats]]:
    """Those that are blocked in the end, and those `freed` by their cells, which may have been so before."""
    items = [item for item in news if item.kind in (Kind.BLOCKED, Kind.FREED, Kind.UNSEEN)]
    if items and senses.sensed is None:
        with suppress(InputError):
            senses.changes(np.frombuffer(items[0].data)[None], None)
    if (sensed := senses.sensed) is None:
        return [], {}
    # One robot's points of the wrong size must not stop the others.
    items = [item for item in items if len(item.data) == 8 * sensed.geometry.axes]
    points = np.frombuffer(b"".join(item.data for item in items)).reshape(-1, sensed.geometry.axes).copy()
    blocked, freed = dict[int, Floats](), dict(freed)
    for item, key, point in zip(items, sensed.geometry.keys(points).tolist(), points, strict=True):
        now, before = (blocked, freed) if item.kind == Kind.BLOCKED else (freed, blocked)
        now[key] = point
        before.pop(key, None)
    return list(blocked.values()), freed


def take_steps(controller: Controller, ground: Ground, news: list[Item], same_units: bool) -> None:
    """And the lessons, if the robot has measured the model as the others have."""
    learner, items = controller.learner, defaultdict[int, list[Item]](list)
    for item in news:
        items[item.kind].append(item)
    forgotten, lessons = [item.robot for item in items[Kind.FORGOTTEN]], learner.evidence.lessons
    excused = np.frombuffer(b"".join(item.data for item in items[Kind.EXCUSED]), np.int64)
    if forgotten or len(excused):
        rows = learner.log.everyone
        controller.withdraw((rows["robot"] == 0) & np.isin(rows["index"], excused), forgotten)
    if steps := items[Kind.STEP]:
        told = np.frombuffer(b"".join(item.data for item in steps), ground.row).copy()
        told["robot"] = [item.robot for item in steps]
        learner.hear(told, controller.goal)
        controller.context.outdate_searches()
    changed = False
    for kind, name in ((Kind.BODY, BODY), (Kind.TERRAIN, TERRAIN)):
        held, new = lessons.get(name, {}), items[kind][-_TEACHERS:] * same_units
        outdated = {str(robot) for robot in (*forgotten, *(item.robot for item in new))}
        kept = [each for each in held.items() if each[0] not in outdated]
        kept += [(str(item.robot), lesson) for item in new if (lesson := unpacked(item.data))]
        if new or len(kept) < len(held):
            lessons[name], changed = dict(kept[-_TEACHERS:]), True
    if changed:
        learner.reconsider()


class SharedValues:
    """A robot goes on fitting its own copy of the residuals, so that it needs nobody to get out of a hollow.

    It sends the data of each Adam step too, and takes the central weights in place of its own.
    """

    def __init__(self, values: NeuralLearner, mailbox: Mailbox, most_behind: int) -> None:
        self._values, self._mailbox, self._most_behind = values, mailbox, most_behind
        self._following = False
        """Whether its networks have the inputs and the units of the central ones."""
        self._made = self._fitted = 0
        """Its batches since it last took weights, and those that the learner had fitted then."""
        self._reset_at = 0
        values.on_fit, mailbox.updates = self._send, -1

    def _send(self, batch: Batch) -> None:
        if self._following:
            self._made += 1
            with self._mailbox.open() as mailbox:
                mailbox.batches.append(batch)

    def update(self, controller: Controller, between_trips: bool) -> None:
        values = self._values
        with self._mailbox.open() as mailbox:
            if not (latest := mailbox.latest):
                return
            if mailbox.generation < 0:
                mailbox.generation = latest.generation
            if latest.generation != mailbox.generation:  # a robot was forgotten
                mailbox.generation, mailbox.updates, mailbox.own_weights = latest.generation, -1, None
                mailbox.batches.clear()
                self._following = False
                controller.trainer.cancel()
                values.reset_values()
                self._reset_at = values.updates
            if not latest.trained and values.updates > self._reset_at and values.trainers:
                mailbox.own_weights = values.weights()
            found, mailbox.weights = mailbox.weights, None
            if not found:
                return
            (weights, fitted), mailbox.updates = found, found[0].updates
        # A learner that lags would take back what the robot has just learned.
        if between_trips or not self._following or self._made - (fitted - self._fitted) <= self._most_behind:
            if not self._following:
                controller.trainer.cancel()
            values.adopt(weights)
            controller.scaling.cost_scale = weights.basis.get("cost_scale", controller.scaling.cost_scale)
            controller.context.outdate_searches()
            self._following, self._made, self._fitted = True, 0, fitted
