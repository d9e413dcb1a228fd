//! The RISC-V processor (a *hart*, or hardware thread) and what each instruction does to it.
//!
//! [`Hart::step`] fetches, decodes and executes one instruction, and is the definition that the
//! engines are held to. The interpreter is the same code specialised and strung together. The
//! translator has its own version of the common cases only: whatever is rare, and every fault, it
//! leaves to `step`.

mod custom;
mod execute;
mod floating;
mod instruction;
mod integer;
pub mod vector;

pub use callpipe_guest::Fault;
use callpipe_riscv::isa::Xlen;
use callpipe_riscv::isa::custom::CustomSet;

pub(crate) use execute::{Bus, Operands, Register};
pub use floating::{FloatOperation, IntegerType, Precision, SignSource};
pub use instruction::{Action, Atomic, Condition, CsrUpdate, DISCARD, Instruction};
pub(crate) use instruction::{action, fetch_bits};
pub use integer::Integer;
use vector::{VectorUnit, Vlen};

/// The state of the processor.
#[derive(Clone, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Hart {
    /// The integer registers, sign-extended on RV32. One more takes what is written to `x0`.
    pub(crate) x: [u64; 33],
    /// The floating-point registers. A `float` has all ones above it, which makes it a NaN if it
    /// is read as a `double` ("NaN boxing").
    pub f: [u64; 32],
    /// The address of the next instruction.
    pub pc: u64,
    /// How many instructions have completed.
    pub instructions: u64,
    /// How many of those belong to the C library.
    pub library_instructions: u64,
    /// The address that the last `lr` reserved, or `NO_RESERVATION`.
    pub(crate) reservation: u64,
    /// `fflags`: the floating-point exceptions so far.
    pub flags: u8,
    /// `frm`: the dynamic rounding mode.
    pub rounding: u8,
    /// The register width.
    pub xlen: Xlen,
    /// The instructions that the pipeline has added. They must not change once it has run.
    pub custom: CustomSet,
    /// The count of `instructions` at which the environment is to be called, as by a timer
    /// interrupt. It is 0 while the program cannot go on.
    pub timer: u64,
    /// Tells the threads of a process apart. It is 0 for the first.
    pub thread: u32,
    pub(crate) vlen: Vlen,
    /// Made when it is first used, so that other programs never pay for it.
    pub(crate) vectors: Option<Box<VectorUnit>>,
}

/// No atomic access can have this address, since it is not aligned.
pub(crate) const NO_RESERVATION: u64 = u64::MAX;

impl Hart {
    /// A processor with every register zero.
    pub fn new(xlen: Xlen, pc: u64) -> Hart {
        Hart {
            x: [0; 33],
            f: [0; 32],
            pc,
            instructions: 0,
            library_instructions: 0,
            reservation: NO_RESERVATION,
            flags: 0,
            rounding: 0,
            xlen,
            custom: CustomSet::default(),
            timer: u64::MAX,
            thread: 0,
            vlen: Vlen::LEAST,
            vectors: None,
        }
    }

    /// An integer register, zero-extended on RV32.
    pub fn register(&self, number: u8) -> u64 {
        self.unsigned(self.x[..32][usize::from(number)])
    }

    /// Writes an integer register. `x0` stays zero.
    pub fn set_register(&mut self, number: u8, value: u64) {
        if number != 0 {
            self.x[..32][usize::from(number)] = self.signed(value);
        }
    }

    /// `fcsr`: the rounding mode and the flags.
    pub fn float_status(&self) -> u64 {
        u64::from(self.rounding << 5 | self.flags)
    }

    /// Writes `fcsr`.
    pub fn set_float_status(&mut self, value: u64) {
        (self.rounding, self.flags) = (value as u8 >> 5, value as u8 & 31);
    }

    fn unsigned(&self, value: u64) -> u64 {
        unsigned(self.xlen, value)
    }

    fn signed(&self, value: u64) -> u64 {
        signed(self.xlen, value)
    }
}

/// The low XLEN bits as an address.
#[inline]
pub(crate) fn unsigned(xlen: Xlen, value: u64) -> u64 {
    match xlen {
        Xlen::Rv32 => value as u32 as u64,
        Xlen::Rv64 => value,
    }
}

/// The low XLEN bits as a register holds them.
#[inline]
pub fn signed(xlen: Xlen, value: u64) -> u64 {
    match xlen {
        Xlen::Rv32 => value as i32 as u64,
        Xlen::Rv64 => value,
    }
}

/// Why an instruction did not simply complete. The program counter still points at it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trap {
    /// `ecall`: a request to the environment.
    Call,
    /// The program went wrong.
    Fault(Fault),
}
