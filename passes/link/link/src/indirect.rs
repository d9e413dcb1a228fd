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

use callpipe_asm::object::{Definition, ElfWriter, Machine, Section, Symbol, SymbolName};
use callpipe_asm::{Binding, SectionName, SymbolKind, Visibility};
use callpipe_core::{Diagnostic, Error, Name, Origin, Result};
use indexmap::{IndexMap, IndexSet};
use object::elf;
use object::write::elf::Rel;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::place::Image;
use crate::program::{Import, Output, Program, Referent, SectionId, SymbolId};
use crate::write::describe_reference;
use crate::{GotEntry, Plt, Reference, Relocator, SlotKind};

pub(crate) const GOT: &str = ".got";
pub(crate) const PLT_SLOTS: &str = ".got.plt";

/// The requests that a static executable's start-up code finds at `__rela_iplt_start`.
const OWN_REQUESTS: &str = ".rela_iplt";

/// A place that the loader is to fill in.
pub(crate) struct Request {
    pub address: u64,
    pub kind: SlotKind,
    pub global: Option<u32>,
    pub addend: u64,
}

impl Request {
    /// The requests as dynamic relocations. `number_of` finds a global in the table of symbols.
    pub fn encode(
        requests: &[Request],
        number_of: impl Fn(u32) -> u32,
        machine: Machine,
        relocator: &dyn Relocator,
    ) -> Vec<u8> {
        let (mut bytes, encoder) = (Vec::new(), ElfWriter::encoder(machine));
        for request in requests {
            let entry = Rel {
                r_offset: request.address,
                r_sym: request.global.map_or(0, &number_of),
                r_type: elf::RelocationType(relocator.slot_type(request.kind, machine)),
                r_addend: request.addend as i64,
            };
            encoder.relocation(&mut bytes, true, &entry);
        }
        bytes
    }
}

/// What the linker has added for the references that cannot be direct.
pub(crate) struct Indirections {
    got: SectionId,
    /// The offset of each slot.
    got_slots: IndexMap<(Referent, GotEntry), u32, FxBuildHasher>,
    /// The stubs and their slots.
    plt: Option<[SectionId; 2]>,
    /// The function that each stub leads to.
    stubs: IndexSet<Referent, FxBuildHasher>,
    own_requests: Option<SectionId>,
    copies: Vec<u32>,
    /// What each type of relocation does; looked up once for each type, not for each relocation.
    references: Vec<Reference>,
}

/// What the relocations of the program ask for.
#[derive(Default)]
struct Needs {
    got: IndexSet<(Referent, GotEntry), FxBuildHasher>,
    stubs: IndexSet<Referent, FxBuildHasher>,
    /// Each reference that goes to a stub, as its relocation and the stub's number.
    calls: Vec<(SectionId, usize, usize)>,
    /// The imports whose addresses must be known now.
    fixed: IndexSet<u32, FxBuildHasher>,
}

fn reference_of(references: &[Reference], kind: u32) -> Reference {
    references
        .get(kind as usize)
        .copied()
        .unwrap_or(Reference::Other)
}

