//! Sorts instructions by what the world outside a function can see of them.

use callpipe_ir::{Attribute, Detail, Effect, Function, Header, Inst, Instruction, Op, Parameter};

/// What an instruction does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It computes its result from its operands. That includes division.
    Arithmetic,
    /// A plain load or store, `memcopy`, `memset`, `expire` or `restrict_scope`.
    Memory,
    /// It gives a result that only the world knows, and leaves no trace: a call of a `pure`,
    /// `const` or `math` function, or a look at the stack.
    Query {
        /// Whether the result depends on more than the operands.
        reads_memory: bool,
    },
    /// A volatile load or store. It is seen, but shows and changes no other memory.
    Volatile,
    /// It is seen, with all the memory that has escaped, and may change any of that: a call, an
    /// atomic or `strict` operation, `asm`, and so on.
    Event,
    /// It does nothing.
    Marker,
}

impl Role {
    /// The role of `inst`.
    pub fn of(function: &Function, inst: Inst, header: &Header) -> Self {
        let instruction = &function[inst];
        let takes_numbers = || {
            let signature = instruction.signature().expect("a call has a signature");
            signature
                .parameters
                .iter()
                .all(|it| matches!(it, Parameter::Scalar(_)))
        };
        match (instruction.op, instruction.access()) {
            _ if instruction.is_strict => Self::Event,
            (Op::Load | Op::Store, Some(access)) if access.is_plain() => Self::Memory,
            (Op::Load | Op::Store, Some(access)) if access.ordering.is_none() => Self::Volatile,
            (Op::MemCopy | Op::MemSet | Op::Expire | Op::RestrictScope, _) => Self::Memory,
            (Op::Endless | Op::Prefetch | Op::Bound, _) => Self::Marker,
            (Op::Call, _) if function.calls(inst, header, Attribute::Math) && takes_numbers() => {
                Self::Query {
                    reads_memory: false,
                }
            }
            (op, _) => match function.effect(inst, header) {
                Effect::Traps if op == Op::Call => Self::Query {
                    reads_memory: false,
                },
                Effect::Pure | Effect::Traps => Self::Arithmetic,
                Effect::Reads => Self::Query { reads_memory: true },
                Effect::Writes => Self::Event,
            },
        }
    }

    /// Whether two instructions that are seen look the same, given the same operands.
    pub fn look_alike(a: &Instruction, b: &Instruction) -> bool {
        let details_agree = match (&a.detail, &b.detail) {
            (Detail::Access(a), Detail::Access(b)) => {
                (a.ty, a.is_volatile, a.ordering) == (b.ty, b.is_volatile, b.ordering)
            }
            (a, b) => a == b,
        };
        a.op == b.op && a.args.len() == b.args.len() && details_agree
    }
}
