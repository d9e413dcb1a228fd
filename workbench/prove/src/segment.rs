//! Runs one version symbolically, along all paths at once, until each has to wait for the other
//! version: at an event, at a return, or at the cut point of a loop.

use std::collections::BTreeMap;

use callpipe_core::Origin;
use callpipe_interpret::isolated::{Provenance, Role, Side, Tag};
use callpipe_ir::{Attribute, Block, Exit, Inst, Op, Terminator};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use crate::encoder::Region;
use crate::shape::{Point, Shape};
use crate::state::{Frame, State, Version};
use crate::term::Term;
use crate::value::{Symbolic, cannot_divide};

/// A segment that would build more terms than this is given up.
const MAX_BUILT: u64 = 1_000_000;

/// The same for the blocks that it visits.
const MAX_VISITS: usize = 20_000;

/// For each loop around a block, outermost first, how often it has gone round.
pub type Laps = SmallVec<[u32; 4]>;

/// Where a path waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stop {
    /// With an instruction, just past that event; or else at a cut point.
    At(Point),
    Return,
    Trap,
}

pub struct End {
    pub stop: Stop,
    pub laps: Laps,
    /// Whether control gets here from the start of the segment.
    pub guard: Term,
    pub state: State,
}

/// Something that the version after the change may do only if the one before did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Risk {
    /// Behaviour is undefined if this holds.
    Condition(Term),
    Access {
        address: Term,
        size: Term,
        writes: bool,
        provenance: Option<Provenance>,
        tag: Tag,
    },
    /// A call that leaves no trace, but that may not return. The term stands for its operands.
    Query(Term),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Hazard {
    pub guard: Term,
    pub risk: Risk,
}

pub struct Segment {
    pub ends: Vec<End>,
    pub hazards: Vec<Hazard>,
    /// Whether control goes round a loop more often than was followed.
    pub overrun: Term,
}

/// How far to run.
#[derive(Clone, Copy)]
pub struct Limits<'a> {
    pub cuts: &'a FxHashSet<Block>,
    /// A loop whose head is a cut point stops there only once it has gone round this often.
    pub stride: u32,
    pub max_laps: u32,
    /// Whether paths that stop at one point in different laps are kept apart.
    pub counts_laps: bool,
}

/// An operand of an instruction or terminator, named in a way that most passes keep.
pub type Site = (Origin, Option<Op>, usize);

/// Is shown the bits of each operand that is more than computed with, and the guard there. It gives
/// them back, or another term that is equal under that guard.
pub type Watcher<'a> = &'a mut dyn FnMut(Site, Term, Term) -> Term;

/// A key that sorts the blocks of all laps in an order in which they can run.
pub fn rank(shape: &Shape, block: Block, laps: &Laps) -> SmallVec<[u32; 8]> {
    let loops = shape.around[block]
        .iter()
        .map(|&index| shape.position[shape.loops[index].header]);
    loops
        .zip(laps.iter().chain([&0].into_iter().cycle()))
        .flat_map(|(position, &lap)| [position, lap])
        .chain([shape.position[block]])
        .collect()
}

/// The ways to one place, each with its guard.
type Paths = Vec<(Term, State)>;

struct Runner<'a, 'w> {
    version: Version<'a>,
    limits: Limits<'a>,
    watcher: Watcher<'w>,
    waiting: BTreeMap<SmallVec<[u32; 8]>, (Block, Laps, Paths)>,
    stopped: BTreeMap<(Stop, Laps), Paths>,
    visited: Vec<Block>,
    hazards: indexmap::IndexSet<Hazard, rustc_hash::FxBuildHasher>,
    overruns: Vec<Term>,
}

