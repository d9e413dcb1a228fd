//! Floating point on the host's own unit.
//!
//! Both machines follow IEEE 754 and detect tininess after rounding, so with the guest's rounding
//! mode in `mxcsr` the results and the flags agree. They differ over which NaN results, and over
//! conversions that are out of range. A NaN result is replaced, once something other than arithmetic is
//! about to see it. The other cases are tested for and
//! stepped; any flag that the host has raised by then is one that the step raises too. So are the
//! rare instructions whose own rounding mode the host would have to switch to.

use std::cmp::Ordering;

use callpipe_riscv::isa::DYNAMIC_ROUNDING;
use dynasmrt::{DynasmApi, dynasm};

use super::{Cold, Emitter};
use crate::float::{Double, Format, Rounding, Single};
use crate::hart::{FloatOperation, Instruction, IntegerType, Precision, SignSource};
use crate::translator::Then;
use crate::translator::facts::{members, only};
use crate::translator::frame::{RAX, field, float_slot, host_rounding};
use crate::translator::idioms::QUIET;
use crate::translator::state::FLOATS;

/// The out-of-line code for a result, or one of two, that is a NaN.
pub(super) struct NanResult {
    jump: u32,
    hosts: [u8; 2],
    precision: Precision,
}

/// The same for a multiply-add whose addend is one.
pub(super) struct NanAddend {
    jump: u32,
    factors: [u8; 2],
    precision: Precision,
    site: u32,
}

/// Writes the single or the double form of `op first, …, source`, from a guest register.
macro_rules! scalar {
    ($self:ident, $precision:expr, $single:ident $double:ident, [$($register:expr),+], $guest:expr) => {
        match ($precision, $self.state.map[FLOATS].of($guest), float_slot($guest)) {
            (Precision::Single, Some(host), _) => dynasm!($self.draft.ops; $single $(Rx($register)),+, Rx(host)),
            (Precision::Double, Some(host), _) => dynasm!($self.draft.ops; $double $(Rx($register)),+, Rx(host)),
            (Precision::Single, None, slot) => dynasm!($self.draft.ops; $single $(Rx($register)),+, DWORD [rbp + slot]),
            (Precision::Double, None, slot) => dynasm!($self.draft.ops; $double $(Rx($register)),+, QWORD [rbp + slot]),
        }
    };
}

/// Writes the single or the double form of an instruction with the same operands.
macro_rules! either {
    ($self:ident, $precision:expr, $single:ident $double:ident, $($operands:tt)+) => {
        match $precision {
            Precision::Single => dynasm!($self.draft.ops; $single $($operands)+),
            Precision::Double => dynasm!($self.draft.ops; $double $($operands)+),
        }
    };
}

