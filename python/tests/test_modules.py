import copy
import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import callpipe

# 41 terms of `table`, whose entries are their indices, each times 8, and 41 times 3 * 3.
OUTPUT = b"%d\n" % (sum(i % 16 for i in range(41)) * 8 + 41 * 9)


def test_a_copy_is_apart_and_run_says_whether_it_changed(module):
    text, other = str(module), module.copy()
    assert other.run("licm")
    assert str(other) != text and str(module) == text == str(copy.deepcopy(module))
    assert not other.run("dse")
    assert other.execute().output == module.execute().output == OUTPUT
    assert other.execute().instructions < module.execute().instructions


def test_stepping_to_the_end_is_compiling_to_the_end(cli):
    module = callpipe.compile("a.c", until="lower")
    assert module.remaining[0] == "ssa"
    while module.remaining:
        module.step()
    whole = callpipe.compile("a.c")
    assert str(module) == str(whole)
    with pytest.raises(callpipe.Error, match="no more passes"):
        module.step()
    assert f"instructions  {whole.execute().instructions} " in cli(
        "run full a.c --repeatable --emit execute"
    )


@pytest.mark.parametrize("pipeline", ["full", "whole"])
def test_a_pickle_needs_no_source_and_goes_on_alike(pipeline):
    Path("b.c").write_text("int unused(int x) { return x + SIZE; }")
    module = callpipe.compile(["a.c", "b.c"], until="ssa", pipeline=pipeline, flags=["-DSIZE=77"])
    pickled = pickle.dumps(module)
    Path("a.c").unlink()
    other = pickle.loads(pickled)
    assert str(other) == str(module) and "77" in str(other)
    assert other.execute() == module.execute()
    assert other.remaining == module.remaining
    while other.remaining:
        other.step()
    assert other.execute().output == OUTPUT


def test_options_reach_the_pass_and_mistakes_are_named():
    start = callpipe.compile(callpipe.suite()["bignum"], until="ssa")
    few, many = start.copy(), start.copy()
    few.run("inline", threshold=0)
    many.run("inline", threshold=1000)
    assert few.features()["instructions"] < many.features()["instructions"]
    for name, options, message in [
        ("gvm", {}, "did you mean `gvn`"),
        ("inline", {"treshold": 1}, "no option `treshold`"),
        ("cleanup", {"size": 1}, "is a group"),
        ("select", {}, "does not take and make IR"),
    ]:
        with pytest.raises(callpipe.Error, match=message):
            start.run(name, **options)
    with pytest.raises(callpipe.Error, match="needs the property `ssa`"):
        callpipe.compile("a.c", until="lower").run("gvn")
    with pytest.raises(callpipe.Error, match="holds IR"):
        callpipe.compile("a.c", until="parse")


def test_errors_and_warnings_have_their_places():
    Path("bad.c").write_text("int f(void) {\n return y; }")
    with pytest.raises(callpipe.Error, match="bad.c:2:9"):
        callpipe.compile("bad.c")
    Path("odd.c").write_text("#warning look\nint x;")
    with pytest.warns(callpipe.CallpipeWarning, match="odd.c:1"):
        callpipe.compile("odd.c")
    with pytest.raises(callpipe.Error, match="look"):
        callpipe.compile("odd.c", flags=["-Werror"])


@pytest.mark.parametrize(
    "keywords",
    [{"pipeline": name} for name in ["fast", "small", "peak", "checked"]]
    + [{"target": "riscv32"}, {"target": "x86_64"}, {"flags": ["-g"]}],
)
def test_other_builds_run_also_from_a_pickle(keywords):
    module = callpipe.compile("a.c", allow_commands=True, **keywords)
    assert module.execute().output == pickle.loads(pickle.dumps(module)).execute().output == OUTPUT


def test_ir_text_compiles_again(module):
    Path("a.ir").write_text(str(module))
    assert callpipe.compile("a.ir").execute().output == OUTPUT


def test_a_run_has_input_limits_cycles_and_leaves_no_file():
    Path("b.c").write_text("""#include <stdio.h>
        int main(int argc, char **argv) {
            if (argc == 1) for (;;);
            if (argc == 3) return *(volatile int *)8;
            fclose(fopen("made", "w"));
            putchar(getchar()); fputs(argv[1], stderr); return 3; }""")
    module = callpipe.compile("b.c")
    ran = module.execute(["hi"], input=b"\xff", timing="five-stage")
    assert (ran.output, ran.error_output, ran.exit_code, ran.problem) == (b"\xff", b"hi", 3, None)
    assert ran.cycles > ran.instructions > 0 and ran.text_bytes > 0
    assert not Path("made").exists()
    stopped = module.execute(max_instructions=5000)
    assert stopped.exit_code == 124 and stopped.problem
    assert module.execute(["a", "b"]).exit_code == 139


def test_features_and_graph_agree_with_the_ir(module):
    features, (nodes, edges) = module.features(), module.graph()
    instructions = [it for function in module.functions for it in function.instructions]
    assert list(features) == callpipe.FEATURES
    assert (features["functions"], features["loops"]) == (3, 2)
    assert features["instructions"] == len(instructions)
    assert features["op.mul"] == sum(it.op == "mul" for it in instructions) > 0
    assert [text for kind, text, _ in nodes if kind == "instruction"] == [
        it.op for it in instructions
    ]
    calls = {(nodes[a][2], nodes[b][2]) for a, b, kind, _ in edges if kind == "call"}
    assert calls == {("main", "sum"), ("main", "shift")}
    control = [edge for edge in edges if edge[2] == "control"]
    assert len(control) == features["instructions"] + features["edges"]


def test_a_notebook_shows_text_as_text():
    Path("b.c").write_text('char s[] = "<script>";')
    page = callpipe.compile("b.c")._repr_html_()
    assert "&lt;script&gt;" in page and "<script>" not in page


@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_and_forked_children_do_not_wait_for_each_other(module):
    def work(_):
        other = module.copy()
        other.run("licm")
        return other.execute().output

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(work, range(8))) == {OUTPUT}
    context = multiprocessing.get_context("fork")
    results = context.Queue()
    context.Process(target=lambda: results.put(work(0)), daemon=True).start()
    assert results.get(timeout=60) == OUTPUT
