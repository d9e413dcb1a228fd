//! The `strength-reduce` pass: steps a pointer through an array instead of indexing it.
//!
//! An address whose scalar evolution is an add recurrence becomes an induction variable of its own.
//! If the index is then used only to end the loop, the test moves to the new variable, which is
//! called linear function test replacement.
//!
//! ```text
//!   for (i = 0; i < n; i++) sum += a[i];      =>     for (p = a; p < a + n; p++) sum += *p;
//! ```

use callpipe_analysis::transform::{add_induction_variable, add_preheaders, expand};
use callpipe_analysis::{
    ExitTest, Factor, InductionVariable, Loop, Operand, PassContext, Polynomial, ScalarEvolution,
    User, budget, options, ssa_pass,
};
use callpipe_ir::{Definition, Effect, Function, Inst, Op, Value};
use rustc_hash::FxHashSet;

ssa_pass!(
    "strength-reduce",
    "Loop strength reduction: replaces indexing with pointers that step",
    run,
    Options
);

options! {
    /// The most pointers that take the place of one index. Each needs a register for the whole
    /// loop, so there are also no more than half the target's.
    pointers: usize = 8,
}

/// A value that could be stepped instead of computed.
struct Candidate {
    value: Value,
    is_address: bool,
    /// The one parameter of the header that it is computed from.
    index: Value,
    start: Polynomial,
    step: Polynomial,
}

fn run(function: &mut Function, cx: &PassContext<Options>) {
    if function.loops().all().len() == 0 {
        return;
    }
    add_preheaders(function);
    let loops = function.loops();
    for each in loops
        .all()
        .filter(|&each| loops.height(each) <= budget::NEST_HEIGHT)
    {
        let variables = InductionVariable::all_of(function, each);
        if variables.is_empty() {
            continue;
        }
        let mut candidates = candidates(function, each);
        for variable in variables {
            let own: Vec<_> = candidates
                .extract_if(.., |it| it.index == variable.value)
                .filter(|it| it.value != variable.next)
                .collect();
            if (1..=cx.options.pointers.min(cx.costs.registers / 2)).contains(&own.len()) {
                reduce(function, &variable, own, cx);
            }
        }
    }
}

/// Those with a number for a step come first.
fn candidates(function: &Function, each: Loop) -> Vec<Candidate> {
    let (dominators, last_common) = (function.dominators(), function.last_common_block(each));
    let evolution = ScalarEvolution::new(function, each);
    let mut seen = FxHashSet::default();
    let candidate = |inst: Inst| {
        let instruction = &function[inst];
        let (value, is_address) = match instruction.op {
            // An unsigned index may wrap, so it is stepped by itself, to save a multiplication.
            Op::ZExt => (instruction.args[0], false),
            _ => (
                instruction
                    .access()
                    .map(|_| function.base_and_offset(instruction.args[0]).0)?,
                true,
            ),
        };
        // Stepping costs an instruction in every iteration, so the value must have cost that too.
        let home = function.block_of(function.defining_inst(value)?);
        let fits = function.type_of(value).bits() <= function.pointer_type().bits();
        if !fits
            || function.is_invariant(each, value)
            || !dominators.dominates(home, last_common)
            || !seen.insert(value)
        {
            return None;
        }
        let evolution = if is_address {
            evolution.of_address(value)
        } else {
            evolution.of(value)
        };
        let (start, step) = evolution?.as_recurrence(each)?;
        let is_gain = step
            .as_number()
            .is_none_or(|step| is_address && (1..1 << 24).contains(&step.abs()));
        is_gain.then_some(Candidate {
            value,
            is_address,
            index: only_index(function, each, value)?,
            start,
            step,
        })
    };
    let mut all: Vec<_> = function.loop_insts(each).filter_map(candidate).collect();
    all.sort_by_key(|it| (it.step.as_number().is_none(), it.value));
    all
}

fn only_index(function: &Function, each: Loop, value: Value) -> Option<Value> {
    let (mut work, mut found) = (vec![value], None);
    while let Some(value) = work.pop() {
        match function.definition(value) {
            _ if function.is_invariant(each, value) => {}
            Definition::Result(inst) => work.extend(&function[inst].args),
            _ if *found.get_or_insert(value) != value => return None,
            _ => {}
        }
    }
    found
}

