//! Runs a linker script, which moves a location counter past each section in turn.
//!
//! An expression may use what the script only sets further down, such as the size of a later section.
//! So the script is run until nothing changes, and only the errors of that last run count.

use std::ops::Range;

use callpipe_asm::object::{Definition, ElfWriter};
use callpipe_core::{Error, Name, Origin, Result};
use object::elf;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Image, Landmarks, Load, Placement};
use crate::Region;
use crate::arrange::{OutputSection, Rank, Step};
use crate::program::{Author, Program};
use crate::script::{Expression, Fact, Item, OutputDescription, Script, Statement, Value};
use crate::segments::most_segments;

const MAX_RUNS: usize = 20;

/// No address goes higher, so that sizes can be added to one without overflow.
const MAX_ADDRESS: u64 = u64::MAX - (1 << 24);

/// Where a run has put an output section.
#[derive(Clone, Default, PartialEq)]
struct Extent {
    addresses: Range<u64>,
    load_address: u64,
    alignment: u64,
}

/// What one run hands to the next.
#[derive(Clone, Default, PartialEq)]
struct Known {
    symbols: FxHashMap<Name, Value>,
    extents: FxHashMap<Name, Extent>,
}

struct Memory {
    addresses: Range<u64>,
    next: u64,
}

struct Run<'a> {
    script: &'a Script,
    program: &'a Program,
    image: &'a mut Image,
    known: &'a mut Known,
    dot: u64,
    /// The start of the output section that the counter is in.
    section_start: Option<u64>,
    fill: Option<u32>,
    memories: Vec<Memory>,
    /// The regions of the last output section, and its load address less its address.
    previous: (Option<usize>, Option<usize>, u64),
    assigned: FxHashSet<Name>,
    first_error: Option<Error>,
}

impl Image {
    /// Gives values to the script's symbols, and addresses to the sections of `steps`.
    pub(super) fn run_script(
        &mut self,
        script: &Script,
        steps: &[Step],
        program: &Program,
    ) -> Result<()> {
        let mut known = Known::default();
        for _ in 0..MAX_RUNS {
            let before = known.clone();
            self.patterns.clear();
            let mut run = Run {
                script,
                program,
                image: self,
                known: &mut known,
                dot: 0,
                section_start: None,
                fill: None,
                memories: Vec::new(),
                previous: (None, None, 0),
                assigned: FxHashSet::default(),
                first_error: None,
            };
            run.steps(steps);
            let error = run.first_error;
            if known == before {
                self.script_error = error;
                return Ok(());
            }
        }
        Err(Error::new(
            "the addresses in the linker script depend on each other, and never settle",
        ))
    }

