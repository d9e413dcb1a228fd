//! Running a program one instruction at a time, for whatever wants to see each.
//!
//! A [`Watcher`] is shown a [`Step`] before and after it runs. The step names the registers and the
//! memory that are involved, and the watcher reads the old or new values from the machine itself, so
//! nothing is copied that nobody asks for. [`Machine::watch`](crate::Machine::watch) is generic,
//! and so compiles to one loop with the watcher inside it.

mod watch;

use std::ops::ControlFlow;

use callpipe_guest::memory::Memory;
use callpipe_riscv::isa::custom::Custom;
use callpipe_riscv::isa::vector::Operand;
use callpipe_riscv::isa::{Decoded, FLOAT_REGISTER_NAMES, Field, REGISTER_NAMES, reg};

use crate::hart::vector::VectorWork;
use crate::hart::{Action, Atomic, DISCARD, FloatOperation, Hart, Instruction, Integer};
pub(crate) use watch::KeptSteps;

/// A register, by its number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Register {
    /// `x1` to `x31`. A step never names `x0`.
    Integer(u8),
    /// `f0` to `f31`.
    Float(u8),
}

impl Register {
    /// Its name in the psABI.
    pub fn name(self) -> &'static str {
        match self {
            Register::Integer(number) => REGISTER_NAMES[usize::from(number)],
            Register::Float(number) => FLOAT_REGISTER_NAMES[usize::from(number)],
        }
    }

    /// A number below 64: the integer registers come first, so 0 can stand for none.
    pub fn index(self) -> u8 {
        match self {
            Register::Integer(number) => number,
            Register::Float(number) => 32 + number,
        }
    }

    /// Its bits.
    pub fn value(self, hart: &Hart) -> u64 {
        match self {
            Register::Integer(number) => hart.register(number),
            Register::Float(number) => hart.f[usize::from(number)],
        }
    }
}

/// The kind of work that an instruction is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Class {
    /// Simple integer arithmetic or logic.
    #[default]
    Integer,
    /// An integer product.
    Multiply,
    /// An integer quotient or remainder.
    Divide,
    /// A floating-point operation, but for the next kind.
    Float,
    /// A floating-point quotient or square root.
    FloatDivide,
    /// A load, store or atomic operation.
    Memory,
    /// A conditional branch.
    Branch,
    /// `jal`.
    Jump,
    /// `jalr`.
    IndirectJump,
    /// `ecall`. What the environment does to memory is not shown.
    EnvironmentCall,
    /// A fence, `ebreak`, or an access to a control register.
    System,
    /// An instruction of the vector extension; see [`Step::vector_work`].
    Vector,
}

/// The bytes that an instruction loads or stores.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DataAccess {
    /// The first of them.
    pub address: u64,
    /// How many there are.
    pub size: u8,
    /// Whether it loads them.
    pub reads: bool,
    /// Whether it stores them. An `sc` counts even if it fails.
    pub writes: bool,
}

/// One execution of an instruction.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    /// Where it is.
    pub address: u64,
    /// Its bits.
    pub word: u32,
    /// Its operation, operands and length.
    pub decoded: Decoded,
    /// Its kind of work.
    pub class: Class,
    /// The scalar registers that its operands read: `rs1`, `rs2` and `rs3`.
    pub reads: [Option<Register>; 3],
    /// The register that it writes; for `ecall`, `a0`.
    pub writes: Option<Register>,
    /// The memory that it touches, unless it is a vector instruction; see [`Step::accesses`].
    pub access: Option<DataAccess>,
    /// For a custom instruction, the cycles that its table gives it.
    pub custom_cycles: Option<u16>,
    /// `reads` and then `writes` for indexing a table: see [`Register::index`]. Nothing that is read
    /// has the index that stands for writing nothing.
    pub(crate) indices: [u8; 4],
    /// Whether it takes one cycle to execute on any processor that can be modelled.
    pub(crate) is_brief: bool,
}

/// Something that follows a program instruction by instruction. `Break` pauses the program.
///
/// ```
/// use std::ops::ControlFlow;
/// use callpipe_guest::memory::Memory;
/// use callpipe_simulator::{hart::Hart, stepping::{Class, Step, Watcher}};
///
/// struct TakenBranches(u64);
///
/// impl Watcher for TakenBranches {
///     fn retired(&mut self, step: &Step, hart: &Hart, _: &Memory) -> ControlFlow<()> {
///         self.0 += u64::from(step.class == Class::Branch && hart.pc != step.next());
///         ControlFlow::Continue(())
///     }
/// }
/// ```
pub trait Watcher {
    /// The step is about to run, though it may yet fault. After a pause it is shown again.
    fn before(&mut self, _step: &Step, _hart: &Hart, _memory: &Memory) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }

    /// The step has run and been counted; `hart.pc` is where the program goes on.
    fn retired(&mut self, step: &Step, hart: &Hart, memory: &Memory) -> ControlFlow<()>;
}

/// The watcher that sees nothing.
impl Watcher for () {
    #[inline]
    fn retired(&mut self, _: &Step, _: &Hart, _: &Memory) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }
}

/// A watcher that may be absent. One that is slow anyway should not be inlined, since every step
/// would then pay for its frame.
impl<W: Watcher> Watcher for Option<W> {
    #[inline(always)]
    fn before(&mut self, step: &Step, hart: &Hart, memory: &Memory) -> ControlFlow<()> {
        match self {
            Some(watcher) => watcher.before(step, hart, memory),
            None => ControlFlow::Continue(()),
        }
    }

    #[inline(always)]
    fn retired(&mut self, step: &Step, hart: &Hart, memory: &Memory) -> ControlFlow<()> {
        match self {
            Some(watcher) => watcher.retired(step, hart, memory),
            None => ControlFlow::Continue(()),
        }
    }
}

