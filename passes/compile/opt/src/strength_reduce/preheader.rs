//! Makes the starts, steps and bounds of new induction variables, with no instruction twice.

use callpipe_analysis::transform::expand;
use callpipe_analysis::{Loop, Polynomial};
use callpipe_ir::{Block, Function, Inst, Op, Type, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// The block before a loop, and what has been computed for it.
pub struct Preheader {
    block: Block,
    computed: FxHashMap<(Op, Type, SmallVec<[Value; 2]>), Value>,
}

impl Preheader {
    pub fn of(function: &Function, each: Loop) -> Self {
        Self {
            block: function
                .preheader(each)
                .expect("each loop has been given one"),
            computed: FxHashMap::default(),
        }
    }

    /// Adds code for an invariant `polynomial`.
    pub fn expand(&mut self, function: &mut Function, polynomial: &Polynomial, ty: Type) -> Value {
        let last_old = function.last(self.block);
        let mut value = expand(&mut function.at_end(self.block), polynomial, ty, &[]);
        let mut cursor = last_old.map_or(function.first(self.block), |last| function.next(last));
        while let Some(inst) = cursor {
            cursor = function.next(inst);
            let result = function[inst].result.expect("arithmetic has a result");
            let key = (
                function[inst].op,
                function.type_of(result),
                function[inst].args[..].into(),
            );
            let first = *self.computed.entry(key).or_insert(result);
            if first == result {
                self.hoist(function, inst);
            } else {
                function.replace(inst, first);
                value = if value == result { first } else { value };
            }
        }
        value
    }

    /// Takes `inst` out of the loop around this one, if it is invariant there too.
    fn hoist(&self, function: &mut Function, inst: Inst) {
        if let Some(outer) = function.loops().innermost(self.block)
            && (function[inst].args.iter()).all(|&arg| function.is_invariant(outer, arg))
            && let Some(preheader) = function.preheader(outer)
        {
            function.move_to(inst, preheader, None);
        }
    }
}
