//! Puts in the `vsetvli`s, and sets the rounding mode `vxrm`.
//!
//! Every instruction works on all elements, so `vl` is always VLMAX and the state is just a
//! [`Layout`]. A forward data-flow analysis finds the state at the start of each block. A loop is
//! first given the state that its header ends with, so that one with a single layout sets none.

use callpipe_codegen::{Block, Class, Frequencies, Function, Instruction, Kind, Operand};
use rustc_hash::FxHashMap;

use super::work::{Layout, Work};
use crate::backend::ZERO;
use crate::isa::vector::{Across, Addressing, Integer, Operation, Shape, VectorType};
use crate::isa::{Op, parse_csr};

/// What is known of the vector unit.
#[derive(Clone, Copy, Default, PartialEq)]
struct State {
    layout: Option<Layout>,
    /// Whether `vxrm` rounds halves up.
    rounds_up: bool,
}

impl State {
    fn meet(self, other: Self) -> Self {
        Self {
            layout: self.layout.filter(|&it| Some(it) == other.layout),
            rounds_up: self.rounds_up && other.rounds_up,
        }
    }
}

/// Whether `work` does the same in `layout` as in its own.
fn runs_in(work: Work, layout: Layout) -> bool {
    let row = work.row();
    match row.operation {
        _ if work.moves_registers() => true,
        // These have their width in their own bits, or have none.
        Operation::Load(Addressing::Unit | Addressing::Strided)
        | Operation::Store(Addressing::Unit | Addressing::Strided) => {
            layout.count == work.layout.count
        }
        _ if row.shape == Shape::Logic => layout.count == work.layout.count,
        Operation::Across(Across::ToScalar | Across::FromScalar) => {
            layout.width == work.layout.width
        }
        _ => layout == work.layout,
    }
}

/// The psABI lets a call change `vl`, `vtype` and `vxrm`, and every vector register.
pub fn clobbers_vectors(instruction: &Instruction) -> bool {
    matches!(instruction.kind, Kind::Call | Kind::Assembly)
}

/// The layout that suits the most of the instructions that `code` starts with.
fn best_layout(code: &[Instruction]) -> Option<Layout> {
    /// Bounds the time that a long block takes.
    const MOST_AHEAD: usize = 32;
    let ahead = code.iter().take_while(|it| !clobbers_vectors(it));
    let works: Vec<_> = ahead.filter_map(Work::of).take(MOST_AHEAD).collect();
    let reach = |&layout: &Layout| works.iter().take_while(|&&it| runs_in(it, layout)).count();
    works.iter().rev().map(|it| it.layout).max_by_key(reach)
}

/// The state after `code`. `change` is told of each change that must come before an instruction.
fn follow(
    code: &[Instruction],
    mut state: State,
    mut change: impl FnMut(usize, State, State),
) -> State {
    for (index, instruction) in code.iter().enumerate() {
        if clobbers_vectors(instruction) {
            state = State::default();
        } else if let Some(work) = Work::of(instruction) {
            let before = state;
            if !state.layout.is_some_and(|it| runs_in(work, it)) {
                state.layout = best_layout(&code[index..]);
            }
            state.rounds_up |= work.row().operation == Operation::Integer(Integer::AveragingAdd);
            if state != before {
                change(index, before, state);
            }
        }
    }
    state
}

/// For each block that jumps into a loop, the state that it should leave.
fn states_for_loops(function: &Function, frequencies: &Frequencies) -> FxHashMap<Block, State> {
    let (loops, mut wanted) = (&frequencies.loops, FxHashMap::default());
    for each in loops.all() {
        let header = loops.header(each);
        let (code, mut changes) = (&function[header].instructions, [0, 0]);
        let last = follow(code, State::default(), |_, _, _| changes[0] += 1);
        follow(code, last, |_, _, _| changes[1] += 1);
        if changes[1] == changes[0] && !last.rounds_up {
            continue;
        }
        for &(from, _) in frequencies.flow.predecessors(header) {
            if function[from].successors.len() == 1 && loops.around(from).all(|it| it != each) {
                wanted.insert(from, last);
            }
        }
    }
    wanted
}

pub fn configure(function: &mut Function, frequencies: &Frequencies) {
    let wanted = states_for_loops(function, frequencies);
    let leave = |block, state: State| match wanted.get(&block) {
        Some(wanted) => State {
            layout: wanted.layout.or(state.layout),
            rounds_up: wanted.rounds_up || state.rounds_up,
        },
        None => state,
    };
    let mut starts = FxHashMap::default();
    starts.insert(function.entry(), State::default());
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for &block in frequencies.flow.reverse_postorder() {
            let end = follow(&function[block].instructions, starts[&block], |_, _, _| {});
            let end = leave(block, end);
            for edge in &function[block].successors {
                let start = starts.entry(edge.block).or_insert(end);
                has_changed |= *start != start.meet(end);
                *start = start.meet(end);
            }
        }
    }
    for &block in frequencies.flow.reverse_postorder() {
        let (code, mut changes) = (std::mem::take(&mut function[block].instructions), vec![]);
        let end = follow(&code, starts[&block], |index, from, to| {
            changes.push((index, from, to))
        });
        changes.push((code.len() - 1, end, leave(block, end)));
        let (mut new, mut changes) = (Vec::new(), changes.into_iter().peekable());
        for (index, instruction) in code.into_iter().enumerate() {
            if let Some((_, from, to)) = changes.next_if(|it| it.0 == index) {
                let setting = setting(function, from, to);
                new.extend(setting.into_iter().map(|it| it.at(instruction.origin)));
            }
            new.push(instruction);
        }
        function[block].instructions = new;
    }
}

fn setting(function: &mut Function, from: State, to: State) -> Vec<Instruction> {
    let mut code = Vec::new();
    if to.rounds_up && !from.rounds_up {
        let vxrm = parse_csr(b"vxrm").expect("it is in the table");
        let write = Instruction::new(Kind::Effect, Op::Csrw as u16, &[Operand::read(ZERO)]);
        code.push(write.with(i64::from(vxrm)));
    }
    if let Some(layout) = to.layout
        && to.layout != from.layout
    {
        // With `zero` in both places it keeps `vl`, which is allowed only if VLMAX stays too.
        let length = match from.layout {
            Some(old) if old.count == layout.count => ZERO,
            _ => function.new_register(Class::Int),
        };
        let ty = VectorType {
            width: layout.width,
            grouping: layout.grouping(),
            tail_agnostic: true,
            mask_agnostic: false,
        };
        let operands = [Operand::write(length), Operand::read(ZERO)];
        let set = Work::new("vsetvli", layout).instruction(Kind::Effect, &operands);
        code.push(set.with(i64::from(ty.to_bits())));
    }
    code
}
