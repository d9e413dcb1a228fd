//! Checked access to the guest's memory.
//!
//! A pointer remembers the object (global, stack slot or heap block) from which it was derived, so
//! an access beyond that object is caught even where it lands in another. A pointer that came from
//! machine code or from arithmetic on its bits belongs to no object, and is checked only against
//! the memory map.

use std::collections::BTreeMap;

use callpipe_core::{Diagnostic, Name, Origin};
use callpipe_ir::{MemoryType, Type};
use callpipe_machine::memory::{Access, Memory, MemoryFault, PAGE_SIZE};

use crate::datum::{Datum, Source};
use crate::shadow::Shadow;

/// The shadow takes several times the room of what it describes, so larger objects have none.
const MAX_SHADOWED: u64 = 16 << 20;

type Checked<T> = Result<T, Box<Diagnostic>>;

/// An object, which may be gone. Its entry is reused with another generation.
// Without its padding, a `Source` takes one word.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(Rust, packed(2))]
pub struct ObjectId {
    index: u32,
    generation: u16,
}

#[derive(Clone, Copy)]
struct Object {
    start: u64,
    size: u64,
    name: Option<Name>,
    generation: u16,
    /// Whether machine code may have written it, so that the shadow cannot be trusted.
    is_shared: bool,
}

pub struct Objects {
    pub pointer: Type,
    checks_bounds: bool,
    /// The byte that uninitialised memory holds.
    filler: u8,
    entries: Vec<Object>,
    unused: Vec<u32>,
    by_start: BTreeMap<u64, ObjectId>,
    shadow: Shadow,
}

fn wild(MemoryFault { address, access }: MemoryFault, origin: Origin) -> Box<Diagnostic> {
    let (verb, lacking) = match access {
        Access::Write => ("store to", "writable"),
        _ => ("load from", "readable"),
    };
    let message = if address < PAGE_SIZE {
        format!("{verb} {address:#x}, through a null pointer")
    } else {
        format!("{verb} {address:#x}, which is not {lacking}")
    };
    Box::new(Diagnostic::error(origin, message))
}

impl Objects {
    pub fn new(pointer: Type, checks_bounds: bool, filler: u8) -> Self {
        Self {
            pointer,
            checks_bounds,
            filler,
            entries: Vec::new(),
            unused: Vec::new(),
            by_start: BTreeMap::new(),
            shadow: Shadow::default(),
        }
    }

    pub fn address(&self, bits: i128) -> u64 {
        self.pointer.unsigned(bits) as u64
    }

    /// A pointer that belongs to no object.
    pub fn raw_pointer(&self, address: u64) -> Datum {
        Datum::number(self.pointer.wrap(address.into()))
    }

    /// A pointer to `address`, which belongs to the object that starts there, if any does.
    pub fn pointer_to(&self, address: u64) -> Datum {
        let object = self.by_start.get(&address);
        Datum {
            source: object.map_or(Source::Unknown, |&object| Source::Object(object)),
            ..self.raw_pointer(address)
        }
    }

    /// Starts the life of an object, and returns a pointer to it.
    pub fn create(&mut self, start: u64, size: u64, name: Option<Name>) -> Datum {
        let mut object = Object {
            start,
            size,
            name,
            generation: 0,
            is_shared: size > MAX_SHADOWED,
        };
        let index = self.unused.pop().unwrap_or_else(|| {
            self.entries.push(object);
            self.entries.len() as u32 - 1
        });
        let generation = self.entries[index as usize].generation;
        object.generation = generation;
        self.entries[index as usize] = object;
        let id = ObjectId { index, generation };
        self.by_start.insert(start, id);
        Datum {
            source: Source::Object(id),
            ..self.raw_pointer(start)
        }
    }

    /// Ends the life of the object that starts at `start`, if any does.
    pub fn destroy(&mut self, start: u64) {
        if let Some(ObjectId { index, generation }) = self.by_start.remove(&start) {
            self.entries[index as usize].generation = generation.wrapping_add(1);
            self.unused.push(index);
        }
    }

