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
//! `fold` would undo these, so this comes last.

use callpipe_ir::{Block, Constant, Definition, Exit, Function, Header, Inst, Op, Value};
use indexmap::IndexMap;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::counters::Counter;
use crate::preheaders::{add_preheaders, is_invariant, preheader};

crate::simple_pass!(
    "rebase",
    "Makes addresses share a base that is near them",
    run
);

/// An instruction holds an offset of up to half this, either way.
const PAGE: i64 = 4096;

fn run(function: &mut Function, _: &Header) {
    add_preheaders(function);
    share_far_bases(function);
    share_symbols(function);
    let loops = function.loops();
    let counters = loops.all().flat_map(|each| Counter::all_of(function, each));
    let steps: FxHashMap<_, _> = counters.map(|counter| (counter.value, counter)).collect();
    for counter in steps.values() {
        // Its result gets new uses, where the source may not have computed it.
        if function[counter.increment].no_signed_wrap {
            function.instruction_mut(counter.increment).no_signed_wrap = false;
        }
    }
    if !steps.is_empty() {
        follow_steps(function, &steps);
    }
}

fn is_access(function: &Function, inst: Inst) -> bool {
    matches!(function[inst].op, Op::Load | Op::Store)
}

fn home(function: &Function, value: Value) -> Option<Block> {
    match function.definition(value) {
        Definition::Result(inst) => Some(function.block_of(inst)),
        Definition::Parameter(block) => Some(block),
        Definition::Constant(_) | Definition::Variable => None,
    }
}

fn share_far_bases(function: &mut Function) {
    let (flow, dominators, loops) = (
        function.control_flow(),
        function.dominators(),
        function.loops(),
    );
    // For each base and page: the accesses, each with any index and its offset within the page.
    let mut groups = IndexMap::<_, Vec<_>>::new();
    for access in function
        .all_insts()
        .filter(|&inst| is_access(function, inst))
    {
        let (start, offset) = function.base_and_offset(function[access].args[0]);
        let page = offset.wrapping_add(PAGE / 2) & -PAGE;
        if page == 0 {
            continue;
        }
        let age = |value| {
            home(function, value).map(|block| (flow.position(block), function.defining_inst(value)))
        };
        let (base, index) = match function.operation(start) {
            Some((Op::Add, &[a, b])) if age(a).is_some() && age(b).is_some() => {
                if age(a) <= age(b) {
                    (a, Some(b))
                } else {
                    (b, Some(a))
                }
            }
            _ => (start, None),
        };
        groups
            .entry((base, page))
            .or_default()
            .push((access, index, offset.wrapping_sub(page)));
    }
    for ((base, page), members) in groups {
        let blocks = members
            .iter()
            .map(|&(access, ..)| function.block_of(access));
        let common = blocks
            .reduce(|a, b| dominators.common(a, b))
            .expect("a group has a member");
        let outermost = loops
            .around(common)
            .take_while(|&each| is_invariant(function, each, base))
            .last();
        let block = outermost.map_or(common, |each| preheader(function, each));
        let first = members
            .iter()
            .find(|&&(access, ..)| function.block_of(access) == block);
        let mut builder = match first {
            Some(&(access, ..)) => function.before(access),
            None => function.at_end(block),
        };
        let near = builder.binary_with(Op::Add, base, page);
        // Sums are shared within a block, as they were before.
        let mut sums = FxHashMap::default();
        for (access, index, offset) in members {
            let mut builder = function.before(access);
            let start = index.map_or(near, |index| {
                *sums
                    .entry((builder.block(), index))
                    .or_insert_with(|| builder.binary(Op::Add, near, index))
            });
            let address = builder.binary_with(Op::Add, start, offset);
            function.instruction_mut(access).args[0] = address;
        }
    }
}

/// A symbol's address takes two instructions, and each access without it takes one more.
fn share_symbols(function: &mut Function) {
    let loops = function.loops();
    let mut groups = IndexMap::<_, Vec<_>>::new();
    for access in function
        .all_insts()
        .filter(|&inst| is_access(function, inst))
    {
        if let Some(Constant::Symbol(name, offset @ 0..)) =
            function.as_constant(function[access].args[0])
        {
            // In a loop, the address can be made before it.
            let block = function.block_of(access);
            let region = loops.innermost(block).ok_or(block);
            groups
                .entry((name, offset / (PAGE / 2), region))
                .or_default()
                .push((access, offset));
        }
    }
    for ((name, half_page, region), members) in groups {
        let offsets: FxHashSet<_> = members.iter().map(|&(_, offset)| offset).collect();
        if offsets.len() + usize::from(region.is_ok()) > 2 {
            let start = half_page * (PAGE / 2);
            let base = function.constant(function.pointer_type(), Constant::Symbol(name, start));
            for (access, offset) in members {
                let address = function
                    .before(access)
                    .binary_with(Op::Add, base, offset - start);
                function.instruction_mut(access).args[0] = address;
            }
        }
    }
}

fn follow_steps(function: &mut Function, steps: &FxHashMap<Value, Counter>) {
    let (dominators, loops) = (function.dominators(), function.loops());
    for block in function.blocks().to_vec() {
        let mut passed = Vec::new();
        let stepped = |function: &Function, passed: &[Inst], value| {
            steps
                .get(&value)
                .filter(|counter| match function.block_of(counter.increment) {
                    home if home == block => passed.contains(&counter.increment),
                    home => dominators.dominates(home, block),
                })
        };
        // After the loop, one instruction is cheaper than a move in every round.
        let after_loop = |function: &Function, passed: &[Inst], value| {
            stepped(function, passed, value).filter(|counter| !loops.contains(counter.each, block))
        };
        for inst in function.insts(block).collect::<Vec<_>>() {
            for (position, arg) in function[inst].args.clone().into_iter().enumerate() {
                let is_address = position == 0 && is_access(function, inst);
                let (base, offset) = if is_address {
                    function.base_and_offset(arg)
                } else {
                    (arg, 0)
                };
                let counter = match is_address {
                    true => stepped(function, &passed, base).filter(|counter| {
                        (i128::from(offset) - counter.step).abs() < (PAGE / 2).into()
                    }),
                    false => after_loop(function, &passed, base),
                };
                if let Some(counter) = counter {
                    let new = function.before(inst).binary_with(
                        Op::Add,
                        counter.next,
                        i128::from(offset) - counter.step,
                    );
                    function.instruction_mut(inst).args[position] = new;
                }
            }
            if let (Op::Add, &[base, number]) = (function[inst].op, &function[inst].args[..]) {
                if let (Some(counter), Some(number)) =
                    (stepped(function, &passed, base), function.as_number(number))
                {
                    let number =
                        function.number(function.type_of(base), number.wrapping_sub(counter.step));
                    function.rewrite(inst, Op::Add, &[counter.next, number]);
                } else if steps
                    .get(&base)
                    .is_some_and(|counter| counter.increment == inst)
                {
                    passed.push(inst);
                }
            }
        }
        // `while (n--)` tests the old value.
        let terminator = function.terminator(block);
        if let (Exit::Branch { .. }, Some(tested)) = (&terminator.exit, terminator.operand)
            && let Some(counter) = stepped(function, &passed, tested)
                .filter(|counter| loops.contains(counter.each, block))
        {
            let test = function
                .at_end(block)
                .binary_with(Op::Ne, counter.next, counter.step);
            function.terminator_mut(block).operand = Some(test);
        }
    }
}
