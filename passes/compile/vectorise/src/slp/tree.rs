//! Follows a *bundle* of values, one for each lane, back through their operands.

use callpipe_analysis::{Aliases, Factor, Polynomial, User};
use callpipe_ir::{
    Access, AliasClass, Builder, Effect, Function, Inst, Instruction, Lane, LaneOp, Op, Type,
    Value, VectorType,
};
use cranelift_entity::EntityRef;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Scope;
use crate::addresses::{multiplied_out, split_number};
use crate::graph::{
    Bounds, Graph, Id, Kind, Port, bounds_of, identity, known_bounds, loaded_bounds,
};
use crate::price;
use crate::widen::{Widener, Widths};

/// How far operands are followed.
const DEPTH: u32 = 24;

/// The most bundles of one tree.
const MOST_BUNDLES: usize = 400;

/// What a tree is to replace.
#[derive(Clone, Copy)]
pub enum Root<'a> {
    /// These, in the order of their addresses.
    Stores(&'a [Inst]),
    /// The sum that `last` makes of `terms` and `others`.
    Sum {
        last: Inst,
        op: LaneOp,
        terms: &'a [Value],
        others: &'a [Value],
    },
}

/// What a port of the graph stands for.
enum Leaf {
    Root,
    /// Values that have nothing in common.
    Pack(Vec<Value>),
    /// Loads that fill a vector from the address of `lowest`, and each lane's place in that.
    Load {
        lowest: Inst,
        last: Inst,
        access: Access,
        picks: Vec<u16>,
    },
    /// Some lanes of a sum, and the others of a difference.
    Alternate(Vec<u16>),
}

pub(super) struct Tree<'a, 'b> {
    scope: &'a Scope<'a, 'b>,
    graph: Graph,
    leaves: Vec<Leaf>,
    bundles: FxHashMap<Vec<Value>, Id>,
}

/// The address of a load or store, as a number and the rest.
pub fn place_of(function: &mut Function, access: Inst) -> (i128, Polynomial) {
    let address = Factor::Base(function[access].args[0]);
    split_number(&multiplied_out(function, &address.into()))
}

/// An access that promises only what all of `insts` do.
fn common_access(function: &Function, insts: &[Inst]) -> Option<Access> {
    let mut accesses = insts
        .iter()
        .map(|&inst| function[inst].access().filter(|it| it.is_plain()));
    let first = accesses.next()??;
    accesses.try_fold(first, |common, other| {
        let other = other?;
        Some(Access {
            alias: if other.alias == common.alias {
                common.alias
            } else {
                AliasClass::ANY
            },
            is_unaligned: common.is_unaligned || other.is_unaligned,
            ..common
        })
    })
}

impl<'a, 'b> Tree<'a, 'b> {
    /// Puts vector code in the place of `root`, if that is right and pays.
    pub fn replace(function: &mut Function, scope: &'a Scope<'a, 'b>, root: Root) -> bool {
        let mut tree = Self {
            scope,
            graph: Graph::default(),
            leaves: Vec::new(),
            bundles: FxHashMap::default(),
        };
        let known = function.inst_bound();
        let Some(total) = tree.write(function, root) else {
            return false;
        };
        let added: Vec<_> = (known..function.inst_bound()).map(Inst::new).collect();
        let replaced = match root {
            Root::Stores(stores) => stores.to_vec(),
            Root::Sum { last, .. } => vec![last],
        };
        let dead = dead_without(function, &replaced);
        // An address is mostly a free part of its access.
        let work = dead.iter().filter(|&&inst| function[inst].op != Op::PtrAdd);
        let saved: u32 = work
            .map(|&inst| price::of_scalar(function, inst, scope.cx.costs))
            .sum();
        let price_of = |&inst: &Inst| match function[inst].op {
            Op::Add | Op::FAdd => Some(1),
            _ => price::of_vector(function, inst, scope.unit),
        };
        let spills = 2 * price::excess_registers(function, &added, &[], scope.unit);
        let price = added.iter().map(price_of).sum::<Option<u32>>();
        let pays = price.is_some_and(|price| {
            (price + spills + 1) * 100 < saved.saturating_mul(scope.cx.options.threshold)
        });
        if let (true, Root::Sum { last, .. }, Some(total)) = (pays, root, total) {
            function.replace_uses(function[last].result.expect("it is a sum"), total);
        }
        for inst in if pays { dead } else { added } {
            function.remove(inst);
        }
        pays
    }

