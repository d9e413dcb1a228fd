//! Dependence analysis: which iterations of a loop nest touch the same memory, with one writing it.
//!
//! The addresses of two accesses are affine in the iteration numbers, so they meet only where a
//! linear equation has a solution. For each *direction vector*, which says how the two iterations
//! are ordered in each loop, two tests try to rule that out: the GCD test and Banerjee's
//! inequalities (Allen and Kennedy, "Optimizing Compilers for Modern Architectures", chapter 3).
//! Where the length of a row is not a number, the address is first split into row and column, which
//! is called delinearisation.

use std::fmt;

use callpipe_ir::analysis::Loop;
use callpipe_ir::{Constant, Function, Inst, Op};
use num_integer::Integer;

use crate::{Aliases, Factor, Operand, Polynomial, ScalarEvolution, Term, TripCount, budget};

/// More iterations than any loop runs.
const ENDLESS: i128 = 1 << 48;

/// Where, in one loop, the iteration of a dependence's source lies beside that of its sink.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// `<`
    Earlier,
    /// `=`
    Same,
    /// `>`
    Later,
}

impl fmt::Display for Order {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(["<", "=", ">"][*self as usize])
    }
}

/// Two accesses that may touch the same memory, and so must stay in order.
///
/// ```
/// use callpipe_analysis::{Aliases, Dependence, Order};
/// use callpipe_ir::{Function, Header};
///
/// // for (i = 0; i < 100; i++) a[i + 1] = a[i];
/// let function = Function::parse(
///     "function @spread(i64 %a) {
///        jump b1(0)
///      b1(%i: i64):
///        %from: i64 = ptradd %a, %i
///        %byte: i32 = load u8 %from
///        %to: i64 = ptradd %from, 1
///        store u8 %to, %byte
///        %next: i64 = add nsw %i, 1
///        %more: i32 = slt %next, 100
///        branch %more, b1(%next), b2
///      b2:
///        return
///      }",
/// )?;
/// let (header, each) = (Header::default(), function.loops().all().next().unwrap());
/// let found = Dependence::all_in(&function, &Aliases::new(&function, &header), each).unwrap();
/// let [Dependence { source, directions, .. }] = &found[..] else { panic!() };
/// assert_eq!(function[*source].op, callpipe_ir::Op::Store);
/// assert_eq!(directions, &[Order::Earlier]);
/// # Ok::<(), callpipe_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dependence {
    /// The access that runs first.
    pub source: Inst,
    /// The other, which may be the same instruction in a later iteration.
    pub sink: Inst,
    /// One for each loop of the nest that holds both, outermost first. The first that is not
    /// [`Order::Same`] is [`Order::Earlier`], and its loop *carries* the dependence.
    pub directions: Vec<Order>,
}

impl Dependence {
    /// The dependences that cannot be ruled out within `nest`. Gives `None` if it is too large, or
    /// has any effect other than plain loads and stores.
    pub fn all_in(function: &Function, aliases: &Aliases, nest: Loop) -> Option<Vec<Self>> {
        if function.loops().height(nest) > budget::DEPENDENCE_LEVELS {
            return None;
        }
        let mut accesses = Vec::new();
        for inst in function.loop_insts(nest) {
            if matches!(function[inst].op, Op::Load | Op::Store)
                && function[inst].access()?.is_plain()
            {
                accesses.push(Subscripted::new(function, nest, inst));
            } else if aliases.touches_memory(function, inst)
                || function[inst].is_strict
                || function[inst].op.is_inert()
            {
                return None;
            }
            if accesses.len() > budget::DEPENDENCE_ACCESSES {
                return None;
            }
        }
        let mut found = Vec::new();
        for (a_index, a) in accesses.iter().enumerate() {
            for (b_index, b) in accesses.iter().enumerate() {
                let [first, second] = [a, b].map(|access| aliases.location(function, access.inst));
                let writes = [a, b]
                    .iter()
                    .any(|access| function[access.inst].op == Op::Store);
                if !writes || aliases.are_in_different_objects(&first?, &second?) {
                    continue;
                }
                let common = a
                    .loops
                    .iter()
                    .zip(&b.loops)
                    .take_while(|(a, b)| a.each == b.each)
                    .count();
                let equations = equations(a, b).unwrap_or_default();
                for directions in forward_vectors(common, a_index < b_index) {
                    if equations
                        .iter()
                        .all(|equation| equation.may_hold(a, b, &directions))
                    {
                        found.push(Self {
                            source: a.inst,
                            sink: b.inst,
                            directions,
                        });
                    }
                }
            }
        }
        Some(found)
    }
}

