//! Executing one instruction.
//!
//! `Hart::execute` is always inlined. Where its action is a constant, as in each of the
//! interpreter's handlers, the compiler reduces it to the one arm that applies.

use callpipe_guest::memory::{Access, Memory, MemoryFault};
use callpipe_riscv::isa::Xlen;
use callpipe_riscv::isa::vector::{Operand, VectorOp};

use super::instruction::fetch_bits;
use super::vector::Failure;
use super::{Action, Atomic, CsrUpdate, Fault, Hart, Instruction, NO_RESERVATION, Trap, unsigned};

/// What an instruction works on, as in [`Instruction`].
#[derive(Clone, Copy)]
pub(crate) struct Operands {
    pub rd: Register,
    pub rs1: Register,
    pub rs2: Register,
    pub rs3: Register,
    pub rounding: u8,
    pub immediate: u64,
}

/// A register's number or `DISCARD`, as a type whose range spares every access a bounds check.
#[derive(Clone, Copy)]
#[repr(u8)]
#[rustfmt::skip]
pub(crate) enum Register {
    R0, R1, R2, R3, R4, R5, R6, R7, R8, R9, R10, R11, R12, R13, R14, R15, R16, R17, R18, R19, R20,
    R21, R22, R23, R24, R25, R26, R27, R28, R29, R30, R31, Discard,
}

impl Register {
    #[inline]
    pub fn new(number: u8) -> Register {
        use Register::*;
        #[rustfmt::skip]
        const ALL: [Register; 33] = [
            R0, R1, R2, R3, R4, R5, R6, R7, R8, R9, R10, R11, R12, R13, R14, R15, R16, R17, R18,
            R19, R20, R21, R22, R23, R24, R25, R26, R27, R28, R29, R30, R31, Discard,
        ];
        ALL[usize::from(number)]
    }
}

impl Instruction {
    #[inline]
    pub(crate) fn operands(&self) -> Operands {
        Operands {
            rd: Register::new(self.rd),
            rs1: Register::new(self.rs1),
            rs2: Register::new(self.rs2),
            rs3: Register::new(self.rs3),
            rounding: self.rounding,
            immediate: self.immediate,
        }
    }
}

/// A way to reach memory. On RV32 the address may have anything in its upper half.
pub(crate) trait Bus {
    /// Why an instruction did not complete.
    type Error;
    /// Whether an instruction may give up on an unusual case, for the caller to try it again. The
    /// caller then does floating-point arithmetic only in a state that `Environment::suits_host`.
    const IS_QUICK: bool;

    fn load(&mut self, address: u64, size: u8) -> Result<u64, Self::Error>;
    fn store(&mut self, address: u64, size: u8, value: u64) -> Result<(), Self::Error>;
    fn misaligned(&self, address: u64) -> Self::Error;
    fn illegal(&self) -> Self::Error;

    /// The value of `rs1` (0) or `rs2` (1), which the bus may have sooner than the register does.
    #[inline(always)]
    fn integer(&self, _operand: usize, in_register: u64) -> u64 {
        in_register
    }

    /// The same for a floating-point operand.
    #[inline(always)]
    fn float(&self, _operand: usize, in_register: u64) -> u64 {
        in_register
    }
}

/// The bus that allows every legal access and explains every other.
struct Precise<'a> {
    memory: &'a mut Memory,
    xlen: Xlen,
    pc: u64,
}

impl Bus for Precise<'_> {
    type Error = Fault;
    const IS_QUICK: bool = false;

    #[inline]
    fn load(&mut self, address: u64, size: u8) -> Result<u64, Fault> {
        let address = unsigned(self.xlen, address);
        self.memory
            .load(address, size.into())
            .map_err(Fault::Memory)
    }

    #[inline]
    fn store(&mut self, address: u64, size: u8, value: u64) -> Result<(), Fault> {
        let address = unsigned(self.xlen, address);
        self.memory
            .store(address, size.into(), value)
            .map_err(Fault::Memory)
    }

    fn misaligned(&self, address: u64) -> Fault {
        Fault::MisalignedAtomic(address)
    }

    fn illegal(&self) -> Fault {
        fetch_bits(self.memory, self.pc).map_or_else(|fault| fault, Fault::IllegalInstruction)
    }
}

