import pytest

from tests.cluster.rig.machines import require_own_namespaces


def test_the_rig_refuses_to_run_outside_its_namespaces(monkeypatch):
    monkeypatch.setenv("HOST_NAMESPACES", "mnt:[1] net:[2] pid:[3]")
    with pytest.raises(RuntimeError, match="make test-cluster"):
        require_own_namespaces()
