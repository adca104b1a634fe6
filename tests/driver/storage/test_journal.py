from dataclasses import dataclass

import pytest

from raycmax.driver.storage.journal import Journal, read_journal


@dataclass
class Entry:
    text: str


LONG = "x" * 9000


@pytest.mark.parametrize(
    ("content", "kept"),
    [
        (b"", []),
        (b'{"text": "a"}\n{"text": "b"}', ["a", "b"]),
        (b'{"text": "a"}\r\n{"text": "b"}\r\n', ["a", "b"]),
        (b'{"text": "a"}\r{"text": "b"}\r', ["a", "b"]),
        (b'\xef\xbb\xbf{"text": "a"}', ["a"]),
        (b'{"text": "a"}\n{"text": "b', ["a"]),
        (b'{"text": "a"}\n\0\0\0', ["a"]),
        (b'{"te', []),
        (b'{"text": "a"}\n{"text": "' + LONG.encode(), ["a"]),
        (b'{"text": "a"}\n{"text": "' + LONG.encode() + b'"}', ["a", LONG]),
    ],
    ids=range(10),
)
def test_only_a_torn_line_is_dropped_by_reading_and_by_appending(tmp_path, content, kept):
    (path := tmp_path / "log.jsonl").write_bytes(content)
    assert [entry.text for entry in read_journal(path, Entry)] == kept
    journal = Journal(path)
    journal.append(Entry("new"))
    journal.close()
    assert [entry.text for entry in read_journal(path, Entry)] == [*kept, "new"]
