"""How bold the next plan may be. Pure functions of a task's account: none searches, or keeps anything.

EXPLORE      search, with the task's caution    -> EXPLOIT when a plan would overdraw the credit
EXPLOIT      take the best known route, or search with full caution where there is none
RETRY        search through ways that were blocked long ago    -> EXPLOIT when that has failed too often
LAST_RESORT  with no way left, search through all of them      -> EXPLORE when one has opened
"""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

from raycmax.common.arrays import Ints
from raycmax.planner.outcomes.model import CAREFUL, Boldness, Doubt, Failures


class _Constants(NamedTuple):
    most_credit: float = 0.75
    """In routes. A task also starts with this much."""
    least_credit: float = 0.15
    """With less, an attempt would be given up before it could show anything."""
    gain_credit: float = 10.0
    """A better route pays for this many times its saving in further attempts."""
    most_fruitless: int = 2
    """After this many trips in a row that cost more than the best known route, that route is taken once."""
    fade: float = 0.9
    """Caution halves as often as it can without falling below this to the power of the task's trips."""
    wariness: float = 4.0
    """The caution of a robot in a fleet, which has little to gain from a discovery that another may make."""
    retry_budget: float = 0.1
    retry_ages: tuple[int, int] = (3, 17)
    """Trips after which a blocked way is due again: one that once worked, and any other. The first also
    lies between two retries."""
    failure_share: float = 0.25
    """Of a trip's cost, what its failed retries may add up to."""
    last_resorts: tuple[int, int] = (5, 20)
    """With no way left, the blocked ones are tried this often: the second if one has worked before."""
    last_resort_steps: tuple[int, int] = (20, 60)
    """Or until that has taken this many steps."""
    same_start: float = 2.0
    """In steps. Where states do not repeat, starts this near each other share an account."""
    most_accounts: int = 2000


EXPLORATION = _Constants()
SLACK = 1 + 1e-9


class Mode(StrEnum):
    """The values name the search in a step's record."""

    EXPLORE = "memory"
    EXPLOIT = "best known route"
    RETRY = "retry"
    LAST_RESORT = "last resort"


@dataclass(frozen=True)
class Account:
    """For one start and one goal. The fields of these records are part of the checkpoint format."""

    start: tuple[float, ...] = ()
    trips: int = 0
    caution: float = 1.0
    credit: float = EXPLORATION.most_credit
    """What may still be spent beyond the best known route, in routes."""
    fruitless: int = 0
    proven_at: int = -1
    """The belief's version when a search without caution last failed to beat the known route."""
    best_steps: tuple[int, ...] = ()
    """The best trip: the numbers of its first and its last step in the log, and how many it has."""
    effort: int = 0
    """The most expansions of a search at the full weight."""
    tightenings: int | None = None
    """How often the weight can fall before a search takes more than that, once this is known."""


@dataclass(frozen=True)
class Retries:
    """The one account for all tasks."""

    credit: float = 0.0
    trips_since: int = 0
    last_resorts: tuple[int, ...] = ()
    """The count of steps at each since a way last opened."""
    most_caution: float = 1.0
    """It may be less for the trip after a `forget`."""


@dataclass(frozen=True)
class Trip:
    account: Account = Account()
    retries: Retries = Retries()
    version: int = -1
    """The belief's at the start, once the trip has begun."""
    mode: Mode = Mode.EXPLORE
    boldness: Boldness = CAREFUL
    known_cost: float | None = None
    """That of the best known route at the start, if the task has been done before."""
    plain_cost: float | None = None
    """What it would cost without its retry; None if it has none."""
    spent: float = 0.0
    """With the price of its collisions."""
    wasted: float = 0.0
    """On moves that went wrong."""
    yields: bool = False
    """It leaves to others of its fleet what would teach them all."""


def begin(trip: Trip, budget: float, repeatable: bool) -> Trip:
    """Given whether a route that was travelled can be counted on."""
    account, known = trip.account, trip.known_cost is not None
    affordable = account.credit > EXPLORATION.least_credit and account.fruitless < EXPLORATION.most_fruitless
    explores = budget > 0 and affordable and account.proven_at != trip.version
    caution = account.caution if (known and explores) or not repeatable else 1.0
    trip = replace(trip, boldness=Boldness(min(caution, trip.retries.most_caution)))
    if trip.retries.last_resorts:  # a mere change of goal does not renew those
        return _doubting(trip, Mode.LAST_RESORT, Doubt(*[trip.retries.last_resorts[-1]] * 3))
    return replace(trip, mode=Mode.EXPLOIT if known and not explores else Mode.EXPLORE)


def yielding(trip: Trip, budget: float) -> Trip:
    """In place of `begin`, for a robot that is new to its task or has not the turn to explore."""
    trip, caution = begin(trip, budget, repeatable=True), EXPLORATION.wariness * trip.retries.most_caution
    return replace(trip, boldness=trip.boldness._replace(caution=caution), yields=True)


def wary(trip: Trip) -> Trip:
    """Until the task has been repeated often enough for its caution to fade."""
    caution = EXPLORATION.wariness if trip.boldness.caution == 1 else trip.boldness.caution
    return replace(trip, boldness=trip.boldness._replace(caution=caution))


def explores(trip: Trip) -> bool:
    """Whether it may try a way that the task does not need."""
    bold = trip.known_cost is not None or trip.boldness.caution < 1
    return trip.mode == Mode.RETRY or (trip.mode == Mode.EXPLORE and bold and not trip.yields)


