//! Translates one function, straight from its tokens.
//!
//! Blocks are taken in reverse postorder, so each value is met before its uses, except those in a
//! `phi`. Those become the arguments of edges at the end. Blocks that cannot be reached are skipped.

mod arithmetic;
mod assembly;
mod bits;
mod call;
mod control;
mod intrinsic;
mod memory;
mod numeric;

use std::borrow::Cow;
use std::fmt::Display;

use callpipe_core::{Error, Name, Result};
use callpipe_ir::{self as ir, Builder, Constant, Function, Inst, Op, SymbolKind, Value};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use self::control::Blocks;
pub(super) use self::numeric::may_call;
use super::Unit;
use super::cursor::{Cursor, unsupported};
use super::operand::Operand;
use super::outline::{Code, Global};
use super::poison::contain_poison;
use super::promote::promote_slots;
use super::scan::{Kind, Token};
use super::signature::Convention;
use super::types::{Scalar, Type};

/// Our values for one of LLVM's, in the order of [`Type::scalars`].
type Parts = SmallVec<[Value; 2]>;

#[derive(Clone)]
struct Typed {
    ty: Type,
    parts: Parts,
}

impl Typed {
    fn void() -> Self {
        Self::new(Type::Void, [])
    }

    fn new(ty: Type, parts: impl IntoIterator<Item = Value>) -> Self {
        let parts = parts.into_iter().collect();
        Self { ty, parts }
    }
}

struct Body<'a, 'f> {
    unit: &'a Unit<'a>,
    global: &'a Global<'a>,
    code: &'a Code<'a>,
    convention: &'f Convention,
    cursor: Cursor<'a>,
    builder: Builder<'f>,
    locals: FxHashMap<Cow<'a, [u8]>, Typed>,
    blocks: Blocks<'a>,
    /// See [`contain_poison`].
    precautions: Vec<Inst>,
    /// Whether it calls a function such as `setjmp`.
    returns_twice: bool,
}

pub(super) fn translate<'a>(
    unit: &'a Unit<'a>,
    global: &'a Global<'a>,
    code: &'a Code<'a>,
) -> Result<Function> {
    let origin = global.symbol.origin;
    let convention = Convention::new(&code.prototype, unit.machine, origin)?;
    let signature = convention.signature.clone();
    let mut function = Function::new(unit.name(global.name)?, signature, ir::Type::I64, origin);
    let mut body = Body {
        unit,
        global,
        code,
        convention: &convention,
        cursor: unit.text.cursor(code.body.start),
        builder: function.at_end(function.entry()),
        locals: FxHashMap::default(),
        blocks: Blocks::default(),
        precautions: Vec::new(),
        returns_twice: false,
    };
    body.builder.origin = origin;
    let numbered = body.receive_parameters()?;
    body.translate_blocks(numbered)?;
    let (precautions, returns_twice) = (body.precautions, body.returns_twice);
    function.verify()?;
    if !returns_twice {
        promote_slots(&mut function);
    }
    contain_poison(&mut function, &precautions);
    Ok(function)
}

/// A name of LLVM's that suits our text form too.
fn plain_name(name: &[u8]) -> Option<Name> {
    let name = str::from_utf8(name).ok()?.trim_end_matches(".addr");
    let is_plain = name.starts_with(|first: char| first.is_ascii_alphabetic())
        && (name.bytes()).all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    is_plain.then(|| Name::new(name))
}