fn reduce(
    function: &mut Function,
    index: &InductionVariable,
    mut candidates: Vec<Candidate>,
    cx: &PassContext<Options>,
) {
    let last_common = function.last_common_block(index.each);
    let test = index
        .exit_test(function)
        .filter(|test| test.tests_next && test.block == last_common);
    let can_go = serves_only(function, index, &candidates, test);
    // One `add` for each address is no dearer than one step, unless the index can go too.
    candidates.retain(|it| {
        can_go
            || it
                .step
                .as_number()
                .is_none_or(|step| step.abs() != index.step.abs())
    });
    let new_test = match (test, candidates.first()) {
        (Some(test), Some(first)) if can_go => {
            replacement(function, index, &test, first).map(|new| (test, new))
        }
        _ => None,
    };
    let mut nexts = Vec::new();
    for Candidate {
        value,
        is_address,
        start,
        step,
        ..
    } in &candidates
    {
        cx.changed(function.origin_of(*value), "reduced", || {
            "this is now stepped, and not computed".into()
        });
        let ty = function.type_of(*value);
        let [start, step] =
            [start, step].map(|part| expand(&mut function.at_end(index.entry.0), part, ty, &[]));
        let op = if *is_address { Op::PtrAdd } else { Op::Add };
        let (pointer, next) =
            add_induction_variable(function, index.each, start, |code, pointer| {
                code.binary(op, pointer, step)
            });
        function.replace_uses(*value, pointer);
        nexts.push(next);
    }
    if let Some((test, (op, end))) = new_test {
        cx.count("tests-replaced", 1);
        let word = function.pointer_type();
        let end = expand(&mut function.at_end(index.entry.0), &end, word, &[]);
        let op = if test.exit == 1 {
            op
        } else {
            op.inverted().expect("it compares integers")
        };
        let condition = function.at_end(test.block).binary(op, nexts[0], end);
        function.set_operand(test.block, condition);
    }
}

/// Whether nothing but `candidates`, `test` and its own increment needs the index.
fn serves_only(
    function: &Function,
    index: &InductionVariable,
    candidates: &[Candidate],
    test: Option<ExitTest>,
) -> bool {
    let (mut work, mut seen) = (vec![index.value], FxHashSet::default());
    while let Some(value) = work.pop() {
        if candidates.iter().any(|it| it.value == value) || !seen.insert(value) {
            continue;
        }
        for user in function.users(value) {
            let is_needed = match user {
                User::Inst(inst) => {
                    work.extend(function[inst].result);
                    function[inst].effect() != Effect::Pure
                        || seen.len() > budget::EVOLUTION_STEPS as usize
                }
                User::Terminator(block) => {
                    let terminator = function.terminator(block);
                    terminator.operand == Some(value) && test.is_none_or(|test| test.block != block)
                        || function
                            .passed_to(block, value)
                            .any(|parameter| parameter != index.value)
                }
            };
            if is_needed {
                return false;
            }
        }
    }
    true
}

/// The comparison of the stepped `pointer`, and its bound, that holds exactly when `test` does.
fn replacement(
    function: &Function,
    index: &InductionVariable,
    test: &ExitTest,
    pointer: &Candidate,
) -> Option<(Op, Polynomial)> {
    let step = pointer
        .step
        .as_number()
        .filter(|step| step % index.step == 0)?;
    let (scale, ty, word) = (
        step / index.step,
        function.type_of(index.value),
        function.pointer_type(),
    );
    // A narrow count times a small scale cannot overflow a pointer, so the order is kept.
    let is_narrow = ty.bits() < word.bits() && function[index.increment].no_signed_wrap;
    let counts_up = [Op::SLt, Op::ULt]
        .into_iter()
        .find(|&less| index.counts_up_to_bound(function, less));
    let op = match test.op {
        _ if counts_up.is_some() => end_is_in_reach(function, index, test).then_some(Op::Ne)?,
        Op::Ne if is_narrow || ty == word && scale.abs() == 1 => Op::Ne,
        Op::SLt | Op::SLe | Op::SGt | Op::SGe if is_narrow && scale > 0 => test.op,
        Op::SLt | Op::SLe | Op::SGt | Op::SGe if is_narrow => test.op.swapped()?,
        _ => return None,
    };
    let is_unsigned = counts_up == Some(Op::ULt) && ty.bits() < word.bits();
    let is_pointer = function[index.increment].op == Op::PtrAdd;
    let read = |operand| match operand {
        Operand::Number(number) if is_unsigned => Polynomial::from(ty.unsigned(number) as i128),
        Operand::Number(number) => number.into(),
        Operand::Value(value) if is_pointer => Factor::Base(value).into(),
        Operand::Value(value) if is_unsigned => Factor::Unsigned(value).into(),
        Operand::Value(value) => Factor::Signed(value).into(),
    };
    let distance = read(test.bound).minus(&read(Operand::new(function, index.start)))?;
    Some((op, pointer.start.plus(&distance.times(&scale.into())?)?))
}

/// Whether the pointer cannot wrap around memory and meet its end before the index does. A loop
/// with another way out may have a bound far beyond its array.
fn end_is_in_reach(function: &Function, index: &InductionVariable, test: &ExitTest) -> bool {
    let is_small = |number: Option<i128>| number.is_some_and(|number| number.abs() < 1 << 7);
    function.type_of(index.value).bits() < function.pointer_type().bits()
        || is_small(function.as_number(index.start)) && is_small(test.bound.number())
        || function.exits(index.each).len() == 1
            && function
                .loop_insts(index.each)
                .all(|inst| function[inst].op != Op::Call)
}
