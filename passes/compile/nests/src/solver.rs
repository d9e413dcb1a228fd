//! Decides whether linear constraints can hold together over the integers, by Fourier–Motzkin
//! elimination.
//!
//! An unknown is eliminated by pairing each of its lower bounds with each upper one. After every
//! step, a constraint is divided by the divisor of its coefficients and rounded, as in Pugh's Omega
//! test, which rules out most solutions that are only fractions. The test errs on one side only:
//! "no" is sure, and "yes" means that it found no contradiction. A product of unknowns counts as an
//! unknown of its own, which errs on the same side.

use num_integer::Integer;
use smallvec::{SmallVec, smallvec};

use crate::sum::{Monomial, Sum};

/// Elimination can square the number of constraints, so it gives up beyond this many.
const ROWS: usize = 128;

/// A constant, and then a coefficient for each unknown. Those past its end are 0.
type Row = SmallVec<[i64; 16]>;

/// A conjunction of constraints.
#[derive(Clone, Default)]
pub struct System {
    unknowns: SmallVec<[Monomial; 12]>,
    /// Each is not negative.
    inequalities: Vec<Row>,
    /// Each is 0.
    equalities: Vec<Row>,
}

impl System {
    /// Adds `sum >= 0`.
    pub fn require(&mut self, sum: &Sum) {
        let row = self.row(sum);
        self.inequalities.extend(row);
    }

    /// Adds `sum == 0`.
    pub fn require_zero(&mut self, sum: &Sum) {
        let row = self.row(sum);
        self.equalities.extend(row);
    }

    /// Whether the constraints may all hold.
    pub fn may_hold(&self) -> bool {
        self.clone().eliminate().unwrap_or(true)
    }

    /// Whether they may hold together with `sum >= 0`.
    pub fn allows(&self, sum: &Sum) -> bool {
        let mut system = self.clone();
        system.require(sum);
        system.eliminate().unwrap_or(true)
    }

    /// Whether they are sure to make `sum >= 0`.
    pub fn implies(&self, sum: &Sum) -> bool {
        !self.allows(&(Sum::from(-1) - sum))
    }

    /// A constraint with too large a coefficient is left out, which allows only more.
    fn row(&mut self, sum: &Sum) -> Option<Row> {
        let mut row: Row = smallvec![0];
        for (monomial, coefficient) in sum.terms() {
            let column = match self.unknowns.iter().position(|other| other == monomial) {
                _ if monomial.is_empty() => 0,
                Some(position) => position + 1,
                None => {
                    self.unknowns.push(monomial.clone());
                    self.unknowns.len()
                }
            };
            row.resize(row.len().max(column + 1), 0);
            row[column] = modest(*coefficient)?;
        }
        Some(row)
    }

    /// Gives `None` if the numbers or the rows grow too large.
    fn eliminate(self) -> Option<bool> {
        let (mut rows, mut equalities) = (self.inequalities, self.equalities);
        let width = self.unknowns.len() + 1;
        for row in rows.iter_mut().chain(&mut equalities) {
            row.resize(width, 0);
        }
        while let Some(mut equality) = equalities.pop() {
            let divisor = divisor(&equality);
            if !Integer::is_multiple_of(&equality[0], &divisor) {
                return Some(false);
            }
            tighten(&mut equality);
            match (1..width).find(|&column| equality[column].abs() == 1) {
                Some(column) => {
                    for row in rows.iter_mut().chain(&mut equalities) {
                        if row[column] != 0 {
                            *row = combine(1, row, -row[column] * equality[column], &equality)?;
                        }
                    }
                }
                None => rows.extend([equality.iter().map(|each| -each).collect(), equality]),
            }
        }
        loop {
            rows.iter_mut().for_each(tighten);
            let is_constant = |row: &Row| row[1..].iter().all(|&each| each == 0);
            if rows.iter().any(|row| row[0] < 0 && is_constant(row)) {
                return Some(false);
            }
            rows.retain(|row| !is_constant(row));
            // Of parallel constraints, the tightest comes first and stays.
            rows.sort_unstable_by(|a, b| (&a[1..], a[0]).cmp(&(&b[1..], b[0])));
            rows.dedup_by(|a, b| a[1..] == b[1..]);
            let Some(column) = cheapest_column(&rows, width) else {
                return Some(true);
            };
            let bounds: Vec<_> = rows.extract_if(.., |row| row[column] != 0).collect();
            for lower in bounds.iter().filter(|row| row[column] > 0) {
                for upper in bounds.iter().filter(|row| row[column] < 0) {
                    rows.push(combine(-upper[column], lower, lower[column], upper)?);
                }
            }
            if rows.len() > ROWS {
                return None;
            }
        }
    }
}

/// The unknown to eliminate next. With coefficients of 1, elimination is exact, so those go first.
fn cheapest_column(rows: &[Row], width: usize) -> Option<usize> {
    let cost = |column: usize| {
        let count = |sign| {
            rows.iter()
                .filter(|row| row[column].signum() == sign)
                .count()
        };
        let largest = rows.iter().map(|row| row[column].abs()).max()?;
        (largest > 0).then(|| (largest > 1, count(1) * count(-1), column))
    };
    (1..width).filter_map(cost).min().map(|cost| cost.2)
}

fn modest(number: i128) -> Option<i64> {
    (number.abs() < 1 << 60).then_some(number as i64)
}

fn combine(a: i64, first: &Row, b: i64, second: &Row) -> Option<Row> {
    let product = |factor: i64, each: &i64| i128::from(factor) * i128::from(*each);
    (first.iter().zip(second))
        .map(|(x, y)| modest(product(a, x) + product(b, y)))
        .collect()
}

fn divisor(row: &Row) -> i64 {
    let mut divisor = 0;
    for each in row[1..].iter().filter(|&&each| each != 0) {
        divisor = each.gcd(&divisor);
        if divisor == 1 {
            break;
        }
    }
    divisor
}

fn tighten(row: &mut Row) {
    let divisor = divisor(row);
    if divisor > 1 {
        for each in row {
            *each = each.div_euclid(divisor);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sum::Var;

    #[test]
    fn never_denies_a_solution_and_finds_most_contradictions() {
        let mut random = fastrand::Rng::with_seed(1);
        let vars = [0, 1, 2].map(Var::Index);
        let (mut unsolvable, mut refuted) = (0, 0);
        for _ in 0..2000 {
            let mut system = System::default();
            for var in vars {
                system.require(&(Sum::from(var) + 3));
                system.require(&(Sum::from(3) - var));
            }
            let rows = [(); 4].map(|()| [(); 4].map(|()| random.i128(-3..=3)));
            for (position, row) in rows.iter().enumerate() {
                let terms = vars.iter().zip(row).map(|(&var, &by)| Sum::from(var) * by);
                let sum = terms.fold(Sum::from(row[3]), |sum, term| sum + term);
                match position {
                    0 => system.require_zero(&sum),
                    _ => system.require(&sum),
                }
            }
            let is_solved = (0..343).any(|point| {
                let [x, y, z] = [1, 7, 49].map(|unit| point / unit % 7 - 3);
                let values = rows.map(|row| row[0] * x + row[1] * y + row[2] * z + row[3]);
                values[0] == 0 && values.iter().all(|&value| value >= 0)
            });
            assert!(system.may_hold() || !is_solved, "{rows:?}");
            unsolvable += usize::from(!is_solved);
            refuted += usize::from(!system.may_hold());
        }
        assert!(refuted * 10 > unsolvable * 8, "{refuted} of {unsolvable}");
    }
}
