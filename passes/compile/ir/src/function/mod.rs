//! A function: arenas of blocks, instructions and values, and the only ways to change them.
//!
//! Every mutator counts its edit, which tells a repeated group when it is done, keeps the use lists
//! true, and drops the cached analyses that the edit could spoil. So a pass never declares what it
//! preserves.

mod blocks;
mod instructions;
mod uses;
mod values;

use std::ops::Index;

use callpipe_core::{Name, Origin};
use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{EntitySet, PrimaryMap, entity_impl};
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use self::uses::Journal;
use crate::analysis::Analyses;
use crate::debug::Bindings;
use crate::{Builder, Header, Instruction, Profile, Signature, Symbol, Terminator, Type};

/// A basic block of a [`Function`].
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Block(u32);
entity_impl!(Block, "b");

/// An instruction of a [`Function`]; `function[inst]` is the [`Instruction`].
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Inst(u32);
entity_impl!(Inst, "inst");

/// Anything that can be an operand.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(u32);
entity_impl!(Value, "value");

/// An object in a [`Function`]'s frame; `function[slot]` is the [`StackSlot`].
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Slot(u32);
entity_impl!(Slot, "slot");

/// An object in the frame.
#[derive(Clone, Copy, Debug)]
pub struct StackSlot {
    /// The size in bytes.
    pub size: u64,
    /// The alignment in bytes.
    pub align: u32,
    /// The source variable that lives there.
    pub name: Option<Name>,
    /// Where it is declared.
    pub origin: Origin,
}

/// A value that needs no instruction. Equal constants of one function are the same [`Value`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Constant {
    /// An integer, or the bits of a float, sign-extended from the width of its type.
    Number(i128),
    /// The address of a symbol, plus an offset.
    Symbol(Name, i64),
    /// The address of a stack slot, plus an offset.
    Slot(Slot, i64),
    /// Undefined bits, as of a variable that was never set. Each use may see other ones.
    Undefined,
}

/// Where a value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Definition {
    /// This instruction, and no other.
    Result(Inst),
    /// The edges into this block; for the entry block, the caller.
    Parameter(Block),
    /// Any number of instructions. The `ssa` pass removes these.
    Variable,
    /// Nowhere: it is known.
    Constant(Constant),
}

/// A [`Definition`] that keeps values small. Only the commonest constants are held in it.
#[derive(Clone, Copy)]
enum Source {
    Result(Inst),
    /// With its position among the block's parameters.
    Parameter(Block, u32),
    Variable,
    Number(i32),
    /// The address of a symbol, with no offset.
    Symbol(Name),
    /// An index into [`Function::constants`].
    Constant(u32),
}

#[derive(Clone)]
struct ValueData {
    ty: Type,
    source: Source,
    name: Option<Name>,
}

/// Instructions form a doubly linked list in each block, so that edits take constant time.
#[derive(Clone)]
struct InstData {
    instruction: Instruction,
    block: PackedOption<Block>,
    previous: PackedOption<Inst>,
    next: PackedOption<Inst>,
}

#[derive(Clone)]
struct BlockData {
    parameters: SmallVec<[Value; 4]>,
    first: PackedOption<Inst>,
    last: PackedOption<Inst>,
    terminator: Terminator,
}

/// The body of a function. Its linkage and attributes are in the module's [`Symbol`] of that name.
#[derive(Clone)]
pub struct Function {
    /// The name of its symbol.
    pub name: Name,
    /// Where it is defined.
    pub origin: Origin,
    /// The labels whose address is taken. Each is a symbol that this function defines, even if no
    /// [`Exit::IndirectJump`](crate::Exit::IndirectJump) names it, so such a function is never copied.
    pub labels: Vec<Name>,
    /// The parameters that are `restrict`: memory that is written during a call, and is reached
    /// through one of these, is reached in no other way (C17 6.7.3.1).
    pub restricted: Vec<Value>,
    /// What a training run has measured, if there has been one.
    pub profile: Option<Profile>,
    /// What ties its code to the source, if a debugger is to be told.
    pub bindings: Option<Box<Bindings>>,
    pub(crate) new_symbols: IndexMap<Name, Symbol, FxBuildHasher>,
    pub(crate) analyses: Analyses,
    signature: Signature,
    pointer_type: Type,
    order: Vec<Block>,
    /// The blocks that were in the layout, and have been left out since.
    dropped: EntitySet<Block>,
    blocks: PrimaryMap<Block, BlockData>,
    insts: PrimaryMap<Inst, InstData>,
    values: PrimaryMap<Value, ValueData>,
    constants: IndexMap<(Type, Constant), Value, FxBuildHasher>,
    slots: PrimaryMap<Slot, StackSlot>,
    journal: Journal,
    revision: u64,
}