#[inline(always)]
fn sign_extend(value: u64, size: u8) -> u64 {
    let unused = 64 - 8 * u32::from(size);
    ((value << unused) as i64 >> unused) as u64
}

impl Hart {
    /// Executes the instruction at `pc` and counts it. On a trap nothing has changed.
    pub fn step(&mut self, memory: &mut Memory) -> Result<(), Trap> {
        let instruction =
            Instruction::fetch(memory, self.pc, self.xlen, &self.custom).map_err(Trap::Fault)?;
        self.perform(&instruction, memory)
    }

    /// [`Hart::step`], given the instruction at `pc`.
    pub(crate) fn perform(
        &mut self,
        instruction: &Instruction,
        memory: &mut Memory,
    ) -> Result<(), Trap> {
        self.perform_as(instruction.action, instruction, memory)
    }

    /// [`Hart::perform`] with the instruction's action apart, so that it can be a constant.
    #[inline(always)]
    pub(crate) fn perform_as(
        &mut self,
        action: Action,
        instruction: &Instruction,
        memory: &mut Memory,
    ) -> Result<(), Trap> {
        let operands = instruction.operands();
        let (a, b) = (*self.x_mut(operands.rs1), *self.x_mut(operands.rs2));
        let mut next = instruction.next();
        match action {
            Action::Branch(condition) if condition.holds(a, b) => next = operands.immediate,
            Action::Branch(_) => {}
            Action::Jump | Action::JumpRegister => {
                // `jal` has `x0` for `rs1`.
                *self.x_mut(operands.rd) = self.signed(next);
                next = self.unsigned(a.wrapping_add(operands.immediate)) & !1;
            }
            Action::FenceInstructions => memory.invalidate_code(),
            Action::Call => return Err(Trap::Call),
            Action::Breakpoint => return Err(Trap::Fault(Fault::Breakpoint)),
            _ => self
                .execute_precisely(action, operands, self.pc, memory)
                .map_err(Trap::Fault)?,
        }
        self.pc = next;
        self.instructions += 1;
        Ok(())
    }

    /// [`Hart::execute`] for any action that it takes, with every access that is legal.
    #[inline(always)]
    pub(crate) fn execute_precisely(
        &mut self,
        action: Action,
        operands: Operands,
        pc: u64,
        memory: &mut Memory,
    ) -> Result<(), Fault> {
        let mut bus = Precise {
            memory,
            xlen: self.xlen,
            pc,
        };
        if let Action::Vector { op, .. } = action {
            return self.vector(op, operands, &mut bus);
        }
        let result = self.execute(action, operands, &mut bus);
        match (result, action) {
            // An atomic update is a store, even if it is its load that fails.
            (
                Err(Fault::Memory(fault)),
                Action::Atomic {
                    operation: Atomic::Swap | Atomic::Update(_),
                    ..
                },
            ) => Err(Fault::Memory(MemoryFault {
                access: Access::Write,
                ..fault
            })),
            _ => result,
        }
    }

    #[inline(never)]
    fn vector(&mut self, op: VectorOp, operands: Operands, bus: &mut Precise) -> Result<(), Fault> {
        let (word, scalars) = (operands.immediate as u32, self.scalars_of(op, operands));
        match self.execute_vector(op, word, scalars, bus.memory) {
            Ok(result) if op.row().has(Operand::Fd) => *self.f_mut(operands.rd) = result,
            Ok(result) => *self.x_mut(operands.rd) = result,
            Err(Failure::Illegal) => return Err(bus.illegal()),
            Err(Failure::Memory(fault)) => return Err(Fault::Memory(fault)),
        }
        Ok(())
    }

    /// The values of a vector instruction's scalar operands.
    pub(crate) fn scalars_of(&mut self, op: VectorOp, operands: Operands) -> [u64; 2] {
        let first = match op.row().has(Operand::Fs1) {
            true => *self.f_mut(operands.rs1),
            false => *self.x_mut(operands.rs1),
        };
        [first, *self.x_mut(operands.rs2)]
    }

