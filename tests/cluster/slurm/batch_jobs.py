"""The shipped batch script under the real Slurm.

`make test-slurm` runs this. Later tests use the runs of earlier ones, so their order matters.
"""

import json

import pytest

from tests.cluster.rig.machines import HOME, wait_until
from tests.cluster.slurm.scheduler import Job, slurm, start_slurm

# A built-in world goes on in the middle of a repetition. No call times out, so a stopped worker holds it.
RUN = "grid --option size=12 --agent cmaxpp --repetitions 8 --worker-timeout 3600".split()  # noqa: SIM905


@pytest.fixture(scope="module")
def nodes():
    return start_slurm()


def lines(folder):
    log = HOME / folder / "steps.jsonl"
    return log.read_text().splitlines() if log.exists() else []


def steps(folder):
    return list(map(json.loads, lines(folder)))


def hold_in_the_middle(job, nodes):
    """Stop the only worker, for which the driver then waits."""
    job.reach(lambda: len(lines(job.folder)) >= 10)
    (actor,) = nodes[1].actors()
    actor.suspend()


def assert_nothing_is_left(nodes):
    def left():
        return [item for node in nodes for item in node.leftovers()]

    wait_until(lambda: not left(), lambda: "\n".join(left()), 10)


def test_a_run_uses_both_nodes_and_leaves_nothing(nodes):
    head, other = nodes
    job = Job("undisturbed", *RUN)
    job.reach(lambda: lines(job.folder))
    assert any("raycmax run" in line for line in head.processes())
    assert (len(head.actors()), len(other.actors())) == (0, 1)
    modes = [[folder.stat().st_mode & 0o777 for folder in node.path("/tmp").glob("rcx-*")] for node in nodes]
    assert job.finish() == "COMPLETED"
    assert "8 of 8 repetitions reached the goal" in job.output()
    assert "Lost a worker" not in job.output()
    assert "too little" not in job.output()
    assert steps("undisturbed")[-1]["losses"]  # these depend on every target that the worker made
    assert_nothing_is_left(nodes)
    assert modes == [[0o700], [0o700]]


def test_a_job_requeues_itself_before_its_time_limit_with_the_same_result(nodes):
    job = Job("requeued", *RUN)
    hold_in_the_middle(job, nodes)
    slurm("scontrol", "update", "PartitionName=all", "State=DOWN")  # keeps the job pending, for a look
    job.set_minutes(3)  # what the script asks to be left
    job.reach(lambda: job["JobState"] == "PENDING")
    assert_nothing_is_left(nodes)
    assert "interrupted" in job.output()
    assert 0 < len(steps("requeued")) < len(steps("undisturbed"))
    job.set_minutes(240)
    slurm("scontrol", "update", "PartitionName=all", "State=UP")
    assert (job.finish(), job["Restarts"]) == ("COMPLETED", "1")
    assert steps("requeued") == steps("undisturbed")
    assert_nothing_is_left(nodes)


def test_scancel_ends_the_job_and_leaves_nothing(nodes):
    job = Job("cancelled", *RUN)
    hold_in_the_middle(job, nodes)
    slurm("scancel", job.id)
    assert (job.finish(), job["Restarts"]) == ("CANCELLED", "0")
    assert_nothing_is_left(nodes)
    assert 0 < len(steps("cancelled")) < len(steps("undisturbed"))


def test_submitting_again_continues_the_run_even_where_rays_usual_ports_are_taken(nodes):
    for node in nodes:
        node.occupy(6379, 10001, 52365)
    job = Job("cancelled", *RUN, memory=["--mem-per-cpu=3G"])
    assert job.finish() == "COMPLETED"
    assert steps("cancelled") == steps("undisturbed")
    assert_nothing_is_left(nodes)


def test_a_job_that_the_default_memory_cannot_hold_says_what_to_ask_for(nodes):
    """Comes last, since Slurm kills this job outright and its folder stays."""
    job = Job("starved", *RUN, memory=[])
    assert job.finish() == "FAILED"
    assert "exceeded memory limit" in job.output()
    assert "--mem=0" in job.output()
