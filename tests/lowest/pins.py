"""Prints the declared lower bounds as pip constraints."""

import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]
project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
declared = sum(project["optional-dependencies"].values(), project["dependencies"])
bounds = (re.match(r"([\w-]+)(?:\[\w+\])?>=([\d.]+)", requirement) for requirement in declared)
pins = dict(bound.groups() for bound in bounds if bound)
# PyPI's older builds of PyTorch bring gigabytes of CUDA.
pins["torch"] = re.search(r"^torch==(.+)$", (ROOT / "constraints.txt").read_text(), re.MULTILINE)[1]
print(*(f"{name}=={version}" for name, version in pins.items()), sep="\n")
