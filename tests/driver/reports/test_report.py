import base64
import json
import math
import os
import shutil
from html.parser import HTMLParser

import numpy as np
import pytest
from gymnasium.wrappers import TimeLimit
from matplotlib.backends.backend_agg import FigureCanvasAgg

import raycmax
from raycmax.driver.reports.charts import cost_figure, loss_figure, time_figure
from raycmax.driver.reports.learned import learned_figure
from raycmax.driver.reports.logged_run import LoggedRun
from raycmax.driver.reports.png import plotted
from raycmax.driver.reports.routes import routes_figure
from raycmax.driver.reports.view import views_of
from raycmax.worlds.lift.model import LiftModel
from raycmax.worlds.tasks import make_mountain_car
from tests.support import DETOUR, RIGHT, Floor, RealFloor, run_floor
from tests.worlds.files import write_map, write_ros_map

# Matplotlib only warns of a missing glyph, an empty range or a layout that has collapsed.
pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.tables, self.pieces, self._rows = set(), [], {}, [], None
        self.scripts, self._in_script = 0, False
        self.feed(path.read_text(encoding="utf-8"))
        self.text = " ".join(" ".join(self.pieces).split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self._in_script = tag == "script"
        self.scripts += self._in_script
        self.links += [value for name, value in attributes if name in ("src", "href")]
        if tag == "table":
            self._rows = self.tables.setdefault(dict(attributes).get("id"), [])
        elif tag == "tr":
            self._rows.append([])

    def handle_endtag(self, tag):
        self._in_script = False
        if tag == "table":
            self._rows = None

    def handle_data(self, text):
        if not self._in_script:
            self.pieces.append(text)
        if self._rows and text.strip():
            self._rows[-1].append(text)

    def table(self, name):
        head, *rows = self.tables[name]
        return [dict(zip(head, row, strict=True)) for row in rows]


class Lattice:
    """Action 2j goes up axis j by its unit, and 2j + 1 down."""

    def __init__(self, *units):
        self.moves = np.stack([np.diag(units), -np.diag(units)], axis=1).reshape(-1, len(units))

    def successors(self, states):
        return states[:, None] + self.moves, np.ones((len(states), len(self.moves)))

    def heuristic(self, states, goals):
        return np.zeros(len(states))

    def is_goal(self, states, goals):
        return (states == goals).all(axis=1)


def log_moves(folder, model, start, actions):
    """An own loop, in a world that does what the model says."""
    state = np.array(start)
    with raycmax.Agent(model, "cmax", values="table", out=folder) as agent:
        for action in actions:
            reached = model.successors(state[None])[0][0, action]
            agent.observe(state, action, None, reached)
            state = reached
        agent.end_repetition()
    return LoggedRun.read(folder)


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))


def change_entries(path, **changes):
    write_lines(path, [json.loads(path.read_text()) | changes])


def change_line(path, index, **changes):
    records = lines_of(path)
    records[index] |= changes
    write_lines(path, records)


def shades_at(figure, points):
    """The brightness, from 0 to 1, of the first panel at these positions."""
    canvas = FigureCanvasAgg(figure := plotted(figure))
    canvas.draw()
    pixels = np.asarray(canvas.buffer_rgba())[::-1]
    x, y = figure.axes[0].transData.transform(points).astype(int).T
    return pixels[y, x, :3].mean(axis=1) / 255


def strokes(panel, label):
    """(N, 2, 2) of the pens whose label begins so."""
    found = [layer.strokes for layer in panel.layers if layer.pen.label.startswith(label)]
    return np.concatenate([np.empty((0, 2, 2)), *found])


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "detour"
    return folder, run_floor(DETOUR, "cmaxpp", repetitions=4, optimal_cost=10, out=folder)


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished[0], tmp_path / "detour")


