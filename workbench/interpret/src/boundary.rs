//! Calls between interpreted functions and machine code, by the target's calling convention.
//!
//! Before it calls machine code, the interpreter writes where to go on into registers that calls
//! preserve. `setjmp` saves those and `longjmp` restores them, so a second return names an
//! older frame, and the newer ones are dropped. That frame's values become what they were at the call.

use callpipe_core::{Diagnostic, Origin};
use callpipe_ir::{Parameter, Signature};
use callpipe_machine::memory::Memory;

use crate::code::{Code, Step};
use crate::datum::Datum;
use crate::frames::{Frame, Interpreter, Stop, undefined};
use crate::heap::Allocator;
use crate::targets::{Convention, Cpu, Jump, Passing, Piece, Place, STACK_ALIGN, VaList};

/// The depth, serial number, step and stack pointer of the waiting frame, and the address that it
/// called.
type Continuation = [u64; 5];

/// What an interpreted function owes the machine code that called it.
pub struct MachineCaller {
    pub return_address: u64,
    /// What leads to the arguments after the `...`.
    pub variadic_arguments: VaList,
    preserved: Continuation,
    /// Where the result is, or goes, if it travels through memory.
    result: Datum,
    convention: Convention,
}

/// The registers and stack through which values travel.
struct Channel<'a> {
    cpu: &'a mut dyn Cpu,
    memory: &'a mut Memory,
    word: u32,
    /// The stack pointer at the call.
    stack: u64,
}

impl Channel<'_> {
    fn word_at(&self, place: Place) -> Piece {
        Piece {
            offset: 0,
            bytes: self.word,
            place,
        }
    }

    fn send(&mut self, pieces: &[Piece], value: i128) -> Result<(), Stop> {
        for piece in pieces {
            let bits = value >> (8 * piece.offset);
            let Place::Stack(offset) = piece.place else {
                self.cpu.set(piece.place, piece.bytes, bits);
                continue;
            };
            let words = &bits.to_le_bytes()[..piece.bytes.next_multiple_of(self.word) as usize];
            let written = self
                .memory
                .write(self.stack.wrapping_add_signed(offset), words);
            written.map_err(|_| Stop::OutOfStack)?;
        }
        Ok(())
    }

    fn receive(&mut self, pieces: &[Piece]) -> Result<i128, Stop> {
        pieces.iter().try_fold(0, |value, piece| {
            let bits = match piece.place {
                Place::Stack(offset) => {
                    let at = self.stack.wrapping_add_signed(offset);
                    let bytes = self.memory.bytes(at, piece.bytes.into());
                    number(bytes.map_err(|_| Stop::OutOfStack)?)
                }
                register => self.cpu.get(register),
            };
            let mask = u128::MAX.unbounded_shr(128 - 8 * piece.bytes) as i128;
            Ok(value | (bits & mask) << (8 * piece.offset))
        })
    }
}

fn number(bytes: &[u8]) -> i128 {
    bytes
        .iter()
        .rfold(0, |all, &byte| all << 8 | i128::from(byte))
}

fn continuation(cpu: &mut dyn Cpu) -> Continuation {
    cpu.preserved()
        .map(|register| cpu.get(Place::Integer(register)) as u64)
}

fn set_continuation(cpu: &mut dyn Cpu, values: Continuation) {
    for (register, value) in cpu.preserved().into_iter().zip(values) {
        cpu.set(Place::Integer(register), 8, value.into());
    }
}

/// The same piece as a value of its own. Those of an aggregate may lie more than 16 bytes apart.
fn alone(piece: &Piece) -> [Piece; 1] {
    [Piece {
        offset: 0,
        ..*piece
    }]
}

impl<'a> Interpreter<'a> {
    /// Runs until machine code has to go on, if `cpu` is at a stub.
    pub fn take_over(
        &mut self,
        cpu: &mut dyn Cpu,
        memory: &mut Memory,
    ) -> Option<Result<(), Stop>> {
        let step = match self.functions.get(&cpu.pc()) {
            Some(code) => self.enter_from_machine(code, cpu, memory).map(|()| 0),
            None if cpu.pc() == self.return_stub => self.return_from_machine(cpu, memory),
            None => return None,
        };
        Some(step.and_then(|step| self.execute(step, cpu, memory)))
    }

    fn channel<'b>(&self, stack: u64, cpu: &'b mut dyn Cpu, memory: &'b mut Memory) -> Channel<'b> {
        let word = self.word;
        Channel {
            cpu,
            memory,
            word,
            stack,
        }
    }

