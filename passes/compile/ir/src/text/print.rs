//! Writes the syntax tree as text.

use std::fmt::{self, Display, Write};

use callpipe_core::{Origin, Printer};
use rustc_hash::FxHashMap;

use super::literal::{Address, Quoted};
use super::syntax;
use crate::debug::Unit;
use crate::{
    Aggregate, AliasClass, Attribute, Contents, Detail, Exit, Footprint, Item, Linkage, Parameter,
    Reach, Region, Signature, Symbol, Visibility,
};

/// Somewhere to write, which may want to know the origin of each line.
pub trait Output: Write {
    fn set_origin(&mut self, _origin: Origin) {}
}

impl Output for fmt::Formatter<'_> {}

impl Output for Printer<'_> {
    fn set_origin(&mut self, origin: Origin) {
        self.mark(origin);
    }
}

/// The items, with commas between them.
fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    items
        .into_iter()
        .map(|item| item.to_string())
        .collect::<Vec<_>>()
        .join(", ")
}

pub fn module(tree: &syntax::Module, out: &mut impl Output) -> fmt::Result {
    writeln!(
        out,
        "ir {} {} {}",
        tree.version,
        tree.target,
        Quoted(tree.source.as_bytes())
    )?;
    if !tree.position.is_absolute() {
        writeln!(out, "position {}", tree.position)?;
    }
    let mut coded = FxHashMap::default();
    let mut separator = "\n";
    for text in &tree.assembly {
        writeln!(
            out,
            "{}asm {}",
            std::mem::take(&mut separator),
            Quoted(text.as_bytes())
        )?;
    }
    for syntax::NamedSymbol { name, symbol } in &tree.symbols {
        if symbol.contents == Contents::Code {
            coded.insert(*name, symbol);
            continue;
        }
        out.write_str(std::mem::take(&mut separator))?;
        out.set_origin(symbol.origin);
        write!(
            out,
            "{}{} {}",
            Qualifiers(symbol),
            symbol.kind,
            Address(*name, 0)
        )?;
        match &symbol.contents {
            Contents::Data(data) => writeln!(out, " = {{ {} }}", list(data.0.iter().map(item)))?,
            Contents::Alias(other) => writeln!(out, " = {}", Address(*other, 0))?,
            Contents::Declared | Contents::Code => writeln!(out)?,
        }
    }
    for tree in &tree.functions {
        writeln!(out)?;
        function(tree, coded.get(&tree.name).copied(), out)?;
    }
    tree.debug.iter().try_for_each(|unit| debug(unit, out))
}

fn debug(unit: &Unit, out: &mut impl Output) -> fmt::Result {
    fn json(value: &impl serde::Serialize) -> String {
        serde_json::to_string(value).expect("a description is plain data")
    }
    out.set_origin(Origin::NONE);
    writeln!(
        out,
        "\ndebug directory {}",
        Quoted(unit.directory.as_bytes())
    )?;
    for (index, file) in unit.files.iter().enumerate() {
        writeln!(out, "debug file {index} {}", Quoted(file.as_bytes()))?;
    }
    for (index, ty) in unit.types.iter().enumerate() {
        writeln!(out, "debug type {index} {}", json(ty))?;
    }
    for global in &unit.globals {
        writeln!(out, "debug global {}", json(global))?;
    }
    for (&symbol, function) in &unit.functions {
        writeln!(
            out,
            "debug function {} {}",
            Address(symbol, 0),
            json(function)
        )?;
    }
    Ok(())
}

/// What comes before a line of code in this scope.
fn scope(scope: u32) -> String {
    match scope {
        0 => String::new(),
        _ => format!("!scope {scope} "),
    }
}

/// What comes before a symbol's kind, each word followed by a blank.
struct Qualifiers<'a>(&'a Symbol);

impl Display for Qualifiers<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let symbol = self.0;
        let words = [
            (symbol.linkage != Linkage::External).then(|| symbol.linkage.to_string()),
            (symbol.visibility != Visibility::Default).then(|| symbol.visibility.to_string()),
            (symbol.align != 1).then(|| format!("align {}", symbol.align)),
            symbol
                .section
                .as_ref()
                .map(|section| format!("section {}", Quoted(section.as_bytes()))),
            (symbol.march.as_ref()).map(|march| format!("march {}", Quoted(march.as_bytes()))),
            symbol
                .constructor
                .map(|priority| format!("constructor {priority}")),
            symbol
                .destructor
                .map(|priority| format!("destructor {priority}")),
        ];
        let attributes = Vec::<Attribute>::from(symbol.attributes)
            .into_iter()
            .map(|attribute| attribute.to_string());
        words
            .into_iter()
            .flatten()
            .chain(attributes)
            .chain(symbol.footprint.as_deref().map(footprint))
            .try_for_each(|word| write!(out, "{word} "))
    }
}

