//! Misaligned numbers that the guest moves a byte at a time.
//!
//! Compilers do that unless they are told that the processor allows more. The guest's registers must
//! still get each byte, but what waits for the whole number need not wait for them:
//!
//! | Guest | Becomes |
//! |---|---|
//! | The `or` that completes a number | A load, which cannot fault and needs no check, since its bytes have been loaded |
//! | Stores of bytes that have just been loaded | One copy. The host would stall if it loaded a number from separate stores |

use super::idioms::{is_pure, reads, remove};
use crate::hart::{Action, Instruction, Integer};

/// The `rounding` of a store that is a copy. Its `rs2` is the base of the source, and the upper half
/// of its immediate the offset.
pub(super) const COPY: u8 = u8::MAX;

/// Consecutive bytes of memory, as they still are, in a register that is otherwise zero.
#[derive(Clone, Copy)]
struct Piece {
    base: u8,
    offset: i64,
    size: i64,
    /// The zero bytes below them.
    shift: i64,
}

type Pieces = [Option<Piece>; 33];

/// For RV64.
pub(super) fn widen(body: &mut [Instruction]) {
    let is_byte = |it: &&Instruction| matches!(it.action, Action::Load { size: 1, .. });
    if body.iter().filter(is_byte).count() < 2 {
        return;
    }
    let mut pieces: Pieces = [None; 33];
    for index in 0..body.len() {
        let instruction = body[index];
        let Instruction { rd, rs1, .. } = instruction;
        if !is_pure(&instruction) && !matches!(instruction.action, Action::Load { .. }) {
            merge_stores(&mut body[index..], &pieces);
            pieces = [None; 33];
            continue;
        }
        let piece = result(&instruction, &pieces);
        if let Some(piece) = piece
            && is_pure(&instruction)
            && instruction.rs2 != 0
            && piece.shift == 0
            && matches!(piece.size, 2 | 4 | 8)
        {
            load_whole(&mut body[..=index], piece);
        }
        pieces[usize::from(rd)] = piece;
        let is_step = instruction.action == Action::MOVE && rd == rs1 && piece.is_none();
        for piece in pieces
            .iter_mut()
            .filter(|it| it.is_some_and(|it| it.base == rd))
        {
            // An offset must stay within the margin that any access may reach into.
            *piece = piece
                .map(|it| Piece {
                    offset: it.offset - instruction.immediate as i64,
                    ..it
                })
                .filter(|it| is_step && it.offset.abs() <= 2048);
        }
    }
}

/// What an instruction leaves in its destination.
fn result(instruction: &Instruction, pieces: &Pieces) -> Option<Piece> {
    let [first, second] = [instruction.rs1, instruction.rs2].map(|it| pieces[usize::from(it)]);
    let amount = instruction.immediate as i64;
    match instruction.action {
        Action::Load {
            size,
            signed: false,
        } => Some(Piece {
            base: instruction.rs1,
            offset: amount,
            size: size.into(),
            shift: 0,
        }),
        Action::MOVE if amount == 0 => first,
        Action::Integer {
            operation: Integer::ShiftLeft,
            word,
            immediate: true,
        } if amount % 8 == 0 => {
            let shift = first?.shift + amount / 8;
            Some(Piece { shift, ..first? }).filter(|it| shift + it.size <= if word { 3 } else { 8 })
        }
        Action::Integer {
            operation: Integer::Or,
            immediate: false,
            ..
        } => {
            let mut both = [first?, second?];
            both.sort_by_key(|piece| piece.shift);
            let [low, high] = both;
            let size = low.size + high.size;
            ((high.base, high.offset, high.shift)
                == (low.base, low.offset + low.size, low.shift + low.size))
                .then_some(Piece { size, ..low })
        }
        _ => None,
    }
}

/// Turns the last instruction into a load, and removes a shift that only it has read.
fn load_whole(body: &mut [Instruction], piece: Piece) {
    let [earlier @ .., last] = body else { return };
    let mut unseen = earlier.iter_mut().rev().take_while(|it| is_pure(it));
    if let Some(shift) = unseen.find(|it| it.rd == last.rd || reads(it, last.rd))
        && shift.rd == last.rd
        && shift.rd != piece.base
    {
        remove(shift);
    }
    (last.rs1, last.rs2, last.immediate) = (piece.base, 0, piece.offset as u64);
    last.action = Action::Load {
        size: piece.size as u8,
        signed: piece.size == 8,
    };
}

/// Makes one copy of the byte stores at the start, if they have consecutive bytes in their order.
fn merge_stores(body: &mut [Instruction], pieces: &Pieces) {
    let source = |it: &Instruction| {
        let piece =
            pieces[usize::from(it.rs2)].filter(|piece| (piece.size, piece.shift) == (1, 0))?;
        (it.action == Action::Store { size: 1 })
            .then(|| (it.rs1, piece.base, piece.offset - it.immediate as i64))
    };
    let Some(way @ (_, base, distance)) = source(&body[0]) else {
        return;
    };
    // Other work may come between them, as long as it cannot stop and leaves their registers alone.
    let is_aside = |it: &Instruction| {
        is_pure(it) && it.rd != body[0].rs1 && pieces[usize::from(it.rd)].is_none()
    };
    let others = (0..body.len()).filter(|&index| !is_aside(&body[index]));
    let stores = Vec::from_iter(others.take_while(|&index| source(&body[index]) == Some(way)));
    for size in [8, 4, 2].into_iter().filter(|&size| size <= stores.len()) {
        let mut offsets =
            Vec::from_iter(stores[..size].iter().map(|&it| body[it].immediate as i64));
        offsets.sort_unstable();
        if offsets
            .iter()
            .copied()
            .eq(offsets[0]..offsets[0] + size as i64)
        {
            stores[1..size].iter().for_each(|&it| remove(&mut body[it]));
            let copy = &mut body[0];
            (copy.action, copy.rounding, copy.rs2) =
                (Action::Store { size: size as u8 }, COPY, base);
            copy.immediate = ((offsets[0] + distance) as u64) << 32 | u64::from(offsets[0] as u32);
            return;
        }
    }
}
