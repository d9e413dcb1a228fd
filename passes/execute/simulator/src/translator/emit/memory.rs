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
use crate::translator::frame::{RAX, RCX, field, integer_slot};

/// An address that is safe to use, with the site for a fault.
#[derive(Clone, Copy)]
struct Address {
    base: u8,
    offset: i32,
    site: u32,
}

/// Writes an instruction with a guest address between two runs of tokens.
macro_rules! access {
    ($self:ident, $address:expr, {$($before:tt)+}, {$($after:tt)*}) => {{
        let Address { base, offset, site } = $address;
        $self.translations.accesses.push(($self.draft.here(), site));
        match ($self.is_rv64(), i8::try_from(offset)) {
            (true, Ok(near)) => dynasm!($self.draft.ops; gs $($before)+ [BYTE Rq(base) + near] $($after)*),
            (true, Err(_)) => dynasm!($self.draft.ops; gs $($before)+ [Rq(base) + offset] $($after)*),
            (false, Ok(near)) => dynasm!($self.draft.ops; gs $($before)+ [BYTE Rd(base) + near] $($after)*),
            (false, Err(_)) => dynasm!($self.draft.ops; gs $($before)+ [Rd(base) + offset] $($after)*),
        }
    }};
}

impl Emitter<'_> {
    /// Checks an instruction's address, using `scratch` if its base is in no host register.
    fn address(&mut self, instruction: &Instruction, scratch: u8) -> Address {
        let base = self.value(instruction.rs1);
        let base = self.in_register(self.is_rv64(), base, scratch);
        let site = if self.is_rv64() && !self.facts.is_within_reach(instruction.rs1) {
            self.check_range(base)
        } else {
            self.site(Then::Step)
        };
        Address {
            base,
            offset: instruction.immediate as i32,
            site,
        }
    }

    /// Leaves for a step unless the host register holds an address in the address space.
    pub(super) fn check_range(&mut self, host: u8) -> u32 {
        dynasm!(self.draft.ops; cmp Rq(host), [BYTE rbp + integer_slot(0)]; jae DWORD 0);
        self.exit_to(Then::Step)
    }

    /// Lets the next instruction find the base in `rax`, if it is there and lives in the frame.
    fn keep_base(&mut self, instruction: &Instruction, address: Address) {
        if address.base == RAX && instruction.rs1 != 0 {
            self.stays_in_rax = Some(instruction.rs1);
        }
    }

    fn load_into(&mut self, host: u8, address: Address, size: u8, signed: bool) {
        match (size, signed, self.is_rv64()) {
            (1, false, _) => access!(self, address, { movzx Rd(host), BYTE }, {}),
            (1, true, _) => access!(self, address, { movsx Rq(host), BYTE }, {}),
            (2, false, _) => access!(self, address, { movzx Rd(host), WORD }, {}),
            (2, true, _) => access!(self, address, { movsx Rq(host), WORD }, {}),
            (4, true, true) => access!(self, address, { movsxd Rq(host), DWORD }, {}),
            (4, ..) => access!(self, address, { mov Rd(host), DWORD }, {}),
            _ => access!(self, address, { mov Rq(host), QWORD }, {}),
        }
    }

    fn store_from(&mut self, host: u8, address: Address, size: u8) {
        match size {
            1 => access!(self, address, { mov BYTE }, { , Rb(host) }),
            2 => access!(self, address, { mov WORD }, { , Rw(host) }),
            4 => access!(self, address, { mov DWORD }, { , Rd(host) }),
            _ => access!(self, address, { mov QWORD }, { , Rq(host) }),
        }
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
        let value = self.value_at(size == 8, instruction.rs2);
        let address = self.address(instruction, if value == Register(RAX) { RCX } else { RAX });
        match (value, size) {
            (Constant(_), 1) => access!(self, address, { mov BYTE }, { , 0 }),
            (Constant(_), 4) => access!(self, address, { mov DWORD }, { , 0 }),
            (Constant(_), 8) => access!(self, address, { mov QWORD }, { , 0 }),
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
            base: RAX,
            offset: 0,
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
        let host = self.map.floats.of(instruction.rd).unwrap_or(0);
        match precision {
            Precision::Double => access!(self, address, { vmovsd Rx(host), QWORD }, {}),
            Precision::Single => {
                access!(self, address, { vmovss Rx(host), DWORD }, {});
                self.add_nan_box(host);
            }
        }
        self.define_float(instruction.rd, host);
        self.keep_base(instruction, address);
    }

    pub(super) fn float_store(&mut self, instruction: &Instruction, precision: Precision) {
        let address = self.address(instruction, RAX);
        let host = self.float_in_register(instruction.rs2, 0);
        match precision {
            Precision::Double => access!(self, address, { vmovsd QWORD }, { , Rx(host) }),
            Precision::Single => access!(self, address, { vmovss DWORD }, { , Rx(host) }),
        }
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
        self.copy(self.is_rv64(), RAX, Register(address.base));
        dynasm!(self.draft.ops; test al, BYTE size as i8 - 1; jne DWORD 0);
        self.exit_to(Then::Step);
        let address = Address {
            base: RAX,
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
