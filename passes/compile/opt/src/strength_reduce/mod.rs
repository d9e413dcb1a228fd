//! The `strength-reduce` pass: steps a pointer through an array instead of indexing it.
//!
//! An address whose scalar evolution is an add recurrence becomes an induction variable of its own,
//! if stepping that costs less than computing the address did. If the index is then used only to end
//! the loop, the test moves to the new variable.
//!
//! ```text
//!   for (i = 0; i < n; i++) sum += a[i];      =>     for (p = a; p < a + n; p++) sum += *p;
//! ```
//!
//! Where there are more pointers than registers, those with equal steps share one offset in bytes.
//! Each access adds that to an invariant base, which is cheaper to spill than a pointer that changes.

mod exit_test;
mod families;
mod preheader;

use std::cell::OnceCell;

use callpipe_analysis::transform::{add_induction_variable, add_preheaders};
use callpipe_analysis::{
    Factor, Frequencies, Loop, PassContext, Polynomial, budget, options, ssa_pass,
};
use callpipe_ir::{Function, Op, Type, Value};

use exit_test::Stepped;
use families::Family;
use preheader::Preheader;

ssa_pass!(
    "strength-reduce",
    "Loop strength reduction: replaces indexing with pointers that step",
    run,
    Options
);

options! {
    /// The most pointers that one loop steps, beyond which they share offsets. Each needs a register
    /// for the whole loop, so there are also no more than half the target's.
    pointers: usize = 12,
    /// What a step costs in a loop that will probably be unrolled, in hundredths of an instruction.
    unrolled_step: u32 = 40,
}

fn run(function: &mut Function, cx: &PassContext<Options>) {
    if function.loops().all().len() == 0 || cx.options.pointers == 0 {
        return;
    }
    add_preheaders(function);
    let (loops, dominators, frequencies) =
        (function.loops(), function.dominators(), OnceCell::new());
    for each in loops
        .all()
        .filter(|&each| loops.height(each) <= budget::NEST_HEIGHT)
    {
        let last_common = function.last_common_block(each);
        let families = families::find(function, each, cx.costs, |block| {
            if dominators.dominates(block, last_common) {
                return 1.0;
            }
            let frequencies = frequencies.get_or_init(|| Frequencies::new(function));
            (frequencies.of(block) / frequencies.of(loops.header(each))).min(1.0)
        });
        if !families.is_empty() {
            reduce(function, each, families, cx);
        }
    }
}

fn reduce(
    function: &mut Function,
    each: Loop,
    mut families: Vec<Family>,
    cx: &PassContext<Options>,
) {
    let is_simple = function.loops().height(each) == 1
        && function.exits(each).len() == 1
        && function
            .loop_insts(each)
            .all(|inst| function[inst].op != Op::Call);
    let gain = |family: &Family| match is_simple && family.step.as_number().is_some() {
        true => family.saving - cx.options.unrolled_step as f32 / 100.0,
        false => family.saving - 1.0,
    };
    // The index's own step may pay for the families that gain nothing by themselves.
    let members = families.iter().flat_map(|family| &family.members);
    let values: Vec<_> = members
        .filter_map(|&(inst, _)| function[inst].result)
        .collect();
    let losses: f32 = families.iter().map(|family| gain(family).min(0.0)).sum();
    let index = match losses > -1.0 {
        true => exit_test::spare_index(function, each, &values),
        false => None,
    };
    if index.is_none() {
        families.retain(|family| gain(family) > 0.0);
    }

    let mut preheader = Preheader::of(function, each);
    let is_crowded = families.len() > cx.options.pointers.min(cx.costs.registers / 2);
    let mut testable = Vec::new();
    while let Some(first) = families.first() {
        let (step, ty) = (first.step.clone(), first.ty);
        let alike: Vec<_> = families
            .extract_if(.., |it| (&it.step, it.ty) == (&step, ty))
            .collect();
        let mut add_variable = |function: &mut Function,
                                preheader: &mut Preheader,
                                start: &Polynomial,
                                is_testable| {
            let (value, next) = add_stepped(function, each, preheader, (start, &step), ty);
            if is_testable
                && ty == function.pointer_type()
                && let Some(step) = step.as_number()
            {
                testable.push(Stepped {
                    start: start.clone(),
                    step,
                    next,
                });
            }
            value
        };
        let offset = (is_crowded && alike.len() > 1).then(|| {
            add_variable(
                function,
                &mut preheader,
                &Polynomial::default(),
                alike.iter().any(|it| it.is_always_accessed),
            )
        });
        for family in &alike {
            let source = match offset {
                Some(offset) => Source::Sum(preheader.expand(function, &family.start, ty), offset),
                None => Source::Variable(add_variable(
                    function,
                    &mut preheader,
                    &family.start,
                    family.is_always_accessed,
                )),
            };
            replace_members(function, family, source, cx);
        }
    }
    if index.is_some_and(|index| exit_test::replace(function, index, &testable, &mut preheader)) {
        cx.count("tests-replaced", 1);
    }
}

/// What a family's members are computed from.
#[derive(Clone, Copy)]
enum Source {
    Variable(Value),
    /// An invariant base and a shared offset.
    Sum(Value, Value),
}

/// Only an address that starts from an object is known to stay in one.
fn addition(start: &Polynomial) -> Op {
    match start
        .factors()
        .any(|factor| matches!(factor, Factor::Base(_)))
    {
        true => Op::PtrAdd,
        false => Op::Add,
    }
}

/// Adds an induction variable, and returns its value in this iteration and in the next.
fn add_stepped(
    function: &mut Function,
    each: Loop,
    preheader: &mut Preheader,
    (start, step): (&Polynomial, &Polynomial),
    ty: Type,
) -> (Value, Value) {
    let add = addition(start);
    let [start, step] = [start, step].map(|part| preheader.expand(function, part, ty));
    add_induction_variable(function, each, start, |code, value| {
        code.binary(add, value, step)
    })
}

fn replace_members(
    function: &mut Function,
    family: &Family,
    source: Source,
    cx: &PassContext<Options>,
) {
    let add = addition(&family.start);
    // Within a block, members are in their order, and share the first one's sum.
    let mut last_sum = None;
    for &(member, distance) in &family.members {
        cx.changed(function[member].origin, "reduced", || {
            "this is now stepped, and not computed".into()
        });
        let block = function.block_of(member);
        let value = match (source, last_sum) {
            (Source::Variable(value), _) => value,
            (_, Some((home, sum))) if home == block => sum,
            (Source::Sum(base, offset), _) => function.before(member).binary(add, base, offset),
        };
        last_sum = Some((block, value));
        let distance = function.number(family.ty, distance);
        function.rewrite(member, add, &[value, distance]);
    }
}
