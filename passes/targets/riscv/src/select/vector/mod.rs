//! Instructions of the V extension for scalable vectors, which are right for any register length.
//!
//! | Step | File |
//! |---|---|
//! | Choose instructions, on virtual registers | this one, `arithmetic`, `masks`, `memory` |
//! | Give out the vector registers | `allocate` |
//! | Put in the `vsetvli`s | `configure` |
//!
//! A `splat` is seldom made, since most instructions take a scalar in its place.

mod allocate;
mod arithmetic;
mod configure;
mod costs;
mod masks;
mod memory;
mod work;

use callpipe_codegen::select::{Parts, Values};
use callpipe_codegen::{Class, Instruction, Kind, Operand, Register};
use callpipe_core::{Error, Result};
use callpipe_ir::{self as ir, Lane, LaneOp, MemoryType, Op as Ir, Type, Value, VectorType};
use smallvec::SmallVec;

pub(super) use allocate::allocate;
pub use costs::vector_unit;

use super::Selector;
use crate::backend::computing;
use crate::isa::vector::{Operand as Field, Operation, VectorOp};
use crate::isa::{Op, parse_csr};
use work::{Layout, REGISTER_BITS, Work};

/// An operand of a vector instruction, before its form is chosen.
#[derive(Clone, Copy)]
enum Source {
    /// A vector of the IR.
    Value(Value),
    /// A vector or a mask that is in registers.
    Group(Register),
    /// This in every lane.
    Number(i64),
}

/// An operand in the form in which an instruction takes it.
#[derive(Clone, Copy)]
enum Input {
    Register(Register),
    Constant(i64),
}

impl From<Register> for Input {
    fn from(register: Register) -> Self {
        Self::Register(register)
    }
}

/// What an instruction takes beside the operands that are always written.
#[derive(Clone, Copy, Default)]
struct Extras {
    mask: Option<Register>,
    /// What the result starts as.
    old: Option<Register>,
}

fn layout_of(ty: VectorType) -> Layout {
    Layout {
        width: ty.lane().bits(),
        count: ty.count(),
    }
}

fn read_register_bytes(to: Register) -> Instruction {
    let vlenb = parse_csr(b"vlenb").expect("it is in the table");
    computing(Kind::Pure, Op::Csrr, to, &[]).with(i64::from(vlenb))
}

/// `number` as a lane of `ty` holds it, with its sign extended.
fn in_lane(ty: VectorType, number: i128) -> i64 {
    MemoryType::int(ty.lane().bytes(), true).wrap(number) as i64
}

/// Whether `instruction` is one for [`Selector::vector_instruction`].
pub(super) fn is_vector_work(function: &ir::Function, instruction: &ir::Instruction) -> bool {
    instruction.op.shape() == ir::Shape::Vector
        || instruction.op == Ir::VScale
        || (instruction.result).is_some_and(|result| function.type_of(result).is_vector())
}

/// Fails if `function` has a scalable vector that no group of registers is the size of.
pub(super) fn check_types(function: &ir::Function) -> Result<()> {
    for instruction in function.all_insts().map(|inst| &function[inst]) {
        let values = instruction.args.iter().chain(&instruction.result);
        let mut types = values.filter_map(|&value| function.type_of(value).as_vector());
        if let Some(ty) = types.find(|&ty| ty.is_scalable() && !layout_of(ty).exists()) {
            let message = format!("`{ty}` is not supported: RISC-V has no such group of registers");
            return Err(Error::at(instruction.origin, message));
        }
    }
    Ok(())
}

