//! Parses all of a module but the bodies of its functions.

use std::ops::Range;

use callpipe_core::{Diagnostic, Error, Origin, Result, Target};
use callpipe_ir::{Attribute, Contents, Linkage, Symbol, SymbolKind, Visibility};

use super::attributes::{Facts, Groups, Passed};
use super::cursor::{Cursor, Text, unsupported};
use super::operand::Operand;
use super::scan::{Kind, Token};
use super::signature::Prototype;
use super::types::Type;
use crate::machine::Machine;

/// A function, a variable or an alias.
pub struct Global<'a> {
    pub name: Token<'a>,
    /// All but its contents.
    pub symbol: Symbol,
    /// Whether it stays out of the object's symbol table.
    pub is_private: bool,
    pub facts: Facts,
    pub definition: Definition<'a>,
}

pub enum Definition<'a> {
    Elsewhere,
    Data(Type, Operand<'a>),
    Alias(Token<'a>),
    Code(Code<'a>),
}

pub struct Code<'a> {
    pub prototype: Prototype,
    /// The name of each parameter, if it has one.
    pub parameters: Vec<Option<Token<'a>>>,
    /// The positions of the tokens between the braces.
    pub body: Range<usize>,
}

#[derive(Default)]
pub struct Outline<'a> {
    pub source: Option<String>,
    pub assembly: Vec<(String, Origin)>,
    pub groups: Groups<'a>,
    pub globals: Vec<Global<'a>>,
    /// The positions of the tokens of each of those.
    pub extents: Vec<Range<usize>>,
}

/// The words before a global's type.
#[derive(Default)]
struct Prefix<'a> {
    linkage: &'a str,
    visibility: Visibility,
    is_thread_local: bool,
    has_unnamed_address: bool,
}

impl<'a> Outline<'a> {
    pub fn parse(text: &'a Text<'a>, target: &Target, machine: Machine) -> Result<Self> {
        let mut outline = Self::default();
        for (position, pair) in text.tokens.windows(2).enumerate() {
            if pair[1].kind == Kind::Group && pair[0].is("attributes") {
                let facts = text.cursor(position + 2).group()?;
                outline.groups.insert(pair[1].text, facts);
            }
        }
        let (mut cursor, mut layout) = (text.cursor(0), None);
        loop {
            let (start, token) = (cursor, cursor.advance());
            match (token.kind, token.word()) {
                (Kind::End, _) => break,
                (Kind::Global, _) => outline.globals.push(cursor.variable(token)?),
                (_, word @ ("define" | "declare")) => {
                    let function = cursor.function(word == "define", &outline.groups)?;
                    outline.globals.push(function);
                }
                (_, "source_filename") => outline.source = Some(cursor.assigned_text()?),
                (_, "target") if cursor.eat("triple") => {
                    check_triple(&cursor.assigned_text()?, target, start.origin())?;
                }
                (_, "target") if cursor.eat("datalayout") => {
                    layout = Some((cursor.assigned_text()?, start.origin()));
                }
                (_, "module") if cursor.eat("asm") => {
                    let line = cursor.take(Kind::Text, "a text")?.string();
                    match outline.assembly.last_mut() {
                        Some((lines, _)) => lines.extend(["\n", &line]),
                        None => outline.assembly.push((line, start.origin())),
                    }
                }
                (_, "attributes") if cursor.advance().kind == Kind::Group => _ = cursor.group()?,
                (Kind::Local, _) if cursor.eat("=") && cursor.eat("type") => {
                    // Its layout is worked out when it is first used.
                    cursor.skip_enclosed("{", "}")?;
                    cursor.skip_enclosed("<", ">")?;
                    cursor.skip_line();
                }
                (Kind::MetadataLine, _) => check_abi(token, target, start.origin())?,
                (Kind::Comdat, _) if cursor.eat("=") && cursor.eat("comdat") => cursor.skip_line(),
                _ => return Err(start.unknown("a definition")),
            }
            (outline.extents).resize(outline.globals.len(), start.position..cursor.position);
        }
        // The triple comes later, and says better what is wrong with a file for another target.
        match layout {
            Some((layout, origin)) if layout != machine.data_layout() => Err(Diagnostic::error(
                origin,
                "this data layout is not the target's",
            )
            .help(format!("{} has \"{}\"", target.name, machine.data_layout()))
            .into()),
            _ => Ok(outline),
        }
    }
}