fn footprint(footprint: &Footprint) -> String {
    let [reads, writes] =
        [&footprint.reads, &footprint.writes].map(|it| list(it.iter().map(region)));
    let borrows = list(footprint.borrows.iter());
    format!("reads [{reads}] writes [{writes}] borrows [{borrows}]")
}

fn region(region: &Region) -> String {
    let reach = match region.reach {
        Reach::Parameter(position) => position.to_string(),
        Reach::Symbol(name) => Address(name, 0).to_string(),
        Reach::Errno => "errno".into(),
        Reach::Escaped => "escaped".into(),
        Reach::Any => "any".into(),
    };
    match region.class {
        AliasClass::ANY => reach,
        AliasClass { scalar, member } => format!("{reach} alias {scalar}.{member}"),
    }
}

fn item(item: &Item) -> String {
    match item {
        Item::Numbers { width: 1, bytes } => Quoted(bytes).to_string(),
        Item::Numbers { width, bytes } => {
            format!("i{} [{}]", width * 8, list(Item::numbers(*width, bytes)))
        }
        Item::Zeros(count) => format!("zeros {count}"),
        Item::Address(name, offset) => Address(*name, *offset).to_string(),
        Item::Difference { width, plus, minus } => format!(
            "i{} {} - {}",
            width * 8,
            Address(*plus, 0),
            Address(*minus, 0)
        ),
    }
}

fn aggregate(layout: &Aggregate) -> String {
    let fields = layout
        .fields
        .iter()
        .map(|(offset, ty)| format!(", {ty} at {offset}"))
        .collect::<String>();
    format!(
        "{{size {} align {}{}{}{fields}}}",
        layout.size,
        layout.align,
        if layout.is_opaque { " opaque" } else { "" },
        if layout.is_complex { " complex" } else { "" }
    )
}

/// `(i32 %a, ..., f64 %b)`
fn passed<'a>(signature: &Signature, values: impl Iterator<Item = &'a String>) -> String {
    let one = |(parameter, value): (&Parameter, &String)| match parameter {
        Parameter::Scalar(ty) => format!("{ty} {value}"),
        Parameter::Aggregate(layout) => format!("{} {value}", aggregate(layout)),
        Parameter::Result(layout) => format!("result {} {value}", aggregate(layout)),
    };
    let mut items: Vec<_> = signature.parameters.iter().zip(values).map(one).collect();
    if let Some(fixed) = signature.fixed {
        items.insert(fixed.min(items.len()), "...".into());
    }
    format!("({})", items.join(", "))
}

impl Display for syntax::Typed {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.name)?;
        self.ty.map_or(Ok(()), |ty| write!(out, ": {ty}"))
    }
}

impl Display for syntax::Edge {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.block)?;
        if !self.args.is_empty() {
            write!(out, "({})", self.args.join(", "))?;
        }
        if self.weight > 0 {
            write!(out, " weight {}", self.weight)?;
        }
        Ok(())
    }
}

pub fn function(
    tree: &syntax::Function,
    symbol: Option<&Symbol>,
    out: &mut impl Output,
) -> fmt::Result {
    out.set_origin(tree.origin);
    let qualifiers = symbol
        .map(|symbol| Qualifiers(symbol).to_string())
        .unwrap_or_default();
    let parameters = passed(
        &tree.signature,
        tree.blocks[0]
            .parameters
            .iter()
            .map(|parameter| &parameter.name),
    );
    let result = tree
        .signature
        .result
        .map(|ty| format!(" -> {ty}"))
        .unwrap_or_default();
    writeln!(
        out,
        "{qualifiers}function {}{parameters}{result} {{",
        Address(tree.name, 0)
    )?;
    if let Some(crate::Profile { calls, hot }) = tree.profile {
        writeln!(out, "  profile calls {calls} hot {hot}")?;
    }
    for label in &tree.labels {
        writeln!(out, "  label {}", Address(*label, 0))?;
    }
    for parameter in &tree.restrict {
        writeln!(out, "  restrict {parameter}")?;
    }
    for variable in &tree.variables {
        writeln!(out, "  var {variable}")?;
    }
    for slot in &tree.slots {
        out.set_origin(slot.origin);
        writeln!(
            out,
            "  slot {} size {} align {}",
            slot.name, slot.size, slot.align
        )?;
    }
    for home in &tree.homes {
        let indirect = if home.is_indirect { "indirect " } else { "" };
        writeln!(out, "  home {} {indirect}{}", home.key, home.slot)?;
    }
    for (index, block) in tree.blocks.iter().enumerate() {
        out.set_origin(Origin::NONE);
        match (index, &block.parameters[..]) {
            (0, _) => {}
            (_, []) => writeln!(out, "{}:", block.name)?,
            (_, parameters) => writeln!(out, "{}({}):", block.name, list(parameters))?,
        }
        for line in block.comment.lines() {
            writeln!(out, "  ; {line}")?;
        }
        for tree in &block.instructions {
            out.set_origin(tree.origin);
            match tree.comment.as_str() {
                "" => writeln!(out, "  {}{tree}", scope(tree.scope))?,
                comment => writeln!(out, "  {:<44} ; {comment}", tree.to_string())?,
            }
        }
        out.set_origin(block.terminator.origin);
        writeln!(
            out,
            "  {}{}",
            scope(block.terminator.scope),
            block.terminator
        )?;
    }
    out.set_origin(Origin::NONE);
    writeln!(out, "}}")
}

