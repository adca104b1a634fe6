"""The fleet as users hold it: one learner, one pool of workers, and an agent for each robot."""

import copy
import tempfile
import uuid
from collections.abc import Mapping
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any, Self

from raycmax.common.errors import InputError, WorkerError
from raycmax.common.text import StrPath
from raycmax.driver.agent import Agent, builder_of, require_means
from raycmax.driver.agents import DEFAULT_AGENT, AgentChoice, make_strategy, name_of_choice, require_suited
from raycmax.driver.fleet import on_ray
from raycmax.driver.fleet.identity import identity_of, require_fleets_model
from raycmax.driver.fleet.line import Call, Courier, Line, calls_of
from raycmax.driver.fleet.mailbox import Mailbox
from raycmax.driver.fleet.member import Member
from raycmax.driver.references import resolve_function
from raycmax.driver.settings import AgentSettings, LoopSettings
from raycmax.driver.storage.floor_file import map_entry
from raycmax.driver.storage.recorder import write_map
from raycmax.driver.storage.recovery import Stored
from raycmax.driver.storage.run_folder import RunFolder, folder_of, holds_run, read_header
from raycmax.learner.fleet.central import CentralLearner
from raycmax.learner.fleet.messages import PROBE
from raycmax.learner.fleet.store import STORE
from raycmax.planner.model.checked_model import build_model
from raycmax.workers.settings import WorkerSettings

_LONGEST_NAME = 80
_OF_THE_FLEET = ("agent", "hidden_layers", "network", "workers", "address", "ship")
"""The settings in which no robot may differ from the others."""


