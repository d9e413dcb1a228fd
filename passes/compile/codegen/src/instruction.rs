//! A machine instruction, as far as passes that know no target can see it.

use callpipe_core::{Name, Origin};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::{Operand, Register, RegisterSet, Slot};

/// What shared passes must know about an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// It only computes its outputs from its inputs, so it may be moved or dropped.
    Pure,
    /// It reads memory, or could trap. It may be dropped.
    Read,
    /// It must run, in order.
    Effect,
    /// Copies its second operand to its first.
    Move,
    /// As `Move`, but put there on purpose: the two need not share a register.
    Split,
    /// Gives its operand no value in particular, and emits nothing.
    Undefined,
    /// Comes first, and defines the function's register arguments. It emits nothing.
    Arguments,
    /// Calls, and so overwrites every caller-saved register.
    Call,
    /// Inline assembly; see [`Immediate::Assembly`].
    Assembly,
    /// Goes to the only successor.
    Jump,
    /// Goes to the first successor if a condition holds, and otherwise to the second.
    Branch,
    /// Goes to the successor whose address is in its operand.
    Indirect,
    /// Leaves the function, by returning or by a tail call. The epilogue goes before it.
    Return,
    /// Traps.
    Trap,
    /// Is never reached, and emits nothing.
    Unreachable,
}

/// The operand that is not a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Immediate {
    /// A number; 0 for an instruction that has no immediate.
    Number(i64),
    /// The address of a symbol, plus an offset.
    Symbol(Name, i64),
    /// An offset into a slot. `frame` turns this and the next two into a base register and a number.
    Slot(Slot, i64),
    /// An offset from the stack pointer as it was at the call, where the stack arguments begin.
    Incoming(i64),
    /// The offset from the stack pointer of the first byte above the outgoing arguments.
    AboveOutgoing,
    /// The address of an entry of [`Function::constants`](crate::Function::constants).
    Constant(u32),
    /// The address of an entry of [`Function::tables`](crate::Function::tables).
    Table(u32),
    /// An entry of [`Function::assembly`](crate::Function::assembly).
    Assembly(u32),
}

impl From<i64> for Immediate {
    fn from(number: i64) -> Self {
        Self::Number(number)
    }
}

/// One instruction or pseudo-instruction of the target.
#[derive(Clone)]
pub struct Instruction {
    /// What shared passes must know.
    pub kind: Kind,
    /// The target's number for the operation; unused for the kinds that every target shares.
    pub opcode: u16,
    /// Whatever else the target must know, such as a rounding mode or a second constant.
    pub variant: u64,
    /// The registers.
    pub operands: SmallVec<[Operand; 4]>,
    /// The constant, offset or symbol.
    pub immediate: Immediate,
    /// The source text that it stands for.
    pub origin: Origin,
    /// For a debugger, the number of the list that says where the variables are here; or 0.
    pub notes: u32,
}

impl Instruction {
    /// An instruction with no immediate, variant or origin yet.
    pub fn new(kind: Kind, opcode: u16, operands: &[Operand]) -> Self {
        let operands = SmallVec::from_slice(operands);
        Self {
            kind,
            opcode,
            variant: 0,
            operands,
            immediate: Immediate::Number(0),
            origin: Origin::NONE,
            notes: 0,
        }
    }

    /// A [`Kind::Move`].
    pub fn copy(to: Register, from: Register) -> Self {
        Self::new(Kind::Move, 0, &[Operand::write(to), Operand::read(from)])
    }

    /// The same with `immediate`.
    #[must_use]
    pub fn with(self, immediate: impl Into<Immediate>) -> Self {
        Self {
            immediate: immediate.into(),
            ..self
        }
    }

    /// The same with `origin`.
    #[must_use]
    pub fn at(self, origin: Origin) -> Self {
        Self { origin, ..self }
    }

    /// The register of operand `index`.
    pub fn register(&self, index: usize) -> Register {
        self.operands[index].register()
    }

    /// Whether it gives its virtual register the same value wherever it stands.
    pub fn is_constant(&self) -> bool {
        matches!(self.kind, Kind::Pure | Kind::Undefined)
            && self.register(0).is_virtual()
            && !self.uses().any(Register::is_virtual)
    }

    /// The real registers that it demands for its operands.
    pub fn fixed_registers(&self) -> RegisterSet {
        let operands = self.operands.iter();
        operands.filter_map(|operand| operand.fixed()).collect()
    }

    /// The registers that it reads.
    pub fn uses(&self) -> impl Iterator<Item = Register> + '_ {
        self.operands
            .iter()
            .filter(|operand| operand.is_use())
            .map(|operand| operand.register())
    }

    /// The registers that it writes, other than those that it merely clobbers.
    pub fn defs(&self) -> impl Iterator<Item = Register> + '_ {
        self.operands
            .iter()
            .filter(|operand| !operand.is_use())
            .map(|operand| operand.register())
    }
}