    /// Adds the vector code, and gives the value of a sum.
    fn write(&mut self, function: &mut Function, root: Root) -> Option<Option<Value>> {
        let (values, lane, last) = match root {
            Root::Stores(stores) => {
                let values: Vec<_> = stores
                    .iter()
                    .map(|&store| function[store].args[1])
                    .collect();
                (
                    values,
                    Lane::of(function[stores[0]].access()?.ty)?,
                    self.sink(function, stores)?,
                )
            }
            Root::Sum { last, terms, .. } => {
                (terms.to_vec(), Lane::of(function.type_of(terms[0]))?, last)
            }
        };
        let top = self.bundle(function, &values, DEPTH);
        let is_only_packed =
            self.graph.nodes.len() == 1 && matches!(self.leaves[..], [Leaf::Pack(_)]);
        if is_only_packed && values.iter().any(|&it| function.as_number(it).is_none()) {
            return None;
        }
        let top = self.graph.as_value(top);
        self.add_leaf(
            Leaf::Root,
            &[top],
            lane.scalar(),
            bounds_of(lane.bits(), true),
            Some(lane.bits()),
        );
        let widths = Widths::new(&self.graph, self.scope.unit).ok()?;
        let shape = VectorType::fixed(lane, values.len() as u32);
        let mut widener = Widener {
            graph: &self.graph,
            widths: &widths,
            shape,
            hoist_to: None,
            vectors: FxHashMap::default(),
        };
        let mut total = None;
        widener.write(
            &mut function.before(last),
            |code, index, ty, args| match &self.leaves[index] {
                Leaf::Root => {
                    total = write_root(code, root, args[0]);
                    None
                }
                Leaf::Pack(values) => {
                    let resize = |&value: &Value| match ty.lane().is_float() {
                        true => value,
                        false => code.resize(value, ty.lane().scalar(), true),
                    };
                    let lanes: Vec<_> = values.iter().map(resize).collect();
                    Some(code.define(ty.into(), Instruction::new(Op::Pack, &lanes)))
                }
                Leaf::Load {
                    lowest,
                    last,
                    access,
                    picks,
                } => {
                    let (pointer, mut code) = (code.pointer_type(), code.after(*last));
                    let whole = ty.with_count(u32::from(*picks.iter().max()?) + 1);
                    let args = [
                        code[*lowest].args[0],
                        code.number(pointer, ty.lane().bytes()),
                    ];
                    let loaded = code.load_lanes(Op::VLoad, whole, *access, &args);
                    let is_in_order = picks.iter().copied().eq(0..ty.count() as u16);
                    Some(if is_in_order {
                        loaded
                    } else {
                        code.shuffle(loaded, loaded, picks.clone())
                    })
                }
                Leaf::Alternate(picks) => Some(code.shuffle(args[0], args[1], picks.clone())),
            },
        );
        Some(total)
    }

    fn add_leaf(
        &mut self,
        leaf: Leaf,
        args: &[Id],
        ty: Type,
        bounds: Bounds,
        bits: Option<u32>,
    ) -> Id {
        let operand_bits = args.iter().flat_map(|_| bits).collect();
        let port = Port {
            index: self.leaves.len(),
            bits,
            operand_bits,
            is_root: matches!(leaf, Leaf::Root),
        };
        self.leaves.push(leaf);
        self.graph.add(Kind::Port(port), args, ty, bounds)
    }

