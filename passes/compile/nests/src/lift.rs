//! Makes the model of a nest from the IR, or says why there is none.
//!
//! Each loop must still have its test in its header, as before `rotate-loops`, and no other way
//! out. A branch within a body becomes an [`If`], whose arms reach to where the two paths meet
//! again. A block's parameter becomes a scalar that each edge assigns.

use std::collections::BTreeSet;

use callpipe_analysis::{self as analysis, Aliases, Comparison, Location};
use callpipe_ir::{Block, Edge, Exit, Function, Inst, Instruction, Op, Type, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::read::Reader;
use crate::sum::{Sum, Var};
use crate::tree::{Array, Element, If, Loop, Node, Operand, Range, Scalar, Step, visit};

/// Why a nest is left alone.
pub type Refusal = &'static str;

/// The blocks and instructions that are lifted. One that two paths share counts for each.
const PIECES: usize = 2000;

/// The most bounds on one side of a loop is 2 to this power.
const BOUND_DEPTH: u32 = 4;

/// A nest as a tree, and how that fits into its function.
pub struct Lifted<'a> {
    pub reader: Reader<'a>,
    pub body: Vec<Node>,
    /// The first header, and the scalar for each of its parameters but the induction variable.
    pub head: Block,
    pub inputs: Vec<Option<Scalar>>,
    /// The edge that leaves the last loop.
    pub exit: (Block, usize),
    /// The values that are used after the nest.
    pub outputs: Vec<(Value, Scalar)>,
    /// Each access to an array, for the alias analysis.
    pub locations: Vec<(usize, Location)>,
}

/// The header of a counted loop.
struct Counted {
    variable: Value,
    start: Value,
    step: i128,
    cannot_wrap: bool,
    /// What holds for staying, with the variable on the left.
    test: Comparison,
    exit: usize,
}

impl Counted {
    fn new(function: &Function, each: analysis::Loop) -> Result<Self, Refusal> {
        let header = function.loops().header(each);
        let exit = match function.exits(each)[..] {
            [(from, exit)] if from == header => exit,
            [_] => return Err("a loop does not begin with its test"),
            _ => return Err("a loop does not have exactly one way out"),
        };
        let counted = |(position, &variable): (usize, &Value)| {
            let common = |edges: Vec<(Block, u32)>| {
                let mut args = (edges.into_iter()).map(|(from, edge)| {
                    function.terminator(from).edges[edge as usize].args[position]
                });
                args.next().filter(|&first| args.all(|arg| arg == first))
            };
            let test = Comparison::on_edge(function, (header, 1 - exit.min(1)))?.about(variable)?;
            let next = function.defining_inst(common(function.back_edges(each).collect())?)?;
            let (Op::Add, &[previous, step]) = (function[next].op, &function[next].args[..]) else {
                return None;
            };
            let step = function.as_number(step)?;
            (previous == variable && (1..1 << 20).contains(&step.unsigned_abs())).then_some(Self {
                variable,
                start: common(function.entries(each).collect())?,
                step,
                cannot_wrap: function[next].no_signed_wrap,
                test,
                exit: exit as usize,
            })
        };
        let mut parameters = function.parameters(header).iter().enumerate();
        parameters
            .find_map(counted)
            .ok_or("a loop does not count to a bound")
    }
}

/// Whether a loop has the form that [`lift`] needs. This is quick, and turns away most loops.
pub fn is_counted(function: &Function, each: analysis::Loop) -> Result<(), Refusal> {
    Counted::new(function, each).map(drop)
}

/// What must hold for a counted loop to run at all.
pub fn first_test(function: &Function, each: analysis::Loop) -> Option<Comparison> {
    let Counted { start, test, .. } = Counted::new(function, each).ok()?;
    Some(Comparison {
        left: start,
        ..test
    })
}

struct Lifter<'a> {
    reader: Reader<'a>,
    function: &'a Function,
    /// The values that are in scope.
    scalars: FxHashMap<Value, Scalar>,
    locations: Vec<(usize, Location)>,
    /// What is loaded from addresses that are not affine.
    looked_up: Vec<Location>,
    pieces: usize,
}

