//! Calls between interpreted functions and machine code, by the target's calling convention.
//!
//! Before it calls machine code, the interpreter writes where to go on into registers that calls
//! preserve. `setjmp` saves those and `longjmp` restores them, so a second return needs no special
//! treatment: it names an older frame, and the newer ones are dropped.

use callpipe_core::Origin;
use callpipe_ir::{Parameter, Signature, Type};
use callpipe_machine::hart::Hart;
use callpipe_machine::memory::Memory;
use callpipe_riscv::abi::{ARGUMENT_REGISTERS, Convention, Passing, Piece, Place};
use callpipe_riscv::isa::reg;
use callpipe_riscv::target::STACK_ALIGN;

use crate::code::{Code, Step};
use crate::datum::Datum;
use crate::frames::{Interpreter, Stop, undefined};

/// `s2` to `s6`: the depth, serial number, step and stack pointer of the waiting frame, and the
/// address that it called.
const CONTINUATION: [u8; 5] = [18, 19, 20, 21, 22];

/// A `float` in a wider register has ones above it.
const NAN_BOX: u64 = !0 << 32;

/// What an interpreted function owes the machine code that called it.
pub struct MachineCaller {
    pub return_address: u64,
    /// Where the arguments after the `...` begin.
    pub variadic_arguments: u64,
    preserved: [u64; CONTINUATION.len()],
    /// Where the result is, or goes, if it travels through memory.
    result: Datum,
    convention: Convention,
}

/// A function of the library that starts or ends the life of a heap block.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Allocator {
    Malloc,
    Calloc,
    Realloc,
    Free,
}

impl Allocator {
    pub const ALL: [(&str, Allocator); 4] = [
        ("malloc", Allocator::Malloc),
        ("calloc", Allocator::Calloc),
        ("realloc", Allocator::Realloc),
        ("free", Allocator::Free),
    ];
}

/// The registers and stack through which values travel.
struct Channel<'a> {
    hart: &'a mut Hart,
    memory: &'a mut Memory,
    word: u32,
}

impl Channel<'_> {
    fn on_stack(&self, offset: i64) -> u64 {
        self.hart.register(reg::SP).wrapping_add_signed(offset)
    }

    fn word_at(&self, place: Place) -> Piece {
        Piece {
            offset: 0,
            bytes: self.word,
            place,
        }
    }

    fn send(&mut self, pieces: &[Piece], value: i128) -> Result<(), Stop> {
        for piece in pieces {
            let bits = (value >> (8 * piece.offset)) as u64;
            match (piece.place, piece.float_type()) {
                (Place::Register(register), None) => {
                    self.hart.set_register(register.number(), bits)
                }
                (Place::Register(register), Some(ty)) => {
                    let boxing = if ty == Type::F32 { NAN_BOX } else { 0 };
                    self.hart.f[usize::from(register.number())] = bits | boxing;
                }
                (Place::Stack(offset), _) => self
                    .memory
                    .store(self.on_stack(offset), self.word.into(), bits)
                    .map_err(|_| Stop::OutOfStack)?,
            }
        }
        Ok(())
    }

    fn receive(&self, pieces: &[Piece]) -> Result<i128, Stop> {
        pieces.iter().try_fold(0, |value, piece| {
            let bits = match (piece.place, piece.float_type()) {
                (Place::Register(register), None) => self.hart.register(register.number()),
                (Place::Register(register), _) => self.hart.f[usize::from(register.number())],
                (Place::Stack(offset), _) => self
                    .memory
                    .load(self.on_stack(offset), self.word.into())
                    .map_err(|_| Stop::OutOfStack)?,
            };
            let bits = bits & !0 >> (64 - 8 * piece.bytes);
            Ok(value | i128::from(bits) << (8 * piece.offset))
        })
    }
}