fn check_triple(triple: &str, target: &Target, origin: Origin) -> Result<()> {
    let mut parts = triple.split('-');
    let is_known = |part| ["unknown", "pc", "linux", "gnu", "musl", "none", "elf"].contains(&part);
    let is_for_target = parts.next().is_some_and(|it| it.starts_with(target.name));
    if is_for_target
        && (triple.ends_with("-linux") || triple.contains("-linux-") || parts.all(is_known))
    {
        return Ok(());
    }
    let name = target.name;
    let message = format!("this LLVM IR is for `{triple}`, but the target is {name} with Linux");
    let help = format!("choose its target with `--target`, or make it for `{name}-linux-gnu`");
    Err(Diagnostic::error(origin, message).help(help).into())
}

/// RISC-V has several calling conventions, and a flag of the module names the one that it follows.
fn check_abi(line: Token, target: &Target, origin: Origin) -> Result<()> {
    let line = str::from_utf8(line.text).unwrap_or_default();
    let stated = line.split_once("!\"target-abi\", !\"");
    match stated.and_then(|(_, rest)| rest.split_once('"')) {
        Some((abi, _)) if target.family == "riscv" && abi != target.abi => Err(Error::at(
            origin,
            format!(
                "this LLVM IR is for the ABI `{abi}`, but the target has `{}`",
                target.abi
            ),
        )),
        _ => Ok(()),
    }
}

impl Prefix<'_> {
    fn symbol(&self, kind: SymbolKind, is_defined: bool, origin: Origin) -> Symbol {
        let linkage = match self.linkage {
            "private" | "internal" => Linkage::Internal,
            // Each file that uses such a function has it, all are alike, and nothing compares their
            // addresses. So this file can keep its own, and inline it or drop it.
            "linkonce_odr" if kind == SymbolKind::Function && self.has_unnamed_address => {
                Linkage::Internal
            }
            "weak" | "weak_odr" | "linkonce" | "linkonce_odr" | "extern_weak" => Linkage::Weak,
            "common" => Linkage::Common,
            "available_externally" if kind == SymbolKind::Function && is_defined => {
                Linkage::InlineOnly
            }
            _ => Linkage::External,
        };
        let mut symbol = Symbol::new(kind, linkage, Contents::Declared, origin);
        if linkage != Linkage::Internal {
            symbol.visibility = self.visibility;
        }
        symbol
    }
}

impl<'a> Cursor<'a> {
    fn skip_line(&mut self) {
        while !self.peek().starts_line {
            self.advance();
        }
    }

    fn assigned_text(&mut self) -> Result<String> {
        self.expect("=")?;
        Ok(self.take(Kind::Text, "a text")?.string())
    }

    fn group(&mut self) -> Result<Facts> {
        let mut facts = Facts::default();
        self.expect("=")?;
        self.expect("{")?;
        while !self.eat("}") {
            self.fact(&mut facts, &Groups::default())?;
        }
        Ok(facts)
    }

