//! Pass 1: replaces pseudo-instructions by real ones, and chooses compressed encodings.
//!
//! The expansions are those of the assembly manual's "Pseudoinstructions". An instruction is
//! compressed exactly where GNU as compresses it, so that the two give the same bytes.

use callpipe_asm::{BranchForm, Expansion, Instruction, Value};
use smallvec::SmallVec;

use super::encode::{constant_operand, split_constant};
use super::instruction::{Build, Modifier, instruction, operands_of};
use super::vector::{self, vector_instruction};
use crate::isa::{Class, CompressedForm, Decoded, Extension, Field, Isa, Op, Xlen, reg};

const fn form(size: u8, bits: u32) -> BranchForm {
    BranchForm {
        size,
        backward: -1 << (bits - 1),
        forward: (1 << (bits - 1)) - 2,
    }
}

// The longest conditional forms are the opposite branch over a `jal`.
const BRANCH: &[BranchForm] = &[form(4, 13), form(8, 21)];
const COMPRESSED_BRANCH: &[BranchForm] = &[form(2, 9), form(4, 13), form(6, 21)];
const JUMP: &[BranchForm] = &[form(4, 21)];
const COMPRESSED_JUMP: &[BranchForm] = &[form(2, 12), form(4, 21)];

/// Whether the real operation is a branch or `jal`.
#[inline]
pub(super) fn has_target(op: Op) -> bool {
    matches!(
        op,
        Op::Jal | Op::Beq | Op::Bne | Op::Blt | Op::Bge | Op::Bltu | Op::Bgeu
    )
}

/// The instructions that `li` becomes, each with its immediate as it is written. The first reads
/// no register but `zero`, and each later one updates the destination.
pub fn constant_sequence(value: i64, xlen: Xlen) -> SmallVec<[(Op, i64); 8]> {
    let (upper, lower) = split_constant(value);
    let mut sequence = SmallVec::new();
    if xlen == Xlen::Rv32 || i32::try_from(value).is_ok() {
        let upper = i64::from(upper as u32 >> 12);
        if upper != 0 {
            sequence.push((Op::Lui, upper));
        }
        if lower != 0 || upper == 0 {
            // Just below 2^31 the rounded upper part is negative, and only `addiw` wraps back.
            sequence.push((
                if upper != 0 && xlen == Xlen::Rv64 {
                    Op::Addiw
                } else {
                    Op::Addi
                },
                lower,
            ));
        }
    } else {
        let shift = upper.trailing_zeros();
        sequence = constant_sequence(upper >> shift, xlen);
        sequence.push((Op::Slli, shift.into()));
        if lower != 0 {
            sequence.push((Op::Addi, lower));
        }
    }
    sequence
}

struct Expander<'a, 'b> {
    out: &'a mut Expansion<'b>,
    isa: Isa,
}

#[inline]
pub(super) fn expand(
    written: &Instruction,
    templates: &[Decoded],
    out: &mut Expansion,
) -> Result<(), String> {
    let mut expander = Expander {
        isa: Isa::from_bits(out.mode().features),
        out,
    };
    let op = written.op();
    if !op.is_available(expander.isa) && op.row().class != Class::Vector {
        return expander.substitute(written);
    }
    match op.row().class {
        Class::Real if written.encoding != 0 => return expander.explicitly_compressed(written),
        Class::Real if written.modifier() == Modifier::Whole => {
            expander.relative_pair(Modifier::PcrelHi, *written);
        }
        Class::Real => expander.real(*written, !matches!(op, Op::Jal | Op::Jalr)),
        Class::Alias => {
            let template = &templates[op as usize];
            let [rd, rs1, mut rs2, _] = written.registers;
            if op.row().fields.last() == Some(&Field::FsBoth) {
                rs2 = rs1;
            }
            let registers = [rd | template.rd, rs1 | template.rs1, rs2 | template.rs2, 0];
            let real = Instruction {
                opcode: template.op as u16,
                registers,
                value: written.value.offset(template.imm.into()),
                ..*written
            };
            expander.real(real, op != Op::JalRa && (op, rs1) != (Op::Mv, reg::ZERO));
        }
        Class::Sequence => return expander.sequence(written),
        Class::Custom => expander.out.push(*written, 4),
        Class::Vector => {
            for word in vector::expand(written, expander.isa)? {
                expander.out.push(vector_instruction(word), 4);
            }
        }
    }
    Ok(())
}

