//! The loop that all arithmetic shares: over the active elements of unpacked operands.

use callpipe_riscv::isa::vector::Operand;

use super::groups::{Group, extend};
use super::{Task, VectorUnit, VectorWork};

/// Room that instructions work in. It is no part of the processor's state.
#[derive(Clone, Debug, Default)]
pub(super) struct Scratch {
    pub lanes: Lanes,
    pub work: VectorWork,
}

impl PartialEq for Scratch {
    fn eq(&self, _: &Scratch) -> bool {
        true
    }
}

impl Eq for Scratch {}

/// The unpacked operands of an instruction, with an element for each of `vl`.
#[derive(Clone, Debug, Default)]
pub(super) struct Lanes {
    pub first: Vec<u64>,
    pub second: Vec<u64>,
    /// At first the old value of the destination, where that matters.
    pub result: Vec<u64>,
    /// 1 for each element to work on. It is empty if that is all of them.
    pub active: Vec<u64>,
    reduces: bool,
}

impl Lanes {
    #[inline]
    pub fn is_active(&self, index: usize) -> bool {
        self.active.get(index) != Some(&0)
    }

    /// Computes each active element from the first operand, the second, and its old value. A
    /// reduction has the total so far for its second operand.
    #[inline(always)]
    pub fn each(&mut self, mut compute: impl FnMut(u64, u64, u64) -> u64) {
        if self.active.is_empty() && !self.reduces {
            for (result, (&a, &b)) in
                (self.result.iter_mut()).zip(self.first.iter().zip(&self.second))
            {
                *result = compute(a, b, *result);
            }
        } else {
            self.each_active(&mut compute);
        }
    }

    fn each_active(&mut self, compute: &mut dyn FnMut(u64, u64, u64) -> u64) {
        for index in 0..self.first.len() {
            if !self.is_active(index) {
                continue;
            }
            let a = self.first[index];
            if self.reduces {
                self.result[0] = compute(a, self.result[0], 0);
            } else {
                self.result[index] = compute(a, self.second[index], self.result[index]);
            }
        }
    }
}

impl VectorUnit {
    /// Notes which of the first `count` elements are active: those from `vstart` on that the mask
    /// allows.
    pub(super) fn find_active(&mut self, task: &Task, count: usize) {
        let active = &mut self.scratch.lanes.active;
        active.clear();
        if task.is_masked() {
            self.registers.unpack(Group::MASK, false, count, active);
        }
        if self.start > 0 {
            active.resize(count, 1);
            active[..self.start.min(count)].fill(0);
        }
    }

    /// Unpacks the operands of an instruction that has a vector for its result.
    pub(super) fn unpack(&mut self, task: &Task) -> &mut Lanes {
        let (count, Task { row, groups, .. }) = (self.length, task);
        self.find_active(task, count);
        let (registers, lanes) = (&self.registers, &mut self.scratch.lanes);
        let operand = |group: Group, is_signed, values: &mut Vec<u64>| {
            if group.count > 0 {
                registers.unpack(group, is_signed, count, values);
            } else {
                values.clear();
                values.resize(count, extend(task.scalars[0], group.width, is_signed));
            }
        };
        operand(groups.first, row.signs[0], &mut lanes.first);
        lanes.reduces = row.shape.reduces();
        if lanes.reduces {
            registers.unpack(groups.second, row.signs[1], count.min(1), &mut lanes.result);
            return lanes;
        }
        operand(groups.second, row.signs[1], &mut lanes.second);
        if row.operation.accumulates() || !lanes.active.is_empty() {
            registers.unpack(groups.result, false, count, &mut lanes.result);
        } else {
            lanes.result.resize(count, 0);
        }
        lanes
    }

    /// Puts the bits of `v0`, or zeros if the instruction does not name it, in the place of the old
    /// values of the active elements.
    pub(super) fn unpack_carries(&mut self, task: &Task) {
        let (bytes, lanes) = (
            self.registers.starting_at(Group::MASK),
            &mut self.scratch.lanes,
        );
        let wanted = u8::from(task.row.has(Operand::V0));
        for (index, carry) in lanes.result.iter_mut().enumerate().skip(self.start) {
            *carry = (bytes[index / 8] >> (index % 8) & wanted).into();
        }
    }

    pub(super) fn pack(&mut self, task: &Task) {
        (self.registers).pack(task.groups.result, &self.scratch.lanes.result);
    }
}