/// Lifts `loops`, each of which leads straight to the next. `blocks` are theirs and those between.
pub fn lift<'a>(
    function: &'a Function,
    aliases: &'a Aliases<'a>,
    loops: &[analysis::Loop],
    blocks: &[Block],
) -> Result<Lifted<'a>, Refusal> {
    let mut lifter = Lifter {
        reader: Reader::new(function, aliases, blocks),
        function,
        scalars: FxHashMap::default(),
        locations: Vec::new(),
        looked_up: Vec::new(),
        pieces: 0,
    };
    let (mut body, mut exit) = (Vec::new(), None::<(Block, usize)>);
    for &each in loops {
        let header = function.loops().header(each);
        if let Some((from, edge)) = exit {
            body.extend(lifter.path(&function.terminator(from).edges[edge], header)?);
        }
        let (lifted, edge) = lifter.counted_loop(each)?;
        body.push(Node::Loop(lifted));
        exit = Some((header, edge));
    }
    let exit = exit.expect("there is a loop");
    let Lifter {
        reader,
        scalars,
        locations,
        looked_up,
        ..
    } = lifter;
    let written = || (locations.iter()).filter(|(array, _)| reader.nest.arrays[*array].is_written);
    if !(looked_up.iter())
        .all(|read| written().all(|it| aliases.are_in_different_objects(read, &it.1)))
    {
        return Err("a load whose address is not affine may see what the nest stores");
    }

    let mut outputs = Vec::new();
    let passed_on = &function.terminator(exit.0).edges[exit.1].args;
    for value in blocks
        .iter()
        .flat_map(|&block| function.values_defined_in(block))
    {
        let is_used_after = || {
            let users = function.users(value);
            passed_on.contains(&value)
                || users
                    .iter()
                    .any(|it| !reader.invariants.is_inside(it.block(function)))
        };
        if !reader.invariants.has(value) && is_used_after() {
            outputs.push((value, *scalars.get(&value).ok_or(USED_AFTER)?));
        }
    }
    remove_dead_steps(&mut body, outputs.iter().map(|output| output.1).collect());
    let parameters = function.parameters(blocks[0]).iter();
    Ok(Lifted {
        inputs: parameters.map(|it| scalars.get(it).copied()).collect(),
        head: blocks[0],
        reader,
        body,
        exit,
        outputs,
        locations,
    })
}

const USED_AFTER: Refusal = "the variable of a loop is used after it";

