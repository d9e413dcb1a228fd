//! Where translated code is put together, and where it runs from.
#![allow(unsafe_code)]

use std::io;

use callpipe_guest::memory::{Mapping, PAGE_SIZE};
use dynasmrt::{DynasmApi, SimpleAssembler};
use rustix::mm::MprotectFlags;

use crate::hart::Precision;

/// The size of the buffer. When it fills, everything is translated afresh.
pub(super) const CAPACITY: u32 = 128 << 20;

/// The bytes of a `jmp` with a 32-bit distance.
pub(super) const JUMP_LENGTH: u32 = 5;

/// Regions start at a multiple of this.
const ALIGNMENT: u32 = 16;

/// An operand in memory.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub base: Option<u8>,
    /// A register, and how far it is shifted.
    index: Option<(u8, u8)>,
    offset: i32,
}

impl Place {
    pub fn absolute(offset: i32) -> Place {
        let (base, index) = (None, None);
        Place {
            base,
            index,
            offset,
        }
    }

    pub fn at(base: u8, offset: i32) -> Place {
        let (base, index) = (Some(base), None);
        Place {
            base,
            index,
            offset,
        }
    }

    pub fn scaled(index: u8, shift: u8) -> Place {
        let (base, index) = (None, Some((index, shift)));
        Place {
            base,
            index,
            offset: 0,
        }
    }

    pub fn indexed(base: u8, index: u8, shift: u8) -> Place {
        let (base, index) = (Some(base), Some((index, shift)));
        Place {
            base,
            index,
            offset: 0,
        }
    }

    /// The bits of a prefix that extend a register's number and this one's.
    fn extensions(self, register: u8) -> u8 {
        let index = self.index.map_or(0, |(index, _)| index);
        (register >> 3) << 2 | (index >> 3) << 1 | self.base.unwrap_or(0) >> 3
    }
}

/// Code under construction, which knows the offset in the buffer that it is meant for.
pub(super) struct Draft {
    pub ops: SimpleAssembler,
    start: u32,
}

impl Draft {
    pub fn new(start: u32) -> Draft {
        Draft {
            ops: SimpleAssembler::new(),
            start,
        }
    }

    /// The offset of the next instruction.
    pub fn here(&self) -> u32 {
        self.start + self.ops.ops.len() as u32
    }

    /// Writes an instruction on a register, or a further opcode, and `size` bytes of memory. `dynasm!`
    /// would take the longest form for registers that it does not know beforehand.
    pub fn encode(&mut self, size: u8, opcode: &[u8], register: u8, place: Place) {
        if size == 2 {
            self.ops.push(0x66);
        }
        let rex = u8::from(size == 8) << 3 | place.extensions(register);
        if rex != 0 || size == 1 && register >= 4 {
            self.ops.push(0x40 | rex);
        }
        self.ops.extend(opcode);
        self.operands(register, place);
    }

    /// Writes `vmovss` or `vmovsd`.
    pub fn move_float(&mut self, precision: Precision, is_store: bool, register: u8, place: Place) {
        let inverted = !place.extensions(register) << 5;
        self.ops.extend(&[
            0xc4,
            inverted | 1,
            0x7a + precision as u8,
            0x10 + u8::from(is_store),
        ]);
        self.operands(register, place);
    }

    /// Writes the ModRM byte and what follows it.
    fn operands(&mut self, register: u8, place: Place) {
        // As a register's number, 4 calls for a SIB byte or no index, and 5 for an offset.
        let base = place.base.map_or(5, |base| base & 7);
        let (mode, offset_bytes) = match (place.base, place.offset) {
            (None, _) => (0, 4),
            (_, 0) if base != 5 => (0, 0),
            (_, -128..128) => (1, 1),
            _ => (2, 4),
        };
        let first = mode << 6 | (register & 7) << 3;
        if place.base.is_some() && place.index.is_none() && base != 4 {
            self.ops.push(first | base);
        } else {
            let (index, shift) = place.index.unwrap_or((4, 0));
            self.ops
                .extend(&[first | 4, shift << 6 | (index & 7) << 3 | base]);
        }
        self.ops.extend(&place.offset.to_le_bytes()[..offset_bytes]);
    }

