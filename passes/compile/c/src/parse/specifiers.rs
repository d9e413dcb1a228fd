//! Declaration specifiers (C17 6.7.1 to 6.7.5): the words before the declarators, in any order.

use callpipe_core::Diagnostic;
use cranelift_entity::EntityRef;

use super::Parser;
use crate::arithmetic::Basic;
use crate::ast::{
    self, BaseType, Declarator, ExprKind, Specifiers, Storage, Tag, TagBody, TagKind,
};
use crate::attribute::AttributeKind;
use crate::headers;
use crate::list::List;
use crate::qualifiers::Qualifiers;
use crate::report::{Fallible, fail};
use crate::symbol::Symbol;
use crate::token::Token;
use crate::token::TokenKind::{self, *};

pub(super) fn qualifier(kind: TokenKind) -> Option<Qualifiers> {
    match kind {
        Const => Some(Qualifiers::CONST),
        Volatile => Some(Qualifiers::VOLATILE),
        Restrict => Some(Qualifiers::RESTRICT),
        Atomic => Some(Qualifiers::ATOMIC),
        _ => None,
    }
}

/// The type specifiers seen so far.
#[derive(Default)]
struct TypeWords {
    /// `int`, `double`, a struct and so on, of which there can be one.
    core: Option<BaseType>,
    sign: Option<TokenKind>,
    shorts: u8,
    longs: u8,
    is_complex: bool,
}

impl TypeWords {
    fn is_empty(&self) -> bool {
        self.core.is_none()
            && self.sign.is_none()
            && self.shorts == 0
            && self.longs == 0
            && !self.is_complex
    }

    /// The type that the words make together, if C17 6.7.2p2 lists them.
    fn combine(&self) -> Option<BaseType> {
        let has_modifier = self.sign.is_some() || self.shorts > 0 || self.longs > 0;
        let core = match self.core {
            Some(BaseType::Basic(basic)) => basic,
            Some(BaseType::BitInt { width, .. }) => {
                let is_signed = self.sign != Some(Unsigned);
                let is_plain = self.shorts == 0 && self.longs == 0 && !self.is_complex;
                return is_plain.then_some(BaseType::BitInt { width, is_signed });
            }
            Some(other) => return (!has_modifier && !self.is_complex).then_some(other),
            None if has_modifier => Basic::Int,
            None if self.is_complex => Basic::Double,
            None => return Some(BaseType::Missing),
        };
        let sized = match (core, self.shorts, self.longs) {
            (_, 0, 0) => core,
            (Basic::Int, 1, 0) => Basic::Short,
            (Basic::Int, 0, 1) => Basic::Long,
            (Basic::Int, 0, 2) => Basic::LongLong,
            (Basic::Double, 0, 1) => Basic::LongDouble,
            _ => return None,
        };
        let basic = match self.sign {
            None => sized,
            Some(_) if !sized.is_integer() || sized == Basic::Bool => return None,
            Some(Unsigned) => sized.to_unsigned(),
            Some(_) if sized == Basic::Char => Basic::SignedChar,
            Some(_) => sized,
        };
        if self.is_complex {
            (basic > Basic::Bool).then_some(BaseType::Complex(basic))
        } else {
            Some(BaseType::Basic(basic))
        }
    }
}

fn basic_type(kind: TokenKind) -> Option<Basic> {
    Some(match kind {
        Void => Basic::Void,
        Bool => Basic::Bool,
        Char => Basic::Char,
        Int => Basic::Int,
        Int128 => Basic::Int128,
        Float => Basic::Float,
        Double => Basic::Double,
        Float32 => Basic::Float32,
        Float32x => Basic::Float32x,
        Float64 => Basic::Float64,
        Float64x => Basic::Float64x,
        Float128 => Basic::Float128,
        _ => return None,
    })
}

