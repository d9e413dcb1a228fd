//! Many rules as one decision tree (a discrimination tree, in the terms of theorem provers).
//!
//! A pattern is a list of tests, one for each position, and the tree is the trie of those lists. So
//! rules that start alike share their tests, and an instruction meets only the rules whose shape it
//! has. More than one edge of a node may fit, and operands may be exchanged, so the search
//! backtracks. The rule that is written first wins, which lets it skip most of the tree once one has
//! matched.

use callpipe_analysis::Costs;
use callpipe_ir::{Block, Constant, Definition, Function, Inst, Op, Type, Value};

use crate::Rule;
use crate::form::{Form, MOST_POSITIONS, Position, Test};
use crate::matching::{Match, Subject};

/// Rules that are ready to be applied.
///
/// ```
/// use callpipe_core::Sources;
/// use callpipe_core::pipeline::Node;
/// use callpipe_rules::{RuleSet, read_rules};
///
/// let text = r#"rewrites = [{ from = "(xor (or x C) C)", to = "(and x (xor C -1))" }]"#;
/// let file = Sources::default().add("rules.toml", text.as_bytes(), false).unwrap();
/// let rules = RuleSet::new(Node::read(&file, read_rules)?);
///
/// let mut function = callpipe_ir::Function::parse(
///     "function @f(i32 %a) -> i32 {
///        %1: i32 = or 3, %a
///        %2: i32 = xor 3, %1
///        return %2
///      }",
/// )?;
/// let costs = callpipe_analysis::Costs::default();
/// let last = function.last(function.entry()).unwrap();
/// assert_eq!(rules.rewrite(&mut function, last, &costs), Some(0));
/// assert!(function.to_string().contains("and %a, -4"));
/// # Ok::<(), callpipe_core::Error>(())
/// ```
#[derive(Debug)]
pub struct RuleSet {
    rules: Vec<Rule>,
    /// Every variant of every rule, by their indices. A candidate's *rank* is its place here.
    candidates: Vec<(usize, usize)>,
    root: Node,
}

#[derive(Debug, Default)]
pub(crate) struct Node {
    /// The least rank at or below this node.
    best: usize,
    /// The ranks of the patterns that end here, in order.
    ends: Vec<usize>,
    /// For each test, what follows if it passes. They are apart so that a value meets only those
    /// that it could pass.
    for_any: Vec<(Test, Node)>,
    for_numbers: Vec<(Test, Node)>,
    for_results: Vec<(Test, Node)>,
    /// A bit for each operation that may pass one of `for_results`, since most pass none.
    operations: u128,
}

fn bit(op: Op) -> u128 {
    1 << (op as u32 % u128::BITS)
}

impl Node {
    /// Adds the pattern of `form`. Ranks must come in order.
    pub fn insert(&mut self, form: &Form, rank: usize) {
        let tests = form.pattern.iter();
        let last = tests.fold(self, |node, &(test, _)| node.child(test, rank));
        last.ends.push(rank);
    }

    fn child(&mut self, test: Test, rank: usize) -> &mut Node {
        let edges = match test {
            Test::Any | Test::Same(_) => &mut self.for_any,
            Test::AnyNumber | Test::Small(_) => &mut self.for_numbers,
            Test::Operation { op, .. } => {
                self.operations |= bit(op) | op.swapped().map_or(0, bit);
                &mut self.for_results
            }
        };
        let index = edges.iter().position(|(own, _)| *own == test);
        let index = index.unwrap_or_else(|| {
            edges.push((
                test,
                Node {
                    best: rank,
                    ..Node::default()
                },
            ));
            edges.len() - 1
        });
        &mut edges[index].1
    }
}

impl RuleSet {
    /// Builds the tree.
    pub fn new(rules: Vec<Rule>) -> Self {
        let (mut root, mut candidates) = (Node::default(), Vec::new());
        for (index, rule) in rules.iter().enumerate() {
            for (variant, form) in rule.forms.iter().enumerate() {
                root.insert(form, candidates.len());
                candidates.push((index, variant));
            }
        }
        Self {
            rules,
            candidates,
            root,
        }
    }

    /// The rules, in the order in which they are tried.
    pub fn rules(&self) -> &[Rule] {
        &self.rules
    }

    /// Applies the first rule that would change `inst`, and gives its index. `inst` is then
    /// rewritten or removed, and there may be new instructions before it.
    pub fn rewrite(&self, function: &mut Function, inst: Inst, costs: &Costs) -> Option<usize> {
        self.rewrite_with(function, inst, costs, &[])
    }