/// The segment from `start`, and the blocks that it visits, unless it is too large.
pub fn run(
    version: Version,
    limits: Limits,
    start: Point,
    laps: &Laps,
    state: State,
    watcher: Watcher,
) -> Option<(Segment, Vec<Block>)> {
    let terms = version.encoder.terms;
    let limit = terms.built() + MAX_BUILT;
    let mut runner = Runner {
        version,
        limits,
        watcher,
        waiting: BTreeMap::new(),
        stopped: BTreeMap::new(),
        visited: Vec::new(),
        hazards: Default::default(),
        overruns: Vec::new(),
    };
    let mut laps = laps.clone();
    laps.resize(version.shape.around[start.block].len(), 0);
    runner.block(start, &laps, Term::TRUE, state);
    while let Some((_, (block, laps, paths))) = runner.waiting.pop_first() {
        if terms.built() > limit || runner.visited.len() > MAX_VISITS {
            return None;
        }
        let (guard, state) = runner.merge(paths);
        runner.block(Point { block, after: None }, &laps, guard, state);
    }
    let ends = std::mem::take(&mut runner.stopped)
        .into_iter()
        .map(|((stop, laps), paths)| {
            let (guard, state) = runner.merge(paths);
            End {
                stop,
                laps,
                guard,
                state,
            }
        });
    let ends = ends.collect();
    Some((
        Segment {
            ends,
            hazards: runner.hazards.into_iter().collect(),
            overrun: terms.any_of(runner.overruns),
        },
        runner.visited,
    ))
}

impl Runner<'_, '_> {
    /// Joins paths, the latest first, since those parted last.
    fn merge(&self, mut paths: Paths) -> (Term, State) {
        let (encoder, terms) = (self.version.encoder, self.version.encoder.terms);
        let (mut guard, mut state) = paths.pop().expect("a path leads here");
        for (other_guard, other) in paths.into_iter().rev() {
            let [common, own, others] = terms.factor(guard, other_guard);
            let is_shorter = terms.conjuncts(own).len() < terms.conjuncts(others).len();
            state.merge(
                encoder,
                if is_shorter { terms.not(own) } else { others },
                &other,
            );
            guard = terms.and(common, terms.or(own, others));
        }
        (guard, state)
    }

    fn stop(&mut self, stop: Stop, laps: &Laps, guard: Term, state: State) {
        let is_counted = self.limits.counts_laps && matches!(stop, Stop::At(_));
        let laps = if is_counted {
            laps.clone()
        } else {
            Laps::new()
        };
        self.stopped
            .entry((stop, laps))
            .or_default()
            .push((guard, state));
    }

    fn is_undefined_if(&mut self, guard: Term, condition: Term) {
        let terms = self.version.encoder.terms;
        for denial in terms.conjuncts(terms.not(condition)) {
            self.hazards.insert(Hazard {
                guard,
                risk: Risk::Condition(terms.not(denial)),
            });
        }
    }

    fn block(&mut self, start: Point, laps: &Laps, guard: Term, state: State) {
        let Version { shape, encoder, .. } = self.version;
        let (function, header) = (shape.function, encoder.pair.header);
        self.visited.push(start.block);
        if start
            .after
            .is_some_and(|call| function.calls(call, header, Attribute::NoReturn))
        {
            return self.is_undefined_if(guard, Term::TRUE);
        }
        let mut frame = Frame::new(self.version, state);
        let mut cursor = start
            .after
            .map_or(function.first(start.block), |inst| function.next(inst));
        while let Some(inst) = cursor {
            cursor = function.next(inst);
            let instruction = &function[inst];
            if instruction
                .result
                .is_some_and(|result| shape.formula(result).is_some())
            {
                continue;
            }
            let (role, mut args) = (Role::of(function, inst, header), frame.operands(inst));
            if role != Role::Arithmetic || instruction.op.effect() != callpipe_ir::Effect::Pure {
                for (position, arg) in args.iter_mut().enumerate() {
                    arg.bits = (self.watcher)(
                        (instruction.origin, Some(instruction.op), position),
                        guard,
                        arg.bits,
                    );
                }
            }
            let result = match role {
                Role::Marker => None,
                Role::Arithmetic => Some(self.arithmetic(&frame, inst, guard, &args)),
                Role::Memory => self.access(&mut frame, inst, guard, &args),
                Role::Query { reads_memory } => {
                    Some(self.query(&frame, inst, guard, &args, reads_memory))
                }
                Role::Volatile | Role::Event => {
                    if role == Role::Volatile {
                        self.access(&mut frame, inst, guard, &args);
                    } else {
                        encoder.hand_over(&encoder.pair.footprint(self.version.side, inst), &args);
                    }
                    if instruction.op == Op::Call || instruction.access().is_some() {
                        self.is_undefined_if(guard, args[0].is_unusable(encoder.terms));
                    }
                    let point = Point {
                        after: Some(inst),
                        ..start
                    };
                    let state = State {
                        operands: args.into_vec(),
                        ..frame.state_at(point, &[])
                    };
                    return self.stop(Stop::At(point), laps, guard, state);
                }
            };
            if let Some((value, result)) = instruction.result.zip(result) {
                frame.set(value, result);
            }
        }
        self.terminator(frame, start.block, laps, guard);
    }

