//! The C extension: 16-bit encodings of common instructions.
//!
//! Every compressed instruction stands for one base instruction whose registers and immediate are
//! restricted (unprivileged manual, "RVC Instruction Set Listings"). A row states the restriction,
//! which serves both to expand an encoding and to find one for a base instruction.

use std::sync::LazyLock;

use super::Field::{self, *};
use super::{Decoded, ImmediateLayout as Layout, Op, Xlen};
use Slot::{Any, Is, NonZero, Popular};

/// Where a register comes from. Two operands with the same position must be the same register.
#[derive(Clone, Copy)]
enum Slot {
    /// Always this register.
    Is(u8),
    /// Five bits at this position.
    Any(u8),
    /// The same, but `x0` is reserved or means another instruction.
    NonZero(u8),
    /// Three bits at this position, for `x8` to `x15`.
    Popular(u8),
}

impl Slot {
    #[inline]
    fn insert(self, register: u8) -> u16 {
        match self {
            Is(_) => 0,
            Any(position) | NonZero(position) => u16::from(register & 31) << position,
            Popular(position) => u16::from(register & 7) << position,
        }
    }

    #[inline]
    fn extract(self, half: u16) -> Option<u8> {
        match self {
            Is(register) => Some(register),
            Any(position) => Some((half >> position & 31) as u8),
            NonZero(position) => Some((half >> position & 31) as u8).filter(|&number| number != 0),
            Popular(position) => Some((half >> position & 7) as u8 + 8),
        }
    }
}

struct Row {
    mnemonic: &'static str,
    op: Op,
    bits: u16,
    only: Option<Xlen>,
    /// The slots of `rd`, `rs1` and `rs2`.
    registers: [Slot; 3],
    immediate: Layout,
    fields: &'static [Field],
}

const NONE: Layout = Layout::unsigned(&[]);
const SMALL: Layout = Layout::signed(&[(2, 0, 5), (12, 5, 1)]);
const SHIFT: Layout = Layout::unsigned(&[(2, 0, 5), (12, 5, 1)]);
const WORD: Layout = Layout::unsigned(&[(6, 2, 1), (10, 3, 3), (5, 6, 1)]);
const DOUBLE: Layout = Layout::unsigned(&[(10, 3, 3), (5, 6, 2)]);
const POP_WORD: Layout = Layout::unsigned(&[(4, 2, 3), (12, 5, 1), (2, 6, 2)]);
const POP_DOUBLE: Layout = Layout::unsigned(&[(5, 3, 2), (12, 5, 1), (2, 6, 3)]);
const PUSH_WORD: Layout = Layout::unsigned(&[(9, 2, 4), (7, 6, 2)]);
const PUSH_DOUBLE: Layout = Layout::unsigned(&[(10, 3, 3), (7, 6, 3)]);
const LOCAL: Layout = Layout::unsigned(&[(6, 2, 1), (5, 3, 1), (11, 4, 2), (7, 6, 4)]);
const FRAME: Layout = Layout::signed(&[(6, 4, 1), (2, 5, 1), (5, 6, 1), (3, 7, 2), (12, 9, 1)]);

const BOTH: Option<Xlen> = None;
const RV32: Option<Xlen> = Some(Xlen::Rv32);
const RV64: Option<Xlen> = Some(Xlen::Rv64);

const LOAD: [Slot; 3] = [Popular(2), Popular(7), Is(0)];
const STORE: [Slot; 3] = [Is(0), Popular(7), Popular(2)];
const PUSH: [Slot; 3] = [Is(0), Is(2), Any(2)];
const UPDATE: [Slot; 3] = [Popular(7), Popular(7), Is(0)];
const COMBINE: [Slot; 3] = [Popular(7), Popular(7), Popular(2)];

const fn row(
    mnemonic: &'static str,
    op: Op,
    bits: u16,
    only: Option<Xlen>,
    registers: [Slot; 3],
    immediate: Layout,
    fields: &'static [Field],
) -> Row {
    Row {
        mnemonic,
        op,
        bits,
        only,
        registers,
        immediate,
        fields,
    }
}

