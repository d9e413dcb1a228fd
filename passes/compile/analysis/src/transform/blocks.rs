//! Joins blocks that always run one after the other.

use callpipe_ir::{Exit, Function, Terminator};
use cranelift_entity::EntitySet;

/// Merges each block into its only predecessor, if that has no other successor. Returns how many
/// blocks are gone. All must be reachable.
///
/// ```
/// let mut function = callpipe_ir::Function::parse(
///     "function @f() -> i32 {
///        jump b1(7)
///      b1(%x: i32):
///        return %x
///      }",
/// )?;
/// assert_eq!(callpipe_analysis::transform::merge_blocks(&mut function), 1);
/// assert!(function.to_string().contains("return 7"));
/// # Ok::<(), callpipe_core::Error>(())
/// ```
pub fn merge_blocks(function: &mut Function) -> usize {
    let flow = function.control_flow();
    let (mut merged, mut count) = (EntitySet::new(), 0);
    for &block in flow.reverse_postorder() {
        while !merged.contains(block)
            && let Terminator {
                exit: Exit::Jump,
                edges,
                ..
            } = function.terminator(block)
            && flow.predecessors(edges[0].block).len() == 1
        {
            let edge = function
                .set_terminator(block, Terminator::unreachable())
                .edges
                .remove(0);
            for (position, &arg) in edge.args.iter().enumerate() {
                function.replace_uses(function.parameters(edge.block)[position], arg);
            }
            while let Some(inst) = function.first(edge.block) {
                function.move_to(inst, block, None);
            }
            let terminator = function.set_terminator(edge.block, Terminator::unreachable());
            function.set_terminator(block, terminator);
            merged.insert(edge.block);
            count += 1;
        }
    }
    if count > 0 {
        let kept = function
            .blocks()
            .iter()
            .copied()
            .filter(|&block| !merged.contains(block));
        function.set_blocks(kept.collect());
    }
    count
}
