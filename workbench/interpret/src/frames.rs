//! The interpreter's state, and calls between interpreted functions.
//!
//! Registers live on the host and stack objects on the guest's own stack, where machine code can
//! reach them. Frames are data, not host calls, so `longjmp` can drop any number of them.

use callpipe_core::{Diagnostic, Name, Origin};
use callpipe_ir::{Block, Parameter, Signature, Value};
use callpipe_machine::memory::Memory;
use cranelift_entity::{EntityRef, SecondaryMap};
use rustc_hash::FxHashMap;

use crate::boundary::MachineCaller;
use crate::code::{Code, Home};
use crate::datum::{Datum, Source};
use crate::heap::Allocator;
use crate::objects::Objects;
use crate::targets::STACK_ALIGN;
use crate::{Sample, Settings};

/// The registers of all frames together: 512 MiB of them.
const MAX_REGISTERS: usize = 16 << 20;

/// Why the interpreter cannot go on.
pub enum Stop {
    Undefined(Box<Diagnostic>),
    /// The program may be right, but the interpreter cannot follow it.
    Unsupported(Box<Diagnostic>),
    OutOfSteps,
    OutOfStack,
}

impl From<Box<Diagnostic>> for Stop {
    fn from(diagnostic: Box<Diagnostic>) -> Self {
        Self::Undefined(diagnostic)
    }
}

pub fn undefined(origin: Origin, message: impl Into<String>) -> Stop {
    Stop::Undefined(Box::new(Diagnostic::error(origin, message)))
}

/// A call that is under way.
pub struct Frame<'a> {
    pub code: &'a Code<'a>,
    /// The index of its first register.
    pub base: usize,
    /// The call at which it waits, unless it is running.
    pub step: usize,
    /// Tells it from earlier frames at the same depth.
    pub serial: u32,
    /// The stack pointer at the call.
    pub stack_top: u64,
    /// How many stack objects are its callers'.
    pub outer_objects: usize,
    /// Where to return to, if machine code made the call.
    pub machine_caller: Option<Box<MachineCaller>>,
    /// Its registers as they were at each step that can return twice.
    pub saved: Vec<(usize, Vec<Datum>)>,
}

pub struct Interpreter<'a> {
    pub settings: &'a Settings,
    /// The size of a pointer.
    pub word: u32,
    /// Each interpreted function, by the address of its stub.
    pub functions: FxHashMap<u64, &'a Code<'a>>,
    pub allocators: FxHashMap<u64, Allocator>,
    pub return_stub: u64,
    pub trap_stub: u64,
    pub objects: Objects,
    pub frames: Vec<Frame<'a>>,
    pub registers: Vec<Datum>,
    pub stack_pointer: u64,
    /// The address of each object on the stack, oldest first.
    pub stack_objects: Vec<u64>,
    /// Whether the processor's NaNs are not all positive, as [`callpipe_ir::evaluate`]'s are.
    pub nans_have_signs: bool,
    /// Whether a call passes a value in a register of which the interpreter reaches only a part.
    pub needs_wide_register: fn(&Signature) -> bool,
    pub calls: u32,
    pub steps: u64,
    pub samples: Vec<Sample>,
    pub visits: SecondaryMap<Block, u64>,
}

