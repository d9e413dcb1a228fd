//! Arithmetic, kept as polynomials.
//!
//! A SAT solver can take hours to find that `(a + b) * c` is `a * c + b * c`. Written as a sorted
//! sum of products, the two are one term.

use callpipe_ir::Op;
use smallvec::SmallVec;

use super::{Args, Kind, Term, Terms, mask, signed};

/// A longer sum stays whole inside another.
const MAX_MONOMIALS: usize = 24;

/// A product with more factors stays whole inside another.
const MAX_FACTORS: usize = 6;

/// Each product of factors with its coefficient. The constant has no factors.
type Polynomial = SmallVec<[(Args, u128); 4]>;

impl Terms {
    fn monomial(&self, term: Term) -> (Args, u128) {
        match self.kind(term) {
            Kind::Constant(number) => (Args::new(), number),
            Kind::Product => {
                let factors = self.args(term);
                match self.as_constant(factors[0]) {
                    Some(coefficient) => (factors[1..].into(), coefficient),
                    None => (factors, 1),
                }
            }
            _ => (Args::from_slice(&[term]), 1),
        }
    }

    fn polynomial(&self, term: Term) -> Polynomial {
        let args = self.args(term);
        match self.kind(term) {
            Kind::Sum if args.len() <= MAX_MONOMIALS => {
                args.iter().map(|&arg| self.monomial(arg)).collect()
            }
            _ => Polynomial::from_iter([self.monomial(term)]),
        }
    }

    fn collect(width: u32, mut monomials: Polynomial) -> Polynomial {
        monomials.sort_unstable();
        monomials.dedup_by(|later, kept| {
            let is_alike = later.0 == kept.0;
            if is_alike {
                kept.1 = kept.1.wrapping_add(later.1);
            }
            is_alike
        });
        monomials.retain(|(_, coefficient)| {
            *coefficient &= mask(width);
            *coefficient != 0
        });
        monomials
    }

    fn of_polynomial(&self, width: u32, monomials: Polynomial) -> Term {
        let product = |(mut factors, coefficient): (Args, u128)| {
            if coefficient != 1 || factors.is_empty() {
                factors.insert(0, self.constant(width, coefficient));
            }
            match factors[..] {
                [only] => only,
                _ => self.make(Kind::Product, width, &factors),
            }
        };
        let products: Args = Self::collect(width, monomials)
            .into_iter()
            .map(product)
            .collect();
        match products[..] {
            [] => self.zero(width),
            [only] => only,
            _ => self.make(Kind::Sum, width, &products),
        }
    }

    pub fn sum(&self, terms: &[Term]) -> Term {
        let monomials = terms.iter().flat_map(|&term| self.polynomial(term));
        self.of_polynomial(self.width(terms[0]), monomials.collect())
    }

    pub fn add(&self, a: Term, b: Term) -> Term {
        self.sum(&[a, b])
    }

    pub fn offset(&self, term: Term, number: i128) -> Term {
        self.add(term, self.number(term, number))
    }

    pub fn negate(&self, term: Term) -> Term {
        self.multiply(term, self.number(term, -1))
    }

    pub fn subtract(&self, a: Term, b: Term) -> Term {
        self.add(a, self.negate(b))
    }

    /// `a - b`, if that is a constant.
    pub fn distance(&self, a: Term, b: Term) -> Option<i128> {
        let split = |term| {
            let mut parts = match self.kind(term) {
                Kind::Sum => self.args(term),
                _ => Args::from_slice(&[term]),
            };
            let constant = self.as_constant(parts[0]);
            parts.drain(..constant.iter().len());
            (parts, constant.unwrap_or(0))
        };
        let ((a_rest, a_constant), (b_rest, b_constant)) = (split(a), split(b));
        (a_rest == b_rest).then(|| signed(a_constant.wrapping_sub(b_constant), self.width(a)))
    }

    pub fn multiply(&self, a: Term, b: Term) -> Term {
        let (mut left, mut right) = (self.polynomial(a), self.polynomial(b));
        let degree = |monomials: &Polynomial| {
            monomials
                .iter()
                .map(|(factors, _)| factors.len())
                .max()
                .unwrap_or(0)
        };
        if left.len() * right.len() > MAX_MONOMIALS || degree(&left) + degree(&right) > MAX_FACTORS
        {
            [left, right] = [a, b].map(|term| match self.kind(term) {
                Kind::Constant(_) => self.polynomial(term),
                _ => Polynomial::from_iter([(Args::from_slice(&[term]), 1)]),
            });
        }
        let mut monomials = Polynomial::new();
        for (first, coefficient) in &left {
            for (second, other) in &right {
                let mut factors: Args = first.iter().chain(second).copied().collect();
                factors.sort_unstable();
                monomials.push((factors, coefficient.wrapping_mul(*other)));
            }
        }
        self.of_polynomial(self.width(a), monomials)
    }

    /// Two terms that are equal just if these are: each product once, on the side where it is added.
    pub(super) fn balance(&self, a: Term, b: Term) -> (Term, Term) {
        let width = self.width(a);
        let negated = |(factors, coefficient): (Args, u128)| (factors, coefficient.wrapping_neg());
        let mut difference = self.polynomial(a);
        difference.extend(self.polynomial(b).into_iter().map(negated));
        let mut difference = Self::collect(width, difference);
        let is_negative = |(_, coefficient): &(Args, u128)| signed(*coefficient, width) < 0;
        if difference.last().is_some_and(is_negative) {
            difference = difference.into_iter().map(negated).collect();
        }
        let (right, left): (Polynomial, Polynomial) = difference
            .into_iter()
            .partition(|monomial| monomial.0.is_empty() || is_negative(monomial));
        let right = right.into_iter().map(negated).collect();
        (
            self.of_polynomial(width, left),
            self.of_polynomial(width, right),
        )
    }

