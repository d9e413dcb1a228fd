//! How constants get into registers.

use callpipe_codegen::select::{Parts, Values};
use callpipe_codegen::{Immediate, Kind, Register};
use callpipe_ir::{Type, Value};
use smallvec::smallvec;

use super::Selector;
use crate::backend::{ZERO, fits_immediate};
use crate::isa::Op;
use crate::syntax::{Modifier, constant_sequence};

/// A longer `li` than this is slower than a load.
const LONGEST_LI: usize = 3;

impl Selector<'_> {
    /// The number that `value` is, if that fits an instruction.
    pub(super) fn immediate(&self, value: Value) -> Option<i64> {
        self.number(value).filter(|&number| fits_immediate(number))
    }

    pub(super) fn constant(&mut self, ty: Type, number: i128) -> Parts {
        if self.processor.has_float(ty) {
            return smallvec![self.float_constant(ty, number as i64)];
        }
        let (bits, word) = (self.word_bits() as usize, self.processor.word_type());
        (0..self.part_count(ty))
            .map(|part| self.integer_constant(word.wrap(number >> (part * bits)) as i64))
            .collect()
    }

    pub(super) fn integer_constant(&mut self, number: i64) -> Register {
        if number == 0 {
            ZERO
        } else if i32::try_from(number).is_ok()
            || constant_sequence(number, self.processor.isa.xlen).len() <= LONGEST_LI
        {
            self.compute(Kind::Pure, Op::Li, &[], number.into(), 0)
        } else {
            self.load_constant(Op::Ld, number as u64)
        }
    }

    fn float_constant(&mut self, ty: Type, bits: i64) -> Register {
        match (ty, bits) {
            (Type::F32, 0) => self.op(Op::FmvWX, &[ZERO]),
            // The low half of an entry comes first.
            (Type::F32, _) => self.load_constant(Op::Flw, u64::from(bits as u32)),
            (_, 0) => self.op(Op::FcvtDW, &[ZERO]),
            _ => self.load_constant(Op::Fld, bits as u64),
        }
    }

    fn load_constant(&mut self, load: Op, bits: u64) -> Register {
        let address = self.pooled(bits);
        // What it reads never changes, so it counts as pure.
        let modifier = if self.is_position_independent() {
            Modifier::Whole
        } else {
            Modifier::None
        };
        self.compute(Kind::Pure, load, &[ZERO], address, modifier as u8)
    }

    /// A register with the `%hi` of an address.
    pub(super) fn upper(&mut self, address: Immediate) -> Register {
        let mut recent = (self.uppers.iter()).filter(|&&(.., time)| self.may_reuse(time));
        if let Some(&(_, register, _)) = recent.find(|&&(known, ..)| known == address) {
            return register;
        }
        let register = self.compute(Kind::Pure, Op::Lui, &[], address, Modifier::Hi as u8);
        if self.uppers.len() == self.uppers.inline_size() {
            self.uppers.remove(0);
        }
        self.uppers.push((address, register, self.selection.now()));
        register
    }
}
