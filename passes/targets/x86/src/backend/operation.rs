//! What a machine instruction means on x86-64.
//!
//! The processor's instructions overwrite an input, and talk to each other through the flags. Shared
//! passes would have to know both. So until `codegen` an [`Operation`] has a result of its own, and
//! a comparison is one with the jump, `set` or `cmov` that reads it. No flag is ever live between
//! two operations.

use callpipe_codegen::{Immediate, Instruction, Kind, Operand, Register};
use iced_x86::Mnemonic;
use smallvec::SmallVec;

use super::RSP;

/// Declares an enum that can be stored in a few bits.
macro_rules! numbered {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name { $($(#[$doc])* $variant,)* }

        impl $name {
            const ALL: &[Self] = &[$(Self::$variant),*];
        }
    };
}

numbered! {
    /// How an operation uses its arguments, `a` to `d`.
    Shape {
        /// They are the instruction's operands, and there is no result: `mov a, b` stores `b`.
        Plain,
        /// The same behind `lock`.
        Locked,
        /// The result is the instruction's first operand, and they are the others.
        Compute,
        /// The result starts as a copy of `a`, and the instruction updates it with any `b` and any
        /// literal `c`. With AVX, an instruction on SSE registers needs no copy.
        Update,
        /// Multiplies `a` by `b` and adds `c`, in the register of one of them. The mnemonic is that
        /// of the order 213.
        Fused,
        /// Multiplies or divides `a`, in `%rax`, by `b`. The results are in `%rax` and `%rdx`.
        Double,
        /// Compares `a` with `b`, and branches. Without them, the instruction before has compared.
        Branch,
        /// Compares, and gives 1 or 0.
        Set,
        /// Compares, and gives `c` or `d`.
        Choose,
        /// Updates the memory `a` with `b` atomically, and gives its old value in `%rax`, where any
        /// `c` starts. Any second result is a temporary.
        Exchange,
        /// Calls `__tls_get_addr` for the symbol `a`.
        FindThreadLocal,
    }
}

numbered! {
    /// What the flags are tested for. Each is beside its opposite.
    Condition {
        Equal,
        NotEqual,
        Less,
        GreaterOrEqual,
        LessOrEqual,
        Greater,
        Below,
        AboveOrEqual,
        BelowOrEqual,
        Above,
        Sign,
        NoSign,
        /// After comparing floats, one was a NaN.
        Parity,
        NoParity,
        /// `Equal` and `NoParity`.
        FloatEqual,
        FloatNotEqual,
    }
}

impl Condition {
    pub fn opposite(self) -> Self {
        Self::ALL[self as usize ^ 1]
    }
}

numbered! {
    /// What is meant by the symbol or number in an operand.
    Via {
        /// It is the address.
        Direct,
        /// Its stub in the procedure linkage table.
        Stub,
        /// Its slot in the global offset table.
        Slot,
        /// It counts from the thread pointer, in `%fs`.
        Thread,
        /// Its distance from the thread pointer.
        ThreadOffset,
        /// The slot that holds that distance.
        ThreadOffsetSlot,
    }
}

/// `displacement(base,index,scale)`. A symbol with no register is reached from `%rip`.
#[derive(Clone, Copy, PartialEq)]
pub struct Address {
    pub base: Option<Register>,
    pub index: Option<Register>,
    pub scale: u8,
    pub displacement: Immediate,
    pub via: Via,
}

impl Address {
    pub fn fixed(displacement: impl Into<Immediate>, via: Via) -> Self {
        Self {
            base: None,
            index: None,
            scale: 1,
            displacement: displacement.into(),
            via,
        }
    }

    pub fn new(base: Register, displacement: impl Into<Immediate>) -> Self {
        Self {
            base: Some(base),
            ..Self::fixed(displacement, Via::Direct)
        }
    }

    pub fn of_slot(slot: callpipe_codegen::Slot) -> Self {
        Self::new(RSP, Immediate::Slot(slot, 0))
    }

    /// A little further on.
    pub fn plus(self, bytes: impl Into<i64>) -> Self {
        let bytes = bytes.into();
        let displacement = match self.displacement {
            Immediate::Number(offset) => Immediate::Number(offset + bytes),
            Immediate::Symbol(name, offset) => Immediate::Symbol(name, offset + bytes),
            Immediate::Slot(slot, offset) => Immediate::Slot(slot, offset + bytes),
            Immediate::Incoming(offset) => Immediate::Incoming(offset + bytes),
            _ => unreachable!("constants and tables are read whole"),
        };
        Self {
            displacement,
            ..self
        }
    }
}

/// An input. An operation has at most one `Literal`, and one of the last three.
#[derive(Clone, Copy, PartialEq)]
pub enum Arg {
    Register(Register),
    Literal(i32),
    /// An address or a 64-bit number as such.
    Constant(Immediate),
    /// Where a direct call or jump goes.
    Target(Immediate, Via),
    Memory(Address),
}

impl From<Register> for Arg {
    fn from(register: Register) -> Self {
        Self::Register(register)
    }
}

impl From<Address> for Arg {
    fn from(address: Address) -> Self {
        Self::Memory(address)
    }
}

impl From<i32> for Arg {
    fn from(number: i32) -> Self {
        Self::Literal(number)
    }
}

impl Arg {
    /// The registers that it reads.
    pub fn registers(self) -> impl Iterator<Item = Register> {
        let registers = match self {
            Arg::Register(register) => [Some(register), None],
            Arg::Memory(address) => [address.base, address.index],
            _ => [None; 2],
        };
        registers.into_iter().flatten()
    }

    pub fn mentions(self, register: Register) -> bool {
        self.registers().any(|own| own == register)
    }
}

/// A machine instruction, unpacked.
#[derive(Clone)]
pub struct Operation {
    pub shape: Shape,
    pub mnemonic: Mnemonic,
    pub condition: Condition,
    /// The size of the result.
    pub bytes: u8,
    /// The size of the arguments; for `Choose`, of the two that are compared; for `Update`, of `b`.
    pub source_bytes: u8,
    pub results: SmallVec<[Register; 2]>,
    /// In the order of Intel's manual, which is the reverse of AT&T's.
    pub args: SmallVec<[Arg; 4]>,
}

/// Reads and writes the fields of [`Instruction::variant`] in turn, from its low end.
struct Fields {
    bits: u64,
    used: u32,
}

impl Fields {
    fn put(&mut self, width: u32, field: impl Into<u64>) {
        self.bits |= field.into() << self.used;
        self.used += width;
    }

    fn take(&mut self, width: u32) -> usize {
        self.used += width;
        (self.bits >> (self.used - width) & ((1 << width) - 1)) as usize
    }
}

/// The sizes that operands have. Ten bytes are a `long double`.
const SIZES: [u8; 7] = [1, 2, 4, 8, 16, 32, 10];

/// Two results and four arguments, of which one may be an address with two.
const MOST_REGISTERS: usize = 7;

/// The literal takes the upper half of the variant.
const LITERAL_SHIFT: u32 = 32;

impl Operation {
    pub fn new(shape: Shape, mnemonic: Mnemonic, bytes: u8, args: &[Arg]) -> Self {
        Self {
            shape,
            mnemonic,
            condition: Condition::Equal,
            bytes,
            source_bytes: bytes,
            results: SmallVec::new(),
            args: SmallVec::from_slice(args),
        }
    }

    /// The same with arguments of another size than the result.
    pub fn reading(self, source_bytes: u8) -> Self {
        Self {
            source_bytes,
            ..self
        }
    }

    /// The same with a further result.
    pub fn giving(mut self, result: Register) -> Self {
        self.results.push(result);
        self
    }

    /// The shape of an instruction that is one of the target's own.
    pub fn shape_of(instruction: &Instruction) -> Shape {
        Shape::ALL[instruction.variant as usize & 15]
    }

    /// The instruction, whose operands are the results and then the registers of each argument.
    pub fn pack(&self, kind: Kind) -> Instruction {
        let (mut operands, mut count) = ([Operand::read(RSP); MOST_REGISTERS], 0);
        let mut list = |operand| {
            operands[count] = operand;
            count += 1;
        };
        let mut own_immediate = Immediate::Number(0);
        let mut fields = Fields { bits: 0, used: 0 };
        let size = |bytes: u8| match bytes {
            10 => 6,
            _ => bytes.trailing_zeros() & 7,
        };
        fields.put(4, self.shape as u8);
        fields.put(4, self.condition as u8);
        fields.put(3, size(self.bytes));
        fields.put(3, size(self.source_bytes));
        fields.put(2, self.results.len() as u8);
        for &result in &self.results {
            list(Operand::write(result));
        }
        for &arg in &self.args {
            match arg {
                Arg::Register(register) => {
                    fields.put(2, 1u8);
                    list(Operand::read(register));
                }
                Arg::Literal(number) => {
                    fields.put(2, 2u8);
                    fields.bits |= u64::from(number as u32) << LITERAL_SHIFT;
                }
                Arg::Constant(immediate) | Arg::Target(immediate, _) => {
                    let via = if let Arg::Target(_, via) = arg {
                        via as u8 + 1
                    } else {
                        0
                    };
                    fields.put(3, 3u8);
                    fields.put(2, via);
                    own_immediate = immediate;
                }
                Arg::Memory(address) => {
                    fields.put(3, 7u8);
                    fields.put(1, address.base.is_some());
                    fields.put(1, address.index.is_some());
                    fields.put(2, address.scale.ilog2());
                    fields.put(3, address.via as u8);
                    own_immediate = address.displacement;
                    arg.registers().map(Operand::read).for_each(&mut list);
                }
            }
        }
        Instruction {
            variant: fields.bits,
            immediate: own_immediate,
            ..Instruction::new(kind, self.mnemonic as u16, &operands[..count])
        }
    }

    /// The inverse of [`Operation::pack`]. It leaves out any further operands, such as the
    /// arguments of a call.
    #[inline]
    pub fn unpack(instruction: &Instruction) -> Self {
        let mut fields = Fields {
            bits: instruction.variant & ((1 << LITERAL_SHIFT) - 1),
            used: 0,
        };
        let mut registers = (instruction.operands.iter()).map(|operand| operand.register());
        let mut operation = Self {
            shape: Shape::ALL[fields.take(4)],
            mnemonic: mnemonic_of(instruction),
            condition: Condition::ALL[fields.take(4)],
            bytes: SIZES[fields.take(3)],
            source_bytes: SIZES[fields.take(3)],
            results: SmallVec::new(),
            args: SmallVec::new(),
        };
        let mut next = || registers.next().expect("`pack` has listed it");
        for _ in 0..fields.take(2) {
            operation.results.push(next());
        }
        loop {
            let arg = match fields.take(2) {
                0 => return operation,
                1 => Arg::Register(next()),
                2 => Arg::Literal((instruction.variant >> LITERAL_SHIFT) as i32),
                _ if fields.take(1) == 0 => match fields.take(2) {
                    0 => Arg::Constant(instruction.immediate),
                    via => Arg::Target(instruction.immediate, Via::ALL[via - 1]),
                },
                _ => Arg::Memory(Address {
                    base: (fields.take(1) == 1).then(&mut next),
                    index: (fields.take(1) == 1).then(&mut next),
                    scale: 1 << fields.take(2),
                    via: Via::ALL[fields.take(3)],
                    displacement: instruction.immediate,
                }),
            };
            operation.args.push(arg);
        }
    }

    /// Whether `a` and `b` of an `Update` may change places.
    pub fn is_commutative(&self) -> bool {
        use Mnemonic::*;
        // On a vector, these keep the other lanes of `a`.
        if matches!(self.mnemonic, Addsd | Addss | Mulsd | Mulss) {
            return self.bytes <= 8;
        }
        #[rustfmt::skip]
        return matches!(
            self.mnemonic,
            Add | Imul | And | Or | Xor | Andps | Orps | Xorps
                | Addps | Addpd | Mulps | Mulpd | Pand | Por | Pxor | Paddb | Paddw | Paddd | Paddq
                | Paddsb | Paddsw | Paddusb | Paddusw | Pavgb | Pavgw | Pmullw | Pmulld | Pmulhw
                | Pmulhuw | Pmuldq | Pmuludq | Pmaddwd | Psadbw | Pcmpeqb | Pcmpeqw | Pcmpeqd
                | Pcmpeqq | Pminsb | Pminsw | Pminsd | Pminub | Pminuw | Pminud | Pmaxsb | Pmaxsw
                | Pmaxsd | Pmaxub | Pmaxuw | Pmaxud
        );
    }

    /// Whether `b` of an `Update` is a number of bits, which is a literal or in `%cl`.
    pub fn is_shift(&self) -> bool {
        use Mnemonic::*;
        matches!(self.mnemonic, Sal | Shr | Sar | Rol | Ror)
    }
}

/// The mnemonic of an instruction that is one of the target's own.
pub fn mnemonic_of(instruction: &Instruction) -> Mnemonic {
    Mnemonic::try_from(usize::from(instruction.opcode)).expect("`pack` has stored a mnemonic")
}
