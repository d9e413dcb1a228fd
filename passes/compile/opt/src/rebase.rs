//! The `rebase` pass: makes addresses start from a register that is there anyway.
//!
//! - Accesses at offsets too far for an instruction share one base near them.
//! - Accesses to several parts of one global share its address.
//! - After a loop has stepped a pointer, accesses start from its new value. Then the old one is
//!   dead, and both can live in one register.
//!
//! ```text
//!   load (s + 5000); load (s + 5004)      =>     b = s + 4096; load (b + 904); load (b + 908)
//!   q = p + 4; load (p + 8)               =>     q = p + 4; load (q + 4)
//! ```
//!
//! `fold` would add the numbers up again, so each new base is `opaque`.

use callpipe_analysis::transform::add_preheaders;
use callpipe_analysis::{InductionVariable, PassContext, ssa_pass};
use callpipe_ir::{Builder, Constant, Function, Inst, Op, Value};
use indexmap::IndexMap;
use rustc_hash::{FxHashMap, FxHashSet};

ssa_pass!(
    "rebase",
    "Makes addresses share a base that is near them",
    run
);

fn run(function: &mut Function, cx: &PassContext) {
    add_preheaders(function);
    let accesses: Vec<_> = function
        .all_insts()
        .filter(|&inst| is_access(function, inst))
        .collect();
    share_far_bases(function, &accesses, cx);
    share_symbols(function, &accesses, cx);
    let loops = function.loops();
    let variables = loops
        .all()
        .flat_map(|each| InductionVariable::all_of(function, each));
    let steps: FxHashMap<_, _> = variables
        .map(|variable| (variable.value, variable))
        .collect();
    for variable in steps.values() {
        // Its result gets new uses, where the source may not have computed it.
        if function[variable.increment].no_signed_wrap {
            function.instruction_mut(variable.increment).no_signed_wrap = false;
        }
    }
    if !steps.is_empty() {
        follow_steps(function, &steps, cx);
    }
}

/// `base op number`, in a form that stays.
fn from_base(builder: &mut Builder, op: Op, base: Value, number: i128) -> Value {
    let base = builder.op(Op::Opaque, &[base]);
    builder.binary_with(op, base, number)
}

fn is_access(function: &Function, inst: Inst) -> bool {
    matches!(function[inst].op, Op::Load | Op::Store)
}

fn share_far_bases(function: &mut Function, accesses: &[Inst], cx: &PassContext) {
    let (&lowest, &highest) = (cx.costs.offsets.start(), cx.costs.offsets.end());
    let (flow, dominators, loops) = (
        function.control_flow(),
        function.dominators(),
        function.loops(),
    );
    // A page is all that the offsets of instructions reach from one base. For each base and page:
    // the accesses, each with any other part of its address and its offset within the page.
    let mut groups = IndexMap::<_, Vec<_>>::new();
    for &access in accesses {
        let (start, offset) = function.base_and_offset(function[access].args[0]);
        let page = offset
            .wrapping_sub(offset.wrapping_sub(lowest).rem_euclid(highest - lowest + 1) + lowest);
        if page == 0 {
            continue;
        }
        let age = |value| {
            function
                .defining_block(value)
                .map(|block| (flow.position(block), function.defining_inst(value)))
        };
        // The page goes with the older part of a sum, which more accesses can share.
        let (op, base, index) = match function.operation(start) {
            Some((Op::PtrAdd, &[a, b])) if age(a).is_some() && age(b).is_some() => {
                if age(a) <= age(b) {
                    (Op::PtrAdd, a, Some(b))
                } else {
                    (Op::Add, b, Some(a))
                }
            }
            _ => (Op::PtrAdd, start, None),
        };
        groups.entry((op, base, page)).or_default().push((
            access,
            index,
            offset.wrapping_sub(page),
        ));
    }
    for ((op, base, page), members) in groups {
        let blocks = members
            .iter()
            .map(|&(access, ..)| function.block_of(access));
        let common = blocks
            .reduce(|a, b| dominators.common(a, b))
            .expect("a group has a member");
        let outermost = loops
            .around(common)
            .take_while(|&each| function.is_invariant(each, base))
            .last();
        let block = outermost
            .and_then(|each| function.preheader(each))
            .unwrap_or(common);
        let first = members
            .iter()
            .find(|&&(access, ..)| function.block_of(access) == block);
        let mut builder = match first {
            Some(&(access, ..)) => function.before(access),
            None => function.at_end(block),
        };
        let near = builder.binary_with(op, base, page);
        // Sums are shared within a block, as they were before.
        let mut sums = FxHashMap::default();
        for (access, index, offset) in members {
            let mut builder = function.before(access);
            let start = index.map_or(near, |index| {
                *sums.entry((builder.block(), index)).or_insert_with(|| {
                    if op == Op::PtrAdd {
                        builder.binary(op, near, index)
                    } else {
                        builder.binary(Op::PtrAdd, index, near)
                    }
                })
            });
            let address = from_base(&mut builder, Op::PtrAdd, start, offset.into());
            cx.changed(function[access].origin, "far-offsets", || {
                "this access shares a base near it".into()
            });
            function.instruction_mut(access).args[0] = address;
        }
    }
}

