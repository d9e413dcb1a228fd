//! The `tail-recursion` pass: turns a function's last call of itself into a loop.
//!
//! If the result is first added to or multiplied by something, that something is gathered in an
//! accumulator instead, which wrapping integer arithmetic allows.
//!
//! ```text
//!   return n < 2 ? 1 : n * f(n - 1);      =>     for (a = 1; n >= 2; n--) a *= n; return a;
//! ```

use callpipe_analysis::{PassContext, ssa_pass};
use callpipe_ir::{
    Block, Constant, Edge, Effect, Exit, Function, Header, Inst, Instruction, Op, Parameter,
    Terminator, Value,
};

ssa_pass!(
    "tail-recursion",
    "Tail recursion elimination: turns a function's last call of itself into a loop",
    run
);

struct TailCall {
    call: Inst,
    /// The instruction that combines the result with another value.
    combine: Option<Inst>,
}

fn run(function: &mut Function, cx: &PassContext) {
    let mut calls: Vec<_> = function
        .blocks()
        .iter()
        .filter_map(|&block| tail_call(function, block))
        .collect();
    if calls.is_empty()
        || !cx.header.symbols[&function.name].is_definitive()
        || !can_reuse_frame(function, cx.header)
    {
        return;
    }
    let op_of = |call: &TailCall| call.combine.map(|inst| function[inst].op);
    let op = calls.iter().find_map(op_of);
    calls.retain(|call| op_of(call).is_none() || op_of(call) == op);

    // Beside calls of other functions, the loop's constants and frame would be set up even where it
    // ends at once. `tail-call` does better there.
    let calls_another =
        |inst: Inst| function[inst].op == Op::Call && function.callee(inst) != Some(function.name);
    if op.is_none() && function.all_insts().any(calls_another) {
        return;
    }
    let (top, accumulator) = add_loop_header(function, op);
    for TailCall { call, combine } in calls {
        let (block, origin) = (function.block_of(call), function[call].origin);
        cx.changed(origin, "calls", || "this call is now a jump".into());
        let mut args = function[call].args[1..].to_vec();
        args.extend(accumulator.map(|accumulator| match combine {
            Some(inst) => {
                let other = function[inst]
                    .args
                    .iter()
                    .copied()
                    .find(|&arg| Some(arg) != function[call].result)
                    .unwrap_or(accumulator);
                function.rewrite(inst, function[inst].op, &[accumulator, other]);
                function[inst].result.unwrap_or(accumulator)
            }
            None => accumulator,
        }));
        function.remove(call);
        function.set_terminator(block, Terminator::jump(Edge::new(top, args)).at(origin));
    }
    for block in function.blocks().to_vec() {
        let terminator = function.terminator(block);
        if let (Exit::Return, Some(value), Some(op), Some(accumulator)) =
            (&terminator.exit, terminator.operand, op, accumulator)
        {
            let total = function.at_end(block).binary(op, accumulator, value);
            function.set_operand(block, total);
        }
    }
    function.remove_unreachable_blocks();
}

/// Each call has its own slots, and may have passed their addresses on.
fn can_reuse_frame(function: &Function, header: &Header) -> bool {
    let uses_slots = function.constants().any(|(value, constant)| {
        matches!(constant, Constant::Slot(..)) && !function.users(value).is_empty()
    });
    let signature = function.signature();
    !uses_slots
        && signature.fixed.is_none()
        && signature
            .parameters
            .iter()
            .all(|parameter| matches!(parameter, Parameter::Scalar(_)))
        && function.needs_own_frame(header).is_none()
}

fn tail_call(function: &Function, block: Block) -> Option<TailCall> {
    let returned = returned_after(function, block)?;
    let backwards = std::iter::successors(function.last(block), |&inst| function.previous(inst));
    let call = backwards
        .take(8)
        .find(|&inst| function[inst].effect() != Effect::Pure)?;
    if function.callee(call) != Some(function.name)
        || function[call].signature() != Some(function.signature())
    {
        return None;
    }
    let result = function[call].result;
    let later = || std::iter::successors(function.next(call), |&inst| function.next(inst));
    let uses_of = |value: Option<Value>| {
        later()
            .flat_map(|inst| &function[inst].args)
            .filter(|&&arg| Some(arg) == value)
            .count()
    };
    let combine = if returned == result {
        None
    } else {
        let (Op::Add | Op::Mul, &[a, b]) = function.operation(returned?)? else {
            return None;
        };
        if ![Some(a), Some(b)].contains(&result) || uses_of(returned) > 0 {
            return None;
        }
        function.defining_inst(returned?)
    };
    (uses_of(result) == usize::from(combine.is_some())).then_some(TailCall { call, combine })
}

/// What the function returns, if it does so right after `block`.
fn returned_after(function: &Function, block: Block) -> Option<Option<Value>> {
    let terminator = function.terminator(block);
    let Some(edge) = terminator
        .edges
        .first()
        .filter(|edge| terminator.exit == Exit::Jump && function.first(edge.block).is_none())
    else {
        return (terminator.exit == Exit::Return).then_some(terminator.operand);
    };
    let last = function.terminator(edge.block);
    let passed = |value| {
        function
            .parameter_position(edge.block, value)
            .map_or(value, |position| edge.args[position])
    };
    (last.exit == Exit::Return).then(|| last.operand.map(passed))
}

/// Moves the entry's code to a new block with the same parameters, and with an accumulator for `op`.
fn add_loop_header(function: &mut Function, op: Option<Op>) -> (Block, Option<Value>) {
    let (entry, top) = (function.entry(), function.reserve_block());
    // C lets no recursion be assumed to end.
    function.insert(
        Instruction {
            origin: function.origin,
            ..Instruction::new(Op::Endless, &[])
        },
        top,
        None,
    );
    while let Some(inst) = function.first(entry) {
        function.move_to(inst, top, None);
    }
    let terminator = function.set_terminator(entry, Terminator::unreachable());
    function.set_terminator(top, terminator);
    function.set_blocks([&[entry, top], &function.blocks()[1..]].concat());

    let mut edge = Edge::new(top, function.parameters(entry).to_vec());
    for &old in &edge.args {
        let new = function.add_parameter(top, function.type_of(old));
        function.set_name(new, function.name_of(old));
        function.replace_uses(old, new);
    }
    let accumulator = op.zip(function.signature().result).map(|(op, ty)| {
        edge.args.push(function.number(ty, op == Op::Mul));
        function.add_parameter(top, ty)
    });
    function.set_terminator(entry, Terminator::jump(edge).at(function.origin));
    (top, accumulator)
}