    fn arithmetic(
        &mut self,
        frame: &Frame,
        inst: Inst,
        guard: Term,
        args: &[Symbolic],
    ) -> Symbolic {
        let (function, terms) = (self.version.shape.function, self.version.encoder.terms);
        let instruction = &function[inst];
        match instruction.op {
            Op::Freeze => {
                // Each `freeze` of the source chooses for itself, and so does each copy of one.
                let mut twins = function.all_insts().filter(|&other| {
                    function[other].op == Op::Freeze && function[other].origin == instruction.origin
                });
                let serial = twins
                    .position(|other| other == inst)
                    .expect("it is one of them") as u32;
                let value = args[0];
                let choice = match terms.as_constant(value.undefined) {
                    Some(1..) if self.version.side == Side::Before => value.bits,
                    _ => terms.uninterpreted(
                        Op::ALL.len() as u32 + serial,
                        terms.width(value.bits),
                        &[value.bits],
                    ),
                };
                let bits = terms.or(
                    terms.and(value.bits, terms.not(value.undefined)),
                    terms.and(choice, value.undefined),
                );
                return Symbolic {
                    provenance: value.provenance,
                    ..Symbolic::defined(terms, terms.ite(value.poison, choice, bits))
                };
            }
            op @ (Op::SDiv | Op::UDiv | Op::SRem | Op::URem) => {
                self.is_undefined_if(guard, cannot_divide(terms, op, args[0], args[1]))
            }
            _ => {}
        }
        frame.arithmetic(instruction, args)
    }

    fn query(
        &mut self,
        frame: &Frame,
        inst: Inst,
        guard: Term,
        args: &[Symbolic],
        reads_memory: bool,
    ) -> Symbolic {
        let (function, encoder, terms) = (
            self.version.shape.function,
            self.version.encoder,
            self.version.encoder.terms,
        );
        let instruction = &function[inst];
        let footprint = encoder.pair.footprint(self.version.side, inst);
        encoder.hand_over(&footprint, args);
        let areas = encoder.areas(if reads_memory { &footprint.reads } else { &[] }, args);
        let memory = areas
            .iter()
            .map(|(&region, tags)| terms.as_seen_by(frame.state.memory(region), tags.as_deref()));
        let operands: Vec<_> = args.iter().map(|arg| arg.bits).chain(memory).collect();
        let width = instruction
            .result
            .map_or(1, |result| function.type_of(result).bits());
        let bits = terms.uninterpreted(instruction.op as u32, width, &operands);
        if instruction.op == Op::Call && !function.calls(inst, encoder.pair.header, Attribute::Math)
        {
            self.hazards.insert(Hazard {
                guard,
                risk: Risk::Query(bits),
            });
        }
        Symbolic {
            poison: terms.any_of(args.iter().map(|arg| arg.is_unusable(terms))),
            ..Symbolic::defined(terms, bits)
        }
    }

