//! The tables that the loader reads (gABI, "Dynamic Linking").
//!
//! | Section | Holds |
//! |---|---|
//! | `.interp` | The name of the loader |
//! | `.dynsym`, `.dynstr` | The symbols that are imported and exported, and their names |
//! | `.gnu.hash`, `.hash` | Two ways to find an exported symbol quickly, the second for older loaders |
//! | `.gnu.version`, `.gnu.version_d`, `.gnu.version_r` | Each symbol's version, and those defined and required |
//! | `.rela.dyn`, `.rela.plt` | The places to fill in |
//! | `.dynamic` | The libraries that are needed, and the addresses of all the above |

mod strings;
mod symbols;
mod versions;

use callpipe_asm::SectionName;
use callpipe_asm::object::{ElfWriter, Section};
use callpipe_core::{Error, Result};
use object::elf::{self, DynamicTag, SectionType};
use object::write::elf::SectionHeader;

use crate::exports::Exports;
use crate::indirect::{Indirections, PLT_SLOTS, Request};
use crate::place::Image;
use crate::program::{Edit, Output, Program};
use crate::{LinkOptions, Relocator, SlotKind, embedded};
use strings::Strings;
use symbols::Symbols;
use versions::Versions;

pub(crate) const INTERPRETER: &str = ".interp";
pub(crate) const DYNAMIC: &str = ".dynamic";
const SYMBOLS: &str = ".dynsym";
const REQUESTS: &str = ".rela.dyn";
const CALL_REQUESTS: &str = ".rela.plt";

/// The sections that `.dynamic` points to, with the tags of their addresses and their sizes.
const LOCATED: [(&str, DynamicTag, Option<DynamicTag>); 15] = [
    (".init", elf::DT_INIT, None),
    (".fini", elf::DT_FINI, None),
    (
        ".preinit_array",
        elf::DT_PREINIT_ARRAY,
        Some(elf::DT_PREINIT_ARRAYSZ),
    ),
    (
        ".init_array",
        elf::DT_INIT_ARRAY,
        Some(elf::DT_INIT_ARRAYSZ),
    ),
    (
        ".fini_array",
        elf::DT_FINI_ARRAY,
        Some(elf::DT_FINI_ARRAYSZ),
    ),
    (".hash", elf::DT_HASH, None),
    (".gnu.hash", elf::DT_GNU_HASH, None),
    (SYMBOLS, elf::DT_SYMTAB, None),
    (".dynstr", elf::DT_STRTAB, Some(elf::DT_STRSZ)),
    (".gnu.version", elf::DT_VERSYM, None),
    (".gnu.version_d", elf::DT_VERDEF, None),
    (".gnu.version_r", elf::DT_VERNEED, None),
    (REQUESTS, elf::DT_RELA, Some(elf::DT_RELASZ)),
    (CALL_REQUESTS, elf::DT_JMPREL, Some(elf::DT_PLTRELSZ)),
    (PLT_SLOTS, elf::DT_PLTGOT, None),
];

/// The tables whose contents depend on addresses, and what goes into them.
pub(crate) struct Tables {
    symbols: Symbols,
    /// The entries of `.dynamic` that hold no address.
    entries: Vec<(DynamicTag, u64)>,
    flags: u64,
    /// How many versions are defined, and of how many libraries some are required.
    version_counts: [u32; 2],
}

fn table(program: &Program, name: &str, kind: SectionType, bytes: Vec<u8>) -> Edit {
    let alignment = if matches!(name, INTERPRETER | ".dynstr") {
        1
    } else {
        program.word()
    };
    let name = SectionName {
        kind: kind.0,
        ..SectionName::for_data(name, name == DYNAMIC)
    };
    Edit::add_section(Section::with_bytes(name, bytes, alignment))
}

