"""A fleet on disk: going on from it, the command line, the report and the mask."""

import shutil

import numpy as np
import pytest
from PIL import Image

import raycmax
from raycmax.learner.fleet.central import CentralLearner
from tests.driver.fleet.support import PILLAR, RealYard, Yard, drive, heard, indices, trips, weights
from tests.support import Floor

GRID = ("run", "grid", "--robots", 3, "--size", 12, "--json")


def test_a_fleet_and_its_robots_go_on_from_their_folders(tmp_path):
    with raycmax.Fleet(Floor(PILLAR), out=tmp_path, expansions=500) as fleet:
        drive(fleet.agent("first"), PILLAR)
    with raycmax.Fleet(Floor(PILLAR), out=tmp_path) as fleet:
        first, late = fleet.agent("first"), fleet.agent("late")
        assert (len(first.repetitions), late.settings.expansions) == (1, 500)
        assert drive(first, PILLAR).collisions == drive(late, PILLAR).collisions == 0
        assert len(heard(first)) < first.steps
    assert indices(tmp_path) == {"first": [*range(1, first.steps + 1)], "late": [*range(1, late.steps + 1)]}


def test_so_do_the_residuals(tmp_path):
    settings = {"agent": "cmaxpp", "expansions": 2, "hidden_layers": (16,), "out": tmp_path}
    with raycmax.Fleet(Floor(PILLAR), **settings) as fleet:
        drive(first := fleet.agent("first"), PILLAR, 10)
        fleet.sync()
    with raycmax.Fleet(Floor(PILLAR), out=tmp_path) as fleet:
        assert weights(fleet.agent("late")) == weights(first)


def test_a_robots_folder_opens_alone_with_all_that_it_has_heard_and_it_can_come_back(tmp_path):
    with raycmax.Fleet(Yard(), out=tmp_path) as fleet:
        first, world = fleet.agent("first"), RealYard()
        assert sum(drive(first, world).collisions for _ in range(3))
        fleet.agent("second")
    with raycmax.Agent.load(tmp_path / "robots/second", Yard()) as alone:
        assert drive(alone, RealYard(seed=1)).collisions == 0
    with raycmax.Fleet(Yard(), out=tmp_path) as fleet:
        second = fleet.agent("second")
        assert len(set(heard(second)["index"])) == len(heard(second)) > 0
    assert indices(tmp_path)["second"] == [*range(1, alone.steps + 1)]


@pytest.mark.parametrize("lost", ["report", "answer"])
def test_steps_arrive_once_after_the_learner_has_failed_and_the_robot_has_crashed(
    tmp_path, monkeypatch, caplog, lost
):
    def fail(learner, report):
        if lost == "answer":
            exchange(learner, report)
        raise raycmax.StorageError("no room")

    exchange = CentralLearner.exchange
    with raycmax.Fleet(Floor(PILLAR), out=tmp_path / "fleet") as fleet:
        robot = fleet.agent("robot")
        robot.prepare([0, 1], [6, 1], compile_all=False)
        with monkeypatch.context() as patch:
            patch.setattr(CentralLearner, "exchange", fail)
            robot.sense(blocked=[[20, 20]])
            assert [drive(robot, PILLAR).outcome for _ in range(2)] == ["goal"] * 2
            shutil.copytree(tmp_path / "fleet", tmp_path / "crashed")
    assert caplog.text.count("goes on alone") == 1
    with raycmax.Fleet(Floor(PILLAR), out=tmp_path / "crashed") as fleet:
        fleet.agent("robot")
        late = fleet.agent("late")
        assert late.sensed().tolist() == [[20, 20]]
        assert drive(late, PILLAR).collisions == 0
    for name in ("fleet", "crashed"):
        assert indices(tmp_path / name)["robot"] == [*range(1, robot.steps + 1)]


def test_no_name_leads_out_of_the_folder_or_into_the_page(tmp_path):
    names = ["..", "../../up", "<script>alert(1)</script>", "$x^2$ é"]
    with raycmax.Fleet(Floor(PILLAR), out=tmp_path / "fleet") as fleet:
        for name in names:
            drive(fleet.agent(name), PILLAR)
    assert [path.name for path in tmp_path.iterdir()] == ["fleet"]
    assert len(list((tmp_path / "fleet/robots").iterdir())) == 4
    page = raycmax.report(tmp_path / "fleet").read_text()
    assert "<script>alert" not in page
    assert "&lt;script&gt;alert" in page.partition('id="robots"')[2].partition("</table>")[0]
    assert "<bdi>..</bdi>" in page.partition('id="findings"')[2].partition("</table>")[0]


