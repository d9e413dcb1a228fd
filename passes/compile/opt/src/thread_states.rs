//! The `thread-states` pass: turns a loop around `switch (state)` into jumps from state to state.
//!
//! Where a case sets the state to a number, the way from there round to the `switch` is copied for
//! that number, and the copy goes straight to the next case.
//!
//! ```text
//!   for (;;) switch (s) { case A: f(); s = B; break; case B: g(); s = A; }
//!   =>   A: f(); B: g(); goto A;
//! ```
//!
//! The loop then has many ways in, so this belongs after the passes that improve loops.

use callpipe_analysis::transform::{Cloner, can_clone};
use callpipe_analysis::{Loop, PassContext, evaluate_in_block, options, ssa_pass};
use callpipe_ir::{Block, Definition, Exit, Function, Value};
use indexmap::IndexSet;
use rustc_hash::FxHashSet;

ssa_pass!(
    "thread-states",
    "Jump threading for state machines: goes straight from one case to the next",
    run,
    Options
);

options! {
    /// The most instructions that are copied for one `switch`.
    limit: usize = 400,
}

fn run(function: &mut Function, cx: &PassContext<Options>) {
    let (mut machines, mut taken) = (Vec::new(), FxHashSet::default());
    for &block in function.blocks() {
        // The copies of two machines in one nest of loops would have to know of each other.
        let outermost = || function.loops().around(block).last();
        if matches!(function.terminator(block).exit, Exit::Switch(_))
            && !taken.contains(&outermost())
            && let Some(machine) = Machine::find(function, block, cx)
        {
            cx.changed(function.terminator(block).origin, "threaded", || {
                "threaded the states of a `switch`".into()
            });
            taken.insert(outermost());
            machines.push(machine);
        }
    }
    if !machines.is_empty() {
        let originals = machines.iter().flat_map(|machine| &machine.places);
        let mut cloner = Cloner::new(function, originals.map(|place| place.block));
        for machine in &machines {
            machine.build(&mut cloner);
        }
        cloner.finish();
    }
}

/// A block, for when the value that holds the state is known to be a number.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Place {
    block: Block,
    holder: Value,
    state: i128,
}

/// Where an edge starts: in a block as it is, or in the copy for a place.
#[derive(Clone, Copy)]
enum Start {
    Original(Block),
    Copy(usize),
}

#[derive(Default)]
struct Machine {
    places: IndexSet<Place>,
    /// The edges that go to the copy for a place.
    edges: Vec<(Start, usize, usize)>,
    /// The copies that take only one edge.
    decided: Vec<(usize, usize)>,
}

impl Machine {
    fn find(function: &Function, switch: Block, cx: &PassContext<Options>) -> Option<Self> {
        let (flow, loops) = (function.control_flow(), function.loops());
        let each = loops.innermost(switch)?;
        let holders = holders(function, function.terminator(switch).operand?, each)?;
        let mut machine = Self::default();
        // The place that an edge leads to, given what is known where it starts.
        let onward = |from: Block, edge: usize, known: Option<Place>| {
            let edge = &function.terminator(from).edges[edge];
            let block = Some(edge.block).filter(|&block| loops.contains(each, block))?;
            let mut parameters = function.parameters(block).iter().zip(&edge.args);
            let Some((&holder, &arg)) =
                parameters.find(|(parameter, _)| holders.contains(parameter))
            else {
                return known.map(|known| Place { block, ..known });
            };
            let kept = known
                .filter(|known| known.holder == arg)
                .map(|known| known.state);
            Some(Place {
                block,
                holder,
                state: function.as_number(arg).or(kept)?,
            })
        };
        for &block in loops.blocks(each) {
            for &(from, edge) in flow.predecessors(block) {
                if let Some(place) = onward(from, edge as usize, None) {
                    let (to, _) = machine.places.insert_full(place);
                    machine
                        .edges
                        .push((Start::Original(from), edge as usize, to));
                }
            }
        }
        let (mut room, mut index) = (cx.options.limit, 0);
        while let Some(&place) = machine.places.get_index(index) {
            room = room.checked_sub(1 + cx.costs.size_within(function, place.block, room)?)?;
            if !can_clone(function, place.block) {
                return None;
            }
            let terminator = function.terminator(place.block);
            let known = |value| (value == place.holder).then_some(place.state);
            let number = terminator
                .operand
                .and_then(|operand| evaluate_in_block(function, place.block, operand, &known));
            let taken = number.and_then(|number| terminator.edge_taken(number));
            machine.decided.extend(taken.map(|edge| (index, edge)));
            for edge in taken.map_or(0..terminator.edges.len(), |edge| edge..edge + 1) {
                if let Some(next) = onward(place.block, edge, Some(place)) {
                    let (to, _) = machine.places.insert_full(next);
                    machine.edges.push((Start::Copy(index), edge, to));
                }
            }
            index += 1;
        }
        // Knowing only the first state is not worth a copy of the loop.
        let skips = machine.places.iter().filter(|place| place.block == switch);
        (skips.count() > 1).then_some(machine)
    }

    fn build(&self, cloner: &mut Cloner) {
        let copies: Vec<_> = self
            .places
            .iter()
            .map(|place| cloner.copy(place.block, place.block))
            .collect();
        for &(start, edge, to) in &self.edges {
            let from = match start {
                Start::Original(block) => block,
                Start::Copy(index) => copies[index],
            };
            let (function, place) = (&mut **cloner, self.places[to]);
            function.terminator_mut(from).edges[edge].block = copies[to];
            if let Some(position) = function.parameter_position(place.block, place.holder) {
                let state = function.number(function.type_of(place.holder), place.state);
                function.edge_args_mut(from, edge)[position] = state;
            }
        }
        for &(index, edge) in &self.decided {
            cloner.terminator_mut(copies[index]).always_take(edge);
        }
    }
}

/// The parameters through which the state goes round the loop, unless two are in one block.
fn holders(function: &Function, state: Value, each: Loop) -> Option<FxHashSet<Value>> {
    let (flow, loops) = (function.control_flow(), function.loops());
    let (mut holders, mut homes) = (FxHashSet::default(), FxHashSet::default());
    let mut work = vec![state];
    while let Some(value) = work.pop() {
        if let Definition::Parameter(block) = function.definition(value)
            && loops.contains(each, block)
            && holders.insert(value)
        {
            homes.insert(block).then_some(())?;
            work.extend(function.incoming(
                &flow,
                block,
                function.parameter_position(block, value)?,
            ));
        }
    }
    homes.contains(&loops.header(each)).then_some(holders)
}
