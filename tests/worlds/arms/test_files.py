"""An arm's files give the right model, or an error with the cause and the cure."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from raycmax.common.errors import InputError
from raycmax.worlds.arms.cell import Held, read_cell, read_request

mujoco = pytest.importorskip("mujoco")

URDF, SRDF, SCENE, REQUEST = "bench_arm/urdf/arm.urdf", "bench_arm/arm.srdf", "scene.yaml", "request.yaml"
MJCF, MJCF_SCENE = "mjcf/arm.xml", "mjcf/scene.xml"
DAE, STL = "bench_arm/meshes/hand.dae", "bench_arm/meshes/finger.stl"


@pytest.fixture(autouse=True)
def _in_a_copy(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("files"), tmp_path / "files"))
    yield
    assert capfd.readouterr() == ("", "")
    assert not Path("MUJOCO_LOG.TXT").exists()


def edit(name, old, new):
    text = Path(name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new, 1))


def built(*files, **options):
    cell = read_cell(*files, **options)
    model = cell.spec.compile()
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    return cell, model, data


def excludes(cell):
    return {" ".join(sorted((pair.bodyname1, pair.bodyname2))) for pair in cell.spec.excludes}


def bounds(model, data, body):
    """Of the body's first geom, which is a mesh."""
    geom = model.body(body).geomadr[0]
    mesh = model.mesh(model.geom_dataid[geom])
    points = model.mesh_vert[mesh.vertadr[0] :][: mesh.vertnum[0]]
    points = points @ data.geom_xmat[geom].reshape(3, 3).T + data.geom_xpos[geom]
    return points.min(axis=0), points.max(axis=0)


def test_a_urdf_keeps_its_links_joints_and_masses():
    cell, model, data = built(URDF, SRDF)
    assert cell.links == ("base", "mount", "upper", "hand", "left", "right", "tool")
    assert [model.joint(j).name for j in range(4)] == ["shoulder", "wrist", "grip", "follow"]
    assert model.jnt_limited.tolist() == [1, 0, 1, 1]
    assert_allclose(model.jnt_range[[0, 2]], [[-1, 2], [0, 0.04]])
    assert model.jnt_actfrclimited.tolist() == [1, 0, 0, 0]
    assert_allclose(model.jnt_actfrcrange[0], [-30, 30])
    assert (cell.speeds, cell.positions) == ({"shoulder": 1.5, "grip": 0.2}, {})
    assert [*model.eq_obj1id, *model.eq_obj2id, *model.eq_data[0, :3]] == [3, 2, 0.01, -1, 0]
    assert excludes(cell) == {"base upper", "left right"}
    assert_allclose(data.body("tool").xpos, [0, 0, 0.6], atol=1e-9)
    assert_allclose(data.body("tool").xmat, [-1, 0, 0, 0, 0, 1, 0, 1, 0], atol=1e-9)
    assert_allclose(model.geom_size[:2], [[0.1, 0.2, 0.05], [0.05, 0.15, 0]])
    assert_allclose(model.body_mass, [0, 0, 0, 2, 0.5, 0.01, 0.01, 0])
    axes = data.body("upper").ximat.reshape(3, 3)
    tensor = axes * model.body("upper").inertia @ axes.T
    assert_allclose(tensor, [[0.03, -0.01, 0], [-0.01, 0.03, 0], [0, 0, 0.05]], atol=1e-9)
    mujoco.mj_step(model, data, 200)
    assert not data.warning.number.any()


def test_meshes_are_scaled_thickened_and_need_no_file_afterwards():
    cell, model, data = built(URDF)
    assert_allclose(bounds(model, data, "hand"), [[0, 0.005, 0.5], [0.04, 0.015, 0.53]], atol=1e-6)
    assert_allclose(bounds(model, data, "left"), [[-0.03, 0, 0.4999], [0, 0.02, 0.5001]], atol=1e-6)
    shutil.rmtree("bench_arm")
    assert mujoco.MjSpec.from_string(cell.spec.to_xml()).compile().ngeom == 5


