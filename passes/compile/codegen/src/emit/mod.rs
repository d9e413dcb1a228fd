//! The `codegen` pass: machine IR to assembly.
//!
//! Blocks become labels, and a jump to the next block becomes nothing. Tables and constants
//! follow the function that uses them.

mod template;

use std::sync::Arc;

use callpipe_asm::{
    Assembly, Chunk, Label, SectionName, SymbolKind, Unwind, Value, end_inline, parse_inline,
};
use callpipe_core::{About, Context, FunctionTranslation, Name, Registration, Result, register};
use callpipe_ir::{Attribute, Position};
use cranelift_entity::EntityRef;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::data::{DataWriter, declare, enter_section, standard_section};
use crate::debug::{Dwarf, Lines, Locations, Unwinding};
use crate::{
    Backend, BackendService, Block, FRAMED, Frequencies, Function, Header, Immediate, Instruction,
    Kind, Module,
};

/// In position-independent code, a jump table holds distances from its start, of this size.
const DISTANCE_BYTES: u8 = 4;

struct Codegen;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
struct Options {
    /// Variables of up to this many bytes go in `.sdata` and `.sbss`, where the linker can reach
    /// them with one instruction, on a target that has a global pointer.
    small_data: u64,
    /// A jump to a block of up to this many instructions that returns or jumps indirectly is
    /// replaced by a copy of that block.
    copy_limit: usize,
    /// The table that says how to unwind the stack: `eh-frame`, `debug-frame` or `none`. Unset, it is
    /// `eh-frame` on x86-64. Debug information brings `debug-frame` if there is no other.
    unwind_table: Option<UnwindTable>,
    /// Gives each function a section of its own, as with `-ffunction-sections`.
    function_sections: bool,
    /// Gives each variable a section of its own, as with `-fdata-sections`.
    data_sections: bool,
    /// Aligns each function to at least this many bytes, as with `-falign-functions=`.
    function_align: u16,
    /// Aligns to this many bytes each hot block that a profile shows to be reached mostly by jumps.
    hot_align: u16,
    /// Aligns to this many bytes the top of each small innermost loop.
    loop_align: u16,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum UnwindTable {
    /// No table.
    None,
    /// `.debug_frame`, which only debuggers read.
    DebugFrame,
    /// `.eh_frame`, which is loaded with the program, as with `-funwind-tables`.
    EhFrame,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            small_data: 8,
            copy_limit: 8,
            unwind_table: None,
            function_sections: false,
            data_sections: false,
            function_align: 1,
            hot_align: 1,
            loop_align: 1,
        }
    }
}

impl Options {
    fn unwind_table(&self, header: &Header, backend: &dyn Backend) -> Option<UnwindTable> {
        match self.unwind_table {
            None if backend.code_model().has_unwind_tables => Some(UnwindTable::EhFrame),
            None | Some(UnwindTable::None) => {
                header.debug.as_ref().map(|_| UnwindTable::DebugFrame)
            }
            table => table,
        }
    }

    fn data_writer(&self, header: &Header, backend: &dyn Backend, cx: &Context) -> DataWriter {
        let is_of_use = backend.code_model().has_global_pointer;
        DataWriter {
            pointer_bytes: (cx.target().pointer_bits / 8) as u8,
            small_data: if is_of_use { self.small_data } else { 0 },
            position: header.position,
            has_own_sections: self.data_sections,
        }
    }
}

register!(Registration::translation::<Codegen>());

impl FunctionTranslation for Codegen {
    const ABOUT: About = About::new(
        "codegen",
        "Code emission: writes functions and data as assembly",
    )
    .requires(&[FRAMED]);
    type In = Module;
    type Out = Assembly;
    type Options = Options;

    fn header(header: &Arc<Header>, options: &Options, cx: &Context) -> Result<Chunk> {
        let mut chunk = Chunk::new(Name::new(&header.source));
        let backend = BackendService::of(cx.target())?;
        let dwarf = Dwarf::new(header, backend, cx);
        if let Some(dwarf) = dwarf {
            dwarf.number_files(&mut chunk, cx);
        }
        if options.unwind_table(header, backend) == Some(UnwindTable::DebugFrame) {
            chunk.unwind(Unwind::Sections {
                eh_frame: false,
                debug_frame: true,
            });
        }
        for (text, origin) in &header.assembly {
            chunk.origin = *origin;
            parse_inline(text.as_bytes(), &mut chunk, cx)?;
        }
        end_inline(&mut chunk)?;
        let writer = options.data_writer(header, backend, cx);
        for (&name, symbol) in &header.symbols {
            writer.symbol(name, symbol, &mut chunk);
        }
        if let Some(dwarf) = dwarf {
            dwarf.header(&mut chunk);
        }
        Ok(chunk)
    }

