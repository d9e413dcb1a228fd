//! `asm-pass2`: turns each item into its bytes.
//!
//! Pass 1 has fixed every size, so each run of items has its own slice of its section, and the runs
//! are encoded in parallel. Where a value is not known, its bits are left zero and a *relocation*
//! tells the linker how to fill them in.

use callpipe_core::{
    About, Context, Diagnostic, Error, NoOptions, Origin, Pass, Registration, Result, register,
};
use rayon::prelude::*;

use crate::layout::{CHUNKS_PER_TASK, Content, Folding, Item, Part, Run, SymbolTable, Term};
use crate::object::{Definition, Relocation, Section, SymbolKind};
use crate::{AssemblerService, Binding, InstructionSet, Layout, Object, Value};

const MAX_ERRORS: usize = 20;

/// What a value has turned out to be.
#[derive(Clone, Copy, Debug)]
pub enum Resolved {
    /// A number.
    Constant(i64),
    /// An address, which only the linker knows.
    Address {
        /// The index in the object's symbol table.
        symbol: u32,
        /// What is added to it.
        addend: i64,
        /// How far it is from the instruction, if it lies in the same section.
        distance: Option<i64>,
    },
}

/// The place where one instruction is being encoded.
pub struct Site<'a> {
    symbols: &'a SymbolTable,
    part: &'a Part,
    run: &'a Run,
    offset: u32,
    /// The run's slice of the section; empty if the section is all zeros.
    bytes: &'a mut [u8],
    relocations: Vec<Relocation>,
    origins: Vec<(u32, Origin)>,
    errors: Vec<Diagnostic>,
}

