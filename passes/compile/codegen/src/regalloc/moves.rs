//! Orders moves that must seem to happen at once, as into a call's argument registers.

use smallvec::SmallVec;

/// Moves, each as (to, from).
pub type Moves<P> = SmallVec<[(P, P); 8]>;

/// Orders `moves` so that none overwrites a place that another has yet to read. A cycle goes
/// through the place that `spare` gives for one of its members; it may be the same each time.
pub fn in_safe_order<P: Copy + PartialEq>(
    mut moves: Moves<P>,
    mut spare: impl FnMut(P, &[(P, P)]) -> P,
) -> Moves<P> {
    let mut ordered = Moves::new();
    moves.retain(|(to, from)| to != from);
    while !moves.is_empty() {
        match moves
            .iter()
            .position(|&(to, _)| moves.iter().all(|&(_, from)| from != to))
        {
            Some(ready) => ordered.push(moves.remove(ready)),
            None => {
                let spare = spare(moves[0].1, &moves);
                ordered.push((spare, std::mem::replace(&mut moves[0].1, spare)));
            }
        }
    }
    ordered
}
