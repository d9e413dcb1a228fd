//! The forms of a program that learners take: counts, and a graph.

use std::collections::HashMap;

use callpipe::engine::Name;
use callpipe::ir::{Block, Constant, Definition, Function, Linkage, Module, Op, Value};

use crate::ir::{EXITS, exit_index};

const TOTALS: [&str; 9] = [
    "functions",
    "blocks",
    "edges",
    "block_parameters",
    "instructions",
    "constant_operands",
    "loops",
    "instructions_in_loops",
    "deepest_loop",
];

pub fn feature_names() -> Vec<String> {
    let exits = EXITS.iter().map(|exit| format!("exit.{exit}"));
    let operations = Op::ALL.iter().map(|op| format!("op.{op}"));
    TOTALS
        .map(String::from)
        .into_iter()
        .chain(exits)
        .chain(operations)
        .collect()
}

/// The counts, in the order of [`feature_names`].
pub fn features(units: &[Module]) -> Vec<usize> {
    let (mut totals, mut exits) = ([0; TOTALS.len()], [0; EXITS.len()]);
    let mut operations = vec![0; Op::ALL.len()];
    let [
        functions,
        blocks,
        edges,
        parameters,
        instructions,
        constants,
        loop_count,
        in_loops,
        deepest,
    ] = &mut totals;
    for function in units.iter().flat_map(|unit| &unit.functions) {
        let loops = function.loops();
        *functions += 1;
        *loop_count += loops.all().len();
        for &block in function.blocks() {
            let (terminator, depth) = (function.terminator(block), loops.depth(block) as usize);
            *blocks += 1;
            *edges += terminator.edges.len();
            *parameters += function.parameters(block).len();
            *deepest = depth.max(*deepest);
            exits[exit_index(&terminator.exit)] += 1;
            for inst in function.insts(block) {
                let instruction = &function[inst];
                *instructions += 1;
                *in_loops += usize::from(depth > 0);
                *constants += instruction
                    .args
                    .iter()
                    .filter(|&&it| function.is_constant(it))
                    .count();
                operations[instruction.op as usize] += 1;
            }
        }
    }
    [&totals[..], &exits, &operations].concat()
}

/// Its kind, its text and its function.
pub type Node = (&'static str, String, &'static str);

/// Its source, its target, its kind, and its position among operands or edges.
pub type Edge = (usize, usize, &'static str, usize);

/// A node for each instruction, terminator and value, joined by control flow, data flow and calls.
pub fn graph(units: &[Module]) -> (Vec<Node>, Vec<Edge>) {
    let mut graph = Graph::default();
    // A function that is `static` can be called only from its own unit.
    let scope = |index: usize, name: Name| {
        let symbol = units[index].header.symbols.get(&name);
        (
            symbol
                .is_some_and(|it| it.linkage == Linkage::Internal)
                .then_some(index),
            name,
        )
    };
    let (mut entries, mut calls) = (HashMap::new(), Vec::new());
    for (index, unit) in units.iter().enumerate() {
        for function in &unit.functions {
            entries.insert(scope(index, function.name), graph.nodes.len());
            let own = graph.add_function(function);
            calls.extend(
                own.into_iter()
                    .map(|(node, callee)| (node, scope(index, callee))),
            );
        }
    }
    for (call, callee) in calls {
        graph
            .edges
            .extend(entries.get(&callee).map(|&entry| (call, entry, "call", 0)));
    }
    (graph.nodes, graph.edges)
}

#[derive(Default)]
struct Graph {
    nodes: Vec<Node>,
    edges: Vec<Edge>,
    /// The nodes of the values of the function at hand.
    values: HashMap<Value, usize>,
}

impl Graph {
    /// Its first node is where it starts. Gives the node of each direct call, with the callee.
    fn add_function(&mut self, function: &Function) -> Vec<(usize, Name)> {
        let (name, mut starts) = (function.name.as_str(), HashMap::<Block, usize>::new());
        for &block in function.blocks() {
            starts.insert(block, self.nodes.len());
            let operations = function.insts(block).map(|it| function[it].op.name());
            self.nodes
                .extend(operations.map(|op| ("instruction", op.into(), name)));
            let exit = EXITS[exit_index(&function.terminator(block).exit)];
            self.nodes.push(("terminator", exit.into(), name));
        }
        self.values.clear();
        let mut calls = Vec::new();
        for &block in function.blocks() {
            let mut node = starts[&block];
            for inst in function.insts(block) {
                self.add_uses(function, function[inst].args.iter().copied(), node);
                if let Some(result) = function[inst].result {
                    let result = self.value(function, result);
                    self.edges.push((node, result, "data", 0));
                }
                calls.extend(function.callee(inst).map(|callee| (node, callee)));
                self.edges.push((node, node + 1, "control", 0));
                node += 1;
            }
            let terminator = function.terminator(block);
            self.add_uses(function, terminator.operand, node);
            for (position, edge) in terminator.edges.iter().enumerate() {
                self.edges
                    .push((node, starts[&edge.block], "control", position));
                for (&arg, &parameter) in edge.args.iter().zip(function.parameters(edge.block)) {
                    let (arg, parameter) =
                        (self.value(function, arg), self.value(function, parameter));
                    self.edges.push((arg, parameter, "data", position));
                }
            }
        }
        calls
    }

    fn add_uses(
        &mut self,
        function: &Function,
        used: impl IntoIterator<Item = Value>,
        user: usize,
    ) {
        for (position, value) in used.into_iter().enumerate() {
            let value = self.value(function, value);
            self.edges.push((value, user, "data", position));
        }
    }

    fn value(&mut self, function: &Function, value: Value) -> usize {
        *self.values.entry(value).or_insert_with(|| {
            let ty = function.type_of(value);
            let (kind, text) = match function.definition(value) {
                Definition::Constant(Constant::Number(number)) => {
                    ("constant", format!("{number}:{ty}"))
                }
                Definition::Constant(Constant::Symbol(name, _)) => ("constant", format!("@{name}")),
                Definition::Constant(Constant::Slot(..)) => ("constant", "slot".into()),
                Definition::Constant(Constant::Undefined) => ("constant", "undef".into()),
                _ => ("value", ty.to_string()),
            };
            self.nodes.push((kind, text, function.name.as_str()));
            self.nodes.len() - 1
        })
    }
}
