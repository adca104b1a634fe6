"""Parses a user's YAML within limits."""

from typing import Any

import yaml

from raycmax.common.errors import InputError
from raycmax.common.text import StrPath, file_error, line_at, odd_space_hint

_MAX_DEPTH = 32
_MAX_ALIASES = 100


class _BoundedLoader(yaml.BaseLoader):
    """Stops at the first node beyond the limits."""

    def __init__(self, text: str, path: StrPath) -> None:
        super().__init__(text)
        self.path, self.depth, self.aliases = path, 0, 0

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        line = event.start_mark.line + 1
        self.aliases += isinstance(event, yaml.AliasEvent)
        if self.aliases > _MAX_ALIASES:
            raise file_error(self.path, line, f"it has more aliases than the limit of {_MAX_ALIASES}")
        if self.depth > _MAX_DEPTH:
            raise file_error(self.path, line, f"it is nested deeper than the limit of {_MAX_DEPTH} levels")
        self.depth += 1
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node


def yaml_nodes(text: str, path: StrPath) -> yaml.Node | None:
    """The root of the one document in the text of this file."""
    # ROS's parser takes tabs between values, and PyYAML does not.
    tab, text = text.find("\n\t"), text.replace("\t", " ")
    try:
        # Nodes keep their lines, and leave values as text: PyYAML's own rules would not read 5e-2.
        return _BoundedLoader(text, path).get_single_node()
    except InputError:
        raise
    except yaml.MarkedYAMLError as error:
        mark = error.context_mark or error.problem_mark
        cause = ", ".join(part for part in (error.context, error.problem) if part) + odd_space_hint(text)
        cause += f"; line {line_at(text, tab + 1)} is indented with a tab, so use spaces" if tab >= 0 else ""
        raise file_error(path, mark.line + 1 if mark else None, f"this is not valid YAML: {cause}") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise file_error(path, line, f"this is not valid YAML: {error.reason}") from None
    except (ValueError, OverflowError):
        raise file_error(path, None, "this is not valid YAML: it has a wrong escape") from None
