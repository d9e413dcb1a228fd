//! Finding the variable or block that an address belongs to, or has strayed from.

use std::ops::Range;

use callpipe_core::Note;
use callpipe_machine::memory::Memory;

use super::Checker;
use super::heap::Block;
use crate::shadow::{self, Mark};

/// An address further than this from every object is taken to have nothing to do with any.
const MAX_DISTANCE: u64 = 1 << 20;

/// Anything that is not on the heap.
#[derive(Clone, Copy)]
pub struct Variable {
    pub start: u64,
    pub size: u64,
    /// The address of the words that name it.
    pub description: u64,
    /// The return address of a call that has the declaration as its origin.
    pub declared_before: u64,
}

/// Where `c/checked/runtime.c` keeps local variables.
#[derive(Clone)]
pub struct SecondStack {
    pub addresses: Range<u64>,
}

/// The size of a pointer.
pub fn word_size(memory: &Memory) -> u64 {
    if memory.size() == Memory::size_for(32) {
        4
    } else {
        8
    }
}

pub fn text_at(address: u64, memory: &Memory) -> String {
    let bytes = memory.c_string(address, 1024).unwrap_or(b"a variable");
    String::from_utf8_lossy(bytes).replace(char::is_control, " ")
}

impl SecondStack {
    /// The number of words in `struct local`.
    const HEADER: u64 = 6;

    /// The variable that follows a `struct local`, and the address of the previous one of those.
    fn read(header: u64, memory: &Memory) -> Option<(Variable, u64)> {
        let word = word_size(memory);
        let field = |index| memory.load(header.checked_add(index * word)?, word).ok();
        let variable = Variable {
            size: field(1)?,
            description: field(2)?,
            declared_before: field(3)?,
            start: header + Self::HEADER * word,
        };
        Some((variable, field(0)?))
    }

    /// The variables of the functions that have not returned, from the `newest` header.
    pub fn variables(newest: u64, memory: &Memory) -> impl Iterator<Item = Variable> {
        let first = Self::read(newest, memory);
        let older = |&(variable, previous): &(Variable, u64)| {
            Self::read(previous, memory).filter(|(older, _)| older.start < variable.start)
        };
        std::iter::successors(first, older).map(|(variable, _)| variable)
    }

    /// The variable that is gone and has left its mark at `address`, if its header is still there.
    fn departed(&self, address: u64, memory: &Memory) -> Option<Variable> {
        let offset = address.checked_sub(self.addresses.start)?;
        let marks = shadow::of(memory, self.addresses.start, offset + 1)?;
        let run = marks.chunk_by(|a, b| a == b).next_back()?;
        let start = address + 1 - run.len() as u64;
        let (variable, _) = Self::read(start - Self::HEADER * word_size(memory), memory)?;
        let is_whole =
            variable.size >= run.len() as u64 && memory.code(variable.declared_before, 2).is_ok();
        is_whole.then_some(variable)
    }
}

#[derive(Clone)]
pub enum Object {
    Local(Variable),
    Global(Variable),
    Block(u64, Block),
}

impl Object {
    pub fn addresses(&self) -> Range<u64> {
        let (start, size) = match self {
            Object::Local(variable) | Object::Global(variable) => (variable.start, variable.size),
            Object::Block(start, block) => (*start, block.size),
        };
        start..start.saturating_add(size)
    }

    /// How far outside `address` is. Overflows are much commoner than underflows, so an address
    /// between two objects is put down to the lower one unless it is very near the upper.
    pub fn distance(&self, address: u64) -> u64 {
        const NEAR: u64 = 256;
        let Range { start, end } = self.addresses();
        match start.checked_sub(address) {
            Some(0) => 0,
            Some(short @ ..=NEAR) => short,
            Some(far) => far.saturating_mul(16),
            None => address.saturating_add(1).saturating_sub(end),
        }
    }

    /// Its name; for a block, its size.
    pub fn name(&self, memory: &Memory) -> String {
        match self {
            Object::Block(..) => self.describe(memory),
            Object::Local(variable) | Object::Global(variable) => {
                text_at(variable.description, memory)
            }
        }
    }

    /// Its name and size.
    pub fn describe(&self, memory: &Memory) -> String {
        match self {
            Object::Block(_, block) => format!("a block of {}", bytes(block.size)),
            Object::Local(variable) | Object::Global(variable) => {
                let name = text_at(variable.description, memory);
                format!("{name}, which has {}", bytes(variable.size))
            }
        }
    }
}

pub fn bytes(count: u64) -> String {
    format!("{count} byte{}", if count == 1 { "" } else { "s" })
}

impl Checker<'_> {
    pub(super) fn declared_object(&self, variable: Variable) -> Object {
        if self.stack().contains(&variable.start) || self.is_in_second_stack(variable.start) {
            Object::Local(variable)
        } else {
            Object::Global(variable)
        }
    }

    fn is_in_second_stack(&self, address: u64) -> bool {
        (self.second_stack.iter()).any(|stack| stack.addresses.contains(&address))
    }

    /// The object that holds `address`, or else the nearest.
    pub(super) fn object_near(&self, address: u64, memory: &Memory) -> Option<Object> {
        let locals = self.locals(memory);
        let globals = self
            .declared
            .iter()
            .map(|&variable| self.declared_object(variable));
        let blocks = (self.heap.blocks()).map(|block| Object::Block(block.start, block.clone()));
        let all = locals.map(Object::Local).chain(globals).chain(blocks);
        all.min_by_key(|object| (object.distance(address), object.addresses().start))
            .filter(|object| object.distance(address) <= MAX_DISTANCE)
    }

    /// If a local variable that is gone was at `address`: how it ended, and perhaps which it was.
    pub(super) fn departed(&self, address: u64, memory: &Memory) -> Option<(Mark, Option<Object>)> {
        let found = shadow::of(memory, address, 1)?[0];
        let mark = [Mark::OutOfScope, Mark::Returned]
            .into_iter()
            .find(|&mark| mark as u8 == found)?;
        let variable = self.second_stack.as_ref()?.departed(address, memory);
        // Such marks also linger in the gaps around younger variables.
        let is_overflow = |living: Object| (1..=32).contains(&living.distance(address));
        (!self.object_near(address, memory).is_some_and(is_overflow))
            .then_some((mark, variable.map(Object::Local)))
    }

    /// Where the object was made, and where it was freed.
    pub(super) fn history(&self, object: &Object, memory: &Memory) -> Vec<Note> {
        match object {
            Object::Block(_, block) => {
                let freed = block
                    .freed
                    .map(|freed| self.stacks.notes(freed, "the block was freed", memory));
                let made = self
                    .stacks
                    .notes(block.made, "the block was allocated", memory);
                freed.into_iter().flatten().chain(made).collect()
            }
            Object::Local(variable) | Object::Global(variable) => {
                let frame = self
                    .stacks
                    .frame(variable.declared_before.wrapping_sub(2), memory);
                let name = text_at(variable.description, memory);
                let message = match (object, &frame.line) {
                    (Object::Local(_), _) => format!("{name} is declared in {frame}"),
                    _ if !frame.origin.is_none() => format!("{name} is defined here"),
                    (_, Some(line)) => format!("{name} is defined at {line}"),
                    (_, None) => return Vec::new(),
                };
                vec![Note {
                    origin: frame.origin,
                    message,
                }]
            }
        }
    }
}
