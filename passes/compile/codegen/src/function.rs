//! A function in machine IR: plain lists, which passes rebuild as they go.

use std::ops::{Index, IndexMut};

use callpipe_core::{Name, Origin};
use callpipe_ir::Block;
use callpipe_ir::analysis::Graph;
use cranelift_entity::{EntityRef, PrimaryMap, entity_impl};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::{
    Class, Frame, Home, Immediate, Instruction, Kind, Register, RegisterFile, RegisterSet,
};

/// An object in the frame: a variable, a temporary or a spilled register.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Slot(u32);
entity_impl!(Slot, "slot");

/// A way to another block. Only the edge of a [`Kind::Jump`] has arguments.
#[derive(Clone)]
pub struct Edge {
    /// Where it leads.
    pub block: Block,
    /// A virtual register for each of that block's parameters.
    pub args: SmallVec<[Register; 4]>,
    /// How likely it is to be taken, beside the other edges of its block.
    pub weight: f32,
    /// Whether a profile gave the weight, which is otherwise a guess.
    pub is_measured: bool,
}

/// The contents of a basic block.
#[derive(Clone, Default)]
pub struct BlockData {
    /// The virtual registers that incoming edges set. Register allocation removes them.
    pub parameters: SmallVec<[Register; 4]>,
    /// The instructions, of which just the last is a terminator.
    pub instructions: Vec<Instruction>,
    /// Where the terminator can go.
    pub successors: SmallVec<[Edge; 2]>,
}

impl BlockData {
    /// Replaces each register that it mentions with what `map` gives for it.
    pub fn replace_registers(&mut self, map: impl Fn(Register) -> Register) {
        let operands = self
            .instructions
            .iter_mut()
            .flat_map(|instruction| &mut instruction.operands);
        for operand in operands {
            operand.set_register(map(operand.register()));
        }
        for arg in self.successors.iter_mut().flat_map(|edge| &mut edge.args) {
            *arg = map(*arg);
        }
    }

    /// The last instruction.
    pub fn terminator(&self) -> &Instruction {
        self.instructions
            .last()
            .expect("every block has a terminator")
    }
}

/// What stands for `%N` in inline assembly.
#[derive(Clone)]
pub enum Replacement {
    /// The register of this operand of the instruction, for a value of this many bytes.
    Register(usize, u32),
    /// Memory: any operand that is its base, a displacement, and its size in bytes.
    Memory(Option<usize>, Immediate, u32),
    /// A number or a symbol.
    Constant(Immediate),
    /// The name of something that only the target knows.
    Text(String),
}

/// An `asm` statement, waiting for its registers.
#[derive(Clone)]
pub struct InlineAssembly {
    /// The text, with `%N` in it.
    pub template: String,
    /// What stands for each `%N`.
    pub replacements: Vec<Replacement>,
    /// Pairs of operands, output then input, where the output must start with the input's value.
    pub ties: Vec<(usize, usize)>,
    /// The registers that it overwrites besides its outputs.
    pub clobbers: RegisterSet,
}

impl InlineAssembly {
    /// The displacement of each operand in memory.
    pub fn displacements(&self) -> impl Iterator<Item = Immediate> {
        self.replacements.iter().filter_map(|it| match *it {
            Replacement::Memory(_, displacement, _) => Some(displacement),
            _ => None,
        })
    }

    /// The base and the displacement of each, for changing them.
    pub fn addresses_mut(&mut self) -> impl Iterator<Item = (&mut Option<usize>, &mut Immediate)> {
        self.replacements.iter_mut().filter_map(|it| match it {
            Replacement::Memory(base, displacement, _) => Some((base, displacement)),
            _ => None,
        })
    }
}

/// A function in target instructions.
#[derive(Clone)]
pub struct Function {
    /// The name of its symbol.
    pub name: Name,
    /// Where it is defined.
    pub origin: Origin,
    /// The blocks in layout order, the entry first. A body that is only for inlining has none.
    pub blocks: PrimaryMap<Block, BlockData>,
    /// The size and alignment of each slot, in bytes.
    pub slots: PrimaryMap<Slot, (u64, u32)>,
    /// The bytes that calls need at the bottom of the frame for their arguments.
    pub outgoing_bytes: u64,
    /// The bytes at the top of the frame where a variadic function saves its register arguments.
    pub variadic_bytes: u64,
    /// The slot that lies between all others and the saved registers, for a stack protector.
    pub guard: Option<Slot>,
    /// The most bytes that a register of each [`Class`] takes when it is spilled.
    pub spill_bytes: [u32; 2],
    /// Whether it needs a frame pointer, as when the stack pointer moves for `alloca`.
    pub has_frame_pointer: bool,
    /// How often the prologue runs for each call, if `shrink-wrap` has made it possible to delay it.
    pub late_prologue: Option<f32>,
    /// Whether every block counts as running once, so that fewer instructions always seem better.
    pub favours_size: bool,
    /// What a training run has measured, if there has been one.
    pub profile: Option<callpipe_ir::Profile>,
    /// Whether it calls `setjmp` or the like, so that no spill slot may be reused.
    pub calls_returns_twice: bool,
    /// The 64-bit constants that it loads from memory. A longer one takes several in a row.
    pub constants: Vec<u64>,
    /// The alignment of the first of those.
    pub constant_align: u32,
    /// The jump tables. An entry is an index into the successors of the block that ends in a
    /// [`Kind::Indirect`] with that table as its immediate.
    pub tables: Vec<Vec<u32>>,
    /// The labels whose address is taken. The first ones name the successors of the
    /// [`Kind::Indirect`] that has no table, in order.
    pub labels: Vec<Name>,
    /// Its `asm` statements.
    pub assembly: Vec<InlineAssembly>,
    /// The symbols that function passes added to the module on its behalf.
    pub new_symbols: Vec<(Name, callpipe_ir::Symbol)>,
    /// Its frame, once `frame` has laid that out.
    pub frame: Option<Frame>,
    /// For a debugger, the scope of the source that each origin lies in, unless it is the outermost.
    pub scopes: FxHashMap<Origin, u32>,
    /// For a debugger, where the variables of the source are.
    pub homes: Vec<Home>,
    /// For a debugger, what the variables that have no home hold.
    pub(crate) variables: Option<Box<crate::debug::Variables>>,
    /// How `layout` ordered the blocks, for the passes that do so again.
    pub(crate) layout: crate::layout::Options,
    register_bound: usize,
    /// By index, the bytes that each virtual register holds, or 0 if nothing has said.
    register_bytes: Vec<u8>,
}