impl Emitter<'_> {
    /// The vector register that holds a guest register, which is `scratch` if none did.
    pub(super) fn float_in_register(&mut self, guest: u8, scratch: u8) -> u8 {
        self.state.map[FLOATS].of(guest).unwrap_or_else(|| {
            dynasm!(self.draft.ops; vmovsd Rx(scratch), QWORD [rbp + float_slot(guest)]);
            scratch
        })
    }

    pub(super) fn define_float(&mut self, guest: u8, host: u8) {
        self.state.overwrite(FLOATS, guest);
        match self.state.map[FLOATS].of(guest) {
            Some(home) => self.copy_float(home, host),
            None => dynasm!(self.draft.ops; vmovsd QWORD [rbp + float_slot(guest)], Rx(host)),
        }
    }

    pub(super) fn copy_float(&mut self, to: u8, from: u8) {
        if to != from {
            dynasm!(self.draft.ops; vmovaps Rx(to), Rx(from));
        }
    }

    pub(super) fn add_nan_box(&mut self, host: u8) {
        dynasm!(self.draft.ops; vorps Rx(host), Rx(host), [rbp + field!(constants.nan_box)]);
    }

    /// Translates the operation, or returns false having written nothing.
    pub(super) fn float(
        &mut self,
        instruction: &Instruction,
        operation: FloatOperation,
        precision: Precision,
    ) -> bool {
        use FloatOperation::*;
        let Instruction {
            rd,
            rs1,
            rs2,
            rs3,
            rounding,
            ..
        } = *instruction;
        let is_valid = rounding == DYNAMIC_ROUNDING || Rounding::from_number(rounding).is_some();
        let is_supported = match operation {
            Classify | InjectSign(_) | Extreme(_) | Equal | Less | LessOrEqual | ToBits
            | FromBits => true,
            FromOtherPrecision if precision == Precision::Double => is_valid,
            FromInteger(_) | ToInteger(_) => is_valid,
            _ => rounding == DYNAMIC_ROUNDING,
        };
        if !is_supported {
            return false;
        }
        let sources = &[rs1, rs2, rs3][..operation.float_sources()];
        if (precision == Precision::Single) != (operation == FromOtherPrecision)
            && operation != ToBits
        {
            self.check_boxes(sources);
        }

        let home = self.state.map[FLOATS].of(rd);
        let work = home.unwrap_or(0);
        // A scalar instruction copies the rest of its first source, which carries the NaN box over.
        match operation {
            Add | Subtract | Multiply | Divide | SquareRoot => {
                let a = self.float_in_register(rs1, 1);
                match operation {
                    Add => scalar!(self, precision, vaddss vaddsd, [work, a], rs2),
                    Subtract => scalar!(self, precision, vsubss vsubsd, [work, a], rs2),
                    Multiply => scalar!(self, precision, vmulss vmulsd, [work, a], rs2),
                    Divide => scalar!(self, precision, vdivss vdivsd, [work, a], rs2),
                    _ => either!(self, precision, vsqrtss vsqrtsd, Rx(work), Rx(a), Rx(a)),
                }
                self.define_result(rd, work, precision);
            }
            MultiplyAdd {
                negate_product,
                negate_addend,
            } => {
                let work = if rd != rs3 && sources.contains(&rd) {
                    0
                } else {
                    work
                };
                let addend = self.float_in_register(rs3, 0);
                either!(self, precision, vucomiss vucomisd, Rx(addend), Rx(addend));
                dynasm!(self.draft.ops; jp DWORD 0);
                let site = self.site(Then::Step);
                self.resuming.push(site);
                self.cold.push(Cold::NanAddend(NanAddend {
                    jump: self.draft.here(),
                    factors: [rs1, rs2],
                    precision,
                    site,
                }));
                self.copy_float(work, addend);
                let a = self.float_in_register(rs1, 1);
                match (negate_product, negate_addend) {
                    (false, false) => {
                        scalar!(self, precision, vfmadd231ss vfmadd231sd, [work, a], rs2)
                    }
                    (false, true) => {
                        scalar!(self, precision, vfmsub231ss vfmsub231sd, [work, a], rs2)
                    }
                    (true, false) => {
                        scalar!(self, precision, vfnmadd231ss vfnmadd231sd, [work, a], rs2)
                    }
                    (true, true) => {
                        scalar!(self, precision, vfnmsub231ss vfnmsub231sd, [work, a], rs2)
                    }
                }
                self.define_result(rd, work, precision);
            }
            FromOtherPrecision => {
                let a = self.float_in_register(rs1, 1);
                dynasm!(self.draft.ops; vmovsd xmm0, QWORD [rbp + field!(constants.nan_box)]);
                either!(self, precision, vcvtsd2ss vcvtss2sd, Rx(work), xmm0, Rx(a));
                self.define_result(rd, work, precision);
            }
            InjectSign(source) => self.inject_sign(instruction, source, precision),
            Extreme(wanted) => self.extreme(instruction, wanted, precision),
            Equal | Less | LessOrEqual => self.compare_floats(instruction, operation, precision),
            ToInteger(to) => self.float_to_integer(instruction, to, precision),
            FromInteger(from) => self.integer_to_float(instruction, from, precision),
            ToBits => {
                let (a, host) = (self.float_in_register(rs1, 0), self.destination(rd));
                dynasm!(self.draft.ops; vmovq Rq(host), Rx(a));
                self.define_at(precision == Precision::Double, rd, host);
            }
            FromBits => {
                let (wide, host) = (precision == Precision::Double, home.unwrap_or(0));
                let bits = self.value_at(wide, rs1);
                let bits = self.in_register(wide, bits, RAX);
                dynasm!(self.draft.ops; vmovq Rx(host), Rq(bits));
                if !wide {
                    self.add_nan_box(host);
                }
                self.define_float(rd, host);
            }
            Classify => self.classify(instruction, precision),
        }
        true
    }

    fn check_boxes(&mut self, sources: &[u8]) {
        for (index, &source) in sources.iter().enumerate() {
            if self.facts.is_boxed(source) || sources[..index].contains(&source) {
                continue;
            }
            self.jump_unless_boxed(source);
            self.exit_to(Then::Step);
        }
    }

    /// Writes a jump, which has yet to be aimed.
    pub(super) fn jump_unless_boxed(&mut self, guest: u8) {
        match self.state.map[FLOATS].of(guest) {
            Some(host) => dynasm!(self.draft.ops; vpextrd ecx, Rx(host), 1; inc ecx),
            None => dynasm!(self.draft.ops; cmp DWORD [rbp + float_slot(guest) + 4], -1),
        }
        dynasm!(self.draft.ops; jne DWORD 0);
    }

    /// Defines a register as a result in which any NaN is to become the canonical one.
    fn define_result(&mut self, guest: u8, host: u8, precision: Precision) {
        let has_home = self.state.map[FLOATS].of(guest).is_some();
        if !has_home {
            self.test_for_nan([host; 2], precision);
        }
        self.define_float(guest, host);
        self.state.unfinished.uncanonical[precision as usize] |= u32::from(has_home) << guest;
    }

    /// Makes canonical the NaNs that results of one precision may have left in these registers.
    pub(super) fn canonicalise(&mut self, registers: u32, precision: Precision) {
        let (homes, pending) = (
            self.state.map[FLOATS],
            &mut self.state.unfinished.uncanonical,
        );
        let mut hosts =
            members(pending[precision as usize] & registers).filter_map(|it| homes.of(it));
        pending[precision as usize] &= !registers;
        while let Some(first) = hosts.next() {
            self.test_for_nan([first, hosts.next().unwrap_or(first)], precision);
        }
    }

    fn test_for_nan(&mut self, hosts: [u8; 2], precision: Precision) {
        either!(self, precision, vucomiss vucomisd, Rx(hosts[0]), Rx(hosts[1]));
        dynasm!(self.draft.ops; jp DWORD 0);
        self.cold.push(Cold::Nan(NanResult {
            jump: self.draft.here(),
            hosts,
            precision,
        }));
    }

    pub(super) fn replace_nan(
        &mut self,
        NanResult {
            jump,
            hosts,
            precision,
        }: NanResult,
    ) {
        self.draft.land(jump);
        let nan = field!(constants.nan) + 8 * precision as i32;
        for host in members(only(hosts[0]) | only(hosts[1])) {
            either!(self, precision, vucomiss vucomisd, Rx(host), Rx(host));
            dynasm!(self.draft.ops; jnp DWORD 0);
            let is_number = self.draft.here();
            dynasm!(self.draft.ops; vmovsd Rx(host), QWORD [rbp + nan]);
            self.draft.land(is_number);
        }
        self.jump_to(jump);
    }

    /// Zero times infinity plus a quiet NaN is invalid on RISC-V, and need not be on x86.
    pub(super) fn check_factors(&mut self, case: NanAddend) {
        let NanAddend { jump, site, .. } = case;
        self.draft.land(jump);
        self.state.map =
            self.translations.maps[self.translations.sites[site as usize].map as usize];
        dynasm!(self.draft.ops; vxorps xmm1, xmm1, xmm1);
        for factor in case.factors {
            scalar!(self, case.precision, vucomiss vucomisd, [1], factor);
            dynasm!(self.draft.ops; setnp cl; sete al; test al, cl; jne DWORD 0);
            let jump = self.draft.here();
            self.cold.push(Cold::Exit { jump, site });
        }
        self.jump_to(jump);
    }

    fn inject_sign(&mut self, instruction: &Instruction, source: SignSource, precision: Precision) {
        let sign = field!(constants.sign) + 16 * precision as i32;
        let host = self.state.map[FLOATS].of(instruction.rd).unwrap_or(0);
        let a = self.float_in_register(instruction.rs1, 0);
        match (source, instruction.rs1 == instruction.rs2) {
            (SignSource::Same, true) => return self.define_float(instruction.rd, a),
            (SignSource::Opposite, true) => {
                dynasm!(self.draft.ops; vxorps Rx(host), Rx(a), [rbp + sign])
            }
            _ => {
                // Make the sign bit of `xmm1` say whether that of `a` has to flip.
                let b = self.float_in_register(instruction.rs2, 1);
                match source {
                    SignSource::Same => {
                        dynasm!(self.draft.ops; vxorps xmm1, Rx(a), Rx(b); vandps xmm1, xmm1, [rbp + sign])
                    }
                    SignSource::Opposite => {
                        dynasm!(self.draft.ops; vxorps xmm1, Rx(a), Rx(b); vandnps xmm1, xmm1, [rbp + sign])
                    }
                    SignSource::Product => {
                        dynasm!(self.draft.ops; vandps xmm1, Rx(b), [rbp + sign])
                    }
                }
                dynasm!(self.draft.ops; vxorps Rx(host), Rx(a), xmm1);
            }
        }
        self.define_float(instruction.rd, host);
    }

    fn extreme(&mut self, instruction: &Instruction, wanted: Ordering, precision: Precision) {
        let a = self.float_in_register(instruction.rs1, 0);
        let b = self.float_in_register(instruction.rs2, 1);
        either!(self, precision, vucomiss vucomisd, Rx(a), Rx(b));
        dynasm!(self.draft.ops; jp DWORD 0);
        self.step_and_resume();
        // Of two zeros x86 returns the second, so both orders are combined to get the sign right.
        if wanted == Ordering::Less {
            either!(self, precision, vminss vminsd, xmm0, Rx(a), Rx(b));
            scalar!(self, precision, vminss vminsd, [1, b], instruction.rs1);
            dynasm!(self.draft.ops; vorps xmm0, xmm0, xmm1);
        } else {
            either!(self, precision, vmaxss vmaxsd, xmm0, Rx(a), Rx(b));
            scalar!(self, precision, vmaxss vmaxsd, [1, b], instruction.rs1);
            dynasm!(self.draft.ops; vandps xmm0, xmm0, xmm1);
        }
        self.define_float(instruction.rd, 0);
    }

    /// Compares `rs2` with `rs1`, because x86's "above" is false for a NaN and its "below" is not.
    fn compare_floats(
        &mut self,
        instruction: &Instruction,
        operation: FloatOperation,
        precision: Precision,
    ) {
        let b = self.float_in_register(instruction.rs2, 0);
        dynasm!(self.draft.ops; xor eax, eax);
        if operation == FloatOperation::Equal {
            scalar!(self, precision, vucomiss vucomisd, [b], instruction.rs1);
        } else if instruction.immediate == QUIET {
            scalar!(self, precision, vucomiss vucomisd, [b], instruction.rs1);
            dynasm!(self.draft.ops; jp DWORD 0);
            let (jump, from_cl) = (self.draft.here(), false);
            self.cold.push(Cold::ChangeFlags { jump, from_cl });
        } else {
            scalar!(self, precision, vcomiss vcomisd, [b], instruction.rs1);
        }
        match operation {
            FloatOperation::Less => dynasm!(self.draft.ops; seta al),
            FloatOperation::LessOrEqual => dynasm!(self.draft.ops; setae al),
            _ => dynasm!(self.draft.ops; sete al; setnp cl; and al, cl),
        }
        self.define(instruction.rd, RAX);
    }

    fn float_to_integer(
        &mut self,
        instruction: &Instruction,
        to: IntegerType,
        precision: Precision,
    ) {
        let (largest, signed) = match to {
            IntegerType::I32 => (i32::MAX.into(), true),
            IntegerType::U32 => (u32::MAX.into(), false),
            IntegerType::I64 => (i64::MAX, true),
            IntegerType::U64 => (i64::MAX, false),
        };
        // As integers, the bits of positive numbers are in order, and all others are above them.
        let mut a = self.float_in_register(instruction.rs1, 0);
        let (bound, sign_bit) = match precision {
            Precision::Single => {
                dynasm!(self.draft.ops; vmovd eax, Rx(a));
                ((largest as f32).to_bits().into(), 31)
            }
            Precision::Double => {
                dynasm!(self.draft.ops; vmovq rax, Rx(a));
                ((largest as f64).to_bits(), 63)
            }
        };
        if signed {
            dynasm!(self.draft.ops; btr rax, BYTE sign_bit);
        }
        dynasm!(self.draft.ops; mov rcx, QWORD bound as i64; cmp rax, rcx; jae DWORD 0);
        self.step_and_resume();

        let host = self.destination(instruction.rd);
        if instruction.rounding == DYNAMIC_ROUNDING {
            either!(self, precision, vcvtss2si vcvtsd2si, Rq(host), Rx(a));
        } else if instruction.rounding == Rounding::NearestAway as u8 {
            // Truncate, and add twice the rest, truncated. The steps between are exact.
            either!(self, precision, vcvttss2si vcvttsd2si, Rq(host), Rx(a));
            either!(self, precision, vcvtsi2ss vcvtsi2sd, xmm1, Rx(a), Rq(host));
            either!(self, precision, vsubss vsubsd, xmm1, Rx(a), xmm1);
            either!(self, precision, vaddss vaddsd, xmm1, xmm1, xmm1);
            either!(self, precision, vcvttss2si vcvttsd2si, rcx, xmm1);
            dynasm!(self.draft.ops; add Rq(host), rcx);
        } else {
            if instruction.rounding != Rounding::TowardZero as u8 {
                let mode = host_rounding(instruction.rounding) as i8;
                either!(self, precision, vroundss vroundsd, xmm0, Rx(a), Rx(a), mode);
                a = 0;
            }
            either!(self, precision, vcvttss2si vcvttsd2si, Rq(host), Rx(a));
        }
        self.define_at(!to.is_word(), instruction.rd, host);
    }

    fn integer_to_float(
        &mut self,
        instruction: &Instruction,
        from: IntegerType,
        precision: Precision,
    ) {
        let value = self.value_at(!from.is_word(), instruction.rs1);
        self.copy(!from.is_word(), RAX, value);
        match from {
            IntegerType::I32 => dynasm!(self.draft.ops; movsxd rax, eax),
            IntegerType::U32 => dynasm!(self.draft.ops; mov eax, eax),
            IntegerType::I64 => {}
            IntegerType::U64 => {
                dynasm!(self.draft.ops; test rax, rax; js DWORD 0);
                self.step_and_resume();
            }
        }
        let exact_bits = if precision == Precision::Single {
            f32::MANTISSA_DIGITS
        } else {
            f64::MANTISSA_DIGITS
        };
        if instruction.rounding != DYNAMIC_ROUNDING && !(from.is_word() && exact_bits >= 32) {
            // The instruction's own rounding mode does not matter if there is nothing to round.
            dynasm!(self.draft.ops
                ; mov rcx, rax
                ; sar rcx, exact_bits as i8
                ; inc rcx
                ; cmp rcx, 1
                ; ja DWORD 0
            );
            self.step_and_resume();
        }
        let host = self.state.map[FLOATS].of(instruction.rd).unwrap_or(0);
        dynasm!(self.draft.ops; vmovsd xmm0, QWORD [rbp + field!(constants.nan_box)]);
        either!(self, precision, vcvtsi2ss vcvtsi2sd, Rx(host), xmm0, rax);
        self.define_float(instruction.rd, host);
    }

    /// Only normal numbers are classified inline.
    fn classify(&mut self, instruction: &Instruction, precision: Precision) {
        const NEGATIVE_NORMAL: i32 = 1 << 1;
        const POSITIVE_NORMAL: i32 = 1 << 6;
        let (fraction_bits, all_ones) = match precision {
            Precision::Single => (Single::FRACTION_BITS, 2 * Single::BIAS + 1),
            Precision::Double => (Double::FRACTION_BITS, 2 * Double::BIAS + 1),
        };
        let a = self.float_in_register(instruction.rs1, 0);
        dynasm!(self.draft.ops
            ; vmovq rax, Rx(a)
            ; shr rax, fraction_bits as i8
            ; lea ecx, [rax + 1]
            ; test ecx, all_ones - 1
            ; je DWORD 0
        );
        self.step_and_resume();
        dynasm!(self.draft.ops
            ; test eax, all_ones + 1
            ; mov eax, POSITIVE_NORMAL
            ; mov ecx, NEGATIVE_NORMAL
            ; cmovne eax, ecx
        );
        self.define(instruction.rd, RAX);
    }
}
