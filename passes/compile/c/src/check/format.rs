//! Compares the arguments of `printf` and `scanf` with their format (C17 7.21.6).

use callpipe_core::Diagnostic;

use super::Checker;
use crate::arithmetic::Basic;
use crate::symbol::Symbol;
use crate::typed::{ExprId, ExprKind};
use crate::types::{Class, Type};
use crate::warning::Warning;

/// The argument that one part of a format takes.
struct Demand {
    /// As written, such as `%ld`.
    text: String,
    basic: Basic,
    is_pointer: bool,
}

impl Checker<'_> {
    /// `arguments` starts with the format, which is the last fixed parameter of all these functions.
    pub(super) fn check_format(&mut self, function: Symbol, arguments: &[ExprId]) {
        let scans = match self.unit.lexemes.symbols.bytes(function) {
            b"printf" | b"fprintf" | b"sprintf" | b"snprintf" | b"dprintf" | b"asprintf" => false,
            b"scanf" | b"fscanf" | b"sscanf" => true,
            _ => return,
        };
        let Some((&format, arguments)) = arguments.split_first() else {
            return;
        };
        let literal = if let ExprKind::Convert(literal) = self.unit.exprs[format].kind {
            literal
        } else {
            format
        };
        if arguments.is_empty() && !self.is_fixed_text(format) {
            let warning = Diagnostic::warning(
                self.origin,
                "this format is no literal, and has no arguments",
            );
            let help = "to print a string as it is, give it as the argument of `\"%s\"`";
            self.report(Warning::FormatSecurity, warning.help(help));
        }
        let Some(demands) = self
            .unit
            .string_literal(literal)
            .and_then(|string| self.demands(&self.unit.text(string), scans))
        else {
            return;
        };
        for (demand, &argument) in demands
            .iter()
            .zip(arguments)
            .filter(|&(demand, &argument)| !self.meets(demand, self.type_of(argument)))
            .collect::<Vec<_>>()
        {
            let (wanted, given) = (demand.basic.name(), self.spell(self.type_of(argument)));
            let message = format!(
                "`{}` takes `{wanted}{}`, but is given `{given}`",
                demand.text,
                if demand.is_pointer { " *" } else { "" }
            );
            let warning = Diagnostic::warning(self.unit.exprs[argument].origin, message);
            let lacks_address = scans && self.class_of(argument) != Class::Pointer;
            self.report(
                Warning::Format,
                if lacks_address {
                    warning.help("is an `&` missing?")
                } else {
                    warning
                },
            );
        }
        match (demands.get(arguments.len()), arguments.get(demands.len())) {
            (Some(demand), _) => self.warn_of(
                Warning::Format,
                format!("there is no argument for `{}`", demand.text),
            ),
            (_, Some(&extra)) => self.report(
                Warning::Format,
                Diagnostic::warning(
                    self.unit.exprs[extra].origin,
                    "the format does not use this argument",
                ),
            ),
            _ => {}
        }
    }

    /// Whether a format is a literal or a constant. A call that is given one counts, since it
    /// may be a translation such as `gettext("…")`.
    fn is_fixed_text(&self, format: ExprId) -> bool {
        match self.unit.exprs[format].kind {
            ExprKind::Convert(text) => self.is_fixed_text(text),
            ExprKind::Conditional(_, one, other) => {
                self.is_fixed_text(one) && self.is_fixed_text(other)
            }
            ExprKind::Call(_, arguments) => {
                (self.unit.expr_lists[arguments].iter()).any(|&text| self.is_fixed_text(text))
            }
            ExprKind::Address(object) | ExprKind::Load(object) => {
                self.unit.string_literal(object).is_some()
                    || self.unit.types.is_read_only(self.type_of(object))
            }
            _ => false,
        }
    }

    /// Signedness does not count, as in gcc.
    fn meets(&self, demand: &Demand, given: Type) -> bool {
        let types = &self.unit.types;
        let Some(given) = (if demand.is_pointer {
            types.pointee(given)
        } else {
            Some(given)
        }) else {
            return false;
        };
        demand.basic == Basic::Void
            || types.class(given).is_real()
                && types[given].basic.to_unsigned() == demand.basic.to_unsigned()
    }

    /// What `format` asks for, unless it has something that is not known here.
    fn demands(&self, mut format: &str, scans: bool) -> Option<Vec<Demand>> {
        let (model, mut demands) = (&self.unit.types.model, Vec::new());
        while let Some(start) = format.find('%') {
            let specification = &format[start + 1..];
            let after_flags = specification.trim_start_matches(|letter: char| {
                letter.is_ascii_digit() || "-+ #'.*".contains(letter)
            });
            let rest = after_flags.trim_start_matches(['h', 'l', 'j', 'z', 't', 'L']);
            let (length, conversion) = (
                &after_flags[..after_flags.len() - rest.len()],
                rest.chars().next()?,
            );
            format = match conversion {
                // A `]` at the start of a set is one of its members.
                '[' => {
                    rest[1..]
                        .strip_prefix('^')
                        .unwrap_or(&rest[1..])
                        .get(1..)?
                        .split_once(']')?
                        .1
                }
                _ => &rest[conversion.len_utf8()..],
            };
            let text = format!("%{}", &specification[..specification.len() - format.len()]);
            let stars = specification[..specification.len() - after_flags.len()]
                .matches('*')
                .count();
            if conversion == '%' || scans && stars > 0 {
                continue;
            }
            demands.extend((0..stars).map(|_| Demand {
                text: "*".into(),
                basic: Basic::Int,
                is_pointer: false,
            }));
            let is_pointer = scans || "spn".contains(conversion);
            let basic = match (conversion, length) {
                ('d' | 'i' | 'o' | 'u' | 'x' | 'X' | 'b' | 'n', _) => match length {
                    "hh" if is_pointer => Basic::Char,
                    "h" if is_pointer => Basic::Short,
                    "" | "h" | "hh" => Basic::Int,
                    "l" => Basic::Long,
                    "j" => model.integer(64, true)?,
                    "z" | "t" => model.difference(),
                    _ => Basic::LongLong,
                },
                ('a' | 'e' | 'f' | 'g' | 'A' | 'E' | 'F' | 'G', _) => match length {
                    "L" => Basic::LongDouble,
                    "" if scans => Basic::Float,
                    _ => Basic::Double,
                },
                ('c', _) if !scans => Basic::Int,
                ('c' | 's' | '[', "") => Basic::Char,
                ('c' | 's' | '[', _) => model.wchar,
                ('p', _) => Basic::Void,
                _ => return None,
            };
            let basic = if "ouxXb".contains(conversion) {
                basic.to_unsigned()
            } else {
                basic
            };
            demands.push(Demand {
                text,
                basic,
                is_pointer,
            });
        }
        Some(demands)
    }
}
