//! Polynomials with integer coefficients, over the variables of loops and the parameters of a nest.
//!
//! Unlike a scalar evolution, a [`Sum`] is not tied to the loops that the IR has now, so a
//! transform can add loops and substitute for their variables.

use std::ops::{Add, Mul, Neg, Sub};

use smallvec::{SmallVec, smallvec};

/// An unknown of a [`Sum`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Var {
    /// An integer that does not change in the nest, by its place in `Nest::parameters`.
    Parameter(u16),
    /// The variable of a loop. When a nest is lifted, outer loops get the lower numbers.
    Index(u16),
    /// The same variable in a second iteration, which a dependence test compares with the first.
    Primed(u16),
}

impl Var {
    pub fn is_parameter(self) -> bool {
        matches!(self, Var::Parameter(_))
    }

    pub fn primed(self) -> Var {
        match self {
            Var::Index(number) => Var::Primed(number),
            other => other,
        }
    }
}

/// A product of unknowns, in order. The empty one is 1.
pub type Monomial = SmallVec<[Var; 4]>;

/// A sum of terms, in one canonical form. As a *constraint*, it says that it is not negative.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sum {
    /// In the order of their monomials, with no coefficient of 0.
    terms: Vec<(Monomial, i128)>,
}

impl From<i128> for Sum {
    fn from(number: i128) -> Self {
        Self::of([(Monomial::new(), number)])
    }
}

impl From<Var> for Sum {
    fn from(var: Var) -> Self {
        Self::of([(smallvec![var], 1)])
    }
}

impl From<&Sum> for Sum {
    fn from(sum: &Sum) -> Self {
        sum.clone()
    }
}

impl Sum {
    /// Gathers like terms.
    pub fn of(terms: impl IntoIterator<Item = (Monomial, i128)>) -> Self {
        let mut terms: Vec<_> = terms.into_iter().collect();
        for (monomial, _) in &mut terms {
            monomial.sort_unstable();
        }
        terms.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        terms.dedup_by(|later, kept| {
            let is_alike = later.0 == kept.0;
            if is_alike {
                kept.1 += later.1;
            }
            is_alike
        });
        terms.retain(|term| term.1 != 0);
        Self { terms }
    }

    pub fn terms(&self) -> &[(Monomial, i128)] {
        &self.terms
    }

    pub fn vars(&self) -> impl Iterator<Item = Var> + '_ {
        self.terms.iter().flat_map(|term| term.0.iter().copied())
    }

    pub fn has(&self, var: Var) -> bool {
        self.vars().any(|other| other == var)
    }

    /// The variables of loops that it mentions.
    pub fn indices(&self) -> impl Iterator<Item = Var> + '_ {
        self.vars().filter(|var| !var.is_parameter())
    }

    /// The term that has no unknown.
    pub fn constant(&self) -> i128 {
        match self.terms.first() {
            Some((monomial, number)) if monomial.is_empty() => *number,
            _ => 0,
        }
    }

    pub fn as_number(&self) -> Option<i128> {
        self.vars().next().is_none().then(|| self.constant())
    }

    /// `self - other`, if that is a number.
    pub fn distance_from(&self, other: &Sum) -> Option<i128> {
        let [own, others] = [self, other].map(|sum| &sum.terms[usize::from(sum.constant() != 0)..]);
        (own == others).then(|| self.constant() - other.constant())
    }

    /// What it gains when `var` gains 1. No term may hold `var` twice.
    pub fn slope(&self, var: Var) -> Sum {
        Self::of(self.terms.iter().filter_map(|(monomial, coefficient)| {
            let mut rest = monomial.clone();
            rest.remove(monomial.iter().position(|&other| other == var)?);
            Some((rest, *coefficient))
        }))
    }

    /// The terms that do not hold `var`.
    pub fn without(&self, var: Var) -> Sum {
        let kept = self.terms.iter().filter(|term| !term.0.contains(&var));
        Self {
            terms: kept.cloned().collect(),
        }
    }

    /// It with `value` in the place of `var`.
    pub fn substitute(&self, var: Var, value: &Sum) -> Sum {
        if self.has(var) {
            self.without(var) + self.slope(var) * value
        } else {
            self.clone()
        }
    }

    pub fn rename(&self, rename: impl Fn(Var) -> Var) -> Sum {
        Self::of(self.terms.iter().map(|(monomial, coefficient)| {
            let renamed = monomial.iter().map(|&var| rename(var));
            (renamed.collect(), *coefficient)
        }))
    }

    /// The term of the highest degree.
    pub fn leading(&self) -> Option<&(Monomial, i128)> {
        self.terms.iter().max_by_key(|term| term.0.len())
    }

    /// A quotient and a remainder, with `self = quotient * divisor + remainder`. Coefficients are
    /// rounded to the nearest, so that `a[i][j - 1]` stays in the row `i`.
    pub fn divide(&self, divisor: &Sum) -> (Sum, Sum) {
        let (factors, scale) = divisor.leading().expect("the divisor is not 0");
        let quotient = Self::of(self.terms.iter().filter_map(|(monomial, coefficient)| {
            let mut rest = monomial.clone();
            for factor in factors {
                rest.remove(rest.iter().position(|other| other == factor)?);
            }
            Some((rest, (2 * coefficient + scale).div_euclid(2 * scale)))
        }));
        let remainder = self - &quotient * divisor;
        (quotient, remainder)
    }

    /// Whether no term multiplies the variables of loops together, and it is small enough that
    /// substituting bounds into it can neither overflow nor take long.
    pub fn is_modest(&self) -> bool {
        self.terms.len() <= 12
            && self.terms.iter().all(|(monomial, coefficient)| {
                monomial.len() <= 4
                    && monomial.iter().filter(|var| !var.is_parameter()).count() <= 1
                    && coefficient.abs() < 1 << 36
            })
    }
}

/// Gives an operator to owned and borrowed sums, with anything that makes a sum on its right.
macro_rules! operator {
    ($name:ident $method:ident |$left:ident, $right:ident| $terms:expr) => {
        impl<T: Into<Sum>> $name<T> for Sum {
            type Output = Sum;

            fn $method(self, other: T) -> Sum {
                let ($left, $right) = (self.terms, other.into().terms);
                Sum::of($terms)
            }
        }

        impl<T: Into<Sum>> $name<T> for &Sum {
            type Output = Sum;

            fn $method(self, other: T) -> Sum {
                self.clone().$method(other)
            }
        }
    };
}

operator!(Add add |left, right| left.into_iter().chain(right));
operator!(Sub sub |left, right| left.into_iter().chain(right.into_iter().map(|term| (term.0, -term.1))));
operator!(Mul mul |left, right| left.iter().flat_map(|a| {
    right.iter().map(|b| (a.0.iter().chain(&b.0).copied().collect(), a.1 * b.1))
}));

impl Neg for Sum {
    type Output = Sum;

    fn neg(mut self) -> Sum {
        for term in &mut self.terms {
            term.1 = -term.1;
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn division_finds_row_and_column() {
        let [n, i, j] = [Var::Parameter(0), Var::Index(0), Var::Index(1)].map(Sum::from);
        for length in [Sum::from(100), n.clone(), &n + 1] {
            let offset = (&i + 1) * &length + &j - 1;
            assert_eq!(offset.divide(&length), (&i + 1, &j - 1));
        }
    }
}
