"""Pipelines as Python values. Each is the text of a pipeline file, which the engine reads."""

from __future__ import annotations

import copy
import inspect
import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from callpipe import _native
from callpipe._display import preformatted
from callpipe._passes import Loan, PassFunction, name_of
from callpipe.errors import Error

StrPath = str | os.PathLike[str]


class Pass:
    """One use of a pass, named or given as a function, with its options."""

    def __init__(self, body: str | PassFunction, /, **options: object) -> None:
        if not isinstance(body, str) and not callable(body):
            raise TypeError(f"expected the name of a pass or a function, found {body!r}")
        self.body = body
        self.options = options


Entry = str | PassFunction | Pass


class Pipeline:
    """A built-in pipeline or a pipeline file, with edits. Each method returns a new pipeline.

    A function becomes a pass of its own name, with `-` for `_`, and `-py` added if that is taken.
    """

    def __init__(self, base: StrPath = "full", *, name: str = "edited") -> None:
        base = os.fspath(base)
        self.name = name
        self._base = base if base in _native.pipelines() else os.path.abspath(base)
        self._edits: tuple[dict[str, object], ...] = ()
        self._options: dict[str, dict[str, object]] = {}
        self._loans: dict[str, Loan] = {}

    def insert_after(self, at: str, *passes: Entry) -> Pipeline:
        """Adds `passes` after each use of a pass or group; `NAME#2` picks the second."""
        return self._edit("after", at, passes)

    def insert_before(self, at: str, *passes: Entry) -> Pipeline:
        return self._edit("before", at, passes)

    def replace(self, at: str, *passes: Entry) -> Pipeline:
        return self._edit("replace", at, passes)

    def remove(self, at: str) -> Pipeline:
        new = copy.copy(self)
        new._edits += ({"remove": at},)
        return new

    def set(self, name: str, /, **options: object) -> Pipeline:
        """Sets options for every use of a pass, as `[options.NAME]` does."""
        new = copy.copy(self)
        new._options = self._options | {name: self._options.get(name, {}) | _keys(options)}
        return new

    def named(self, name: str) -> Pipeline:
        """The same under another name in reports."""
        new = copy.copy(self)
        new.name = name
        return new

    def save(self, path: StrPath) -> None:
        """Writes a pipeline file. Each function must be at the top level of a Python file."""
        if os.path.abspath(path) == self._base:
            raise Error(f"`{path}` is the file that this pipeline extends")
        Path(path).write_bytes(self._text(_place).encode())

    def __str__(self) -> str:
        return self._text(lambda loan: {"lent": loan.token})

    def _repr_html_(self) -> str:
        return preformatted(str(self))

    def _edit(self, action: str, at: str, passes: tuple[Entry, ...]) -> Pipeline:
        new = copy.copy(self)
        new._loans = dict(self._loans)
        uses = [entry if isinstance(entry, Pass) else Pass(entry) for entry in passes]
        entries = [{"pass": new._declare(use.body)} | _keys(use.options) for use in uses]
        new._edits += ({action: at, "insert": entries},)
        return new

    def _declare(self, body: str | PassFunction) -> str:
        if isinstance(body, str):
            return body
        name = name_of(body)
        while _native.is_pass(name) or name in self._loans and self._loans[name].function != body:
            name += "-py"
        self._loans.setdefault(name, Loan(body))
        return name

    def _text(self, table: Callable[[Loan], Mapping[str, str]]) -> str:
        text = f"extends = {_toml(self._base)}\n"
        tables: list[tuple[str, Mapping[str, object]]]
        tables = [(f"[python.{_toml(name)}]", table(it)) for name, it in self._loans.items()]
        tables += [("[[edit]]", edit) for edit in self._edits]
        tables += [(f"[options.{_toml(name)}]", it) for name, it in self._options.items()]
        for heading, keys in tables:
            text += f"\n{heading}\n" + "".join(f"{pair}\n" for pair in _pairs(keys))
        return text


def plain(value: Any) -> object:
    """What JSON makes of a path, or of one of NumPy's numbers or arrays."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"an option cannot be {value!r}")


def _keys(options: Mapping[str, object]) -> dict[str, object]:
    values = json.loads(json.dumps(options, default=plain, allow_nan=False))
    return {key.replace("_", "-"): value for key, value in values.items()}


def _pairs(table: Mapping[str, object]) -> list[str]:
    def is_bare(key: str) -> bool:
        return key.isascii() and key.replace("-", "").isalnum()

    return [f"{key if is_bare(key) else _toml(key)} = {_toml(it)}" for key, it in table.items()]


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(_pairs(value)) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    if value is None:
        raise Error("an option in a pipeline cannot be None")
    # TOML spells these as JSON does, but has no surrogate pairs and no bare DEL.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _place(loan: Loan) -> dict[str, str]:
    body = loan.function
    if inspect.isfunction(body) and body.__globals__.get(body.__name__) is body:
        file = body.__globals__.get("__file__", "")
        if os.path.isfile(file):
            return {"file": os.path.abspath(file), "function": body.__name__}
    raise Error(f"`{name_of(body)}` is not at the top level of a file, so no file can name it")