@pytest.mark.parametrize(
    ("variable", "folder"),
    [
        ("ROS_PACKAGE_PATH", "ws/parts"),
        ("ROS_PACKAGE_PATH", "ws/repo/parts"),
        ("AMENT_PREFIX_PATH", "ws/share/parts"),
    ],
)
def test_packages_are_found_as_ros_finds_them(monkeypatch, variable, folder):
    shutil.copytree("bench_arm", folder)
    edit(URDF, "package://bench_arm", "package://parts")
    monkeypatch.setenv(variable, str(Path("ws").resolve()))
    assert len(read_cell(URDF).spec.meshes) == 2


def test_a_file_url_and_a_downloaded_folder():
    shutil.move("bench_arm", "bench_arm-main")
    shutil.copy("mjcf/assets/wedge.obj", "a b.OBJ")
    edit("bench_arm-main/urdf/arm.urdf", "../meshes/finger.stl", Path("a b.OBJ").resolve().as_uri())
    assert_allclose(bounds(*built("bench_arm-main/urdf/arm.urdf")[1:], "left")[1], [0, 1, 3.5], atol=1e-6)


def test_a_floating_base_is_fixed_and_placed_by_the_scene():
    joint = """<joint name="j" type="floating">
        <parent link="world"/><child link="base"/><origin rpy="0 0 3.14159265"/>"""
    edit(URDF, "<gazebo>", f'<link name="world"/>{joint}</joint><gazebo>')
    _, model, data = built(URDF, scene=SCENE)
    assert model.njnt == 4
    assert_allclose(data.body("base").xpos, [-1, 0, 0], atol=1e-6)


def test_an_srdf_may_name_some_links_of_another_variant(caplog):
    edit(SRDF, '"right"', '"rihgt"')
    more = '<disable_default_collisions link="tool"/><enable_collisions link1="base" link2="tool"/>'
    edit(SRDF, "</robot>", f"{more}</robot>")
    pairs = excludes(read_cell(URDF, SRDF))
    assert pairs == {"base upper", "mount tool", "tool upper", "hand tool", "left tool", "right tool"}
    assert "unknown link 'rihgt'; did you mean 'right'?" in caplog.text


def test_a_moveit_scene():
    cell, model, data = built(URDF, scene=SCENE)
    assert cell.positions == {"wrist": 0.5, "shoulder": -0.25}
    assert excludes(cell) == {"table upper", "cup hand", "cup left"}
    assert_allclose(data.body("base").xpos, [1, 0, 0])
    table = model.geom_bodyid == model.body("table").id
    assert_allclose(data.geom_xpos[table], [[0.5, 1, 0.1], [1, 1, 1.1]])
    assert_allclose(model.geom_size[table], [[0.1, 0.2, 0.3], [0.1, 0.25, 0]])
    assert_allclose(bounds(model, data, "base_2"), [[-0.1, -0.1, 1.8], [0.1, 0.1, 2.2]], atol=1e-3)
    assert_allclose(bounds(model, data, "sheet"), [[3, 0, 0], [4, 1, 0]], atol=1e-3)
    wall = data.geom(model.body("wall").geomadr[0])
    assert_allclose([wall.xpos, wall.xmat[2::3]], [[5, 0, 0], [-1, 0, 0]], atol=1e-9)
    assert (model.body("cup").parentid, model.body("cup").mass) == (model.body("hand").id, 0.3)
    assert_allclose(data.body("cup").xipos, [1, 0, 0.65], atol=1e-9)


def test_a_default_entry_yields_to_the_matrix():
    edit(
        SCENE,
        "  entry_names",
        "  default_entry_names: [table]\n  default_entry_values: [true]\n  entry_names",
    )
    pairs = excludes(read_cell(URDF, scene=SCENE))
    assert "left table" in pairs
    assert "hand table" not in pairs


