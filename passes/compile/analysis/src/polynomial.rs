//! Polynomials over the iterations of loops and the values that do not change in them.

use callpipe_ir::Value;
use callpipe_ir::analysis::Loop;
use smallvec::SmallVec;

use crate::budget;

/// An unknown of a [`Polynomial`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Factor {
    /// An invariant address, from which the sum takes its object.
    Base(Value),
    /// An invariant, read as signed.
    Signed(Value),
    /// An invariant, read as unsigned.
    Unsigned(Value),
    /// How many iterations of a loop have come before this one: 0, 1, 2, 3…
    Iteration(Loop),
    /// The sum of those numbers for the earlier iterations: 0, 0, 1, 3, 6…
    Triangle(Loop),
}

impl Factor {
    /// The loop in which it changes, if it does.
    pub fn varies_in(self) -> Option<Loop> {
        match self {
            Factor::Iteration(each) | Factor::Triangle(each) => Some(each),
            _ => None,
        }
    }
}

/// A number times some factors.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Term {
    /// It is not 0.
    pub coefficient: i128,
    /// In order. There are none in the constant term.
    pub factors: SmallVec<[Factor; 2]>,
}

/// A sum of terms, in one canonical form. Arithmetic gives `None` if the result would be too large.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Polynomial {
    terms: SmallVec<[Term; 3]>,
}

impl From<Factor> for Polynomial {
    fn from(factor: Factor) -> Self {
        let term = Term {
            coefficient: 1,
            factors: [factor][..].into(),
        };
        Self {
            terms: [term].into_iter().collect(),
        }
    }
}

impl From<i128> for Polynomial {
    fn from(coefficient: i128) -> Self {
        let term = Term {
            coefficient,
            factors: SmallVec::new(),
        };
        Self {
            terms: (coefficient != 0).then_some(term).into_iter().collect(),
        }
    }
}

impl Polynomial {
    /// Gathers like terms.
    pub fn sum(terms: impl IntoIterator<Item = Term>) -> Option<Self> {
        let mut sum = Self::default();
        for mut term in terms {
            term.factors.sort_unstable();
            match sum
                .terms
                .binary_search_by(|other| other.factors.cmp(&term.factors))
            {
                Ok(index) => {
                    let like = &mut sum.terms[index].coefficient;
                    *like = like.checked_add(term.coefficient)?;
                }
                Err(index) => sum.terms.insert(index, term),
            }
        }
        sum.terms.retain(|term| term.coefficient != 0);
        let is_modest = |term: &Term| {
            term.factors.len() <= budget::TERMS
                && term.coefficient.unsigned_abs() <= u64::MAX.into()
        };
        (sum.terms.len() <= budget::TERMS && sum.terms.iter().all(is_modest)).then_some(sum)
    }

    /// The terms, with the constant one first.
    pub fn terms(&self) -> &[Term] {
        &self.terms
    }

    /// The factors of all its terms.
    pub fn factors(&self) -> impl Iterator<Item = Factor> + '_ {
        self.terms
            .iter()
            .flat_map(|term| term.factors.iter().copied())
    }

    /// The number that it is, if it has no unknown.
    pub fn as_number(&self) -> Option<i128> {
        match &self.terms[..] {
            [] => Some(0),
            [only] if only.factors.is_empty() => Some(only.coefficient),
            _ => None,
        }
    }

    /// Whether it is the same in every iteration of every loop.
    pub fn is_invariant(&self) -> bool {
        self.factors().all(|factor| factor.varies_in().is_none())
    }

    /// The sum.
    pub fn plus(&self, other: &Self) -> Option<Self> {
        Self::sum(self.terms.iter().chain(&other.terms).cloned())
    }

    /// The difference.
    pub fn minus(&self, other: &Self) -> Option<Self> {
        self.plus(&other.times(&Self::from(-1))?)
    }

    /// The product.
    pub fn times(&self, other: &Self) -> Option<Self> {
        let pairs = self
            .terms
            .iter()
            .flat_map(|a| other.terms.iter().map(move |b| (a, b)));
        let products = pairs.map(|(a, b)| {
            Some(Term {
                coefficient: a.coefficient.checked_mul(b.coefficient)?,
                factors: a.factors.iter().chain(&b.factors).copied().collect(),
            })
        });
        Self::sum(products.collect::<Option<SmallVec<[_; 4]>>>()?)
    }

    /// It as `rest + slope * factor`, if `factor` is in neither of the two that this gives.
    pub fn split(&self, factor: Factor) -> Option<(Self, Self)> {
        let (mut sloped, rest): (SmallVec<[_; 4]>, SmallVec<[_; 4]>) = self
            .terms
            .iter()
            .cloned()
            .partition(|term| term.factors.contains(&factor));
        for term in &mut sloped {
            let length = term.factors.len();
            term.factors.retain(|other| *other != factor);
            if term.factors.len() + 1 != length {
                return None;
            }
        }
        Some((Self::sum(rest)?, Self::sum(sloped)?))
    }

    /// Its start and step, if it is the *add recurrence* `{start, +, step}` of a loop, with both
    /// invariant.
    pub fn as_recurrence(&self, each: Loop) -> Option<(Self, Self)> {
        self.split(Factor::Iteration(each))
            .filter(|(start, step)| start.is_invariant() && step.is_invariant())
    }

    /// Its text, such as `%p + 4*i(b1)`, given that of each factor.
    pub fn describe(&self, mut name: impl FnMut(Factor) -> String) -> String {
        let mut terms: Vec<_> = self.terms.iter().collect();
        terms.sort_by_key(|term| term.factors.is_empty());
        let describe = |term: &Term| {
            let number = (term.coefficient != 1 || term.factors.is_empty())
                .then(|| term.coefficient.to_string());
            let parts: Vec<_> = number
                .into_iter()
                .chain(term.factors.iter().map(|&factor| name(factor)))
                .collect();
            parts.join("*")
        };
        match terms
            .into_iter()
            .map(describe)
            .collect::<Vec<_>>()
            .join(" + ")
        {
            text if text.is_empty() => "0".into(),
            text => text,
        }
    }
}
