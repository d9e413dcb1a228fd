//! Turns the definition of an intrinsic into IR, as it reads it.
//!
//! `a` is the first argument, and so on. A number takes the type of the operand beside it.
//!
//! | Form | Gives |
//! |---|---|
//! | `(add x y)`, `(sext i32 x)` | That operation of the IR, on scalars or in each lane. One on integers sees the bits of floats |
//! | `(:pshufb x y)`, `(:cmpps x y #5)` | That `machine` instruction. It has the type of the result if it is outermost, and otherwise that of `x` |
//! | `(shift shl x n)` | Each lane shifted by one count, of any size |
//! | `(load p)`, `(load p 16)`, `(load p mask)`, `(get p)` | The result's bytes, so many, some lanes, or one lane |
//! | `(store p x)`, `(store p x mask)`, `(prefetch p n)`, `(nothing)` | Nothing |
//! | `(keep x)` | The address of a copy |
//! | `(let x y …)` | The last of the forms after `y`, in which `x` is `y` |
//! | `(asm "text" …)`, `(supports n)`, `(made-by n)` | See [`assembly`](super::assembly) |
//! | Any other | Moves lanes; see [`lanes`](super::lanes) |
//!
//! What comes out is fitted to the result: cut short, or filled up with zeros.

use std::sync::Arc;

use callpipe_ir::{
    Access, Builder, Detail, Instruction, IntrinsicType, Lane, LaneOp, Op, Shape, Type, Value,
    VectorType,
};

use super::table::Definition;
use crate::features::Features;

/// What a form gives.
#[derive(Clone, Copy)]
pub enum Term {
    Value(Value),
    /// It has no type yet.
    Number(i128),
    /// A number that goes into the encoding of an instruction.
    Immediate(i128),
    Nothing,
}

pub struct Expansion<'a, 'b> {
    pub code: &'a mut Builder<'b>,
    pub features: Features,
    pub lane: Lane,
    pub result: Option<Type>,
    pub args: Vec<Term>,
    /// What `let` has named.
    bound: Vec<(&'static str, Term)>,
    /// The text that is still to be read.
    rest: &'static str,
}

pub fn call(
    definition: &Definition,
    features: Features,
    code: &mut Builder,
    args: &[Value],
) -> Option<Value> {
    let mut this = Expansion {
        code,
        features,
        lane: definition.lane.unwrap_or(Lane::I64),
        result: definition.intrinsic.result.value_type(),
        args: Vec::new(),
        bound: Vec::new(),
        rest: definition.text,
    };
    for (&value, ty) in args.iter().zip(&definition.intrinsic.parameters) {
        let term = match (ty, definition.lane) {
            _ if ty.is_constant() => Term::Immediate(this.code.as_number(value)?),
            (IntrinsicType::Vector(_), Some(lane)) => {
                let value = this.in_order(value);
                Term::Value(this.viewed_as(lane, value))
            }
            _ => Term::Value(this.in_order(value)),
        };
        this.args.push(term);
    }
    let term = this.term(true);
    let ty = this.result?;
    let value = this.typed(term, ty);
    let value = this.fitted(value, ty);
    Some(this.in_order(value))
}

impl Expansion<'_, '_> {
    /// The next word, string or parenthesis.
    pub fn token(&mut self) -> &'static str {
        let text = self.rest.trim_start();
        let length = match text.as_bytes()[0] {
            b'(' | b')' => 1,
            b'"' => 2 + text[1..].find('"').expect("a string ends"),
            _ => text.find([' ', ')']).unwrap_or(text.len()),
        };
        let token;
        (token, self.rest) = text.split_at(length);
        token
    }

    pub fn is_at(&self, start: char) -> bool {
        self.rest.trim_start().starts_with(start)
    }

    pub fn term(&mut self, is_outermost: bool) -> Term {
        let word = self.token();
        if word == "(" {
            let term = self.form(is_outermost);
            assert_eq!(self.token(), ")");
            return term;
        } else if let Some(&(_, term)) = self.bound.iter().find(|it| it.0 == word) {
            return term;
        }
        match word.trim_start_matches('#').parse() {
            Ok(number) if word.starts_with('#') => Term::Immediate(number),
            Ok(number) => Term::Number(number),
            Err(_) => self.args[usize::from(word.as_bytes()[0] - b'a')],
        }
    }