def test_a_held_box():
    cell, model, data = built(URDF, held=Held("hand", np.array([0.1, 0.2, 0.3]), [0, 0, 0.2], 1.5, ["left"]))
    assert excludes(cell) == {"hand held", "held left"}
    assert_allclose(model.geom_size[model.body("held").geomadr[0]], [0.05, 0.1, 0.15])
    assert_allclose([*data.body("held").xipos, *model.body("held").mass], [0, 0, 0.7, 1.5], atol=1e-9)
    with pytest.raises(InputError, match="unknown link 'hands'; did you mean 'hand'"):
        read_cell(URDF, held=Held("hands", (1, 1, 1)))


@pytest.mark.parametrize(
    "wrong",
    [
        {"link": 1},
        {"size": (1, 1)},
        {"size": (1, 0, 1)},
        {"position": (0, 0, np.nan)},
        {"mass": -1},
        {"touch_links": "a"},
    ],
)
def test_a_held_box_checks_its_arguments(wrong):
    with pytest.raises(InputError, match=f"held object's {next(iter(wrong))} is"):
        Held(**{"link": "hand", "size": (1, 1, 1)} | wrong)


def test_an_mjcf_robot_needs_no_texture_or_visual_mesh():
    cell, model, data = built(MJCF)
    assert cell.links == ("base", "upper", "hand")
    assert (model.njnt, model.ngeom) == (2, 3)
    assert_allclose(model.jnt_range, [[-np.pi / 2, np.pi / 2]] * 2)
    assert_allclose(model.jnt_actfrcrange[:, 1], [30, 5])
    assert_allclose(model.body_mass[2:], [3, 0.5])
    assert_allclose(model.eq_data[0, :2], [0.1, -1])
    assert_allclose(data.site("tool").xpos, [0, 0, 0.7])
    assert_allclose(bounds(model, data, "hand"), [[0, 0, 0.6], [0.01, 0.02, 0.63]], atol=1e-6)
    assert excludes(cell) == {"base upper", "base hand", "hand upper"}


def test_a_needle_of_a_mesh_prints_nothing():
    edit("mjcf/assets/wedge.obj", "0 0 3", "0 0 1e30")
    with pytest.raises(InputError):
        read_cell(MJCF)


def test_a_scene_that_includes_the_robot_gives_one_robot():
    cell, model, data = built(MJCF, scene=MJCF_SCENE)
    assert (cell.links, model.njnt, model.ngeom) == (("base", "upper", "hand"), 2, 5)
    assert_allclose(data.body("door").xpos, [1, 0, 0])
    assert "floor upper" in excludes(cell)


def test_a_scene_that_attaches_the_robot_places_it():
    Path("mjcf/room.xml").write_text("""<mujoco><asset><model name="arm" file="arm.xml"/></asset><worldbody>
        <frame pos="2 0 0"><attach model="arm" body="base" prefix="my_"/></frame>
        <body name="door"><joint name="hinge"/><geom size="1"/></body></worldbody></mujoco>""")
    edit(MJCF, "<freejoint/>", "")
    edit(MJCF, "1 1 9", "1 1 1")
    cell, _, data = built(MJCF, scene="mjcf/room.xml")
    assert cell.links == ("my_base", "my_upper", "my_hand")
    assert_allclose(data.body("my_base").xpos, [2, 0, 0.1])


def test_an_mjcf_scene_stands_still():
    Path("room.xml").write_text("""<mujoco><worldbody>
        <body name="hand" pos="1 2 3"><freejoint/><geom size="1"/>
        <body name="lid" pos="0 0 1"><joint type="ball"/><geom size="1"/></body></body>
        </worldbody></mujoco>""")
    cell, model, data = built(URDF, scene="room.xml")
    assert (len(cell.links), model.njnt, model.ngeom) == (7, 4, 7)
    assert_allclose([data.body("hand_2").xpos, data.body("lid").xpos], [[1, 2, 3], [1, 2, 4]])


