//! Writes the instructions of one vector loop: what comes before it, its body, and what follows it.

use callpipe_analysis::Polynomial;
use callpipe_analysis::transform::{expand, lane_by_itself};
use callpipe_ir::{
    AliasClass, Block, Builder, Function, Instruction, Lane, LaneOp, MemoryType, Op, Type, Value,
    VectorType,
};
use rustc_hash::FxHashMap;

use super::Plan;
use super::body::Carried;
use super::streams::{Form, Stream};
use crate::graph::{Kind, identity};
use crate::interleave::{field_of, records_of};
use crate::widen::Widener;

/// A vector loop, in three blocks that have no place and no terminator yet.
pub struct Stage<'a> {
    plan: &'a Plan,
    pub before: Block,
    pub body: Block,
    pub after: Block,
    /// For each parameter of the body, what it starts as and what it is in the next iteration.
    pub starts: Vec<Value>,
    pub nexts: Vec<Value>,
    /// The parameters of the scalar loop. Inductions stay as they were when that was entered.
    pub state: Vec<Value>,
    /// How many iterations earlier stages have run.
    done: Value,
    lanes: Value,
    /// The mask of the lanes that have an iteration to run, unless all have.
    active: Option<Value>,
    /// The address that moves with each base and step.
    pointers: Vec<(&'a Polynomial, &'a Polynomial, Value)>,
    /// The vectors of a group of fields, by the group's place.
    records: FxHashMap<isize, Vec<Option<Value>>>,
}

impl<'a> Stage<'a> {
    /// With a `limit`, which is not zero, only that many lanes have any effect.
    pub fn write(
        function: &mut Function,
        plan: &'a Plan,
        shape: VectorType,
        (done, limit): (Value, Option<Value>),
        state: Vec<Value>,
    ) -> Self {
        let [before, body, after] = [(); 3].map(|()| function.reserve_block());
        let mut this = Self {
            plan,
            before,
            body,
            after,
            starts: Vec::new(),
            nexts: Vec::new(),
            state,
            done,
            lanes: function.at_end(before).lane_count(shape),
            active: None,
            pointers: Vec::new(),
            records: FxHashMap::default(),
        };
        let mut code = function.at_end(body);
        code.origin = plan.origin;
        this.active = limit.map(|limit| {
            // The longest vector has 32,768 lanes.
            let (ty, limit) = (
                shape.with_lane(Lane::I16),
                code.resize(limit, Type::I32, false),
            );
            let numbers = code.define(ty.into(), Instruction::new(Op::Iota, &[]));
            let limit = code.splat(ty, limit);
            code.each(LaneOp::ULt, &[numbers, limit])
        });
        let stepped = this.add_pointers(&mut code);
        let mut widener = Widener {
            graph: &plan.body.graph,
            widths: &plan.widths,
            shape,
            hoist_to: Some(before),
            vectors: FxHashMap::default(),
        };
        widener.write(&mut code, |code, index, ty, args| {
            match plan.streams.all.get(index) {
                Some(stream) => {
                    code.origin = code[stream.inst].origin;
                    this.access(code, stream, ty, args)
                }
                None => this.carry(code, index - plan.streams.all.len(), ty, args),
            }
        });
        code.origin = plan.origin;
        // The steps come last, so that a pointer and its next value can share a register.
        for (position, (op, step)) in stepped.into_iter().enumerate() {
            this.nexts[position] = code.binary(op, this.nexts[position], step);
        }
        this
    }

    /// Takes the instructions out again.
    pub fn discard(self, function: &mut Function) {
        for block in [self.before, self.body, self.after] {
            while let Some(inst) = function.first(block) {
                function.remove(inst);
            }
        }
    }

    /// Adds a parameter to the body, whose next value `next` makes.
    pub fn add_parameter(
        &mut self,
        code: &mut Builder,
        start: Value,
        next: impl FnOnce(&mut Builder, Value) -> Value,
    ) -> (Value, Value) {
        let ty = code.type_of(start);
        let parameter = code.add_parameter(self.body, ty);
        let next = next(code, parameter);
        self.starts.push(start);
        self.nexts.push(next);
        (parameter, next)
    }

