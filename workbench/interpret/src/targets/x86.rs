//! x86-64: the machine code runs in a process of the host, which shares its memory with the
//! interpreter and stops at each stub.

use std::time::Duration;

use callpipe_core::{Context, Origin, Result, Session};
use callpipe_ir::{MemoryType, Parameter, Signature, Type};
use callpipe_link::Executable;
use callpipe_machine::memory::Memory;
use callpipe_native::{self as native, SharedProcess};
use callpipe_x86::abi::{self, INTEGER_ARGUMENTS, Layout, Returning, SSE_ARGUMENTS};
use callpipe_x86::features::{Feature, Features};
use smallvec::smallvec;

use super::{Convention, Cpu, Jump, Passing, Piece, Place, STACK_ALIGN, VaList, Variadic};
use crate::datum::Datum;
use crate::frames::{Interpreter, Stop};
use crate::run::{Ended, Linked, cannot_run};
use crate::{Bodies, Run, Settings};

/// Nothing counts the host's instructions, so a nanosecond of processor time stands for one. Less
/// than this could be lost in the noise of starting a process.
const LEAST_PATIENCE: Duration = Duration::from_millis(250);

/// The steps that a visit to machine code counts as. It is far slower than in the simulator.
const STEPS_PER_VISIT: u64 = 200;

const RAX: u8 = 0;
const RSP: u8 = 4;

/// Where the SSE registers begin in the register save area, and where it ends (psABI 3.5.7).
const SAVED_INTEGERS: u32 = 8 * INTEGER_ARGUMENTS.len() as u32;
const SAVED_BYTES: u32 = SAVED_INTEGERS + 16 * SSE_ARGUMENTS as u32;

pub fn run(
    executable: Executable,
    modules: &[Bodies],
    settings: &Settings,
    session: &Session,
) -> Result<Run> {
    let patience = Duration::from_nanos(settings.max_steps).max(LEAST_PATIENCE);
    let process = SharedProcess::start(
        &executable,
        settings.shift,
        patience,
        &Context::new(session),
    )?;
    let linked = Linked::read(&executable, 0, modules, Type::I64, process.memory())?;
    linked.interpret(settings, |interpreter| {
        let stubs = interpreter.functions.keys().copied();
        let stubs = stubs.chain([interpreter.return_stub]).collect();
        interpreter.nans_have_signs = true;
        if Features::of(session.target()).has(Feature::Avx)
            || modules.iter().any(|it| it.has_own_processors)
        {
            interpreter.needs_wide_register = uses_ymm;
        }
        let mut stop = None;
        let ran = process.run(&stubs, |cpu, memory| {
            interpreter.steps += STEPS_PER_VISIT;
            stop = interpreter.take_over(cpu, memory).and_then(Result::err);
            stop.is_none()
        });
        let ran = ran.map_err(|why| cannot_run(&executable, why))?;
        Ok(Ended {
            ending: ran
                .ending
                .ok_or_else(|| stop.expect("only a stop ends it early")),
            captured: ran.captured,
            // Beside an interpreter, most of the time is that of stopping and going on.
            machine_steps: if modules.is_empty() {
                ran.time.as_nanos() as u64
            } else {
                0
            },
        })
    })
}

fn uses_ymm(signature: &Signature) -> bool {
    let convention = abi::Convention::new(signature, true);
    convention.passes_ymm() || convention.result.is_ymm()
}

fn piece(piece: &abi::Piece) -> Piece {
    let number = piece.register.number();
    Piece {
        offset: piece.offset,
        bytes: piece.bytes,
        place: match piece.register.class() {
            callpipe_codegen::Class::Int => Place::Integer(number),
            callpipe_codegen::Class::Float => Place::Float(number),
        },
    }
}

fn returned(result: &Returning) -> Passing {
    let long_double = |index: u32| Piece {
        offset: index * Type::F80.bytes(),
        bytes: MemoryType::F80.bytes(),
        place: Place::X87(index as u8),
    };
    match result {
        Returning::Registers(pieces) => Passing::Pieces(pieces.iter().map(piece).collect()),
        &Returning::X87(count) => Passing::Pieces((0..count).map(long_double).collect()),
        Returning::Memory => Passing::ByReference(Place::Integer(INTEGER_ARGUMENTS[0].number())),
    }
}

