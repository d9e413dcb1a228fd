//! Runs one version of the function in a scene, and records what can be seen of it.

use std::collections::BTreeMap;

use callpipe_core::Origin;
use callpipe_ir::undefined::overflows;
use callpipe_ir::{
    Attribute, Block, Constant, Exit, Footprint, Function, Inst, Instruction, MemoryType, Op,
    Reach, Region, Shape, Type, Value,
};
use cranelift_entity::SecondaryMap;
use smallvec::SmallVec;

use super::area::{Area, History};
use super::memory::{Byte, Memory, Touches};
use super::scene::is_nan;
use super::{Number, Pair, Role, Scene, Side, Storage, Tag};
use crate::datum::{Datum, Source, compute};

/// Something that the world outside sees.
pub(super) struct Event {
    pub action: Action,
    pub origin: Origin,
    pub operands: Vec<(Type, Number)>,
    /// What has been written since the event before, where it can be seen.
    pub memory: BTreeMap<u64, Byte>,
    /// What the events before it have written.
    pub history: History,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Action {
    Instruction(Inst),
    Return,
    Trap,
}

/// Why a run stopped before it returned or trapped.
pub(super) enum Stop {
    Undefined(Origin, String),
    OutOfSteps,
    /// What it does next is not up to the IR alone.
    Unknown,
}

/// A value that a run took from the scene.
pub(super) enum Input {
    Memory {
        epoch: usize,
        address: u64,
        ty: Type,
        value: Number,
    },
    Result {
        event: usize,
        inst: Inst,
        value: Number,
    },
}

#[derive(Default)]
pub(super) struct Trace {
    pub events: Vec<Event>,
    pub stop: Option<Stop>,
    pub steps: u64,
    /// By epoch.
    pub touches: BTreeMap<usize, Touches>,
    pub inputs: Vec<Input>,
}

struct Run<'a> {
    pair: &'a Pair<'a>,
    side: Side,
    function: &'a Function,
    scene: &'a mut Scene,
    values: SecondaryMap<Value, Number>,
    memory: Memory,
    trace: Trace,
    max_steps: u64,
    /// The run of the version before, if this is the one after.
    reference: Option<&'a Trace>,
}

/// Runs the version before the change, or else the one after as far as its `reference` got.
pub(super) fn run(
    pair: &Pair,
    scene: &mut Scene,
    reference: Option<&Trace>,
    max_steps: u64,
) -> Trace {
    let side = if reference.is_some() {
        Side::After
    } else {
        Side::Before
    };
    let function = pair.function(side);
    let mut values = SecondaryMap::with_default(Number::undefined());
    for (position, &parameter) in function.parameters(function.entry()).iter().enumerate() {
        let made_up = scene.make_up(pair, side, parameter, function.type_of(parameter).into());
        let given = *scene
            .arguments
            .entry(position)
            .or_insert(Number::new(made_up, false));
        values[parameter] = Number {
            provenance: pair.provenance_of_parameter(side, position),
            ..given
        };
    }
    let mut run = Run {
        pair,
        side,
        function,
        scene,
        values,
        memory: Memory::default(),
        trace: Trace::default(),
        max_steps,
        reference,
    };
    let mut next = Ok(Some(function.entry()));
    while let Ok(Some(block)) = next {
        next = run.block(block);
    }
    run.trace.stop = next.err();
    run.trace
        .touches
        .insert(run.memory.epoch, run.memory.touches);
    run.trace
}

fn undefined<T>(origin: Origin, what: impl Into<String>) -> Result<T, Stop> {
    Err(Stop::Undefined(origin, what.into()))
}

