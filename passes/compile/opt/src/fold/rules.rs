//! Applies the rules of the other files to one instruction.

use callpipe_analysis::{Costs, PassContext};
use callpipe_ir::{Builder, Constant, Function, Inst, Op, Shape, Type, Value, fold_constants};
use smallvec::SmallVec;

use super::{Options, addresses, algebra, comparisons, conversions, memory};

/// An instruction settles in a few rewrites; this only guards against rules that undo each other.
const MAX_REWRITES: usize = 8;

/// What a rule makes of an instruction.
pub enum Simpler {
    /// Its result is this value, which exists already.
    Value(Value),
    /// Its result is this number.
    Number(i128),
    /// Another operation gives the same result.
    Operation(Op, SmallVec<[Value; 3]>),
}

/// The instruction that rules look at. They may add others before it.
pub struct Subject<'a> {
    pub builder: Builder<'a>,
    pub op: Op,
    /// The type of the result.
    pub ty: Type,
    pub left: Value,
    /// The same as `left` if there is one operand.
    pub right: Value,
    pub no_signed_wrap: bool,
    pub costs: &'a Costs,
}

impl Subject<'_> {
    pub fn becomes(&self, op: Op, args: &[Value]) -> Option<Simpler> {
        Some(Simpler::Operation(op, args.into()))
    }

    /// `op` on `value` and a number.
    pub fn becomes_with(&mut self, op: Op, value: Value, number: i128) -> Option<Simpler> {
        let ty = self.builder.type_of(value);
        let number = self.builder.number(ty, number);
        self.becomes(op, &[value, number])
    }

    /// The operation that makes `value`, if its second operand is a number.
    pub fn with_number(&self, value: Value) -> Option<(Op, Value, i128)> {
        let (op, &[left, right]) = self.builder.operation(value)? else {
            return None;
        };
        Some((op, left, self.builder.as_number(right)?))
    }

    /// The operation that makes `value`, if it has one operand.
    pub fn unary(&self, value: Value) -> Option<(Op, Value)> {
        let (op, &[operand]) = self.builder.operation(value)? else {
            return None;
        };
        Some((op, operand))
    }

    pub fn cannot_wrap(&self, value: Value) -> bool {
        self.builder
            .defining_inst(value)
            .is_some_and(|inst| self.builder[inst].no_signed_wrap)
    }
}

/// Simplifies or replaces `inst`, and says whether it did.
pub(super) fn fold_instruction(
    function: &mut Function,
    inst: Inst,
    cx: &PassContext<Options>,
) -> bool {
    let (Some(result), false) = (function[inst].result, function[inst].is_strict) else {
        return false;
    };
    let ty = function.type_of(result);
    for rewrites in 0..MAX_REWRITES {
        let value = match simplify(function, inst, ty, cx) {
            None => return rewrites > 0,
            Some(Simpler::Value(value)) => value,
            Some(Simpler::Number(number)) => function.number(ty, number),
            Some(Simpler::Operation(op, args)) => {
                // Exchanging operands keeps the promise about overflow; other rewrites may not.
                let old = &function[inst];
                let keeps_promise =
                    old.no_signed_wrap && keeps_no_wrap(function, (old.op, &old.args), (op, &args));
                function.rewrite(inst, op, &args);
                function.instruction_mut(inst).no_signed_wrap = keeps_promise;
                continue;
            }
        };
        function.replace(inst, value);
        break;
    }
    true
}

fn keeps_no_wrap(
    function: &Function,
    (old, old_args): (Op, &[Value]),
    (new, args): (Op, &[Value]),
) -> bool {
    let is_negatable = |value| {
        function
            .as_number(value)
            .is_some_and(|number| function.type_of(value).wrap(number.wrapping_neg()) != number)
    };
    match (old, new) {
        (Op::Sub, Op::Add) => old_args[0] == args[0] && is_negatable(old_args[1]),
        // Two steps that stay in range add up to one that does, if their sum is itself a number.
        (Op::Add, Op::Add)
            if let Some(inner) = function.defining_inst(old_args[0])
                && function[inner].args.first() == Some(&args[0]) =>
        {
            let number = |value| function.as_number(value);
            let sum = number(old_args[1])
                .zip(function[inner].args.last().and_then(|&last| number(last)))
                .and_then(|(a, b)| a.checked_add(b));
            function[inner].op == Op::Add
                && function[inner].no_signed_wrap
                && sum.is_some()
                && sum == number(args[1])
        }
        _ => old == new && old_args.iter().eq(args.iter().rev()),
    }
}

fn simplify(
    function: &mut Function,
    inst: Inst,
    ty: Type,
    cx: &PassContext<Options>,
) -> Option<Simpler> {
    let instruction = &function[inst];
    let (op, no_signed_wrap) = (instruction.op, instruction.no_signed_wrap);
    let (&left, &right) = (instruction.args.first()?, instruction.args.last()?);
    match op.shape() {
        Shape::Copy => {
            let is_frozen = function.is_constant(left)
                || matches!(function.operation(left), Some((Op::Freeze, _)));
            return match op {
                Op::Copy => Some(Simpler::Value(left)),
                Op::Freeze if function.as_constant(left) == Some(Constant::Undefined) => {
                    Some(Simpler::Number(0))
                }
                Op::Freeze if is_frozen => Some(Simpler::Value(left)),
                _ => None,
            };
        }
        Shape::Access { .. } => return memory::load_of_constant(function, inst, cx.header),
        Shape::Call | Shape::Asm | Shape::VaArg | Shape::Pointers { .. } => return None,
        _ => {}
    }
    // An unset `char` must still be in range, and zero is in every range.
    if let Some(index) = instruction
        .args
        .iter()
        .position(|&arg| function.as_constant(arg) == Some(Constant::Undefined))
    {
        let mut args = SmallVec::from_slice(&instruction.args);
        args[index] = function.number(function.type_of(args[index]), 0);
        return Some(Simpler::Operation(op, args));
    }
    if function.is_constant(left) {
        let numbers: Option<SmallVec<[i128; 3]>> = instruction
            .args
            .iter()
            .map(|&arg| function.as_number(arg))
            .collect();
        if let Some(number) =
            numbers.and_then(|numbers| fold_constants(op, function.type_of(right), ty, &numbers))
        {
            return Some(Simpler::Number(number));
        }
    }
    if let [condition, if_true, if_false] = instruction.args[..] {
        return match (op, function.as_number(condition)) {
            (Op::Select, Some(0)) => Some(Simpler::Value(if_false)),
            (Op::Select, known) if known.is_some() || if_true == if_false => {
                Some(Simpler::Value(if_true))
            }
            _ => None,
        };
    }
    // Numbers go on the right, so that each rule has only one form to match.
    if function.as_number(left).is_some()
        && function.as_number(right).is_none()
        && let Some(swapped) = op.swapped()
    {
        return Some(Simpler::Operation(swapped, [right, left][..].into()));
    }
    let subject = &mut Subject {
        builder: function.before(inst),
        op,
        ty,
        left,
        right,
        no_signed_wrap,
        costs: cx.costs,
    };
    match op.shape() {
        _ if op == Op::PtrAdd => addresses::simplify(subject),
        Shape::Int(1) | Shape::Convert => conversions::simplify(subject),
        Shape::Int(_) => algebra::integer(subject),
        Shape::Float(_) => algebra::float(subject),
        Shape::IntCompare => comparisons::simplify(subject, cx.header),
        _ => None,
    }
}
