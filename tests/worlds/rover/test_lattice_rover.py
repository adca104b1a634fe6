import numpy as np
import pytest

from raycmax import InputError, LatticeModel, Watcher, run
from raycmax.worlds.rover import make_rover
from tests.worlds.files import PUBLIC, needs_public_maps, write_ros_map

BOX = [[0.3, 0.2], [0.3, -0.2], [-0.3, -0.2], [-0.3, 0.2]]
EXACT = {"slip": 0, "bias": 0, "pose_noise": 0}


@pytest.fixture
def room(tmp_path):
    return write_ros_map(tmp_path, np.pad(np.full((58, 98), 254), 1), "room", resolution=0.1)


def moves(room, **options):
    """Of each action from one state: where the model says that it ends, and where it does."""
    problem = make_rover(
        0, map=room, footprint=BOX, start=(3.05, 3.05, 0), goal=(8, 3), obstacles=0, **options
    )
    env, state = problem.env, problem.model.snap(np.array([[3.05, 3.05, 0]]))
    assert isinstance(problem.model, LatticeModel)
    assert problem.model.map.robot_radius == 0
    env.reset(seed=0)
    (ends,), (costs,) = problem.model.successors(state)
    for action in np.flatnonzero(costs < np.inf):
        env.pose = env.measured = state[0]
        assert env.step(action)[1] == -costs[action]
        yield ends[action] - state[0], env.pose - state[0]


def test_an_exact_rover_does_what_its_primitives_say(room):
    for meant, made in moves(room, **EXACT):
        assert np.allclose(meant[:2], made[:2], atol=1e-6)
        assert np.isclose(np.cos(meant[2] - made[2]), 1)


def test_it_slips_and_veers(room):
    meant, made = max(moves(room, pose_noise=0), key=lambda move: move[0][0] * (move[0][2] == 0))
    assert np.isclose(made[0], 0.85 * meant[0], rtol=0.01)
    assert np.isclose(made[2], 0.15 * meant[0])


def test_options_that_do_not_fit_are_refused(room):
    for options, cause in [
        ({"footprint": "[[0, 1]]"}, "footprint"),
        ({"footprint": BOX, "start": (0.35, 3, 0), "goal": (8, 3)}, "the start .* footprint on a wall"),
        ({"primitives": room.with_name("absent.json")}, "no such file"),
        ({"reverse": True}, "needs primitives"),
    ]:
        with pytest.raises(InputError, match=cause):
            make_rover(0, map=room, **options)


@pytest.mark.slow
def test_it_gets_round_pallets_that_it_sees(room):
    problem = make_rover(0, map=room, footprint=BOX, start=(1, 3, 0), goal=(9, 3), lidar=3)
    assert problem.env.solid[1:-1, 1:-1].any()
    assert run(problem, repetitions=1, values="table").succeeded


@needs_public_maps
@pytest.mark.parametrize("name", ["nav2_lattice/5cm_0.5m_diff.json", "sbpl/pr2_10cm.mprim"])
def test_the_generated_hall_takes_public_primitives(name):
    env = make_rover(0, primitives=PUBLIC / name, mud=1).env
    start = env.reset(seed=0)[0]["observation"]
    assert any(np.hypot(*(env.step(action)[0]["observation"] - start)[:2]) > 0.1 for action in range(3))


def write_car(path):
    """Four headings: a cell ahead, or a quarter circle of three cells' radius. It cannot turn on the spot."""
    text, angles = "", np.linspace(0, np.pi / 2, 10)
    for heading in range(4):
        for number, turn in enumerate((0, 1, -1)):
            arc = 0.3 * (np.sin(angles) + 1j * turn * (1 - np.cos(angles)))
            way = (arc if turn else np.linspace(0, 0.1, 10)) * 1j**heading
            text += f"primID: {number}\nstartangle_c: {heading}\n"
            text += (
                f"endpose_c: {round(way[-1].real * 10)} {round(way[-1].imag * 10)} {(heading + turn) % 4}\n"
            )
            text += "additionalactioncostmult: 1\nintermediateposes: 10\n"
            for place, yaw in zip(way, heading * np.pi / 2 + turn * angles, strict=True):
                text += f"{place.real:.4f} {place.imag:.4f} {yaw:.4f}\n"
    path.write_text("resolution_m: 0.1\nnumberofangles: 4\ntotalnumberofprimitives: 12\n" + text)
    return path


@pytest.mark.parametrize("lidar", [None, 3])
def test_a_robot_that_cannot_reverse_keeps_out_of_a_dead_end_that_it_can_see(tmp_path, lidar):
    shades = np.pad(np.full((39, 78), 254), 1)
    shades[14:27, 30:45] = 0
    shades[18:23, 30:45] = 254  # an aisle, too narrow to turn in
    known = write_ros_map(tmp_path, shades, "known", resolution=0.1)
    shades[18:23, 44] = 0
    real = write_ros_map(tmp_path, shades, "real", resolution=0.1)
    task = {
        "map": known,
        "real_map": real,
        "start": (1.05, 2.05, 0),
        "goal": (6.5, 2.05),
        "robot_radius": 0.1,
    }
    problem, places = (
        make_rover(0, primitives=write_car(tmp_path / "car.mprim"), lidar=lidar, **task, **EXACT),
        [],
    )
    watcher = Watcher()
    watcher.step = lambda record: places.append(record.next_state)
    result = run(problem, repetitions=1, values="table", watcher=watcher)
    entered = any(3 < x < 4.5 and abs(y - 2.05) < 0.3 for x, y, _ in places)
    assert (entered, result.succeeded) == ((False, True) if lidar else (True, False))
