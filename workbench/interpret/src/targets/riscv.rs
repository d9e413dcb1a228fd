//! RISC-V: the machine code runs in the simulator, and a stub is a fault that the interpreter takes.

use callpipe_core::{Origin, Result, Session};
use callpipe_ir::Signature;
use callpipe_link::Executable;
use callpipe_machine::hart::{Fault, Hart};
use callpipe_machine::linux::Kernel;
use callpipe_machine::memory::Memory;
use callpipe_machine::{
    DEFAULT_MEMORY, Ending, Engine, Layout, Linux, Machine, Personality, Process,
};
use callpipe_riscv::abi::{self, ARGUMENT_REGISTERS, is_passed_by_reference};
use callpipe_riscv::isa::custom::CustomSet;
use callpipe_riscv::isa::reg;
use callpipe_riscv::target::Processor;
use smallvec::smallvec;

use super::{Convention, Cpu, Jump, Passing, Piece, Place, STACK_ALIGN, VaList, Variadic};
use crate::datum::Datum;
use crate::frames::{Interpreter, Stop};
use crate::run::{Ended, Linked, cannot_run};
use crate::{Bodies, Run, Settings};

/// How far the clock moves with each system call.
const NANOSECONDS_PER_CALL: u64 = 10_000;

/// A `float` in a wider register has ones above it.
const NAN_BOX: u64 = !0 << 32;

pub fn run(
    executable: Executable,
    modules: &[Bodies],
    settings: &Settings,
    session: &Session,
) -> Result<Run> {
    let processor = *session.target().service::<Processor>()?;
    let layout = |xlen| Layout::linux(xlen).shifted(settings.shift);
    let mut process = Process::load(executable, &session.guest, layout)?;
    process.hart.custom = CustomSet::of(session.target());
    process.heap.start += settings.shift;
    let executable = &process.executable;
    let bits = process.hart.xlen.bits();
    let mut memory = Memory::new(bits).map_err(|why| cannot_run(executable, why))?;
    memory.set_limit(DEFAULT_MEMORY);
    let filled = process.fill(&mut memory);
    filled.map_err(|_| cannot_run(executable, "it needs too much memory"))?;
    let kernel = Kernel::new(&session.guest, bits, process.heap.clone());
    let linux = Linux::new(kernel.map_err(|why| cannot_run(executable, why))?);

    let linked = Linked::read(
        executable,
        process.bias,
        modules,
        processor.word_type(),
        &memory,
    )?;
    linked.interpret(settings, |interpreter| {
        let mut host = Host {
            linux,
            system_calls: 0,
            processor,
            interpreter,
            stop: None,
        };
        let mut machine = Machine::new(process.hart.clone(), memory);
        let ending = machine.run(Engine::fastest(), &mut host, Some(settings.max_steps));
        let ending = ending.map_err(|why| cannot_run(executable, why))?;
        Ok(Ended {
            ending: host.stop.map_or(Ok(ending), Err),
            captured: host.linux.kernel.finish(),
            machine_steps: machine.hart.instructions,
        })
    })
}

/// Linux, with the interpreter behind the faults of stubs.
struct Host<'a, 'b> {
    linux: Linux,
    system_calls: u64,
    processor: Processor,
    interpreter: &'b mut Interpreter<'a>,
    stop: Option<Stop>,
}

impl Personality for Host<'_, '_> {
    fn call(&mut self, hart: &mut Hart, memory: &mut Memory) -> Option<Ending> {
        self.system_calls += 1;
        // The kernel reads the time from the count of instructions.
        let time = self.system_calls * NANOSECONDS_PER_CALL;
        let instructions = std::mem::replace(&mut hart.instructions, time);
        let ending = self.linux.call(hart, memory);
        hart.instructions = instructions;
        ending
    }

    fn fault(&mut self, fault: Fault, hart: &mut Hart, memory: &mut Memory) -> Option<Ending> {
        let mut cpu = RiscV {
            hart,
            processor: self.processor,
        };
        let Some(ran) = self.interpreter.take_over(&mut cpu, memory) else {
            return self.linux.fault(fault, hart, memory);
        };
        self.stop = Some(ran.err()?);
        Some(Ending::Fault(fault))
    }
}

struct RiscV<'a> {
    hart: &'a mut Hart,
    processor: Processor,
}