def test_the_command_writes_one_page_that_holds_its_figures(cli, folder, finished):
    (folder / "checkpoint.npz").write_bytes(b"never read")
    status, out, _ = cli("report", folder)
    assert (status, out) == (0, f"{folder / 'report.html'}\n")
    page = Page(folder / "report.html")
    assert all(link.startswith(("data:", "#")) for link in page.links)
    embedded = {base64.b64decode(link.partition(",")[2]) for link in page.links if "image/png" in link}
    assert embedded == {(folder / f"{name}.png").read_bytes() for name in ("cost", "routes", "time")}
    costs = [done.cost for done in finished[1].repetitions]
    assert f"4 of 4 First cost {costs[0]:g} Last cost {costs[-1]:g} Last optimum 10" in page.text
    assert f"Cost ÷ optimum {sum(costs) / 40:.2f}" in page.text
    assert "no losses" in page.text
    assert f"numpy {np.__version__}" in page.text


def test_the_table_counts_noisy_visits_to_a_cell_as_one_place(tmp_path):
    rng = np.random.default_rng(0)
    model = raycmax.GridModel.from_file(write_ros_map(tmp_path, np.full((3, 6), 254)))
    here, ahead, aside = np.array([(0.75, 0.75), (1.25, 0.75), (0.75, 1.25)])
    steps = [(here, 1.5, ahead), *[(aside, None, end) for end in (aside, aside, here, (1.25, 1.25))]]
    with raycmax.Agent(model, "cmax", values="table", out=tmp_path / "run") as agent:
        for start, cost, end in steps:
            agent.observe(start + rng.normal(0, 0.02, 2), 0, cost, end + rng.normal(0, 0.02, 2))
    rows = Page(raycmax.report(tmp_path / "run")).table("mistakes")
    assert " | ".join(rows[0].values()) == (
        "repetition 1, step 2 | (+1, 0) | stalled (2×; 1 other outcome) | x (m) by 0, not 0.5 | "
        "(0.75, 1.25) | (1.25, 1.25) | (0.75, 1.25) | 0.5 (0.5) | 3 of 4"
    )
    assert [(row["What happened"], row["Cost (predicted)"]) for row in rows[1:]] == [
        ("other cost", "1.5 (0.5)")
    ]


def test_a_move_is_shown_as_it_was_measured_whatever_it_was_matched_to(folder):
    index = next(index for index, step in enumerate(lines_of(folder / "steps.jsonl")) if step["blocked"])
    x, y = lines_of(folder / "steps.jsonl")[index]["state"]
    moved = {
        "next_state": [x + 0.625, y],
        "matched": [[x, y]] * 2,
        "collision": False,
        "collision_inferred": False,
    }
    write_lines(folder / "steps.jsonl", [lines_of(folder / "steps.jsonl")[index] | moved])
    assert LoggedRun.read(folder).positions[0, 1].tolist() == [x + 0.625, y]
    [row] = Page(raycmax.report(folder)).table("mistakes")
    assert (row["What happened"], row["Moved"]) == ("went elsewhere", "state[0] by 0.625, not 1")


def test_a_stalled_joint_is_named_and_is_no_collision(tmp_path):
    start = [1, 4, 4, 4, 4, 4, 4]
    with raycmax.Agent(LiftModel(0.7), "cmax", values="table", out=tmp_path) as agent:
        agent.observe(start, 3, None, start)
        agent.observe(start, 0, None, start, collided=True)
    page = Page(raycmax.report(tmp_path))
    assert "Collisions 1 Stalls 1" in page.text
    assert [(row["Action"], row["What happened"], row["Moved"]) for row in page.table("mistakes")] == [
        ("shoulder -1", "stalled", "shoulder by 0, not -1"),
        ("yaw +1", "blocked", "yaw by 0, not 1"),
    ]


@pytest.mark.parametrize("world", ["rover", "push", "drone", "arm"])
def test_the_goal_of_a_failed_trip_is_drawn_where_it_is_and_so_is_the_robot(cli, tmp_path, world):
    cli("run", world, "--repetitions", 1, "--max-steps", 2, "--out", tmp_path)
    run = LoggedRun.read(tmp_path)
    above, step = routes_figure(run)[-2], lines_of(tmp_path / "steps.jsonl")[0]
    assert strokes(above, "goal")[0, 0] == pytest.approx(step["goal"][:2])
    assert (len(strokes(above, "robot's body")) > 3) == (world != "push")
    assert "1 hit max_steps, which is 2" in Page(raycmax.report(tmp_path)).text