/// Where two rows match the same bits or the same instruction, the earlier one wins.
#[rustfmt::skip]
static ROWS: [Row; 42] = [
    row("c.addi4spn", Op::Addi,   0x0000, BOTH, [Popular(2), Is(2), Is(0)],      LOCAL,       &[Rd, Rs1, Imm]),
    row("c.fld",      Op::Fld,    0x2000, BOTH, LOAD,                            DOUBLE,      &[Fd, LoadAddress]),
    row("c.lw",       Op::Lw,     0x4000, BOTH, LOAD,                            WORD,        &[Rd, LoadAddress]),
    row("c.flw",      Op::Flw,    0x6000, RV32, LOAD,                            WORD,        &[Fd, LoadAddress]),
    row("c.ld",       Op::Ld,     0x6000, RV64, LOAD,                            DOUBLE,      &[Rd, LoadAddress]),
    row("c.fsd",      Op::Fsd,    0xa000, BOTH, STORE,                           DOUBLE,      &[Fs2, StoreAddress]),
    row("c.sw",       Op::Sw,     0xc000, BOTH, STORE,                           WORD,        &[Rs2, StoreAddress]),
    row("c.fsw",      Op::Fsw,    0xe000, RV32, STORE,                           WORD,        &[Fs2, StoreAddress]),
    row("c.sd",       Op::Sd,     0xe000, RV64, STORE,                           DOUBLE,      &[Rs2, StoreAddress]),
    row("c.nop",      Op::Addi,   0x0001, BOTH, [Is(0), Is(0), Is(0)],           NONE,        &[]),
    row("c.addi",     Op::Addi,   0x0001, BOTH, [Any(7), Any(7), Is(0)],         SMALL,       &[Rd, Imm]),
    row("c.jal",      Op::Jal,    0x2001, RV32, [Is(1), Is(0), Is(0)],           Layout::CJ,  &[JumpTarget]),
    row("c.addiw",    Op::Addiw,  0x2001, RV64, [NonZero(7), NonZero(7), Is(0)], SMALL,       &[Rd, Imm]),
    row("c.li",       Op::Addi,   0x4001, BOTH, [Any(7), Is(0), Is(0)],          SMALL,       &[Rd, Imm]),
    row("c.addi16sp", Op::Addi,   0x6101, BOTH, [Is(2), Is(2), Is(0)],           FRAME,       &[Rd, Imm]),
    row("c.lui",      Op::Lui,    0x6001, BOTH, [Any(7), Is(0), Is(0)],          Layout::CU,  &[Rd, Upper]),
    row("c.srli",     Op::Srli,   0x8001, BOTH, UPDATE,                          SHIFT,       &[Rd, Shift]),
    row("c.srai",     Op::Srai,   0x8401, BOTH, UPDATE,                          SHIFT,       &[Rd, Shift]),
    row("c.andi",     Op::Andi,   0x8801, BOTH, UPDATE,                          SMALL,       &[Rd, Imm]),
    row("c.sub",      Op::Sub,    0x8c01, BOTH, COMBINE,                         NONE,        &[Rd, Rs2]),
    row("c.xor",      Op::Xor,    0x8c21, BOTH, COMBINE,                         NONE,        &[Rd, Rs2]),
    row("c.or",       Op::Or,     0x8c41, BOTH, COMBINE,                         NONE,        &[Rd, Rs2]),
    row("c.and",      Op::And,    0x8c61, BOTH, COMBINE,                         NONE,        &[Rd, Rs2]),
    row("c.subw",     Op::Subw,   0x9c01, RV64, COMBINE,                         NONE,        &[Rd, Rs2]),
    row("c.addw",     Op::Addw,   0x9c21, RV64, COMBINE,                         NONE,        &[Rd, Rs2]),
    row("c.j",        Op::Jal,    0xa001, BOTH, [Is(0), Is(0), Is(0)],           Layout::CJ,  &[JumpTarget]),
    row("c.beqz",     Op::Beq,    0xc001, BOTH, [Is(0), Popular(7), Is(0)],      Layout::CB,  &[Rs1, BranchTarget]),
    row("c.bnez",     Op::Bne,    0xe001, BOTH, [Is(0), Popular(7), Is(0)],      Layout::CB,  &[Rs1, BranchTarget]),
    row("c.slli",     Op::Slli,   0x0002, BOTH, [Any(7), Any(7), Is(0)],         SHIFT,       &[Rd, Shift]),
    row("c.fldsp",    Op::Fld,    0x2002, BOTH, [Any(7), Is(2), Is(0)],          POP_DOUBLE,  &[Fd, LoadAddress]),
    row("c.lwsp",     Op::Lw,     0x4002, BOTH, [NonZero(7), Is(2), Is(0)],      POP_WORD,    &[Rd, LoadAddress]),
    row("c.flwsp",    Op::Flw,    0x6002, RV32, [Any(7), Is(2), Is(0)],          POP_WORD,    &[Fd, LoadAddress]),
    row("c.ldsp",     Op::Ld,     0x6002, RV64, [NonZero(7), Is(2), Is(0)],      POP_DOUBLE,  &[Rd, LoadAddress]),
    row("c.jr",       Op::Jalr,   0x8002, BOTH, [Is(0), NonZero(7), Is(0)],      NONE,        &[Rs1]),
    row("c.mv",       Op::Add,    0x8002, BOTH, [Any(7), Is(0), NonZero(2)],     NONE,        &[Rd, Rs2]),
    row("c.ebreak",   Op::Ebreak, 0x9002, BOTH, [Is(0), Is(0), Is(0)],           NONE,        &[]),
    row("c.jalr",     Op::Jalr,   0x9002, BOTH, [Is(1), NonZero(7), Is(0)],      NONE,        &[Rs1]),
    row("c.add",      Op::Add,    0x9002, BOTH, [Any(7), Any(7), NonZero(2)],    NONE,        &[Rd, Rs2]),
    row("c.fsdsp",    Op::Fsd,    0xa002, BOTH, PUSH,                            PUSH_DOUBLE, &[Fs2, StoreAddress]),
    row("c.swsp",     Op::Sw,     0xc002, BOTH, PUSH,                            PUSH_WORD,   &[Rs2, StoreAddress]),
    row("c.fswsp",    Op::Fsw,    0xe002, RV32, PUSH,                            PUSH_WORD,   &[Fs2, StoreAddress]),
    row("c.sdsp",     Op::Sd,     0xe002, RV64, PUSH,                            PUSH_DOUBLE, &[Rs2, StoreAddress]),
];