impl<'a> Body<'a, '_> {
    fn error(&self, message: impl Into<String>) -> Error {
        Error::at(self.builder.origin, message)
    }

    fn unsupported(&self, what: impl Display) -> Error {
        unsupported(self.builder.origin, what)
    }

    /// The error for an operation on a type that it does not take, in LLVM or here.
    fn unsuited(&self, operation: &str, ty: &Type) -> Error {
        self.unsupported(format_args!("`{operation}` of `{ty}`"))
    }

    fn scalars(&self, ty: &Type) -> Result<SmallVec<[Scalar; 2]>> {
        let scalars = ty.scalars(self.builder.origin)?;
        Ok(scalars.into_iter().map(|(_, scalar)| scalar).collect())
    }

    fn define(&mut self, name: Cow<'a, [u8]>, value: Typed) -> Result<()> {
        if let [part] = value.parts[..] {
            match self.builder.as_constant(part) {
                None if self.builder.name_of(part).is_none() => {
                    self.builder.set_name(part, plain_name(&name));
                }
                _ => {}
            }
        }
        match self.locals.insert(name, value) {
            Some(_) => Err(self.error("this name is defined twice")),
            None => Ok(()),
        }
    }

    /// Translates an instruction that is not a terminator, whose opcode has been taken.
    fn instruction(&mut self, opcode: &'a str, name: Option<Token>) -> Result<Typed> {
        let has_nsw = self.cursor.flags()?;
        match opcode {
            "add" | "sub" | "mul" | "udiv" | "sdiv" | "urem" | "srem" | "shl" | "lshr" | "ashr"
            | "and" | "or" | "xor" | "fadd" | "fsub" | "fmul" | "fdiv" | "frem" => {
                let (left, right) = self.two_operands()?;
                self.binary(opcode, has_nsw, left, right)
            }
            "icmp" | "fcmp" => {
                let predicate = self.cursor.advance().word();
                let (left, right) = self.two_operands()?;
                self.compare(opcode, predicate, left, right)
            }
            "trunc" | "zext" | "sext" | "fptrunc" | "fpext" | "fptoui" | "fptosi" | "uitofp"
            | "sitofp" | "ptrtoint" | "ptrtoaddr" | "inttoptr" | "bitcast" => {
                let value = self.typed()?;
                self.cursor.expect("to")?;
                let to = self.cursor.ty()?;
                self.cast(opcode, value, to)
            }
            "fneg" => {
                let Typed { ty, parts } = self.typed()?;
                if !matches!(ty.lane(), Type::Float(_)) {
                    return Err(self.unsuited(opcode, &ty));
                }
                let negate = |&lane| self.builder.op(Op::FNeg, &[lane]);
                Ok(Typed::new(ty, parts.iter().map(negate)))
            }
            "freeze" => {
                let Typed { ty, parts } = self.typed()?;
                let scalars = self.scalars(&ty)?;
                let freeze = |(part, scalar)| match (self.builder.op(Op::Freeze, &[part]), scalar) {
                    (frozen, Scalar::Int(bits)) => self.wrap(frozen, bits),
                    (frozen, Scalar::Float(_)) => frozen,
                };
                Ok(Typed::new(ty, parts.into_iter().zip(scalars).map(freeze)))
            }
            "select" => self.select(),
            "extractvalue" | "insertvalue" => self.access_member(opcode),
            "extractelement" | "insertelement" => self.access_lane(opcode),
            "shufflevector" => self.shuffle(),
            "getelementptr" => {
                let element = self.cursor.ty()?;
                let mut operands = Vec::new();
                while self.cursor.eat_comma_before_operand() {
                    operands.push(self.typed()?);
                }
                self.element_address(&element, &operands)
            }
            "alloca" => self.alloca(name.and_then(|name| plain_name(name.text))),
            "load" => self.load(),
            "store" => self.store(),
            "atomicrmw" => self.atomic_update(),
            "cmpxchg" => self.compare_exchange(),
            "fence" => self.fence(),
            "phi" => self.phi(),
            "tail" | "notail" if self.cursor.eat("call") => self.instruction("call", name),
            "call" => self.call(false),
            "va_arg" => self.va_arg(),
            "landingpad" | "resume" => Err(self.unsupported("exception handling")),
            _ => Err(self.unsupported(format_args!("the instruction `{opcode:.40}`"))),
        }
    }

    /// Takes the metadata after an instruction, and returns the node of the kind `wanted`.
    fn attachments(&mut self, wanted: &str) -> Result<&'a str> {
        let mut found = "";
        while self.cursor.eat(",") {
            if self.cursor.peek().kind != Kind::Metadata {
                return Err(self.cursor.unknown("a part of an instruction"));
            }
            let (kind, node) = (self.cursor.advance(), self.cursor.metadata()?);
            if kind.text == wanted.as_bytes() {
                found = node;
            }
        }
        Ok(found)
    }

    /// Parses a type and an operand.
    fn typed(&mut self) -> Result<Typed> {
        let ty = self.cursor.ty()?;
        self.value_of(ty)
    }

    /// The same, after a comma.
    fn next_typed(&mut self) -> Result<Typed> {
        self.cursor.expect(",")?;
        self.typed()
    }

    /// Parses a type and an operand, which must be one scalar of type `ty`.
    fn single(&mut self, ty: &Type) -> Result<Value> {
        let value = self.typed()?;
        self.check_type(&value, ty)?;
        Ok(value.parts[0])
    }

    fn check_type(&self, value: &Typed, ty: &Type) -> Result<()> {
        match value.ty == *ty {
            true => Ok(()),
            false => Err(self.error(format!("expected `{ty}`, found `{}`", value.ty))),
        }
    }

    fn two_operands(&mut self) -> Result<(Typed, Typed)> {
        let left = self.typed()?;
        self.cursor.expect(",")?;
        let right = self.value_of(left.ty.clone())?;
        Ok((left, right))
    }

    /// Parses an operand of type `ty`.
    fn value_of(&mut self, ty: Type) -> Result<Typed> {
        let operand = self.cursor.operand(&ty)?;
        self.evaluate(&ty, &operand)
    }

    fn evaluate(&mut self, ty: &Type, operand: &Operand) -> Result<Typed> {
        let scalars = match operand {
            Operand::Local(_) => SmallVec::new(),
            _ => self.scalars(ty)?,
        };
        let parts = match operand {
            Operand::Local(name) => {
                let Some(value) = self.locals.get(name.text) else {
                    let message = format!("`%{}` is not defined before this use", name.string());
                    return Err(Error::at(self.unit.text.origin(*name), message));
                };
                self.check_type(value, ty)?;
                value.parts.clone()
            }
            Operand::Global(name) => {
                let (name, global) = self.unit.global(*name)?;
                let address = self.builder.address_of(name);
                smallvec![match global.symbol.kind {
                    SymbolKind::ThreadLocal => self.builder.op(Op::ThreadAddress, &[address]),
                    _ => address,
                }]
            }
            Operand::Label(label) => {
                smallvec![(self.builder).address_of(self.unit.label(label[0], label[1].text)?)]
            }
            Operand::Number(number) => smallvec![self.number(scalars[0], *number)],
            Operand::Limbs(limbs) => (scalars.iter().zip(limbs))
                .map(|(&scalar, &limb)| self.number(scalar, limb.into()))
                .collect(),
            Operand::Bytes(bytes) => (bytes.iter())
                .map(|&byte| self.number(Scalar::Int(8), byte.into()))
                .collect(),
            Operand::Zero => scalars.iter().map(|&it| self.number(it, 0)).collect(),
            Operand::Undefined => scalars.iter().map(|&it| self.undefined(it)).collect(),
            Operand::List(members) => {
                let mut parts = Parts::new();
                for ((_, ty), member) in (0..).map_while(|index| ty.member(index)).zip(members) {
                    parts.extend(self.evaluate(ty, member)?.parts);
                }
                parts
            }
            Operand::Splat(lane) => {
                smallvec![self.evaluate(ty.lane(), lane)?.parts[0]; scalars.len()]
            }
            Operand::Cast(opcode, from) => {
                let from = self.evaluate(&from.0, &from.1)?;
                self.cast(opcode, from, ty.clone())?.parts
            }
            Operand::Binary(opcode, operands) => {
                let left = self.evaluate(ty, &operands[0])?;
                let right = self.evaluate(ty, &operands[1])?;
                self.binary(opcode, false, left, right)?.parts
            }
            Operand::Element(element, operands) => {
                let evaluate = |(ty, operand): &(Type, Operand)| self.evaluate(ty, operand);
                let operands = operands.iter().map(evaluate).collect::<Result<Vec<_>>>()?;
                let address = self.element_address(element, &operands)?;
                self.check_type(&address, ty)?;
                address.parts
            }
        };
        let ty = ty.clone();
        Ok(Typed { ty, parts })
    }

    fn number(&mut self, scalar: Scalar, number: i128) -> Value {
        let kept = number as u128 & u128::MAX >> (128 - scalar.bits());
        self.builder.number(scalar.container(), kept as i128)
    }

    /// The upper bits of a narrow integer's container must be zero, so it cannot be our `undef`.
    fn undefined(&mut self, scalar: Scalar) -> Value {
        match scalar.container() {
            ty if ty.bits() == scalar.bits() => self.builder.constant(ty, Constant::Undefined),
            ty => self.builder.number(ty, 0),
        }
    }

    fn choose(&mut self, condition: Value, if_true: Value, if_false: Value) -> Value {
        match self.builder.as_number(condition) {
            Some(0) => if_false,
            Some(_) => if_true,
            None => self.builder.op(Op::Select, &[condition, if_true, if_false]),
        }
    }

    fn select(&mut self) -> Result<Typed> {
        let (condition, first, second) = (self.typed()?, self.next_typed()?, self.next_typed()?);
        self.check_type(&second, &first.ty)?;
        if condition.ty != Type::Int(1) {
            self.check_type(&condition, &first.ty.with_lane(Type::Int(1)))?;
        }
        let lanes = (condition.parts.iter().cycle()).zip(first.parts.iter().zip(&second.parts));
        let parts = lanes.map(|(&condition, (&a, &b))| self.choose(condition, a, b));
        Ok(Typed::new(first.ty.clone(), parts))
    }

    fn access_member(&mut self, opcode: &str) -> Result<Typed> {
        let mut whole = self.typed()?;
        let inserted = match opcode {
            "insertvalue" => Some(self.next_typed()?),
            _ => None,
        };
        let (mut ty, mut start) = (&whole.ty, 0);
        while self.cursor.eat_comma_before_operand() {
            let index = self.cursor.number()?;
            let missing = || self.error(format!("`{ty}` has no member {index}"));
            let (_, member) = ty.member(index).ok_or_else(missing)?;
            start += match ty {
                Type::Struct(layout) => {
                    let before = &layout.fields[..index as usize];
                    before.iter().map(|(_, ty)| ty.scalar_count()).sum()
                }
                _ => index * member.scalar_count(),
            } as usize;
            ty = member;
        }
        let parts = &mut whole.parts[start..][..ty.scalar_count() as usize];
        let Some(inserted) = inserted else {
            return Ok(Typed::new(ty.clone(), parts.iter().copied()));
        };
        self.check_type(&inserted, ty)?;
        parts.copy_from_slice(&inserted.parts);
        Ok(whole)
    }

    fn access_lane(&mut self, opcode: &str) -> Result<Typed> {
        let Typed { ty, mut parts } = self.typed()?;
        let inserted = match opcode {
            "insertelement" => Some(self.next_typed()?),
            _ => None,
        };
        let index = self.next_typed()?;
        let (Type::Vector(..), Type::Int(..=128)) = (&ty, &index.ty) else {
            return Err(self.unsuited(opcode, &ty));
        };
        let is_lane = |this: &mut Self, lane: usize| match this.builder.as_number(index.parts[0]) {
            Some(number) => (this.builder).number(ir::Type::I32, number == lane as i128),
            None => (this.builder).binary_with(Op::Eq, index.parts[0], lane as i128),
        };
        let Some(inserted) = inserted else {
            let mut chosen = parts[0];
            for (lane, &part) in parts.iter().enumerate().skip(1) {
                let condition = is_lane(self, lane);
                chosen = self.choose(condition, part, chosen);
            }
            return Ok(Typed::new(ty.lane().clone(), [chosen]));
        };
        self.check_type(&inserted, ty.lane())?;
        for (lane, part) in parts.iter_mut().enumerate() {
            let condition = is_lane(self, lane);
            *part = self.choose(condition, inserted.parts[0], *part);
        }
        Ok(Typed { ty, parts })
    }

    fn shuffle(&mut self) -> Result<Typed> {
        let (mut lanes, second, mask) = (self.typed()?, self.next_typed()?, self.next_typed()?);
        self.check_type(&second, &lanes.ty)?;
        let (Type::Vector(_, lane), Type::Vector(..)) = (&second.ty, &mask.ty) else {
            return Err(self.unsuited("shufflevector", &lanes.ty));
        };
        lanes.parts.extend(second.parts);
        let undefined = self.undefined(self.scalars(lane)?[0]);
        let chosen = mask
            .parts
            .iter()
            .map(|&index| match self.builder.as_constant(index)? {
                Constant::Number(index) => lanes.parts.get(usize::try_from(index).ok()?).copied(),
                Constant::Undefined => Some(undefined),
                _ => None,
            });
        let parts = chosen.collect::<Option<_>>();
        Ok(Typed {
            ty: mask.ty.with_lane(Type::clone(lane)),
            parts: parts.ok_or_else(|| self.error("a mask must be numbers of lanes"))?,
        })
    }
}