    fn touch(&mut self, guard: Term, pointer: Symbolic, size: Term, writes: bool, tag: Tag) {
        let terms = self.version.encoder.terms;
        let guard = terms.and(guard, terms.is_nonzero(size));
        self.is_undefined_if(guard, pointer.is_unusable(terms));
        let risk = Risk::Access {
            address: pointer.bits,
            size,
            writes,
            provenance: pointer.provenance,
            tag,
        };
        self.hazards.insert(Hazard { guard, risk });
    }

    fn access(
        &mut self,
        frame: &mut Frame,
        inst: Inst,
        guard: Term,
        args: &[Symbolic],
    ) -> Option<Symbolic> {
        let (encoder, terms) = (self.version.encoder, self.version.encoder.terms);
        let instruction = &self.version.shape.function[inst];
        let (region, tag) = args.first().map_or((Region::Shared, Tag::ANY), |&pointer| {
            encoder.place(pointer.provenance, instruction.access())
        });
        let memory = frame.state.memory(region);
        if let Some(access) = instruction.access() {
            let size = terms.number(args[0].bits, access.ty.bytes().into());
            self.touch(guard, args[0], size, instruction.op == Op::Store, tag);
        } else if let [to, _, size] = *args {
            self.is_undefined_if(guard, size.is_unusable(terms));
            self.touch(guard, to, size.bits, true, tag);
        }
        if matches!(instruction.op, Op::Store | Op::MemSet) {
            let writes = args
                .get(2)
                .map_or(Term::TRUE, |size| terms.is_nonzero(size.bits));
            self.is_undefined_if(terms.and(guard, writes), args[1].poison);
        }
        let written = match (instruction.op, instruction.access()) {
            (Op::Load, _) => return Some(frame.load(instruction, args[0])),
            (Op::Store, Some(access)) => {
                encoder.escape(args[1]);
                terms.store(
                    memory,
                    args[0].bits,
                    args[1].extract(terms, 0, 8 * access.ty.bytes()),
                    tag,
                )
            }
            (Op::MemSet, _) => terms.fill(
                memory,
                args[0].bits,
                args[2].bits,
                args[1].extract(terms, 0, 8),
                tag,
            ),
            (Op::MemCopy, _) => {
                let (source, source_tag) = encoder.place(args[1].provenance, None);
                self.touch(guard, args[1], args[2].bits, false, source_tag);
                let from = encoder.table(args[1]).unwrap_or(frame.state.memory(source));
                terms.copy(
                    (memory, args[0].bits, tag),
                    (from, args[1].bits, source_tag),
                    args[2].bits,
                )
            }
            (Op::Expire, _) => match args[0].provenance {
                Some(Provenance::Slot(index)) if region == Region::Shared => {
                    let (start, object) = (
                        encoder.addresses[index as usize],
                        &encoder.pair.objects[index as usize],
                    );
                    terms.fill(
                        memory,
                        start,
                        terms.number(start, object.sure_size().into()),
                        Symbolic::undefined(terms, 8),
                        tag,
                    )
                }
                _ if region == Region::Shared => memory,
                _ => Term::UNSET,
            },
            _ => terms.scope(memory),
        };
        frame.state.memories.insert(region, written);
        None
    }

