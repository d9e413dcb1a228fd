//! Structured assembly: what the code generator makes, and what assembly text is parsed into.
//!
//! A program is a header followed by one [`Chunk`] for each function. Chunks are independent: each
//! starts in `.text` with the target's default [`Mode`] and numbers its own labels, so they can be
//! built and assembled in parallel.

mod debug;
mod json;
pub(crate) mod print;
pub(crate) mod section;
mod statement;
mod value;

use std::fmt;

use callpipe_core::{Artifact, Json, Module, Name, Origin, Printer, Session};

use crate::{AssemblerService, Binding, SymbolKind, Visibility};
pub use debug::{FILLER_FILE, Location, Unwind};
pub use print::Spelled;
pub use section::SectionName;
pub use statement::{Attribute, Instruction, Mode, Operation, Span, Statement};
pub(crate) use value::Expression;
pub use value::{BinaryOperator, Label, Symbol, Value};

/// An assembly program, with its pseudo-instructions still in place.
#[derive(Clone, Debug)]
pub struct Assembly {
    /// What is not part of a function. Parsed text lies here as a whole.
    pub header: Chunk,
    /// The functions, in order.
    pub functions: Vec<Chunk>,
}

/// A list of statements with its own labels.
///
/// The methods append statements that come from [`Chunk::origin`]:
///
/// ```
/// use callpipe_asm::{Binding, Chunk, SectionName, SymbolKind};
/// use callpipe_core::Name;
/// let greeting = Name::new("greeting");
/// let mut chunk = Chunk::new(Name::new("hello.c"));
/// chunk.section(SectionName::standard(".rodata"));
/// chunk.binding(greeting, Binding::Global);
/// chunk.kind(greeting, SymbolKind::Object);
/// chunk.label(greeting);
/// chunk.bytes(b"hello\0");
/// chunk.size(greeting, 6);
/// assert_eq!(chunk.statements.len(), 6);
/// ```
#[derive(Clone, Debug)]
pub struct Chunk {
    /// The function's name; for the header, the source file's.
    pub name: Name,
    /// The statements.
    pub statements: Vec<Statement>,
    /// The origin that the next statement gets.
    pub origin: Origin,
    /// For a header, what goes after the last function, such as the end of a list that each
    /// function adds to.
    pub footer: Option<Box<Chunk>>,
    pub(crate) bytes: Vec<u8>,
    pub(crate) expressions: Vec<Expression>,
    pub(crate) label_count: u32,
    pub(crate) last_section: Option<SectionName>,
    pub(crate) last_mode: Option<Mode>,
    /// What `1b` and `1f` mean while more text may follow.
    pub(crate) numeric_labels: crate::parse::NumericLabels,
    /// Likewise, what `.set` has defined.
    pub(crate) variables: crate::parse::Variables,
}

impl Chunk {
    /// An empty chunk.
    pub fn new(name: Name) -> Chunk {
        Chunk {
            name,
            statements: Vec::new(),
            origin: Origin::NONE,
            footer: None,
            bytes: Vec::new(),
            expressions: Vec::new(),
            label_count: 0,
            last_section: None,
            last_mode: None,
            numeric_labels: Default::default(),
            variables: Default::default(),
        }
    }

    /// A label that is not defined yet.
    pub fn new_label(&mut self) -> Label {
        self.new_labels(1)
    }

    /// The first of `count` new labels with consecutive numbers, such as one for each block.
    pub fn new_labels(&mut self, count: u32) -> Label {
        self.label_count += count;
        Label(self.label_count - count)
    }

    /// The value of `left operator right`, which the assembler works out once it knows both.
    pub fn combine(&mut self, left: Value, operator: BinaryOperator, right: Value) -> Value {
        self.expression(left, Some(operator), right)
    }

    /// Two values as one, for an instruction with both a displacement and an immediate. Few have,
    /// so this keeps the room for a second value out of every statement.
    #[inline]
    pub fn pair(&mut self, first: Value, second: Value) -> Value {
        match second.as_constant() {
            Some(0) => first,
            _ => self.expression(first, None, second),
        }
    }

    fn expression(&mut self, left: Value, operator: Option<BinaryOperator>, right: Value) -> Value {
        self.expressions.push(Expression {
            operator,
            left,
            right,
        });
        Value::address(Symbol::Expression(self.expressions.len() as u32 - 1), 0)
    }

    /// The value of `left - right`.
    pub fn difference(&mut self, left: impl Into<Value>, right: impl Into<Value>) -> Value {
        self.combine(left.into(), BinaryOperator::Subtract, right.into())
    }

    /// The bytes that a statement of this chunk refers to.
    pub fn bytes_of(&self, span: Span) -> &[u8] {
        span.of(&self.bytes)
    }

    pub(crate) fn store(&mut self, bytes: &[u8]) -> Span {
        let start = self.bytes.len() as u32;
        self.bytes.extend_from_slice(bytes);
        Span {
            start,
            length: bytes.len() as u32,
        }
    }

