//! The part of a `select` pass that is the same for every target.
//!
//! Blocks are visited in reverse postorder, so an operand's registers are known before its use.
//! An instruction may look through its operands to the instructions that made them, as a branch
//! does to its comparison and a load to its `add`. Everything is emitted anyway, and a last sweep
//! drops what nothing used.
//!
//! A target wraps a [`Selection`], which has the state, in a type that implements [`Selector`].
//! It then gets the methods of [`Values`] and [`Stack`], and with [`Constraints`] it can use [`Statement`].

mod assembly;
mod lifetimes;
mod stack;
mod values;

use std::ops::DerefMut;

use callpipe_core::{Error, Origin, Result};
use callpipe_ir::{self as ir, Attribute, Case, Constant, Exit, Linkage, Type, Value};
use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use crate::legalize::legalize;
use crate::{
    Block, BlockData, Capabilities, Class, Edge, Function, Immediate, Instruction, Kind, Register,
    RegisterFile,
};
pub use assembly::{Constraints, Place, Statement, unsupported};
pub use stack::{Stack, is_near};
pub use values::{Rotation, Values};

/// The registers that hold one value.
pub type Parts = SmallVec<[Register; 4]>;

/// A function on its way from IR to machine IR.
pub struct Selection<'a> {
    /// The function, with nothing left that needs a helper.
    pub ir: &'a ir::Function,
    /// Its module.
    pub header: &'a ir::Header,
    /// The target's registers.
    pub registers: &'a RegisterFile,
    /// The function so far.
    pub out: Function,
    /// The instructions of the block in hand.
    pub code: Vec<Instruction>,
    /// The origin of the IR instruction in hand.
    pub origin: Origin,
    blocks: SecondaryMap<ir::Block, Option<Block>>,
    slots: SecondaryMap<ir::Slot, Option<crate::Slot>>,
    held: values::Holdings,
}

/// Lets a target's selector stand for its field `selection`, as [`Selector`] requires.
#[macro_export]
macro_rules! wraps_selection {
    ($selector:ident) => {
        impl<'a> std::ops::Deref for $selector<'a> {
            type Target = $crate::select::Selection<'a>;

            fn deref(&self) -> &Self::Target {
                &self.selection
            }
        }

        impl std::ops::DerefMut for $selector<'_> {
            fn deref_mut(&mut self) -> &mut Self::Target {
                &mut self.selection
            }
        }
    };
}

/// What a target decides.
pub trait Selector<'a>: DerefMut<Target = Selection<'a>> + Sized {
    /// The class and the number of the registers that hold a value of `ty`.
    fn registers_for(&self, ty: Type) -> (Class, usize);

    /// How much of each of those registers a value of `ty` uses, if that varies within the class.
    fn bytes_in_register(&self, _ty: Type) -> Option<u8> {
        None
    }

    /// Emits a number, or the bits of a float.
    fn literal(&mut self, ty: Type, bits: i128) -> Parts;

    /// Emits the address of a symbol plus an offset.
    fn symbol_address(&mut self, name: callpipe_core::Name, offset: i64) -> Register;

    /// Emits the address of a place in the frame.
    fn frame_address(&mut self, place: Immediate) -> Register;

    /// Emits the sum of a word and a number.
    fn add_number(&mut self, word: Register, number: i64) -> Register;

    /// Emits the bitwise and of a word and a number.
    fn and_number(&mut self, word: Register, mask: i64) -> Register;

    /// Moves the stack pointer down, and gives the address above the outgoing arguments.
    fn grow_stack(&mut self, bytes: Register) -> Register;

    /// A virtual register with the contents of `register`, which may be one that holds a constant
    /// by design.
    fn allocatable(&mut self, register: Register) -> Register {
        register
    }

    /// The instruction that assigns a variable's register, from one that [`Self::allocatable`] takes.
    fn assignment(&self, to: Register, from: Register) -> Instruction {
        Instruction::copy(to, from)
    }

    /// Defines the function's parameters.
    fn arguments(&mut self);

    /// Emits the code for `inst`, and returns the registers of its result.
    fn instruction(&mut self, inst: ir::Inst) -> Result<Parts>;

    /// The terminator that returns.
    fn ret(&mut self, value: Option<Value>) -> Instruction;

    /// The terminator that takes its first edge if `condition` is not zero.
    fn branch(&mut self, condition: Value) -> Instruction;

    /// The terminator that jumps through an entry of `table`.
    fn table_jump(&mut self, index: Value, table: Immediate) -> Instruction;

    /// The terminator that jumps to an address.
    fn indirect_jump(&mut self, address: Register) -> Instruction;

    /// The terminator that stops the program.
    fn trap(&mut self) -> Instruction;

    /// Runs once all blocks have their code, before the sweep.
    fn finish(&mut self) {}
}

