//! Reports of wrong values: arithmetic without a result, an index out of bounds, an unset value.

use callpipe_core::Note;
use callpipe_ir::undefined::{Arithmetic, Hazard};
use callpipe_ir::{Op, Type};
use callpipe_machine::memory::Memory;

use super::Checker;
use super::objects::{bytes, text_at, word_size};
use super::report::Finding;

const CONVERSION_HELP: &str = "test the range first, or convert to a wider type";

/// What is wrong with an operation, which is given as its name, its two types and perhaps `nsw`.
pub fn judge_arithmetic(operation: u64, operands: u64, memory: &Memory) -> Option<Finding> {
    let text = text_at(operation, memory);
    let mut words = text.split(' ');
    let arithmetic = Arithmetic {
        op: Op::from_name(words.next()?)?,
        from: Type::from_name(words.next()?)?,
        to: Type::from_name(words.next()?)?,
        no_signed_wrap: words.next().is_some(),
    };
    let (&[a, b], _) = memory.bytes(operands, 32).ok()?.as_chunks() else {
        return None;
    };
    let [a, b] = [a, b].map(|bytes| arithmetic.from.wrap(i128::from_le_bytes(bytes)));
    let hazard = arithmetic.fault(a, b)?;
    let help = match hazard {
        Hazard::Overflow => {
            "use a wider or an unsigned type; if the program means signed numbers to wrap around, compile it with `-fwrapv` (`--set lower.wrapv=true`), which turns this check off"
        }
        Hazard::Quotient => {
            "the least number has no positive twin; test for it before dividing by -1"
        }
        Hazard::ZeroDivisor => "test the divisor before `/` or `%`",
        Hazard::ShiftCount => "test the count, or shift a wider type, as in `1ULL << count`",
        Hazard::Conversion => CONVERSION_HELP,
    };
    Some(Finding::new(
        hazard.name(),
        arithmetic.explain(hazard, a, b),
        help,
    ))
}

/// Explains the operands of a `bound` that does not hold.
pub fn out_of_bounds(operands: [u64; 4], memory: &Memory) -> Finding {
    let word = Type::int(8 * word_size(memory) as u32);
    let [value, low, high, size] = operands.map(|operand| word.wrap(operand.into()));
    if size == 0 {
        let detail = format!("{value} does not fit in a type that holds {low} to {high}");
        return Finding::new(Hazard::Conversion.name(), detail, CONVERSION_HELP);
    }
    let (index, last) = (value / size, high / size);
    Finding::new(
        "index out of bounds",
        format!("the index is {index}, but here it can be only 0 to {last}"),
        "the array is a member or a row, so the index reaches into what lies beside it",
    )
}

/// Explains a copy between two areas, each a start and a size.
pub fn overlap((to, written): (u64, u64), (from, read): (u64, u64)) -> Finding {
    let shared = (to + written).min(from + read) - to.max(from);
    Finding::new(
        "overlapping copy",
        format!("the source and the destination share {}", bytes(shared)),
        "only `memmove` may copy within one area",
    )
}

impl Checker<'_> {
    /// `purpose` ends a sentence whose subject is the value.
    pub(super) fn explain_unset(&self, source: u32, purpose: &str, memory: &Memory) -> Finding {
        let detail = format!("a value that was never set {purpose}");
        let (notes, help) = if let Some(variable) = self.sources.get(&source) {
            let name = text_at(variable.description, memory);
            let frame = (self.stacks).frame(variable.declared_before.wrapping_sub(2), memory);
            let message = match &frame.line {
                Some(line) if frame.origin.is_none() => {
                    format!("the value comes from {name}, at {line}")
                }
                _ => format!("the value comes from {name}"),
            };
            let origin = frame.origin;
            (
                vec![Note { origin, message }],
                "give it a value on every way to this place; only `static` and global variables start at 0",
            )
        } else {
            let happened = "the value comes from a block that was allocated";
            let made = self.stacks.of_source(source);
            (
                made.map_or(Vec::new(), |made| self.stacks.notes(made, happened, memory)),
                "`malloc` and `realloc` do not clear memory; set each part before it is read, or use `calloc`",
            )
        };
        let mut finding = Finding::new("uninitialised value", detail, help);
        finding.notes = notes;
        finding
    }
}
