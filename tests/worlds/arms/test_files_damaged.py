"""Whatever happened to an arm's file, reading it gives a model or an InputError, and prints nothing."""

import os
import re
import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raycmax.common.errors import InputError
from raycmax.worlds.arms.cell import read_cell, read_request

pytest.importorskip("mujoco")

FILES = Path(__file__).with_name("files")
NAMES = sorted(path.relative_to(FILES).as_posix() for path in FILES.rglob("*.*"))
FUZZ_EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 0))
WORD = re.compile(rb"([\w.-]+)")
NUMBERS = [b"0", b"-1", b"1e-300", b"1e-7", b"999999", b"1e300", b"1e999", b"nan", b"9" * 30, b""]
MARKS = [*(bytes([mark]) for mark in b"\n\t\0\xff <>/=:#[]{}&*!\"'\\,"), b'"\\ud800"', b"world", b"x" * 2000]


def read(name):
    if name == "request.yaml":
        read_request(name)
    elif name.startswith("mjcf"):
        read_cell("mjcf/arm.xml", scene="mjcf/scene.xml").spec.compile()
    else:
        read_cell("bench_arm/urdf/arm.urdf", "bench_arm/arm.srdf", "scene.yaml").spec.compile()


@pytest.mark.parametrize("name", NAMES)
def test_only_input_errors_come_out(tmp_path, monkeypatch, capfd, name):
    monkeypatch.chdir(shutil.copytree(FILES, tmp_path / "files"))
    read(name)
    # Whole words and lines are replaced, since most changes of a byte only break the syntax.
    pieces = WORD.split(Path(name).read_bytes())
    words = st.sampled_from(NUMBERS) | st.sampled_from(pieces[1::2]) | st.sampled_from(MARKS)
    numbers = [place for place, piece in enumerate(pieces) if re.match(rb"-?\d", piece)]
    places = st.sampled_from(numbers or [0]) | st.sampled_from(range(len(pieces)))

    @settings(max_examples=FUZZ_EXAMPLES or 50, derandomize=not FUZZ_EXAMPLES, deadline=None, database=None)
    @given(st.dictionaries(places, words, min_size=1, max_size=3), st.none() | st.integers(0, 60))
    def read_damaged(changes, lost):
        lines = b"".join(changes.get(place, piece) for place, piece in enumerate(pieces)).split(b"\n")
        Path(name).write_bytes(b"\n".join(line for number, line in enumerate(lines) if number != lost))
        try:
            read(name)
        except InputError as error:
            assert str(error).startswith(tuple(NAMES))  # noqa: PT017
        assert capfd.readouterr() == ("", "")
        assert not Path("MUJOCO_LOG.TXT").exists()

    read_damaged()