impl<'a> Interpreter<'a> {
    pub fn frame(&self) -> &Frame<'a> {
        self.frames.last().expect("a function is running")
    }

    pub fn frame_mut(&mut self) -> &mut Frame<'a> {
        self.frames.last_mut().expect("a function is running")
    }

    #[inline]
    pub fn get(&self, value: Value) -> Datum {
        let frame = self.frame();
        *frame.code.datum(
            frame.code.homes[value.index()],
            &self.registers[frame.base..],
        )
    }

    #[inline]
    pub fn set(&mut self, value: Value, datum: Datum) {
        let frame = self.frame();
        if let Home::Register(register) = frame.code.homes[value.index()] {
            let index = frame.base + register as usize;
            self.registers[index] = datum;
        }
    }

    /// Takes room from the stack, and returns its address.
    pub fn reserve(&mut self, size: u64, align: u32, memory: &Memory) -> Result<u64, Stop> {
        // Even an empty object has an address of its own.
        let size = size.max(1);
        let start = self.stack_pointer.saturating_sub(size) & !(u64::from(align) - 1);
        memory.bytes(start, size).map_err(|_| Stop::OutOfStack)?;
        self.stack_pointer = start;
        Ok(start)
    }

    /// Puts an uninitialised object on the stack.
    pub fn allocate(
        &mut self,
        size: u64,
        align: u32,
        name: Option<Name>,
        memory: &mut Memory,
    ) -> Result<Datum, Stop> {
        let start = self.reserve(size, align, memory)?;
        self.stack_objects.push(start);
        let pointer = self.objects.create(start, size, name);
        self.objects.forget_contents(&pointer, memory);
        Ok(pointer)
    }

    /// Moves the stack pointer back, and ends what the running function had allocated below it.
    pub fn restore_stack(&mut self, stack_pointer: u64) {
        let outer = self.frame().outer_objects;
        while self.stack_objects.len() > outer
            && let Some(start) = self.stack_objects.pop_if(|start| *start < stack_pointer)
        {
            self.objects.destroy(start);
        }
        self.stack_pointer = stack_pointer;
    }

    /// Starts a call of `code`, whose parameters are still to be set.
    pub fn push_frame(&mut self, code: &'a Code<'a>, memory: &mut Memory) -> Result<(), Stop> {
        let caller = self.frames.last();
        let base = caller.map_or(0, |caller| caller.base + caller.code.register_count);
        let end = base + code.register_count;
        if end > MAX_REGISTERS {
            return Err(Stop::OutOfStack);
        }
        if self.registers.len() < end {
            self.registers.resize(end, Datum::default());
        }
        self.calls = self.calls.wrapping_add(1);
        self.frames.push(Frame {
            code,
            base,
            step: 0,
            serial: self.calls,
            stack_top: self.stack_pointer,
            outer_objects: self.stack_objects.len(),
            machine_caller: None,
            saved: Vec::new(),
        });
        // Every call takes some stack, so that endless recursion ends.
        self.reserve(1, STACK_ALIGN, memory)?;
        for &(register, name) in &code.variables {
            self.registers[base + register as usize] = Datum::undefined(Source::Variable(name));
        }
        for uses in code.slot_addresses.chunk_by(|a, b| a.0 == b.0) {
            let slot = code.function[uses[0].0];
            let pointer = self.allocate(slot.size, slot.align, slot.name, memory)?;
            for &(_, register, offset) in uses {
                let bits = self.objects.pointer.wrap(pointer.bits + i128::from(offset));
                self.registers[base + register as usize] = Datum { bits, ..pointer };
            }
        }
        Ok(())
    }

    pub fn pop_frame(&mut self) -> Frame<'a> {
        let frame = self.frames.pop().expect("a function is running");
        for start in self.stack_objects.drain(frame.outer_objects..) {
            self.objects.destroy(start);
        }
        self.stack_pointer = frame.stack_top;
        frame
    }

    /// Starts a call whose signature is the callee's own, so that no convention is needed.
    pub fn call_directly(
        &mut self,
        code: &'a Code<'a>,
        args: &[Datum],
        origin: Origin,
        memory: &mut Memory,
    ) -> Result<(), Stop> {
        self.push_frame(code, memory)?;
        let function = code.function;
        let parameters = function.parameters(function.entry()).iter();
        for ((&value, kind), arg) in parameters.zip(&function.signature().parameters).zip(args) {
            let mut datum = *arg;
            if let Parameter::Aggregate(layout) = kind {
                datum = self.allocate(layout.size, layout.align, None, memory)?;
                self.objects
                    .copy(&datum, arg, layout.size, origin, memory)?;
            }
            self.set(value, datum);
        }
        Ok(())
    }
}
