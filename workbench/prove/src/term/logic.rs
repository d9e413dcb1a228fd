//! Truth values: connectives, comparisons and choices.

use super::{Args, Kind, Term, Terms, mask, signed};

/// A longer conjunction stays whole inside another, so that a long chain takes linear room.
const MAX_FLATTENED: usize = 48;

impl Terms {
    /// Inverts each bit.
    pub fn not(&self, term: Term) -> Term {
        match self.kind(term) {
            Kind::Constant(number) => self.constant(self.width(term), !number),
            Kind::Not => self.arg(term, 0),
            _ if self.width(term) > 1 => self.xor(term, self.number(term, -1)),
            _ => self.make(Kind::Not, 1, &[term]),
        }
    }

    /// The truth values of which `term` is the conjunction.
    pub fn conjuncts(&self, term: Term) -> Args {
        match self.kind(term) {
            Kind::And => self.args(term),
            Kind::Constant(1) => Args::new(),
            _ => Args::from_slice(&[term]),
        }
    }

    /// Whether all of these hold.
    pub fn all_of(&self, terms: impl IntoIterator<Item = Term>) -> Term {
        self.conjunction(&Args::from_iter(terms))
    }

    fn conjunction(&self, terms: &[Term]) -> Term {
        let mut set = Vec::new();
        for &term in terms {
            match self.conjuncts(term) {
                parts if parts.len() <= MAX_FLATTENED => set.extend(parts),
                _ => set.push(term),
            }
        }
        set.sort_unstable();
        set.dedup();
        let holds = |term: Term| set.binary_search(&term).is_ok();
        if holds(Term::FALSE) {
            return Term::FALSE;
        }
        // Unit propagation: each disjunction is simplified by the other members.
        for (index, &member) in set.iter().enumerate() {
            if self.kind(member) != Kind::Not {
                continue;
            }
            let denied = self.conjuncts(self.arg(member, 0));
            let is_refuted = |&part: &Term| holds(self.not(part));
            let simpler = if denied.len() > MAX_FLATTENED {
                continue;
            } else if denied.len() > 1 && denied.iter().any(is_refuted) {
                Term::TRUE
            } else if denied.iter().any(|&part| holds(part)) {
                self.not(self.conjunction(&Args::from_iter(
                    denied.into_iter().filter(|&part| !holds(part)),
                )))
            } else {
                continue;
            };
            let mut simplified = set.clone();
            simplified[index] = simpler;
            return self.conjunction(&simplified);
        }
        match set[..] {
            [] => Term::TRUE,
            [only] => only,
            _ => self.make(Kind::And, 1, &set),
        }
    }

    /// Whether any of these holds.
    pub fn any_of(&self, terms: impl IntoIterator<Item = Term>) -> Term {
        self.not(self.all_of(terms.into_iter().map(|term| self.not(term))))
    }

    pub fn implies(&self, premise: Term, conclusion: Term) -> Term {
        self.any_of([self.not(premise), conclusion])
    }

    /// What two conjunctions have in common, and what is left of each.
    pub fn factor(&self, a: Term, b: Term) -> [Term; 3] {
        let (a, b) = (self.conjuncts(a), self.conjuncts(b));
        let (common, only_a): (Args, Args) = a.iter().copied().partition(|part| b.contains(part));
        let only_b = b.into_iter().filter(|part| !a.contains(part)).collect();
        [common, only_a, only_b].map(|parts| self.all_of(parts))
    }

    pub fn is_nonzero(&self, term: Term) -> Term {
        self.not(self.equal(term, self.number(term, 0)))
    }

    pub fn equal(&self, a: Term, b: Term) -> Term {
        let width = self.width(a);
        match (self.kind(a), self.kind(b)) {
            _ if a == b => return Term::TRUE,
            (Kind::Constant(_), Kind::Constant(_)) => return Term::FALSE,
            (Kind::Constant(_), _) => return self.equal(b, a),
            _ if width == 1 => return self.not(self.xor(a, b)),
            (Kind::Sum | Kind::Product, _) | (_, Kind::Sum | Kind::Product) => {
                let (left, right) = self.balance(a, b);
                let is_polynomial = |term| matches!(self.kind(term), Kind::Sum | Kind::Product);
                return match is_polynomial(left) || is_polynomial(right) {
                    true => self.make(Kind::Equal, 1, &[left, right]),
                    false => self.equal(left, right),
                };
            }
            (Kind::Concat, Kind::Constant(_)) => {
                let mut low = width;
                return self.all_of(self.args(a).into_iter().map(|part| {
                    low -= self.width(part);
                    self.equal(part, self.extract(b, low, self.width(part)))
                }));
            }
            (Kind::Ite, Kind::Constant(_)) => {
                let args = self.args(a);
                if args[1..].iter().any(|&arm| self.as_constant(arm).is_some()) {
                    return self.ite(args[0], self.equal(args[1], b), self.equal(args[2], b));
                }
            }
            (Kind::Xor, Kind::Constant(0)) => {
                if let [x, y] = self.args(a)[..] {
                    return self.equal(x, y);
                }
            }
            _ => {}
        }
        match self.without_extensions(a, b) {
            Some((a, b, _)) => self.equal(a, b),
            None if self.as_constant(b).is_some() => self.make(Kind::Equal, 1, &[a, b]),
            None => self.make(Kind::Equal, 1, &[a.min(b), a.max(b)]),
        }
    }