impl Tables {
    /// Adds every table, and writes those that hold no addresses.
    pub fn new(
        program: &Program,
        exports: &Exports,
        indirections: &Indirections,
        options: &LinkOptions,
        relocator: &dyn Relocator,
    ) -> (Tables, Vec<Edit>) {
        let mut edits = Vec::new();
        let mut add_table = |name, kind, bytes| edits.push(table(program, name, kind, bytes));
        let encoder = ElfWriter::encoder(program.machine);
        let mut strings = Strings::default();
        let needed = program.libraries.iter().filter(|library| library.is_needed);
        let rpath = (!options.rpath.is_empty()).then(|| options.rpath.join(":"));
        let rpath_tag = if options.inherit_rpath {
            elf::DT_RPATH
        } else {
            elf::DT_RUNPATH
        };
        let names = needed
            .map(|library| (elf::DT_NEEDED, library.name.as_str()))
            .chain(options.soname.as_deref().map(|name| (elf::DT_SONAME, name)))
            .chain(rpath.as_deref().map(|folders| (rpath_tag, folders)));
        let mut entries: Vec<_> = names
            .map(|(tag, name)| (tag, strings.add(name).into()))
            .collect();
        entries.extend([
            (elf::DT_SYMENT, encoder.sym_size()),
            (elf::DT_RELAENT, encoder.rel_size(true)),
        ]);

        if program.output != Output::Shared {
            let loader = match (&options.dynamic_linker, &options.sysroot) {
                (Some(path), _) => path.clone(),
                (None, None) if relocator.conventions().has_own_loader => embedded::LOADER.into(),
                (None, _) => relocator.system_loader(program.machine),
            };
            add_table(INTERPRETER, elf::SHT_PROGBITS, (loader + "\0").into());
            // The loader leaves its list of libraries here, for debuggers.
            entries.push((elf::DT_DEBUG, 0));
        }
        let symbols = Symbols::choose(program, exports, indirections, &mut strings);
        add_table(".hash", elf::SHT_HASH, symbols.hash_table(encoder));
        add_table(
            ".gnu.hash",
            elf::SHT_GNU_HASH,
            symbols.gnu_hash_table(encoder),
        );
        add_table(SYMBOLS, elf::SHT_DYNSYM, Vec::new());

        let own_name = options.soname.as_deref().unwrap_or_default();
        let versions = Versions::number(program, exports, &symbols, own_name, &mut strings);
        add_table(".dynstr", elf::SHT_STRTAB, strings.into_bytes());
        let version_counts = [versions.defined_count, versions.library_count];
        let counts = [elf::DT_VERDEFNUM, elf::DT_VERNEEDNUM]
            .into_iter()
            .zip(version_counts.map(u64::from));
        entries.extend(counts.filter(|&(_, count)| count > 0));
        for (name, kind, bytes) in [
            (".gnu.version", elf::SHT_GNU_VERSYM, versions.of_symbols),
            (".gnu.version_d", elf::SHT_GNU_VERDEF, versions.defined),
            (".gnu.version_r", elf::SHT_GNU_VERNEED, versions.required),
        ] {
            if !bytes.is_empty() {
                add_table(name, kind, bytes);
            }
        }

        add_table(REQUESTS, elf::SHT_RELA, Vec::new());
        if indirections.has_plt() {
            entries.push((elf::DT_PLTREL, elf::DT_RELA.0 as u64));
            add_table(CALL_REQUESTS, elf::SHT_RELA, Vec::new());
        }
        let flags = [
            (options.bind_now, elf::DF_1_NOW),
            (options.no_delete, elf::DF_1_NODELETE),
            (program.output == Output::Movable, elf::DF_1_PIE),
        ];
        entries.push((
            elf::DT_FLAGS_1,
            flags
                .iter()
                .filter(|flag| flag.0)
                .map(|flag| flag.1.0)
                .sum(),
        ));
        add_table(DYNAMIC, elf::SHT_DYNAMIC, Vec::new());
        let tables = Tables {
            symbols,
            entries,
            flags: if options.bind_now {
                elf::DF_BIND_NOW.0
            } else {
                0
            },
            version_counts,
        };
        (tables, edits)
    }

    /// Writes the tables that hold addresses.
    pub fn contents(
        &self,
        program: &Program,
        exports: &Exports,
        indirections: &Indirections,
        image: &Image,
        relocator: &dyn Relocator,
    ) -> Result<Vec<Edit>> {
        let (machine, encoder) = (program.machine, ElfWriter::encoder(program.machine));
        let encode = |requests: &[Request]| {
            Request::encode(
                requests,
                |global| self.symbols.number_of(global),
                machine,
                relocator,
            )
        };
        let requests = indirections.requests(program, exports, image);
        let mut edits = vec![
            Edit::Fill(REQUESTS, encode(&requests)),
            Edit::Fill(SYMBOLS, self.symbols.table(program, exports, image)),
        ];
        if indirections.has_plt() {
            let calls = indirections.call_requests(program, exports, image);
            edits.push(Edit::Fill(CALL_REQUESTS, encode(&calls)));
        }

        let mut entries = self.entries.clone();
        for (name, address_tag, size_tag) in LOCATED {
            if let Some(addresses) = image.output(name).map(|output| &output.addresses) {
                entries.push((address_tag, addresses.start));
                entries.extend(size_tag.map(|tag| (tag, addresses.end - addresses.start)));
            }
        }
        let needs_static_tls = program.output == Output::Shared
            && requests
                .iter()
                .any(|request| request.kind == SlotKind::ThreadOffset);
        let flags = self.flags
            | if needs_static_tls {
                elf::DF_STATIC_TLS.0
            } else {
                0
            };
        entries.push((elf::DT_FLAGS, flags));
        entries
            .retain(|&(tag, value)| value != 0 || !matches!(tag, elf::DT_FLAGS | elf::DT_FLAGS_1));
        let mut bytes = Vec::new();
        for (tag, value) in entries.into_iter().chain([(elf::DT_NULL, 0)]) {
            encoder
                .dynamic(&mut bytes, tag, value)
                .map_err(|why| Error::new(why.to_string()))?;
        }
        edits.push(Edit::Fill(DYNAMIC, bytes));
        Ok(edits)
    }

    /// Adds what the header of a table says beyond that of any section: the size of an entry, and
    /// which other table it refers to.
    pub fn complete_header(&self, header: &mut SectionHeader, program: &Program, image: &Image) {
        let encoder = ElfWriter::encoder(program.machine);
        let [strings, symbols] = [".dynstr", SYMBOLS].map(|name| {
            (1..)
                .zip(&image.outputs)
                .find(|(_, output)| output.name.name.as_str() == name)
                .map_or(0, |found| found.0)
        });
        (header.sh_link, header.sh_info, header.sh_entsize) = match header.sh_type {
            elf::SHT_DYNSYM => (strings, 1, encoder.sym_size()),
            elf::SHT_DYNAMIC => (strings, 0, encoder.dyn_size()),
            elf::SHT_GNU_VERDEF => (strings, self.version_counts[0], 0),
            elf::SHT_GNU_VERNEED => (strings, self.version_counts[1], 0),
            elf::SHT_GNU_VERSYM => (symbols, 0, 2),
            elf::SHT_HASH => (symbols, 0, 4),
            elf::SHT_GNU_HASH => (symbols, 0, 0),
            elf::SHT_RELA => (symbols, 0, encoder.rel_size(true)),
            _ => return,
        };
    }
}
