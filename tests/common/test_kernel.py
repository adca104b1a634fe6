import logging

import numpy as np
import pytest

from raycmax.common import kernel
from raycmax.common.arrays import inlined, lean


@inlined
def _add(numbers, amount):
    numbers[0] += amount


@lean
def _add_constants(numbers):
    _add(numbers, 1)
    _add(numbers, 2)


@pytest.mark.skipif(not isinstance(_add, kernel.Kernel), reason="needs the JIT")
def test_a_step_is_compiled_once_for_all_constants_and_a_long_wait_is_explained_once(monkeypatch, caplog):
    monkeypatch.setattr(kernel, "_PATIENCE", -1)
    monkeypatch.setattr(kernel.NOTICE, "given", False)
    uncached = kernel.Kernel(_add_constants.py_func, targetoptions={"nopython": True})
    with caplog.at_level(logging.WARNING, kernel.__name__):
        uncached(numbers := np.zeros(1))
    assert numbers[0] == 3
    assert len(_add._step.signatures) == 1
    assert ["raycmax compile" in message for message in caplog.messages] == [True]


@pytest.mark.process
def test_compiling_ahead(cli):
    assert cli("compile", "controls")[:2] == (0, "controls: done\n")
    status, _, error = cli("compile", "control")
    assert status == 2
    assert "controls" in error