    fn send_aggregate(
        &self,
        pieces: &[Piece],
        from: &Datum,
        origin: Origin,
        channel: &mut Channel,
    ) -> Result<(), Stop> {
        pieces.iter().try_for_each(|piece| {
            let (at, size) = (from.plus(piece.offset), piece.bytes.into());
            let bytes = self.objects.bytes(&at, size, origin, channel.memory)?;
            channel.send(&alone(piece), number(bytes))
        })
    }

    fn receive_aggregate(
        &mut self,
        pieces: &[Piece],
        to: &Datum,
        origin: Origin,
        channel: &mut Channel,
    ) -> Result<(), Stop> {
        pieces.iter().try_for_each(|piece| {
            let (at, value) = (to.plus(piece.offset), channel.receive(&alone(piece))?);
            let value = Datum::number(value);
            Ok(self
                .objects
                .store(piece.bytes, &at, &value, origin, channel.memory)?)
        })
    }

    fn receive_address(&self, place: Place, channel: &mut Channel) -> Result<Datum, Stop> {
        let address = channel.receive(&[channel.word_at(place)])?;
        Ok(self.objects.raw_pointer(address as u64))
    }

    /// Refuses a call whose values the two sides would look for in different places.
    fn require_passable(&self, signature: &Signature, origin: Origin) -> Result<(), Stop> {
        if !(self.needs_wide_register)(signature) {
            return Ok(());
        }
        let message = "cannot pass a vector of 32 bytes between interpreted IR and machine code";
        Err(Stop::Unsupported(Diagnostic::error(origin, message).into()))
    }

    /// Lets the machine go on at `address`.
    pub fn leave_for(
        &mut self,
        address: u64,
        cpu: &mut dyn Cpu,
        memory: &mut Memory,
    ) -> Result<(), Stop> {
        self.reserve(0, STACK_ALIGN, memory)?;
        cpu.call(self.jump_to(address), 0, memory)
    }

    fn jump_to(&self, target: u64) -> Jump {
        Jump {
            target,
            stack_pointer: self.stack_pointer,
            return_address: self.return_stub,
        }
    }

    /// Starts a call by the convention. It also serves interpreted callees that are variadic or
    /// declared otherwise, which the machine hands straight back.
    pub fn call_machine(
        &mut self,
        target: u64,
        signature: &Signature,
        args: &[Datum],
        origin: Origin,
        cpu: &mut dyn Cpu,
        memory: &mut Memory,
    ) -> Result<(), Stop> {
        if memory.code(target, 1).is_err() {
            let message = format!("a call of {target:#x}, which is not a function");
            return Err(undefined(origin, message));
        }
        let frees = [Some(&Allocator::Free), Some(&Allocator::Realloc)];
        if frees.contains(&self.allocators.get(&target))
            && args
                .first()
                .is_some_and(|block| self.objects.dangles(block))
        {
            return Err(undefined(origin, "a block is freed a second time"));
        }
        let is_machine_code = !self.functions.contains_key(&target);
        if is_machine_code {
            self.require_passable(signature, origin)?;
        }
        let uses_arguments = self.settings.is_strict && is_machine_code;
        let convention = cpu.convention(signature);
        let frame = self.frame();
        let continuation = [
            self.frames.len() as u64,
            frame.serial.into(),
            frame.step as u64,
            self.stack_pointer,
            target,
        ];
        let mut references = Vec::new();
        if let Some(Passing::ByReference(place)) = convention.result {
            let area = self.spare_area(self.stack_pointer).bits;
            references.push((place, area));
            self.stack_pointer = self.objects.address(area);
        }
        let all = || {
            signature
                .parameters
                .iter()
                .zip(&convention.parameters)
                .zip(args)
        };
        for ((parameter, passing), arg) in all() {
            if uses_arguments {
                arg.require("an argument of a library function", origin)?;
            }
            if !matches!(parameter, Parameter::Aggregate(_)) {
                self.objects.share(self.objects.address(arg.bits));
            }
            let Passing::ByReference(place) = *passing else {
                continue;
            };
            let reference = match parameter {
                Parameter::Result(_) => *arg,
                Parameter::Scalar(ty) => {
                    let copy = self.allocate(ty.bytes().into(), ty.bytes(), None, memory)?;
                    self.objects.store(ty.bytes(), &copy, arg, origin, memory)?;
                    copy
                }
                Parameter::Aggregate(layout) => {
                    let copy = self.allocate(layout.size, layout.align, None, memory)?;
                    self.objects.copy(&copy, arg, layout.size, origin, memory)?;
                    copy
                }
            };
            references.push((place, reference.bits));
        }
        let stack = self.reserve(
            convention.stack_bytes as u64,
            convention.stack_align,
            memory,
        )?;
        cpu.call(self.jump_to(target), convention.registers[1], memory)?;
        set_continuation(cpu, continuation);

        let channel = &mut self.channel(stack, cpu, memory);
        for (place, address) in references {
            channel.send(&[channel.word_at(place)], address)?;
        }
        all().try_for_each(|((parameter, passing), arg)| match (parameter, passing) {
            (Parameter::Scalar(_), Passing::Pieces(pieces)) => channel.send(pieces, arg.bits),
            (Parameter::Aggregate(_), Passing::Pieces(pieces)) => {
                self.send_aggregate(pieces, arg, origin, channel)
            }
            (Parameter::Aggregate(layout), &Passing::OnStack(offset)) => {
                let copy = self.objects.raw_pointer(stack.wrapping_add_signed(offset));
                Ok((self.objects).copy(&copy, arg, layout.size, origin, channel.memory)?)
            }
            _ => Ok(()),
        })
    }