    /// `op` is one of the IR's divisions.
    pub fn divide(&self, op: Op, a: Term, b: Term) -> Term {
        let width = self.width(a);
        let are_natural = self.significant_bits(a).max(self.significant_bits(b)) < width;
        let op = match op {
            Op::SDiv if are_natural => Op::UDiv,
            Op::SRem if are_natural => Op::URem,
            _ => op,
        };
        let folded = match (op, self.as_constant(a), self.as_constant(b)) {
            (_, _, None | Some(0)) => None,
            (Op::UDiv, Some(a), Some(b)) => Some(self.constant(width, a / b)),
            (Op::URem, Some(a), Some(b)) => Some(self.constant(width, a % b)),
            (Op::SDiv, Some(x), Some(y)) => {
                Some(self.number(a, signed(x, width).wrapping_div(signed(y, width))))
            }
            (Op::SRem, Some(x), Some(y)) => {
                Some(self.number(a, signed(x, width).wrapping_rem(signed(y, width))))
            }
            (Op::SDiv, _, Some(1)) => Some(a),
            (Op::SRem, _, Some(1)) => Some(self.zero(width)),
            (Op::SDiv, _, Some(b)) if b.is_power_of_two() && b.ilog2() < width - 1 => {
                let bias = self.ite(self.sign(a), self.constant(width, b - 1), self.zero(width));
                Some(self.shift(
                    Op::AShr,
                    self.add(a, bias),
                    self.constant(width, b.ilog2().into()),
                ))
            }
            (Op::SRem, _, Some(b)) if b.is_power_of_two() && b.ilog2() < width - 1 => {
                let low = self.extract(a, 0, b.ilog2());
                Some(self.sign_extend(
                    self.concat(&[self.and(self.sign(a), self.is_nonzero(low)), low]),
                    width,
                ))
            }
            (Op::UDiv, _, Some(b)) if b.is_power_of_two() => {
                Some(self.shift(Op::LShr, a, self.constant(width, b.ilog2().into())))
            }
            (Op::URem, _, Some(b)) if b.is_power_of_two() => {
                Some(self.and(a, self.constant(width, b - 1)))
            }
            _ => None,
        };
        folded.unwrap_or_else(|| self.make(Kind::Divide(op), width, &[a, b]))
    }

    /// Whether the exact result of `add`, `sub` or `mul` on signed numbers does not fit.
    pub fn overflows(&self, op: Op, a: Term, b: Term) -> Term {
        let width = self.width(a);
        let (least, greatest) = (
            signed(1 << (width - 1), width),
            signed(mask(width - 1), width),
        );
        let is_outside = |low, high| {
            self.or(
                self.less(true, a, self.number(a, low)),
                self.less(true, self.number(a, high), a),
            )
        };
        let (a_bits, b_bits) = (self.significant_bits(a), self.significant_bits(b));
        match (op, self.as_signed(a), self.as_signed(b)) {
            (Op::Add | Op::Sub, ..) if a_bits.max(b_bits) < width - 1 => Term::FALSE,
            (Op::Mul, ..) if a_bits + b_bits < width => Term::FALSE,
            (Op::Add | Op::Mul, Some(_), None) => self.overflows(op, b, a),
            (Op::Add | Op::Mul, None, None) if a > b => self.overflows(op, b, a),
            (Op::Add, _, Some(b)) => is_outside(least - b.min(0), greatest - b.max(0)),
            (Op::Sub, _, Some(b)) => is_outside(least + b.max(0), greatest + b.min(0)),
            (Op::Mul, _, Some(0)) => Term::FALSE,
            (Op::Mul, _, Some(-1)) => is_outside(least + 1, greatest),
            (Op::Mul, _, Some(b @ 1..)) => is_outside(least / b, greatest / b),
            (Op::Mul, _, Some(b)) => is_outside(greatest / b, least / b),
            (Op::Mul, ..) => self.make(Kind::ProductOverflows, 1, &[a, b]),
            (Op::Add, ..) => self.xor(self.less(true, self.add(a, b), a), self.sign(b)),
            _ => self.xor(self.less(true, a, self.subtract(a, b)), self.sign(b)),
        }
    }

    pub(super) fn define_product_overflow(&self, a: Term, b: Term) -> Term {
        let (width, product) = (self.width(a), self.multiply(a, b));
        if width <= 64 {
            let [a, b, product] = [a, b, product].map(|term| self.sign_extend(term, 2 * width));
            return self.not(self.equal(self.multiply(a, b), product));
        }
        // No term is twice as wide, so see whether dividing undoes the product.
        let is_undone = self.equal(self.divide(Op::SDiv, product, a), b);
        let is_least_negated = self.and(
            self.equal(a, self.ones(width)),
            self.equal(b, self.constant(width, 1 << (width - 1))),
        );
        self.or(
            is_least_negated,
            self.and(self.is_nonzero(a), self.not(is_undone)),
        )
    }
}