impl Run<'_> {
    fn get(&self, value: Value) -> Number {
        match self.function.as_constant(value) {
            None => self.values[value],
            Some(Constant::Number(bits)) => Number::new(bits, false),
            Some(address) => match self.pair.locate(self.side, address) {
                None => Number::undefined(),
                Some((object, offset, provenance)) => {
                    let bits =
                        i128::from(self.scene.addresses[object as usize]) + i128::from(offset);
                    Number {
                        provenance,
                        ..Number::new(self.pair.pointer_type().wrap(bits), false)
                    }
                }
            },
        }
    }

    fn spend(&mut self, steps: u64) -> Result<(), Stop> {
        self.trace.steps += steps.min(self.max_steps + 1);
        if self.trace.steps > self.max_steps {
            Err(Stop::OutOfSteps)
        } else {
            Ok(())
        }
    }

    fn require(number: &Number, verb: &str, origin: Origin) -> Result<i128, Stop> {
        match number {
            Number {
                is_poison: true, ..
            } => undefined(origin, format!("{verb} poison")),
            Number {
                undefined: 0, bits, ..
            } => Ok(*bits),
            _ => undefined(origin, format!("{verb} an undefined value")),
        }
    }

    /// Runs `block`, and gives the next.
    fn block(&mut self, block: Block) -> Result<Option<Block>, Stop> {
        let function = self.function;
        for inst in function.insts(block) {
            self.spend(1)?;
            let result = self.instruction(inst)?;
            if let Some(value) = function[inst].result {
                self.values[value] = result;
            }
        }
        self.spend(1)?;
        let terminator = function.terminator(block);
        let origin = terminator.origin;
        let operand = || {
            Self::require(
                &self.get(terminator.operand.expect("it tests one")),
                "branches on",
                origin,
            )
        };
        let edge = match &terminator.exit {
            Exit::Jump => 0,
            Exit::Branch { .. } | Exit::Switch(_) => {
                terminator.edge_taken(operand()?).expect("it has edges")
            }
            Exit::IndirectJump(labels) => {
                let address = self.pair.pointer_type().unsigned(operand()?) as u64;
                match labels.iter().position(|&label| {
                    self.scene.addresses[self.pair.symbol(label) as usize] == address
                }) {
                    Some(edge) => edge,
                    None => return undefined(origin, "jumps to what is no label"),
                }
            }
            Exit::Return => {
                return self
                    .show(Action::Return, origin, terminator.operand.as_slice(), true)
                    .map(|()| None);
            }
            Exit::Trap => return self.show(Action::Trap, origin, &[], false).map(|()| None),
            Exit::Unreachable => return undefined(origin, "reaches `unreachable`"),
        };
        let edge = &terminator.edges[edge];
        let args: SmallVec<[Number; 8]> = edge.args.iter().map(|&arg| self.get(arg)).collect();
        for (&parameter, arg) in function.parameters(edge.block).iter().zip(args) {
            self.values[parameter] = arg;
        }
        Ok(Some(edge.block))
    }

    /// Records an event.
    fn show(
        &mut self,
        action: Action,
        origin: Origin,
        operands: &[Value],
        shows_memory: bool,
    ) -> Result<(), Stop> {
        let numbers: Vec<_> = operands.iter().map(|&operand| self.get(operand)).collect();
        let (mut memory, history) = (BTreeMap::new(), self.memory.history.clone());
        if shows_memory {
            let (pair, epoch, event) = (self.pair, self.memory.epoch, self.trace.events.len() + 1);
            let footprint = match action {
                Action::Instruction(inst) => pair.footprint(self.side, inst),
                _ => Footprint {
                    reads: vec![Region::whole(Reach::Any)],
                    ..Footprint::default()
                },
            };
            self.spend((self.memory.written.len() + self.memory.touches.len()) as u64 / 16)?;
            memory = self.memory.shown(pair, self.scene, &footprint, &numbers);
            let touches =
                self.memory
                    .begin_epoch(pair, self.scene, event, &footprint.writes, &numbers);
            self.trace.touches.insert(epoch, touches);
        }
        if action == Action::Return {
            let is_slot = |index: usize| matches!(self.pair.objects[index].storage, Storage::Slot);
            memory.retain(|&address, _| {
                !self
                    .scene
                    .object_at(self.pair, address)
                    .is_some_and(is_slot)
            });
        }
        let operands = operands
            .iter()
            .map(|&it| self.function.type_of(it))
            .zip(numbers)
            .collect();
        self.trace.events.push(Event {
            action,
            origin,
            operands,
            memory,
            history,
        });
        match self.reference {
            Some(reference) if self.trace.events.len() >= reference.events.len() => {
                Err(Stop::Unknown)
            }
            _ => Ok(()),
        }
    }

    fn instruction(&mut self, inst: Inst) -> Result<Number, Stop> {
        let (function, header) = (self.function, self.pair.header);
        let instruction = &function[inst];
        let args: SmallVec<[Number; 4]> =
            instruction.args.iter().map(|&arg| self.get(arg)).collect();
        if function
            .callee(inst)
            .is_some_and(|callee| self.pair.replaced.contains(&callee))
        {
            return Err(Stop::Unknown);
        }
        let role = Role::of(function, inst, header);
        match role {
            Role::Marker => return Ok(Number::default()),
            Role::Arithmetic => return self.arithmetic(instruction, &args),
            Role::Memory => return self.access(instruction, &args),
            Role::Query { reads_memory } => {
                return Ok(self.query(inst, &args, reads_memory));
            }
            Role::Volatile | Role::Event => {}
        }
        if instruction.op == Op::Call || instruction.access().is_some() {
            Self::require(&args[0], "uses as an address", instruction.origin)?;
        }
        self.show(
            Action::Instruction(inst),
            instruction.origin,
            &instruction.args,
            role == Role::Event,
        )?;
        if role == Role::Volatile {
            self.access(instruction, &args)?;
        } else if function.calls(inst, header, Attribute::NoReturn) {
            return Err(Stop::Unknown);
        }
        let Some(result) = instruction.result else {
            return Ok(Number::default());
        };
        let ty = instruction
            .access()
            .map_or(function.type_of(result).into(), |access| access.ty);
        let (made_up, event) = (
            self.scene.make_up(self.pair, self.side, result, ty),
            self.trace.events.len(),
        );
        let value = *self
            .scene
            .results
            .entry(event)
            .or_insert(Number::new(made_up, false));
        self.trace.inputs.push(Input::Result { event, inst, value });
        Ok(value)
    }

    fn query(&mut self, inst: Inst, args: &[Number], reads_memory: bool) -> Number {
        let (pair, instruction) = (self.pair, &self.function[inst]);
        let Some(result) = instruction.result else {
            return Number::default();
        };
        let mut question: Vec<i128> = args.iter().map(|arg| arg.bits).collect();
        let mut is_sure = args.iter().all(|arg| arg.is_defined() && !arg.is_any_nan);
        if reads_memory {
            let reads = pair.footprint(self.side, inst).reads;
            let area = Area::of(pair, self.scene, &reads, args, &self.memory.exposed);
            let sees_calls = reads.iter().any(|region| region.reach == Reach::Any);
            question.extend([
                instruction.op as i128,
                if sees_calls {
                    self.memory.epoch as i128
                } else {
                    0
                },
            ]);
            // The answer depends on what the arguments point at.
            let nearby = args
                .iter()
                .flat_map(|arg| (0..8).map(|place| (arg.bits as u64).wrapping_add(place)));
            for address in
                Vec::from_iter(nearby.filter(|&address| area.contains(pair, self.scene, address)))
            {
                let made_up = self.scene.make_up(pair, self.side, result, MemoryType::U8);
                let byte = self.byte(address, made_up as u8);
                is_sure &= byte.undefined == 0 && byte.nan.is_none();
                question.push(byte.bits.into());
            }
        }
        let made_up = self.scene.make_up(
            self.pair,
            self.side,
            result,
            self.function.type_of(result).into(),
        );
        let answer = *self.scene.answers.entry(question).or_insert(made_up);
        Number::new(
            self.function.type_of(result).wrap(answer),
            !is_sure && self.side == Side::Before,
        )
    }

    fn arithmetic(&mut self, instruction: &Instruction, args: &[Number]) -> Result<Number, Stop> {
        let (op, origin) = (instruction.op, instruction.origin);
        let Some(result) = instruction.result else {
            return Ok(Number::default());
        };
        let (a, b) = (args[0], args[args.len() - 1]);
        let (from, to) = (
            self.function.type_of(instruction.args[args.len() - 1]),
            self.function.type_of(result),
        );
        let is_a_choice = match op {
            Op::Freeze => !a.is_defined(),
            Op::Bitcast | Op::FCopySign => b.is_any_nan,
            _ => false,
        };
        match op {
            // The version before may choose anything, so nothing may be asked of what it chose.
            Op::Freeze if is_a_choice && self.side == Side::Before => {
                return Ok(if a.is_poison { Number::undefined() } else { a });
            }
            _ if is_a_choice && op != Op::Freeze => return Err(Stop::Unknown),
            Op::Freeze if is_a_choice => {
                return Ok(Number::new(
                    self.scene.make_up(self.pair, self.side, result, to.into()),
                    false,
                ));
            }
            Op::Copy | Op::Opaque | Op::Freeze | Op::ThreadAddress => return Ok(a),
            Op::Select if a.is_poison => return Ok(Number::new(0, true)),
            Op::Select if a.undefined != 0 => return Ok(Number::undefined()),
            Op::Select => return Ok(if a.bits != 0 { args[1] } else { b }),
            Op::SDiv | Op::UDiv | Op::SRem | Op::URem
                if Self::require(&b, "divides by", origin)? == 0 =>
            {
                return undefined(origin, "divides by zero");
            }
            Op::SDiv | Op::SRem
                if a.is_defined() && b.bits == -1 && a.bits == to.wrap(1 << (to.bits() - 1)) =>
            {
                return undefined(origin, "divides the least number by -1");
            }
            Op::FSqrt if to.bits() > 64 => return Err(Stop::Unknown),
            _ => {}
        }
        let datum = |arg: &Number| Datum {
            bits: arg.bits,
            undefined: arg.undefined,
            source: Source::Unknown,
        };
        let made = compute(
            op,
            from,
            to,
            &args.iter().map(datum).collect::<SmallVec<[Datum; 3]>>(),
            origin,
        );
        let has_no_result = matches!(made.source, Source::Unspecified(_))
            || instruction.no_signed_wrap && overflows(op, a.bits, b.bits, made.bits);
        let moves_bits = matches!(op, Op::FNeg | Op::FAbs | Op::FCopySign | Op::Bitcast);
        let adds_a_number = op == Op::Add && self.function.as_number(instruction.args[1]).is_some();
        Ok(Number {
            bits: made.bits,
            is_poison: has_no_result || args.iter().any(|arg| arg.is_poison),
            undefined: if has_no_result { 0 } else { made.undefined },
            is_any_nan: op.shape() != Shape::FloatCompare
                && is_nan(to, made.bits)
                && (!moves_bits || a.is_any_nan),
            provenance: a.provenance.filter(|_| op == Op::PtrAdd || adds_a_number),
        })
    }

    /// Checks an access of `size` bytes, and gives its address.
    fn address(
        &mut self,
        instruction: &Instruction,
        pointer: &Number,
        size: u64,
        writes: bool,
    ) -> Result<u64, Stop> {
        let (pair, origin) = (self.pair, instruction.origin);
        if size == 0 {
            return Ok(0);
        }
        let address =
            pair.pointer_type()
                .unsigned(Self::require(pointer, "uses as an address", origin)?) as u64;
        self.spend(size / 8)?;
        let Some(reference) = self.reference else {
            let tag = Tag::new(pair, pointer.provenance, false, instruction.access());
            return match self
                .memory
                .note(pair, self.scene, pointer, size, tag, writes)
            {
                Ok(()) => Ok(address),
                Err(what) => undefined(origin, what),
            };
        };
        // For all that the function knows, there is no memory but what it used before the change.
        let touches = reference.touches.get(&self.memory.epoch);
        let is_valid = |address: u64| {
            let earlier = touches.and_then(|touches| touches.get(&address));
            earlier.is_some_and(|earlier| earlier.iter().any(|&(_, wrote)| wrote || !writes))
                || self.scene.object_at(pair, address).is_some_and(|index| {
                    let object = &pair.objects[index];
                    address - self.scene.addresses[index] < object.sure_size()
                        && !(writes && matches!(object.storage, Storage::Constant(_)))
                })
        };
        // A run that was cut short may have been about to use it.
        let is_complete = reference.stop.is_none()
            || reference
                .touches
                .keys()
                .any(|&epoch| epoch > self.memory.epoch);
        match (0..size)
            .map(|place| address.wrapping_add(place))
            .find(|&address| !is_valid(address))
        {
            None => Ok(address),
            Some(_) if !is_complete => Err(Stop::Unknown),
            Some(address) if writes => undefined(
                origin,
                format!("stores to {address:#x}, which may not be writable"),
            ),
            Some(address) => undefined(
                origin,
                format!("loads from {address:#x}, which may not exist"),
            ),
        }
    }

    /// The byte at `address`, which is `made_up` if nothing has said yet.
    fn byte(&mut self, address: u64, made_up: u8) -> Byte {
        self.memory
            .get(self.pair, self.scene, address)
            .unwrap_or_else(|| {
                let epoch = self.memory.history.epoch(self.pair, self.scene, address);
                self.scene
                    .memory
                    .insert((epoch.unwrap_or(0), address), made_up);
                Byte {
                    bits: made_up,
                    ..Byte::default()
                }
            })
    }

    /// The bytes of a `ty` at `address`. Those that nothing has said yet are made up for `value`.
    fn read(&mut self, address: u64, ty: MemoryType, value: Value) -> SmallVec<[Byte; 16]> {
        let made_up = self.scene.make_up(self.pair, self.side, value, ty);
        let bytes: SmallVec<[Byte; 16]> = (0..ty.bytes())
            .map(|place| {
                self.byte(
                    address.wrapping_add(place.into()),
                    (made_up >> (8 * place)) as u8,
                )
            })
            .collect();
        if !self.memory.written.contains_key(&address)
            && let Some(epoch) = self.memory.history.epoch(self.pair, self.scene, address)
            && self.scene.memory.contains_key(&(epoch, address))
        {
            self.trace.inputs.push(Input::Memory {
                epoch,
                address,
                ty: ty.value_type(),
                value: Byte::join(&bytes, ty),
            });
        }
        bytes
    }

    fn access(&mut self, instruction: &Instruction, args: &[Number]) -> Result<Number, Stop> {
        let word = self.pair.pointer_type();
        let size = match instruction.access() {
            Some(access) => access.ty.bytes().into(),
            None if args.len() == 3 => word.unsigned(Self::require(
                &args[2],
                "uses as a size",
                instruction.origin,
            )?) as u64,
            None => 0,
        };
        let bytes: Vec<Byte> = match (instruction.op, instruction.access()) {
            (Op::Load, Some(access)) => {
                let address = self.address(instruction, &args[0], size, false)?;
                let bytes = self.read(
                    address,
                    access.ty,
                    instruction.result.unwrap_or(instruction.args[0]),
                );
                let is_whole_nan =
                    |(byte, place): (&Byte, u8)| byte.nan == Some((access.ty.value_type(), place));
                let number = Byte::join(&bytes, access.ty);
                return match number.is_any_nan && !bytes.iter().zip(0..).all(is_whole_nan) {
                    true => Err(Stop::Unknown),
                    false => Ok(number),
                };
            }
            (Op::Store | Op::MemSet, _) if args[1].is_poison && size > 0 => {
                return undefined(instruction.origin, "stores poison");
            }
            (Op::Store, Some(access)) => (0..size as u32)
                .map(|place| Byte::of(&args[1], access.ty, place))
                .collect(),
            (Op::MemSet, _) => {
                self.spend(size / 8)?;
                vec![
                    Byte {
                        provenance: None,
                        ..Byte::of(&args[1], MemoryType::U8, 0)
                    };
                    size as usize
                ]
            }
            (Op::MemCopy, _) => {
                let from = self.address(instruction, &args[1], size, false)?;
                if (1..size.into()).contains(&args[0].bits.abs_diff(args[1].bits)) {
                    return undefined(instruction.origin, "copies between areas that overlap");
                }
                (0..size)
                    .flat_map(|place| {
                        self.read(
                            from.wrapping_add(place),
                            MemoryType::U8,
                            instruction.args[2],
                        )
                    })
                    .collect()
            }
            (Op::Expire, _) => {
                if let Some(index) = self
                    .scene
                    .object_at(self.pair, word.unsigned(args[0].bits) as u64)
                {
                    self.spend(self.memory.written.len() as u64 / 16)?;
                    self.memory.expire(self.pair, self.scene, index);
                }
                return Ok(Number::default());
            }
            _ => {
                self.memory.end_scope();
                return Ok(Number::default());
            }
        };
        let address = self.address(instruction, &args[0], size, true)?;
        self.memory.written.extend(
            (0..size)
                .map(|place| address.wrapping_add(place))
                .zip(bytes),
        );
        Ok(Number::default())
    }
}
