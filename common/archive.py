"""A tree of JSON values and arrays in one .npz archive. Reading runs no pickle."""

import io
import json
from typing import IO, Any

import numpy as np

from raycmax.common.arrays import Array
from raycmax.common.errors import InputError

_ARRAY = "$array"


def packed(content: dict[str, Any]) -> bytes:
    write_archive(file := io.BytesIO(), content)
    return file.getvalue()


def unpacked(data: bytes) -> dict[str, Any]:
    return read_archive(io.BytesIO(data))


def write_archive(file: IO[bytes], content: dict[str, Any]) -> None:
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

    tree = json.dumps(content, default=encode)
    np.savez(file, tree=np.frombuffer(tree.encode(), np.uint8), **arrays)


def read_archive(file: IO[bytes]) -> dict[str, Any]:
    with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        if (damaged := archive.zip.testzip() if archive.zip else None) is not None:
            raise ValueError(f"wrong checksum in {damaged}")

        def decode(entries: dict[str, Any]) -> dict[str, Any] | Array:
            return archive[entries[_ARRAY]] if _ARRAY in entries else entries

        return dict(json.loads(archive["tree"].tobytes(), object_hook=decode))
