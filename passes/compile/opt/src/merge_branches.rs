//! The `merge-branches` pass: turns a run of tests of one value against numbers into a `switch`, for
//! the pass of that name to do in fewer steps.
//!
//! ```text
//!   if (c >= '0' && c <= '9') f();      =>     switch (c) { case '0' ... '9': f(); }
//! ```

use callpipe_analysis::{Comparison, PassContext, User, options, ssa_pass};
use callpipe_ir::{Block, Case, Edge, Exit, Function, Inst, Op, Terminator, Type, Value, evaluate};
use cranelift_entity::SecondaryMap;

ssa_pass!(
    "merge-branches",
    "Turns a run of tests of one value into a `switch`",
    run,
    Options
);

options! {
    /// The most tests that become one `switch`.
    tests: usize = 64,
    /// With this many cases, a search or a table beats trying them in the order of the source.
    cases: usize = 5,
}

/// A branch on `value op number`.
#[derive(Clone, Copy)]
struct Test {
    value: Value,
    op: Op,
    number: i128,
}

fn run(function: &mut Function, cx: &PassContext<Options>) {
    let flow = function.control_flow();
    let mut is_merged = SecondaryMap::<Block, bool>::new();
    let mut switches = Vec::new();
    for &head in flow.reverse_postorder() {
        if is_merged[head] {
            continue;
        }
        let Some(first) = test_of(function, head) else {
            continue;
        };
        let mut run = vec![(head, first)];
        let mut next = 0;
        while next < run.len() && run.len() < cx.options.tests {
            for block in function.terminator(run[next].0).successors() {
                let is_in_run = |block| run.iter().any(|&(member, _)| member == block);
                if let Some(test) =
                    test_of(function, block).filter(|test| test.value == first.value)
                    && does_nothing_else(function, block)
                    && !is_in_run(block)
                    && flow
                        .predecessors(block)
                        .iter()
                        .all(|&(from, _)| is_in_run(from))
                {
                    run.push((block, test));
                }
            }
            next += 1;
        }
        if run.len() > 1
            && let Some(switch) = as_switch(function, &run, cx.options.cases)
        {
            cx.changed(switch.origin, "merged", || {
                format!("{} tests are now one `switch`", run.len())
            });
            run.iter().for_each(|&(block, _)| is_merged[block] = true);
            switches.push((head, switch));
        }
    }
    for (head, switch) in switches {
        function.set_terminator(head, switch);
    }
    function.remove_unreachable_blocks();
}

fn test_of(function: &Function, block: Block) -> Option<Test> {
    let Comparison {
        op,
        left: value,
        right,
    } = Comparison::on_edge(function, (block, 0))?;
    let is_plain = function.terminator(block).exit == Exit::Branch { likely: None }
        && function.type_of(value) != Type::I128;
    is_plain.then_some(Test {
        value,
        op,
        number: right.number()?,
    })
}

fn does_nothing_else(function: &Function, block: Block) -> bool {
    let terminator = function.terminator(block);
    let is_only_tested = |inst: Inst| {
        function[inst].result.is_some_and(|result| {
            function[inst].op.is_comparison()
                && terminator.uses().filter(|&used| used == result).count() == 1
                && terminator.operand == Some(result)
                && function.users(result)[..] == [User::Terminator(block)]
        })
    };
    function.parameters(block).is_empty() && function.insts(block).all(is_only_tested)
}

/// The `switch` that does what `run` does, if it is any better.
fn as_switch(function: &Function, run: &[(Block, Test)], many_cases: usize) -> Option<Terminator> {
    let (head, Test { value, .. }) = run[0];
    let ty = function.type_of(value);
    let least = ty.wrap(1 << (ty.bits() - 1));
    // No test changes its answer between two of these, so the first of a stretch stands for all.
    let mut starts: Vec<_> = run
        .iter()
        .flat_map(|(_, test)| [test.number, test.number + 1])
        .chain([least, 0, -least])
        .collect();
    starts.sort_unstable();
    starts.dedup();
    let mut stretches = Vec::<(i128, i128, &Edge)>::new();
    for pair in starts.windows(2) {
        let (edge, high) = (edge_for(function, run, ty, pair[0])?, pair[1] - 1);
        match stretches.last_mut() {
            Some(last) if last.2 == edge => last.1 = high,
            _ => stretches.push((pair[0], high, edge)),
        }
    }
    let &(.., default) = stretches.iter().max_by_key(|&&(low, high, _)| high - low)?;
    let mut switch = Terminator::jump(default.clone()).at(function.terminator(head).origin);
    let mut cases = Vec::new();
    for &(low, high, edge) in stretches.iter().filter(|stretch| stretch.2 != default) {
        if !switch.edges.contains(edge) {
            switch.edges.push(edge.clone());
        }
        let edge = switch.edges.iter().position(|known| known == edge)?;
        cases.push(Case {
            low: low as i64,
            high: high as i64,
            edge,
        });
    }
    let is_better = cases.len() < run.len() && switch.edges.len() == 2 || cases.len() >= many_cases;
    (switch.exit, switch.operand) = (Exit::Switch(cases), Some(value));
    is_better.then_some(switch)
}

/// The edge by which `run` is left when its value is `number`.
fn edge_for<'a>(
    function: &'a Function,
    run: &[(Block, Test)],
    ty: Type,
    number: i128,
) -> Option<&'a Edge> {
    let (mut block, mut test) = run[0];
    loop {
        let terminator = function.terminator(block);
        let answer = evaluate(test.op, ty, Type::I32, &[number, test.number])?;
        let edge = &terminator.edges[terminator.edge_taken(answer)?];
        match run[1..].iter().find(|&&(member, _)| member == edge.block) {
            Some(&next) => (block, test) = next,
            None => return Some(edge),
        }
    }
}
