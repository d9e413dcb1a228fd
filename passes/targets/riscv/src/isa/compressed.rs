//! The C extension: 16-bit encodings of common instructions.
//!
//! Every compressed instruction stands for one base instruction whose registers and immediate are
//! restricted (unprivileged manual, "RVC Instruction Set Listings"). A row states the restriction,
//! which serves both to expand an encoding and to find one for a base instruction.

use std::sync::LazyLock;

use super::Field::{self, *};
use super::{Decoded, ImmediateLayout as Layout, Op, Xlen};

/// Where a register comes from. Two operands with the same position must be the same register.
#[derive(Clone, Copy)]
struct Slot {
    position: u8,
    /// The register's number is these bits plus `base`.
    field: u8,
    base: u8,
    /// A bit for each register that may be here.
    allowed: u32,
}

/// Always this register.
const fn is(register: u8) -> Slot {
    Slot {
        position: 0,
        field: 0,
        base: register,
        allowed: 1 << register,
    }
}

/// Five bits at this position.
const fn any(position: u8) -> Slot {
    Slot {
        position,
        field: 31,
        base: 0,
        allowed: !0,
    }
}

/// The same, but one register is reserved or means another instruction.
const fn except(register: u8, position: u8) -> Slot {
    Slot {
        allowed: !(1 << register),
        ..any(position)
    }
}

/// Three bits at this position, for `x8` to `x15`.
const fn popular(position: u8) -> Slot {
    Slot {
        position,
        field: 7,
        base: 8,
        allowed: 0xff00,
    }
}

impl Slot {
    #[inline]
    fn insert(self, register: u8) -> u16 {
        u16::from(register & self.field) << self.position
    }

    #[inline]
    fn extract(self, half: u16) -> u8 {
        ((half >> self.position) as u8 & self.field) + self.base
    }
}

struct Row {
    mnemonic: &'static str,
    op: Op,
    bits: u16,
    only: Option<Xlen>,
    /// The slots of `rd`, `rs1` and `rs2`.
    registers: [Slot; 3],
    /// Whether `rd` and `rs1` share their bits.
    is_tied: bool,
    immediate: Layout,
    /// Whether the manual reserves the encoding with an immediate of zero.
    needs_immediate: bool,
    fields: &'static [Field],
}

const NONE: Layout = Layout::NONE;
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

const LOAD: [Slot; 3] = [popular(2), popular(7), is(0)];
const STORE: [Slot; 3] = [is(0), popular(7), popular(2)];
const PUSH: [Slot; 3] = [is(0), is(2), any(2)];
const UPDATE: [Slot; 3] = [popular(7), popular(7), is(0)];
const COMBINE: [Slot; 3] = [popular(7), popular(7), popular(2)];

const fn row(
    mnemonic: &'static str,
    op: Op,
    bits: u16,
    only: Option<Xlen>,
    registers: [Slot; 3],
    immediate: Layout,
    fields: &'static [Field],
) -> Row {
    let [rd, rs1, _] = registers;
    let is_tied = rd.field != 0 && rd.position == rs1.position;
    let needs_immediate = matches!((op, rs1.base), (Op::Lui, _) | (Op::Addi, 2));
    Row {
        mnemonic,
        op,
        bits,
        only,
        registers,
        is_tied,
        immediate,
        needs_immediate,
        fields,
    }
}

