//! The embedded solver: turns each term into a circuit, and asks a SAT solver for its inputs.

use batsat::{Callbacks, ClauseKind, Lit, SolverInterface, lbool};
use callpipe_ir::Op;
use rustc_hash::FxHashMap;

use super::{Answer, Query};
use crate::term::{Kind, Term, Terms};

/// A conflict takes about as long as building this many gates, and one more for each so many that
/// the circuit has.
const GATES_PER_CONFLICT: u64 = 20;
const CIRCUIT_SHARE: u64 = 100;

/// The wires of a vector, lowest first.
type Bits = Vec<Lit>;

/// Stops the search by counting, not by the clock, so that verdicts repeat.
struct Meter {
    work: u64,
    per_conflict: u64,
    limit: u64,
}

impl Callbacks for Meter {
    fn on_new_clause(&mut self, _: &[Lit], kind: ClauseKind) {
        if matches!(kind, ClauseKind::Learnt) {
            self.work += self.per_conflict;
        }
    }

    fn stop(&self) -> bool {
        self.work > self.limit
    }
}

#[derive(PartialEq, Eq, Hash)]
enum Gate {
    And(Lit, Lit),
    Xor(Lit, Lit),
    Choice(Lit, Lit, Lit),
}

struct Circuit {
    solver: batsat::Solver<Meter>,
    /// The wire that is always true.
    one: Lit,
    gates: FxHashMap<Gate, Lit>,
    clause: Vec<Lit>,
}

/// The answer, and the work that it took.
pub fn solve(terms: &Terms, query: &Query, limit: u64) -> (Answer, u64) {
    let mut solver = batsat::Solver::new(
        Default::default(),
        Meter {
            work: 0,
            per_conflict: GATES_PER_CONFLICT,
            limit,
        },
    );
    let one = Lit::new(solver.new_var_default(), true);
    let mut circuit = Circuit {
        solver,
        one,
        gates: FxHashMap::default(),
        clause: Vec::new(),
    };
    circuit.add(&[one]);
    let mut wires = FxHashMap::<Term, Bits>::default();
    for &(term, is_interpreted) in &query.terms {
        let bits = match is_interpreted {
            true => {
                let args: Vec<_> = terms.args(term).iter().map(|arg| &wires[arg][..]).collect();
                circuit.build(terms.kind(term), terms.width(term) as usize, &args)
            }
            false => (0..terms.width(term)).map(|_| circuit.input()).collect(),
        };
        wires.insert(term, bits);
        if circuit.solver.cb().stop() {
            return (Answer::Unknown, limit);
        }
    }
    for assertion in &query.assertions {
        circuit.add(&wires[assertion]);
    }
    let meter = circuit.solver.cb_mut();
    meter.per_conflict += meter.work / CIRCUIT_SHARE;
    let result = circuit.solver.solve_limited(&[]);
    let answer = if result == lbool::TRUE {
        let is_set = |bit: &Lit| u128::from(circuit.solver.value_lit(*bit) == lbool::TRUE);
        let number = |bits: Bits| {
            bits.iter()
                .rev()
                .fold(0, |number, bit| number << 1 | is_set(bit))
        };
        Answer::Satisfiable(
            wires
                .into_iter()
                .map(|(term, bits)| (term, number(bits)))
                .collect(),
        )
    } else if result == lbool::FALSE {
        Answer::Unsatisfiable
    } else {
        Answer::Unknown
    };
    (answer, circuit.solver.cb().work)
}

impl Circuit {
    fn add(&mut self, literals: &[Lit]) {
        self.clause.clear();
        self.clause.extend(literals);
        self.solver.add_clause_reuse(&mut self.clause);
    }

    fn input(&mut self) -> Lit {
        self.solver.cb_mut().work += 1;
        Lit::new(self.solver.new_var_default(), true)
    }

