import math

import numpy as np
import pytest

from raycmax import GridModel, InputError
from tests.driver.ros.bags import Recording
from tests.driver.ros.drives import (
    CRATE,
    Drive,
    assert_crate_alone,
    learn,
    skipped_for,
    transform,
    weaving,
    write_field,
)


def two_robots(first="/r1"):
    return Drive(robot="/r2", pose=lambda time: transform(9 - 0.5 * time, 4.4, math.pi)).record(
        Drive(robot=first).record()
    )


@pytest.mark.parametrize(
    ("first", "named"),
    [
        ("/r1", {"poses": "/r1/tf"}),
        ("/r1", {"scans": "r1/scan"}),
        ("", {"scans": "/scan"}),
        ("", {"poses": "/tf"}),
    ],
)
def test_naming_one_topic_of_a_robot_chooses_its_others(tmp_path, first, named):
    lesson = learn(tmp_path, two_robots(first), **named)
    assert_crate_alone(lesson)
    assert np.allclose(lesson.steps[0][0], (1.5, 1.6), atol=0.1)


@pytest.mark.parametrize(
    ("named", "cause"),
    [
        ({}, "several topics of scans: /r1/scan, /r2/scan"),
        ({"scans": "none"}, "several topics of poses: /r1/tf, /r2/tf"),
        ({"poses": "/r1/tf", "scans": "/r2/scan"}, "different robots"),
    ],
)
def test_two_robots_are_never_mixed(tmp_path, named, cause):
    with pytest.raises(InputError, match=cause):
        learn(tmp_path, two_robots(), **named)


def test_a_simulators_ground_truth_is_no_part_of_the_tree(tmp_path):
    bag = Drive().record()
    bag.link(1, 1, "world", "base_link", transform(7, 1), "/ground_truth")
    assert_crate_alone(learn(tmp_path, bag))


@pytest.mark.parametrize("named", [{}, {"poses": "/goal_pose"}])
def test_a_goal_is_never_the_track(tmp_path, named):
    bag = Recording()
    for time in range(5):
        bag.pose(time, 1 + time / 2, 1, 0, "PoseStamped", "/goal_pose")
    with pytest.raises(InputError, match="goals"):
        learn(tmp_path, bag, **named)


@pytest.mark.parametrize("tilt", [{"pitch": 0.1}, {"pitch": -0.1}, {"roll": 0.2}])
def test_a_leaning_robot_sees_the_crate_and_not_the_floor(tmp_path, tilt):
    lesson = learn(tmp_path, Drive(pose=lambda time: weaving(time) @ transform(**tilt if time > 3 else {})))
    assert_crate_alone(lesson)
    assert not lesson.summary.reasons


def test_scans_that_tilt_too_far_are_left_out_and_counted(tmp_path, caplog):
    lesson = learn(tmp_path, Drive(pose=lambda time: weaving(time) @ transform(pitch=0.4 * (time > 7))))
    assert_crate_alone(lesson)
    assert skipped_for(lesson, "tilted") == lesson.summary.skipped_scans == 30
    assert "30 because the scanner was tilted" in caplog.text


@pytest.mark.parametrize("base", ["base_link", "z_down"])
@pytest.mark.parametrize("mount", [None, "0.2,0.1,0.5"])
@pytest.mark.parametrize("roll", [0, math.pi])
def test_the_base_and_the_scanner_may_each_be_upside_down(tmp_path, base, mount, roll):
    bag = Drive(seconds=5, mount=transform(0.2, 0.1, 0.5, 0.3, roll=roll)).record()
    if mount:  # tf has only the way up right
        bag.messages = [each for each in bag.messages if each[1] != "/tf_static"]
        bag.link(0, 0, "base_link", "laser", transform(z=0.3, roll=roll), "/tf_static")
    bag.link(0, 0, "base_link", "z_down", transform(roll=math.pi), "/tf_static")
    assert_crate_alone(learn(tmp_path, bag, base_frame=base, mount=mount))


def test_each_beam_is_placed_at_its_own_time(tmp_path):
    spinning = Drive(seconds=2, pose=lambda time: transform(4 + time, 2, 2 * time), sweep=0.1)
    assert_crate_alone(learn(tmp_path, spinning), within=0.01)


@pytest.mark.parametrize("form", ["sqlite3", "mcap"])
@pytest.mark.parametrize("received_again_at", [12, 0])
def test_a_drive_after_a_restart_of_time_is_its_own(tmp_path, form, received_again_at):
    bag = Drive(seconds=6).record(Recording(form))
    bag.sort()
    later = Drive(seconds=4, pose=lambda time: transform(8 - time, 2.4, math.pi), start=received_again_at)
    bag.messages += later.record(Recording(form)).sort().messages
    bag.sort = lambda: bag
    lesson = learn(tmp_path, bag)
    assert_crate_alone(lesson)
    assert (lesson.summary.scans, lesson.summary.gaps) == (61 + 41, 1)


def test_a_localiser_that_stops_is_not_held(tmp_path):
    lesson = learn(tmp_path, Drive(error=lambda time: np.eye(4) if time <= 6 else None))
    assert (lesson.summary.scans, skipped_for(lesson, "map → odom was not being sent")) == (61, 40)
    assert lesson.steps[-1][2][0] < 1.5 + 0.6 * 6 + 0.05


def test_a_localiser_may_date_its_transform_ahead(tmp_path):
    bag = Drive(error=lambda time: None).record()
    for time in np.arange(101) / 10:
        bag.link(time, time + 1, "map", "odom", np.eye(4))
    assert learn(tmp_path, bag).summary.scans == 101


def test_a_height_that_is_not_known_costs_no_pose(tmp_path):
    bag = Drive().record()
    for _, _, message in bag.messages:
        for each in getattr(message, "transforms", []):
            each.transform.translation.z = (
                math.nan if each.child_frame_id == "base_link" else each.transform.translation.z
            )
    assert_crate_alone(learn(tmp_path, bag))


def test_a_simulation_may_run_slowly_on_its_own_time(tmp_path):
    bag = Drive(boxes=lambda time: [CRATE], scan_delay=0.03).record()
    bag.messages = [(500 + 4 * received, *rest) for received, *rest in bag.messages]
    assert learn(tmp_path, bag, GridModel.from_file(write_field(tmp_path))).summary.scans == 101


def test_robots_that_share_one_tf_are_told_apart_by_their_frames(tmp_path):
    bag = two_robots()
    for index, (received, topic, message) in enumerate(bag.messages):
        for each in getattr(message, "transforms", [message]):
            each.header.frame_id = topic[1:4] * (each.header.frame_id != "map") + each.header.frame_id
            if each is not message:
                each.child_frame_id = topic[1:4] + each.child_frame_id
        bag.messages[index] = received, topic[3:] if "tf" in topic else topic, message
    assert_crate_alone(learn(tmp_path, bag, scans="/r1/scan"))


def test_an_old_latched_pose_does_not_upset_the_clock(tmp_path):
    bag = Drive(scan_delay=0.05).record()
    bag.messages = [each for each in bag.messages if each[1] != "/tf" or round(10 * each[0]) % 4 == 0]
    bag.link(-0.1, -300, "odom", "base_link", weaving(0))
    assert learn(tmp_path, bag).summary.scans == 101
