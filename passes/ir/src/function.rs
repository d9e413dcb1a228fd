//! A function: arenas of blocks, instructions and values, and the only ways to change them.
//!
//! Every mutator counts its edit, which tells a repeated group when it is done, and drops the
//! cached analyses that the edit could spoil. So a pass never declares what it preserves.

use std::ops::Index;

use callpipe_core::{Name, Origin};
use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{PrimaryMap, entity_impl};
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use crate::analysis::Analyses;
use crate::debug::Bindings;
use crate::{Builder, Header, Instruction, Op, Signature, Symbol, Terminator, Type};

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
    /// Any value, as of a variable that was never set.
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

/// A [`Definition`], with the constant kept apart so that values stay small.
#[derive(Clone, Copy)]
enum Source {
    Result(Inst),
    /// With its position among the block's parameters.
    Parameter(Block, u32),
    Variable,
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
    /// What ties its code to the source, if a debugger is to be told.
    pub bindings: Option<Box<Bindings>>,
    pub(crate) new_symbols: Vec<(Name, Symbol)>,
    pub(crate) analyses: Analyses,
    signature: Signature,
    pointer_type: Type,
    order: Vec<Block>,
    blocks: PrimaryMap<Block, BlockData>,
    insts: PrimaryMap<Inst, InstData>,
    values: PrimaryMap<Value, ValueData>,
    constants: IndexMap<(Type, Constant), Value, FxBuildHasher>,
    slots: PrimaryMap<Slot, StackSlot>,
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
            bindings: None,
            new_symbols: Vec::new(),
            analyses: Analyses::default(),
            signature,
            pointer_type,
            order: Vec::with_capacity(16),
            blocks: PrimaryMap::with_capacity(16),
            insts: PrimaryMap::with_capacity(64),
            values: PrimaryMap::with_capacity(128),
            constants: IndexMap::with_capacity_and_hasher(24, FxBuildHasher),
            slots: PrimaryMap::new(),
            revision: 0,
        };
        let entry = function.add_block();
        for ty in types {
            function.add_parameter(entry, ty);
        }
        function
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
        self.new_symbols.push((name, symbol));
    }

    /// The symbols from [`Function::declare`] that the module does not have yet.
    pub fn new_symbols(&self) -> &[(Name, Symbol)] {
        &self.new_symbols
    }

    /// Looks up a symbol. One that is not found is defined elsewhere, and nothing is known of it.
    pub fn symbol<'a>(&'a self, header: &'a Header, name: Name) -> Option<&'a Symbol> {
        let own = || {
            self.new_symbols
                .iter()
                .find(|(own, _)| *own == name)
                .map(|(_, symbol)| symbol)
        };
        header.symbols.get(&name).or_else(own)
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

    fn edit_control_flow(&mut self) {
        self.revision += 1;
        self.analyses.clear();
    }
}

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
            self.order = order;
        }
    }

    /// The parameters of `block`.
    pub fn parameters(&self, block: Block) -> &[Value] {
        &self.blocks[block].parameters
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
        parameters
            .into_iter()
            .for_each(|parameter| self.attach_parameter(block, parameter));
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
        &mut self.blocks[block].terminator
    }

    /// Replaces the terminator of `block`, and returns the old one.
    pub fn set_terminator(&mut self, block: Block, terminator: Terminator) -> Terminator {
        std::mem::replace(self.terminator_mut(block), terminator)
    }

    /// The arguments of one edge of `block`, for changing them.
    pub fn edge_args_mut(&mut self, block: Block, edge: usize) -> &mut SmallVec<[Value; 4]> {
        self.revision += 1;
        &mut self.blocks[block].terminator.edges[edge].args
    }

    /// Replaces each value that the terminator of `block` uses with what `map` gives for it.
    pub fn map_terminator_uses(&mut self, block: Block, map: impl FnMut(Value) -> Value) {
        self.revision += map_values(self.blocks[block].terminator.uses_mut(), map);
    }

    /// Puts an empty block on one edge of `from`, at the end of the layout.
    pub fn split_edge(&mut self, from: Block, edge: usize) -> Block {
        let (between, origin) = (self.add_block(), self.terminator(from).origin);
        let onward = std::mem::replace(&mut self.terminator_mut(from).edges[edge], between.into());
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
        inst
    }

    /// Takes `inst` out of its block. Its result must have no uses left when the pass ends.
    pub fn remove(&mut self, inst: Inst) {
        self.revision += 1;
        let block = self.block_of(inst);
        let InstData { previous, next, .. } = self.insts[inst];
        *self.link_after(block, previous.expand()) = next;
        *self.link_before(block, next.expand()) = previous;
        self.insts[inst].block = None.into();
    }

    /// Moves `inst` into `block`, before `before` or else at the end.
    pub fn move_to(&mut self, inst: Inst, block: Block, before: Option<Inst>) {
        self.remove(inst);
        self.link(inst, block, before);
    }

    /// Makes `inst` compute its result as `op` of `args`. With [`Op::Copy`], this is the easy way
    /// to replace a value everywhere: `fold` removes the copy.
    pub fn rewrite(&mut self, inst: Inst, op: Op, args: &[Value]) {
        let instruction = self.instruction_mut(inst);
        *instruction = Instruction {
            result: instruction.result,
            origin: instruction.origin,
            ..Instruction::new(op, args)
        };
    }

    /// The instruction, for changing anything but its result.
    pub fn instruction_mut(&mut self, inst: Inst) -> &mut Instruction {
        self.revision += 1;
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
        self.revision += map_values(self.insts[inst].instruction.args.iter_mut(), map);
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

/// Applies `map` to `values`, and counts how many it changed.
fn map_values<'a>(
    values: impl Iterator<Item = &'a mut Value>,
    mut map: impl FnMut(Value) -> Value,
) -> u64 {
    let mut changes = 0;
    for value in values {
        let new = map(*value);
        changes += u64::from(new != *value);
        *value = new;
    }
    changes
}

