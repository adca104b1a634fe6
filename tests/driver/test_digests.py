import pytest

from raycmax.driver import digests, sweep
from raycmax.driver.sweep import Job

FILES = {
    "world.py": "import helper\nfrom parts import arm\n",
    "helper.py": "import world\n",
    "parts/__init__.py": "",
    "parts/arm.py": "from .hand import grip\n",
    "parts/hand.py": "grip = 1\n",
    "map.yaml": "image: map.pgm\n",
    "map.pgm": "P5",
    "other.py": "",
}


@pytest.mark.parametrize("edited", FILES)
def test_a_job_depends_on_the_files_that_it_names_and_those_that_they_lead_to(tmp_path, edited):
    (tmp_path / "parts").mkdir()
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    options = {"maps": [str(tmp_path / "map.yaml")], "texts": ["no:path", "0:5", "\0", "x" * 5000]}
    description = {"world": f"{tmp_path}/world.py:make", "options": options}
    before = Job(description, list).file
    (tmp_path / edited).write_text(FILES[edited] + "\n")
    assert (Job(description, list).file == before) == (edited == "other.py")


def test_a_kept_run_does_not_outlive_a_librarys_upgrade(monkeypatch):
    before, upgraded = Job("run", list).file, sweep.library_versions() | {"numpy": "99.0"}
    assert Job("run", list).file == before
    monkeypatch.setattr(sweep, "library_versions", lambda: upgraded)
    assert Job("run", list).file != before


def test_the_packages_digest_reaches_every_folder(monkeypatch):
    read = []
    monkeypatch.setattr(digests.Path, "read_bytes", lambda file: read.append(file) or b"")
    digests.package_digest.__wrapped__()
    folders = {file.relative_to(digests.PACKAGE).parts[0] for file in read}
    assert folders >= {
        "__init__.py",
        "cluster",
        "common",
        "driver",
        "learner",
        "planner",
        "workers",
        "worlds",
    }
