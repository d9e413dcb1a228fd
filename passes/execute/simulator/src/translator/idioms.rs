//! Sequences that x86 does in one instruction.
//!
//! Base RISC-V takes two shifts to extend a number, and a shift and an addition to index an array.
//! Such pairs are rewritten as instructions of Zba and Zbb. One that is no longer needed becomes a
//! `fence`, which is only counted. That puts off its effect, so nothing that can stop may come
//! between the two: no one sees the registers there.

use callpipe_riscv::isa::Xlen;

use super::widening;
use crate::hart::{Action, CsrUpdate, DISCARD, FloatOperation, Instruction, Integer};

/// How far apart the two of a pair may be. Compilers interleave them with others.
const REACH: usize = 8;

/// The immediate of a floating-point comparison that must leave the flags as they are.
pub(super) const QUIET: u64 = u64::MAX;

pub(super) fn rewrite(body: &mut [Instruction], xlen: Xlen) {
    for first in 0..body.len() {
        combine(&mut body[first..], xlen);
        if let [save, compare, restore, ..] = &mut body[first..]
            && is_quiet_comparison(save, compare, restore)
        {
            compare.immediate = QUIET;
            remove(restore);
        }
    }
    if xlen == Xlen::Rv64 {
        widening::widen(body);
    }
}

pub(super) fn remove(instruction: &mut Instruction) {
    (instruction.action, instruction.rd) = (Action::Fence, DISCARD);
    (instruction.rs1, instruction.rs2) = (0, 0);
}

/// Whether the instruction always completes, and touches only integer registers.
pub(super) fn is_pure(instruction: &Instruction) -> bool {
    matches!(
        instruction.action,
        Action::Integer { .. } | Action::Constant | Action::Fence
    )
}

pub(super) fn reads(instruction: &Instruction, register: u8) -> bool {
    instruction.rs1 == register || instruction.rs2 == register
}

/// Merges the first instruction, if it is a shift, into the next that reads its result.
fn combine(body: &mut [Instruction], xlen: Xlen) {
    let [shift, rest @ ..] = body else { return };
    let Action::Integer {
        operation: Integer::ShiftLeft | Integer::ShiftWordLeft,
        immediate: true,
        ..
    } = shift.action
    else {
        return;
    };
    let (result, source) = (shift.rd, shift.rs1);
    let pure = rest.iter().take(REACH).take_while(|it| is_pure(it)).count();
    let rest = &mut rest[..pure];
    let involves = |it: &Instruction| reads(it, result) || it.rd == result;
    let Some(user) = rest.iter().position(|it| involves(it) || it.rd == source) else {
        return;
    };
    let Some(merged) = merge(shift, &rest[user], xlen) else {
        return;
    };
    let later = rest[user + 1..].iter().find(|it| involves(it));
    if merged.rd == result || later.is_some_and(|it| !reads(it, result)) {
        remove(shift);
    } else if result == source {
        return;
    }
    rest[user] = merged;
}

/// The instruction that does what `user` does, but from the source of `shift`.
fn merge(shift: &Instruction, user: &Instruction, xlen: Xlen) -> Option<Instruction> {
    use Integer::*;
    let (
        Action::Integer {
            operation: first,
            word,
            ..
        },
        Action::Integer {
            operation: second,
            word: second_word,
            immediate,
        },
    ) = (shift.action, user.action)
    else {
        return None;
    };
    if word != second_word || (user.rs1 == shift.rd) == (user.rs2 == shift.rd) {
        return None;
    }
    let (left, right) = (shift.immediate, user.immediate);
    let kept_bits = if word { 32 } else { 64 } - left;
    let narrow = xlen == Xlen::Rv32;
    let (operation, word, constant) = match (first, second, immediate, kept_bits) {
        (ShiftLeft, Add, false, _) if (1..=3).contains(&left) => (ShiftAdd(left as u8), word, 0),
        (ShiftWordLeft, Add, false, _) if left <= 3 => (ShiftWordAdd(left as u8), false, 0),
        (ShiftLeft, ShiftRight, true, 32) if !word && right <= left => {
            (ShiftWordLeft, false, left - right)
        }
        _ if first != ShiftLeft || !immediate || left != right => return None,
        (_, ShiftRight, _, 8) => (And, false, 0xff),
        (_, ShiftRight, _, 16) => (ZeroExtendHalf, narrow, 0),
        (_, ShiftRightSigned, _, 8) => (ExtendByte, narrow, 0),
        (_, ShiftRightSigned, _, 16) => (ExtendHalf, narrow, 0),
        (_, ShiftRightSigned, _, 32) => (Add, true, 0),
        _ => return None,
    };
    Some(Instruction {
        action: Action::Integer {
            operation,
            word,
            immediate,
        },
        rs1: shift.rs1,
        rs2: user.rs1 ^ user.rs2 ^ shift.rd,
        immediate: constant,
        ..*user
    })
}

/// Whether these are `frflags`, `flt` or `fle`, and `fsflags`, as compilers write for `isless`.
fn is_quiet_comparison(save: &Instruction, compare: &Instruction, restore: &Instruction) -> bool {
    let is_on_flags = |instruction: &Instruction, update| {
        let immediate = false;
        (instruction.action, instruction.immediate) == (Action::Csr { update, immediate }, 1)
    };
    is_on_flags(save, CsrUpdate::Set)
        && is_on_flags(restore, CsrUpdate::Write)
        && matches!(
            compare.action,
            Action::Float(FloatOperation::Less | FloatOperation::LessOrEqual, _)
        )
        && (save.rs1, restore.rs1, restore.rd) == (0, save.rd, DISCARD)
        && compare.rd != save.rd
}
