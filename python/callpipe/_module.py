"""Programs as IR."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from callpipe import _native
from callpipe._display import preformatted
from callpipe._passes import PassFunction, bind, check_not_loading, name_of
from callpipe._pipeline import Pipeline, StrPath, plain

Files = StrPath | Iterable[StrPath]


def paths(files: Files) -> list[str]:
    """One path is not taken for a list of its letters."""
    return [os.fspath(it) for it in ([files] if isinstance(files, str | os.PathLike) else files)]


class Graph(NamedTuple):
    """A node is (kind, text, function), and an edge (source, target, kind, position)."""

    nodes: list[tuple[str, str, str]]
    edges: list[tuple[int, int, str, int]]


@dataclass(frozen=True)
class Outcome:
    """What a run showed. The counts include the C library, and a native program has none."""

    output: bytes
    error_output: bytes
    exit_code: int
    problem: str | None
    """The crash or the limit that ended the program, if it did not exit."""
    instructions: int | None
    cycles: int | None
    text_bytes: int
    details: dict[str, Any] = field(repr=False, compare=False)
    """The outcome's JSON form, and the statistics of the link."""


@dataclass(frozen=True)
class _Recipe:
    pipeline: Pipeline
    machine: tuple[str | None, str | None, str | None]
    flags: list[str]
    folder: str
    allow_commands: bool

    def build(self) -> _native.Build:
        check_not_loading()
        text = str(self.pipeline)
        return _native.Build(text, self.machine, self.flags, self.folder, self.allow_commands)


class Module:
    """The IR of a program's files, part of the way along a pipeline. `compile` makes one."""

    def __init__(self, recipe: _Recipe, build: _native.Build, units: _native.Units) -> None:
        self._recipe, self._build, self._units = recipe, build, units

    def copy(self) -> Module:
        return Module(self._recipe, self._build, self._units.copy())

    def run(self, body: str | PassFunction, /, **options: object) -> bool:
        """Runs a pass, a group or a Python function, and says whether that changed the IR.

        A name has the options of its first use in the pipeline, under those given here. If the pass
        fails, the module stays as it was.
        """
        if isinstance(body, str):
            return self._units.run(body, json.dumps(options, default=plain) if options else "{}")
        return self._units.call(name_of(body), bind(body, options))

    def step(self) -> bool:
        """Runs the first of the `remaining` passes, and says whether that changed the IR."""
        return self._units.step()

    @property
    def remaining(self) -> list[str]:
        """The pipeline's passes on IR that neither `compile` nor `step` has run."""
        return self._units.remaining()

    @property
    def passes(self) -> list[str]:
        """The passes and groups on IR that the pipeline uses, each once."""
        return self._build.passes()

    @property
    def functions(self) -> list[_native.Function]:
        """A copy of each function as it is now, for reading and for analyses."""
        return self._units.functions()

    def features(self) -> dict[str, int]:
        """Counts by name. The names are always those of `FEATURES`, in that order."""
        return dict(zip(_native.FEATURES, self._units.features(), strict=True))

    def graph(self) -> Graph:
        """Instructions, terminators, values and constants, joined by control, data and calls."""
        return Graph(*self._units.graph())

    def execute(
        self, arguments: Iterable[str] = (), *, input: bytes = b"", **options: object
    ) -> Outcome:
        """Runs the IR as it stands: through the back end, but through no `remaining` pass.

        `options` are those of the pass `execute`, such as `timing="five-stage"`. The program has a
        fixed clock, and a throw-away copy of the working directory.
        """
        if isinstance(arguments, str):
            raise TypeError("`arguments` must be a list of strings")
        settings = json.dumps(options, default=plain)
        text, output, error_output = self._units.execute(list(arguments), input, settings)
        facts = json.loads(text)
        keys = ["exit_code", "problem", "instructions", "cycles", "text_bytes"]
        return Outcome(output, error_output, details=facts, **{key: facts.get(key) for key in keys})

    def annotated(self, analysis: str) -> str:
        """The text with an analysis beside it, as `print-analysis.show` names them."""
        return self._units.text(analysis)

    def __str__(self) -> str:
        return self._units.text(None)

    def __repr__(self) -> str:
        counts = self.features()
        return f"<Module: {counts['functions']} functions, {counts['instructions']} instructions>"

    def _repr_html_(self) -> str:
        return preformatted(str(self))

    def __copy__(self) -> Module:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Module:
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self._recipe, self._units.store())


def _restore(recipe: _Recipe, stored: tuple[list[bytes], list[str], int]) -> Module:
    build = recipe.build()
    return Module(recipe, build, build.restore(stored))


def compile(
    files: Files,
    *,
    until: str = "ir",
    pipeline: StrPath | Pipeline = "full",
    target: str | None = None,
    march: str | None = None,
    abi: str | None = None,
    flags: Iterable[str] = (),
    allow_commands: bool = False,
) -> Module:
    """Takes C or IR files along a pipeline, by default through all its passes on IR.

    `until` names the last pass or group to run. `flags` are those of `cc`, such as `-DSIZE=9`.
    """
    if isinstance(flags, str):
        raise TypeError("`flags` must be a list of strings")
    if not isinstance(pipeline, Pipeline):
        pipeline = Pipeline(pipeline)
    recipe = _Recipe(pipeline, (target, march, abi), list(flags), os.getcwd(), allow_commands)
    build = recipe.build()
    return Module(recipe, build, build.compile(paths(files), until))


def suite() -> dict[str, list[str]]:
    """The files of each program of the built-in suite, as `compile` takes them."""
    return dict(_native.suite())
