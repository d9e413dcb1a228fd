//! `va_start` and `va_arg` (psABI 3.5.7).
//!
//! A variadic function stores all argument registers in a *save area*. A `va_list` has an offset
//! into that for each class of register, and a pointer to the next argument on the stack.

use callpipe_codegen::select::{Parts, Selector as _};
use callpipe_codegen::{Class, Instruction, Register};
use callpipe_ir::{self as ir, Detail, Type, Value};
use iced_x86::Mnemonic;
use smallvec::{SmallVec, smallvec};

use super::Selector;
use super::compare::comparing;
use super::entry::incoming;
use crate::abi::{Convention, INTEGER_ARGUMENTS, Layout, Piece, SSE_ARGUMENTS};
use crate::backend::{Address, Condition, xmm};

/// The fields of a `va_list` after the two offsets.
const OVERFLOW_AREA: i64 = 8;
const SAVE_AREA: i64 = 16;

/// How one class of register is kept.
struct Bank {
    class: Class,
    /// Where its offset is in a `va_list`.
    field: i64,
    /// The bytes for each register.
    step: i32,
    /// Where it ends in the save area.
    end: i32,
}

const INTEGERS: Bank = Bank {
    class: Class::Int,
    field: 0,
    step: 8,
    end: 8 * INTEGER_ARGUMENTS.len() as i32,
};

const SSE: Bank = Bank {
    class: Class::Float,
    field: 4,
    step: 16,
    end: INTEGERS.end + 16 * SSE_ARGUMENTS as i32,
};

/// Where the arguments after the named ones begin.
#[derive(Clone, Copy)]
pub struct Unnamed {
    save_area: Address,
    offsets: [i32; 2],
    on_stack: Address,
}

/// A part of an argument: its offset and size in that, and where it is now.
type Found = (u32, u64, Address);

impl Selector<'_> {
    pub(super) fn save_unnamed_arguments(
        &mut self,
        convention: &Convention,
        arrival: &mut Instruction,
    ) -> Unnamed {
        let save_area = Address::of_slot(self.new_slot(SSE.end as u64, 16));
        let piece = |register, offset: i32, bytes: i32| Piece {
            offset: offset as u32,
            bytes: bytes as u32,
            register,
        };
        let integers = (0..).zip(INTEGER_ARGUMENTS).skip(convention.integers);
        let sse_offset = |number: u8| INTEGERS.end + SSE.step * i32::from(number);
        let pieces: Vec<_> = integers
            .map(|(index, register)| piece(register, INTEGERS.step * index, INTEGERS.step))
            .chain((convention.sse..SSE_ARGUMENTS).map(|n| piece(xmm(n), sse_offset(n), SSE.step)))
            .collect();
        let registers = self.receive(&pieces, arrival);
        self.store_pieces(save_area, &pieces, &registers);
        Unnamed {
            save_area,
            offsets: [
                INTEGERS.step * convention.integers as i32,
                sse_offset(convention.sse),
            ],
            on_stack: incoming(convention.stack_bytes),
        }
    }

    pub(super) fn va_start(&mut self, list: Value) {
        // Only a variadic function has anything to start on.
        let (Some(unnamed), list) = (self.entry.unnamed, self.address(list)) else {
            return;
        };
        for (bank, offset) in [INTEGERS, SSE].iter().zip(unnamed.offsets) {
            self.store_low(list.plus(bank.field), 4, offset);
        }
        for (field, area) in [
            (OVERFLOW_AREA, unnamed.on_stack),
            (SAVE_AREA, unnamed.save_area),
        ] {
            let area = self.lea(area);
            self.store_low(list.plus(field), 8, area);
        }
    }

    pub(super) fn va_arg(&mut self, list: Value, ty: Type) -> Parts {
        // The two words of an `i128` are side by side in the save area too.
        let (.., place) = self.next_argument(list, Layout::of_scalar(ty))[0];
        self.load(ty, place)
    }

    pub(super) fn va_arg_aggregate(&mut self, instruction: &ir::Instruction) {
        let Detail::Aggregate(layout) = &instruction.detail else {
            unreachable!("the verifier has seen the detail")
        };
        let found = self.next_argument(instruction.args[0], Layout::of_aggregate(layout));
        let to = self.address(instruction.args[1]);
        for (offset, bytes, from) in found {
            self.copy_memory(to.plus(offset), from, bytes);
        }
    }

    /// Steps `list` past an argument, and says where its parts are. Both places that it may be in
    /// are worked out, and `cmov` chooses.
    fn next_argument(&mut self, list: Value, layout: Layout) -> SmallVec<[Found; 2]> {
        let list = self.address(list);
        let old_stack = self.load_word(list.plus(OVERFLOW_AREA));
        let mut on_stack = old_stack;
        if layout.align > 8 {
            let rounded_up = self.add_number(on_stack, i64::from(layout.align) - 1);
            on_stack = self.and_number(rounded_up, -i64::from(layout.align));
        }
        let past_it = self.add_number(on_stack, layout.size.next_multiple_of(8) as i64);
        let Some(pieces) = layout.pieces_alone() else {
            self.store_low(list.plus(OVERFLOW_AREA), 8, past_it);
            return smallvec![(0, layout.size, Address::new(on_stack, 0))];
        };

        // Each bank that the argument needs, with its pieces and the offset of its next register.
        let mut banks = SmallVec::<[(Bank, SmallVec<[Piece; 2]>, Register); 2]>::new();
        let mut tests = SmallVec::<[_; 2]>::new();
        for bank in [INTEGERS, SSE] {
            let mut own = pieces.clone();
            own.retain(|piece| piece.register.class() == bank.class);
            if !own.is_empty() {
                let offset = self.load(Type::I32, list.plus(bank.field))[0];
                let args = [
                    offset.into(),
                    (bank.end - bank.step * own.len() as i32).into(),
                ];
                tests.push(comparing(Mnemonic::Cmp, 4, &args, Condition::BelowOrEqual));
                banks.push((bank, own, offset));
            }
        }
        let fits = match &tests[..] {
            [] => return SmallVec::new(),
            [only] => only.clone(),
            [first, .., second] => {
                let both = [first, second].map(|test| self.set(test.clone()).into());
                comparing(Mnemonic::Test, 4, &both, Condition::NotEqual)
            }
        };

        let (save_area, mut found) = (self.load_word(list.plus(SAVE_AREA)), SmallVec::new());
        for (bank, pieces, offset) in banks {
            let first = self.update(Mnemonic::Add, 8, save_area, offset);
            for (index, piece) in (0..).zip(&pieces) {
                let saved = self.add_number(first, index * i64::from(bank.step));
                let stacked = self.add_number(on_stack, piece.offset.into());
                let place = Address::new(self.choose(&fits, 8, saved, stacked), 0);
                found.push((piece.offset, piece.bytes.into(), place));
            }
            let next = self.update(Mnemonic::Add, 4, offset, bank.step * pieces.len() as i32);
            let next = self.choose(&fits, 4, next, offset);
            self.store_low(list.plus(bank.field), 4, next);
        }
        let next = self.choose(&fits, 8, old_stack, past_it);
        self.store_low(list.plus(OVERFLOW_AREA), 8, next);
        found
    }
}
