//! The `gvn` pass, global value numbering: reuses what a dominating instruction already computed,
//! loaded or stored, and drops a store of what is there already. It also decides the comparisons
//! that earlier branches, or the ranges of their operands, have settled.
//!
//! ```text
//!   store i32 %p, %x
//!   %1: i32 = add %x, 1               store i32 %p, %x
//!   %2: i32 = load i32 %p      =>     %1: i32 = add %x, 1
//!   %3: i32 = add %2, 1               return %1
//!   return %3
//! ```

use callpipe_analysis::{
    Aliases, Comparison, Location, MemorySsa, MemoryState, PassContext, Ranges, ssa_pass,
};
use callpipe_ir::{
    Access, Block, Detail, Effect, Function, Inst, MemoryType, Op, Shape, Type, Value,
};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::accesses::{plain_access, stored_value, whole_vector};

ssa_pass!(
    "gvn",
    "Global value numbering: reuses values that are already computed, loaded or stored, and decides tests by ranges",
    run
);

/// A value that memory is known to hold.
#[derive(Clone, Copy)]
struct Held {
    value: Value,
    /// The access that showed it. If that is a store, the value may have extra bits.
    by: (Op, Access),
    block: Block,
    state: MemoryState,
}

// The blocks are visited in preorder of the dominator tree. So an entry of either table that does
// not dominate the block in hand dominates no later one either.
fn run(function: &mut Function, cx: &PassContext) {
    let aliases = Aliases::new(function, cx.header);
    let memory = MemorySsa::new(function, &aliases);
    let (mut computed, mut held) = (FxHashMap::default(), FxHashMap::default());
    computed.reserve(2 * function.blocks().len());
    held.reserve(function.blocks().len());
    for &block in function.dominators().preorder() {
        let mut cursor = function.first(block);
        while let Some(inst) = cursor {
            cursor = function.next(inst);
            if let Some(earlier) = earlier_result(function, inst, &mut computed) {
                cx.changed(function[inst].origin, "expressions", || {
                    "this is already computed".into()
                });
                function.replace(inst, earlier);
            } else if let Some((access, ty)) = plain_access(function, inst)
                && let Some(location) = aliases.location(function, inst)
            {
                let earlier = held.entry((location.key(), ty.is_vector())).or_default();
                reuse_access(function, (inst, access, location), earlier, &memory, cx);
            }
        }
        decide_tests(function, block, cx);
    }
}

/// The result of a dominating instruction that computes what `inst` does.
fn earlier_result(
    function: &mut Function,
    inst: Inst,
    computed: &mut FxHashMap<Expression, Inst>,
) -> Option<Value> {
    let (block, entry) = (
        function.block_of(inst),
        computed.entry(expression(function, inst)?).or_insert(inst),
    );
    let earlier = *entry;
    if earlier == inst {
        return None;
    }
    // A branch compares for nothing, but only in its own block.
    let is_free = |home| {
        function[inst].op.shape() == Shape::IntCompare
            && home != block
            && function.terminator(block).operand == function[inst].result
    };
    if is_free(function.block_of(earlier))
        || !function
            .dominators()
            .dominates(function.block_of(earlier), block)
    {
        *entry = inst;
        return None;
    }
    // The one that stays may promise only what both did.
    if function[earlier].no_signed_wrap && !function[inst].no_signed_wrap {
        function.instruction_mut(earlier).no_signed_wrap = false;
    }
    function[earlier].result
}

