//! What the interpreter needs of a target: its calling convention, its registers, and a way to run
//! its machine code. Each target's own crate decides where values go; this only gives the answers
//! one form.

pub mod riscv;
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
pub mod x86;

use callpipe_core::Origin;
use callpipe_ir::{Aggregate, Signature, Type};
use callpipe_machine::memory::Memory;
use smallvec::SmallVec;

use crate::datum::Datum;
use crate::frames::{Interpreter, Stop};

/// The alignment of the stack pointer at a call, on every target.
pub const STACK_ALIGN: u32 = 16;

/// Where a part of a value travels.
#[derive(Clone, Copy)]
pub enum Place {
    /// In the integer register with this number.
    Integer(u8),
    /// In the floating-point register with this number.
    Float(u8),
    /// At this depth of the x87's stack.
    #[cfg(all(target_arch = "x86_64", target_os = "linux"))]
    X87(u8),
    /// At this offset from the stack pointer at the call.
    Stack(i64),
}

/// The `bytes` at `offset` within a value.
#[derive(Clone, Copy)]
pub struct Piece {
    pub offset: u32,
    pub bytes: u32,
    pub place: Place,
}

/// How one value is passed.
pub enum Passing {
    Pieces(SmallVec<[Piece; 2]>),
    /// As the address of a copy, or for a result that of its destination.
    ByReference(Place),
    /// As a copy at this offset from the stack pointer at the call.
    #[cfg_attr(
        not(all(target_arch = "x86_64", target_os = "linux")),
        expect(dead_code)
    )]
    OnStack(i64),
}

/// Where everything goes for one signature.
pub struct Convention {
    pub parameters: SmallVec<[Passing; 6]>,
    /// For a scalar result.
    pub result: Option<Passing>,
    /// How many integer and how many floating-point argument registers are taken.
    pub registers: [u8; 2],
    pub stack_bytes: i64,
    pub stack_align: u32,
}

/// The words of a `va_list` that has not been used yet.
pub type VaList = SmallVec<[u64; 3]>;

/// The type that `va_arg` asks for.
#[derive(Clone, Copy)]
pub enum Variadic<'a> {
    Scalar(Type),
    Aggregate(&'a Aggregate),
}

/// A processor that is stopped at a stub.
pub trait Cpu {
    fn convention(&self, signature: &Signature) -> Convention;

    /// Five integer registers that calls preserve and `setjmp` saves.
    fn preserved(&self) -> [u8; 5];

    /// The bits of a place that is not on the stack.
    fn get(&mut self, place: Place) -> i128;

    /// Puts a value of `bytes` in a place that is not on the stack.
    fn set(&mut self, place: Place, bytes: u32, bits: i128);

    fn pc(&self) -> u64;

    /// At the start of a function: the stack pointer at the call, and the return address.
    fn caller(&mut self, memory: &Memory) -> Result<(u64, u64), Stop>;

    /// Starts a call, whose arguments take `float_registers`.
    fn call(&mut self, call: Jump, float_registers: u8, memory: &mut Memory) -> Result<(), Stop>;

    /// Ends a call, whose result is at `result` if it travels through memory.
    fn return_from(&mut self, stack_pointer: u64, return_address: u64, result: Option<u64>);

    /// At the start of a variadic function, saves the registers that may hold further arguments.
    fn start_variadic(
        &mut self,
        convention: &Convention,
        interpreter: &mut Interpreter,
        memory: &mut Memory,
    ) -> Result<VaList, Stop>;

    /// Steps the `va_list` at `list` past an argument, and returns where that argument is.
    fn next_variadic(
        &self,
        list: &Datum,
        wanted: Variadic,
        origin: Origin,
        interpreter: &mut Interpreter,
        memory: &mut Memory,
    ) -> Result<Datum, Stop>;
}

/// The start of a call.
#[derive(Clone, Copy)]
pub struct Jump {
    pub target: u64,
    pub stack_pointer: u64,
    pub return_address: u64,
}

impl Interpreter<'_> {
    /// Moves the pointer at `cursor` past a value among words in memory, and returns where that is.
    fn step_over(
        &mut self,
        cursor: &Datum,
        (size, align): (u64, u32),
        origin: Origin,
        memory: &mut Memory,
    ) -> Result<Datum, Stop> {
        let (objects, word) = (&mut self.objects, self.word);
        let next = objects.load(objects.pointer.into(), cursor, origin, memory)?;
        let next = objects.address(next.require("a `va_list`", origin)?);
        let align = u64::from(align.max(word));
        let start = next.wrapping_add(align - 1) & !(align - 1);
        let after = objects.raw_pointer(start.wrapping_add(size.next_multiple_of(word.into())));
        objects.store(word, cursor, &after, origin, memory)?;
        Ok(objects.raw_pointer(start))
    }
}
