import pickle
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas
import pytest

import callpipe

PASS = """
def scale(function, new_shift=3):
    for inst in function.instructions:
        if inst.op == "mul" and inst.args[1].integer == 8:
            function.remark(inst, "shifted", counter="shifts")
            inst.rewrite("shl", inst.args[0], new_shift)
"""

PIPELINE = """
extends = "full"
edit = [{ before = "propagate#1", insert = ["scale"] }]
[python.scale]
file = "scale.py"
function = "scale"
"""


@pytest.fixture
def files():
    Path("sub").mkdir()
    Path("sub/scale.py").write_bytes(PASS.replace("\n", "\r\n").encode("utf-8-sig"))
    Path("sub/p.toml").write_text(PIPELINE)


@pytest.fixture
def scale():
    names = {"__name__": "__main__"}
    exec(PASS, names)  # noqa: S102
    return names["scale"]


def test_a_file_runs_only_when_allowed(cli, files):
    Path("sub/scale.py").write_text("open('ran', 'w')")
    assert "--allow-commands" in cli("run sub/p.toml a.c", 2)
    with pytest.raises(callpipe.Error, match="allow_commands=True"):
        callpipe.compile("a.c", pipeline="sub/p.toml")
    assert "scale" in cli("plan sub/p.toml a.c")
    assert not Path("ran").exists()


def test_an_edited_file_is_not_served_from_a_cache(cli, files):
    def both():
        module = callpipe.compile("a.c", pipeline="sub/p.toml", allow_commands=True)
        output = cli("run sub/p.toml a.c --allow-commands")
        assert module.execute().output.decode() == output
        return output

    right = both()
    assert right == cli("run full a.c")
    Path("sub/scale.py").write_text(PASS.replace("=3", "=4"))
    assert both() != right
    assert cli("run sub/p.toml a.c --allow-commands --set scale.new-shift=3") == right


def test_a_saved_plan_finds_the_file_from_another_folder(cli, files):
    Path("saved.toml").write_text(cli("plan sub/p.toml a.c --format toml --set scale.new_shift=2"))
    expected = cli("run sub/p.toml a.c --allow-commands --set scale.new-shift=2")
    assert cli("run saved.toml --allow-commands") == expected != cli("run full a.c")


def test_an_exception_names_the_pass_the_function_and_the_line(cli, files):
    said = cli("run sub/p.toml a.c --allow-commands --set scale.new-shift=x", 1)
    assert "the pass `scale` failed on the function `sum`: TypeError" in said
    assert 'scale.py", line 6' in said
    assert "'typo'" in cli("run sub/p.toml a.c --allow-commands --set scale.typo=1", 1)
    wrong = callpipe.Pipeline("sub/p.toml").set("scale", new_shift="x")
    with pytest.raises(callpipe.PassError, match="`scale`.*`sum`") as caught:
        callpipe.compile("a.c", pipeline=wrong, allow_commands=True)
    assert isinstance(caught.value.__cause__, TypeError)


def test_the_checks_blame_a_function_from_a_notebook(scale):
    right = callpipe.Pipeline().insert_before("propagate#1", scale)
    wrong = callpipe.Pipeline().insert_before("propagate#1", callpipe.Pass(scale, new_shift=2))
    assert callpipe.verify(right, "a.c")
    proof = callpipe.prove(right, "a.c", only="scale")
    assert proof and [(it["function"], it["verdict"]) for it in proof.rows] == [("sum", "proved")]
    for report in [callpipe.verify(wrong, "a.c"), callpipe.prove(wrong, "a.c", only="scale")]:
        assert not report and "`scale`" in report.text and "`sum`" in report.text
    assert not callpipe.command("snapshot", "check", right, "a.c")
    assert callpipe.command("snapshot", "accept")
    assert "shl" in next(Path("snapshots").glob("*@scale@*")).read_text()
    assert callpipe.command("snapshot", "check", right, "a.c")
    assert not callpipe.command("snapshot", "check", wrong, "a.c")
    module = callpipe.compile("a.c", until="ssa", pipeline=right)
    assert "scale" in pickle.loads(pickle.dumps(module)).remaining
    with pytest.raises(callpipe.Error, match="top level of a file"):
        right.save("p.toml")


def test_results_are_rows_and_a_wrong_one_has_no_figures(scale):
    right = callpipe.Pipeline(name='<b>"mine"').insert_before("propagate#1", scale)
    wrong = right.set("scale", new_shift=2).named("wrong")
    with pytest.warns(callpipe.CallpipeWarning, match="FAIL a under wrong"):
        rows = callpipe.compare("full", right, wrong, suite=".", runs=2)
    frame = pandas.DataFrame(rows).set_index("pipeline")
    assert frame.correct.to_dict() == {"full": True, right.name: True, "wrong": False}
    assert frame.instructions.isna().tolist() == [False, False, True]
    assert frame.counters[right.name]["scale.shifts"] == 1
    assert right.name in str(rows)
    assert "&amp;lt;b&amp;gt;" in rows._repr_html_() and "<b>" not in rows._repr_html_()
    with pytest.raises(callpipe.Error, match="--no-such"):
        callpipe.compare("full", no_such=1)


def test_a_script_that_names_itself_is_told_to_guard_its_work(cli):
    Path("p.toml").write_text(PIPELINE)
    work = "import callpipe; callpipe.compile('a.c', pipeline='p.toml', allow_commands=True)"
    Path("scale.py").write_text(PASS + work)
    assert "__main__" in cli("run p.toml a.c --allow-commands", 1)


def test_a_pass_may_use_the_engine_itself(cli):
    Path("p.toml").write_text(PIPELINE)
    Path("scale.py").write_text(
        "import callpipe\n"
        "def scale(function):\n"
        "    assert callpipe.compile('a.c', until='ssa').run('cleanup')\n"
    )
    for jobs in [1, 4]:
        assert cli(f"run p.toml a.c --allow-commands -j {jobs}") == cli("run full a.c")


@pytest.mark.parametrize(
    "work",
    [
        "callpipe.compile('spin.c').execute(max_instructions=10**15)",
        "callpipe.compile('a.c').run(spin)",
        "callpipe.compile('a.c', pipeline=callpipe.Pipeline().insert_after('ssa', spin))",
        "callpipe.command('run', 'full', 'spin.c')",
        "sys.argv[1:] = ['run', 'full', 'spin.c']; sys.exit(main())",
    ],
)
def test_ctrl_c_ends_it(work):
    Path("spin.c").write_text("int main(void) { for (;;); }")
    script = (
        "import callpipe, signal, sys\n"
        "from callpipe.__main__ import main\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "def spin(function):\n"
        "    while True: pass\n"
        f"print(flush=True); {work}"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as child:
        try:
            child.stdout.readline()
            time.sleep(0.5)
            child.send_signal(signal.SIGINT)
            assert child.wait(20) in (-signal.SIGINT, 128 + signal.SIGINT)
        finally:
            child.kill()


def test_the_command_starts_again_under_a_low_limit_on_addresses(cli):
    line = 'ulimit -v 8000000; "$0" -m callpipe run full a.c'
    done = subprocess.run(["sh", "-c", line, sys.executable], capture_output=True, check=True)
    assert done.stdout.decode() == cli("run full a.c")
