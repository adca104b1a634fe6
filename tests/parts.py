"""A learner and its solvers without a driver, so that each part can be tested alone."""

from collections import Counter
from dataclasses import replace

import numpy as np

from raycmax.driver.settings import AgentSettings
from raycmax.learner.learner import Learner
from raycmax.learner.log import Log
from raycmax.learner.senses import Senses
from raycmax.planner.agents.memory.agent import Memory
from raycmax.planner.experience.localise import Localiser
from raycmax.planner.model.calibration import calibrate
from raycmax.planner.model.checked_model import tests_validity as has_validity_test
from raycmax.planner.search.budget import Budget
from raycmax.planner.search.lookahead import Frame
from raycmax.planner.solvers.choice import solver_for
from raycmax.planner.solvers.notes import Notes
from raycmax.planner.solvers.solver import Aim


class Bench:
    def __init__(self, model, origin, goal, **settings):
        origin, self.goal = np.array(origin), np.array(goal, float)
        self.settings = AgentSettings.parse({**Memory.defaults, "values": "table", **settings})
        space = calibrate(model, origin)
        frame = Frame(space, integer_goals=space.integer, tests_validity=has_validity_test(model, origin))
        self.model = frame.checked(model)
        self.learner = Learner(self.model, frame, 1.0 * origin, Memory(), self.settings, Senses(model, None))
        self.learner.follow(self.model, frame, self.goal)
        self.notes, self._localisers, self._made = Notes(space, 10**6), {}, Counter()

    def step(self, state, action, reached, robot=0, cost=1.0, fell=False, **more):
        """As that robot's driver would judge it."""
        learner = self.learner
        new = Localiser(learner.experience, 0.05, lambda: learner.states_repeat)
        localiser, state, reached = (
            self._localisers.setdefault(robot, new),
            np.array(state),
            np.array(reached),
        )
        step = localiser.step(self.model, state, action, cost, reached, self.goal, fell)
        localiser.expect(step.next_state, reached)
        return replace(step, index=(self._made[robot] if robot else learner.log.made) + 1, **more)

    def observe(self, *move, robot=0, **options):
        """Another robot's step is heard as that one has logged it."""
        step = self.step(*move, robot=robot, **options)
        if not robot:
            self.learner.observe(step)
            return
        log, self._made[robot] = Log(self.model.space, 1), step.index
        log.add(step)
        log.rows["robot"], log.rows["previous"] = robot, step.follows
        self.learner.hear(log.rows, self.goal)

    @property
    def belief(self):
        """With everything fitted."""
        if fit := self.learner.next_fit(urgent=True):
            self.learner.adopt(fit())
        return self.learner.belief

    def solver(self, belief=None):
        belief = belief or self.belief
        budget = Budget(self.settings.expansions)
        return solver_for(belief)(belief, self.model, self.settings, Aim(self.goal), self.notes, budget)

    def sense(self, blocked=None, free=None):
        changes = self.learner.senses.changes(blocked, free)
        self.learner.senses.apply(*changes)
        self.learner.heed_senses(len(changes[1]) > 0)