impl Site<'_> {
    /// Works out a value as far as the assembler can.
    #[inline]
    pub fn resolve(&self, value: Value) -> Result<Resolved, String> {
        let term = self.symbols.evaluate(value, self.part, Folding::Safe)?;
        match term {
            Term { plus: 0, minus: 0, addend } => Ok(Resolved::Constant(addend)),
            Term { plus: symbol, minus: 0, addend } => {
                let place = self.symbols.offset_within(term, self.run.section);
                Ok(Resolved::Address { symbol, addend, distance: place.map(|place| place.wrapping_sub(self.offset.into())) })
            }
            _ => Err("only the linker can work out this difference, and it cannot put one in an instruction".into()),
        }
    }

    /// The two values that [`Chunk::pair`](crate::Chunk::pair) has joined.
    #[inline]
    pub fn halves(&self, value: Value) -> [Value; 2] {
        value.halves(&self.part.expressions)
    }

    /// Whether only this file can see a symbol, so that no other can take its place.
    #[inline]
    pub fn is_local(&self, symbol: u32) -> bool {
        self.symbols.entries[symbol as usize].binding == Binding::Local
    }

    /// Whether the linker may delete bytes of this section, and so change distances within it.
    #[inline]
    pub fn may_shrink(&self) -> bool {
        !self.symbols.shrink_points[self.run.section].is_empty()
    }

    /// Leaves a relocation at the instruction. Symbol zero stands for the address zero.
    #[inline]
    pub fn relocate(&mut self, kind: u32, symbol: u32, addend: i64) {
        self.relocate_field(0, kind, symbol, addend);
    }

    /// Leaves a relocation that many bytes into the instruction.
    #[inline]
    pub fn relocate_field(&mut self, field: u8, kind: u32, symbol: u32, addend: i64) {
        self.relocations.push(Relocation {
            offset: self.offset + u32::from(field),
            kind,
            symbol,
            addend,
        });
    }

    /// The instruction's bytes.
    #[inline]
    pub fn bytes(&mut self, size: usize) -> &mut [u8] {
        &mut self.bytes[(self.offset - self.run.offsets.start) as usize..][..size]
    }

    fn encode(&mut self, item: &Item, instruction_set: &dyn InstructionSet) -> Result<(), String> {
        match item.content {
            Content::Instruction(ref instruction) => instruction_set.encode(instruction, self)?,
            Content::Bytes(span) => {
                let bytes = span.of(&self.part.bytes);
                self.bytes(bytes.len()).copy_from_slice(bytes);
            }
            Content::Data { size, value } => {
                let term = self.symbols.evaluate(value, self.part, Folding::Safe)?;
                self.data(size, term, instruction_set)?;
            }
            Content::Term {
                size,
                term,
                is_relative: false,
            } => self.data(size, term, instruction_set)?,
            Content::Term { size, term, .. } => {
                match instruction_set.data_relocations(size).relative {
                    Some(kind) if term.minus == 0 => self.relocate(kind, term.plus, term.addend),
                    _ => return Err("expected an address".into()),
                }
            }
            Content::Leb128 {
                size,
                is_signed,
                value,
            } => {
                let number = self
                    .symbols
                    .evaluate(value, self.part, Folding::Everywhere)?
                    .addend;
                let term = self.symbols.evaluate(value, self.part, Folding::Safe)?;
                if is_signed && term.as_constant().is_none() {
                    return Err("the linker may change this distance, and cannot correct a signed LEB128 number".into());
                }
                self.known_part(0, term, instruction_set)?;
                let number = if is_signed {
                    i128::from(number)
                } else {
                    i128::from(number as u64)
                };
                for (index, byte) in (0..).zip(self.bytes(size.into())) {
                    *byte = (number >> (7 * index)) as u8 & 0x7f
                        | if index + 1 < size { 0x80 } else { 0 };
                }
            }
            Content::Relocated { kind, value } => match self.resolve(value)? {
                Resolved::Address { symbol, addend, .. } => self.relocate(kind, symbol, addend),
                Resolved::Constant(_) => return Err("expected a symbol".into()),
            },
            Content::Fill { byte: 0, .. } => {}
            Content::Fill { size, byte } => self.bytes(size as usize).fill(byte),
            Content::Nops { size, is_relaxable } => {
                instruction_set.fill_with_nops(self.bytes(size as usize));
                if let Some(kind) = instruction_set
                    .alignment_relocation()
                    .filter(|_| is_relaxable)
                {
                    self.relocate(kind, 0, size.into());
                }
            }
        }
        Ok(())
    }

    fn data(
        &mut self,
        size: u8,
        term: Term,
        instruction_set: &dyn InstructionSet,
    ) -> Result<(), String> {
        let number = self.known_part(size, term, instruction_set)?;
        // Either a signed or an unsigned reading may fit.
        if size < 8 && !(-1 << (8 * size - 1)..1 << (8 * size)).contains(&number) {
            return Err(format!("{number} does not fit in {} bits", 8 * size));
        }
        self.bytes(size.into())
            .copy_from_slice(&number.to_le_bytes()[..size.into()]);
        Ok(())
    }

    /// The number to store for a term: the term itself, or zero and relocations.
    fn known_part(
        &mut self,
        size: u8,
        Term {
            plus,
            minus,
            addend,
        }: Term,
        instruction_set: &dyn InstructionSet,
    ) -> Result<i64, String> {
        let kinds = instruction_set.data_relocations(size);
        match (kinds.absolute, kinds.difference) {
            _ if plus == 0 && minus == 0 => return Ok(addend),
            (Some(kind), _) if minus == 0 => self.relocate(kind, plus, addend),
            (_, Some((add, subtract))) if minus != 0 => {
                self.relocate(add, plus, addend);
                self.relocate(subtract, minus, 0);
            }
            // A distance from elsewhere in this section is one from here, plus a number.
            _ if minus != 0 => {
                let from = self
                    .symbols
                    .offset_within(Term::of(minus), self.run.section);
                let (kind, from) = kinds.relative.zip(from).ok_or(
                    "the linker can subtract only an address in the section that holds the difference",
                )?;
                self.relocate(
                    kind,
                    plus,
                    addend.wrapping_add(i64::from(self.offset) - from),
                );
            }
            _ => return Err(format!("an address does not fit in {} bits", 8 * size)),
        }
        Ok(0)
    }

    fn is_zero(&self, item: &Item) -> bool {
        match item.content {
            Content::Fill { size, byte } => size == 0 || byte == 0,
            Content::Bytes(span) => span.of(&self.part.bytes).iter().all(|&byte| byte == 0),
            Content::Data { value, .. } => value.as_constant() == Some(0),
            Content::Relocated { .. }
            | Content::Term { .. }
            | Content::Instruction(_)
            | Content::Leb128 { .. }
            | Content::Nops { .. } => false,
        }
    }

    fn encode_run(&mut self, is_zero_filled: bool, instruction_set: &dyn InstructionSet) {
        let mut last_origin = None;
        self.origins.reserve(self.run.items.len());
        for item in &self.part.items[self.run.items.clone()] {
            self.offset = item.offset;
            if last_origin.replace(item.origin) != Some(item.origin) {
                self.origins.push((item.offset, item.origin));
            }
            let result = match is_zero_filled {
                false => self.encode(item, instruction_set),
                true if self.is_zero(item) => Ok(()),
                true => Err("this section can hold only zeros".into()),
            };
            if let Err(message) = result
                && self.errors.len() < MAX_ERRORS
            {
                self.errors.push(Diagnostic::error(item.origin, message));
            }
        }
    }
}

