"""Giving users' code in an actor the files and the environment that it has in the driver."""

import importlib.util
import io
import os
import shutil
import sys
import tempfile
import uuid
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Self

from raycmax.common.errors import InputError

LARGEST_SHIPMENT = 512 * 2**20


def _files_under(path: Path) -> Iterator[Path]:
    if path.is_file():
        yield path
    for folder, subfolders, names in os.walk(path, followlinks=True):
        subfolders[:] = [name for name in subfolders if not name.startswith(".") and name != "__pycache__"]
        yield from (file for name in names if (file := Path(folder, name)).is_file())


def _destination(path: Path) -> Path:
    """Paths inside the working folder keep their place, so that relative names go on working."""
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else Path(path.name)


def _list_files(paths: Sequence[Path]) -> dict[Path, Path]:
    """The file that goes to each place in the archive."""
    files: dict[Path, Path] = {}
    size = 0
    for path in paths:
        if not path.exists():
            raise InputError(f"setting ship: there is no file or folder {path}")
        for file in _files_under(path):
            place = _destination(path) / file.relative_to(path)
            size += 0 if place in files else file.stat().st_size
            if files.setdefault(place, file) != file:
                raise InputError(f"setting ship: {files[place]} and {file} would both arrive as {place}")
            if size > LARGEST_SHIPMENT:
                raise InputError(
                    f"setting ship: with {path} it exceeds {LARGEST_SHIPMENT >> 20} MiB; "
                    "list less, or put the files on the cluster's machines"
                )
    return files


def _zip(files: dict[Path, Path]) -> bytes:
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", strict_timestamps=False) as archive:
        for place, file in files.items():
            try:
                archive.write(file, place)
            except OSError as error:
                raise InputError(f"setting ship: {file} cannot be read ({error.strerror})") from None
    return data.getvalue()


class _ModuleFinder:
    """Finds modules under the names that the driver gave them, which need not be their files' names."""

    def __init__(self, files: dict[str, Path]) -> None:
        self._files = files

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        file = self._files.get(name)
        return None if file is None else importlib.util.spec_from_file_location(name, file)


@dataclass(frozen=True)
class FileArchive:
    """The files of the setting `ship`. All paths in it are relative to where it is unpacked."""

    name: str
    archive: bytes
    import_folders: tuple[Path, ...]
    modules: dict[str, Path]
    """The top-level modules that the driver has loaded from these files."""

    @classmethod
    def gather(cls, ship: Sequence[Path]) -> Self:
        paths = [Path(os.path.abspath(os.path.expanduser(path))) for path in ship]
        files = _list_files(paths)
        places = {file.resolve(): place for place, file in files.items() if file.suffix == ".py"}
        modules = {
            name: places[source]
            for name, module in list(sys.modules.items())
            if places and "." not in name and name not in ("__main__", "__mp_main__", "raycmax")
            if (file := getattr(module, "__dict__", {}).get("__file__"))
            if (source := Path(file).resolve()) in places
        }
        folders = [_destination(path).parent for path in paths]
        folders += [_destination(p) for p in paths if p.is_dir() and not (p / "__init__.py").exists()]
        return cls(f"raycmax-{uuid.uuid4().hex}", _zip(files), tuple(dict.fromkeys(folders)), modules)

    def unpack(self, parent: Path) -> Path:
        """Write the files below `parent`, once for all the actors of a node, and make them importable."""
        root = parent / self.name
        if not root.exists():
            draft = Path(tempfile.mkdtemp(dir=parent))
            zipfile.ZipFile(io.BytesIO(self.archive)).extractall(draft)
            try:
                draft.rename(root)
            except OSError:  # another actor was quicker
                shutil.rmtree(draft)
        sys.path[:0] = [str(root / folder) for folder in self.import_folders]
        sys.meta_path.insert(0, _ModuleFinder({name: root / file for name, file in self.modules.items()}))
        return root


@dataclass(frozen=True)
class DriverEnvironment:
    """The driver's working folder, import path and home, and what it ships."""

    folder: str
    import_path: tuple[str, ...]
    archive: FileArchive | None
    private: bool
    """Whether the actors are on a private Ray, and so on the driver's machine with a stand-in home."""
    home: str

    @classmethod
    def capture(cls, archive: FileArchive | None, private: bool) -> Self:
        import_path = tuple(os.path.abspath(entry) for entry in sys.path)
        return cls(os.getcwd(), import_path, archive, private, os.path.expanduser("~"))

    def adopt(self, scratch: Path) -> None:
        """Make this process resemble the driver, as far as its machine allows."""
        if self.private:
            os.environ["HOME"] = self.home
            sys.path[:] = dict.fromkeys([*self.import_path, *sys.path])
        else:
            sys.path += [entry for entry in self.import_path if entry not in sys.path]
        if os.path.isdir(self.folder):
            os.chdir(self.folder)
        if self.archive is not None:
            root = self.archive.unpack(scratch)
            if not self.private:
                os.chdir(root)
