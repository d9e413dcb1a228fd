//! Facts about whole numbers, which a SAT solver would take very long to find in their bits.
//!
//! Read each unknown as a signed number, and work out a polynomial of them exactly. The low bits of
//! the result are the term. The next few are its *wraps*, which stay an unknown function of the
//! term. Each comparison says something of the wraps of its operands and of their difference. That
//! is enough to show, say, that `x + a < b` is `x < b - a` unless one of them overflows.

use callpipe_ir::Op;

use super::{Kind, Term, Terms};

/// The width of a count of wraps.
const WRAP_BITS: u32 = 4;

/// The number of the function that gives it.
const WRAPS: u32 = u32::MAX - 1;

impl Terms {
    /// Whether `term` compares a sum of several unknowns, where lemmas on wraps may help.
    pub fn compares_sums(&self, term: Term) -> bool {
        let unknowns = |sum| {
            self.args(sum)
                .iter()
                .filter(|&&part| self.as_constant(part).is_none())
                .count()
        };
        matches!(self.kind(term), Kind::Less { .. })
            && self
                .args(term)
                .iter()
                .any(|&arg| self.kind(arg) == Kind::Sum && unknowns(arg) > 1)
    }

    /// What the comparison `term` says of wraps.
    pub fn wrap_lemma(&self, term: Term) -> Option<Term> {
        let (Kind::Less { is_signed }, &[a, b]) = (self.kind(term), &self.args(term)[..]) else {
            return None;
        };
        let beyond = |operand| match is_signed {
            true => self.add(self.wraps(operand), self.count(self.sign(operand))),
            false => self.wraps(operand),
        };
        // The difference of two numbers of one range has -1 wraps if it is negative, and else none.
        let says = |a, b, is_less| {
            let wraps = self.sum(&[
                self.wraps(self.subtract(a, b)),
                beyond(b),
                self.count(is_less),
            ]);
            self.equal(wraps, beyond(a))
        };
        let is_greater = self.not(self.or(term, self.equal(a, b)));
        (self.has_small_coefficients(a) && self.has_small_coefficients(b))
            .then(|| self.and(says(a, b, term), says(b, a, is_greater)))
    }

    fn count(&self, truth: Term) -> Term {
        self.zero_extend(truth, WRAP_BITS)
    }

    /// Whether those of a difference of two such terms cannot themselves wrap.
    fn has_small_coefficients(&self, term: Term) -> bool {
        let is_small = |part: Term| {
            self.as_signed(part)
                .is_none_or(|number| number.unsigned_abs() < 1 << 16)
        };
        let parts = if self.kind(term) == Kind::Sum {
            self.args(term)
        } else {
            [term].into_iter().collect()
        };
        let is_plain = |part: Term| is_small(part) && self.kind(part) != Kind::Sum;
        self.width(term) >= 32
            && parts.len() <= 8
            && parts.iter().all(|&part| {
                is_plain(part)
                    && (self.kind(part) != Kind::Product
                        || self.args(part).into_iter().all(is_plain))
            })
    }

    fn wraps(&self, term: Term) -> Term {
        match self.kind(term) {
            Kind::Sum if let Some(number) = self.as_signed(self.arg(term, 0)) => {
                let (rest, constant) = (self.offset(term, -number), self.arg(term, 0));
                self.sum(&[
                    self.wraps(rest),
                    self.wraps(constant),
                    self.count(self.less(false, term, constant)),
                ])
            }
            Kind::Sum | Kind::Product => self.uninterpreted(WRAPS, WRAP_BITS, &[term]),
            _ => self.negate(self.count(self.sign(term))),
        }
    }

    /// Whether `term` counts wraps. That depends on the form of its operand, not on the value alone.
    pub fn is_wraps(&self, term: Term) -> bool {
        self.kind(term) == Kind::Uninterpreted(WRAPS)
    }

    /// What is true of a quotient, a remainder, or a test of a product for overflow.
    pub fn product_lemma(&self, term: Term) -> Option<Term> {
        let [a, b] = self.args(term)[..] else {
            return None;
        };
        let is_zero = |term| self.not(self.is_nonzero(term));
        let (premise, conclusion) = match self.kind(term) {
            Kind::Divide(op @ (Op::SDiv | Op::SRem)) => {
                let unsigned = self.divide(if op == Op::SDiv { Op::UDiv } else { Op::URem }, a, b);
                (
                    self.not(self.or(self.sign(a), self.sign(b))),
                    self.equal(term, unsigned),
                )
            }
            Kind::Divide(Op::UDiv) => (self.less(false, a, b), is_zero(term)),
            Kind::Divide(_) => (self.less(false, a, b), self.equal(term, a)),
            Kind::ProductOverflows => {
                let (product, has_zero) = (self.multiply(a, b), self.or(is_zero(a), is_zero(b)));
                let has_its_sign =
                    self.equal(self.sign(product), self.xor(self.sign(a), self.sign(b)));
                let undoes =
                    |a, b| self.or(is_zero(b), self.equal(self.divide(Op::SDiv, product, b), a));
                let is_alike = self.ite(
                    has_zero,
                    is_zero(product),
                    self.and(self.is_nonzero(product), has_its_sign),
                );
                (
                    self.not(term),
                    self.all_of([is_alike, undoes(a, b), undoes(b, a)]),
                )
            }
            _ => return None,
        };
        let lemma = self.implies(premise, conclusion);
        Some(match self.kind(term) {
            Kind::Divide(op @ (Op::SRem | Op::URem)) => {
                let quotient = self.divide(if op == Op::SRem { Op::SDiv } else { Op::UDiv }, a, b);
                self.and(
                    lemma,
                    self.equal(term, self.subtract(a, self.multiply(quotient, b))),
                )
            }
            _ => lemma,
        })
    }
}