/// The pass `asm-pass2`.
pub struct Pass2;

register!(Registration::pass::<Pass2>());

impl Pass for Pass2 {
    const ABOUT: About = About::new(
        "asm-pass2",
        "Encodes instructions and data, leaving a relocation for each address that only the linker knows.",
    );
    type In = Layout;
    type Out = Object;
    type Options = NoOptions;

    fn run(layout: Layout, _: &NoOptions, cx: &Context) -> Result<Object> {
        let instruction_set = AssemblerService::of(cx.target())?;
        let Layout {
            name,
            sections: layouts,
            symbols,
            parts,
            features,
        } = layout;
        let mut sections: Vec<_> = layouts
            .iter()
            .map(|section| Section::zeroed(section.name, section.size, section.alignment))
            .collect();

        let mut unclaimed: Vec<_> = sections
            .iter_mut()
            .map(|section| &mut section.bytes[..])
            .collect();
        let mut sites = Vec::new();
        for part in &parts {
            for run in part.runs.iter().filter(|run| !run.items.is_empty()) {
                let bytes = unclaimed[run.section]
                    .split_off_mut(..run.offsets.len())
                    .unwrap_or_default();
                let (relocations, origins, errors) = Default::default();
                sites.push(Site {
                    symbols: &symbols,
                    part,
                    run,
                    offset: 0,
                    bytes,
                    relocations,
                    origins,
                    errors,
                });
            }
        }
        sites
            .par_iter_mut()
            .with_min_len(CHUNKS_PER_TASK)
            .for_each(|site| {
                site.encode_run(
                    layouts[site.run.section].name.is_zero_filled(),
                    instruction_set,
                );
            });

        let mut errors = sites
            .iter_mut()
            .flat_map(|site| site.errors.drain(..))
            .take(MAX_ERRORS)
            .peekable();
        if errors.peek().is_some() {
            errors.for_each(|error| cx.report(error));
            return Err(Error::reported());
        }
        drop(errors);
        let results: Vec<_> = sites
            .into_iter()
            .map(|site| (site.run.section, site.relocations, site.origins))
            .collect();
        for (section, relocations, origins) in results {
            append(&mut sections[section].relocations, relocations);
            append(&mut sections[section].origins, origins);
        }
        // Linkers check that a reference and its definition agree on being thread-local.
        let mut symbols = symbols.entries;
        for relocation in sections
            .iter()
            .flat_map(|section| &section.relocations)
            .filter(|relocation| relocation.symbol != 0)
        {
            let symbol = &mut symbols[relocation.symbol as usize];
            if symbol.definition == Definition::Undefined
                && instruction_set.is_thread_local(relocation.kind)
            {
                symbol.kind = SymbolKind::ThreadLocal;
            }
        }
        let is_new = |new: &Section| sections.iter().all(|own| own.name.name != new.name.name);
        let attributes = instruction_set.attributes(features).filter(is_new);
        sections.extend(attributes);
        Ok(Object {
            name,
            machine: instruction_set.machine(features),
            sections,
            symbols,
        })
    }
}

/// Appends without copying when there is only one piece, as for a parsed file.
fn append<T>(all: &mut Vec<T>, mut more: Vec<T>) {
    if all.is_empty() {
        *all = more
    } else {
        all.append(&mut more)
    }
}