    /// Steps a pointer for each array. If they are many, those with equal steps share an offset.
    fn add_pointers(&mut self, code: &mut Builder) -> Vec<(Op, Value)> {
        let ty = code.pointer_type();
        let mut arrays = Vec::new();
        for stream in self.plan.streams.all.iter().filter(|it| !it.is_gather()) {
            if !arrays.contains(&(&stream.base, &stream.step)) {
                arrays.push((&stream.base, &stream.step));
            }
        }
        let is_moving = |step: &Polynomial| step.as_number() != Some(0);
        let is_crowded =
            arrays.iter().filter(|it| is_moving(it.1)).count() > self.plan.most_pointers;
        let (mut stepped, mut offsets) = (Vec::new(), Vec::<(&Polynomial, Value)>::new());
        for (base, step) in arrays {
            let mut setup = code.at_end(self.before);
            let [start, one] = [base, step].map(|part| expand(&mut setup, part, ty, &[]));
            let [skipped, all] =
                [self.done, self.lanes].map(|count| setup.binary(Op::Mul, count, one));
            let address = if !is_moving(step) {
                start
            } else if is_crowded {
                let known = offsets.iter().find(|it| it.0 == step).map(|it| it.1);
                let offset = known.unwrap_or_else(|| {
                    stepped.push((Op::Add, all));
                    offsets.push((step, self.add_parameter(code, skipped, |_, same| same).0));
                    offsets[offsets.len() - 1].1
                });
                code.binary(Op::PtrAdd, start, offset)
            } else {
                let first = setup.binary(Op::PtrAdd, start, skipped);
                stepped.push((Op::PtrAdd, all));
                self.add_parameter(code, first, |_, same| same).0
            };
            self.pointers.push((base, step, address));
        }
        stepped
    }

    /// The address of a stream's first lane, and `bytes` more.
    fn address(&self, code: &mut Builder, stream: &Stream, bytes: i128) -> Value {
        let found = self
            .pointers
            .iter()
            .find(|it| (it.0, it.1) == (&stream.base, &stream.step));
        code.offset(
            found.expect("each array has a pointer").2,
            (stream.offset + bytes) as i64,
        )
    }

    /// The mask of the active lanes of a `ty`, unless all are.
    fn active_lanes(&self, code: &mut Builder, ty: VectorType) -> Option<Value> {
        (self.active).map(|mask| code.resize_lanes(mask, ty.mask().lane(), true))
    }

    /// `vector`, with what `other` makes in the lanes that are not active.
    fn where_active(
        &self,
        code: &mut Builder,
        vector: Value,
        other: impl FnOnce(&mut Builder, VectorType) -> Value,
    ) -> Value {
        let ty = code.vector_type_of(vector);
        self.active_lanes(code, ty).map_or(vector, |mask| {
            let other = other(code, ty);
            code.each(LaneOp::Select, &[mask, vector, other])
        })
    }

    fn access(
        &mut self,
        code: &mut Builder,
        stream: &Stream,
        ty: VectorType,
        args: &[Value],
    ) -> Option<Value> {
        let (pointer, length) = (code.pointer_type(), i128::from(ty.bytes()));
        let size = code.number(pointer, ty.lane().bytes());
        let mut access = stream.access;
        if let Form::Interleaved { .. } | Form::Packed { .. } = stream.form {
            // The other fields come along.
            access.alias = AliasClass::ANY;
            access.is_unaligned |= ty.lane() != stream.lane;
        }
        let transfer = |code: &mut Builder, address, stride, args: &[Value]| {
            let args = [&[address, stride], args].concat();
            if stream.is_store {
                code.store_lanes(access, &args);
                return None;
            }
            Some(code.load_lanes(Op::VLoad, ty, access, &args))
        };
        match stream.form {
            Form::Merged(_) => None,
            Form::Gather { base, .. } => {
                let indices = self.where_active(code, args[0], |code, ty| {
                    let first = code.extract(args[0], 0);
                    code.splat(ty, first)
                });
                Some(code.load_lanes(Op::Gather, ty, stream.access, &[base, indices]))
            }
            Form::Invariant => {
                let mut setup = code.at_end(self.before);
                let address = self.address(&mut setup, stream, 0);
                let scalar = setup.load(stream.access, address);
                Some(setup.splat(ty, scalar))
            }
            Form::Contiguous | Form::Strided => {
                let stride = expand(&mut code.at_end(self.before), &stream.step, pointer, &[]);
                let address = self.address(code, stream, 0);
                let mut args = args.to_vec();
                match args.get_mut(usize::from(stream.is_store)) {
                    Some(mask) => {
                        *mask = self.where_active(code, *mask, |code, ty| code.number(ty.into(), 0))
                    }
                    None => args.extend(self.active_lanes(code, ty)),
                }
                transfer(code, address, stride, &args)
            }
            Form::Reversed => {
                let reverse = |code: &mut Builder, it| {
                    code.shuffle(it, it, (0..ty.count() as u16).rev().collect())
                };
                let address = self.address(code, stream, stream.bytes() - length);
                let args: Vec<_> = args.iter().map(|&arg| reverse(code, arg)).collect();
                transfer(code, address, size, &args).map(|loaded| reverse(code, loaded))
            }
            Form::Packed { field, .. } => {
                if !self.records.contains_key(&stream.place) {
                    let address = self.address(code, stream, -i128::from(field) * stream.bytes());
                    let records = transfer(code, address, size, &[]);
                    self.records.insert(stream.place, vec![records]);
                }
                self.records[&stream.place][0]
            }
            Form::Interleaved { field, fields } => {
                let mut group = self
                    .records
                    .remove(&stream.place)
                    .unwrap_or(vec![None; fields as usize]);
                let part_at = |code: &mut Builder, part: usize| {
                    self.address(
                        code,
                        stream,
                        part as i128 * length - i128::from(field) * stream.bytes(),
                    )
                };
                if stream.is_store {
                    group[field as usize] = Some(args[0]);
                } else if group[0].is_none() {
                    for (part, loaded) in group.iter_mut().enumerate() {
                        let address = part_at(code, part);
                        *loaded = transfer(code, address, size, &[]);
                    }
                }
                let whole: Option<Vec<_>> = group.iter().copied().collect();
                if let (true, Some(whole)) = (stream.is_store, &whole) {
                    for (part, records) in records_of(code, whole).into_iter().enumerate() {
                        let address = part_at(code, part);
                        transfer(code, address, size, &[records]);
                    }
                }
                self.records.insert(stream.place, group);
                whole
                    .filter(|_| !stream.is_store)
                    .map(|parts| field_of(code, &parts, field))
            }
        }
    }

