//! Guesses at the limits of a value that changes in a loop. Passes know such limits from value
//! ranges and trip counts, so a proof of what they did must find them too.

use callpipe_ir::Value;
use rustc_hash::FxHashSet;

use crate::decide::{Decider, GLANCE, MODERATE};
use crate::encoder::Encoder;
use crate::invariant::Head;
use crate::state::State;
use crate::term::{Kind, Term, Terms};
use crate::value::Symbolic;

/// Something that may hold of a value of the version before the change, at the head of a loop.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Bound {
    value: Value,
    form: Form,
}

/// But for the first, each is claimed only of a value that is not poison.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Form {
    NotPoison,
    Compares {
        limit: Term,
        is_signed: bool,
        is_upper: bool,
        is_strict: bool,
    },
    /// These bits are as they were on entry, since each step is a multiple of a power of two.
    KeepsLowBits {
        first: Term,
    },
    /// It takes this step in each lap, and there are fewer laps than this.
    Counts {
        step: Term,
        laps: u64,
    },
    /// It takes this step in each lap without wrapping round, so it can be extended term by term.
    Extends {
        step: Term,
        is_signed: bool,
    },
}

/// The guesses for `value`: where it starts, and what the tests of the loop compare it with. `step`
/// is given if it is written in terms of the lap.
pub fn propose(terms: &Terms, head: &Head, value: Value, step: Option<Term>) -> Vec<Bound> {
    let [first, start] =
        [&head.entry.states[0], &head.states[0]].map(|state| state.get(value).expect("it is live"));
    let mut forms = Vec::new();
    let mut compare = |limit, is_signed, is_upper, is_strict| {
        forms.push(Form::Compares {
            limit,
            is_signed,
            is_upper,
            is_strict,
        })
    };
    let next = head
        .returns
        .first()
        .and_then(|path| path.states[0].get(value));
    let stride = next.and_then(|next| terms.distance(next.bits, start.bits));
    if stride.is_none_or(|stride| stride > 0) {
        compare(first.bits, true, false, false);
    }
    if let Some(stride) = stride.filter(|&stride| stride < 0) {
        compare(first.bits, true, stride < 0, false);
        compare(first.bits, false, stride < 0, false);
    }
    if terms.as_constant(first.bits).is_none() || stride.is_none() {
        compare(terms.number(first.bits, 0), true, false, false);
    }
    let mut counts = Vec::new();
    let mut levels = Vec::new();
    for test in tests(terms, head) {
        let (a, b) = (terms.arg(test, 0), terms.arg(test, 1));
        if terms.width(a) != terms.width(start.bits) {
            continue;
        }
        let difference = terms.subtract(a, b);
        let limits = [
            terms.subtract(start.bits, difference),
            terms.add(start.bits, difference),
        ];
        let Some(level) = limits
            .into_iter()
            .find(|&limit| terms.age(limit) < head.age)
        else {
            continue;
        };
        // An unrolled loop repeats its test. The last says the most.
        levels.retain(|&(other, _)| terms.distance(other, level).is_none() || stride.is_none());
        levels.push((level, test));
    }
    for (level, test) in levels {
        // Bits cannot tell the multiples of other steps.
        if let Some(stride) =
            stride.filter(|stride| *stride != 0 && !stride.unsigned_abs().is_power_of_two())
            && let Some(span) = terms.as_signed(terms.subtract(level, first.bits))
            && let Ok(laps) = u32::try_from(span / stride)
        {
            counts.push(Form::Counts {
                step: terms.number(first.bits, stride),
                laps: u64::from(laps) + 1,
            });
        }
        // That is where the value stands when the two sides meet. A test at the end sees the next.
        for limit in [
            Some(level),
            stride.map(|stride| terms.offset(level, stride)),
        ]
        .into_iter()
        .flatten()
        {
            let signs = match terms.kind(test) {
                Kind::Less { is_signed } => &[is_signed][..],
                _ => &[true, false],
            };
            for (&is_signed, is_strict) in
                signs.iter().flat_map(|sign| [(sign, true), (sign, false)])
            {
                for is_upper in [true, false]
                    .into_iter()
                    .filter(|&is_upper| stride.is_none_or(|stride| is_upper == (stride > 0)))
                {
                    compare(limit, is_signed, is_upper, is_strict);
                }
            }
        }
    }
    forms.extend(counts);
    if let Some(count @ 1..) = stride
        .filter(|&stride| stride != 0)
        .map(i128::trailing_zeros)
    {
        forms.push(Form::KeepsLowBits {
            first: terms.extract(first.bits, 0, count),
        });
    }
    if start.poison != first.poison {
        forms.push(Form::NotPoison);
    }
    if let Some(step) = step.filter(|&step| terms.width(step) == 32) {
        forms.extend([true, false].map(|is_signed| Form::Extends { step, is_signed }));
    }
    let mut seen = FxHashSet::default();
    forms
        .into_iter()
        .filter(|&form| seen.insert(form))
        .map(|form| Bound { value, form })
        .collect()
}