/// Values and slots.
impl Function {
    /// One more than the largest index of a value, for sizing side tables.
    pub fn value_bound(&self) -> usize {
        self.values.len()
    }

    /// The type of `value`.
    pub fn type_of(&self, value: Value) -> Type {
        self.values[value].ty
    }

    /// Where `value` comes from.
    #[inline]
    pub fn definition(&self, value: Value) -> Definition {
        match self.values[value].source {
            Source::Result(inst) => Definition::Result(inst),
            Source::Parameter(block, _) => Definition::Parameter(block),
            Source::Variable => Definition::Variable,
            Source::Constant(index) => Definition::Constant(
                self.constants
                    .get_index(index as usize)
                    .expect("constants stay")
                    .0
                    .1,
            ),
        }
    }

    /// The instruction whose result `value` is.
    #[inline]
    pub fn defining_inst(&self, value: Value) -> Option<Inst> {
        if let Source::Result(inst) = self.values[value].source {
            Some(inst)
        } else {
            None
        }
    }

    /// The operation and operands that make `value`, for matching patterns.
    ///
    /// ```
    /// use callpipe_ir::{Function, Op};
    ///
    /// let mut function = Function::parse(
    ///     "function @f(i32 %x, i32 %y) -> i32 {
    ///        %1: i32 = add %x, %y
    ///        %2: i32 = sub %1, %y
    ///        return %2
    ///      }",
    /// )?;
    /// // (x + y) - y is x.
    /// let inst = function.last(function.entry()).unwrap();
    /// if let (Op::Sub, &[sum, taken]) = (function[inst].op, &function[inst].args[..])
    ///     && let Some((Op::Add, &[x, added])) = function.operation(sum)
    ///     && added == taken
    /// {
    ///     function.rewrite(inst, Op::Copy, &[x]);
    /// }
    /// assert!(function.to_string().contains("copy %x"));
    /// # Ok::<(), callpipe_core::Error>(())
    /// ```
    #[inline]
    pub fn operation(&self, value: Value) -> Option<(Op, &[Value])> {
        self.defining_inst(value)
            .map(|inst| (self[inst].op, &self[inst].args[..]))
    }

