//! The walk that adds the checks to one function, and the shapes of code that they share.
//!
//! Every check is a test and a branch that is seldom taken. All else lies in *cold* blocks at the
//! end of the function, so a right program pays only for the tests.

use std::sync::Arc;

use callpipe_ir::analysis::{Dominators, Loops};
use callpipe_ir::{
    Block, Builder, Edge, Exit, Function, Header, Inst, Op, Slot, StackSlot, Terminator, Value,
};
use rustc_hash::FxHashMap;

use super::InstrumentOptions;
use super::accesses::{Named, Passed};
use super::decisions::{Decisions, decided_by, decided_by_exit};
use super::runtime::Descriptions;
use super::unset::{Declared, Handles};

pub struct Walk<'a> {
    pub builder: Builder<'a>,
    pub header: &'a Header,
    pub options: &'a InstrumentOptions,
    pub descriptions: &'a mut Descriptions,
    pub named: &'a Named,
    pub declared: &'a Declared,
    pub decisions: Decisions,
    pub handles: Handles,
    pub passed: Passed,
    /// The block of the original function that is being checked.
    pub block: Block,
    pub dominators: Arc<Dominators>,
    pub loops: Arc<Loops>,
    /// The blocks that `block` has been cut into, and the cold blocks of all.
    hot: Vec<Block>,
    cold: Vec<Block>,
    is_cold: bool,
    scratch: Option<Slot>,
}

/// Adds all checks to a function in SSA form.
pub fn check(
    function: &mut Function,
    (header, options): (&Header, &InstrumentOptions),
    (named, declared): (&Named, &Declared),
    descriptions: &mut Descriptions,
) {
    let (flow, dominators) = (function.control_flow(), function.dominators());
    let (layout, entry, loops) = (
        function.blocks().to_vec(),
        function.entry(),
        function.loops(),
    );
    let decisions = Decisions::new(function, header, options, declared);
    let mut walk = Walk {
        builder: function.at_end(entry),
        header,
        options,
        descriptions,
        named,
        declared,
        decisions,
        handles: Handles::default(),
        passed: Passed::default(),
        block: entry,
        dominators: dominators.clone(),
        loops,
        hot: Vec::new(),
        cold: Vec::new(),
        is_cold: false,
        scratch: None,
    };
    walk.add_handle_parameters(&layout);
    let (mut parts, mut passed_at_end) = (FxHashMap::default(), FxHashMap::default());
    let nothing = Passed::default();
    for &block in flow.reverse_postorder() {
        // The end of a loop has not been seen yet, and so vouches for nothing.
        let mut arriving = (flow.predecessors(block).iter())
            .map(|(before, _)| passed_at_end.get(before).unwrap_or(&nothing));
        let first = arriving.next().cloned().unwrap_or_default();
        walk.passed = arriving.fold(first, Passed::meet);
        walk.check_block(block);
        passed_at_end.insert(block, std::mem::take(&mut walk.passed));
        parts.insert(block, std::mem::take(&mut walk.hot));
    }
    let hot = layout.iter().flat_map(|block| &parts[block]).copied();
    let order = hot.chain(walk.cold).collect();
    function.set_blocks(order);
}

