//! Registers, and the ways in which instructions use them.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Which register file a value lives in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    /// Integers and addresses.
    Int,
    /// Floating-point numbers.
    Float,
}

/// A real register, or a virtual one of which there are as many as needed.
///
/// The low bit is the class, and the first 32 of each class are real.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Register(u32);

impl Register {
    /// How many real registers there are in all, and so the index of the first virtual one.
    pub const REAL_COUNT: usize = 64;
    /// No register's index reaches this.
    pub const LIMIT: usize = 1 << 23;

    /// The real register with this number in its class.
    pub const fn real(class: Class, number: u8) -> Self {
        Self((number as u32) << 1 | class as u32)
    }

    /// The inverse of [`Register::index`].
    pub const fn from_index(index: usize) -> Self {
        Self(index as u32)
    }

    /// A small number for side tables, different for every register.
    pub const fn index(self) -> usize {
        self.0 as usize
    }

    /// The number of a real register in its class.
    pub const fn number(self) -> u8 {
        (self.0 >> 1) as u8
    }

    /// The register file.
    pub const fn class(self) -> Class {
        if self.0 & 1 == 0 {
            Class::Int
        } else {
            Class::Float
        }
    }

    /// Whether the allocator has yet to place it.
    pub const fn is_virtual(self) -> bool {
        self.index() >= Self::REAL_COUNT
    }
}

/// `v1` or `vf2` for a virtual register. Only the target knows the names of real ones.
impl fmt::Debug for Register {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let class = if self.class() == Class::Float {
            "f"
        } else {
            ""
        };
        match self.index().checked_sub(Self::REAL_COUNT) {
            Some(index) => write!(out, "v{class}{}", index / 2),
            None => write!(out, "r{class}{}", self.number()),
        }
    }
}

/// A set of real registers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RegisterSet(u64);

impl RegisterSet {
    /// Whether the real register is in the set.
    pub fn contains(self, register: Register) -> bool {
        self.0 >> register.0 & 1 != 0
    }

    /// Adds a real register.
    pub fn insert(&mut self, register: Register) {
        self.0 |= 1 << register.0;
    }

    /// Takes out a real register.
    pub fn remove(&mut self, register: Register) {
        self.0 &= !(1 << register.0);
    }

    /// The registers of either set.
    #[must_use]
    pub fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// The registers, by number.
    pub fn iter(self) -> impl Iterator<Item = Register> {
        let unless_empty = |bits: u64| (bits != 0).then_some(bits);
        std::iter::successors(unless_empty(self.0), move |bits| {
            unless_empty(bits & (bits - 1))
        })
        .map(|bits| Register(bits.trailing_zeros()))
    }
}

impl FromIterator<Register> for RegisterSet {
    fn from_iter<I: IntoIterator<Item = Register>>(registers: I) -> Self {
        Self(
            registers
                .into_iter()
                .fold(0, |bits, register| bits | 1 << register.0),
        )
    }
}

/// What an instruction does with a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Reads it.
    Use,
    /// Writes it after reading all inputs, so it may share a register with one.
    Def,
    /// Writes it while inputs are still needed, so it must have a register of its own.
    EarlyDef,
}

/// A register with its [`Role`], and perhaps the real register that a convention demands for it.
///
/// Before allocation, an operand is real only if the allocator never hands that register out.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Operand(u32);

impl Operand {
    const ROLE_SHIFT: u32 = Register::LIMIT.ilog2();
    const FIXED_SHIFT: u32 = Self::ROLE_SHIFT + 2;
    const REGISTER_MASK: u32 = Register::LIMIT as u32 - 1;

    /// An operand that may go in any register of its class.
    pub fn new(register: Register, role: Role) -> Self {
        Self(register.0 & Self::REGISTER_MASK | (role as u32) << Self::ROLE_SHIFT)
    }

    /// An input.
    pub fn read(register: Register) -> Self {
        Self::new(register, Role::Use)
    }

    /// An output.
    pub fn write(register: Register) -> Self {
        Self::new(register, Role::Def)
    }

    /// The same, but it must be in the real register `fixed`.
    #[must_use]
    pub fn in_register(self, fixed: Register) -> Self {
        Self(self.0 | (fixed.0 + 1) << Self::FIXED_SHIFT)
    }

    /// The register.
    pub fn register(self) -> Register {
        Register(self.0 & Self::REGISTER_MASK)
    }

    /// Puts another register in its place.
    pub fn set_register(&mut self, register: Register) {
        self.0 = self.0 & !Self::REGISTER_MASK | register.0;
    }

    /// What the instruction does with it.
    pub fn role(self) -> Role {
        match self.0 >> Self::ROLE_SHIFT & 3 {
            0 => Role::Use,
            1 => Role::Def,
            _ => Role::EarlyDef,
        }
    }

    /// Whether the instruction reads it.
    pub fn is_use(self) -> bool {
        self.role() == Role::Use
    }

    /// The real register that it must be in.
    pub fn fixed(self) -> Option<Register> {
        (self.0 >> Self::FIXED_SHIFT).checked_sub(1).map(Register)
    }
}
