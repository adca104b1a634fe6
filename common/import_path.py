"""Where users' modules are looked for."""

import sys
from pathlib import Path


def search_also(folder: Path) -> None:
    # At the end of the path, so that a user's `random.py` cannot shadow a library that we import later.
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def let_import_from_working_folder(env_id: str) -> None:
    """Gymnasium imports the module of a `module:Id-v0`, but a command's path lacks the working folder."""
    if ":" in env_id:
        search_also(Path.cwd())
