//! Inline assembly. The text and the letters of constraints belong to the target.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{MemoryType, Type, VectorType};

/// An `asm` statement. It is never moved or dropped, and may touch any memory.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct InlineAsm {
    /// The text, in which `%0` or `%z0` is an operand, `%=` a unique number and `%%` a percent sign.
    pub template: String,
    /// One for each operand of the instruction, in the order that the text numbers them.
    pub operands: Vec<AsmOperand>,
    /// The registers that it overwrites, by name, without `memory` and `cc`.
    pub clobbers: Vec<String>,
}

/// One operand of an `asm` statement.
///
/// | `constraint` | The instruction's operand is |
/// |---|---|
/// | starts with `=` or `+` | the address of the output, which has type `ty` |
/// | only `m`, `o` or `A` | the address of the memory |
/// | anything else | the input itself, or the address of one that is a vector |
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct AsmOperand {
    /// As in GNU C. After any `=`, `+` and `&`, it may also be `{a0}` for one particular register,
    /// or `{rdx:rax}` for a pair. See also [`AsmOperand::goto`].
    pub constraint: String,
    /// The type of the C expression; for memory, any type if it has none of these.
    #[serde(rename = "type")]
    pub ty: AsmType,
}

impl AsmOperand {
    /// The output of `asm goto`: N if the text has jumped to its label `%lN`, and otherwise 0.
    pub fn goto() -> Self {
        Self {
            constraint: "=@goto".into(),
            ty: MemoryType::I32.into(),
        }
    }

    /// Whether it is [`AsmOperand::goto`].
    pub fn is_goto(&self) -> bool {
        self.constraint == "=@goto"
    }

    /// An operand of the statement that does what `machine` does, with vectors and the result in
    /// memory. The template is the instruction's text, and the result comes first.
    pub fn of_machine(ty: Type, is_result: bool) -> Self {
        Self {
            constraint: if is_result { "=@machine" } else { "@machine" }.into(),
            ty: ty.into(),
        }
    }

    /// Whether it is [`AsmOperand::of_machine`].
    pub fn is_of_machine(&self) -> bool {
        self.letters() == "@machine"
    }

    /// Whether the statement writes it.
    pub fn is_output(&self) -> bool {
        self.constraint.starts_with(['=', '+'])
    }

    /// Whether the statement reads it.
    pub fn is_input(&self) -> bool {
        !self.constraint.starts_with('=')
    }

    /// The constraint without the marks that say how the operand is used.
    pub fn letters(&self) -> &str {
        self.constraint.trim_start_matches(['=', '+', '&', '%'])
    }

    /// Whether it stays in memory.
    pub fn is_memory(&self) -> bool {
        !self.letters().is_empty() && self.letters().chars().all(|letter| "moA".contains(letter))
    }

    /// Whether memory is among the places that its constraint allows.
    pub fn allows_memory(&self) -> bool {
        !self.letters().starts_with(['{', '@']) && self.letters().contains(['m', 'o', 'g', 'X'])
    }

    /// Whether the instruction's operand is its address.
    pub fn is_by_address(&self) -> bool {
        self.is_output() || self.is_memory() || matches!(self.ty, AsmType::Vector(_))
    }

    /// The type of the instruction's operand, given the target's type of an address.
    pub fn value_type(&self, pointer: Type) -> Type {
        match self.is_by_address() {
            true => pointer,
            false => self.ty.value_type(),
        }
    }
}

/// What an operand of `asm` holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum AsmType {
    /// One number.
    Scalar(MemoryType),
    /// A vector of fixed length.
    Vector(VectorType),
}

impl AsmType {
    /// The type of this name.
    pub fn from_name(name: &str) -> Option<Self> {
        let vector = VectorType::from_name(name).filter(|ty| !ty.is_scalable());
        (MemoryType::from_name(name).map(Self::Scalar)).or(vector.map(Self::Vector))
    }

    /// Its size in memory.
    pub fn bytes(self) -> u32 {
        match self {
            Self::Scalar(ty) => ty.bytes(),
            Self::Vector(ty) => ty.bytes(),
        }
    }

    /// The type of the value that loading it gives.
    pub fn value_type(self) -> Type {
        match self {
            Self::Scalar(ty) => ty.value_type(),
            Self::Vector(ty) => ty.into(),
        }
    }

    /// The scalar that it is, or that each of its lanes is.
    pub fn scalar(self) -> MemoryType {
        match self {
            Self::Scalar(ty) => ty,
            Self::Vector(ty) => ty.lane().memory_type(),
        }
    }
}

impl fmt::Display for AsmType {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scalar(ty) => ty.fmt(out),
            Self::Vector(ty) => ty.fmt(out),
        }
    }
}

impl From<MemoryType> for AsmType {
    fn from(ty: MemoryType) -> Self {
        Self::Scalar(ty)
    }
}

impl From<Type> for AsmType {
    fn from(ty: Type) -> Self {
        match ty {
            Type::Vector(ty) => Self::Vector(ty),
            _ => Self::Scalar(ty.into()),
        }
    }
}

impl From<AsmType> for String {
    fn from(ty: AsmType) -> Self {
        ty.to_string()
    }
}

impl TryFrom<String> for AsmType {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        Self::from_name(&name).ok_or_else(|| format!("`{name}` is not a type"))
    }
}
