//! Reading and writing guest integer registers, wherever they live.
//!
//! A word operation on RV64 must sign-extend its result, which x86 does in a separate instruction.
//! That is put off: a chain of word operations needs only the low halves, and extends once.
//! On RV32 the upper halves are never used at all.

use dynasmrt::{DynasmApi, dynasm};

use super::Emitter;
use crate::hart::DISCARD;
use crate::translator::code::Place;
use crate::translator::facts::only;
use crate::translator::frame::{RAX, RBP, RCX, integer_slot};
use crate::translator::state::INTEGERS;

/// An operand of an x86 instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Value {
    Register(u8),
    /// In the frame, at this distance from `rbp`.
    Slot(i8),
    Constant(i32),
}

use Value::{Constant, Register, Slot};

/// The number of `cmp` for [`Emitter::on_slot`].
const COMPARE: u8 = 7;

/// Writes `op first, …, source` on 64-bit or 32-bit registers, from a register or a slot.
macro_rules! from_memory {
    ($self:ident, $op:ident, $wide:expr, [$($register:expr),+], $source:expr $(, $last:expr)?) => {
        match ($wide, $source) {
            (true, Value::Register(source)) => dynasm!($self.draft.ops; $op $(Rq($register)),+, Rq(source) $(, Rq($last))?),
            (false, Value::Register(source)) => dynasm!($self.draft.ops; $op $(Rd($register)),+, Rd(source) $(, Rd($last))?),
            (true, Value::Slot(slot)) => dynasm!($self.draft.ops; $op $(Rq($register)),+, QWORD [BYTE rbp + slot] $(, Rq($last))?),
            (false, Value::Slot(slot)) => dynasm!($self.draft.ops; $op $(Rd($register)),+, DWORD [BYTE rbp + slot] $(, Rd($last))?),
            (_, Value::Constant(_)) => unreachable!("the caller has put constants in registers"),
        }
    };
}

/// Writes `op register, source`, where the source may be a constant too.
macro_rules! from_any {
    ($self:ident, $op:ident, $wide:expr, $register:expr, $source:expr) => {
        match ($wide, $source) {
            (true, Value::Constant(small @ -128..128)) => dynasm!($self.draft.ops; $op Rq($register), BYTE small as _),
            (false, Value::Constant(small @ -128..128)) => dynasm!($self.draft.ops; $op Rd($register), BYTE small as _),
            (true, Value::Constant(large)) => dynasm!($self.draft.ops; $op Rq($register), large),
            (false, Value::Constant(large)) => dynasm!($self.draft.ops; $op Rd($register), large),
            (wide, source) => from_memory!($self, $op, wide, [$register], source),
        }
    };
}

/// Writes `op first, …` on 64-bit or 32-bit registers, with perhaps a byte constant at the end.
macro_rules! on_registers {
    ($self:ident, $op:ident, $wide:expr, [$($register:expr),+] $(, $byte:expr)?) => {
        if $wide {
            dynasm!($self.draft.ops; $op $(Rq($register)),+ $(, BYTE ($byte) as _)?)
        } else {
            dynasm!($self.draft.ops; $op $(Rd($register)),+ $(, BYTE ($byte) as _)?)
        }
    };
}

pub(super) use {from_any, from_memory, on_registers};

