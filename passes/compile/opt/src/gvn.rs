//! The `gvn` pass, global value numbering: reuses what a dominating instruction already computed,
//! loaded or stored, drops a store of what is there already, and decides branches that an earlier
//! branch has settled.
//!
//! ```text
//!   store i32 %p, %x
//!   %1: i32 = add %x, 1               store i32 %p, %x
//!   %2: i32 = load i32 %p      =>     %1: i32 = add %x, 1
//!   %3: i32 = add %2, 1               return %1
//!   return %3
//! ```
//!
//! For loads, the writes of a function form a graph of memory states. A load can reuse an earlier
//! access if walking back through that graph to it meets no write that may alias.

use callpipe_ir::analysis::{Aliases, ControlFlow, Location};
use callpipe_ir::{
    AliasClass, Block, Effect, Exit, Function, Header, Inst, MemoryType, Op, Shape, Substitution,
    Type, Value,
};
use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::facts::Test;

crate::simple_pass!(
    "gvn",
    "Reuses values that are already computed, loaded or stored",
    run
);

/// A load gives up after walking past this many memory states.
const MOST_STATES: usize = 150;

/// All of memory at some point.
#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    AtStartOf(Block),
    After(Inst),
}

struct Memory {
    /// For each write, the state before it.
    before: SecondaryMap<Inst, Option<State>>,
    at_end: SecondaryMap<Block, Option<State>>,
    /// The last walk that passed the start of each block.
    visited: SecondaryMap<Block, u32>,
    walks: u32,
}

impl Memory {
    fn new(function: &Function, header: &Header) -> Self {
        let (before, at_end) = (
            SecondaryMap::with_capacity(function.inst_bound()),
            SecondaryMap::new(),
        );
        let mut memory = Self {
            before,
            at_end,
            visited: SecondaryMap::new(),
            walks: 0,
        };
        let flow = function.control_flow();
        for &block in flow.reverse_postorder() {
            let mut state = memory.at_start(&flow, block);
            for inst in function
                .insts(block)
                .filter(|&inst| function.effect(inst, header) == Effect::Writes)
            {
                memory.before[inst] = Some(std::mem::replace(&mut state, State::After(inst)));
            }
            memory.at_end[block] = Some(state);
        }
        memory
    }

    fn at_start(&self, flow: &ControlFlow, block: Block) -> State {
        let inherited = if let [(only, _)] = *flow.predecessors(block) {
            self.at_end[only]
        } else {
            None
        };
        inherited.unwrap_or(State::AtStartOf(block))
    }

    /// Whether `location` holds in the state `now` what it held in `then`, which dominates it.
    fn is_unchanged(
        &mut self,
        function: &Function,
        aliases: &Aliases,
        location: &Location,
        then: State,
        now: State,
    ) -> bool {
        let flow = function.control_flow();
        let mut work: SmallVec<[State; 16]> = [now].into_iter().collect();
        self.walks += 1;
        for _ in 0..MOST_STATES {
            match work.pop() {
                None => return true,
                Some(state) if state == then => {}
                Some(State::After(write)) if aliases.may_write(function, write, location) => {
                    return false;
                }
                Some(State::After(write)) => work.extend(self.before[write]),
                Some(State::AtStartOf(block)) => {
                    if std::mem::replace(&mut self.visited[block], self.walks) != self.walks {
                        work.extend(
                            flow.predecessors(block)
                                .iter()
                                .filter_map(|&(from, _)| self.at_end[from]),
                        );
                    }
                }
            }
        }
        false
    }
}

/// A value that memory is known to hold.
#[derive(Clone, Copy)]
struct Held {
    value: Value,
    /// The type that it was loaded as; `None` if it was stored, and so may have extra bits.
    loaded_as: Option<MemoryType>,
    class: AliasClass,
    block: Block,
    state: State,
}

