//! LLVM's types, their layout, and the scalars that stand for a value of each.

use std::fmt;
use std::sync::Arc;

use callpipe_core::{Error, Origin, Result};
use callpipe_ir as ir;
use smallvec::SmallVec;

use super::cursor::{Cursor, MAX_DEPTH, unsupported};
use super::scan::Kind;

/// No address space has room for a larger object.
const MAX_SIZE: u64 = 1 << 48;

/// The most scalars in one value. Each instruction is repeated for each of them.
const MAX_SCALARS: u64 = 4096;

/// An integer of more than 128 bits is kept in limbs of this many, the lowest first.
pub const LIMB: u32 = 64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Type {
    Int(u32),
    Float(ir::Type),
    Pointer,
    Vector(u32, Arc<Type>),
    Array(u64, Arc<Type>),
    Struct(Arc<Struct>),
    Void,
    /// One that may be named, with its size, but of which there can be no value.
    Other(&'static str, u8),
}

#[derive(Debug, Eq)]
pub struct Struct {
    name: Option<String>,
    /// Each with its offset.
    pub fields: Vec<(u64, Type)>,
    size: u64,
    align: u32,
    scalars: u64,
    depth: u32,
}

impl PartialEq for Struct {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name && (self.name.is_some() || self.fields == other.fields)
    }
}

/// What one of our values holds. An integer is zero-extended to fill its container.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scalar {
    Int(u32),
    Float(ir::Type),
}

impl Scalar {
    pub fn bits(self) -> u32 {
        match self {
            Scalar::Int(bits) => bits,
            Scalar::Float(ty) => ty.bits(),
        }
    }

    pub fn container(self) -> ir::Type {
        match self {
            Scalar::Int(bits) => container(bits),
            Scalar::Float(ty) => ty,
        }
    }
}

/// The narrowest of our types that holds an integer of `bits`.
pub fn container(bits: u32) -> ir::Type {
    ir::Type::int(bits.next_power_of_two().max(32))
}

/// The scalars of a value, each with its offset in memory.
pub type Scalars = SmallVec<[(u64, Scalar); 2]>;

impl Type {
    pub fn structure(name: Option<String>, members: Vec<Type>, is_packed: bool) -> Self {
        let (mut size, mut align, mut scalars, mut depth) = (0u64, 1, 0u64, 0);
        let mut fields = Vec::with_capacity(members.len());
        for member in members {
            let own = if is_packed { 1 } else { member.align() };
            let offset = size.next_multiple_of(own.into());
            size = (offset + member.size()).min(MAX_SIZE + 1);
            align = align.max(own);
            scalars = scalars.saturating_add(member.scalar_count());
            depth = depth.max(member.depth());
            fields.push((offset, member));
        }
        Type::Struct(Arc::new(Struct {
            name,
            fields,
            size: size.next_multiple_of(align.into()),
            align,
            scalars,
            depth: depth + 1,
        }))
    }

    /// The width of a scalar or a vector.
    pub fn bits(&self) -> Option<u32> {
        match self {
            Type::Int(bits) => Some(*bits),
            Type::Float(ty) => Some(ty.bits()),
            Type::Pointer => Some(64),
            Type::Vector(count, lane) => Some(count * lane.bits()?),
            _ => None,
        }
    }

    /// The distance between two in an array.
    pub fn size(&self) -> u64 {
        match self {
            Type::Array(count, element) => count.saturating_mul(element.size()),
            Type::Struct(layout) => layout.size,
            Type::Other(_, bytes) => (*bytes).into(),
            _ => (self.bits().unwrap_or(0).div_ceil(8))
                .next_multiple_of(self.align())
                .into(),
        }
    }

    pub fn align(&self) -> u32 {
        let natural = || self.bits().unwrap_or(0).div_ceil(8).next_power_of_two();
        match self {
            Type::Array(_, element) => element.align(),
            Type::Struct(layout) => layout.align,
            Type::Other(_, bytes) => (*bytes).max(1).into(),
            Type::Vector(..) => natural(),
            _ => natural().min(16),
        }
    }

    fn depth(&self) -> u32 {
        match self {
            Type::Array(_, element) => element.depth() + 1,
            Type::Struct(layout) => layout.depth,
            _ => 0,
        }
    }

