//! The `rotate-loops` pass: moves a loop's test to its end, with a copy in front as a guard.
//!
//! That saves a jump in every iteration, and gives the loop a place that runs only if the body does.
//!
//! ```text
//!   while (i < n) body;      =>     if (i < n) do body; while (i < n);
//! ```

use callpipe_analysis::transform::{Cloner, can_clone};
use callpipe_analysis::{PassContext, options, ssa_pass};
use callpipe_core::{Name, Origin};
use callpipe_ir::debug::Original;
use callpipe_ir::{Block, Function};
use rustc_hash::FxHashSet;

ssa_pass!(
    "rotate-loops",
    "Loop rotation: moves the test of a loop to its end",
    run,
    Options
);

options! {
    /// A header with more instructions than this stays where it is.
    header_size: usize = 16,
}

fn run(function: &mut Function, cx: &PassContext<Options>) {
    let loops = function.loops();
    let mut rotated = Vec::new();
    for each in loops.all() {
        let header = loops.header(each);
        let leaves = |block: Block| {
            function
                .terminator(block)
                .successors()
                .filter(|&to| !loops.contains(each, to))
                .count()
                == 1
        };
        if function.terminator(header).condition().is_some()
            && leaves(header)
            && !function.back_edges(each).all(|(latch, _)| leaves(latch))
            && cx
                .costs
                .size_within(function, header, cx.options.header_size)
                .is_some()
            && can_clone(function, header)
        {
            cx.changed(function.terminator(header).origin, "rotated", || {
                "moved this test to the end of its loop".into()
            });
            rotated.push((header, function.entries(each).collect::<Vec<_>>()));
        }
    }
    if rotated.is_empty() {
        return;
    }
    let headers = rotated.iter().map(|&(header, _)| header);
    let followed = Vec::from_iter(headers.filter_map(|header| Followed::new(function, header)));
    let mut cloner = Cloner::new(function, rotated.iter().map(|&(header, _)| header));
    // Later loops first: the header of one may lead into the next, and its copy must see the guard.
    for (header, entries) in rotated {
        let guard = cloner.copy(header, entries[0].0);
        for (from, edge) in entries {
            cloner.terminator_mut(from).edges[edge as usize].block = guard;
        }
    }
    cloner.finish();
    followed.into_iter().for_each(|it| it.hand_on(function));
}

/// For a debugger: the variables of the source that a loop's header merges. Once the header is
/// copied, they are merged where the body starts, and where the loop ends.
struct Followed {
    /// The name of each parameter, and what it stands for.
    roles: Vec<(Name, Vec<Original>)>,
    /// The origins of the code that is copied.
    copied: FxHashSet<Origin>,
    /// Each successor of the header that has no other way in, with its number of parameters, and
    /// the blocks that are reached only through it.
    successors: Vec<(Block, usize, Vec<Block>)>,
}

impl Followed {
    fn new(function: &mut Function, header: Block) -> Option<Self> {
        /// It keeps the work linear. Further on, the variables are optimised out.
        const MOST_BLOCKS: usize = 200;
        function.bindings.as_ref()?;
        let names = Vec::from_iter(
            function
                .values_defined_in(header)
                .map(|it| function.name_of(it)),
        );
        let mut roles = Vec::new();
        for parameter in function.parameters(header).to_vec() {
            // SSA construction names the new parameters after the old, so a name must be unique.
            if let name @ Some(own) = function.name_of(parameter)
                && names.iter().filter(|&&other| other == name).count() == 1
            {
                roles.push((own, function.roles_of(parameter).to_vec()));
            }
        }
        let (flow, dominators) = (function.control_flow(), function.dominators());
        let successors = function.terminator(header).successors();
        let successors = successors
            .filter(|&it| flow.predecessors(it).len() == 1)
            .map(|block| {
                let after = flow.reverse_postorder()[flow.position(block)..]
                    .iter()
                    .take(MOST_BLOCKS);
                let below = after.copied().filter(|&it| dominators.dominates(block, it));
                (block, function.parameters(block).len(), below.collect())
            });
        let origins = function.insts(header).map(|inst| function[inst].origin);
        let copied = origins
            .chain([function.terminator(header).origin])
            .collect();
        Some(Self {
            roles,
            copied,
            successors: successors.collect(),
        })
    }

    fn hand_on(self, function: &mut Function) {
        for (block, count, below) in self.successors {
            let (added, mut roles) = (&function.parameters(block)[count..], Vec::new());
            for (name, originals) in &self.roles {
                let mut named = added
                    .iter()
                    .filter(|&&it| function.name_of(it) == Some(*name));
                if let (Some(&new), None) = (named.next(), named.next()) {
                    roles.extend(originals.iter().map(|&original| (original, new)));
                }
            }
            function.split_roles(&roles, &below, &self.copied);
        }
    }
}
