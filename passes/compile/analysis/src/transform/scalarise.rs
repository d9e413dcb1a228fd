//! Rewrites vectors as one value for each lane.
//!
//! This is what vector IR means. The interpreter and the prover see only its result, and so does a
//! target that has no vectors.

use callpipe_ir::{
    Access, AsmOperand, AsmType, Builder, Constant, Detail, Edge, Function, InlineAsm, Inst,
    Instruction, Lane, LaneOp, MemoryType, Op, Shape, StackSlot, Terminator, Type, Value,
    VectorType,
};
use rustc_hash::FxHashMap;

/// Leaves `function` with no vector, for a machine with this `vscale`. It may be in SSA form or not.
///
/// ```
/// let mut function = callpipe_ir::Function::parse(
///     "function @f(i64 %p) -> i32 {
///        %1: v2i32 = vload i32 %p, 4
///        %2: i32 = reduce add 0, %1
///        return %2
///      }",
/// )?;
/// callpipe_analysis::transform::scalarise(&mut function, 1);
/// assert_eq!(function.to_string().matches("load i32").count(), 2);
/// # Ok::<(), callpipe_core::Error>(())
/// ```
pub fn scalarise(function: &mut Function, vscale: u32) {
    take_apart(function, Some(vscale));
}

/// Does the same to the vectors of fixed length, and leaves the scalable ones.
pub fn scalarise_fixed(function: &mut Function) {
    take_apart(function, None);
}

fn take_apart(function: &mut Function, vscale: Option<u32>) {
    if !function.has_vectors() {
        return;
    }
    function.remove_unreachable_blocks();
    let order = function.control_flow().reverse_postorder().to_vec();
    let mut this = Scalariser {
        vscale,
        lanes: FxHashMap::default(),
    };
    for &block in &order {
        for parameter in function.parameters(block).to_vec() {
            if let Some(ty) = this.taken(function, parameter) {
                let add = |_| function.add_parameter(block, ty.lane().scalar());
                this.lanes
                    .insert(parameter, (0..this.count(ty)).map(add).collect());
            }
        }
    }
    for &block in &order {
        for inst in function.insts(block).collect::<Vec<_>>() {
            this.rewrite(function, inst);
        }
    }
    for block in function.blocks().to_vec() {
        for edge in 0..function.terminator(block).edges.len() {
            for arg in function.terminator(block).edges[edge].args.clone() {
                if this.taken(function, arg).is_some() {
                    let lanes = this.lanes_of(function, arg);
                    function.edge_args_mut(block, edge).extend(lanes);
                }
            }
        }
    }
    for &block in &order {
        function.retain_parameters(block, |parameter| !this.lanes.contains_key(&parameter));
    }
}

/// Does the work of one instruction on vectors lane by lane, between `extract`s and a `pack`, as if
/// `vscale` were 1.
pub fn scalarise_instruction(function: &mut Function, inst: Inst) {
    let mut this = Scalariser {
        vscale: Some(1),
        lanes: FxHashMap::default(),
    };
    for arg in function[inst].args.clone() {
        if let (Type::Vector(ty), false) = (function.type_of(arg), function.is_constant(arg)) {
            let mut code = function.before(inst);
            let lanes = (0..ty.count()).map(|index| code.extract(arg, index));
            this.lanes.insert(arg, lanes.collect());
        }
    }
    let made = this.lanes_made_by(function, inst);
    match function[inst].result.map(|result| function.type_of(result)) {
        Some(Type::Vector(_)) => function.rewrite(inst, Op::Pack, &made),
        Some(_) => function.rewrite(inst, Op::Copy, &made),
        None => function.remove(inst),
    }
}

/// A narrow lane is an `i32` whose upper bits are zero.
struct Scalariser {
    /// Without it, scalable vectors stay.
    vscale: Option<u32>,
    lanes: FxHashMap<Value, Vec<Value>>,
}

impl Scalariser {
    fn count(&self, ty: VectorType) -> u32 {
        match self.vscale {
            Some(vscale) if ty.is_scalable() => ty.count() * vscale,
            _ => ty.count(),
        }
    }

    /// The type of `value`, if it is a vector that is taken apart.
    fn taken(&self, function: &Function, value: Value) -> Option<VectorType> {
        let ty = function.type_of(value).as_vector();
        ty.filter(|ty| self.vscale.is_some() || !ty.is_scalable())
    }

