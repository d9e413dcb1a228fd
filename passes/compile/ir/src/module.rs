//! The `ir` artifact: symbols, their data, and functions.

use std::fmt;

use callpipe_core::{Artifact, Error, Json, Name, Origin, Printer, Result, Session, Target};
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::types::keywords;
use crate::{Footprint, Function, Platform, debug, text, verify};

/// One translation unit.
#[derive(Clone)]
pub struct Module {
    /// Everything but the bodies of functions.
    pub header: Header,
    /// The bodies, one for each symbol of [`Contents::Code`].
    pub functions: Vec<Function>,
}

/// The part of a [`Module`] that function passes see frozen.
#[derive(Clone, Default)]
pub struct Header {
    /// The name of the source file.
    pub source: String,
    /// Where in memory the code may end up.
    pub position: Position,
    /// What is known of each symbol, in the order of output.
    pub symbols: IndexMap<Name, Symbol, FxBuildHasher>,
    /// The `asm` declarations outside functions.
    pub assembly: Vec<(String, Origin)>,
    /// The description of the source, if a debugger is to be told.
    pub debug: Option<Box<debug::Unit>>,
    /// Counts the edits that no function's own counter shows. A module pass that changes a symbol
    /// adds one, so that a repeated group goes round again.
    pub revision: u64,
}

impl Header {
    /// `target`, with any processor that the function `name` asks for.
    pub fn target_of<'a>(&self, name: Name, target: &'a Target) -> Result<&'a Target> {
        let Some((symbol, march)) =
            (self.symbols.get(&name)).and_then(|it| Some((it, it.march.as_ref()?)))
        else {
            return Ok(target);
        };
        if target.service::<Platform>()?.extensions.is_none() {
            let message = format!(
                "on `{}`, a function cannot have its own `march`",
                target.name
            );
            return Err(Error::at(symbol.origin, message));
        }
        target.with_march(march)
    }
}

keywords! {
    /// What code may assume about where it is loaded. Each assumes less than the one before.
    #[derive(Default, PartialOrd, Ord, JsonSchema)]
    Position {
        /// At the address that the linker chooses.
        #[default]
        Absolute = "absolute",
        /// At the address that the linker chooses, which may be too high for an instruction to hold.
        Relative = "relative",
        /// At any address, as a part of the executable.
        Executable = "executable",
        /// At any address, perhaps in a shared library.
        Library = "library",
    }
}

impl Position {
    /// Whether the loader chooses the address, and so has pointers to adjust.
    pub fn is_movable(self) -> bool {
        self >= Position::Executable
    }

    pub(crate) fn is_absolute(&self) -> bool {
        *self == Position::Absolute
    }
}

keywords! {
    /// What a symbol names.
    SymbolKind {
        /// Code.
        Function = "function",
        /// Data that the program may write.
        Data = "data",
        /// Data that never changes.
        Constant = "constant",
        /// Data of which each thread has a copy. Use it only through `thread_address`.
        ThreadLocal = "thread_local",
    }
}

keywords! {
    /// Which other files can see a symbol, and which definition wins.
    Linkage {
        /// Only this file. A name that starts with `.L` stays out of the symbol table too.
        Internal = "internal",
        /// Every file.
        External = "external",
        /// Every file; another definition wins, and with none the address is 0.
        Weak = "weak",
        /// Zeroed data that the linker merges with others of the same name.
        Common = "common",
        /// A body that may be inlined but is never emitted: another file defines it (C17 6.7.4p7).
        InlineOnly = "inline_only",
    }
}

keywords! {
    /// Whether other shared objects can see a symbol.
    #[derive(Default, JsonSchema)]
    Visibility {
        /// They can, and can replace it.
        #[default]
        Default = "default",
        /// They cannot.
        Hidden = "hidden",
        /// They can, but cannot replace it.
        Protected = "protected",
    }
}