/// The comparisons that hold, or fail, on each way round the loop.
fn tests(terms: &Terms, head: &Head) -> Vec<Term> {
    let facts = head
        .returns
        .iter()
        .flat_map(|path| path.facts.get(head.facts..).unwrap_or_default());
    let atoms = facts.map(|&fact| {
        if terms.kind(fact) == Kind::Not {
            terms.arg(fact, 0)
        } else {
            fact
        }
    });
    let is_at_a_limit = |atom: Term| {
        let extreme = |number: i128| {
            number.unsigned_abs() > (1 << (terms.width(terms.arg(atom, 1)) - 1)) / 64
        };
        terms.as_signed(terms.arg(atom, 1)).is_some_and(extreme)
    };
    // A test against the end of a type's range is one for overflow.
    atoms
        .filter(|&atom| {
            matches!(terms.kind(atom), Kind::Less { .. } | Kind::Equal) && !is_at_a_limit(atom)
        })
        .collect()
}

impl Bound {
    fn of(&self, state: &State) -> Symbolic {
        state.get(self.value).expect("it is live")
    }

    /// The value, extended term by term, at the start of a lap.
    fn extended(&self, encoder: &Encoder, head: &Head, step: Term, is_signed: bool) -> Term {
        let first = encoder.extend(self.of(&head.entry.states[0]), is_signed, 64);
        head.progression(
            encoder.terms,
            first.bits,
            encoder.terms.sign_extend(step, 64),
        )
    }

    /// That `value` has taken its steps and the loop its laps, this many laps `ahead`.
    fn counts(
        &self,
        terms: &Terms,
        head: &Head,
        value: Symbolic,
        step: Term,
        laps: u64,
        ahead: i128,
    ) -> Term {
        let (first, lap) = (
            self.of(&head.entry.states[0]).bits,
            terms.offset(head.lap(terms), ahead),
        );
        let expected = terms.add(
            first,
            terms.multiply(terms.resize(lap, terms.width(step)), step),
        );
        terms.or(
            value.poison,
            terms.and(
                terms.equal(value.bits, expected),
                terms.less(false, lap, terms.number(lap, laps.into())),
            ),
        )
    }

    fn holds_of(&self, terms: &Terms, value: Symbolic) -> Term {
        let holds = match self.form {
            Form::Compares {
                limit,
                is_signed,
                is_upper,
                is_strict,
            } => {
                let (low, high) = if is_upper {
                    (value.bits, limit)
                } else {
                    (limit, value.bits)
                };
                if is_strict {
                    terms.less(is_signed, low, high)
                } else {
                    terms.not(terms.less(is_signed, high, low))
                }
            }
            Form::KeepsLowBits { first } => {
                terms.equal(terms.extract(value.bits, 0, terms.width(first)), first)
            }
            _ => return terms.not(value.poison),
        };
        terms.or(value.poison, holds)
    }

    /// The fact that it holds in `state`, at the start of a lap.
    pub fn assume(&self, encoder: &Encoder, head: &Head, state: &State) -> Option<Term> {
        let (terms, value) = (encoder.terms, self.of(state));
        let fact = match self.form {
            Form::Extends { step, is_signed } => {
                let (plain, exact) = (
                    encoder.extend(value, is_signed, 64).bits,
                    self.extended(encoder, head, step, is_signed),
                );
                encoder
                    .extensions
                    .borrow_mut()
                    .insert((value.bits, value.poison, is_signed), exact);
                terms.or(value.poison, terms.equal(plain, exact))
            }
            Form::Counts { step, laps } => self.counts(terms, head, value, step, laps, 0),
            _ => self.holds_of(terms, value),
        };
        (fact != Term::TRUE).then_some(fact)
    }

    /// Whether it holds on entry, and again after each lap that starts with it.
    pub fn is_invariant(&self, encoder: &Encoder, decider: &Decider, head: &Head) -> bool {
        let terms = encoder.terms;
        match self.form {
            Form::Extends { step, is_signed } => head.returns.iter().all(|path| {
                let next = encoder.extend(self.of(&path.states[0]), is_signed, 64);
                let exact = terms.add(
                    self.extended(encoder, head, step, is_signed),
                    terms.sign_extend(step, 64),
                );
                decider.refines(
                    &path.facts,
                    Symbolic {
                        bits: exact,
                        ..next
                    },
                    next,
                    MODERATE - 1,
                )
            }),
            Form::Counts { step, laps } => head.returns.iter().all(|path| {
                let goal = self.counts(terms, head, self.of(&path.states[0]), step, laps, 1);
                decider.holds(&path.facts, Term::TRUE, goal, MODERATE - 1)
            }),
            Form::Compares { limit, .. } | Form::KeepsLowBits { first: limit }
                if terms.age(limit) >= head.age =>
            {
                false
            }
            _ => [&head.entry].into_iter().chain(&head.returns).all(|path| {
                decider.holds(
                    &path.facts,
                    Term::TRUE,
                    self.holds_of(terms, self.of(&path.states[0])),
                    GLANCE + 1,
                )
            }),
        }
    }
}
