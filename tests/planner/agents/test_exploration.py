"""The pure functions that set a plan's boldness, worked by hand."""

from dataclasses import replace

import numpy as np
import pytest

from raycmax.planner.agents.memory import exploration
from raycmax.planner.agents.memory.exploration import Account, Mode, Retries, Trip
from raycmax.planner.outcomes.model import CAREFUL, Boldness, Doubt, Failures

KNOWN = Trip(Account(trips=3, caution=0.5), version=4, known_cost=100.0)
STARTS = tuple(range(0, 200, 10))


def failures(*steps, worked=False, fell=False):
    return Failures(np.array(steps, int), np.full(len(steps), worked), np.full(len(steps), fell))


def begun(budget=0.02, **account):
    trip = exploration.begin(replace(KNOWN, account=replace(KNOWN.account, **account)), budget, True)
    return trip.mode, trip.boldness.caution


def test_a_trip_explores_only_with_credit_a_budget_and_something_left_to_find():
    assert begun() == begun(proven_at=3) == (Mode.EXPLORE, 0.5)
    assert (
        begun(budget=0) == begun(credit=0.1) == begun(fruitless=2) == begun(proven_at=4) == (Mode.EXPLOIT, 1)
    )


def test_a_trip_without_a_known_route_is_careful():
    assert exploration.begin(replace(KNOWN, known_cost=None), 0.02, True).boldness == CAREFUL


def test_caution_halves_as_the_trips_allow_and_ends_at_none():
    assert exploration.faded(Account(trips=6)) is None  # 0.9 ** 6 is over a half
    assert exploration.faded(Account(trips=7)).caution == 0.5
    assert exploration.faded(Account(trips=99, caution=1 / 64)).caution == 0
    assert exploration.faded(Account(trips=99, caution=0)) is None


def test_the_credit_bounds_what_a_trip_may_come_to():
    trip = replace(KNOWN, spent=75.0)
    assert exploration.affords(trip, 100)
    assert not exploration.affords(trip, 101)


@pytest.mark.parametrize(
    ("spent", "after", "credit", "fruitless"), [(130, 100, 0.22, 1), (99, 99, 0.52 + 10 / 99, 0)]
)
def test_a_loss_is_paid_from_the_credit_and_a_saving_earns_tenfold(spent, after, credit, fruitless):
    trip = replace(KNOWN, account=replace(KNOWN.account, credit=0.5), spent=spent)
    account = exploration.settled_account(trip, after, 0.02)
    assert (account.trips, account.credit, account.fruitless) == (4, pytest.approx(credit), fruitless)


def test_a_trip_that_fell_stops_exploration_although_it_cost_little():
    for fell, mode in [(False, Mode.EXPLORE), (True, Mode.EXPLOIT)]:
        account = exploration.settled_account(replace(KNOWN, spent=5), 100, 0.02, fell)
        assert exploration.begin(replace(KNOWN, account=account), 0.02, True).mode == mode


def test_a_known_route_that_has_become_dearer_starts_the_task_afresh():
    assert exploration.settled_account(replace(KNOWN, spent=150), 120, 0.02) == Account(trips=1)


def test_a_way_that_once_worked_is_due_sooner_than_one_that_never_did():
    def due(*steps, retries=Retries(credit=5, trips_since=3), hopeful=True, **kind):  # noqa: B008
        trip = replace(KNOWN, retries=retries)
        return exploration.due_doubts(trip, STARTS, failures(*steps, **kind), hopeful)

    assert due(100, worked=True)[0] == Doubt(170)
    assert (due(100), due(30)) == ([], [Doubt(170, 30)])
    assert not due(30, fell=True) + due(30, hopeful=False)
    assert due(100, worked=True, hopeful=False) == [Doubt(170)]
    assert not due(30, retries=Retries(credit=0, trips_since=3)) + due(30, retries=Retries(5, 2))


def test_a_retry_ends_when_its_failures_have_used_its_credit_and_its_loss_is_charged():
    trip = exploration.retrying(replace(KNOWN, retries=Retries(credit=2.0)), Doubt(9), 100)
    trip = exploration.after_step(trip, 1.0, in_vain=True, opened=False)
    assert trip.mode == Mode.RETRY
    trip = exploration.after_step(trip, 1.0, in_vain=True, opened=False)
    assert (trip.mode, trip.boldness) == (Mode.EXPLOIT, CAREFUL)
    assert exploration.settled_retries(replace(trip, spent=120), 0.1).credit == 2 + 10 - 20


def test_last_resorts_run_out_and_are_renewed_when_a_way_opens():
    trip, now = KNOWN, 50
    while later := exploration.last_resort(trip, now, failures(3), np.arange(now + 1)):
        trip, now = later, now + 1
    assert (now, trip.boldness) == (55, Boldness(1.0, Doubt(54, 54, 54)))
    assert exploration.last_resort(
        exploration.after_step(trip, 1, False, opened=True), now, failures(3), np.arange(now + 1)
    )
    assert exploration.last_resort(KNOWN, now, failures(), np.arange(now + 1)) is None