/// Selects the instructions of `function` with the target's selector that `wrap` makes.
pub fn select<'a, S: Selector<'a>>(
    function: &'a mut ir::Function,
    header: &'a ir::Header,
    registers: &'a RegisterFile,
    capabilities: &Capabilities,
    wrap: impl FnOnce(Selection<'a>) -> S,
) -> Result<Function> {
    let mut out = Function::new(function.name, function.origin, registers);
    if header.symbols[&function.name].linkage == Linkage::InlineOnly {
        return Ok(out);
    }
    let is_followed = function
        .bindings
        .as_ref()
        .is_some_and(|it| it.values.is_some());
    let homes = function.homes().to_vec();
    legalize(function, header, capabilities);
    let bindings = function.bindings.take().unwrap_or_default();
    out.scopes = bindings.scopes;
    let ir = &*function;
    out.new_symbols = ir
        .new_symbols()
        .map(|(name, symbol)| (name, symbol.clone()))
        .collect();
    out.labels = ir.labels.clone();
    out.profile = ir.profile;
    let mut blocks = SecondaryMap::with_capacity(ir.block_bound());
    out.blocks.reserve(ir.blocks().len());
    for &block in ir.blocks() {
        blocks[block] = Some(out.blocks.push(BlockData::default()));
    }
    let mut selection = Selection {
        ir,
        header,
        registers,
        out,
        code: Vec::new(),
        origin: ir.origin,
        blocks,
        slots: SecondaryMap::new(),
        held: values::Holdings::new(ir),
    };
    if !is_followed {
        homes.iter().for_each(|&home| selection.keep_home(home));
    }

    let (mut selector, flow) = (wrap(selection), ir.control_flow());
    for &block in flow.reverse_postorder() {
        select_block(&mut selector, block)?;
    }
    if selector.out.register_bound() > Register::LIMIT / 2 {
        let message = format!(
            "`{}` is too large: it needs over two million registers",
            ir.name
        );
        return Err(Error::at(ir.origin, message));
    }
    selector.finish();
    let shared = selector.share_slots();
    // These come last, so that they have no say in the code.
    if let Some(values) = bindings.values {
        selector.keep_values(values);
        for home in homes {
            if selector.slots[home.slot].is_some() && !shared.contains(home.slot) {
                selector.keep_home(home);
            }
        }
    }
    let empty = Function::new(ir.name, ir.origin, registers);
    let mut out = std::mem::replace(&mut selector.out, empty);
    let order = flow.reverse_postorder().iter();
    out.remove_dead_instructions(order.map(|&block| selector.block(block)));
    Ok(out)
}

fn select_block<'a>(selector: &mut impl Selector<'a>, block: ir::Block) -> Result<()> {
    let (ir, own) = (selector.ir, selector.block(block));
    selector.start_block();
    if block == ir.entry() {
        selector.arguments();
    } else {
        let parameters = ir.parameters(block).iter();
        selector.out[own].parameters = parameters
            .flat_map(|&parameter| selector.parts(parameter))
            .collect();
    }
    for inst in ir.insts(block) {
        selector.start_instruction(ir[inst].origin);
        if let Some(callee) = ir.callee(inst) {
            let symbol = ir.symbol(selector.header, callee);
            selector.out.calls_returns_twice |=
                symbol.is_some_and(|symbol| symbol.is(Attribute::ReturnsTwice));
        }
        let parts = selector.instruction(inst)?;
        if let Some(result) = ir[inst].result {
            selector.define(result, &parts);
        }
    }

    let terminator = ir.terminator(block);
    selector.start_instruction(terminator.origin);
    let is_measured = terminator.is_measured();
    for (edge, weight) in terminator.edges.iter().zip(ir.edge_weights(block)) {
        let mut args = SmallVec::new();
        for &arg in &edge.args {
            let parts = selector.parts(arg).into_iter();
            args.extend(parts.map(|part| selector.allocatable(part)));
        }
        let block = selector.block(edge.block);
        selector.out[own].successors.push(Edge {
            block,
            args,
            weight,
            is_measured,
        });
    }
    let last = match (&terminator.exit, terminator.operand) {
        (Exit::Return, value) => selector.ret(value),
        (Exit::Jump, _) => Instruction::new(Kind::Jump, 0, &[]),
        (Exit::Trap, _) => selector.trap(),
        (Exit::Branch { .. }, Some(condition)) => selector.branch(condition),
        (Exit::Switch(cases), Some(index)) => {
            let table = selector.new_table(cases);
            selector.table_jump(index, table)
        }
        (Exit::IndirectJump(labels), Some(address)) => {
            let reached: FxHashSet<_> = labels.iter().collect();
            let others = ir.labels.iter().filter(|label| !reached.contains(label));
            selector.out.labels = labels.iter().chain(others).copied().collect();
            let address = selector.register(address);
            selector.indirect_jump(address)
        }
        _ => Instruction::new(Kind::Unreachable, 0, &[]),
    };
    selector.push(last);
    selector.out[own].instructions = selector.code.drain(..).collect();
    Ok(())
}

impl Selection<'_> {
    fn block(&self, block: ir::Block) -> Block {
        self.blocks[block].expect("an edge leads to a block of the function")
    }

    fn new_table(&mut self, cases: &[Case]) -> Immediate {
        let mut entries = vec![0; cases.last().map_or(0, |last| last.high as usize + 1)];
        for case in cases {
            entries[case.low as usize..=case.high as usize].fill(case.edge as u32);
        }
        self.out.tables.push(entries);
        Immediate::Table(self.out.tables.len() as u32 - 1)
    }

    /// Whether the code may be loaded at any address.
    pub fn is_position_independent(&self) -> bool {
        self.header.position != ir::Position::Absolute
    }

    /// Whether the symbol is sure to be in the same executable or shared object as the code.
    pub fn binds_locally(&self, name: callpipe_core::Name) -> bool {
        match self.ir.symbol(self.header, name) {
            Some(symbol) => symbol.binds_locally(self.header.position),
            None => {
                name.as_str().starts_with(".L") || self.header.position == ir::Position::Relative
            }
        }
    }

    /// The name and offset that the operand of `thread_address` stands for.
    pub fn thread_local(&self, operand: Value) -> (callpipe_core::Name, i64) {
        match self.ir.as_constant(operand) {
            Some(Constant::Symbol(name, offset)) => (name, offset),
            _ => unreachable!("the verifier has seen the operand"),
        }
    }
}