pub(crate) fn add(
    program: &mut Program,
    calls_resolvers: bool,
    relocator: &dyn Relocator,
) -> Result<Indirections> {
    let references: Vec<_> = (0..256)
        .map(|kind| relocator.reference(kind, program.machine))
        .collect();
    let mut needs = scan(program, &references, calls_resolvers)?;
    let is_function = |&global: &u32| {
        let import = program.globals[global as usize].import;
        import.is_some_and(|import| {
            matches!(
                program.imported(import).kind,
                SymbolKind::Function | SymbolKind::IndirectFunction
            )
        })
    };
    let (functions, variables): (Vec<_>, Vec<_>) =
        needs.fixed.iter().copied().partition(is_function);
    needs
        .stubs
        .extend(functions.iter().copied().map(Referent::Global));
    let plt = (!needs.stubs.is_empty()).then(|| add_plt(program, &needs, &functions, relocator));
    // A slot for an indirect function holds the address of its stub, which only now has a symbol.
    for &(section, position, _) in &needs.calls {
        let relocation = program.section(section).relocations[position];
        if let Reference::Slot(entry) = reference_of(&references, relocation.kind) {
            needs
                .got
                .insert((program.referent(section.0, relocation.symbol), entry));
        }
    }
    let own_requests = (plt.is_some() && !program.output.is_dynamic()).then(|| {
        let size = needs.stubs.len() as u64 * ElfWriter::encoder(program.machine).rel_size(true);
        let name = SectionName::for_data(OWN_REQUESTS, false);
        program.add_section(
            Section::zeroed(name, size as u32, program.word()),
            Vec::new(),
        )
    });
    let mut copies = Vec::new();
    for global in variables {
        if program.globals[global as usize].definition.is_none() {
            add_copy(program, global)?;
            copies.push(global);
        }
    }

    let (word, mut size) = (program.word(), 0);
    let place = |slot @ (_, entry)| {
        let offset = size;
        size += if matches!(entry, GotEntry::ModuleAndOffset | GotEntry::OwnModule) {
            2 * word
        } else {
            word
        };
        (slot, offset)
    };
    let got_slots = needs.got.into_iter().map(place).collect();
    let got = program.add_section(
        Section::zeroed(SectionName::for_data(GOT, true), size, word),
        Vec::new(),
    );
    Ok(Indirections {
        got,
        got_slots,
        plt,
        stubs: needs.stubs,
        own_requests,
        copies,
        references,
    })
}

fn scan(program: &Program, references: &[Reference], calls_resolvers: bool) -> Result<Needs> {
    let (mut needs, output) = (Needs::default(), program.output);
    for (id, section) in program.kept_sections() {
        for (position, relocation) in section.relocations.iter().enumerate() {
            let reference = reference_of(references, relocation.kind);
            let referent = || program.referent(id.0, relocation.symbol);
            let is_indirect = calls_resolvers && program.is_own_indirect_function(referent());
            if is_indirect {
                needs
                    .calls
                    .push((id, position, needs.stubs.insert_full(referent()).0));
            }
            if let Reference::Slot(entry) = reference {
                needs
                    .got
                    .extend((!is_indirect).then(|| (referent(), entry)));
            } else if output.is_dynamic() {
                let (preemptible, definition) =
                    (program.preemptible(referent()), program.meaning(referent()));
                let imported =
                    preemptible.filter(|&global| program.globals[global as usize].import.is_some());
                let is_possible = match (reference, preemptible) {
                    (Reference::Call, Some(_)) => {
                        needs
                            .calls
                            .push((id, position, needs.stubs.insert_full(referent()).0));
                        true
                    }
                    (Reference::Call | Reference::Slot(_) | Reference::Other, _) => true,
                    (Reference::Pointer, _) if section.name.is_writable() => true,
                    (Reference::ThreadOffset, _) => output != Output::Shared && imported.is_none(),
                    (Reference::Distance, _) if output == Output::Movable && imported.is_some() => {
                        needs.fixed.extend(imported);
                        true
                    }
                    _ if output == Output::Dynamic => {
                        needs.fixed.extend(imported);
                        true
                    }
                    (_, Some(_)) => false,
                    // A distance holds only if both ends move, and an address only if it does not.
                    (_, None) => program.moves(definition) == (reference == Reference::Distance),
                };
                if !is_possible {
                    let (origin, subject) =
                        describe_reference(&program.files[id.0].object, id.1, position);
                    let (what, option) = match output {
                        Output::Shared => ("a shared object", "-fPIC"),
                        Output::Movable => ("a position-independent executable", "-fPIE"),
                        _ => ("an executable, because a shared object defines it", "-fPIE"),
                    };
                    let error =
                        Diagnostic::error(origin, format!("{subject} cannot be used in {what}"));
                    return Err(error
                        .help(format!("compile that file with `{option}`"))
                        .into());
                }
            }
        }
    }
    Ok(needs)
}

