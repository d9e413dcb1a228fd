//! The addresses of symbols (psABI 3.5, the small code model, and "Thread-Local Storage").
//!
//! | The code lies | The symbol is | Its address comes from |
//! |---|---|---|
//! | at a known address | anywhere | `movl $x`, since all addresses are below 2 GiB |
//! | anywhere | sure to be in the same file | `leaq x(%rip)` |
//! | anywhere | perhaps in another | `movq x@GOTPCREL(%rip)` |

use callpipe_codegen::select::{Selector as _, Values, is_near};
use callpipe_codegen::{Class, Immediate, Kind, Register};
use callpipe_core::Name;
use callpipe_ir::{Position, Value};
use iced_x86::Mnemonic;

use super::{Selector, computing};
use crate::backend::{Address, Arg, Operation, RAX, Shape, Via};

impl Selector<'_> {
    /// What a load or store of `name + offset` names, if that needs no register.
    pub(super) fn symbol_access(&self, name: Name, offset: i64) -> Option<Address> {
        let is_in_reach = !self.is_position_independent() || self.binds_locally(name);
        (is_in_reach && is_near(offset))
            .then(|| Address::fixed(Immediate::Symbol(name, offset), Via::Direct))
    }

    pub(super) fn address_of(&mut self, name: Name, offset: i64) -> Register {
        let start = match (
            self.symbol_access(name, offset),
            self.symbol_access(name, 0),
        ) {
            // An address below a weak symbol that is nowhere would not fit 32 bits without a sign.
            (Some(address), _) if self.is_position_independent() || offset < 0 => {
                return self.lea(address);
            }
            (Some(address), _) => {
                return self.extend(Mnemonic::Mov, 4, 4, Arg::Constant(address.displacement));
            }
            (None, Some(_)) => self.address_of(name, 0),
            (None, None) => self.load_fixed(Immediate::Symbol(name, 0), Via::Slot),
        };
        self.add_number(start, offset)
    }

    /// Loads a word that stays the same while the function runs.
    fn load_fixed(&mut self, displacement: Immediate, via: Via) -> Register {
        let load = computing(
            Mnemonic::Mov,
            8,
            &[Address::fixed(displacement, via).into()],
        );
        self.compute_as(Kind::Pure, Class::Int, load)
    }

    /// The address of this thread's copy of a variable.
    pub(super) fn thread_address(&mut self, symbol: Value) -> Register {
        let (name, offset) = self.thread_local(symbol);
        let symbol = Immediate::Symbol(name, 0);
        let start = if self.header.position == Position::Library {
            // A library may be loaded after its threads have started, so it must ask.
            let start = self.out.new_register(Class::Int);
            let args = [Arg::Constant(symbol)];
            let find = Operation::new(Shape::FindThreadLocal, Mnemonic::Call, 8, &args);
            self.push_call(find.giving(start).pack(Kind::Call));
            self.fix_operands(&[(0, RAX)]);
            start
        } else {
            // The word at the thread pointer holds its own address.
            let pointer = self.load_fixed(0.into(), Via::Thread);
            if self.binds_locally(name) {
                self.lea(Address {
                    via: Via::ThreadOffset,
                    ..Address::new(pointer, symbol)
                })
            } else {
                let distance = self.load_fixed(symbol, Via::ThreadOffsetSlot);
                self.update(Mnemonic::Add, 8, distance, pointer)
            }
        };
        self.add_number(start, offset)
    }
}