    /// Writes the port of the header's parameter at `position`.
    fn carry(
        &mut self,
        code: &mut Builder,
        position: usize,
        ty: VectorType,
        args: &[Value],
    ) -> Option<Value> {
        let (start, lane) = (self.state[position], ty.lane());
        let term = match &self.plan.body.carried[position] {
            Carried::Reduction(it) => vec![self.where_active(code, args[0], |code, ty| {
                code.number(ty.into(), identity(it.lane_op, lane))
            })],
            _ => args.to_vec(),
        };
        let (args, whole, mut setup) = (&term, code.type_of(start), code.at_end(self.before));
        match &self.plan.body.carried[position] {
            Carried::Induction(step) => {
                let step = expand(&mut setup, step, lane.scalar(), &[]);
                let [start, done, lanes] =
                    [start, self.done, self.lanes].map(|it| setup.resize(it, lane.scalar(), false));
                let [skipped, all] = [done, lanes].map(|count| setup.binary(Op::Mul, count, step));
                let first = setup.binary(Op::Add, start, skipped);
                let [first, step, all] = [first, step, all].map(|scalar| setup.splat(ty, scalar));
                let mut ramp = setup.define(ty.into(), Instruction::new(Op::Iota, &[]));
                if setup.as_number(step) != Some(1) {
                    ramp = setup.each(LaneOp::Mul, &[ramp, step]);
                }
                let first = setup.each(LaneOp::Add, &[first, ramp]);
                Some(
                    self.add_parameter(code, first, |code, it| code.each(LaneOp::Add, &[it, all]))
                        .0,
                )
            }
            Carried::Previous => {
                let first = setup.splat(ty, start);
                let (previous, _) = self.add_parameter(code, first, |_, _| args[0]);
                self.state[position] = code.at_end(self.after).extract(args[0], ty.count() - 1);
                let picks = (0..ty.count() as u16).map(|lane| lane + ty.count() as u16 - 1);
                Some(code.shuffle(previous, args[0], picks.collect()))
            }
            Carried::Reduction(it) if it.is_in_order => {
                self.state[position] = self
                    .add_parameter(code, start, |code, sum| code.reduce(it.op, sum, args[0]))
                    .1;
                None
            }
            Carried::Reduction(it) => {
                let [none, all_none] = [lane.scalar(), ty.into()]
                    .map(|ty| setup.number(ty, identity(it.lane_op, lane)));
                let (_, partial) = self.add_parameter(code, all_none, |code, sums| {
                    code.each(it.lane_op, &[sums, args[0]])
                });
                let mut after = code.at_end(self.after);
                let mut total = after.reduce(it.lane_op, none, partial);
                if let Some(chosen) = it.chosen {
                    let chosen = match self.plan.body.graph[chosen].kind {
                        Kind::Number(number) => after.number(whole, number),
                        Kind::Uniform(value) => value,
                        _ => unreachable!("it is invariant"),
                    };
                    let any = after.binary_with(Op::Ne, total, 0);
                    self.state[position] = after.op(Op::Select, &[any, chosen, start]);
                    return None;
                }
                if whole != lane.scalar() || lane.bits() < 32 {
                    total = after.narrow(total, MemoryType::int(lane.bytes(), it.is_signed));
                    total = after.resize(total, whole, it.is_signed);
                }
                let lanes = Lane::of(whole).map(|lane| (lane, lane))?;
                total = lane_by_itself(&mut after, it.op, lanes, &[start, total]);
                if let Some((bits, is_signed)) = it.kept {
                    let low = after.resize(total, Type::I32, false);
                    let low = after.narrow(low, MemoryType::int(bits / 8, is_signed));
                    total = after.resize(low, whole, is_signed);
                }
                self.state[position] = total;
                None
            }
        }
    }
}
