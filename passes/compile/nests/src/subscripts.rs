//! Delinearisation: splits the offsets into an array into subscripts.
//!
//! The IR has only `a + 8*(i*m + j)`. The length of a row is guessed from how far the offset moves
//! with each loop, and dividing by it gives the row `i` and the column `j`. Any guess is right so
//! long as each column is from 0 to `m - 1`, which becomes an assumption of the nest.

use crate::checks::least;
use crate::lift::Refusal;
use crate::sum::Sum;
use crate::tree::{Assumption, Nest, Node, Range, Step, references, visit_mut};

/// The solver does as well without splitting off rows that are shorter.
const SHORTEST_ROW: i128 = 8;

const DIMENSIONS: usize = 5;

/// One access, as far as it has been split.
struct Split {
    around: Vec<Range>,
    subscripts: Vec<Sum>,
    rest: Sum,
}

/// Gives subscripts to the elements of each array that is written.
pub fn delinearise(nest: &mut Nest, body: &mut [Node]) -> Result<(), Refusal> {
    for array in 0..nest.arrays.len() {
        if !nest.arrays[array].is_written {
            continue;
        }
        let mut all = references(body);
        all.retain(|reference| reference.element.array == array);
        let (bytes, mut splits) = (all[0].step.bytes(), Vec::new());
        for reference in &all {
            // Only the distances between accesses need be whole elements.
            let misfit = all[0].element.offset.constant().rem_euclid(bytes);
            let (rest, remainder) = (&reference.element.offset - misfit).divide(&bytes.into());
            if reference.step.bytes() != bytes || remainder != Sum::default() {
                return Err("it writes an array that it accesses in pieces of different sizes");
            }
            let (around, subscripts) = (reference.ranges(), Vec::new());
            splits.push(Split {
                around,
                subscripts,
                rest,
            });
        }
        for _ in 1..DIMENSIONS {
            let lengths = row_lengths(&splits);
            if !lengths
                .iter()
                .any(|length| split_rows(nest, &mut splits, length))
            {
                break;
            }
        }
        let mut splits = splits.into_iter();
        visit_mut(body, &mut |node| {
            if let Node::Step(Step {
                element: Some(element),
                ..
            }) = node
                && element.array == array
                && let Some(split) = splits.next()
            {
                element.subscripts = split.subscripts;
                element.subscripts.push(split.rest);
            }
        });
    }
    Ok(())
}

/// The guesses, with the likeliest first.
fn row_lengths(splits: &[Split]) -> Vec<Sum> {
    let slopes = splits
        .iter()
        .flat_map(|it| it.rest.indices().map(|var| it.rest.slope(var)));
    let upright = |slope: Sum| {
        if slope.leading().is_some_and(|term| term.1 < 0) {
            -slope
        } else {
            slope
        }
    };
    let is_plausible = |length: &Sum| match length.as_number() {
        Some(number) => number >= SHORTEST_ROW,
        None => length.terms().iter().all(|term| term.1.abs() < 1 << 8),
    };
    let mut lengths: Vec<_> = slopes.map(upright).filter(is_plausible).collect();
    lengths.sort_by_key(|length| {
        let leading = length.leading().map(|term| (term.0.len(), term.1));
        (leading, length.terms().len())
    });
    lengths.dedup();
    lengths
}

/// Divides each access by `length`, unless one is seen to leave its row.
fn split_rows(nest: &mut Nest, splits: &mut [Split], length: &Sum) -> bool {
    let mut parts = Vec::new();
    for Split { around, rest, .. } in splits.iter() {
        let lowest = |sum: &Sum| least(sum, around, &mut Vec::new()).as_number();
        let (mut row, mut column) = rest.divide(length);
        // Rounding takes a column in the second half of a row for one before the next row.
        if length.as_number().is_some() && lowest(&column).is_some_and(|it| it < 0) {
            if lowest(&-column.clone()).is_none_or(|it| it <= 0) {
                return false;
            }
            (row, column) = (row - 1, column + length);
        }
        let room = length - &column - 1;
        if [&column, &room]
            .into_iter()
            .filter_map(lowest)
            .any(|it| it < 0)
        {
            return false;
        }
        parts.push((row, column, room));
    }
    for (split, (row, column, room)) in splits.iter_mut().zip(parts) {
        for sum in [column.clone(), room] {
            nest.assume(Assumption {
                around: split.around.clone(),
                sum,
            });
        }
        split.subscripts.push(column);
        split.rest = row;
    }
    true
}
