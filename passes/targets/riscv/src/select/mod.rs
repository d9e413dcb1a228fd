//! The `select` pass: IR to RISC-V instructions on virtual registers.
//!
//! A value is held as follows:
//!
//! | Type | Registers |
//! |---|---|
//! | a float that the processor has | one floating-point register |
//! | `i32` on RV64 | one integer register, always sign-extended |
//! | a scalable vector | a group of vector registers; see [`vector`] |
//! | anything else | as many integer registers as it takes, low word first |

mod assembly;
mod atomic;
mod call;
mod compare;
mod constants;
mod control;
mod custom;
mod entry;
mod fields;
mod float;
mod integer;
mod memory;
mod symbols;
mod unsigned_loads;
mod variadic;
mod vector;
mod wide;

use std::sync::Arc;

use callpipe_analysis::options;
use callpipe_codegen::select::{self, Parts, Selection, Statement, Values};
use callpipe_codegen::{
    self as machine, BackendService, Capabilities, Class, Immediate, Instruction, Kind, Register,
};
use callpipe_core::{About, Context, FunctionTranslation, Name, Registration, Result, register};
use callpipe_ir::{self as ir, Op as Ir, SSA, Shape, Type, Value};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use crate::backend::{SP, ZERO, computing, fits_immediate, reading};
use crate::isa::{Extension, Field, Op, Xlen};
use crate::target::{FAMILY, Processor};
pub use vector::vector_unit;

struct Select;

options! {
    /// Makes no misaligned access, as with `-mstrict-align`. Only RISC-V has this option.
    strict_align: bool = false,
}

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
    type Options = Options;

    fn header(header: &Arc<ir::Header>, _: &Options, _: &Context) -> Result<machine::Header> {
        Ok(header.clone())
    }

    fn function(
        mut function: ir::Function,
        header: &ir::Header,
        _: &machine::Header,
        options: &Options,
        cx: &Context,
    ) -> Result<machine::Function> {
        let processor = *cx.target().service::<Processor>()?;
        let registers = BackendService::of(cx.target())?.registers();
        let patterns = cx.target().service::<custom::Patterns>()?;
        if !patterns.is_empty() {
            custom::shift_for_products(&mut function);
        }
        let wrap = |selection| Selector {
            selection,
            processor,
            is_strictly_aligned: options.strict_align,
            entry: entry::Entry::default(),
            uppers: SmallVec::new(),
            unsigned_twins: FxHashMap::default(),
            masks: FxHashMap::default(),
            patterns,
            makers: FxHashMap::default(),
        };
        let capabilities = capabilities(processor);
        let has_vectors = capabilities.vectors.is_some() && function.has_vectors();
        if has_vectors {
            vector::check_types(&function)?;
        }
        let mut selected = select::select(&mut function, header, registers, &capabilities, wrap)?;
        if has_vectors {
            vector::allocate(&mut selected);
        }
        if !patterns.is_empty() {
            patterns.count_uses(&selected, cx);
        }
        Ok(selected)
    }
}

fn capabilities(processor: Processor) -> Capabilities {
    let has = |extension| processor.isa.has(extension);
    Capabilities {
        word: processor.word_type(),
        multiply: has(Extension::Zmmul),
        divide: has(Extension::M),
        bit_scans: has(Extension::Zbb),
        popcount: has(Extension::Zbb),
        atomics_from: has(Extension::A).then_some(4),
        multiply_add: true,
        float_bits: [Type::F64, Type::F32]
            .into_iter()
            .find(|&ty| processor.has_float(ty))
            .map_or(0, Type::bits),
        vectors: vector_unit(processor),
    }
}

struct Selector<'a> {
    selection: Selection<'a>,
    processor: Processor,
    is_strictly_aligned: bool,
    entry: entry::Entry,
    /// The results of recent `lui`s, with their times.
    uppers: SmallVec<[(Immediate, Register, u32); 8]>,
    /// The result of each `lw` that has an `lwu` beside it, with the result of that.
    unsigned_twins: FxHashMap<Register, Register>,
    /// The masks that comparisons made, each with the register that has a bit for each lane.
    masks: FxHashMap<Value, Register>,
    patterns: &'a custom::Patterns,
    /// Kept only where there are patterns.
    makers: custom::Makers,
}