impl Display for syntax::Instruction {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(result) = &self.result {
            write!(out, "{result} = ")?;
        }
        write!(out, "{}{}", self.op, if self.nsw { " nsw" } else { "" })?;
        if self.strict {
            out.write_str(" strict")?;
        }
        match &self.detail {
            Detail::None => {}
            Detail::Align(bytes) => write!(out, " align {bytes}")?,
            Detail::Aggregate(layout) => write!(out, " {}", aggregate(layout))?,
            Detail::Lanes(op) => write!(out, " {op}")?,
            Detail::Machine(text) => write!(out, " {}", Quoted(text.as_bytes()))?,
            Detail::Shuffle(picks) => write!(out, " [{}]", list(picks.iter()))?,
            Detail::Access(access) | Detail::LaneAccess(access) => {
                let flags = [
                    access.is_volatile.then_some("volatile"),
                    access.is_unaligned.then_some("unaligned"),
                ];
                let ordering = access.ordering.map(|ordering| ordering.name());
                flags
                    .into_iter()
                    .flatten()
                    .chain(ordering)
                    .try_for_each(|word| write!(out, " {word}"))?;
                write!(out, " {} {}", access.ty, self.args.join(", "))?;
                let AliasClass { scalar, member } = access.alias;
                if access.alias != AliasClass::ANY {
                    write!(out, " alias {scalar}.{member}")?;
                }
                if access.restrict > 0 {
                    write!(out, " restrict {}", access.restrict)?;
                }
                return Ok(());
            }
            Detail::Call(signature) => {
                let callee = self.args.first().map_or("", String::as_str);
                return write!(
                    out,
                    " {callee}{}",
                    passed(signature, self.args.iter().skip(1))
                );
            }
            Detail::Asm(asm) => {
                let operands = asm.operands.iter().zip(&self.args);
                let operands = operands.map(|(operand, value)| {
                    format!(
                        "{} {} {value}",
                        Quoted(operand.constraint.as_bytes()),
                        operand.ty
                    )
                });
                let clobbers = asm
                    .clobbers
                    .iter()
                    .map(|clobber| Quoted(clobber.as_bytes()));
                return write!(
                    out,
                    " {} ({}) [{}]",
                    Quoted(asm.template.as_bytes()),
                    list(operands),
                    list(clobbers)
                );
            }
        }
        if self.args.is_empty() {
            Ok(())
        } else {
            write!(out, " {}", self.args.join(", "))
        }
    }
}

impl Display for syntax::Terminator {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let operand = self
            .operand
            .as_ref()
            .map(|operand| format!(" {operand}"))
            .unwrap_or_default();
        let edge = |index: usize| {
            self.edges
                .get(index)
                .map(ToString::to_string)
                .unwrap_or_default()
        };
        match &self.exit {
            Exit::Jump => write!(out, "jump {}", edge(0)),
            Exit::Branch { likely } => {
                let hint = likely.map_or("", |likely| if likely { " likely" } else { " unlikely" });
                write!(out, "branch{hint}{operand}, {}, {}", edge(0), edge(1))
            }
            Exit::Switch(cases) => {
                let mut ranges = vec![Vec::new(); self.edges.len()];
                for case in cases
                    .iter()
                    .filter(|case| case.edge > 0 && case.edge < self.edges.len())
                {
                    let range = if case.low == case.high {
                        case.low.to_string()
                    } else {
                        format!("{} to {}", case.low, case.high)
                    };
                    ranges[case.edge].push(range);
                }
                write!(out, "switch{operand}, {}", edge(0))?;
                (1..self.edges.len()).try_for_each(|index| {
                    write!(out, ",\n    [{}] {}", ranges[index].join(", "), edge(index))
                })
            }
            Exit::IndirectJump(labels) => {
                write!(out, "indirect_jump{operand}")?;
                labels.iter().enumerate().try_for_each(|(index, &label)| {
                    write!(out, ",\n    {} {}", Address(label, 0), edge(index))
                })
            }
            Exit::Return => write!(out, "return{operand}"),
            Exit::Trap => out.write_str("trap"),
            Exit::Unreachable => out.write_str("unreachable"),
        }
    }
}
