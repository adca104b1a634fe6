"""A bag's tf tree. A transform is a 4 × 4 matrix, since a sensor may be mounted upside down."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.spatial.transform import Rotation

from raycmax.common.arrays import Floats
from raycmax.driver.ros.bag import Bag, frame_name, stamp_of

TF_KINDS = ("TFMessage", "tfMessage")


def row_of(time: float, place: Any, turn: Any) -> list[float]:
    return [time, place.x, place.y, place.z, turn.x, turn.y, turn.z, turn.w]


@dataclass(frozen=True)
class Motion:
    """One frame in another, at N rising times."""

    times: Floats
    places: Floats
    """(N, 3)"""
    turns: Floats
    """(N, 4) unit quaternions, each on the same side as the one before."""

    @classmethod
    def of(cls, rows: list[list[float]]) -> Self:
        """From `row_of`. Rows that hold no pose are left out, and the last one for a time counts."""
        table = np.array(rows, float).reshape(-1, 8)[::-1]
        table = table[(np.abs(table) < 1e12).all(axis=1)]
        table = table[np.linalg.norm(table[:, 4:], axis=1) > 0.1]
        table = table[np.unique(table[:, 0], return_index=True)[1]]
        turns = table[:, 4:] / np.linalg.norm(table[:, 4:], axis=1, keepdims=True)
        turns[1:] *= np.cumprod(np.where((turns[1:] * turns[:-1]).sum(axis=1) < 0, -1, 1))[:, None]
        return cls(table[:, 0].copy(), np.asfortranarray(table[:, 1:4]), np.asfortranarray(turns))

    def at(self, times: Floats) -> Floats:
        """(T,) -> (T, 4, 4), interpolated, and held beyond both ends."""
        places, turns = (
            np.column_stack([np.interp(times, self.times, axis) for axis in part.T])
            for part in (self.places, self.turns)
        )
        matrices = np.tile(np.eye(4), (len(times), 1, 1))
        matrices[:, :3, :3], matrices[:, :3, 3] = Rotation.from_quat(turns).as_matrix(), places
        return matrices


@dataclass(frozen=True)
class _Link:
    parent: str
    motion: Motion
    static: bool


class Frames:
    """From /tf and /tf_static, or the topics of that type in a namespace."""

    def __init__(self, bag: Bag) -> None:
        rows: dict[tuple[str, str, bool], list[list[float]]] = defaultdict(list)
        for topic in bag.topics_of(TF_KINDS):
            for recorded, message in bag.messages(topic):
                for each in message.transforms:
                    static, moved = topic.endswith("_static"), each.transform
                    link = frame_name(each.child_frame_id), frame_name(each.header.frame_id), static
                    time = 0.0 if static else stamp_of(each.header, recorded)
                    rows[link].append(row_of(time, moved.translation, moved.rotation))
        self._bag = bag
        self._links: dict[str, list[_Link]] = defaultdict(list)
        for (child, parent, static), samples in rows.items():
            if len((motion := Motion.of(samples)).times):
                self._links[child].append(_Link(parent, motion, static))
        self.names = {*self._links, *(link.parent for links in self._links.values() for link in links)}

    def root(self, frame: str) -> str:
        return self._ancestry(frame)[-1]

    def linked(self, first: str, second: str) -> bool:
        return self.root(first) == self.root(second)

    def moving(self, target: str, source: str) -> list[Motion]:
        """The links between two linked frames that change, from `source` on."""
        up, down = self._way(target, source)
        return [link.motion for link in up + down[::-1] if not link.static]

    def transforms(self, target: str, source: str, times: Floats) -> Floats:
        """(T,) -> (T, 4, 4), which take points from `source` into the linked frame `target`."""
        sides = []
        for links in self._way(target, source):
            sides.append(np.tile(np.eye(4), (len(times), 1, 1)))
            for link in links:
                sides[-1] = link.motion.at(times) @ sides[-1]
        return np.asarray(np.linalg.inv(sides[1]) @ sides[0])

    def _way(self, target: str, source: str) -> tuple[list[_Link], list[_Link]]:
        """The links up to the nearest common ancestor, from `source` and from `target`."""
        up, down = self._ancestry(source), self._ancestry(target)
        return (
            [self._links[frame][0] for frame in up if frame not in down],
            [self._links[frame][0] for frame in down if frame not in up],
        )

    def _ancestry(self, frame: str) -> list[str]:
        chain = [frame]
        while links := self._links.get(chain[-1]):
            if len(parents := sorted({link.parent for link in links})) > 1:
                raise self._bag.error(f"tf gives {chain[-1]!r} several parents: {', '.join(parents)}")
            if parents[0] in chain:
                raise self._bag.error(f"tf's frames form a loop: {', '.join(chain)}")
            chain.append(parents[0])
        return chain