    /// The output of a gate, with the clauses of Tseitin's encoding.
    fn gate(&mut self, gate: Gate) -> Lit {
        if let Some(&known) = self.gates.get(&gate) {
            return known;
        }
        let out = self.input();
        let clauses: &[&[Lit]] = match gate {
            Gate::And(a, b) => &[&[!out, a], &[!out, b], &[out, !a, !b]],
            Gate::Xor(a, b) => &[&[!out, a, b], &[!out, !a, !b], &[out, !a, b], &[out, a, !b]],
            Gate::Choice(c, a, b) => {
                &[&[!out, !c, a], &[out, !c, !a], &[!out, c, b], &[out, c, !b]]
            }
        };
        for clause in clauses {
            self.add(clause);
        }
        self.gates.insert(gate, out);
        out
    }

    fn and(&mut self, a: Lit, b: Lit) -> Lit {
        if a == !self.one || b == !self.one || a == !b {
            !self.one
        } else if a == self.one || a == b {
            b
        } else if b == self.one {
            a
        } else {
            self.gate(Gate::And(a.min(b), a.max(b)))
        }
    }

    fn or(&mut self, a: Lit, b: Lit) -> Lit {
        !self.and(!a, !b)
    }

    fn xor(&mut self, a: Lit, b: Lit) -> Lit {
        let is_inverted = a.sign() != b.sign();
        let [a, b] = [a.min(b), a.max(b)].map(|wire| Lit::new(wire.var(), true));
        let out = if a == b {
            !self.one
        } else if a == self.one {
            !b
        } else {
            self.gate(Gate::Xor(a, b))
        };
        if is_inverted { !out } else { out }
    }

    fn choose(&mut self, condition: Lit, then: Lit, otherwise: Lit) -> Lit {
        if then == otherwise {
            then
        } else if [condition, then, otherwise]
            .iter()
            .any(|wire| wire.var() == self.one.var())
        {
            let (then, otherwise) = (self.and(condition, then), self.and(!condition, otherwise));
            self.or(then, otherwise)
        } else {
            self.gate(Gate::Choice(condition, then, otherwise))
        }
    }

    fn choose_bits(&mut self, condition: Lit, then: &[Lit], otherwise: &[Lit]) -> Bits {
        (then.iter().zip(otherwise))
            .map(|(&a, &b)| self.choose(condition, a, b))
            .collect()
    }

    fn build(&mut self, kind: Kind, width: usize, args: &[&[Lit]]) -> Bits {
        let mut fold = |combine: fn(&mut Self, &[Lit], &[Lit]) -> Bits| {
            args[1..]
                .iter()
                .fold(args[0].to_vec(), |all, arg| combine(self, &all, arg))
        };
        match kind {
            Kind::Not => vec![!args[0][0]],
            Kind::And => fold(|it, a, b| a.iter().zip(b).map(|(&a, &b)| it.and(a, b)).collect()),
            Kind::Or => fold(|it, a, b| a.iter().zip(b).map(|(&a, &b)| it.or(a, b)).collect()),
            Kind::Xor => fold(|it, a, b| a.iter().zip(b).map(|(&a, &b)| it.xor(a, b)).collect()),
            Kind::Sum => fold(|it, a, b| it.sum(a, b, !it.one).0),
            Kind::Product => fold(Self::product),
            Kind::Constant(number) => (0..width)
                .map(|bit| {
                    if number >> bit & 1 == 1 {
                        self.one
                    } else {
                        !self.one
                    }
                })
                .collect(),
            Kind::Divide(op) => self.divide(op, args[0], args[1]),
            Kind::Shift(op) => self.shift(op, args[0], args[1]),
            Kind::Concat => args
                .iter()
                .rev()
                .flat_map(|part| part.iter().copied())
                .collect(),
            Kind::Extract(low) => args[0][low as usize..][..width].to_vec(),
            Kind::SignExtend => (0..width)
                .map(|bit| args[0][bit.min(args[0].len() - 1)])
                .collect(),
            Kind::Ite => self.choose_bits(args[0][0], args[1], args[2]),
            Kind::Equal => vec![args[0].iter().zip(args[1]).fold(self.one, |all, (&a, &b)| {
                let differ = self.xor(a, b);
                self.and(all, !differ)
            })],
            Kind::Less { is_signed } => {
                let mut is_less = !self.one;
                for (bit, (&a, &b)) in args[0].iter().zip(args[1]).enumerate() {
                    let (differ, is_sign) = (self.xor(a, b), is_signed && bit + 1 == args[0].len());
                    is_less = self.choose(differ, if is_sign { a } else { b }, is_less);
                }
                vec![is_less]
            }
            _ => unreachable!("a query leaves {kind:?} uninterpreted"),
        }
    }

