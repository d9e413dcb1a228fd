//! Loads and stores of vectors.

use callpipe_codegen::Register;
use callpipe_codegen::select::Values;
use callpipe_core::Result;
use callpipe_ir::{self as ir, Lane, LaneOp, Op as Ir, Type, Value, VectorType};

use super::{Extras, Input, Selector, Source, layout_of};
use crate::backend::ZERO;
use crate::select::memory::Address;

impl Selector<'_> {
    pub(super) fn load_vector(&mut self, inst: ir::Inst, ty: VectorType) -> Result<Register> {
        let (name, inputs) = self.addressing(inst, ty)?;
        let mask = self.ir[inst].lane_mask().map(|mask| self.mask_bits(mask));
        let old = mask.map(|_| self.vector_constant(ty, 0));
        Ok(self.vector_with(&format!("vl{name}.v"), ty, &inputs, Extras { mask, old }))
    }

    pub(super) fn store_vector(&mut self, inst: ir::Inst) -> Result<()> {
        let stored = self.ir[inst].args[2];
        let ty = self.ir.vector_type_of(stored);
        let (name, mut inputs) = self.addressing(inst, ty)?;
        inputs.insert(0, self.register(stored).into());
        let mask = self.ir[inst].lane_mask().map(|mask| self.mask_bits(mask));
        self.vector_with(
            &format!("vs{name}.v"),
            ty,
            &inputs,
            Extras { mask, old: None },
        );
        Ok(())
    }

    /// The part of the mnemonic that says how the lanes are found, and the operands for that.
    fn addressing(&mut self, inst: ir::Inst, ty: VectorType) -> Result<(String, Vec<Input>)> {
        let (instruction, lane) = (&self.ir[inst], ty.lane());
        if lane != Lane::I8 && instruction.lane_access().is_some_and(|it| it.is_unaligned) {
            return Err(self.unsupported("a scalable vector in memory that is not aligned"));
        }
        let (base, step) = (
            self.register(instruction.args[0]).into(),
            instruction.args[1],
        );
        let is_apart =
            (self.number(step)).is_some_and(|it| it.unsigned_abs() >= lane.bytes().into());
        Ok(match instruction.op {
            _ if self.ir.is_contiguous(inst) => (format!("e{}", lane.bits()), vec![base]),
            Ir::Gather => {
                let (offsets, bits) = self.offsets(step, lane.bytes())?;
                (format!("uxei{bits}"), vec![base, offsets.into()])
            }
            // A strided store keeps no order, which matters if its lanes may overlap.
            Ir::VStore if !is_apart => {
                let words = self.as_words(ty)?;
                let inputs = [
                    self.vector("vid.v", words, &[]).into(),
                    self.register(step).into(),
                ];
                let offsets = self.vector("vmul.vx", words, &inputs);
                (
                    format!("oxei{}", self.word_bits()),
                    vec![base, offsets.into()],
                )
            }
            _ => (
                format!("se{}", lane.bits()),
                vec![base, self.register(step).into()],
            ),
        })
    }

    /// As many addresses as `ty` has lanes.
    fn as_words(&self, ty: VectorType) -> Result<VectorType> {
        let words = ty.with_lane(Lane::int(self.word_bits() as u32));
        if !layout_of(words).exists() {
            return Err(self.unsupported(&format!("an address for each lane of an `{ty}`")));
        }
        Ok(words)
    }

    /// The offsets of the elements of `size` bytes that `indices` name, and the bits in each. The
    /// processor takes offsets as unsigned, so one that may be negative must fill a word.
    fn offsets(&mut self, indices: Value, size: u32) -> Result<(Register, u32)> {
        let (ty, whole) = (self.ir.vector_type_of(indices), Source::Value(indices));
        let (factor, bits) = (Source::Number(size.into()), ty.lane().bits());
        let words = match self.made_here(whole) {
            Some((LaneOp::ZExt, narrow)) if size == 1 => {
                let bits = self.ir.vector_type_of(narrow[0]).lane().bits();
                if i64::from(bits) <= self.word_bits() {
                    return Ok((self.register(narrow[0]), bits));
                }
                self.as_words(ty)?
            }
            Some((LaneOp::ZExt, narrow)) if i64::from(bits) <= self.word_bits() => {
                let ty = self.ir.vector_type_of(narrow[0]);
                let offsets = self.binary("vwmulu.v", ty, Source::Value(narrow[0]), factor);
                return Ok((offsets, 2 * ty.lane().bits()));
            }
            Some((LaneOp::And, args))
                if bits == 32
                    && matches!(
                        self.lane_number(Source::Value(args[1])),
                        Some(0..=0xfff_ffff)
                    ) =>
            {
                ty
            }
            _ => self.as_words(ty)?,
        };
        let wide = words.lane().bits();
        let elements = match wide / bits {
            0 => Source::Group(self.each(LaneOp::Trunc, words, &[indices])),
            1 => whole,
            2 => return Ok((self.binary("vwmul.v", ty, whole, factor), wide)),
            _ => Source::Group(self.convert_lanes(LaneOp::SExt, words, indices)),
        };
        let offsets = match size.ilog2() {
            0 => self.group(elements, words),
            shift => self.binary("vsll.v", words, elements, Source::Number(shift.into())),
        };
        Ok((offsets, wide))
    }

    /// A vector with an `i64` in every lane, on RV32.
    pub(super) fn splat_through_memory(&mut self, ty: VectorType, halves: &[Register]) -> Register {
        let place = Address::of_slot(self.new_slot(8, 8));
        self.store(Type::I64, place, halves);
        let inputs = [self.address_register(place).into(), ZERO.into()];
        self.vector("vlse64.v", ty, &inputs)
    }
}
