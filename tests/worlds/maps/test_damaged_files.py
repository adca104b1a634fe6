"""Whatever happened to a file, reading it gives a world or an InputError."""

import io
import os
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from raycmax.common.errors import InputError
from raycmax.worlds.grid.world import make_grid
from tests.worlds.files import map_text, write, yaml_text


def png(mode):
    buffer = io.BytesIO()
    Image.fromarray(np.array([[0, 254, 254], [254, 254, 205]], np.uint8)).convert(mode).save(buffer, "PNG")
    return buffer.getvalue()


FILES = {
    "a.map": map_text(["..T.", ".SW.", "...."]).encode(),
    "a.scen": b"version 1\n0\tmaps/a.map\t4\t3\t0\t0\t3\t0\t7\n",
    "map.yaml": yaml_text(mode="trinary").encode(),
    "map.pgm": b"P5\n# note\n3 2\n255\n\x00\xfe\xfe\xfe\xfe\xcd",
}
CASES = {name: (name, content) for name, content in FILES.items()} | {
    "plain PGM": ("map.pgm", b"P2\n3 2\n999\n0 999 999\n999 999 500\n"),
    "palette PNG": ("map.pgm", png("P")),
    "RGBA PNG": ("map.pgm", png("RGBA")),
}
FUZZ_EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 0))
TOKENS = [*"\n\t -:#[]{}&*!|\"'\\09.,", "1e999", "nan", "9" * 30, "²", "\\U9999999", "? ", "---\n", "x" * 300]
EDITS = st.lists(
    st.tuples(
        st.integers(0, 1000),
        st.sampled_from([0, 0, 1, 1, 3, 1000]),
        st.binary(max_size=2) | st.sampled_from(TOKENS).map(str.encode),
    ),
    min_size=1,
    max_size=3,
)


@pytest.mark.parametrize(("name", "content"), CASES.values(), ids=CASES)
def test_only_input_errors_come_out(tmp_path, name, content):
    for other, clean in FILES.items():
        write(tmp_path / other, clean)
    options = {"scen": tmp_path / "a.scen"} if name.startswith("a.") else {"map": tmp_path / "map.yaml"}
    write(tmp_path / name, content)
    assert make_grid(0, **options).optimal_cost > 0

    @settings(max_examples=FUZZ_EXAMPLES or 150, derandomize=not FUZZ_EXAMPLES, deadline=None, database=None)
    @given(EDITS)
    def read_damaged(edits):
        damaged = bytearray(content)
        for place, removed, inserted in edits:
            first = place % (len(damaged) + 1)
            damaged[first : first + removed] = inserted
        write(tmp_path / name, damaged)
        with suppress(InputError):
            make_grid(0, **options)

    read_damaged()