/// The same piece as a value of its own. Those of an aggregate may lie more than 16 bytes apart.
fn alone(piece: &Piece) -> [Piece; 1] {
    [Piece {
        offset: 0,
        ..*piece
    }]
}

fn offset(pointer: &Datum, bytes: u32) -> Datum {
    Datum {
        bits: pointer.bits + i128::from(bytes),
        ..*pointer
    }
}

impl<'a> Interpreter<'a> {
    fn channel<'b>(&self, hart: &'b mut Hart, memory: &'b mut Memory) -> Channel<'b> {
        let word = self.processor.word_bytes();
        Channel { hart, memory, word }
    }

    fn send_aggregate(
        &self,
        pieces: &[Piece],
        from: &Datum,
        origin: Origin,
        channel: &mut Channel,
    ) -> Result<(), Stop> {
        pieces.iter().try_for_each(|piece| {
            let (at, size) = (offset(from, piece.offset), piece.bytes.into());
            let bytes = self.objects.bytes(&at, size, origin, channel.memory)?;
            let value = bytes
                .iter()
                .rfold(0, |all, &byte| all << 8 | i128::from(byte));
            channel.send(&alone(piece), value)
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
            let (at, value) = (offset(to, piece.offset), channel.receive(&alone(piece))?);
            let value = Datum::number(value);
            Ok(self
                .objects
                .store(piece.bytes, &at, &value, origin, channel.memory)?)
        })
    }

    fn receive_address(&self, place: Place, channel: &Channel) -> Result<Datum, Stop> {
        let address = channel.receive(&[channel.word_at(place)])?;
        Ok(self.objects.raw_pointer(address as u64))
    }

    /// Lets the machine go on at `address`.
    pub fn leave_for(
        &mut self,
        address: u64,
        hart: &mut Hart,
        memory: &Memory,
    ) -> Result<(), Stop> {
        hart.set_register(reg::SP, self.reserve(0, STACK_ALIGN, memory)?);
        hart.set_register(reg::RA, self.return_stub);
        hart.pc = address;
        Ok(())
    }