/// The forms of one register width, indexed both ways.
struct Index {
    /// By quadrant and `funct3`, each form with the mask of its fixed bits.
    by_bits: [Vec<(u16, CompressedForm)>; 32],
    by_op: Vec<Vec<CompressedForm>>,
}

fn bucket_of(half: u16) -> usize {
    usize::from(half & 3 | half >> 11 & 0x1c)
}

impl Index {
    fn new(xlen: Xlen) -> Index {
        let mut index = Index {
            by_bits: Default::default(),
            by_op: vec![Vec::new(); Op::ALL.len()],
        };
        for form in CompressedForm::all().filter(|form| form.exists_on(xlen)) {
            let row = form.row();
            let operand_bits = row
                .registers
                .iter()
                .fold(row.immediate.mask() as u16, |mask, slot| {
                    mask | slot.insert(31)
                });
            index.by_bits[bucket_of(row.bits)].push((!operand_bits, form));
            index.by_op[row.op as usize].push(form);
        }
        index
    }
}

static INDEX: [LazyLock<Index>; 2] = [
    LazyLock::new(|| Index::new(Xlen::Rv32)),
    LazyLock::new(|| Index::new(Xlen::Rv64)),
];

/// One 16-bit encoding, such as `c.addi`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CompressedForm(u8);

impl CompressedForm {
    /// Every form.
    pub fn all() -> impl Iterator<Item = CompressedForm> {
        (0..ROWS.len() as u8).map(CompressedForm)
    }

    /// A number for this form that is never zero.
    pub fn number(self) -> u8 {
        self.0 + 1
    }