    /// Gathers the sections that a script has placed into segments.
    pub(super) fn finish_scripted_layout(&mut self, program: &Program) -> Result<Landmarks> {
        let page_size = self.conventions.page_size;
        let takes_room =
            |it: &&OutputSection| !it.addresses.is_empty() && it.rank != Rank::ThreadZeros;
        let mut sections = Vec::from_iter(self.outputs.iter().filter(takes_room));
        check_overlaps(
            &mut sections.clone(),
            |it| it.load_address,
            |it| !it.name.is_zero_filled(),
        )?;
        check_overlaps(&mut sections, |it| it.addresses.start, |_| true)?;
        let mut loads: Vec<Load> = Vec::new();
        for section in &sections {
            let Range { start, end } = section.addresses;
            let permissions = [
                (section.name.is_writable(), elf::PF_W),
                (section.name.is_code(), elf::PF_X),
            ];
            let flags = permissions
                .iter()
                .filter(|it| it.0)
                .fold(elf::PF_R, |all, it| all | it.1);
            let continues = |last: &&mut Load| {
                let pages_on = start / page_size - (last.addresses.end - 1) / page_size;
                let is_in_step = section.load_address.wrapping_sub(start)
                    == last.load_address.wrapping_sub(last.addresses.start);
                let is_alike = last.flags.contains(elf::PF_W) == flags.contains(elf::PF_W)
                    && last.file_end == last.addresses.end;
                // A page has one set of permissions, so sections that share it share a segment.
                (is_in_step || section.name.is_zero_filled())
                    && (pages_on == 0 || pages_on == 1 && is_alike)
            };
            if loads.last_mut().filter(continues).is_none() {
                loads.push(Load {
                    addresses: start..end,
                    file_end: start,
                    offset: 0,
                    load_address: section.load_address,
                    flags,
                });
            }
            let last = loads.last_mut().expect("there is one now");
            (last.addresses.end, last.flags) = (end, last.flags | flags);
            if !section.name.is_zero_filled() {
                last.file_end = end;
            }
        }

        let headers =
            ElfWriter::headers_size(program.machine, most_segments(self, program, loads.len()));
        let mut offset = headers;
        for load in &mut loads {
            // Pages are mapped from the file, so an offset and its address must agree within one.
            load.offset =
                offset.saturating_add(load.addresses.start.wrapping_sub(offset) % page_size);
            offset = load
                .offset
                .saturating_add(load.file_end - load.addresses.start);
        }
        let mut header = 0;
        // Start-up code reads the headers, so they are loaded if the script has left room.
        if let Some(first) = loads.first_mut()
            && first.offset == first.addresses.start % page_size
            && first.load_address == first.addresses.start
        {
            header = first.addresses.start - std::mem::take(&mut first.offset);
            (first.addresses.start, first.load_address) = (header, header);
        }

        let end_of = |test: fn(&OutputSection) -> bool| {
            let ends = sections
                .iter()
                .filter(|it| test(it))
                .map(|it| it.addresses.end);
            ends.max().unwrap_or(0)
        };
        let (code_end, file_end) = (
            end_of(|it| it.name.is_code()),
            end_of(|it| !it.name.is_zero_filled()),
        );
        let writable = sections.iter().find(|it| it.name.is_writable());
        let data_start = writable.map_or(file_end, |it| it.addresses.start);
        let data = data_start..end_of(|_| true);
        let extents = self
            .ranked(Rank::ThreadData..=Rank::ThreadZeros)
            .map(|it| it.addresses.clone());
        let thread_local = extents
            .reduce(|first, last| first.start..last.end)
            .unwrap_or(data_start..data_start);
        self.loads = loads;
        Ok(Landmarks {
            header,
            code_end,
            data,
            file_end,
            thread_local,
            global_pointer: data_start,
        })
    }
}

/// Sorts the sections by `start`, and refuses two of those that `count` at one address.
fn check_overlaps(
    sections: &mut Vec<&OutputSection>,
    start: fn(&OutputSection) -> u64,
    count: fn(&OutputSection) -> bool,
) -> Result<()> {
    sections.retain(|it| count(it));
    sections.sort_by_key(|it| start(it));
    match sections
        .windows(2)
        .find(|pair| start(pair[1]) - start(pair[0]) < pair[0].size())
    {
        Some(pair) => Err(Error::new(format!(
            "the sections `{}` and `{}` overlap at {:#x}",
            pair[0].name.name,
            pair[1].name.name,
            start(pair[1])
        ))),
        None => Ok(()),
    }
}