    /// A ripple-carry adder. Gives the carry too.
    fn sum(&mut self, a: &[Lit], b: &[Lit], mut carry: Lit) -> (Bits, Lit) {
        let mut bits = Bits::new();
        for (&a, &b) in a.iter().zip(b) {
            let differ = self.xor(a, b);
            bits.push(self.xor(differ, carry));
            carry = self.choose(differ, carry, a.min(b));
        }
        (bits, carry)
    }

    fn negated_if(&mut self, condition: Lit, a: &[Lit]) -> Bits {
        let inverted: Bits = a.iter().map(|&bit| self.xor(bit, condition)).collect();
        self.sum(&inverted, &vec![!self.one; a.len()], condition).0
    }

    fn product(&mut self, a: &[Lit], b: &[Lit]) -> Bits {
        let count = |bits: &[Lit], wire| bits.iter().filter(|&&bit| bit == wire).count();
        // Each bit of `a` that may be one costs an adder, and a small negative number has many.
        if count(a, self.one) > a.len() / 2 + 1 {
            let negated = self.negated_if(self.one, a);
            if count(&negated, !self.one) > a.len() / 2 {
                let product = self.product(&negated, b);
                return self.negated_if(self.one, &product);
            }
        }
        let (a, b) = if count(b, !self.one) > count(a, !self.one) {
            (b, a)
        } else {
            (a, b)
        };
        let mut total = vec![!self.one; a.len()];
        for (place, &bit) in a.iter().enumerate() {
            let row: Bits = b[..a.len() - place]
                .iter()
                .map(|&other| self.and(bit, other))
                .collect();
            let (high, _) = self.sum(&total[place..], &row, !self.one);
            total.splice(place.., high);
        }
        total
    }

    /// Long division of the magnitudes.
    fn divide(&mut self, op: Op, a: &[Lit], b: &[Lit]) -> Bits {
        let width = a.len();
        let is_signed = matches!(op, Op::SDiv | Op::SRem);
        let [a_sign, b_sign] = [a, b].map(|bits| {
            if is_signed {
                bits[width - 1]
            } else {
                !self.one
            }
        });
        let (a, b) = (self.negated_if(a_sign, a), self.negated_if(b_sign, b));
        let inverted: Bits = b.iter().map(|&bit| !bit).collect();
        let (mut quotient, mut remainder) = (vec![!self.one; width], vec![!self.one; width]);
        for place in (0..width).rev() {
            remainder.rotate_right(1);
            remainder[0] = a[place];
            let (difference, fits) = self.sum(&remainder, &inverted, self.one);
            quotient[place] = fits;
            let used = width - place;
            let low = self.choose_bits(fits, &difference[..used], &remainder[..used]);
            remainder.splice(..used, low);
        }
        match op {
            Op::SRem | Op::URem => self.negated_if(a_sign, &remainder),
            _ => {
                let is_negative = self.xor(a_sign, b_sign);
                self.negated_if(is_negative, &quotient)
            }
        }
    }

    /// A barrel shifter.
    fn shift(&mut self, op: Op, a: &[Lit], amount: &[Lit]) -> Bits {
        let width = a.len();
        let filler = if op == Op::AShr {
            a[width - 1]
        } else {
            !self.one
        };
        let (mut bits, mut is_too_far) = (a.to_vec(), !self.one);
        for (stage, &bit) in amount.iter().enumerate() {
            if stage > width.ilog2() as usize {
                is_too_far = self.or(is_too_far, bit);
                continue;
            }
            let source = |place: usize| {
                if op == Op::Shl {
                    place.wrapping_sub(1 << stage)
                } else {
                    place + (1 << stage)
                }
            };
            let moved: Bits = (0..width)
                .map(|place| *bits.get(source(place)).unwrap_or(&filler))
                .collect();
            bits = self.choose_bits(bit, &moved, &bits);
        }
        self.choose_bits(is_too_far, &vec![filler; width], &bits)
    }
}
