//! Liveness: a value is live at a point if some path leads from there to a use of it.
//!
//! In SSA form that needs no iteration. From each use, a search goes backwards to the one definition
//! (Appel's path exploration), so the time is the size of the answer.

use std::collections::BTreeSet;

use callpipe_ir::{Block, Function, Inst, Value};
use cranelift_entity::SecondaryMap;

/// The values that are live into each block. Constants never are.
///
/// ```
/// let function = callpipe_ir::Function::parse(
///     "function @f(i32 %c, i32 %result) -> i32 {
///        branch %c, b1, b2
///      b1:
///        trap
///      b2:
///        return %result
///      }",
/// )?;
/// let &[entry, stop, done] = function.blocks() else { panic!() };
/// let liveness = callpipe_analysis::Liveness::new(&function);
/// assert_eq!(liveness.live_in(done), &function.parameters(entry)[1..]);
/// assert!(liveness.live_in(stop).is_empty());
/// # Ok::<(), callpipe_core::Error>(())
/// ```
pub struct Liveness {
    live_in: SecondaryMap<Block, Vec<Value>>,
}

impl Liveness {
    /// Follows every value.
    pub fn new(function: &Function) -> Self {
        let flow = function.control_flow();
        let mut live_in = SecondaryMap::<Block, Vec<Value>>::new();
        let mut work = Vec::new();
        for &home in function.blocks() {
            for value in function.values_defined_in(home) {
                work.extend(
                    function
                        .users(value)
                        .iter()
                        .map(|user| user.block(function)),
                );
                while let Some(block) = work.pop() {
                    if block != home && live_in[block].last() != Some(&value) {
                        live_in[block].push(value);
                        work.extend(flow.predecessors(block).iter().map(|&(from, _)| from));
                    }
                }
            }
        }
        Self { live_in }
    }

    /// The values that are live at the start of `block`, without its own parameters.
    pub fn live_in(&self, block: Block) -> &[Value] {
        &self.live_in[block]
    }

    /// The values that are live just after `inst`.
    pub fn live_after(&self, function: &Function, inst: Inst) -> BTreeSet<Value> {
        let block = function.block_of(inst);
        let terminator = function.terminator(block);
        let mut live: BTreeSet<_> = terminator.uses().collect();
        live.extend(terminator.successors().flat_map(|next| self.live_in(next)));
        let backwards =
            std::iter::successors(function.last(block), |&later| function.previous(later));
        for later in backwards.take_while(|&later| later != inst) {
            if let Some(result) = function[later].result {
                live.remove(&result);
            }
            live.extend(&function[later].args);
        }
        live.retain(|&value| !function.is_constant(value));
        live
    }
}