impl Lifter<'_> {
    fn scalar(&mut self, value: Value) -> Scalar {
        let (ty, name) = (self.function.type_of(value), self.function.name_of(value));
        *(self.scalars.entry(value)).or_insert_with(|| self.reader.nest.add_scalar(ty, name))
    }

    fn operand(&self, value: Value) -> Result<Operand, Refusal> {
        if let Some(index) = self.reader.indices.get(&value) {
            Ok(Operand::Index(index.clone(), self.function.type_of(value)))
        } else if let Some(&scalar) = self.scalars.get(&value) {
            Ok(Operand::Scalar(scalar))
        } else if self.reader.invariants.has(value) {
            Ok(Operand::Invariant(value))
        } else {
            Err(USED_AFTER)
        }
    }

    /// A loop, and which edge of its header leaves it.
    fn counted_loop(&mut self, each: analysis::Loop) -> Result<(Loop, usize), Refusal> {
        let function = self.function;
        let (header, counted) = (function.loops().header(each), Counted::new(function, each)?);
        let range = self
            .range(&counted)
            .ok_or("the bounds of a loop are not affine")?;
        let index = Sum::from(range.var) * counted.step.signum();
        self.reader.indices.insert(counted.variable, index.clone());
        self.reader.around.push(range.clone());
        if !counted.cannot_wrap && function.type_of(counted.variable) == Type::I32 {
            self.reader
                .assume(Sum::from(i128::from(i32::MAX)) - &index - counted.step);
        }
        let is_unsigned = matches!(counted.test.op, Op::ULt | Op::ULe | Op::UGt | Op::UGe);
        if counted.step < 0 && (is_unsigned || !counted.cannot_wrap) {
            self.reader.assume(index + counted.step);
        }
        let others = (function.parameters(header).iter()).filter(|&&it| it != counted.variable);
        let carried = others.map(|&value| self.scalar(value)).collect();

        // The header runs once more than the body, so it can be a part of the body only if that
        // last run does nothing that is seen.
        let mut body = self.steps(header)?;
        if body.iter().any(|node| matches!(node, Node::Step(step) if step.result.is_none() || step.instruction.op == Op::Call)) {
            return Err("a loop does not begin with its test");
        }
        let terminator = function.terminator(header);
        body.extend(self.path(&terminator.edges[1 - counted.exit], header)?);
        for result in function
            .insts(header)
            .filter_map(|inst| function[inst].result)
        {
            self.scalars.remove(&result);
        }
        self.reader.around.pop();
        self.reader.indices.remove(&counted.variable);
        let lifted = Loop {
            range,
            body,
            carried,
            resumes: false,
            origin: terminator.origin,
        };
        Ok((lifted, counted.exit))
    }

    fn range(&mut self, counted: &Counted) -> Option<Range> {
        let Counted {
            start, step, test, ..
        } = *counted;
        let (reader, sign) = (&mut self.reader, step.signum());
        let starts = reader.extremes(start, sign < 0, BOUND_DEPTH)?;
        let ends = match test.right {
            analysis::Operand::Number(number) => vec![number.into()],
            analysis::Operand::Value(bound) => reader.extremes(bound, sign > 0, BOUND_DEPTH)?,
        };
        let is_plain = |bound: &Sum| {
            let is_gentle = |var| {
                bound
                    .slope(var)
                    .as_number()
                    .is_some_and(|it| it.abs() <= 128)
            };
            bound.indices().all(is_gentle)
                && bound.terms().iter().all(|term| term.1.abs() < 1 << 32)
        };
        if !starts.iter().chain(&ends).all(is_plain) {
            return None;
        }
        let shortfall = match (test.op, sign) {
            (Op::SLt | Op::ULt, 1) | (Op::SGt | Op::UGt, -1) => 1,
            (Op::SLe | Op::ULe, 1) | (Op::SGe | Op::UGe, -1) => 0,
            (Op::Ne, _) if step == sign => 1,
            _ => return None,
        };
        for (start, end) in starts
            .iter()
            .flat_map(|it| ends.iter().map(move |end| (it, end)))
        {
            match test.op {
                Op::Ne => reader.assume((end - start) * sign),
                Op::ULt | Op::ULe | Op::UGt | Op::UGe => {
                    reader.assume(start.clone());
                    reader.assume(end.clone());
                }
                _ => {}
            }
        }
        let var: Var = reader
            .nest
            .add_index(self.function.name_of(counted.variable));
        Some(Range {
            var,
            lower: starts.iter().map(|start| start * sign).collect(),
            upper: ends.iter().map(|end| end * sign - shortfall).collect(),
            step: step.abs(),
        })
    }

    /// What runs from taking `edge` until `end` is reached.
    fn path(&mut self, edge: &Edge, end: Block) -> Result<Vec<Node>, Refusal> {
        let function = self.function;
        let (mut nodes, mut block) = (self.assignments(edge)?, edge.block);
        while block != end {
            self.pieces += 1;
            if self.pieces > PIECES {
                return Err("it has too many paths");
            }
            let terminator = function.terminator(block);
            let onward = if let Some(each) = function.loops().headed_by(block) {
                let (lifted, exit) = self.counted_loop(each)?;
                nodes.push(Node::Loop(lifted));
                &terminator.edges[exit]
            } else {
                nodes.extend(self.steps(block)?);
                match (&terminator.exit, terminator.operand) {
                    (Exit::Jump, _) => &terminator.edges[0],
                    (&Exit::Branch { likely }, Some(condition)) => {
                        block = self.meeting_point(block)?;
                        let edges = &terminator.edges;
                        nodes.push(Node::If(If {
                            condition: self.operand(condition)?,
                            arms: [self.path(&edges[0], block)?, self.path(&edges[1], block)?],
                            likely,
                            origin: terminator.origin,
                        }));
                        continue;
                    }
                    _ => return Err("it has a `switch`"),
                }
            };
            nodes.extend(self.assignments(onward)?);
            block = onward.block;
        }
        Ok(nodes)
    }

    /// The first block that all paths from `fork` reach. It may be the header of their loop.
    fn meeting_point(&self, fork: Block) -> Result<Block, Refusal> {
        const TANGLED: Refusal = "its branches are tangled";
        let (function, flow, loops) = (
            self.function,
            self.function.control_flow(),
            self.function.loops(),
        );
        let header = loops.header(loops.innermost(fork).ok_or(TANGLED)?);
        let rank = |block| {
            if block == header {
                usize::MAX
            } else {
                flow.position(block)
            }
        };
        let mut frontier = BTreeSet::from([(rank(fork), fork)]);
        loop {
            let (position, block) = frontier.pop_first().ok_or(TANGLED)?;
            if block != fork && frontier.is_empty() {
                return Ok(block);
            }
            let inner = loops.headed_by(block);
            for next in function.terminator(block).successors() {
                if inner.is_none_or(|inner| !loops.contains(inner, next)) {
                    if rank(next) <= position {
                        return Err(TANGLED);
                    }
                    frontier.insert((rank(next), next));
                }
            }
        }
    }

    /// Assigns the parameters that `edge` leads to, all at once.
    fn assignments(&mut self, edge: &Edge) -> Result<Vec<Node>, Refusal> {
        let function = self.function;
        let (parameters, origin) = (
            function.parameters(edge.block),
            function.terminator(edge.block).origin,
        );
        let counted = function
            .loops()
            .headed_by(edge.block)
            .map(|each| Counted::new(function, each));
        let variable = counted.transpose()?.map(|counted| counted.variable);
        let (mut saves, mut copies) = (Vec::new(), Vec::new());
        for (&parameter, &arg) in parameters.iter().zip(&edge.args) {
            if Some(parameter) == variable || parameter == arg {
                continue;
            }
            let mut from = self.operand(arg)?;
            if parameters.contains(&arg) {
                let saved = self.reader.nest.add_scalar(function.type_of(arg), None);
                saves.push(Step::copy(saved, from, origin));
                from = Operand::Scalar(saved);
            }
            copies.push(Step::copy(self.scalar(parameter), from, origin));
        }
        Ok(saves.into_iter().chain(copies).map(Node::Step).collect())
    }

    fn steps(&mut self, block: Block) -> Result<Vec<Node>, Refusal> {
        let mut nodes = Vec::new();
        for inst in self.function.insts(block) {
            self.pieces += 1;
            let result = self.function[inst].result;
            if !result.is_some_and(|it| self.reader.invariants.has(it)) {
                nodes.push(Node::Step(self.step(inst)?));
            }
        }
        Ok(nodes)
    }

    fn step(&mut self, inst: Inst) -> Result<Step, Refusal> {
        let (function, aliases) = (self.function, self.reader.aliases);
        let original = &function[inst];
        let mut element = None;
        if let Some(location) = aliases.location(function, inst) {
            element = self.element(inst, location);
            match original.op {
                _ if element.is_some() => {}
                Op::Load => self.looked_up.push(location),
                _ => return Err("the address of a store is not affine"),
            }
        }
        let args = original.args.iter().skip(usize::from(element.is_some()));
        Ok(Step {
            args: args
                .map(|&arg| self.operand(arg))
                .collect::<Result<_, _>>()?,
            result: original.result.map(|result| self.scalar(result)),
            element,
            instruction: Instruction {
                args: Default::default(),
                result: None,
                ..original.clone()
            },
        })
    }

    fn element(&mut self, inst: Inst, location: Location) -> Option<Box<Element>> {
        let assumptions = self.reader.nest.assumptions.len();
        let Some((base, offset)) = self.reader.address(self.function[inst].args[0]) else {
            self.reader.nest.assumptions.truncate(assumptions);
            return None;
        };
        let arrays = &mut self.reader.nest.arrays;
        let array = arrays
            .iter()
            .position(|it| it.base == base)
            .unwrap_or_else(|| {
                arrays.push(Array {
                    base,
                    is_written: false,
                });
                arrays.len() - 1
            });
        arrays[array].is_written |= self.function[inst].op == Op::Store;
        self.locations.push((array, location));
        Some(Box::new(Element {
            array,
            offset,
            ..Element::default()
        }))
    }
}

/// Removes what only served addresses and bounds, which are now sums.
fn remove_dead_steps(body: &mut Vec<Node>, mut live: FxHashSet<Scalar>) {
    fn is_needed(node: &Node, live: &FxHashSet<Scalar>) -> bool {
        let Node::Step(step) = node else { return true };
        step.instruction.op == Op::Call || step.result.is_none_or(|result| live.contains(&result))
    }
    fn sweep(nodes: &mut Vec<Node>, live: &FxHashSet<Scalar>) {
        nodes.retain(|node| is_needed(node, live));
        for node in nodes {
            if let Node::Loop(each) = node {
                each.carried.retain(|scalar| live.contains(scalar));
            }
            for body in node.bodies_mut() {
                sweep(body, live);
            }
        }
    }
    let mut nodes = Vec::new();
    visit(body, &mut |node| nodes.push(node));
    loop {
        let count = live.len();
        for node in nodes.iter().rev() {
            if is_needed(node, &live) {
                live.extend(node.operands().iter().filter_map(Operand::as_scalar));
            }
        }
        if live.len() == count {
            return sweep(body, &live);
        }
    }
}