keywords! {
    /// A fact about a symbol.
    Attribute {
        /// Keep it even if nothing refers to it.
        Used = "used",
        /// It is declared `inline`.
        InlineHint = "inline",
        /// Inline it whatever the cost.
        AlwaysInline = "always_inline",
        /// Never inline it.
        NoInline = "noinline",
        /// It never returns.
        NoReturn = "noreturn",
        /// It can return twice, as `setjmp` does.
        ReturnsTwice = "returns_twice",
        /// It writes no memory that its caller can see, and it returns.
        Pure = "pure",
        /// As `pure`, and it reads none either.
        Const = "const",
        /// As `const`, except that it may set `errno`, as `sqrt` does.
        Math = "math",
        /// It is declared by the implementation, so its name means what the C standard says.
        Library = "library",
        /// It is rarely called.
        Cold = "cold",
        /// Its data is a string that may share storage with others.
        Mergeable = "mergeable",
        /// The loader may bind its name to another shared object's definition.
        Interposable = "interposable",
        /// The linker keeps it even if nothing refers to it.
        Retain = "retain",
        /// Its frame gets no canary, whatever the pipeline asks for.
        NoStackProtector = "no_stack_protector",
        /// Its loops must not become calls of the library, which may be what calls it.
        NoLoopIdioms = "no_loop_idioms",
        /// Its address never escapes, so each function that reaches it starts from its name.
        Private = "private",
    }
}

/// A set of [`Attribute`]s.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<Attribute>", into = "Vec<Attribute>")]
pub struct Attributes(u32);

impl Attributes {
    /// Whether `attribute` is in the set.
    pub fn contains(self, attribute: Attribute) -> bool {
        self.0 & 1 << attribute as u32 != 0
    }

    /// Adds `attribute`.
    pub fn insert(&mut self, attribute: Attribute) {
        self.0 |= 1 << attribute as u32;
    }

    /// Takes `attribute` out.
    pub fn remove(&mut self, attribute: Attribute) {
        self.0 &= !(1 << attribute as u32);
    }
}

impl From<Vec<Attribute>> for Attributes {
    fn from(list: Vec<Attribute>) -> Self {
        let mut set = Self::default();
        list.into_iter().for_each(|attribute| set.insert(attribute));
        set
    }
}

impl From<Attributes> for Vec<Attribute> {
    fn from(set: Attributes) -> Self {
        Attribute::ALL
            .iter()
            .copied()
            .filter(|&attribute| set.contains(attribute))
            .collect()
    }
}

/// What this module holds of a symbol.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Contents {
    /// Nothing: another file defines it.
    Declared,
    /// The [`Function`] of the same name.
    Code,
    /// These bytes.
    Data(Data),
    /// It is another name for this symbol of the same module.
    Alias(Name),
}

/// A function or object with a name.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Symbol {
    /// What it names.
    pub kind: SymbolKind,
    /// Who can see it.
    pub linkage: Linkage,
    /// Whether other shared objects can see it.
    #[serde(default)]
    pub visibility: Visibility,
    /// What else is known.
    #[serde(default)]
    pub attributes: Attributes,
    /// The alignment in bytes; for a function, 1 means the target's usual one.
    pub align: u32,
    /// The section that the source asks for.
    #[serde(default)]
    pub section: Option<String>,
    /// For a function, the processor that it is made for, if that is not the target's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub march: Option<String>,
    /// For a function that runs before `main`, its priority; 65535 if the source gives none.
    #[serde(default)]
    pub constructor: Option<u16>,
    /// For a function that runs at exit, its priority.
    #[serde(default)]
    pub destructor: Option<u16>,
    /// For a function, what it may do to memory, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub footprint: Option<Box<Footprint>>,
    /// What this module holds of it.
    pub contents: Contents,
    /// Where it is declared.
    #[serde(skip)]
    pub origin: Origin,
}