    /// The last of some loads or stores, if the others can all move down to it.
    fn sink(&self, function: &Function, accesses: &[Inst]) -> Option<Inst> {
        let last = *accesses
            .iter()
            .max_by_key(|inst| self.scope.positions.get(inst))?;
        let aliases = self
            .scope
            .aliases
            .get_or_init(|| Aliases::new(function, self.scope.cx.header));
        for &access in accesses.iter().filter(|&&access| access != last) {
            let location = aliases.location(function, access)?.for_reordering_writes();
            let is_in_the_way = |other: Inst| {
                aliases.may_write(function, other, &location)
                    || function[access].op == Op::Store
                        && (aliases.may_read(function, other, &location)
                            || aliases.may_stop(function, other))
            };
            let later = std::iter::successors(function.next(access), |&inst| function.next(inst));
            let first_obstacle = later.take(self.scope.cx.options.reach).find(|&other| {
                other == last
                    || function[other].effect() >= Effect::Reads
                        && !accesses.contains(&other)
                        && is_in_the_way(other)
            });
            if first_obstacle != Some(last) {
                return None;
            }
        }
        Some(last)
    }

    fn bundle(&mut self, function: &mut Function, values: &[Value], depth: u32) -> Id {
        if let Some(&id) = self.bundles.get(values) {
            return id;
        }
        let ty = function.type_of(values[0]);
        let id = if values.iter().all(|&value| value == values[0]) {
            self.graph.uniform(function, values[0])
        } else if let Some(id) = self.follow(function, values, depth) {
            id
        } else {
            let bounds = values.iter().map(|&value| match function.as_number(value) {
                Some(number) => (number, number),
                None => known_bounds(function, value),
            });
            let bounds = bounds
                .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
                .expect("it has lanes");
            self.add_leaf(
                Leaf::Pack(values.to_vec()),
                &[],
                ty,
                bounds,
                ty.is_float().then(|| ty.bits()),
            )
        };
        self.bundles.insert(values.to_vec(), id);
        id
    }

    /// The node of values that are all made in the same way.
    fn follow(&mut self, function: &mut Function, values: &[Value], depth: u32) -> Option<Id> {
        let is_here =
            |inst: &Inst| self.scope.positions.contains_key(inst) && !function[*inst].is_strict;
        let insts: Vec<_> = values
            .iter()
            .map(|&it| function.defining_inst(it).filter(is_here))
            .collect::<Option<_>>()?;
        let (first, ty) = (function[insts[0]].clone(), function.type_of(values[0]));
        let family = |op| match op {
            Op::Sub => Op::Add,
            Op::FSub => Op::FAdd,
            other => other,
        };
        let types = |inst: Inst| function[inst].args.iter().map(|&arg| function.type_of(arg));
        let is_alike = |&inst: &Inst| {
            family(function[inst].op) == family(first.op) && types(inst).eq(types(insts[0]))
        };
        let has_lanes = types(insts[0])
            .chain([ty])
            .all(|ty| !ty.is_vector() && Lane::of(ty).is_some());
        if depth == 0
            || self.bundles.len() > MOST_BUNDLES
            || !has_lanes
            || !insts.iter().all(is_alike)
        {
            return None;
        } else if first.op == Op::Load {
            return self.load(function, &insts);
        } else if LaneOp::of(first.op).is_none()
            && !matches!(
                first.op,
                Op::SExt8 | Op::SExt16 | Op::Bitcast | Op::ByteSwap
            )
        {
            return None;
        }
        let mut columns = vec![Vec::new(); first.args.len()];
        for &inst in &insts {
            let (op, mut args) = (function[inst].op, function[inst].args.clone());
            if op.swapped() == Some(op)
                && let (Some(&left), Some(&right)) = (columns[0].last(), columns[1].last())
            {
                let mut fit = |a, b| likeness(function, left, a) + likeness(function, right, b);
                if fit(args[1], args[0]) > fit(args[0], args[1]) {
                    args.swap(0, 1);
                }
            }
            columns
                .iter_mut()
                .zip(args)
                .for_each(|(column, arg)| column.push(arg));
        }
        let args: Vec<_> = columns
            .iter()
            .map(|column| self.bundle(function, column, depth - 1))
            .collect();
        let Some(other) = insts
            .iter()
            .map(|&inst| function[inst].op)
            .find(|&op| op != first.op)
        else {
            return Some(self.graph.scalar(first.op, ty, &args));
        };
        let both = [first.op, other].map(|op| self.graph.scalar(op, ty, &args));
        let from = |(lane, &inst): (u16, &Inst)| {
            lane + u16::from(function[inst].op == other) * insts.len() as u16
        };
        let leaf = Leaf::Alternate((0..).zip(&insts).map(from).collect());
        Some(self.add_leaf(leaf, &both, ty, bounds_of(ty.bits(), true), Some(ty.bits())))
    }

