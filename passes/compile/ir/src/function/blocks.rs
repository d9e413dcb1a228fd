//! A function's blocks, with their parameters and terminators.

use smallvec::SmallVec;

use super::{Block, BlockData, Function, Inst, Source, Value, ValueData, map_values};
use crate::analysis::User;
use crate::{Edge, Terminator, Type};

/// Blocks.
impl Function {
    /// The block where the function starts. No edge leads to it.
    pub fn entry(&self) -> Block {
        self.order[0]
    }

    /// The blocks, in the order in which they are laid out.
    pub fn blocks(&self) -> &[Block] {
        &self.order
    }

    /// One more than the largest index of a block, for sizing side tables.
    pub fn block_bound(&self) -> usize {
        self.blocks.len()
    }

    /// Adds an empty block that ends in `unreachable`, at the end of the layout.
    pub fn add_block(&mut self) -> Block {
        let block = self.reserve_block();
        self.place_block(block);
        block
    }

    /// Makes a block that edges can name before [`Function::place_block`] gives it a place.
    pub fn reserve_block(&mut self) -> Block {
        let (parameters, terminator) = (SmallVec::new(), Terminator::unreachable());
        self.blocks.push(BlockData {
            parameters,
            first: None.into(),
            last: None.into(),
            terminator,
        })
    }

    /// Puts a reserved block at the end of the layout.
    pub fn place_block(&mut self, block: Block) {
        self.edit_control_flow();
        self.order.push(block);
    }

    /// Sets the layout, which must start with the entry. Blocks that it leaves out are gone.
    pub fn set_blocks(&mut self, order: Vec<Block>) {
        if order != self.order {
            assert_eq!(order[0], self.entry(), "the entry block stays first");
            self.edit_control_flow();
            self.dropped.extend(self.order.iter().copied());
            for &block in &order {
                self.dropped.remove(block);
            }
            self.order = order;
        }
    }

    /// Whether `block` has been left out of the layout, with all that it held.
    pub fn is_dropped(&self, block: Block) -> bool {
        self.dropped.contains(block)
    }

    /// The parameters of `block`.
    pub fn parameters(&self, block: Block) -> &[Value] {
        &self.blocks[block].parameters
    }

    /// The parameters of `block`, and then the results of its instructions.
    pub fn values_defined_in(&self, block: Block) -> impl Iterator<Item = Value> + '_ {
        let results = self.insts(block).filter_map(|inst| self[inst].result);
        self.parameters(block).iter().copied().chain(results)
    }

    /// Adds a parameter to `block`. Each edge into it needs an argument to match.
    pub fn add_parameter(&mut self, block: Block, ty: Type) -> Value {
        let value = self.values.push(ValueData {
            ty,
            source: Source::Variable,
            name: None,
        });
        self.attach_parameter(block, value);
        value
    }

    /// Makes an existing value, whose old definition is gone, the last parameter of `block`.
    pub fn attach_parameter(&mut self, block: Block, value: Value) {
        self.revision += 1;
        self.values[value].source = Source::Parameter(block, self.parameters(block).len() as u32);
        self.blocks[block].parameters.push(value);
    }

    /// Removes the parameters of `block` that fail `keep`, and their arguments on every edge from
    /// a reachable block.
    pub fn retain_parameters(&mut self, block: Block, mut keep: impl FnMut(Value) -> bool) {
        let kept: SmallVec<[bool; 16]> = self
            .parameters(block)
            .iter()
            .map(|&value| keep(value))
            .collect();
        if kept.iter().all(|&kept| kept) {
            return;
        }
        let prune = |values: &mut SmallVec<[Value; 4]>| {
            let mut kept = kept.iter();
            values.retain(|_| kept.next() == Some(&true));
        };
        let mut parameters = std::mem::take(&mut self.blocks[block].parameters);
        prune(&mut parameters);
        self.revision += 1;
        for parameter in parameters {
            self.attach_parameter(block, parameter);
        }
        for &(from, edge) in self.control_flow().predecessors(block) {
            prune(&mut self.blocks[from].terminator.edges[edge as usize].args);
        }
    }

    /// The position of `value` among the parameters of `block`, if it is one.
    #[inline]
    pub fn parameter_position(&self, block: Block, value: Value) -> Option<usize> {
        let Source::Parameter(_, position) = self.values[value].source else {
            return None;
        };
        Some(position as usize)
            .filter(|&position| self.parameters(block).get(position) == Some(&value))
    }

    /// How `block` ends.
    pub fn terminator(&self, block: Block) -> &Terminator {
        &self.blocks[block].terminator
    }

    /// How `block` ends, for changing where it goes.
    pub fn terminator_mut(&mut self, block: Block) -> &mut Terminator {
        self.edit_control_flow();
        self.journal.note(User::Terminator(block));
        &mut self.blocks[block].terminator
    }

    /// Replaces the terminator of `block`, and returns the old one.
    pub fn set_terminator(&mut self, block: Block, terminator: Terminator) -> Terminator {
        std::mem::replace(self.terminator_mut(block), terminator)
    }

    /// The arguments of one edge of `block`, for changing them.
    pub fn edge_args_mut(&mut self, block: Block, edge: usize) -> &mut SmallVec<[Value; 4]> {
        self.revision += 1;
        self.journal.note(User::Terminator(block));
        &mut self.blocks[block].terminator.edges[edge].args
    }

    /// Replaces each value that the terminator of `block` uses with what `map` gives for it.
    pub fn map_terminator_uses(&mut self, block: Block, map: impl FnMut(Value) -> Value) {
        if map_values(self.blocks[block].terminator.uses_mut(), map) {
            self.revision += 1;
            self.journal.note(User::Terminator(block));
        }
    }

    /// Makes the terminator of `block` test or return `value`.
    pub fn set_operand(&mut self, block: Block, value: Value) {
        self.revision += 1;
        self.journal.note(User::Terminator(block));
        self.blocks[block].terminator.operand = Some(value);
    }

    /// Sends one edge of `from` elsewhere, and returns the old edge. The weight stays.
    pub fn redirect(&mut self, from: Block, edge: usize, to: impl Into<Edge>) -> Edge {
        let edge = &mut self.terminator_mut(from).edges[edge];
        let weight = edge.weight;
        std::mem::replace(
            edge,
            Edge {
                weight,
                ..to.into()
            },
        )
    }

    /// Puts an empty block on one edge of `from`, at the end of the layout.
    pub fn split_edge(&mut self, from: Block, edge: usize) -> Block {
        let (between, origin) = (self.add_block(), self.terminator(from).origin);
        let onward = self.redirect(from, edge, between);
        self.set_terminator(between, Terminator::jump(onward).at(origin));
        between
    }

    /// Moves what follows `inst`, terminator included, to a new block that is not placed yet.
    pub fn split_after(&mut self, inst: Inst) -> Block {
        let (old, new) = (self.block_of(inst), self.reserve_block());
        while let Some(next) = self.next(inst) {
            self.move_to(next, new, None);
        }
        let terminator = self.set_terminator(old, Terminator::unreachable());
        self.set_terminator(new, terminator);
        new
    }
}