    fn living(&self, id: ObjectId) -> Option<&Object> {
        Some(&self.entries[id.index as usize]).filter(|object| object.generation == id.generation)
    }

    /// Whether `pointer` belongs to an object that is gone.
    pub fn dangles(&self, pointer: &Datum) -> bool {
        self.checks_bounds && pointer.object().is_some_and(|id| self.living(id).is_none())
    }

    /// Makes the contents of the object that `pointer` belongs to undefined.
    pub fn forget_contents(&mut self, pointer: &Datum, memory: &mut Memory) {
        let object = pointer.object().and_then(|id| self.living(id));
        if let Some(&Object { start, size, .. }) = object.filter(|object| !object.is_shared)
            && let Ok(bytes) = memory.bytes_mut(start, size)
        {
            bytes.fill(self.filler);
            self.shadow.write(start, bytes, |_| !0, None);
        }
    }

    /// Notes that machine code has been given `address`.
    pub fn share(&mut self, address: u64) {
        if let Some((_, id)) = self.by_start.range(..=address).next_back() {
            let object = &mut self.entries[id.index as usize];
            object.is_shared |= address - object.start < object.size;
        }
    }

    /// The address of an access, and whether the shadow can be trusted there.
    #[inline(always)]
    fn check(&self, pointer: &Datum, size: u64, origin: Origin) -> Checked<(u64, bool)> {
        let address = self.address(pointer.require("an address", origin)?);
        let id = match pointer.object() {
            Some(id) if size > 0 => id,
            _ => return Ok((address, false)),
        };
        let object = self.living(id);
        let holds = |object: &&Object| {
            size <= object.size && address.wrapping_sub(object.start) <= object.size - size
        };
        match object.filter(holds) {
            Some(object) => Ok((address, !object.is_shared)),
            None if self.checks_bounds => Err(out_of_bounds(object, address, size, origin)),
            None => Ok((address, false)),
        }
    }

    #[inline(always)]
    pub fn load(
        &self,
        ty: MemoryType,
        pointer: &Datum,
        origin: Origin,
        memory: &Memory,
    ) -> Checked<Datum> {
        // With the size known, copying and comparing bytes takes no calls.
        match ty.bytes() {
            1 => self.load_bytes(1, ty, pointer, origin, memory),
            2 => self.load_bytes(2, ty, pointer, origin, memory),
            4 => self.load_bytes(4, ty, pointer, origin, memory),
            8 => self.load_bytes(8, ty, pointer, origin, memory),
            size => self.load_bytes(size.into(), ty, pointer, origin, memory),
        }
    }

    #[inline(always)]
    fn load_bytes(
        &self,
        size: u64,
        ty: MemoryType,
        pointer: &Datum,
        origin: Origin,
        memory: &Memory,
    ) -> Checked<Datum> {
        let (address, is_shadowed) = self.check(pointer, size, origin)?;
        let bytes = memory.bytes(address, size);
        let bytes = bytes.map_err(|fault| wild(fault, origin))?;
        let mut whole = [0; 16];
        whole[..bytes.len()].copy_from_slice(bytes);
        let mut datum = Datum::number(ty.wrap(i128::from_le_bytes(whole)));
        if is_shadowed {
            match self.shadow.read(address, bytes) {
                (0, Some(object)) if ty == self.pointer.into() => {
                    datum.source = Source::Object(object);
                }
                (0, _) => {}
                (mask, _) => {
                    let mask = if size > 8 { -1 } else { ty.wrap(mask as i128) };
                    (datum.undefined, datum.source) = (mask as i64, Source::Read(origin));
                }
            }
        }
        Ok(datum)
    }

