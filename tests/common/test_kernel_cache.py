"""Cached machine code is never stale, and a cache that cannot be used costs only time."""

import errno
import importlib
import os
import sys

import numba
import pytest
from numba.core.caching import IndexDataCacheFile

import raycmax
from raycmax.common import kernel_cache

HEAD = "from raycmax.common.arrays import compiled\n"
SOURCES = {
    "made_up_constant": "RATE = 2\n",
    "made_up_callee": HEAD + "from raycmax.made_up_constant import (\n    RATE,\n)\n"
    "@compiled\ndef scale(x): return RATE * x\n",
    "made_up_kernel": HEAD + "from raycmax.made_up_callee import scale\n"
    "@compiled\ndef kernel(x): return scale(x) + 1\n",
    "made_up_bystander": "",
}


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Edits the sources, and calls the kernel as a new process would: its result, and if it was cached."""
    monkeypatch.setattr(kernel_cache, "_ROOT", tmp_path)
    monkeypatch.setattr(raycmax, "__path__", [*raycmax.__path__, str(tmp_path)])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")

    def forget():
        for memo in (kernel_cache.stamp_of, kernel_cache._read, kernel_cache._warn_once):
            memo.cache_clear()
        for name in SOURCES:
            sys.modules.pop(f"raycmax.{name}", None)
            vars(raycmax).pop(name, None)

    def call(**edits):
        for name, text in edits.items():
            (tmp_path / f"{name}.py").write_text(text)
        forget()
        importlib.invalidate_caches()
        kernel = importlib.import_module("raycmax.made_up_kernel").kernel
        return kernel(10), bool(kernel.stats.cache_hits)

    assert call(**SOURCES) == (21, False)
    yield call
    forget()


def test_only_an_edit_of_what_a_kernel_imports_compiles_it_again(start):
    assert start(made_up_bystander="RATE = 5\n") == (21, True)
    assert start(made_up_constant="RATE = 3\n") == (31, False)
    assert start() == (31, True)


def test_a_full_disk_gives_one_warning_and_leaves_no_stale_code(start, monkeypatch, caplog):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(IndexDataCacheFile, "_save_data", full)
        assert start(made_up_constant="RATE = 3\n") == (31, False)
    assert caplog.text.count("cannot be cached") == 1
    assert start() == (31, False)


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_a_damaged_cache_is_written_again(start, tmp_path, pattern):
    for path in tmp_path.rglob(pattern):
        path.write_bytes(b"")
    assert [start(), start()] == [(21, False), (21, True)]
