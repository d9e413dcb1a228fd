//! Brings a function that was written in an earlier version of the format up to the present one.

use crate::{Function, Instruction, Op};

/// Version 1 did not say which loops may run for ever, so each of its loops may.
///
/// Nothing else needs a change. Its `add` on an address promises less than `ptradd` does.
pub fn from_version_1(function: &mut Function) {
    let flow = function.control_flow();
    function.keeping_homes(|function| {
        for &block in flow.reverse_postorder() {
            let mut edges = flow.predecessors(block).iter();
            if edges.any(|&(from, _)| flow.position(from) >= flow.position(block)) {
                let marker = Instruction {
                    origin: function.terminator(block).origin,
                    ..Instruction::new(Op::Endless, &[])
                };
                function.insert(marker, block, function.first(block));
            }
        }
    });
}