/// Removes a load or store that the last of the `earlier` accesses to its location makes needless.
fn reuse_access(
    function: &mut Function,
    (inst, access, location): (Inst, Access, Location),
    earlier: &mut SmallVec<[Held; 2]>,
    memory: &MemorySsa,
    cx: &PassContext,
) {
    let (block, before, origin) = (
        function.block_of(inst),
        memory.before(inst),
        function[inst].origin,
    );
    while earlier
        .last()
        .is_some_and(|last| !function.dominators().dominates(last.block, block))
    {
        earlier.pop();
    }
    let last = earlier.last().copied();
    let (op, value, state) = match function[inst].result {
        Some(mut value) => {
            if let Some(last) =
                last.filter(|last| memory.is_unchanged(function, &location, last.state, before))
            {
                cx.changed(origin, "loads", || "this value is already at hand".into());
                value = as_loaded(function, inst, last, access.ty);
                function.replace(inst, value);
            }
            (Op::Load, value, before)
        }
        None => {
            let value = stored_value(&function[inst]).expect("it is a store");
            let is_there = |last: &Held| {
                (last.value, last.by.1.alias) == (value, access.alias)
                    && memory.is_unchanged(
                        function,
                        &location.for_reordering_writes(),
                        last.state,
                        before,
                    )
            };
            if let Some(last) = last.filter(is_there) {
                cx.changed(origin, "stores", || "this value is already there".into());
                function.remove(inst);
                return earlier.push(Held {
                    block,
                    state: MemoryState::Def(inst),
                    ..last
                });
            }
            (Op::Store, value, MemoryState::Def(inst))
        }
    };
    earlier.push(Held {
        value,
        by: (op, access),
        block,
        state,
    });
}

type Expression = (Op, Type, [Value; 3], Detail);

/// What identifies the result of an instruction that depends on nothing but its operands.
fn expression(function: &mut Function, inst: Inst) -> Option<Expression> {
    let instruction = &function[inst];
    if instruction.effect() > Effect::Traps || instruction.args.len() > 3 {
        return None;
    }
    let ty = function.type_of(instruction.result?);
    let (op, args, count) = (instruction.op, &instruction.args, instruction.args.len());
    let detail = instruction.detail.clone();
    let Some(&last) = args.last() else {
        return Some((op, ty, [function.number(ty, 0); 3], detail));
    };
    let [first, second, third] = [0, 1, 2].map(|index| args.get(index).copied().unwrap_or(last));
    // `fold` makes a shift of such a product only if that loses no `nsw`, so both forms occur.
    if op == Op::Mul
        && let Some(factor @ 2..) = function.as_number(second)
        && factor.count_ones() == 1
    {
        let bits = function.number(ty, factor.trailing_zeros());
        return Some((Op::Shl, ty, [first, bits, bits], detail));
    }
    Some(match op.swapped() {
        Some(swapped) if first > second => (
            swapped,
            ty,
            [second, first, if count == 2 { first } else { third }],
            detail,
        ),
        _ => (op, ty, [first, second, third], detail),
    })
}

/// What a load of type `ty` gives, where memory holds `held`.
fn as_loaded(function: &mut Function, load: Inst, held: Held, ty: MemoryType) -> Value {
    if let Some(ty) = whole_vector(function, load) {
        if function.vector_type_of(held.value) == ty {
            return held.value;
        }
        let cast = callpipe_ir::Instruction::new(Op::Reinterpret, &[held.value]);
        function.before(load).define(ty.into(), cast)
    } else if function.type_of(held.value) != ty.value_type() {
        function
            .before(load)
            .convert(Op::Bitcast, ty.value_type(), held.value)
    } else if (held.by.0, held.by.1.ty) == (Op::Load, ty)
        || ty.bytes() >= 4
        || function.fits(held.value, ty)
    {
        held.value
    } else {
        function.before(load).narrow(held.value, ty)
    }
}

/// Makes each settled comparison in `block`, and a settled condition, a number for `fold` to act on.
fn decide_tests(function: &mut Function, block: Block, cx: &PassContext) {
    let is_test = |inst: &Inst| function[*inst].op.shape() == Shape::IntCompare;
    let mut tests: SmallVec<[_; 4]> = function
        .insts(block)
        .filter(is_test)
        .filter_map(|inst| function[inst].result)
        .collect();
    let own_tests = tests.len();
    let condition = function.terminator(block).condition();
    tests.extend(
        condition
            .filter(|condition| !tests.contains(condition) && !function.is_constant(*condition)),
    );
    if tests.is_empty() {
        return;
    }
    let ranges = Ranges::in_block(function, block);
    for (index, test) in tests.into_iter().enumerate() {
        let Some(answer) = ranges.decide(function, Comparison::of_condition(function, test)) else {
            continue;
        };
        cx.changed(function.origin_of(test), "tests", || {
            format!("this is always {answer}")
        });
        let answer = function.number(Type::I32, answer);
        if index < own_tests {
            function.replace_uses(test, answer);
        } else {
            function.set_operand(block, answer);
        }
    }
}
