"""The commands, run on pipelines that Python has made.

Each runs in a child process. So it has every option of the command line, its text can be kept for a
notebook, and Ctrl-C ends it at once.
"""

import json
import os
import pickle
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from callpipe import _native
from callpipe._display import framed, preformatted
from callpipe._module import Files, paths
from callpipe._passes import check_not_loading
from callpipe._pipeline import Pipeline, StrPath
from callpipe.errors import Error, warn

Row = dict[str, Any]

_USAGE_STATUS = 2

# The loans come first, and keep the parent's functions within reach of the pipeline files.
_CHILD = """
import sys
sys.path[:] = sys.argv.pop(1).split("\\n")
import pickle
with open(sys.argv.pop(1), "rb") as file:
    loans = pickle.load(file)
from callpipe.__main__ import main
sys.argv[0] = "callpipe"
sys.exit(main())
"""


@dataclass(frozen=True, repr=False)
class Report:
    """What a command printed. It is true if the command found nothing wrong."""

    text: str
    ok: bool
    rows: list[Row] = field(default_factory=list)
    """From `prove`: each change, with its `pass`, `function` and `verdict`."""

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return self.text.rstrip()

    def _repr_html_(self) -> str:
        return preformatted(self.text)


class Comparison(list[Row]):
    """A row for each pipeline and program, as `pandas.DataFrame` takes them. It prints as tables."""

    def __str__(self) -> str:
        return _native.tables(json.dumps(self))[0].rstrip()

    def _repr_html_(self) -> str:
        return framed(_native.tables(json.dumps(self))[1])


@dataclass
class _Ran:
    report: Report
    notes: str
    results: Any


def _flags(options: Mapping[str, object]) -> list[str]:
    words = []
    for key, value in options.items():
        flag = f"-{key}" if len(key) == 1 else f"--{key.replace('_', '-')}"
        for item in value if isinstance(value, list | tuple) else [value]:
            if item is True:
                words.append(flag)
            elif item is not None and item is not False:
                words.append(f"{flag}={item}")
    return words


def _run(
    words: Iterable[StrPath | Pipeline], options: Mapping[str, object], has_json: bool = False
) -> _Ran:
    # These take longer to import than a small file does to compile, and `callpipe cc` needs neither.
    import subprocess
    import tempfile

    check_not_loading()
    with tempfile.TemporaryDirectory(prefix="callpipe-") as folder:
        line, pipelines, names = [], [], {}
        for index, word in enumerate(words):
            if isinstance(word, Pipeline):
                pipelines.append(word)
                path = Path(folder, str(index), "pipeline.toml")
                path.parent.mkdir()
                path.write_bytes(str(word).encode())
                names[str(path)] = word.name
                word = path
            line.append(os.fspath(word))
        loans, results = Path(folder, "loans"), Path(folder, "results.json")
        loans.write_bytes(pickle.dumps(pipelines))
        flags = _flags(options) + ([f"--json={results}"] if has_json else [])
        end = line.index("--") if "--" in line else len(line)
        line[end:end] = flags
        child = [sys.executable, "-c", _CHILD, "\n".join(sys.path), str(loans), *line]
        done = subprocess.run(child, stdin=subprocess.DEVNULL, capture_output=True, check=False)

        def renamed(text: str, is_json: bool = False) -> str:
            for path, name in names.items():
                text = text.replace(path, json.dumps(name)[1:-1] if is_json else name)
            return text

        output, notes = (renamed(it.decode(errors="replace")) for it in [done.stdout, done.stderr])
        if done.returncode == _USAGE_STATUS or done.returncode < 0:
            raise Error(notes.removeprefix("error: ").rstrip() or f"signal {-done.returncode}")
        found = json.loads(renamed(results.read_text("utf-8"), True)) if results.exists() else None
        if has_json and found is None and done.returncode != 0:
            raise Error((output + notes).removeprefix("error: ").rstrip())
        return _Ran(Report(output + notes, done.returncode == 0), notes, found)


def command(*words: StrPath | Pipeline, **options: object) -> Report:
    """Runs any command, as in `command("snapshot", "check", pipeline, "a.c", snapshots="kept")`.

    `key_name=value` becomes `--key-name=value`. True gives the option alone, and a list repeats it.
    """
    return _run(words, options).report


def verify(pipeline: StrPath | Pipeline, files: Files = (), **options: object) -> Report:
    """Names the first pass and function that change what a program does."""
    return command("verify", pipeline, *paths(files), **options)


def prove(pipeline: StrPath | Pipeline, files: Files = (), **options: object) -> Report:
    """Checks what each pass did to each function, for all inputs. See `rows` for how far it got."""
    ran = _run(["prove", pipeline, *paths(files)], options, has_json=True)
    return Report(ran.report.text, ran.report.ok, ran.results["changes"] if ran.results else [])


def compare(*pipelines: StrPath | Pipeline, **options: object) -> Comparison:
    """Measures pipelines on a suite; the first is the baseline. A wrong result has no figures."""
    names = [it.name if isinstance(it, Pipeline) else os.fspath(it) for it in pipelines]
    if len(set(names)) < len(names):
        raise Error(f"two pipelines have one name, among {names}; use `Pipeline.named`")
    ran = _run(["compare", *pipelines], options, has_json=True)
    if ran.notes:
        warn(ran.notes.rstrip())
    return Comparison(ran.results)
