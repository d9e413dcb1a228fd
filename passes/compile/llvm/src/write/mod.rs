//! From our IR to LLVM's text.
//!
//! Each function is first rewritten into the part of our IR that LLVM has too. Then each instruction
//! becomes one or a few of LLVM's.

mod assembly;
mod call;
mod convention;
mod function;
mod instruction;
mod pointers;
mod prepare;
mod spelling;
mod variadic;

use std::collections::BTreeSet;

use callpipe_core::{Name, Origin, Result, Target};
use callpipe_ir::{
    Attribute, Block, Constant, Contents, Data, Exit, Function, Header, Item, Linkage, Module,
    Parameter, Signature, Symbol, SymbolKind, Visibility,
};
use callpipe_riscv::isa::Extension;
use callpipe_x86::features::Feature;
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use self::convention::Lowered;
use self::spelling::{global, quoted};
use crate::machine::Machine;

/// What the writing of any function or variable may look up.
struct Unit<'a> {
    machine: Machine,
    header: &'a Header,
    /// For each label whose address is taken, its function and the name of its block.
    labels: FxHashMap<Name, (Name, String)>,
    /// That of each function's body, or else of its first call.
    signatures: FxHashMap<Name, &'a Signature>,
}

/// The text of `module` as LLVM IR for `target`.
pub fn write(module: &Module, target: &Target) -> Result<String> {
    let (machine, header) = (Machine::of(target)?, &module.header);
    let functions: Vec<_> = (module.functions.par_iter())
        .map(|function| prepare::prepare(function, machine))
        .collect();
    let unit = Unit {
        machine,
        header,
        labels: functions.iter().flat_map(labels).collect(),
        signatures: signatures(&functions),
    };
    let mut lines = vec![
        format!("source_filename = {}", quoted(header.source.as_bytes())),
        format!("target datalayout = \"{}\"", machine.data_layout()),
        format!("target triple = \"{}\"", machine.triple()),
        String::new(),
    ];
    for line in header.assembly.iter().flat_map(|(text, _)| text.lines()) {
        lines.push(format!("module asm {}", quoted(line.as_bytes())));
    }
    let mentioned = mentioned(header, &functions);
    let is_mentioned = FxHashSet::from_iter(&mentioned);
    for (&name, symbol) in &header.symbols {
        if symbol.contents != Contents::Declared || is_mentioned.contains(&name) {
            lines.extend(unit.symbol(name, symbol));
        }
    }
    for &name in &mentioned {
        if !header.symbols.contains_key(&name) && !unit.labels.contains_key(&name) {
            lines.extend(unit.symbol(name, &unit.undeclared(name)));
        }
    }
    lines.extend(unit.lists());

    let bodies: Vec<_> = (functions.par_iter())
        .map(|function| function::write(&unit, function))
        .collect();
    let mut intrinsics = BTreeSet::new();
    for body in bodies {
        let (text, needed) = body?;
        lines.extend([String::new(), text]);
        intrinsics.extend(needed);
    }
    lines.push(String::new());
    lines.extend(intrinsics);
    let features = features(machine).join(",");
    lines.push(format!(
        "attributes #0 = {{ nounwind \"target-features\"=\"{features}\" }}"
    ));
    lines.extend(unit.flags(target));
    Ok(lines.join("\n") + "\n")
}

fn labels(function: &Function) -> Vec<(Name, (Name, String))> {
    let mut blocks: FxHashMap<&Name, Block> = FxHashMap::default();
    for &block in function.blocks() {
        let terminator = function.terminator(block);
        if let Exit::IndirectJump(labels) = &terminator.exit {
            blocks.extend(labels.iter().zip(terminator.successors()));
        }
    }
    let block_of = |label: &Name| match blocks.get(label) {
        Some(block) => block.to_string(),
        None => function::UNREACHED.into(),
    };
    let place = |label: &Name| (*label, (function.name, block_of(label)));
    function.labels.iter().map(place).collect()
}

fn signatures(functions: &[Function]) -> FxHashMap<Name, &Signature> {
    let mut all = FxHashMap::from_iter(functions.iter().map(|it| (it.name, it.signature())));
    for function in functions {
        for inst in function.all_insts() {
            if let Some((callee, signature)) = function.callee(inst).zip(function[inst].signature())
            {
                all.entry(callee).or_insert(signature);
            }
        }
    }
    all
}

/// The symbols that code and data refer to, each once.
fn mentioned(header: &Header, functions: &[Function]) -> Vec<Name> {
    let mut names = Vec::new();
    for symbol in header.symbols.values() {
        if let Contents::Data(data) = &symbol.contents {
            names.extend(data.references());
        }
    }
    for function in functions {
        let args = function
            .all_insts()
            .flat_map(|inst| function[inst].args.iter().copied());
        let ends = function
            .blocks()
            .iter()
            .flat_map(|&block| function.terminator(block).uses());
        for value in args.chain(ends) {
            if let Some(Constant::Symbol(name, _)) = function.as_constant(value) {
                names.push(name);
            }
        }
    }
    let mut seen = FxHashSet::default();
    names.retain(|&name| seen.insert(name));
    names
}

