"""The checkpoint file, and the number of its format."""

from pathlib import Path
from typing import Any

from raycmax.common.archive import read_archive, write_archive
from raycmax.common.files import replacing
from raycmax.common.text import file_error, unreadable
from raycmax.driver.storage.former_names import update_names

FORMAT = 3
"""Of checkpoints and run folders. Every later version reads every earlier one."""


def write_checkpoint(path: Path, content: dict[str, Any]) -> None:
    with replacing(path) as file:
        write_archive(file, {"format": FORMAT, **content})


def read_checkpoint(path: Path) -> dict[str, Any]:
    try:
        file = path.open("rb")
    except OSError as error:
        raise unreadable(path, error) from None
    try:
        with file:
            content = read_archive(file)
    except Exception as error:  # the zip, array and JSON readers each have several of their own
        raise file_error(path, None, f"it is damaged, or not a raycmax checkpoint ({error})") from None
    check_format(path, content)
    update_names(content)
    return content


def check_format(path: Path, content: Any) -> None:
    version = content.get("format") if isinstance(content, dict) else None
    if not isinstance(version, int):
        raise file_error(path, None, "it is damaged, or was not written by raycmax: it has no format version")
    if version > FORMAT:
        raise file_error(
            path, None, f"its format is {version}, but this raycmax reads up to {FORMAT}; upgrade it"
        )
