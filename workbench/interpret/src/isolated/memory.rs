//! The memory of one run: what the function has written, over what the scene supplies.

use std::collections::BTreeMap;

use callpipe_ir::{Footprint, MemoryType, Region, Type};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::area::{Area, History};
use super::{Number, Pair, Provenance, Scene, Storage, Tag};

/// No address below this is valid.
const NULL_PAGE: u64 = 4096;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Byte {
    pub bits: u8,
    pub undefined: u8,
    /// If it is a part of a NaN that arithmetic made: the type, and which byte of it this is.
    pub nan: Option<(Type, u8)>,
    pub provenance: Option<Provenance>,
}

impl Byte {
    pub const UNSET: Self = Self {
        bits: 0,
        undefined: !0,
        nan: None,
        provenance: None,
    };

    pub fn of(number: &Number, ty: MemoryType, place: u32) -> Self {
        Self {
            bits: (number.bits >> (8 * place)) as u8,
            undefined: (i128::from(number.undefined) >> (8 * place)) as u8,
            nan: number.is_any_nan.then_some((ty.value_type(), place as u8)),
            provenance: number.provenance,
        }
    }

    pub fn join(bytes: &[Byte], ty: MemoryType) -> Number {
        let gather = |part: fn(&Byte) -> u8| {
            ty.wrap(
                bytes
                    .iter()
                    .rev()
                    .fold(0, |all, byte| all << 8 | i128::from(part(byte))),
            )
        };
        let undefined = gather(|byte| byte.undefined);
        let is_whole = bytes
            .iter()
            .all(|byte| byte.provenance == bytes[0].provenance);
        Number {
            bits: gather(|byte| byte.bits),
            is_poison: false,
            undefined: if bytes.len() > 8 {
                -i64::from(undefined != 0)
            } else {
                undefined as i64
            },
            is_any_nan: bytes.iter().any(|byte| byte.nan.is_some()),
            provenance: bytes[0].provenance.filter(|_| is_whole && bytes.len() >= 4),
        }
    }
}

/// For each byte, the promises of its accesses since the last event, and whether each wrote.
pub(super) type Touches = FxHashMap<u64, SmallVec<[(Tag, bool); 2]>>;

#[derive(Default)]
pub(super) struct Memory {
    /// The latest event that could change memory.
    pub epoch: usize,
    pub written: BTreeMap<u64, Byte>,
    pub touches: Touches,
    /// The slots whose address an event has been shown.
    pub exposed: Vec<usize>,
    pub history: History,
    constants: FxHashMap<usize, Vec<u8>>,
}

impl Memory {
    fn is_private(&self, pair: &Pair, object: Option<usize>) -> bool {
        object.is_some_and(|index| {
            matches!(pair.objects[index].storage, Storage::Slot) && !self.exposed.contains(&index)
        })
    }

    /// The byte at `address`, unless the scene has yet to make it up.
    pub fn get(&mut self, pair: &Pair, scene: &Scene, address: u64) -> Option<Byte> {
        if let Some(&byte) = self.written.get(&address) {
            return Some(byte);
        }
        let object = scene.object_at(pair, address);
        if let Some(index) = object
            && let Storage::Constant(data) = &pair.objects[index].storage
        {
            let at = |object: u32| scene.addresses[object as usize];
            let bytes = self.constants.entry(index).or_insert_with(|| {
                pair.bytes_of(
                    data,
                    |byte| byte,
                    |object, offset, less, place| {
                        (at(object)
                            .wrapping_add_signed(offset)
                            .wrapping_sub(less.map_or(0, at))
                            >> (8 * place)) as u8
                    },
                )
            });
            let bits = bytes.get((address - scene.addresses[index]) as usize);
            return Some(bits.map_or(Byte::UNSET, |&bits| Byte {
                bits,
                ..Byte::default()
            }));
        }
        let Some(epoch) = self.history.epoch(pair, scene, address) else {
            return Some(Byte::UNSET);
        };
        let &bits = scene.memory.get(&(epoch, address))?;
        Some(Byte {
            bits,
            ..Byte::default()
        })
    }

