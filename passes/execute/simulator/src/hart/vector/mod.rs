//! The vector unit: its registers, and what the instructions of the V extension do to them.
//!
//! An instruction first *unpacks* its operands into arrays of 64-bit numbers, then computes on
//! those, and last packs the result into its register group. So each operation is written once for
//! all element widths, and operands may overlap in any way.
//!
//! Where the specification leaves a choice, agnostic elements keep their values, `vl` is as large
//! as it may be, unordered sums go in order, and an access that faults changes nothing.

mod across;
mod estimate;
mod float;
mod groups;
mod integer;
mod lanes;
mod memory;
mod work;

use std::borrow::Cow;

use callpipe_guest::memory::{Memory, MemoryFault};
use callpipe_riscv::isa::Xlen;
use callpipe_riscv::isa::vector::{
    Operand, Operation, Row, UNMASKED, VectorOp, VectorType, WIDEST,
};

use super::{CsrUpdate, Hart, signed, unsigned};
use crate::float::{Environment, Rounding, Single};
use groups::{Groups, Registers};
use lanes::Scratch;
pub use work::VectorWork;

/// The bits in a vector register, VLEN: a power of two from 128 to 65,536.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Vlen(u32);

impl Vlen {
    /// The least that the V extension allows.
    pub const LEAST: Vlen = Vlen(128);

    /// The length with that many bits, if there is one.
    pub fn new(bits: u32) -> Option<Vlen> {
        (bits.is_power_of_two() && (128..=1 << 16).contains(&bits)).then_some(Vlen(bits))
    }

    /// The bytes in a register, `vlenb`.
    pub fn bytes(self) -> usize {
        self.0 as usize / 8
    }
}

/// The numbers of the control registers.
pub mod csr {
    /// The first element that the next instruction works on.
    pub const VSTART: u64 = 0x008;
    /// Whether a fixed-point result has saturated.
    pub const VXSAT: u64 = 0x009;
    /// The rounding mode of fixed-point arithmetic.
    pub const VXRM: u64 = 0x00a;
    /// Those two together.
    pub const VCSR: u64 = 0x00f;
    /// The number of elements that instructions work on.
    pub const VL: u64 = 0xc20;
    /// Their width and grouping.
    pub const VTYPE: u64 = 0xc21;
    /// The bytes in a register.
    pub const VLENB: u64 = 0xc22;
}

/// The state that the V extension adds to a processor.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VectorUnit {
    registers: Registers,
    /// `vtype`, or `None` while that is illegal.
    ty: Option<VectorType>,
    /// `vl` and `vstart`.
    length: usize,
    start: usize,
    /// `vxrm` and `vxsat`.
    rounding: u8,
    saturated: bool,
    scratch: Scratch,
}

/// Why a vector instruction did not complete.
pub(crate) enum Failure {
    Illegal,
    Memory(MemoryFault),
}

/// One execution of an instruction.
#[derive(Clone, Copy)]
struct Task {
    row: &'static Row,
    word: u32,
    groups: Groups,
    /// The values of `rs1`, or of whatever scalar is in its place, and of `rs2`.
    scalars: [u64; 2],
    xlen: Xlen,
}

impl Task {
    fn is_masked(&self) -> bool {
        self.word & UNMASKED == 0 && self.row.has(Operand::Mask)
    }
}

impl VectorUnit {
    fn new(vlen: Vlen) -> VectorUnit {
        VectorUnit {
            registers: Registers::new(vlen),
            ty: None,
            length: 0,
            start: 0,
            rounding: 0,
            saturated: false,
            scratch: Scratch::default(),
        }
    }

    /// The bytes of all 32 registers, in order.
    pub fn bytes(&self) -> &[u8] {
        &self.registers.bytes
    }

