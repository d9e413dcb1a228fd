//! Parses instructions by the operand fields of the instruction table.

use callpipe_asm::{Instruction, Operands, SyntaxError, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::instruction::{Build, MODIFIERS, Modifier, operands_of, register_slot};
use crate::isa::Field::{self, *};
use crate::isa::{
    CompressedForm, DYNAMIC_ROUNDING, ORDERING_SUFFIXES, Op, parse_csr, parse_float_register,
    parse_register, parse_rounding_mode, reg,
};

type Parsed<T> = Result<T, SyntaxError>;

/// One way to write an operation.
#[derive(Clone, Copy)]
struct Spelling<'a> {
    op: Op,
    fields: &'a [Field],
    form: Option<CompressedForm>,
}

/// The other spellings that GNU as accepts. A `jalr` that leaves out `rd` links `ra`.
#[rustfmt::skip]
const OTHER_SPELLINGS: &[(&str, Op, &[Field])] = &[
    ("add", Op::Addi, &[Rd, Rs1, Imm]), ("addw", Op::Addiw, &[Rd, Rs1, Imm]),
    ("and", Op::Andi, &[Rd, Rs1, Imm]), ("or", Op::Ori, &[Rd, Rs1, Imm]), ("xor", Op::Xori, &[Rd, Rs1, Imm]),
    ("slt", Op::Slti, &[Rd, Rs1, Imm]), ("sltu", Op::Sltiu, &[Rd, Rs1, Imm]),
    ("sll", Op::Slli, &[Rd, Rs1, Shift]), ("srl", Op::Srli, &[Rd, Rs1, Shift]), ("sra", Op::Srai, &[Rd, Rs1, Shift]),
    ("sllw", Op::Slliw, &[Rd, Rs1, WordShift]), ("srlw", Op::Srliw, &[Rd, Rs1, WordShift]),
    ("sraw", Op::Sraiw, &[Rd, Rs1, WordShift]),
    ("ror", Op::Rori, &[Rd, Rs1, Shift]), ("rorw", Op::Roriw, &[Rd, Rs1, WordShift]),
    ("bclr", Op::Bclri, &[Rd, Rs1, Shift]), ("bext", Op::Bexti, &[Rd, Rs1, Shift]),
    ("binv", Op::Binvi, &[Rd, Rs1, Shift]), ("bset", Op::Bseti, &[Rd, Rs1, Shift]),
    ("add", Op::Add, &[Rd, Rs1, Rs2, Wide]),
    ("jalr", Op::Jalr, &[Rd, Rs1]), ("jalr", Op::Jalr, &[Rd, Rs1, Imm]),
    ("jalr", Op::Jalr, &[LoadAddress]), ("jalr", Op::Jalr, &[Rs1, Imm]),
    ("jr", Op::Jalr, &[LoadAddress]), ("jr", Op::Jalr, &[Rs1, Imm]),
    ("csrrw", Op::Csrrwi, &[Rd, Csr, CsrImm]), ("csrrs", Op::Csrrsi, &[Rd, Csr, CsrImm]),
    ("csrrc", Op::Csrrci, &[Rd, Csr, CsrImm]),
    ("csrw", Op::Csrwi, &[Csr, CsrImm]), ("csrs", Op::Csrsi, &[Csr, CsrImm]), ("csrc", Op::Csrci, &[Csr, CsrImm]),
    ("move", Op::Mv, &[Rd, Rs1]), ("scall", Op::Ecall, &[]), ("sbreak", Op::Ebreak, &[]),
    ("fmv.x.s", Op::FmvXW, &[Rd, Fs1]), ("fmv.s.x", Op::FmvWX, &[Fd, Rs1]),
    ("frsr", Op::Frcsr, &[Rd]), ("fssr", Op::Fscsr, &[Rs1]), ("fssr", Op::FscsrSwap, &[Rd, Rs1]),
];

