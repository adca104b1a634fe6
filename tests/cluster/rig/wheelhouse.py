"""A stand-in for a package index: one small wheel for each package that this environment has.

A wheel has the package's real name, version, requirements and commands, and links to its files. pip thus
resolves and builds as it would anywhere, and a package that nothing requires cannot be imported.
"""

import re
import zipfile
from importlib.metadata import distributions
from pathlib import Path

WHEEL = "Wheel-Version: 1.0\nGenerator: wheelhouse\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def build_wheelhouse(packages: Path, folder: Path) -> None:
    folder.mkdir()
    for package in distributions(path=[str(packages)]):
        name = re.sub(r"[-.]+", "_", package.name)
        if name in ("raycmax", "pip"):
            continue
        links = folder / "files" / name
        links.mkdir(parents=True)
        for entry in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            if not entry.endswith(".dist-info"):
                (links / entry).symlink_to(packages / entry)
        info = f"{name}-{package.version}.dist-info"
        files = {
            f"{name}.pth": f"{links}\n",
            f"{info}/METADATA": package.read_text("METADATA"),
            f"{info}/entry_points.txt": package.read_text("entry_points.txt") or "",
            f"{info}/WHEEL": WHEEL,
        }
        files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
        with zipfile.ZipFile(folder / f"{name}-{package.version}-py3-none-any.whl", "w") as wheel:
            for path, text in files.items():
                wheel.writestr(path, text)
