//! `va_start` and `va_arg`. A `va_list` is a pointer into an array of words.

use callpipe_codegen::Immediate;
use callpipe_codegen::select::Selector as _;
use callpipe_ir::{self as ir, Detail, Type, Value};

use super::memory::Address;
use super::{Parts, Selector};
use crate::abi::is_passed_by_reference;
use crate::backend::SP;
use crate::isa::Op;
use crate::target::STACK_ALIGN;

impl Selector<'_> {
    pub(super) fn va_start(&mut self, list: Value) {
        let first = self.op_with(
            Op::Addi,
            SP,
            Immediate::Incoming(self.entry.variadic_offset),
        );
        let list = self.area(list);
        self.store_word(list, first);
    }

    pub(super) fn va_arg(&mut self, list: Value, ty: Type) -> Parts {
        let argument = self.next_argument(list, ty.bytes().into(), ty.bytes());
        self.load(ty, argument)
    }

    pub(super) fn va_arg_aggregate(&mut self, instruction: &ir::Instruction) {
        let Detail::Aggregate(layout) = &instruction.detail else {
            unreachable!("the verifier has seen the detail")
        };
        if layout.size > 0 {
            let (from, to) = (
                self.next_argument(instruction.args[0], layout.size, layout.align),
                self.loose_area(instruction.args[1], 1),
            );
            self.copy_memory(to, self.aligned_to(from, layout.align), layout.size);
        }
    }

    /// Steps `list` past an argument, and returns where that argument is.
    fn next_argument(&mut self, list: Value, size: u64, align: u32) -> Address {
        let word = self.processor.word_bytes();
        let is_by_reference = is_passed_by_reference(size, self.processor);
        let (size, align) = if is_by_reference {
            (word.into(), word)
        } else {
            (size, align.min(STACK_ALIGN))
        };
        let list = self.area(list);
        let mut argument = self.load_word(list);
        if align > word {
            let rounded_up = self.add_number(argument, i64::from(align) - 1);
            argument = self.and_number(rounded_up, -i64::from(align));
        }
        let next = self.add_number(argument, size.next_multiple_of(word.into()) as i64);
        self.store_word(list, next);
        Address::new(
            if is_by_reference {
                self.load_word(Address::new(argument, 0))
            } else {
                argument
            },
            0,
        )
    }
}
