//! Writes a type as C spells it, such as `int (*)[3]`.

use super::{Length, Type, TypeKind, Types};
use crate::symbol::Symbols;

/// Typedefs can build types whose spelling is exponentially long.
const MAX_PARTS: usize = 200;

impl Types {
    pub fn spell(&self, ty: Type, symbols: &Symbols) -> String {
        self.spell_within(ty, symbols, &mut { MAX_PARTS })
    }

    /// Wraps the empty declarator in one derivation after another, down to the base type.
    fn spell_within(&self, mut ty: Type, symbols: &Symbols, parts: &mut usize) -> String {
        let mut declarator = String::new();
        let bracketed = |declarator: String| {
            if declarator.starts_with('*') {
                format!("({declarator})")
            } else {
                declarator
            }
        };
        let base = loop {
            let Some(left) = parts.checked_sub(1) else {
                break "…".into();
            };
            *parts = left;
            (ty, declarator) = match self[ty].kind {
                TypeKind::Basic(basic) => break basic.name().to_owned(),
                TypeKind::Narrowed(basic, bits) => break format!("{}:{bits}", basic.name()),
                TypeKind::BitInt(_, bits) if self[ty].is_signed => {
                    break format!("_BitInt({bits})");
                }
                TypeKind::BitInt(_, bits) => break format!("unsigned _BitInt({bits})"),
                TypeKind::Complex(basic) => break format!("_Complex {}", basic.name()),
                TypeKind::Vector(basic, lanes) => {
                    break format!("__vector({lanes}) {}", basic.name());
                }
                TypeKind::Record(tag) | TypeKind::Enum(tag) => {
                    let tag = &self.tags[tag];
                    break match (tag.name, tag.alias) {
                        (Some(name), _) => format!("{} {}", tag.kind.text(), symbols.text(name)),
                        (None, Some(alias)) => symbols.text(alias).into_owned(),
                        (None, None) => format!("{} (unnamed)", tag.kind.text()),
                    };
                }
                TypeKind::Pointer(target) => {
                    let qualifiers: String = ty
                        .qualifiers()
                        .words()
                        .flat_map(|word| [word, " "])
                        .collect();
                    (
                        target,
                        format!("*{qualifiers}{declarator}").trim_end().to_owned(),
                    )
                }
                TypeKind::Array(element, Length::Fixed(count)) => {
                    (element, format!("{}[{count}]", bracketed(declarator)))
                }
                TypeKind::Array(element, Length::Unknown) => {
                    (element, bracketed(declarator) + "[]")
                }
                TypeKind::Array(element, Length::Variable(_)) => {
                    (element, bracketed(declarator) + "[*]")
                }
                TypeKind::Function(id) => {
                    let signature = &self.signatures[id];
                    let mut parameters: Vec<_> = signature
                        .parameters
                        .iter()
                        .map(|&one| self.spell_within(one, symbols, parts))
                        .collect();
                    parameters.extend(signature.is_variadic.then(|| "...".into()));
                    parameters.extend(
                        (signature.has_prototype && parameters.is_empty()).then(|| "void".into()),
                    );
                    (
                        signature.result,
                        format!("{}({})", bracketed(declarator), parameters.join(", ")),
                    )
                }
            };
        };
        let qualifiers: String = ty
            .qualifiers()
            .words()
            .flat_map(|word| [word, " "])
            .collect();
        let gap = if declarator.is_empty() || declarator.starts_with('[') {
            ""
        } else {
            " "
        };
        format!("{qualifiers}{base}{gap}{declarator}")
    }
}
