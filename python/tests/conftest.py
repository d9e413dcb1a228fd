import subprocess
import sys
from pathlib import Path

import pytest

import callpipe

PROGRAM = """
#include <stdio.h>
int table[16];
int other[16];
__attribute__((noinline)) int sum(int n, int k) {
    int total = 0;
    for (int i = 0; i < n; i++) total += table[i & 15] * 8 + k * k;
    return total;
}
__attribute__((noinline)) void shift(void) {
    for (int i = 0; i < 15; i++) table[i + 1] = table[i] + other[i] + 1;
}
int main(int argc, char **argv) {
    shift();
    printf("%d\\n", sum(40 + argc, argc + 2));
}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.c").write_text(PROGRAM)
    return tmp_path


@pytest.fixture
def module():
    module = callpipe.compile(["a.c"], until="ssa")
    module.run("cleanup")
    return module


@pytest.fixture
def cli():
    def run(line, status=0):
        words = [sys.executable, "-m", "callpipe", *line.split()]
        done = subprocess.run(words, capture_output=True, text=True, timeout=120, check=False)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run
