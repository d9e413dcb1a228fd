//! The `select` pass: IR to RISC-V instructions on virtual registers.
//!
//! Blocks are visited in reverse postorder, so an operand's registers are known before its use.
//! An instruction may look through its operands to the instructions that made them, as a branch
//! does to its comparison and a load to its `add`. Everything is emitted anyway, and a last sweep
//! drops what nothing used.
//!
//! A value is held as follows:
//!
//! | Type | Registers |
//! |---|---|
//! | a float that the processor has | one floating-point register |
//! | `i32` on RV64 | one integer register, always sign-extended |
//! | anything else | as many integer registers as it takes, low word first |

mod assembly;
mod atomic;
mod call;
mod compare;
mod control;
mod entry;
mod float;
mod integer;
mod memory;
mod symbols;
mod unsigned_loads;
mod values;
mod variadic;
mod wide;

use std::sync::Arc;

use callpipe_codegen::{
    self as machine, Capabilities, Class, Immediate, Instruction, Kind, Register, legalize,
};
use callpipe_core::{
    About, Context, Error, FunctionTranslation, NoOptions, Origin, Registration, Result, register,
};
use callpipe_ir::{self as ir, Attribute, Linkage, Op as Ir, SSA, Shape, Type};
use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use crate::backend::{computing, reading};
use crate::isa::{Extension, Field, Op, Xlen};
use crate::target::{FAMILY, Processor, STACK_ALIGN};

/// The registers that hold one value.
type Parts = SmallVec<[Register; 4]>;

struct Select;

register!(Registration::translation::<Select>());

impl FunctionTranslation for Select {
    const ABOUT: About = About::new(
        "select",
        "Chooses instructions, and applies the calling convention",
    )
    .only_for(FAMILY)
    .keeps(&[SSA]);
    type In = ir::Module;
    type Out = machine::Module;
    type Options = NoOptions;

    fn header(header: &Arc<ir::Header>, _: &NoOptions, _: &Context) -> Result<machine::Header> {
        Ok(header.clone())
    }

    fn function(
        mut function: ir::Function,
        header: &ir::Header,
        _: &machine::Header,
        _: &NoOptions,
        cx: &Context,
    ) -> Result<machine::Function> {
        let mut out = machine::Function::new(function.name, function.origin);
        if header.symbols[&function.name].linkage == Linkage::InlineOnly {
            return Ok(out);
        }
        let processor = *cx.target().service::<Processor>()?;
        let homes = function.homes().to_vec();
        out.scopes = (function.bindings.take())
            .map(|bindings| bindings.scopes)
            .unwrap_or_default();
        legalize(&mut function, &capabilities(processor));
        out.new_symbols = function.new_symbols().to_vec();
        out.labels = function.labels.clone();
        let mut selector = Selector::new(&function, header, processor, out);
        homes.into_iter().for_each(|home| selector.keep_home(home));
        selector.run()
    }
}

fn capabilities(processor: Processor) -> Capabilities {
    let has = |extension| processor.isa.has(extension);
    Capabilities {
        word: processor.word_type(),
        multiply: has(Extension::Zmmul),
        divide: has(Extension::M),
        bit_counts: has(Extension::Zbb),
        atomics: has(Extension::A),
        float_bits: [Type::F64, Type::F32]
            .into_iter()
            .find(|&ty| processor.has_float(ty))
            .map_or(0, Type::bits),
    }
}

struct Selector<'a> {
    ir: &'a ir::Function,
    header: &'a ir::Header,
    processor: Processor,
    out: machine::Function,
    blocks: SecondaryMap<ir::Block, Option<machine::Block>>,
    /// The instructions of the block in hand.
    code: Vec<Instruction>,
    origin: Origin,
    values: values::Values,
    entry: entry::Entry,
    /// The result of each `lw` that has an `lwu` beside it, with the result of that.
    unsigned_twins: FxHashMap<Register, Register>,
}

impl<'a> Selector<'a> {
    fn new(
        ir: &'a ir::Function,
        header: &'a ir::Header,
        processor: Processor,
        mut out: machine::Function,
    ) -> Self {
        let mut blocks = SecondaryMap::with_capacity(ir.block_bound());
        out.blocks.reserve(ir.blocks().len());
        ir.blocks().iter().for_each(|&block| {
            blocks[block] = Some(out.blocks.push(machine::BlockData::default()))
        });
        let (values, entry) = (values::Values::new(ir), entry::Entry::default());
        Self {
            ir,
            header,
            processor,
            out,
            blocks,
            code: Vec::new(),
            origin: ir.origin,
            values,
            entry,
            unsigned_twins: FxHashMap::default(),
        }
    }

