//! Operands: the names of values, and constants of every form.

use callpipe_core::{Error, Result};
use callpipe_ir as ir;

use super::cursor::{Cursor, unsupported};
use super::scan::{Kind, Token};
use super::types::{LIMB, Type};

/// An operand as it is written. Its type is known from its place, and its form suits that type.
#[derive(Clone, Debug)]
pub enum Operand<'a> {
    Local(Token<'a>),
    Global(Token<'a>),
    /// `blockaddress`, with the function and the block.
    Label(Box<[Token<'a>; 2]>),
    /// An integer, or the bits of a float.
    Number(i128),
    /// An integer of more than 128 bits.
    Limbs(Vec<u64>),
    Zero,
    /// `undef`, or `poison`, which may stand for it.
    Undefined,
    Bytes(Vec<u8>),
    /// The members of an aggregate or a vector.
    List(Vec<Operand<'a>>),
    Splat(Box<Operand<'a>>),
    Cast(&'a str, Box<(Type, Operand<'a>)>),
    Binary(&'a str, Box<[Operand<'a>; 2]>),
    /// `getelementptr`, with the type that it steps through, the base and the indices.
    Element(Type, Vec<(Type, Operand<'a>)>),
}

/// The promises that an operation may make. Only `nsw` is kept, which is safe since each just makes
/// more results poison, or allows more results.
const FLAGS: [&str; 17] = [
    "nsw", "nuw", "nusw", "inbounds", "inrange", "exact", "disjoint", "nneg", "samesign", "fast",
    "nnan", "ninf", "nsz", "arcp", "contract", "afn", "reassoc",
];

impl<'a> Cursor<'a> {
    /// Skips an operation's flags, and says whether `nsw` is among them.
    pub fn flags(&mut self) -> Result<bool> {
        let mut has_nsw = false;
        while FLAGS.contains(&self.peek().word()) {
            let flag = self.advance();
            has_nsw |= flag.is("nsw");
            if flag.is("inrange") {
                self.skip_enclosed("(", ")")?;
            }
        }
        Ok(has_nsw)
    }

    pub fn typed_operand(&mut self) -> Result<(Type, Operand<'a>)> {
        let ty = self.ty()?;
        let operand = self.operand(&ty)?;
        Ok((ty, operand))
    }

    pub fn operand(&mut self, ty: &Type) -> Result<Operand<'a>> {
        let token = self.peek();
        let operand = match (token.kind, token.word(), ty) {
            (Kind::Local, ..) => Operand::Local(token),
            (Kind::Global, _, Type::Pointer) => Operand::Global(token),
            (_, "zeroinitializer", _) | (_, "null", Type::Pointer) => Operand::Zero,
            (_, "undef" | "poison", _) => Operand::Undefined,
            (_, word @ ("true" | "false"), Type::Int(1)) => {
                Operand::Number((word == "true").into())
            }
            (_, word, &Type::Int(bits)) if let Some(number) = integer(word, bits) => number,
            (_, word, &Type::Float(ty)) if let Some(bits) = float(word, ty) => {
                Operand::Number(bits as i128)
            }
            (Kind::Bytes, _, Type::Array(count, element)) if **element == Type::Int(8) => {
                let bytes = token.unescaped();
                if bytes.len() as u64 != *count {
                    return Err(self.error(format!("expected {count} bytes")));
                }
                Operand::Bytes(bytes)
            }
            (_, _, Type::Other(..)) => {
                return Err(unsupported(
                    self.origin(),
                    format!("a value of type `{ty}`"),
                ));
            }
            (Kind::Punctuation, ..) => return self.nested(|this| this.members(ty)),
            _ => return self.nested(|this| this.expression(ty)),
        };
        self.advance();
        Ok(operand)
    }

    /// An operand after its type, which must be `ty`.
    fn operand_stated_as(&mut self, ty: &Type) -> Result<Operand<'a>> {
        let origin = self.origin();
        match self.ty()? {
            stated if stated == *ty => self.operand(ty),
            stated => Err(Error::at(
                origin,
                format!("expected `{ty}`, found `{stated}`"),
            )),
        }
    }

    fn members(&mut self, ty: &Type) -> Result<Operand<'a>> {
        let is_packed = matches!(ty, Type::Struct(_)) && self.eat("<");
        let (open, close) = match ty {
            Type::Struct(_) => ("{", "}"),
            Type::Array(..) => ("[", "]"),
            Type::Vector(..) => ("<", ">"),
            _ => return Err(self.expected(&format!("a value of type `{ty}`"))),
        };
        let origin = self.origin();
        let miscounted = || Error::at(origin, format!("expected {} members", ty.member_count()));
        self.expect(open)?;
        let mut index = 0;
        let members = self.list(close, |this| {
            let (_, member) = ty.member(index).ok_or_else(miscounted)?;
            index += 1;
            this.operand_stated_as(member)
        })?;
        if is_packed {
            self.expect(">")?;
        }
        match index == ty.member_count() {
            true => Ok(Operand::List(members)),
            false => Err(miscounted()),
        }
    }

    fn expression(&mut self, ty: &Type) -> Result<Operand<'a>> {
        let start = *self;
        let word = self.advance().word();
        if matches!(word, "dso_local_equivalent" | "no_cfi") {
            return self.operand(ty);
        }
        self.flags()?;
        let unknown = || start.unknown(&format!("a value of type `{ty}`"));
        if !self.eat("(") {
            return Err(unknown());
        }
        let operand = match word {
            "getelementptr" if *ty.lane() == Type::Pointer => {
                let element = self.ty()?;
                self.expect(",")?;
                return Ok(Operand::Element(
                    element,
                    self.list(")", Self::typed_operand)?,
                ));
            }
            "splat" if matches!(ty, Type::Vector(..)) => {
                Operand::Splat(self.operand_stated_as(ty.lane())?.into())
            }
            "blockaddress" if *ty == Type::Pointer => {
                let function = self.take(Kind::Global, "a function")?;
                self.expect(",")?;
                Operand::Label([function, self.take(Kind::Local, "a block")?].into())
            }
            "trunc" | "zext" | "sext" | "ptrtoint" | "inttoptr" | "bitcast" => {
                let from = self.typed_operand()?;
                self.expect("to")?;
                if self.ty()? != *ty {
                    return Err(start.error(format!("expected a value of type `{ty}`")));
                }
                Operand::Cast(word, from.into())
            }
            "add" | "sub" | "mul" | "xor" | "shl" => {
                let left = self.operand_stated_as(ty)?;
                self.expect(",")?;
                Operand::Binary(word, [left, self.operand_stated_as(ty)?].into())
            }
            _ => return Err(unknown()),
        };
        self.expect(")")?;
        Ok(operand)
    }
}

fn integer(word: &str, bits: u32) -> Option<Operand<'static>> {
    if bits <= 128 {
        let unsigned = |_| word.parse::<u128>().map(|number| number as i128);
        return word.parse().or_else(unsigned).ok().map(Operand::Number);
    }
    let digits = word.strip_prefix('-').unwrap_or(word);
    let is_negative = digits.len() < word.len();
    if digits.is_empty() || digits.len() > bits as usize {
        return None;
    }
    let mut limbs = vec![0u64; bits.div_ceil(LIMB) as usize];
    let mut multiply_add = |factor: u64, flip: u64, mut carry: u128| {
        for limb in &mut limbs {
            carry += u128::from(*limb ^ flip) * u128::from(factor);
            (*limb, carry) = (carry as u64, carry >> LIMB);
        }
    };
    for digit in digits.chars() {
        multiply_add(10, 0, digit.to_digit(10)?.into());
    }
    if is_negative {
        multiply_add(1, !0, 1);
    }
    Some(Operand::Limbs(limbs))
}

