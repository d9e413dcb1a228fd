//! The timing of PIPE, the book's five-stage processor (CS:APP sections 4.5.5 and 4.5.9).
//!
//! It forwards every result, and guesses that each jump is taken. So only three things lose cycles:
//! using a register right after loading it (1), a jump that is not taken (2), and `ret` (3).

use serde::Serialize;

use crate::instruction::{Code, Instruction, NO_REGISTER, STACK_POINTER};

/// The cycle in which an instruction enters each stage.
#[derive(Clone, Copy, Serialize)]
pub struct Passage {
    fetch: u64,
    decode: u64,
    execute: u64,
    memory: u64,
    write_back: u64,
}

/// The cycles lost to each cause.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Stalls {
    pub load_use: u64,
    pub branch: u64,
    pub ret: u64,
}

impl Stalls {
    /// The causes that have lost more since `earlier`, with those cycles.
    pub fn since(self, earlier: Stalls) -> impl Iterator<Item = (&'static str, u64)> {
        let all = [
            ("load-use", self.load_use - earlier.load_use),
            ("branch", self.branch - earlier.branch),
            ("ret", self.ret - earlier.ret),
        ];
        all.into_iter().filter(|&(_, cycles)| cycles > 0)
    }
}

#[derive(Default)]
pub struct Pipe {
    pub stalls: Stalls,
    instructions: u64,
    /// The instruction ahead, and whether it fell through.
    ahead: Option<(Instruction, bool)>,
    /// The cycle in which that one left the fetch stage.
    fetch_is_free: u64,
}

impl Pipe {
    /// As in the book, the four cycles that fill the pipeline do not count.
    pub fn cycles(&self) -> u64 {
        self.instructions + self.stalls.load_use + self.stalls.branch + self.stalls.ret
    }

    /// Sends the next instruction through; `None` stands for bytes that are none.
    pub fn advance(&mut self, instruction: Option<Instruction>, falls_through: bool) -> Passage {
        let ahead = std::mem::replace(
            &mut self.ahead,
            instruction.map(|each| (each, falls_through)),
        );
        let (mut waits, mut is_refetched) = (0, true);
        match ahead {
            Some((
                Instruction {
                    code: Code::Return, ..
                },
                _,
            )) => self.stalls.ret += 3,
            Some((_, true)) => self.stalls.branch += 2,
            Some((
                Instruction {
                    code: Code::Load | Code::Pop,
                    a: loaded,
                    ..
                },
                _,
            )) if instruction.is_some_and(|user| sources(user).contains(&loaded)) => {
                self.stalls.load_use += 1;
                (waits, is_refetched) = (1, false);
            }
            _ => is_refetched = false,
        }
        let execute = self.cycles() + 2;
        let decode = execute - 1 - waits;
        let fetch = if is_refetched {
            decode - 1
        } else {
            self.fetch_is_free
        };
        (self.instructions, self.fetch_is_free) = (self.instructions + 1, decode);
        Passage {
            fetch,
            decode,
            execute,
            memory: execute + 1,
            write_back: execute + 2,
        }
    }
}

/// The registers that the decode stage reads.
fn sources(Instruction { code, a, b, .. }: Instruction) -> [u8; 2] {
    match code {
        Code::Move => [a, NO_REGISTER],
        Code::Store | Code::Arithmetic => [a, b],
        Code::Load | Code::AddNumber => [NO_REGISTER, b],
        Code::Push => [a, STACK_POINTER],
        Code::Pop | Code::Call | Code::Return => [STACK_POINTER; 2],
        Code::Halt | Code::Nop | Code::MoveNumber | Code::Jump => [NO_REGISTER; 2],
    }
}
