//! Binary operations and comparisons.

use callpipe_core::{Name, Result};
use callpipe_ir::{self as ir, Op, Signature, Value};

use super::{Body, Parts, Typed};
use crate::read::types::{LIMB, Scalar, Type, container};

/// The code for a product grows with the square of its width.
const MAX_MULTIPLIED: u32 = 1024;

impl Body<'_, '_> {
    pub(super) fn binary(
        &mut self,
        opcode: &str,
        has_nsw: bool,
        left: Typed,
        right: Typed,
    ) -> Result<Typed> {
        let lanes = left.parts.iter().copied().zip(right.parts.iter().copied());
        let is_float = opcode.starts_with('f');
        let parts = match (left.ty.lane(), Op::from_name(opcode)) {
            (&Type::Int(bits @ ..=128), Some(op)) if !is_float => lanes
                .map(|(a, b)| match has_nsw && bits == container(bits).bits() {
                    true if matches!(op, Op::Add | Op::Sub | Op::Mul) => {
                        self.builder.binary_no_wrap(op, a, b)
                    }
                    _ => self.integer(op, bits, a, b),
                })
                .collect(),
            (&Type::Int(bits), Some(op)) if !is_float => self.wide(op, bits, &left, &right)?,
            (Type::Float(_), Some(op)) if is_float => {
                lanes.map(|(a, b)| self.builder.binary(op, a, b)).collect()
            }
            (&Type::Float(ty), None) => lanes
                .map(|(a, b)| self.call_math("fmod", &[a, b], ty))
                .collect(),
            _ => return Err(self.unsuited(opcode, &left.ty)),
        };
        Ok(Typed { parts, ..left })
    }

    /// An operation or a comparison on two integers of `bits`.
    pub(super) fn integer(&mut self, op: Op, bits: u32, mut a: Value, mut b: Value) -> Value {
        use Op::*;
        if matches!(op, SDiv | SRem | AShr | SLt | SLe | SGt | SGe) {
            a = self.signed(a, bits);
            if op != AShr {
                b = self.signed(b, bits);
            }
        }
        let result = self.builder.binary(op, a, b);
        match op {
            Add | Sub | Mul | Shl | SDiv | SRem | AShr => self.wrap(result, bits),
            _ => result,
        }
    }

    /// An operation on an integer of more than 128 bits. Bit-fields and Rust's formatting need some.
    fn wide(&mut self, op: Op, bits: u32, left: &Typed, right: &Typed) -> Result<Parts> {
        let numbers = right.parts.iter().map(|&limb| self.builder.as_number(limb));
        let amount = match numbers.collect::<Option<Vec<_>>>().as_deref() {
            Some(&[low, ref high @ ..]) if high.iter().all(|&limb| limb == 0) => {
                Some((low as u64).min(bits.into()) as u32)
            }
            _ => None,
        };
        let limbs = left.parts.iter().zip(&right.parts);
        match (op, amount) {
            (Op::And | Op::Or | Op::Xor, _) => Ok(limbs
                .map(|(&a, &b)| self.builder.binary(op, a, b))
                .collect()),
            (Op::Shl, Some(amount)) => self.window(left, -i64::from(amount), &left.ty),
            (Op::LShr, Some(amount)) => self.window(left, amount.into(), &left.ty),
            (Op::AShr, Some(amount)) => self.signed_window((left, bits), amount, &left.ty),
            (Op::Add | Op::Sub, _) => {
                let (mut parts, mut carry) = (Parts::new(), self.builder.number(ir::Type::I128, 0));
                for ((&a, &b), limb) in limbs.zip(self.scalars(&left.ty)?) {
                    let [a, b] = [a, b].map(|it| self.builder.resize(it, ir::Type::I128, false));
                    let sum = self.builder.binary(op, a, b);
                    let sum = self.builder.binary(Op::Add, sum, carry);
                    parts.push(self.resize(sum, 128, limb.bits(), false));
                    carry = self.builder.binary_with(Op::AShr, sum, limb.bits());
                }
                Ok(parts)
            }
            (Op::Mul, _) if bits <= MAX_MULTIPLIED => {
                let limbs = self.long_multiplication(&left.parts, &right.parts);
                Ok(self.regroup((&limbs, LIMB), 0, &self.scalars(&left.ty)?))
            }
            _ => Err(self.unsuited(op.name(), &left.ty)),
        }
    }