/// The bits of a float. LLVM spells a `float` as the `double` of the same value.
fn float(word: &str, ty: ir::Type) -> Option<u128> {
    let hexadecimal = |prefix| u128::from_str_radix(word.strip_prefix(prefix)?, 16).ok();
    let double = match ty {
        ir::Type::F80 => return hexadecimal("0xK"),
        // The low half is written first.
        ir::Type::F128 => return hexadecimal("0xL").map(|bits| bits.rotate_left(64)),
        _ if let Some(bits) = hexadecimal("0x") => f64::from_bits(bits.try_into().ok()?),
        _ => word.parse().ok()?,
    };
    let bits = double.to_bits();
    Some(match ty {
        ir::Type::F64 => bits.into(),
        // A conversion by the host might change the payload.
        _ if double.is_nan() => (bits >> 32 & 1 << 31 | bits >> 29 & 0x7fff_ffff).into(),
        _ => (double as f32).to_bits().into(),
    })
}

/// What one index of a `getelementptr` adds to the address.
pub enum Step {
    /// These bytes, for a field of a struct.
    Field(u64),
    /// The index times these bytes.
    Scaled(u64),
}

/// The step for each index, given as a number if it is one. The first steps over whole `element`s.
pub fn steps(element: &Type, indices: impl Iterator<Item = Option<i128>>) -> Option<Vec<Step>> {
    let (mut steps, mut ty) = (Vec::new(), element);
    for index in indices {
        steps.push(match ty {
            _ if steps.is_empty() => Step::Scaled(ty.size()),
            Type::Array(_, inner) | Type::Vector(_, inner) => {
                ty = inner;
                Step::Scaled(ty.size())
            }
            _ => {
                let offset;
                (offset, ty) = ty.member(index?.try_into().ok()?)?;
                Step::Field(offset)
            }
        });
    }
    Some(steps)
}