/// The direction vectors in which the source comes first.
fn forward_vectors(levels: usize, is_first_in_body: bool) -> impl Iterator<Item = Vec<Order>> {
    let vector = move |code: usize| {
        let order = |level| {
            [Order::Earlier, Order::Same, Order::Later][code / 3usize.pow(level as u32) % 3]
        };
        (0..levels).rev().map(order).collect::<Vec<_>>()
    };
    (0..3usize.pow(levels as u32))
        .map(vector)
        .filter(move |vector| {
            let carrier = vector.iter().find(|&&order| order != Order::Same);
            carrier.map_or(is_first_in_body, |&order| order == Order::Earlier)
        })
}

/// An access, with what is known of its address and of the loops around it.
struct Subscripted {
    inst: Inst,
    bytes: i128,
    address: Option<Polynomial>,
    /// A symbol or slot without its offset, if the address starts from one.
    object: Option<Constant>,
    /// Outermost first.
    loops: Vec<Level>,
}

struct Level {
    each: Loop,
    /// The number of the last iteration in which the access can run.
    last: Option<Polynomial>,
}

impl Level {
    fn bound(&self) -> i128 {
        self.last
            .as_ref()
            .and_then(Polynomial::as_number)
            .unwrap_or(ENDLESS)
            .clamp(0, ENDLESS)
    }
}

impl Subscripted {
    fn new(function: &Function, nest: Loop, inst: Inst) -> Self {
        let (loops, block) = (function.loops(), function.block_of(inst));
        let evolution = ScalarEvolution::new(function, nest);
        let last = |each| {
            let count = TripCount::of(function, each)?;
            let back_edges = match (count.constant_back_edges(function), count.test.bound) {
                (Some(back_edges), _) => Polynomial::from(i128::from(back_edges)),
                (_, Operand::Value(bound))
                    if count.variable.step == 1 && count.test.op == Op::SLt =>
                {
                    // A loop that tests at its end runs once even if it starts past its bound.
                    let is_exact = !count.test.tests_next
                        || count
                            .variable
                            .is_guarded(function, Op::SLt, count.test.bound);
                    let distance = evolution
                        .of_signed(bound)?
                        .minus(&evolution.of_signed(count.variable.start)?)?;
                    is_exact
                        .then(|| distance.minus(&i128::from(count.test.tests_next).into()))??
                }
                _ => return None,
            };
            let follows_test = block != count.test.block
                && function.dominators().dominates(count.test.block, block);
            let is_sound =
                back_edges.as_number().is_some() || follows_test || count.test.tests_next;
            back_edges
                .minus(&i128::from(follows_test).into())
                .filter(|last| is_sound && last.is_invariant())
        };
        let around = loops
            .around(block)
            .take_while(|&each| loops.contains(nest, loops.header(each)));
        let mut levels: Vec<_> = around
            .map(|each| Level {
                each,
                last: last(each),
            })
            .collect();
        levels.reverse();

        let (mut address, mut object) = (evolution.of_address(function[inst].args[0]), None);
        let base = address
            .iter()
            .flat_map(Polynomial::factors)
            .find_map(|factor| match factor {
                Factor::Base(value) => Some((factor, function.as_constant(value)?)),
                _ => None,
            });
        if let Some((factor, mut constant)) = base
            && let Constant::Symbol(_, offset) | Constant::Slot(_, offset) = &mut constant
        {
            let offset = Polynomial::from(i128::from(std::mem::take(offset)));
            address = address.and_then(|address| address.minus(&factor.into())?.plus(&offset));
            object = Some(constant);
        }
        let bytes = function[inst]
            .access()
            .map_or(0, |access| access.ty.bytes().into());
        Self {
            inst,
            bytes,
            address,
            object,
            loops: levels,
        }
    }

    /// `sum` as a number for each of the loops, and what remains.
    fn coefficients(&self, sum: &Polynomial) -> Option<(Vec<i128>, Polynomial)> {
        let (mut coefficients, mut rest) = (Vec::new(), sum.clone());
        for level in &self.loops {
            let (others, slope) = rest.split(Factor::Iteration(level.each))?;
            coefficients.push(slope.as_number().filter(|slope| slope.abs() < ENDLESS)?);
            rest = others;
        }
        rest.is_invariant().then_some((coefficients, rest))
    }
}

/// The accesses meet only if `a·i - b·j + constant` is from `low` to `high`, where `i` and `j` are
/// the iterations of the source and of the sink.
struct Equation {
    a: Vec<i128>,
    b: Vec<i128>,
    constant: i128,
    low: i128,
    high: i128,
}

