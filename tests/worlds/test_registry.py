import subprocess
import sys
import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from raycmax.worlds.registry import WORLDS
from tests.worlds.files import write_ros_map

pytestmark = pytest.mark.filterwarnings("error:.*WARN")


@pytest.mark.parametrize(
    ("world", "options"),
    [
        ("lift", {"seed": 4}),
        ("lift", {"gripper": True}),
        ("track", {"skid": True}),
        ("grid", {}),
        ("grid", {"ice": 0.2, "slip": 0.2, "hidden_walls": 0.05, "random_tasks": True}),
        ("grid", {"stations": 5}),
    ],
)
def test_environments_pass_gymnasiums_check(world, options):
    if world == "lift":
        pytest.importorskip("mujoco")
    check_env(gymnasium.make(WORLDS[world].env_id, **options).unwrapped)


@pytest.mark.parametrize("world", ["race", "drone", "arm"])
def test_so_do_those_with_controls_in_their_own_units(world):
    if world == "drone":
        pytest.importorskip("rotorpy")
    warnings.filterwarnings("ignore", ".*(symmetric and normalized|infinity)")
    env = gymnasium.make(WORLDS[world].env_id).unwrapped
    check_env(env)
    assert isinstance(env.action_space, gymnasium.spaces.Box)


def test_a_metric_grid_passes_it_too(tmp_path):
    path = write_ros_map(tmp_path, np.full((4, 6), 254), origin=[-1, 2, 0.7])
    check_env(gymnasium.make("raycmax/Grid-v0", map=path).unwrapped)


@pytest.mark.process
def test_models_load_no_simulator_and_a_world_registers_itself():
    script = """
import sys
import raycmax.worlds.maps.grid_model
assert not {"gymnasium", "mujoco"} & set(sys.modules)
import gymnasium, raycmax.worlds.lift.model
assert "mujoco" not in sys.modules
assert gymnasium.spec("raycmax/Grid-v0") and "raycmax.worlds.grid.world" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("name", ["Grid", "BitFlip", "Cue", "PointMaze", "PointPush"])
def test_no_rendering_may_be_asked_for(name):
    assert gymnasium.make(f"raycmax/{name}-v0", render_mode=None).render_mode is None
    with pytest.raises(ValueError, match="draw nothing"):
        gymnasium.make(f"raycmax/{name}-v0", render_mode="human")
