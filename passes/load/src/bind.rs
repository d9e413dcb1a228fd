//! Fills in the slots of a program and its libraries, which is the heart of a dynamic loader.
//!
//! Each slot names a symbol. The first file that defines it wins, starting with the executable.
//! All slots are bound before the first instruction, so a missing function is found at once.

use std::collections::BTreeMap;
use std::ops::Range;

use callpipe_asm::SymbolKind;
use callpipe_core::{Name, Result};
use callpipe_guest::memory::{PAGE_SIZE, Permissions};
use callpipe_link::{DynamicSymbol, Interface, Slot};
use callpipe_riscv::isa::reg;
use callpipe_riscv::link::TLS_OFFSET_BIAS;
use object::elf::{self, RelocationType};
use rustc_hash::FxHashMap;

use super::image::Image;
use super::space::Space;
use super::{Start, cannot_load};
use crate::process::Binding;

/// The executable or a library, at its place in memory.
pub(super) struct Module<'a> {
    pub name: Name,
    pub bytes: &'a [u8],
    pub interface: &'a Interface,
    pub image: Image,
    pub bias: u64,
}

/// The number of a module, and one of its symbols.
type Definition<'a> = (usize, &'a DynamicSymbol);

pub(super) struct Binder<'a> {
    modules: &'a [Module<'a>],
    space: &'a mut Space,
    definitions: FxHashMap<Name, Vec<Definition<'a>>>,
    /// For each module, the distance of its thread-local variables from `tp`.
    thread_offsets: Vec<u64>,
    bindings: BTreeMap<u64, Binding>,
}

