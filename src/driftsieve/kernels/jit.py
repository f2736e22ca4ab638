"""How every kernel is compiled: lazily, cached, without the GIL and without fastmath.

Kernels allocate nothing; their callers pass outputs and scratch space. That lets numba skip
reference counting, which otherwise costs two atomic operations per array and call.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import event
from numba.core.caching import FunctionCache

from driftsieve.errors import notes

# numba wraps a signed index round when it is negative. Casting to this skips the test.
index = np.uint64

_OPTIONS: Any = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
# numba notices a change in a kernel's own file, but not in the file of a step that it uses.
_LAST_CHANGE = max(path.stat().st_mtime for path in Path(__file__).parent.rglob("*.py"))


class _QuickCache(FunctionCache):
    """Loads machine code without first readying the compiler, which takes a third of a second."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return self._load_overload(sig, target_context)
        except OSError:
            return None
        except (AttributeError, ImportError):  # another release's cache names types that are gone
            self.flush()
            return None

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        return super()._index_key(sig, codegen), _LAST_CHANGE


def kernel(function: Callable[..., Any]) -> Any:
    """Compile `function` for calls from Python."""
    compiled = numba.njit(**_OPTIONS)(function)
    try:
        compiled._cache = _QuickCache(function)
    except RuntimeError:
        _CompileNotice.outlook = "set NUMBA_CACHE_DIR to a writable folder to keep them"
    return compiled


def step(function: Callable[..., Any]) -> Any:
    """Compile `function` as a part of kernels."""
    return numba.njit(**_OPTIONS | {"no_cpython_wrapper": True, "forceinline": True})(function)


def bind(compiled: Any, *arguments: Any) -> Callable[[], Any]:
    """A kernel's call on these very arguments, without numba's look at their types each time."""
    return partial(compiled.compile(tuple(map(numba.typeof, arguments))), *arguments)


class _CompileNotice(event.Listener):
    """Says once why a first run pauses."""

    said, outlook = False, "later runs reuse them"

    def on_start(self, started: event.Event) -> None:
        if not self.said and started.data["dispatcher"].__module__.startswith("driftsieve"):
            self.said = True
            notes.info("compiling kernels for this machine; %s", self.outlook)

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _CompileNotice())
