"""The replay in a real browser. It opens nothing but the page that was written here."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import raycmax
from raycmax.driver.reports import columns, style
from raycmax.driver.reports import page as pages
from raycmax.planner.agents.papers import CmaxPP
from raycmax.worlds.lift.model import LiftModel
from tests.controls import GOAL, START, Mass
from tests.driver.reports.test_report import Lattice, lines_of, log_moves
from tests.support import DETOUR, RIGHT, Floor, run_floor
from tests.worlds.files import write_ros_map

pytestmark = pytest.mark.process

FLAGS = (
    "--disable-background-networking --disable-component-update --disable-sync --disable-quic --no-first-run"
)
MARKUP = "</script><img src=x onerror=alert(1)><!--"
RUNS = ("detour", "<i>&", "sensing", "line", "arm", "turned", "controls", "format-1")
BLUE, PINK, INK, WALL, WHITE = (0, 114, 178), (204, 121, 167), (31, 41, 51), (74, 85, 97), (255, 255, 255)
# A stage of the test's own finds where a position lies on the page's canvas.
COLOUR_AT = """async ([x, y]) => {
    const source = document.querySelectorAll('#replay [type="application/json"]')[part("run").selectedIndex];
    const run = await Run.read(source.textContent), stage = new Stage(run, run.views[0]);
    const canvas = part("stages").firstChild;
    stage.lay(canvas.clientWidth, run.trips[part("trip").selectedIndex], false);
    return [...canvas.getContext("2d").getImageData(stage.x(x), stage.y(y), 1, 1).data].slice(0, 3);
}"""


class Named(CmaxPP):
    name = MARKUP


class Labelled(Floor):
    def scenery(self):
        return raycmax.Scenery(axes=(MARKUP, "y"))


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (program := shutil.which("chromium")):
        pytest.skip("there is no chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=FLAGS.split())


@pytest.fixture(scope="module")
def report(browser, tmp_path_factory):
    root = tmp_path_factory.mktemp("replays")
    run_floor(DETOUR, "replan", repetitions=3, out=root / "detour")
    with raycmax.Agent(Labelled(DETOUR), Named(), values="table", out=root / "<i>&") as agent:
        agent.observe([0, 1], agent.act([0, 1], [6, 1]), None, [1, 1])
    with raycmax.Agent(Floor(DETOUR), "replan", out=root / "sensing") as agent:
        for x, (blocked, free) in enumerate([([], []), ([[4, 2]], []), ([], [[4, 2]])]):
            agent.sense(blocked, free)
            agent.observe([x, 3], RIGHT, None, [x + 1, 3], goal=[6, 1])
    log_moves(root / "line", Lattice(1), [0], [0, 0, 1])
    log_moves(root / "arm", LiftModel(0.7), [1, 4, 4, 4, 4, 4, 4], [0, 0])
    shades = 254 * np.array([[0, 1, 1, 1], [1, 1, 1, 1], [1, 1, 1, 1]])
    turned = raycmax.GridModel.from_file(write_ros_map(root, shades, origin=[3.0, -7.0, np.pi / 2]))
    log_moves(root / "turned", turned, (2.75, -5.75), [0])
    with raycmax.Agent(Mass(), out=root / "controls") as agent:
        agent.observe(START, [0.25, -1 / 3], None, [0.1, 0, 0.5, 0], goal=GOAL)
    shutil.copytree(Path(__file__).parents[1] / "storage" / "format-1", root / "format-1")
    with pytest.MonkeyPatch.context() as patch:  # the still figures take seconds, and have tests of their own
        patch.setattr(pages.routes, "routes_figure", lambda run: None)
        patch.setattr(style, "png", lambda figure: b"")
        return raycmax.report([root / name for name in RUNS], root / "report.html")


@pytest.fixture
def visit(browser, report):
    troubles, opened = [], []

    def open_page(**options):
        opened.append(page := browser.new_page(**options))
        page.on("pageerror", troubles.append)
        page.on("console", lambda message: message.type != "error" or troubles.append(message.text))
        page.on("request", lambda asked: asked.url == report.as_uri() or troubles.append(asked.url))
        page.goto(report.as_uri())
        page.wait_for_selector("#replay[aria-busy=false]")
        return page

    yield open_page
    for page in opened:
        page.close()
    assert not troubles


def choose(page, run):
    page.select_option("#replay-run", index=RUNS.index(run))
    page.wait_for_selector("#replay[aria-busy=false]")


def text(page, name):
    return page.text_content(f"#replay-{name}")


def colour_at(page, *position):
    return tuple(page.evaluate(COLOUR_AT, position))


def place(page):
    return page.evaluate("[part('trip').selectedIndex, part('step').valueAsNumber]")


def test_a_control_stands_in_place_of_an_actions_index(visit):
    choose(page := visit(), "controls")
    assert text(page, "next") == "control (0.25, \N{MINUS SIGN}0.333)"


def test_scrubbing_keys_and_play_go_through_the_logged_steps(visit, report):
    page, steps = visit(), lines_of(report.parent / "detour" / "steps.jsonl")
    first = [step for step in steps if step["repetition"] == 0]
    assert (text(page, "plan"), colour_at(page, 4, 1)) == ("6 moves; expected cost 6", BLUE)
    page.click("[data-layer=plan]")
    assert colour_at(page, 4, 1) == WHITE
    for index in (5, 2):
        page.fill("#replay-step", str(index))
        assert text(page, "position") == "({}, {})".format(*first[index]["state"])
        assert text(page, "count") == f"Step {index} of {len(first)} · cost {index}"
        assert text(page, "next") == f"action {first[index]['action']}, chosen by replan"
    assert (text(page, "last"), page.text_content("[data-layer=blocked] b")) == ("action 0: blocked", "1")
    page.keyboard.press("ArrowLeft")
    assert (text(page, "last"), page.text_content("[data-layer=blocked] b")) == (
        "action 0: as predicted",
        "0",
    )
    surprises = [index + 1 for index, step in enumerate(first) if step["discrepancy"]]
    for key, expected in [
        *(("n", [0, surprises[0]]), ("n", [0, surprises[1]]), ("p", [0, surprises[0]])),
        *(
            ("End", [0, len(first)]),
            ("ArrowRight", [1, 0]),
            ("PageDown", [2, 0]),
            ("Shift+ArrowRight", [2, 10]),
        ),
        *(("PageUp", [1, 0]), ("ArrowLeft", [0, len(first)]), ("Home", [0, 0])),
    ]:
        page.keyboard.press(key)
        assert place(page) == expected, key
    page.select_option("#replay-speed", "1000")
    page.click("#replay-play")
    page.wait_for_selector("#replay-play[aria-pressed=false]")
    assert (place(page)[0], text(page, "next"), colour_at(page, 6, 1)) == (2, "none (goal)", INK)


def test_every_kind_of_run_is_drawn_and_users_text_stays_text(visit):
    page = visit()
    choose(page, "<i>&")
    assert text(page, "next").endswith(f"chosen by {MARKUP}")
    assert page.locator("#replay-run option").all_text_contents() == list(RUNS)
    assert page.locator("#replay img, #replay i").count() == 0
    choose(page, "sensing")
    for step, colour in enumerate([WHITE, PINK, WHITE]):
        page.fill("#replay-step", str(step))
        assert colour_at(page, 4, 2) == colour
    choose(page, "line")
    assert (text(page, "position"), colour_at(page, 2, 2)) == ("(2)", INK)
    choose(page, "arm")
    assert page.locator("#replay-stages canvas").count() == 2
    choose(page, "turned")
    assert [colour_at(page, x, -6.75) for x in (1.75, 2.75)] == [WALL, WHITE]
    choose(page, "format-1")
    assert text(page, "plan").startswith("not recorded")
    assert page.is_hidden("[data-layer=plan]")
    whole = page.evaluate("part('stages').firstChild.toDataURL()")
    page.click("#replay-zoom")
    assert page.evaluate("part('stages').firstChild.toDataURL()") != whole


def test_a_phone_needs_no_sideways_scrolling_and_has_room_for_a_finger(visit):
    page = visit(viewport={"width": 320, "height": 640}, has_touch=True, is_mobile=True)
    sizes = page.eval_on_selector_all(
        "#replay :is(button, select, input):not([hidden])",
        "controls => controls.map(control => Math.min(control.offsetWidth, control.offsetHeight))",
    )
    assert min(sizes) >= 44
    page.tap("#replay-forth")
    assert place(page) == [0, 1]
    page.tap("#replay-step")
    assert abs(place(page)[1] - int(page.get_attribute("#replay-step", "max")) / 2) <= 0.5
    choose(page, "arm")
    assert page.evaluate("[document.documentElement.scrollWidth, innerWidth]") == [320, 320]


def test_the_page_unpacks_every_number_as_it_was_packed(visit):
    rng = np.random.default_rng(0)
    table = {
        "wild": np.append(rng.integers(-(2**31), 2**31, 300), [2**31 - 1, -(2**31)]),
        "walk": 10**6 + rng.integers(-3, 4, 300).cumsum(),
        "none": np.empty(0),
        "fractions": rng.normal(size=300).astype(np.float32),
        "flags": rng.random(300) < 0.1,
    }
    unpacked = visit().evaluate(
        "async json => Object.values(await unpack(JSON.parse(json))).map(column => [...column])",
        json.dumps(columns.pack(table)),
    )
    assert unpacked == [column.tolist() for column in table.values()]
