//! The call graph: which functions of a module call which, by name.

use callpipe_core::Name;
use callpipe_ir::{Contents, Function, Header, Inst};
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::DfsPostOrder;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::Frequencies;

/// How often a recursive function is taken to run for each call from outside its cycle.
const RECURSIVE_CALLS: f32 = 10.0;
const MOST_CALLS: f32 = 1e9;

/// The direct calls between the functions of a module. A function is named by its index.
///
/// ```
/// use callpipe_ir::{Function, Header};
///
/// let functions = [
///     Function::parse("function @main() {\n call @helper()\n return\n }")?,
///     Function::parse("function @helper() {\n return\n }")?,
/// ];
/// let graph = callpipe_analysis::CallGraph::new(&functions, &Header::default());
/// assert_eq!(graph.calls(0)[0].1, 1);
/// assert_eq!(graph.bottom_up(), [[1], [0]]);
/// assert_eq!(graph.mentions("helper".into()), 1);
/// # Ok::<(), callpipe_core::Error>(())
/// ```
pub struct CallGraph {
    indices: FxHashMap<Name, usize>,
    calls: Vec<Vec<(Inst, usize)>>,
    mentions: FxHashMap<Name, u32>,
}

impl CallGraph {
    /// Looks through every function.
    pub fn new(functions: &[Function], header: &Header) -> Self {
        let indices: FxHashMap<_, _> = (functions.iter().map(|function| function.name))
            .zip(0..)
            .collect();
        let survey = |function: &Function| {
            let references = function.references();
            let with_index = |&(call, callee)| Some((call, *indices.get(&callee)?));
            let calls = Vec::from_iter(references.calls.iter().filter_map(with_index));
            (calls, references)
        };
        let (calls, used): (_, Vec<_>) = functions.par_iter().map(survey).unzip();
        let mut mentions = FxHashMap::default();
        let mut count = |name| *mentions.entry(name).or_default() += 1;
        used.iter().flat_map(|it| it.symbols()).for_each(&mut count);
        for symbol in header.symbols.values() {
            match &symbol.contents {
                Contents::Data(data) => data.references().for_each(&mut count),
                Contents::Alias(other) => count(*other),
                Contents::Code | Contents::Declared => {}
            }
        }
        Self {
            indices,
            calls,
            mentions,
        }
    }

    /// The index of the function with this name, if the module has its body.
    pub fn index_of(&self, name: Name) -> Option<usize> {
        self.indices.get(&name).copied()
    }

    /// The calls that a function makes of those with a body, in layout order, each with its callee.
    pub fn calls(&self, caller: usize) -> &[(Inst, usize)] {
        &self.calls[caller]
    }

    /// How often the module's code and data name a symbol, to call it or otherwise.
    pub fn mentions(&self, name: Name) -> u32 {
        self.mentions.get(&name).copied().unwrap_or(0)
    }

    /// How often each of the [calls](Self::calls) of each function is expected to run, if what nothing
    /// in the module calls runs once.
    pub fn call_frequencies(&self, functions: &[Function]) -> Vec<Vec<f32>> {
        let within = |(function, calls): (&Function, &Vec<(Inst, usize)>)| -> Vec<f32> {
            if calls.is_empty() {
                return Vec::new();
            }
            let frequencies = Frequencies::new(function);
            (calls
                .iter()
                .map(|&(call, _)| frequencies.of(function.block_of(call))))
            .collect()
        };
        let mut runs: Vec<_> = functions.par_iter().zip(&self.calls).map(within).collect();
        let order = self.bottom_up().concat();
        let (mut is_below, mut is_recursive) = (vec![false; runs.len()], vec![false; runs.len()]);
        for &caller in &order {
            for &(_, callee) in &self.calls[caller] {
                is_recursive[callee] |= !is_below[callee];
            }
            is_below[caller] = true;
        }
        let mut entries = vec![0.0_f32; runs.len()];
        for &caller in order.iter().rev() {
            let levels = if is_recursive[caller] {
                RECURSIVE_CALLS
            } else {
                1.0
            };
            let entered = entries[caller].clamp(1.0, MOST_CALLS) * levels;
            for (runs, &(_, callee)) in runs[caller].iter_mut().zip(&self.calls[caller]) {
                *runs *= entered;
                entries[callee] += *runs;
            }
        }
        runs
    }

    /// The functions in groups, such that each calls only those of earlier groups, except where a
    /// call closes a cycle. The members of a group can be worked on in parallel.
    pub fn bottom_up(&self) -> Vec<Vec<usize>> {
        let mut graph = DiGraph::<(), ()>::new();
        let nodes: Vec<NodeIndex> = self.calls.iter().map(|_| graph.add_node(())).collect();
        for (&caller, calls) in nodes.iter().zip(&self.calls) {
            graph.extend_with_edges(calls.iter().map(|&(_, callee)| (caller, nodes[callee])));
        }
        // In postorder, the only callees that have no group yet are those that close a cycle.
        let mut levels = vec![None; nodes.len()];
        let mut groups: Vec<Vec<usize>> = Vec::new();
        let mut search = DfsPostOrder::empty(&graph);
        for root in nodes {
            search.move_to(root);
            while let Some(index) = search.next(&graph).map(NodeIndex::index) {
                let below = self.calls[index]
                    .iter()
                    .filter_map(|&(_, callee)| levels[callee]);
                let level = below.max().map_or(0, |highest: usize| highest + 1);
                groups.resize(groups.len().max(level + 1), Vec::new());
                groups[level].push(index);
                levels[index] = Some(level);
            }
        }
        groups
    }
}