    /// Loads that leave no gap, in any order and perhaps with repeats.
    fn load(&mut self, function: &mut Function, loads: &[Inst]) -> Option<Id> {
        let access = common_access(function, loads)?;
        if loads
            .iter()
            .any(|&load| function[load].access().map(|it| it.ty) != Some(access.ty))
        {
            return None;
        }
        let places: Vec<_> = loads.iter().map(|&load| place_of(function, load)).collect();
        let (lowest, (start, base)) = places.iter().enumerate().min_by_key(|(_, place)| place.0)?;
        let bytes = i128::from(access.ty.bytes());
        let pick = |(offset, other): &(i128, Polynomial)| {
            (other == base && (offset - start) % bytes == 0)
                .then(|| u16::try_from((offset - start) / bytes).ok())?
        };
        let picks: Vec<_> = places.iter().map(pick).collect::<Option<_>>()?;
        let count = usize::from(*picks.iter().max()?) + 1;
        if !count.is_power_of_two() || FxHashSet::from_iter(&picks).len() != count {
            return None;
        }
        let leaf = Leaf::Load {
            lowest: loads[lowest],
            last: self.sink(function, loads)?,
            access,
            picks,
        };
        Some(self.add_leaf(
            leaf,
            &[],
            access.ty.value_type(),
            loaded_bounds(access.ty),
            Some(access.ty.bytes() * 8),
        ))
    }
}

/// How well `next` suits the lane after that of `previous`.
fn likeness(function: &mut Function, previous: Value, next: Value) -> u32 {
    match (
        function.defining_inst(previous),
        function.defining_inst(next),
    ) {
        _ if previous == next => 3,
        (Some(a), Some(b)) if function[a].op == function[b].op => {
            2 + 2 * u32::from(
                function[a].op == Op::Load && place_of(function, a).1 == place_of(function, b).1,
            )
        }
        _ => u32::from(function.is_constant(previous) && function.is_constant(next)),
    }
}

fn write_root(code: &mut Builder, root: Root, vector: Value) -> Option<Value> {
    let (lane, pointer) = (code.vector_type_of(vector).lane(), code.pointer_type());
    match root {
        Root::Stores(stores) => {
            let access = common_access(code, stores).expect("they are plain stores");
            let args = [
                code[stores[0]].args[0],
                code.number(pointer, lane.bytes()),
                vector,
            ];
            code.store_lanes(access, &args);
            None
        }
        Root::Sum { op, others, .. } => {
            let nothing = code.number(lane.scalar(), identity(op, lane));
            let (total, op) = (code.reduce(op, nothing, vector), op.scalar()?);
            Some(
                others
                    .iter()
                    .fold(total, |total, &other| code.binary(op, total, other)),
            )
        }
    }
}

/// `roots`, and the instructions that only they need.
fn dead_without(function: &Function, roots: &[Inst]) -> Vec<Inst> {
    let (mut dead, mut seen) = (roots.to_vec(), FxHashSet::from_iter(roots.iter().copied()));
    let mut next = 0;
    while let Some(&inst) = dead.get(next) {
        for &arg in &function[inst].args {
            let is_gone = |user: &User| matches!(user, User::Inst(user) if seen.contains(user));
            if let Some(made) = function.defining_inst(arg)
                && function[made].effect() < Effect::Writes
                && function.block_of(made) == function.block_of(inst)
                && function.users(arg).iter().all(is_gone)
                && seen.insert(made)
            {
                dead.push(made);
            }
        }
        next += 1;
    }
    dead
}
