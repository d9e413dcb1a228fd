//! What each instruction does (CS:APP section 4.3.1).

use std::fmt;

use crate::instruction::{Code, Instruction, STACK_POINTER, Undecodable};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Flags {
    pub zero: bool,
    pub sign: bool,
    pub overflow: bool,
}

impl Flags {
    /// Whether the condition in the low half of a jump's or move's first byte holds.
    fn meet(self, condition: u8) -> bool {
        let less = self.sign != self.overflow;
        [
            true,
            less || self.zero,
            less,
            self.zero,
            !self.zero,
            !less,
            !less && !self.zero,
        ][usize::from(condition)]
    }
}

impl fmt::Display for Flags {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let [zero, sign, overflow] = [self.zero, self.sign, self.overflow].map(u8::from);
        write!(out, "Z={zero} S={sign} O={overflow}")
    }
}

/// Why the machine stops. The program counter stays on the instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    Halt,
    FetchAddress,
    DataAddress(u64),
    StackAddress(u64),
    Operation(u8),
    Register,
}

impl From<Undecodable> for Stop {
    fn from(why: Undecodable) -> Self {
        match why {
            Undecodable::Cut => Self::FetchAddress,
            Undecodable::Operation(byte) => Self::Operation(byte),
            Undecodable::Register => Self::Register,
        }
    }
}

/// A word that an instruction stored.
#[derive(Clone, Copy)]
pub struct Stored {
    pub address: u64,
    pub old: u64,
    pub new: u64,
}

/// What an instruction did, beyond what the registers show.
#[derive(Clone, Copy, Default)]
pub struct Effects {
    pub stored: Option<Stored>,
    /// Whether it is a jump that was not taken.
    pub falls_through: bool,
}

#[derive(Clone)]
pub struct State {
    pub pc: u64,
    /// The last stands for no register, and stays 0.
    pub registers: [u64; 16],
    pub flags: Flags,
    pub memory: Vec<u8>,
}

impl State {
    pub fn new(memory: Vec<u8>) -> Self {
        let flags = Flags {
            zero: true,
            sign: false,
            overflow: false,
        };
        Self {
            pc: 0,
            registers: [0; 16],
            flags,
            memory,
        }
    }

    pub fn fetch(&self) -> Result<Instruction, Stop> {
        Ok(Instruction::decode(
            self.memory.get(self.pc as usize..).unwrap_or_default(),
        )?)
    }

    pub fn perform(&mut self, instruction: Instruction) -> Result<Effects, Stop> {
        let Instruction {
            code,
            function,
            number,
            ..
        } = instruction;
        let [a, b] = [instruction.a, instruction.b].map(usize::from);
        let address = self.registers[b].wrapping_add(number);
        let (mut next, mut effects) = (self.pc + instruction.length(), Effects::default());
        match code {
            Code::Halt => return Err(Stop::Halt),
            Code::Move if self.flags.meet(function) => self.registers[b] = self.registers[a],
            Code::Nop | Code::Move => {}
            Code::MoveNumber => self.registers[b] = number,
            Code::Store => {
                effects.stored = Some(
                    self.store(address, self.registers[a])
                        .ok_or(Stop::DataAddress(address))?,
                )
            }
            Code::Load => {
                self.registers[a] = self.load(address).ok_or(Stop::DataAddress(address))?
            }
            Code::Arithmetic => self.compute(function, self.registers[a], b),
            Code::AddNumber => self.compute(0, number, b),
            Code::Jump if self.flags.meet(function) => next = number,
            Code::Jump => effects.falls_through = true,
            Code::Call => effects.stored = Some(self.push(std::mem::replace(&mut next, number))?),
            Code::Push => effects.stored = Some(self.push(self.registers[a])?),
            Code::Return => {
                let top = *self.stack_pointer();
                next = self.load(top).ok_or(Stop::StackAddress(top))?;
                *self.stack_pointer() = top + 8;
            }
            Code::Pop => {
                let top = *self.stack_pointer();
                // First, so that `popq %rsp` leaves what it loads.
                *self.stack_pointer() = top.wrapping_add(8);
                self.registers[a] = self.load(top).ok_or(Stop::StackAddress(top))?;
            }
        }
        self.pc = next;
        Ok(effects)
    }

    fn compute(&mut self, operation: u8, operand: u64, register: usize) {
        let (left, right) = (self.registers[register] as i64, operand as i64);
        let (result, overflow) = match operation {
            0 => left.overflowing_add(right),
            1 => left.overflowing_sub(right),
            2 => (left & right, false),
            _ => (left ^ right, false),
        };
        self.registers[register] = result as u64;
        self.flags = Flags {
            zero: result == 0,
            sign: result < 0,
            overflow,
        };
    }

    fn stack_pointer(&mut self) -> &mut u64 {
        &mut self.registers[usize::from(STACK_POINTER)]
    }

    fn push(&mut self, word: u64) -> Result<Stored, Stop> {
        let top = self.stack_pointer().wrapping_sub(8);
        *self.stack_pointer() = top;
        self.store(top, word).ok_or(Stop::StackAddress(top))
    }

    pub fn load(&self, address: u64) -> Option<u64> {
        Some(u64::from_le_bytes(
            *self.memory.get(address as usize..)?.first_chunk()?,
        ))
    }

    fn store(&mut self, address: u64, new: u64) -> Option<Stored> {
        let place = self.memory.get_mut(address as usize..)?.first_chunk_mut()?;
        let old = u64::from_le_bytes(std::mem::replace(place, new.to_le_bytes()));
        Some(Stored { address, old, new })
    }
}