def test_the_report_of_a_learner_that_nobody_has_joined(tmp_path):
    with raycmax.Fleet(Floor(PILLAR), out=tmp_path):
        assert "None has joined yet" in raycmax.report(tmp_path).read_text()


def test_another_model_or_another_kind_of_folder_is_refused(tmp_path):
    with raycmax.Fleet(Floor(PILLAR), out=tmp_path) as fleet:
        drive(fleet.agent("first"), PILLAR)
        with pytest.raises(raycmax.InputError, match="another process or agent is using"):
            raycmax.Fleet(Floor(PILLAR), out=tmp_path)
    for model, cause in ((Yard(), "its class is 'Floor'"), (Floor(PILLAR, cost=2), "differs in its costs")):
        with pytest.raises(raycmax.InputError, match=f"another model: .*{cause}"):
            raycmax.Fleet(model, out=tmp_path)
    with pytest.raises(raycmax.InputError, match="holds a fleet"):
        raycmax.Agent.load(tmp_path, Floor(PILLAR))
    with pytest.raises(raycmax.InputError, match="one robot's run, not a fleet"):
        raycmax.Fleet(Floor(PILLAR), out=tmp_path / "robots/first")
    (tmp_path / "fleet.sqlite").write_bytes(b"not a database, though long enough to be read as one" * 9)
    for call in (lambda: raycmax.report(tmp_path), lambda: raycmax.Fleet(Floor(PILLAR), out=tmp_path)):
        with pytest.raises(raycmax.InputError, match=r"fleet\.sqlite: it is damaged"):
            call()


@pytest.mark.parametrize(
    ("flags", "cause"), [(("--robots", 0), "from 1 to 1000"), (("--own-pace",), "needs robots")]
)
def test_a_bad_crew_is_named(cli, flags, cause):
    status, _, err = cli("run", "grid", *flags)
    assert (status, cause in err) == (2, True)


def test_a_run_in_step_repeats_and_is_made_longer_by_resume(cli, tmp_path):
    status, first, shown = cli(*GRID, "--repetitions", 2, "--out", tmp_path)
    assert status == 0
    assert "robot-3, repetition   2: goal" in shown
    assert trips(cli(*GRID, "--repetitions", 2)[1]) == trips(first)
    assert "resume that run" in cli(*GRID, "--out", tmp_path)[2]
    longer = trips(cli("resume", tmp_path, "--repetitions", 3, "--json")[1])
    assert {name: each[:2] for name, each in longer.items()} == trips(first)
    assert {name: len(each) for name, each in indices(tmp_path).items()} == {
        name: sum(steps for steps, _ in each) for name, each in longer.items() if len(each) == 3
    }


def test_one_mask_holds_what_each_robot_has_found_and_no_disputed_obstacle(tmp_path):
    Image.fromarray(np.full((10, 10), 254, np.uint8)).save(tmp_path / "map.pgm")
    entries = "image: map.pgm", "resolution: 1.0", "origin: [0, 0, 0]", "negate: 0"
    (tmp_path / "map.yaml").write_text("\n".join([*entries, "occupied_thresh: 0.65", "free_thresh: 0.196"]))
    model = raycmax.GridModel.from_file(tmp_path / "map.yaml")
    east = int(np.flatnonzero((model.successors(np.array([[4.5, 4.5]]))[0][0] == (5.5, 4.5)).all(axis=1))[0])
    with raycmax.Fleet(model, out=tmp_path / "fleet") as fleet:
        bumper, seer, lost = (fleet.agent(name) for name in "abc")
        bumper.observe([3.5, 4.5], east, None, [4.5, 4.5], goal=[9.5, 4.5])
        bumper.observe([4.5, 4.5], east, None, [4.5, 4.5])
        bumper.close()
        seer.sense(blocked=[[8.5, 1.5]])
        lost.observe([2.5, 4.5], east, None, [2.5, 4.5], goal=[9.5, 4.5])
    assert raycmax.export_keepout(tmp_path / "fleet", tmp_path / "mask.yaml") == 2
    assert np.argwhere(np.array(Image.open(tmp_path / "mask.pgm"))[::-1] == 0).tolist() == [[1, 8], [4, 5]]