impl Run<'_> {
    fn fail(&mut self, origin: Origin, message: String) {
        self.first_error
            .get_or_insert_with(|| Error::at(origin, message));
    }

    fn region(&self, name: Name, origin: Origin) -> Result<usize> {
        let mut known = self.script.regions[..self.memories.len()].iter();
        (known.position(|region| region.name == name))
            .ok_or_else(|| Error::at(origin, format!("there is no memory region `{name}`")))
    }

    fn ask(&self, fact: Fact, origin: Origin) -> Result<Value> {
        let Run { program, known, .. } = self;
        let image = &*self.image;
        let missing =
            |what: &str, name: Name| Error::at(origin, format!("there is no {what} `{name}`"));
        let extent = |name: Name| match (known.extents.get(&name), image.output(name.as_str())) {
            (Some(extent), _) => Ok(extent.clone()),
            (None, Some(output)) => Ok(Extent {
                addresses: output.addresses.clone(),
                load_address: output.addresses.start,
                alignment: output.alignment,
            }),
            (None, None) => Err(missing("output section", name)),
        };
        let memory =
            |name| Ok::<_, Error>(self.memories[self.region(name, origin)?].addresses.clone());
        Ok(match fact {
            Fact::Dot if self.script.has_sections => Value::address(self.dot),
            Fact::Dot => return Err(Error::at(origin, "`.` has a meaning only in `SECTIONS`")),
            Fact::Symbol(name) => match (known.symbols.get(&name), program.definition_of(name)) {
                (Some(&value), _) => value,
                (None, None) => return Err(missing("symbol", name)),
                (None, id) => Value::address(image.locate(program, id).0),
            },
            Fact::SizeOfHeaders => {
                let segments = most_segments(image, program, image.outputs.len());
                Value::number(ElfWriter::headers_size(program.machine, segments))
            }
            Fact::Query("ADDR", name) => Value::address(extent(name)?.addresses.start),
            Fact::Query("LOADADDR", name) => Value::address(extent(name)?.load_address),
            Fact::Query("SIZEOF", name) => {
                let addresses = extent(name)?.addresses;
                Value::number(addresses.end - addresses.start)
            }
            Fact::Query("ALIGNOF", name) => Value::number(extent(name)?.alignment),
            Fact::Query("ORIGIN", name) => Value::address(memory(name)?.start),
            Fact::Query("LENGTH", name) => Value::number(memory(name)?.end - memory(name)?.start),
            Fact::Query("DEFINED", name) => {
                let is_defined = self.assigned.contains(&name)
                    || program.definition_of(name).is_some() && !self.is_own(name);
                Value::number(is_defined.into())
            }
            Fact::Query(_, name) if matches!(name.as_str(), "MAXPAGESIZE" | "COMMONPAGESIZE") => {
                Value::number(image.conventions.page_size)
            }
            Fact::Query(_, name) => return Err(missing("constant", name)),
        })
    }

    /// Whether the script defines the symbol, rather than an object.
    fn is_own(&self, name: Name) -> bool {
        self.program.definition_of(name).is_some_and(|id| {
            self.program.files[id.file as usize].author == Author::Linker
                && self.program.symbol(id).definition == Definition::Absolute
        })
    }

    fn evaluate(&mut self, expression: &Expression) -> Value {
        let value = expression.evaluate(&|fact, origin| self.ask(fact, origin));
        value.unwrap_or_else(|error| {
            self.first_error.get_or_insert(error);
            Value::default()
        })
    }

    fn steps(&mut self, steps: &[Step]) {
        for region in &self.script.regions {
            let [start, length] = [&region.start, &region.length].map(|it| self.evaluate(it).bits);
            self.memories.push(Memory {
                addresses: start..start.saturating_add(length),
                next: start,
            });
        }
        for step in steps {
            match step {
                Step::Statement(statement) => self.statement(statement),
                Step::Output {
                    index,
                    description,
                    ends,
                } => self.output(*index, *description, ends),
            }
        }
    }

    fn statement(&mut self, statement: &Statement) {
        match *statement {
            Statement::Assert(ref condition, ref message, origin) => {
                if self.evaluate(condition).bits == 0 {
                    self.fail(origin, message.clone());
                }
            }
            Statement::Assign {
                symbol: Some(name),
                is_provided: true,
                ..
            } if !self.is_own(name) || self.assigned.contains(&name) => {}
            Statement::Assign {
                symbol,
                ref value,
                origin,
                ..
            } => {
                let mut value = self.evaluate(value);
                if let (Some(start), false) = (self.section_start, value.is_address) {
                    value = Value::address(start.wrapping_add(value.bits));
                }
                self.assign(symbol, value, origin);
            }
        }
    }

    fn assign(&mut self, symbol: Option<Name>, value: Value, origin: Origin) {
        let (program, new, old) = (self.program, value.bits, self.dot);
        match symbol {
            Some(name) if self.is_own(name) => {
                self.assigned.insert(name);
                self.known.symbols.insert(name, value);
                self.image
                    .boundaries
                    .extend(program.definition_of(name).map(|id| (id, new)));
            }
            Some(name) if self.image.locate(program, program.definition_of(name)).0 != new => self
                .fail(
                    origin,
                    format!("an object defines `{name}` too; use `PROVIDE` to let it"),
                ),
            Some(_) => {}
            None if !self.script.has_sections => {
                self.fail(origin, "`.` has a meaning only in `SECTIONS`".into())
            }
            None if self.section_start.is_none() => self.dot = new,
            None if new < old => self.fail(
                origin,
                format!("this moves `.` backwards, from {old:#x} to {new:#x}"),
            ),
            None => self.skip_to(new),
        }
    }

    /// Leaves a gap in an output section.
    fn skip_to(&mut self, address: u64) {
        let address = address.min(MAX_ADDRESS).max(self.dot);
        if let Some(fill) = self.fill {
            self.image
                .patterns
                .push((self.dot..address, fill.to_be_bytes().into()));
        }
        self.dot = address;
    }

    /// The region that a section goes into, and the one that it is loaded into.
    fn regions_of(
        &mut self,
        index: Option<usize>,
        description: Option<&OutputDescription>,
    ) -> [Option<usize>; 2] {
        let Some(description) = description else {
            return [self.previous.0, self.previous.1];
        };
        let [named, load] = [description.region, description.load_region].map(|region| {
            let found = region.map(|(name, origin)| self.region(name, origin))?;
            found
                .map_err(|error| self.first_error.get_or_insert(error))
                .ok()
        });
        let by_attributes = index
            .filter(|_| description.address.is_none())
            .and_then(|index| {
                let section = &self.image.outputs[index].name;
                let has = |letter| match letter {
                    'r' => !section.is_writable(),
                    'w' => section.is_writable(),
                    'x' => section.is_code(),
                    'i' | 'l' => !section.is_zero_filled(),
                    _ => true,
                };
                self.script.regions.iter().position(|region| {
                    let (wanted, unwanted) = region
                        .attributes
                        .split_once('!')
                        .unwrap_or((&region.attributes, ""));
                    !region.attributes.is_empty()
                        && (wanted.is_empty() || wanted.chars().any(has))
                        && !unwanted.chars().any(has)
                })
            });
        let region = named.or(by_attributes);
        let is_like_previous = region == self.previous.0 && description.load_address.is_none();
        [
            region,
            load.or(self.previous.1.filter(|_| is_like_previous)),
        ]
    }

    /// Places an output section. Each item of its description takes the inputs up to its entry in `ends`.
    fn output(
        &mut self,
        index: Option<usize>,
        description: Option<&OutputDescription>,
        ends: &[usize],
    ) {
        let [region, load_region] = self.regions_of(index, description);
        let mut given = |part: fn(&OutputDescription) -> &Option<Expression>| {
            Some(self.evaluate(part(description?).as_ref()?).bits)
        };
        let (address, load_address) = (given(|it| &it.address), given(|it| &it.load_address));
        let alignment = given(|it| &it.alignment).unwrap_or(1).max(1);
        let next = region.map_or(self.dot, |region| self.memories[region].next);
        let Some(index) = index else {
            let start = address.unwrap_or(next);
            let extent = Extent {
                addresses: start..start,
                load_address: load_address.unwrap_or(start),
                alignment,
            };
            return self
                .known
                .extents
                .extend(description.map(|it| (it.name, extent)));
        };
        let output = &self.image.outputs[index];
        let (name, rank, is_loaded) =
            (output.name.name, output.rank, !output.name.is_zero_filled());
        let origin = description.map_or(Origin::NONE, |it| it.origin);
        let align = |address: u64, to: u64| {
            address
                .checked_next_multiple_of(to)
                .unwrap_or(MAX_ADDRESS)
                .min(MAX_ADDRESS)
        };
        let start = align(address.unwrap_or(align(next, output.alignment)), alignment);
        let load_address = match (load_address, load_region) {
            (Some(given), _) => given,
            (None, Some(region)) if is_loaded => align(self.memories[region].next, alignment),
            _ if address.is_none() && region == self.previous.0 => {
                start.wrapping_add(self.previous.2)
            }
            _ => start,
        };

        (self.dot, self.section_start, self.fill) = (start, Some(start), None);
        let (mut placed, patterns) = (0, self.image.patterns.len());
        for (item, &end) in description.map_or(&[][..], |it| &it.items).iter().zip(ends) {
            match item {
                Item::Statement(statement) => self.statement(statement),
                Item::Inputs(_) => self.inputs(index, std::mem::replace(&mut placed, end)..end),
                Item::Fill(pattern) => self.fill = Some(self.evaluate(pattern).bits as u32),
                Item::Data(size, value) => {
                    let bytes = self.evaluate(value).bits.to_le_bytes()[..*size].into();
                    let end = (self.dot + *size as u64).min(MAX_ADDRESS);
                    self.image
                        .patterns
                        .push((std::mem::replace(&mut self.dot, end)..end, bytes));
                }
            }
        }
        self.inputs(index, placed..self.image.outputs[index].inputs.len());
        let alignment = alignment.max(self.image.outputs[index].alignment);
        let (addresses, size) = (start..self.dot, self.dot - start);
        self.section_start = None;
        if !is_loaded {
            self.image.patterns.truncate(patterns);
        }
        if self.dot == MAX_ADDRESS {
            self.fail(
                origin,
                format!("`{name}` does not fit in the address space"),
            );
        }
        // Only the threads' copies of their zeros exist, so what follows may overlap them.
        if rank == Rank::ThreadZeros {
            self.dot = start;
        } else {
            self.occupy(region, start, size, name, origin);
            self.occupy(
                load_region.filter(|_| is_loaded),
                load_address,
                size,
                name,
                origin,
            );
        }
        self.previous = (region, load_region, load_address.wrapping_sub(start));
        let output = &mut self.image.outputs[index];
        (output.addresses, output.load_address) = (addresses.clone(), load_address);
        self.known.extents.insert(
            name,
            Extent {
                addresses,
                load_address,
                alignment,
            },
        );
    }

    fn inputs(&mut self, output: usize, inputs: Range<usize>) {
        // Where the script moves the counter, a distance may grow as code shrinks. So only within
        // one run of inputs can relaxation trust distances.
        let run = self.image.relaxed_run.as_ref();
        let region = match run.is_some_and(|run| *run == (output, inputs.clone())) {
            true => Region::Code,
            false => Region::Other,
        };
        for position in inputs {
            let id = self.image.outputs[output].inputs[position];
            let section = self.program.section(id);
            self.skip_to(
                self.dot
                    .checked_next_multiple_of(section.alignment.into())
                    .unwrap_or(u64::MAX),
            );
            self.image.placements[id.0][id.1] = Some(Placement {
                output,
                address: self.dot,
                region,
            });
            self.dot = self
                .dot
                .saturating_add(section.size.into())
                .min(MAX_ADDRESS);
        }
    }

    fn occupy(
        &mut self,
        region: Option<usize>,
        start: u64,
        size: u64,
        section: Name,
        origin: Origin,
    ) {
        let Some(region) = region else { return };
        let (memory, name) = (&mut self.memories[region], self.script.regions[region].name);
        memory.next = start.saturating_add(size);
        let excess = memory.next.saturating_sub(memory.addresses.end);
        if start < memory.addresses.start {
            self.fail(
                origin,
                format!("`{section}` starts at {start:#x}, before the region `{name}`"),
            );
        } else if excess > 0 {
            self.fail(
                origin,
                format!("`{section}` overflows the region `{name}` by {excess} bytes"),
            );
        }
    }
}
