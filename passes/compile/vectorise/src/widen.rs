//! Chooses the width of each node's lanes, and writes a graph out as vector IR.
//!
//! A node needs no more bits than its users look at, and no more than its range fills. A sum of two
//! bytes that is stored as a byte is thus made in 8 bits, though C says 32.

use callpipe_analysis::{VectorOperation, VectorUnit};
use callpipe_ir::{Block, Builder, Instruction, Lane, LaneOp, Op, Type, Value, VectorType};
use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::graph::{Graph, Id, Kind, Node, bits_for};

/// The width of each node's lanes, which is 0 for a node that nothing needs.
pub struct Widths(SecondaryMap<Id, u32>);

fn lane_of(ty: Type, bits: u32) -> Lane {
    match Lane::of(ty) {
        Some(lane) if lane.is_float() => lane,
        _ => Lane::int(bits),
    }
}

/// The width in which a node of width `bits` takes its operand `index`.
fn operand_bits(node: &Node, index: usize, bits: u32) -> u32 {
    match &node.kind {
        Kind::Port(port) => port.operand_bits[index],
        Kind::Convert(_, from) => *from,
        _ => bits,
    }
}

impl Widths {
    /// Fails with an operation that is needed and has no vector form.
    pub fn new(graph: &Graph, unit: &VectorUnit) -> Result<Self, Op> {
        let (mut demanded, mut widths) = (SecondaryMap::<Id, u32>::new(), SecondaryMap::new());
        for (id, node) in graph.nodes.iter().rev() {
            if demanded[id] == 0 && !matches!(&node.kind, Kind::Port(port) if port.is_root) {
                continue;
            }
            let (all, wanted) = (node.ty.bits(), demanded[id].min(node.ty.bits()));
            // Where one instruction handles any width, changing the width only adds instructions.
            let least = if unit.is_scalable {
                wanted
            } else {
                wanted.min(node.source_bits)
            };
            let supported = |mut bits: u32, operation: &dyn Fn(Lane) -> VectorOperation| {
                while bits < all && (unit.cost)(operation(Lane::int(bits))).is_none() {
                    bits *= 2;
                }
                bits
            };
            widths[id] = match node.kind {
                Kind::Unsupported(op) => return Err(op),
                Kind::Port(ref port) => port.bits.unwrap_or(wanted),
                Kind::Exact(_, bits) | Kind::Freeze(bits) => bits,
                Kind::Number(_)
                | Kind::Uniform(_)
                | Kind::Convert(..)
                | Kind::Bitcast
                | Kind::ByteSwap => all,
                Kind::Low(bits) => wanted.min(
                    graph[node.args[0]]
                        .source_bits
                        .max(bits.min(node.source_bits)),
                ),
                Kind::Wrapping(op) => supported(least, &|lane| VectorOperation::Each(op, lane)),
                Kind::Shift(op) => {
                    let (shifted, amount) = (&graph[node.args[0]], &graph[node.args[1]]);
                    let furthest = match amount.bounds {
                        (0.., high) if high < all.into() => high as u32,
                        _ => all - 1,
                    };
                    let needed = match op {
                        LaneOp::Shl => least,
                        _ => (bits_for(shifted.bounds, op == LaneOp::AShr).unwrap_or(all))
                            .min(wanted + furthest),
                    };
                    let bits = needed.max(furthest + 1).next_power_of_two().min(all);
                    supported(bits, &|lane| match amount.is_uniform {
                        true => VectorOperation::UniformShift(op, lane),
                        false => VectorOperation::Each(op, lane),
                    })
                }
            };
            for (index, &arg) in node.args.iter().enumerate() {
                demanded[arg] = demanded[arg].max(operand_bits(node, index, widths[id]));
            }
        }
        Ok(Self(widths))
    }

    pub fn is_needed(&self, id: Id) -> bool {
        self.0[id] > 0
    }

    /// The type of a node's lanes.
    pub fn lane(&self, graph: &Graph, id: Id) -> Lane {
        lane_of(graph[id].ty, self.0[id])
    }

    /// The narrowest and the widest lanes of the nodes that vary, in bytes.
    pub fn extremes(&self, graph: &Graph) -> (u32, u32) {
        let varying = graph
            .nodes
            .iter()
            .filter(|&(id, node)| self.is_needed(id) && !node.is_uniform);
        let widths = varying.flat_map(|(id, node)| {
            let operands =
                (0..node.args.len()).map(move |index| operand_bits(node, index, self.0[id]));
            operands.chain([self.0[id]])
        });
        widths.fold((8, 1), |(least, most), bits| {
            (least.min(bits / 8), most.max(bits / 8))
        })
    }
}

/// Writes out one graph with one number of lanes.
pub struct Widener<'a> {
    pub graph: &'a Graph,
    pub widths: &'a Widths,
    /// Any type with that number of lanes.
    pub shape: VectorType,
    /// The block at whose end the uniform nodes go, if they go elsewhere than the rest.
    pub hoist_to: Option<Block>,
    pub vectors: FxHashMap<(Id, u32), Value>,
}