fn run(function: &mut Function, header: &Header) {
    let (flow, dominators) = (function.control_flow(), function.dominators());
    let (aliases, mut memory) = (
        Aliases::new(function, header),
        Memory::new(function, header),
    );
    let mut substitution = Substitution::default();
    // In preorder, an entry that does not dominate this block dominates no later one either.
    let mut computed = FxHashMap::<(Op, Type, [Value; 3]), Inst>::default();
    let mut held = FxHashMap::<_, SmallVec<[Held; 2]>>::default();
    for &block in dominators.preorder() {
        let mut state = memory.at_start(&flow, block);
        let mut cursor = function.first(block);
        while let Some(inst) = cursor {
            cursor = function.next(inst);
            function.map_args(inst, |arg| substitution.get(arg));
            state = if memory.before[inst].is_some() {
                State::After(inst)
            } else {
                state
            };
            let mut known = None;
            if let Some(key) = expression(function, inst) {
                let earlier = *computed.entry(key).or_insert(inst);
                let home = function.block_of(earlier);
                // A branch compares for nothing, but only in its own block.
                let is_free = function[inst].op.shape() == Shape::IntCompare
                    && home != block
                    && function.terminator(block).operand == function[inst].result;
                if earlier != inst && !is_free && dominators.dominates(home, block) {
                    // The one that stays may promise only what both did.
                    if function[earlier].no_signed_wrap && !function[inst].no_signed_wrap {
                        function.instruction_mut(earlier).no_signed_wrap = false;
                    }
                    known = function[earlier].result;
                } else if earlier != inst {
                    computed.insert(key, inst);
                }
            } else if let (Op::Load | Op::Store, Some(access)) =
                (function[inst].op, function[inst].access())
                && let Some(location) = aliases
                    .location(function, inst)
                    .filter(|_| access.is_plain())
            {
                let earlier = held.entry(location.key()).or_default();
                earlier.truncate(
                    earlier
                        .iter()
                        .rposition(|earlier| dominators.dominates(earlier.block, block))
                        .map_or(0, |last| last + 1),
                );
                let result = function[inst].result;
                let is_idle_store = |last: &Held| {
                    function[inst].args.get(1) == Some(&last.value) && last.class == access.alias
                };
                if let Some(before) = memory.before[inst]
                    && let Some(last) = earlier.last().copied().filter(is_idle_store)
                    && memory.is_unchanged(
                        function,
                        &aliases,
                        &location.for_reordering_writes(),
                        last.state,
                        before,
                    )
                {
                    function.remove(inst);
                    earlier.push(Held {
                        block,
                        state,
                        ..last
                    });
                    continue;
                }
                let usable = earlier.last().copied().filter(|last| {
                    result.is_some()
                        && memory.is_unchanged(function, &aliases, &location, last.state, state)
                });
                known = usable.map(|held| as_loaded(function, inst, held, access.ty));
                let value = known.or(result).unwrap_or_else(|| function[inst].args[1]);
                earlier.push(Held {
                    value,
                    loaded_as: result.map(|_| access.ty),
                    class: access.alias,
                    block,
                    state,
                });
            }
            if let (Some(known), Some(result)) = (known, function[inst].result) {
                substitution.replace(result, known);
                function.remove(inst);
            }
        }
        function.map_terminator_uses(block, |used| substitution.get(used));
    }
    decide_branches(function);
}

/// What identifies the result of an instruction that depends on nothing but its operands.
fn expression(function: &Function, inst: Inst) -> Option<(Op, Type, [Value; 3])> {
    let instruction = &function[inst];
    let ty = function.type_of(
        instruction
            .result
            .filter(|_| instruction.op.effect() <= Effect::Traps)?,
    );
    let (op, args) = (instruction.op, &instruction.args);
    let [first, second, third] = [0, 1, 2].map(|index: usize| args[index.min(args.len() - 1)]);
    Some(match op.swapped().filter(|_| first > second) {
        Some(swapped) => (
            swapped,
            ty,
            [second, first, if args.len() == 2 { first } else { third }],
        ),
        None => (op, ty, [first, second, third]),
    })
}

/// What a load of type `ty` gives, where memory holds `held`.
fn as_loaded(function: &mut Function, load: Inst, held: Held, ty: MemoryType) -> Value {
    if function.type_of(held.value) != ty.value_type() {
        function
            .before(load)
            .convert(Op::Bitcast, ty.value_type(), held.value)
    } else if held.loaded_as == Some(ty) || ty.bytes() >= 4 || function.fits(held.value, ty) {
        held.value
    } else {
        function.before(load).narrow(held.value, ty)
    }
}

/// Makes the condition of a settled branch a number, for `fold` to act on.
fn decide_branches(function: &mut Function) {
    let decide = |&block: &Block| {
        let terminator = function.terminator(block);
        let condition = terminator
            .operand
            .filter(|_| matches!(terminator.exit, Exit::Branch { .. }))?;
        Some((
            block,
            Test::of_condition(function, condition, |value| value).in_block(function, block)?,
        ))
    };
    for (block, answer) in function
        .blocks()
        .iter()
        .filter_map(decide)
        .collect::<Vec<_>>()
    {
        function.terminator_mut(block).operand = Some(function.number(Type::I32, answer));
    }
}