def test_a_request(caplog):
    assert read_request(REQUEST) == ({"wrist": 0.5, "shoulder": -1}, {"shoulder": 1.25, "wrist": 0.3})
    assert not caplog.text
    edit(REQUEST, "joint_constraints: []", "orientation_constraints: [{link_name: tool}]")
    read_request(REQUEST)
    assert "path_constraints are ignored" in caplog.text


def test_files_as_windows_saves_them():
    before = read_cell(URDF, SRDF, SCENE).spec.to_xml(), read_cell(MJCF).spec.to_xml()
    for path in map(Path, (URDF, SRDF, SCENE, MJCF)):
        path.write_text("\n" + path.read_text(), "utf-8-sig", newline="\r\n")
    assert (read_cell(URDF, SRDF, SCENE).spec.to_xml(), read_cell(MJCF).spec.to_xml()) == before


HFIELD = """<asset><hfield name="h" nrow="2" ncol="2" size="1 1 1 1"/></asset>
    <worldbody><geom type="hfield" hfield="h"/>"""
FAULTS = [
    (URDF, "hand.dae", "palm.dae", "line 24: the collision mesh .*palm.dae' is missing.*ROS_PACKAGE_PATH"),
    (URDF, "../meshes", "https://example.invalid", "is not fetched; download it"),
    (URDF, "../meshes/finger.stl", "arm.urdf", "convert the mesh .*arm.urdf to stl/obj/dae/ply"),
    (URDF, "<gazebo>", '<xacro:include filename="a"/><gazebo>', "xacro robot.urdf.xacro > robot.urdf"),
    (URDF, 'radius="0.05"', 'radius="${r}"', "is a xacro file"),
    (URDF, 'radius="0.05"', 'radius="0,05"', "line 14: radius is '0,05', but should be a number"),
    (URDF, 'radius="0.05"', 'radius="-1"', "cylinder of 'upper' .* negative"),
    (URDF, "<sphere", "<torus", "unknown shape 'torus'"),
    (URDF, "<collision>", "<colision/><collision>", "unknown tag 'colision'; did you mean 'collision'"),
    (URDF, '<parent link="mount"', '<parent link="mont"', "unknown link 'mont'; did you mean 'mount'"),
    (URDF, '<parent link="mount"', '<parent link="hand"', "form a loop"),
    (URDF, '<child link="tool"', '<child link="left"', "'left' is the child of two joints"),
    (URDF, "<gazebo>", '<link name="stray"/><gazebo>', r"\['base', 'stray'\]"),
    (URDF, '"continuous"', '"planar"', "'wrist' is 'planar'; make it revolute"),
    (URDF, '"continuous"', '"floating"', "'wrist' is 'floating'"),
    (URDF, '"continuous"', '"revolute"', "'wrist' has no <limit>"),
    (URDF, 'lower="-1"', 'lower="3"', "'shoulder' is above the upper"),
    (URDF, '<limit upper="0.04"', '<mimic joint="follow"/><limit upper="0.04"', "in a circle"),
    (URDF, 'mimic joint="grip"', 'mimic joint="grips"', "did you mean 'grip'"),
    (URDF, "</link>", "</lnk>", "line 6: this is not valid XML"),
    (URDF, "<gazebo>", "<gazebo>" + " " * (4 << 20), "limit of 4 MiB"),
    (DAE, 'url="#wedge"', 'url="#other"', "hand.dae cannot be read"),
    (STL, "vertex 0 0 0", "vertex 0 0", "finger.stl cannot be read"),
    (SRDF, "<disable_collisions", "<disable_collisions/><a", "link1"),
    (SCENE, "  joint_state:", "\tjoint_state:", "line 3 is indented with a tab"),
    (SCENE, "data: []", "data: [1]", "octomap is not read"),
    (SCENE, "type: 4", "type: 5", "object 'base': unknown shape '5'"),
    (SCENE, "[0.5, 0.1]", "[0.5]", "a cylinder needs 2 dimensions"),
    (SCENE, "[0.5, 0.1]", "[0.5, .nan]", r"line 34: .*dimensions.1: it is '.nan'"),
    (SCENE, "[0.5, 0.1]", "[0.5, '...']", "--full-length"),
    (SCENE, "frame_id: mount", "frame_id: upper", "fixed to 'world': unknown frame 'upper'"),
    (SCENE, "frame_id: /camera", "frame_id: lidar", "unknown frame 'lidar'"),
    (SCENE, "    meshes:", "    meshs:", "unknown key 'meshs'; did you mean 'meshes'"),
    (SCENE, "  octomap:\n", "  collision_objects: []\n  octomap:\n", "line 48: this key is repeated"),
    (SCENE, '"\\0"', "1", "removed or moved"),
    (SCENE, "[left]", "[lift]", "unknown link 'lift'"),
    (SCENE, "    - {position: [0, 0, 1], orientation: [0, 0, 0, 1]}\n", "", "1 poses for 2 shapes"),
    (SCENE, ", [0, 0, 0]]", "]", "allowed_collision_matrix needs a row"),
    (SCENE, "name: bench", "name: &a [*a]", "inside its own anchor"),
    (REQUEST, "- joint_constraints", "- position_constraints", "as joint_constraints alone"),
    (REQUEST, "[0.5, -1]", "[0.5]", "a position for each"),
    (MJCF, '"wedge.obj"', '"lost/wedge.obj"', "lost/wedge.obj.*meshdir"),
    (MJCF, "<freejoint/>", '<joint name="hip" type="ball" range="0 1"/>', "'hip' is a ball"),
    (MJCF, "0.1 -1 0 0 0", "0 1 1 0 0", "'wrist' follows a curve"),
    (MJCF, "<worldbody>", HFIELD, "of type hfield"),
    (MJCF, "<worldbody>", "<worldbody><flexcomp/>", "line 13: a <flexcomp> is not rigid"),
    (MJCF, "<worldbody>", '<worldbody><replicate count="1000000"><site/></replicate>', "limit of 50000"),
    (MJCF, "<asset>", '<asset><model file="arm.xml"/>', "includes itself"),
    (MJCF, "<asset>", '<include file="lost.xml"/><asset>', "'lost.xml' is missing"),
]


