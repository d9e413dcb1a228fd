//! The model of a loop nest: a tree of counted loops, conditions and single instructions.
//!
//! Every loop counts upwards, between bounds that are linear in the variables of the loops around
//! it. One that counts down in the source has its variable negated. An address is an array and a
//! polynomial, and any other value is a *scalar*, which may be assigned many times.

use std::cell::Cell;

use callpipe_core::{Name, Origin};
use callpipe_ir::{Constant, Instruction, Op, Type, Value};
use smallvec::SmallVec;

use crate::solver::System;
use crate::sum::{Sum, Var};

/// What the nodes of a nest refer to.
#[derive(Default)]
pub struct Nest {
    pub parameters: Vec<Value>,
    pub arrays: Vec<Array>,
    pub scalars: Vec<(Type, Option<Name>)>,
    /// What the source calls each [`Var::Index`].
    pub indices: Vec<Option<Name>>,
    /// What must hold for the model to be right. It is proved, or else checked at run time.
    pub assumptions: Vec<Assumption>,
    /// The changes pay only if one of these is not negative, or there is none.
    pub lengths: Vec<Sum>,
    /// How many more pairs of accesses may be given to the solver.
    pub fuel: Cell<u32>,
    /// The remarks to make, if the nest turns out to be one that can be written back.
    pub notes: Vec<Note>,
}

pub struct Note {
    pub origin: Origin,
    /// What it counts as, if it tells of a change.
    pub counter: Option<&'static str>,
    pub text: String,
}

/// The memory that is reached from one address.
pub struct Array {
    pub base: Base,
    pub is_written: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Base {
    Value(Value),
    /// A symbol or a slot, with no offset.
    Constant(Constant),
    /// A new stack slot of this many bytes.
    Temporary(u64),
}

/// That `sum` is not negative anywhere within some loops.
#[derive(Clone, PartialEq)]
pub struct Assumption {
    pub around: Vec<Range>,
    pub sum: Sum,
}

/// A place in [`Nest::scalars`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Scalar(pub usize);

#[derive(Clone)]
pub enum Node {
    Step(Step),
    Loop(Loop),
    If(If),
}

#[derive(Clone)]
pub struct Loop {
    pub range: Range,
    pub body: Vec<Node>,
    /// The scalars that one iteration hands to the next, or to what follows. Any other that the
    /// body assigns is private to an iteration.
    pub carried: Vec<Scalar>,
    /// Whether it starts where the loop just before it stopped, as a remainder does.
    pub resumes: bool,
    pub origin: Origin,
}

/// The values of a loop's variable: from the greatest of `lower` to the least of `upper`, inclusive.
#[derive(Clone, PartialEq)]
pub struct Range {
    pub var: Var,
    pub lower: Vec<Sum>,
    pub upper: Vec<Sum>,
    pub step: i128,
}

#[derive(Clone)]
pub struct If {
    pub condition: Operand,
    pub arms: [Vec<Node>; 2],
    pub likely: Option<bool>,
    pub origin: Origin,
}

/// One instruction.
#[derive(Clone)]
pub struct Step {
    /// Its operation and details. The operands and the result are those below.
    pub instruction: Instruction,
    pub result: Option<Scalar>,
    /// What it loads or stores. The address is then not among `args`.
    pub element: Option<Box<Element>>,
    pub args: SmallVec<[Operand; 2]>,
}

#[derive(Clone, PartialEq)]
pub enum Operand {
    Invariant(Value),
    Scalar(Scalar),
    /// The low bits of a sum.
    Index(Sum, Type),
}

/// A place in an array.
#[derive(Clone, Default)]
pub struct Element {
    pub array: usize,
    /// In bytes.
    pub offset: Sum,
    /// Two elements of an array that is written are the same if all of these are, and else apart.
    pub subscripts: Vec<Sum>,
    /// When the access ran before the transform that is being tried. See [`crate::order`].
    pub time: Vec<Sum>,
}

impl Nest {
    pub fn add_scalar(&mut self, ty: Type, name: Option<Name>) -> Scalar {
        self.scalars.push((ty, name));
        Scalar(self.scalars.len() - 1)
    }