/// A symbol's address takes two instructions, and each access without it takes one more.
fn share_symbols(function: &mut Function, accesses: &[Inst], cx: &PassContext) {
    let reach = cx.costs.offsets.end() + 1;
    let loops = function.loops();
    let mut groups = IndexMap::<_, Vec<_>>::new();
    for &access in accesses {
        if let Some(Constant::Symbol(name, offset @ 0..)) =
            function.as_constant(function[access].args[0])
        {
            // In a loop, the address can be made before it.
            let block = function.block_of(access);
            let region = loops.innermost(block).ok_or(block);
            groups
                .entry((name, offset / reach, region))
                .or_default()
                .push((access, offset));
        }
    }
    for ((name, page, region), members) in groups {
        let offsets: FxHashSet<_> = members.iter().map(|&(_, offset)| offset).collect();
        if offsets.len() + usize::from(region.is_ok()) > 2 {
            let start = page * reach;
            let base = function.constant(function.pointer_type(), Constant::Symbol(name, start));
            for (access, offset) in members {
                let address = from_base(
                    &mut function.before(access),
                    Op::PtrAdd,
                    base,
                    (offset - start).into(),
                );
                cx.changed(function[access].origin, "symbols", || {
                    format!("this access shares the address of `{name}`")
                });
                function.instruction_mut(access).args[0] = address;
            }
        }
    }
}

fn follow_steps(
    function: &mut Function,
    steps: &FxHashMap<Value, InductionVariable>,
    cx: &PassContext,
) {
    let (dominators, loops) = (function.dominators(), function.loops());
    for block in function.blocks().to_vec() {
        let mut passed = Vec::new();
        let stepped = |function: &Function, passed: &[Inst], value| {
            steps
                .get(&value)
                .filter(|variable| match function.block_of(variable.increment) {
                    home if home == block => passed.contains(&variable.increment),
                    home => dominators.dominates(home, block),
                })
        };
        // After the loop, one instruction is cheaper than a move in every iteration.
        let after_loop = |function: &Function, passed: &[Inst], value| {
            stepped(function, passed, value)
                .filter(|variable| !loops.contains(variable.each, block))
        };
        for inst in function.insts(block).collect::<Vec<_>>() {
            for (position, arg) in function[inst].args.clone().into_iter().enumerate() {
                let is_address = position == 0 && is_access(function, inst);
                let (base, offset) = if is_address {
                    function.base_and_offset(arg)
                } else {
                    (arg, 0)
                };
                let variable = match is_address {
                    true => stepped(function, &passed, base).filter(|variable| {
                        cx.costs.is_free_offset(i128::from(offset) - variable.step)
                    }),
                    false => after_loop(function, &passed, base),
                };
                if let Some(variable) = variable {
                    let op = function[variable.increment].op;
                    let new = from_base(
                        &mut function.before(inst),
                        op,
                        variable.next,
                        i128::from(offset) - variable.step,
                    );
                    cx.changed(function[inst].origin, "steps", || {
                        "this starts from the stepped value".into()
                    });
                    function.instruction_mut(inst).args[position] = new;
                }
            }
            if let (op @ (Op::Add | Op::PtrAdd), &[base, number]) =
                (function[inst].op, &function[inst].args[..])
            {
                if let (Some(variable), Some(number)) =
                    (stepped(function, &passed, base), function.as_number(number))
                {
                    let number =
                        function.number(function.type_of(base), number.wrapping_sub(variable.step));
                    let next = function.before(inst).op(Op::Opaque, &[variable.next]);
                    function.rewrite(inst, op, &[next, number]);
                } else if steps
                    .get(&base)
                    .is_some_and(|variable| variable.increment == inst)
                {
                    passed.push(inst);
                }
            }
        }
        // `while (n--)` tests the old value.
        if let Some(tested) = function.terminator(block).condition()
            && let Some(variable) = stepped(function, &passed, tested)
                .filter(|variable| loops.contains(variable.each, block))
        {
            let test = from_base(
                &mut function.at_end(block),
                Op::Ne,
                variable.next,
                variable.step,
            );
            function.set_operand(block, test);
        }
    }
}
