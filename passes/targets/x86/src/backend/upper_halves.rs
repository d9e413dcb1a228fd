//! Follows the upper halves of the `%ymm` registers, once registers are allocated.
//!
//! Two things depend on them. A move must copy 32 bytes if its source holds that many. And code
//! without VEX prefixes runs slowly while any upper half is in use, so `vzeroupper` goes before each
//! call and return that may come after such a use and passes no such register itself.

use callpipe_codegen::{Block, Class, Function, Instruction, Kind, RegisterSet};
use cranelift_entity::SecondaryMap;
use iced_x86::Mnemonic;

use super::{Operation, Shape};

/// The size of a `%ymm` register. It is also the variant of a move that copies all of one.
pub const YMM: u8 = 32;

/// Bits of the variant that only a literal would use, which these instructions have not.
const PASSES_YMM: u64 = 1 << 63;
const RECEIVES_YMM: u64 = 1 << 62;

/// Notes of a call, a return, `asm` or the arguments whether they take and give whole `%ymm` registers.
pub fn mark_ymm(instruction: &mut Instruction, passes: bool, receives: bool) {
    instruction.variant |= u64::from(passes) * PASSES_YMM + u64::from(receives) * RECEIVES_YMM;
}

#[derive(Clone, Copy, Default, PartialEq)]
struct State {
    /// The registers that may hold 32 bytes.
    wide: RegisterSet,
    /// Whether any upper half may have been used since the last `vzeroupper`.
    is_dirty: bool,
}

/// Whether `instruction` reads 32 bytes of a register, and whether it writes that many.
fn widths(instruction: &Instruction, state: &State) -> (bool, bool) {
    match instruction.kind {
        Kind::Move | Kind::Split => {
            let is_wide = state.wide.contains(instruction.register(1));
            (is_wide, is_wide)
        }
        Kind::Arguments | Kind::Call | Kind::Return | Kind::Assembly => (
            instruction.variant & PASSES_YMM != 0,
            instruction.variant & RECEIVES_YMM != 0,
        ),
        Kind::Pure | Kind::Read | Kind::Effect => {
            let operation = Operation::unpack(instruction);
            (operation.source_bytes == YMM, operation.bytes == YMM)
        }
        _ => (false, false),
    }
}

impl State {
    fn step(&mut self, instruction: &Instruction) {
        let (reads, writes) = widths(instruction, self);
        if instruction.kind == Kind::Call {
            *self = Self::default();
        }
        self.is_dirty |= reads || writes;
        for register in instruction.defs() {
            match writes && register.class() == Class::Float {
                true => self.wide.insert(register),
                false => self.wide.remove(register),
            }
        }
    }
}

/// The state at the start of each block.
fn solve(function: &Function) -> SecondaryMap<Block, State> {
    let mut states = SecondaryMap::<Block, State>::new();
    let mut pending = Vec::from_iter(function.blocks.keys().rev());
    while let Some(block) = pending.pop() {
        let mut state = states[block];
        for instruction in &function[block].instructions {
            state.step(instruction);
        }
        for edge in &function[block].successors {
            let old = states[edge.block];
            states[edge.block] = State {
                wide: old.wide.union(state.wide),
                is_dirty: old.is_dirty || state.is_dirty,
            };
            if states[edge.block] != old {
                pending.push(edge.block);
            }
        }
    }
    states
}

pub fn settle(function: &mut Function) {
    if function.spill_bytes[Class::Float as usize] < YMM.into() {
        return;
    }
    let states = solve(function);
    for (block, data) in &mut function.blocks {
        let mut state = states[block];
        for mut instruction in std::mem::take(&mut data.instructions) {
            let (reads, _) = widths(&instruction, &state);
            match instruction.kind {
                Kind::Move | Kind::Split if reads => instruction.variant = YMM.into(),
                Kind::Call | Kind::Return if state.is_dirty && !reads => {
                    let clear = Operation::new(Shape::Plain, Mnemonic::Vzeroupper, 8, &[]);
                    (data.instructions).push(clear.pack(Kind::Effect).at(instruction.origin));
                }
                _ => {}
            }
            state.step(&instruction);
            data.instructions.push(instruction);
        }
    }
}