    fn lanes_of(&mut self, function: &mut Function, vector: Value) -> Vec<Value> {
        let ty = function.vector_type_of(vector);
        let (scalar, count) = (ty.lane().scalar(), self.count(ty));
        let lanes = self.lanes.entry(vector).or_insert_with(|| {
            let mut lane = || match function.as_constant(vector) {
                Some(Constant::Number(number)) => {
                    function.number(scalar, ty.lane().memory_type().wrap(number))
                }
                Some(undefined) => function.constant(scalar, undefined),
                None => function.add_variable(scalar, None),
            };
            (0..count).map(|_| lane()).collect()
        });
        lanes.clone()
    }

    fn rewrite(&mut self, function: &mut Function, inst: Inst) {
        let (op, result) = (function[inst].op, function[inst].result);
        let ty = result.and_then(|result| self.taken(function, result));
        let mut args = function[inst].args.iter();
        let takes_one =
            op.shape() == Shape::Vector && args.any(|&arg| self.taken(function, arg).is_some());
        let is_unwanted = op == Op::Machine || op == Op::VScale && self.vscale.is_some();
        if ty.is_none() && !takes_one && !is_unwanted {
            return;
        }
        let mut made = self.lanes_made_by(function, inst);
        if let Some(result) = result {
            // A lane that is a variable may be assigned again while the result is still in use.
            let mut code = function.before(inst);
            for lane in &mut made {
                if code.is_variable(*lane) {
                    *lane = code.op(Op::Copy, &[*lane]);
                }
            }
            if ty.is_none() {
                return function.rewrite(inst, Op::Copy, &made);
            } else if function.is_variable(result) {
                for (variable, lane) in self.lanes_of(function, result).into_iter().zip(made) {
                    function.before(inst).assign(variable, lane);
                }
            } else {
                self.lanes.insert(result, made);
            }
        }
        function.remove(inst);
    }

    /// Adds the code for each lane of `inst` before it.
    fn lanes_made_by(&mut self, function: &mut Function, inst: Inst) -> Vec<Value> {
        let instruction = function[inst].clone();
        let result = instruction.result;
        let ty = result.and_then(|result| function.type_of(result).as_vector());
        let args: Vec<_> = (instruction.args.iter())
            .map(|&arg| match function.type_of(arg).is_vector() {
                true => self.lanes_of(function, arg),
                false => vec![arg],
            })
            .collect();
        let count = ty.map_or(1, |ty| self.count(ty)) as usize;
        match instruction.lane_access() {
            Some(access) => {
                let count = if result.is_some() {
                    count
                } else {
                    args[2].len()
                };
                access_lanes(function, inst, access, &args, count)
            }
            None => self.compute(&mut function.before(inst), &instruction, &args, count),
        }
    }

    fn compute(
        &self,
        code: &mut Builder,
        instruction: &Instruction,
        args: &[Vec<Value>],
        count: usize,
    ) -> Vec<Value> {
        let ty = code.type_of(instruction.result.expect("it is pure"));
        let lane_of = |ty: Type| ty.as_vector().map(VectorType::lane);
        let to = lane_of(ty);
        let from = (instruction.args.last()).and_then(|&last| lane_of(code.type_of(last)));
        let column =
            |index: usize| -> Vec<_> { args.iter().map(|arg| arg[index % arg.len()]).collect() };
        match (instruction.op, &instruction.detail, from, to) {
            (Op::VScale, ..) => vec![code.number(ty, self.vscale.unwrap_or(1))],
            (Op::Each, &Detail::Lanes(op), Some(from), Some(to)) => (0..count)
                .map(|index| lane_by_itself(code, op, (from, to), &column(index)))
                .collect(),
            (Op::Splat, _, _, Some(to)) => vec![code.narrow(args[0][0], to.memory_type()); count],
            (Op::Iota, _, _, Some(to)) => (0..count as i128)
                .map(|index| code.number(to.scalar(), to.memory_type().wrap(index)))
                .collect(),
            (Op::Pack, _, _, Some(to)) => args
                .iter()
                .map(|arg| code.narrow(arg[0], to.memory_type()))
                .collect(),
            (Op::Shuffle, Detail::Shuffle(picks), ..) => {
                let both = args.concat();
                picks.iter().map(|&pick| both[usize::from(pick)]).collect()
            }
            (Op::Extract, ..) => vec![choose(code, &args[0], args[1][0])],
            (Op::Reduce, &Detail::Lanes(op), Some(lane), _) => {
                let start = code.narrow(args[0][0], lane.memory_type());
                let join = |sum, &next| lane_by_itself(code, op, (lane, lane), &[sum, next]);
                vec![args[1].iter().fold(start, join)]
            }
            (Op::Machine, Detail::Machine(text), ..) => in_memory(code, instruction, text, args),
            (Op::Reinterpret, _, Some(from), Some(to)) => reinterpret(code, &args[0], from, to),
            (op, _, _, to) => (0..count)
                .map(|index| {
                    let lane = code.op(op, &column(index));
                    match (op, to) {
                        (Op::Freeze, Some(to)) => code.narrow(lane, to.memory_type()),
                        _ => lane,
                    }
                })
                .collect(),
        }
    }
}

