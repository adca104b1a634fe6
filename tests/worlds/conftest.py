import pytest


@pytest.fixture(scope="module", autouse=True)
def private_cache(tmp_path_factory):
    """Keeps the tests from reading or filling the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield
