//! Gaps around global variables and string literals, and a constructor that declares them.

use callpipe_core::{Name, Origin};
use callpipe_ir::{
    Attribute, Contents, Data, Function, Header, Linkage, Op, Signature, Symbol, SymbolKind,
    Terminator, Type,
};

use super::runtime::{self, Descriptions};

/// The gap after a variable, and before the first of each section.
const WIDE_GAP: u64 = 4096;

/// The gap after a string literal, of which a large program has thousands.
const NARROW_GAP: u64 = 64;

/// The size of a variable that this module alone defines. One in a section that the source names
/// does not count: programs step from such a variable to the next.
pub fn size(symbol: &Symbol, pointer: Type) -> Option<u64> {
    let Contents::Data(data) = &symbol.contents else {
        return None;
    };
    (symbol.is_definitive() && symbol.section.is_none()).then(|| data.size(pointer.bytes()))
}

fn describe(name: Name) -> String {
    // `lower` adds a number to the name of a `static` variable in a function.
    match name.as_str().split_once('.') {
        None => format!("the global variable `{name}`"),
        Some(("", rest)) if rest.starts_with("L.str") => "a string literal".into(),
        Some(("", _)) => "an unnamed object".into(),
        Some((name, _)) => format!("the static variable `{name}`"),
    }
}

/// Pads the variables, and gives the constructor, which also says what checks are `omitted`.
pub fn set_apart(
    header: &mut Header,
    pointer: Type,
    omitted: u64,
    descriptions: &mut Descriptions,
) -> Function {
    let own_name = Name::new("__check_globals");
    let mut constructor = Function::new(own_name, Signature::default(), pointer, Origin::NONE);
    let mut builder = constructor.at_end(constructor.entry());
    let omitted = runtime::word(&mut builder, omitted);
    runtime::call(&mut builder, "__check_omit", &[omitted]);
    descriptions.declare_sources(&mut builder);
    for (&name, symbol) in &mut header.symbols {
        let least = if symbol.is(Attribute::Mergeable) {
            NARROW_GAP
        } else {
            WIDE_GAP
        };
        let (Some(size), Contents::Data(data)) = (size(symbol, pointer), &mut symbol.contents)
        else {
            continue;
        };
        // Alignment must leave no unmarked bytes before the next variable.
        let gap = (size + least).next_multiple_of(16) - size;
        data.push_zeros(gap);
        let mut start = builder.address_of(name);
        if symbol.kind == SymbolKind::ThreadLocal {
            start = builder.op(Op::ThreadAddress, &[start]);
        }
        let description = descriptions.address(&mut builder, describe(name));
        runtime::declare(
            &mut builder,
            symbol.origin,
            [start, description],
            [size, gap],
        );
    }
    // The first byte decides whether data goes with the zeros.
    for (name, kind, first_byte) in [
        (".L.gap.constants", SymbolKind::Constant, 1),
        (".L.gap.data", SymbolKind::Data, 1),
        (".L.gap.zeros", SymbolKind::Data, 0),
    ] {
        let (name, mut data) = (Name::new(name), Data::default());
        data.push_numbers(1, &[first_byte]);
        data.push_zeros(WIDE_GAP - 1);
        let gap = Symbol::new(kind, Linkage::Internal, Contents::Data(data), Origin::NONE);
        header
            .symbols
            .shift_insert(0, name, Symbol { align: 16, ..gap });
        let nameless = [builder.address_of(name), runtime::word(&mut builder, 0)];
        runtime::declare(&mut builder, Origin::NONE, nameless, [0, WIDE_GAP]);
    }
    builder.terminate(Terminator::ret(None));
    let symbol = Symbol {
        constructor: Some(0),
        ..Symbol::new(
            SymbolKind::Function,
            Linkage::Internal,
            Contents::Code,
            Origin::NONE,
        )
    };
    header.symbols.insert(own_name, symbol);
    constructor
}