    /// Notes an access of the version before the change, and says which promise it breaks, if any.
    pub fn note(
        &mut self,
        pair: &Pair,
        scene: &Scene,
        pointer: &Number,
        size: u64,
        tag: Tag,
        writes: bool,
    ) -> Result<(), &'static str> {
        let address = pair.pointer_type().unsigned(pointer.bits) as u64;
        let end = address
            .checked_add(size)
            .filter(|&end| u128::from(end) <= pair.pointer_type().unsigned(-1));
        let end = end
            .filter(|_| address >= NULL_PAGE)
            .ok_or("uses a null pointer")?;
        let object = scene.object_at(pair, address);
        let is_allowed = match (
            pointer.provenance,
            object.map(|index| &pair.objects[index].storage),
        ) {
            _ if object != scene.object_at(pair, end) => false,
            (_, Some(Storage::Constant(_))) if writes => false,
            (Some(Provenance::Slot(own) | Provenance::Global(own)), _) => {
                object == Some(own as usize)
            }
            (Some(_), Some(Storage::Slot)) => false,
            _ if object.is_some_and(|index| pair.objects[index].is_private) => false,
            _ => !self.is_private(pair, object),
        };
        if !is_allowed {
            return Err("goes beyond an object");
        }
        for address in address..end {
            let earlier = self.touches.entry(address).or_default();
            if earlier
                .iter()
                .any(|&(other, wrote)| (writes || wrote) && tag.is_apart_from(other))
            {
                return Err("overlaps an access that it promises not to");
            } else if !earlier.contains(&(tag, writes)) {
                earlier.push((tag, writes));
            }
        }
        Ok(())
    }

    /// Ends the life of a slot. Whatever knew its address may no longer use it.
    pub fn expire(&mut self, pair: &Pair, scene: &Scene, slot: usize) {
        let start = scene.addresses[slot];
        let bytes = start..start + pair.objects[slot].sure_size();
        self.written.retain(|address, _| !bytes.contains(address));
        self.exposed.retain(|&object| object != slot);
        self.history.forget(slot);
    }

    pub fn end_scope(&mut self) {
        for (tag, _) in self.touches.values_mut().flatten() {
            *tag = tag.past_scope();
        }
    }

    /// What has been written where an event with this footprint and these operands can see it.
    pub fn shown(
        &mut self,
        pair: &Pair,
        scene: &Scene,
        footprint: &Footprint,
        operands: &[Number],
    ) -> BTreeMap<u64, Byte> {
        let kept = (0..)
            .zip(operands)
            .filter(|&(index, _)| index == 0 || !footprint.borrows.contains(&(index - 1)));
        let mut addresses =
            Vec::from_iter(kept.map(|(_, it)| pair.pointer_type().unsigned(it.bits) as u64));
        loop {
            let area = Area::of(pair, scene, &footprint.reads, operands, &self.exposed);
            let shown = self
                .written
                .iter()
                .filter(|it| area.contains(pair, scene, *it.0));
            let shown: BTreeMap<_, _> = shown.map(|(&at, &byte)| (at, byte)).collect();
            let word = |start: u64| {
                let mut places = (0..pair.pointer_type().bytes().into()).rev();
                places.try_fold(0, |all, place| {
                    Some(all << 8 | u64::from(shown.get(&start.checked_add(place)?)?.bits))
                })
            };
            addresses.extend(shown.keys().filter_map(|&start| word(start)));
            let known = self.exposed.len();
            for object in addresses
                .drain(..)
                .filter_map(|address| scene.object_at(pair, address))
            {
                if self.is_private(pair, Some(object)) {
                    self.exposed.push(object);
                }
            }
            if self.exposed.len() == known {
                return shown;
            }
        }
    }

    /// Lets `event` change what it may write. Returns the accesses since the one before.
    pub fn begin_epoch(
        &mut self,
        pair: &Pair,
        scene: &Scene,
        event: usize,
        writes: &[Region],
        operands: &[Number],
    ) -> Touches {
        let area = Area::of(pair, scene, writes, operands, &self.exposed);
        self.epoch = event;
        self.written
            .retain(|&address, _| !area.contains(pair, scene, address));
        // What it cannot write, it cannot free.
        let touches = self.touches.clone();
        self.touches
            .retain(|&address, _| !area.contains(pair, scene, address));
        self.history.add(area, event);
        touches
    }
}