    /// The inverse of [`CompressedForm::number`].
    #[inline]
    pub fn from_number(number: u8) -> Option<CompressedForm> {
        (1..=ROWS.len() as u8)
            .contains(&number)
            .then(|| CompressedForm(number - 1))
    }

    fn row(self) -> &'static Row {
        &ROWS[usize::from(self.0)]
    }

    /// The name in assembly language.
    pub fn mnemonic(self) -> &'static str {
        self.row().mnemonic
    }

    /// The base operation that it stands for.
    pub fn op(self) -> Op {
        self.row().op
    }

    /// The operands that are written.
    pub fn fields(self) -> &'static [Field] {
        self.row().fields
    }

    /// Whether the form exists at that register width.
    pub fn exists_on(self, xlen: Xlen) -> bool {
        self.row().only.is_none_or(|only| only == xlen)
    }

    /// Fills in the registers that the form implies and that are therefore not written.
    pub fn imply_registers(self, operands: &mut Decoded) {
        let row = self.row();
        if let Is(register) = row.registers[0]
            && !row.fields.contains(&Rd)
        {
            operands.rd = register;
        }
        if !row
            .fields
            .iter()
            .any(|field| matches!(field, Rs1 | LoadAddress | StoreAddress))
        {
            operands.rs1 = match row.registers[1] {
                Is(register) => register,
                _ => operands.rd,
            };
        }
    }

    #[inline]
    fn register_bits(self, operands: &Decoded) -> u16 {
        let [rd, rs1, rs2] = self.row().registers;
        rd.insert(operands.rd) | rs1.insert(operands.rs1) | rs2.insert(operands.rs2)
    }

    #[inline]
    fn registers_in(self, half: u16) -> Option<[u8; 3]> {
        let [rd, rs1, rs2] = self.row().registers;
        Some([rd.extract(half)?, rs1.extract(half)?, rs2.extract(half)?])
    }

    /// Whether the manual reserves the encoding, although the operands fit their fields.
    #[inline]
    fn is_reserved(self, operands: &Decoded, xlen: Xlen) -> bool {
        match (self.op(), self.row().registers[1]) {
            (Op::Addi, Is(2)) => operands.imm == 0,
            (Op::Lui, _) => operands.imm == 0 || operands.rd == 2,
            (Op::Slli | Op::Srli | Op::Srai, _) => operands.imm as u32 >= xlen.bits(),
            _ => false,
        }
    }

    /// Whether this form can encode these operands.
    #[inline]
    pub fn accepts(self, operands: &Decoded, xlen: Xlen) -> bool {
        self.row().immediate.fits(operands.imm.into())
            && self.registers_in(self.register_bits(operands))
                == Some([operands.rd, operands.rs1, operands.rs2])
            && !self.is_reserved(operands, xlen)
    }

    /// The encoding of operands that this form [accepts](CompressedForm::accepts).
    #[inline]
    pub fn encode(self, operands: &Decoded) -> u16 {
        let row = self.row();
        row.bits | self.register_bits(operands) | row.immediate.scatter(operands.imm) as u16
    }

    /// A form that encodes the real instruction exactly as it is written.
    #[inline]
    pub fn find(operands: &Decoded, xlen: Xlen) -> Option<CompressedForm> {
        let forms = &INDEX[xlen as usize].by_op[operands.op as usize];
        forms
            .iter()
            .copied()
            .find(|form| form.accepts(operands, xlen))
    }

    #[inline]
    pub(super) fn decode(half: u16, xlen: Xlen) -> Option<Decoded> {
        INDEX[xlen as usize].by_bits[bucket_of(half)]
            .iter()
            .find_map(|&(mask, form)| {
                let row = form.row();
                if half & mask != row.bits {
                    return None;
                }
                let [rd, rs1, rs2] = form.registers_in(half)?;
                let imm = row.immediate.gather(half.into());
                let decoded = Decoded {
                    rd,
                    rs1,
                    rs2,
                    imm,
                    length: 2,
                    ..Decoded::new(row.op)
                };
                (!form.is_reserved(&decoded, xlen)).then_some(decoded)
            })
    }
}