impl Parser<'_> {
    #[inline]
    pub(super) fn starts_type(&self, token: Token) -> bool {
        match token.kind {
            Identifier => self.is_typedef_name(token),
            Short | Long | Signed | Unsigned | Complex | Struct | Union | Enum | Typeof
            | TypeofUnqual | AutoType | Attribute | Alignas | BitInt | Decimal | Float16 => true,
            kind => basic_type(kind).is_some() || qualifier(kind).is_some(),
        }
    }

    #[inline]
    pub(super) fn starts_specifiers(&self, token: Token) -> bool {
        self.starts_type(token)
            || matches!(
                token.kind,
                Typedef
                    | Extern
                    | Static
                    | Auto
                    | Register
                    | ThreadLocal
                    | Constexpr
                    | Inline
                    | Noreturn
            )
    }

    /// specifiers = (storage-class | type-specifier | qualifier | function-specifier | alignas | attribute)*
    ///
    /// `star_means_type` says that an unknown name before `*` cannot be a variable in a product.
    pub(super) fn specifiers(&mut self, star_means_type: bool) -> Fallible<Specifiers> {
        let mut specifiers = Specifiers {
            origin: self.next.origin,
            visibility: self.lexemes.pragmas.settings_at(self.position).visibility,
            ..Specifiers::default()
        };
        let mut words = TypeWords::default();
        let attributes = self.tree.attributes.open();
        loop {
            let token = self.next;
            let core = match token.kind {
                Identifier if !words.is_empty() => break,
                Identifier if self.is_typedef_name(token) => {
                    BaseType::Typedef(self.advance().symbol())
                }
                Identifier
                    if self.peek(1).kind == Identifier
                        || star_means_type && self.peek(1).kind == Star =>
                {
                    self.reporter.recover(self.unknown_type().into())?;
                    self.declare(token.symbol(), true);
                    continue;
                }
                // After a struct's `}`, another type means that the `;` is missing.
                kind if matches!(words.core, Some(BaseType::Tag(_)))
                    && token.has(Token::LINE_START)
                    && (basic_type(kind).is_some()
                        || matches!(kind, Struct | Union | Enum | Unsigned | Long | Short)) =>
                {
                    break;
                }
                Struct | Union | Enum => self.nested(Self::tag)?,
                Typeof | TypeofUnqual => self.typeof_specifier()?,
                Atomic if self.peek(1).kind == LeftParen => {
                    self.advance();
                    BaseType::Atomic(self.parenthesized(Self::type_name)?)
                }
                AutoType => {
                    self.advance();
                    BaseType::Inferred
                }
                BitInt => {
                    self.advance();
                    let width = self.parenthesized(Self::expression)?;
                    BaseType::BitInt {
                        width,
                        is_signed: true,
                    }
                }
                Decimal | Float16 => {
                    return fail(
                        token.origin,
                        format!(
                            "`{}` is not supported",
                            self.lexemes.symbols.text(token.symbol())
                        ),
                    );
                }
                kind if let Some(basic) = basic_type(kind) => {
                    self.advance();
                    BaseType::Basic(basic)
                }
                _ if self.modifier(&mut specifiers, &mut words)? => continue,
                _ => break,
            };
            if words.core.replace(core).is_some() {
                return fail(token.origin, "a declaration can have only one type");
            }
        }
        specifiers.attributes = self.tree.attributes.close(attributes);
        let Some(base) = words.combine() else {
            return fail(specifiers.origin, "these words do not make a type together");
        };
        specifiers.base = base;
        if words.is_empty()
            && specifiers.storage == Some(Storage::Auto)
            && self.lexemes.standard.is_c23()
        {
            (specifiers.base, specifiers.storage) = (BaseType::Inferred, None);
        }
        Ok(specifiers)
    }

    /// Takes one specifier that is not a type by itself, if one comes next.
    fn modifier(&mut self, specifiers: &mut Specifiers, words: &mut TypeWords) -> Fallible<bool> {
        let token = self.next;
        let mut storage = |storage: Storage| match specifiers.storage.replace(storage) {
            Some(other) => fail(
                token.origin,
                format!(
                    "`{}` cannot be combined with `{}`",
                    storage.text(),
                    other.text()
                ),
            ),
            None => Ok(()),
        };
        match token.kind {
            Typedef => storage(Storage::Typedef)?,
            Extern => storage(Storage::Extern)?,
            Static => storage(Storage::Static)?,
            Auto => storage(Storage::Auto)?,
            Register => storage(Storage::Register)?,
            ThreadLocal => specifiers.is_thread_local = true,
            Constexpr => specifiers.is_constexpr = true,
            Inline => specifiers.is_inline = true,
            Noreturn => specifiers.is_noreturn = true,
            Short => words.shorts = words.shorts.saturating_add(1),
            Long => words.longs = words.longs.saturating_add(1),
            Complex => words.is_complex = true,
            Signed | Unsigned if words.sign.is_some() => {
                return fail(token.origin, "only one `signed` or `unsigned` is allowed");
            }
            Signed | Unsigned => words.sign = Some(token.kind),
            Alignas => return self.alignas().map(|()| true),
            kind if kind == Attribute || self.at_standard_attributes() => {
                return self.attributes().map(|()| true);
            }
            kind => match qualifier(kind) {
                Some(qualifier) => specifiers.qualifiers |= qualifier,
                None => return Ok(false),
            },
        }
        self.advance();
        Ok(true)
    }

    #[cold]
    pub(super) fn unknown_type(&self) -> Diagnostic {
        let symbols = &self.lexemes.symbols;
        let name = symbols.text(self.next.symbol());
        let error = Diagnostic::error(self.next.origin, format!("unknown type name `{name}`"));
        if let Some(tag) = self
            .tree
            .tags
            .values()
            .find(|tag| tag.name == Some(self.next.symbol()))
        {
            return error.help(format!("did you mean `{} {name}`?", tag.kind.text()));
        }
        if let Some(help) = headers::include_advice(&name) {
            return error.help(help);
        }
        let typedefs = (0..symbols.count()).filter(|&index| self.is_typedef[index]);
        let typedefs =
            typedefs.filter_map(|index| str::from_utf8(symbols.bytes(Symbol::new(index))).ok());
        let keywords = [
            Char, Short, Int, Long, Float, Double, Void, Unsigned, Struct, Const, Static, Typedef,
            Return,
        ];
        error.suggest(&name, typedefs.chain(keywords.map(TokenKind::text)))
    }

    /// typeof = ("typeof" | "typeof_unqual") "(" (type-name | expression) ")"
    fn typeof_specifier(&mut self) -> Fallible<BaseType> {
        let unqualified = self.advance().kind == TypeofUnqual;
        self.parenthesized(|parser| match parser.starts_type(parser.next) {
            true => Ok(BaseType::TypeofType {
                name: parser.type_name()?,
                unqualified,
            }),
            false => Ok(BaseType::TypeofExpr {
                expr: parser.expression()?,
                unqualified,
            }),
        })
    }

    /// alignas = "_Alignas" "(" (type-name | conditional) ")"
    fn alignas(&mut self) -> Fallible<()> {
        let keyword = self.advance();
        let alignment = self.parenthesized(|parser| match parser.starts_type(parser.next) {
            true => parser
                .type_name()
                .map(|name| parser.expr(ExprKind::AlignofType(name), keyword.origin)),
            false => parser.conditional(),
        })?;
        let arguments = self.tree.expr_lists.list(&[alignment]);
        let (name, origin) = (keyword.symbol(), keyword.origin);
        self.tree.attributes.push(ast::Attribute {
            kind: AttributeKind::Aligned,
            name,
            arguments,
            is_alignas: true,
            origin,
        });
        Ok(())
    }

    /// tag = ("struct" | "union") name? ("{" member-declaration* "}")?
    ///     | "enum" name? (":" type-name)? ("{" enumerators "}")?
    fn tag(&mut self) -> Fallible<BaseType> {
        let keyword = self.advance();
        let kind = match keyword.kind {
            Struct => TagKind::Struct,
            Union => TagKind::Union,
            _ => TagKind::Enum,
        };
        let mut attributes = self.more_attributes(List::default())?;
        let origin = if self.at(Identifier) {
            self.next.origin
        } else {
            keyword.origin
        };
        let name = self.at(Identifier).then(|| self.advance().symbol());
        let has_underlying =
            kind == TagKind::Enum && self.starts_type(self.peek(1)) && self.eat(Colon);
        let underlying = if has_underlying {
            Some(self.type_name()?)
        } else {
            None
        };
        let (mut body, mut pack) = (TagBody::None, None);
        if self.at(LeftBrace) {
            let open = self.advance().origin;
            body = if kind == TagKind::Enum {
                self.enumerators()?
            } else {
                self.members()?
            };
            pack = self.lexemes.pragmas.settings_at(self.position).pack;
            self.close_brace(open)?;
            attributes = self.more_attributes(attributes)?;
        } else if name.is_none() {
            return Err(self.expected("a name or `{`"));
        }
        Ok(BaseType::Tag(self.tree.tags.push(Tag {
            kind,
            name,
            body,
            underlying,
            attributes,
            pack,
            origin,
        })))
    }

    fn members(&mut self) -> Fallible<TagBody> {
        let members = self.tree.stmt_lists.open();
        while !matches!(self.next.kind, RightBrace | End) {
            self.item(Self::member_declaration)?;
        }
        Ok(TagBody::Members(self.tree.stmt_lists.close(members)))
    }

    /// enumerators = name ("=" conditional)? ("," enumerators?)?
    fn enumerators(&mut self) -> Fallible<TagBody> {
        let enumerators = self.tree.declarators.open();
        loop {
            let origin = self.next.origin;
            let name = self.identifier("the name of an enumerator")?;
            self.ignored_attributes()?;
            let value = if self.eat(Equal) {
                Some(self.conditional()?)
            } else {
                None
            };
            self.declare(name, false);
            self.tree.declarators.push(Declarator {
                value,
                ..Declarator::bare(Some(name), origin)
            });
            if !self.eat(Comma) || self.at(RightBrace) {
                return Ok(TagBody::Enumerators(
                    self.tree.declarators.close(enumerators),
                ));
            }
        }
    }
}
