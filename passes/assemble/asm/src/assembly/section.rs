//! What identifies a section, and what its name implies.

use callpipe_core::Name;
use object::elf;

/// The operands of `.section`: a name and the ELF attributes that go with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct SectionName {
    /// The name, such as `.text`.
    pub name: Name,
    /// ELF's `sh_type`.
    pub kind: u32,
    /// ELF's `sh_flags`.
    pub flags: u32,
    /// The size of an entry in a mergeable section, or zero.
    pub entry_size: u16,
    /// Tells apart sections with the same name; zero for most.
    pub unique: u16,
    /// The signature of the COMDAT group, of which the linker keeps one copy.
    pub group: Option<Name>,
}

pub(crate) type SectionKey = (Name, Option<Name>, u16, bool);

const ALLOC: u32 = elf::SHF_ALLOC.0 as u32;
const WRITE: u32 = elf::SHF_WRITE.0 as u32;
const EXECUTE: u32 = elf::SHF_EXECINSTR.0 as u32;
const TLS: u32 = elf::SHF_TLS.0 as u32;
const RETAIN: u32 = elf::SHF_GNU_RETAIN.0 as u32;

/// The letters of `.section`'s flags.
pub(crate) const FLAG_LETTERS: [(char, u32); 9] = [
    ('a', ALLOC),
    ('w', WRITE),
    ('x', EXECUTE),
    ('M', elf::SHF_MERGE.0 as u32),
    ('S', elf::SHF_STRINGS.0 as u32),
    ('G', elf::SHF_GROUP.0 as u32),
    ('T', TLS),
    ('R', RETAIN),
    ('e', elf::SHF_EXCLUDE.0 as u32),
];

/// The words of `.section`'s type.
pub(crate) const KIND_WORDS: [(&str, u32); 6] = [
    ("progbits", elf::SHT_PROGBITS.0),
    ("nobits", elf::SHT_NOBITS.0),
    ("note", elf::SHT_NOTE.0),
    ("init_array", elf::SHT_INIT_ARRAY.0),
    ("fini_array", elf::SHT_FINI_ARRAY.0),
    ("preinit_array", elf::SHT_PREINIT_ARRAY.0),
];

impl SectionName {
    /// The section with the attributes that the ELF specification's "Special Sections" give to
    /// that name, or to the name that it extends (`.text.main`). Other names get no flags.
    pub fn standard(name: &str) -> SectionName {
        let stem = name
            .get(1..)
            .and_then(|rest| rest.find('.'))
            .map_or(name, |dot| &name[..=dot]);
        let (kind, flags) = match stem {
            ".text" | ".init" | ".fini" => (elf::SHT_PROGBITS, ALLOC | EXECUTE),
            ".rodata" | ".srodata" => (elf::SHT_PROGBITS, ALLOC),
            ".data" | ".sdata" => (elf::SHT_PROGBITS, ALLOC | WRITE),
            ".bss" | ".sbss" => (elf::SHT_NOBITS, ALLOC | WRITE),
            ".tdata" => (elf::SHT_PROGBITS, ALLOC | WRITE | TLS),
            ".tbss" => (elf::SHT_NOBITS, ALLOC | WRITE | TLS),
            ".init_array" => (elf::SHT_INIT_ARRAY, ALLOC | WRITE),
            ".fini_array" => (elf::SHT_FINI_ARRAY, ALLOC | WRITE),
            ".preinit_array" => (elf::SHT_PREINIT_ARRAY, ALLOC | WRITE),
            ".note" if name != ".note.GNU-stack" => (elf::SHT_NOTE, 0),
            _ => (elf::SHT_PROGBITS, 0),
        };
        SectionName {
            name: Name::new(name),
            kind: kind.0,
            flags,
            entry_size: 0,
            unique: 0,
            group: None,
        }
    }

    /// A section that the programmer named for data. A standard name keeps its attributes.
    pub fn for_data(name: &str, is_writable: bool) -> SectionName {
        let mut section = SectionName::standard(name);
        if !section.is_allocated() {
            section.flags |= ALLOC | if is_writable { WRITE } else { 0 };
        }
        section
    }

    /// A section that the programmer named for code.
    pub fn for_code(name: &str) -> SectionName {
        let section = SectionName::standard(name);
        SectionName {
            flags: section.flags | ALLOC | EXECUTE,
            ..section
        }
    }

    /// The same, with a copy for each thread.
    pub fn thread_local(mut self) -> SectionName {
        self.flags |= TLS;
        self
    }

    /// The same, to be linked even if nothing refers to it.
    pub fn retained(mut self) -> SectionName {
        self.flags |= RETAIN;
        self
    }

    /// Whether the linker must keep it.
    pub fn is_retained(&self) -> bool {
        self.flags & RETAIN != 0
    }

    /// Whether it occupies memory when the program runs.
    pub fn is_allocated(&self) -> bool {
        self.flags & ALLOC != 0
    }

    /// Whether the program may write to it.
    pub fn is_writable(&self) -> bool {
        self.flags & WRITE != 0
    }

    /// Whether it holds instructions.
    pub fn is_code(&self) -> bool {
        self.flags & EXECUTE != 0
    }

    /// Whether each thread has its own copy.
    pub fn is_thread_local(&self) -> bool {
        self.flags & TLS != 0
    }

    /// Whether it is all zeros, and so takes no room in a file.
    pub fn is_zero_filled(&self) -> bool {
        self.kind == elf::SHT_NOBITS.0
    }

    /// The flags as `.section` spells them.
    pub fn flag_letters(&self) -> String {
        FLAG_LETTERS
            .iter()
            .filter(|(_, flag)| self.flags & flag != 0)
            .map(|&(letter, _)| letter)
            .collect()
    }

    /// The permissions in words, for listings.
    pub fn describe(&self) -> &'static str {
        match self {
            _ if !self.is_allocated() => "not loaded",
            _ if self.is_code() => "code",
            _ if self.is_thread_local() => "thread-local",
            _ if self.is_zero_filled() => "zeros",
            _ if self.is_writable() => "data",
            _ => "read-only",
        }
    }

    /// Two directives with the same key continue one section.
    pub(crate) fn key(&self) -> SectionKey {
        (self.name, self.group, self.unique, self.is_retained())
    }
}
