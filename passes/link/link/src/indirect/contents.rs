//! What goes into the GOT and the PLT, and what the loader is asked to fill in.

use callpipe_asm::object::{ElfWriter, Machine};
use object::elf;
use object::write::elf::Rel;

use super::{GOT, Indirections, OWN_REQUESTS, PLT, PLT_SLOTS};
use crate::exports::Exports;
use crate::place::Image;
use crate::program::{Edit, Output, Program, Referent, SectionId};
use crate::{GotEntry, Plt, Reference, Relocator, SlotKind};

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

/// The global that a stub's slot is bound to, unless a resolver fills it.
fn found_by_name(program: &Program, exports: &Exports, function: Referent) -> Option<u32> {
    match function {
        Referent::Global(global) if !exports.is_own_indirect_function(program, function) => {
            Some(global)
        }
        _ => None,
    }
}

impl Indirections {
    /// Each word of the GOT, with the request that the loader needs for it, if any.
    fn got_words(
        &self,
        program: &Program,
        exports: &Exports,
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
            match (entry, exports.preemptible(referent)) {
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
        self.writable.iter().flat_map(move |&id| {
            let relocations = program.section(id).relocations.iter();
            relocations
                .filter(|relocation| self.references.of(relocation.kind) == Reference::Pointer)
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
    pub fn globals<'a>(
        &'a self,
        program: &'a Program,
        exports: &'a Exports,
    ) -> impl Iterator<Item = u32> {
        let in_slots = self.got_slots.keys().map(|&(referent, _)| referent);
        let referents = in_slots.chain(self.pointers(program).map(|(_, _, referent, _)| referent));
        referents
            .filter_map(|referent| exports.preemptible(referent))
            .chain(
                self.stubs
                    .iter()
                    .filter_map(|&function| found_by_name(program, exports, function)),
            )
    }

    /// All that the loader must fill in before the program starts.
    pub fn requests(&self, program: &Program, exports: &Exports, image: &Image) -> Vec<Request> {
        let mut requests = Vec::new();
        let slots = (image.address_of(program.own_section(GOT))..).step_by(program.word() as usize);
        for (address, (addend, kind, global)) in slots.zip(self.got_words(program, exports, image))
        {
            requests.extend(kind.map(|kind| Request {
                address,
                kind,
                global,
                addend,
            }));
        }
        for (section, offset, referent, addend) in self.pointers(program) {
            let (global, definition) = (exports.preemptible(referent), program.meaning(referent));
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
    pub fn call_requests(
        &self,
        program: &Program,
        exports: &Exports,
        image: &Image,
    ) -> Vec<Request> {
        let Some(plt) = self.locate_plt(program, image) else {
            return Vec::new();
        };
        let request = |(address, &function)| {
            let global = found_by_name(program, exports, function);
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
        if !self.has_plt() {
            return None;
        }
        let [code, reserved] =
            [PLT, PLT_SLOTS].map(|name| image.address_of(program.own_section(name)));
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
    pub fn contents(
        &self,
        program: &Program,
        exports: &Exports,
        image: &Image,
        relocator: &dyn Relocator,
    ) -> Vec<Edit> {
        let size = program.word() as usize;
        let bytes = |words: Vec<u64>| {
            words
                .into_iter()
                .flat_map(|word| word.to_le_bytes().into_iter().take(size))
                .collect()
        };
        let words = self
            .got_words(program, exports, image)
            .into_iter()
            .map(|(value, ..)| value)
            .collect();
        let mut edits = vec![Edit::Fill(GOT, bytes(words))];
        if let Some(plt) = self.locate_plt(program, image) {
            edits.push(Edit::Fill(PLT, relocator.plt(&plt)));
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
            edits.push(Edit::Fill(
                PLT_SLOTS,
                bytes(reserved.chain(unbound).collect()),
            ));
        }
        if self.has_plt() && !program.output.is_dynamic() {
            let requests = self.call_requests(program, exports, image);
            let bytes = Request::encode(&requests, |_| 0, program.machine, relocator);
            edits.push(Edit::Fill(OWN_REQUESTS, bytes));
        }
        edits
    }
}
