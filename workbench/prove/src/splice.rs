//! Inlines one call. It shares no code with the inliner, whose faults it would otherwise repeat.

use callpipe_ir::{
    Block, Constant, Edge, Exit, Function, Inst, Instruction, Op, Parameter, StackSlot, Terminator,
    Value,
};
use rustc_hash::FxHashMap;

/// Puts a copy of `body` in the place of `call`, and returns the copies of its instructions.
pub fn splice(function: &mut Function, call: Inst, body: &Function) -> Vec<Inst> {
    let (block, origin, is_strict) = (
        function.block_of(call),
        function[call].origin,
        function[call].is_strict,
    );
    let (args, rest) = (function[call].args.clone(), function.split_after(call));
    function.place_block(rest);
    let blocks: FxHashMap<Block, Block> = body
        .blocks()
        .iter()
        .map(|&old| (old, function.add_block()))
        .collect();
    let (mut values, mut slots) = (FxHashMap::<Value, Value>::default(), FxHashMap::default());
    let mut locals = Vec::new();

    let mut passed = args[1..=body.signature().parameters.len()].to_vec();
    for ((arg, parameter), &value) in passed
        .iter_mut()
        .zip(&body.signature().parameters)
        .zip(body.parameters(body.entry()))
    {
        if let Parameter::Aggregate(layout) = parameter {
            let slot = function.add_slot(StackSlot {
                size: layout.size,
                align: layout.align,
                name: body.name_of(value),
                origin: body.origin,
            });
            let copy = function.slot_address(slot);
            function
                .before(call)
                .copy_memory(copy, *arg, layout.size, 1);
            locals.push(slot);
            *arg = copy;
        }
    }
    function.set_terminator(
        block,
        Terminator::jump(Edge::new(blocks[&body.entry()], passed.clone())).at(origin),
    );
    for &old in body.blocks() {
        for &parameter in body.parameters(old) {
            values.insert(
                parameter,
                function.add_parameter(blocks[&old], body.type_of(parameter)),
            );
        }
    }
    // A callback is called by its name, as it is in a pass's copy of the body.
    for (&parameter, &arg) in body.parameters(body.entry()).iter().zip(&passed) {
        if let Some(Constant::Symbol(..)) = function.as_constant(arg) {
            values.insert(parameter, arg);
        }
    }
    let mut copy_of = |function: &mut Function, value: Value| {
        let ty = body.type_of(value);
        let copy = *values
            .entry(value)
            .or_insert_with(|| match body.as_constant(value) {
                Some(Constant::Slot(slot, offset)) => {
                    let slot = *slots
                        .entry(slot)
                        .or_insert_with(|| function.add_slot(body[slot]));
                    function.constant(ty, Constant::Slot(slot, offset))
                }
                Some(constant) => function.constant(ty, constant),
                None if body.is_variable(value) => function.add_variable(ty, None),
                None => function.add_result(ty),
            });
        function.set_name(copy, body.name_of(value));
        copy
    };
    let (result, mut copies) = (
        body.signature()
            .result
            .map(|ty| function.add_parameter(rest, ty)),
        Vec::new(),
    );
    for &old in body.blocks() {
        for inst in body.insts(old) {
            let mut instruction = body[inst].clone();
            instruction.is_strict |= is_strict && instruction.op.sees_float_environment();
            for value in instruction.args.iter_mut().chain(&mut instruction.result) {
                *value = copy_of(function, *value);
            }
            copies.push(function.insert(instruction, blocks[&old], None));
        }
        let mut terminator = body.terminator(old).clone();
        terminator
            .uses_mut()
            .for_each(|value| *value = copy_of(function, *value));
        terminator
            .edges
            .iter_mut()
            .for_each(|edge| edge.block = blocks[&edge.block]);
        if terminator.exit == Exit::Return {
            let returned = body.signature().result.map(|ty| {
                terminator
                    .operand
                    .unwrap_or_else(|| function.constant(ty, Constant::Undefined))
            });
            terminator = Terminator::jump(Edge::new(rest, returned)).at(terminator.origin);
        }
        function.set_terminator(blocks[&old], terminator);
    }
    function.move_to(call, rest, function.first(rest));
    locals.extend(slots.into_values());
    locals.sort_unstable();
    for slot in locals {
        let address = function.slot_address(slot);
        function
            .before(call)
            .emit(Instruction::new(Op::Expire, &[address]));
    }
    match result.filter(|_| function[call].result.is_some()) {
        Some(result) => function.rewrite(call, Op::Copy, &[result]),
        None => function.remove(call),
    }
    copies
}
