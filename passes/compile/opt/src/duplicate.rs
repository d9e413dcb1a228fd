//! Gives an edge a private copy of the block that it leads to.
//!
//! A value that the block defines then has two definitions. So first each one that is used
//! elsewhere is also assigned to a variable, and the uses elsewhere read that. SSA construction
//! sorts out the rest.

use callpipe_ir::{Block, Definition, Exit, Function, Op, Value};
use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

/// How many instructions copying `block` adds, if it is at most `limit` and may be copied.
pub fn cost_within(function: &Function, block: Block, limit: usize) -> Option<usize> {
    let mut cost = 0;
    for instruction in function.insts(block).map(|inst| &function[inst]) {
        cost += match instruction.op {
            // Its text may define a label.
            Op::Asm => return None,
            Op::Call => 1 + instruction.args.len(),
            Op::SExt | Op::Expire => 0,
            op => usize::from(!op.is_comparison()),
        };
        if cost > limit {
            return None;
        }
    }
    Some(cost).filter(|_| !matches!(function.terminator(block).exit, Exit::IndirectJump(_)))
}

/// A function in which some blocks are ready to be copied. It is not in SSA form until `finish`.
pub struct Copier<'a> {
    pub function: &'a mut Function,
    /// The copies that go after each block in the layout.
    followers: SecondaryMap<Block, Vec<Block>>,
}

impl<'a> Copier<'a> {
    pub fn new(function: &'a mut Function, originals: impl IntoIterator<Item = Block>) -> Self {
        let mut is_original = SecondaryMap::<Block, bool>::new();
        originals
            .into_iter()
            .for_each(|block| is_original[block] = true);
        let mut variables = SecondaryMap::<Value, Option<Value>>::new();
        let mut through_variable = |function: &mut Function, value: Value, user: Block| {
            let home = match function.definition(value) {
                Definition::Result(inst) => function.block_of(inst),
                Definition::Parameter(block) => block,
                Definition::Variable | Definition::Constant(_) => return None,
            };
            (is_original[home] && home != user).then(|| {
                *variables[value].get_or_insert_with(|| {
                    let variable =
                        function.add_variable(function.type_of(value), function.name_of(value));
                    function.at_end(home).assign(variable, value);
                    variable
                })
            })
        };
        let mut uses = Vec::new();
        for index in 0..function.blocks().len() {
            let block = function.blocks()[index];
            let mut cursor = function.first(block);
            while let Some(inst) = cursor {
                for position in 0..function[inst].args.len() {
                    if let Some(variable) =
                        through_variable(function, function[inst].args[position], block)
                    {
                        function.instruction_mut(inst).args[position] = variable;
                    }
                }
                cursor = function.next(inst);
            }
            uses.extend(function.terminator(block).uses());
            uses.iter_mut()
                .for_each(|used| *used = through_variable(function, *used, block).unwrap_or(*used));
            let mut replaced = uses.drain(..);
            function.map_terminator_uses(block, |old| replaced.next().unwrap_or(old));
        }
        Self {
            function,
            followers: SecondaryMap::new(),
        }
    }

    /// Copies `original`, one of the blocks given at the start, to follow `after` in the layout.
    pub fn copy(&mut self, original: Block, after: Block) -> Block {
        let function = &mut *self.function;
        let copy = function.reserve_block();
        let mut copies = FxHashMap::default();
        for parameter in function.parameters(original).to_vec() {
            copies.insert(
                parameter,
                function.add_parameter(copy, function.type_of(parameter)),
            );
        }
        for inst in function.insts(original).collect::<Vec<_>>() {
            let mut instruction = function[inst].clone();
            instruction
                .args
                .iter_mut()
                .for_each(|arg| *arg = *copies.get(arg).unwrap_or(arg));
            if let Some(result) = instruction
                .result
                .as_mut()
                .filter(|result| !function.is_variable(**result))
            {
                *result = *copies
                    .entry(*result)
                    .or_insert(function.add_result(function.type_of(*result)));
            }
            function.insert(instruction, copy, None);
        }
        let mut terminator = function.terminator(original).clone();
        terminator
            .uses_mut()
            .for_each(|used| *used = *copies.get(used).unwrap_or(used));
        function.set_terminator(copy, terminator);
        self.followers[after].push(copy);
        copy
    }

    pub fn finish(self) {
        let with_followers =
            |&block: &Block| std::iter::once(block).chain(self.followers[block].iter().copied());
        self.function.set_blocks(
            self.function
                .blocks()
                .iter()
                .flat_map(with_followers)
                .collect(),
        );
        self.function.remove_variables();
    }
}