    pub fn scalar_count(&self) -> u64 {
        match self {
            Type::Void => 0,
            Type::Int(bits @ 129..) => bits.div_ceil(LIMB).into(),
            Type::Vector(count, _) => (*count).into(),
            Type::Array(count, element) => count.saturating_mul(element.scalar_count()),
            Type::Struct(layout) => layout.scalars,
            _ => 1,
        }
    }

    /// The type of a vector's lanes, or any other type itself.
    pub fn lane(&self) -> &Type {
        if let Type::Vector(_, lane) = self {
            lane
        } else {
            self
        }
    }

    /// The type with as many lanes of another type.
    pub fn with_lane(&self, lane: Type) -> Type {
        match self {
            Type::Vector(count, _) => Type::Vector(*count, lane.into()),
            _ => lane,
        }
    }

    /// The scalar that it is, if it is just one.
    pub fn scalar(&self) -> Option<Scalar> {
        match *self {
            Type::Int(bits @ ..=128) => Some(Scalar::Int(bits)),
            Type::Pointer => Some(Scalar::Int(64)),
            Type::Float(ty) => Some(Scalar::Float(ty)),
            _ => None,
        }
    }

    /// Whether it is a vector whose lanes share bytes in memory.
    pub fn is_bit_vector(&self) -> bool {
        matches!(self, Type::Vector(_, lane) if lane.bits().is_some_and(|bits| bits % 8 != 0))
    }

    /// How many members or lanes it has.
    pub fn member_count(&self) -> u64 {
        match self {
            Type::Vector(count, _) => (*count).into(),
            Type::Array(count, _) => *count,
            Type::Struct(layout) => layout.fields.len() as u64,
            _ => 0,
        }
    }

    /// A member or a lane, with its offset.
    pub fn member(&self, index: u64) -> Option<(u64, &Type)> {
        match self {
            _ if index >= self.member_count() => None,
            Type::Vector(_, lane) => Some((index * u64::from(lane.bits()?) / 8, lane)),
            Type::Array(_, element) => Some((index * element.size(), element)),
            Type::Struct(layout) => {
                let (offset, ty) = &layout.fields[index as usize];
                Some((*offset, ty))
            }
            _ => None,
        }
    }

    /// Visits each part of a value that is neither a struct nor an array, with its offset.
    pub fn for_each_part(
        &self,
        (offset, origin): (u64, Origin),
        visit: &mut impl FnMut(u64, &Type) -> Result<()>,
    ) -> Result<()> {
        match (self, self.scalar_count()) {
            (_, 0) => Ok(()),
            (_, count) if count > MAX_SCALARS => Err(unsupported(
                origin,
                format_args!("a value of more than {MAX_SCALARS} scalars"),
            )),
            (Type::Array(..) | Type::Struct(_), _) => (0..)
                .map_while(|index| self.member(index))
                .try_for_each(|(own, ty)| ty.for_each_part((offset + own, origin), visit)),
            _ => visit(offset, self),
        }
    }

    pub fn scalars(&self, origin: Origin) -> Result<Scalars> {
        let mut all = Scalars::new();
        self.for_each_part((0, origin), &mut |offset, part| {
            let at = |bit: u32| offset + u64::from(bit / 8);
            match (part, part.lane().scalar()) {
                (_, Some(lane)) => {
                    let lanes = 0..part.scalar_count() as u32;
                    all.extend(lanes.map(|index| (at(index * lane.bits()), lane)));
                }
                (&Type::Int(bits), _) => {
                    let starts = (0..bits).step_by(LIMB as usize);
                    all.extend(starts.map(|bit| (at(bit), Scalar::Int(LIMB.min(bits - bit)))));
                }
                _ => {
                    return Err(unsupported(
                        origin,
                        format_args!("a value of type `{part}`"),
                    ));
                }
            }
            Ok(())
        })?;
        Ok(all)
    }
}

const FLOATS: [(&str, ir::Type); 4] = [
    ("float", ir::Type::F32),
    ("double", ir::Type::F64),
    ("x86_fp80", ir::Type::F80),
    ("fp128", ir::Type::F128),
];