impl<'a> Binder<'a> {
    pub fn new(modules: &'a [Module<'a>], space: &'a mut Space) -> Self {
        let mut definitions = FxHashMap::<_, Vec<_>>::default();
        let (mut thread_offsets, mut end) = (Vec::new(), 0_u64);
        for (number, module) in modules.iter().enumerate() {
            // An executable may import a function and still say what its address is: that of its stub.
            let has_address = |symbol: &&DynamicSymbol| {
                symbol.is_exported || number == 0 && symbol.is_imported && symbol.value != 0
            };
            for symbol in module.interface.symbols.iter().filter(has_address) {
                definitions
                    .entry(symbol.name)
                    .or_default()
                    .push((number, symbol));
            }
            let (size, alignment) = module
                .image
                .thread_image
                .as_ref()
                .map_or((0, 1), |image| (image.size, image.alignment));
            let start = end.checked_next_multiple_of(alignment).unwrap_or(u64::MAX);
            thread_offsets.push(start);
            end = start.saturating_add(size);
        }
        thread_offsets.push(end);
        Binder {
            modules,
            space,
            definitions,
            thread_offsets,
            bindings: BTreeMap::new(),
        }
    }

    pub fn bind(mut self, start: &mut Start) -> Result<()> {
        // The executable comes last, because what it copies from a library may hold pointers.
        for (number, module) in self.modules.iter().enumerate().rev() {
            let refuse = |why| cannot_load(module.name.as_str(), why);
            if let Some(tag) = module.interface.unusual_tag {
                return Err(refuse(format!(
                    "it has a `{tag}` entry, which is not supported"
                )));
            }
            module
                .interface
                .slots
                .iter()
                .try_for_each(|slot| self.bind_slot(number, slot))
                .map_err(refuse)?;
            let [first, last] = [
                module.image.relro.start,
                module.image.relro.end.min(module.image.end()),
            ]
            .map(|address| module.bias.saturating_add(address) / PAGE_SIZE * PAGE_SIZE);
            start
                .read_only
                .extend((first < last).then_some(first..last));
        }
        let refuse = |why| cannot_load(self.modules[0].name.as_str(), why);
        start
            .registers
            .push((reg::TP, self.set_up_thread().map_err(refuse)?));
        start
            .registers
            .push((reg::A0, self.list_calls().map_err(refuse)?));
        start.bindings = self.bindings.into_values().collect();
        Ok(())
    }

    fn find(&self, wanted: &DynamicSymbol, kind: RelocationType) -> Option<Definition<'a>> {
        let serves = |&&(module, symbol): &&Definition| {
            let has_version = match (wanted.version, symbol.version) {
                (Some(wanted), Some(version)) => wanted == version,
                _ => !symbol.is_superseded,
            };
            has_version
                && match kind {
                    elf::R_RISCV_JUMP_SLOT => symbol.is_exported,
                    elf::R_RISCV_COPY => module > 0,
                    _ => true,
                }
        };
        self.definitions
            .get(&wanted.name)?
            .iter()
            .find(serves)
            .copied()
    }

    fn bind_slot(&mut self, number: usize, slot: &Slot) -> Result<(), String> {
        let (module, kind) = (&self.modules[number], RelocationType(slot.kind));
        let wanted = &module.interface.symbols[slot.symbol];
        // The null symbol stands for the start of the file's own addresses, or thread-local variables.
        let found = if slot.symbol == 0 {
            Some((number, wanted))
        } else {
            self.find(wanted, kind)
        };
        match found {
            None if !wanted.is_weak => {
                return Err(format!("it needs `{wanted}`, which no library defines"));
            }
            Some((_, symbol)) if symbol.kind == SymbolKind::IndirectFunction => {
                return Err(format!(
                    "`{wanted}` is an indirect function, and those are not supported"
                ));
            }
            Some((definer, symbol))
                if (symbol.kind == SymbolKind::ThreadLocal)
                    != (wanted.kind == SymbolKind::ThreadLocal) =>
            {
                return Err(format!(
                    "it and `{}` disagree on whether `{wanted}` is thread-local",
                    self.modules[definer].name
                ));
            }
            _ => {}
        }
        let offset = found
            .map_or(0, |(_, symbol)| symbol.value)
            .wrapping_add_signed(slot.addend);
        let bias = found
            .filter(|(_, symbol)| !symbol.is_absolute)
            .map_or(0, |(definer, _)| self.modules[definer].bias);
        let thread_offset = found.map_or(0, |(definer, _)| self.thread_offsets[definer]);
        let (meaning, bytes) = match (kind, found) {
            (elf::R_RISCV_NONE, _) => return Ok(()),
            (elf::R_RISCV_RELATIVE | elf::R_RISCV_32 | elf::R_RISCV_64, _) => {
                ("address", self.word(bias.wrapping_add(offset)))
            }
            (elf::R_RISCV_JUMP_SLOT, _) => ("call", self.word(bias.wrapping_add(offset))),
            (elf::R_RISCV_TLS_TPREL32 | elf::R_RISCV_TLS_TPREL64, _) => (
                "distance from tp",
                self.word(thread_offset.wrapping_add(offset)),
            ),
            // No library comes later, so `__tls_get_addr` needs no table: the number says where.
            (elf::R_RISCV_TLS_DTPMOD32 | elf::R_RISCV_TLS_DTPMOD64, _) => {
                ("module", self.word(thread_offset.wrapping_add(1)))
            }
            (elf::R_RISCV_TLS_DTPREL32 | elf::R_RISCV_TLS_DTPREL64, _) => (
                "offset in module",
                self.word(offset.wrapping_sub(TLS_OFFSET_BIAS)),
            ),
            (elf::R_RISCV_COPY, Some((definer, symbol))) if symbol.size > wanted.size => {
                return Err(format!(
                    "`{wanted}` has grown in `{}` since it was linked",
                    self.modules[definer].name
                ));
            }
            (elf::R_RISCV_COPY, Some((definer, symbol))) => (
                "copy",
                self.read(
                    definer,
                    symbol.value..symbol.value.saturating_add(symbol.size),
                )?,
            ),
            _ => {
                return Err(format!(
                    "it has a relocation of type {}, which is not supported",
                    slot.kind
                ));
            }
        };
        let end = slot.address.saturating_add(bytes.len() as u64);
        let holds_it =
            |addresses: &Range<u64>| addresses.start <= slot.address && end <= addresses.end;
        let mut writable = module
            .image
            .segments
            .iter()
            .filter(|segment| segment.permissions.contains(Permissions::WRITE));
        if !writable.any(|segment| holds_it(&segment.addresses)) {
            return Err(format!(
                "its slot at {:#x} is not in writable data",
                slot.address
            ));
        }
        self.write(Binding {
            address: module.bias + slot.address,
            bytes,
            meaning,
            file: Some(number),
            symbol: (slot.symbol != 0).then_some(wanted.name),
            definer: found.map(|(definer, _)| definer),
        });
        Ok(())
    }

    fn word(&self, value: u64) -> Vec<u8> {
        value.to_le_bytes()[..self.space.word() as usize].into()
    }

    fn write(&mut self, binding: Binding) {
        self.bindings.insert(binding.address, binding);
    }

    /// What a module holds at some of the addresses that it was linked for, its slots filled in.
    /// The zeros at the end are left out.
    fn read(&self, number: usize, addresses: Range<u64>) -> Result<Vec<u8>, String> {
        let (module, length) = (&self.modules[number], addresses.end - addresses.start);
        if length == 0 {
            return Ok(Vec::new());
        }
        let mut segments = module.image.segments.iter();
        let segment = segments
            .find(|segment| {
                segment.addresses.start <= addresses.start && addresses.end <= segment.addresses.end
            })
            .ok_or_else(|| {
                format!(
                    "`{}` is damaged (it has nothing at {:#x})",
                    module.name, addresses.start
                )
            })?;
        let in_file = module.bytes[segment.file_bytes.clone()]
            .get((addresses.start - segment.addresses.start) as usize..)
            .unwrap_or_default();
        let mut bytes = in_file[..in_file.len().min(length as usize)].to_vec();
        let start = module.bias + addresses.start;
        for (address, binding) in self.bindings.range(start..start + length) {
            let place = bytes.iter_mut().skip((address - start) as usize);
            place.zip(&binding.bytes).for_each(|(old, &new)| *old = new);
        }
        Ok(bytes)
    }

    /// Lays the thread-local variables of all the modules end to end, and gives their address.
    fn set_up_thread(&mut self) -> Result<u64, String> {
        let images = self
            .modules
            .iter()
            .enumerate()
            .filter_map(|(number, module)| Some((number, module.image.thread_image.as_ref()?)));
        let size = self.thread_offsets[self.modules.len()];
        let Some(alignment) = images
            .clone()
            .map(|(_, image)| image.alignment)
            .max()
            .filter(|_| size > 0)
        else {
            return Ok(0);
        };
        let (name, mut before, mut pattern) = ("thread-local variables", 0, None);
        // The C library finds three words before the block that say how to make another like it.
        if self.definitions.contains_key(&Name::new("__create_thread")) {
            before = (3 * self.space.word()).next_multiple_of(alignment);
            pattern = Some(
                self.space
                    .allocate("thread-local pattern", size, alignment)?,
            );
        }
        let block = self
            .space
            .allocate(name, before.saturating_add(size), alignment)?
            + before;
        if let Some(pattern) = pattern {
            let words = [pattern, size, alignment].map(|value| self.word(value));
            let address = block - 3 * self.space.word();
            self.write(Binding::of_loader(address, words.concat(), "pattern", None));
        }
        for (number, image) in images.filter(|(_, image)| !image.contents.is_empty()) {
            let bytes = self.read(number, image.contents.clone())?;
            for start in [block].into_iter().chain(pattern) {
                self.write(Binding::of_loader(
                    start + self.thread_offsets[number],
                    bytes.clone(),
                    "thread-local values",
                    Some(number),
                ));
            }
        }
        Ok(block)
    }

    /// Adds a module to `order` after those that it needs.
    fn sort(&self, number: usize, is_seen: &mut [bool], order: &mut Vec<usize>) {
        if !std::mem::replace(&mut is_seen[number], true) {
            for &name in &self.modules[number].interface.needed {
                let is_named =
                    |module: &Module| module.name == name || module.interface.soname == Some(name);
                if let Some(needed) = self.modules.iter().position(is_named) {
                    self.sort(needed, is_seen, order);
                }
            }
            order.push(number);
        }
    }

    /// The loader cannot run guest code, so it lists the libraries' constructors and destructors
    /// for the start-up code to call. Gives the address of a pointer to each list.
    fn list_calls(&mut self) -> Result<u64, String> {
        let (mut order, word) = (Vec::new(), self.space.word());
        self.sort(0, &mut vec![false; self.modules.len()], &mut order);
        let (mut constructors, mut destructors) = (Vec::new(), Vec::new());
        for number in order.into_iter().filter(|&number| number > 0) {
            let interface = self.modules[number].interface;
            for (list, addresses) in [
                (&mut constructors, &interface.constructors),
                (&mut destructors, &interface.destructors),
            ] {
                let bytes = self.read(number, addresses.clone())?;
                list.extend(
                    bytes
                        .chunks_exact(word as usize)
                        .map(|function| (number, function.to_vec())),
                );
            }
        }
        destructors.reverse();

        let words = 4 + constructors.len() + destructors.len();
        let start = self.space.allocate(
            "constructors and destructors of libraries",
            words as u64 * word,
            word,
        )?;
        let mut next = start + 2 * word;
        for (pointer, meaning, list) in [
            (start, "constructor", constructors),
            (start + word, "destructor", destructors),
        ] {
            self.write(Binding::of_loader(
                pointer,
                self.word(next),
                "start of a list",
                None,
            ));
            for (number, function) in list {
                self.write(Binding::of_loader(next, function, meaning, Some(number)));
                next += word;
            }
            next += word;
        }
        Ok(start)
    }
}
