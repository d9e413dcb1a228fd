//! Who uses each value.

use std::ops::Index;

use cranelift_entity::EntityRef;

use crate::{Function, Value};

/// How often each value is an operand, when the counts were taken.
pub struct UseCounts(Vec<u32>);

impl UseCounts {
    /// Counts the uses in instructions and terminators.
    pub fn new(function: &Function) -> Self {
        let mut counts = vec![0; function.value_bound()];
        function.for_each_use(|value| counts[value.index()] += 1);
        Self(counts)
    }
}

impl Index<Value> for UseCounts {
    type Output = u32;

    fn index(&self, value: Value) -> &u32 {
        self.0.get(value.index()).unwrap_or(&0)
    }
}

impl Function {
    /// Calls `visit` on each operand of each instruction and terminator.
    pub fn for_each_use(&self, mut visit: impl FnMut(Value)) {
        for &block in self.blocks() {
            for inst in self.insts(block) {
                self[inst].args.iter().copied().for_each(&mut visit);
            }
            self.terminator(block).uses().for_each(&mut visit);
        }
    }
}
