import random

import pytest

import callpipe


def named(module, name):
    return next(it for it in module.functions if it.name == name)


def first(function, op):
    return next(it for it in function.instructions if it.op == op)


def shifts(function):
    for inst in function.instructions:
        if inst.op == "mul" and inst.args[1].integer == 8:
            inst.rewrite("shl", inst.args[0], 3)
        elif inst.op == "add":
            code = inst.before()
            inst.replace(code.op("sub", inst.args[0], code.op("sub", 0, inst.args[1])))


def hoist(function):
    for loop in function.loops:
        for inst in loop.instructions:
            if inst.effect == "pure" and all(map(loop.is_invariant, inst.args)):
                inst.move_before(loop.add_preheader())


def peel(function):
    for loop in function.loops[:3]:
        if loop.can_copy:
            function.copy_blocks(loop.blocks, loop.entries, loop.back_edges)
    function.merge_blocks()


def close(function):
    for loop in function.loops:
        loop.close()


def recompute_addresses(function):
    for loop in function.loops:
        for inst in loop.instructions:
            if inst.op == "load" and loop.is_innermost and loop.stride(inst.args[0]):
                zero = function.number(function.pointer_type, 0)
                count, _ = loop.add_induction_variable(zero, 1)
                evolution = loop.evolution(inst.args[0], is_address=True)
                inst.set_arg(0, inst.before().expand(evolution, zero.type, {loop: count}))


def share(function):
    seen = {}
    for block in function.reverse_postorder:
        for inst in block.instructions:
            if inst.effect == "pure":
                earlier = seen.setdefault(inst.key, inst)
                if earlier != inst and earlier.block.dominates(block):
                    inst.replace(earlier.result)


@pytest.mark.parametrize("body", [shifts, hoist, peel, close, recompute_addresses, share])
def test_a_pass_changes_the_ir_and_not_the_result(body):
    changes = 0
    for name in ["convolution", "geometry", "matrix"]:
        module = callpipe.compile(callpipe.suite()[name], until="ssa")
        module.run("cleanup")
        before = module.execute()
        changes += module.run(body)
        after = module.execute()
        assert (after.output, after.exit_code) == (before.output, 0)
    assert changes


def test_new_blocks_and_calls_run(module):
    def announce(function):
        if function.name == "sum":
            inst = first(function, "load")
            head, rest, arm = inst.block, inst.split_after(), function.add_block()
            arm.at_end().call("putchar", [function.number("i32", ord("!"))], result="i32")
            arm.jump(rest)
            head.branch(head.at_end().op("eq", inst.result, 15), arm, rest)

    before = module.execute().output
    module.run(announce)
    assert module.execute().output == b"!!" + before


def test_the_analyses_answer(module):
    shift, total = named(module, "shift"), named(module, "sum")
    [loop] = shift.loops
    count = loop.trip_count()
    assert (count.back_edges, count.variable.step, count.bound.integer) == (15, 1, 15)
    store = first(shift, "store")
    table, other = [it for it in shift.instructions if it.op == "load"]
    assert loop.stride(store.args[0]) == 4
    assert loop.dependences() == [(store, table, "<")]
    assert store.may_write(table) and not store.may_write(other)
    assert shift.clobbers().keys() == {table, other}
    assert count.variable.value.range_in(store.block) == (0, 14)
    assert store.block in loop and shift.entry not in loop
    assert store.block.frequency() > shift.entry.frequency()
    assert loop.header.post_dominates(shift.entry) and not store.block.post_dominates(shift.entry)
    assert first(total, "and").result.possible_ones() == 15
    assert total.parameters[0] in total.loops[0].header.live_in()
    assert repr(total.parameters[1]) == "<Value %k>"
    assert "goes round 15 times" in module.annotated("scalar-evolution")
    with pytest.raises(callpipe.Error, match="only a pass can edit"):
        store.remove()


def test_a_stale_handle_raises(module):
    kept = []

    def keep(function):
        for old in kept:
            with pytest.raises(callpipe.StaleError):
                function.entry.at_end().op("copy", old)
        inst = function.entry.at_end().op("add", 1, 2, type="i32").instruction
        value = inst.result
        inst.remove()
        assert inst.is_removed
        for use in [lambda: inst.op, inst.remove, lambda: value.type]:
            with pytest.raises(callpipe.StaleError, match="removed"):
                use()
        kept.append(function.number("i32", 1))

    assert not module.run(keep)
    with pytest.raises(callpipe.StaleError, match="has ended"):
        assert kept[0].type
    assert repr(kept[0]) == "<Value (stale)>"


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda f: 1 / 0, "`mistake` failed on the function `sum`: ZeroDivisionError"),
        (lambda f: first(f, "load").remove(), "`mistake` made invalid IR in `sum`"),
        (lambda f: f.entry.at_end().op("ad", *f.parameters), "did you mean `a[dn]d`"),
        (lambda f: f.entry.at_end().op("add", f.parameters[0]), "wrong number of operands"),
        (lambda f: f.entry.at_end().op("add", f.parameters[0], 1 << 32), "does not fit"),
        (lambda f: f.entry.at_end().op("fadd", *f.parameters), "wrong type"),
        (lambda f: f.entry.jump(f.loops[0].header), "parameters"),
        (lambda f: f.entry.always_take(1), "no edge 1"),
        (lambda f: f.loops[0].version(first(f, "load").result), "before the loop"),
    ],
)
def test_a_mistake_is_named_and_leaves_the_module_alone(module, mistake, message):
    def body(function):
        shifts(function)
        if function.name == "sum":
            mistake(function)

    body.__name__, text = "mistake", str(module)
    with pytest.raises(callpipe.PassError, match=message):
        module.run(body)
    assert str(module) == text


def test_random_calls_raise_or_leave_valid_ir(module):
    """Every method, with handles of every kind, whether or not they are stale."""
    chooser, survivors = random.Random(1), 0

    def meddle(function):
        values = [it.result for it in function.instructions if it.result] + function.parameters
        kinds = [[function], function.blocks, function.instructions, values, function.loops]
        kinds = [kind for kind in [*kinds, [function.entry.at_end()]] if kind]
        others = [[0, 1, -1], ["add", "i32", "i64", "select"], [values[:1], function.blocks[1:2]]]
        for _ in range(chooser.choice([30, 300])):
            handle = chooser.choice(chooser.choice(kinds))
            name = chooser.choice([it for it in dir(handle) if not it.startswith("_")])
            args = [chooser.choice(chooser.choice(kinds + others)) for _ in range(3)]
            try:
                getattr(handle, name)(*args[: chooser.randrange(4)])
            except (callpipe.Error, TypeError, OverflowError):
                pass

    for _ in range(300):
        other = module.copy()
        try:
            other.run(meddle)
        except callpipe.PassError as error:
            assert error.__cause__ is None or isinstance(error.__cause__, callpipe.Error)
        else:
            other.run("cleanup")
            survivors += 1
    assert 0 < survivors < 300
