//! The `fold` pass: computes what is known, and rewrites the rest into its simplest form.
//!
//! Blocks are visited in reverse postorder, so operands are folded before their users. Only the
//! edges that can still be taken count towards a block's parameters, so a constant condition
//! carries on through the code that it guards.
//!
//! ```text
//!   %1: i32 = add 2, 3
//!   %2: i32 = mul %x, %1      =>     %1: i32 = mul %x, 5
//!   %3: i32 = sub %2, 0              return %1
//!   return %3
//! ```

mod algebra;
mod comparisons;
mod conversions;
mod memory;

use callpipe_ir::{
    Block, Builder, Constant, Exit, Function, Header, Inst, Op, Shape, Substitution, Type, Value,
    evaluate,
};
use cranelift_entity::SecondaryMap;
use smallvec::SmallVec;

crate::simple_pass!(
    "fold",
    "Computes constants, and simplifies arithmetic and branches",
    run
);

/// An instruction settles in a few rewrites; this only guards against rules that undo each other.
const MAX_REWRITES: usize = 8;

/// What a rule makes of an instruction.
enum Simpler {
    /// Its result is this value, which exists already.
    Value(Value),
    /// Its result is this number.
    Number(i128),
    /// Another operation gives the same result.
    Operation(Op, SmallVec<[Value; 3]>),
}

/// The instruction that rules look at. They may add others before it.
struct Subject<'a> {
    builder: Builder<'a>,
    op: Op,
    /// The type of the result.
    ty: Type,
    left: Value,
    /// The same as `left` if there is one operand.
    right: Value,
    no_signed_wrap: bool,
}

impl Subject<'_> {
    fn becomes(&self, op: Op, args: &[Value]) -> Option<Simpler> {
        Some(Simpler::Operation(op, args.into()))
    }

    /// `op` on `value` and a number.
    fn becomes_with(&mut self, op: Op, value: Value, number: i128) -> Option<Simpler> {
        let ty = self.builder.type_of(value);
        let number = self.builder.number(ty, number);
        self.becomes(op, &[value, number])
    }

    /// The operation that makes `value`, if its second operand is a number.
    fn with_number(&self, value: Value) -> Option<(Op, Value, i128)> {
        let (op, &[left, right]) = self.builder.operation(value)? else {
            return None;
        };
        Some((op, left, self.builder.as_number(right)?))
    }

    /// The operation that makes `value`, if it has one operand.
    fn unary(&self, value: Value) -> Option<(Op, Value)> {
        let (op, &[operand]) = self.builder.operation(value)? else {
            return None;
        };
        Some((op, operand))
    }

    fn cannot_wrap(&self, value: Value) -> bool {
        self.builder
            .defining_inst(value)
            .is_some_and(|inst| self.builder[inst].no_signed_wrap)
    }
}

fn run(function: &mut Function, header: &Header) {
    let flow = function.control_flow();
    let mut substitution = Substitution::default();
    let mut is_reached = SecondaryMap::<Block, bool>::new();
    let mut decided = SecondaryMap::<Block, Option<usize>>::new();
    let mut replaced_parameters = Vec::new();
    for (position, &block) in flow.reverse_postorder().iter().enumerate() {
        // Nothing is known yet of an edge from further on.
        let can_be_taken = |&&(from, edge): &&(Block, u32)| {
            flow.position(from) >= position
                || is_reached[from] && decided[from].is_none_or(|taken| taken == edge as usize)
        };
        let edges: SmallVec<[_; 8]> = flow
            .predecessors(block)
            .iter()
            .filter(can_be_taken)
            .copied()
            .collect();
        if position > 0 && edges.is_empty() {
            continue;
        }
        is_reached[block] = true;
        if position > 0 && fold_parameters(function, block, &edges, &mut substitution) {
            replaced_parameters.push(block);
        }
        let mut cursor = function.first(block);
        while let Some(inst) = cursor {
            cursor = function.next(inst);
            function.map_args(inst, |arg| substitution.get(arg));
            if let (Some(value), Some(result)) = (
                fold_instruction(function, inst, header),
                function[inst].result,
            ) {
                substitution.replace(result, value);
                function.remove(inst);
            }
        }
        function.map_terminator_uses(block, |used| substitution.get(used));
        let terminator = function.terminator(block);
        decided[block] = terminator
            .operand
            .and_then(|operand| terminator.edge_taken(function.as_number(operand)?));
    }

    for block in replaced_parameters {
        function.retain_parameters(block, |parameter| substitution.get(parameter) == parameter);
    }
    substitution.apply(function);
    for &block in flow
        .reverse_postorder()
        .iter()
        .filter(|&&block| is_reached[block])
    {
        fold_terminator(function, block, decided[block]);
    }
    function.remove_unreachable_blocks();
}

