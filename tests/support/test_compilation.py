"""The kernel decorators, and the events of a compilation."""

import gc

import numba
import pytest
from numba.core import event
from numba.core.errors import TypingError

from catalog.kernels.compilation import jit_inline
from catalog.support.progress import observe_compilation


def test_inner_function_compiles_once_for_constants_keywords_and_defaults():
    @jit_inline
    def subtract(a, b=10):
        return a - b

    @numba.njit
    def call_subtract(value):
        return subtract(1, 2), subtract(value, 3), subtract(value), subtract(b=value, a=4)

    with event.install_recorder("numba:compile") as recorder:
        assert call_subtract(7) == (-1, 4, -3, -3)
    names = [record.data["dispatcher"].__name__ for _, record in recorder.buffer if record.is_start]
    assert names == ["call_subtract", "subtract"]


def test_only_the_outermost_compilation_is_reported():
    callee = numba.njit(lambda: 1)
    caller = numba.njit(lambda: callee())
    reports = []
    with observe_compilation(lambda is_compiling: reports.append((is_compiling, gc.isenabled()))):
        assert caller() + caller() == 2
    numba.njit(lambda: 2)()
    assert reports == [(True, False), (False, True)]


def test_failed_compilation_ends_the_report_and_resumes_the_collector():
    reports = []
    with observe_compilation(reports.append), pytest.raises(TypingError):
        numba.njit(lambda value: value.missing_attribute)(1)
    assert (reports, gc.isenabled()) == ([True, False], True)


def test_compilation_leaves_a_disabled_collector_disabled():
    gc.disable()
    try:
        numba.njit(lambda: 1)()
        assert not gc.isenabled()
    finally:
        gc.enable()
