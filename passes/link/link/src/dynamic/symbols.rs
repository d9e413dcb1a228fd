//! The dynamic symbol table, and the hash tables through which the loader searches it.

use callpipe_asm::object::{Definition, ElfWriter, Symbol, SymbolName};
use callpipe_asm::{Binding, SymbolKind};
use object::write::elf::{Encoder, GnuHashTable};
use object::{LittleEndian, elf};
use rustc_hash::{FxHashMap, FxHashSet};

use super::strings::Strings;
use crate::exports::Exports;
use crate::indirect::Indirections;
use crate::place::Image;
use crate::program::Program;

pub(super) struct Entry {
    pub global: u32,
    /// The name without its version.
    name: &'static str,
    name_offset: u32,
}

/// The symbols in their order in the table, without the null one.
pub(super) struct Symbols {
    pub entries: Vec<Entry>,
    /// How many have no address in this file. They come first, and the loader never looks them up here.
    unhashed: usize,
    numbers: FxHashMap<u32, u32>,
}

/// About four symbols share a bucket.
fn bucket_count(symbols: usize) -> u32 {
    (symbols as u32 / 4) | 1
}

impl Symbols {
    pub fn choose(
        program: &Program,
        exports: &Exports,
        indirections: &Indirections,
        strings: &mut Strings,
    ) -> Symbols {
        let asked_for: FxHashSet<_> = indirections.globals(program, exports).collect();
        let chosen = (0..)
            .zip(&program.globals)
            .filter(|(index, _)| exports.of(*index).is_exported || asked_for.contains(index));
        let entries = chosen.map(|(index, global)| {
            let name = global.name.as_str().split('@').next().unwrap_or_default();
            Entry {
                global: index,
                name,
                name_offset: strings.add(name),
            }
        });
        let (mut hashed, mut entries): (Vec<_>, Vec<_>) =
            entries.partition(|entry| program.globals[entry.global as usize].definition.is_some());
        // The GNU table finds a bucket's symbols next to each other.
        let buckets = bucket_count(hashed.len());
        hashed.sort_by_cached_key(|entry| elf::gnu_hash(entry.name.as_bytes()) % buckets);
        let unhashed = entries.len();
        entries.append(&mut hashed);
        let numbers = entries.iter().map(|entry| entry.global).zip(1..).collect();
        Symbols {
            entries,
            unhashed,
            numbers,
        }
    }

    pub fn number_of(&self, global: u32) -> u32 {
        self.numbers[&global]
    }

    pub fn hash_table(&self, encoder: Encoder<LittleEndian>) -> Vec<u8> {
        let (mut bytes, count) = (Vec::new(), self.entries.len());
        let hash = |number: u32| {
            Some(elf::hash(
                self.entries[number.checked_sub(1)? as usize]
                    .name
                    .as_bytes(),
            ))
        };
        encoder.hash_table(&mut bytes, bucket_count(count), count as u32 + 1, hash);
        bytes
    }

    pub fn gnu_hash_table(&self, encoder: Encoder<LittleEndian>) -> Vec<u8> {
        let (mut bytes, hashed) = (Vec::new(), &self.entries[self.unhashed..]);
        let table = GnuHashTable {
            bucket_count: bucket_count(hashed.len()),
            bloom_count: bucket_count(hashed.len()).next_power_of_two(),
            bloom_shift: 26,
            symbol_base: self.unhashed as u32 + 1,
            symbol_count: hashed.len() as u32,
        };
        encoder.gnu_hash_table(&mut bytes, &table, |index| {
            elf::gnu_hash(hashed[index as usize].name.as_bytes())
        });
        bytes
    }

    pub fn table(&self, program: &Program, exports: &Exports, image: &Image) -> Vec<u8> {
        let (mut bytes, encoder) = (Vec::new(), ElfWriter::encoder(program.machine));
        encoder.null_symbol(&mut bytes);
        for entry in &self.entries {
            let global = &program.globals[entry.global as usize];
            let own = global
                .definition
                .and_then(|id| image.final_symbol(program, id));
            let symbol = match own {
                Some(own) if exports.of(entry.global).is_exported => Symbol {
                    visibility: global.visibility,
                    ..own
                },
                // An undefined symbol with a value is a function whose stub serves as its address.
                _ => Symbol {
                    definition: Definition::Undefined,
                    value: own.map_or(0, |stub| stub.value),
                    binding: if global.is_needed {
                        Binding::Global
                    } else {
                        Binding::Weak
                    },
                    kind: match global.import.map(|import| program.imported(import).kind) {
                        Some(SymbolKind::IndirectFunction) => SymbolKind::Function,
                        Some(kind) => kind,
                        None if global.is_thread_local => SymbolKind::ThreadLocal,
                        None => SymbolKind::Unknown,
                    },
                    ..Symbol::new(SymbolName::None)
                },
            };
            encoder.symbol(
                &mut bytes,
                &ElfWriter::symbol(&symbol, entry.name_offset, 1),
            );
        }
        bytes
    }
}
