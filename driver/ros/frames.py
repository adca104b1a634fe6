"""One robot's tf tree, as it was recorded."""

from array import array
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from raycmax.common.arrays import Floats
from raycmax.driver.ros.bag import Bag, frame_name, stamp_of
from raycmax.driver.ros.topics import Topics

_SAME = 0.02
"""In metres and in parts of a quaternion, by which a static transform may differ when it is sent again."""


@dataclass(frozen=True)
class Recorded:
    """The N valid messages that place a child frame in its parent."""

    name: str
    rows: Floats
    """(N, 9) the time of receipt, the stamp, the place, and a unit quaternion."""
    static: bool = False
    inverse: bool = False
    """It is passed from the parent to the child."""


class Samples:
    """Gathers `Recorded.rows`."""

    def __init__(self) -> None:
        self._numbers = array("d")

    def add(self, received: float, header: Any, place: Any, turn: Any) -> None:
        self._numbers.extend(
            [received, stamp_of(header), place.x, place.y, place.z, turn.x, turn.y, turn.z, turn.w]
        )

    def rows(self) -> Floats:
        rows = np.array(self._numbers).reshape(-1, 9)
        rows[~np.isfinite(rows[:, 4]), 4] = 0  # a satellite fix may have no height, and a plane needs none
        rows = rows[(np.abs(rows[:, 2:]) < 1e12).all(axis=1)]
        rows = rows[np.linalg.norm(rows[:, 5:], axis=1) > 0.1]
        rows[:, 5:] /= np.linalg.norm(rows[:, 5:], axis=1, keepdims=True)
        return np.asarray(rows)


class Frames:
    def __init__(self, bag: Bag, topics: Topics) -> None:
        samples = defaultdict[tuple[str, str, bool], Samples](Samples)
        for topic, received, message in bag.messages(*filter(None, (topics.tf, topics.tf_static))):
            for each in message.transforms:
                key = (
                    frame_name(each.child_frame_id),
                    frame_name(each.header.frame_id),
                    topic == topics.tf_static,
                )
                samples[key].add(received, each.header, each.transform.translation, each.transform.rotation)
        self._bag = bag
        self._parents = defaultdict[str, list[tuple[str, Recorded]]](list)
        for (child, parent, static), gathered in samples.items():
            if len(rows := gathered.rows()):
                self._parents[child].append((parent, Recorded(f"{parent} → {child}", rows, static)))
        self.names = {*self._parents, *(parent for links in self._parents.values() for parent, _ in links)}

    def listed(self) -> str:
        """For messages."""
        return f"its frames are {', '.join(sorted(self.names))}" if self.names else "it has no tf"

    def root(self, frame: str) -> str:
        return self._ancestry(frame)[-1]

    def linked(self, first: str, second: str) -> bool:
        return self.root(first) == self.root(second)

    def way(self, target: str, source: str) -> list[Recorded]:
        """The links whose product takes points from `source` into the linked frame `target`."""
        up, down = self._ancestry(target), self._ancestry(source)
        rising = [self._link(frame) for frame in up if frame not in down]
        falling = [self._link(frame) for frame in reversed(down) if frame not in up]
        return [Recorded(link.name, link.rows, link.static, inverse=True) for link in rising] + falling

    def _link(self, child: str) -> Recorded:
        links = [link for _, link in self._parents[child]]
        if any(link.static for link in links):
            rows = np.concatenate([link.rows for link in links])
            turns = rows[:, 5:] * np.where(rows[:, 5:] @ rows[0, 5:] < 0, -1, 1)[:, None]
            if max(np.ptp(rows[:, 2:5], axis=0).max(), np.ptp(turns, axis=0).max()) > _SAME:
                cause = f"{links[0].name} is static, and is also sent with other values"
                raise self._bag.error(f"{cause}; two publishers of one transform cannot be told apart")
        return max(links, key=lambda link: link.static)

    def _ancestry(self, frame: str) -> list[str]:
        chain = [frame]
        while links := self._parents.get(chain[-1]):
            if len(parents := sorted({parent for parent, _ in links})) > 1:
                raise self._bag.error(f"tf gives {chain[-1]!r} several parents: {', '.join(parents)}")
            if parents[0] in chain:
                raise self._bag.error(f"tf's frames form a loop: {', '.join(chain)}")
            chain.append(parents[0])
        return chain
