"""The checkpoint file: a tree of JSON values and arrays in one .npz archive. Reading runs no pickle."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from raycmax.common.arrays import Array
from raycmax.common.errors import InputError
from raycmax.common.files import replacing
from raycmax.common.text import file_error, unreadable
from raycmax.driver.storage.former_names import update_names

FORMAT = 3
"""Of checkpoints and run folders. Every later version reads every earlier one."""
_ARRAY = "$array"


def write_checkpoint(path: Path, content: dict[str, Any]) -> None:
    arrays: dict[str, Any] = {}

    def encode(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray) or value.dtype.hasobject:
            raise InputError(
                f"a {type(value).__name__} cannot be saved; keep state in arrays and JSON values"
            )
        arrays[name := str(len(arrays))] = value
        return {_ARRAY: name}

    tree = json.dumps({"format": FORMAT, **content}, default=encode)
    with replacing(path) as file:
        np.savez(file, tree=np.frombuffer(tree.encode(), np.uint8), **arrays)


def read_checkpoint(path: Path) -> dict[str, Any]:
    try:
        file = path.open("rb")
    except OSError as error:
        raise unreadable(path, error) from None
    try:
        with file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            if (damaged := archive.zip.testzip() if archive.zip else None) is not None:
                raise ValueError(f"wrong checksum in {damaged}")

            def decode(entries: dict[str, Any]) -> dict[str, Any] | Array:
                return archive[entries[_ARRAY]] if _ARRAY in entries else entries

            content: dict[str, Any] = json.loads(archive["tree"].tobytes(), object_hook=decode)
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