    /// Keeps the running frame's values, if the call at which it waits can return twice.
    pub fn save_registers(&mut self) {
        let Frame {
            code, base, step, ..
        } = *self.frame();
        if code.returning_twice.contains(&step) {
            let values = self.registers[base..][..code.register_count].to_vec();
            let saved = &mut self.frame_mut().saved;
            saved.retain(|(at, _)| *at != step);
            saved.push((step, values));
        }
    }

    /// Room for the largest scalar just below `stack_pointer`, as for a result that is too large
    /// for registers.
    pub fn spare_area(&self, stack_pointer: u64) -> Datum {
        let size = size_of::<i128>() as u64;
        self.objects
            .raw_pointer(stack_pointer.saturating_sub(size) & !(size - 1))
    }

    /// Takes the result of a call of machine code, and returns the step at which to go on.
    fn return_from_machine(
        &mut self,
        cpu: &mut dyn Cpu,
        memory: &mut Memory,
    ) -> Result<usize, Stop> {
        let [depth, serial, step, stack_pointer, target] = continuation(cpu);
        let frame = self.frames.get((depth as usize).wrapping_sub(1));
        let frame = frame.filter(|frame| u64::from(frame.serial) == serial);
        let Some(&Step::Instruction { instruction, .. }) =
            frame.and_then(|frame| frame.code.steps.get(step as usize))
        else {
            let origin = self
                .frames
                .last()
                .map(|top| top.code.steps[top.step].origin());
            let message = "a jump into a function that has returned";
            return Err(undefined(origin.unwrap_or(Origin::NONE), message));
        };
        while self.frames.len() > depth as usize {
            self.pop_frame();
        }
        self.restore_stack(stack_pointer);
        let Frame { base, saved, .. } = &self.frames[depth as usize - 1];
        if let Some((_, values)) = saved.iter().find(|(at, _)| *at == step as usize) {
            self.registers[*base..][..values.len()].copy_from_slice(values);
        }

        let origin = instruction.origin;
        let signature = instruction.signature();
        let signature =
            signature.ok_or_else(|| undefined(origin, "a return to what is no call"))?;
        let convention = cpu.convention(signature);
        let args = || instruction.args[1..].iter();
        let channel = &mut self.channel(stack_pointer, cpu, memory);
        if let (Some(Parameter::Result(_)), Some(Passing::Pieces(pieces))) =
            (signature.parameters.first(), convention.parameters.first())
        {
            self.receive_aggregate(pieces, &self.get(instruction.args[1]), origin, channel)?;
        }
        let mut result = match (signature.result, &convention.result) {
            (Some(ty), Some(Passing::Pieces(pieces))) => {
                Datum::number(ty.wrap(channel.receive(pieces)?))
            }
            (Some(ty), _) => {
                let area = self.spare_area(stack_pointer);
                self.objects.load(ty.into(), &area, origin, memory)?
            }
            (None, _) => Datum::default(),
        };
        if let Some(&allocator) = self.allocators.get(&target) {
            let args: Vec<_> = args()
                .map(|&arg| self.objects.address(self.get(arg).bits))
                .collect();
            result = self.track_heap(allocator, &args, result, memory);
        }
        if let Some(value) = instruction.result {
            self.set(value, result);
        }
        Ok(step as usize + 1)
    }