def test_a_goal_on_one_axis_is_a_line_and_a_time_limit_is_named(tmp_path):
    problem = make_mountain_car(0)
    env = TimeLimit(problem.env, 2)
    raycmax.run(env, problem.model, "replan", goal=[0.5], repetitions=1, expansions=5, out=tmp_path)
    [line] = strokes(routes_figure(LoggedRun.read(tmp_path))[0], "goal")
    assert (line[:, 0].tolist(), line[0, 1] < line[1, 1]) == ([0.5, 0.5], True)
    assert "1 hit the environment's time limit, after 2 steps" in Page(raycmax.report(tmp_path)).text


def test_a_goal_that_is_no_place_gets_no_star(tmp_path):
    model = Lattice(1, 1, 1)
    model.is_goal, model.workspace = (
        lambda states, goals: states[:, 2] == goals[:, 0],
        lambda states: states[:, :2],
    )
    with raycmax.Agent(model, "cmax", values="table", out=tmp_path) as agent:
        agent.observe([0, 0, 0], 0, None, [1, 0, 0], goal=[3])
    assert not len(strokes(routes_figure(LoggedRun.read(tmp_path))[0], "goal"))


def test_what_was_sensed_is_in_the_still_figures(tmp_path):
    with raycmax.Agent(Floor(DETOUR), "replan", out=tmp_path) as agent:
        agent.sense([[4, 2], [5, 2]])
        agent.sense([], [[5, 2]])
        agent.observe([0, 3], RIGHT, None, [1, 3], goal=[6, 1])
    run = LoggedRun.read(tmp_path)
    for panel in (*routes_figure(run), *learned_figure(run)):
        assert strokes(panel, "sensed")[:, 0].tolist() == [[4, 2]]
    assert len(learned_figure(run)) == 1


def test_the_charts_show_costs_optima_failures_and_times(folder):
    path = folder / "repetitions.jsonl"
    change_line(path, 1, outcome="stuck", cost=3.0, optimal_cost=12.0)
    change_line(path, 0, seconds=10.0, search_seconds=2.0, learning_seconds=3.0)
    run = LoggedRun.read(folder)
    [costs], [times] = cost_figure([run], ["run"]), time_figure([run])
    assert strokes(costs, "run")[-4:, 0, 1].tolist() == [record["cost"] for record in lines_of(path)]
    assert strokes(costs, "did not")[:, 0].tolist() == [[2, 3]]
    assert strokes(costs, "real optimum")[::2, 0, 1].tolist() == [10, 12, 10, 10]
    assert [layer.strokes[0, :, 1].tolist() for layer in times.layers] == [[0, 2], [2, 5], [5, 10]]


def test_the_picture_shows_the_first_and_last_routes_and_the_mistakes(folder):
    steps = lines_of(folder / "steps.jsonl")
    routes, mistakes = figure = routes_figure(LoggedRun.read(folder))
    for index in (0, 3):
        taken = {(*step["state"], *step["next_state"]) for step in steps if step["repetition"] == index}
        assert {tuple(line.ravel()) for line in strokes(routes, f"repetition {index + 1}")} == taken
    marked = np.vstack([strokes(mistakes, label)[:, 0] for label in ("model was wrong", "wrong more")])
    assert {*map(tuple, marked)} == {tuple(step["state"]) for step in steps if step["discrepancy"]}
    drawn = {layer.pen.label for panel in figure for layer in panel.layers if len(layer.strokes)}
    assert {text.get_text() for text in plotted(figure).legends[0].get_texts()} == drawn > {"start", "goal"}


