//! The `combine-bytes` pass: finds the code that moves a word a byte at a time, as portable readers
//! and writers of file formats do, and uses one load, one store or `bswap` instead.
//!
//! ```text
//!   p[0] | p[1] << 8 | p[2] << 16 | p[3] << 24      =>     load unaligned i32 %p
//!   p[0] = x >> 8;  p[1] = x;                       =>     store unaligned u16 %p, bswap(x) >> 16
//! ```
//!
//! Every target is little-endian. The target's costs say whether it has unaligned accesses and `bswap`.

mod stores;
mod trace;
mod words;

use callpipe_analysis::{PassContext, ssa_pass};
use callpipe_ir::{Access, Constant, Function, Inst, MemoryType, Op, Value};

ssa_pass!(
    "combine-bytes",
    "Merges neighbouring loads and stores, and recognises byte swaps",
    run
);

fn run(function: &mut Function, cx: &PassContext) {
    for index in 0..function.blocks().len() {
        let block = function.blocks()[index];
        words::combine(function, block, cx);
        if cx.costs.has_unaligned_access {
            stores::merge(function, block, cx);
        }
    }
}

/// What a plain load or store touches.
#[derive(Clone, Copy)]
struct Span {
    base: Base,
    offset: i128,
    bytes: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Base {
    Value(Value),
    /// A symbol or slot, without its offset.
    Constant(Constant),
}

impl Span {
    fn of(function: &Function, inst: Inst) -> Option<Self> {
        let instruction = &function[inst];
        let access = instruction.access().filter(|access| access.is_plain())?;
        let (mut start, mut offset) = (instruction.args[0], 0);
        if let Some((Op::PtrAdd, &[base, step])) = function.operation(start)
            && let Some(step) = function.as_number(step)
        {
            (start, offset) = (base, step);
        }
        let (base, more) = match function.as_constant(start) {
            Some(Constant::Symbol(name, more)) => (Base::Constant(Constant::Symbol(name, 0)), more),
            Some(Constant::Slot(slot, more)) => (Base::Constant(Constant::Slot(slot, 0)), more),
            _ => (Base::Value(start), 0),
        };
        Some(Self {
            base,
            offset: offset + i128::from(more),
            bytes: access.ty.bytes() as usize,
        })
    }

    fn end(self) -> i128 {
        self.offset + self.bytes as i128
    }

    fn is_apart_from(self, other: Self) -> bool {
        self.base == other.base && (self.end() <= other.offset || other.end() <= self.offset)
    }
}

/// The parts of a word promise nothing about its alignment or its type.
fn word_access(bytes: usize) -> Access {
    Access {
        is_unaligned: true,
        ..Access::new(MemoryType::int(bytes as u32, false))
    }
}