@pytest.mark.parametrize(("name", "old", "new", "message"), FAULTS, ids=[fault[3] for fault in FAULTS])
def test_a_fault_is_named(name, old, new, message):
    edit(name, old, new)
    files = {MJCF: [MJCF], REQUEST: [REQUEST]}.get(name, [URDF, SRDF, SCENE])
    with pytest.raises(InputError, match=message) as caught:
        (read_request if name == REQUEST else read_cell)(*files)
    assert str(caught.value).startswith(URDF if name in (DAE, STL) else name)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["lost.urdf"], "no such file"),
        ([SRDF], "it has no <link>"),
        ([URDF, URDF], "this is a URDF"),
        ([URDF, None, URDF], "give a file that starts with <mujoco>"),
        ([URDF, None, REQUEST], "unknown key 'group_name'"),
    ],
)
def test_files_in_the_wrong_place(files, message):
    with pytest.raises(InputError, match=message):
        read_cell(*files)


def test_the_files_of_another_robot():
    edit(SRDF, '"base"', '"trunk"')
    with pytest.raises(InputError, match="none of its pairs is of this robot"):
        read_cell(MJCF, SRDF)
    with pytest.raises(InputError, match="has the robot's joints too"):
        read_cell(shutil.copy(MJCF, "mjcf/copy.xml"), scene=MJCF_SCENE)
