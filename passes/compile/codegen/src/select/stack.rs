//! Objects on the stack. One that wants more alignment than the stack has gets a larger slot, and
//! its address is rounded within that.

use callpipe_ir::{self as ir, Op};
use cranelift_entity::{EntitySet, SecondaryMap};

use super::lifetimes::disjoint_groups;
use super::{Selection, Selector, Values};
use crate::{Home, Immediate, Instruction, Register, Slot};

/// Whether a symbol or slot plus `offset` is sure to stay within the reach of 32 bits.
pub fn is_near(offset: i64) -> bool {
    offset.unsigned_abs() < 1 << 24
}

impl Selection<'_> {
    /// The bytes that an object may have to move up for its alignment.
    fn padding(&self, align: u32) -> i64 {
        align.saturating_sub(self.registers.stack_align).into()
    }

    /// A new slot for an object, which [`Stack::aligned_address`] finds in it.
    pub fn new_slot(&mut self, size: u64, align: u32) -> Slot {
        let size = size.saturating_add(self.padding(align) as u64);
        (self.out.slots).push((size, align.min(self.registers.stack_align)))
    }

    fn slot(&mut self, slot: ir::Slot) -> Slot {
        let known = self.slots[slot];
        let made = known.unwrap_or_else(|| self.new_slot(self.ir[slot].size, self.ir[slot].align));
        *self.slots[slot].insert(made)
    }

    /// An offset into an object of the IR, if an instruction can name that place as it is.
    #[inline]
    pub fn place_in(&mut self, slot: ir::Slot, offset: i64) -> Option<Immediate> {
        (self.padding(self.ir[slot].align) == 0 && is_near(offset))
            .then(|| Immediate::Slot(self.slot(slot), offset))
    }

    /// Gives one slot to each group of objects that are never alive at once, and returns those.
    pub(super) fn share_slots(&mut self) -> EntitySet<ir::Slot> {
        // `longjmp` can go back into a lifetime that has ended, and a debugger can reach a
        // variable before the code does.
        if self.out.calls_returns_twice || !self.out.homes.is_empty() {
            return EntitySet::new();
        }
        let used = self.slots.iter().filter(|(_, made)| made.is_some());
        let groups = disjoint_groups(self.ir, self.header, used.map(|(slot, _)| slot).collect());
        let mut shared = EntitySet::new();
        shared.extend(groups.iter().flatten().copied());
        if groups.is_empty() {
            return shared;
        }
        let mut hosts = SecondaryMap::<Slot, Option<Slot>>::new();
        for group in groups {
            let host = self.slot(group[0]);
            for &member in &group[1..] {
                let guest = self.slot(member);
                let (size, align) = std::mem::replace(&mut self.out.slots[guest], (0, 1));
                let shared = &mut self.out.slots[host];
                *shared = (shared.0.max(size), shared.1.max(align));
                hosts[guest] = Some(host);
            }
        }
        let instructions = (self.out.blocks.values_mut()).flat_map(|it| &mut it.instructions);
        let in_assembly = (self.out.assembly.iter_mut()).flat_map(|it| it.addresses_mut());
        let immediates = instructions.map(|instruction| &mut instruction.immediate);
        for immediate in immediates.chain(in_assembly.map(|(_, displacement)| displacement)) {
            if let Immediate::Slot(slot, _) = immediate {
                *slot = hosts[*slot].unwrap_or(*slot);
            }
        }
        shared
    }

    /// Passes on where a variable is, for a debugger.
    pub(super) fn keep_home(&mut self, home: ir::debug::Home) {
        let align = self.ir[home.slot].align;
        let offset = self.padding(align);
        let home = Home {
            key: home.key,
            slot: self.slot(home.slot),
            offset,
            align: if offset > 0 { align } else { 1 },
            is_indirect: home.is_indirect,
        };
        self.out.homes.push(home);
    }
}

/// Finds and makes objects on the stack.
pub trait Stack<'a>: Selector<'a> {
    /// Emits the address of an object of the IR, plus an offset.
    fn slot_address(&mut self, slot: ir::Slot, offset: i64) -> Register {
        if let Some(place) = self.place_in(slot, offset) {
            return self.frame_address(place);
        }
        let (align, slot) = (self.ir[slot].align, self.slot(slot));
        let base = self.aligned_address(slot, align);
        self.add_number(base, offset)
    }

    /// Emits the address of the object in a slot from [`Selection::new_slot`].
    fn aligned_address(&mut self, slot: Slot, align: u32) -> Register {
        let padding = self.padding(align);
        let last_choice = self.frame_address(Immediate::Slot(slot, padding));
        match padding {
            0 => last_choice,
            _ => self.and_number(last_choice, -i64::from(align)),
        }
    }

    /// Emits `alloca`, `stack_save`, `stack_restore` or `frame_address`.
    fn stack_operation(&mut self, instruction: &ir::Instruction) -> Option<Register> {
        self.out.has_frame_pointer = true;
        let registers = self.registers;
        let operand = instruction.args.first().map(|&arg| self.register(arg));
        match (instruction.op, operand) {
            (Op::Alloca, Some(size)) => {
                let (align, step) = (instruction.alignment(), i64::from(registers.stack_align));
                let padding = self.padding(align);
                let padded = self.add_number(size, padding + step - 1);
                let rounded = self.and_number(padded, -step);
                let start = self.grow_stack(rounded);
                let last_choice = self.add_number(start, padding);
                Some(match padding {
                    0 => start,
                    _ => self.and_number(last_choice, -i64::from(align)),
                })
            }
            (Op::StackRestore, Some(saved)) => {
                self.push(Instruction::copy(registers.stack_pointer, saved));
                None
            }
            (Op::StackSave, _) => Some(self.copy_of(registers.stack_pointer)),
            _ => Some(self.copy_of(registers.frame_pointer)),
        }
    }
}

impl<'a, S: Selector<'a>> Stack<'a> for S {}