    /// Starts a call that machine code has made.
    fn enter_from_machine(
        &mut self,
        code: &'a Code<'a>,
        cpu: &mut dyn Cpu,
        memory: &mut Memory,
    ) -> Result<(), Stop> {
        let (function, origin) = (code.function, code.function.origin);
        let signature = function.signature();
        let convention = cpu.convention(signature);
        let (stack_top, return_address) = cpu.caller(memory)?;
        if return_address != self.return_stub {
            self.require_passable(signature, origin)?;
        }
        self.stack_pointer = stack_top;
        let variadic_arguments = match signature.fixed {
            Some(_) => cpu.start_variadic(&convention, self, memory)?,
            None => VaList::new(),
        };
        self.push_frame(code, memory)?;
        self.frame_mut().stack_top = stack_top;

        let channel = &mut self.channel(stack_top, cpu, memory);
        let mut result = match convention.result {
            Some(Passing::ByReference(place)) => self.receive_address(place, channel)?,
            _ => Datum::default(),
        };
        let kinds = signature.parameters.iter().zip(&convention.parameters);
        for (&value, (parameter, passing)) in
            function.parameters(function.entry()).iter().zip(kinds)
        {
            let datum = match (parameter, passing) {
                (Parameter::Scalar(ty), Passing::Pieces(pieces)) => {
                    Datum::number(ty.wrap(channel.receive(pieces)?))
                }
                (Parameter::Scalar(ty), &Passing::ByReference(place)) => {
                    let copy = self.receive_address(place, channel)?;
                    self.objects
                        .load((*ty).into(), &copy, origin, channel.memory)?
                }
                (Parameter::Result(_), &Passing::ByReference(place)) => {
                    result = self.receive_address(place, channel)?;
                    result
                }
                (_, &Passing::ByReference(place)) => self.receive_address(place, channel)?,
                (Parameter::Aggregate(layout), Passing::Pieces(pieces)) => {
                    let copy = self.allocate(layout.size, layout.align, None, channel.memory)?;
                    self.receive_aggregate(pieces, &copy, origin, channel)?;
                    copy
                }
                (_, &Passing::OnStack(offset)) => self
                    .objects
                    .raw_pointer(stack_top.wrapping_add_signed(offset)),
                (Parameter::Result(layout), Passing::Pieces(_)) => {
                    result = self.allocate(layout.size, layout.align, None, channel.memory)?;
                    result
                }
            };
            self.set(value, datum);
        }
        self.frame_mut().machine_caller = Some(Box::new(MachineCaller {
            return_address,
            variadic_arguments,
            preserved: continuation(cpu),
            result,
            convention,
        }));
        Ok(())
    }

    /// Ends a call that machine code made.
    pub fn return_to_machine(
        &mut self,
        value: &Datum,
        origin: Origin,
        cpu: &mut dyn Cpu,
        memory: &mut Memory,
    ) -> Result<(), Stop> {
        let caller = self.frame_mut().machine_caller.take();
        let caller = caller.expect("machine code made the call");
        let signature = self.frame().code.function.signature();
        let is_for_library = caller.return_address != self.return_stub;
        if signature.result.is_some() && is_for_library && self.settings.is_strict {
            value.require("a result that the library uses", origin)?;
        }
        self.objects.share(self.objects.address(value.bits));
        let channel = &mut self.channel(self.stack_pointer, cpu, memory);
        match (signature.result, &caller.convention.result) {
            (_, Some(Passing::Pieces(pieces))) => channel.send(pieces, value.bits)?,
            (Some(ty), _) => {
                let (size, area) = (ty.bytes(), &caller.result);
                self.objects
                    .store(size, area, value, origin, channel.memory)?;
            }
            (None, _) => {}
        }
        if let (Some(Parameter::Result(_)), Some(Passing::Pieces(pieces))) = (
            signature.parameters.first(),
            caller.convention.parameters.first(),
        ) {
            self.send_aggregate(pieces, &caller.result, origin, channel)?;
        }
        set_continuation(cpu, caller.preserved);
        let in_memory = matches!(
            (
                signature.parameters.first(),
                caller.convention.parameters.first()
            ),
            (Some(Parameter::Result(_)), Some(Passing::ByReference(_)))
        );
        let result = in_memory.then(|| self.objects.address(caller.result.bits));
        cpu.return_from(self.pop_frame().stack_top, caller.return_address, result);
        Ok(())
    }
}