fn features(machine: Machine) -> Vec<String> {
    let names = match machine {
        Machine::Riscv(processor) => (processor.isa.extensions())
            .filter(|&extension| extension != Extension::I)
            .map(Extension::name)
            .collect(),
        Machine::X86(features) => {
            let own = Feature::all().filter(|&feature| features.has(feature));
            Vec::from_iter(["sse2"].into_iter().chain(own.map(Feature::name)))
        }
    };
    names.iter().map(|name| format!("+{name}")).collect()
}

impl Unit<'_> {
    /// The constant for a symbol's address plus an offset.
    fn address(&self, name: Name, offset: i64) -> String {
        let base = match self.labels.get(&name) {
            Some((function, block)) => format!("blockaddress({}, %{block})", global(*function)),
            None => global(name),
        };
        match offset {
            0 => base,
            _ => format!("getelementptr (i8, ptr {base}, i64 {offset})"),
        }
    }

    /// What is known of a symbol that the module uses and does not declare.
    fn undeclared(&self, name: Name) -> Symbol {
        let kind = match self.signatures.contains_key(&name) {
            true => SymbolKind::Function,
            false => SymbolKind::Data,
        };
        let mut symbol = Symbol::new(kind, Linkage::External, Contents::Declared, Origin::NONE);
        symbol.attributes.insert(Attribute::Library);
        symbol
    }

    /// The linkage and visibility, each with a space after it.
    fn prefix(&self, name: Name, symbol: &Symbol) -> String {
        let is_function = symbol.kind == SymbolKind::Function;
        let linkage = match (symbol.linkage, &symbol.contents) {
            (Linkage::Weak, Contents::Declared) => "extern_weak ",
            (_, Contents::Declared) if !is_function => "external ",
            (_, Contents::Declared) | (Linkage::External, _) => "",
            (Linkage::Internal, _) if name.as_str().starts_with(".L") => return "private ".into(),
            (Linkage::Internal, _) => return "internal ".into(),
            (Linkage::Weak, _) => "weak ",
            (Linkage::Common, _) => "common ",
            (Linkage::InlineOnly, _) => "available_externally ",
        };
        let is_local = symbol.is_definitive() && symbol.linkage == Linkage::External;
        let scope = match symbol.visibility {
            Visibility::Default if is_local && symbol.binds_locally(self.header.position) => {
                "dso_local "
            }
            Visibility::Default => "",
            Visibility::Hidden => "hidden ",
            Visibility::Protected => "protected ",
        };
        format!("{linkage}{scope}")
    }

    /// The attributes of a function, each with a space before it.
    fn attributes(&self, symbol: &Symbol, signature: &Signature) -> String {
        // To LLVM, passing an aggregate reads memory, and returning one writes it.
        let is_plain = (signature.parameters.iter()).all(|it| matches!(it, Parameter::Scalar(_)));
        let is_inlined = symbol.is(Attribute::AlwaysInline) && !symbol.is(Attribute::NoInline);
        let is_const = symbol.is(Attribute::Const);
        let words = [
            (is_inlined, " alwaysinline"),
            (symbol.is(Attribute::Cold), " cold"),
            (symbol.is(Attribute::InlineHint), " inlinehint"),
            (!symbol.is(Attribute::Library), " nobuiltin"),
            (symbol.is(Attribute::NoInline), " noinline"),
            (symbol.is(Attribute::NoReturn), " noreturn"),
            (symbol.is(Attribute::ReturnsTwice), " returns_twice"),
            (is_plain && is_const, " willreturn memory(none)"),
            (
                is_plain && !is_const && symbol.is(Attribute::Pure),
                " willreturn memory(read)",
            ),
            (symbol.is(Attribute::NoLoopIdioms), " \"no-builtins\""),
        ];
        words
            .iter()
            .filter(|(applies, _)| *applies)
            .map(|(_, word)| *word)
            .collect()
    }

    /// The line for a symbol, unless it is a function with a body.
    fn symbol(&self, name: Name, symbol: &Symbol) -> Option<String> {
        let (own, mut prefix) = (global(name), self.prefix(name, symbol));
        let is_function = symbol.kind == SymbolKind::Function;
        if symbol.kind == SymbolKind::ThreadLocal {
            prefix += "thread_local ";
        }
        let value = match &symbol.contents {
            Contents::Code => return None,
            Contents::Alias(other) => {
                let ty = if is_function { "void ()" } else { "i8" };
                return Some(format!(
                    "{own} = {prefix}alias {ty}, ptr {}",
                    global(*other)
                ));
            }
            Contents::Declared if is_function => {
                let unknown = Signature::default();
                let signature = self.signatures.get(&name).copied().unwrap_or(&unknown);
                let lowered = Lowered::new(signature, self.machine);
                let (result, parameters) = (lowered.result_with_attributes(), lowered.declared());
                let attributes = self.attributes(symbol, signature);
                return Some(format!(
                    "declare {prefix}{result} {own}({parameters}) nounwind{attributes}"
                ));
            }
            Contents::Declared => "[0 x i8]".into(),
            Contents::Data(data) => self.data(data),
        };
        if symbol.is(Attribute::Mergeable) {
            prefix += "unnamed_addr ";
        }
        let kind = if symbol.kind == SymbolKind::Constant {
            "constant"
        } else {
            "global"
        };
        let mut line = format!("{own} = {prefix}{kind} {value}");
        if let Some(section) = &symbol.section {
            line += &format!(", section {}", quoted(section.as_bytes()));
        }
        Some(format!("{line}, align {}", symbol.align))
    }

    /// A type and a constant of it.
    fn data(&self, data: &Data) -> String {
        if data.is_zero() {
            return format!("[{} x i8] zeroinitializer", data.size(8));
        }
        let (types, values): (Vec<_>, Vec<_>) = data.0.iter().map(|item| self.item(item)).unzip();
        let members = Vec::from_iter(
            types
                .iter()
                .zip(values)
                .map(|(ty, it)| format!("{ty} {it}")),
        );
        match &members[..] {
            [only] => only.clone(),
            _ => format!(
                "<{{ {} }}> <{{ {} }}>",
                types.join(", "),
                members.join(", ")
            ),
        }
    }

    fn item(&self, item: &Item) -> (String, String) {
        match *item {
            Item::Zeros(count) => (format!("[{count} x i8]"), "zeroinitializer".into()),
            Item::Numbers {
                width: 1,
                ref bytes,
            } => (
                format!("[{} x i8]", bytes.len()),
                format!("c{}", quoted(bytes)),
            ),
            Item::Numbers { width, ref bytes } => {
                let bits = 8 * width;
                let numbers =
                    Vec::from_iter(Item::numbers(width, bytes).map(|it| format!("i{bits} {it}")));
                (
                    format!("[{} x i{bits}]", numbers.len()),
                    format!("[{}]", numbers.join(", ")),
                )
            }
            Item::Address(name, offset) => ("ptr".into(), self.address(name, offset)),
            Item::Difference { width, plus, minus } => {
                let [plus, minus] = [plus, minus]
                    .map(|it| format!("i64 ptrtoint (ptr {} to i64)", self.address(it, 0)));
                match width {
                    8 => ("i64".into(), format!("sub ({plus}, {minus})")),
                    _ => (
                        "i32".into(),
                        format!("trunc (i64 sub ({plus}, {minus}) to i32)"),
                    ),
                }
            }
        }
    }

    /// LLVM lists in special arrays what we say of each symbol.
    fn lists(&self) -> Vec<String> {
        const CALL: &str = "{ i32, ptr, ptr }";
        let mut lists = [
            ("global_ctors", CALL, Vec::new()),
            ("global_dtors", CALL, Vec::new()),
            ("used", "ptr", Vec::new()),
            ("compiler.used", "ptr", Vec::new()),
        ];
        for (&name, symbol) in &self.header.symbols {
            if symbol.contents == Contents::Declared {
                continue;
            }
            for (index, priority) in [symbol.constructor, symbol.destructor].iter().enumerate() {
                let entry = |it| format!("{CALL} {{ i32 {it}, ptr {}, ptr null }}", global(name));
                lists[index].2.extend(priority.map(entry));
            }
            if symbol.is(Attribute::Retain) || symbol.is(Attribute::Used) {
                let index = if symbol.is(Attribute::Retain) { 2 } else { 3 };
                lists[index].2.push(format!("ptr {}", global(name)));
            }
        }
        let line = |(name, ty, entries): (_, _, Vec<String>)| {
            let (count, entries) = (entries.len(), entries.join(", "));
            let section = if ty == CALL {
                ""
            } else {
                ", section \"llvm.metadata\""
            };
            format!("@llvm.{name} = appending global [{count} x {ty}] [{entries}]{section}")
        };
        lists
            .into_iter()
            .filter(|list| !list.2.is_empty())
            .map(line)
            .collect()
    }

    fn flags(&self, target: &Target) -> Vec<String> {
        let mut flags = Vec::new();
        if !self.machine.is_x86() {
            flags.push(format!("!\"target-abi\", !\"{}\"", target.abi));
        }
        if self
            .header
            .symbols
            .values()
            .any(|it| it.is(Attribute::Interposable))
        {
            flags.push("!\"SemanticInterposition\", i32 1".into());
        }
        let names = Vec::from_iter((0..flags.len()).map(|index| format!("!{index}")));
        let mut lines = vec![format!("!llvm.module.flags = !{{{}}}", names.join(", "))];
        lines.extend(
            names
                .iter()
                .zip(flags)
                .map(|(name, it)| format!("{name} = !{{i32 1, {it}}}")),
        );
        lines
    }
}