def faded(account: Account) -> Account | None:
    """With half the caution, if the task has been repeated often enough for a longer shot to pay."""
    lower = account.caution / 2
    if not lower or lower < EXPLORATION.fade**account.trips:
        return None
    return replace(account, caution=lower * (lower > 0.01))


def bolder(trip: Trip) -> Trip | None:
    if not (account := faded(trip.account)):
        return None
    return replace(trip, account=account, boldness=trip.boldness._replace(caution=account.caution))


def proven(trip: Trip, version: int) -> Trip:
    """No route is better than the known one, as far as this belief can tell."""
    return replace(trip, account=replace(trip.account, proven_at=version))


def affords(trip: Trip, cost: float) -> bool:
    """Whether the credit covers a plan of this cost from here."""
    return trip.known_cost is None or trip.spent + cost <= (1 + trip.account.credit) * trip.known_cost


def exploiting(trip: Trip) -> Trip:
    return replace(trip, mode=Mode.EXPLOIT, boldness=Boldness(max(1.0, trip.boldness.caution)))


def due_doubts(trip: Trip, trip_starts: tuple[int, ...], failures: Failures, hopeful: bool) -> list[Doubt]:
    """The retries that this trip may begin with, the mildest first.

    Unless it is `hopeful`, ways that never worked are left alone.
    """
    ages, retries = EXPLORATION.retry_ages, trip.retries
    owes_best_route = trip.account.fruitless >= EXPLORATION.most_fruitless
    if retries.credit <= 0 or retries.trips_since < ages[0] or retries.last_resorts or owes_best_route:
        return []
    once_worked, blocked = (trip_starts[-age] if len(trip_starts) > age else 0 for age in ages)
    due = dict.fromkeys([Doubt(once_worked), Doubt(once_worked, blocked * hopeful)])
    return [doubt for doubt in due if doubt.covers(failures).any()]


def retrying(trip: Trip, doubt: Doubt, plain_cost: float) -> Trip:
    trip = replace(
        trip, plain_cost=trip.known_cost or plain_cost, retries=replace(trip.retries, trips_since=0)
    )
    return _doubting(trip, Mode.RETRY, doubt)


def last_resort(trip: Trip, now: int, failures: Failures, own: Ints) -> Trip | None:
    """Doubt everything, unless that was done often enough: a wall may have been bad luck, or be gone.

    `own` are the numbers of the robot's own steps.
    """
    earlier, worked = trip.retries.last_resorts, bool(failures.worked.any())
    if not len(failures.steps) or len(earlier) >= EXPLORATION.last_resorts[worked]:
        return None
    if earlier and (now == earlier[-1] or (own > earlier[0]).sum() > EXPLORATION.last_resort_steps[worked]):
        return None
    trip = replace(trip, retries=replace(trip.retries, last_resorts=(*earlier, now)))
    return _doubting(trip, Mode.LAST_RESORT, Doubt(now, now, now))


def _doubting(trip: Trip, mode: Mode, doubt: Doubt) -> Trip:
    return replace(trip, mode=mode, boldness=trip.boldness._replace(doubt=doubt))


def after_step(trip: Trip, cost: float, in_vain: bool, opened: bool) -> Trip:
    """The step may have been made `in_vain`, or may have `opened` a way that was believed to be blocked."""
    trip = replace(trip, spent=trip.spent + cost, wasted=trip.wasted + cost * in_vain)
    most = min(trip.retries.credit, EXPLORATION.failure_share * (trip.plain_cost or 0))
    if in_vain and trip.mode == Mode.RETRY and trip.wasted >= most:
        return exploiting(trip)
    if opened and trip.mode == Mode.LAST_RESORT:
        return _doubting(replace(trip, retries=replace(trip.retries, last_resorts=())), Mode.EXPLORE, Doubt())
    return trip


def settled_account(trip: Trip, after: float | None, budget: float, fell: bool = False) -> Account:
    """Given the best known route's cost `after` the trip. A fall turns the most credit into debt."""
    before, account = trip.known_cost, replace(trip.account, trips=trip.account.trips + 1, fruitless=0)
    if not (before and after):
        return account
    if after > before * SLACK:  # the world has changed, and the task starts afresh
        return Account(account.start, trips=1, best_steps=account.best_steps)
    spent = trip.spent if trip.plain_cost is None else before  # a retry has its own budget
    earned = EXPLORATION.gain_credit * (before - after) - max(0.0, spent - before)
    most = -EXPLORATION.most_credit if fell else EXPLORATION.most_credit
    credit = min(most, account.credit + budget + earned / after)
    return replace(
        account, credit=credit, fruitless=(trip.account.fruitless + 1) * (trip.spent > after * SLACK)
    )


def settled_retries(trip: Trip, budget: float | None) -> Retries:
    """A retry may overdraw its credit. The next one then waits until that is paid off."""
    budget = EXPLORATION.retry_budget if budget is None else budget
    credit, loss = (
        trip.retries.credit,
        0.0 if trip.plain_cost is None else max(0.0, trip.spent - trip.plain_cost),
    )
    if trip.spent:
        credit = min(
            credit + budget * (trip.spent - loss) - loss, budget * EXPLORATION.retry_ages[1] * trip.spent
        )
    return Retries(credit, trip.retries.trips_since + bool(trip.spent))
