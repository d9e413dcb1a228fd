//! What each operation of the IR gives, for operands that are terms.
//!
//! This is [`callpipe_ir::evaluate`] again, with the rules for poison and `undef` of `docs/ir.md`.
//! Undefined bits spread as they do in the interpreter.

use callpipe_interpret::isolated::Provenance;
use callpipe_ir::{Op, Shape, Type};

use crate::term::{Term, Terms};

/// A value of the IR.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Symbolic {
    pub bits: Term,
    /// Whether it is poison. Its bits then mean nothing.
    pub poison: Term,
    /// Which of its bits are undefined.
    pub undefined: Term,
    pub provenance: Option<Provenance>,
}

impl Symbolic {
    pub fn defined(terms: &Terms, bits: Term) -> Self {
        Self {
            bits,
            poison: Term::FALSE,
            undefined: terms.number(bits, 0),
            provenance: None,
        }
    }

    pub fn undefined(terms: &Terms, width: u32) -> Self {
        Self {
            undefined: terms.ones(width),
            ..Self::defined(terms, terms.zero(width))
        }
    }

    /// Any number or poison. It takes the variables `index` and the next.
    pub fn unknown(terms: &Terms, width: u32, age: u32, index: u32) -> Self {
        Self {
            poison: terms.variable(1, age, index + 1),
            ..Self::defined(terms, terms.variable(width, age, index))
        }
    }

    pub fn choose(terms: &Terms, condition: Term, then: Self, otherwise: Self) -> Self {
        match condition {
            Term::TRUE => then,
            Term::FALSE => otherwise,
            _ if then == otherwise => then,
            _ => Self {
                bits: terms.ite(condition, then.bits, otherwise.bits),
                poison: terms.ite(condition, then.poison, otherwise.poison),
                undefined: terms.ite(condition, then.undefined, otherwise.undefined),
                provenance: then
                    .provenance
                    .filter(|_| then.provenance == otherwise.provenance),
            },
        }
    }

    pub fn extract(self, terms: &Terms, low: u32, width: u32) -> Self {
        match width == terms.width(self.bits) {
            true => self,
            false => self.map(|bits| terms.extract(bits, low, width)),
        }
    }

    /// The first part is the highest.
    pub fn concat(terms: &Terms, parts: &[Self]) -> Self {
        let join =
            |plane: fn(&Self) -> Term| terms.concat(&parts.iter().map(plane).collect::<Vec<_>>());
        Self {
            bits: join(|part| part.bits),
            poison: terms.any_of(parts.iter().map(|part| part.poison)),
            undefined: join(|part| part.undefined),
            provenance: None,
        }
    }

    /// Moves its bits about, and with them which are undefined.
    pub fn map(self, moved: impl Fn(Term) -> Term) -> Self {
        Self {
            bits: moved(self.bits),
            undefined: moved(self.undefined),
            provenance: None,
            ..self
        }
    }

    /// Whether it is undefined behaviour to branch on it.
    pub fn is_unusable(self, terms: &Terms) -> Term {
        terms.or(self.poison, terms.is_nonzero(self.undefined))
    }

    /// Whether `after` may stand in its place.
    pub fn is_refined_by(self, terms: &Terms, after: Self) -> Term {
        let bits_agree = match terms.is_zero(self.undefined) {
            true => terms.and(
                terms.equal(self.bits, after.bits),
                terms.not(terms.is_nonzero(after.undefined)),
            ),
            false => {
                let wrong = terms.or(terms.xor(self.bits, after.bits), after.undefined);
                terms.not(terms.is_nonzero(terms.and(wrong, terms.not(self.undefined))))
            }
        };
        terms.or(self.poison, terms.and(terms.not(after.poison), bits_agree))
    }
}

/// The result of any arithmetic but `copy`, `freeze` and the like. `from` and `to` are as for
/// [`callpipe_ir::evaluate`].
pub fn compute(
    terms: &Terms,
    op: Op,
    no_signed_wrap: bool,
    (from, to): (Type, Type),
    args: &[Symbolic],
) -> Symbolic {
    let (a, b, width) = (args[0], args[args.len() - 1], to.bits());
    if op == Op::Select {
        let chosen = Symbolic::choose(terms, terms.is_nonzero(a.bits), args[1], b);
        let undefined = terms.ite(
            terms.is_nonzero(a.undefined),
            terms.ones(width),
            chosen.undefined,
        );
        return Symbolic {
            poison: terms.or(a.poison, chosen.poison),
            undefined,
            ..chosen
        };
    }
    let bits = match op.shape() {
        Shape::Int(_) | Shape::IntCompare => integer(terms, op, a.bits, b.bits, width),
        _ if matches!(op, Op::SExt | Op::ZExt | Op::Trunc | Op::Bitcast) => {
            integer(terms, op, a.bits, b.bits, width)
        }
        _ => terms.float(
            op,
            from,
            to,
            &args.iter().map(|arg| arg.bits).collect::<Vec<_>>(),
        ),
    };
    let has_no_result = match op {
        Op::Add | Op::Sub | Op::Mul if no_signed_wrap => terms.overflows(op, a.bits, b.bits),
        Op::Shl | Op::LShr | Op::AShr => {
            terms.not(terms.less(false, b.bits, terms.number(b.bits, width.into())))
        }
        Op::Clz | Op::Ctz => terms.not(terms.is_nonzero(a.bits)),
        Op::FToS | Op::FToU => terms.is_out_of_range(op, from, to, a.bits),
        _ => Term::FALSE,
    };
    let is_all_defined = args.iter().all(|arg| terms.is_zero(arg.undefined));
    Symbolic {
        bits,
        poison: terms.any_of(args.iter().map(|arg| arg.poison).chain([has_no_result])),
        undefined: if is_all_defined {
            terms.zero(width)
        } else {
            undefined_bits(terms, op, args, width)
        },
        provenance: None,
    }
}

