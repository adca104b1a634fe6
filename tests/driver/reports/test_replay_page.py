"""The replay in a real browser. It opens nothing but the page that was written here."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import raycmax
from raycmax.driver.reports import columns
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
COLOUR_AT = """([x, y]) => {
    const { stage } = player.scenes[0];
    return [...stage.canvas.getContext("2d").getImageData(stage.x(x), stage.y(y), 1, 1).data].slice(0, 3);
}"""
# Notes the box of each text on a canvas, in the page's pixels.
WATCH_CANVASES = """
const { fillText, clearRect } = CanvasRenderingContext2D.prototype;
Object.assign(CanvasRenderingContext2D.prototype, {
    clearRect(...area) { this.canvas.texts = []; clearRect.apply(this, area); },
    fillText(text, x, y) {
        const scale = this.getTransform().a * this.canvas.clientWidth / this.canvas.width;
        const size = parseFloat(this.font) * scale, { actualBoundingBoxLeft, width } = this.measureText(text);
        const [left, top] = [(x - actualBoundingBoxLeft) * scale, y * scale - size / 2];
        const box = { left, top, right: left + width * scale, bottom: top + size };
        this.canvas.texts.push({ text, size, boxes: [box] });
        fillText.call(this, text, x, y);
    },
});
"""
ILLEGIBLE = """() => {
    const texts = [];
    const walker = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
    for (let node, range = new Range(); (node = walker.nextNode()); ) {
        range.selectNodeContents(node);
        const size = parseFloat(getComputedStyle(node.parentElement).fontSize);
        const boxes = [...range.getClientRects()];
        if (node.data.trim() && boxes.length) texts.push({ text: node.data, size, boxes });
    }
    const meet = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1 &&
        Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 2;
    const faults = (all, width) => all.filter(({ size, boxes }, index) => size < 11.5 ||
        boxes.some((box) => box.left < -1 || box.right > width + 1 ||
            all.slice(index + 1).some((other) => other.boxes.some((its) => meet(box, its)))));
    const canvases = [...document.querySelectorAll("figure canvas")];
    const found = canvases.map((each) => faults(each.texts, each.clientWidth));
    found.push(faults(texts, innerWidth));
    const cut = [...document.querySelectorAll(".scroll")].filter((box) => box.scrollWidth > box.clientWidth);
    return {
        faults: [...found.flat().map(({ text }) => text), ...cut.map((box) => box.firstChild.id)],
        fewest: Math.min(...canvases.map((each) => each.texts.length)),
        pictures: document.images.length,
    };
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
    with pytest.MonkeyPatch.context() as patch:  # the files take seconds, and have tests of their own
        patch.setattr(pages, "png", lambda figure: b"")
        raycmax.report(root / "arm", root / "alone.html")
        return raycmax.report([root / name for name in RUNS], root / "report.html")


def settle(page):
    page.wait_for_selector("#replay[aria-busy=false]")
    page.wait_for_selector("[aria-busy=true]", state="detached")


@pytest.fixture
def visit(browser, report):
    troubles, opened = [], []

    def open_page(name="report.html", **options):
        opened.append(page := browser.new_page(**options))
        page.on("pageerror", troubles.append)
        page.on("console", lambda message: message.type != "error" or troubles.append(message.text))
        page.on("request", lambda asked: asked.url == address or troubles.append(asked.url))
        page.add_init_script(WATCH_CANVASES)
        page.goto(address := report.with_name(name).as_uri())
        settle(page)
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
    assert (text(page, "last"), page.text_content("[data-layer=blocked] b")) == ("action 0: stalled", "1")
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
    whole = page.evaluate("player.scenes[0].stage.canvas.toDataURL()")
    page.click("#replay-zoom")
    assert page.evaluate("player.scenes[0].stage.canvas.toDataURL()") != whole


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


@pytest.mark.parametrize(
    ("name", "width"), [("alone.html", 390), ("report.html", 390), ("report.html", 1280)]
)
def test_all_text_is_legible_and_in_view(visit, name, width):
    found = visit(name, viewport={"width": width, "height": 800}).evaluate(ILLEGIBLE)
    assert (found["faults"], found["fewest"] >= 2, found["pictures"]) == ([], True, 0)


def test_the_check_of_legibility_finds_text_that_is_small_or_covered(visit):
    page = visit("alone.html")
    page.add_style_tag(content="h1 { font-size: 9px } #summary div:first-child dd { margin-top: -25px }")
    assert page.evaluate(ILLEGIBLE)["faults"] == ["arm", "Reached the goal"]


def test_the_box_and_the_replay_show_the_same_run_after_going_back(visit):
    choose(page := visit(), "line")
    page.goto("about:blank")
    page.go_back()
    settle(page)
    assert (page.input_value("#replay-run"), text(page, "position")) == ("line", "(0)")


def test_a_row_of_the_table_leads_to_its_step(visit):
    choose(page := visit(), "line")
    link = page.locator("#mistakes-1 a").last
    link.click()
    page.wait_for_selector("#replay-stages:focus")
    assert page.input_value("#replay-run") == "detour"
    assert link.text_content() == f"repetition {place(page)[0] + 1}, step {place(page)[1]}"
    assert text(page, "last").endswith("stalled")


def test_the_keys_work_from_a_dropdown_and_the_last_repetition_has_no_later_one(visit):
    page = visit()
    page.focus("#replay-trip")
    page.keyboard.press("n")
    assert place(page)[1] > 0
    page.keyboard.press(" ")
    assert page.get_attribute("#replay-play", "aria-pressed") == "true"
    page.keyboard.press(" ")
    page.select_option("#replay-trip", index=1)
    page.click("#replay-later")
    for key in ("ArrowRight", "PageDown"):
        page.keyboard.press(key)
    assert (place(page), page.is_disabled("#replay-later")) == ([2, 1], True)


def test_the_legend_has_every_mark_that_is_drawn(visit):
    page = visit()
    for run in RUNS:
        choose(page, run)
        drawn = page.evaluate("""() => {
            const labels = new Set(), { stage } = player.scenes[0];
            stage.draw = ({ layers }) => layers.forEach(({ pen }) => labels.add(pen.label));
            for (const [trip, { steps }] of player.run.trips.entries()) {
                for (let at = 0; at <= steps; at++) player.go(trip, at);
            }
            return [...labels];
        }""")
        assert (
            {"robot", "start"} <= {*drawn} <= {*page.locator("[data-layer]:visible bdi").all_text_contents()}
        )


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