    /// Appends any statement.
    #[inline]
    pub fn push(&mut self, operation: Operation) {
        match operation {
            Operation::Section(section) => self.last_section = Some(section),
            Operation::Mode(mode) => self.last_mode = Some(mode),
            _ => {}
        }
        self.statements.push(Statement {
            operation,
            origin: self.origin,
        });
    }

    /// Appends an instruction.
    #[inline]
    pub fn instruction(&mut self, instruction: Instruction) {
        self.push(Operation::Instruction(instruction));
    }

    /// Defines a name or a label as the current position.
    pub fn label(&mut self, symbol: impl Into<Symbol>) {
        self.push(Operation::Label(symbol.into()));
    }

    /// A new label at the current position: the `.` of assembly language.
    pub fn here(&mut self) -> Label {
        let label = self.new_label();
        self.label(label);
        label
    }

    /// Continues in a section, unless it is the one that was last named.
    pub fn section(&mut self, section: SectionName) {
        if self.last_section != Some(section) {
            self.push(Operation::Section(section));
        }
    }

    /// Pads to a multiple of `bytes`, which is a power of two.
    pub fn align(&mut self, bytes: u64) {
        if bytes > 1 {
            self.push(Operation::Align {
                log2: bytes.ilog2() as u8,
                fill: None,
                max_skip: None,
            });
        }
    }

    /// Appends bytes. They print as a string if they look like one.
    pub fn bytes(&mut self, bytes: &[u8]) {
        let span = self.store(bytes);
        self.push(Operation::Bytes(span));
    }

    /// Appends zeros.
    pub fn zeros(&mut self, count: u64) {
        let count = Value::constant(count.try_into().unwrap_or(i64::MAX));
        self.push(Operation::Fill { count, byte: 0 });
    }

    /// Appends a number, an address or a difference in 1, 2, 4 or 8 bytes.
    pub fn data(&mut self, size: u8, value: impl Into<Value>) {
        self.push(Operation::Data {
            size,
            value: value.into(),
        });
    }

    /// Says which files can see a symbol. Without this, a defined symbol is local.
    pub fn binding(&mut self, name: Name, binding: Binding) {
        self.push(Operation::Declare(name, Attribute::Binding(binding)));
    }

    /// Says whether other shared objects can see a symbol.
    pub fn visibility(&mut self, name: Name, visibility: Visibility) {
        self.push(Operation::Declare(name, Attribute::Visibility(visibility)));
    }

    /// Says what a symbol names. One in a thread-local section is thread-local regardless.
    pub fn kind(&mut self, name: Name, kind: SymbolKind) {
        self.push(Operation::Declare(name, Attribute::Kind(kind)));
    }

    /// States the size of a symbol in bytes.
    pub fn size(&mut self, name: Name, size: impl Into<Value>) {
        self.push(Operation::Size(name, size.into()));
    }

    /// States that a symbol reaches up to the current position: `.size name, . - name`.
    pub fn end_of(&mut self, name: Name) {
        let end = self.here();
        let size = self.difference(end, name);
        self.size(name, size);
    }

    /// Defines `name` as another name for a value.
    pub fn alias(&mut self, name: Name, value: impl Into<Value>) {
        self.push(Operation::Equate(name.into(), value.into()));
    }

    /// Defines a common symbol; `alignment` is in bytes.
    pub fn common(&mut self, name: Name, size: u32, alignment: u64) {
        self.push(Operation::Common {
            name,
            size,
            log2: alignment.max(1).ilog2() as u8,
        });
    }

    /// Gives a source file the number by which a [`Location`] names it.
    pub fn file(&mut self, number: u32, directory: &[u8], name: &[u8]) {
        let (directory, name) = (self.store(directory), self.store(name));
        self.push(Operation::File {
            number,
            directory,
            name,
        });
    }

    /// Appends a `.cfi_*` directive.
    pub fn unwind(&mut self, unwind: Unwind) {
        self.push(Operation::Unwind(unwind));
    }

    /// Appends a directive that only describes the file, such as `.ident`.
    pub fn annotation(&mut self, directive: &[u8]) {
        let span = self.store(directive);
        self.push(Operation::Annotation(span));
    }
}

impl Assembly {
    /// The header, the functions and any footer. A chunk's position here is the number in its labels.
    pub fn chunks(&self) -> impl Iterator<Item = &Chunk> {
        std::iter::once(&self.header)
            .chain(&self.functions)
            .chain(self.header.footer.as_deref())
    }
}

impl Artifact for Assembly {
    const KIND: &'static str = "assembly";
    const EXTENSION: &'static str = "s";

    fn print(&self, out: &mut Printer) -> fmt::Result {
        print::print(self, AssemblerService::of_artifact(out.target()), out)
    }

    fn to_json(&self, session: &Session) -> Json {
        json::to_json(self, AssemblerService::of_artifact(session.target()))
    }
}

impl Module for Assembly {
    type Header = Chunk;
    type Function = Chunk;

    fn split(self) -> (Chunk, Vec<Chunk>) {
        (self.header, self.functions)
    }

    fn join(header: Chunk, functions: Vec<Chunk>) -> Assembly {
        Assembly { header, functions }
    }

    fn function_name(function: &Chunk) -> Option<Name> {
        Some(function.name)
    }
}
