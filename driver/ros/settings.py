"""How a bag is read. A command line can list these without loading anything."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from raycmax.common.settings import Settings
from raycmax.worlds.options import parse_pose


class BagSettings(Settings):
    """Keywords of `learn_from_bag`."""

    poses: str | None = None
    """The topic of the robot's poses, such as /r1/tf. By default tf if it places the robot on the map, or
    else the only topic of Odometry, PoseStamped or PoseWithCovarianceStamped that holds no goals."""
    scans: str | None = None
    """The LaserScan topic, or none. By default the only one."""
    map_frame: str = "map"
    """The frame that the map lies in."""
    base_frame: str | None = None
    """The robot's frame. By default base_link, or else base_footprint."""
    mount: Annotated[tuple[float, float, float], BeforeValidator(parse_pose)] | None = None
    """X,Y,YAW of the scanner on the robot, in place of tf's. Its height and which way is up stay tf's."""
    max_range: float = Field(default=5.0, gt=0)
    """Heed scans up to this many metres. An error in the heading misplaces far points most."""
    max_gap: float = Field(default=2.0, gt=0)
    """Poses more than this many seconds apart have a gap between them."""
    max_jump: float = Field(default=1.0, gt=0)
    """So do poses more than this many metres apart, as after a relocalisation."""
