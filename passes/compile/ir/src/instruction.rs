//! One instruction, and the details that some operations carry.

use std::sync::Arc;

use callpipe_core::Origin;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::types::keywords;
use crate::{Aggregate, Effect, InlineAsm, LaneOp, MemoryType, Op, Signature, Value};

/// An operation on some values.
#[derive(Debug, PartialEq)]
pub struct Instruction {
    /// What it does.
    pub op: Op,
    /// Whether signed overflow gives poison; `nsw` in the text form.
    pub no_signed_wrap: bool,
    /// Whether the program may have changed the rounding mode, or may test the exceptions that this
    /// raises; `strict` in the text form. Such an operation must run where it stands.
    pub is_strict: bool,
    /// The value that it defines, or the variable that it assigns.
    pub result: Option<Value>,
    /// The operands.
    pub args: SmallVec<[Value; 4]>,
    /// What the operation needs besides operands.
    pub detail: Detail,
    /// The source text that it stands for.
    pub origin: Origin,
}

/// `SmallVec` itself would copy the operands one by one.
impl Clone for Instruction {
    #[inline]
    fn clone(&self) -> Self {
        Self {
            args: SmallVec::from_slice(&self.args),
            detail: self.detail.clone(),
            ..*self
        }
    }
}

impl Instruction {
    /// An instruction with no result, detail or origin yet.
    pub fn new(op: Op, args: &[Value]) -> Self {
        let args = SmallVec::from_slice(args);
        Self {
            op,
            no_signed_wrap: false,
            is_strict: false,
            result: None,
            args,
            detail: Detail::None,
            origin: Origin::NONE,
        }
    }

    /// The same with `detail`.
    #[must_use]
    pub fn with(self, detail: Detail) -> Self {
        Self { detail, ..self }
    }

    /// What it does besides giving its result. A volatile or atomic load counts as a write,
    /// and so does a strict operation.
    #[inline]
    pub fn effect(&self) -> Effect {
        match self.access() {
            _ if self.is_strict => Effect::Writes,
            Some(access) if !access.is_plain() => Effect::Writes,
            _ => self.op.effect(),
        }
    }

    /// How a load, store or atomic operation touches memory.
    pub fn access(&self) -> Option<Access> {
        if let Detail::Access(access) = self.detail {
            Some(access)
        } else {
            None
        }
    }

    /// The signature of a call.
    pub fn signature(&self) -> Option<&Signature> {
        if let Detail::Call(signature) = &self.detail {
            Some(signature)
        } else {
            None
        }
    }

    /// The alignment of `memcopy`, `memset` or `alloca`, in bytes.
    pub fn alignment(&self) -> u32 {
        if let Detail::Align(bytes) = self.detail {
            bytes
        } else {
            1
        }
    }
}

/// What an operation needs besides operands.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Detail {
    /// Nothing.
    #[default]
    None,
    /// For loads, stores and atomic operations.
    Access(Access),
    /// For `memcopy`, `memset` and `alloca`: the alignment of the addresses, in bytes.
    Align(u32),
    /// For `call`.
    Call(Box<Signature>),
    /// For `va_arg_aggregate`.
    Aggregate(Arc<Aggregate>),
    /// For `asm`.
    Asm(Arc<InlineAsm>),
    /// For `each` and `reduce`.
    Lanes(LaneOp),
    /// For `vload`, `vstore` and `gather`: the access of one lane.
    #[serde(rename = "lane_access")]
    LaneAccess(Access),
    /// For `shuffle`: where each lane comes from.
    Shuffle(Arc<Vec<u16>>),
    /// For `machine`: the instruction with any immediate, in the target's words.
    Machine(Arc<String>),
}

/// How an instruction touches memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Access {
    /// What it moves.
    #[serde(rename = "type")]
    pub ty: MemoryType,
    /// Whether the address may not be a multiple of the size, as in a packed struct.
    #[serde(default)]
    pub is_unaligned: bool,
    /// Whether it must happen exactly as written.
    #[serde(default)]
    pub is_volatile: bool,
    /// For an atomic access, its memory order.
    #[serde(default)]
    pub ordering: Option<Ordering>,
    /// Which other accesses it can overlap.
    #[serde(default)]
    pub alias: AliasClass,
    /// Accesses whose numbers differ and are not 0 do not overlap, unless both only read or a
    /// `restrict_scope` runs between them. This is what remains of an inlined `restrict` parameter.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub restrict: u8,
}

fn is_zero(number: &u8) -> bool {
    *number == 0
}

impl Access {
    /// An aligned, plain access that may overlap any other.
    pub fn new(ty: impl Into<MemoryType>) -> Self {
        Self {
            ty: ty.into(),
            is_unaligned: false,
            is_volatile: false,
            ordering: None,
            alias: AliasClass::ANY,
            restrict: 0,
        }
    }

    /// Whether it is neither volatile nor atomic, and so may be optimised.
    pub fn is_plain(self) -> bool {
        !self.is_volatile && self.ordering.is_none()
    }
}

keywords! {
    /// The memory order of an atomic access (C17 7.17.3).
    Ordering {
        /// Atomic, and no more.
        Relaxed = "relaxed",
        /// Later accesses stay later.
        Acquire = "acquire",
        /// Earlier accesses stay earlier.
        Release = "release",
        /// Both.
        AcquireRelease = "acq_rel",
        /// Both, and in one order for all threads.
        Sequential = "seq_cst",
    }
}

/// What the source language promises about overlap (C17 6.5p7). In either field, 0 promises
/// nothing. The numbers must mean the same in every file, since modules can be merged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct AliasClass {
    /// Accesses of different scalar types do not overlap.
    pub scalar: u8,
    /// For a direct member of a struct, or an element of one, reached through no union: the member's
    /// offset plus one. Members at different offsets do not overlap, whatever their structs.
    pub member: u16,
}

impl AliasClass {
    /// May overlap anything, as `char` does.
    pub const ANY: Self = Self {
        scalar: 0,
        member: 0,
    };

    /// Whether two accesses can touch the same byte.
    pub fn may_overlap(self, other: Self) -> bool {
        let differ = |a: u16, b: u16| a != 0 && b != 0 && a != b;
        !differ(self.scalar.into(), other.scalar.into()) && !differ(self.member, other.member)
    }
}