    /// The operands that are left in a form.
    fn terms(&mut self) -> Vec<Term> {
        std::iter::from_fn(|| (!self.is_at(')')).then(|| self.term(false))).collect()
    }

    fn form(&mut self, is_outermost: bool) -> Term {
        let head = self.token();
        let value = match (head, Op::from_name(head)) {
            ("let", _) => {
                let binding = (self.token(), self.term(false));
                self.bound.push(binding);
                let mut last = Term::Nothing;
                while !self.is_at(')') {
                    last = self.term(is_outermost);
                }
                return last;
            }
            ("asm", _) => return self.assembly(),
            ("shift", _) => {
                let op = LaneOp::from_name(self.token()).expect("it is a shift");
                let operands = self.terms();
                self.shift(op, operands[0].value(), operands[1].value())
            }
            (_, Some(op)) if op.shape() == Shape::Convert => {
                let (to, from) = (self.token(), self.term(false).value());
                self.convert(op, to, from)
            }
            _ => {
                let operands = self.terms();
                return self.apply(head, &operands, is_outermost);
            }
        };
        Term::Value(value)
    }

    fn apply(&mut self, head: &str, operands: &[Term], is_outermost: bool) -> Term {
        use Term::*;
        let pointer = self.code.pointer_type();
        Value(match (head, operands) {
            ("nothing", []) => return Nothing,
            ("supports" | "made-by", &[Immediate(index)]) => {
                self.ask_processor(head, index as usize)
            }
            ("keep", &[Value(value)]) => self.keep(value),
            ("get", &[Value(address)]) => self.code.load(anywhere(self.lane), address),
            ("load", &[Value(address), ref more @ ..]) => {
                let (bytes, mask) = match *more {
                    [Number(bytes)] => (bytes as u32, None),
                    _ => (self.result_bytes(), more.first().map(|mask| mask.value())),
                };
                self.load(
                    VectorType::fixed(self.lane, bytes / self.lane.bytes()),
                    address,
                    mask,
                )
            }
            ("store", &[Value(address), Value(value), ref mask @ ..]) => {
                self.store(address, value, mask.first().map(|mask| mask.value()));
                return Nothing;
            }
            ("prefetch", &[Value(address), locality]) => {
                let locality = self.typed(locality, pointer);
                self.code
                    .emit(Instruction::new(Op::Prefetch, &[address, locality]));
                return Nothing;
            }
            ("and", &[Immediate(bits), Number(mask)]) => return Number(bits & mask),
            _ if let Some(name) = head.strip_prefix(':') => {
                self.machine(name, operands, is_outermost)
            }
            _ if let Some(moved) = self.move_lanes(head, operands) => moved,
            _ => self.operation(head, operands),
        })
    }

    pub fn result_bytes(&self) -> u32 {
        self.result.map_or(16, Type::bytes)
    }

    /// `term` as a value, which is a `ty` if it is a number.
    pub fn typed(&mut self, term: Term, ty: Type) -> Value {
        match term {
            Term::Number(number) | Term::Immediate(number) => self.code.number(ty, number),
            _ => term.value(),
        }
    }

    fn operation(&mut self, name: &str, operands: &[Term]) -> Value {
        let first = operands.iter().find_map(|term| match *term {
            Term::Value(value) => Some(value),
            _ => None,
        });
        let ty = self.code.type_of(first.expect("an operand has a type"));
        let Type::Vector(mut ty) = ty else {
            let op = Op::from_name(name).expect("the table has no other form");
            let values = Vec::from_iter(operands.iter().map(|&term| match self.typed(term, ty) {
                value if ty.is_int() => self.code.resize(value, ty, false),
                value => value,
            }));
            return self.code.op(op, &values);
        };
        let op = LaneOp::from_name(name).expect("the table has no other form");
        if let Shape::Int(_) | Shape::IntCompare = op.shape() {
            ty = ty.mask();
        }
        let values = Vec::from_iter(operands.iter().map(|&term| {
            let value = self.typed(term, ty.into());
            match op {
                LaneOp::Select => value,
                _ => self.viewed_as(ty.lane(), value),
            }
        }));
        self.code.each(op, &values)
    }