    fn run(mut self) -> Result<machine::Function> {
        let (ir, flow) = (self.ir, self.ir.control_flow());
        for &block in flow.reverse_postorder() {
            self.values.start_block();
            if block == ir.entry() {
                self.arguments();
            } else {
                let (block, parameters) = (self.block(block), ir.parameters(block));
                self.out[block].parameters = parameters
                    .iter()
                    .flat_map(|&parameter| self.parts(parameter))
                    .collect();
            }
            for inst in ir.insts(block) {
                self.origin = ir[inst].origin;
                self.values.start_instruction(self.out.register_bound());
                let parts = self.instruction(inst)?;
                ir[inst]
                    .result
                    .into_iter()
                    .for_each(|result| self.define(result, &parts));
            }
            self.terminator(block);
            let block = self.block(block);
            self.out[block].instructions = self.code.drain(..).collect();
        }
        if self.out.register_bound() > Register::LIMIT / 2 {
            return Err(Error::at(
                ir.origin,
                format!(
                    "`{}` is too large: it needs over two million registers",
                    ir.name
                ),
            ));
        }
        let order: Vec<_> = flow
            .reverse_postorder()
            .iter()
            .map(|&block| self.block(block))
            .collect();
        self.prefer_unsigned_loads();
        self.out.remove_dead_instructions(order.into_iter());
        Ok(self.out)
    }

    fn block(&self, block: ir::Block) -> machine::Block {
        self.blocks[block].expect("an edge leads to a block of the function")
    }

    /// Emits the code for `inst`, and returns the registers of its result.
    fn instruction(&mut self, inst: ir::Inst) -> Result<Parts> {
        let instruction = &self.ir[inst];
        let (op, args) = (instruction.op, &instruction.args[..]);
        let ty = instruction
            .result
            .map_or(self.processor.word_type(), |result| self.ir.type_of(result));
        let one = |register| smallvec![register];
        Ok(match op.shape() {
            Shape::Copy => self.parts(args[0]),
            Shape::Select => self.choose(args[0], args[1], args[2]),
            Shape::Int(_) if self.part_count(ty) > 1 => self.wide_arithmetic(op, args)?,
            Shape::Int(_) => one(self.arithmetic(op, ty, args)),
            Shape::IntCompare => one(self.compare(op, args[0], args[1])?),
            Shape::Float(_) => one(self.float_arithmetic(op, ty, args)),
            Shape::FloatCompare => one(self.compare_floats(op, args[0], args[1])),
            Shape::Convert => match op {
                Ir::SExt | Ir::ZExt | Ir::Trunc => self.resize(op, ty, args[0]),
                Ir::Bitcast => {
                    let words = self.words(args[0]);
                    self.value_of_words(ty, words)
                }
                _ => one(self.convert_float(op, ty, args[0])),
            },
            Shape::Access { .. } => self.access(instruction),
            Shape::VaArg => self.va_arg(args[0], ty),
            Shape::Call => {
                let callee = self
                    .ir
                    .callee(inst)
                    .and_then(|name| self.ir.symbol(self.header, name));
                self.out.calls_returns_twice |=
                    callee.is_some_and(|symbol| symbol.is(Attribute::ReturnsTwice));
                self.call(instruction)
            }
            Shape::Asm => self.inline_assembly(instruction).map(|()| Parts::new())?,
            Shape::Pointers { .. } => self.memory_operation(instruction).into_iter().collect(),
        })
    }

    fn has(&self, extension: Extension) -> bool {
        self.processor.isa.has(extension)
    }

    fn word_bits(&self) -> i64 {
        self.processor.isa.xlen.bits().into()
    }

    /// Whether `ty` fills only half of a register, and so needs the `w` instructions.
    fn is_half_word(&self, ty: Type) -> bool {
        ty.bits() == 32 && self.processor.isa.xlen == Xlen::Rv64
    }

    fn push(&mut self, instruction: Instruction) {
        self.code.push(instruction.at(self.origin));
    }

    /// Emits an instruction that defines a new register.
    fn compute(
        &mut self,
        kind: Kind,
        op: Op,
        from: &[Register],
        immediate: Immediate,
        variant: u8,
    ) -> Register {
        let to = self.out.new_register(if op.row().fields[0] == Field::Fd {
            Class::Float
        } else {
            Class::Int
        });
        self.push(Instruction {
            variant,
            immediate,
            ..computing(kind, op, to, from)
        });
        to
    }

    /// Emits `op` on registers.
    fn op(&mut self, op: Op, from: &[Register]) -> Register {
        self.compute(Kind::Pure, op, from, 0.into(), 0)
    }

    /// Emits `op` on a register and an immediate.
    fn op_with(&mut self, op: Op, from: Register, immediate: impl Into<Immediate>) -> Register {
        self.compute(Kind::Pure, op, &[from], immediate.into(), 0)
    }

    /// Emits an instruction that has no result.
    fn effect(&mut self, op: Op, from: &[Register], immediate: Immediate, variant: u8) {
        self.push(Instruction {
            variant,
            immediate,
            ..reading(Kind::Effect, op, from)
        });
    }

    /// A new slot, with room to align it by hand if the stack is not aligned enough.
    fn new_slot(&mut self, size: u64, align: u32) -> machine::Slot {
        let padding = align.saturating_sub(STACK_ALIGN);
        self.out
            .slots
            .push((size.saturating_add(padding.into()), align.min(STACK_ALIGN)))
    }
}