/// Whether dividing is undefined behaviour.
pub fn cannot_divide(terms: &Terms, op: Op, dividend: Symbolic, divisor: Symbolic) -> Term {
    let is = |value: Symbolic, number| terms.equal(value.bits, terms.number(value.bits, number));
    let overflows = match op {
        Op::SDiv | Op::SRem => {
            let least = 1 << (terms.width(dividend.bits) - 1);
            terms.all_of([
                is(dividend, least),
                is(divisor, -1),
                terms.not(dividend.is_unusable(terms)),
            ])
        }
        _ => Term::FALSE,
    };
    terms.any_of([divisor.is_unusable(terms), is(divisor, 0), overflows])
}

fn integer(terms: &Terms, op: Op, a: Term, b: Term, width: u32) -> Term {
    let high_half = |extend: fn(&Terms, Term, u32) -> Term| {
        let product = terms.multiply(extend(terms, a, 2 * width), extend(terms, b, 2 * width));
        terms.extract(product, width, width)
    };
    let is_signed = matches!(op, Op::SLt | Op::SLe | Op::SGt | Op::SGe);
    let result = match op {
        Op::Add | Op::PtrAdd => terms.add(a, b),
        Op::Sub => terms.subtract(a, b),
        Op::Mul => terms.multiply(a, b),
        Op::SMulHigh => high_half(Terms::sign_extend),
        Op::UMulHigh => high_half(Terms::zero_extend),
        Op::SDiv | Op::UDiv | Op::SRem | Op::URem => terms.divide(op, a, b),
        Op::And => terms.and(a, b),
        Op::Or => terms.or(a, b),
        Op::Xor => terms.xor(a, b),
        Op::Shl | Op::LShr | Op::AShr => terms.shift(op, a, b),
        Op::SExt8 => terms.sign_extend(terms.extract(a, 0, 8), width),
        Op::SExt16 => terms.sign_extend(terms.extract(a, 0, 16), width),
        Op::SExt => terms.sign_extend(a, width),
        Op::ZExt | Op::Trunc | Op::Bitcast => a,
        Op::Clz => terms.leading_zeros(a),
        Op::Ctz => terms.trailing_zeros(a),
        Op::Popcount => terms.count_ones(a),
        Op::ByteSwap => terms.concat(
            &(0..width / 8)
                .map(|byte| terms.extract(a, 8 * byte, 8))
                .collect::<Vec<_>>(),
        ),
        Op::Eq => terms.equal(a, b),
        Op::Ne => terms.not(terms.equal(a, b)),
        Op::SLt | Op::ULt => terms.less(is_signed, a, b),
        Op::SGt | Op::UGt => terms.less(is_signed, b, a),
        Op::SLe | Op::ULe => terms.not(terms.less(is_signed, b, a)),
        Op::SGe | Op::UGe => terms.not(terms.less(is_signed, a, b)),
        _ => unreachable!("`{op}` is not on integers"),
    };
    terms.resize(result, width)
}

fn undefined_bits(terms: &Terms, op: Op, args: &[Symbolic], width: u32) -> Term {
    let (a, b) = (args[0], args[args.len() - 1]);
    let any = terms.any_of(args.iter().map(|arg| terms.is_nonzero(arg.undefined)));
    let either = || terms.or(a.undefined, b.undefined);
    let may_be_one = |value: Symbolic| terms.or(value.bits, value.undefined);
    let may_be_zero = |value: Symbolic| terms.or(terms.not(value.bits), value.undefined);
    match op {
        _ if op.is_comparison() => terms.zero_extend(any, width),
        Op::And => terms.and(either(), terms.and(may_be_one(a), may_be_one(b))),
        Op::Or => terms.and(either(), terms.and(may_be_zero(a), may_be_zero(b))),
        Op::Xor => either(),
        // A carry spreads upwards only.
        Op::Add | Op::PtrAdd | Op::Sub | Op::Mul => terms.or(either(), terms.negate(either())),
        Op::Shl | Op::LShr | Op::AShr => terms.ite(
            terms.is_nonzero(b.undefined),
            terms.ones(width),
            terms.shift(op, a.undefined, b.bits),
        ),
        Op::SExt8 | Op::SExt16 | Op::SExt | Op::ZExt | Op::Trunc | Op::Bitcast | Op::ByteSwap => {
            integer(terms, op, a.undefined, a.undefined, width)
        }
        _ => terms.ite(any, terms.ones(width), terms.zero(width)),
    }
}