    pub fn add_index(&mut self, name: Option<Name>) -> Var {
        self.indices.push(name);
        Var::Index(self.indices.len() as u16 - 1)
    }

    /// The variable of the tiles of `var`: `ii` for `i`.
    pub fn add_tile_index(&mut self, var: Var) -> Var {
        let name = self.name_of(var).map(|name| format!("{name}{name}"));
        self.add_index(name.map(|name| name.as_str().into()))
    }

    pub fn name_of(&self, var: Var) -> Option<Name> {
        match var {
            Var::Index(number) => self.indices[usize::from(number)],
            _ => None,
        }
    }

    pub fn assume(&mut self, assumption: Assumption) {
        if !self.assumptions.contains(&assumption) {
            self.assumptions.push(assumption);
        }
    }

    /// Notes a change to the tree. A nest with none is not written back.
    pub fn changed(&mut self, origin: Origin, counter: &'static str, text: String) {
        let counter = Some(counter);
        self.notes.push(Note {
            origin,
            counter,
            text,
        });
    }

    pub fn remark(&mut self, origin: Origin, text: String) {
        let counter = None;
        self.notes.push(Note {
            origin,
            counter,
            text,
        });
    }

    /// How a remark refers to a loop.
    pub fn describe(&self, var: Var) -> String {
        self.name_of(var)
            .map_or("a loop".into(), |name| format!("the loop over `{name}`"))
    }
}

impl Range {
    /// Each is not negative within the loop.
    pub fn constraints(&self) -> impl Iterator<Item = Sum> + '_ {
        let from_below = self.lower.iter().map(|lower| Sum::from(self.var) - lower);
        from_below.chain(self.upper.iter().map(|upper| upper - self.var))
    }

    pub fn bounds(&self) -> impl Iterator<Item = &Sum> {
        self.lower.iter().chain(&self.upper)
    }

    /// With each bound `by` greater.
    pub fn shifted(&self, by: i128) -> Range {
        let mut range = self.clone();
        for bound in range.lower.iter_mut().chain(&mut range.upper) {
            *bound = &*bound + by;
        }
        range
    }

    pub fn depends_on(&self, var: Var) -> bool {
        self.bounds().any(|bound| bound.has(var))
    }

    /// The most iterations that it can have, if a number is known.
    pub fn most_iterations(&self) -> Option<i128> {
        let spans = (self.lower.iter())
            .flat_map(|lower| self.upper.iter().filter_map(|it| it.distance_from(lower)));
        spans
            .min()
            .map(|span| (span.div_euclid(self.step) + 1).max(0))
    }

    /// Drops the bounds that others make needless, within the loops `around`.
    pub fn simplify(&mut self, around: &[Range]) {
        let known = domain(around);
        for (bounds, sign) in [(&mut self.lower, 1), (&mut self.upper, -1)] {
            for position in (0..bounds.len()).rev() {
                let is_tighter = |other: usize| {
                    other != position
                        && known.implies(&((&bounds[other] - &bounds[position]) * sign))
                };
                if (0..bounds.len()).any(is_tighter) {
                    bounds.remove(position);
                }
            }
        }
    }
}

/// What is known within some loops.
pub fn domain(around: &[Range]) -> System {
    let mut system = System::default();
    for constraint in around.iter().flat_map(Range::constraints) {
        system.require(&constraint);
    }
    system
}

/// `around`, and one more loop within them.
pub fn within(around: &[Range], range: &Range) -> Vec<Range> {
    around.iter().chain([range]).cloned().collect()
}

impl Step {
    pub fn copy(to: Scalar, from: Operand, origin: Origin) -> Self {
        Self::new(Instruction::new(Op::Copy, &[]), Some(to), [from], origin)
    }

    pub fn new(
        instruction: Instruction,
        result: Option<Scalar>,
        args: impl IntoIterator<Item = Operand>,
        origin: Origin,
    ) -> Self {
        Self {
            instruction: Instruction {
                origin,
                ..instruction
            },
            result,
            element: None,
            args: args.into_iter().collect(),
        }
    }

