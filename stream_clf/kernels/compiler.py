"""The decorators that compile kernels, and keep numba's disk cache safe to use."""

import functools
import hashlib
import re
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any, ParamSpec, TypeAlias, TypeVar, cast

import numba
import numpy as np
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import overload

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])
Signature: TypeAlias = tuple[Any, ...]  # the numba types of the arguments

# Sums may be reordered and fused, so that they vectorise. NaN and infinity keep their meaning.
_REORDER = {"reassoc", "contract"}
# Nothing is called from C, and a wrapper for that takes a sixth of the time to compile.
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
_OWN_IMPORT = re.compile(r"^from stream_clf\.([\w.]+) import", re.MULTILINE)
_PACKAGE = Path(__file__).parents[1]


def implemented(function: F, choose: Callable[..., Any], **options: object) -> F:
    """Let kernels call `function`. Given its arguments' numba types, `choose` returns its code.

    That is compiled into the kernels, with their options unless others are given. Where `choose`
    returns None, another implementation must apply.
    """
    overload(function, jit_options=_OPTIONS | options | {"forceinline": True}, strict=False)(choose)
    return function


def helper(function: F) -> F:
    """Mark a function that kernels call."""
    return implemented(function, lambda *_: function)


def by_types(choose: Callable[..., Any]) -> Any:
    """A helper that only kernels can call, with the code that `choose` returns for their types."""

    def chosen(*args: Any) -> Any:
        raise TypeError("Only kernels can call this.")

    return implemented(chosen, choose)


def either(test: Callable[..., bool], first: Any, second: Any) -> Any:
    """A helper that is `first` where `test` holds of its arguments' numba types, else `second`."""
    return by_types(lambda *types: first if test(*types) else second)


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a serial loop that releases the GIL. It allocates nothing: pass its outputs in."""
    return _specialising(function, fastmath=_REORDER)


def exact_kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Like `kernel`, but floating-point operations round exactly as written."""
    return _specialising(function, fastmath=False)


def _specialising(function: Callable[P, R], fastmath: set[str] | bool) -> Callable[P, R]:
    # Without numba's runtime there is no reference counting in the inner loops.
    jit = numba.njit(nogil=True, fastmath=fastmath, _nrt=False, **_OPTIONS)

    @functools.cache
    def dispatcher() -> Any:
        """Numba picks the code for the arguments' types, and calls this hook if it has none."""
        made = jit(function)
        made._compile_for_args = functools.partial(_add_signature, made, jit)  # noqa: SLF001
        return made

    @functools.wraps(function)
    def call(*args: Any) -> Any:
        return dispatcher()(*map(_aligned, args))

    return cast(Callable[P, R], call)


def _aligned(value: Any) -> Any:
    """Arrays that crossed a socket are unaligned, and numba would not notice."""
    if isinstance(value, np.ndarray) and not value.flags.aligned:
        value = value.copy()
        value.flags.writeable = False  # a write to the copy would be lost, so it must not compile
    return value


@global_compiler_lock
def _add_signature(dispatcher: Any, jit: Any, *args: Any) -> Any:
    signature = tuple(map(dispatcher.typeof_pyval, args))
    if signature not in dispatcher.overloads:
        dispatcher.add_overload(_compile(dispatcher.py_func, signature, jit))
    return dispatcher.overloads[signature].entry_point


def _compile(function: Any, signature: Signature, jit: Any) -> Any:
    """Give each signature, and each version of the source, a cache file of its own.

    Processes that save different signatures under one name can leave numba's index pointing at
    the wrong code, and numba does not see edits to helpers in other files.
    """
    sources = _source_digest(Path(function.__code__.co_filename))
    digest = hashlib.sha256(f"{sources}{signature}".encode()).hexdigest()[:16]
    copy = types.FunctionType(function.__code__, function.__globals__, function.__name__)
    copy.__qualname__ = f"{function.__name__}_{digest}"
    dispatcher = jit(copy)
    try:
        dispatcher.enable_caching()
        _load_or_compile(dispatcher, signature)
    except (OSError, RuntimeError):  # nowhere to write, or no room: compile in each process
        if not dispatcher.signatures:
            dispatcher = jit(copy)
            dispatcher.compile(signature)
    return dispatcher.overloads[signature]


def _load_or_compile(dispatcher: Any, signature: Signature) -> None:
    try:
        if not _load(dispatcher, signature):
            dispatcher.compile(signature)
    except Exception as error:  # unpickling a damaged cache file can raise anything
        if dispatcher.signatures or isinstance(error, numba.NumbaError):
            raise
        dispatcher.recompile()  # which empties this kernel's cache
        dispatcher.compile(signature)


def _load(dispatcher: Any, signature: Signature) -> bool:
    """Numba's public way first imports its whole compiler, which takes a process 0.25 s."""
    load = getattr(getattr(dispatcher, "_cache", None), "_load_overload", None)
    if cached := load and load(signature, dispatcher.targetctx):
        dispatcher.add_overload(cached)
    return bool(cached)


@functools.cache
def _source_digest(path: Path) -> str:
    """A digest of a kernel module and of the kernel modules that it imports, from any package."""
    source = path.read_text(encoding="utf-8")
    imported = (_PACKAGE / f"{name.replace('.', '/')}.py" for name in _OWN_IMPORT.findall(source))
    digests = [_source_digest(module) for module in imported if _holds_kernels(module)]
    return hashlib.sha256("".join([source, *digests]).encode()).hexdigest()


def _holds_kernels(path: Path) -> bool:
    """Whether a module is in this package, or imports this module's decorators."""
    if not path.is_file():  # the import named a package
        return False
    return path.parent == Path(__file__).parent or __name__ in path.read_text(encoding="utf-8")
