"""A car on a track with ice that its model lacks."""

import raycmax.worlds.registry  # noqa: F401  (registers the environments)
from raycmax.worlds.options import TrackOptions
from raycmax.worlds.track.model import TrackModel
from raycmax.worlds.track.world import TrackEnv, make_skid_track, make_track

__all__ = ["TrackEnv", "TrackModel", "TrackOptions", "make_skid_track", "make_track"]
