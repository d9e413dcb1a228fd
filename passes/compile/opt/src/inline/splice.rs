//! Copies the body of a callee into its caller.

use callpipe_core::{ExpansionWriter, Inlining, Origin};
use callpipe_ir::{
    Block, Constant, Edge, Exit, Function, Inst, Instruction, Op, Parameter, Slot, StackSlot,
    Terminator, Value,
};
use cranelift_entity::SecondaryMap;

/// Replaces each call, given in layout order, with the body beside it. With `origins`, the copies
/// remember their calls, for a debugger's backtraces.
pub fn inline_all(
    mut caller: Function,
    calls: &[(Inst, &Function)],
    mut origins: Option<ExpansionWriter>,
) -> Function {
    let mut followers = SecondaryMap::<Block, Vec<Vec<Block>>>::new();
    // Last first, so that splitting a block never moves the same instruction twice.
    for &(call, callee) in calls.iter().rev() {
        let block = caller.block_of(call);
        let (values, slots) = (
            SecondaryMap::with_capacity(callee.value_bound()),
            SecondaryMap::new(),
        );
        let inlining = Inlining {
            function: callee.name,
            call: caller[call].origin,
        };
        let mut copied = origins.as_mut().map(|origins| origins.inline(inlining));
        followers[block].push(
            Splice {
                caller: &mut caller,
                callee,
                origin_of_copy: &mut |origin| {
                    copied.as_mut().map_or(origin, |copied| copied(origin))
                },
                values,
                slots,
                blocks: SecondaryMap::new(),
            }
            .run(call),
        );
    }
    let with_followers = |&block: &Block| {
        std::iter::once(block).chain(followers[block].iter().rev().flatten().copied())
    };
    caller.set_blocks(caller.blocks().iter().flat_map(with_followers).collect());
    caller.remove_unreachable_blocks();
    caller
}

/// The tables say what stands in the caller for each thing of the callee.
struct Splice<'a> {
    caller: &'a mut Function,
    callee: &'a Function,
    origin_of_copy: &'a mut dyn FnMut(Origin) -> Origin,
    values: SecondaryMap<Value, Option<Value>>,
    slots: SecondaryMap<Slot, Option<Slot>>,
    blocks: SecondaryMap<Block, Option<Block>>,
}

impl Splice<'_> {
    /// Returns the new blocks in order, ending with the one for what followed the call.
    fn run(mut self, call: Inst) -> Vec<Block> {
        let (callee, before) = (self.callee, self.caller.block_of(call));
        let after = self.caller.split_after(call);
        self.pass_arguments(call);
        self.caller.remove(call);
        let Instruction { result, origin, .. } = self.caller[call];
        result
            .into_iter()
            .for_each(|result| self.caller.attach_parameter(after, result));
        let entry = self.block(callee.entry());
        self.caller
            .set_terminator(before, Terminator::jump(entry).at(origin));

        let mut order: Vec<_> = callee
            .blocks()
            .iter()
            .map(|&block| self.copy_block(block, after))
            .collect();
        let first = self.caller.first(after);
        for slot in self.slots.values().flatten() {
            let expire = Instruction {
                origin,
                ..Instruction::new(Op::Expire, &[self.caller.slot_address(*slot)])
            };
            self.caller.insert(expire, after, first);
        }
        order.push(after);
        order
    }

    fn pass_arguments(&mut self, call: Inst) {
        let callee = self.callee;
        for (index, (parameter, &value)) in callee
            .signature()
            .parameters
            .iter()
            .zip(callee.parameters(callee.entry()))
            .enumerate()
        {
            let mut arg = self.caller[call].args[1 + index];
            if let Parameter::Aggregate(layout) = parameter {
                let slot = StackSlot {
                    size: layout.size,
                    align: layout.align,
                    name: callee.name_of(value),
                    origin: callee.origin,
                };
                let slot = self.caller.add_slot(slot);
                let copy = self.caller.slot_address(slot);
                self.caller
                    .before(call)
                    .copy_memory(copy, arg, layout.size, 1);
                arg = copy;
            }
            self.values[value] = Some(arg);
        }
    }

    fn block(&mut self, block: Block) -> Block {
        *self.blocks[block].get_or_insert_with(|| self.caller.reserve_block())
    }

    fn value(&mut self, value: Value) -> Value {
        let (caller, callee) = (&mut *self.caller, self.callee);
        *self.values[value].get_or_insert_with(|| {
            match (callee.type_of(value), callee.as_constant(value)) {
                (ty, Some(Constant::Slot(slot, offset))) => {
                    let slot =
                        *self.slots[slot].get_or_insert_with(|| caller.add_slot(callee[slot]));
                    caller.constant(ty, Constant::Slot(slot, offset))
                }
                (ty, Some(constant)) => caller.constant(ty, constant),
                // Its definition is copied in its own turn, which may be later.
                (ty, None) => {
                    let copy = caller.add_result(ty);
                    caller.set_name(copy, callee.name_of(value));
                    copy
                }
            }
        })
    }

    fn copy_block(&mut self, block: Block, after: Block) -> Block {
        let (callee, copy) = (self.callee, self.block(block));
        for &parameter in callee
            .parameters(block)
            .iter()
            .filter(|_| block != callee.entry())
        {
            let parameter = self.value(parameter);
            self.caller.attach_parameter(copy, parameter);
        }
        for inst in callee.insts(block) {
            let mut instruction = callee[inst].clone();
            instruction.origin = (self.origin_of_copy)(instruction.origin);
            instruction
                .args
                .iter_mut()
                .chain(&mut instruction.result)
                .for_each(|value| *value = self.value(*value));
            self.caller.insert(instruction, copy, None);
        }
        let mut terminator = callee.terminator(block).clone();
        terminator.origin = (self.origin_of_copy)(terminator.origin);
        terminator
            .uses_mut()
            .for_each(|value| *value = self.value(*value));
        terminator
            .edges
            .iter_mut()
            .for_each(|edge| edge.block = self.block(edge.block));
        if terminator.exit == Exit::Return {
            terminator = Terminator::jump(Edge {
                block: after,
                args: terminator.operand.into_iter().collect(),
            })
            .at(terminator.origin);
        }
        self.caller.set_terminator(copy, terminator);
        copy
    }
}