/// Only the processor knows what `machine` does, so it becomes `asm` with its vectors in memory.
fn in_memory(
    code: &mut Builder,
    machine: &Instruction,
    text: &str,
    args: &[Vec<Value>],
) -> Vec<Value> {
    // The access and the address of each lane of a new object.
    let room = |code: &mut Builder, ty: Type| {
        let slot = StackSlot {
            size: ty.bytes().into(),
            align: ty.bits().div_ceil(8).next_power_of_two(),
            name: None,
            origin: machine.origin,
        };
        let slot = code.add_slot(slot);
        let (start, lane) = (code.slot_address(slot), AsmType::from(ty).scalar());
        let offsets = (0..ty.bytes()).step_by(lane.bytes() as usize);
        Vec::from_iter(offsets.map(|offset| (Access::new(lane), code.offset(start, offset.into()))))
    };
    let ty = code.type_of(machine.result.expect("it is pure"));
    let result = room(code, ty);
    let (mut operands, mut values) = (vec![AsmOperand::of_machine(ty, true)], vec![result[0].1]);
    for (&arg, lanes) in machine.args.iter().zip(args) {
        let ty = code.type_of(arg);
        operands.push(AsmOperand::of_machine(ty, false));
        if !ty.is_vector() {
            values.push(lanes[0]);
            continue;
        }
        let places = room(code, ty);
        for (&(access, address), &lane) in places.iter().zip(lanes) {
            code.store(access, address, lane);
        }
        values.push(places[0].1);
    }
    let asm = InlineAsm {
        template: text.into(),
        operands,
        clobbers: Vec::new(),
    };
    code.emit(Instruction::new(Op::Asm, &values).with(Detail::Asm(asm.into())));
    Vec::from_iter(
        result
            .into_iter()
            .map(|(access, address)| code.load(access, address)),
    )
}

fn choose(code: &mut Builder, lanes: &[Value], index: Value) -> Value {
    if let Some(number) = code.as_number(index) {
        return lanes[number as usize % lanes.len()];
    }
    (1..lanes.len()).fold(lanes[0], |other, position| {
        let is_it = code.binary_with(Op::Eq, index, position as i128);
        code.op(Op::Select, &[is_it, lanes[position], other])
    })
}

fn reinterpret(code: &mut Builder, lanes: &[Value], from: Lane, to: Lane) -> Vec<Value> {
    let [from_int, to_int] = [from, to].map(|lane| Lane::int(lane.bits()));
    let cast = |code: &mut Builder, value, ty: Type| match code.type_of(value) == ty {
        true => value,
        false => code.convert(Op::Bitcast, ty, value),
    };
    let lanes: Vec<_> = lanes
        .iter()
        .map(|&it| cast(code, it, from_int.scalar()))
        .collect();
    let mut made = Vec::new();
    for group in lanes.chunks((to.bits() / from.bits()).max(1) as usize) {
        for start in (0..from.bits()).step_by(to.bits() as usize) {
            let mut joined = None;
            for (position, &lane) in (0..).zip(group) {
                let part = shift(code, Op::LShr, lane, start);
                let part = code.resize(part, to_int.scalar(), false);
                let part = shift(code, Op::Shl, part, position * from.bits());
                joined = Some(joined.map_or(part, |low| code.binary(Op::Or, low, part)));
            }
            let joined = code.narrow(joined.expect("a group has lanes"), to_int.memory_type());
            made.push(cast(code, joined, to.scalar()));
        }
    }
    made
}

fn shift(code: &mut Builder, op: Op, value: Value, bits: u32) -> Value {
    if bits == 0 {
        value
    } else {
        code.binary_with(op, value, bits)
    }
}

