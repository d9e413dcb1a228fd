//! A pipeline's own instructions, as trees of the standard integer operations.
//!
//! Each operation leaves its result in `rax`. One that must wait for another goes to the frame, in
//! the slot of a guest register that lives in a host register, since nothing reads such a slot.

use callpipe_ir::{Op, Type};
use callpipe_riscv::isa::custom::{Formula, Meaning, Source};
use dynasmrt::{DynasmApi, dynasm};

use super::Emitter;
use super::operands::Value::{self, Constant, Register, Slot};
use crate::hart::{Instruction, Integer};
use crate::translator::frame::{RAX, RCX, integer_slot};
use crate::translator::state::INTEGERS;

/// A value, held as a register would hold it.
#[derive(Clone)]
enum Tree {
    Guest(u8),
    Number(i64),
    Load {
        address: Box<Tree>,
        size: u8,
        signed: bool,
    },
    Apply {
        operation: Integer,
        word: bool,
        operands: Box<[Tree; 2]>,
    },
}

impl Tree {
    fn apply(operation: Integer, word: bool, a: Tree, b: Tree) -> Tree {
        let operands = [a, b].map(|it| if word { it.low_half() } else { it });
        let operands = Box::new(operands);
        Tree::Apply {
            operation,
            word,
            operands,
        }
    }

    /// The same without a last sign extension.
    fn low_half(self) -> Tree {
        match self {
            Tree::Apply {
                operation: Integer::Add,
                operands,
                ..
            } if matches!(operands[1], Tree::Number(0)) => {
                let [inner, _] = *operands;
                inner
            }
            other => other,
        }
    }

    fn new(formula: &Formula, meaning: &Meaning, instruction: &Instruction) -> Tree {
        use Integer::*;
        let operand = |index: usize| match formula.operands.get(index) {
            Some(operand) => Tree::new(operand, meaning, instruction),
            None => Tree::Number(0),
        };
        let op = match (formula.source, &meaning.access) {
            (Source::Register(index), _) => {
                let guest = Tree::Guest([instruction.rs1, instruction.rs2, instruction.rs3][index]);
                return match formula.ty {
                    Type::I32 => Tree::apply(Add, true, guest, Tree::Number(0)),
                    _ => guest,
                };
            }
            (Source::Loaded, Some(access)) => {
                return Tree::Load {
                    address: Tree::new(&access.address, meaning, instruction).into(),
                    size: access.ty.bytes() as u8,
                    signed: access.ty.wrap(-1) < 0,
                };
            }
            (Source::Operation(op), _) if !formula.is_constant() => op,
            _ => return Tree::Number(formula.value_with(instruction.immediate as i32)),
        };
        let (a, b, word) = (operand(0), operand(1), formula.ty == Type::I32);
        // Sign extension keeps both orders, so comparisons need not know the width.
        let whole = |operation, a, b| Tree::apply(operation, false, a, b);
        let not = |test| whole(Xor, test, Tree::Number(1));
        let is_zero = |value| whole(LessUnsigned, value, Tree::Number(1));
        let operation = match op {
            Op::Select => {
                let (first, second) = (
                    whole(ZeroIfZero, b, a.clone()),
                    whole(ZeroUnlessZero, operand(2), a),
                );
                return whole(Or, first, second);
            }
            Op::Eq => return is_zero(whole(Xor, a, b)),
            Op::Ne => return not(is_zero(whole(Xor, a, b))),
            Op::SLt => return whole(Less, a, b),
            Op::SGt => return whole(Less, b, a),
            Op::SGe => return not(whole(Less, a, b)),
            Op::SLe => return not(whole(Less, b, a)),
            Op::ULt => return whole(LessUnsigned, a, b),
            Op::UGt => return whole(LessUnsigned, b, a),
            Op::UGe => return not(whole(LessUnsigned, a, b)),
            Op::ULe => return not(whole(LessUnsigned, b, a)),
            Op::SExt => return a,
            Op::ZExt => ShiftWordAdd(0),
            Op::Add | Op::Trunc => Add,
            Op::Sub => Subtract,
            Op::Mul => Multiply,
            Op::SMulHigh => MultiplyHigh,
            Op::UMulHigh => MultiplyHighUnsigned,
            Op::SDiv => Divide,
            Op::UDiv => DivideUnsigned,
            Op::SRem => Remainder,
            Op::URem => RemainderUnsigned,
            Op::And => And,
            Op::Or => Or,
            Op::Xor => Xor,
            Op::Shl => ShiftLeft,
            Op::LShr => ShiftRight,
            Op::AShr => ShiftRightSigned,
            Op::SExt8 => ExtendByte,
            Op::SExt16 => ExtendHalf,
            Op::Clz => LeadingZeros,
            Op::Ctz => TrailingZeros,
            Op::Popcount => CountOnes,
            Op::ByteSwap => ReverseBytes,
            _ => unreachable!("an instruction cannot have `{op}`"),
        };
        Tree::apply(operation, word, a, b)
    }