    fn function(
        function: Function,
        header: &Header,
        header_chunk: &Chunk,
        options: &Options,
        cx: &Context,
    ) -> Result<Chunk> {
        let mut chunk = Chunk::new(function.name);
        if function.blocks.is_empty() {
            return Ok(chunk);
        }
        let backend = BackendService::of(header.target_of(function.name, cx.target())?)?;
        let symbol = &header.symbols[&function.name];
        chunk.origin = function.origin;
        let standard = |usual| standard_section(usual, function.name, options.function_sections);
        if let Some(section) = &symbol.section {
            enter_section(SectionName::for_code(section), symbol, &mut chunk);
        } else if options.function_sections || symbol.is(Attribute::Retain) {
            enter_section(standard(".text"), symbol, &mut chunk);
        } else if function.profile.is_some_and(|profile| profile.calls == 0) {
            // Out of the way, so that the code that runs takes fewer pages.
            enter_section(SectionName::for_code(".text.unlikely"), symbol, &mut chunk);
        }
        let model = backend.code_model();
        let least = match function.favours_size {
            true => model.least_function_align,
            false => model.function_align,
        };
        let asked = u32::from(options.function_align).next_power_of_two();
        chunk.align(symbol.align.max(least).max(asked).into());
        declare(function.name, symbol, &mut chunk);
        chunk.kind(function.name, SymbolKind::Function);
        chunk.label(function.name);

        let mut emitter = Emitter::new(&function, chunk, options.copy_limit);
        let dwarf = Dwarf::new(header, backend, cx);
        let out = &mut emitter.chunk;
        emitter.lines =
            dwarf.map(|dwarf| Lines::new(dwarf, &function, header_chunk, cx.sources(), out));
        emitter.unwinding = (options.unwind_table(header, backend))
            .map(|_| Unwinding::new(&function, backend, out));
        emitter.code(options, backend, cx)?;
        end_inline(&mut emitter.chunk)?;
        emitter.chunk.origin = function.origin;
        if let Some(lines) = &mut emitter.lines {
            lines.end_code(&mut emitter.chunk);
        }
        if let Some(locations) = &mut emitter.locations {
            locations.move_to(0, &mut emitter.chunk);
        }
        if emitter.unwinding.is_some() {
            emitter.chunk.unwind(Unwind::End);
        }
        emitter.chunk.end_of(function.name);
        if !function.constants.is_empty() || !function.tables.is_empty() {
            emitter.chunk.section(standard(".rodata"));
            emitter.tables_and_constants(header.position, model.table_entry_bytes);
        }
        let writer = options.data_writer(header, backend, cx);
        for (name, symbol) in &function.new_symbols {
            writer.symbol(*name, symbol, &mut emitter.chunk);
        }
        if let Some((dwarf, lines)) = dwarf.zip(emitter.lines) {
            dwarf.function(&function, lines, emitter.locations, &mut emitter.chunk);
        }
        Ok(emitter.chunk)
    }
}

/// Collects the assembly of one function.
pub struct Emitter<'a> {
    /// Where statements go.
    pub chunk: Chunk,
    /// An upper bound on the function's instructions, for targets whose jumps have a limited reach.
    pub instruction_count: usize,
    function: &'a Function,
    copy_limit: usize,
    /// These describe the code to a debugger as it is emitted.
    lines: Option<Lines<'a>>,
    locations: Option<Locations<'a>>,
    unwinding: Option<Unwinding<'a>>,
}

impl<'a> Emitter<'a> {
    /// Labels are numbered blocks first, then constants, then tables.
    fn new(function: &'a Function, mut chunk: Chunk, copy_limit: usize) -> Self {
        chunk.new_labels(
            (function.blocks.len() + function.constants.len() + function.tables.len()) as u32,
        );
        let instruction_count = function
            .blocks
            .values()
            .map(|block| block.instructions.len() + 1 + copy_limit / 4)
            .sum();
        chunk.statements.reserve(instruction_count + 4);
        Self {
            chunk,
            instruction_count,
            function,
            copy_limit,
            lines: None,
            locations: function.variables.as_deref().map(Locations::new),
            unwinding: None,
        }
    }