/// Where two rows match the same bits or the same instruction, the earlier one wins.
#[rustfmt::skip]
static ROWS: [Row; 42] = [
    row("c.addi4spn", Op::Addi,   0x0000, BOTH, [popular(2), is(2), is(0)],          LOCAL,       &[Rd, Rs1, Imm]),
    row("c.fld",      Op::Fld,    0x2000, BOTH, LOAD,                                DOUBLE,      &[Fd, LoadAddress]),
    row("c.lw",       Op::Lw,     0x4000, BOTH, LOAD,                                WORD,        &[Rd, LoadAddress]),
    row("c.flw",      Op::Flw,    0x6000, RV32, LOAD,                                WORD,        &[Fd, LoadAddress]),
    row("c.ld",       Op::Ld,     0x6000, RV64, LOAD,                                DOUBLE,      &[Rd, LoadAddress]),
    row("c.fsd",      Op::Fsd,    0xa000, BOTH, STORE,                               DOUBLE,      &[Fs2, StoreAddress]),
    row("c.sw",       Op::Sw,     0xc000, BOTH, STORE,                               WORD,        &[Rs2, StoreAddress]),
    row("c.fsw",      Op::Fsw,    0xe000, RV32, STORE,                               WORD,        &[Fs2, StoreAddress]),
    row("c.sd",       Op::Sd,     0xe000, RV64, STORE,                               DOUBLE,      &[Rs2, StoreAddress]),
    row("c.nop",      Op::Addi,   0x0001, BOTH, [is(0), is(0), is(0)],               NONE,        &[]),
    row("c.addi",     Op::Addi,   0x0001, BOTH, [any(7), any(7), is(0)],             SMALL,       &[Rd, Imm]),
    row("c.jal",      Op::Jal,    0x2001, RV32, [is(1), is(0), is(0)],               Layout::CJ,  &[JumpTarget]),
    row("c.addiw",    Op::Addiw,  0x2001, RV64, [except(0, 7), except(0, 7), is(0)], SMALL,       &[Rd, Imm]),
    row("c.li",       Op::Addi,   0x4001, BOTH, [any(7), is(0), is(0)],              SMALL,       &[Rd, Imm]),
    row("c.addi16sp", Op::Addi,   0x6101, BOTH, [is(2), is(2), is(0)],               FRAME,       &[Rd, Imm]),
    row("c.lui",      Op::Lui,    0x6001, BOTH, [except(2, 7), is(0), is(0)],        Layout::CU,  &[Rd, Upper]),
    row("c.srli",     Op::Srli,   0x8001, BOTH, UPDATE,                              SHIFT,       &[Rd, Shift]),
    row("c.srai",     Op::Srai,   0x8401, BOTH, UPDATE,                              SHIFT,       &[Rd, Shift]),
    row("c.andi",     Op::Andi,   0x8801, BOTH, UPDATE,                              SMALL,       &[Rd, Imm]),
    row("c.sub",      Op::Sub,    0x8c01, BOTH, COMBINE,                             NONE,        &[Rd, Rs2]),
    row("c.xor",      Op::Xor,    0x8c21, BOTH, COMBINE,                             NONE,        &[Rd, Rs2]),
    row("c.or",       Op::Or,     0x8c41, BOTH, COMBINE,                             NONE,        &[Rd, Rs2]),
    row("c.and",      Op::And,    0x8c61, BOTH, COMBINE,                             NONE,        &[Rd, Rs2]),
    row("c.subw",     Op::Subw,   0x9c01, RV64, COMBINE,                             NONE,        &[Rd, Rs2]),
    row("c.addw",     Op::Addw,   0x9c21, RV64, COMBINE,                             NONE,        &[Rd, Rs2]),
    row("c.j",        Op::Jal,    0xa001, BOTH, [is(0), is(0), is(0)],               Layout::CJ,  &[JumpTarget]),
    row("c.beqz",     Op::Beq,    0xc001, BOTH, [is(0), popular(7), is(0)],          Layout::CB,  &[Rs1, BranchTarget]),
    row("c.bnez",     Op::Bne,    0xe001, BOTH, [is(0), popular(7), is(0)],          Layout::CB,  &[Rs1, BranchTarget]),
    row("c.slli",     Op::Slli,   0x0002, BOTH, [any(7), any(7), is(0)],             SHIFT,       &[Rd, Shift]),
    row("c.fldsp",    Op::Fld,    0x2002, BOTH, [any(7), is(2), is(0)],              POP_DOUBLE,  &[Fd, LoadAddress]),
    row("c.lwsp",     Op::Lw,     0x4002, BOTH, [except(0, 7), is(2), is(0)],        POP_WORD,    &[Rd, LoadAddress]),
    row("c.flwsp",    Op::Flw,    0x6002, RV32, [any(7), is(2), is(0)],              POP_WORD,    &[Fd, LoadAddress]),
    row("c.ldsp",     Op::Ld,     0x6002, RV64, [except(0, 7), is(2), is(0)],        POP_DOUBLE,  &[Rd, LoadAddress]),
    row("c.jr",       Op::Jalr,   0x8002, BOTH, [is(0), except(0, 7), is(0)],        NONE,        &[Rs1]),
    row("c.mv",       Op::Add,    0x8002, BOTH, [any(7), is(0), except(0, 2)],       NONE,        &[Rd, Rs2]),
    row("c.ebreak",   Op::Ebreak, 0x9002, BOTH, [is(0), is(0), is(0)],               NONE,        &[]),
    row("c.jalr",     Op::Jalr,   0x9002, BOTH, [is(1), except(0, 7), is(0)],        NONE,        &[Rs1]),
    row("c.add",      Op::Add,    0x9002, BOTH, [any(7), any(7), except(0, 2)],      NONE,        &[Rd, Rs2]),
    row("c.fsdsp",    Op::Fsd,    0xa002, BOTH, PUSH,                                PUSH_DOUBLE, &[Fs2, StoreAddress]),
    row("c.swsp",     Op::Sw,     0xc002, BOTH, PUSH,                                PUSH_WORD,   &[Rs2, StoreAddress]),
    row("c.fswsp",    Op::Fsw,    0xe002, RV32, PUSH,                                PUSH_WORD,   &[Fs2, StoreAddress]),
    row("c.sdsp",     Op::Sd,     0xe002, RV64, PUSH,                                PUSH_DOUBLE, &[Rs2, StoreAddress]),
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
        if !row.fields.iter().any(|field| matches!(field, Rd | Fd)) {
            operands.rd = row.registers[0].base;
        }
        if !row
            .fields
            .iter()
            .any(|field| matches!(field, Rs1 | LoadAddress | StoreAddress))
        {
            operands.rs1 = if row.is_tied {
                operands.rd
            } else {
                row.registers[1].base
            };
        }
    }

    /// Whether this form can encode these operands.
    #[inline]
    pub fn accepts(self, operands: &Decoded, xlen: Xlen) -> bool {
        let row = self.row();
        let [rd, rs1, rs2] = row.registers.map(|slot| slot.allowed);
        let are_allowed =
            rd >> (operands.rd & 31) & rs1 >> (operands.rs1 & 31) & rs2 >> (operands.rs2 & 31) & 1
                != 0;
        // Which test fails is hard to predict, so all are made, with `&` rather than `&&`.
        are_allowed
            & (!row.is_tied | (operands.rd == operands.rs1))
            & (!row.needs_immediate | (operands.imm != 0))
            & row.immediate.fits(operands.imm.into())
            & row.op.immediate(xlen).fits(operands.imm.into())
    }

    /// The encoding of operands that this form [accepts](CompressedForm::accepts).
    #[inline]
    pub fn encode(self, operands: &Decoded) -> u16 {
        let row = self.row();
        let [rd, rs1, rs2] = row.registers;
        row.bits
            | rd.insert(operands.rd)
            | rs1.insert(operands.rs1)
            | rs2.insert(operands.rs2)
            | row.immediate.scatter(operands.imm) as u16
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
                let [rd, rs1, rs2] = row.registers.map(|slot| slot.extract(half));
                let imm = row.immediate.gather(half.into());
                let decoded = Decoded {
                    rd,
                    rs1,
                    rs2,
                    imm,
                    length: 2,
                    ..Decoded::new(row.op)
                };
                form.accepts(&decoded, xlen).then_some(decoded)
            })
    }
}
