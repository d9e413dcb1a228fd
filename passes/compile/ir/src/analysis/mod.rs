//! The facts about a function that its own methods give. The crate `callpipe-analysis` builds the
//! others on these.
//!
//! Those about control flow are cached in the function until an edit changes an edge. They come
//! behind an `Arc`, so that a pass can hold them while it edits.

mod control_flow;
mod dataflow;
mod dominators;
mod known_bits;
mod loop_shape;
mod loops;
mod prediction;
mod references;
mod use_lists;
mod uses;

use std::sync::{Arc, OnceLock};

pub use control_flow::{ControlFlow, Graph};
pub use dataflow::{Dataflow, Direction, Solution};
pub use dominators::Dominators;
pub use known_bits::KnownBits;
pub use loops::{Loop, Loops};
pub use references::References;
pub use use_lists::{UseLists, User};
pub use uses::UseCounts;

use crate::{Attribute, Block, Effect, Exit, Function, Header, Inst, Op, Parameter, Value};

#[derive(Clone, Default)]
pub(crate) struct Analyses {
    control_flow: OnceLock<Arc<ControlFlow>>,
    dominators: OnceLock<Arc<Dominators>>,
    loops: OnceLock<Arc<Loops>>,
    references: references::Remembered,
    pub verified: crate::verify::Verified,
}

impl Analyses {
    pub fn clear(&mut self) {
        // The others are built on the control flow, so without it there is nothing to drop.
        if self.control_flow.get().is_some() {
            *self = Self::default();
        }
    }
}

/// Cached analyses.
impl Function {
    /// The predecessors and reverse postorder of the reachable blocks.
    pub fn control_flow(&self) -> Arc<ControlFlow> {
        self.cached_flow().clone()
    }

    #[inline]
    fn cached_flow(&self) -> &Arc<ControlFlow> {
        (self.analyses.control_flow).get_or_init(|| Arc::new(ControlFlow::new(self)))
    }

    #[inline]
    fn cached_dominators(&self) -> &Arc<Dominators> {
        (self.analyses.dominators).get_or_init(|| Arc::new(Dominators::new(self.cached_flow())))
    }

    #[inline]
    fn cached_loops(&self) -> &Arc<Loops> {
        self.analyses.loops.get_or_init(|| {
            // Most edges lead forwards, which the search shows more cheaply.
            let dominates = |header, block| {
                self.cached_flow().is_ancestor(header, block)
                    && self.cached_dominators().dominates(header, block)
            };
            Arc::new(Loops::find(self.cached_flow(), dominates))
        })
    }

    /// The dominator tree.
    ///
    /// ```
    /// let function = callpipe_ir::Function::parse(
    ///     "function @maybe(i32 %c) {
    ///        branch %c, b1, b2
    ///      b1:
    ///        jump b2
    ///      b2:
    ///        return
    ///      }",
    /// )?;
    /// let &[entry, arm, merge] = function.blocks() else { panic!() };
    /// let dominators = function.dominators();
    /// assert!(dominators.dominates(entry, merge));
    /// assert!(!dominators.dominates(arm, merge));
    /// assert_eq!(dominators.parent(merge), Some(entry));
    /// # Ok::<(), callpipe_core::Error>(())
    /// ```
    pub fn dominators(&self) -> Arc<Dominators> {
        self.cached_dominators().clone()
    }

    /// The natural loops.
    ///
    /// ```
    /// let function = callpipe_ir::Function::parse(
    ///     "function @nest(i32 %c) {
    ///        jump b1
    ///      b1:
    ///        jump b2
    ///      b2:
    ///        branch %c, b2, b3
    ///      b3:
    ///        branch %c, b1, b4
    ///      b4:
    ///        return
    ///      }",
    /// )?;
    /// let loops = function.loops();
    /// let depths: Vec<_> = function.blocks().iter().map(|&block| loops.depth(block)).collect();
    /// assert_eq!(depths, [0, 1, 2, 1, 0]);
    /// let inner = loops.headed_by(function.blocks()[2]).unwrap();
    /// assert_eq!(loops.header(loops.parent(inner).unwrap()), function.blocks()[1]);
    /// # Ok::<(), callpipe_core::Error>(())
    /// ```
    pub fn loops(&self) -> Arc<Loops> {
        self.cached_loops().clone()
    }

    /// Removes the blocks that cannot be reached from the entry.
    pub fn remove_unreachable_blocks(&mut self) {
        let flow = self.control_flow();
        if flow.reverse_postorder().len() < self.blocks().len() {
            // The analyses ignore unreachable blocks, so they stay true.
            let analyses = self.analyses.clone();
            self.set_blocks(
                self.blocks()
                    .iter()
                    .copied()
                    .filter(|&block| flow.is_reachable(block))
                    .collect(),
            );
            self.analyses = analyses;
        }
    }
}

