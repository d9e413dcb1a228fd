"""Finds and calls the function that a `[python.NAME]` table names."""

import functools
import inspect
import json
import os
import sys
import threading
import traceback
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path
from types import ModuleType
from typing import Any
from weakref import WeakValueDictionary

from callpipe._native import Function
from callpipe.errors import Error

PassFunction = Callable[..., object]


class Loan:
    """Lets pipelines name a function of this process by a token, for as long as this lives."""

    def __init__(self, function: PassFunction, token: str | None = None) -> None:
        self.function = function
        self.token = token or os.urandom(8).hex()
        _loans[self.token] = self

    def __reduce__(self) -> tuple[Any, ...]:
        # Unlike pickle, it can send a function that a notebook or a script has defined.
        import cloudpickle

        return _borrow, (self.token, cloudpickle.dumps(self.function))


_loans: WeakValueDictionary[str, Loan] = WeakValueDictionary()
_files: dict[Path, tuple[bytes, ModuleType]] = {}
_lock = threading.RLock()
_loading: ContextVar[Path | None] = ContextVar("loading", default=None)


def _borrow(token: str, pickled: bytes) -> Loan:
    import pickle

    return _loans.get(token) or Loan(pickle.loads(pickled), token)


def _load(file: Path) -> ModuleType:
    """Runs a file once for each version of it. Bytecode on disk could miss a quick edit."""
    source = file.read_bytes()
    with _lock:
        if file not in _files or _files[file][0] != source:
            module = ModuleType(f"callpipe_pass_{file.stem}_{len(sys.modules)}")
            module.__file__ = str(file)
            sys.modules[module.__name__] = module
            if str(file.parent) not in sys.path:
                sys.path.append(str(file.parent))
            token = _loading.set(file)
            try:
                exec(compile(source, file, "exec"), module.__dict__)  # noqa: S102
            finally:
                _loading.reset(token)
            _files[file] = source, module
        return _files[file][1]


def check_not_loading() -> None:
    """A script that holds a pass and also runs it would otherwise wait for itself."""
    if file := _loading.get():
        raise Error(
            f'`{file}` is loaded for a pass; put its work under `if __name__ == "__main__":`'
        )


def bind(body: PassFunction, options: dict[str, Any]) -> Callable[[Function], None]:
    """`body` with its options. One that returns a generator or a coroutine has done nothing."""

    def run(function: Function) -> None:
        result = body(function, **options)
        if inspect.isgenerator(result) or inspect.iscoroutine(result):
            raise TypeError("a pass must be a plain function")

    return run


def name_of(body: PassFunction) -> str:
    while isinstance(body, functools.partial):
        body = body.func
    return str(getattr(body, "__name__", type(body).__name__)).strip("<>_").replace("_", "-")


def call(file: Path | None, name: str, function: Function, options: str) -> None:
    if file:
        body = getattr(_load(file), name)
    elif loan := _loans.get(name):
        body = loan.function
    else:
        raise Error("its function was another process's; name it by `file` and `function`")
    keywords = {key.replace("-", "_"): value for key, value in json.loads(options).items()}
    bind(body, keywords)(function)


def interrupt(thread: int) -> None:
    """Raises KeyboardInterrupt in another thread."""
    import ctypes

    exception = ctypes.py_object(KeyboardInterrupt)
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), exception)


def frames(error: BaseException) -> str:
    """The calls that led to `error`, without those of this file."""
    own = [it for it in traceback.extract_tb(error.__traceback__) if it.filename != __file__]
    text = "".join(traceback.StackSummary.from_list(own).format()).rstrip()
    return text and f"the calls, the most recent last:\n{text}"
