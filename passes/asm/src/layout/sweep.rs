//! Lengthens the branches of assembly text in the order in which GNU as does.
//!
//! Padding can absorb what a branch grows by, so there may be several layouts in which every branch
//! reaches, and the order of the decisions picks one. GNU as walks through the code, moving what it
//! has passed as it goes. It takes a label that is still ahead to have moved as far as the branch
//! has, unless padding lies between them. Doing the same gives the same bytes; the
//! [rounds](super::place) that follow still have the last word.

use super::expand::{Draft, Tail};
use super::place::size_to_reach;
use super::{SymbolTable, Term};

/// Gives their longest form to the branches that leave their section, before any other is judged.
pub(super) fn lengthen_departures(draft: &mut Draft, symbols: &SymbolTable) {
    for run in &draft.runs {
        for fragment in &mut draft.fragments[run.fragments.clone()] {
            if let Tail::Branch { forms, target } = fragment.tail
                && target != 0
                && (symbols.offset_within(Term::of(target), run.section)).is_none()
            {
                fragment.tail_size = size_to_reach(forms, i64::MAX, 0);
            }
        }
    }
}

/// Walks through a placed draft once, and says whether any branch has grown.
pub(super) fn sweep(draft: &mut Draft, section_count: usize, symbols: &SymbolTable) -> bool {
    let mut fragment_of = vec![None; symbols.entries.len()];
    for label in &draft.labels {
        fragment_of[label.index as usize] = Some(label.fragment as usize);
    }
    for (alias, original) in symbols.aliases() {
        fragment_of[alias as usize] = fragment_of[original as usize];
    }
    // For each fragment, how many paddings of its section come before it.
    let (mut regions, mut paddings) = (Vec::new(), vec![0; section_count]);
    for run in &draft.runs {
        for fragment in &draft.fragments[run.fragments.clone()] {
            regions.push(paddings[run.section]);
            paddings[run.section] += u32::from(matches!(fragment.tail, Tail::Align { .. }));
        }
    }

    let (mut moves, mut growths, mut has_grown) = (Vec::new(), vec![0; section_count], false);
    for run in &draft.runs {
        let growth = &mut growths[run.section];
        for index in run.fragments.clone() {
            let fragment = &mut draft.fragments[index];
            let (offset, old_size) = (
                i64::from(fragment.tail_offset()) + *growth,
                fragment.tail_size,
            );
            moves.push(*growth);
            if let Some(padding) = fragment.padding_at(offset as u32) {
                fragment.tail_size = padding;
            } else if let Tail::Branch { forms, target } = fragment.tail
                // Any target but a label is left to the rounds.
                && let Some(other) = fragment_of[target as usize]
                && let Some(place) = symbols.offset_within(Term::of(target), run.section)
            {
                let distance = if other <= index {
                    place + moves[other] - offset
                } else if *growth < 0 || regions[other] == regions[index] {
                    place + *growth - offset
                } else {
                    (place - offset).max(0)
                };
                fragment.tail_size = size_to_reach(forms, distance, old_size);
                has_grown |= fragment.tail_size > old_size;
            }
            *growth += i64::from(fragment.tail_size) - i64::from(old_size);
        }
    }
    has_grown
}