    /// Starts a call by the convention. It also serves interpreted callees that are variadic or
    /// declared otherwise, which the machine hands straight back.
    pub fn call_machine(
        &mut self,
        target: u64,
        signature: &Signature,
        args: &[Datum],
        origin: Origin,
        hart: &mut Hart,
        memory: &mut Memory,
    ) -> Result<(), Stop> {
        if memory.code(target, 2).is_err() {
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
        let uses_arguments = self.settings.is_strict && !self.functions.contains_key(&target);
        let convention = Convention::new(signature, self.processor);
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
            let area = self.result_area(self.stack_pointer).bits;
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
        self.reserve(convention.stack_bytes as u64, STACK_ALIGN, memory)?;
        hart.set_register(reg::SP, self.stack_pointer);
        hart.set_register(reg::RA, self.return_stub);
        hart.pc = target;
        for (register, value) in CONTINUATION.into_iter().zip(continuation) {
            hart.set_register(register, value);
        }

        let channel = &mut self.channel(hart, memory);
        for (place, address) in references {
            channel.send(&[channel.word_at(place)], address)?;
        }
        all().try_for_each(|((parameter, passing), arg)| match (parameter, passing) {
            (Parameter::Scalar(_), Passing::Pieces(pieces)) => channel.send(pieces, arg.bits),
            (Parameter::Aggregate(_), Passing::Pieces(pieces)) => {
                self.send_aggregate(pieces, arg, origin, channel)
            }
            _ => Ok(()),
        })
    }

    /// Where a scalar result that is too large for registers goes, given the caller's stack pointer.
    fn result_area(&self, stack_pointer: u64) -> Datum {
        let size = u64::from(Type::F128.bytes());
        self.objects
            .raw_pointer(stack_pointer.saturating_sub(size) & !(size - 1))
    }

    /// Takes the result of a call of machine code, and returns the step at which to go on.
    pub fn return_from_machine(
        &mut self,
        hart: &mut Hart,
        memory: &mut Memory,
    ) -> Result<usize, Stop> {
        let [depth, serial, step, stack_pointer, target] = CONTINUATION.map(|n| hart.register(n));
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

        let origin = instruction.origin;
        let signature = instruction.signature();
        let signature =
            signature.ok_or_else(|| undefined(origin, "a return to what is no call"))?;
        let convention = Convention::new(signature, self.processor);
        let args = || instruction.args[1..].iter();
        let channel = &mut self.channel(hart, memory);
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
                let area = self.result_area(stack_pointer);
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

    /// Follows a call of `allocator`, and returns its result as a pointer to the new block.
    fn track_heap(
        &mut self,
        allocator: Allocator,
        args: &[u64],
        result: Datum,
        memory: &mut Memory,
    ) -> Datum {
        let start = self.objects.address(result.bits);
        let size = match (allocator, args) {
            (Allocator::Free, &[old]) => {
                self.objects.destroy(old);
                return result;
            }
            _ if start == 0 => return result,
            (Allocator::Malloc, &[size]) => size,
            (Allocator::Calloc, &[count, size]) => count.wrapping_mul(size),
            (Allocator::Realloc, &[old, size]) => {
                self.objects.destroy(old);
                size
            }
            _ => return result,
        };
        // The library may have freed a block there by itself.
        self.objects.destroy(start);
        let block = self.objects.create(start, size, None);
        if allocator == Allocator::Malloc {
            self.objects.forget_contents(&block, memory);
        } else {
            self.objects.share(start);
        }
        block
    }

    /// Starts a call that machine code has made.
    pub fn enter_from_machine(
        &mut self,
        code: &'a Code<'a>,
        hart: &mut Hart,
        memory: &mut Memory,
    ) -> Result<(), Stop> {
        let (function, origin) = (code.function, code.function.origin);
        let signature = function.signature();
        let convention = Convention::new(signature, self.processor);
        let stack_top = hart.register(reg::SP);
        self.stack_pointer = stack_top;
        let mut variadic_arguments = stack_top.wrapping_add_signed(convention.stack_bytes);
        if signature.fixed.is_some() {
            // The unused argument registers go just below the arguments on the stack.
            let word = self.processor.word_bytes();
            for number in (convention.int_registers..ARGUMENT_REGISTERS).rev() {
                variadic_arguments = self.reserve(word.into(), word, memory)?;
                memory
                    .store(
                        variadic_arguments,
                        word.into(),
                        hart.register(reg::A0 + number),
                    )
                    .map_err(|_| Stop::OutOfStack)?;
            }
        }
        self.push_frame(code, memory)?;
        self.frame_mut().stack_top = stack_top;

        let channel = &mut self.channel(hart, memory);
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
                (_, &Passing::ByReference(place)) => self.receive_address(place, channel)?,
                (Parameter::Aggregate(layout), Passing::Pieces(pieces)) => {
                    let copy = self.allocate(layout.size, layout.align, None, channel.memory)?;
                    self.receive_aggregate(pieces, &copy, origin, channel)?;
                    copy
                }
                (Parameter::Result(layout), Passing::Pieces(_)) => {
                    result = self.allocate(layout.size, layout.align, None, channel.memory)?;
                    result
                }
            };
            self.set(value, datum);
        }
        self.frame_mut().machine_caller = Some(Box::new(MachineCaller {
            return_address: hart.register(reg::RA),
            variadic_arguments,
            preserved: CONTINUATION.map(|register| hart.register(register)),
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
        hart: &mut Hart,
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
        let channel = &mut self.channel(hart, memory);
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
        for (register, value) in CONTINUATION.into_iter().zip(caller.preserved) {
            hart.set_register(register, value);
        }
        hart.set_register(reg::SP, self.pop_frame().stack_top);
        hart.pc = caller.return_address & !1;
        Ok(())
    }
}