impl Walk<'_> {
    /// Moves each instruction in turn to the end of the newest part, with its checks around it.
    fn check_block(&mut self, block: Block) {
        let insts: Vec<_> = self.builder.insts(block).collect();
        let mut terminator = (self.builder).set_terminator(block, Terminator::unreachable());
        self.block = block;
        self.begin(block);
        if block == self.builder.entry() {
            let function: &Function = &self.builder;
            self.builder.origin = function.origin;
            self.enter_function();
        }
        for inst in insts {
            self.builder.origin = self.builder[inst].origin;
            if self.options.unset {
                for (value, purpose) in decided_by(&self.builder, self.header, self.options, inst) {
                    self.require_set(value, purpose);
                }
            }
            let op = self.builder[inst].op;
            match op {
                Op::Call => self.call(inst),
                Op::Bound => self.bound(inst),
                _ if self.access(inst) => {}
                _ => self.arithmetic(inst),
            }
        }
        self.builder.origin = terminator.origin;
        if self.options.unset
            && let Some((value, purpose)) = decided_by_exit(&self.builder, &terminator)
        {
            self.require_set(value, purpose);
        }
        if terminator.exit == Exit::Return {
            self.leave_function(terminator.operand);
        }
        self.pass_handles(&mut terminator);
        self.builder.terminate(terminator);
    }

    /// Puts an instruction of the program after the code that has been added so far.
    pub fn keep(&mut self, inst: Inst) {
        let block = self.builder.block();
        self.builder.move_to(inst, block, None);
    }

    fn begin(&mut self, block: Block) {
        match self.is_cold {
            true => self.cold.push(block),
            false => self.hot.push(block),
        }
        self.builder.switch_to(block);
    }

    /// Goes to a new cold block if `test` is not zero, and fills that with `body`.
    fn branch_off(&mut self, test: Value, usual: Edge, body: impl FnOnce(&mut Self) -> Terminator) {
        let (rest, cold) = (usual.block, self.builder.reserve_block());
        let (origin, was_cold) = (self.builder.origin, self.is_cold);
        self.builder.terminate(Terminator {
            exit: Exit::Branch {
                likely: Some(false),
            },
            ..Terminator::branch(test, cold, usual)
        });
        self.is_cold = true;
        self.begin(cold);
        let end = body(self);
        self.builder.terminate(end);
        (self.builder.origin, self.is_cold) = (origin, was_cold);
        self.begin(rest);
    }

    /// If `test` is not zero, runs `report`, which does not return.
    pub fn fail_if(&mut self, test: Value, report: impl FnOnce(&mut Self)) {
        let rest = self.builder.reserve_block();
        self.branch_off(test, rest.into(), |walk| {
            report(walk);
            Terminator::trap()
        });
    }

    /// If `test` is not zero, runs `body` and goes on. Gives the words that `body` has given, each
    /// of which is zero if it has not run.
    pub fn detour(
        &mut self,
        test: Value,
        body: impl FnOnce(&mut Self) -> Vec<Value>,
    ) -> Vec<Value> {
        let (before, rest) = (self.builder.block(), self.builder.reserve_block());
        let (word, mut count) = (self.builder.pointer_type(), 0);
        self.branch_off(test, rest.into(), |walk| {
            let words = body(walk);
            count = words.len();
            Terminator::jump(Edge::new(rest, words))
        });
        let zero = self.builder.number(word, 0);
        // The test is a zero that is already in a register.
        let first = if self.builder.type_of(test) == word {
            test
        } else {
            zero
        };
        let zeros = [first].into_iter().chain(std::iter::repeat(zero));
        (self.builder.edge_args_mut(before, 1)).extend(zeros.take(count));
        (0..count)
            .map(|_| self.builder.add_parameter(rest, word))
            .collect()
    }

    /// Runs `body` if `test` is not zero, or always if there is no test.
    pub fn when(&mut self, test: Option<Value>, body: impl FnOnce(&mut Self)) {
        match test {
            None => body(self),
            Some(test) => {
                self.detour(test, |walk| {
                    body(walk);
                    Vec::new()
                });
            }
        }
    }

    /// A value that is zero if all of these integers are.
    pub fn any(&mut self, values: impl IntoIterator<Item = Value>) -> Option<Value> {
        let word = self.builder.pointer_type();
        values.into_iter().reduce(|one, other| {
            let [one, other] = [one, other].map(|value| self.builder.resize(value, word, true));
            self.builder.binary(Op::Or, one, other)
        })
    }

    /// The address of room for two numbers of any type.
    pub fn scratch(&mut self) -> Value {
        let slot = *self.scratch.get_or_insert_with(|| {
            let origin = self.builder.origin;
            self.builder.add_slot(StackSlot {
                size: 32,
                align: 16,
                name: None,
                origin,
            })
        });
        self.builder.slot_address(slot)
    }
}