impl Expander<'_, '_> {
    /// Appends a real instruction.
    #[inline]
    fn real(&mut self, mut real: Instruction, may_compress: bool) {
        let may_compress = may_compress && self.out.may_compress() && self.isa.has(Extension::C);
        if has_target(real.op()) {
            let is_compressible = may_compress
                && CompressedForm::find(&operands_of(&real, 0), self.isa.xlen).is_some();
            return self.branch(real, is_compressible);
        }
        if real.value.symbol.is_some() {
            let is_left_alone = matches!(
                real.modifier(),
                Modifier::None
                    | Modifier::CallLo
                    | Modifier::GotPcrelHi
                    | Modifier::TlsIePcrelHi
                    | Modifier::TlsGdPcrelHi
            );
            real.is_relaxable = self.out.mode().relax && !is_left_alone;
        } else if may_compress
            && real.modifier == 0
            && let Some(compressed) = compress(&real, self.isa.xlen)
        {
            return self.out.push(compressed, 2);
        }
        self.out.push(real, 4);
    }

    #[inline]
    fn branch(&mut self, branch: Instruction, is_compressible: bool) {
        let forms = match (branch.op(), is_compressible) {
            (Op::Jal, true) => COMPRESSED_JUMP,
            (Op::Jal, false) => JUMP,
            (_, true) => COMPRESSED_BRANCH,
            (_, false) => BRANCH,
        };
        self.out.push_branch(
            Instruction {
                encoding: 0,
                ..branch
            },
            forms,
        );
    }

    /// Appends an instruction that was written with a `c.` mnemonic.
    fn explicitly_compressed(&mut self, written: &Instruction) -> Result<(), String> {
        let form =
            CompressedForm::from_number(written.encoding).ok_or("there is no such encoding")?;
        let (mnemonic, xlen) = (form.mnemonic(), self.isa.xlen);
        if !self.isa.has(Extension::C) {
            return Err(format!("`{mnemonic}` needs the `c` extension"));
        } else if !form.exists_on(xlen) {
            return Err(format!("`{mnemonic}` does not exist on RV{}", xlen.bits()));
        }
        let imm = match written.value.as_constant() {
            _ if has_target(written.op()) => Some(0),
            Some(constant) if written.modifier == 0 => {
                constant_operand(written.op(), constant, xlen)
            }
            _ => None,
        };
        if !imm.is_some_and(|imm| form.accepts(&operands_of(written, imm), xlen)) {
            return Err(format!("`{mnemonic}` cannot encode these operands"));
        }
        if has_target(written.op()) {
            self.branch(*written, true)
        } else {
            self.out.push(*written, 2)
        }
        Ok(())
    }

    /// Appends an `auipc` into the base register of `second`, and `second` with the lower part.
    fn relative_pair(&mut self, modifier: Modifier, second: Instruction) {
        let label = self.out.here();
        self.real(
            instruction(Op::Auipc, &[second.registers[1]], second.value).modified(modifier),
            false,
        );
        self.real(
            Instruction {
                value: label.into(),
                ..second.modified(Modifier::PcrelLo)
            },
            false,
        );
    }

    fn load_constant(&mut self, rd: u8, value: i64) -> Result<(), String> {
        if self.isa.xlen == Xlen::Rv32 && !(i32::MIN.into()..=u32::MAX.into()).contains(&value) {
            return Err(format!("{value} does not fit in a 32-bit register"));
        }
        let mut source = reg::ZERO;
        for (op, immediate) in constant_sequence(value, self.isa.xlen) {
            let registers = if op == Op::Lui {
                &[rd][..]
            } else {
                &[rd, source]
            };
            self.real(instruction(op, registers, immediate), true);
            source = rd;
        }
        Ok(())
    }

    fn sequence(&mut self, written: &Instruction) -> Result<(), String> {
        let ([rd, rs1, ..], value) = (written.registers, written.value);
        let add = instruction(Op::Addi, &[rd, rd], value);
        let load = Instruction {
            opcode: if self.isa.xlen == Xlen::Rv64 {
                Op::Ld
            } else {
                Op::Lw
            } as u16,
            ..add
        };
        match (written.op(), value.as_constant()) {
            (Op::Li | Op::La | Op::Lla, Some(constant)) => return self.load_constant(rd, constant),
            (Op::Li, None) => {
                self.real(
                    instruction(Op::Lui, &[rd], value).modified(Modifier::ExactHi),
                    false,
                );
                self.real(add.modified(Modifier::Lo), false);
            }
            (Op::La, _) if self.out.mode().position_independent => {
                self.relative_pair(Modifier::GotPcrelHi, load)
            }
            (Op::La | Op::Lla, _) => self.relative_pair(Modifier::PcrelHi, add),
            (Op::Lga, _) => self.relative_pair(Modifier::GotPcrelHi, load),
            (Op::LaTlsIe, _) => self.relative_pair(Modifier::TlsIePcrelHi, load),
            (Op::LaTlsGd, _) => self.relative_pair(Modifier::TlsGdPcrelHi, add),
            (Op::Call, _) => self.far_jump(reg::RA, reg::RA, value),
            (Op::CallLinking, _) => self.far_jump(rd, reg::T1, value),
            (Op::Tail, _) => self.far_jump(reg::ZERO, reg::T1, value),
            (Op::Jump, _) => self.far_jump(reg::ZERO, rs1, value),
            (op, _) => unreachable!("{op:?} is not a sequence"),
        }
        Ok(())
    }

