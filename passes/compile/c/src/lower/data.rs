//! The module's symbols, and the bytes of its static objects.

use callpipe_core::{Diagnostic, Name, Result, Sources};
use callpipe_ir::{
    Attribute, Contents, Data, Header, Item, Linkage, Position, Symbol, SymbolKind, Visibility,
};

use super::LowerOptions;
use crate::lex::StringId;
use crate::qualifiers::Qualifiers;
use crate::typed::{Base, Definition, Global, GlobalScope, Piece, Static, Unit};
use crate::types::{Class, Type, TypeKind};

pub(super) fn header(unit: &Unit, options: &LowerOptions, sources: &Sources) -> Result<Header> {
    let mut header = Header {
        source: unit.source.clone(),
        position: options.position,
        assembly: unit.assembly.clone(),
        ..Header::default()
    };
    header.symbols.reserve(
        unit.globals
            .values()
            .filter(|global| global.name.is_some())
            .count(),
    );
    let has_weak_references = unit
        .globals
        .values()
        .any(|it| it.properties.is_weak_reference);
    for (name, global) in unit
        .globals
        .values()
        .filter_map(|global| Some((global.name?, global)))
    {
        if let Some(resolver) = global.properties.resolver {
            let text = indirect_function(name, global, &unit.text(resolver), options);
            header.assembly.push((text, global.origin));
        }
        // A symbol may be missing only if every reference to it is weak.
        let is_only_weakly_used = |symbol: &Symbol| {
            symbol.contents == Contents::Declared && symbol.linkage == Linkage::Weak
        };
        // Builtins and `asm` labels can give two globals one name, and then the definition counts.
        match header.symbols.get(&name) {
            Some(other)
                if matches!(global.definition, Definition::None)
                    && (global.properties.is_weak
                        || !is_only_weakly_used(other)
                        || !has_weak_references) => {}
            Some(other) if other.contents != Contents::Declared => {
                return Err(Diagnostic::error(
                    global.origin,
                    format!("the symbol `{name}` is defined twice"),
                )
                .note(other.origin, "the first definition")
                .into());
            }
            _ => {
                _ = header
                    .symbols
                    .insert(name, symbol(unit, global, options, sources))
            }
        }
    }
    Ok(header)
}

/// The directives that define an `ifunc`. To the IR it stays a function that is defined elsewhere.
fn indirect_function(
    name: Name,
    global: &Global,
    resolver: &str,
    options: &LowerOptions,
) -> String {
    let mut text = format!(".type {name}, @gnu_indirect_function\n.set {name}, {resolver}\n");
    if global.scope == GlobalScope::External {
        let binding = if global.properties.is_weak {
            "weak"
        } else {
            "globl"
        };
        text += &format!(".{binding} {name}\n");
        match global.properties.visibility.unwrap_or(options.visibility) {
            Visibility::Default => {}
            other => text += &format!(".{} {name}\n", other.name()),
        }
    }
    text
}

fn symbol(unit: &Unit, global: &Global, options: &LowerOptions, sources: &Sources) -> Symbol {
    let (types, properties) = (&unit.types, global.properties);
    let is_string = matches!(global.definition, Definition::String(_));
    let kind = match types.class(global.ty) {
        Class::Function => SymbolKind::Function,
        _ if global.is_thread_local => SymbolKind::ThreadLocal,
        _ if is_string
            || global.ty.is(Qualifiers::CONST) && !global.ty.is(Qualifiers::VOLATILE) =>
        {
            SymbolKind::Constant
        }
        _ => SymbolKind::Data,
    };
    let linkage = match global.definition {
        _ if global.is_inline_only => Linkage::InlineOnly,
        _ if global.scope != GlobalScope::External
            && !matches!(global.definition, Definition::None) =>
        {
            Linkage::Internal
        }
        _ if properties.is_weak => Linkage::Weak,
        Definition::Tentative
            if properties.is_common && kind == SymbolKind::Data && properties.section.is_none() =>
        {
            Linkage::Common
        }
        _ => Linkage::External,
    };
    let mut writer = Writer {
        unit,
        data: Data::default(),
        written: 0,
        partial: None,
    };
    let contents = match global.definition {
        Definition::None => Contents::Declared,
        Definition::Code(_) => Contents::Code,
        Definition::Alias(target) => Contents::Alias(Name::new(&unit.lexemes.symbols.text(target))),
        Definition::Tentative => writer.finish(global.ty),
        Definition::String(string) => {
            writer.string(string, global.ty);
            writer.finish(global.ty)
        }
        Definition::Data(pieces) => {
            unit.pieces[pieces]
                .iter()
                .for_each(|&piece| writer.piece(piece));
            writer.finish(global.ty)
        }
    };
    let mut attributes = properties.attributes;
    if is_string {
        attributes.insert(Attribute::Mergeable);
    }
    if kind == SymbolKind::Function
        && contents == Contents::Declared
        && sources.is_system(global.origin)
    {
        attributes.insert(Attribute::Library);
    }
    if global.is_inline {
        attributes.insert(Attribute::InlineHint);
    }
    let is_exported = contents != Contents::Declared
        && !matches!(linkage, Linkage::Internal | Linkage::InlineOnly);
    let usual_visibility = if is_exported {
        options.visibility
    } else {
        Visibility::Default
    };
    let visibility = properties.visibility.unwrap_or(usual_visibility);
    // As in gcc, all definitions of an inline function are taken to do the same.
    if is_exported
        && options.position == Position::Library
        && options.interposition
        && visibility == Visibility::Default
        && !global.is_inline
        && !attributes.contains(Attribute::AlwaysInline)
    {
        attributes.insert(Attribute::Interposable);
    }
    // As in gcc, an alignment that the program asks for replaces the ABI's promise for arrays.
    let align = match properties.align {
        Some(requested) => requested,
        None if is_string || contents == Contents::Declared => 1,
        None => types.array_align(global.ty),
    };
    Symbol {
        visibility,
        attributes,
        align: align.max(types.align(global.ty)),
        section: properties.section.map(|section| unit.text(section)),
        march: (properties.march.filter(|_| kind == SymbolKind::Function)).map(|it| it.to_string()),
        constructor: properties.constructor,
        destructor: properties.destructor,
        ..Symbol::new(kind, linkage, contents, global.origin)
    }
}

