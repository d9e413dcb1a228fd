//! If-conversion: turns the blocks of a loop into one graph, in which conditions are masks.

use callpipe_analysis::{Polynomial, ScalarEvolution};
use callpipe_ir::{Block, Function, Inst, Lane, LaneOp, Op, Type, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Refusal;
use super::reductions::Reduction;
use super::shape::Shape;
use super::streams::{Form, Stream};
use crate::graph::{Bounds, Graph, Id, Kind, Port, bounds_of, is_within, loaded_bounds};

/// What a parameter of the header does from one iteration to the next.
pub enum Carried {
    /// It gains this much.
    Induction(Polynomial),
    Reduction(Reduction),
    /// It is a value of the iteration before, which does not itself depend on it.
    Previous,
}

/// One iteration of a loop. The ports are its streams, and then the parameters of its header.
pub struct Body {
    pub graph: Graph,
    pub carried: Vec<Carried>,
    /// The values that reductions have on the way, which no other node may need.
    pub partial: Vec<Id>,
}

/// Whether a block is reached.
#[derive(Clone, Copy, PartialEq)]
enum Reached {
    Always,
    Never,
    If(Id),
}

struct Converter<'a> {
    function: &'a Function,
    shape: &'a Shape,
    streams: &'a [Stream],
    graph: Graph,
    nodes: FxHashMap<Value, Id>,
    carried: Vec<Option<Carried>>,
    /// For a store, the value and the mask of the earlier stores that it does as well.
    pending: FxHashMap<usize, (Id, Id)>,
}

impl Body {
    pub fn new(
        function: &Function,
        shape: &Shape,
        streams: &[Stream],
        reassociates: bool,
    ) -> Result<Self, Refusal> {
        let parameters = function.parameters(shape.header());
        let step_of = |&parameter: &Value| {
            let (_, step) = ScalarEvolution::new(function, shape.each)
                .of(parameter)?
                .as_recurrence(shape.each)?;
            Some(Carried::Induction(step))
        };
        let mut this = Converter {
            function,
            shape,
            streams,
            graph: Graph::default(),
            nodes: FxHashMap::default(),
            carried: parameters.iter().map(step_of).collect(),
            pending: FxHashMap::default(),
        };
        for index in (0..streams.len()).filter(|&index| streams[index].place < 0) {
            this.access(index);
        }
        for &block in &shape.blocks {
            if block != shape.header() {
                this.join(block);
            }
            function
                .insts(block)
                .for_each(|inst| this.instruction(inst));
        }
        let (mut carried, mut partial) = (Vec::new(), Vec::new());
        for (position, (&parameter, &next)) in
            parameters.iter().zip(shape.nexts(function)).enumerate()
        {
            let (start, next) = (this.node(parameter), this.value(next));
            carried.push(match this.carried[position].take() {
                Some(known) => known,
                None => {
                    partial.push(start);
                    let index = streams.len() + position;
                    let found = Reduction::add(&mut this.graph, start, next, index, reassociates);
                    Carried::Reduction(found.map_err(|why| match function.name_of(parameter) {
                        Some(name) => format!("`{name}` {why}"),
                        None => format!("a value {why}"),
                    })?)
                }
            });
        }
        Ok(Self {
            graph: this.graph,
            carried,
            partial,
        })
    }
}