    fn far_jump(&mut self, link: u8, scratch: u8, target: Value) {
        self.real(
            instruction(Op::Auipc, &[scratch], target).modified(Modifier::CallHi),
            false,
        );
        self.real(
            instruction(Op::Jalr, &[link, scratch], target).modified(Modifier::CallLo),
            false,
        );
    }

    /// Without Zba and Zbb, the extensions of bytes, halves and words are pairs of shifts.
    #[cold]
    fn substitute(&mut self, written: &Instruction) -> Result<(), String> {
        let (op, xlen) = (written.op(), self.isa.xlen);
        let (width, shift_back) = match op {
            _ if !op.exists_on(xlen) => {
                return Err(format!(
                    "`{}` does not exist on RV{}",
                    op.mnemonic(),
                    xlen.bits()
                ));
            }
            Op::SextB => (8, Op::Srai),
            Op::SextH => (16, Op::Srai),
            Op::ZextH => (16, Op::Srli),
            Op::ZextW => (32, Op::Srli),
            _ => {
                let extension = if op.row().extension == Extension::Zmmul {
                    Extension::M
                } else {
                    op.row().extension
                };
                return Err(format!(
                    "`{}` needs the `{}` extension",
                    op.mnemonic(),
                    extension.name()
                ));
            }
        };
        let ([rd, rs1, ..], distance) = (written.registers, i64::from(xlen.bits()) - width);
        self.real(instruction(Op::Slli, &[rd, rs1], distance), true);
        self.real(instruction(shift_back, &[rd, rd], distance), true);
        Ok(())
    }
}

/// An equivalent instruction with a 16-bit encoding, for one whose value is a constant.
#[inline]
fn compress(real: &Instruction, xlen: Xlen) -> Option<Instruction> {
    let (op, [rd, rs1, rs2, _]) = (real.op(), real.registers);
    let imm = constant_operand(op, real.value.addend, xlen)?;
    let equivalent = match op {
        Op::Addi if rd == reg::ZERO && rs1 == reg::ZERO && imm == 0 => *real,
        // The encodings of instructions that do nothing are reserved as hints.
        Op::Addi | Op::Add | Op::Lui | Op::Slli if rd == reg::ZERO => return None,
        Op::Slli | Op::Srli | Op::Srai if imm == 0 => return None,
        Op::Addi if imm == 0 && rs1 != reg::ZERO => Instruction {
            opcode: Op::Add as u16,
            registers: [rd, reg::ZERO, rs1, 0],
            ..*real
        },
        Op::Add | Op::Addw | Op::And | Op::Or | Op::Xor if rd == rs2 && rs1 != reg::ZERO => {
            Instruction {
                registers: [rd, rs2, rs1, 0],
                ..*real
            }
        }
        _ => *real,
    };
    let form = CompressedForm::find(&operands_of(&equivalent, imm), xlen)?;
    Some(Instruction {
        encoding: form.number(),
        ..equivalent
    })
}

pub(super) fn settle_branch(
    branch: &Instruction,
    size: u8,
    xlen: Xlen,
) -> (Instruction, Option<(u8, Instruction)>) {
    let sized = |branch: Instruction, size| match size {
        2 => {
            let form = CompressedForm::find(&operands_of(&branch, 0), xlen)
                .expect("only compressible branches have this size");
            Instruction {
                encoding: form.number(),
                ..branch
            }
        }
        _ => branch,
    };
    if size <= 4 {
        return (sized(*branch, size), None);
    }
    let opposite = match branch.op() {
        Op::Beq => Op::Bne,
        Op::Bne => Op::Beq,
        Op::Blt => Op::Bge,
        Op::Bge => Op::Blt,
        Op::Bltu => Op::Bgeu,
        _ => Op::Bltu,
    };
    let skip_size = size - 4;
    let skip = Instruction {
        opcode: opposite as u16,
        value: i64::from(size).into(),
        ..*branch
    };
    // A target given as a number counts from the branch, not from the jump.
    let target = if branch.value.symbol.is_none() {
        branch.value.offset(-i64::from(skip_size))
    } else {
        branch.value
    };
    (
        sized(skip, skip_size),
        Some((skip_size, instruction(Op::Jal, &[reg::ZERO], target))),
    )
}