@pytest.mark.parametrize("yaw", [None, 0.0, 2.0])
def test_a_map_is_drawn_in_its_place_and_the_right_way_up(tmp_path, yaw):
    rows = ["@@...", "....@", "....."]
    free = np.array([list(row) for row in rows]) == "."
    row, column = np.indices(free.shape).reshape(2, -1)
    if yaw is None:
        path, centres = write_map(tmp_path / "room.map", *rows), np.column_stack([column, row])
    else:
        path = write_ros_map(tmp_path, 254 * free, origin=[3.0, -7.0, yaw])
        turn = np.array([(math.cos(yaw), math.sin(yaw)), (-math.sin(yaw), math.cos(yaw))])
        centres = (3, -7) + 0.5 * np.column_stack([column + 0.5, 2.5 - row]) @ turn
    model = raycmax.GridModel.from_file(path)
    figure = routes_figure(log_moves(tmp_path / "run", model, centres[-2], [0]))
    assert (shades_at(figure, centres[:-2]) > 0.9).tolist() == free.ravel()[:-2].tolist()
    assert plotted(figure).axes[0].yaxis_inverted() == (yaw is None)
    assert figure[0].across.name == ("column" if yaw is None else "x (m)")


def test_a_short_route_on_a_large_map_is_shown_close_up(tmp_path):
    free = np.ones((1500, 2001), bool)
    free[1003, 1990:] = False
    figure = routes_figure(log_moves(tmp_path, raycmax.GridModel(free), (1990, 1000), [0] * 5))
    assert np.ptp(figure[0].window[:, 0]) < 50
    assert (shades_at(figure, [(1989, 1003), (2000, 1003), (2000, 1004)]) > 0.95).tolist() == [1, 0, 1]


def test_an_arm_is_drawn_in_its_workspace_with_its_wall(tmp_path):
    model, start = LiftModel(0.7), np.array([1, 4, 4, 4, 4, 4, 4])
    run = log_moves(tmp_path, model, start, [0, 0])
    np.testing.assert_allclose(run.positions[:, 0], model.workspace(start + np.outer([0, 1], np.eye(7)[0])))
    side, _, above, _ = routes_figure(run)
    assert (side.up.name, above.up.name) == ("z (m)", "y (m)")
    assert strokes(side, "model's obstacles")[0, :, 1].tolist() == [0, 0.7]
    assert strokes(above, "model's obstacles")[0].tolist() == [[0.35, -0.05], [1.2, 0.05]]
    np.testing.assert_allclose(
        run.bodies[:, :, [0, -1]], np.stack([0 * run.positions, run.positions], 2)[:, :2], atol=1e-3
    )