/// Replaces each parameter that gets the same value along all `edges`, and says whether any did.
fn fold_parameters(
    function: &Function,
    block: Block,
    edges: &[(Block, u32)],
    substitution: &mut Substitution,
) -> bool {
    let mut replaces_any = false;
    for (position, &parameter) in function.parameters(block).iter().enumerate() {
        let args = edges.iter().map(|&(from, edge)| {
            substitution.get(function.terminator(from).edges[edge as usize].args[position])
        });
        let mut others = args.filter(|&arg| arg != parameter);
        let Some(first) = others
            .next()
            .filter(|&first| others.all(|other| other == first))
        else {
            continue;
        };
        // If only back edges are left, the value is defined further on, and the loop is dead.
        let flow = function.control_flow();
        if edges
            .iter()
            .any(|&(from, _)| flow.position(from) < flow.position(block))
        {
            substitution.replace(parameter, first);
            replaces_any = true;
        }
    }
    replaces_any
}

/// Simplifies `inst` in place, and returns the value that can replace it altogether, if any.
fn fold_instruction(function: &mut Function, inst: Inst, header: &Header) -> Option<Value> {
    let ty = function.type_of(function[inst].result?);
    for _ in 0..MAX_REWRITES {
        match simplify(function, inst, ty, header)? {
            Simpler::Value(value) => return Some(value),
            Simpler::Number(number) => return Some(function.number(ty, number)),
            Simpler::Operation(op, args) => {
                // Exchanging operands keeps the promise about overflow; other rewrites may not.
                let old = &function[inst];
                let keeps_promise =
                    old.no_signed_wrap && keeps_no_wrap(function, (old.op, &old.args), (op, &args));
                function.rewrite(inst, op, &args);
                function.instruction_mut(inst).no_signed_wrap = keeps_promise;
            }
        }
    }
    None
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

/// Whether `result` is a NaN from arithmetic, whose sign and payload each processor chooses for
/// itself. Folding it would make a program print `nan` where unoptimised it prints `-nan`.
fn is_chosen_nan(op: Op, ty: Type, result: i128) -> bool {
    ty.is_float()
        && !matches!(
            op,
            Op::FNeg | Op::FAbs | Op::FCopySign | Op::Bitcast | Op::Select
        )
        && evaluate(Op::FUnordered, ty, Type::I32, &[result, result]) == Some(1)
}

fn simplify(function: &mut Function, inst: Inst, ty: Type, header: &Header) -> Option<Simpler> {
    let instruction = &function[inst];
    let (op, no_signed_wrap) = (instruction.op, instruction.no_signed_wrap);
    let (&left, &right) = (instruction.args.first()?, instruction.args.last()?);
    match op.shape() {
        Shape::Copy => return Some(Simpler::Value(left)),
        Shape::Access { .. } => return memory::load_of_constant(function, inst, header),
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
            numbers.and_then(|numbers| evaluate(op, function.type_of(right), ty, &numbers))
            && !is_chosen_nan(op, ty, number)
        {
            return Some(Simpler::Number(number));
        }
    }
    if let [condition, if_true, if_false] = instruction.args[..] {
        let known = function
            .as_number(condition)
            .map(|number| if number != 0 { if_true } else { if_false });
        return known
            .or((if_true == if_false).then_some(if_true))
            .filter(|_| op == Op::Select)
            .map(Simpler::Value);
    }
    // Numbers go on the right, so that each rule has only one form to match.
    if let Some(swapped) = op
        .swapped()
        .filter(|_| function.as_number(left).is_some() && function.as_number(right).is_none())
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
    };
    match op.shape() {
        Shape::Int(1) | Shape::Convert => conversions::simplify(subject),
        Shape::Int(_) => algebra::integer(subject),
        Shape::Float(_) => algebra::float(subject),
        Shape::IntCompare => comparisons::simplify(subject, header),
        _ => None,
    }
}

fn fold_terminator(function: &mut Function, block: Block, decided: Option<usize>) {
    let terminator = function.terminator(block);
    if let Some(taken) = decided {
        return function.terminator_mut(block).always_take(taken);
    }
    // A branch tests for zero by itself.
    let (Exit::Branch { .. }, Some(condition)) = (&terminator.exit, terminator.operand) else {
        return;
    };
    let (tested, is_inverted) = match function.operation(condition) {
        Some((op @ (Op::Eq | Op::Ne), &[tested, zero]))
            if function.as_constant(zero) == Some(Constant::Number(0)) =>
        {
            (tested, op == Op::Eq)
        }
        Some((Op::SExt | Op::ZExt, &[tested])) => (tested, false),
        _ => return,
    };
    let terminator = function.terminator_mut(block);
    terminator.operand = Some(tested);
    if let (true, Exit::Branch { likely }) = (is_inverted, &mut terminator.exit) {
        *likely = likely.map(|likely| !likely);
        terminator.edges.swap(0, 1);
    }
}