impl Symbol {
    /// A symbol with no attributes and an alignment of 1.
    pub fn new(kind: SymbolKind, linkage: Linkage, contents: Contents, origin: Origin) -> Self {
        Self {
            kind,
            linkage,
            visibility: Visibility::Default,
            attributes: Attributes::default(),
            align: 1,
            section: None,
            march: None,
            constructor: None,
            destructor: None,
            footprint: None,
            contents,
            origin,
        }
    }

    /// Whether it has `attribute`.
    pub fn is(&self, attribute: Attribute) -> bool {
        self.attributes.contains(attribute)
    }

    /// Whether something outside the module's code and data can use it.
    pub fn is_root(&self) -> bool {
        let is_exported = !matches!(self.linkage, Linkage::Internal | Linkage::InlineOnly)
            && self.contents != Contents::Declared;
        is_exported
            || self.is(Attribute::Used)
            || self.is(Attribute::Retain)
            || self.constructor.is_some()
            || self.destructor.is_some()
    }

    /// Its bytes, if the program will always find those there.
    pub fn constant_data(&self) -> Option<&Data> {
        let Contents::Data(data) = &self.contents else {
            return None;
        };
        (self.kind == SymbolKind::Constant && self.is_definitive()).then_some(data)
    }

    /// Whether the contents here are the ones that the program will use.
    pub fn is_definitive(&self) -> bool {
        !matches!(self.linkage, Linkage::Weak | Linkage::Common)
            && !matches!(self.contents, Contents::Declared)
            && !self.is(Attribute::Interposable)
    }

    /// Whether it is sure to be in the same executable or shared object as this module's code.
    pub fn binds_locally(&self, position: Position) -> bool {
        let is_defined = !matches!(self.contents, Contents::Declared)
            && !matches!(self.linkage, Linkage::InlineOnly | Linkage::Common);
        match self.linkage {
            Linkage::Internal => true,
            // It may be nowhere at all.
            Linkage::Weak if !is_defined => false,
            // The linker gives even a library's symbol an address in an executable that cannot move.
            _ if position == Position::Relative && self.kind != SymbolKind::ThreadLocal => true,
            // The loader looks in the executable first, so nothing replaces a definition there.
            _ => {
                self.visibility != Visibility::Default
                    || is_defined && position != Position::Library
            }
        }
    }
}

/// The first contents of an object: its items, end to end.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Data(pub Vec<Item>);

/// A piece of [`Data`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Item {
    /// Little-endian numbers. The width matters only to how they print.
    Numbers {
        /// The bytes in each number: 1, 2, 4 or 8.
        width: u8,
        /// All their bytes.
        bytes: Vec<u8>,
    },
    /// This many zero bytes.
    Zeros(u64),
    /// The address of a symbol plus an offset, as wide as a pointer.
    Address(Name, i64),
    /// The distance between two labels of one function.
    Difference {
        /// The bytes that it takes: 4 or 8.
        width: u8,
        /// The label whose address is added.
        plus: Name,
        /// The label whose address is subtracted.
        minus: Name,
    },
}

impl Item {
    /// The numbers of an [`Item::Numbers`], sign-extended.
    pub fn numbers(width: u8, bytes: &[u8]) -> impl Iterator<Item = i64> + '_ {
        bytes.chunks(width.into()).map(|bytes| {
            let sign = i64::from(bytes[bytes.len() - 1] as i8) >> 8;
            bytes
                .iter()
                .rev()
                .fold(sign, |number, &byte| number << 8 | i64::from(byte))
        })
    }

    /// The size in bytes, given that of a pointer.
    pub fn size(&self, pointer_bytes: u32) -> u64 {
        match self {
            Item::Numbers { bytes, .. } => bytes.len() as u64,
            Item::Zeros(count) => *count,
            Item::Address(..) => pointer_bytes.into(),
            Item::Difference { width, .. } => (*width).into(),
        }
    }
}

