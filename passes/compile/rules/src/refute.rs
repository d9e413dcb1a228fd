//! Tries a rule on boundary values. That takes no solver, and finds most mistakes; passing it proves
//! nothing.

use callpipe_core::{Diagnostic, Origin, Result};
use callpipe_ir::{Constant, Effect, Exit, Function, Op, Type, Value, evaluate};

use crate::form::overflows;
use crate::{Instance, Rule};

/// Past this many combinations of values, an instance gets a sample of them.
const MOST_TRIALS: usize = 4000;

/// The trials of one rule, which its instances share if it has many.
const MOST_TRIALS_OF_RULE: usize = 100_000;

/// A number, or `None` for poison.
type Datum = Option<i128>;

enum Outcome {
    Returns(Datum),
    Undefined,
    /// `evaluate` lacks the operation.
    Unknown,
}

/// Fails with a counterexample, if boundary values give one.
pub(crate) fn on_boundaries(rule: &Rule) -> Result<()> {
    let mut instances = rule.instances(Type::I64);
    let mut classes = rule.forms.iter().flat_map(|form| &form.typing.classes);
    if classes.any(|class| class.is_pointer) {
        instances.extend(rule.instances(Type::I32));
    }
    let trials = MOST_TRIALS.min(MOST_TRIALS_OF_RULE / instances.len().max(1));
    for instance in &instances {
        if let Some(counterexample) = search(instance, trials) {
            let message = format!("this rule is wrong for {}", instance.types);
            let error = Diagnostic::error(rule.origin(), message);
            return Err(error.note(Origin::NONE, counterexample).into());
        }
    }
    Ok(())
}

fn search(instance: &Instance, most_trials: usize) -> Option<String> {
    let Instance {
        before,
        after,
        constants,
        ..
    } = instance;
    let parameters = before.parameters(before.entry());
    let mut choices = Vec::new();
    for (index, &parameter) in parameters.iter().enumerate() {
        let numbers = boundaries(before.type_of(parameter), instance);
        let mut data: Vec<Datum> = numbers.into_iter().map(Some).collect();
        if !constants.contains(&index) {
            data.push(None);
        }
        choices.push(data);
    }
    let combinations =
        (choices.iter()).fold(1, |product: usize, data| product.saturating_mul(data.len()));
    let mut random = fastrand::Rng::with_seed(0);
    let result = before.signature().result?;
    let (mut args, mut values) = (Vec::new(), Vec::new());
    for mut trial in 0..combinations.min(most_trials) {
        args.clear();
        for data in &choices {
            let index = if combinations <= most_trials {
                trial % data.len()
            } else {
                random.usize(..data.len())
            };
            args.push(data[index]);
            trial /= data.len();
        }
        let Outcome::Returns(expected) = run(before, &args, &mut values) else {
            continue;
        };
        let found = match run(after, &args, &mut values) {
            Outcome::Returns(found) if !refines(result, found, expected) => {
                format!("gives {}", show(result, found))
            }
            Outcome::Undefined => "has undefined behaviour".into(),
            _ => continue,
        };
        let inputs = parameters
            .iter()
            .zip(&args)
            .filter_map(|(&parameter, &arg)| {
                Some(format!(
                    "{} = {}",
                    before.name_of(parameter)?,
                    show(before.type_of(parameter), arg)
                ))
            });
        let (inputs, expected) = (Vec::from_iter(inputs).join(", "), show(result, expected));
        return Some(format!(
            "with {inputs}, `from` gives {expected} but `to` {found}"
        ));
    }
    None
}

fn refines(ty: Type, found: Datum, expected: Datum) -> bool {
    let is_nan =
        |bits| ty.is_float() && evaluate(Op::FUnordered, ty, Type::I32, &[bits, bits]) == Some(1);
    match (found, expected) {
        (Some(found), Some(expected)) => found == expected || is_nan(found) && is_nan(expected),
        _ => expected.is_none(),
    }
}