    /// Takes the branch that ends `block` for the `(ne condition 0)` that it tests, and applies the
    /// first rule that gives it another condition.
    pub fn rewrite_branch(
        &self,
        function: &mut Function,
        block: Block,
        costs: &Costs,
    ) -> Option<usize> {
        let condition = function.terminator(block).condition()?;
        let is_ne = |test| matches!(test, Test::Operation { op: Op::Ne, .. });
        let (_, node) = self.root.for_results.iter().find(|edge| is_ne(edge.0))?;
        // No value holds the result of the test, so one of the same type stands in for it.
        let mut values = [function.number(Type::I32, 0); MOST_POSITIONS];
        (values[1], values[2]) = (condition, function.number(function.type_of(condition), 0));
        let mut best = None;
        let accept = self.acceptor(function, costs, &[], &mut best);
        Search::new(function, values, accept).visit(node, 1, 3);
        let (found, rule) = best?;
        let tested = found.result(&mut function.at_end(block));
        if tested == condition {
            return None;
        }
        function.set_operand(block, tested);
        Some(rule)
    }

    /// Tries the candidates of a search, and keeps the latest match in `best` with its rule's index.
    fn acceptor<'a: 'f, 'f>(
        &'a self,
        function: &'f Function,
        costs: &'f Costs,
        left_out: &'f [usize],
        best: &'f mut Option<(Match<'a>, usize)>,
    ) -> impl FnMut(usize, &[Value; MOST_POSITIONS]) -> bool + use<'a, 'f> {
        let subject = Subject::new(function, costs);
        move |rank, values| {
            let (rule, variant) = self.candidates[rank];
            if !left_out.contains(&rule)
                && let Some(found) = subject.try_form(&self.rules[rule].forms[variant], values)
            {
                *best = Some((found, rule));
                return true;
            }
            false
        }
    }

    /// As [`RuleSet::rewrite`], but not with the rules whose indices are `left_out`.
    pub(crate) fn rewrite_with(
        &self,
        function: &mut Function,
        inst: Inst,
        costs: &Costs,
        left_out: &[usize],
    ) -> Option<usize> {
        let result = (function[inst].result).filter(|&it| !function.type_of(it).is_vector())?;
        let mut best = None;
        let accept = self.acceptor(function, costs, left_out, &mut best);
        Search::new(function, [result; MOST_POSITIONS], accept).start(&self.root, inst);
        let (found, rule) = best?;
        found.apply(function, inst);
        Some(rule)
    }
}

pub(crate) struct Search<'f, F> {
    function: &'f Function,
    /// The value at each position, as far as the search has come.
    values: [Value; MOST_POSITIONS],
    /// Is shown the rank and the values of each pattern that fits, and says whether to take it.
    accept: F,
    /// The best rank that it has taken.
    rank: usize,
}

impl<'f, F: FnMut(usize, &[Value; MOST_POSITIONS]) -> bool> Search<'f, F> {
    pub fn new(function: &'f Function, values: [Value; MOST_POSITIONS], accept: F) -> Self {
        Self {
            function,
            values,
            accept,
            rank: usize::MAX,
        }
    }

    /// Looks for the patterns whose outermost operation is `inst`.
    pub fn start(&mut self, root: &Node, inst: Inst) {
        self.follow_instruction(root, inst, 0, 1);
    }

    /// Tests the value at `position`. The operations before it have filled the values up to `end`.
    fn visit(&mut self, node: &Node, position: Position, end: Position) {
        if node.best >= self.rank {
            return;
        }
        if position == end {
            return self.try_ends(node);
        }
        let value = self.values[position];
        for (test, next) in &node.for_any {
            if !matches!(*test, Test::Same(earlier) if self.values[earlier] != value) {
                self.visit(next, position + 1, end);
            }
        }
        if node.for_numbers.is_empty() && node.for_results.is_empty() {
            return;
        }
        let function = self.function;
        match function.definition(value) {
            Definition::Result(inst) if node.operations & bit(function[inst].op) != 0 => {
                self.follow_instruction(node, inst, position, end)
            }
            Definition::Constant(Constant::Number(number)) => {
                for (test, next) in &node.for_numbers {
                    if !matches!(*test, Test::Small(small) if number != small.into()) {
                        self.visit(next, position + 1, end);
                    }
                }
            }
            _ => {}
        }
    }

    fn follow_instruction(&mut self, node: &Node, inst: Inst, position: Position, end: Position) {
        let instruction = &self.function[inst];
        if instruction.is_strict {
            return;
        }
        let swapped = instruction.op.swapped();
        for (test, next) in &node.for_results {
            let Test::Operation { op, needs_nsw } = *test else {
                continue;
            };
            if op != instruction.op && Some(op) != swapped
                || needs_nsw && !instruction.no_signed_wrap
            {
                continue;
            }
            let new_end = end + instruction.args.len();
            for (value, &arg) in self.values[end..].iter_mut().zip(&instruction.args) {
                *value = arg;
            }
            if op == instruction.op {
                self.visit(next, position + 1, new_end);
            }
            if Some(op) == swapped {
                self.values.swap(end, end + 1);
                self.visit(next, position + 1, new_end);
            }
        }
    }

    fn try_ends(&mut self, node: &Node) {
        for &rank in &node.ends {
            if rank >= self.rank {
                return;
            }
            if (self.accept)(rank, &self.values) {
                self.rank = rank;
            }
        }
    }
}