fn own_symbol(name: Name, kind: SymbolKind, value: u64, size: u64) -> Symbol {
    Symbol {
        definition: Definition::Section(0),
        binding: Binding::Global,
        kind,
        value,
        size,
        ..Symbol::new(SymbolName::Named(name))
    }
}

/// Adds a stub `NAME@plt` for each function, and sends the calls there.
fn add_plt(
    program: &mut Program,
    needs: &Needs,
    fixed: &[u32],
    relocator: &dyn Relocator,
) -> [SectionId; 2] {
    let conventions = relocator.conventions();
    let (header, entry) = conventions.plt_sizes;
    let (count, word) = (needs.stubs.len() as u32, program.word());
    let symbols = (0..).zip(&needs.stubs).map(|(number, &function)| {
        let name = Name::new(&match function {
            Referent::Global(global) => format!("{}@plt", program.globals[global as usize].name),
            Referent::Local(id) => format!("{}.{number}@plt", program.symbol(id).name),
        });
        let stub = own_symbol(
            name,
            SymbolKind::Function,
            (header + number * entry).into(),
            entry.into(),
        );
        Symbol {
            visibility: Visibility::Hidden,
            ..stub
        }
    });
    let code = Section::zeroed(SectionName::for_code(".plt"), header + count * entry, entry);
    let code = program.add_section(code, symbols.collect());
    let slots = Section::zeroed(
        SectionName::for_data(PLT_SLOTS, true),
        (conventions.reserved_slots + count) * word,
        word,
    );
    let slots = program.add_section(slots, Vec::new());

    let stub = |number: usize| SymbolId {
        file: code.0 as u32,
        index: number as u32 + 1,
    };
    let mut symbols = FxHashMap::default();
    for &((file, section), position, number) in &needs.calls {
        if let Referent::Global(global) = program.referent(code.0, stub(number).index) {
            let symbol = *symbols
                .entry((file, number))
                .or_insert_with(|| program.add_reference(file, global));
            program.files[file].object.sections[section].relocations[position].symbol = symbol;
        }
    }
    for index in fixed {
        let global = &mut program.globals[*index as usize];
        (global.definition, global.is_preemptible) = (
            needs
                .stubs
                .get_index_of(&Referent::Global(*index))
                .map(stub),
            false,
        );
    }
    [code, slots]
}

/// Makes room for a library's variable, under each of its names: glibc writes `__environ`, and
/// programs read `environ`.
fn add_copy(program: &mut Program, global: u32) -> Result<()> {
    let import = program.globals[global as usize]
        .import
        .expect("only imports are copied");
    let (variable, library) = (
        *program.imported(import),
        &program.libraries[import.library as usize],
    );
    let size = u32::try_from(variable.size)
        .ok()
        .filter(|&size| size > 0 && !variable.is_protected && !variable.is_absolute);
    let Some(size) = size else {
        let message = format!(
            "`{}` cannot be copied from `{}` into the executable",
            variable.name,
            library.path.display()
        );
        return Err(Error::from(
            Diagnostic::error(Origin::NONE, message)
                .help("compile the files that use it with `-fPIE`"),
        ));
    };
    let names = (0..).zip(&library.interface.symbols).filter(|(_, other)| {
        other.is_exported
            && !other.is_superseded
            && (other.value, other.kind) == (variable.value, variable.kind)
    });
    let names: Vec<_> = names
        .map(|(symbol, other)| (other.name, symbol))
        .chain([(program.globals[global as usize].name, import.symbol)])
        .collect();
    let mut symbols = Vec::new();
    for (name, symbol) in names {
        let index = program.global(name);
        let global = &mut program.globals[index as usize];
        if global.definition.is_none() && !global.is_exported {
            global.import = Some(Import { symbol, ..import });
            (global.is_exported, global.is_preemptible) = (true, false);
            symbols.push(own_symbol(name, SymbolKind::Object, 0, size.into()));
        }
    }
    const MOST_ALIGNED: u64 = 1 << 12;
    let alignment = 1 << (variable.value | variable.alignment | MOST_ALIGNED).trailing_zeros();
    program.add_section(
        Section::zeroed(SectionName::standard(".bss"), size, alignment),
        symbols,
    );
    Ok(())
}

