//! Reductions: a sum, product, minimum or the like, to which each iteration contributes.
//!
//! Each lane keeps a partial result, and those are joined after the loop. That changes the order of
//! the operations, which floating point does not allow. There the lanes are added up in order, in
//! each iteration, unless the pass may reassociate.

use callpipe_ir::{Lane, LaneOp, Op, Type};
use cranelift_entity::SecondaryMap;
use smallvec::smallvec;

use crate::graph::{Graph, Id, Kind, Port, identity};

pub struct Reduction {
    pub op: LaneOp,
    /// The same on the lanes of the partial results, which may be narrower than the result.
    pub lane_op: LaneOp,
    pub lane: Lane,
    /// Whether those extend with their sign.
    pub is_signed: bool,
    pub is_in_order: bool,
    /// For a `char` or a `short`, the bits that the result keeps, and whether they are signed.
    pub kept: Option<(u32, bool)>,
    /// For a flag, the invariant that it becomes if any lane is set.
    pub chosen: Option<Id>,
}

/// The operation of a reduction that has a step of `op`.
fn family(op: LaneOp) -> Option<LaneOp> {
    match op {
        LaneOp::Sub => Some(LaneOp::Add),
        LaneOp::FSub | LaneOp::FMulAdd => Some(LaneOp::FAdd),
        _ => op.reduces().then_some(op),
    }
}

/// What has been joined to the start so far.
#[derive(Clone, Copy, Default)]
enum Joined {
    /// The node does not depend on the start.
    #[default]
    Unrelated,
    Nothing,
    Term(Id),
    /// The node depends on the start in another way.
    Tangled,
}

impl Reduction {
    /// Adds a port of this `index`, whose operand is what an iteration joins to `start` to make `next`.
    pub fn add(
        graph: &mut Graph,
        start: Id,
        mut next: Id,
        index: usize,
        reassociates: bool,
    ) -> Result<Self, &'static str> {
        const TANGLED: &str = "depends on the iteration before, and is no reduction";
        let (ty, mut kept) = (graph[start].ty, None);
        let whole = (!ty.is_vector())
            .then(|| Lane::of(ty))
            .flatten()
            .ok_or("has a type that no vector holds")?;
        if let Some(flag) = Self::add_flag(graph, start, next, index) {
            return Ok(flag);
        } else if let Kind::Low(bits @ ..32) = graph[next].kind {
            (kept, next) = (Some((bits, graph[next].bounds.0 < 0)), graph[next].args[0]);
        }
        let mut chain = Chain {
            graph,
            ty,
            op: None,
            is_regrouped: false,
            joined: SecondaryMap::new(),
        };
        chain.joined[start] = Joined::Nothing;
        for id in chain
            .graph
            .nodes
            .keys()
            .filter(|&id| start < id && id <= next)
        {
            chain.joined[id] = chain.follow(id).unwrap_or(Joined::Tangled);
        }
        let (Joined::Term(term), Some(op)) = (chain.joined[next], chain.op) else {
            return Err(TANGLED);
        };
        let is_in_order = ty.is_float() && !reassociates;
        if is_in_order && (chain.is_regrouped || op == LaneOp::FMul) {
            return Err("would be rounded in another order; `-ffast-math` allows that");
        }
        let bounds = graph[term].bounds;
        let (lane_op, lane) = match (op, kept) {
            (LaneOp::SMin | LaneOp::SMax | LaneOp::UMin | LaneOp::UMax, Some(_)) => {
                return Err(TANGLED);
            }
            (LaneOp::SMin | LaneOp::SMax | LaneOp::UMin | LaneOp::UMax, None) => {
                let (op, bits) = Graph::ordering(op, bounds, ty);
                (op, Lane::int(bits))
            }
            (_, Some((bits, _))) => (op, Lane::int(bits)),
            _ => (op, whole),
        };
        add_port(graph, index, term, lane);
        Ok(Self {
            op,
            lane_op,
            lane,
            is_signed: bounds.0 < 0,
            is_in_order,
            kept,
            chosen: None,
        })
    }

    /// `if (condition) flag = invariant;`
    fn add_flag(graph: &mut Graph, start: Id, next: Id, index: usize) -> Option<Self> {
        let (LaneOp::Select, &[mask, a, b]) = graph.operation(next)? else {
            return None;
        };
        let chosen = if a == start { b } else { a };
        if a != start && b != start
            || !matches!(graph[chosen].kind, Kind::Number(_) | Kind::Uniform(_))
        {
            return None;
        }
        let mask = if a == start { graph.not(mask) } else { mask };
        let lane = Lane::int(graph[mask].source_bits);
        add_port(graph, index, mask, lane);
        Some(Self {
            op: LaneOp::Or,
            lane_op: LaneOp::Or,
            lane,
            is_signed: false,
            is_in_order: false,
            kept: None,
            chosen: Some(chosen),
        })
    }
}

fn add_port(graph: &mut Graph, index: usize, term: Id, lane: Lane) {
    let port = Port {
        index,
        bits: Some(lane.bits()),
        operand_bits: smallvec![lane.bits()],
        is_root: true,
    };
    graph.add_unbounded(Kind::Port(port), &[term], graph[term].ty);
}

struct Chain<'a> {
    graph: &'a mut Graph,
    ty: Type,
    op: Option<LaneOp>,
    /// Whether the term differs from what the scalar code rounds.
    is_regrouped: bool,
    joined: SecondaryMap<Id, Joined>,
}

impl Chain<'_> {
    fn follow(&mut self, id: Id) -> Option<Joined> {
        let args = self.graph[id].args.clone();
        let is_related = |&arg: &Id| !matches!(self.joined[arg], Joined::Unrelated);
        let related: Vec<_> = (0..args.len())
            .filter(|&index| is_related(&args[index]))
            .collect();
        if related.is_empty() {
            return Some(Joined::Unrelated);
        }
        let (step, _) = self.graph.operation(id)?;
        if let (LaneOp::Select, [1, 2]) = (step, &related[..]) {
            let nothing = self
                .graph
                .number(self.ty, identity(self.op?, Lane::of(self.ty)?));
            let [a, b] = [args[1], args[2]].map(|arm| match self.joined[arm] {
                Joined::Nothing => Some(nothing),
                Joined::Term(term) => Some(term),
                _ => None,
            });
            return Some(Joined::Term(self.graph.select(args[0], a?, b?)));
        }
        let (op, &[position]) = (family(step)?, &related[..]) else {
            return None;
        };
        if *self.op.get_or_insert(op) != op {
            return None;
        }
        let term = match (step, position) {
            (LaneOp::Sub, 0) => {
                let zero = self.graph.number(self.ty, 0);
                self.graph.integer(Op::Sub, zero, args[1])
            }
            (LaneOp::FSub, 0) => self.graph.scalar(Op::FNeg, self.ty, &[args[1]]),
            (LaneOp::FMulAdd, 2) => {
                self.is_regrouped = true;
                self.graph.scalar(Op::FMul, self.ty, &args[..2])
            }
            _ if step == op => args[1 - position],
            _ => return None,
        };
        Some(Joined::Term(
            match (self.joined[args[position]], op.scalar()) {
                (Joined::Nothing, _) => term,
                (Joined::Term(earlier), Some(op)) => {
                    self.is_regrouped = true;
                    self.graph.scalar(op, self.ty, &[earlier, term])
                }
                (Joined::Term(earlier), None) => self.graph.extreme(op, earlier, term),
                _ => return None,
            },
        ))
    }
}