    fn terminator(&mut self, mut frame: Frame, block: Block, laps: &Laps, guard: Term) {
        let Version { shape, encoder, .. } = self.version;
        let (terms, terminator) = (encoder.terms, shape.function.terminator(block));
        let operand = terminator.operand.map(|operand| frame.get(operand));
        match terminator.exit {
            Exit::Unreachable => return self.is_undefined_if(guard, Term::TRUE),
            Exit::Trap => return self.stop(Stop::Trap, laps, guard, State::default()),
            Exit::Return => {
                let nothing = || {
                    shape
                        .function
                        .signature()
                        .result
                        .map(|ty| Symbolic::undefined(terms, ty.bits()))
                };
                let mut operands = Vec::from_iter(operand.or_else(nothing));
                for result in &mut operands {
                    result.bits = (self.watcher)((terminator.origin, None, 1), guard, result.bits);
                    result.provenance = None;
                }
                let memories = [(Region::Shared, frame.state.memory(Region::Shared))].into();
                return self.stop(
                    Stop::Return,
                    laps,
                    guard,
                    State {
                        values: Vec::new(),
                        memories,
                        operands,
                    },
                );
            }
            _ => {}
        }
        let conditions = self.edge_conditions(terminator, operand, guard);
        for (edge, condition) in terminator.edges.iter().zip(conditions) {
            let guard = terms.and(guard, condition);
            if guard == Term::FALSE {
                continue;
            }
            let parameters = shape.function.parameters(edge.block).iter();
            let assigned: Vec<_> = parameters
                .zip(&edge.args)
                .map(|(&parameter, &arg)| (parameter, frame.get(arg)))
                .collect();
            let point = Point {
                block: edge.block,
                after: None,
            };
            let state = frame.state_at(point, &assigned);
            let next_laps: Laps = (shape.around[edge.block].iter().enumerate())
                .map(
                    |(depth, &each)| match shape.around[block].get(depth) == Some(&each) {
                        true => laps[depth] + u32::from(shape.loops[each].header == edge.block),
                        false => 0,
                    },
                )
                .collect();
            if self.limits.cuts.contains(&edge.block)
                && !next_laps
                    .last()
                    .is_some_and(|lap| (1..self.limits.stride).contains(lap))
            {
                self.stop(Stop::At(point), &next_laps, guard, state);
            } else if next_laps.iter().any(|&lap| lap > self.limits.max_laps) {
                self.overruns.push(guard);
            } else {
                let waiting = self.waiting.entry(rank(shape, edge.block, &next_laps));
                waiting
                    .or_insert((edge.block, next_laps, Vec::new()))
                    .2
                    .push((guard, state));
            }
        }
    }

    /// For each edge, whether it is the one that is taken.
    fn edge_conditions(
        &mut self,
        terminator: &Terminator,
        operand: Option<Symbolic>,
        guard: Term,
    ) -> Vec<Term> {
        let (encoder, terms) = (self.version.encoder, self.version.encoder.terms);
        let Some(operand) = operand else {
            return vec![Term::TRUE];
        };
        self.is_undefined_if(guard, operand.is_unusable(terms));
        let tested = if terminator.condition().is_some() {
            terms.is_nonzero(operand.bits)
        } else {
            operand.bits
        };
        let tested = (self.watcher)((terminator.origin, None, 0), guard, tested);
        match &terminator.exit {
            Exit::Switch(cases) => {
                let mut tests = vec![Vec::new(); terminator.edges.len()];
                for case in cases {
                    let (low, span) = (
                        i128::from(case.low),
                        i128::from(case.high) - i128::from(case.low),
                    );
                    let is_beyond = terms.less(
                        false,
                        terms.number(tested, span),
                        terms.offset(tested, -low),
                    );
                    tests[case.edge].push(terms.not(is_beyond));
                }
                let mut conditions: Vec<_> =
                    tests.into_iter().map(|tests| terms.any_of(tests)).collect();
                conditions[0] = terms.not(terms.any_of(conditions[1..].iter().copied()));
                conditions
            }
            Exit::IndirectJump(labels) => {
                let is_at = |&label| {
                    terms.equal(
                        tested,
                        encoder.addresses[encoder.pair.symbol(label) as usize],
                    )
                };
                let conditions: Vec<_> = labels.iter().map(is_at).collect();
                self.is_undefined_if(guard, terms.not(terms.any_of(conditions.iter().copied())));
                conditions
            }
            _ => vec![tested, terms.not(tested)],
        }
    }
}