    pub fn is_store(&self) -> bool {
        self.instruction.op == Op::Store
    }

    /// The size of what it loads or stores.
    pub fn bytes(&self) -> i128 {
        let access = self.instruction.access();
        access.map_or(0, |access| access.ty.bytes().into())
    }
}

impl Operand {
    pub fn as_scalar(&self) -> Option<Scalar> {
        match self {
            Operand::Scalar(scalar) => Some(*scalar),
            _ => None,
        }
    }
}

impl Loop {
    /// A loop like this one, over `range`, that carries nothing.
    pub fn with(&self, range: Range, body: Vec<Node>) -> Loop {
        Loop {
            range,
            body,
            carried: Vec::new(),
            resumes: false,
            origin: self.origin,
        }
    }

    pub fn var(&self) -> Var {
        self.range.var
    }

    /// The loops directly in its body, and under no condition.
    pub fn children(&self) -> impl Iterator<Item = &Loop> {
        self.body.iter().filter_map(Node::as_loop)
    }

    /// How many levels of loops it has, with itself and apart from those under conditions.
    pub fn height(&self) -> usize {
        1 + self.children().map(Loop::height).max().unwrap_or(0)
    }

    pub fn is_innermost(&self) -> bool {
        let mut found = false;
        visit(&self.body, &mut |node| found |= node.as_loop().is_some());
        !found
    }
}

impl Node {
    pub fn as_loop(&self) -> Option<&Loop> {
        match self {
            Node::Loop(each) => Some(each),
            _ => None,
        }
    }

    pub fn origin(&self) -> Origin {
        match self {
            Node::Step(step) => step.instruction.origin,
            Node::Loop(each) => each.origin,
            Node::If(choice) => choice.origin,
        }
    }

    /// The lists of nodes directly within it.
    pub fn bodies(&self) -> &[Vec<Node>] {
        match self {
            Node::Step(_) => &[],
            Node::Loop(each) => std::slice::from_ref(&each.body),
            Node::If(choice) => &choice.arms,
        }
    }

    pub fn bodies_mut(&mut self) -> &mut [Vec<Node>] {
        match self {
            Node::Step(_) => &mut [],
            Node::Loop(each) => std::slice::from_mut(&mut each.body),
            Node::If(choice) => &mut choice.arms,
        }
    }

    /// What it reads itself, apart from the nodes within it.
    pub fn operands(&self) -> &[Operand] {
        match self {
            Node::Step(step) => &step.args,
            Node::Loop(_) => &[],
            Node::If(choice) => std::slice::from_ref(&choice.condition),
        }
    }

    pub fn operands_mut(&mut self) -> &mut [Operand] {
        match self {
            Node::Step(step) => &mut step.args,
            Node::Loop(_) => &mut [],
            Node::If(choice) => std::slice::from_mut(&mut choice.condition),
        }
    }
}

/// Calls `see` with each node, before those within it.
pub fn visit<'a>(nodes: &'a [Node], see: &mut impl FnMut(&'a Node)) {
    for node in nodes {
        see(node);
        for body in node.bodies() {
            visit(body, see);
        }
    }
}

pub fn visit_mut(nodes: &mut [Node], edit: &mut impl FnMut(&mut Node)) {
    for node in nodes {
        edit(node);
        for body in node.bodies_mut() {
            visit_mut(body, edit);
        }
    }
}

pub fn steps(nodes: &[Node]) -> Vec<&Step> {
    let mut found = Vec::new();
    visit(nodes, &mut |node| {
        if let Node::Step(step) = node {
            found.push(step);
        }
    });
    found
}

/// The innermost loops among `nodes` that are under no condition, each with the loops around it.
pub fn innermost_loops<'a>(nodes: &'a [Node], around: &[Range]) -> Vec<(&'a Loop, Vec<Range>)> {
    let found_in = |each: &'a Loop| match each.is_innermost() {
        true => vec![(each, around.to_vec())],
        false => innermost_loops(&each.body, &within(around, &each.range)),
    };
    nodes
        .iter()
        .filter_map(Node::as_loop)
        .flat_map(found_in)
        .collect()
}