    fn prefix(&mut self) -> Result<Prefix<'a>> {
        let mut prefix = Prefix::default();
        loop {
            let start = *self;
            match self.advance().word() {
                word @ ("private"
                | "internal"
                | "available_externally"
                | "linkonce"
                | "weak"
                | "common"
                | "appending"
                | "extern_weak"
                | "linkonce_odr"
                | "weak_odr"
                | "external") => prefix.linkage = word,
                "dso_local" | "dso_preemptable" | "default" => {}
                "hidden" => prefix.visibility = Visibility::Hidden,
                "protected" => prefix.visibility = Visibility::Protected,
                "unnamed_addr" | "local_unnamed_addr" => prefix.has_unnamed_address = true,
                "thread_local" => {
                    prefix.is_thread_local = true;
                    self.skip_enclosed("(", ")")?;
                }
                _ => {
                    *self = start;
                    return Ok(prefix);
                }
            }
        }
    }

    /// Takes one of the clauses that both functions and variables end with, if one is next.
    fn placement(&mut self, symbol: &mut Symbol) -> Result<bool> {
        if self.eat("align") {
            symbol.align = self.alignment()?;
        } else if self.eat("section") {
            symbol.section = Some(self.take(Kind::Text, "a name")?.string());
        } else if self.eat("comdat") {
            self.skip_enclosed("(", ")")?;
            if symbol.linkage == Linkage::External {
                symbol.linkage = Linkage::Weak;
            }
        } else if self.peek().kind == Kind::Metadata {
            self.advance();
            self.metadata()?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    /// `@name = PREFIX (global | constant) TYPE [VALUE], …` or `@name = PREFIX alias TYPE, ptr @other`
    fn variable(&mut self, name: Token<'a>) -> Result<Global<'a>> {
        self.expect("=")?;
        let prefix = self.prefix()?;
        let (start, word) = (*self, self.advance().word());
        let kind = match word {
            "global" | "constant" | "alias" if prefix.is_thread_local => SymbolKind::ThreadLocal,
            "global" | "alias" => SymbolKind::Data,
            "constant" => SymbolKind::Constant,
            _ => return Err(start.unknown("a kind of global")),
        };
        let ty = self.ty()?;
        let mut symbol = prefix.symbol(kind, true, self.text.origin(name));
        let definition = match prefix.linkage {
            _ if word == "alias" => {
                self.skip_enclosed("(", ")")?;
                self.expect(",")?;
                if !self.eat("ptr") || self.peek().kind != Kind::Global {
                    return Err(unsupported(self.origin(), "an alias of an expression"));
                }
                Definition::Alias(self.advance())
            }
            "external" | "extern_weak" => Definition::Elsewhere,
            "available_externally" => self.operand(&ty).map(|_| Definition::Elsewhere)?,
            _ => Definition::Data(ty.clone(), self.operand(&ty)?),
        };
        if let Definition::Data(..) = definition {
            symbol.align = ty.align();
        }
        while self.eat(",") {
            if !self.placement(&mut symbol)? {
                return Err(self.unknown("a property of a variable"));
            }
        }
        if self.peek().kind == Kind::Group {
            self.advance();
        }
        Ok(Global {
            name,
            symbol,
            is_private: prefix.linkage == "private",
            facts: Facts::default(),
            definition,
        })
    }

    /// `(define | declare) PREFIX RESULT @name(PARAMETERS) … [{ BODY }]`
    fn function(&mut self, is_defined: bool, groups: &Groups) -> Result<Global<'a>> {
        while self.peek().kind == Kind::Metadata {
            self.advance();
            self.metadata()?;
        }
        let mut prefix = self.prefix()?;
        let (convention, has_own_convention) = (*self, self.convention());
        let (marks, ty) = (self.marks()?, self.ty()?);
        let name = self.take(Kind::Global, "the name of a function")?;
        let (mut passed, mut parameters, mut is_variadic) = (Vec::new(), Vec::new(), false);
        self.expect("(")?;
        self.list(")", |this| {
            is_variadic |= this.eat("...");
            if !is_variadic {
                let (ty, marks) = (this.ty()?, this.marks()?);
                passed.push(Passed { ty, marks });
                parameters.push((this.peek().kind == Kind::Local).then(|| this.advance()));
            }
            Ok(())
        })?;
        prefix.has_unnamed_address = self.eat("unnamed_addr") || self.eat("local_unnamed_addr");

        let mut symbol = prefix.symbol(SymbolKind::Function, is_defined, self.text.origin(name));
        let is_internal = matches!(prefix.linkage, "private" | "internal");
        if has_own_convention && !is_internal {
            let what = format!(
                "`{}` on a function that is not internal",
                convention.peek().word()
            );
            return Err(unsupported(convention.origin(), what));
        }
        let mut facts = Facts::default();
        while !(self.peek().is("{") || self.peek().starts_line && !is_defined) {
            match self.peek().word() {
                word @ ("gc" | "prefix" | "prologue" | "addrspace") => {
                    return Err(unsupported(self.origin(), format_args!("`{word}`")));
                }
                // It is called only while an exception is thrown.
                "personality" => {
                    self.advance();
                    self.typed_operand()?;
                }
                _ if self.placement(&mut symbol)? => {}
                _ => self.fact(&mut facts, groups)?,
            }
        }
        symbol.attributes = facts.attributes;
        // Ours promise more than LLVM's, and `infer-purity` finds them for what has a body.
        let is_plain = |it: &Passed| it.ty.scalar().is_some() && it.marks.copied.is_none();
        if is_defined || !facts.will_return || ty.scalar().is_none() || !passed.iter().all(is_plain)
        {
            symbol.attributes.remove(Attribute::Pure);
            symbol.attributes.remove(Attribute::Const);
        }
        let mut definition = Definition::Elsewhere;
        if is_defined {
            let start = self.position + 1;
            self.skip_enclosed("{", "}")?;
            definition = Definition::Code(Code {
                prototype: Prototype {
                    fixed: is_variadic.then_some(passed.len()),
                    result: Passed { ty, marks },
                    parameters: passed,
                    is_internal,
                },
                parameters,
                body: start..self.position - 1,
            });
        }
        Ok(Global {
            name,
            symbol,
            is_private: false,
            facts,
            definition,
        })
    }
}
