import sqlite3
from contextlib import closing

import pytest
import zstandard
from mcap.reader import make_reader
from mcap.writer import Writer

from raycmax import InputError
from raycmax.driver.ros.bag import Bag
from tests.driver.ros.bags import FORMATS, Recording


def assert_whole(path):
    with Bag(path) as bag:
        assert [len(message.ranges) for _, _, message in bag.messages("/scan")] == [360] * 41


def stored(folder):
    return next(each for each in folder.iterdir() if each.suffix != ".yaml")


@pytest.mark.parametrize("form", FORMATS[1:])
@pytest.mark.parametrize("compression", ["MESSAGE", "FILE"])
def test_a_compressed_bag_is_read_by_its_folder_and_by_its_file(tmp_path, form, compression):
    folder = Recording(form).drive().write(tmp_path, compression)
    assert_whole(folder)
    assert_whole(stored(folder))
    assert zstandard.FRAME_HEADER in stored(folder).read_bytes()


@pytest.mark.parametrize("form", FORMATS[1:])
@pytest.mark.parametrize("name", ["run #2", "why?", "x.bag", "100%25 ü"])
def test_any_name_of_a_folder_serves(tmp_path, form, name):
    folder = Recording(form).drive().write(tmp_path).rename(tmp_path / name)
    assert_whole(folder)
    assert_whole(stored(folder))


def test_a_reindex_may_leave_the_storage_unnamed_and_put_the_folder_before_the_files(tmp_path):
    notes = Recording("mcap").drive().write(tmp_path) / "metadata.yaml"
    text = (
        notes.read_text()
        .replace("identifier: mcap", 'identifier: ""')
        .replace(" drive.mcap", " drive/drive.mcap")
    )
    notes.write_text(text, newline="\r\n")
    assert_whole(notes.parent)


def test_a_file_that_is_listed_but_missing_is_named(tmp_path):
    stored(folder := Recording().drive().write(tmp_path)).unlink()
    with pytest.raises(InputError, match=r"lists drive\.db3, which is missing"):
        Bag(folder)


def test_an_unread_topic_needs_no_definition_in_sqlite(tmp_path):
    folder = Recording().drive().write(tmp_path)
    with closing(sqlite3.connect(stored(folder))) as database, database:
        database.execute(
            "UPDATE message_definitions SET encoding = 'unknown' WHERE topic_type LIKE '%Odometry'"
        )
    assert_whole(folder)


@pytest.mark.parametrize("indexed", [True, False])
def test_an_unread_topic_needs_no_definition_in_mcap(tmp_path, indexed):
    source = stored(Recording("mcap").drive().write(tmp_path))
    with source.open("rb") as file, (tmp_path / "copy.mcap").open("wb") as copy:
        writer = Writer(copy, use_chunking=indexed, use_statistics=indexed)
        writer.start("ros2")
        for schema in (writer.register_schema("nav2_msgs/action/Feedback", "unknown", b""), 0):
            writer.add_message(writer.register_channel(f"/feedback{schema}", "cdr", schema), 0, b"?", 0)
        scans = writer.register_channel(
            "/scan", "cdr", writer.register_schema("sensor_msgs/msg/LaserScan", "", b"")
        )
        for _, _, message in make_reader(file).iter_messages("/scan"):
            writer.add_message(scans, message.log_time, message.data, message.publish_time)
        writer.finish()
    assert_whole(tmp_path / "copy.mcap")


def test_an_unread_topic_needs_no_definition_in_ros1(tmp_path):
    path = Recording("ros1").drive().write(tmp_path)
    whole = path.read_bytes()
    path.write_bytes(whole.replace(b"string child_frame_id", b"?" * 21))
    assert path.read_bytes() != whole
    assert_whole(path)