/// Replaces each loop among `nodes`, but not those within other loops, with what `edit` makes of it.
pub fn replace_loops(nodes: &mut Vec<Node>, edit: &mut impl FnMut(Loop) -> Vec<Node>) {
    for mut node in std::mem::take(nodes) {
        if let Node::Loop(each) = node {
            nodes.extend(edit(each));
        } else {
            for arm in node.bodies_mut() {
                replace_loops(arm, edit);
            }
            nodes.push(node);
        }
    }
}

/// The scalars that `nodes` assign.
pub fn assigned(nodes: &[Node]) -> Vec<Scalar> {
    let mut found: Vec<_> = steps(nodes).iter().filter_map(|step| step.result).collect();
    found.sort_unstable_by_key(|scalar| scalar.0);
    found.dedup();
    found
}

/// Whether `nodes` read or assign `scalar`.
pub fn mentions(nodes: &[Node], scalar: Scalar) -> bool {
    let mut found = false;
    visit(nodes, &mut |node| {
        found |= node.operands().contains(&Operand::Scalar(scalar))
            || matches!(node, Node::Step(step) if step.result == Some(scalar));
    });
    found
}

/// The scalars that one of `parts` assigns and another mentions.
pub fn shared_scalars(parts: &[&[Node]]) -> Vec<Scalar> {
    let mut shared = Vec::new();
    for scalar in parts.iter().flat_map(|part| assigned(part)) {
        if !shared.contains(&scalar) && parts.iter().filter(|it| mentions(it, scalar)).count() > 1 {
            shared.push(scalar);
        }
    }
    shared
}

/// A copy of `nodes` with `value` in the place of `var`.
pub fn substituted(nodes: &[Node], var: Var, value: &Sum) -> Vec<Node> {
    let mut nodes = nodes.to_vec();
    let replace = |sum: &mut Sum| {
        if sum.has(var) {
            *sum = sum.substitute(var, value);
        }
    };
    visit_mut(&mut nodes, &mut |node| {
        for operand in node.operands_mut() {
            if let Operand::Index(sum, _) = operand {
                replace(sum);
            }
        }
        match node {
            Node::Step(Step {
                element: Some(element),
                ..
            }) => {
                replace(&mut element.offset);
                element.subscripts.iter_mut().for_each(replace);
                element.time.iter_mut().for_each(replace);
            }
            Node::Loop(Loop { range, .. }) => {
                range.lower.iter_mut().for_each(replace);
                range.upper.iter_mut().for_each(replace);
            }
            _ => {}
        }
    });
    nodes
}

/// A load or a store, with the loops around it.
pub struct Reference<'a> {
    pub step: &'a Step,
    pub element: &'a Element,
    /// Outermost first.
    pub loops: Vec<&'a Loop>,
}

impl Reference<'_> {
    pub fn ranges(&self) -> Vec<Range> {
        self.loops.iter().map(|each| each.range.clone()).collect()
    }
}

/// The accesses within a loop, each with that loop as its outermost.
pub fn references_of(each: &Loop) -> Vec<Reference<'_>> {
    let mut found = references(&each.body);
    for reference in &mut found {
        reference.loops.insert(0, each);
    }
    found
}

/// The accesses to arrays among `nodes`, in the order of the text.
pub fn references(nodes: &[Node]) -> Vec<Reference<'_>> {
    fn gather<'a>(nodes: &'a [Node], loops: &mut Vec<&'a Loop>, found: &mut Vec<Reference<'a>>) {
        for node in nodes {
            if let Node::Step(step) = node
                && let Some(element) = &step.element
            {
                found.push(Reference {
                    step,
                    element,
                    loops: loops.clone(),
                });
            }
            let depth = loops.len();
            loops.extend(node.as_loop());
            for body in node.bodies() {
                gather(body, loops, found);
            }
            loops.truncate(depth);
        }
    }
    let mut found = Vec::new();
    gather(nodes, &mut Vec::new(), &mut found);
    found
}