const OTHERS: [(&str, u8); 7] = [
    ("half", 2),
    ("bfloat", 2),
    ("ppc_fp128", 16),
    ("x86_mmx", 8),
    ("metadata", 0),
    ("token", 0),
    ("opaque", 0),
];

impl fmt::Display for Type {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Type::Int(bits) => write!(out, "i{bits}"),
            Type::Float(ty) => {
                let row = FLOATS.iter().find(|row| row.1 == *ty);
                out.write_str(row.map_or("", |row| row.0))
            }
            Type::Pointer => out.write_str("ptr"),
            Type::Vector(count, lane) => write!(out, "<{count} x {lane}>"),
            Type::Array(count, element) => write!(out, "[{count} x {element}]"),
            Type::Struct(layout) if let Some(name) = &layout.name => write!(out, "%{name}"),
            Type::Struct(layout) => {
                let fields = Vec::from_iter(layout.fields.iter().map(|(_, ty)| ty.to_string()));
                write!(out, "{{ {} }}", fields.join(", "))
            }
            Type::Void => out.write_str("void"),
            Type::Other(name, _) => out.write_str(name),
        }
    }
}

fn type_named(word: &str) -> Option<Type> {
    if let Some(Ok(bits @ 1..=65536)) = word.strip_prefix('i').map(str::parse) {
        return Some(Type::Int(bits));
    }
    match word {
        "ptr" => Some(Type::Pointer),
        "void" => Some(Type::Void),
        _ if let Some(row) = FLOATS.iter().find(|row| row.0 == word) => Some(Type::Float(row.1)),
        _ => (OTHERS.iter().find(|row| row.0 == word)).map(|row| Type::Other(row.0, row.1)),
    }
}

impl Cursor<'_> {
    pub fn ty(&mut self) -> Result<Type> {
        let (token, origin) = (self.peek(), self.origin());
        let ty = match token.kind {
            Kind::Word if let Some(ty) = type_named(token.word()) => {
                self.advance();
                ty
            }
            Kind::Local => self.nested(Self::named_type)?,
            Kind::Punctuation => self.nested(|this| this.compound_type(None))?,
            _ => return Err(self.unknown("a type")),
        };
        match self.peek() {
            next if next.is("*") => Err(unsupported(origin, "a typed pointer, of LLVM before 15,")),
            next if next.is("addrspace") => Err(unsupported(self.origin(), "`addrspace`")),
            _ if ty.size() > MAX_SIZE => Err(Error::at(origin, "this type is too large")),
            _ if ty.depth() > MAX_DEPTH => Err(self.too_deep()),
            _ => Ok(ty),
        }
    }

    fn named_type(&mut self) -> Result<Type> {
        let name = self.peek();
        let Some((position, known)) = self.text.types.get(name.text) else {
            return Err(self.error(format!("there is no type `%{}`", name.string())));
        };
        self.advance();
        if let Some(ty) = known.get() {
            return Ok(ty.clone());
        }
        let mut definition = *self;
        definition.position = *position;
        let ty = match definition.peek().kind {
            Kind::Punctuation => definition.compound_type(Some(name.string()))?,
            _ => definition.ty()?,
        };
        Ok(known.get_or_init(|| ty).clone())
    }

    fn compound_type(&mut self, name: Option<String>) -> Result<Type> {
        let origin = self.origin();
        let is_angled = self.eat("<");
        let ty = if self.eat("{") {
            Type::structure(name, self.list("}", Self::ty)?, is_angled)
        } else if is_angled {
            if self.peek().is("vscale") {
                return Err(unsupported(origin, "a scalable vector"));
            }
            let count: u16 = self.number()?;
            self.expect("x")?;
            let lane = self.ty()?;
            if count == 0 || lane.scalar().is_none() || lane == Type::Float(ir::Type::F80) {
                return Err(unsupported(origin, format!("a vector of {count} `{lane}`")));
            }
            Type::Vector(count.into(), lane.into())
        } else if self.eat("[") {
            let count = self.number()?;
            self.expect("x")?;
            let element = self.ty()?;
            self.expect("]")?;
            Type::Array(count, element.into())
        } else {
            return Err(self.expected("a type"));
        };
        if is_angled {
            self.expect(">")?;
        }
        Ok(ty)
    }
}