    /// An immediate as the assembler takes it.
    pub fn value(&self, immediate: Immediate) -> Value {
        let first_constant = self.function.blocks.len() as u32;
        match immediate {
            Immediate::Number(number) => Value::constant(number),
            Immediate::Symbol(name, offset) => Value::address(name, offset),
            Immediate::Constant(index) => Label(first_constant + index).into(),
            Immediate::Table(index) => {
                Label(first_constant + self.function.constants.len() as u32 + index).into()
            }
            _ => unreachable!("`frame` has resolved every place in the frame"),
        }
    }

    fn code(&mut self, options: &Options, backend: &dyn Backend, cx: &Context) -> Result<()> {
        let function = self.function;
        let [hot_align, loop_align] = [options.hot_align, options.loop_align].map(u64::from);
        let mut loop_tops = match loop_align > 1 && !function.favours_size {
            true => loop_tops(function),
            false => Vec::new(),
        };
        let mut names = self.named_labels().into_iter().peekable();
        let is_named_by_a_jump = self.jump_targets();
        let is_aligning = hot_align > 1 && function.profile.is_some();
        let frequencies = is_aligning.then(|| function.frequencies());
        for (block, data) in &function.blocks {
            if let Some(frequencies) = &frequencies
                && is_hot_jump_target(function, frequencies, block)
            {
                self.chunk.align(hot_align.next_power_of_two());
            }
            if loop_tops.pop_if(|top| *top == block).is_some() {
                self.chunk.align(loop_align.next_power_of_two());
            }
            while let Some((_, name)) = names.next_if(|&(named, _)| named == block) {
                self.chunk.label(name);
            }
            if is_named_by_a_jump[block.index()] {
                self.chunk.label(label(block));
            }
            if let Some(unwinding) = &mut self.unwinding {
                unwinding.start_block(block, &mut self.chunk);
            }
            if let Some(lines) = &mut self.lines
                && is_named_by_a_jump[block.index()]
            {
                lines.note_jump_target();
            }
            let next = Block::new(block.index() + 1);
            for instruction in &data.instructions {
                self.reach(instruction);
                match instruction.kind {
                    Kind::Undefined | Kind::Arguments | Kind::Unreachable => {}
                    Kind::Assembly => self.inline_assembly(instruction, backend, cx)?,
                    Kind::Jump => self.go_to(data.successors[0].block, next, backend, cx),
                    Kind::Branch => {
                        let (taken, other) = (data.successors[0].block, data.successors[1].block);
                        let (when, taken, other) = if taken == next
                            || other != next
                                && data.successors[0].weight < data.successors[1].weight
                        {
                            (false, other, taken)
                        } else {
                            (true, taken, other)
                        };
                        self.announce();
                        backend.emit_branch(instruction, when, label(taken), self);
                        self.go_to(other, next, backend, cx);
                    }
                    _ => self.instruction(instruction, backend),
                }
            }
        }
        Ok(())
    }

    #[inline]
    fn reach(&mut self, instruction: &Instruction) {
        self.chunk.origin = instruction.origin;
        // An instruction that emits nothing would lend its notes to the next one's first byte.
        if let Some(locations) = &mut self.locations {
            let may_be_empty = matches!(
                instruction.kind,
                Kind::Undefined | Kind::Arguments | Kind::Unreachable | Kind::Assembly
            );
            locations.move_to(
                if may_be_empty { 0 } else { instruction.notes },
                &mut self.chunk,
            );
        }
    }

    /// Comes before each piece of code, which has the chunk's current origin.
    #[inline]
    fn announce(&mut self) {
        if let Some(lines) = &mut self.lines {
            lines.move_to(self.chunk.origin, &mut self.chunk);
        }
    }

    #[inline]
    fn instruction(&mut self, instruction: &Instruction, backend: &dyn Backend) {
        self.announce();
        backend.emit(instruction, self);
        if let Some(unwinding) = &mut self.unwinding {
            unwinding.follow(instruction, &mut self.chunk);
        }
    }

