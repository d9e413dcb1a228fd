//! What went wrong, in words that a beginner can act on.

use std::ops::Range;

use callpipe_core::{Diagnostic, Note};
use callpipe_machine::hart::Hart;
use callpipe_machine::memory::{Memory, PAGE_SIZE};
use callpipe_machine::{Frame, crash_report};
use callpipe_riscv::isa::reg;

use super::Checker;
use super::objects::{Object, bytes};
use crate::shadow::{self, Mark};

/// An access that is not allowed.
#[derive(Clone, Copy)]
pub struct Touch {
    pub start: u64,
    /// 0 if it is not known.
    pub size: u64,
    pub is_write: bool,
}

impl Touch {
    fn describe(self) -> String {
        let verb = if self.is_write { "writes" } else { "reads" };
        match self.size {
            0 => format!("it {verb} memory"),
            size => format!("it {verb} {}", bytes(size)),
        }
    }
}

pub struct Finding {
    /// The usual name of the mistake.
    pub what: &'static str,
    pub detail: String,
    pub notes: Vec<Note>,
    help: String,
    /// Better help for an access that the program makes itself, rather than the library.
    help_with_index: Option<String>,
}

impl Finding {
    pub fn new(what: &'static str, detail: impl Into<String>, help: &str) -> Finding {
        Finding {
            what,
            detail: detail.into(),
            notes: Vec::new(),
            help: help.into(),
            help_with_index: None,
        }
    }

    pub fn diagnostic(&self, frames: &[Frame]) -> Diagnostic {
        let mut diagnostic = crash_report(self.what, &self.detail, frames);
        diagnostic.notes.extend_from_slice(&self.notes);
        let is_own = frames.first().is_some_and(|frame| !frame.in_library);
        diagnostic.help(
            self.help_with_index
                .as_ref()
                .filter(|_| is_own)
                .unwrap_or(&self.help),
        )
    }
}

const STACK_HELP: &str =
    "check that each recursion has a case that ends it, and take large arrays from `malloc`";

pub fn too_large_for_stack(size: u64, description: String) -> Finding {
    let detail = format!(
        "the stack has no room for {description}, which needs {}",
        bytes(size)
    );
    Finding::new("stack overflow", detail, STACK_HELP)
}

fn wild_pointer() -> Finding {
    Finding::new(
        "invalid pointer",
        "it uses an address that belongs to no variable or block",
        "the pointer may never have been given a value, or an index may be far out of range",
    )
}

/// `first` is the first byte of the access that is outside the object.
fn overflow(touch: Touch, first: u64, object: &Object, memory: &Memory) -> Finding {
    let (Range { start, end }, name) = (object.addresses(), object.describe(memory));
    // On RV32 an address wraps around, and is below the object if that is the shorter way.
    let spare_bits = 64 - 8 * super::objects::word_size(memory);
    let offset_of = |address: u64| (address.wrapping_sub(start) << spare_bits) as i64 >> spare_bits;
    let (offset, size) = (offset_of(first), (end - start) as i64);
    let what = match (object, offset < 0) {
        (Object::Local(_), false) => "stack buffer overflow",
        (Object::Local(_), true) => "stack buffer underflow",
        (Object::Global(_), false) => "global buffer overflow",
        (Object::Global(_), true) => "global buffer underflow",
        (Object::Block(..), false) => "heap buffer overflow",
        (Object::Block(..), true) => "heap buffer underflow",
    };
    let place = match offset {
        ..0 => format!("{} before the start", bytes(offset.unsigned_abs())),
        _ if first != touch.start => "running past the end".into(),
        _ if offset == size => "just past the end".into(),
        _ => format!("{} past the end", bytes((offset - size) as u64)),
    };
    let help = match (offset, touch.is_write) {
        (..0, _) => "look for a negative index, or a pointer that has stepped back too far",
        (_, true) => {
            "make room for all that is stored, or store less; a string needs a byte more than its length, for the final '\\0'"
        }
        (_, false) => {
            "check the length that is asked for; a string must end with '\\0' inside its array"
        }
    };
    let detail = format!("{}, {place} of {name}", touch.describe());
    let width = touch.size as i64;
    let is_element = first == touch.start
        && (1..=size).contains(&width)
        && size % width == 0
        && offset % width == 0;
    Finding {
        help_with_index: is_element.then(|| {
            let (index, last) = (offset / width, size / width - 1);
            format!("counting in {width}-byte elements, the index is {index}, but only 0 to {last} exist")
        }),
        ..Finding::new(what, detail, help)
    }
}