/// What must all hold for two accesses to meet, if that can be said.
fn equations(a: &Subscripted, b: &Subscripted) -> Option<Vec<Equation>> {
    let equation = |of_a: &Polynomial, of_b: &Polynomial, low, high| {
        let ((a, a_rest), (b, b_rest)) = (a.coefficients(of_a)?, b.coefficients(of_b)?);
        Some(Equation {
            a,
            b,
            constant: a_rest.minus(&b_rest)?.as_number()?,
            low,
            high,
        })
    };
    let (first, second) = (a.address.as_ref()?, b.address.as_ref()?);
    if a.object != b.object {
        return None;
    }
    let row_length = first
        .terms()
        .iter()
        .find_map(|Term { factors, .. }| match factors[..] {
            [length, Factor::Iteration(_)] if length.varies_in().is_none() => Some(length),
            _ => None,
        });
    let Some(row_length) = row_length else {
        return Some(vec![equation(first, second, 1 - a.bytes, b.bytes - 1)?]);
    };
    let ((a_column, a_row), (b_column, b_row)) =
        (first.split(row_length)?, second.split(row_length)?);
    let rows = equation(&a_row, &b_row, 0, 0)?;
    let columns = equation(&a_column, &b_column, 1 - a.bytes, b.bytes - 1)?;
    // Row and column can be tested apart if no difference of columns reaches to another row.
    let unit = rows
        .a
        .iter()
        .chain(&rows.b)
        .fold(rows.constant, |unit, each| unit.gcd(each));
    for sign in [1, -1] {
        let mut slack = Polynomial::from(row_length).times(&unit.into())?;
        slack = slack.minus(&(sign * columns.constant + a.bytes.max(b.bytes)).into())?;
        for (access, coefficients, sign) in [(a, &columns.a, sign), (b, &columns.b, -sign)] {
            for (level, &coefficient) in access.loops.iter().zip(coefficients) {
                if sign * coefficient > 0 {
                    slack = slack.minus(&level.last.as_ref()?.times(&coefficient.abs().into())?)?;
                }
            }
        }
        if slack.as_number()? < 0 {
            return None;
        }
    }
    Some(vec![rows, columns])
}

impl Equation {
    fn may_hold(&self, source: &Subscripted, sink: &Subscripted, directions: &[Order]) -> bool {
        let mut parts = Vec::new();
        // A linear function is least and greatest at corners of the region that it is taken over.
        let mut add = |a: i128, b: i128, corners: &[(i128, i128)]| {
            let values = || corners.iter().map(|&(i, j)| a * i - b * j);
            parts.push(Part {
                unit: a.gcd(&b),
                least: values().min().unwrap_or(0),
                most: values().max().unwrap_or(0),
            });
        };
        for (level, order) in directions.iter().enumerate() {
            let (a, b) = (self.a[level], self.b[level]);
            let last = source.loops[level].bound().max(sink.loops[level].bound());
            match order {
                Order::Same => add(a - b, 0, &[(0, 0), (last, 0)]),
                _ if last == 0 => return false,
                Order::Earlier => add(a, b, &[(0, 1), (0, last), (last - 1, last)]),
                Order::Later => add(a, b, &[(1, 0), (last, 0), (last, last - 1)]),
            }
        }
        for (level, &a) in source.loops.iter().zip(&self.a).skip(directions.len()) {
            add(a, 0, &[(0, 0), (level.bound(), 0)]);
        }
        for (level, &b) in sink.loops.iter().zip(&self.b).skip(directions.len()) {
            add(0, b, &[(0, 0), (0, level.bound())]);
        }
        // The parts that are multiples of a unit must make up for what the others can reach. With
        // their common divisor, this is both tests; with the length of a row, it delinearises.
        let may_hold_in = |unit: i128| {
            let (mut low, mut high) = (self.low - self.constant, self.high - self.constant);
            let (mut least, mut most) = (0, 0);
            for part in &parts {
                if part.unit % unit == 0 {
                    (least, most) = (least + part.least, most + part.most);
                } else {
                    (low, high) = (low - part.most, high - part.least);
                }
            }
            low.max(least) <= high.min(most).div_euclid(unit) * unit
        };
        let units = parts.iter().map(|part| part.unit);
        let common = units.clone().fold(0, |common, unit| unit.gcd(&common));
        units.chain([common]).all(|unit| may_hold_in(unit.max(1)))
    }
}

/// What one loop adds to an equation: a multiple of `unit`, from `least` to `most`.
struct Part {
    unit: i128,
    least: i128,
    most: i128,
}