@pytest.mark.parametrize("step", [0, 1, 2])
def test_a_step_that_was_not_judged_leaves_the_arm_in_its_workspace(tmp_path, step):
    whole = log_moves(tmp_path, LiftModel(0.7), np.array([1, 4, 4, 4, 4, 4, 4]), [0, 0, 0])
    records = [json.loads(line) for line in (tmp_path / "steps.jsonl").read_text().splitlines()]
    records[step] |= {"judged": False, "workspace": None, "body": None}
    (tmp_path / "steps.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    cut = LoggedRun.read(tmp_path)
    for found, wanted in ((cut.positions, whole.positions), (cut.bodies, whole.bodies)):
        if step != 1:  # no neighbour has its other end
            wanted[step] = wanted[step, int(step == 0)]
        np.testing.assert_allclose(found[:, :2], wanted[:, :2], atol=1e-3)


@pytest.mark.parametrize(
    ("units", "actions", "names"),
    [
        ((1,), [0, 0, 1], ["step of the repetition", "state[0]"]),
        ((1, 1), [0], ["state[0]", "state[1]"]),
        ((1000, 1, 5, 2), [0, 2, 2, 2, 6, 6], ["state[1]", "state[3]"]),
    ],
)
def test_bare_states_are_drawn_along_the_axes_with_most_steps(tmp_path, units, actions, names):
    figure = routes_figure(log_moves(tmp_path, Lattice(*units), [0] * len(units), actions))
    assert [figure[0].across.name, figure[0].up.name] == names


def test_a_faulty_workspace_or_scenery_costs_a_warning_and_no_step(tmp_path, caplog):
    class Faulty(Lattice):
        def workspace(self, states):
            return np.where(states > 1, np.nan, 10.0 * states)

        def scenery(self):
            return raycmax.Scenery(axes=("east", "north"), boxes=self.boxes)

    model = Faulty(1, 1)
    for name, model.boxes in {"sound": [[(0, 0), (1, 1)]], "faulty": [(0, 0)]}.items():
        run = log_moves(tmp_path / name, model, (0, 0), [0] * 4)
        assert run.positions[:, 0, 0].tolist() == [0, 1, 2, 3]
        assert views_of(run)[0].name(0) == "state[0]"  # the scenery is in the workspace's coordinates
    assert caplog.text.count("model.workspace failed") == 2
    assert caplog.text.count("boxes must be pairs of corners") == 1


def test_a_faulty_body_costs_a_warning_and_no_step(tmp_path, caplog):
    model = Lattice(1, 1)
    model.scenery = lambda: raycmax.Scenery(body=lambda states: np.where(states > 1, np.nan, states)[:, None])
    assert log_moves(tmp_path, model, (0, 0), [0] * 4).steps == 4
    assert caplog.text.count("body failed") == 1
    assert raycmax.report(tmp_path).exists()


@pytest.mark.parametrize(
    "fields",
    [
        {"axes": "xy"},
        {"actions": [1]},
        {"body": "arm"},
        {"free": np.ones((2, 2))},
        {"cell_size": 0},
        {"corner": (0, np.nan)},
        {"boxes": "wall"},
    ],
)
def test_a_scenery_names_its_faulty_field(fields):
    with pytest.raises(raycmax.InputError, match=next(iter(fields))):
        raycmax.Scenery(**fields)


def test_runs_are_compared_and_their_names_stay_text(folder, tmp_path):
    name = "_$\\frac$ <script>&地\udcff"
    other = tmp_path / name
    run_floor(DETOUR, "cmax", repetitions=2, max_steps=3, out=other)
    change_entries(other / "run.json", experiment={"world": "<iframe>.py:make", "options": {"<u>": "<s>"}})
    before = sorted(os.listdir(folder))
    page = Page(raycmax.report([folder, other], tmp_path / "both"))
    assert sorted(os.listdir(folder)) == before
    assert {"routes-1.png", "routes-2.png"} <= set(os.listdir(tmp_path / "both"))
    assert not page.tags & {"iframe", "u", "s"}
    assert page.scripts == 7  # the code, and the numbers of two replays and four figures
    assert [(row["Run"], row["Agent"], row["Reached the goal"]) for row in page.table("summary")] == [
        ("detour", "cmaxpp", "4 of 4"),
        ("_$\\frac$ <script>&地\\udcff", "cmax", "0 of 2"),
    ]
    assert "2 repetitions did not reach the goal: 2 hit max_steps, which is 3." in page.text
    assert "<iframe>.py:make" in page.text
    legend = plotted(cost_figure([LoggedRun.read(other)], [name])).legends[0]
    assert legend.get_texts()[0].get_text() == "_$\\frac$ <script>&\\u5730\\udcff"


def test_a_run_in_progress_is_reported_from_before_its_first_step(tmp_path):
    with raycmax.Agent(Floor(DETOUR), "cmax", values="table", out=tmp_path) as agent:
        assert "No step has been recorded" in Page(raycmax.report(tmp_path)).text
        agent.observe([0, 1], RIGHT, None, [1, 1], goal=[6, 1])
        with (tmp_path / "steps.jsonl").open("a") as file:
            file.write('{"repetition": 0, "sta')
        text = Page(raycmax.report(tmp_path)).text
    assert "Repetition 1 is unfinished after 1 step:" in text
    assert "The model predicted every step" in text
    assert [path.name for path in tmp_path.glob("*.png")] == ["routes.png"]
    assert routes_figure(LoggedRun.read(tmp_path))[0].across.high > 6  # the goal is in view


def test_runs_that_never_began_or_never_moved_are_reported(cli, tmp_path):
    assert cli("run", "grid", "--map", tmp_path / "absent.map", "--out", tmp_path / "a" / "run")[0] == 2
    run_floor("S#G", "cmax", repetitions=1, out=tmp_path / "b" / "run")
    rows = Page(raycmax.report(sorted(tmp_path.glob("*/run")))).table("summary")
    assert [(row["Run"], row["Reached the goal"]) for row in rows] == [
        ("a/run", "0 of 0"),
        ("b/run", "0 of 1"),
    ]


def test_a_long_run_makes_a_short_page(folder):
    step, repetition = (lines_of(folder / f"{name}.jsonl")[0] for name in ("steps", "repetitions"))
    walk = np.random.default_rng(0).integers(-1, 2, (10_001, 2)).cumsum(axis=0).tolist()
    steps = [
        step
        | {"repetition": index // 10, "state": walk[index], "next_state": walk[index + 1]}
        | {"discrepancy": index % 10 == 0, "losses": {"values": 1 / (index + 1) if index else math.nan}}
        for index in range(10_000)
    ]
    write_lines(folder / "steps.jsonl", steps)
    write_lines(folder / "repetitions.jsonl", [repetition] * 1000)
    path = raycmax.report(folder)
    page, pairs = Page(path), {tuple(state) for state in walk[:-1:10]}
    assert f"1,000 of 10,000 steps, at {len(pairs):,} pairs" in page.text
    assert "Only the 20 most frequent are listed" in page.text
    assert len(page.table("mistakes")) == 20
    assert (folder / "losses.png").exists()
    assert path.stat().st_size < 3e6


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (shutil.rmtree, "no such folder"),
        (lambda run: (run / "run.json").unlink(), "has no run.json"),
        (lambda run: (run / "run.json").write_text("{"), "run.json, line 1: it is damaged"),
        (lambda run: change_entries(run / "run.json", versions=[1]), "its versions cannot be read"),
        (lambda run: (run / "steps.jsonl").unlink(), "steps.jsonl: there is no such file"),
        (lambda run: change_line(run / "steps.jsonl", 2, state=[1]), "steps.jsonl, line 3"),
        (lambda run: change_line(run / "steps.jsonl", 2, state=[1, math.nan]), "steps.jsonl, line 3"),
        (lambda run: change_line(run / "steps.jsonl", 2, body=[[[1]], [[1, 2]]]), "steps.jsonl, line 3"),
        (lambda run: change_line(run / "steps.jsonl", 2, repetition=-1), "steps.jsonl, line 3"),
        (lambda run: change_line(run / "repetitions.jsonl", 1, cost="x"), "repetitions.jsonl, line 2"),
        (
            lambda run: change_line(run / "repetitions.jsonl", 1, seconds=math.inf),
            "repetitions.jsonl, line 2",
        ),
        (lambda run: (run / "scenery.npz").write_text("map"), "scenery.npz: it is damaged"),
        (lambda run: (run / "cost.png").mkdir(), "cost.png: cannot be written"),
    ],
)
def test_a_bad_folder_is_one_message(cli, folder, damage, message):
    damage(folder)
    status, out, err = cli("report", folder)
    assert (status, out, len(err.splitlines())) == (2, "", 1)
    assert message in err