impl Index<Block> for Function {
    type Output = BlockData;

    fn index(&self, block: Block) -> &BlockData {
        &self.blocks[block]
    }
}

impl IndexMut<Block> for Function {
    fn index_mut(&mut self, block: Block) -> &mut BlockData {
        &mut self.blocks[block]
    }
}

impl Graph for Function {
    fn entry(&self) -> Block {
        self.entry()
    }

    fn block_bound(&self) -> usize {
        self.blocks.len()
    }

    fn edge_count(&self, block: Block) -> usize {
        self[block].successors.len()
    }

    fn successor(&self, block: Block, edge: usize) -> Block {
        self[block].successors[edge].block
    }
}

impl Function {
    /// A function with no blocks.
    pub fn new(name: Name, origin: Origin, registers: &RegisterFile) -> Self {
        Self {
            name,
            origin,
            blocks: PrimaryMap::new(),
            slots: PrimaryMap::new(),
            outgoing_bytes: 0,
            variadic_bytes: 0,
            guard: None,
            spill_bytes: registers.bytes,
            has_frame_pointer: false,
            late_prologue: None,
            favours_size: false,
            profile: None,
            calls_returns_twice: false,
            constants: Vec::new(),
            constant_align: 8,
            tables: Vec::new(),
            labels: Vec::new(),
            assembly: Vec::new(),
            new_symbols: Vec::new(),
            frame: None,
            scopes: FxHashMap::default(),
            homes: Vec::new(),
            variables: None,
            layout: Default::default(),
            register_bound: Register::REAL_COUNT,
            register_bytes: Vec::new(),
        }
    }

    /// The block where the function starts.
    pub fn entry(&self) -> Block {
        Block::new(0)
    }

    /// A virtual register that nothing uses yet.
    pub fn new_register(&mut self, class: Class) -> Register {
        self.register_bound += 2;
        Register::from_index(self.register_bound - 2 + class as usize)
    }

    /// Says how much of a virtual register is used, on a target where that varies within a class.
    pub fn set_bytes(&mut self, register: Register, bytes: u8) {
        let most = &mut self.spill_bytes[register.class() as usize];
        *most = (*most).max(bytes.into());
        if self.register_bytes.len() <= register.index() {
            self.register_bytes.resize(register.index() + 1, 0);
        }
        self.register_bytes[register.index()] = bytes;
    }

    /// The bytes that must be kept of a virtual register when it is spilled.
    pub fn bytes_of(&self, register: Register) -> u32 {
        match self.register_bytes.get(register.index()) {
            Some(&bytes @ 1..) => bytes.into(),
            _ => self.spill_bytes[register.class() as usize],
        }
    }

    /// A new slot that holds any register of `class`.
    pub fn new_spill_slot(&mut self, class: Class) -> Slot {
        self.new_spill_slot_of(self.spill_bytes[class as usize])
    }

    /// A new slot that holds `bytes` of a register.
    pub fn new_spill_slot_of(&mut self, bytes: u32) -> Slot {
        /// No target's stack pointer has more.
        const MOST_ALIGN: u32 = 16;
        self.slots.push((bytes.into(), bytes.min(MOST_ALIGN)))
    }

    /// One more than the largest index of a register, for sizing side tables.
    pub fn register_bound(&self) -> usize {
        self.register_bound
    }

    /// Every instruction, in layout order.
    pub fn instructions(&self) -> impl Iterator<Item = &Instruction> {
        self.blocks.values().flat_map(|block| &block.instructions)
    }

    /// Removes the instructions that have no effect and whose results nothing uses. One sweep
    /// finds them all if `order` has each register's definition before its uses.
    pub fn remove_dead_instructions(&mut self, order: impl DoubleEndedIterator<Item = Block>) {
        let mut uses = vec![0u32; self.register_bound];
        for block in self.blocks.values() {
            for used in block.instructions.iter().flat_map(Instruction::uses) {
                uses[used.index()] += 1;
            }
            for used in block.successors.iter().flat_map(|edge| &edge.args) {
                uses[used.index()] += 1;
            }
        }
        let mut is_dead = Vec::new();
        for block in order.rev() {
            let instructions = &mut self.blocks[block].instructions;
            for instruction in instructions.iter().rev() {
                let dead = matches!(
                    instruction.kind,
                    Kind::Pure | Kind::Read | Kind::Move | Kind::Undefined
                ) && instruction
                    .defs()
                    .all(|defined| defined.is_virtual() && uses[defined.index()] == 0);
                if dead {
                    for used in instruction.uses() {
                        uses[used.index()] -= 1;
                    }
                }
                is_dead.push(dead);
            }
            instructions.retain(|_| is_dead.pop() == Some(false));
        }
    }
}