/// The spellings of each mnemonic, in the order in which they are tried.
pub(super) struct Spellings(FxHashMap<u128, SmallVec<[Spelling<'static>; 1]>>);

/// A mnemonic as a number, which is quicker to hash and compare. None has 16 letters.
#[inline]
fn key(mnemonic: &[u8]) -> u128 {
    mnemonic
        .iter()
        .take(16)
        .fold(0, |key, &letter| key << 8 | u128::from(letter))
}

impl Spellings {
    pub fn new() -> Spellings {
        let rows = Op::ALL
            .iter()
            .map(|&op| (op.mnemonic(), op, op.row().fields, None));
        let others = OTHER_SPELLINGS
            .iter()
            .map(|&(mnemonic, op, fields)| (mnemonic, op, fields, None));
        let compressed = CompressedForm::all()
            .map(|form| (form.mnemonic(), form.op(), form.fields(), Some(form)));
        let mut spellings = FxHashMap::<_, SmallVec<_>>::default();
        for (mnemonic, op, fields, form) in rows.chain(others).chain(compressed) {
            spellings
                .entry(key(mnemonic.as_bytes()))
                .or_default()
                .push(Spelling { op, fields, form });
        }
        Spellings(spellings)
    }

    /// The spellings of an atomic instruction with an ordering suffix, and the suffix's bits.
    fn with_ordering(&self, mnemonic: &[u8]) -> Option<(&[Spelling<'static>], u8)> {
        (0..).zip(ORDERING_SUFFIXES).find_map(|(bits, suffix)| {
            let spellings = self
                .0
                .get(&key(mnemonic.strip_suffix(suffix.as_bytes())?))?;
            spellings[0]
                .fields
                .contains(&Ordering)
                .then_some((&spellings[..], bits))
        })
    }

    pub fn has(&self, mnemonic: &[u8]) -> bool {
        self.0.contains_key(&key(mnemonic)) || self.with_ordering(mnemonic).is_some()
    }

    pub fn parse(&self, mnemonic: &[u8], operands: &mut Operands) -> Option<Parsed<Instruction>> {
        let (spellings, ordering) = match self.0.get(&key(mnemonic)) {
            Some(spellings) => (&spellings[..], 0),
            None => self.with_ordering(mnemonic)?,
        };
        let start = operands.position();
        // The spelling that gets furthest is most likely the one that was meant.
        let mut best: Option<SyntaxError> = None;
        for spelling in spellings {
            operands.rewind(start);
            let mut instruction = Instruction {
                opcode: spelling.op as u16,
                variant: ordering,
                ..Instruction::default()
            };
            match spelling.parse(operands, &mut instruction) {
                Ok(()) => {
                    if spelling.op == Op::Jalr && mnemonic == b"jalr" && spelling.fields[0] != Rd {
                        instruction.registers[0] = reg::RA;
                    }
                    return Some(Ok(instruction));
                }
                Err(error)
                    if best
                        .as_ref()
                        .is_none_or(|best| best.position < error.position) =>
                {
                    best = Some(error)
                }
                Err(_) => {}
            }
        }
        best.map(Err)
    }
}

/// Parses the operands of the custom instruction with this number.
pub(super) fn custom(number: u8, fields: &[Field], operands: &mut Operands) -> Parsed<Instruction> {
    let (op, start) = (Op::Custom, operands.position());
    let mut instruction = Instruction {
        opcode: op as u16,
        variant: number,
        ..Instruction::default()
    };
    Spelling {
        op,
        fields,
        form: None,
    }
    .parse(operands, &mut instruction)?;
    match instruction.modifier() {
        Modifier::None => Ok(instruction),
        _ => Err(operands.error_at(start, "a custom instruction takes a number, not an address")),
    }
}

impl Spelling<'_> {
    #[inline]
    fn parse(&self, operands: &mut Operands, instruction: &mut Instruction) -> Parsed<()> {
        // Most instructions start with integer registers, which need none of the choices below.
        let mut index = 0;
        while let Some(&field @ (Rd | Rs1 | Rs2)) = self.fields.get(index) {
            separator(index, operands)?;
            let slot = register_slot(field).expect("a register has a slot");
            instruction.registers[slot] = register(operands)?;
            index += 1;
        }
        for (index, &field) in self.fields.iter().enumerate().skip(index) {
            match field {
                Ordering => continue,
                Rounding | ExactRounding if operands.peek().is_none() => {
                    instruction.variant = if field == Rounding {
                        DYNAMIC_ROUNDING
                    } else {
                        0
                    };
                    continue;
                }
                _ => separator(index, operands)?,
            }
            self.parse_field(field, operands, instruction)?;
        }
        if let Some(form) = self.form {
            let mut implied = operands_of(instruction, 0);
            form.imply_registers(&mut implied);
            instruction.registers[..2].copy_from_slice(&[implied.rd, implied.rs1]);
            instruction.encoding = form.number();
        }
        operands.expect_end()
    }

    #[inline]
    fn parse_field(
        &self,
        field: Field,
        operands: &mut Operands,
        instruction: &mut Instruction,
    ) -> Parsed<()> {
        let start = operands.position();
        let register = match field {
            Rd | Rs1 | Rs2 | Rs3 => register(operands)?,
            Fd | Fs1 | Fs2 | Fs3 | FsBoth => float_register(operands)?,
            CsrImm => operands.constant_in(0, 31)? as u8,
            LoadAddress | StoreAddress => self.address(field, operands, instruction)?,
            AtomicAddress => {
                if !is_at_base(operands) && operands.constant()? != 0 {
                    return Err(operands.error_at(start, "an atomic instruction has no offset"));
                }
                base(operands)?
            }
            _ => {
                self.parse_other_field(field, operands, instruction)?;
                0
            }
        };
        if let Some(slot) = register_slot(field) {
            instruction.registers[slot] = register;
        }
        Ok(())
    }

    fn parse_other_field(
        &self,
        field: Field,
        operands: &mut Operands,
        instruction: &mut Instruction,
    ) -> Parsed<()> {
        match field {
            Rounding | ExactRounding => {
                let mode = operands.keyword(parse_rounding_mode);
                instruction.variant = mode.ok_or_else(|| {
                    operands.error("expected a rounding mode: rne, rtz, rdn, rup, rmm or dyn")
                })?;
            }
            Csr => {
                let number = operands.keyword(parse_csr).map_or_else(
                    || operands.constant_in(0, 0xfff),
                    |number| Ok(number.into()),
                )?;
                instruction.value = number.into();
            }
            FenceSets => {
                let predecessors = fence_set(operands)?;
                operands.expect(b',')?;
                instruction.value = (predecessors << 4 | fence_set(operands)?).into();
            }
            // C may well have a function or a variable called `a0`.
            BranchTarget | JumpTarget | Wide if !matches!(self.op, Op::Add | Op::Li) => {
                instruction.value = operands.expression()?;
                if operands.eat(b'@') && operands.word() != b"plt" {
                    return Err(operands.error("only `plt` may follow `@`"));
                }
            }
            _ => modified_value(field, self.op, operands, instruction)?,
        }
        Ok(())
    }

    /// address = value? "(" register ")" | symbol ("," register)?
    fn address(
        &self,
        field: Field,
        operands: &mut Operands,
        instruction: &mut Instruction,
    ) -> Parsed<u8> {
        if is_at_base(operands) {
            return base(operands);
        }
        let start = operands.position();
        if operands.peek() == Some(b'%') {
            modified_value(field, self.op, operands, instruction)?;
        } else {
            instruction.value = operands.expression()?;
        }
        let may_be_whole = instruction.value.symbol.is_some()
            && instruction.modifier == 0
            && self.op != Op::Jalr
            && self.form.is_none();
        if operands.peek() == Some(b'(') {
            return base(operands);
        } else if !may_be_whole {
            return Err(operands.error_at(start, "expected an address such as `8(sp)`"));
        }
        *instruction = instruction.modified(Modifier::Whole);
        if self.fields[0] == Rd {
            return Ok(instruction.registers[0]);
        }
        if !operands.eat(b',') {
            return Err(operands.error(
                "expected `(register)`, or `,` and a register to hold the symbol's address",
            ));
        }
        register(operands)
    }
}

/// Takes the comma before the operand at `index`, unless that is the first.
#[inline(always)]
fn separator(index: usize, operands: &mut Operands) -> Parsed<()> {
    match index == 0 || operands.eat(b',') {
        true => Ok(()),
        false => Err(operands.error("expected `,` and another operand")),
    }
}

#[inline(always)]
pub(super) fn register(operands: &mut Operands) -> Parsed<u8> {
    operands
        .keyword(parse_register)
        .ok_or_else(|| operands.error("expected an integer register"))
}

pub(super) fn float_register(operands: &mut Operands) -> Parsed<u8> {
    operands
        .keyword(parse_float_register)
        .ok_or_else(|| operands.error("expected a floating-point register"))
}

/// Whether `(register)` is next, rather than an offset in parentheses.
#[inline]
pub(super) fn is_at_base(operands: &mut Operands) -> bool {
    let start = operands.position();
    let is_base =
        operands.eat(b'(') && operands.keyword(parse_register).is_some() && operands.eat(b')');
    operands.rewind(start);
    is_base
}

#[inline(always)]
pub(super) fn base(operands: &mut Operands) -> Parsed<u8> {
    operands.expect(b'(')?;
    let base = register(operands)?;
    operands.expect(b')')?;
    Ok(base)
}

fn fence_set(operands: &mut Operands) -> Parsed<i64> {
    let bit = |letter: &u8| {
        b"wroi"
            .iter()
            .position(|known| known == letter)
            .map(|index| 1 << index)
    };
    let set = operands.keyword(|word| match word {
        b"" => None,
        b"0" => Some(0),
        _ => word
            .iter()
            .try_fold(0, |set, letter| Some(set | bit(letter)?)),
    });
    set.ok_or_else(|| operands.error("expected some of the letters `iorw`"))
}

/// Whether a modifier makes sense in that operand of that operation.
fn is_allowed(modifier: Modifier, field: Field, op: Op) -> bool {
    match modifier {
        Modifier::None => op != Op::Add,
        Modifier::Hi | Modifier::TprelHi => op == Op::Lui,
        Modifier::Lo | Modifier::PcrelLo | Modifier::TprelLo => {
            matches!(field, Imm | LoadAddress | StoreAddress)
        }
        Modifier::TprelAdd => op == Op::Add,
        _ => op == Op::Auipc,
    }
}

/// value = ("%" modifier)? expression
fn modified_value(
    field: Field,
    op: Op,
    operands: &mut Operands,
    instruction: &mut Instruction,
) -> Parsed<()> {
    let start = operands.position();
    let mut modifier = Modifier::None;
    if operands.eat(b'%') {
        let written = &MODIFIERS[1..Modifier::Whole as usize];
        let found =
            operands.keyword(|word| written.iter().find(|(_, name)| name.as_bytes() == word));
        modifier = found
            .ok_or_else(|| operands.error("expected a modifier such as `hi` or `lo` after `%`"))?
            .0;
    } else if operands.peek() > Some(b'9') && parse_register(operands.peek_word()).is_some() {
        return Err(operands.error("expected a constant, not a register"));
    }
    if !is_allowed(modifier, field, op) {
        return Err(operands.error_at(
            start,
            format!("`{}` cannot take this operand", op.mnemonic()),
        ));
    }
    let value: Value = operands.expression()?;
    *instruction = Instruction {
        value,
        ..instruction.modified(modifier)
    };
    Ok(())
}