class Fleet:
    """Robots that share what they learn of the world, while each learns its own body. See docs/fleets.md.

    Args:
        model: As for `Agent`. A function is called once for each robot.
        workers, address: The one pool of workers that all robots use.
        name: Runs the learner as a Ray actor, which other processes may `join` by this name.
        out: A folder for the learner and for this process's robots. A fleet that is there goes on.
        **settings: The `agent`, and the settings that each robot has unless it is given its own.
    """

    folder: RunFolder | None = None
    _description: dict[str, Any]

    def __init__(
        self,
        model: Any,
        workers: int = 0,
        address: str | None = None,
        name: str | None = None,
        out: StrPath | None = None,
        **settings: Any,
    ) -> None:
        self._begin(model, name, out)
        with ExitStack() as undo:
            undo.callback(self.close)
            self.folder = None if out is None else self._open(Path(out))
            stored = self.folder.header if self.folder and self.folder.started else None
            self._choose(stored, settings, self._out or Path())
            if stored:
                require_fleets_model(self._built, stored["fleet"]["model"], None)
            # A learner needs the cluster even without workers.
            own = {"workers": workers, "address": address if workers or name is None else None}
            self._pool_settings = WorkerSettings.parse_own(self._parsed(self._settings | own).model_dump())
            self._serve(address)
            require_fleets_model(self._built, self._description["model"], self._call("describe")[PROBE])
            if self.folder:
                described = {name: self._description[name] for name in ("agent", "settings")}
                described |= {"fleet": {"model": self._description["model"]}, "fingerprint": None}
                self.folder.describe(**described, **map_entry(self._built))
                write_map(self.folder.path, self._built)
            undo.pop_all()

    @classmethod
    def join(
        cls, name: str, model: Any, address: str = "auto", *, out: StrPath | None = None, **settings: Any
    ) -> Self:
        """The fleet that another process serves under this name, on this machine or on a cluster.

        Its robots have the fleet's settings, changed by these, and keep their records in `out`.
        With `workers=0` they do without the fleet's workers.
        """
        self = cls.__new__(cls)
        self._begin(model, _checked_name("a fleet", name), out)
        if (workers := settings.pop("workers", None)) not in (None, 0):
            raise InputError(
                f"workers is {workers!r}, but who joins a fleet shares its workers, or gives 0 for none"
            )
        self._pool_settings = WorkerSettings.parse_own(self._parsed(settings).model_dump())
        with ExitStack() as undo:
            undo.callback(self.close)
            reached = on_ray.reached(name, address, self._pool_settings)
            self._call, borrow = self._teardown.enter_context(reached)
            try:
                self._description = self._call("describe")
            except WorkerError as error:
                raise InputError(str(error)) from None
            require_fleets_model(self._built, self._description["model"], self._description[PROBE])
            self._choose(self._description, settings, Path(f"the fleet {name!r}"))
            if self._description["workers"] and workers is None:
                self._borrow = borrow
            undo.pop_all()
        return self

    def _begin(self, model: Any, name: str | None, out: StrPath | None) -> None:
        self.name = None if name is None else _checked_name("a fleet", name)
        self._out, self._model, self._built = None if out is None else Path(out), model, build_model(model)
        self._agents: dict[str, Member] = {}
        self._borrow: on_ray.Borrow | None = None
        self._teardown, self._closed = ExitStack(), False

    def _open(self, path: Path) -> RunFolder:
        return self._teardown.enter_context(closing(RunFolder(path, not holds_run(path), fleet=True)))

    def _choose(self, stored: dict[str, Any] | None, settings: dict[str, Any], where: Path) -> None:
        """The agent and the settings. No code is loaded on a folder's say, or on another process's."""
        choice: AgentChoice | None = settings.pop("agent", None)
        if stored:
            earlier = Stored(where, stored, None, False)
            choice, settings = earlier.strategy(choice), earlier.settings_with(settings)
        self._choice, self._settings = DEFAULT_AGENT if choice is None else choice, settings
        require_suited(make_strategy(self._choice), self._built)

    @staticmethod
    def _parsed(settings: Mapping[str, Any]) -> AgentSettings:
        for name in settings.keys() & LoopSettings.model_fields.keys():
            raise InputError(f"{name} is a setting of raycmax.run; with a Fleet, the loop is your own")
        return AgentSettings.parse({name: value for name, value in settings.items() if name != "agent"})

    def _serve(self, address: str | None) -> None:
        settings = self._parsed({**make_strategy(self._choice).defaults, **self._settings})
        require_means(settings)
        prefix = f"worker {uuid.uuid4().hex}"
        names = [f"{prefix} {place}" for place in range(self._pool_settings.workers)]
        self._description = {
            "agent": name_of_choice(self._choice),
            "settings": settings.model_dump(mode="json"),
            "model": identity_of(self._built),
            "workers": names,
        }
        if isinstance(settings.network, str):
            settings = settings.model_copy(update={"network": resolve_function(settings.network)})
        enter, folder = self._teardown.enter_context, self.folder.path if self.folder else None
        if names:
            self._borrow = enter(
                on_ray.hiring(self._built, builder_of(self._model), names, self._pool_settings)
            )
        if self.name is None:
            learner = enter(
                closing(CentralLearner(folder and folder / STORE, settings, self._description, False))
            )
            self._call: Call = calls_of(learner)
        else:  # without a folder of its own, it still needs one to restart from
            path = (folder or Path(enter(tempfile.TemporaryDirectory(prefix="raycmax-")))) / STORE
            build = partial(CentralLearner, path, settings, self._description, True)
            self._call = enter(on_ray.served(self.name, address, build, self._pool_settings.cluster_wait))

    def agent(self, name: str, *, out: StrPath | None = None, **settings: Any) -> Agent:
        """A robot that has what the fleet has learned so far. It leaves the fleet when it is closed.

        Its records go to `out`, by default a folder in the fleet's. A robot that is there goes on.
        """
        return self.admit(name, out, settings)

    def admit(self, name: str, out: StrPath | None, settings: Mapping[str, Any], **header: Any) -> Member:
        """`agent`, with further entries for its folder's header."""
        self._require_open()
        if _checked_name("a robot", name) in self._agents and self._agents[name].is_open:
            raise InputError(f"the fleet has a robot named {name!r} already")
        for setting in settings.keys() & _OF_THE_FLEET:
            raise InputError(f"{setting} is a setting of the whole fleet, and not of one robot")
        path = Path(out) if out is not None else self._out and folder_of(self._out, name)
        own = {key: value for key, value in self._settings.items() if key != "ship"} | dict(settings)
        choice = copy.deepcopy(self._choice)  # each needs a Strategy object of its own
        with ExitStack() as undo:
            known = path and holds_run(path) and read_header(path).get("life")
            if path and holds_run(path):
                agent = undo.enter_context(Member.load(path, self._model, choice, **own))
            else:
                agent = undo.enter_context(Member(self._model, choice, **own))
            life = known or uuid.uuid4().hex
            ticket, received = self._call("admit", name, life, agent.steps_made)
            line = (Line if self.name is None else Courier)(name, self._call, Mailbox(ticket))
            undo.callback(line.close)
            if recorder := agent.ledger.recorder:
                recorder.folder.describe(**header, life=life, robot=name)
            elif path:
                agent.record_in(
                    undo.enter_context(closing(RunFolder(path, new=True))), **header, life=life, robot=name
                )
            pool = self._borrow and self._borrow(agent.model, lambda: line.in_reach)
            agent.join(
                line, received, pool, partial(require_fleets_model, agent.model, self._description["model"])
            )
            undo.pop_all()
        self._agents = {other: each for other, each in self._agents.items() if each.is_open} | {name: agent}
        return agent

    def forget(self, robot: str) -> None:
        """Withdraw from the others what this robot has taught so far. The value residuals start afresh."""
        self.sync()
        self._call("forget", _checked_name("a robot", robot))
        self.sync()

    def sync(self) -> bool:
        """Wait until the learner has all steps of this process's robots, and they have all its news.

        Returns False if it has not answered within `cluster_wait`. No robot may be in a call meanwhile.
        """
        self._require_open()
        agents = [agent for agent in self._agents.values() if agent.is_open]
        return all(agent.sync() for agent in agents * 2)

    def robots(self) -> dict[str, dict[str, int]]:
        """For each robot that has ever joined, the learner's counts of its steps, arrivals and so on."""
        self._require_open()
        return dict(self._call("robots"))

    def _require_open(self) -> None:
        if self._closed:
            raise InputError("this fleet has been closed")

    def close(self) -> None:
        """Close this process's robots, and end whatever it has started. It may be repeated."""
        self._closed = True
        for agent in self._agents.values():
            self._teardown.callback(agent.close)
        self._agents = {}
        self._teardown.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _checked_name(of: str, name: Any) -> str:
    if not (isinstance(name, str) and name.isprintable() and 0 < len(name.encode()) <= _LONGEST_NAME):
        raise InputError(
            f"the name of {of} must be printable text of 1 to {_LONGEST_NAME} bytes, not {name!r:.100}"
        )
    return name
