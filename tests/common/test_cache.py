import pytest

from raycmax.common.cache import cached


def test_a_value_is_reused_for_its_own_key_only():
    assert cached("a", lambda: [1]) == [1]
    assert cached("a", lambda: [2]) == [1]
    assert cached("b", lambda: [3]) == [3]


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[:-3], lambda data: data.replace(b"[15]", b"[14]"), lambda _: b"\xff", lambda _: b"7"],
)
def test_a_damaged_entry_is_replaced(tmp_path, monkeypatch, damage):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    cached("key", lambda: [15])
    (entry,) = (tmp_path / "raycmax").iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert cached("key", lambda: [16]) == [16]
    assert cached("key", lambda: [17]) == [16]


def test_a_folder_that_cannot_be_made_does_not_matter(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    assert cached("key", lambda: 1) == 1
