"""Optional dependencies."""

from typing import Any

from raycmax.common.errors import InputError


class MissingExtra(InputError):
    """Something needs an optional dependency."""


def missing_extra(what: str, extra: str) -> InputError:
    return MissingExtra(
        f'{what}; install it with: pip install "raycmax[{extra}]", or in a clone ".[{extra}]"'
    )


def import_mujoco(world: str) -> Any:
    try:
        import mujoco
    except ImportError:
        raise missing_extra(f"the {world} world needs MuJoCo", "mujoco") from None
    return mujoco
