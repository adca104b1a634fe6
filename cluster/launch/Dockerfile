# The image for rayjob.yaml. Build it in the root of the clone; see docs/clusters.md. It has never been built.
FROM python:3.11-slim

# KubeRay's health probes call wget.
RUN apt-get update && apt-get install -y --no-install-recommends wget && rm -rf /var/lib/apt/lists/*

WORKDIR /opt/raycmax
COPY pyproject.toml constraints.txt README.md ./
COPY raycmax raycmax
COPY cluster cluster
COPY common common
COPY driver driver
COPY learner learner
COPY planner planner
COPY workers workers
COPY worlds worlds
RUN pip install --no-cache-dir --constraint constraints.txt ".[mujoco]"

RUN useradd --create-home --uid 1000 ray
USER 1000
WORKDIR /home/ray
# Without this file a head asks the clouds' metadata addresses where it is, even with reports off.
RUN echo '{}' >ray_bootstrap_config.yaml
# Without the URL, one report would say that reports are off.
ENV RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=off