/// Adds what `each op` does to one lane, as a function from the first of `lanes` to the second.
/// Narrow operands must be zero-extended, and so is the result.
pub fn lane_by_itself(
    code: &mut Builder,
    op: LaneOp,
    lanes: (Lane, Lane),
    args: &[Value],
) -> Value {
    use LaneOp::*;
    let (from, to) = lanes;
    let is_signed = matches!(
        op,
        SMulHigh | AShr | SLt | SLe | SGt | SGe | SExt | SMin | SMax | Abs | SAddSat | SSubSat
    );
    let mut args = args.to_vec();
    if is_signed {
        for arg in &mut args {
            *arg = code.narrow(*arg, MemoryType::int(from.bytes(), true));
        }
    }
    let (a, b) = (args[0], args[args.len() - 1]);
    let pick = |code: &mut Builder, order, a, b| {
        let is_first = code.binary(order, a, b);
        code.op(Op::Select, &[is_first, a, b])
    };
    let result = match (op, op.scalar()) {
        (SMin, _) => pick(code, Op::SLt, a, b),
        (SMax, _) => pick(code, Op::SGt, a, b),
        (UMin, _) => pick(code, Op::ULt, a, b),
        (UMax, _) => pick(code, Op::UGt, a, b),
        (Abs, _) => {
            let zero = code.number(from.scalar(), 0);
            let negated = code.binary(Op::Sub, zero, a);
            pick(code, Op::SGt, a, negated)
        }
        (SAddSat | UAddSat | SSubSat | USubSat | UAverage, _) => {
            let wide = Type::int((2 * from.bits()).max(32));
            let [a, b] = [a, b].map(|arg| code.resize(arg, wide, is_signed));
            let step = if matches!(op, SSubSat | USubSat) {
                Op::Sub
            } else {
                Op::Add
            };
            let exact = code.binary(step, a, b);
            let fitting = if op == UAverage {
                let rounded = code.binary_with(Op::Add, exact, 1);
                code.binary_with(Op::LShr, rounded, 1)
            } else {
                let end = 1i128 << (from.bits() - u32::from(is_signed));
                let [low, high] =
                    [if is_signed { -end } else { 0 }, end - 1].map(|it| code.number(wide, it));
                let raised = pick(code, Op::SGt, exact, low);
                pick(code, Op::SLt, raised, high)
            };
            code.resize(fitting, to.scalar(), false)
        }
        (SMulHigh | UMulHigh, _) if from.bits() < 32 => {
            let product = code.binary(Op::Mul, a, b);
            code.binary_with(Op::LShr, product, from.bits())
        }
        (SExt | ZExt | Trunc, _) => code.resize(a, to.scalar(), is_signed),
        (_, Some(op)) if op.shape() == Shape::Convert => code.convert(op, to.scalar(), a),
        (_, Some(op)) if op.is_comparison() => {
            let holds = code.binary(op, a, b);
            let (zero, holds) = (
                code.number(to.scalar(), 0),
                code.resize(holds, to.scalar(), false),
            );
            code.binary(Op::Sub, zero, holds)
        }
        (_, op) => code.op(op.expect("the others are done"), &args),
    };
    code.narrow(result, to.memory_type())
}

fn access_lanes(
    function: &mut Function,
    inst: Inst,
    access: Access,
    args: &[Vec<Value>],
    count: usize,
) -> Vec<Value> {
    let (op, base, pointer) = (function[inst].op, args[0][0], function.pointer_type());
    let mask = function[inst].lane_mask().and(args.last());
    let mut loaded = Vec::new();
    for index in 0..count {
        let mut code = function.before(inst);
        let address = match (op, code.as_number(args[1][0])) {
            (Op::Gather, _) => {
                let element = code.resize(args[1][index], pointer, true);
                let offset = code.binary_with(Op::Mul, element, access.ty.bytes());
                code.binary(Op::PtrAdd, base, offset)
            }
            (_, Some(stride)) => code.offset(base, (stride as i64).wrapping_mul(index as i64)),
            (_, None) => {
                let offset = code.binary_with(Op::Mul, args[1][0], index as i128);
                code.binary(Op::PtrAdd, base, offset)
            }
        };
        let touch = |code: &mut Builder| match op {
            Op::VStore => {
                code.store(access, address, args[2][index]);
                None
            }
            _ => Some(code.load(access, address)),
        };
        loaded.extend(match mask {
            None => touch(&mut code),
            Some(mask) => only_if(function, inst, mask[index], touch),
        });
    }
    loaded
}

/// Adds before `inst` code that runs only if `condition` holds. Its result is otherwise zero.
fn only_if(
    function: &mut Function,
    inst: Inst,
    condition: Value,
    body: impl FnOnce(&mut Builder) -> Option<Value>,
) -> Option<Value> {
    let (head, origin) = (function.block_of(inst), function[inst].origin);
    let rest = function.split_after(inst);
    function.move_to(inst, rest, function.first(rest));
    let guarded = function.add_block();
    function.place_block(rest);
    let mut code = function.at_end(guarded);
    code.origin = origin;
    let result = body(&mut code);
    let ty = result.map(|result| code.type_of(result));
    let zero = ty.map(|ty| code.number(ty, 0));
    code.terminate(Terminator::jump(Edge::new(rest, result)));
    code.switch_to(head);
    code.terminate(Terminator::branch(
        condition,
        guarded,
        Edge::new(rest, zero),
    ));
    ty.map(|ty| function.add_parameter(rest, ty))
}
