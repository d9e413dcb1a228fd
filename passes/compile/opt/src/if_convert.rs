//! The `if-convert` pass: replaces a branch that only chooses between values with arithmetic.
//!
//! By default it does so only where that takes fewer instructions than the branch. With a budget,
//! it also runs both arms and uses `select`, which pays where branches are hard to predict. An
//! instruction costs its latency, since what follows must wait for the arm that is not wanted too.
//! It does not convert where the choice says what the next iteration of a loop loads to choose by: a processor would
//! wait for each load in turn, where a guessed branch lets it run ahead. Nor does it where a profile
//! shows that the branch nearly always goes one way.
//!
//! ```text
//!   branch %less, b1(1), b1(0)      =>     jump b1(%less)
//! ```

use callpipe_analysis::{ControlFlow, Costs, PassContext, options, ssa_pass};
use callpipe_ir::{
    Block, Builder, Definition, Edge, Effect, Exit, Function, Op, Terminator, Value,
};

ssa_pass!(
    "if-convert",
    "If-conversion: replaces branches that choose a value with arithmetic",
    run,
    Options
);

options! {
    /// How many cycles of `select`s and of the two arms may take the place of one branch.
    budget: u32 = 0,
    /// A branch gets no budget if its rarer edge is measured at less than this many in 100.
    predictable: u32 = 4,
    /// It gets twice the budget if that edge is measured at this many or more.
    unpredictable: u32 = 20,
}

fn run(function: &mut Function, cx: &PassContext<Options>) {
    let flow = function.control_flow();
    for &block in flow.reverse_postorder().iter().rev() {
        let terminator = function.terminator(block);
        let (Exit::Branch { likely: None }, Some(condition)) =
            (&terminator.exit, terminator.operand)
        else {
            continue;
        };
        let budget = budget(terminator, cx.options);
        let [first, second] = [0, 1].map(|index| {
            let edge = &terminator.edges[index];
            let is_private = flow.predecessors(edge.block).len() == 1 && edge.args.is_empty();
            Arm::new(function, edge, is_private, budget, cx.costs)
        });
        let differing = first
            .edge
            .args
            .iter()
            .zip(&second.edge.args)
            .filter(|(a, b)| a != b);
        // A choice of floats is a branch again, unless it is a minimum or a maximum.
        if first.size + second.size > 0
            && differing
                .clone()
                .any(|(&a, _)| !function.type_of(a).is_int())
        {
            continue;
        }
        let selects = differing
            .map(|(&a, &b)| u32::from(!is_one_apart(function, a, b)))
            .sum::<u32>();
        if first.edge.block == second.edge.block
            && first.size + second.size + selects <= budget
            && (selects == 0 || !steers_own_load(function, &flow, condition, first.edge.block))
        {
            cx.changed(terminator.origin, "converted", || {
                "this branch is now arithmetic".into()
            });
            convert(function, block, condition, first, second);
        }
    }
    function.remove_unreachable_blocks();
}

fn budget(branch: &Terminator, options: &Options) -> u32 {
    if !branch.is_measured() {
        return options.budget;
    }
    let [first, second] = [0, 1].map(|edge| u64::from(branch.edges[edge].weight));
    match (100 * first.min(second) / (first + second)) as u32 {
        rarer if rarer < options.predictable => 0,
        rarer if rarer < options.unpredictable => options.budget,
        _ => options.budget.saturating_mul(2),
    }
}

/// One side of a branch: perhaps a block of pure instructions, then an edge.
struct Arm {
    block: Option<Block>,
    size: u32,
    edge: Edge,
}

impl Arm {
    fn new(function: &Function, edge: &Edge, is_private: bool, budget: u32, costs: &Costs) -> Self {
        let insts = || function.insts(edge.block).take(budget as usize + 1);
        let terminator = function.terminator(edge.block);
        if is_private
            && terminator.exit == Exit::Jump
            && insts().all(|inst| function[inst].effect() == Effect::Pure)
        {
            return Self {
                block: Some(edge.block),
                size: insts()
                    .map(|inst| costs.latency(function, inst).max(1))
                    .sum(),
                edge: terminator.edges[0].clone(),
            };
        }
        Self {
            block: None,
            size: 0,
            edge: edge.clone(),
        }
    }
}

/// Whether `condition` comes from a load whose address comes from a parameter of `merge`.
fn steers_own_load(
    function: &Function,
    flow: &ControlFlow,
    condition: Value,
    merge: Block,
) -> bool {
    const MOST_VISITED: usize = 64;
    let mut sources = vec![(condition, false)];
    for index in 0..MOST_VISITED {
        let Some(&(value, is_address)) = sources.get(index) else {
            break;
        };
        let further: Vec<_> = match function.definition(value) {
            Definition::Parameter(block) if block == merge && is_address => return true,
            Definition::Parameter(block) => {
                let position = function.parameter_position(block, value);
                // Converting has changed some edges since `flow` was made.
                let edges = (flow.predecessors(block).iter())
                    .flat_map(|&(from, _)| function.terminator(from).edges.iter().take(2));
                (edges.filter(|edge| edge.block == block).take(MOST_VISITED))
                    .filter_map(|edge| Some((edge.args[position?], is_address)))
                    .collect()
            }
            Definition::Result(inst) if function[inst].op != Op::Call => {
                let is_address = is_address || function[inst].op == Op::Load;
                let args = function[inst].args.iter();
                args.map(|&arg| (arg, is_address)).collect()
            }
            _ => Vec::new(),
        };
        for source in further {
            if !function.is_constant(source.0) && !sources.contains(&source) {
                sources.push(source);
            }
        }
    }
    false
}

fn is_one_apart(function: &Function, a: Value, b: Value) -> bool {
    let numbers = function.as_number(a).zip(function.as_number(b));
    function.type_of(a).is_int() && matches!(numbers, Some((0, 1) | (1, 0)))
}

fn convert(function: &mut Function, block: Block, condition: Value, first: Arm, second: Arm) {
    for arm in first.block.into_iter().chain(second.block) {
        while let Some(inst) = function.first(arm) {
            function.move_to(inst, block, None);
        }
    }
    let mut builder = function.at_end(block);
    let args = first
        .edge
        .args
        .iter()
        .zip(&second.edge.args)
        .map(|(&a, &b)| choose(&mut builder, condition, a, b));
    let edge = Edge::new(first.edge.block, args);
    builder.terminate(Terminator::jump(edge));
}

fn choose(builder: &mut Builder, condition: Value, if_true: Value, if_false: Value) -> Value {
    if if_true == if_false {
        if_true
    } else if is_one_apart(builder, if_true, if_false) {
        let test = if builder.as_number(if_true) == Some(1) {
            Op::Ne
        } else {
            Op::Eq
        };
        let (truth, ty) = (
            builder.binary_with(test, condition, 0),
            builder.type_of(if_true),
        );
        builder.resize(truth, ty, false)
    } else {
        builder.op(Op::Select, &[condition, if_true, if_false])
    }
}