/// Lays sorted pieces end to end, with zeros between them.
struct Writer<'a> {
    unit: &'a Unit,
    data: Data,
    written: u64,
    /// The byte at `written`, while bit-fields are filling it.
    partial: Option<u8>,
}

impl Writer<'_> {
    fn numbers(&mut self, width: u64, bytes: &[u8]) {
        self.data.push_numbers(width.min(8) as u8, bytes);
        self.written += bytes.len() as u64;
    }

    fn skip_to(&mut self, offset: u64) {
        if offset > self.written {
            if let Some(byte) = self.partial.take() {
                self.numbers(1, &[byte]);
            }
            self.data.push_zeros(offset - self.written);
            self.written = offset;
        }
    }

    /// As much of a string and its terminator as fits the array `ty`.
    fn string(&mut self, string: StringId, ty: Type) {
        let (types, bytes) = (&self.unit.types, &self.unit.lexemes.strings[string].bytes);
        let TypeKind::Array(element, _) = types[ty].kind else {
            unreachable!("a string is an array")
        };
        let used = bytes.len().min(types[ty].size as usize);
        self.numbers(types[element].size, &bytes[..used]);
        self.numbers(
            types[element].size,
            &[0; 4][..types[ty].size as usize - used],
        );
    }

    fn piece(
        &mut self,
        Piece {
            offset,
            bits,
            value,
        }: Piece,
    ) {
        let (unit, ty) = (self.unit, self.unit.type_of(value));
        let size = unit.types[ty].size;
        self.skip_to(offset);
        if let Some(string) = unit
            .string_literal(value)
            .filter(|_| unit.types.class(ty) == Class::Array)
        {
            return self.string(string, ty);
        }
        let item = match (
            unit.static_value(value)
                .expect("`check` accepts only constants"),
            bits,
        ) {
            (Static::Number(number), None) => {
                return self.numbers(size, &number.to_le_bytes()[..size as usize]);
            }
            (Static::Number(number), Some(bits)) => {
                for bit in 0..bits.width {
                    let position = u64::from(bits.start) + u64::from(bit);
                    self.skip_to(offset + position / 8);
                    *self.partial.get_or_insert(0) |= ((number >> bit & 1) as u8) << (position % 8);
                }
                return;
            }
            (Static::Address(Base::Label(name), addend), _) => Item::Address(name, addend),
            (Static::Address(Base::Global(global), addend), _) => Item::Address(
                unit.globals[global]
                    .name
                    .expect("what needed data mentions has a name"),
                addend,
            ),
            (Static::Distance(plus, minus), _) => Item::Difference {
                width: size as u8,
                plus,
                minus,
            },
        };
        self.data.0.push(item);
        self.written += size;
    }

    fn finish(mut self, ty: Type) -> Contents {
        self.skip_to(
            self.unit.types[ty]
                .size
                .max(self.written + u64::from(self.partial.is_some())),
        );
        Contents::Data(self.data)
    }
}
