//! What the parser remembers from one statement to the next: symbols, sections and the mode.

use callpipe_core::{Name, Origin};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::assembly::section::SectionKey;
use crate::{Attribute, Binding, Chunk, Label, Mode, Operation, SectionName, Symbol, Value};

/// A position within a stretch of plain data. The distance between two positions in the same
/// stretch is known before pass 1, which makes `length = . - message` a constant.
#[derive(Clone, Copy, Default)]
struct Position {
    stretch: usize,
    offset: i64,
}

/// The two labels that `1b` and `1f` can mean.
#[derive(Clone, Debug, Default)]
pub(crate) struct NumericLabel {
    previous: Option<Label>,
    /// With its first use, to blame if it is never defined.
    pub next: Option<(Label, Origin)>,
}

pub(crate) type NumericLabels = FxHashMap<u64, NumericLabel>;

/// A symbol that `.set` or `=` has defined.
#[derive(Clone, Debug)]
pub(crate) struct Variable {
    value: Value,
    /// The statement that gave it its first value.
    statement: usize,
}

pub(crate) type Variables = FxHashMap<Name, Variable>;

pub(super) struct Scope {
    pub chunk: Chunk,
    pub mode: Mode,
    pub saved_modes: Vec<Mode>,
    pub section: SectionName,
    pub previous_section: SectionName,
    pub saved_sections: Vec<(SectionName, SectionName)>,
    pub known_sections: FxHashMap<SectionKey, SectionName>,
    /// The names that `.local` has been given, for which `.comm` reserves room at once.
    pub declared_local: FxHashSet<Name>,
    /// The targets of `.weakref`.
    pub weak_references: Vec<Name>,
    /// How many expression nodes the chunk had before the expression being parsed.
    pub expression_start: usize,
    /// The view of the last `.loc`.
    pub view: i64,
    /// Its column, which the next keeps unless it has its own.
    pub column: u32,
    variables: Variables,
    has_assigned: bool,
    positions: FxHashMap<Symbol, Position>,
    /// The position after the first `measured` statements. It catches up only when it is needed.
    position: Position,
    measured: usize,
}

impl Scope {
    pub fn new(mut chunk: Chunk, default_mode: Mode) -> Scope {
        let section = chunk
            .last_section
            .unwrap_or_else(|| SectionName::standard(".text"));
        Scope {
            mode: chunk.last_mode.unwrap_or(default_mode),
            saved_modes: Vec::new(),
            section,
            previous_section: section,
            saved_sections: Vec::new(),
            known_sections: FxHashMap::default(),
            declared_local: FxHashSet::default(),
            weak_references: Vec::new(),
            expression_start: 0,
            view: 0,
            column: 0,
            variables: std::mem::take(&mut chunk.variables),
            has_assigned: false,
            positions: FxHashMap::default(),
            position: Position::default(),
            measured: chunk.statements.len(),
            chunk,
        }
    }

    /// Continues in a section, which keeps the attributes that it was first given.
    pub fn enter(&mut self, section: SectionName) {
        let section = *self.known_sections.entry(section.key()).or_insert(section);
        self.previous_section = std::mem::replace(&mut self.section, section);
        self.chunk.section(section);
    }

    pub fn define_label(&mut self, symbol: Symbol) {
        let size_of = |operation: &Operation| match *operation {
            Operation::Bytes(span) => Some(span.length.into()),
            Operation::Data { size, .. } => Some(size.into()),
            Operation::Fill { count, .. } => count.as_constant(),
            Operation::Instruction(_)
            | Operation::Section(_)
            | Operation::Align { .. }
            | Operation::Org { .. }
            | Operation::Relocated { .. }
            | Operation::Leb128 { .. } => None,
            _ => Some(0),
        };
        let statements = &self.chunk.statements;
        let mut sizes = statements[self.measured..]
            .iter()
            .rev()
            .map(|statement| size_of(&statement.operation));
        self.position = match sizes.try_fold(self.position.offset, |offset, size| {
            offset.checked_add(size?)
        }) {
            Some(offset) => Position {
                offset,
                ..self.position
            },
            None => Position {
                stretch: statements.len(),
                offset: 0,
            },
        };
        self.measured = statements.len();
        self.positions.insert(symbol, self.position);
        self.chunk.label(symbol);
    }