    /// Writes a jump on the condition with this number, which has yet to be aimed.
    pub fn jump_if(&mut self, condition: u8) {
        self.ops.extend(&[0x0f, 0x80 + condition, 0, 0, 0, 0]);
    }

    /// Pads the code to a multiple of `alignment` with instructions that do nothing.
    pub fn align(&mut self, alignment: u32) {
        let mut left = (self.here().wrapping_neg() % alignment) as usize;
        while left > 0 {
            // Prefixes make a `nop` longer.
            let (length, nop): (_, &[u8]) = match left {
                8.. => (left.min(11), &[0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0]),
                4.. => (left, &[0x0f, 0x1f, 0x40, 0]),
                _ => (left, &[0x90]),
            };
            self.ops
                .extend(std::iter::repeat_n(0x66, length - nop.len()));
            self.ops.extend(nop);
            left -= length;
        }
    }

    /// Points the jump or call that ends at `end`, and has a 32-bit distance, at `target`.
    pub fn aim(&mut self, end: u32, target: u32) {
        let index = (end - self.start) as usize;
        self.ops.ops[index - 4..index].copy_from_slice(&target.wrapping_sub(end).to_le_bytes());
    }

    /// Points the jump or call that was just written at `target`.
    pub fn aim_last(&mut self, target: u32) {
        self.aim(self.here(), target);
    }

    /// Points the jump that ends at `end` at the next instruction.
    pub fn land(&mut self, end: u32) {
        self.aim(end, self.here());
    }
}

/// Executable memory. No page of it is ever writable and executable at once.
pub(super) struct CodeBuffer {
    mapping: Mapping,
    end: u32,
}

impl CodeBuffer {
    pub fn new() -> io::Result<CodeBuffer> {
        Ok(CodeBuffer {
            mapping: Mapping::reserve(CAPACITY as usize)?,
            end: 0,
        })
    }

    /// The host address of offset 0.
    pub fn base(&self) -> u64 {
        self.mapping.at(0) as u64
    }

    /// The offset at which the next code will go.
    pub fn end(&self) -> u32 {
        self.end
    }

    pub fn has_room_for(&self, draft: &Draft) -> bool {
        draft.here() <= CAPACITY
    }

    pub fn truncate(&mut self, end: u32) {
        self.end = end;
    }

    /// Appends a draft, and points each jump of `links`, given by its end, at a new target. The
    /// jumps of `detours` are written first.
    pub fn install(
        &mut self,
        draft: &Draft,
        links: &[(u32, u32)],
        detours: &[(u32, u32)],
    ) -> io::Result<()> {
        let jumps = || links.iter().chain(detours);
        assert!(
            draft.start == self.end
                && jumps().all(|it| (JUMP_LENGTH..=draft.here()).contains(&it.0))
        );
        let first = jumps()
            .map(|jump| jump.0 - JUMP_LENGTH)
            .fold(self.end, u32::min) as usize;
        let page = PAGE_SIZE as usize;
        let pages = first - first % page..(draft.here() as usize).next_multiple_of(page);
        self.mapping
            .protect(pages.clone(), MprotectFlags::READ | MprotectFlags::WRITE)?;
        let write = |offset: u32, bytes: &[u8]| {
            // SAFETY: everything written lies in `pages`, which `protect` found to be in the
            // mapping and made writable. No translated code runs meanwhile.
            unsafe {
                self.mapping
                    .at(offset as usize)
                    .copy_from_nonoverlapping(bytes.as_ptr(), bytes.len())
            }
        };
        write(self.end, &draft.ops.ops);
        for &(end, _) in detours {
            write(end - JUMP_LENGTH, &[0xe9]);
        }
        for &(end, target) in jumps() {
            write(end - 4, &target.wrapping_sub(end).to_le_bytes());
        }
        self.end = draft.here().next_multiple_of(ALIGNMENT);
        self.mapping
            .protect(pages, MprotectFlags::READ | MprotectFlags::EXEC)
    }
}
