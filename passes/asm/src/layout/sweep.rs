//! Lengthens the branches of assembly text in the order in which GNU as does.
//!
//! Padding can absorb what a branch grows by, so there may be several layouts in which every branch
//! reaches, and the order of the decisions picks one. GNU as walks through the code, moving what it
//! has passed as it goes. It takes a label that is still ahead to have moved as far as the branch
//! has, unless padding lies between them. Doing the same gives the same bytes; the
//! [rounds](super::place) that follow still have the last word.

use super::expand::{Draft, Tail};
use super::{SymbolTable, Term};

/// Walks through a placed draft once, and says whether any branch has grown.
pub(super) fn sweep(draft: &mut Draft, section_count: usize, symbols: &SymbolTable) -> bool {
    let mut fragment_of = vec![None; symbols.entries.len()];
    for label in &draft.labels {
        fragment_of[label.index as usize] = Some(label.fragment as usize);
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
                && target != 0
            {
                let place = symbols.offset_within(Term::of(target), run.section);
                let distance = match place.zip(fragment_of[target as usize]) {
                    None => i64::MAX,
                    Some((place, passed)) if passed <= index => place + moves[passed] - offset,
                    Some((place, ahead)) if *growth < 0 || regions[ahead] == regions[index] => {
                        place + *growth - offset
                    }
                    Some((place, _)) => (place - offset).max(0),
                };
                // What is not a label, such as a name that `.set` defines, is left to the rounds.
                if place.is_none() || fragment_of[target as usize].is_some() {
                    fragment.tail_size = super::place::size_to_reach(forms, distance, old_size);
                    has_grown |= fragment.tail_size > old_size;
                }
            }
            *growth += i64::from(fragment.tail_size) - i64::from(old_size);
        }
    }
    has_grown
}
