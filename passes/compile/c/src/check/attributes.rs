//! What a declaration's attributes ask for.

use callpipe_core::Severity;
use callpipe_ir::Attribute;

use super::Checker;
use crate::arithmetic::Basic;
use crate::ast;
use crate::attribute::{AttributeKind, visibility, without_underscores};
use crate::float::Format;
use crate::lex::StringId;
use crate::list::List;
use crate::report::Fallible;
use crate::typed::Properties;
use crate::types::{Class, Type, TypeKind};

/// The limit of ELF tools, and gcc's.
const MAX_ALIGN: i128 = 1 << 28;
const LAST_PRIORITY: u16 = u16::MAX;

/// A machine mode, which picks a type by its size.
#[derive(Clone, Copy)]
enum Mode {
    Integer(u32),
    Float(Basic),
    Complex(Basic),
}

#[derive(Default)]
pub(super) struct Requests {
    pub align: Option<u32>,
    /// The largest `_Alignas`, which unlike `aligned` may not be less than the type's.
    pub alignas: Option<u32>,
    pub is_packed: bool,
    pub is_transparent: bool,
    pub may_alias: bool,
    pub may_be_unused: bool,
    pub cleanup: Option<ast::ExprId>,
    pub alias: Option<StringId>,
    pub properties: Properties,
    mode: Option<Mode>,
}

impl Requests {
    pub fn mode_bits(&self) -> Option<u32> {
        if let Some(Mode::Integer(bits)) = self.mode {
            Some(bits)
        } else {
            None
        }
    }
}

impl Properties {
    /// Adds what a later declaration says.
    pub(super) fn merge(&mut self, new: Properties) {
        for &attribute in Attribute::ALL
            .iter()
            .filter(|&&attribute| new.attributes.contains(attribute))
        {
            self.attributes.insert(attribute);
        }
        self.visibility = new.visibility.or(self.visibility);
        self.align = self.align.max(new.align);
        self.asm_label = self.asm_label.or(new.asm_label);
        self.section = new.section.or(self.section);
        self.march = new.march.or(self.march);
        self.constructor = new.constructor.or(self.constructor);
        self.destructor = new.destructor.or(self.destructor);
        self.is_weak |= new.is_weak;
        self.is_weak_reference |= new.is_weak_reference;
        self.resolver = new.resolver.or(self.resolver);
        self.is_common |= new.is_common;
        self.is_never_common |= new.is_never_common;
        self.is_gnu_inline |= new.is_gnu_inline;
        self.is_unavailable |= new.is_unavailable;
        self.objection = new.objection.or(self.objection);
        self.size_arguments = new.size_arguments.or(self.size_arguments);
    }
}

