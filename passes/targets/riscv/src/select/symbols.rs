//! The addresses of symbols (psABI, "Code Models" and "Thread Local Storage").
//!
//! | The code lies | The symbol is | Its address comes from |
//! |---|---|---|
//! | at a known address | anywhere | `lui` and `%lo` |
//! | anywhere | sure to be in the same file | `lla`, which adds a distance to `pc` |
//! | anywhere | perhaps in another | `lga`, which loads a slot of the global offset table |

use callpipe_codegen::select::{Selector as _, Values, is_near};
use callpipe_codegen::{Class, Immediate, Kind, Operand, Register};
use callpipe_core::Name;
use callpipe_ir::{Position, Value};

use super::Selector;
use super::memory::Address;
use crate::backend::{TP, ZERO};
use crate::isa::{Op, reg};
use crate::syntax::Modifier;

impl Selector<'_> {
    /// Emits a pseudo-instruction that starts with `auipc`.
    fn relative(&mut self, op: Op, address: Immediate) -> Register {
        // A slot of the global offset table never changes, so loading one counts as pure.
        self.compute(Kind::Pure, op, &[], address, 0)
    }

    /// The address of something that is sure to be in the same file as the code.
    pub(super) fn own_address(&mut self, address: Immediate) -> Register {
        if self.is_position_independent() {
            self.relative(Op::Lla, address)
        } else {
            self.op_with(Op::Addi, ZERO, address)
        }
    }

    pub(super) fn address_of(&mut self, name: Name, offset: i64) -> Register {
        let start = if self.is_position_independent() && !self.binds_locally(name) {
            self.relative(Op::Lga, Immediate::Symbol(name, 0))
        } else if is_near(offset) {
            return self.own_address(Immediate::Symbol(name, offset));
        } else {
            self.own_address(Immediate::Symbol(name, 0))
        };
        self.add_number(start, offset)
    }

    /// What one load or store of `name + offset` names, if that is better than the whole address.
    pub(super) fn symbol_access(&mut self, name: Name, offset: i64) -> Option<Address> {
        let address = Immediate::Symbol(name, offset);
        (is_near(offset) && !self.is_position_independent())
            .then(|| Address::new(self.upper(address), address))
    }

    /// The address of this thread's copy of a variable.
    pub(super) fn thread_address(&mut self, symbol: Value) -> Register {
        let (name, offset) = self.thread_local(symbol);
        let start = if self.header.position == Position::Library {
            self.general_dynamic(name)
        } else if self.binds_locally(name) {
            return self.local_exec(Immediate::Symbol(name, offset));
        } else {
            // Initial-exec: the loader decides the distance from `tp`, and puts it in a slot.
            let distance = self.relative(Op::LaTlsIe, Immediate::Symbol(name, 0));
            self.op(Op::Add, &[distance, TP])
        };
        self.add_number(start, offset)
    }

    /// The executable's own variables are at distances from `tp` that the linker knows.
    fn local_exec(&mut self, symbol: Immediate) -> Register {
        let mut step = |op, from: &[Register], modifier: Modifier| {
            self.compute(Kind::Pure, op, from, symbol, modifier as u8)
        };
        let upper = step(Op::Lui, &[], Modifier::TprelHi);
        let near = step(Op::Add, &[upper, TP], Modifier::TprelAdd);
        step(Op::Addi, &[near], Modifier::TprelLo)
    }

    /// A library may be loaded after its threads have started, so it must ask where its variables are.
    fn general_dynamic(&mut self, name: Name) -> Register {
        let slots = self.relative(Op::LaTlsGd, Immediate::Symbol(name, 0));
        let mut call = self.library_call("__tls_get_addr", &[slots]);
        let address = self.out.new_register(Class::Int);
        call.operands
            .push(Operand::write(address).in_register(Register::real(Class::Int, reg::A0)));
        self.push_call(call);
        address
    }
}
