//! The instructions, and their bytes (CS:APP figures 4.2 to 4.4).
//!
//! The first byte is the operation. Then come a byte with two registers and an eight-byte number,
//! each only if the operation has them.

use std::fmt;

/// The names of the registers, by number.
pub const REGISTERS: [&str; 15] = [
    "%rax", "%rcx", "%rdx", "%rbx", "%rsp", "%rbp", "%rsi", "%rdi", "%r8", "%r9", "%r10", "%r11",
    "%r12", "%r13", "%r14",
];

pub const STACK_POINTER: u8 = 4;

pub const NO_REGISTER: u8 = 0xf;

/// The high half of the first byte. The low half is a condition, or the ALU's operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    Halt,
    Nop,
    Move,
    MoveNumber,
    Store,
    Load,
    Arithmetic,
    Jump,
    Call,
    Return,
    Push,
    Pop,
    AddNumber,
}

/// What is written for an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    /// The first register.
    A,
    /// The second register.
    B,
    /// The number, as data.
    Number,
    /// The number, as a place in the code.
    Target,
    /// The number and the second register, as `8(%rsp)`.
    Memory,
}

/// Each code in order, with the mnemonic of each low half and the operands.
#[rustfmt::skip]
const TABLE: [(Code, &[&str], &[Operand]); 13] = {
    use {Code::*, Operand::*};
    [
        (Halt, &["halt"], &[]),
        (Nop, &["nop"], &[]),
        (Move, &["rrmovq", "cmovle", "cmovl", "cmove", "cmovne", "cmovge", "cmovg"], &[A, B]),
        (MoveNumber, &["irmovq"], &[Number, B]),
        (Store, &["rmmovq"], &[A, Memory]),
        (Load, &["mrmovq"], &[Memory, A]),
        (Arithmetic, &["addq", "subq", "andq", "xorq"], &[A, B]),
        (Jump, &["jmp", "jle", "jl", "je", "jne", "jge", "jg"], &[Target]),
        (Call, &["call"], &[Target]),
        (Return, &["ret"], &[]),
        (Push, &["pushq"], &[A]),
        (Pop, &["popq"], &[A]),
        (AddNumber, &["iaddq"], &[Number, B]),
    ]
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instruction {
    pub code: Code,
    pub function: u8,
    pub a: u8,
    pub b: u8,
    pub number: u64,
}

/// Why some bytes are no instruction.
pub enum Undecodable {
    /// Memory ends before the instruction does.
    Cut,
    /// This first byte means nothing.
    Operation(u8),
    /// It needs a register where it names none.
    Register,
}

impl Instruction {
    pub fn mnemonics() -> impl Iterator<Item = &'static str> {
        TABLE
            .iter()
            .flat_map(|(_, mnemonics, _)| mnemonics.iter().copied())
    }

    /// The instruction with no operands yet.
    pub fn named(mnemonic: &str) -> Option<Self> {
        TABLE.iter().find_map(|&(code, mnemonics, _)| {
            let function = mnemonics.iter().position(|&known| known == mnemonic)?;
            Some(Self::bare(code, function as u8))
        })
    }

    fn bare(code: Code, function: u8) -> Self {
        Self {
            code,
            function,
            a: NO_REGISTER,
            b: NO_REGISTER,
            number: 0,
        }
    }

    pub fn operands(self) -> &'static [Operand] {
        TABLE[self.code as usize].2
    }

    fn has_registers(self) -> bool {
        !matches!(self.operands(), [] | [Operand::Target])
    }

    fn has_number(self) -> bool {
        self.operands()
            .iter()
            .any(|operand| !matches!(operand, Operand::A | Operand::B))
    }

    pub fn length(self) -> u64 {
        1 + u64::from(self.has_registers()) + 8 * u64::from(self.has_number())
    }

    pub fn encode(self) -> Vec<u8> {
        let mut bytes = vec![(self.code as u8) << 4 | self.function];
        bytes.extend(self.has_registers().then_some(self.a << 4 | self.b));
        bytes.extend(
            self.number
                .to_le_bytes()
                .iter()
                .filter(|_| self.has_number()),
        );
        bytes
    }

    /// The instruction at the start of `bytes`.
    pub fn decode(bytes: &[u8]) -> Result<Self, Undecodable> {
        let (&first, mut rest) = bytes.split_first().ok_or(Undecodable::Cut)?;
        let row = TABLE
            .get(usize::from(first >> 4))
            .filter(|row| usize::from(first & 0xf) < row.1.len());
        let mut decoded = Self::bare(row.ok_or(Undecodable::Operation(first))?.0, first & 0xf);
        if decoded.has_registers() {
            let registers = rest.split_off_first().ok_or(Undecodable::Cut)?;
            (decoded.a, decoded.b) = (registers >> 4, registers & 0xf);
        }
        if decoded.has_number() {
            decoded.number = u64::from_le_bytes(*rest.first_chunk().ok_or(Undecodable::Cut)?);
        }
        let lacks =
            |operand, register| register == NO_REGISTER && decoded.operands().contains(&operand);
        if lacks(Operand::A, decoded.a) || lacks(Operand::B, decoded.b) {
            return Err(Undecodable::Register);
        }
        Ok(decoded)
    }
}

impl fmt::Display for Instruction {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (name, signed) = (
            |register: u8| REGISTERS[usize::from(register)],
            self.number as i64,
        );
        let operands = self.operands().iter().map(|operand| match operand {
            Operand::A => name(self.a).into(),
            Operand::B => name(self.b).into(),
            Operand::Number => format!("${signed}"),
            Operand::Memory if self.b != NO_REGISTER => format!("{signed}({})", name(self.b)),
            Operand::Memory | Operand::Target => format!("{:#x}", self.number),
        });
        let mnemonic = TABLE[self.code as usize].1[usize::from(self.function)];
        out.pad(format!("{mnemonic} {}", Vec::from_iter(operands).join(", ")).trim_end())
    }
}
