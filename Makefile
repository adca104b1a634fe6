PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
FIRST_RUN := runs/swing-up-$(shell date +%Y%m%d-%H%M%S)
# The tests start many processes, each of which would otherwise compile the source again.
PYTEST := PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -q --numprocesses 2 --dist loadgroup

.PHONY: setup run test test-fast test-cluster test-slurm test-install test-lowest test-oldest-ray lint docs reproduce

setup: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt raycmax/__init__.py
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[mujoco,robotics,drone,bench,ros,tensorboard,dev]"
	$(BIN)/raycmax compile
	touch $@

run: setup
	$(BIN)/raycmax run examples/swing_up.py:problem --workers 2 --out $(FIRST_RUN)
	@$(BIN)/raycmax report $(FIRST_RUN)

test: setup
	$(PYTEST)

test-fast: setup
	$(PYTEST) -m "not (ray or process or training or slow)"

# Needs root; see docs/contributing.md.
test-cluster: setup
	tests/cluster/rig/run

# Needs root too.
test-slurm: setup
	tests/cluster/slurm/run

test-install: setup
	tests/install/run wheel

test-oldest-ray: setup
	tests/oldest_ray/run

test-lowest: setup
	tests/lowest/run

# Takes hours. Finished runs are kept in runs/benchmarks, so it can be stopped and started again.
JOBS ?= $(shell nproc)
reproduce: setup
	$(BIN)/python benchmarks/pages.py --jobs $(JOBS)

docs: setup
	$(BIN)/python docs/write_settings.py

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