fn place(place: abi::Place, is_float: bool) -> Place {
    match place {
        abi::Place::Register(register) if is_float => Place::Float(register.number()),
        abi::Place::Register(register) => Place::Integer(register.number()),
        abi::Place::Stack(offset) => Place::Stack(offset),
    }
}

fn passing(passing: &abi::Passing) -> Passing {
    let piece = |piece: &abi::Piece| Piece {
        offset: piece.offset,
        bytes: piece.bytes,
        place: place(piece.place, piece.float_type().is_some()),
    };
    match passing {
        abi::Passing::Pieces(pieces) => Passing::Pieces(pieces.iter().map(piece).collect()),
        &abi::Passing::ByReference(at) => Passing::ByReference(place(at, false)),
    }
}

impl Cpu for RiscV<'_> {
    fn convention(&self, signature: &Signature) -> Convention {
        let own = abi::Convention::new(signature, self.processor);
        Convention {
            parameters: own.parameters.iter().map(passing).collect(),
            result: own.result.as_ref().map(passing),
            registers: [own.int_registers, 0],
            stack_bytes: own.stack_bytes,
            stack_align: STACK_ALIGN,
        }
    }

    /// `s2` to `s6`.
    fn preserved(&self) -> [u8; 5] {
        [18, 19, 20, 21, 22]
    }

    fn get(&mut self, place: Place) -> i128 {
        match place {
            Place::Integer(number) => self.hart.register(number).into(),
            Place::Float(number) => self.hart.f[usize::from(number)].into(),
            _ => unreachable!("RISC-V has no other registers"),
        }
    }

    fn set(&mut self, place: Place, bytes: u32, bits: i128) {
        let boxing = if bytes == 4 { NAN_BOX } else { 0 };
        match place {
            Place::Integer(number) => self.hart.set_register(number, bits as u64),
            Place::Float(number) => self.hart.f[usize::from(number)] = bits as u64 | boxing,
            _ => unreachable!("RISC-V has no other registers"),
        }
    }

    fn pc(&self) -> u64 {
        self.hart.pc
    }

    fn caller(&mut self, _: &Memory) -> Result<(u64, u64), Stop> {
        Ok((self.hart.register(reg::SP), self.hart.register(reg::RA)))
    }

    fn call(&mut self, call: Jump, _: u8, _: &mut Memory) -> Result<(), Stop> {
        self.hart.set_register(reg::SP, call.stack_pointer);
        self.hart.set_register(reg::RA, call.return_address);
        self.hart.pc = call.target;
        Ok(())
    }

    fn return_from(&mut self, stack_pointer: u64, return_address: u64, _: Option<u64>) {
        self.hart.set_register(reg::SP, stack_pointer);
        self.hart.pc = return_address & !1;
    }

    /// The unused argument registers go just below the arguments on the stack.
    fn start_variadic(
        &mut self,
        convention: &Convention,
        interpreter: &mut Interpreter,
        memory: &mut Memory,
    ) -> Result<VaList, Stop> {
        let word = interpreter.word;
        let mut first = (interpreter.stack_pointer).wrapping_add_signed(convention.stack_bytes);
        for number in (convention.registers[0]..ARGUMENT_REGISTERS).rev() {
            first = interpreter.reserve(word.into(), word, memory)?;
            let saved = memory.store(first, word.into(), self.hart.register(reg::A0 + number));
            saved.map_err(|_| Stop::OutOfStack)?;
        }
        Ok(smallvec![first])
    }

    fn next_variadic(
        &self,
        list: &Datum,
        wanted: Variadic,
        origin: Origin,
        interpreter: &mut Interpreter,
        memory: &mut Memory,
    ) -> Result<Datum, Stop> {
        let (size, align) = match wanted {
            Variadic::Scalar(ty) => (ty.bytes().into(), ty.bytes()),
            Variadic::Aggregate(layout) => (layout.size, layout.align.min(STACK_ALIGN)),
        };
        if !is_passed_by_reference(size, self.processor) {
            return interpreter.step_over(list, (size, align), origin, memory);
        }
        let word = interpreter.word;
        let place = interpreter.step_over(list, (word.into(), word), origin, memory)?;
        let objects = &interpreter.objects;
        Ok(objects.load(objects.pointer.into(), &place, origin, memory)?)
    }
}