impl Selector<'_> {
    pub(super) fn vector_instruction(&mut self, inst: ir::Inst) -> Result<Parts> {
        let (instruction, ir) = (&self.ir[inst], self.ir);
        let (args, Some(result)) = (&instruction.args[..], instruction.result) else {
            return self.store_vector(inst).map(|()| Parts::new());
        };
        let ty = || ir.vector_type_of(result);
        let made = match (instruction.op, instruction.lane_op()) {
            (Ir::VScale, _) => {
                let bytes = self.out.new_register(Class::Int);
                self.push(read_register_bytes(bytes));
                self.op_with(Op::Srli, bytes, i64::from((REGISTER_BITS / 8).ilog2()))
            }
            (Ir::Reduce, Some(op)) => return self.reduce(op, args[0], args[1]),
            (Ir::Extract, _) => return Ok(self.extract(args[0], args[1])),
            (Ir::VLoad | Ir::Gather, _) => self.load_vector(inst, ty())?,
            (Ir::Splat, _) => {
                let parts = self.parts(args[0]);
                self.splat(ty(), &parts)
            }
            (Ir::Iota, _) => self.vector("vid.v", ty(), &[]),
            (Ir::Select, _) => {
                let mask = self.mask_of_scalar(args[0], ty());
                self.merge(ty(), mask, Source::Value(args[1]), Source::Value(args[2]))
            }
            (op, lane_op) => match (self.as_mask(instruction), lane_op) {
                (Some(mask), _) => {
                    if !ir.is_variable(result) {
                        self.masks.insert(result, mask);
                    }
                    self.merge(ty().mask(), mask, Source::Number(-1), Source::Number(0))
                }
                (None, Some(op)) => self.each(op, ty(), args),
                (None, None) => {
                    assert!(matches!(op, Ir::Copy | Ir::Freeze | Ir::Reinterpret));
                    self.register(args[0])
                }
            },
        };
        Ok([made][..].into())
    }

    fn unsupported(&self, what: &str) -> Error {
        Error::at(self.origin, format!("{what} is not supported on RISC-V"))
    }

    /// Emits an instruction whose elements are those of `ty`, and returns its result.
    fn vector(&mut self, mnemonic: &str, ty: VectorType, inputs: &[Input]) -> Register {
        self.vector_with(mnemonic, ty, inputs, Extras::default())
    }

    /// The same with a mask or an old value. The result of a store means nothing.
    fn vector_with(
        &mut self,
        mnemonic: &str,
        ty: VectorType,
        inputs: &[Input],
        extras: Extras,
    ) -> Register {
        let mut work = Work::new(mnemonic, layout_of(ty));
        work.is_masked = extras.mask.is_some();
        let kind = match work.row().operation {
            Operation::Load(_) => Kind::Read,
            Operation::Store(_) => Kind::Effect,
            _ => Kind::Pure,
        };
        let result = self.out.new_register(match work.row().has(Field::Fd) {
            true => Class::Float,
            false => Class::Int,
        });
        let (mut operands, mut constant) = (SmallVec::<[Operand; 6]>::new(), 0);
        operands.extend((kind != Kind::Effect).then_some(Operand::write(result)));
        for &input in inputs {
            match input {
                Input::Register(register) => operands.push(Operand::read(register)),
                Input::Constant(number) => constant = number,
            }
        }
        operands.extend(extras.mask.into_iter().chain(extras.old).map(Operand::read));
        self.push(work.instruction(kind, &operands).with(constant));
        result
    }

    /// A vector with the same bits in every lane.
    pub(super) fn vector_constant(&mut self, ty: VectorType, bits: i128) -> Register {
        match in_lane(ty, bits) {
            small @ -16..=15 => self.vector("vmv.v.i", ty, &[Input::Constant(small)]),
            number => {
                let fits_word = self.word_bits() == 64 || i32::try_from(number).is_ok();
                let parts = match fits_word {
                    true => [self.integer_constant(number)][..].into(),
                    false => self.constant(Type::I64, number.into()),
                };
                self.splat(ty, &parts)
            }
        }
    }

    fn splat(&mut self, ty: VectorType, parts: &[Register]) -> Register {
        match *parts {
            [one] if one.class() == Class::Float => self.vector("vfmv.v.f", ty, &[one.into()]),
            [one] => self.vector("vmv.v.x", ty, &[one.into()]),
            _ => self.splat_through_memory(ty, parts),
        }
    }

    /// The registers of `source`, which is a `ty`.
    fn group(&mut self, source: Source, ty: VectorType) -> Register {
        match source {
            Source::Value(value) => self.register(value),
            Source::Group(register) => register,
            Source::Number(number) => self.vector_constant(ty, number.into()),
        }
    }

    /// The number that is in every lane of `source`.
    fn lane_number(&self, source: Source) -> Option<i64> {
        let value = match source {
            Source::Value(value) => value,
            Source::Group(_) => return None,
            Source::Number(number) => return Some(number),
        };
        let number = self.ir.as_number(self.splatted(source).unwrap_or(value))?;
        Some(in_lane(self.ir.vector_type_of(value), number))
    }

    /// The scalar that is in every lane of `source`.
    fn splatted(&self, source: Source) -> Option<Value> {
        let Source::Value(value) = source else {
            return None;
        };
        match self.look_through(value)? {
            (Ir::Splat, &[scalar]) => Some(scalar),
            _ => None,
        }
    }

    fn is_uniform(&self, source: Source) -> bool {
        self.lane_number(source).is_some() || self.splatted(source).is_some()
    }

    /// The mnemonic that takes `source` as its second operand, and that operand. The mnemonic is
    /// `stem`, a letter for the kind of operand, and `end`; a vector is the last choice.
    fn form(
        &mut self,
        (stem, end): (&str, &str),
        source: Source,
        ty: VectorType,
    ) -> (String, Input) {
        let name = |letter| format!("{stem}{letter}{end}");
        let row = |letter| VectorOp::named(&name(letter)).map(VectorOp::row);
        let (lane, number) = (ty.lane(), self.lane_number(source));
        if let (Some(number), Some(row), false) = (number, row('i'), lane.is_float())
            && (row.has(Field::Signed) && (-16..16).contains(&number)
                || row.has(Field::Unsigned) && (0..32).contains(&number))
        {
            return (name('i'), Input::Constant(number));
        }
        let letter = if lane.is_float() { 'f' } else { 'x' };
        let fits = self.part_count(lane.scalar()) == 1;
        let scalar = match (number, self.splatted(source)) {
            _ if row(letter).is_none() => None,
            (Some(bits), _) if lane.is_float() => {
                Some(self.constant(lane.scalar(), bits.into())[0])
            }
            // A word is extended to a wider lane with its sign.
            (Some(number), _) if fits || i32::try_from(number).is_ok() => {
                Some(self.integer_constant(number))
            }
            (_, Some(scalar)) if fits => Some(self.register(scalar)),
            _ => None,
        };
        match scalar {
            Some(scalar) => (name(letter), scalar.into()),
            None => (name('v'), self.group(source, ty).into()),
        }
    }

    /// Emits the form of `stem`, such as `vadd.v`, that suits the second operand.
    fn binary(&mut self, stem: &str, ty: VectorType, first: Source, second: Source) -> Register {
        let (mnemonic, second) = self.form((stem, ""), second, ty);
        let first = self.group(first, ty);
        self.vector(&mnemonic, ty, &[first.into(), second])
    }

    /// The `each` that made `source` in the block in hand.
    fn made_here(&self, source: Source) -> Option<(LaneOp, SmallVec<[Value; 3]>)> {
        let Source::Value(value) = source else {
            return None;
        };
        let ((Ir::Each, args), true) = (self.look_through(value)?, self.is_in_this_block(value))
        else {
            return None;
        };
        let ir::Definition::Result(inst) = self.ir.definition(value) else {
            return None;
        };
        Some((self.ir[inst].lane_op()?, args.into()))
    }

    /// The same if only the instruction in hand uses it, so that fusing the two saves it.
    fn made_for_this(&self, value: Value) -> Option<(LaneOp, SmallVec<[Value; 3]>)> {
        let made = self.made_here(Source::Value(value))?;
        (self.ir.users(value).len() == 1).then_some(made)
    }

    fn reduce(&mut self, op: LaneOp, start: Value, vector: Value) -> Result<Parts> {
        let mnemonic = match op {
            LaneOp::Add => "vredsum.vs",
            LaneOp::And => "vredand.vs",
            LaneOp::Or => "vredor.vs",
            LaneOp::Xor => "vredxor.vs",
            LaneOp::SMin => "vredmin.vs",
            LaneOp::SMax => "vredmax.vs",
            LaneOp::UMin => "vredminu.vs",
            LaneOp::UMax => "vredmaxu.vs",
            LaneOp::FAdd => "vfredosum.vs",
            _ => return Err(self.unsupported(&format!("`reduce {op}` of a scalable vector"))),
        };
        let ty = self.ir.vector_type_of(vector);
        let start = match self.parts(start)[..] {
            [one] if ty.lane().is_float() => self.vector("vfmv.s.f", ty, &[one.into()]),
            [one] => self.vector("vmv.s.x", ty, &[one.into()]),
            ref pair => self.splat(ty.with_count(2), pair),
        };
        let inputs = [self.register(vector).into(), start.into()];
        let total = self.vector(mnemonic, ty, &inputs);
        Ok(self.first_lane(total, ty, ty.with_count(2)))
    }

    fn extract(&mut self, vector: Value, index: Value) -> Parts {
        let (ty, mut group) = (self.ir.vector_type_of(vector), self.register(vector));
        if self.number(index) != Some(0) {
            let index = self.register(index);
            group = self.vector("vslidedown.vx", ty, &[group.into(), index.into()]);
        }
        self.first_lane(group, ty, ty)
    }

    /// Lane 0 of `group`, which has the lanes of `ty` and the size of `own`.
    fn first_lane(&mut self, group: Register, ty: VectorType, own: VectorType) -> Parts {
        let lane = ty.lane();
        let mnemonic = if lane.is_float() {
            "vfmv.f.s"
        } else {
            "vmv.x.s"
        };
        let mut parts: Parts = [self.vector(mnemonic, ty, &[group.into()])][..].into();
        if matches!(lane, Lane::I8 | Lane::I16) {
            parts[0] = self.mask(parts[0], (1 << lane.bits()) - 1);
        } else if self.part_count(lane.scalar()) > 1 {
            let high = self.binary("vsrl.v", own, Source::Group(group), Source::Number(32));
            parts.push(self.vector(mnemonic, own, &[high.into()]));
        }
        parts
    }
}
