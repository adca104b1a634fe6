"""What the readers of an arm's files share: XML with line numbers, and errors that name their place."""

from collections.abc import Iterator
from contextlib import contextmanager
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from raycmax.common.errors import InputError
from raycmax.common.text import StrPath, file_error, odd_space_hint, read_text

MAX_KIBIBYTES = 4 << 10
XACRO = "this is a xacro file; expand it first, as with: xacro robot.urdf.xacro > robot.urdf"
_LINE = " line"  # no attribute can have this name


@contextmanager
def blame(path: StrPath, place: Element | int | None = None) -> Iterator[None]:
    """Puts the file and the line before the cause of an InputError, unless an inner block has done so."""
    try:
        yield
    except InputError as error:
        if not hasattr(error, "placed"):
            line = int(place.attrib[_LINE]) if isinstance(place, Element) else place
            error = file_error(path, line, str(error))
            vars(error)["placed"] = True
        raise error from None


def read_xml(path: StrPath, *tags: str) -> Element:
    """The root, which has one of these tags. As in ROS and MuJoCo, a prefix needs no namespace."""
    text = read_text(path, MAX_KIBIBYTES)
    skipped = text[: len(text) - len(text.lstrip())].count("\n")
    builder, parser = TreeBuilder(), expat.ParserCreate()

    def start(tag: str, attributes: dict[str, str]) -> None:
        line = parser.CurrentLineNumber + skipped
        if tag.startswith("xacro:"):
            raise file_error(path, line, XACRO)
        builder.start(tag, attributes | {_LINE: str(line)})

    parser.StartElementHandler, parser.EndElementHandler = start, builder.end
    try:
        parser.Parse(text.lstrip(), True)
    except expat.ExpatError as error:
        cause = f"this is not valid XML: {expat.ErrorString(error.code)}{odd_space_hint(text)}"
        raise file_error(path, error.lineno + skipped, cause) from None
    root = builder.close()
    if tags and root.tag not in tags:
        wanted = " or ".join(f"<{tag}>" for tag in tags)
        raise file_error(path, None, f"it starts with <{root.tag}>; give a file that starts with {wanted}")
    return root