    /// The most values that wait at once.
    fn slots(&self) -> usize {
        match self {
            Tree::Guest(_) | Tree::Number(_) => 0,
            Tree::Load { address, .. } => address.slots(),
            Tree::Apply { operands, .. } => operands[0].slots().max(1 + operands[1].slots()),
        }
    }
}

impl Emitter<'_> {
    /// Translates the instruction, unless it needs more slots than are free.
    pub(super) fn custom(&mut self, instruction: &Instruction, number: u8) -> bool {
        let meaning = &self.region.custom.all()[usize::from(number)].meaning;
        let value = Tree::new(&meaning.value, meaning, instruction);
        let store = meaning.access.as_ref().filter(|access| access.is_store);
        let store = store.map(|it| (Tree::new(&it.address, meaning, instruction), it.ty.bytes()));
        let at_home = (1..32).filter(|&guest| self.state.map[INTEGERS].of(guest).is_some());
        let free = Vec::from_iter(at_home.map(integer_slot));
        let for_address = store.as_ref().map_or(0, |(address, _)| 1 + address.slots());
        if value.slots().max(for_address) > free.len() {
            return false;
        }
        (self.in_rax, self.state.saved[INTEGERS]) = (None, 0);
        let (value, wide) = (self.tree(&value, &free), self.is_rv64());
        if let Some((address, size)) = store {
            let value = self.set_aside(value, free[0]);
            let address = self.tree(&address, &free[1..]);
            self.copy(wide, RAX, address);
            let host = self.in_register(wide, value, RCX);
            self.store_at_rax(host, size as u8);
        } else {
            let host = self.in_register(wide, value, RAX);
            self.define(instruction.rd, host);
        }
        true
    }

    /// Computes `tree`. The only constant that it gives is zero, as for a guest register.
    fn tree(&mut self, tree: &Tree, free: &[i8]) -> Value {
        use Integer::*;
        match *tree {
            Tree::Guest(guest) => return self.value(guest),
            Tree::Number(0) => return Constant(0),
            Tree::Number(number) => dynasm!(self.draft.ops; mov rax, QWORD number),
            Tree::Load {
                ref address,
                size,
                signed,
            } => {
                let address = self.tree(address, free);
                self.copy(self.is_rv64(), RAX, address);
                self.load_at_rax(size, signed);
            }
            Tree::Apply {
                operation,
                word,
                ref operands,
            } => {
                let takes_constant = matches!(
                    operation,
                    Add | And
                        | Or
                        | Xor
                        | Less
                        | LessUnsigned
                        | ShiftLeft
                        | ShiftRight
                        | ShiftRightSigned
                );
                let a = self.tree(&operands[0], free);
                let (a, b) = match operands[1] {
                    Tree::Number(0) => (a, Constant(0)),
                    Tree::Number(number) if takes_constant && let Ok(small) = number.try_into() => {
                        (a, Constant(small))
                    }
                    Tree::Guest(guest) => (a, self.value(guest)),
                    _ => (
                        self.set_aside(a, free[0]),
                        self.tree(&operands[1], &free[1..]),
                    ),
                };
                let wide = self.is_rv64() && !word;
                let host = self.compute(operation, wide, RAX, a, b);
                if word && self.is_rv64() {
                    dynasm!(self.draft.ops; movsxd rax, Rd(host));
                } else {
                    self.copy(wide, RAX, Register(host));
                }
            }
        }
        Register(RAX)
    }

    /// Frees `rax`, if `value` is there.
    fn set_aside(&mut self, value: Value, slot: i8) -> Value {
        if value != Register(RAX) {
            return value;
        }
        dynasm!(self.draft.ops; mov [BYTE rbp + slot], rax);
        Slot(slot)
    }
}
