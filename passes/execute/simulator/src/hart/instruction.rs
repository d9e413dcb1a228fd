//! What instructions mean.
//!
//! The decoder knows about two hundred operations. Most differ only in a parameter (the width, the
//! second operand, the precision), so [`action`] sorts them into a few kinds, and everything that
//! executes or translates works on those.

use std::cmp::Ordering;

use callpipe_guest::memory::Memory;
use callpipe_riscv::isa::custom::CustomSet;
use callpipe_riscv::isa::vector::{Operand, VectorOp};
use callpipe_riscv::isa::{Op, Xlen, instruction_length};

use super::{Fault, FloatOperation, Integer, IntegerType, Precision, SignSource, signed, unsigned};

/// The destination of an instruction that writes to `x0`.
pub const DISCARD: u8 = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Condition {
    Equal,
    NotEqual,
    Less,
    GreaterOrEqual,
    LessUnsigned,
    GreaterOrEqualUnsigned,
}

impl Condition {
    /// Sign extension keeps both orders, so this serves RV32 too.
    #[inline(always)]
    pub fn holds(self, a: u64, b: u64) -> bool {
        match self {
            Condition::Equal => a == b,
            Condition::NotEqual => a != b,
            Condition::Less => (a as i64) < b as i64,
            Condition::GreaterOrEqual => a as i64 >= b as i64,
            Condition::LessUnsigned => a < b,
            Condition::GreaterOrEqualUnsigned => a >= b,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Atomic {
    LoadReserved,
    StoreConditional,
    Swap,
    Update(Integer),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CsrUpdate {
    Write,
    Set,
    Clear,
}

impl CsrUpdate {
    /// The new value of a register.
    #[inline]
    pub fn apply(self, old: u64, operand: u64) -> u64 {
        match self {
            CsrUpdate::Write => operand,
            CsrUpdate::Set => old | operand,
            CsrUpdate::Clear => old & !operand,
        }
    }
}

/// A kind of instruction. Sizes are in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    /// `rd = immediate`.
    Constant,
    /// `rd = rs1 op rs2`, or with the immediate for `rs2`; on the low 32 bits if `word`.
    Integer {
        operation: Integer,
        word: bool,
        immediate: bool,
    },
    Load {
        size: u8,
        signed: bool,
    },
    Store {
        size: u8,
    },
    FloatLoad(Precision),
    FloatStore(Precision),
    Float(FloatOperation, Precision),
    Atomic {
        operation: Atomic,
        size: u8,
    },
    /// With `immediate`, the number in `rs1` is itself the operand.
    Csr {
        update: CsrUpdate,
        immediate: bool,
    },
    /// The immediate is the whole word, and the registers are only the scalar ones.
    Vector {
        op: VectorOp,
        writes_float: bool,
    },
    /// The instruction with this number in the hart's [`CustomSet`].
    Custom(u8),
    Branch(Condition),
    Jump,
    JumpRegister,
    /// With one hart and no devices, there is nothing to order.
    Fence,
    FenceInstructions,
    Call,
    Breakpoint,
}

/// What an operation does, unless it is privileged or a pseudo-instruction.
#[rustfmt::skip]
pub(crate) const fn action(op: Op, xlen: Xlen) -> Option<Action> {
    use {FloatOperation as F, Integer as I, IntegerType as T, Precision::{Double, Single}};

    const fn registers(operation: Integer, word: bool) -> Action {
        Action::Integer { operation, word: word && operation.depends_on_width(), immediate: false }
    }
    const fn immediate(operation: Integer, word: bool) -> Action {
        Action::Integer { operation, word: word && operation.depends_on_width(), immediate: true }
    }
    const fn load(size: u8, signed: bool) -> Action { Action::Load { size, signed } }
    const fn atomic(operation: Atomic, size: u8) -> Action { Action::Atomic { operation, size } }
    const fn update(operation: Integer, size: u8) -> Action { atomic(Atomic::Update(operation), size) }
    const fn csr(update: CsrUpdate, immediate: bool) -> Action { Action::Csr { update, immediate } }
    const fn fused(negate_product: bool, negate_addend: bool) -> FloatOperation {
        F::MultiplyAdd { negate_product, negate_addend }
    }

    macro_rules! with_floats {
        ({ $($arms:tt)* } $($single:ident $double:ident => $operation:expr,)*) => {
            match op {
                $(Op::$single => Action::Float($operation, Single),
                  Op::$double => Action::Float($operation, Double),)*
                $($arms)*
            }
        };
    }

    // Every RV32 operation is what RV64 calls a word operation.
    let narrow = matches!(xlen, Xlen::Rv32);
    Some(with_floats!({
        Op::Lui | Op::Auipc => Action::Constant,
        Op::Jal => Action::Jump,
        Op::Jalr => Action::JumpRegister,
        Op::Beq => Action::Branch(Condition::Equal),
        Op::Bne => Action::Branch(Condition::NotEqual),
        Op::Blt => Action::Branch(Condition::Less),
        Op::Bge => Action::Branch(Condition::GreaterOrEqual),
        Op::Bltu => Action::Branch(Condition::LessUnsigned),
        Op::Bgeu => Action::Branch(Condition::GreaterOrEqualUnsigned),

        Op::Lb => load(1, true),   Op::Lbu => load(1, false),   Op::Sb => Action::Store { size: 1 },
        Op::Lh => load(2, true),   Op::Lhu => load(2, false),   Op::Sh => Action::Store { size: 2 },
        Op::Lw => load(4, true),   Op::Lwu => load(4, false),   Op::Sw => Action::Store { size: 4 },
        Op::Ld => load(8, true),                                Op::Sd => Action::Store { size: 8 },
        Op::Flw => Action::FloatLoad(Single),                   Op::Fsw => Action::FloatStore(Single),
        Op::Fld => Action::FloatLoad(Double),                   Op::Fsd => Action::FloatStore(Double),

        Op::Add => registers(I::Add, narrow),                   Op::Addi => immediate(I::Add, narrow),
        Op::Addw => registers(I::Add, true),                    Op::Addiw => immediate(I::Add, true),
        Op::Sub => registers(I::Subtract, narrow),              Op::Subw => registers(I::Subtract, true),
        Op::And => registers(I::And, narrow),                   Op::Andi => immediate(I::And, narrow),
        Op::Or => registers(I::Or, narrow),                     Op::Ori => immediate(I::Or, narrow),
        Op::Xor => registers(I::Xor, narrow),                   Op::Xori => immediate(I::Xor, narrow),
        Op::Slt => registers(I::Less, narrow),                  Op::Slti => immediate(I::Less, narrow),
        Op::Sltu => registers(I::LessUnsigned, narrow),         Op::Sltiu => immediate(I::LessUnsigned, narrow),
        Op::Sll => registers(I::ShiftLeft, narrow),             Op::Slli => immediate(I::ShiftLeft, narrow),
        Op::Sllw => registers(I::ShiftLeft, true),              Op::Slliw => immediate(I::ShiftLeft, true),
        Op::Srl => registers(I::ShiftRight, narrow),            Op::Srli => immediate(I::ShiftRight, narrow),
        Op::Srlw => registers(I::ShiftRight, true),             Op::Srliw => immediate(I::ShiftRight, true),
        Op::Sra => registers(I::ShiftRightSigned, narrow),      Op::Srai => immediate(I::ShiftRightSigned, narrow),
        Op::Sraw => registers(I::ShiftRightSigned, true),       Op::Sraiw => immediate(I::ShiftRightSigned, true),

        Op::Mul => registers(I::Multiply, narrow),              Op::Mulw => registers(I::Multiply, true),
        Op::Mulh => registers(I::MultiplyHigh, narrow),
        Op::Mulhsu => registers(I::MultiplyHighMixed, narrow),
        Op::Mulhu => registers(I::MultiplyHighUnsigned, narrow),
        Op::Div => registers(I::Divide, narrow),                Op::Divw => registers(I::Divide, true),
        Op::Divu => registers(I::DivideUnsigned, narrow),       Op::Divuw => registers(I::DivideUnsigned, true),
        Op::Rem => registers(I::Remainder, narrow),             Op::Remw => registers(I::Remainder, true),
        Op::Remu => registers(I::RemainderUnsigned, narrow),    Op::Remuw => registers(I::RemainderUnsigned, true),

        Op::AddUw => registers(I::ShiftWordAdd(0), false),      Op::SlliUw => immediate(I::ShiftWordLeft, false),
        Op::Sh1add => registers(I::ShiftAdd(1), narrow),        Op::Sh1addUw => registers(I::ShiftWordAdd(1), false),
        Op::Sh2add => registers(I::ShiftAdd(2), narrow),        Op::Sh2addUw => registers(I::ShiftWordAdd(2), false),
        Op::Sh3add => registers(I::ShiftAdd(3), narrow),        Op::Sh3addUw => registers(I::ShiftWordAdd(3), false),
        Op::Andn => registers(I::AndNot, narrow),               Op::Orn => registers(I::OrNot, narrow),
        Op::Xnor => registers(I::XorNot, narrow),
        Op::Min => registers(I::Minimum, narrow),               Op::Minu => registers(I::MinimumUnsigned, narrow),
        Op::Max => registers(I::Maximum, narrow),               Op::Maxu => registers(I::MaximumUnsigned, narrow),
        Op::Rol => registers(I::RotateLeft, narrow),            Op::Rolw => registers(I::RotateLeft, true),
        Op::Ror => registers(I::RotateRight, narrow),           Op::Rori => immediate(I::RotateRight, narrow),
        Op::Rorw => registers(I::RotateRight, true),            Op::Roriw => immediate(I::RotateRight, true),
        Op::Clz => immediate(I::LeadingZeros, narrow),          Op::Clzw => immediate(I::LeadingZeros, true),
        Op::Ctz => immediate(I::TrailingZeros, narrow),         Op::Ctzw => immediate(I::TrailingZeros, true),
        Op::Cpop => immediate(I::CountOnes, narrow),            Op::Cpopw => immediate(I::CountOnes, true),
        Op::SextB => immediate(I::ExtendByte, narrow),          Op::SextH => immediate(I::ExtendHalf, narrow),
        Op::ZextH => immediate(I::ZeroExtendHalf, narrow),
        Op::OrcB => immediate(I::FillBytes, narrow),            Op::Rev8 => immediate(I::ReverseBytes, narrow),
        Op::Bclr => registers(I::ClearBit, narrow),             Op::Bclri => immediate(I::ClearBit, narrow),
        Op::Bext => registers(I::ExtractBit, narrow),           Op::Bexti => immediate(I::ExtractBit, narrow),
        Op::Binv => registers(I::InvertBit, narrow),            Op::Binvi => immediate(I::InvertBit, narrow),
        Op::Bset => registers(I::SetBit, narrow),               Op::Bseti => immediate(I::SetBit, narrow),
        Op::CzeroEqz => registers(I::ZeroIfZero, narrow),       Op::CzeroNez => registers(I::ZeroUnlessZero, narrow),

        Op::LrW => atomic(Atomic::LoadReserved, 4),             Op::LrD => atomic(Atomic::LoadReserved, 8),
        Op::ScW => atomic(Atomic::StoreConditional, 4),         Op::ScD => atomic(Atomic::StoreConditional, 8),
        Op::AmoswapW => atomic(Atomic::Swap, 4),                Op::AmoswapD => atomic(Atomic::Swap, 8),
        Op::AmoaddW => update(I::Add, 4),                       Op::AmoaddD => update(I::Add, 8),
        Op::AmoxorW => update(I::Xor, 4),                       Op::AmoxorD => update(I::Xor, 8),
        Op::AmoandW => update(I::And, 4),                       Op::AmoandD => update(I::And, 8),
        Op::AmoorW => update(I::Or, 4),                         Op::AmoorD => update(I::Or, 8),
        Op::AmominW => update(I::Minimum, 4),                   Op::AmominD => update(I::Minimum, 8),
        Op::AmomaxW => update(I::Maximum, 4),                   Op::AmomaxD => update(I::Maximum, 8),
        Op::AmominuW => update(I::MinimumUnsigned, 4),          Op::AmominuD => update(I::MinimumUnsigned, 8),
        Op::AmomaxuW => update(I::MaximumUnsigned, 4),          Op::AmomaxuD => update(I::MaximumUnsigned, 8),

        Op::Csrrw => csr(CsrUpdate::Write, false),              Op::Csrrwi => csr(CsrUpdate::Write, true),
        Op::Csrrs => csr(CsrUpdate::Set, false),                Op::Csrrsi => csr(CsrUpdate::Set, true),
        Op::Csrrc => csr(CsrUpdate::Clear, false),              Op::Csrrci => csr(CsrUpdate::Clear, true),
        Op::Fence | Op::FenceTso => Action::Fence,
        Op::FenceI => Action::FenceInstructions,
        Op::Ecall => Action::Call,
        Op::Ebreak => Action::Breakpoint,
        _ => return None,
    }
        FaddS    FaddD    => F::Add,
        FsubS    FsubD    => F::Subtract,
        FmulS    FmulD    => F::Multiply,
        FdivS    FdivD    => F::Divide,
        FsqrtS   FsqrtD   => F::SquareRoot,
        FmaddS   FmaddD   => fused(false, false),
        FmsubS   FmsubD   => fused(false, true),
        FnmsubS  FnmsubD  => fused(true, false),
        FnmaddS  FnmaddD  => fused(true, true),
        FsgnjS   FsgnjD   => F::InjectSign(SignSource::Same),
        FsgnjnS  FsgnjnD  => F::InjectSign(SignSource::Opposite),
        FsgnjxS  FsgnjxD  => F::InjectSign(SignSource::Product),
        FminS    FminD    => F::Extreme(Ordering::Less),
        FmaxS    FmaxD    => F::Extreme(Ordering::Greater),
        FeqS     FeqD     => F::Equal,
        FltS     FltD     => F::Less,
        FleS     FleD     => F::LessOrEqual,
        FclassS  FclassD  => F::Classify,
        FcvtWS   FcvtWD   => F::ToInteger(T::I32),
        FcvtWuS  FcvtWuD  => F::ToInteger(T::U32),
        FcvtLS   FcvtLD   => F::ToInteger(T::I64),
        FcvtLuS  FcvtLuD  => F::ToInteger(T::U64),
        FcvtSW   FcvtDW   => F::FromInteger(T::I32),
        FcvtSWu  FcvtDWu  => F::FromInteger(T::U32),
        FcvtSL   FcvtDL   => F::FromInteger(T::I64),
        FcvtSLu  FcvtDLu  => F::FromInteger(T::U64),
        FcvtSD   FcvtDS   => F::FromOtherPrecision,
        FmvXW    FmvXD    => F::ToBits,
        FmvWX    FmvDX    => F::FromBits,
    ))
}

/// An instruction at its address. Operands that it does not have are zero.
#[derive(Clone, Copy, Debug)]
pub struct Instruction {
    pub pc: u64,
    /// The operand, offset or CSR number; for `auipc`, branches and `jal`, with `pc` added in.
    pub immediate: u64,
    pub action: Action,
    /// An integer destination is never 0, but [`DISCARD`].
    pub rd: u8,
    pub rs1: u8,
    pub rs2: u8,
    pub rs3: u8,
    pub rounding: u8,
    pub length: u8,
}

/// The encoding of the instruction at `pc`.
#[inline]
pub(crate) fn fetch_bits(memory: &Memory, pc: u64) -> Result<u32, Fault> {
    // The manual lets a 16-bit instruction end the last page of code.
    let half = |address| match memory.code(address, 2) {
        Ok(bytes) => Ok(u16::from_le_bytes([bytes[0], bytes[1]])),
        Err(fault) => Err(Fault::Memory(fault)),
    };
    let low = half(pc)?;
    let high = if instruction_length(low) == 4 {
        half(pc + 2)?
    } else {
        0
    };
    Ok(u32::from(high) << 16 | u32::from(low))
}

impl Instruction {
    pub fn fetch(
        memory: &Memory,
        pc: u64,
        xlen: Xlen,
        custom: &CustomSet,
    ) -> Result<Instruction, Fault> {
        let bits = fetch_bits(memory, pc)?;
        let illegal = Fault::IllegalInstruction(bits);
        let decoded = custom.decode(bits, xlen).ok_or(illegal)?;
        let mut action = match action(decoded.op, xlen) {
            Some(action) => action,
            None if decoded.op == Op::Custom => Action::Custom(decoded.rm),
            None => return Instruction::vector(pc, bits).ok_or(illegal),
        };
        let (mut rs1, mut rs2, mut immediate) = (decoded.rs1, decoded.rs2, decoded.imm as u64);
        match (decoded.op, action) {
            (Op::Auipc, _) => immediate = signed(xlen, pc.wrapping_add(immediate)),
            (_, Action::Branch(_) | Action::Jump) => {
                immediate = unsigned(xlen, pc.wrapping_add(immediate))
            }
            // `li` and `mv` are frequent enough to have one form each.
            (Op::Addi | Op::Addiw, _) if rs1 == 0 => action = Action::Constant,
            (Op::Addi, _) if immediate == 0 => action = Action::MOVE,
            (Op::Add, _) if rs1 == 0 => (action, rs1, rs2) = (Action::MOVE, rs2, 0),
            _ => {}
        }
        let is_discarded = decoded.rd == 0 && !action.writes_float();
        Ok(Instruction {
            pc,
            immediate,
            action,
            rd: if is_discarded { DISCARD } else { decoded.rd },
            rs1,
            rs2,
            rs3: decoded.rs3,
            rounding: decoded.rm,
            length: decoded.length,
        })
    }

    #[inline(never)]
    fn vector(pc: u64, word: u32) -> Option<Instruction> {
        use Operand::*;
        let op = VectorOp::decode(word)?;
        let register = |kinds: &[Operand]| {
            let found = kinds.iter().find(|&&kind| op.row().has(kind));
            found.map_or(0, |operand| operand.extract(word) as u8)
        };
        let writes_float = op.row().has(Fd);
        Some(Instruction {
            pc,
            immediate: word as i32 as u64,
            action: Action::Vector { op, writes_float },
            rd: match register(&[Rd, Fd]) {
                0 if !writes_float => DISCARD,
                number => number,
            },
            rs1: register(&[Rs1, Fs1, Base]),
            rs2: register(&[Rs2]),
            rs3: 0,
            rounding: 0,
            length: 4,
        })
    }

    /// The address of the instruction after this one.
    pub fn next(&self) -> u64 {
        self.pc + u64::from(self.length)
    }

    /// Turns the `jalr` of `call` and `tail` into a direct jump, given the `auipc` before it.
    #[inline]
    pub fn after(mut self, previous: Option<&Instruction>, xlen: Xlen) -> Instruction {
        if let Some(previous) = previous
            && (previous.action, self.action) == (Action::Constant, Action::JumpRegister)
            && previous.rd == self.rs1
        {
            self.immediate = unsigned(xlen, previous.immediate.wrapping_add(self.immediate)) & !1;
            (self.action, self.rs1) = (Action::Jump, 0);
        }
        self
    }
}

impl Action {
    /// The action of `mv`, whose immediate is 0.
    pub const MOVE: Action = Action::Integer {
        operation: Integer::Add,
        word: false,
        immediate: true,
    };

    /// Whether `rs1` (0), `rs2` (1) or `rs3` (2) of a scalar action is a floating-point register.
    pub const fn reads_float(self, operand: usize) -> bool {
        match self {
            Action::FloatStore(_) => operand == 1,
            Action::Float(operation, _) => operand < operation.float_sources(),
            _ => false,
        }
    }

    /// Whether `rd` is a floating-point register.
    pub const fn writes_float(self) -> bool {
        match self {
            Action::FloatLoad(_) => true,
            Action::Vector { writes_float, .. } => writes_float,
            Action::Float(operation, _) => !operation.makes_integer(),
            _ => false,
        }
    }
}