    /// Executes a scalar instruction that neither transfers control nor calls on the environment.
    /// On an error nothing has changed.
    #[inline(always)]
    pub(crate) fn execute<B: Bus>(
        &mut self,
        action: Action,
        operands: Operands,
        bus: &mut B,
    ) -> Result<(), B::Error> {
        let a = bus.integer(0, *self.x_mut(operands.rs1));
        let b = bus.integer(1, *self.x_mut(operands.rs2));
        let address = a.wrapping_add(operands.immediate);
        *self.x_mut(operands.rd) = match action {
            Action::Constant => operands.immediate,

            Action::Integer {
                operation,
                word,
                immediate: false,
            } => operation.apply(word, a, b),
            Action::Integer {
                operation, word, ..
            } => operation.apply(word, a, operands.immediate),
            Action::Load {
                size,
                signed: false,
            } => bus.load(address, size)?,
            Action::Load { size, signed: true } => sign_extend(bus.load(address, size)?, size),
            Action::Store { size } => return bus.store(address, size, b),
            Action::FloatLoad(precision) => {
                *self.f_mut(operands.rd) =
                    bus.load(address, precision.size())? | precision.nan_box();
                return Ok(());
            }
            Action::FloatStore(precision) => {
                let value = bus.float(1, *self.f_mut(operands.rs2));
                return bus.store(address, precision.size(), value);
            }
            Action::Float(operation, precision) => {
                return self
                    .execute_float(operation, precision, operands, bus)
                    .ok_or_else(|| bus.illegal());
            }
            Action::Atomic { operation, size } => {
                self.atomic(operation, size, self.unsigned(a), b, bus)?
            }
            Action::Csr { update, immediate } => {
                let field = operands.rs1 as u64;
                // Setting or clearing with `x0` or 0 does not count as a write.
                let writes = update == CsrUpdate::Write || field != 0;
                let change = writes.then_some((update, if immediate { field } else { a }));
                self.access_csr::<B>(operands.immediate, change)
                    .ok_or_else(|| bus.illegal())?
            }
            Action::Fence => return Ok(()),
            Action::Custom(number) => return self.execute_custom(number, operands, bus),
            Action::Vector { .. }
            | Action::Branch(_)
            | Action::Jump
            | Action::JumpRegister
            | Action::FenceInstructions
            | Action::Call
            | Action::Breakpoint => return Err(bus.illegal()),
        };
        Ok(())
    }

    fn atomic<B: Bus>(
        &mut self,
        operation: Atomic,
        size: u8,
        address: u64,
        operand: u64,
        bus: &mut B,
    ) -> Result<u64, B::Error> {
        if !address.is_multiple_of(size.into()) {
            return Err(bus.misaligned(address));
        }
        if operation == Atomic::StoreConditional {
            let succeeds = self.reservation == address;
            if succeeds {
                bus.store(address, size, operand)?;
            }
            self.reservation = NO_RESERVATION;
            return Ok((!succeeds).into());
        }
        let old = sign_extend(bus.load(address, size)?, size);
        match operation {
            Atomic::Swap => bus.store(address, size, operand)?,
            Atomic::Update(operation) => {
                bus.store(address, size, operation.apply(size == 4, old, operand))?
            }
            _ => self.reservation = address,
        }
        Ok(old)
    }

    /// Reads and perhaps changes a control and status register; `None` if that is illegal.
    #[inline(always)]
    fn access_csr<B: Bus>(&mut self, number: u64, change: Option<(CsrUpdate, u64)>) -> Option<u64> {
        // `fflags`, `frm` and `fcsr` are fields of one register.
        let (shift, mask) = match (number, change) {
            (1, _) => (0, 0x1f),
            (2, _) => (5, 0x07),
            (3, _) => (0, 0xff),
            // `cycle`, `time` and `instret` all count instructions, so that runs repeat.
            (0xc00..=0xc02, None) => return Some(self.signed(self.instructions)),
            (0xc80..=0xc82, None) if self.xlen == Xlen::Rv32 => {
                return Some(self.signed(self.instructions >> 32));
            }
            _ if B::IS_QUICK => return None,
            _ => return self.access_vector_csr(number, change),
        };
        let status = self.float_status();
        let old = status >> shift & mask;
        let new = change.map_or(old, |(update, value)| update.apply(old, value));
        self.set_float_status(status & !(mask << shift) | (new & mask) << shift);
        Some(old)
    }

    #[inline(always)]
    pub(crate) fn x_mut(&mut self, register: Register) -> &mut u64 {
        &mut self.x[register as usize]
    }

    #[inline(always)]
    pub(crate) fn f_mut(&mut self, register: Register) -> &mut u64 {
        &mut self.f[register as usize % 32]
    }
}
