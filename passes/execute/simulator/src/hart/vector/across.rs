//! The instructions that move elements about, or count the bits of a mask.

use callpipe_riscv::isa::vector::{Across, Operand};

use super::lanes::Lanes;
use super::{Task, VectorUnit};
use crate::hart::unsigned;

impl Lanes {
    /// Gives each active element, in order, the value that `compute` makes of its index, if any.
    #[inline]
    fn by_index(&mut self, mut compute: impl FnMut(usize, &Lanes) -> Option<u64>) {
        for index in 0..self.result.len() {
            if self.is_active(index)
                && let Some(value) = compute(index, self)
            {
                self.result[index] = value;
            }
        }
    }
}

impl VectorUnit {
    /// Executes the operation, and returns its scalar result if it has one.
    pub(super) fn across(&mut self, operation: Across, task: &Task) -> u64 {
        let Task { groups, row, .. } = *task;
        let values = &mut self.scratch.lanes.first;
        match operation {
            Across::CopyWhole(count) => {
                let size = self.registers.size;
                let total = usize::from(count) * size;
                let skipped = total.min(self.start * groups.result.width as usize / 8);
                let [to, from] = [groups.result, groups.first].map(|it| it.first as usize * size);
                (self.registers.bytes).copy_within(from + skipped..from + total, to + skipped);
            }
            Across::ToScalar => {
                self.registers.unpack(groups.first, true, 1, values);
                let nan_box = u64::MAX.unbounded_shl(groups.first.width);
                return values[0] | if row.has(Operand::Fd) { nan_box } else { 0 };
            }
            Across::FromScalar if self.start >= self.length => {}
            Across::FromScalar => self.registers.pack(groups.result, &task.scalars[..1]),
            Across::CountOnes | Across::FindFirst => {
                (self.registers).unpack(groups.first, false, self.length, values);
                self.find_active(task, self.length);
                let lanes = &self.scratch.lanes;
                let mut ones =
                    (0..self.length).filter(|&at| lanes.is_active(at) && lanes.first[at] == 1);
                return match operation {
                    Across::CountOnes => ones.count() as u64,
                    _ => ones.next().map_or(u64::MAX, |index| index as u64),
                };
            }
            _ => self.rearrange(operation, task),
        }
        0
    }

    fn rearrange(&mut self, operation: Across, task: &Task) {
        use Across::*;
        self.unpack(task);
        let (groups, length, capacity) = (task.groups, self.length, self.capacity());
        let (registers, lanes) = (&self.registers, &mut self.scratch.lanes);
        match operation {
            // These reach beyond `vl`, and those leave some active elements alone.
            SlideDown | Gather => registers.unpack(groups.first, false, capacity, &mut lanes.first),
            SlideUp | Compress => registers.unpack(groups.result, false, length, &mut lanes.result),
            _ => {}
        }
        let (scalar, offset) = (
            task.scalars[0],
            unsigned(task.xlen, task.scalars[0]) as usize,
        );
        let at = |lanes: &Lanes, index: usize| lanes.first.get(index).copied();
        let mut ones = 0;
        match operation {
            SlideUp => lanes.by_index(|index, lanes| at(lanes, index.checked_sub(offset)?)),
            SlideDown => {
                lanes.by_index(|index, lanes| at(lanes, index.saturating_add(offset)).or(Some(0)))
            }
            PushUp => {
                lanes.by_index(|index, lanes| at(lanes, index.wrapping_sub(1)).or(Some(scalar)))
            }
            PushDown => lanes.by_index(|index, lanes| at(lanes, index + 1).or(Some(scalar))),
            Gather if groups.second.count == 0 => {
                lanes.by_index(|_, lanes| at(lanes, offset).or(Some(0)))
            }
            Gather => {
                lanes.by_index(|index, lanes| at(lanes, lanes.second[index] as usize).or(Some(0)))
            }
            Compress => {
                let chosen = (0..length).filter(|&index| lanes.second[index] == 1);
                for (result, index) in lanes.result.iter_mut().zip(chosen) {
                    *result = lanes.first[index];
                }
            }
            Index => lanes.by_index(|index, _| Some(index as u64)),
            _ => lanes.by_index(|index, lanes| {
                let (before, bit) = (ones, lanes.first[index]);
                ones += bit;
                Some(match operation {
                    SetBeforeFirst => (ones == 0).into(),
                    SetIncludingFirst => (before == 0).into(),
                    SetOnlyFirst => bit & u64::from(before == 0),
                    _ => before,
                })
            }),
        }
        self.pack(task);
    }
}