    pub fn less(&self, is_signed: bool, a: Term, b: Term) -> Term {
        let width = self.width(a);
        let least = if is_signed { 1 << (width - 1) } else { 0 };
        let greatest = !least & mask(width);
        match (self.as_constant(a), self.as_constant(b)) {
            _ if a == b => return Term::FALSE,
            (Some(a), Some(b)) => return self.constant(1, (a ^ least < b ^ least).into()),
            (Some(a), _) if a == greatest => return Term::FALSE,
            // A constant goes on the right, so that `x > 3` and `x >= 4` are one term.
            (Some(a), _) => {
                return self.not(self.less(is_signed, b, self.constant(width, a.wrapping_add(1))));
            }
            (_, Some(b)) if b == least => return Term::FALSE,
            (_, Some(b)) if b == (least + 1) & mask(width) => {
                return self.equal(a, self.constant(width, least));
            }
            (_, Some(b)) if self.significant_bits(a) < width => {
                if is_signed && signed(b, width) <= 0 {
                    return Term::FALSE;
                } else if b > mask(self.significant_bits(a)) {
                    return Term::TRUE;
                }
            }
            _ => {}
        }
        match self.without_extensions(a, b) {
            Some((a, b, were_signed)) => self.less(is_signed && were_signed, a, b),
            None => self.make(Kind::Less { is_signed }, 1, &[a, b]),
        }
    }

    /// Narrower terms of which these are extensions, and whether those are by the sign.
    fn without_extensions(&self, a: Term, b: Term) -> Option<(Term, Term, bool)> {
        let is_zero_extended = |term| match self.kind(term) {
            Kind::Concat => self.is_zero(self.arg(term, 0)),
            kind => matches!(kind, Kind::Constant(_)),
        };
        let signed_width = |term| match self.kind(term) {
            Kind::SignExtend => self.width(self.arg(term, 0)),
            Kind::Constant(number) => {
                let number = signed(number, self.width(term));
                129 - (number ^ number >> 127).leading_zeros()
            }
            _ => self.width(term),
        };
        let (width, is_signed) = match is_zero_extended(a) && is_zero_extended(b) {
            true => (
                self.significant_bits(a)
                    .max(self.significant_bits(b))
                    .max(1),
                false,
            ),
            false => (signed_width(a).max(signed_width(b)), true),
        };
        (width < self.width(a)).then(|| {
            (
                self.extract(a, 0, width),
                self.extract(b, 0, width),
                is_signed,
            )
        })
    }

    /// If, then, else.
    pub fn ite(&self, condition: Term, then: Term, otherwise: Term) -> Term {
        let width = self.width(then);
        let arm = |term, index| match self.kind(term) {
            Kind::Ite if self.arg(term, 0) == condition => self.arg(term, index),
            _ => term,
        };
        let (then, otherwise) = (arm(then, 1), arm(otherwise, 2));
        match (self.kind(condition), then, otherwise) {
            _ if then == otherwise => then,
            (Kind::Constant(0), ..) => otherwise,
            (Kind::Constant(_), ..) => then,
            (Kind::Not, ..) => self.ite(self.not(condition), otherwise, then),
            (_, Term::TRUE, _) => self.any_of([condition, otherwise]),
            (_, Term::FALSE, _) => self.all_of([self.not(condition), otherwise]),
            (_, _, Term::TRUE) => self.implies(condition, then),
            (_, _, Term::FALSE) => self.all_of([condition, then]),
            _ if width > 1
                && self
                    .significant_bits(then)
                    .max(self.significant_bits(otherwise))
                    == 1 =>
            {
                let [then, otherwise] = [then, otherwise].map(|arm| self.extract(arm, 0, 1));
                self.zero_extend(self.ite(condition, then, otherwise), width)
            }
            _ => self.make(Kind::Ite, width, &[condition, then, otherwise]),
        }
    }
}