/// Two watchers at once. Both see every step that has run.
impl<A: Watcher, B: Watcher> Watcher for (&mut A, &mut B) {
    #[inline(always)]
    fn before(&mut self, step: &Step, hart: &Hart, memory: &Memory) -> ControlFlow<()> {
        self.0.before(step, hart, memory)?;
        self.1.before(step, hart, memory)
    }

    #[inline(always)]
    fn retired(&mut self, step: &Step, hart: &Hart, memory: &Memory) -> ControlFlow<()> {
        let first = self.0.retired(step, hart, memory);
        self.1.retired(step, hart, memory)?;
        first
    }
}

impl Step {
    /// The address of the instruction after it.
    #[inline]
    pub fn next(&self) -> u64 {
        self.address + u64::from(self.decoded.length)
    }

    /// What a vector instruction does, while it is being shown to a watcher.
    #[inline]
    pub fn vector_work<'a>(&self, hart: &'a Hart) -> Option<&'a VectorWork> {
        match self.class {
            Class::Vector => Some(hart.vectors.as_ref()?.work()),
            _ => None,
        }
    }

    /// All that it loads or stores, while it is being shown to a watcher.
    #[inline]
    pub fn accesses<'a>(&'a self, hart: &'a Hart) -> &'a [DataAccess] {
        (self.vector_work(hart)).map_or(self.access.as_slice(), |work| &work.accesses)
    }

    fn new(
        instruction: &Instruction,
        word: u32,
        decoded: Decoded,
        custom: Option<&Custom>,
    ) -> Step {
        let integer = |number| (number != 0).then_some(Register::Integer(number));
        let (mut reads, mut writes) = ([None; 3], None);
        for field in custom.map_or(decoded.op.row().fields, |it| &it.encoding.fields) {
            match field {
                Field::Rd => writes = integer(decoded.rd),
                Field::Fd => writes = Some(Register::Float(decoded.rd)),
                Field::Rs1 | Field::LoadAddress | Field::StoreAddress | Field::AtomicAddress => {
                    reads[0] = integer(decoded.rs1)
                }
                Field::Rs2 => reads[1] = integer(decoded.rs2),
                Field::Rs3 => reads[2] = integer(decoded.rs3),
                Field::Fs1 => reads[0] = Some(Register::Float(decoded.rs1)),
                Field::Fs2 => reads[1] = Some(Register::Float(decoded.rs2)),
                Field::Fs3 => reads[2] = Some(Register::Float(decoded.rs3)),
                _ => {}
            }
        }
        if let Action::Vector { op, writes_float } = instruction.action {
            reads[0] = match op.row().has(Operand::Fs1) {
                true => Some(Register::Float(instruction.rs1)),
                false => integer(instruction.rs1),
            };
            reads[1] = integer(instruction.rs2);
            writes = match instruction.rd {
                DISCARD => None,
                number if writes_float => Some(Register::Float(number)),
                number => integer(number),
            };
        }
        let writes = writes.or(integer(reg::A0).filter(|_| instruction.action == Action::Call));
        let custom_access = custom
            .and_then(|it| it.meaning.access.as_ref())
            .map(|it| DataAccess {
                address: 0,
                size: it.ty.bytes() as u8,
                reads: !it.is_store,
                writes: it.is_store,
            });
        let class = custom_access.map_or(class_of(instruction.action), |_| Class::Memory);
        let is_long = matches!(
            class,
            Class::Multiply | Class::Divide | Class::Float | Class::FloatDivide | Class::Vector
        );
        let [first, second, third] = reads.map(|register| register.map_or(0, Register::index));
        Step {
            is_brief: !is_long && custom.is_none(),
            indices: [
                first,
                second,
                third,
                writes.map_or(u8::MAX, Register::index),
            ],
            address: instruction.pc,
            word,
            decoded,
            class,
            reads,
            writes,
            access: custom_access.or(access_of(instruction.action)),
            custom_cycles: custom.map(|it| it.cycles),
        }
    }
}

fn class_of(action: Action) -> Class {
    use Integer::*;
    match action {
        Action::Integer { operation, .. } => match operation {
            Multiply | MultiplyHigh | MultiplyHighMixed | MultiplyHighUnsigned => Class::Multiply,
            Divide | DivideUnsigned | Remainder | RemainderUnsigned => Class::Divide,
            _ => Class::Integer,
        },
        Action::Constant | Action::Custom(_) => Class::Integer,
        Action::Float(FloatOperation::Divide | FloatOperation::SquareRoot, _) => Class::FloatDivide,
        Action::Float(..) => Class::Float,
        Action::Branch(_) => Class::Branch,
        Action::Jump => Class::Jump,
        Action::JumpRegister => Class::IndirectJump,
        Action::Call => Class::EnvironmentCall,
        Action::Vector { .. } => Class::Vector,
        _ if access_of(action).is_some() => Class::Memory,
        _ => Class::System,
    }
}

/// The access that an action makes, without its address.
fn access_of(action: Action) -> Option<DataAccess> {
    let (size, reads, writes) = match action {
        Action::Load { size, .. } => (size, true, false),
        Action::Store { size } => (size, false, true),
        Action::FloatLoad(precision) => (precision.size(), true, false),
        Action::FloatStore(precision) => (precision.size(), false, true),
        Action::Atomic { operation, size } => (
            size,
            operation != Atomic::StoreConditional,
            operation != Atomic::LoadReserved,
        ),
        _ => return None,
    };
    Some(DataAccess {
        address: 0,
        size,
        reads,
        writes,
    })
}
