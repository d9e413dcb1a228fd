//! Integer operations.

use dynasmrt::{DynasmApi, dynasm};

use super::Emitter;
use super::operands::Value::{self, Constant, Register, Slot};
use super::operands::{from_any, from_memory, on_registers};
use crate::hart::{DISCARD, Instruction, Integer};
use crate::translator::code::Place;
use crate::translator::frame::{RAX, RCX, RDX, field, integer_slot};
use crate::translator::state::INTEGERS;

impl Emitter<'_> {
    pub(super) fn integer(
        &mut self,
        instruction: &Instruction,
        operation: Integer,
        word: bool,
        immediate: bool,
    ) {
        use Integer::*;
        let Instruction { rd, rs1, rs2, .. } = *instruction;
        if rd == DISCARD {
            return;
        }
        let constant = immediate.then_some(instruction.immediate as i32);
        // An operation that cannot tell the widths apart is best done on words as they are.
        let on_words = !operation.depends_on_width()
            && self.facts.is_word(rs1)
            && self.facts.is_word(rs2)
            && (self.is_unextended(rs1) || self.is_unextended(rs2));
        let masks = operation == And && matches!(constant, Some(0..));
        let wide = self.is_rv64() && !word && !on_words && !masks;
        let is_shift = matches!(operation, ShiftLeft | ShiftRight | ShiftRightSigned);
        let reads_low_half = matches!(
            (operation, constant),
            (ShiftLeft, Some(32..))
                | (
                    ShiftWordLeft | ShiftWordAdd(_) | ExtendByte | ExtendHalf | ZeroExtendHalf,
                    _
                )
        );
        let a = self.value_at(wide && !reads_low_half, rs1);
        let b = constant.map_or_else(|| self.value_at(wide && !is_shift, rs2), Constant);
        let host = self.destination(rd);

        let in_place = [
            Some(Add),
            Some(Or),
            None,
            None,
            Some(And),
            Some(Subtract),
            Some(Xor),
        ]
        .iter()
        .position(|&basic| basic == Some(operation))
        .filter(|_| a == Slot(integer_slot(rd)) && (wide || !self.is_rv64()));
        if let Some(number) = in_place {
            self.on_slot(number as u8, wide, integer_slot(rd), b);
            return self.state.overwrite(INTEGERS, rd);
        }
        match (operation, a, b) {
            (Add, _, Constant(0))
                if word
                    && self.facts.is_word(rs1)
                    && a == Register(host)
                    && rd == rs1
                    && host != RAX => {}
            (Add, _, Constant(0)) if word && self.is_rv64() => self.define_extended(rd, a),
            (Add, Register(source), Constant(0)) => self.define(rd, source),
            _ => {
                let result = self.compute(operation, wide, host, a, b);
                // x86 clears the upper half, which is the sign extension if the top bit is clear.
                let is_positive = masks
                    || matches!(
                        (operation, b),
                        (ShiftRight, Constant(1..)) | (Less | LessUnsigned, _)
                    );
                self.define_at(wide || is_positive, rd, result);
            }
        }
    }

    /// Computes an operation, in `host` if that is convenient, and returns where the result is.
    /// The scratch registers may change; either operand may be `rax`, but neither `rcx`.
    pub(super) fn compute(
        &mut self,
        operation: Integer,
        wide: bool,
        host: u8,
        a: Value,
        b: Value,
    ) -> u8 {
        use Integer::*;
        let commutes = matches!(operation, And | Or | Xor | XorNot | Multiply);
        let (a, b) = if commutes && b == Register(host) {
            (b, a)
        } else {
            (a, b)
        };
        // x86 overwrites its first operand, which must not destroy the second before it is read.
        let work = if b == Register(host) && a != b {
            RCX
        } else {
            host
        };
        macro_rules! two_address {
            ($form:ident, $op:ident, $target:tt, $source:expr) => {{
                let source = $source;
                self.copy(wide, work, a);
                $form!(self, $op, wide, $target, source);
                work
            }};
        }
        macro_rules! unary {
            ($op:ident) => {{
                let source = self.not_constant(wide, a, RCX);
                from_memory!(self, $op, wide, [host], source);
                host
            }};
        }
        match (operation, b) {
            (Add, _) => self.add_into(wide, host, a, b),
            (And, Constant(0xff)) => self.extend(host, a, 8, false),
            (And, Constant(0xffff)) => self.extend(host, a, 16, false),
            (Subtract | And | Or | Xor, _) => {
                match operation {
                    Subtract => two_address!(from_any, sub, work, b),
                    And => two_address!(from_any, and, work, b),
                    Or => two_address!(from_any, or, work, b),
                    _ => two_address!(from_any, xor, work, b),
                };
                self.tested = Some((work, self.draft.here()));
                return work;
            }
            (Multiply | ZeroIfZero, Constant(0)) => self.copy(wide, host, Constant(0)),
            (Multiply, Constant(factor)) => {
                let source = self.in_register(wide, a, RCX);
                match wide {
                    true => dynasm!(self.draft.ops; imul Rq(host), Rq(source), factor),
                    false => dynasm!(self.draft.ops; imul Rd(host), Rd(source), factor),
                }
            }
            (Multiply, _) => return two_address!(from_memory, imul, [work], b),
            (Less | LessUnsigned, _) => {
                self.compare(wide, a, b);
                match operation {
                    Less => dynasm!(self.draft.ops; setl cl),
                    _ => dynasm!(self.draft.ops; setb cl),
                }
                dynasm!(self.draft.ops; movzx Rd(host), cl);
            }
            (ShiftLeft | ShiftRight | ShiftRightSigned | RotateLeft | RotateRight, _) => {
                return self.shift(operation, wide, host, a, b);
            }
            (MultiplyHigh | MultiplyHighMixed | MultiplyHighUnsigned, _) => {
                return self.multiply_high(operation, wide, a, b);
            }
            (Divide | DivideUnsigned | Remainder | RemainderUnsigned, _) => {
                return self.divide(operation, wide, a, b);
            }
            (ShiftAdd(amount), _) => self.scaled_add(wide, host, a, amount, b),
            (ShiftWordAdd(amount), _) => {
                self.extend(RCX, a, 32, false);
                self.scaled_add(wide, host, Register(RCX), amount, b);
            }
            (ShiftWordLeft, _) => {
                self.extend(host, a, 32, false);
                if b != Constant(0) {
                    return self.shift(ShiftLeft, wide, host, Register(host), b);
                }
            }
            (AndNot | OrNot | XorNot, _) => {
                self.copy(wide, RCX, b);
                on_registers!(self, not, wide, [RCX]);
                match operation {
                    AndNot => from_any!(self, and, wide, RCX, a),
                    OrNot => from_any!(self, or, wide, RCX, a),
                    _ => from_any!(self, xor, wide, RCX, a),
                }
                return RCX;
            }
            (Minimum | MinimumUnsigned | Maximum | MaximumUnsigned, _) => {
                self.copy(wide, RCX, b);
                self.copy(wide, host, a);
                on_registers!(self, cmp, wide, [host, RCX]);
                match operation {
                    Minimum => on_registers!(self, cmovg, wide, [host, RCX]),
                    MinimumUnsigned => on_registers!(self, cmova, wide, [host, RCX]),
                    Maximum => on_registers!(self, cmovl, wide, [host, RCX]),
                    _ => on_registers!(self, cmovb, wide, [host, RCX]),
                }
            }
            (ZeroIfZero | ZeroUnlessZero, _) => {
                self.compare(wide, b, Constant(0));
                self.copy(wide, host, a);
                self.copy(wide, RCX, Constant(0));
                match operation {
                    ZeroIfZero => on_registers!(self, cmove, wide, [host, RCX]),
                    _ => on_registers!(self, cmovne, wide, [host, RCX]),
                }
            }
            (LeadingZeros, _) => return unary!(lzcnt),
            (TrailingZeros, _) => return unary!(tzcnt),
            (CountOnes, _) => return unary!(popcnt),
            (ExtendByte, _) => self.extend(host, a, 8, true),
            (ExtendHalf, _) => self.extend(host, a, 16, true),
            (ZeroExtendHalf, _) => self.extend(host, a, 16, false),
            (ReverseBytes, _) => {
                self.copy(wide, host, a);
                on_registers!(self, bswap, wide, [host]);
            }
            (FillBytes, _) => {
                self.copy(wide, host, a);
                dynasm!(self.draft.ops
                    ; vmovq xmm0, Rq(host)
                    ; vpxor xmm1, xmm1, xmm1
                    ; vpcmpeqb xmm0, xmm0, xmm1
                    ; vmovq Rq(host), xmm0
                );
                on_registers!(self, not, wide, [host]);
            }
            (ClearBit | InvertBit | SetBit | ExtractBit, _) => {
                self.copy(wide, RCX, b);
                self.copy(wide, host, a);
                match operation {
                    ClearBit => on_registers!(self, btr, wide, [host, RCX]),
                    InvertBit => on_registers!(self, btc, wide, [host, RCX]),
                    SetBit => on_registers!(self, bts, wide, [host, RCX]),
                    _ => {
                        on_registers!(self, shrx, wide, [host, host, RCX]);
                        on_registers!(self, and, false, [host], 1);
                    }
                }
            }
        }
        host
    }

    /// Extends the low `bits` of a value to the guest's full width.
    pub(super) fn extend(&mut self, host: u8, value: Value, bits: u8, signed: bool) {
        let source = self.in_register(false, value, host);
        match (bits, signed, self.is_rv64()) {
            (8, false, _) => dynasm!(self.draft.ops; movzx Rd(host), Rb(source)),
            (8, true, false) => dynasm!(self.draft.ops; movsx Rd(host), Rb(source)),
            (8, true, true) => dynasm!(self.draft.ops; movsx Rq(host), Rb(source)),
            (16, false, _) => dynasm!(self.draft.ops; movzx Rd(host), Rw(source)),
            (16, true, false) => dynasm!(self.draft.ops; movsx Rd(host), Rw(source)),
            (16, true, true) => dynasm!(self.draft.ops; movsx Rq(host), Rw(source)),
            (_, false, _) => dynasm!(self.draft.ops; mov Rd(host), Rd(source)),
            (_, true, _) => dynasm!(self.draft.ops; movsxd Rq(host), Rd(source)),
        }
    }

    /// `host = (index << amount) + base`.
    fn scaled_add(&mut self, wide: bool, host: u8, index: Value, amount: u8, base: Value) {
        let index = self.in_register(wide, index, RCX);
        let base = self.in_register(wide, base, if index == RAX { RCX } else { RAX });
        self.load_address(wide, host, Place::indexed(base, index, amount));
    }

    /// x86 takes the amount modulo the width, just as RISC-V does.
    fn shift(&mut self, operation: Integer, wide: bool, host: u8, a: Value, b: Value) -> u8 {
        if let (Integer::ShiftLeft, Register(source), Constant(amount @ 1..=3)) = (operation, a, b)
            && source != host
        {
            self.load_address(wide, host, Place::scaled(source, amount as u8));
        } else if let Constant(amount) = b {
            self.copy(wide, host, a);
            match operation {
                Integer::ShiftLeft => on_registers!(self, shl, wide, [host], amount),
                Integer::ShiftRight => on_registers!(self, shr, wide, [host], amount),
                Integer::ShiftRightSigned => on_registers!(self, sar, wide, [host], amount),
                Integer::RotateLeft => on_registers!(self, rol, wide, [host], amount),
                _ => on_registers!(self, ror, wide, [host], amount),
            }
        } else if let Integer::RotateLeft | Integer::RotateRight = operation {
            self.copy(false, RCX, b);
            self.copy(wide, host, a);
            match (operation, wide) {
                (Integer::RotateLeft, true) => dynasm!(self.draft.ops; rol Rq(host), cl),
                (Integer::RotateLeft, false) => dynasm!(self.draft.ops; rol Rd(host), cl),
                (_, true) => dynasm!(self.draft.ops; ror Rq(host), cl),
                (_, false) => dynasm!(self.draft.ops; ror Rd(host), cl),
            }
        } else {
            let amount = self.in_register(false, b, RCX);
            let source = self.not_constant(wide, a, if amount == RAX { RCX } else { RAX });
            match operation {
                Integer::ShiftLeft => from_memory!(self, shlx, wide, [host], source, amount),
                Integer::ShiftRight => from_memory!(self, shrx, wide, [host], source, amount),
                _ => from_memory!(self, sarx, wide, [host], source, amount),
            }
        }
        host
    }

    /// Puts the operands in `rax` and `rcx`, and runs `write` with `rdx` free.
    fn with_rdx(&mut self, wide: bool, a: Value, b: Value, write: impl FnOnce(&mut Self)) -> u8 {
        let saved = field!(integers) + 8 * i32::from(RDX);
        self.copy(wide, RCX, b);
        self.copy(wide, RAX, a);
        dynasm!(self.draft.ops; mov [rbp + saved], rdx);
        write(self);
        dynasm!(self.draft.ops; mov rdx, [rbp + saved]);
        RAX
    }

    fn multiply_high(&mut self, operation: Integer, wide: bool, a: Value, b: Value) -> u8 {
        self.with_rdx(wide, a, b, |this| match operation {
            Integer::MultiplyHigh => {
                on_registers!(this, imul, wide, [RCX]);
                this.copy(wide, RAX, Register(RDX));
            }
            _ => {
                this.copy(wide, RDX, Register(RAX));
                on_registers!(this, mulx, wide, [RAX, RAX, RCX]);
                if operation == Integer::MultiplyHighMixed {
                    // Read as unsigned, a negative `a` is too large by 2^XLEN: take `b` off.
                    on_registers!(this, sar, wide, [RDX], if wide { 63 } else { 31 });
                    on_registers!(this, and, wide, [RDX, RCX]);
                    on_registers!(this, sub, wide, [RAX, RDX]);
                }
            }
        })
    }

    /// x86 traps on a zero divisor and on overflow, which needs a divisor of -1. RISC-V does not.
    fn divide(&mut self, operation: Integer, wide: bool, a: Value, b: Value) -> u8 {
        let signed = matches!(operation, Integer::Divide | Integer::Remainder);
        let wants_remainder = matches!(operation, Integer::Remainder | Integer::RemainderUnsigned);
        self.with_rdx(wide, a, b, |this| {
            // RISC-V's answers for a zero divisor.
            if wants_remainder {
                this.copy(wide, RDX, Register(RAX));
            } else {
                this.copy(wide, RDX, Constant(-1));
            }
            on_registers!(this, test, wide, [RCX, RCX]);
            dynasm!(this.draft.ops; je DWORD 0);
            let by_zero = this.draft.here();
            if signed {
                // To divide by -1, divide the negated dividend by 1.
                this.copy(wide, RDX, Register(RAX));
                on_registers!(this, neg, wide, [RDX]);
                on_registers!(this, cmp, wide, [RCX], -1);
                on_registers!(this, cmove, wide, [RAX, RDX]);
                this.copy(wide, RDX, Constant(1));
                on_registers!(this, cmove, wide, [RCX, RDX]);
                if wide {
                    dynasm!(this.draft.ops; cqo)
                } else {
                    dynasm!(this.draft.ops; cdq)
                }
                on_registers!(this, idiv, wide, [RCX]);
            } else {
                dynasm!(this.draft.ops; xor edx, edx);
                on_registers!(this, div, wide, [RCX]);
            }
            if !wants_remainder {
                this.copy(wide, RDX, Register(RAX));
            }
            this.draft.land(by_zero);
            this.copy(wide, RAX, Register(RDX));
        })
    }
}
