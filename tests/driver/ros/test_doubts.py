import numpy as np
import pytest

from raycmax import GridModel, InputError
from raycmax.driver.ros.doubts import verdicts
from tests.driver.ros.drives import (
    CRATE,
    WALLS,
    Drive,
    assert_crate_alone,
    learn,
    off,
    skipped_for,
    transform,
    weaving,
    write_field,
)
from tests.worlds.files import write_ros_map

ERRORS = [transform(3, 0.7), transform(0.6), transform(0.3, -0.9, 0.3)]


@pytest.mark.parametrize("skew", [-1.5, -0.4, 0.3, 2, 3600])
def test_a_scanner_on_another_clock_is_refused(tmp_path, skew):
    with pytest.raises(
        InputError, match=rf"stamps are {abs(skew):,.1f} s {'ahead' if skew > 0 else 'behind'}"
    ):
        learn(tmp_path, Drive(scan_skew=skew))


@pytest.mark.parametrize("delay", [0.05, 0.3, 1.5])
def test_scans_that_only_arrive_late_are_used(tmp_path, delay):
    lesson = learn(tmp_path, Drive(scan_delay=delay))
    assert_crate_alone(lesson)
    assert lesson.summary.scans == 101


def test_a_localiser_on_another_clock_is_refused(tmp_path):
    bag = Drive(error=lambda time: None).record()
    for time in range(10):
        bag.link(time, time + 40, "map", "odom", np.eye(4))
    with pytest.raises(InputError, match=r"map → odom are on another clock, 40\.0 s off"):
        learn(tmp_path, bag)


@pytest.mark.parametrize("error", ERRORS)
@pytest.mark.parametrize("wrong", [(0, 2), (0, 6), (4, 5), (4, 4.1), (8, 11)])
def test_the_walls_tell_which_side_of_a_jump_is_wrong(tmp_path, error, wrong):
    lesson = learn(tmp_path, Drive(error=lambda time: error if wrong[0] <= time < wrong[1] else np.eye(4)))
    assert_crate_alone(lesson)
    count = sum(wrong[0] <= tick / 10 < wrong[1] for tick in range(101))
    assert count <= skipped_for(lesson, "relocalisation") <= count + 25


@pytest.mark.parametrize(("wrong", "count"), [((0, 3), 30), ((4, 5), 10)])
def test_without_walls_the_fix_that_the_localiser_ends_on_is_believed(tmp_path, wrong, count):
    drive = Drive(
        boxes=lambda time: [CRATE], error=lambda time: transform(2.0 * (wrong[0] <= time < wrong[1]))
    )
    lesson = learn(tmp_path, drive, GridModel.from_file(write_field(tmp_path)))
    assert_crate_alone(lesson)
    assert skipped_for(lesson, "relocalisation") == count


def test_a_scan_that_cannot_tell_goes_with_the_nearest_votes():
    votes = np.array([0, 1, 0, 1, 0, -1, 0, 1, 0])
    assert verdicts(votes, 1, 0).tolist() == [1, 1, 1, 1, -1, -1, -1, 1, 0]


@pytest.mark.parametrize(("every", "offset"), [(1, 0.05), (1, 0.01), (1, 0), (3, 0.03)])
@pytest.mark.parametrize("child", ["odom", "base_link"])
def test_a_transform_that_two_nodes_publish_is_not_believed(tmp_path, every, offset, child):
    bag = Drive(scan_skew=0.02, pose=lambda time: weaving(time)).record()
    for time in np.arange(60, 100, every) / 10 + offset:
        other = transform(y=0.3) @ (weaving(time) if child == "base_link" else np.eye(4))
        bag.link(time, time, "map" if child == "odom" else "odom", child, other)
    lesson = learn(tmp_path, bag)
    assert_crate_alone(lesson, within=0.08)
    assert skipped_for(lesson, f"→ {child} flickers") >= 39


def test_a_static_transform_that_a_localiser_also_sends_is_refused(tmp_path):
    bag = Drive().record()
    bag.link(0, 0, "map", "odom", transform(0.5), "/tf_static")
    with pytest.raises(InputError, match="map → odom is static, and is also sent with other values"):
        learn(tmp_path, bag)


@pytest.mark.parametrize("seed", range(3))
def test_an_ordinary_noisy_drive_loses_no_scan(tmp_path, seed):
    rng = np.random.default_rng(seed)

    def jitter(time):
        return weaving(time) @ transform(*rng.normal(0, [0.015, 0.015, 0.008])) @ np.linalg.inv(weaving(time))

    lesson = learn(tmp_path, Drive(error=jitter, ranges=lambda time, ranges: rng.normal(ranges, 0.02)))
    assert_crate_alone(lesson, within=0.15)
    assert not lesson.summary.reasons


def test_a_drive_that_was_not_localised_on_this_map_is_refused(tmp_path):
    with pytest.raises(InputError, match="pass through the map's walls"):
        learn(tmp_path, Drive(error=lambda time: transform(1.3, -1.2)))


def test_a_localiser_that_converges_slowly_is_corrected_by_the_walls(tmp_path):
    drive = Drive(error=lambda time: transform(*max(0, 1 - time / 6) * np.array([0.4, -0.4, 0.08])))
    assert_crate_alone(lesson := learn(tmp_path, drive), within=0.12)
    assert not lesson.summary.reasons


def test_a_rack_along_a_wall_is_not_pushed_into_it(tmp_path):
    rack = [[0.05, 0.05], [9.95, 0.35]]
    blocked = learn(tmp_path, Drive(boxes=lambda time: [WALLS, rack]), max_range=2).blocked
    assert off(blocked, WALLS, rack).max() < 0.01
    assert (np.abs(blocked[:, 1] - 0.35) < 0.01).sum() > 100


@pytest.mark.parametrize("every", [1, 5])
def test_a_second_publisher_all_along_leaves_nothing_to_believe(tmp_path, every):
    bag = Drive().record()
    for time in np.arange(-1, 10, 0.02 * every):
        bag.link(time, time + 0.003, "map", "odom", transform(0.3))
    with pytest.raises(InputError, match="map → odom flickers"):
        learn(tmp_path, bag)


def test_a_mapped_rack_that_has_gone_costs_no_scan(tmp_path):
    shades = np.pad(np.full((98, 198), 254), 1)
    shades[45:58, 20:180] = 0
    lesson = learn(
        tmp_path, Drive(), GridModel.from_file(write_ros_map(tmp_path, shades, "old", resolution=0.05))
    )
    assert_crate_alone(lesson)
    assert not lesson.summary.reasons
