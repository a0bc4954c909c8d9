"""The Numba decorators that all kernels use, and the location of their on-disk cache."""

import functools
import gc
import hashlib
import inspect
import os
import re
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
import platformdirs
from numba import extending
from numba.core import event
from numba.core.registry import cpu_target

from catalog.support.progress import report_compilation

_PACKAGE_DIRECTORY = Path(__file__).parent.parent
_NUMBA_IMPORT_PATTERN = re.compile(r"import numba|from numba|kernels\.(compilation|simd)")
_PACKAGE_IMPORT_PATTERN = re.compile(r"(?m)^from catalog\.([\w.]+) import (\([^)]*\)|.*)")


def compute_cache_key(package_directory: Path) -> str:
    """Return a hash of the target CPU and of every source file that determines the kernels' machine code.

    Numba invalidates a cached function only when its own file changes, although it compiles callees and global
    constants into it. So the hash covers every module that uses Numba and, transitively, every module from which one
    of those imports a constant, and every module that one of those imports as a whole.
    """
    sources = {
        ".".join(path.relative_to(package_directory).with_suffix("").parts): path.read_text(encoding="utf-8")
        for path in package_directory.rglob("*.py")
    }
    modules = [name for name, source in sources.items() if _NUMBA_IMPORT_PATTERN.search(source)]
    for module in modules:  # The list grows during the loop.
        for parent, imported_names in _PACKAGE_IMPORT_PATTERN.findall(sources[module]):
            for name in re.findall(r"\w+", imported_names):
                dependency = parent if name.isupper() else f"{parent}.{name}"
                if dependency in sources and dependency not in modules:
                    modules.append(dependency)
    cpu = cpu_target.target_context.codegen().magic_tuple()  # The target triple, the CPU name and its features.
    return hashlib.sha256(repr((cpu, [sources[name] for name in sorted(modules)])).encode()).hexdigest()[:16]


def _create_cache_directory() -> str | None:
    """Create the cache directory in the first writable location, and return its path.

    If no location is writable, return None. Every process then compiles the kernels again.
    """
    name = f"kernels-{compute_cache_key(_PACKAGE_DIRECTORY)}"
    for root in (
        os.environ.get("NUMBA_CACHE_DIR"),
        _PACKAGE_DIRECTORY / "__pycache__",
        platformdirs.user_cache_dir("cath-catalog"),
    ):
        with suppress(OSError):
            if root:
                (directory := Path(root) / name).mkdir(parents=True, exist_ok=True)
                tempfile.TemporaryFile(dir=directory).close()
                return str(directory)
    return None


_CACHE_DIRECTORY = _create_cache_directory()


class _CompilationListener(event.Listener):
    """Reports each outermost compilation, and pauses the garbage collector until it ends.

    The compiler allocates millions of objects that stay alive meanwhile, which the collector would scan repeatedly.
    Numba sends these events only on a cache miss and under its global lock, so the state needs no lock of its own.
    """

    def __init__(self) -> None:
        self._depth = 0
        self._was_collector_enabled = False

    def on_start(self, event: Any) -> None:
        """Count a compilation that starts."""
        self._depth += 1
        if self._depth == 1:
            self._was_collector_enabled = gc.isenabled()
            gc.disable()
            report_compilation(True)

    def on_end(self, event: Any) -> None:
        """Count a compilation that has finished or failed."""
        self._depth -= 1
        if self._depth == 0:
            if self._was_collector_enabled:
                gc.enable()
            report_compilation(False)


event.register("numba:compile", _CompilationListener())


def _create_dispatcher(function: Any, *, cache: bool, **options: Any) -> Any:
    """Apply ``numba.njit`` so that ``function`` releases the GIL and, with ``cache``, uses this package's cache."""
    config: Any = numba.config
    previous_directory = config.CACHE_DIR
    config.CACHE_DIR = _CACHE_DIRECTORY  # Numba reads this setting only while it decorates the function.
    try:
        options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
        return numba.njit(cache=cache and _CACHE_DIRECTORY is not None, **options)(function)
    finally:
        config.CACHE_DIR = previous_directory


def _create_inner_function(function: Any, **options: Any) -> Any:
    """Return a Numba intrinsic that calls the compiled ``function``.

    A direct call to a dispatcher compiles it again for an omitted argument, for each constant, and for each variable
    whose first value is a constant, because each of those has its own Numba type. An intrinsic is offered the
    non-literal types first.
    """
    dispatcher = _create_dispatcher(function, _nrt=False, no_cpython_wrapper=True, **options)
    python_signature = inspect.signature(function)

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.get_function(numba.typeof(dispatcher), signature)(builder, values)

    @functools.wraps(function)
    def define_call(typing_context: Any, *argument_types: Any, **keyword_types: Any) -> Any:
        passed_types = python_signature.bind(*argument_types, **keyword_types).arguments
        all_types = tuple(
            passed_types[name] if name in passed_types else numba.typeof(parameter.default)
            for name, parameter in python_signature.parameters.items()
        )
        return typing_context.resolve_function_type(numba.typeof(dispatcher), all_types, {}), generate_code

    # Numba binds the arguments of each call to this signature.
    parameters = [inspect.Parameter("typing_context", inspect.Parameter.POSITIONAL_ONLY)]
    parameters += python_signature.parameters.values()
    define_call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return extending.intrinsic(define_call)


def jit_entry_point(function: Any) -> Any:
    """Compile a function that Python calls, or that allocates."""
    return _create_dispatcher(function, cache=True)


def jit_borrowing_entry_point(function: Any) -> Any:
    """Compile a function that Python calls, without reference counts. It cannot allocate or return an array."""
    return _create_dispatcher(function, cache=True, _nrt=False)


def jit_kernel(function: Any) -> Any:
    """Like ``jit_borrowing_entry_point``, but for a function that only compiled code calls."""
    return _create_inner_function(function, cache=True)


def jit_inline(function: Any) -> Any:
    """Like ``jit_kernel``, but always inline the function, so that its SIMD vectors stay in registers."""
    return _create_inner_function(function, cache=False, forceinline=True)


def jit_single_use(function: Any) -> Any:
    """Compile a function that has one call site as part of its caller, and never on its own.

    Numba optimizes each function and generates its machine code together with copies of all its callees, so every level
    of calls above a large kernel compiles that kernel again. This decorator removes a level. The body is compiled with
    the caller's options, so in a ``jit_entry_point`` it pays for reference counts.
    """
    return _create_dispatcher(function, cache=False, inline="always")
