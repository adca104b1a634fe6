import json

import pytest

from tests.support import DATA, needs_data

QUICK = ("run", "grid", "--values", "table", "--repetitions", "2")


def test_json_is_alone_on_standard_output(cli):
    status, out, err = cli(*QUICK, "--agent", "cmax", "--expansions", "5000", "--json")
    result = json.loads(out)
    assert status == 0
    assert [done["cost"] for done in result["repetitions"]] == pytest.approx([result["optimal_cost"]] * 2)
    assert {"outcome", "steps", "cost", "discrepancies", "expansions", "seconds"} <= set(
        result["repetitions"][0]
    )
    assert (result["settings"]["expansions"], result["settings"]["radius"]) == (5000, 0)
    assert "repetition   2: goal" in err
    assert "1.00 times" in err


@pytest.mark.parametrize(("flags", "count"), [((), 2), (("--stop-on-failure",), 1)])
def test_a_failed_repetition_is_recorded(cli, flags, count):
    status, out, _ = cli(*QUICK, "--max-steps", "3", "--json", *flags)
    assert status == 1
    assert [(done["outcome"], done["steps"]) for done in json.loads(out)["repetitions"]] == [
        ("step-limit", 3)
    ] * count


def test_verbose_shows_each_step(cli, tmp_path):
    for name, row in (("model", "..."), ("real", ".@.")):
        (tmp_path / f"{name}.map").write_text(f"type octile\nheight 2\nwidth 3\nmap\n{row}\n...\n")
    maps = ("--map", tmp_path / "model.map", "--real-map", tmp_path / "real.map")
    _, _, err = cli(*QUICK, *maps, "--start", "0,0", "--goal", "2,0", "--agent", "acmaxpp", "--verbose")
    assert (
        "step 1: action 0 by cmax, f 2.00, h 2.00, predicted (1, 0), real (0, 0), discrepancy: blocked" in err
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("run", "lyft"), "did you mean 'lift'"),
        (("run", "lift", "--ice", "0.1"), "ice is an option of the world grid"),
        (("run", "grid", "--ice", "2"), "setting ice"),
        (("run", "grid", "--expansions", "many"), "setting expansions"),
        (("run", "grid", "--radius", "nan"), "setting radius"),
        (("run", "grid", "--seed", "-1"), "setting seed"),
        (("run", "grid", "--agent", "[red]x"), "unknown agent '[red]x'"),
        (("run", "grid", "--config", "absent.toml"), "absent.toml: there is no such file"),
        (("run", "absent.py:factory"), "absent.py: no such file"),
        (("run", "absent:factory"), "no module 'absent'"),
        (("plan", "--map", "absent.map"), "absent.map"),
    ],
)
def test_bad_input_gets_one_message(cli, arguments, message):
    status, out, err = cli(*arguments)
    assert (status, out, len(err.splitlines())) == (2, "", 1)
    assert message in err


def test_an_unknown_flag_is_bad_input(cli):
    status, _, err = cli("run", "grid", "--expansoins", "3")
    assert status == 2
    assert "expansoins" in err


def test_flags_win_over_a_settings_file_as_windows_saves_it(cli, tmp_path):
    (tmp_path / "line.map").write_text("type octile\nheight 1\nwidth 5\nmap\n.....\n")
    lines = [
        'agent = "cmax"',
        "",
        "\texpansions = 7",
        "repetitions = 9",
        'map = "line.map"',
        "start = [0, 0]",
        'goal = "4,0"',
    ]
    (tmp_path / "run.toml").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    result = json.loads(cli(*QUICK, "--config", tmp_path / "run.toml", "--json")[1])
    assert [done["cost"] for done in result["repetitions"]] == [4, 4]
    assert (result["settings"]["agent"], result["settings"]["expansions"]) == ("cmax", 7)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("expansion = 5", "run.toml: unknown setting 'expansion'"),
        ("ice = -1", "run.toml: setting ice"),
        ("seed =", "line 2"),
    ],
)
def test_a_fault_in_a_settings_file_names_its_place(cli, tmp_path, line, message):
    (tmp_path / "run.toml").write_text(f"radius = 1\n{line}\n")
    status, _, err = cli(*QUICK, "--config", tmp_path / "run.toml")
    assert status == 2
    assert "run.toml" in err
    assert message in err


def test_plan_gives_null_where_there_is_no_path(cli, tmp_path):
    (tmp_path / "split.map").write_text("type octile\nheight 1\nwidth 3\nmap\n.@.\n")
    assert (
        cli("plan", "--map", tmp_path / "split.map", "--start", "0,0", "--goal", "2,0", "--json")[1]
        == '{"costs": [null]}\n'
    )


@needs_data
@pytest.mark.parametrize(
    ("name", "scenario", "first"),
    [
        ("arena", "arena.map", 0),
        ("den312d", "den312d.map", 0),
        ("room-32-32-4", "room-32-32-4-even-1", 0),
        ("warehouse-10-20-10-2-1", "warehouse-10-20-10-2-1-even-1", 0),
        ("32room_000", "32room_000.map", 1890),
        ("maze512-32-9", "maze512-32-9.map", 7435),
    ],
)
def test_plan_matches_the_published_lengths(cli, name, scenario, first):
    scen = DATA / "movingai" / f"{scenario}.scen"
    published = [float(line.split()[-1]) for line in scen.read_text().splitlines()[1:] if line.strip()]
    out = cli(
        "plan", "--map", DATA / "movingai" / f"{name}.map", "--scen", scen, "--rows", f"{first}:", "--json"
    )[1]
    assert json.loads(out)["costs"] == pytest.approx(published[first:], rel=1e-5)
