import numpy as np
import pytest

from raycmax import GridModel, LatticeModel
from tests.driver.ros.drives import (
    ANGLES,
    CRATE,
    WALLS,
    Drive,
    assert_crate_alone,
    learn,
    off,
    ranges_to,
    skipped_for,
    square,
    transform,
    weaving,
    write_field,
    write_hall,
)

LEGS = [square(x, y, 0.03) for x in (2.5, 3.1, 3.8) for y in (2.6, 3.2)]


def straight(time):
    return transform(1.5 + 0.6 * time, 1.6)


@pytest.mark.parametrize("noise", [0, 0.01])
@pytest.mark.parametrize("parks_at", [6, 8, 14])
def test_table_legs_stay_while_the_robot_drives_off_or_parks(tmp_path, noise, parks_at):
    rng = np.random.default_rng(0)
    drive = Drive(
        seconds=13,
        pose=lambda time: straight(min(time, parks_at)),
        boxes=lambda time: [WALLS, *LEGS],
        error=lambda time: transform(*rng.normal(0, noise, 2)),
    )
    blocked = learn(tmp_path, drive).blocked
    assert max(off(blocked, leg).min() for leg in LEGS) < 0.04


@pytest.mark.parametrize("nothing", [np.inf, 0, 8, 65.5])
def test_a_passer_by_goes_however_the_scanner_says_nothing(tmp_path, nothing):
    drive = Drive(
        pose=lambda time: transform(3 + 0.1 * time, 1.6),
        boxes=lambda time: [CRATE] + [square(6.5, time - 3, 0.3)] * bool(time < 5),
        ranges=lambda time, ranges: np.where(ranges < 8, ranges, nothing),
    )
    assert_crate_alone(learn(tmp_path, drive, GridModel.from_file(write_field(tmp_path))))


def test_what_stood_long_goes_in_a_second_and_what_came_last_stays(tmp_path):
    trolley, parked = square(8.5, 1, 0.4), lambda time: weaving(min(time, 5))
    drive = Drive(pose=parked, boxes=lambda time: [WALLS, trolley if time < 9.3 else CRATE])
    lesson = learn(tmp_path, drive)
    assert_crate_alone(lesson)


@pytest.mark.parametrize("nothing", [np.inf, 0, np.nan])
def test_a_scanner_that_fails_erases_nothing(tmp_path, nothing):
    lesson = learn(
        tmp_path, Drive(ranges=lambda time, ranges: ranges if time <= 5 else np.full(360, nothing))
    )
    assert_crate_alone(lesson)
    assert skipped_for(lesson, "no beam came back") == (0 if np.isnan(nothing) else 50)


def test_one_empty_scan_erases_nothing_where_no_wall_shows_that_it_failed(tmp_path):
    drive = Drive(seconds=5, boxes=lambda time: [CRATE] * bool(time < 5))
    assert_crate_alone(learn(tmp_path, drive, GridModel.from_file(write_field(tmp_path))))


def test_beams_that_fail_or_stray_at_random_change_nothing(tmp_path):
    rng = np.random.default_rng(0)

    def spoilt(time, ranges):
        draws = rng.random(360)
        return np.select(
            [draws < 0.3, draws > 0.99], [np.inf, rng.uniform(0.2, 3, 360).clip(max=ranges)], ranges
        )

    assert_crate_alone(learn(tmp_path, Drive(ranges=spoilt)), within=0.12)


@pytest.mark.parametrize("nothing", [np.inf, 0])
def test_a_masked_sector_does_not_erase_what_the_robot_has_passed(tmp_path, nothing):
    behind = np.abs(ANGLES) > 2.2
    drive = Drive(seconds=13, pose=straight, ranges=lambda time, ranges: np.where(behind, nothing, ranges))
    assert_crate_alone(learn(tmp_path, drive))


@pytest.mark.parametrize("noise", [0.01, 0.05])
def test_noise_on_the_range_limit_is_no_wall(tmp_path, noise):
    rng = np.random.default_rng(0)
    drive = Drive(boxes=lambda time: [], ranges=lambda time, ranges: rng.normal(8, noise, 360).clip(max=8))
    assert not len(learn(tmp_path, drive, GridModel.from_file(write_field(tmp_path)), max_range=10).blocked)


@pytest.mark.parametrize("known", ["footprint", "radius", "not at all"])
def test_the_robots_own_mast_leaves_no_trail(tmp_path, known):
    mast = ranges_to([square(-0.3, 0.05, 0.1)], 0, np.column_stack([np.cos(ANGLES), np.sin(ANGLES)]))
    hall = write_hall(tmp_path)
    model = GridModel.from_file(hall, robot_radius=0.3 * (known == "radius"))
    if known == "footprint":
        model = LatticeModel.from_files(hall, footprint=[[0.3, 0.2], [0.3, -0.2], [-0.3, -0.2], [-0.3, 0.2]])
    # Too short a drive to show what travels with the robot, unless that is the only way to know.
    pose = weaving if known == "not at all" else lambda time: transform(4.2 + time / 20, 2.4)
    drive = Drive(pose=pose, ranges=lambda time, ranges: np.minimum(ranges, mast))
    assert_crate_alone(learn(tmp_path, drive, model))


def test_a_rack_beside_the_whole_drive_is_not_taken_for_the_robot(tmp_path):
    rack = [[0.5, 2.0], [9.5, 2.4]]
    blocked = learn(
        tmp_path,
        Drive(
            pose=straight,
            boxes=lambda time: [WALLS, rack],
            ranges=lambda time, ranges: np.where(np.abs(ANGLES) < 2.4, ranges, np.nan),
        ),
    ).blocked
    along = np.sort(blocked[off(blocked, rack) < 0.01, 0])
    assert np.diff(along[along < 8]).max() < 0.1
    assert along[0] < 1.5


def test_someone_who_follows_the_robot_leaves_no_trail_but_a_trolley_put_there_stays(tmp_path):
    def boxes(time):
        return [WALLS, CRATE, square(0.5 + 0.6 * min(time, 8), 1.6, 0.3)]

    blocked = learn(tmp_path, Drive(seconds=12, pose=straight, boxes=boxes)).blocked
    assert off(blocked, *boxes(12)).max() < 0.15
    assert off(blocked, boxes(12)[2]).min() < 0.01


def test_a_dark_crate_that_fades_with_distance_stays(tmp_path):
    def dark(time, ranges):
        ways = np.column_stack([np.cos(ANGLES), np.sin(ANGLES)])
        crate = ranges_to([CRATE], straight(time)[:2, 3] + [0.15, 0], ways)
        return np.where((crate > 2.5) & (crate < np.inf), np.inf, ranges)

    assert_crate_alone(learn(tmp_path, Drive(seconds=13, pose=straight, ranges=dark)))
