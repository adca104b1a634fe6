import pickle
import threading
from types import ModuleType

import gymnasium
import numpy as np
import pytest

from raycmax.workers.pickling import is_users_own, pack


def module_at(path):
    module = ModuleType(path.stem)
    module.__file__ = str(path)
    return module


def test_a_library_that_is_installed_as_a_link_goes_by_name(tmp_path):
    stored, link = tmp_path / "somelibrary.py", tmp_path / "site-packages/somelibrary.py"
    stored.touch()
    link.parent.mkdir()
    link.symlink_to(stored)
    assert is_users_own(module_at(stored))
    assert not is_users_own(module_at(link))


def test_a_mujoco_environment_arrives_as_it_was_changed():
    pytest.importorskip("mujoco")
    env = gymnasium.make("InvertedPendulum-v5")
    env.unwrapped.model.opt.gravity[2], env.unwrapped.frame_skip = 0, 7
    env.unwrapped.handle = threading.Lock()  # cannot travel
    twin = pickle.loads(pack(env, "it", "no fix"))
    assert twin.unwrapped.model.opt.gravity[2] == 0
    seen = []
    for each in (env, twin):
        each.reset(seed=1)
        seen.append([each.step(np.array([0.1]))[0].tolist() for _ in range(5)])
    assert seen[0] == seen[1]
