//! Symbol versions (LSB, "Symbol Versioning").
//!
//! A library that changes a function can keep the old one under an older version. A program
//! records the version that each name had when it was linked, and the loader gives it that one.

use callpipe_asm::object::ElfWriter;
use callpipe_core::Name;
use indexmap::IndexMap;
use object::elf::{self, VersionFlags, VersionIndex};
use object::write::elf::{Verdef, Vernaux, Verneed};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::strings::Strings;
use super::symbols::Symbols;
use crate::exports::Exports;
use crate::program::Program;
use crate::version_script::Version;

/// The number of a symbol that has no version, and of the entry that names the file itself.
const UNVERSIONED: u16 = 1;

/// Added to the number of a version that is not the symbol's default.
const SUPERSEDED: u16 = 0x8000;

/// The contents of the three sections; all are empty if no symbol has a version.
#[derive(Default)]
pub(super) struct Versions {
    pub of_symbols: Vec<u8>,
    pub defined: Vec<u8>,
    pub defined_count: u32,
    pub required: Vec<u8>,
    pub library_count: u32,
}

impl Versions {
    pub fn number(
        program: &Program,
        exports: &Exports,
        symbols: &Symbols,
        own_name: &str,
        strings: &mut Strings,
    ) -> Versions {
        let defined = &exports.versions;
        let own: FxHashMap<_, _> = defined
            .iter()
            .map(|version| version.name)
            .zip(UNVERSIONED + 1..)
            .collect();
        let mut last = UNVERSIONED + defined.len() as u16;
        let mut required =
            IndexMap::<Name, IndexMap<Name, u16, FxBuildHasher>, FxBuildHasher>::default();
        let mut numbers = vec![0];
        for entry in &symbols.entries {
            let global = &program.globals[entry.global as usize];
            let import = global.import.and_then(|import| {
                Some((
                    program.libraries[import.library as usize].name,
                    program.imported(import).version?,
                ))
            });
            numbers.push(match (import, exports.of(entry.global).version) {
                (Some((library, version)), _) => *required
                    .entry(library)
                    .or_default()
                    .entry(version)
                    .or_insert_with(|| {
                        last = last.saturating_add(1);
                        last
                    }),
                (None, Some(version)) if global.name.as_str().contains('@') => {
                    own[&version] | SUPERSEDED
                }
                (None, Some(version)) => own[&version],
                (None, None) => UNVERSIONED,
            });
        }
        let mut versions = Versions::default();
        if last == UNVERSIONED {
            return versions;
        }
        versions.of_symbols = numbers.into_iter().flat_map(u16::to_le_bytes).collect();

        let encoder = ElfWriter::encoder(program.machine);
        let file = Version {
            name: Name::new(own_name),
            parents: Vec::new(),
        };
        let file = (!defined.is_empty()).then_some(&file);
        for (number, Version { name, parents }) in
            (UNVERSIONED..).zip(file.into_iter().chain(defined))
        {
            let definition = Verdef {
                version: elf::VER_DEF_CURRENT,
                flags: if number == UNVERSIONED {
                    elf::VER_FLG_BASE
                } else {
                    VersionFlags(0)
                },
                index: VersionIndex(number),
                aux_count: 1 + parents.len() as u16,
                name: strings.add(name.as_str()),
                hash: elf::hash(name.as_str().as_bytes()),
            };
            versions.defined_count += 1;
            encoder.gnu_verdef(
                &mut versions.defined,
                usize::from(number) <= defined.len(),
                &definition,
            );
            for (count, parent) in (1..).zip(parents) {
                encoder.gnu_verdaux(
                    &mut versions.defined,
                    count < parents.len(),
                    strings.add(parent.as_str()),
                );
            }
        }

        versions.library_count = required.len() as u32;
        for (count, (library, wanted)) in (1..).zip(&required) {
            let need = Verneed {
                version: elf::VER_NEED_CURRENT,
                aux_count: wanted.len() as u16,
                file: strings.add(library.as_str()),
            };
            encoder.gnu_verneed(&mut versions.required, count < required.len(), &need);
            for (count, (name, &number)) in (1..).zip(wanted) {
                let version = Vernaux {
                    flags: VersionFlags(0),
                    index: VersionIndex(number),
                    name: strings.add(name.as_str()),
                    hash: elf::hash(name.as_str().as_bytes()),
                };
                encoder.gnu_vernaux(&mut versions.required, count < wanted.len(), &version);
            }
        }
        versions
    }
}