    /// The same, to change.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.registers.bytes
    }

    /// The value of a control register; see [`csr`].
    pub fn control(&self, number: u64, xlen: Xlen) -> Option<u64> {
        Some(match number {
            csr::VSTART => self.start as u64,
            csr::VXSAT => self.saturated.into(),
            csr::VXRM => self.rounding.into(),
            csr::VCSR => u64::from(self.rounding << 1) | u64::from(self.saturated),
            csr::VL => self.length as u64,
            csr::VTYPE => (self.ty).map_or(1 << (xlen.bits() - 1), |ty| ty.to_bits().into()),
            csr::VLENB => self.registers.size as u64,
            _ => return None,
        })
    }

    /// Writes a control register, or returns `None` if it is one that can only be read.
    pub fn set_control(&mut self, number: u64, value: u64) -> Option<()> {
        match number {
            csr::VSTART => self.start = value as usize % (8 * self.registers.size),
            csr::VXSAT => self.saturated = value & 1 != 0,
            csr::VXRM => self.rounding = value as u8 & 3,
            csr::VCSR => (self.rounding, self.saturated) = (value as u8 >> 1 & 3, value & 1 != 0),
            _ => return None,
        }
        Some(())
    }

    /// Sets `vtype`, and `vl` to as many of the `wanted` elements as fit, as `vsetvl` does.
    pub fn configure(&mut self, wanted: u64, ty: u64) {
        self.ty = VectorType::from_bits(ty).filter(|ty| ty.ratio() <= WIDEST);
        self.length = wanted.min(self.capacity() as u64) as usize;
    }

    /// The most elements that a group holds, VLMAX.
    fn capacity(&self) -> usize {
        (self.ty).map_or(0, |ty| (8 * self.registers.size) >> ty.ratio().ilog2())
    }

    /// Does `vsetvli` or one of its kin.
    fn obey_configuration(&mut self, row: &Row, word: u32, [first, second]: [u64; 2]) -> u64 {
        let wanted = match (Operand::Rs1.extract(word), Operand::Rd.extract(word)) {
            (constant, _) if row.has(Operand::Unsigned) => constant as u64,
            (0, 0) => self.length as u64,
            (0, _) => u64::MAX,
            _ => first,
        };
        let ty = match row.operands[2] {
            Operand::Rs2 => second,
            constant => constant.extract(word) as u64,
        };
        self.configure(wanted, ty);
        self.length as u64
    }

    /// Checks an instruction against the present type, and finds its operands.
    #[inline]
    fn prepare(&self, row: &'static Row, word: u32, scalars: [u64; 2], xlen: Xlen) -> Option<Task> {
        let groups = Groups::of(row, word, self.ty)?;
        let first = if row.has(Operand::Signed) {
            Operand::Signed.extract(word) as u64
        } else if row.has(Operand::Unsigned) {
            Operand::Unsigned.extract(word) as u64
        } else if row.has(Operand::Fs1) && groups.second.width == 32 {
            super::floating::unbox::<Single>(scalars[0])
        } else {
            scalars[0]
        };
        Some(Task {
            row,
            word,
            groups,
            scalars: [first, scalars[1]],
            xlen,
        })
    }
}

impl Hart {
    /// The vector unit.
    pub fn vectors(&self) -> Cow<'_, VectorUnit> {
        match &self.vectors {
            Some(unit) => Cow::Borrowed(unit),
            None => Cow::Owned(VectorUnit::new(self.vlen)),
        }
    }

    /// The vector unit, to change.
    pub fn vectors_mut(&mut self) -> &mut VectorUnit {
        (self.vectors).get_or_insert_with(|| VectorUnit::new(self.vlen).into())
    }

    /// The length of the vector registers.
    pub fn vlen(&self) -> Vlen {
        self.vlen
    }

    /// Gives the processor vector registers of that length, all zero.
    pub fn set_vlen(&mut self, vlen: Vlen) {
        (self.vlen, self.vectors) = (vlen, None);
    }

    /// Executes a vector instruction, given its scalar operands, and returns its scalar result.
    /// On a failure nothing has changed.
    #[inline(never)]
    pub(crate) fn execute_vector(
        &mut self,
        op: VectorOp,
        word: u32,
        scalars: [u64; 2],
        memory: &mut Memory,
    ) -> Result<u64, Failure> {
        let (row, xlen) = (op.row(), self.xlen);
        let unit = (self.vectors).get_or_insert_with(|| VectorUnit::new(self.vlen).into());
        let mut result = 0;
        if row.operation == Operation::Configure {
            result = unit.obey_configuration(row, word, scalars.map(|it| unsigned(xlen, it)));
            unit.start = 0;
            return Ok(result);
        }
        let task = &(unit.prepare(row, word, scalars, xlen)).ok_or(Failure::Illegal)?;
        let rounding = match row.is_float() {
            true => Rounding::from_number(self.rounding).ok_or(Failure::Illegal)?,
            false => Rounding::NearestEven,
        };
        if unit.start != 0 && task.must_start_at_zero() {
            return Err(Failure::Illegal);
        }
        match row.operation {
            Operation::Integer(operation) => unit.integer(operation, task),
            Operation::Float(operation) => {
                let flags = &mut self.flags;
                unit.float(operation, task, Environment { rounding, flags })
            }
            Operation::Across(operation) => result = unit.across(operation, task),
            Operation::Load(how) => unit.load(how, task, memory).map_err(Failure::Memory)?,
            Operation::Store(how) => unit.store(how, task, memory).map_err(Failure::Memory)?,
            Operation::Configure => {}
        }
        unit.start = 0;
        Ok(match row.has(Operand::Fd) {
            true => result,
            false => signed(xlen, result),
        })
    }

    /// Reads and perhaps changes a vector control register; `None` if that is illegal.
    #[cold]
    pub(super) fn access_vector_csr(
        &mut self,
        number: u64,
        change: Option<(CsrUpdate, u64)>,
    ) -> Option<u64> {
        let xlen = self.xlen;
        let old = self.vectors_mut().control(number, xlen)?;
        if let Some((update, value)) = change {
            self.vectors_mut()
                .set_control(number, update.apply(old, value))?;
        }
        Some(signed(xlen, old))
    }
}
