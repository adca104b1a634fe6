import shutil

import numpy as np
import pytest

import raycmax
from raycmax.driver.reports import largest
from raycmax.driver.reports.logged_run import LoggedRun
from raycmax.driver.storage.checkpoint import write_checkpoint
from tests.driver.reports.test_report import Page
from tests.driver.storage.cart import MOVES, Cart, RealCart
from tests.support import DETOUR, Floor, RealFloor

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")


class Fussy(Cart):
    resolution, tolerance = (0.06, 0.06), (0.005, 0.005)


class Raised(Fussy):
    def workspace(self, states):
        return np.column_stack([states, np.ones(len(states))])


def drive(model, folder):
    raycmax.run(RealCart(), model, values="table", repetitions=4, max_steps=80, out=folder)
    return LoggedRun.read(folder)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return drive(Fussy(), tmp_path_factory.mktemp("cart"))


def test_the_obstacle_is_drawn_where_it_is(run):
    chances, window = run.picture.chances, run.picture.window
    peak = (np.array(np.unravel_index(chances.argmax(), chances.shape)) + 0.5) / chances.shape
    assert chances.max() > 0.5
    assert window[0] + peak[::-1] * np.ptp(window, axis=0) == pytest.approx([2.7, 2], abs=0.7)


def test_the_residual_is_the_slip(run):
    picture = run.picture
    usual = picture.counts.argmax()
    assert picture.corrections[usual] == pytest.approx(-0.15 * MOVES[picture.actions[usual]], abs=0.02)
    assert picture.errors[usual, 1] < picture.errors[usual, 0] / 2


def test_the_page_needs_no_checkpoint_and_picks_the_worst_of_many_mistakes(run, tmp_path):
    folder = shutil.copytree(run.path, tmp_path / "run", ignore=shutil.ignore_patterns("checkpoint.npz"))
    page = Page(raycmax.report(folder))
    assert (folder / "learned.png").exists()
    assert len(page.table("residual")) == len(run.picture.actions)
    assert f"Stalls {sum(done.collisions for done in run.repetitions)} " in page.text
    assert largest.marked(run).sum() == largest.MOST_MARKS < run.wrong.sum()
    assert page.table("mistakes")[0]["What happened"] == "stalled"


def test_a_workspace_of_three_axes_gets_contacts_without_a_raster(tmp_path):
    picture = drive(Raised(), tmp_path).picture
    assert (picture.contacts.shape[1], picture.chances.size) == (3, 0)
    assert raycmax.report(tmp_path).with_name("learned.png").exists()


def test_a_damaged_picture_is_named(run, tmp_path):
    folder = shutil.copytree(run.path, tmp_path / "run")
    write_checkpoint(folder / "learned.npz", {"picture": {"arrows": np.zeros(3)}})
    with pytest.raises(raycmax.InputError, match=r"learned\.npz: it is damaged \(arrows"):
        raycmax.report(folder)


def test_a_picture_that_fails_does_not_end_the_run(tmp_path, caplog):
    class Clumsy(raycmax.Strategy):
        def learned_picture(self, mind):
            return {"contacts": np.zeros(3)}

    settings = {"values": "table", "repetitions": 2, "max_steps": 5, "out": tmp_path}
    assert len(raycmax.run(RealFloor(DETOUR), Floor(DETOUR), Clumsy(), **settings).repetitions) == 2
    assert "contacts should be" in caplog.text
    assert "What was learned" not in Page(raycmax.report(tmp_path)).text