    /// Of a vector, only the lanes that the result has room for are converted.
    fn convert(&mut self, op: Op, to: &str, value: Value) -> Value {
        let Type::Vector(from) = self.code.type_of(value) else {
            let to = Type::from_name(to).expect("it is a type");
            return match op {
                Op::Bitcast => self.code.convert(op, to, value),
                _ => self.code.resize(value, to, op == Op::SExt),
            };
        };
        let lane = Lane::from_name(to).expect("it is a lane");
        let count = from.count().min(self.result_bytes() / lane.bytes());
        let value = self.part(count * from.lane().bytes(), value, 0);
        (self.code).convert_lanes(LaneOp::of(op).expect("lanes have it"), lane, value)
    }

    /// The processor shifts all bits out where the IR would give poison.
    fn shift(&mut self, op: LaneOp, vector: Value, count: Value) -> Value {
        let ty = self.code.vector_type_of(vector);
        let (bits, zero) = (i128::from(ty.lane().bits()), self.code.number(ty.into(), 0));
        let last = self.code.number(Type::I32, bits - 1);
        let by = |code: &mut Builder, count| {
            let count = code.resize(count, ty.lane().scalar(), false);
            let counts = code.splat(ty, count);
            code.each(op, &[vector, counts])
        };
        match (self.code.as_number(count), op) {
            (Some(number), _) if (0..bits).contains(&number) => by(self.code, count),
            (Some(_), LaneOp::AShr) => by(self.code, last),
            (Some(_), _) => zero,
            (None, _) => {
                let fits = self.code.binary(Op::ULe, count, last);
                let count = self.code.op(Op::Select, &[fits, count, last]);
                match by(self.code, count) {
                    shifted if op == LaneOp::AShr => shifted,
                    shifted => self.code.op(Op::Select, &[fits, shifted, zero]),
                }
            }
        }
    }

    fn machine(&mut self, name: &str, operands: &[Term], is_outermost: bool) -> Value {
        let first = self.code.type_of(operands[0].value());
        let (mut text, mut args) = (String::from(name), Vec::new());
        for &term in operands {
            match term {
                Term::Immediate(number) => text += &format!(" {number}"),
                _ => args.push(self.typed(term, first)),
            }
        }
        let ty = self.result.filter(|_| is_outermost).unwrap_or(first);
        let detail = Detail::Machine(Arc::new(text));
        (self.code).define(ty, Instruction::new(Op::Machine, &args).with(detail))
    }

    pub fn load(&mut self, ty: VectorType, address: Value, mask: Option<Value>) -> Value {
        let stride = self.stride(ty);
        let args = Vec::from_iter([address, stride].into_iter().chain(mask));
        (self.code).load_lanes(Op::VLoad, ty, anywhere(ty.lane()), &args)
    }

    pub fn store(&mut self, address: Value, value: Value, mask: Option<Value>) {
        match self.code.type_of(value) {
            Type::Vector(ty) => {
                let stride = self.stride(ty);
                let args = Vec::from_iter([address, stride, value].into_iter().chain(mask));
                self.code.store_lanes(anywhere(ty.lane()), &args);
            }
            ty => {
                let lane = Lane::of(ty).expect("it is no wider than a lane");
                self.code.store(anywhere(lane), address, value);
            }
        }
    }

    fn stride(&mut self, ty: VectorType) -> Value {
        let pointer = self.code.pointer_type();
        self.code.number(pointer, ty.lane().bytes())
    }
}

/// The access of a lane at any address, in an object of any type.
fn anywhere(lane: Lane) -> Access {
    Access {
        is_unaligned: lane != Lane::I8,
        ..Access::new(lane.memory_type())
    }
}

impl Term {
    pub fn value(self) -> Value {
        match self {
            Self::Value(value) => value,
            _ => unreachable!("the table has a value here"),
        }
    }

    pub fn number(self) -> usize {
        match self {
            Self::Number(number) | Self::Immediate(number) => number as usize,
            _ => unreachable!("the table has a number here"),
        }
    }
}