    /// The value of `.`.
    pub fn here(&mut self) -> Value {
        let label = self.chunk.new_label();
        self.define_label(label.into());
        label.into()
    }

    /// `to - from`, if no instruction or padding lies between them.
    pub fn known_distance(&self, to: Value, from: Value) -> Option<i64> {
        let (end, start) = (
            self.positions.get(&to.symbol?)?,
            self.positions.get(&from.symbol?)?,
        );
        let distance = end
            .offset
            .wrapping_sub(start.offset)
            .wrapping_add(to.addend)
            .wrapping_sub(from.addend);
        (end.stretch == start.stretch).then_some(distance)
    }

    pub fn define_numeric_label(&mut self, number: u64) {
        let label = self.next_numeric_label(number);
        let numeric = NumericLabel {
            previous: Some(label),
            next: None,
        };
        self.chunk.numeric_labels.insert(number, numeric);
        self.define_label(label.into());
    }

    pub fn numeric_label(&mut self, number: u64, is_forward: bool) -> Option<Label> {
        match is_forward {
            true => Some(self.next_numeric_label(number)),
            false => self.chunk.numeric_labels.get(&number)?.previous,
        }
    }

    fn next_numeric_label(&mut self, number: u64) -> Label {
        let chunk = &mut self.chunk;
        let known = chunk.numeric_labels.get(&number).and_then(|it| it.next);
        let next = known.unwrap_or_else(|| (chunk.new_label(), chunk.origin));
        chunk.numeric_labels.entry(number).or_default().next = Some(next);
        next.0
    }

    #[inline]
    pub fn value_of(&self, name: Name) -> Value {
        self.variables
            .get(&name)
            .map_or(name.into(), |variable| variable.value)
    }

    pub fn is_defined(&self, name: Name) -> bool {
        self.variables.contains_key(&name) || self.positions.contains_key(&name.into())
    }

    /// Gives a symbol a value. Later statements see the newest value; uses that came before any
    /// definition get the first, as in GNU as.
    pub fn assign(&mut self, name: Name, value: Value) {
        let statement = self.chunk.statements.len();
        let is_new = !self.variables.contains_key(&name);
        self.has_assigned = true;
        let mut current = value;
        if is_new || value.symbol.is_some() {
            let symbol = if is_new {
                Symbol::Named(name)
            } else {
                self.chunk.new_label().into()
            };
            self.chunk.push(Operation::Equate(symbol, value));
            if let Some(target) = value.symbol {
                current = Value::address(symbol, 0);
                if let Some(&Position { stretch, offset }) = self.positions.get(&target) {
                    self.positions.insert(
                        symbol,
                        Position {
                            stretch,
                            offset: offset.wrapping_add(value.addend),
                        },
                    );
                }
            }
        }
        self.variables
            .entry(name)
            .or_insert(Variable { value, statement })
            .value = current;
    }

    /// Makes weak each target of `.weakref` that the file neither defines nor uses by its own name.
    fn weaken_references(&mut self) {
        let statements = self
            .chunk
            .statements
            .iter()
            .filter(|statement| !matches!(statement.operation, Operation::Equate(..)));
        let operands = self
            .chunk
            .expressions
            .iter()
            .flat_map(|expression| [expression.left, expression.right]);
        let used: FxHashSet<_> = statements
            .filter_map(|statement| statement.operation.value())
            .chain(operands)
            .filter_map(|value| value.symbol)
            .collect();
        for target in std::mem::take(&mut self.weak_references) {
            if !self.is_defined(target) && !used.contains(&target.into()) {
                self.chunk.binding(target, Binding::Weak);
            }
        }
    }

    /// The finished chunk, in which other files see the last value of each variable.
    pub fn finish(mut self) -> Chunk {
        if self.has_assigned {
            self.export_variables();
        }
        self.chunk.variables = self.variables;
        self.chunk
    }

    fn export_variables(&mut self) {
        if !self.weak_references.is_empty() {
            self.weaken_references();
        }
        let statements = &mut self.chunk.statements;
        for index in 0..statements.len() {
            if let Operation::Declare(name, Attribute::Binding(Binding::Global | Binding::Weak)) =
                statements[index].operation
                && let Some(last) = self
                    .variables
                    .get(&name)
                    .filter(|last| last.value != name.into())
            {
                statements[last.statement].operation = Operation::Equate(name.into(), last.value);
            }
        }
    }
}
