//! The first step of pass 1: from statements to real instructions.
//!
//! The result is cut into *fragments*: a stretch of items with known sizes, followed by at most one
//! whose size depends on where things end up. Items and labels have offsets within their fragment,
//! so the search for a layout moves only fragments and never looks at an instruction again.

use callpipe_core::{Error, Name, Origin, Result};

use super::{Content, Item, Part, Pass1Options};
use crate::{
    BranchForm, Chunk, Instruction, InstructionSet, Label, Mode, Operation, SectionName, Statement,
    Symbol, Value,
};

/// The item of unknown size that ends a fragment.
#[derive(Clone, Copy)]
pub(super) enum Tail {
    None,
    /// `forms` starts with the shortest. `target` is an index into the symbol table, or zero
    /// if the target has to be evaluated.
    Branch {
        forms: &'static [BranchForm],
        target: u32,
    },
    Align {
        bytes: u32,
        max_skip: u32,
    },
    Fill(Value),
    Org(Value),
    Leb128,
}

pub(super) struct Fragment {
    /// The index after its last item. If it has a tail, that is the last item.
    pub items_end: u32,
    /// Its offset in the section.
    pub start: u32,
    pub fixed_size: u32,
    pub tail_size: u32,
    pub tail: Tail,
}

/// Consecutive fragments that lie in one section.
pub(super) struct DraftRun {
    pub name: SectionName,
    pub section: usize,
    pub alignment: u32,
    pub fragments: std::ops::Range<usize>,
}

pub(super) struct LabelPlace {
    pub symbol: Symbol,
    /// The index in the symbol table, once there is one.
    pub index: u32,
    pub origin: Origin,
    pub run: u32,
    pub fragment: u32,
    pub offset: u32,
}

/// A chunk on its way through pass 1.
#[derive(Default)]
pub(super) struct Draft {
    pub part: Part,
    pub runs: Vec<DraftRun>,
    pub fragments: Vec<Fragment>,
    pub labels: Vec<LabelPlace>,
    pub label_count: u32,
    /// The statements about symbols.
    pub declarations: Vec<Statement>,
    /// The statements for debuggers' tables, each with a label at its place.
    pub marks: Vec<(Label, Statement)>,
    /// The names that items use.
    pub references: Vec<(Name, Origin)>,
    pub features: u32,
}

/// Receives the real instructions that a target makes of one statement.
pub struct Expansion<'a> {
    draft: Draft,
    options: &'a Pass1Options,
    mode: Mode,
    origin: Origin,
    /// The offset within the current fragment.
    offset: u32,
    run: DraftRun,
    has_relaxable_code: bool,
}