/// The global that a stub's slot is bound to, unless a resolver fills it.
fn found_by_name(program: &Program, function: Referent) -> Option<u32> {
    match function {
        Referent::Global(global) if !program.is_own_indirect_function(function) => Some(global),
        _ => None,
    }
}

impl Indirections {
    pub fn has_plt(&self) -> bool {
        self.plt.is_some()
    }

    pub fn got_slot(&self, referent: Referent, entry: GotEntry, image: &Image) -> Option<u64> {
        Some(image.address_of(self.got) + u64::from(*self.got_slots.get(&(referent, entry))?))
    }

    /// Each word of the GOT, with the request that the loader needs for it, if any.
    fn got_words(
        &self,
        program: &Program,
        image: &Image,
    ) -> Vec<(u64, Option<SlotKind>, Option<u32>)> {
        let mut words = Vec::new();
        // The loader decides where a library's thread-local variables go. The executable's come first.
        let own_module = match program.output {
            Output::Shared => (0, Some(SlotKind::Module), None),
            _ => (1, None, None),
        };
        for &(referent, entry) in self.got_slots.keys() {
            let definition = program.meaning(referent);
            let address = image.locate(program, definition).0;
            let offset = address.wrapping_sub(image.thread_local_start());
            match (entry, program.preemptible(referent)) {
                (GotEntry::Address, None) => words.push((
                    address,
                    program.moves(definition).then_some(SlotKind::Relative),
                    None,
                )),
                (GotEntry::ThreadOffset, None) => words.push(match program.output {
                    Output::Shared => (offset, Some(SlotKind::ThreadOffset), None),
                    _ => (address.wrapping_sub(image.thread_pointer()), None, None),
                }),
                (GotEntry::OwnModule, _) => words.extend([own_module, (0, None, None)]),
                (GotEntry::ModuleAndOffset, None) => words.extend([
                    own_module,
                    (
                        offset.wrapping_sub(image.conventions.tls_offset_bias),
                        None,
                        None,
                    ),
                ]),
                (GotEntry::Address, global) => words.push((0, Some(SlotKind::Address), global)),
                (GotEntry::ThreadOffset, global) => {
                    words.push((0, Some(SlotKind::ThreadOffset), global))
                }
                (GotEntry::ModuleAndOffset, global) => words.extend(
                    [SlotKind::Module, SlotKind::ModuleOffset].map(|kind| (0, Some(kind), global)),
                ),
            }
        }
        words
    }

