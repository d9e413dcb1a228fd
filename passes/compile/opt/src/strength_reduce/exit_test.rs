//! Linear function test replacement: ends a loop by a pointer, so that its index can go.

use callpipe_analysis::{
    ExitTest, Factor, InductionVariable, Loop, Operand, Polynomial, TripCount, User, budget,
};
use callpipe_ir::{Effect, Function, Op, Value};
use rustc_hash::FxHashSet;

use super::preheader::Preheader;

/// A new induction variable that may be tested: it is no poison, and far from wrapping.
pub struct Stepped {
    pub start: Polynomial,
    pub step: i128,
    pub next: Value,
}

/// The index that ends a loop, with its test, if nothing else needs it but the `replaced` values.
pub fn spare_index(
    function: &Function,
    each: Loop,
    replaced: &[Value],
) -> Option<(InductionVariable, ExitTest)> {
    let last_common = function.last_common_block(each);
    let mut variables = InductionVariable::all_of(function, each).into_iter();
    variables.find_map(|index| {
        let test = index.exit_test(function)?;
        (test.block == last_common && serves_only(function, &index, replaced, &test))
            .then_some((index, test))
    })
}

/// Moves the test to the first of the `pointers` that can take it, and says whether one could.
pub fn replace(
    function: &mut Function,
    (index, test): (InductionVariable, ExitTest),
    pointers: &[Stepped],
    preheader: &mut Preheader,
) -> bool {
    let found =
        (pointers.iter()).find_map(|it| Some((it.next, replacement(function, &index, &test, it)?)));
    let Some((next, (staying, end))) = found else {
        return false;
    };
    let end = preheader.expand(function, &end, function.pointer_type());
    let op = match test.exit {
        1 => staying,
        _ => staying.inverted().expect("it compares integers"),
    };
    let condition = function.at_end(test.block).binary(op, next, end);
    function.set_operand(test.block, condition);
    true
}

/// Whether nothing but the `replaced` values, `test` and its own increment needs the index.
fn serves_only(
    function: &Function,
    index: &InductionVariable,
    replaced: &[Value],
    test: &ExitTest,
) -> bool {
    let (mut work, mut seen) = (vec![index.value], FxHashSet::default());
    while let Some(value) = work.pop() {
        if replaced.contains(&value) || !seen.insert(value) {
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
                    function.terminator(block).operand == Some(value) && test.block != block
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
    pointer: &Stepped,
) -> Option<(Op, Polynomial)> {
    let step = Some(pointer.step).filter(|step| step % index.step == 0)?;
    let (scale, ty, word) = (
        step / index.step,
        function.type_of(index.value),
        function.pointer_type(),
    );
    if let Some(count) = TripCount::of(function, index.each)
        && count.variable.value == index.value
        && let Some(back_edges) = count.constant_back_edges(function)
        && let length = step * (i128::from(back_edges) + 1)
        && i32::try_from(length).is_ok()
    {
        return Some((Op::Ne, pointer.start.plus(&length.into())?));
    }
    // A narrow count times a small scale cannot overflow a pointer, so the order is kept.
    let is_narrow = ty.bits() < word.bits() && function[index.increment].no_signed_wrap;
    let counts_up = [Op::SLt, Op::ULt]
        .into_iter()
        .find(|&less| test.tests_next && index.counts_up_to_bound(function, less));
    let op = match test.op {
        _ if counts_up.is_some() => end_is_in_reach(function, index, test).then_some(Op::Ne)?,
        Op::Ne if is_narrow || ty == word && scale.abs() == 1 => Op::Ne,
        Op::Ne if ty == word && index.step.abs() == 1 && end_is_in_reach(function, index, test) => {
            Op::Ne
        }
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
    // The pointer is always tested after its step.
    let distance = distance.plus(&if test.tests_next { 0 } else { index.step }.into())?;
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
