//! The ways round an address that is not known until the program is loaded.
//!
//! | Reference | Goes to | Which the loader |
//! |---|---|---|
//! | A load from the global offset table (GOT) | a slot that holds the address | fills in |
//! | A call | a stub in the procedure linkage table (PLT), which jumps through a slot | fills in, perhaps at the first call |
//! | A pointer in writable data | the symbol itself | patches |
//! | A function's address, in code that is not position-independent | its stub | gives everyone as the function's address |
//! | A variable's address, in such code | room in the executable | copies the variable to, and gives everyone |
//! | Any, to an indirect function of the output's own | its stub | has the function's resolver fill the slot of |
//!
//! A static executable has only the first, whose slots the linker fills in, and the last, for which
//! the C library's start-up code stands in for the loader.

mod contents;
mod needs;
mod stand_ins;

use callpipe_asm::SectionName;
use callpipe_asm::object::Section;
use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxBuildHasher;

pub(crate) use self::contents::Request;
pub(crate) use self::needs::Needs;
use self::needs::References;
pub(crate) use self::stand_ins::StandIns;
use crate::collect::Kept;
use crate::program::{Edit, Program, Referent, SectionId};
use crate::{GotEntry, Reference};

pub(crate) const GOT: &str = ".got";
const PLT: &str = ".plt";
pub(crate) const PLT_SLOTS: &str = ".got.plt";

/// The requests that a static executable's start-up code finds at `__rela_iplt_start`.
const OWN_REQUESTS: &str = ".rela_iplt";

/// What the linker has added for the references that cannot be direct.
pub(crate) struct Indirections {
    /// The offset of each slot.
    got_slots: IndexMap<(Referent, GotEntry), u32, FxBuildHasher>,
    /// The function that each stub leads to.
    stubs: IndexSet<Referent, FxBuildHasher>,
    copies: Vec<u32>,
    /// The sections in which the loader can patch pointers.
    writable: Vec<SectionId>,
    references: References,
}

impl Indirections {
    /// Lays out the GOT of a program that has its stand-ins.
    pub fn new(
        program: &Program,
        kept: &Kept,
        needs: Needs,
        stand_ins: StandIns,
    ) -> (Indirections, Vec<Edit>) {
        let mut slots = needs.got;
        // A slot for an indirect function holds the address of its stub, which only now has a symbol.
        for &(section, position, _) in &needs.calls {
            let relocation = program.section(section).relocations[position];
            if let Reference::Slot(entry) = needs.references.of(relocation.kind) {
                slots.insert((program.referent(section.0, relocation.symbol), entry));
            }
        }
        let (mut got_slots, mut size) = (IndexMap::default(), 0);
        for slot @ (_, entry) in slots {
            got_slots.insert(slot, size);
            size += match entry {
                GotEntry::ModuleAndOffset | GotEntry::OwnModule => 2 * program.word(),
                GotEntry::Address | GotEntry::ThreadOffset => program.word(),
            };
        }
        let writable = kept
            .sections(program)
            .filter(|(_, section)| section.name.is_writable());
        let indirections = Indirections {
            got_slots,
            stubs: needs.stubs,
            copies: stand_ins.copies,
            writable: writable.map(|(id, _)| id).collect(),
            references: needs.references,
        };
        let got = Section::zeroed(SectionName::for_data(GOT, true), size, program.word());
        (indirections, vec![Edit::add_section(got)])
    }

    pub fn has_plt(&self) -> bool {
        !self.stubs.is_empty()
    }

    /// Where in the GOT a slot is.
    pub fn got_offset(&self, referent: Referent, entry: GotEntry) -> Option<u32> {
        self.got_slots.get(&(referent, entry)).copied()
    }
}