    /// The low limbs of a product, as many as each factor has.
    fn long_multiplication(&mut self, left: &[Value], right: &[Value]) -> Vec<Value> {
        let widen = |this: &mut Self, limb| this.builder.resize(limb, ir::Type::I128, false);
        let zero = self.builder.number(ir::Type::I64, 0);
        let mut product = vec![zero; left.len()];
        for (row, &a) in left.iter().enumerate() {
            let (a, mut carry) = (widen(self, a), widen(self, zero));
            for (limb, &b) in product[row..].iter_mut().zip(right) {
                let (b, earlier) = (widen(self, b), widen(self, *limb));
                let mut sum = self.builder.binary(Op::Mul, a, b);
                for term in [earlier, carry] {
                    sum = self.builder.binary(Op::Add, sum, term);
                }
                *limb = self.builder.resize(sum, ir::Type::I64, false);
                carry = self.shift(Op::LShr, sum, LIMB);
            }
        }
        product
    }

    pub(super) fn compare(
        &mut self,
        opcode: &str,
        predicate: &str,
        left: Typed,
        right: Typed,
    ) -> Result<Typed> {
        let lanes = left.parts.iter().copied().zip(right.parts.iter().copied());
        let op = Op::from_name(predicate).filter(|op| op.shape() == ir::Shape::IntCompare);
        let parts = match (opcode, left.ty.lane().scalar(), op) {
            ("icmp", Some(Scalar::Int(bits)), Some(op)) => {
                Some(lanes.map(|(a, b)| self.integer(op, bits, a, b)).collect())
            }
            ("icmp", None, Some(op)) if matches!(left.ty, Type::Int(_)) => {
                let (mut result, limbs) = (None, self.scalars(&left.ty)?);
                // A higher limb decides unless the two are equal. Only the highest has a sign.
                for (index, (a, b)) in lanes.enumerate() {
                    let own = match index + 1 == limbs.len() {
                        true => op,
                        false => Op::from_name(&predicate.replace('s', "u")).unwrap_or(op),
                    };
                    let decided = self.integer(own, limbs[index].bits(), a, b);
                    result = Some(result.map_or(decided, |lower| {
                        let is_equal = self.builder.binary(Op::Eq, a, b);
                        self.choose(is_equal, lower, decided)
                    }));
                }
                Some(Parts::from_iter(result))
            }
            ("fcmp", Some(Scalar::Float(_)), _) => lanes
                .map(|(a, b)| self.compare_floats(predicate, a, b))
                .collect(),
            _ => None,
        };
        Ok(Typed {
            parts: parts
                .ok_or_else(|| self.unsuited(&format!("{opcode} {predicate}"), &left.ty))?,
            ty: left.ty.with_lane(Type::Int(1)),
        })
    }

    fn compare_floats(&mut self, predicate: &str, a: Value, b: Value) -> Option<Value> {
        let (op, is_inverted) = match predicate {
            "false" | "true" => {
                return Some(self.builder.number(ir::Type::I32, predicate == "true"));
            }
            "one" | "ueq" => {
                let [less, more] = [Op::FLt, Op::FGt].map(|op| self.builder.binary(op, a, b));
                let differs = self.builder.binary(Op::Or, less, more);
                return Some(self.inverted_if(predicate == "ueq", differs));
            }
            "oeq" => (Op::FEq, false),
            "une" => (Op::FNe, false),
            "olt" | "uge" => (Op::FLt, predicate == "uge"),
            "ole" | "ugt" => (Op::FLe, predicate == "ugt"),
            "ogt" | "ule" => (Op::FGt, predicate == "ule"),
            "oge" | "ult" => (Op::FGe, predicate == "ult"),
            "uno" | "ord" => (Op::FUnordered, predicate == "ord"),
            _ => return None,
        };
        let result = self.builder.binary(op, a, b);
        Some(self.inverted_if(is_inverted, result))
    }

    fn inverted_if(&mut self, is_inverted: bool, truth: Value) -> Value {
        match is_inverted {
            true => self.builder.binary_with(Op::Xor, truth, 1),
            false => truth,
        }
    }

    /// Calls the form of a function of `<math.h>` that suits the first argument.
    pub(super) fn call_math(&mut self, stem: &str, args: &[Value], result: ir::Type) -> Value {
        let suffix = match self.builder.type_of(args[0]) {
            ir::Type::F32 => "f",
            ir::Type::F64 => "",
            ty if ty == self.unit.platform.long_double => "l",
            _ => "f128",
        };
        self.call_library(&format!("{stem}{suffix}"), args, result)
    }

    pub(super) fn call_library(&mut self, name: &str, args: &[Value], result: ir::Type) -> Value {
        let types = Vec::from_iter(args.iter().map(|&arg| self.builder.type_of(arg)));
        let callee = self.builder.address_of(Name::new(name));
        (self.builder)
            .call(callee, Signature::scalars(&types, Some(result)), args)
            .expect("the signature has a result")
    }
}
