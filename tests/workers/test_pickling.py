from types import ModuleType

from raycmax.workers.pickling import is_users_own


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