    fn go_to(&mut self, block: Block, next: Block, backend: &dyn Backend, cx: &Context) {
        let data = &self.function[block];
        let is_short_end = data.instructions.len() <= self.copy_limit
            && matches!(data.terminator().kind, Kind::Return | Kind::Indirect)
            && data
                .instructions
                .iter()
                .all(|instruction| !matches!(instruction.kind, Kind::Assembly | Kind::Call));
        if block != next && is_short_end {
            cx.changed(self.chunk.origin, "copied-blocks", || {
                "replaced this jump with a copy of the block that it led to".into()
            });
            for instruction in &data.instructions {
                self.reach(instruction);
                self.instruction(instruction, backend);
            }
        } else if block != next {
            self.announce();
            backend.emit_jump(label(block), self);
        }
    }

    /// Whether each block is reached other than by falling into it.
    fn jump_targets(&self) -> Vec<bool> {
        let mut is_target = vec![false; self.function.blocks.len()];
        for (block, data) in &self.function.blocks {
            let mut can_fall = data.terminator().kind != Kind::Indirect;
            for edge in &data.successors {
                let falls =
                    edge.block.index() == block.index() + 1 && std::mem::take(&mut can_fall);
                is_target[edge.block.index()] |= !falls;
            }
        }
        is_target
    }

    /// The block of each label whose address is taken, in layout order. One that no jump can reach
    /// still needs some address.
    fn named_labels(&self) -> Vec<(Block, Name)> {
        let function = self.function;
        let is_computed_goto = |last: &Instruction| {
            last.kind == Kind::Indirect && !matches!(last.immediate, Immediate::Table(_))
        };
        let dispatcher = function
            .blocks
            .values()
            .find(|block| !function.labels.is_empty() && is_computed_goto(block.terminator()));
        let reached = dispatcher
            .into_iter()
            .flat_map(|block| &block.successors)
            .map(|edge| edge.block);
        let mut named: Vec<_> = reached
            .chain(std::iter::repeat(function.entry()))
            .zip(function.labels.iter().copied())
            .collect();
        named.sort_by_key(|&(block, _)| block);
        named
    }

    fn tables_and_constants(&mut self, position: Position, address_bytes: u8) {
        let function = self.function;
        let entry_bytes = match position {
            Position::Absolute => address_bytes,
            _ => DISTANCE_BYTES,
        };
        self.chunk.align(if function.constants.is_empty() {
            entry_bytes.into()
        } else {
            function.constant_align.into()
        });
        for (index, &bits) in (0..).zip(&function.constants) {
            self.define(Immediate::Constant(index));
            self.chunk.data(8, bits as i64);
        }
        for block in function.blocks.values() {
            if let table @ Immediate::Table(index) = block.terminator().immediate {
                self.define(table);
                for &entry in &function.tables[index as usize] {
                    let mut target: Value = label(block.successors[entry as usize].block).into();
                    if position != Position::Absolute {
                        target = self.chunk.difference(target, self.value(table));
                    }
                    self.chunk.data(entry_bytes, target);
                }
            }
        }
    }

    fn define(&mut self, local: Immediate) {
        let label = self.value(local).symbol;
        self.chunk
            .label(label.expect("constants and tables have labels"));
    }
}

/// Whether `block` is hot, and the padding before it would seldom run.
fn is_hot_jump_target(function: &Function, frequencies: &Frequencies, block: Block) -> bool {
    let edges = frequencies.flow.predecessors(block).iter();
    let falling: f32 = edges
        .filter(|(from, _)| from.index() + 1 == block.index())
        .map(|&(from, edge)| frequencies.of_edge(from, edge as usize))
        .sum();
    block != function.entry() && frequencies.is_hot(block) && falling < frequencies.of(block) / 5.0
}

/// The targets of the short backward jumps that span no other such target, last first.
fn loop_tops(function: &Function) -> Vec<Block> {
    /// A loop of more blocks takes so many fetches that one more does not matter.
    const MOST_BLOCKS: usize = 8;
    let mut tops = Vec::<Block>::new();
    for (block, data) in &function.blocks {
        let targets = data.successors.iter().map(|edge| edge.block);
        let top = targets.filter(|&to| to <= block && block.index() - to.index() < MOST_BLOCKS);
        if let Some(top) = top.max()
            && tops.last().is_none_or(|&last| last < top)
        {
            tops.push(top);
        }
    }
    tops.reverse();
    tops
}

fn label(block: Block) -> Label {
    Label(block.as_u32())
}
