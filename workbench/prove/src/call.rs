//! Which memory a call can read and write, by its footprint.

use std::collections::BTreeMap;

use callpipe_interpret::isolated::Tag;
use callpipe_ir::{Access, Footprint, MemoryType, Reach};

use crate::encoder::{Encoder, Region};
use crate::value::Symbolic;

/// For each memory that a call can reach, the promises of its accesses, or `None` for no promise.
pub type Areas = BTreeMap<Region, Option<Vec<Tag>>>;

impl Encoder<'_> {
    /// Lets each of a call's `operands` escape that it does not just borrow.
    pub fn hand_over(&self, footprint: &Footprint, operands: &[Symbolic]) {
        for (index, &operand) in operands.iter().enumerate() {
            if index == 0 || !footprint.borrows.contains(&(index as u32 - 1)) {
                self.escape(operand);
            }
        }
    }

    /// What `regions` come to, for a call with these operands.
    pub fn areas(&self, regions: &[callpipe_ir::Region], operands: &[Symbolic]) -> Areas {
        let mut areas = Areas::new();
        for region in regions {
            let provenance = match region.reach {
                Reach::Parameter(position) => {
                    operands.get(1 + position as usize).map(|it| it.provenance)
                }
                Reach::Symbol(name) => Some(self.pair.provenance_of(self.pair.symbol(name))),
                Reach::Errno | Reach::Escaped => Some(None),
                Reach::Any => None,
            };
            let access = Access {
                alias: region.class,
                ..Access::new(MemoryType::U8)
            };
            match provenance.map(|provenance| self.place(provenance, Some(access))) {
                Some((memory, tag)) => {
                    if let Some(tags) = areas.entry(memory).or_insert(Some(Vec::new())) {
                        tags.push(tag);
                    }
                }
                None => drop(areas.insert(Region::Shared, None)),
            }
        }
        areas
    }
}