impl Expansion<'_> {
    /// The current mode, with relaxation off if the pass's options forbid it.
    #[inline]
    pub fn mode(&self) -> Mode {
        self.mode
    }

    /// Whether short encodings should be chosen where they exist.
    #[inline]
    pub fn may_compress(&self) -> bool {
        self.options.compress
    }

    /// The two values that [`Chunk::pair`] has joined.
    #[inline]
    pub fn halves(&self, value: Value) -> [Value; 2] {
        value.halves(&self.draft.part.expressions)
    }

    /// Appends a real instruction of that many bytes.
    #[inline]
    pub fn push(&mut self, instruction: Instruction, size: u8) {
        self.has_relaxable_code |= instruction.is_relaxable;
        self.push_item(Content::Instruction(instruction), size.into());
    }

    /// Appends a branch that takes the first of `forms` that reaches its target. The last is for
    /// targets that are too far for the others or not known.
    #[inline]
    pub fn push_branch(&mut self, branch: Instruction, forms: &'static [BranchForm]) {
        self.push_tail(
            Content::Instruction(branch),
            Tail::Branch { forms, target: 0 },
        );
    }

    /// A new label at the next instruction.
    pub fn here(&mut self) -> Label {
        let label = Label(self.draft.label_count);
        self.draft.label_count += 1;
        self.define(label.into());
        label
    }

    fn define(&mut self, symbol: Symbol) {
        let (run, fragment) = (
            self.draft.runs.len() as u32,
            self.draft.fragments.len() as u32,
        );
        self.draft.labels.push(LabelPlace {
            symbol,
            index: 0,
            origin: self.origin,
            run,
            fragment,
            offset: self.offset,
        });
    }

    #[inline]
    fn push_item(&mut self, content: Content, size: u32) {
        self.draft.part.items.push(Item {
            offset: self.offset,
            origin: self.origin,
            content,
        });
        // A size that saturates is past every limit, and is refused when sections are measured.
        self.offset = self.offset.saturating_add(size);
    }

    #[inline]
    fn push_tail(&mut self, content: Content, tail: Tail) {
        self.push_item(content, 0);
        self.end_fragment(tail);
    }

    #[inline]
    fn end_fragment(&mut self, tail: Tail) {
        let tail_size = match tail {
            Tail::Branch { forms, .. } => forms[0].size.into(),
            _ => 0,
        };
        let (items_end, fixed_size) = (
            self.draft.part.items.len() as u32,
            std::mem::take(&mut self.offset),
        );
        self.draft.fragments.push(Fragment {
            items_end,
            start: 0,
            fixed_size,
            tail_size,
            tail,
        });
    }

    /// Ends the current run, and starts one in `next`.
    fn end_run(&mut self, next: SectionName) {
        self.end_fragment(Tail::None);
        let end = self.draft.fragments.len();
        self.run.fragments.end = end;
        let next = DraftRun {
            name: next,
            section: 0,
            alignment: 1,
            fragments: end..end,
        };
        self.draft.runs.push(std::mem::replace(&mut self.run, next));
    }

    fn set_mode(&mut self, mode: Mode) {
        self.mode = Mode {
            relax: mode.relax && self.options.relax,
            position_independent: mode.position_independent || self.options.pic,
            ..mode
        };
        self.draft.features |= mode.features;
    }

    fn align(
        &mut self,
        bytes: u32,
        fill: Option<u8>,
        max_skip: Option<u32>,
        instruction_set: &dyn InstructionSet,
    ) {
        self.run.alignment = self.run.alignment.max(bytes);
        let max_skip = max_skip.unwrap_or(u32::MAX);
        // Asking for a no-op of one byte is asking for no-ops, of which longer ones run faster.
        let least = instruction_set.instruction_alignment(self.mode);
        let is_nop = |byte| {
            let mut nop = [0];
            instruction_set.fill_with_nops(&mut nop);
            nop == [byte]
        };
        if fill.is_some_and(|byte| least > 1 || !is_nop(byte)) || !self.run.name.is_code() {
            return self.push_tail(
                Content::Fill {
                    size: 0,
                    byte: fill.unwrap_or(0),
                },
                Tail::Align { bytes, max_skip },
            );
        }
        // If the linker may delete code before this point, only it can tell how much padding is
        // needed. The assembler leaves the most that could be (psABI, "Relocation for Alignment").
        let is_left_to_linker = bytes > least
            && (self.mode.relax || self.has_relaxable_code)
            && instruction_set.alignment_relocation().is_some();
        let tail = if is_left_to_linker {
            Tail::Align {
                bytes: least,
                max_skip: u32::MAX,
            }
        } else {
            Tail::Align { bytes, max_skip }
        };
        self.push_tail(
            Content::Nops {
                size: 0,
                is_relaxable: false,
            },
            tail,
        );
        if is_left_to_linker {
            self.has_relaxable_code = true;
            self.push_item(
                Content::Nops {
                    size: bytes - least,
                    is_relaxable: true,
                },
                bytes - least,
            );
        }
    }

    /// Notes the names in a value, so that those without a definition enter the symbol table.
    #[inline]
    fn note_references(&mut self, value: Value) {
        match value.symbol {
            Some(Symbol::Named(name)) => self.draft.references.push((name, self.origin)),
            Some(Symbol::Expression(index)) => self.note_expression(index),
            _ => {}
        }
    }

    fn note_expression(&mut self, index: u32) {
        let expression = self.draft.part.expressions[index as usize];
        self.note_references(expression.left);
        self.note_references(expression.right);
    }
}

