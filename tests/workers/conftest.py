import pytest

from raycmax.cluster.session import acquire_ray


@pytest.fixture(scope="module")
def private_ray():
    """One Ray for all the pools of a test file."""
    session = acquire_ray(2)
    yield session
    session.release()
