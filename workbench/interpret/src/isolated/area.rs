//! The addresses that a call reads or writes in a run.
//!
//! A footprint only says what a call may do, and a run must not let it do more, or a right pass would
//! be blamed. Bytes have no alias class here, so where a class decides, the call leaves them alone.

use callpipe_ir::{AliasClass, Reach, Region};

use super::{Number, Pair, Scene, Storage};

#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Area {
    /// Slots and symbols, by their index.
    objects: Vec<usize>,
    /// Whether it has all that lies in no object.
    has_heap: bool,
    /// Whether it has every symbol that is not private, and every one that is.
    has_symbols: [bool; 2],
}

impl Area {
    /// That of `regions`, for a call with these operands when the slots in `exposed` have escaped.
    pub fn of(
        pair: &Pair,
        scene: &Scene,
        regions: &[Region],
        operands: &[Number],
        exposed: &[usize],
    ) -> Self {
        let mut area = Self::default();
        for &Region { reach, class } in regions {
            match reach {
                Reach::Symbol(name) => area.objects.push(pair.symbol(name) as usize),
                Reach::Parameter(position)
                    if let Some(pointer) = operands.get(1 + position as usize) =>
                {
                    match scene.object_at(pair, pair.pointer_type().unsigned(pointer.bits) as u64) {
                        Some(object)
                            if pointer.provenance.is_some_and(|it| it.object().is_some()) =>
                        {
                            area.objects.push(object)
                        }
                        _ => area.has_heap |= class == AliasClass::ANY && !pair.has_restrict(),
                    }
                }
                Reach::Escaped | Reach::Any if class == AliasClass::ANY || reach == Reach::Any => {
                    area.objects.extend(exposed);
                    area.has_heap |= reach == Reach::Any || !pair.has_restrict();
                    area.has_symbols = [true, area.has_symbols[1] || reach == Reach::Any];
                }
                _ => {}
            }
        }
        area
    }

    pub fn contains(&self, pair: &Pair, scene: &Scene, address: u64) -> bool {
        scene
            .object_at(pair, address)
            .map_or(self.has_heap, |index| {
                let object = &pair.objects[index];
                self.objects.contains(&index)
                    || !matches!(object.storage, Storage::Slot)
                        && self.has_symbols[usize::from(object.is_private)]
            })
    }
}

/// What the calls so far have written, each area with the latest event that did.
#[derive(Clone, Default)]
pub(super) struct History(Vec<(Area, usize)>);

impl History {
    pub fn add(&mut self, area: Area, event: usize) {
        self.0.retain(|(earlier, _)| *earlier != area);
        self.0.push((area, event));
    }

    pub fn forget(&mut self, slot: usize) {
        for (area, _) in &mut self.0 {
            area.objects.retain(|&object| object != slot);
        }
    }

    /// The event that last wrote `address`, or 0 for the start. A slot holds nothing until one has.
    pub fn epoch(&self, pair: &Pair, scene: &Scene, address: u64) -> Option<usize> {
        let is_slot = || {
            scene
                .object_at(pair, address)
                .is_some_and(|index| matches!(pair.objects[index].storage, Storage::Slot))
        };
        let latest = self
            .0
            .iter()
            .rfind(|(area, _)| area.contains(pair, scene, address));
        latest
            .map(|&(_, event)| event)
            .or_else(|| (!is_slot()).then_some(0))
    }
}