    /// The pointers in writable data, each as its section, its offset, its target and its addend.
    fn pointers<'a>(
        &'a self,
        program: &'a Program,
    ) -> impl Iterator<Item = (SectionId, u32, Referent, i64)> {
        let writable = program
            .kept_sections()
            .filter(|(_, section)| section.name.is_writable());
        writable.flat_map(move |(id, section)| {
            let relocations = section.relocations.iter();
            relocations
                .filter(|relocation| {
                    reference_of(&self.references, relocation.kind) == Reference::Pointer
                })
                .map(move |pointer| {
                    (
                        id,
                        pointer.offset,
                        program.referent(id.0, pointer.symbol),
                        pointer.addend,
                    )
                })
        })
    }

    /// The globals that the loader will be asked to find.
    pub fn globals<'a>(&'a self, program: &'a Program) -> impl Iterator<Item = u32> {
        let in_slots = self.got_slots.keys().map(|&(referent, _)| referent);
        let referents = in_slots.chain(self.pointers(program).map(|(_, _, referent, _)| referent));
        referents
            .filter_map(|referent| program.preemptible(referent))
            .chain(
                self.stubs
                    .iter()
                    .filter_map(|&function| found_by_name(program, function)),
            )
    }

    /// All that the loader must fill in before the program starts.
    pub fn requests(&self, program: &Program, image: &Image) -> Vec<Request> {
        let mut requests = Vec::new();
        let slots = (image.address_of(self.got)..).step_by(program.word() as usize);
        for (address, (addend, kind, global)) in slots.zip(self.got_words(program, image)) {
            requests.extend(kind.map(|kind| Request {
                address,
                kind,
                global,
                addend,
            }));
        }
        for (section, offset, referent, addend) in self.pointers(program) {
            let (global, definition) = (program.preemptible(referent), program.meaning(referent));
            let (kind, target) = match global {
                Some(_) => (SlotKind::Address, 0),
                None if program.moves(definition) => {
                    (SlotKind::Relative, image.locate(program, definition).0)
                }
                None => continue,
            };
            let address = image.address_of(section) + u64::from(offset);
            requests.push(Request {
                address,
                kind,
                global,
                addend: target.wrapping_add_signed(addend),
            });
        }
        requests.extend(self.copies.iter().map(|&global| {
            Request {
                address: image
                    .locate(program, program.globals[global as usize].definition)
                    .0,
                kind: SlotKind::Copy,
                global: Some(global),
                addend: 0,
            }
        }));
        requests
    }

    /// The slots of the PLT, which the loader may leave until their first use.
    pub fn call_requests(&self, program: &Program, image: &Image) -> Vec<Request> {
        let Some(plt) = self.locate_plt(program, image) else {
            return Vec::new();
        };
        let request = |(address, &function)| {
            let global = found_by_name(program, function);
            let (kind, addend) = match global {
                Some(_) => (SlotKind::Call, 0),
                None => (
                    SlotKind::Resolved,
                    image.locate(program, program.meaning(function)).0,
                ),
            };
            Request {
                address,
                kind,
                global,
                addend,
            }
        };
        plt.slots
            .into_iter()
            .zip(&self.stubs)
            .map(request)
            .collect()
    }

    fn locate_plt(&self, program: &Program, image: &Image) -> Option<Plt> {
        let [code, reserved] = self.plt?.map(|section| image.address_of(section));
        let slots = (reserved..)
            .step_by(program.word() as usize)
            .skip(image.conventions.reserved_slots as usize);
        Some(Plt {
            machine: program.machine,
            code,
            reserved,
            slots: slots.take(self.stubs.len()).collect(),
        })
    }

    /// Writes the tables, now that every address is known.
    pub fn fill(&self, program: &mut Program, image: &Image, relocator: &dyn Relocator) {
        let size = program.word() as usize;
        let bytes = |words: Vec<u64>| {
            words
                .into_iter()
                .flat_map(|word| word.to_le_bytes().into_iter().take(size))
                .collect()
        };
        let words = self
            .got_words(program, image)
            .into_iter()
            .map(|(value, ..)| value)
            .collect();
        program.set_contents(self.got, bytes(words));
        if let (Some([code, slots]), Some(plt)) = (self.plt, self.locate_plt(program, image)) {
            program.set_contents(code, relocator.plt(&plt));
            // Until a slot is bound, it leads to the start of the PLT, which calls the loader.
            let conventions = image.conventions;
            let (header, stub) = conventions.plt_sizes;
            let unbound = (0..plt.slots.len() as u32).map(|number| {
                let entry = conventions
                    .unbound_entry
                    .map(|entry| header + number * stub + entry);
                plt.code + u64::from(entry.unwrap_or(0))
            });
            let reserved = std::iter::repeat_n(0, conventions.reserved_slots as usize);
            program.set_contents(slots, bytes(reserved.chain(unbound).collect()));
        }
        if let Some(section) = self.own_requests {
            let requests = self.call_requests(program, image);
            let bytes = Request::encode(&requests, |_| 0, program.machine, relocator);
            program.set_contents(section, bytes);
        }
    }
}
