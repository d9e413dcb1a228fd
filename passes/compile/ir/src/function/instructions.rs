//! The lists of instructions in a function's blocks.

use cranelift_entity::packed_option::PackedOption;

use super::{Block, Function, Inst, InstData, Source, Value, map_values};
use crate::analysis::User;
use crate::{Instruction, Op};

/// Instructions.
impl Function {
    /// One more than the largest index of an instruction, for sizing side tables.
    pub fn inst_bound(&self) -> usize {
        self.insts.len()
    }

    /// The instructions of `block`, in order.
    pub fn insts(&self, block: Block) -> impl Iterator<Item = Inst> + '_ {
        std::iter::successors(self.first(block), |&inst| self.next(inst))
    }

    /// The instructions of every block, in layout order. Collect them to edit on the way.
    pub fn all_insts(&self) -> impl Iterator<Item = Inst> + '_ {
        self.order.iter().flat_map(|&block| self.insts(block))
    }

    /// The first instruction of `block`.
    pub fn first(&self, block: Block) -> Option<Inst> {
        self.blocks[block].first.expand()
    }

    /// The last instruction of `block` before its terminator.
    pub fn last(&self, block: Block) -> Option<Inst> {
        self.blocks[block].last.expand()
    }

    /// The instruction after `inst` in its block.
    pub fn next(&self, inst: Inst) -> Option<Inst> {
        self.insts[inst].next.expand()
    }

    /// The instruction before `inst` in its block.
    pub fn previous(&self, inst: Inst) -> Option<Inst> {
        self.insts[inst].previous.expand()
    }

    /// Whether `inst` has been removed.
    pub fn is_removed(&self, inst: Inst) -> bool {
        self.insts[inst].block.is_none()
    }

    /// The block that holds `inst`.
    pub fn block_of(&self, inst: Inst) -> Block {
        self.insts[inst].block.expect("the instruction was removed")
    }

    /// Adds `instruction` to `block`, before `before` or else at the end. Unless its result is a
    /// variable, the instruction becomes that value's definition.
    pub fn insert(&mut self, instruction: Instruction, block: Block, before: Option<Inst>) -> Inst {
        if let Some(result) = instruction
            .result
            .filter(|&result| !self.is_variable(result))
        {
            self.values[result].source = Source::Result(self.insts.next_key());
        }
        let inst = self.insts.push(InstData {
            instruction,
            block: None.into(),
            previous: None.into(),
            next: None.into(),
        });
        self.link(inst, block, before);
        self.journal.note(User::Inst(inst));
        inst
    }

    /// Takes `inst` out of its block. Its result must have no uses left when the pass ends.
    pub fn remove(&mut self, inst: Inst) {
        if self.bindings.is_some() {
            self.note_removal(inst);
        }
        self.unlink(inst);
    }

    fn unlink(&mut self, inst: Inst) {
        self.revision += 1;
        let block = self.block_of(inst);
        let InstData { previous, next, .. } = self.insts[inst];
        *self.link_after(block, previous.expand()) = next;
        *self.link_before(block, next.expand()) = previous;
        self.insts[inst].block = None.into();
    }

    /// Moves `inst` into `block`, before `before` or else at the end.
    pub fn move_to(&mut self, inst: Inst, block: Block, before: Option<Inst>) {
        self.unlink(inst);
        self.link(inst, block, before);
    }

    /// Makes `inst` compute its result as `op` of `args`. It loses its flags and its detail.
    pub fn rewrite(&mut self, inst: Inst, op: Op, args: &[Value]) {
        let instruction = self.instruction_mut(inst);
        *instruction = Instruction {
            result: instruction.result,
            origin: instruction.origin,
            ..Instruction::new(op, args)
        };
    }

    /// Removes `inst`, and makes all that used its result use `value`.
    pub fn replace(&mut self, inst: Inst, value: Value) {
        if let Some(result) = self[inst].result {
            self.replace_uses(result, value);
        }
        self.remove(inst);
    }

    /// The instruction, for changing anything but its result.
    pub fn instruction_mut(&mut self, inst: Inst) -> &mut Instruction {
        self.revision += 1;
        self.journal.note(User::Inst(inst));
        &mut self.insts[inst].instruction
    }

    /// Makes `inst` define or assign `result` instead of what it did.
    pub fn set_result(&mut self, inst: Inst, result: Value) {
        self.instruction_mut(inst).result = Some(result);
        if !self.is_variable(result) {
            self.values[result].source = Source::Result(inst);
        }
    }

    /// Replaces each operand of `inst` with what `map` gives for it.
    pub fn map_args(&mut self, inst: Inst, map: impl FnMut(Value) -> Value) {
        if map_values(self.insts[inst].instruction.args.iter_mut(), map) {
            self.revision += 1;
            self.journal.note(User::Inst(inst));
        }
    }

    fn link(&mut self, inst: Inst, block: Block, next: Option<Inst>) {
        self.revision += 1;
        let previous = std::mem::replace(self.link_before(block, next), inst.into());
        *self.link_after(block, previous.expand()) = inst.into();
        let data = &mut self.insts[inst];
        (data.block, data.previous, data.next) = (block.into(), previous, next.into());
    }

    fn link_after(&mut self, block: Block, inst: Option<Inst>) -> &mut PackedOption<Inst> {
        match inst {
            Some(inst) => &mut self.insts[inst].next,
            None => &mut self.blocks[block].first,
        }
    }

    fn link_before(&mut self, block: Block, inst: Option<Inst>) -> &mut PackedOption<Inst> {
        match inst {
            Some(inst) => &mut self.insts[inst].previous,
            None => &mut self.blocks[block].last,
        }
    }
}