/// Questions that many passes ask.
impl Function {
    /// The parameters for which the edges out of `block` give `value`.
    pub fn passed_to(&self, block: Block, value: Value) -> impl Iterator<Item = Value> + '_ {
        let edges = self.terminator(block).edges.iter();
        edges
            .flat_map(|edge| edge.args.iter().zip(self.parameters(edge.block)))
            .filter_map(move |(&arg, &parameter)| (arg == value).then_some(parameter))
    }

    /// The argument that each edge into `block` gives for its parameter at `position`.
    pub fn incoming<'a>(
        &'a self,
        flow: &'a ControlFlow,
        block: Block,
        position: usize,
    ) -> impl Iterator<Item = Value> + 'a {
        flow.predecessors(block)
            .iter()
            .map(move |&(from, edge)| self.terminator(from).edges[edge as usize].args[position])
    }

    /// Whether `block` does nothing, and is promised never to be reached.
    pub fn is_dead_end(&self, block: Block) -> bool {
        self.first(block).is_none() && self.terminator(block).exit == Exit::Unreachable
    }

    /// Whether `block` ends in a `switch` on a word that has no default, and a case for each number
    /// from 0 to a modest last one.
    pub fn is_jump_table(&self, block: Block) -> bool {
        const MOST_ENTRIES_PER_CASE: i64 = 16;
        let terminator = self.terminator(block);
        let (Exit::Switch(cases), Some(index)) = (&terminator.exit, terminator.operand) else {
            return false;
        };
        let end = cases.iter().try_fold(0, |end, case| {
            if case.low == end {
                case.high.checked_add(1)
            } else {
                None
            }
        });
        self.type_of(index) == self.pointer_type()
            && self.is_dead_end(terminator.edges[0].block)
            && end
                .is_some_and(|end| (1..=cases.len() as i64 * MOST_ENTRIES_PER_CASE).contains(&end))
    }

    /// As [`Instruction::effect`](crate::Instruction::effect), knowing which callees are pure.
    #[inline]
    pub fn effect(&self, inst: Inst, header: &Header) -> Effect {
        if self[inst].op == Op::Call && !self[inst].is_strict {
            self.effect_of_call(inst, header)
        } else {
            self[inst].effect()
        }
    }

    /// Whether `inst` is a direct call of a function with `attribute`.
    pub fn calls(&self, inst: Inst, header: &Header, attribute: Attribute) -> bool {
        let callee = self.callee(inst).and_then(|name| self.symbol(header, name));
        callee.is_some_and(|callee| callee.is(attribute))
    }

    /// The footprint of the function that `inst` calls by name, if it has one.
    pub fn footprint_of_call<'a>(
        &self,
        inst: Inst,
        header: &'a Header,
    ) -> Option<&'a crate::Footprint> {
        let callee = header.symbols.get(&self.callee(inst)?)?;
        callee
            .footprint
            .as_deref()
            .filter(|_| !self[inst].is_strict)
    }

    /// The calls that can return a second time, as `setjmp` does.
    ///
    /// At the second return, values are as they were at the first, and memory is as the later code
    /// left it. So a pass that keeps to the rules of SSA form, and asks the alias analysis about
    /// memory, needs to know nothing of them.
    pub fn calls_returning_twice(&self, header: &Header) -> Vec<Inst> {
        let is_such = |(_, constant)| {
            matches!(constant, crate::Constant::Symbol(name, 0)
                if self.symbol(header, name).is_some_and(|it| it.is(Attribute::ReturnsTwice)))
        };
        if !self.constants().any(is_such) {
            return Vec::new();
        }
        let calls = self.all_insts();
        calls
            .filter(|&inst| self.calls(inst, header, Attribute::ReturnsTwice))
            .collect()
    }

    /// Why each call of this function needs a frame of its own, if it does.
    pub fn needs_own_frame(&self, header: &Header) -> Option<&'static str> {
        let works_on_frame = |inst: Inst| {
            matches!(
                self[inst].op,
                Op::VaStart | Op::Alloca | Op::FrameAddress | Op::ReturnAddress
            )
        };
        if !self.calls_returning_twice(header).is_empty() {
            Some("it calls `setjmp`")
        } else if self.all_insts().any(works_on_frame) {
            Some("it works on its own frame")
        } else {
            None
        }
    }

    fn effect_of_call(&self, inst: Inst, header: &Header) -> Effect {
        let Some(callee) = self.callee(inst).and_then(|name| self.symbol(header, name)) else {
            return Effect::Writes;
        };
        let parameters = self[inst]
            .signature()
            .map_or(&[][..], |signature| &signature.parameters);
        // Passing an aggregate reads it, and returning one writes it, whatever the callee does.
        match parameters
            .iter()
            .find(|parameter| !matches!(parameter, Parameter::Scalar(_)))
        {
            Some(Parameter::Result(_)) => Effect::Writes,
            _ if callee.is(Attribute::NoReturn) || callee.is(Attribute::ReturnsTwice) => {
                Effect::Writes
            }
            None if callee.is(Attribute::Const) => Effect::Traps,
            _ if callee.is(Attribute::Const) || callee.is(Attribute::Pure) => Effect::Reads,
            _ => Effect::Writes,
        }
    }
}