    /// An address as a value and the number that is added to it, which may be 0.
    pub fn base_and_offset(&self, address: Value) -> (Value, i64) {
        match self.operation(address) {
            Some((Op::Add, &[base, offset])) if let Some(offset) = self.as_number(offset) => {
                (base, offset as i64)
            }
            _ => (address, 0),
        }
    }

    /// The constant that `value` is.
    #[inline]
    pub fn as_constant(&self, value: Value) -> Option<Constant> {
        if let Definition::Constant(constant) = self.definition(value) {
            Some(constant)
        } else {
            None
        }
    }

    /// The integer, or the bits of the float, that `value` is; sign-extended.
    #[inline]
    pub fn as_number(&self, value: Value) -> Option<i128> {
        if let Some(Constant::Number(number)) = self.as_constant(value) {
            Some(number)
        } else {
            None
        }
    }

    /// Whether `value` is a constant.
    #[inline]
    pub fn is_constant(&self, value: Value) -> bool {
        matches!(self.values[value].source, Source::Constant(_))
    }

    /// Whether `value` is a variable.
    #[inline]
    pub fn is_variable(&self, value: Value) -> bool {
        matches!(self.values[value].source, Source::Variable)
    }

    /// The function that `inst` calls, if it is a direct call.
    pub fn callee(&self, inst: Inst) -> Option<Name> {
        match (self[inst].op, self[inst].args.first()) {
            (Op::Call, Some(&callee)) => match self.as_constant(callee)? {
                Constant::Symbol(name, 0) => Some(name),
                _ => None,
            },
            _ => None,
        }
    }

    /// The source variable that `value` holds.
    pub fn name_of(&self, value: Value) -> Option<Name> {
        self.values[value].name
    }

    /// Records which source variable `value` holds. It changes no meaning, so it is no edit.
    pub fn set_name(&mut self, value: Value, name: Option<Name>) {
        self.values[value].name = name;
    }

    /// Adds a variable, which is undefined until an instruction assigns it.
    pub fn add_variable(&mut self, ty: Type, name: Option<Name>) -> Value {
        self.values.push(ValueData {
            ty,
            source: Source::Variable,
            name,
        })
    }

    /// Adds a value for an instruction to define. [`Builder`] calls this for you.
    pub fn add_result(&mut self, ty: Type) -> Value {
        self.values.push(ValueData {
            ty,
            source: Source::Result(self.insts.next_key()),
            name: None,
        })
    }

    /// The value of `constant` as a `ty`.
    pub fn constant(&mut self, ty: Type, constant: Constant) -> Value {
        let constant = if let Constant::Number(number) = constant {
            Constant::Number(ty.wrap(number))
        } else {
            constant
        };
        let source = Source::Constant(self.constants.len() as u32);
        *self.constants.entry((ty, constant)).or_insert_with(|| {
            self.values.push(ValueData {
                ty,
                source,
                name: None,
            })
        })
    }

    /// The integer `number`, or the float with those bits, as a `ty`.
    pub fn number(&mut self, ty: Type, number: impl Into<i128>) -> Value {
        self.constant(ty, Constant::Number(number.into()))
    }

    /// The address of a symbol.
    pub fn address_of(&mut self, name: Name) -> Value {
        self.constant(self.pointer_type, Constant::Symbol(name, 0))
    }

    /// The address of a stack slot.
    pub fn slot_address(&mut self, slot: Slot) -> Value {
        self.constant(self.pointer_type, Constant::Slot(slot, 0))
    }

    /// Adds an object to the frame. One whose address nothing uses takes no room.
    pub fn add_slot(&mut self, slot: StackSlot) -> Slot {
        self.slots.push(slot)
    }

    /// One more than the largest index of a slot, for sizing side tables.
    pub fn slot_bound(&self) -> usize {
        self.slots.len()
    }
}