/// The numbers at which operations change their ways, the plainest first, and those around the
/// rule's own.
fn boundaries(ty: Type, instance: &Instance) -> Vec<i128> {
    let sign = 1i128 << (ty.bits() - 1);
    let mut numbers = Vec::new();
    if ty.is_float() {
        let plain = [
            0.0,
            1.0,
            2.0,
            0.1,
            3.0,
            2f64.powi(31),
            2f64.powi(63),
            f64::INFINITY,
            f64::NAN,
        ];
        numbers.extend(
            plain
                .iter()
                .filter_map(|it| evaluate(Op::FConvert, Type::F64, ty, &[it.to_bits().into()])),
        );
        // The greatest lies just below infinity, but for the x87's leading one, which is stored.
        let infinity = numbers[plain.len() - 2];
        let greatest = if ty == Type::F80 {
            infinity - (1 << 63) - 1
        } else {
            infinity - 1
        };
        numbers.extend([1, greatest]);
        numbers.extend(numbers.clone().iter().map(|bits| bits ^ sign));
    } else {
        let bits = i128::from(ty.bits());
        numbers.extend([0, 1, -1, 2, -2, 3, 7, 8, bits - 1, bits, 0x80, 0xff, 0x8000]);
        numbers.extend([
            sign,
            sign.wrapping_sub(1),
            sign + 1,
            sign >> 1,
            (1 << (bits / 2 - 1)),
            1 << (bits / 2),
        ]);
    }
    for function in [&instance.before, &instance.after] {
        for (value, constant) in function.constants() {
            if let (Constant::Number(number), true) = (constant, function.type_of(value) == ty) {
                numbers.extend([number, number.wrapping_sub(1), number.wrapping_add(1)]);
            }
        }
    }
    let mut distinct = Vec::new();
    for number in numbers.into_iter().map(|number| ty.wrap(number)) {
        if !distinct.contains(&number) {
            distinct.push(number);
        }
    }
    distinct
}

/// Runs one side of an instance, which has neither loops nor memory. `values` is room to work in.
fn run(function: &Function, args: &[Datum], values: &mut Vec<Datum>) -> Outcome {
    let index = |value: Value| value.as_u32() as usize;
    values.resize(values.len().max(function.value_bound()), None);
    let mut block = function.entry();
    for (&parameter, &arg) in function.parameters(block).iter().zip(args) {
        values[index(parameter)] = arg;
    }
    let read = |values: &[Datum], value| function.as_number(value).or(values[index(value)]);
    loop {
        for instruction in function.insts(block).map(|inst| &function[inst]) {
            let (op, last) = (instruction.op, instruction.args.len() - 1);
            let result = instruction.result.expect("rules have no effects");
            let (from, to) = (
                function.type_of(instruction.args[last]),
                function.type_of(result),
            );
            let data = [0, 1, 2].map(|operand| read(values, instruction.args[last.min(operand)]));
            let datum = match (op, data) {
                (Op::Select, [test, if_true, if_false]) => {
                    test.and_then(|test| if test != 0 { if_true } else { if_false })
                }
                (Op::Freeze, [operand, ..]) => operand.or(Some(0)),
                (_, [Some(a), Some(b), _])
                    if instruction.no_signed_wrap && overflows(op, to, a, b) =>
                {
                    None
                }
                (_, [Some(a), Some(b), Some(c)]) => {
                    match evaluate(op, from, to, &[a, b, c][..=last]) {
                        None if op.effect() == Effect::Traps => return Outcome::Undefined,
                        None if op == Op::FSqrt => return Outcome::Unknown,
                        datum => datum,
                    }
                }
                (_, [_, None | Some(0), _]) if op.effect() == Effect::Traps => {
                    return Outcome::Undefined;
                }
                _ => None,
            };
            values[index(result)] = datum;
        }
        let terminator = function.terminator(block);
        match (
            &terminator.exit,
            terminator.operand.and_then(|operand| read(values, operand)),
        ) {
            (Exit::Return, datum) => return Outcome::Returns(datum),
            (_, Some(test)) => block = terminator.edges[usize::from(test == 0)].block,
            _ => return Outcome::Undefined,
        }
    }
}

fn show(ty: Type, datum: Datum) -> String {
    match (datum, ty) {
        (None, _) => "poison".into(),
        (Some(bits), Type::F32) => format!("{:?}", f32::from_bits(bits as u32)),
        (Some(bits), Type::F64) => format!("{:?}", f64::from_bits(bits as u64)),
        (Some(bits), Type::F80 | Type::F128) => format!("{:#x}", ty.unsigned(bits)),
        (Some(number), _) => number.to_string(),
    }
}
