"""Other people's tasks, each with a short model that is wrong. docs/tasks.md compares agents on them.

Every factory takes `true_model`, which gives the same task with a model that is right.
"""

from raycmax.worlds.tasks.acrobot import make_acrobot
from raycmax.worlds.tasks.depot import make_depot
from raycmax.worlds.tasks.fetch_push import make_fetch_push
from raycmax.worlds.tasks.lunar_lander import make_lunar_lander
from raycmax.worlds.tasks.mountain_car import make_mountain_car
from raycmax.worlds.tasks.parking import make_parking
from raycmax.worlds.tasks.point_maze import make_point_maze
from raycmax.worlds.tasks.u_wall import make_u_wall

__all__ = [
    "make_acrobot",
    "make_depot",
    "make_fetch_push",
    "make_lunar_lander",
    "make_mountain_car",
    "make_parking",
    "make_point_maze",
    "make_u_wall",
]