callpipe_codegen::wraps_selection!(Selector);

impl<'a> select::Selector<'a> for Selector<'a> {
    fn registers_for(&self, ty: Type) -> (Class, usize) {
        if self.processor.has_float(ty) {
            (Class::Float, 1)
        } else if ty.is_vector() {
            (Class::Int, 1)
        } else {
            let words = ty.bytes().div_ceil(self.processor.word_bytes());
            (Class::Int, words as usize)
        }
    }

    fn literal(&mut self, ty: Type, bits: i128) -> Parts {
        match ty {
            Type::Vector(ty) => smallvec![self.vector_constant(ty, bits)],
            _ => self.constant(ty, bits),
        }
    }

    fn symbol_address(&mut self, name: Name, offset: i64) -> Register {
        self.address_of(name, offset)
    }

    fn frame_address(&mut self, place: Immediate) -> Register {
        self.op_with(Op::Addi, SP, place)
    }

    fn add_number(&mut self, word: Register, number: i64) -> Register {
        match self.processor.word_type().wrap(number.into()) as i64 {
            0 => word,
            number if fits_immediate(number) => self.op_with(Op::Addi, word, number),
            number => {
                let number = self.integer_constant(number);
                self.op(Op::Add, &[word, number])
            }
        }
    }

    fn and_number(&mut self, word: Register, mask: i64) -> Register {
        self.mask(word, mask)
    }

    fn grow_stack(&mut self, bytes: Register) -> Register {
        self.push(computing(Kind::Effect, Op::Sub, SP, &[SP, bytes]));
        self.compute(Kind::Read, Op::Addi, &[SP], Immediate::AboveOutgoing, 0)
    }

    fn allocatable(&mut self, register: Register) -> Register {
        match register {
            ZERO => self.compute(Kind::Pure, Op::Li, &[], 0.into(), 0),
            _ => register,
        }
    }

    fn assignment(&self, to: Register, from: Register) -> Instruction {
        match from {
            ZERO => computing(Kind::Pure, Op::Li, to, &[]),
            _ => Instruction::copy(to, from),
        }
    }

    fn arguments(&mut self) {
        self.take_arguments();
    }

    fn ret(&mut self, value: Option<Value>) -> Instruction {
        self.give_result(value)
    }

    fn branch(&mut self, condition: Value) -> Instruction {
        let (op, operands) = self.branch_test(condition);
        reading(Kind::Branch, op, &operands)
    }

    fn table_jump(&mut self, index: Value, table: Immediate) -> Instruction {
        let target = self.table_entry(index, table);
        self.indirect_jump(target).with(table)
    }

    fn indirect_jump(&mut self, address: Register) -> Instruction {
        reading(Kind::Indirect, Op::Jr, &[address])
    }

    fn trap(&mut self) -> Instruction {
        reading(Kind::Trap, Op::Ebreak, &[])
    }

    fn finish(&mut self) {
        self.prefer_unsigned_loads();
    }

    fn instruction(&mut self, inst: ir::Inst) -> Result<Parts> {
        match self.patterns.is_empty() {
            true => self.standard(inst),
            false => self.with_custom(inst),
        }
    }
}

impl Selector<'_> {
    /// Selects `inst` from the standard instructions.
    fn standard(&mut self, inst: ir::Inst) -> Result<Parts> {
        let instruction = &self.ir[inst];
        if vector::is_vector_work(self.ir, instruction) {
            return self.vector_instruction(inst);
        }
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
            Shape::Call => self.call(instruction),
            Shape::Vector => unreachable!("it is work on vectors"),
            Shape::Asm => {
                Statement::new(self, instruction)?.finish(self);
                Parts::new()
            }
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
            variant: variant.into(),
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
            variant: variant.into(),
            immediate,
            ..reading(Kind::Effect, op, from)
        });
    }
}