pub(super) fn expand(
    chunk: Chunk,
    text: SectionName,
    instruction_set: &dyn InstructionSet,
    options: &Pass1Options,
) -> Result<Draft> {
    let count = chunk.statements.len();
    let part = Part {
        items: Vec::with_capacity(count + count / 4),
        bytes: chunk.bytes,
        expressions: chunk.expressions,
        ..Part::default()
    };
    let mode = instruction_set.default_mode();
    let mut out = Expansion {
        draft: Draft {
            part,
            // Compiled code has a branch, a label and a name in about every sixth statement.
            fragments: Vec::with_capacity(count / 5 + 2),
            labels: Vec::with_capacity(count / 5 + 2),
            references: Vec::with_capacity(count / 8 + 2),
            label_count: chunk.label_count,
            ..Draft::default()
        },
        options,
        mode,
        origin: Origin::NONE,
        offset: 0,
        run: DraftRun {
            name: text,
            section: 0,
            alignment: 1,
            fragments: 0..0,
        },
        has_relaxable_code: false,
    };
    out.set_mode(mode);
    let mut instruction_alignment = instruction_set.instruction_alignment(mode);
    for statement in &chunk.statements {
        out.origin = statement.origin;
        // Nearly every statement is an instruction, and most of those name nothing.
        if let Operation::Instruction(instruction) = &statement.operation {
            if !matches!(instruction.value.symbol, None | Some(Symbol::Local(_))) {
                out.note_references(instruction.value);
            }
            out.run.alignment = out.run.alignment.max(instruction_alignment);
            instruction_set
                .expand(instruction, &mut out)
                .map_err(|message| Error::at(statement.origin, message))?;
            continue;
        }
        if let Some(value) = statement.operation.value() {
            out.note_references(value);
        }
        match statement.operation {
            Operation::Label(symbol) => out.define(symbol),
            Operation::Section(section) if section == out.run.name => {}
            Operation::Section(section) => out.end_run(section),
            Operation::Align { log2: 31.., .. } => {
                return Err(Error::at(
                    statement.origin,
                    "an alignment is limited to 1 GiB",
                ));
            }
            Operation::Align {
                log2,
                fill,
                max_skip,
            } => out.align(1 << log2, fill, max_skip, instruction_set),
            Operation::Relocated { kind, value } => out.push_item(
                Content::Relocated { kind, value },
                instruction_set.relocation_size(kind) as u32,
            ),
            Operation::Bytes(span) => out.push_item(Content::Bytes(span), span.length),
            Operation::Data { size, value } => {
                out.push_item(Content::Data { size, value }, size.into())
            }
            Operation::Fill { count, byte } => {
                match count.as_constant().and_then(|count| count.try_into().ok()) {
                    Some(size) => out.push_item(Content::Fill { size, byte }, size),
                    None => out.push_tail(Content::Fill { size: 0, byte }, Tail::Fill(count)),
                }
            }
            Operation::Org { position, byte } => {
                out.push_tail(Content::Fill { size: 0, byte }, Tail::Org(position))
            }
            Operation::Leb128 { is_signed, value } => out.push_tail(
                Content::Leb128 {
                    size: 0,
                    is_signed,
                    value,
                },
                Tail::Leb128,
            ),
            Operation::Declare(..)
            | Operation::Size(..)
            | Operation::Equate(..)
            | Operation::Common { .. } => {
                out.draft.declarations.push(*statement);
            }
            Operation::File { .. } | Operation::Location(_) | Operation::Unwind(_) => {
                let label = out.here();
                out.draft.marks.push((label, *statement));
            }
            Operation::Mode(mode) => {
                out.set_mode(mode);
                instruction_alignment = instruction_set.instruction_alignment(mode);
            }
            Operation::Instruction(_) | Operation::Annotation(_) => {}
        }
    }
    out.end_run(text);
    Ok(out.draft)
}