impl Checker<'_> {
    fn about(&self, object: Option<&Object>, finding: Finding, memory: &Memory) -> Finding {
        let notes = object
            .map(|object| self.history(object, memory))
            .unwrap_or_default();
        Finding { notes, ..finding }
    }

    /// Explains a failed check. `named` is the start of the variable that the code names.
    pub(super) fn explain_touch(
        &self,
        touch: Touch,
        named: Option<u64>,
        memory: &Memory,
    ) -> Finding {
        let declared = self
            .declared
            .iter()
            .rfind(|variable| Some(variable.start) == named);
        if let Some(object) = declared.map(|&variable| self.declared_object(variable)) {
            let inside = object.addresses();
            let first = if inside.contains(&touch.start) {
                inside.end
            } else {
                touch.start
            };
            return self.about(
                Some(&object),
                overflow(touch, first, &object, memory),
                memory,
            );
        }
        let first = shadow::first_forbidden(memory, touch.start, touch.size).unwrap_or(touch.start);
        self.explain_address(first, touch, memory)
    }

    fn explain_address(&self, first: u64, touch: Touch, memory: &Memory) -> Finding {
        let action = touch.describe();
        if first < PAGE_SIZE {
            return Finding::new(
                "null pointer",
                format!("{action} through a pointer that is NULL"),
                "test the pointer before it is used; `malloc`, `fopen` and searches give NULL when they fail",
            );
        }
        if let Some((mark, object)) = self.departed(first, memory) {
            let name = (object.as_ref())
                .map_or("a local variable".into(), |object| object.describe(memory));
            let (what, when, help) = match mark {
                Mark::Returned => (
                    "use after return",
                    "its function has returned",
                    "a local variable ends with its function; let the caller provide the memory, or take it from `malloc`",
                ),
                _ => (
                    "use after scope",
                    "its block has ended",
                    "a local variable ends at the `}` of its block; declare it further out",
                ),
            };
            let finding = Finding::new(what, format!("{action} of {name}, after {when}"), help);
            return self.about(object.as_ref(), finding, memory);
        }
        let object = self.object_near(first, memory);
        let finding = match &object {
            Some(block @ Object::Block(_, freed)) if freed.freed.is_some() => {
                let relation = if block.distance(first) == 0 {
                    "of"
                } else {
                    "next to"
                };
                Finding::new(
                    "use after free",
                    format!(
                        "{action} {relation} {} that has been freed",
                        block.describe(memory)
                    ),
                    "take what you need from a block before `free`; after `realloc`, use only the pointer that it returns",
                )
            }
            Some(object) if !object.addresses().contains(&first) => {
                overflow(touch, first, object, memory)
            }
            Some(object) if touch.is_write => Finding::new(
                "write to a constant",
                format!("{action} of {}", object.describe(memory)),
                "string literals and `const` variables cannot change; to get a copy that can, write `char text[] = \"...\";`",
            ),
            _ => return wild_pointer(),
        };
        self.about(object.as_ref(), finding, memory)
    }

    /// Explains an access that the pages did not allow.
    pub(super) fn explain_fault(
        &self,
        address: u64,
        is_write: bool,
        hart: &Hart,
        memory: &Memory,
    ) -> Finding {
        let end = self.stack().start;
        let pointer = hart.register(reg::SP);
        // Any other thread's stack ends in pages that allow nothing.
        if hart.thread == 0
            && (self.process.heap.mappings_top..end).contains(&address)
            && pointer < end + PAGE_SIZE
            || hart.thread != 0 && address.abs_diff(pointer) < 16 * PAGE_SIZE
        {
            let detail = "the calls under way have used up the stack";
            return Finding::new("stack overflow", detail, STACK_HELP);
        }
        self.explain_address(
            address,
            Touch {
                start: address,
                size: 0,
                is_write,
            },
            memory,
        )
    }

    /// Explains why `free` or `realloc` cannot take `address`.
    pub(super) fn explain_free(&self, address: u64, memory: &Memory) -> Finding {
        const ONLY_BLOCKS: &str = "free only what `malloc`, `calloc` or `realloc` has returned";
        let object = self
            .object_near(address, memory)
            .filter(|object| object.distance(address) <= 1);
        let finding = match &object {
            Some(block @ Object::Block(start, _)) if *start == address => Finding::new(
                "double free",
                format!(
                    "it is given {} that has already been freed",
                    block.describe(memory)
                ),
                "free each block once; set the pointer to NULL afterwards, and look for copies of it",
            ),
            Some(block @ Object::Block(start, _)) if *start < address => Finding::new(
                "invalid free",
                format!(
                    "the pointer is {} into {}",
                    bytes(address - start),
                    block.describe(memory)
                ),
                "keep the pointer that `malloc` returned for `free`, and step through the block with another",
            ),
            Some(variable @ (Object::Local(_) | Object::Global(_))) => {
                let detail = format!(
                    "it is given {}, and is not on the heap",
                    variable.describe(memory)
                );
                Finding::new("invalid free", detail, ONLY_BLOCKS)
            }
            _ => Finding::new(
                "invalid free",
                format!("no block starts at {address:#x}"),
                ONLY_BLOCKS,
            ),
        };
        self.about(object.as_ref(), finding, memory)
    }
}