def test_tensorboard_and_the_report_hold_the_recorded_numbers(tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    from tensorboard.util.tensor_util import make_ndarray

    settings = {"repetitions": 2, "max_steps": 12, "hidden_layers": (8,), "tensorboard": True}
    result = raycmax.run(RealFloor(DETOUR), Floor(DETOUR), "cmax", values="neural", out=tmp_path, **settings)
    board = events.EventAccumulator(str(tmp_path / "tensorboard"), {events.TENSORS: 0}).Reload()

    def logged(tag):
        return np.array([(event.step, make_ndarray(event.tensor_proto)) for event in board.Tensors(tag)])

    for name in ("cost", "steps", "discrepancies", "expansions", "seconds"):
        expected = list(enumerate(done[name] for done in result.repetitions))
        np.testing.assert_allclose(logged(f"repetition/{name}"), expected, rtol=1e-6)
    steps = lines_of(tmp_path / "steps.jsonl")
    (network,) = steps[-1]["losses"]
    losses = [(index, step["losses"][network]) for index, step in enumerate(steps) if step["losses"]]
    np.testing.assert_allclose(logged(f"loss/{network}"), losses, rtol=1e-6)
    [panel] = loss_figure(LoggedRun.read(tmp_path))
    steps, drawn = panel.layers[0].strokes[:, 0].T
    np.testing.assert_allclose(
        np.column_stack([steps - 1, 10**drawn if panel.up.log else drawn]), losses[:-1]
    )