impl Data {
    /// Appends numbers of `width` bytes each, to the last item if that has the same width.
    pub fn push_numbers(&mut self, width: u8, new: &[u8]) {
        match self.0.last_mut() {
            Some(Item::Numbers { width: last, bytes }) if *last == width => {
                bytes.extend_from_slice(new)
            }
            _ if new.is_empty() => {}
            _ => self.0.push(Item::Numbers {
                width,
                bytes: new.to_vec(),
            }),
        }
    }

    /// Appends zero bytes.
    pub fn push_zeros(&mut self, count: u64) {
        match self.0.last_mut() {
            Some(Item::Zeros(last)) => *last += count,
            _ if count == 0 => {}
            _ => self.0.push(Item::Zeros(count)),
        }
    }

    /// The size in bytes, given that of a pointer.
    pub fn size(&self, pointer_bytes: u32) -> u64 {
        self.0.iter().fold(0, |size, item| {
            size.saturating_add(item.size(pointer_bytes))
        })
    }

    /// Whether every byte is zero.
    pub fn is_zero(&self) -> bool {
        self.0.iter().all(|item| match item {
            Item::Numbers { bytes, .. } => bytes.iter().all(|&byte| byte == 0),
            Item::Zeros(_) => true,
            Item::Address(..) | Item::Difference { .. } => false,
        })
    }

    /// The symbols that it refers to.
    pub fn references(&self) -> impl Iterator<Item = Name> + '_ {
        let of_item = |item: &Item| match *item {
            Item::Address(name, _) => [Some(name), None],
            Item::Difference { plus, minus, .. } => [Some(plus), Some(minus)],
            Item::Numbers { .. } | Item::Zeros(_) => [None, None],
        };
        self.0.iter().flat_map(of_item).flatten()
    }
}

impl Module {
    /// Drops each [`Footprint`], and the attribute `private`. A pass must do this if it renames
    /// symbols, or gives functions new memory to reach or new ways to reach it.
    pub fn forget_footprints(&mut self) {
        for symbol in self.header.symbols.values_mut() {
            symbol.footprint = None;
            symbol.attributes.remove(Attribute::Private);
        }
    }

    /// Drops the symbols that fail `keep`, with their bodies.
    pub fn retain_symbols(&mut self, mut keep: impl FnMut(Name) -> bool) {
        let before = self.header.symbols.len();
        self.header.symbols.retain(|&name, _| keep(name));
        self.header.revision += (before - self.header.symbols.len()) as u64;
        let gone = self.functions.extract_if(.., |function| {
            !self.header.symbols.contains_key(&function.name)
        });
        let their_edits: u64 = gone.map(|function| function.revision()).sum();
        self.header.revision += their_edits;
    }
}

impl Artifact for Module {
    const KIND: &'static str = "ir";
    const EXTENSION: &'static str = "ir";
    const VISIBLE_PROPERTIES: &'static [&'static str] = &[crate::SSA];

    fn print(&self, out: &mut Printer) -> fmt::Result {
        text::print(self, out)
    }

    fn to_json(&self, session: &Session) -> Json {
        text::to_json(self, session)
    }

    fn verify(&self, _: &Session) -> Result<()> {
        verify::module(self)
    }

    fn lacked_properties(&self) -> Vec<&'static str> {
        let is_ssa = !self.functions.iter().any(Function::has_variables);
        if is_ssa { Vec::new() } else { vec![crate::SSA] }
    }

    fn revision(&self) -> Option<u64> {
        Some(self.header.revision + self.functions.iter().map(Function::revision).sum::<u64>())
    }
}

impl callpipe_core::Module for Module {
    type Header = Header;
    type Function = Function;

    fn split(self) -> (Header, Vec<Function>) {
        (self.header, self.functions)
    }

    fn join(mut header: Header, mut functions: Vec<Function>) -> Self {
        header.symbols.extend(
            functions
                .iter_mut()
                .flat_map(|function| function.new_symbols.drain(..)),
        );
        Self { header, functions }
    }

    fn function_name(function: &Function) -> Option<Name> {
        Some(function.name)
    }

    fn function_revision(function: &Function) -> Option<u64> {
        Some(function.revision())
    }
}