    /// Stores the low `size` bytes of `datum`.
    #[inline]
    pub fn store(
        &mut self,
        size: u32,
        pointer: &Datum,
        datum: &Datum,
        origin: Origin,
        memory: &mut Memory,
    ) -> Checked<()> {
        match size {
            1 => self.store_bytes(1, pointer, datum, origin, memory),
            2 => self.store_bytes(2, pointer, datum, origin, memory),
            4 => self.store_bytes(4, pointer, datum, origin, memory),
            8 => self.store_bytes(8, pointer, datum, origin, memory),
            _ => self.store_bytes(size, pointer, datum, origin, memory),
        }
    }

    #[inline(always)]
    fn store_bytes(
        &mut self,
        size: u32,
        pointer: &Datum,
        datum: &Datum,
        origin: Origin,
        memory: &mut Memory,
    ) -> Checked<()> {
        let (address, _) = self.check(pointer, size.into(), origin)?;
        let bytes = &datum.bits.to_le_bytes()[..size as usize];
        let written = memory.write(address, bytes);
        written.map_err(|fault| wild(fault, origin))?;
        if !self.is_shared(pointer) {
            let undefined = i128::from(datum.undefined).to_le_bytes();
            let is_whole = size == self.pointer.bytes();
            let object = if is_whole { datum.object() } else { None };
            self.shadow
                .write(address, bytes, |offset| undefined[offset], object);
        }
        Ok(())
    }

    fn is_shared(&self, pointer: &Datum) -> bool {
        self.checks_bounds
            && pointer
                .object()
                .is_some_and(|id| self.entries[id.index as usize].is_shared)
    }

    /// The `size` bytes at `pointer`, defined or not.
    pub fn bytes<'a>(
        &self,
        pointer: &Datum,
        size: u64,
        origin: Origin,
        memory: &'a Memory,
    ) -> Checked<&'a [u8]> {
        let (address, _) = self.check(pointer, size, origin)?;
        let bytes = memory.bytes(address, size);
        bytes.map_err(|fault| wild(fault, origin))
    }

    pub fn copy(
        &mut self,
        to: &Datum,
        from: &Datum,
        size: u64,
        origin: Origin,
        memory: &mut Memory,
    ) -> Checked<()> {
        let bytes = self.bytes(from, size, origin, memory)?.to_vec();
        let (source, is_shadowed) = self.check(from, size, origin)?;
        let (address, _) = self.check(to, size, origin)?;
        let written = memory.write(address, &bytes);
        written.map_err(|fault| wild(fault, origin))?;
        if is_shadowed {
            let word = self.pointer.bytes() as usize;
            self.shadow.copy(address, source, &bytes, word);
        } else if !self.is_shared(to) {
            self.shadow.write(address, &bytes, |_| 0, None);
        }
        Ok(())
    }

    pub fn fill(
        &mut self,
        to: &Datum,
        byte: &Datum,
        size: u64,
        origin: Origin,
        memory: &mut Memory,
    ) -> Checked<()> {
        let (address, _) = self.check(to, size, origin)?;
        let bytes = memory.bytes_mut(address, size);
        let bytes = bytes.map_err(|fault| wild(fault, origin))?;
        bytes.fill(byte.bits as u8);
        if !self.is_shared(to) {
            self.shadow
                .write(address, bytes, |_| byte.undefined as u8, None);
        }
        Ok(())
    }
}

#[cold]
fn out_of_bounds(
    object: Option<&Object>,
    address: u64,
    size: u64,
    origin: Origin,
) -> Box<Diagnostic> {
    let message = match object {
        None => "access to an object whose lifetime has ended".into(),
        Some(object) => {
            let name = object.name.filter(|name| !name.as_str().starts_with(".L"));
            format!(
                "out-of-bounds access: {size} bytes at offset {} of {}, which has {}",
                address.wrapping_sub(object.start) as i64,
                name.map_or("an object".into(), |name| format!("`{name}`")),
                object.size
            )
        }
    };
    Box::new(Diagnostic::error(origin, message))
}
