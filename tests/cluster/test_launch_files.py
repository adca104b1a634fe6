"""What can be checked of cluster/launch without launching anything."""

import json
import re
import shlex
import tomllib
from pathlib import Path

import jsonschema
import pytest
import ray
import yaml
from ray.autoscaler._private.util import prepare_config, validate_config
from typer.main import get_command

from raycmax.driver.cli.app import make_app
from tests.worlds.files import PUBLIC

CLONE = Path(__file__).parents[2]
LAUNCH = CLONE / "cluster/launch"
KUBERAY = PUBLIC / "kuberay/ray.io_rayjobs.yaml"


def needed_to_install():
    project = tomllib.loads((CLONE / "pyproject.toml").read_text())
    folders = {folder.partition("/")[0] for folder in project["tool"]["setuptools"]["package-dir"].values()}
    texts = {project["project"]["readme"], *project["project"].get("license-files", ())}
    return {"pyproject.toml", "constraints.txt"} | texts | folders


def run_options(words):
    """Parsed as `raycmax run` would, which refuses an option that does not exist."""
    assert words[0] == "run"
    return get_command(make_app()).commands["run"].make_context("run", words[1:]).params


@pytest.fixture(params=["on-premises", "aws", "gcp"])
def config(request):
    """With Ray's defaults filled in, as `ray up` would have it before it calls the provider."""
    return prepare_config(yaml.safe_load((LAUNCH / f"{request.param}.yaml").read_text()))


def commands(config, node):
    lists = ("initialization_commands", f"{node}_setup_commands", f"{node}_start_ray_commands")
    return [command for name in lists for command in config[name]]


def test_ray_accepts_the_file(config):
    validate_config(config)


def test_every_node_installs_the_clone_and_no_other_ray(config):
    assert config["file_mounts"] == {f"~/raycmax/source/{name}": name for name in needed_to_install()}
    for node in ("head", "worker"):
        assert any("source/cluster/launch/install.sh" in command for command in commands(config, node))
        assert not any("pip install" in command for command in commands(config, node))


def test_the_cluster_is_discreet(config):
    assert config["auth_mode"] == "token"
    (start,) = [command.split() for command in commands(config, "head") if "ray start" in command]
    assert {"--include-dashboard=false", "--disable-usage-stats", "RAY_USAGE_STATS_REPORT_URL=off"} <= {
        *start
    }
    assert not re.search("dashboard-host|RAY_AUTH_MODE|IpPermissions", json.dumps(config))


def test_cloud_nodes_are_on_demand_and_gone_after_ray_down(config):
    assert not re.search("spot|preemptible", json.dumps(config))
    assert config["provider"].get("cache_stopped_nodes", config["provider"]["type"] == "aws") is False


@pytest.fixture
def ray_job():
    claim, job = yaml.safe_load_all((LAUNCH / "rayjob.yaml").read_text())
    return claim, job["spec"], job["spec"]["rayClusterSpec"]


def test_the_ray_job_is_discreet_and_ends(ray_job):
    _, job, cluster = ray_job
    assert cluster["authOptions"] == {"mode": "token"}
    head = cluster["headGroupSpec"]
    assert (head["serviceType"], head["enableIngress"]) == ("ClusterIP", False)
    assert head["rayStartParams"]["disable-usage-stats"] == "true"
    assert "RAY_USAGE_STATS_REPORT_URL=off" in (LAUNCH / "Dockerfile").read_text()
    assert job["shutdownAfterJobFinishes"]


def test_the_ray_job_fits_its_cluster_and_resumes_from_its_volume(ray_job):
    claim, job, cluster = ray_job
    options = run_options(shlex.split(job["entrypoint"])[1:])
    (group,) = cluster["workerGroupSpecs"]
    cpus = int(group["template"]["spec"]["containers"][0]["resources"]["limits"]["cpu"])
    assert int(options["workers"]) == group["replicas"] * cpus
    head = cluster["headGroupSpec"]["template"]["spec"]
    assert head["volumes"][0]["persistentVolumeClaim"]["claimName"] == claim["metadata"]["name"]
    assert Path(options["out"]).is_relative_to(head["containers"][0]["volumeMounts"][0]["mountPath"])
    assert options["resume"]


def test_the_image_holds_the_clone_and_the_pinned_ray(ray_job):
    dockerfile = (LAUNCH / "Dockerfile").read_text()
    copied = {name for line in re.findall("^COPY (.*)", dockerfile, re.M) for name in line.split()[:-1]}
    assert copied == needed_to_install()
    for recipe in (dockerfile, (LAUNCH / "install.sh").read_text()):
        assert re.search(r"pip install .*--constraint \S*constraints.txt", recipe)
    assert f"ray=={ray_job[2]['rayVersion']}" in (CLONE / "constraints.txt").read_text().split()
    assert ray_job[2]["rayVersion"] == ray.__version__


def closed(schema):
    """The same schema, with properties that it does not name forbidden."""
    if isinstance(schema, dict):
        schema = {name: closed(part) for name, part in schema.items()}
        if isinstance(schema.get("type"), str) and "properties" in schema:
            schema.setdefault("additionalProperties", False)
    return schema


@pytest.mark.skipif(not KUBERAY.exists(), reason="needs KubeRay's definition of a RayJob")
def test_the_ray_job_passes_kuberays_schema():
    versions = yaml.load(KUBERAY.read_text(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))["spec"][
        "versions"
    ]
    (schema,) = (
        closed(version["schema"]["openAPIV3Schema"]) for version in versions if version["name"] == "v1"
    )
    job = list(yaml.safe_load_all((LAUNCH / "rayjob.yaml").read_text()))[1]
    validator = jsonschema.Draft4Validator(schema)
    validator.validate(job)
    job["spec"]["rayClusterSpec"]["headGroupSpec"]["enableIngres"] = False
    assert not validator.is_valid(job)
