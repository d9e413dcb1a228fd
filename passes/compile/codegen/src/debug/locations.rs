//! Gathers the [notes](super::Note) of a function's instructions into a list of address ranges for
//! each variable (DWARF 5, section 2.6.2).

use callpipe_asm::{Chunk, SectionName, Symbol, Value};
use gimli::constants::*;
use gimli::leb128::write::Leb128;
use rustc_hash::FxHashMap;

use super::Dwarf;
use super::entry::Expression;
use super::tracking::{Location, Note, Variables};

struct Range {
    start: Symbol,
    end: Value,
    location: Location,
}

pub(crate) struct Locations<'a> {
    variables: &'a Variables,
    /// The number of the last instruction's notes, unless it overwrote something.
    last: Option<u32>,
    /// The ranges that have begun, in the order of their keys.
    open: Vec<(Note, Symbol)>,
    closed: FxHashMap<u32, Vec<Range>>,
}

impl<'a> Locations<'a> {
    pub fn new(variables: &'a Variables) -> Self {
        Locations {
            variables,
            last: None,
            open: Vec::new(),
            closed: FxHashMap::default(),
        }
    }

    /// Announces an instruction with the notes of this number; 0 for none.
    pub fn move_to(&mut self, number: u32, out: &mut Chunk) {
        if self.last.replace(number) == Some(number) {
            return;
        }
        let notes = (number as usize)
            .checked_sub(1)
            .map_or(&[][..], |it| &self.variables.notes[it]);
        let (here, old) = (Symbol::from(out.here()), std::mem::take(&mut self.open));
        let mut continued = FxHashMap::default();
        for (note, start) in old {
            let found = notes.binary_search_by_key(&note.key, |it| it.key);
            if found.is_ok_and(|index| notes[index].location == note.location) {
                continued.insert(note.key, start);
            } else {
                self.close(note, start, Value::address(here, 0));
            }
        }
        for &note in notes {
            let start = continued.get(&note.key).copied().unwrap_or(here);
            if note.is_overwritten {
                // It holds at the first byte, where a debugger stops, but not in a callee, which
                // is taken to be at the last.
                self.close(note, start, Value::address(here, 1));
                self.last = None;
            } else {
                self.open.push((note, start));
            }
        }
    }

    fn close(&mut self, Note { key, location, .. }: Note, start: Symbol, end: Value) {
        self.closed.entry(key).or_default().push(Range {
            start,
            end,
            location,
        });
    }

    /// Appends the lists of the variables with these keys, and gives the label of each.
    pub fn write(
        mut self,
        keys: impl Iterator<Item = u32>,
        dwarf: &Dwarf,
        out: &mut Chunk,
    ) -> FxHashMap<u32, Symbol> {
        let lists = Vec::from_iter(keys.filter_map(|key| self.closed.remove_entry(&key)));
        out.section(SectionName::standard(".debug_loclists"));
        let write = |(key, ranges): (u32, Vec<Range>)| {
            let label = out.here().into();
            for Range {
                start,
                end,
                location,
            } in ranges
            {
                let mut place = Expression::default();
                place = match location {
                    Location::Register(register) => {
                        place = place.then(DW_OP_regx);
                        place.bytes.extend(
                            Leb128::unsigned(dwarf.backend.dwarf_register(register).into()).bytes(),
                        );
                        place
                    }
                    Location::Slot(slot) => {
                        place.then_with(DW_OP_fbreg, self.variables.slot_offsets[slot])
                    }
                    Location::Number(bits) => {
                        place = place.then(DW_OP_implicit_value);
                        place.bytes.push(8);
                        place.bytes.extend(bits.to_le_bytes());
                        place
                    }
                };
                out.data(1, i64::from(DW_LLE_start_end.0));
                out.data(dwarf.address_size, Value::address(start, 0));
                out.data(dwarf.address_size, end);
                out.data(1, place.bytes.len() as i64);
                out.bytes(&place.bytes);
            }
            out.data(1, i64::from(DW_LLE_end_of_list.0));
            (key, label)
        };
        lists.into_iter().map(write).collect()
    }
}
