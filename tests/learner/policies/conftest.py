import pytest

from raycmax.workers.threads import one_thread


@pytest.fixture(scope="module", autouse=True)
def on_one_thread():
    """As `train` does. On busy cores, several threads make these small networks a hundred times slower."""
    with one_thread():
        yield
