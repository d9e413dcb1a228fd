//! Loads, stores and atomic operations.
//!
//! A guest access is one host instruction relative to `gs`. On RV32 a 32-bit address wraps just as
//! the guest's does. On RV64 the base register is compared with the size of the address space
//! first, unless the facts show that to be needless. The host's page protection does the rest.

use dynasmrt::{DynasmApi, dynasm};

use super::Emitter;
use super::operands::Value::{Constant, Register};
use crate::hart::{Atomic, Instruction, NO_RESERVATION, Precision};
use crate::translator::Then;
use crate::translator::code::Place;
use crate::translator::frame::{RAX, RCX, field, integer_slot};
use crate::translator::state::FLOATS;
use crate::translator::widening::COPY;

/// An address that is safe to use, with the site for a fault.
#[derive(Clone, Copy)]
struct Address {
    place: Place,
    site: u32,
}

impl Emitter<'_> {
    /// Writes an instruction that accesses guest memory; see `Draft::encode`.
    fn access(&mut self, address: Address, size: u8, opcode: &[u8], register: u8) {
        self.begin_access(address);
        self.draft.encode(size, opcode, register, address.place);
    }

    fn begin_access(&mut self, address: Address) {
        const GS: u8 = 0x65;
        const NARROW_ADDRESS: u8 = 0x67;
        self.translations
            .accesses
            .push((self.draft.here(), address.site));
        self.draft.ops.push(GS);
        if !self.is_rv64() {
            self.draft.ops.push(NARROW_ADDRESS);
        }
    }

    /// Checks an instruction's address, using `scratch` if its base is in no host register.
    fn address(&mut self, instruction: &Instruction, scratch: u8) -> Address {
        let (rs1, offset) = (instruction.rs1, instruction.immediate as i32);
        if rs1 == 0 {
            let (place, site) = (Place::absolute(offset), self.site(Then::Step));
            return Address { place, site };
        }
        let base = self.value(rs1);
        let base = self.in_register(self.is_rv64(), base, scratch);
        let site = match self.is_rv64() && !self.facts.is_within_reach(rs1) {
            true => self.check_range(base),
            false => self.site(Then::Step),
        };
        let place = Place::at(base, offset);
        Address { place, site }
    }

    /// Leaves for a step unless the host register holds an address in the address space.
    pub(super) fn check_range(&mut self, host: u8) -> u32 {
        dynasm!(self.draft.ops; cmp Rq(host), [BYTE rbp + integer_slot(0)]; jae DWORD 0);
        self.exit_to(Then::Step)
    }

    /// Lets the next instruction find the base in `rax`, if it is there and lives in the frame.
    fn keep_base(&mut self, instruction: &Instruction, address: Address) {
        if address.place.base == Some(RAX) {
            self.stays_in_rax = Some(instruction.rs1);
        }
    }

    fn load_into(&mut self, host: u8, address: Address, size: u8, signed: bool) {
        // `movzx`, `movsx`, `movsxd` and `mov`.
        let (width, opcode): (u8, &[u8]) = match (size, signed) {
            (1, false) => (4, &[0x0f, 0xb6]),
            (2, false) => (4, &[0x0f, 0xb7]),
            (1, true) => (8, &[0x0f, 0xbe]),
            (2, true) => (8, &[0x0f, 0xbf]),
            (4, true) if self.is_rv64() => (8, &[0x63]),
            _ => (size, &[0x8b]),
        };
        self.access(address, width, opcode, host);
    }

    fn store_from(&mut self, host: u8, address: Address, size: u8) {
        self.access(address, size, &[0x88 + u8::from(size > 1)], host);
    }

    pub(super) fn load(&mut self, instruction: &Instruction, size: u8, signed: bool) {
        let address = self.address(instruction, RAX);
        let host = self.destination(instruction.rd);
        self.load_into(host, address, size, signed);
        if host != RAX {
            self.keep_base(instruction, address);
        }
        self.define(instruction.rd, host);
    }

    pub(super) fn store(&mut self, instruction: &Instruction, size: u8) {
        if instruction.rounding == COPY {
            let source = Instruction {
                rs1: instruction.rs2,
                immediate: instruction.immediate >> 32,
                ..*instruction
            };
            let source = self.address(&source, RCX);
            self.load_into(RCX, source, size, false);
            let address = self.address(instruction, RAX);
            return self.store_from(RCX, address, size);
        }
        let value = self.operand(size == 8, instruction.rs2);
        let address = self.address(instruction, if value == Register(RAX) { RCX } else { RAX });
        match (value, size) {
            (Constant(constant), 1 | 4 | 8) => {
                self.access(address, size, &[0xc6 + u8::from(size > 1)], 0);
                self.draft
                    .ops
                    .extend(&constant.to_le_bytes()[..size.min(4).into()]);
            }
            _ => {
                let host = self.in_register(size == 8, value, RCX);
                self.store_from(host, address, size);
            }
        }
        self.keep_base(instruction, address);
    }

    fn address_in_rax(&mut self) -> Address {
        let site = match self.is_rv64() {
            true => self.check_range(RAX),
            false => self.site(Then::Step),
        };
        Address {
            place: Place::at(RAX, 0),
            site,
        }
    }

    /// Replaces the address in `rax` with what is there.
    pub(super) fn load_at_rax(&mut self, size: u8, signed: bool) {
        let address = self.address_in_rax();
        self.load_into(RAX, address, size, signed);
    }

    pub(super) fn store_at_rax(&mut self, host: u8, size: u8) {
        let address = self.address_in_rax();
        self.store_from(host, address, size);
    }

    pub(super) fn float_load(&mut self, instruction: &Instruction, precision: Precision) {
        let address = self.address(instruction, RAX);
        let host = self.state.map[FLOATS].of(instruction.rd).unwrap_or(0);
        self.begin_access(address);
        self.draft.move_float(precision, false, host, address.place);
        if precision == Precision::Single {
            self.add_nan_box(host);
        }
        self.define_float(instruction.rd, host);
        self.keep_base(instruction, address);
    }

    pub(super) fn float_store(&mut self, instruction: &Instruction, precision: Precision) {
        let address = self.address(instruction, RAX);
        let host = self.float_in_register(instruction.rs2, 0);
        self.begin_access(address);
        self.draft.move_float(precision, true, host, address.place);
        self.keep_base(instruction, address);
    }

    /// A guest has one thread, so these are plain loads and stores.
    pub(super) fn atomic(&mut self, instruction: &Instruction, operation: Atomic, size: u8) {
        let (wide, reservation) = (size == 8, field!(hart.reservation));
        self.in_rax = None;
        let operand = self.value(instruction.rs2);
        let base = self.value(instruction.rs1);
        let address = self.address(instruction, RAX);
        // On RV32 this also clears the upper half, as a reserved address needs.
        self.copy(
            self.is_rv64(),
            RAX,
            address.place.base.map_or(Constant(0), Register),
        );
        dynasm!(self.draft.ops; test al, BYTE size as i8 - 1; jne DWORD 0);
        self.exit_to(Then::Step);
        let address = Address {
            place: Place::at(RAX, 0),
            ..address
        };
        match operation {
            Atomic::LoadReserved => {
                self.load_into(RCX, address, size, true);
                dynasm!(self.draft.ops; mov [rbp + reservation], rax);
            }
            Atomic::StoreConditional => {
                dynasm!(self.draft.ops; cmp rax, [rbp + reservation]; jne DWORD 0);
                let unreserved = self.draft.here();
                let host = self.in_register(wide, operand, RCX);
                self.store_from(host, address, size);
                self.draft.land(unreserved);
                dynasm!(self.draft.ops
                    ; setne cl
                    ; movzx ecx, cl
                    ; mov QWORD [rbp + reservation], NO_RESERVATION as i32
                );
            }
            Atomic::Swap | Atomic::Update(_) => {
                // With only two scratch registers, the old value waits in a vector register.
                self.load_into(RAX, address, size, true);
                dynasm!(self.draft.ops; vmovq xmm0, rax);
                let new = match operation {
                    Atomic::Update(operation) => {
                        Register(self.compute(operation, wide, RAX, Register(RAX), operand))
                    }
                    _ => operand,
                };
                self.copy(wide, RCX, new);
                self.copy(self.is_rv64(), RAX, base);
                self.store_from(RCX, address, size);
                dynasm!(self.draft.ops; vmovq rcx, xmm0);
            }
        }
        self.define(instruction.rd, RCX);
    }
}