impl Converter<'_> {
    /// The node of `value`, which may be a mask.
    fn node(&mut self, value: Value) -> Id {
        if let Some(&id) = self.nodes.get(&value) {
            return id;
        }
        let id = match self.function.parameter_position(self.shape.header(), value) {
            Some(position) => self.parameter(position, value),
            None => self.graph.uniform(self.function, value),
        };
        self.nodes.insert(value, id);
        id
    }

    fn value(&mut self, value: Value) -> Id {
        let id = self.node(value);
        self.graph.as_value(id)
    }

    /// A parameter gets its node at its first use. By then its next value may be known.
    fn parameter(&mut self, position: usize, parameter: Value) -> Id {
        let (function, ty) = (self.function, self.function.type_of(parameter));
        if ty.is_vector() || Lane::of(ty).is_none() {
            return self.graph.unsupported(Op::Copy, ty);
        }
        let (index, next) = (
            self.streams.len() + position,
            self.shape.nexts(function)[position],
        );
        let mut port = Port {
            index,
            bits: None,
            operand_bits: SmallVec::new(),
            is_root: false,
        };
        let is_ready = self.nodes.contains_key(&next)
            || function.is_invariant(self.shape.each, next)
            || (function.parameter_position(self.shape.header(), next))
                .is_some_and(|other| matches!(self.carried[other], Some(Carried::Induction(_))));
        let mut args = Vec::new();
        if self.carried[position].is_none() && is_ready {
            self.carried[position] = Some(Carried::Previous);
            args.push(self.value(next));
            port.operand_bits.push(ty.bits());
            (port.bits, port.is_root) = (Some(ty.bits()), true);
        }
        self.graph.add_unbounded(Kind::Port(port), &args, ty)
    }

    fn instruction(&mut self, inst: Inst) {
        let instruction = &self.function[inst];
        if let Some(index) = self.streams.iter().position(|stream| stream.inst == inst) {
            self.access(index);
        } else if let Some(&math) = self.shape.calls.get(&inst) {
            let args: SmallVec<[_; 2]> = (instruction.args[1..].iter())
                .map(|&arg| self.node(arg))
                .collect();
            let id = self.graph.math(math, &args);
            self.nodes.extend(instruction.result.map(|it| (it, id)));
        } else if let Some(result) = instruction.result {
            let args: SmallVec<[_; 3]> =
                instruction.args.iter().map(|&arg| self.node(arg)).collect();
            let id = self
                .graph
                .scalar(instruction.op, self.function.type_of(result), &args);
            self.nodes.insert(result, id);
        }
    }

    fn access(&mut self, index: usize) {
        let (stream, function) = (&self.streams[index], self.function);
        let (instruction, bits) = (&function[stream.inst], stream.lane.bits());
        let is_merged = matches!(stream.form, Form::Merged(_));
        let has_mask = stream.is_masked || is_merged || self.pending.contains_key(&index);
        let mut mask = has_mask.then(|| self.mask_of(function.block_of(stream.inst)));
        let mut operands = Vec::new();
        if let Form::Gather { index, .. } = stream.form {
            let index = self.value(index);
            let is_small = is_within(self.graph[index].bounds, bounds_of(32, true));
            operands.push((index, if is_small { 32 } else { 64 }));
        } else if stream.is_store {
            let mut value = self.value(instruction.args[1]);
            if let (Some((earlier, earlier_mask)), Some(own)) = (self.pending.remove(&index), mask)
            {
                value = self.graph.select(earlier_mask, earlier, value);
                mask = Some(self.graph.logic(LaneOp::Or, earlier_mask, own));
            }
            if let (Form::Merged(next), Some(mask)) = (stream.form, mask) {
                self.pending.insert(next, (value, mask));
                return;
            }
            operands.push((value, bits));
        }
        operands.extend(mask.filter(|_| stream.is_masked).map(|mask| (mask, bits)));
        let (ty, bounds) = (stream.lane.scalar(), loaded_bounds(stream.access.ty));
        let id = if let Form::Packed { field, fields } = stream.form {
            let whole = Lane::int(fields * bits);
            let all = loaded_bounds(whole.memory_type());
            let record = self.port(index, &[], whole.scalar(), all, whole.bits());
            self.graph.field(record, field * bits, bits, bounds.0 < 0)
        } else {
            self.port(index, &operands, ty, bounds, bits)
        };
        self.nodes
            .extend(instruction.result.map(|result| (result, id)));
    }

    fn port(
        &mut self,
        index: usize,
        operands: &[(Id, u32)],
        ty: Type,
        bounds: Bounds,
        bits: u32,
    ) -> Id {
        let (args, operand_bits): (Vec<_>, _) = operands.iter().copied().unzip();
        let port = Port {
            index,
            bits: Some(bits),
            operand_bits,
            is_root: true,
        };
        self.graph.add(Kind::Port(port), &args, ty, bounds)
    }

    /// Works back from `to`: `arrive` gives what an edge into it brings, and `choose` joins the two
    /// sides of a branch. Returns what `from` comes to. Each branch is met with its own condition, so
    /// that a minimum or a clamp can still be seen.
    fn decide<T: Copy>(
        &mut self,
        (from, to): (Block, Block),
        missed: T,
        mut arrive: impl FnMut(&mut Self, &[Value]) -> T,
        mut choose: impl FnMut(&mut Self, Block, Id, T, T) -> T,
    ) -> T {
        let (function, shape) = (self.function, self.shape);
        let between = shape
            .blocks
            .iter()
            .rev()
            .skip_while(|&&block| block != to)
            .skip(1);
        let mut outcomes = FxHashMap::<Block, T>::default();
        for &block in between {
            let terminator = function.terminator(block);
            let sides: SmallVec<[_; 2]> = (terminator.edges.iter())
                .map(|edge| match edge.block == to {
                    true => arrive(self, &edge.args),
                    false => outcomes.get(&edge.block).copied().unwrap_or(missed),
                })
                .collect();
            let outcome = match terminator.operand {
                Some(condition) => {
                    let condition = self.node(condition);
                    let mask = self.graph.truth(condition);
                    choose(self, block, mask, sides[0], sides[1])
                }
                None => sides[0],
            };
            if block == from {
                return outcome;
            }
            outcomes.insert(block, outcome);
        }
        missed
    }

    /// Gives the parameters of `block` their nodes.
    fn join(&mut self, block: Block) {
        let from = self
            .function
            .dominators()
            .parent(block)
            .expect("the header dominates it");
        for (position, &parameter) in self.function.parameters(block).iter().enumerate() {
            let chosen = self.decide(
                (from, block),
                None,
                |this, args| Some(this.node(args[position])),
                |this, _, mask, a, b| match (a, b) {
                    (Some(a), Some(b)) => Some(this.graph.select(mask, a, b)),
                    _ => a.or(b),
                },
            );
            self.nodes
                .insert(parameter, chosen.expect("an edge leads there"));
        }
    }

    /// The lanes in which `block` runs.
    fn mask_of(&mut self, block: Block) -> Id {
        use Reached::*;
        let choose = |this: &mut Self, from: Block, mask: Id, a, b| {
            let graph = &mut this.graph;
            // In the lanes that never come here, the condition may be poison.
            let mask = if this.shape.always_runs(from) {
                mask
            } else {
                graph.frozen(mask)
            };
            let (mask, a, b) = match (a, b) {
                _ if a == b => return a,
                (Never | Always, If(_)) | (Never, Always) => (graph.not(mask), b, a),
                _ => (mask, a, b),
            };
            If(match (a, b) {
                (If(a), If(b)) => {
                    let (other, first) = (graph.not(mask), graph.logic(LaneOp::And, mask, a));
                    let second = graph.logic(LaneOp::And, other, b);
                    graph.logic(LaneOp::Or, first, second)
                }
                (If(a), Never) => graph.logic(LaneOp::And, mask, a),
                (If(a), _) => {
                    let other = graph.not(mask);
                    graph.logic(LaneOp::Or, other, a)
                }
                _ => mask,
            })
        };
        match self.decide((self.shape.header(), block), Never, |_, _| Always, choose) {
            If(mask) => mask,
            _ => {
                let one = self.graph.number(Type::I32, 1);
                self.graph.truth(one)
            }
        }
    }
}