impl Index<Inst> for Function {
    type Output = Instruction;

    fn index(&self, inst: Inst) -> &Instruction {
        &self.insts[inst].instruction
    }
}

impl Index<Slot> for Function {
    type Output = StackSlot;

    fn index(&self, slot: Slot) -> &StackSlot {
        &self.slots[slot]
    }
}

/// The function as a whole.
impl Function {
    /// A function with an entry block that has a parameter for each of the signature's.
    pub fn new(name: Name, signature: Signature, pointer_type: Type, origin: Origin) -> Self {
        let types: SmallVec<[Type; 8]> = signature
            .parameters
            .iter()
            .map(|each| each.value_type(pointer_type))
            .collect();
        let mut function = Self {
            name,
            origin,
            labels: Vec::new(),
            restricted: Vec::new(),
            profile: None,
            bindings: None,
            new_symbols: IndexMap::default(),
            analyses: Analyses::default(),
            signature,
            pointer_type,
            order: Vec::new(),
            dropped: EntitySet::new(),
            blocks: PrimaryMap::new(),
            insts: PrimaryMap::new(),
            values: PrimaryMap::new(),
            constants: IndexMap::default(),
            slots: PrimaryMap::new(),
            journal: Journal::default(),
            revision: 0,
        };
        let entry = function.add_block();
        for ty in types {
            function.add_parameter(entry, ty);
        }
        function
    }

    /// Makes room for about this many more instructions, with their blocks and values.
    pub fn reserve(&mut self, instructions: usize) {
        self.insts.reserve(instructions);
        self.values.reserve(2 * instructions);
        self.constants.reserve(instructions / 4);
        self.blocks.reserve(instructions / 4);
        self.order.reserve(instructions / 4);
    }

    /// The parameters and result.
    pub fn signature(&self) -> &Signature {
        &self.signature
    }

    /// The integer type that holds an address.
    pub fn pointer_type(&self) -> Type {
        self.pointer_type
    }

    /// A number that grows with each edit.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// Adds a symbol, such as a table, to the module. A function pass sees the module frozen, so
    /// the symbol stays here until the functions are joined. Derive `name` from the function's own.
    pub fn declare(&mut self, name: Name, symbol: Symbol) {
        self.revision += 1;
        self.new_symbols.insert(name, symbol);
    }

    /// The symbols from [`Function::declare`] that the module does not have yet.
    pub fn new_symbols(&self) -> impl Iterator<Item = (Name, &Symbol)> {
        self.new_symbols
            .iter()
            .map(|(&name, symbol)| (name, symbol))
    }

    /// Looks up a symbol. One that is not found is defined elsewhere, and nothing is known of it.
    pub fn symbol<'a>(&'a self, header: &'a Header, name: Name) -> Option<&'a Symbol> {
        header
            .symbols
            .get(&name)
            .or_else(|| self.new_symbols.get(&name))
    }

    /// Starts adding instructions at the end of `block`.
    pub fn at_end(&mut self, block: Block) -> Builder<'_> {
        let origin = self.terminator(block).origin;
        Builder::new(self, block, None, origin)
    }

    /// Starts adding instructions before `inst`, with its origin.
    pub fn before(&mut self, inst: Inst) -> Builder<'_> {
        let (block, origin) = (self.block_of(inst), self[inst].origin);
        Builder::new(self, block, Some(inst), origin)
    }

    /// Starts adding instructions after `inst`, with its origin.
    pub fn after(&mut self, inst: Inst) -> Builder<'_> {
        let (block, next, origin) = (self.block_of(inst), self.next(inst), self[inst].origin);
        Builder::new(self, block, next, origin)
    }

    /// Starts adding instructions at the first place where `value` is available.
    pub fn after_definition(&mut self, value: Value) -> Builder<'_> {
        if let Some(inst) = self.defining_inst(value) {
            return self.after(inst);
        }
        let block = self.defining_block(value).unwrap_or(self.entry());
        let (first, origin) = (self.first(block), self.origin_of(value));
        Builder::new(self, block, first, origin)
    }

    fn edit_control_flow(&mut self) {
        self.revision += 1;
        self.analyses.clear();
    }
}

/// Applies `map` to `values`, and says whether it changed any.
fn map_values<'a>(
    values: impl Iterator<Item = &'a mut Value>,
    mut map: impl FnMut(Value) -> Value,
) -> bool {
    let mut has_changed = false;
    for value in values {
        let new = map(*value);
        has_changed |= new != *value;
        *value = new;
    }
    has_changed
}
