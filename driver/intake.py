"""A real step on its way into the records and the learner, which an exception may break off."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from raycmax.common.arrays import Array, Floats
from raycmax.common.errors import InputError, ModelError, StorageError
from raycmax.driver.core.controller import Controller
from raycmax.driver.records import StepRecord
from raycmax.driver.standing import StepEnd
from raycmax.driver.step_records import UNDECIDED, Decided, describe_step
from raycmax.driver.storage.ledger import Ledger
from raycmax.planner.experience.step import Outcome, Step

_log = logging.getLogger(__name__)


@dataclass
class RealStep:
    state: Array
    action: int | Floats
    cost: float | None
    next_state: Array
    terminated: bool
    goal: Array | None
    succeeded: bool | None
    collided: bool | None
    index: int = 0
    judged: tuple[Step, StepRecord] | None = None
    """Beside the model's prediction, once the model has given one."""
    learned: bool = False
    broken_off: bool = False
    """If so, it may be on disk already."""

    def repeats(self, other: "RealStep") -> bool:
        return (
            (self.cost, self.terminated) == (other.cost, other.terminated)
            and np.array_equal(self.action, other.action)
            and np.array_equal(self.state, other.state)
            and np.array_equal(self.next_state, other.next_state)
        )


class Intake:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self.pending: RealStep | None = None
        """The step of an `observe` that was broken off. The next call finishes it."""
        self.decided: Decided | None = None
        self.standing: Outcome = "aborted"
        """The outcome if the repetition ended now."""
        self._last: StepEnd | None = None

    def stand_at(self, end: StepEnd | None) -> None:
        """None if no step of this repetition is known to have led to where the robot is."""
        self.decided, self._last, self.standing = None, end, end.outcome if end else "aborted"

    def arrive(self, controller: Controller, pose: Array, goal: Array) -> None:
        """`act` has found the robot at the goal."""
        last = self._last
        self.standing = last.outcome if last and last.denies_arrival(controller, pose, goal) else "goal"

    def take(self, controller: Controller, real: RealStep) -> StepRecord:
        if self.pending and self.pending.repeats(real):
            real = self.pending
        else:
            self.finish(controller)
            real.index = self._ledger.steps
        with self._keeping(controller, real):
            record = self._take_in(controller, real)
            if not controller.cycle:  # it would take too long, and the files have every step
                self._ledger.checkpoint()
        return record

    @contextmanager
    def _keeping(self, controller: Controller, real: RealStep) -> Iterator[None]:
        """If the block is broken off, the step is written down and stays pending, unless it was refused."""
        try:
            self.pending = real
            yield
            self.pending = None
        except BaseException as error:
            refused = isinstance(error, InputError | StorageError) and not isinstance(error, ModelError)
            if refused and not real.broken_off and self._ledger.steps == real.index:
                self.pending = None
                raise
            real.broken_off = True
            self._ledger.log(real.index, self._record(controller, real), again=True)
            raise

    def _take_in(self, controller: Controller, real: RealStep) -> StepRecord:
        """Judge, write down and learn a step, or do what is left of that."""
        if real.judged is None:
            step = controller.compare(
                real.state, real.action, real.cost, real.next_state, real.terminated, real.goal
            )
            if real.collided is not None or real.succeeded is not None:
                contact = step.contact if real.collided is None else real.collided
                step = replace(step, contact=contact, bumped=bool(real.collided), succeeded=real.succeeded)
            real.judged = (
                step,
                describe_step(controller, self._ledger, step, real.state, real.next_state, self.decided),
            )
        step, record = real.judged
        self._ledger.log(real.index, record, real.broken_off)
        with self._ledger.stepping(real.index, record):
            self.stand_at(StepEnd.of(step))
            if not real.learned:
                controller.learn(step)
                real.learned = True
        return record

    def finish(self, controller: Controller | None) -> None:
        """A step on which the model fails again is passed over, or no later call could succeed."""
        if not (controller and (real := self.pending)):
            return
        try:
            self._take_in(controller, real)
        except StorageError:
            raise
        except Exception as error:
            _log.warning("step %d is counted, but learning from it failed again: %r", real.index + 1, error)
            self._ledger.log(real.index, record := self._record(controller, real), again=True)
            with self._ledger.stepping(real.index, record):
                if not real.judged:
                    self.stand_at(StepEnd(real.next_state, None, False, real.terminated, None))
                    controller.pass_over()
        self.pending = None

    def _record(self, controller: Controller, real: RealStep) -> StepRecord:
        """As much as is known, without asking the model."""
        if real.judged:
            return real.judged[1]
        goal = None
        if controller.goal is not None:  # a first goal of the wrong size would spoil the file
            goal = controller.model.native_goals(controller.goal) if real.goal is None else real.goal
        return StepRecord(
            repetition=len(self._ledger.repetitions),
            state=real.state.tolist(),
            action=np.asarray(real.action).tolist(),
            cost=real.cost or controller.space.unit_cost,
            cost_measured=bool(real.cost),
            next_state=real.next_state.tolist(),
            goal=None if goal is None else goal.tolist(),
            terminated=real.terminated,
            predicted=real.next_state.tolist(),
            expansions=controller.context.since_step.spent,
            succeeded=real.succeeded,
            judged=False,
            collision=real.collided,
            predicted_cost=None,
            discrepancy=False,
            blocked=False,
            losses={},
            **UNDECIDED,
        )