impl Widener<'_> {
    /// `port` writes out the port of an index, given its type and its operands.
    pub fn write(
        &mut self,
        code: &mut Builder,
        mut port: impl FnMut(&mut Builder, usize, VectorType, &[Value]) -> Option<Value>,
    ) {
        for (id, node) in self
            .graph
            .nodes
            .iter()
            .filter(|&(id, _)| self.widths.is_needed(id))
        {
            let (bits, lane) = (self.widths.0[id], self.widths.lane(self.graph, id));
            let args: SmallVec<[_; 3]> = (node.args.iter().enumerate())
                .map(|(index, &arg)| self.vector(code, arg, operand_bits(node, index, bits)))
                .collect();
            let made = match node.kind {
                Kind::Number(_) | Kind::Uniform(_) | Kind::Unsupported(_) => None,
                Kind::Port(ref it) => port(code, it.index, self.shape.with_lane(lane), &args),
                Kind::Low(kept)
                    if kept < bits && node.bounds != self.graph[node.args[0]].bounds =>
                {
                    Some(self.place(code, node, |code| {
                        extend_in_place(code, args[0], kept, node.bounds.0 < 0)
                    }))
                }
                Kind::Low(_) => Some(args[0]),
                Kind::Freeze(_) => Some(self.place(code, node, |code| code.op(Op::Freeze, &args))),
                Kind::Bitcast => {
                    Some(self.place(code, node, |code| reinterpret(code, args[0], lane)))
                }
                Kind::ByteSwap => Some(self.place(code, node, |code| swap_bytes(code, args[0]))),
                Kind::Convert(op, _) => {
                    Some(self.place(code, node, |code| code.convert_lanes(op, lane, args[0])))
                }
                Kind::Wrapping(op) | Kind::Shift(op) | Kind::Exact(op, _) => {
                    Some(self.place(code, node, |code| code.each(op, &args)))
                }
            };
            self.vectors.extend(made.map(|made| ((id, bits), made)));
        }
    }

    fn place(
        &self,
        code: &mut Builder,
        node: &Node,
        add: impl FnOnce(&mut Builder) -> Value,
    ) -> Value {
        match self.hoist_to {
            Some(block) if node.is_uniform => add(&mut code.at_end(block)),
            _ => add(code),
        }
    }

    /// The vector of a node that has been written out, in lanes of `bits`.
    fn vector(&mut self, code: &mut Builder, id: Id, bits: u32) -> Value {
        if let Some(&vector) = self.vectors.get(&(id, bits)) {
            return vector;
        }
        let node = &self.graph[id];
        let ty = self.shape.with_lane(lane_of(node.ty, bits));
        let vector = self.place(code, node, |code| match node.kind {
            Kind::Number(number) => code.number(ty.into(), number),
            Kind::Uniform(value) if node.ty.is_float() => code.splat(ty, value),
            Kind::Uniform(value) => {
                let scalar = code.resize(value, ty.lane().scalar(), true);
                code.splat(ty, scalar)
            }
            _ => {
                let own = self.vectors[&(id, self.widths.0[id])];
                code.resize_lanes(own, ty.lane(), node.bounds.0 < 0)
            }
        });
        self.vectors.insert((id, bits), vector);
        vector
    }
}

fn reinterpret(code: &mut Builder, vector: Value, lane: Lane) -> Value {
    let from = code.vector_type_of(vector);
    let to = from.with_lane(lane).with_count(from.bytes() / lane.bytes());
    code.define(to.into(), Instruction::new(Op::Reinterpret, &[vector]))
}

fn swap_bytes(code: &mut Builder, vector: Value) -> Value {
    if code.vector_type_of(vector).is_scalable() {
        return swap_bytes_by_shifts(code, vector);
    }
    let (ty, bytes) = (
        code.vector_type_of(vector),
        reinterpret(code, vector, Lane::I8),
    );
    let picks = (0..ty.bytes()).map(|byte| (byte ^ (ty.lane().bytes() - 1)) as u16);
    let swapped = code.shuffle(bytes, bytes, picks.collect());
    reinterpret(code, swapped, ty.lane())
}

/// Exchanges the halves of each lane, then the halves of those, and so on down to bytes.
fn swap_bytes_by_shifts(code: &mut Builder, mut vector: Value) -> Value {
    let ty = code.vector_type_of(vector);
    let bits = ty.lane().bits();
    for half in [32, 16, 8].into_iter().filter(|&half| half < bits) {
        let low_halves = ((1 << bits) - 1) / ((1i128 << half) + 1);
        let [amount, mask] = [half.into(), low_halves].map(|it| code.number(ty.into(), it));
        let mut parts = [vector, code.each(LaneOp::LShr, &[vector, amount])];
        if 2 * half < bits {
            parts = parts.map(|part| code.each(LaneOp::And, &[part, mask]));
        }
        parts[0] = code.each(LaneOp::Shl, &[parts[0], amount]);
        vector = code.each(LaneOp::Or, &parts);
    }
    vector
}

/// Each lane as the extension of its low `bits`.
fn extend_in_place(code: &mut Builder, vector: Value, bits: u32, is_signed: bool) -> Value {
    let ty = code.type_of(vector);
    let mut step = |op, vector, number: i128| {
        let number = code.number(ty, number);
        code.each(op, &[vector, number])
    };
    if !is_signed {
        return step(LaneOp::And, vector, (1 << bits) - 1);
    }
    let unused = i128::from(ty.bits() - bits);
    let raised = step(LaneOp::Shl, vector, unused);
    step(LaneOp::AShr, raised, unused)
}