impl Emitter<'_> {
    /// A guest register of which only the low 32 bits matter. The result may be `rax`.
    pub(super) fn low_value(&self, guest: u8) -> Value {
        match self.state.map[INTEGERS].of(guest) {
            Some(host) => Register(host),
            None if guest == 0 => Constant(0),
            None if self.in_rax == Some(guest) => Register(RAX),
            None => Slot(integer_slot(guest)),
        }
    }

    /// A whole guest register. The result may be `rax`.
    pub(super) fn value(&mut self, guest: u8) -> Value {
        let value = self.low_value(guest);
        if let Register(host) = value
            && self.is_unextended(guest)
        {
            dynasm!(self.draft.ops; movsxd Rq(host), Rd(host));
            self.state.unfinished.unextended &= !only(guest);
        }
        value
    }

    pub(super) fn value_at(&mut self, wide: bool, guest: u8) -> Value {
        if wide {
            self.value(guest)
        } else {
            self.low_value(guest)
        }
    }

    /// The same, but as a constant if that is known.
    pub(super) fn operand(&mut self, wide: bool, guest: u8) -> Value {
        (self.state.constant(guest)).map_or_else(|| self.value_at(wide, guest), Constant)
    }

    pub(super) fn is_unextended(&self, guest: u8) -> bool {
        self.state.unfinished.unextended & only(guest) != 0
    }

    /// Copies a value into a host register. This leaves the flags alone.
    pub(super) fn copy(&mut self, wide: bool, host: u8, value: Value) {
        match value {
            Register(source) if source == host => {}
            Constant(constant) if wide && constant < 0 => {
                dynasm!(self.draft.ops; mov Rq(host), DWORD constant)
            }
            Constant(constant) => dynasm!(self.draft.ops; mov Rd(host), constant),
            _ => from_memory!(self, mov, wide, [host], value),
        }
    }

    /// The host register that holds the value, which is `scratch` if none did.
    pub(super) fn in_register(&mut self, wide: bool, value: Value, scratch: u8) -> u8 {
        if let Register(host) = value {
            return host;
        }
        self.copy(wide, scratch, value);
        scratch
    }

    /// The value as a register or a slot.
    pub(super) fn not_constant(&mut self, wide: bool, value: Value, scratch: u8) -> Value {
        match value {
            Constant(_) => Register(self.in_register(wide, value, scratch)),
            _ => value,
        }
    }

    /// The host register in which to compute a new value of a guest register.
    pub(super) fn destination(&self, guest: u8) -> u8 {
        self.state.map[INTEGERS].of(guest).unwrap_or(RAX)
    }

    /// Makes a host register the value of a guest register.
    pub(super) fn define(&mut self, guest: u8, host: u8) {
        self.state.overwrite(INTEGERS, guest);
        let slot = integer_slot(guest);
        match self.state.map[INTEGERS].of(guest) {
            Some(home) => return self.copy(self.is_rv64(), home, Register(host)),
            None if guest == DISCARD => return,
            None if self.is_rv64() => dynasm!(self.draft.ops; mov [BYTE rbp + slot], Rq(host)),
            None => dynasm!(self.draft.ops; mov [BYTE rbp + slot], Rd(host)),
        }
        self.stays_in_rax = (host == RAX).then_some(guest);
    }

    /// The same for a result of the given width; a 32-bit one is to be sign-extended.
    pub(super) fn define_at(&mut self, wide: bool, guest: u8, host: u8) {
        if wide || !self.is_rv64() {
            self.define(guest, host);
        } else if self.state.map[INTEGERS].of(guest) == Some(host) {
            self.state.overwrite(INTEGERS, guest);
            self.state.unfinished.unextended |= only(guest);
        } else {
            self.define_extended(guest, Register(host));
        }
    }

    /// Gives a guest register the sign extension of a value's low half.
    pub(super) fn define_extended(&mut self, guest: u8, value: Value) {
        let host = self.destination(guest);
        match value {
            Register(source) => dynasm!(self.draft.ops; movsxd Rq(host), Rd(source)),
            Slot(slot) => dynasm!(self.draft.ops; movsxd Rq(host), DWORD [BYTE rbp + slot]),
            Constant(_) => self.copy(true, host, value),
        }
        self.define(guest, host);
    }

    /// Gives a guest register a constant, without touching `rax`.
    pub(super) fn constant(&mut self, guest: u8, constant: u64) {
        if guest == DISCARD {
            return;
        } else if let Ok(small) = i32::try_from(constant as i64) {
            let state = &mut self.state;
            state.overwrite(INTEGERS, guest);
            state.constants[usize::from(guest)] = small;
            (state.known, state.unwritten) =
                (state.known | only(guest), state.unwritten | only(guest));
            return;
        }
        let host = self.state.map[INTEGERS].of(guest).unwrap_or(RCX);
        dynasm!(self.draft.ops; mov Rq(host), QWORD constant as i64);
        self.define(guest, host);
    }

    /// Writes one of x86's eight basic operations, by its number, on a slot and a source.
    pub(super) fn on_slot(&mut self, number: u8, wide: bool, slot: i8, source: Value) {
        let (size, place) = (if wide { 8 } else { 4 }, Place::at(RBP, slot.into()));
        match source {
            Constant(small @ -128..128) => {
                self.draft.encode(size, &[0x83], number, place);
                self.draft.ops.push(small as u8);
            }
            Constant(large) => {
                self.draft.encode(size, &[0x81], number, place);
                self.draft.ops.push_i32(large);
            }
            _ => {
                let host = self.in_register(wide, source, RCX);
                self.draft.encode(size, &[8 * number + 1], host, place);
            }
        }
    }

    /// `host = place`, as a number.
    pub(super) fn load_address(&mut self, wide: bool, host: u8, place: Place) {
        self.draft
            .encode(if wide { 8 } else { 4 }, &[0x8d], host, place);
    }

    /// Sets the flags from `a - b`.
    pub(super) fn compare(&mut self, wide: bool, a: Value, b: Value) {
        match (a, b) {
            (Register(a), Constant(0)) => on_registers!(self, test, wide, [a, a]),
            (Slot(a), _) => self.on_slot(COMPARE, wide, a, b),
            _ => {
                let a = self.in_register(wide, a, RCX);
                from_any!(self, cmp, wide, a, b);
            }
        }
    }

    /// `host = a + b`.
    pub(super) fn add_into(&mut self, wide: bool, host: u8, a: Value, b: Value) {
        let (a, b) = if b == Register(host) || matches!(a, Constant(_)) {
            (b, a)
        } else {
            (a, b)
        };
        match (a, b) {
            (_, Constant(0)) => self.copy(wide, host, a),
            (Register(a), Register(b)) if a != host => {
                self.load_address(wide, host, Place::indexed(a, b, 0))
            }
            (Register(a), Constant(b)) if a != host => {
                self.load_address(wide, host, Place::at(a, b))
            }
            _ => {
                self.copy(wide, host, a);
                from_any!(self, add, wide, host, b);
                self.tested = Some((host, self.draft.here()));
            }
        }
    }
}
