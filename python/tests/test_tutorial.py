"""Follows the tutorial from its own page, in an empty environment."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[2] / "docs/tutorial-python.md"


@pytest.mark.skipif("CALLPIPE_WHEEL" not in os.environ, reason="CALLPIPE_WHEEL names no wheel")
def test_the_tutorial_works_as_written(folder):
    shutil.copy(os.environ["CALLPIPE_WHEEL"], folder)
    script, parts = "", PAGE.read_text().split("```")
    for prose, block in zip(parts[::2], parts[1::2], strict=False):
        language, code = block.split("\n", 1)
        if language == "sh":
            script += re.sub(r"(?m)^(.*) # fails$", r"if \1; then exit 1; fi", code)
        else:
            Path(re.findall(r"Save this as\s+`(.*?)`", prose)[-1]).write_text(code)
    done = subprocess.run(
        ["bash", "-ec", f"exec 2>&1\n{script}"],
        env={**os.environ, "CALLPIPE_CACHE": str(folder / "cache"), "PYTHONPATH": ""},
        stdout=subprocess.PIPE,
        text=True,
        check=False,
    )
    print(done.stdout)
    assert done.returncode == 0
    assert len(Path("hoist.py").read_text().splitlines()) < 40
    before, after = re.search(r"(\d+) instructions before, and (\d+)", done.stdout).groups()
    assert int(after) < int(before)
    assert re.search(r"hoist-tests +1 +1 ", done.stdout), "one change, and that proved"
    for text in [
        "hoist-tests.unswitched",
        "geometric mean",
        "freeze %up",
        "this test leaves its loop",
        "the pass `hoist-tests` changes what `scale` does",
    ]:
        assert text in done.stdout