impl Cpu for native::Cpu<'_> {
    fn convention(&self, signature: &Signature) -> Convention {
        // The interpreter reaches only the lower halves of the `%ymm` registers.
        let own = abi::Convention::new(signature, false);
        let passing = |(parameter, passing): (&Parameter, &abi::Passing)| match (parameter, passing)
        {
            (Parameter::Result(_), _) => returned(&own.result),
            (_, abi::Passing::Registers(pieces)) => {
                Passing::Pieces(pieces.iter().map(piece).collect())
            }
            (Parameter::Scalar(ty), &abi::Passing::Stack(at)) => {
                Passing::Pieces(smallvec![Piece {
                    offset: 0,
                    bytes: ty.bytes(),
                    place: Place::Stack(at),
                }])
            }
            (_, &abi::Passing::Stack(at)) => Passing::OnStack(at),
        };
        Convention {
            parameters: (signature.parameters.iter().zip(&own.parameters))
                .map(passing)
                .collect(),
            result: signature.result.map(|_| returned(&own.result)),
            registers: [own.integers as u8, own.sse],
            stack_bytes: own.stack_bytes,
            stack_align: own.stack_align.max(STACK_ALIGN),
        }
    }

    /// `%rbx`, and `%r12` to `%r15`.
    fn preserved(&self) -> [u8; 5] {
        [3, 12, 13, 14, 15]
    }

    fn get(&mut self, place: Place) -> i128 {
        match place {
            Place::Integer(number) => (*self.integer(number)).into(),
            Place::Float(number) => self.sse(number) as i128,
            Place::X87(depth) => self.take_x87(depth) as i128,
            Place::Stack(_) => unreachable!("the stack is no register"),
        }
    }

    fn set(&mut self, place: Place, _: u32, bits: i128) {
        match place {
            Place::Integer(number) => *self.integer(number) = bits as u64,
            Place::Float(number) => self.set_sse(number, bits as u128),
            Place::X87(depth) => self.put_x87(depth, Type::F80.unsigned(bits)),
            Place::Stack(_) => unreachable!("the stack is no register"),
        }
    }

    fn pc(&self) -> u64 {
        native::Cpu::pc(self)
    }

    fn caller(&mut self, memory: &Memory) -> Result<(u64, u64), Stop> {
        let top = *self.integer(RSP);
        let return_address = memory.load(top, 8).map_err(|_| Stop::OutOfStack)?;
        Ok((top + 8, return_address))
    }

    fn call(&mut self, call: Jump, float_registers: u8, memory: &mut Memory) -> Result<(), Stop> {
        let top = call.stack_pointer.wrapping_sub(8);
        let pushed = memory.store(top, 8, call.return_address);
        *self.integer(RSP) = top;
        *self.integer(RAX) = float_registers.into();
        self.jump(call.target);
        pushed.map_err(|_| Stop::OutOfStack)
    }

    fn return_from(&mut self, stack_pointer: u64, return_address: u64, result: Option<u64>) {
        if let Some(address) = result {
            *self.integer(RAX) = address;
        }
        *self.integer(RSP) = stack_pointer;
        self.jump(return_address);
    }

    fn start_variadic(
        &mut self,
        convention: &Convention,
        interpreter: &mut Interpreter,
        memory: &mut Memory,
    ) -> Result<VaList, Stop> {
        let overflow = (interpreter.stack_pointer).wrapping_add_signed(convention.stack_bytes);
        let area = interpreter.reserve(SAVED_BYTES.into(), STACK_ALIGN, memory)?;
        let mut saved = Vec::new();
        for register in INTEGER_ARGUMENTS {
            saved.extend(self.integer(register.number()).to_le_bytes());
        }
        saved.extend((0..SSE_ARGUMENTS).flat_map(|number| self.sse(number).to_le_bytes()));
        memory.write(area, &saved).map_err(|_| Stop::OutOfStack)?;
        let [integers, floats] = convention.registers.map(u64::from);
        let offsets = (8 * integers) | (u64::from(SAVED_INTEGERS) + 16 * floats) << 32;
        Ok(smallvec![offsets, overflow, area])
    }

    fn next_variadic(
        &self,
        list: &Datum,
        wanted: Variadic,
        origin: Origin,
        interpreter: &mut Interpreter,
        memory: &mut Memory,
    ) -> Result<Datum, Stop> {
        let layout = match wanted {
            Variadic::Scalar(ty) => Layout::of_scalar(ty),
            Variadic::Aggregate(aggregate) => Layout::of_aggregate(aggregate),
        };
        let field = |offset, ty| {
            let read = (interpreter.objects).load(ty, &list.plus(offset), origin, memory)?;
            Ok::<_, Stop>(read.require("a `va_list`", origin)? as u64)
        };
        let mut next = [
            field(0, MemoryType::I32)? as u32,
            field(4, MemoryType::I32)? as u32,
        ];
        let area = field(16, MemoryType::I64)?;

        // Its pieces are gathered only if each has a register left.
        let mut value = [0; 16];
        let mut gather = |piece: Piece| {
            let (next, step, end) = match piece.place {
                Place::Integer(_) => (&mut next[0], 8, SAVED_INTEGERS),
                _ => (&mut next[1], 16, SAVED_BYTES),
            };
            let saved = memory.bytes(area.wrapping_add((*next).into()), piece.bytes.into());
            *next = next.checked_add(step).filter(|&after| after <= end)?;
            value[piece.offset as usize..][..piece.bytes as usize].copy_from_slice(saved.ok()?);
            Some(())
        };
        let pieces = layout.pieces_alone();
        if pieces.is_none_or(|it| it.iter().map(piece).try_for_each(&mut gather).is_none()) {
            let shape = (layout.size, layout.align);
            return interpreter.step_over(&list.plus(8), shape, origin, memory);
        }
        let offsets = Datum::number(i128::from(next[0]) | i128::from(next[1]) << 32);
        interpreter
            .objects
            .store(8, list, &offsets, origin, memory)?;
        let spare = interpreter.spare_area(interpreter.stack_pointer);
        let value = Datum::number(i128::from_le_bytes(value));
        interpreter
            .objects
            .store(16, &spare, &value, origin, memory)?;
        Ok(spare)
    }
}