impl Checker<'_> {
    #[inline]
    pub(super) fn requests(&mut self, lists: &[List<ast::Attribute>]) -> Fallible<Requests> {
        let (origin, mut requests) = (self.origin, Requests::default());
        for &list in lists.iter().filter(|list| !list.is_empty()) {
            for attribute in &self.ast.attributes[list] {
                self.origin = attribute.origin;
                self.request(attribute, &mut requests)?;
            }
        }
        self.origin = origin;
        Ok(requests)
    }

    #[inline(never)]
    fn request(&mut self, attribute: &ast::Attribute, requests: &mut Requests) -> Fallible<()> {
        let argument = self.ast.expr_lists[attribute.arguments].first().copied();
        let written = argument.map(|argument| self.ast.exprs[argument].kind);
        let string = |this: &Self| match written {
            Some(ast::ExprKind::String(string)) => Ok(string),
            _ => this.fail(format!(
                "the attribute `{}` takes a string",
                this.name(attribute.name)
            )),
        };
        let properties = &mut requests.properties;
        match attribute.kind {
            AttributeKind::Aligned => {
                let align = argument.map_or(Ok(Some(self.platform.max_align)), |align| {
                    self.alignment(align)
                })?;
                requests.align = requests.align.max(align);
                requests.alignas = requests.alignas.max(align.filter(|_| attribute.is_alignas));
                properties.align = requests.align;
            }
            AttributeKind::Alias => requests.alias = Some(string(self)?),
            AttributeKind::Section => properties.section = Some(string(self)?),
            AttributeKind::Target => {
                let options = &self.ast.expr_lists[attribute.arguments];
                properties.march = Some(self.extended_processor(properties.march, options)?);
            }
            AttributeKind::Visibility => {
                properties.visibility =
                    Some(visibility(&self.unit.text(string(self)?), self.origin)?)
            }
            AttributeKind::Cleanup if argument.is_none() => {
                return self.fail("the attribute `cleanup` takes a function");
            }
            AttributeKind::Cleanup => requests.cleanup = argument,
            AttributeKind::Constructor => properties.constructor = Some(self.priority(argument)?),
            AttributeKind::Destructor => properties.destructor = Some(self.priority(argument)?),
            AttributeKind::Mode => requests.mode = Some(self.mode(written)?),
            AttributeKind::Packed => requests.is_packed = true,
            AttributeKind::TransparentUnion => requests.is_transparent = true,
            AttributeKind::MayAlias => requests.may_alias = true,
            AttributeKind::Weak => properties.is_weak = true,
            AttributeKind::WeakRef => {
                properties.is_weak_reference = true;
                requests.alias = argument
                    .map(|_| string(self))
                    .transpose()?
                    .or(requests.alias);
            }
            AttributeKind::Ifunc => properties.resolver = Some(string(self)?),
            AttributeKind::Common => properties.is_common = true,
            AttributeKind::NoCommon => properties.is_never_common = true,
            AttributeKind::Unavailable => properties.is_unavailable = true,
            AttributeKind::Error => properties.objection = Some((Severity::Error, string(self)?)),
            AttributeKind::Warning => {
                properties.objection = Some((Severity::Warning, string(self)?))
            }
            AttributeKind::AllocSize => {
                let mut indices = [None; 2];
                let positions = &self.ast.expr_lists[attribute.arguments];
                for (index, &position) in indices.iter_mut().zip(positions) {
                    let (position, _) =
                        self.integer_constant(position, "an argument's position")?;
                    *index = u8::try_from(position.wrapping_sub(1)).ok();
                }
                properties.size_arguments = indices[0].map(|first| (first, indices[1]));
            }
            AttributeKind::NoStackProtector => {
                properties.attributes.insert(Attribute::NoStackProtector)
            }
            AttributeKind::Retain => {
                properties.attributes.insert(Attribute::Used);
                properties.attributes.insert(Attribute::Retain);
            }
            AttributeKind::GnuInline => properties.is_gnu_inline = true,
            AttributeKind::AlwaysInline => properties.attributes.insert(Attribute::AlwaysInline),
            AttributeKind::Cold => properties.attributes.insert(Attribute::Cold),
            AttributeKind::Const => properties.attributes.insert(Attribute::Const),
            AttributeKind::NoInline => properties.attributes.insert(Attribute::NoInline),
            AttributeKind::NoReturn => properties.attributes.insert(Attribute::NoReturn),
            AttributeKind::Pure => properties.attributes.insert(Attribute::Pure),
            AttributeKind::ReturnsTwice => properties.attributes.insert(Attribute::ReturnsTwice),
            AttributeKind::Used => properties.attributes.insert(Attribute::Used),
            AttributeKind::Unused => requests.may_be_unused = true,
            // `vector_size` belongs to the base type, and has been applied to it.
            AttributeKind::VectorSize
            | AttributeKind::Optimize
            | AttributeKind::Hint
            | AttributeKind::Unsupported => {}
        }
        Ok(())
    }

    /// Zero asks for nothing (C17 6.7.5p6).
    fn alignment(&mut self, align: ast::ExprId) -> Fallible<Option<u32>> {
        match self.integer_constant(align, "an alignment")?.0 {
            0 => Ok(None),
            bytes @ 1..=MAX_ALIGN if bytes.count_ones() == 1 => Ok(Some(bytes as u32)),
            _ => self.fail(format!(
                "an alignment must be a power of two, at most {MAX_ALIGN}"
            )),
        }
    }

    fn priority(&mut self, priority: Option<ast::ExprId>) -> Fallible<u16> {
        let Some(priority) = priority else {
            return Ok(LAST_PRIORITY);
        };
        let (priority, _) = self.integer_constant(priority, "a priority")?;
        u16::try_from(priority)
            .or_else(|_| self.fail(format!("a priority must be from 0 to {LAST_PRIORITY}")))
    }

    fn mode(&self, written: Option<ast::ExprKind>) -> Fallible<Mode> {
        let Some(ast::ExprKind::Name(name)) = written else {
            return self.fail("the attribute `mode` takes a name, such as `SI`");
        };
        let model = &self.unit.types.model;
        let quad = if model.format(Basic::LongDouble) == model.format(Basic::Float128) {
            Basic::LongDouble
        } else {
            Basic::Float128
        };
        let has_extended = model.long_double == Format::Extended;
        Ok(
            match without_underscores(self.unit.lexemes.symbols.bytes(name)) {
                b"QI" | b"byte" => Mode::Integer(8),
                b"HI" => Mode::Integer(16),
                b"SI" => Mode::Integer(32),
                b"DI" => Mode::Integer(64),
                b"TI" => Mode::Integer(128),
                b"word"
                | b"pointer"
                | b"unwind_word"
                | b"libgcc_cmp_return"
                | b"libgcc_shift_count" => Mode::Integer(model.pointer_bits),
                b"SF" => Mode::Float(Basic::Float),
                b"DF" => Mode::Float(Basic::Double),
                b"XF" if has_extended => Mode::Float(Basic::LongDouble),
                b"TF" => Mode::Float(quad),
                b"SC" => Mode::Complex(Basic::Float),
                b"DC" => Mode::Complex(Basic::Double),
                b"XC" if has_extended => Mode::Complex(Basic::LongDouble),
                b"TC" => Mode::Complex(quad),
                _ => return self.fail(format!("the mode `{}` is not supported", self.name(name))),
            },
        )
    }

    #[inline]
    pub(super) fn apply_mode(&mut self, ty: Type, requests: &Requests) -> Fallible<Type> {
        let Some(mode) = requests.mode else {
            return Ok(ty);
        };
        let types = &mut self.unit.types;
        let resized = match (mode, types.class(ty)) {
            (Mode::Integer(bits), Class::Integer) => types
                .model
                .integer(bits, types[ty].is_signed)
                .map(Type::basic),
            // `mode` names the lanes of a vector, whose size stays.
            (Mode::Integer(bits), Class::Vector) if types[ty].basic.is_integer() => {
                let lanes = u16::try_from(types[ty].size * 8 / u64::from(bits))
                    .ok()
                    .filter(|&lanes| lanes > 0);
                types
                    .model
                    .integer(bits, types[ty].is_signed)
                    .zip(lanes)
                    .map(|(lane, lanes)| types.intern(TypeKind::Vector(lane, lanes)))
            }
            (Mode::Float(basic), Class::Float) => Some(Type::basic(basic)),
            (Mode::Complex(basic), Class::Complex) => Some(types.intern(TypeKind::Complex(basic))),
            _ => None,
        };
        match resized {
            Some(resized) => Ok(resized.with(ty.qualifiers())),
            None => self.fail(format!(
                "this mode cannot be applied to `{}` on this target",
                self.spell(ty)
            )),
        }
    }

    /// In a typedef, `aligned` and `may_alias` belong to the type and not to an object.
    pub(super) fn apply_to_typedef(&mut self, ty: Type, requests: &Requests) -> Fallible<Type> {
        let ty = self.apply_mode(ty, requests)?;
        if requests.alignas.is_some() {
            return self.fail("`_Alignas` applies to objects and members, not to types");
        }
        let types = &mut self.unit.types;
        if let Some(tag) = types
            .record(ty)
            .filter(|_| requests.is_transparent && types.is_union(ty))
        {
            types.tags[tag].is_transparent = true;
        }
        Ok(if requests.align.is_some() || requests.may_alias {
            types.variant(ty, requests.align, requests.may_alias)
        } else {
            ty
        })
    }
}
