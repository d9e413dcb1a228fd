//! The directives that only RISC-V has: `.option`, `.attribute`, `.insn` and `.dtprelword`.

use callpipe_asm::{Mode, Operands, Operation, SyntaxError};
use object::elf;

use super::parse::{base, float_register, register};
use crate::isa::{Extension, ImmediateLayout, Isa};

type Parsed<T> = Result<T, SyntaxError>;

pub(super) fn parse(name: &[u8], operands: &mut Operands) -> Option<Parsed<()>> {
    Some(match name {
        b".option" => option(operands),
        b".attribute" => attribute(operands),
        b".dtprelword" => thread_offset(elf::R_RISCV_TLS_DTPREL32, operands),
        b".dtpreldword" => thread_offset(elf::R_RISCV_TLS_DTPREL64, operands),
        b".insn" => raw_instruction(operands),
        _ => return None,
    })
}

/// The offset of a thread-local variable, as debugging information records it.
fn thread_offset(kind: elf::RelocationType, operands: &mut Operands) -> Parsed<()> {
    let value = operands.expression()?;
    operands.chunk().push(Operation::Relocated {
        kind: kind.0,
        value,
    });
    Ok(())
}

fn option(operands: &mut Operands) -> Parsed<()> {
    let start = operands.position();
    let mut mode = *operands.mode();
    let isa = Isa::from_bits(mode.features);
    match operands.word() {
        b"rvc" => mode.features = isa.with(Extension::C).to_bits(),
        b"norvc" => mode.features = isa.without(Extension::C).to_bits(),
        word @ (b"relax" | b"norelax") => mode.relax = word == b"relax",
        word @ (b"pic" | b"nopic") => mode.position_independent = word == b"pic",
        b"push" => operands.saved_modes().push(mode),
        b"pop" => {
            mode = operands
                .saved_modes()
                .pop()
                .ok_or_else(|| operands.error_at(start, "there is no `.option push` before this"))?
        }
        b"arch" => {
            operands.expect(b',')?;
            let changes = String::from_utf8_lossy(operands.take_rest());
            let changed = changes
                .split(',')
                .try_fold(isa, |isa, change| change_architecture(isa, change.trim()));
            mode.features = changed
                .map_err(|message| operands.error_at(start, message))?
                .to_bits();
        }
        word => {
            return Err(operands.error_at(
                start,
                format!("the option `{}` is not supported", word.escape_ascii()),
            ));
        }
    }
    *operands.mode() = mode;
    Ok(())
}

/// Applies `+extension`, `-extension` or a whole `-march` string.
fn change_architecture(isa: Isa, change: &str) -> Result<Isa, String> {
    let changed: Isa = match change.split_at_checked(1) {
        Some(("+", name)) => format!("{isa}_{name}").parse()?,
        Some(("-", name)) => isa.without(
            Extension::from_name(name).ok_or_else(|| format!("unknown extension `{name}`"))?,
        ),
        _ => change.parse()?,
    };
    if changed.xlen != isa.xlen {
        return Err(format!(
            "this is RV{} code, but the target is RV{}",
            changed.xlen.bits(),
            isa.xlen.bits()
        ));
    }
    // Version 2.0 of the base set still had these two within it.
    Ok(if change.contains("i2p0") {
        changed.with(Extension::Zicsr).with(Extension::Zifencei)
    } else {
        changed
    })
}

/// Only the architecture changes how code is assembled. The other attributes describe the code, and
/// are kept as annotations.
fn attribute(operands: &mut Operands) -> Parsed<()> {
    let text = [b".attribute ", operands.rest().trim_ascii_end()].concat();
    if !matches!(operands.word(), b"arch" | b"5" | b"Tag_RISCV_arch") {
        operands.take_rest();
        operands.chunk().annotation(&text);
        return Ok(());
    }
    operands.expect(b',')?;
    let start = operands.position();
    let march = operands.string()?;
    let isa = change_architecture(
        Isa::from_bits(operands.mode().features),
        &String::from_utf8_lossy(&march),
    );
    operands.mode().features = isa
        .map_err(|message| operands.error_at(start, message))?
        .to_bits();
    Ok(())
}

pub(super) fn mode_directives(from: Mode, to: Mode) -> Vec<String> {
    let (old, new) = (Isa::from_bits(from.features), Isa::from_bits(to.features));
    let switch = |old: bool, new: bool, name: &str| {
        (old != new).then(|| format!(".option {}{name}", if new { "" } else { "no" }))
    };
    let architecture = match old.without(Extension::C) == new.without(Extension::C) {
        true => switch(old.has(Extension::C), new.has(Extension::C), "rvc"),
        false => Some(format!(".option arch, {new}")),
    };
    let others = [
        switch(from.relax, to.relax, "relax"),
        switch(from.position_independent, to.position_independent, "pic"),
    ];
    architecture
        .into_iter()
        .chain(others.into_iter().flatten())
        .collect()
}

/// The fields of `.insn`, each with its position. Their values must be numbers and registers.
#[derive(Clone, Copy)]
enum RawField {
    Number {
        position: u32,
        width: u32,
    },
    Register(u32),
    /// `rs1, constant` or `constant(rs1)`.
    Source(&'static ImmediateLayout),
}

/// `.insn` writes an instruction that the table does not have, as a number or field by field.
fn raw_instruction(operands: &mut Operands) -> Parsed<()> {
    use RawField::{Number, Register, Source};
    const OPCODE: RawField = Number {
        position: 0,
        width: 7,
    };
    const FUNCT3: RawField = Number {
        position: 12,
        width: 3,
    };
    let start = operands.position();
    let fields: &[RawField] = match operands.word() {
        b"r" => &[
            OPCODE,
            FUNCT3,
            Number {
                position: 25,
                width: 7,
            },
            Register(7),
            Register(15),
            Register(20),
        ],
        b"r4" => &[
            OPCODE,
            FUNCT3,
            Number {
                position: 25,
                width: 2,
            },
            Register(7),
            Register(15),
            Register(20),
            Register(27),
        ],
        b"i" => &[OPCODE, FUNCT3, Register(7), Source(&ImmediateLayout::I)],
        b"s" => &[OPCODE, FUNCT3, Register(20), Source(&ImmediateLayout::S)],
        b"u" => &[
            OPCODE,
            Register(7),
            Number {
                position: 12,
                width: 20,
            },
        ],
        [b'0'..=b'9', ..] | [] => {
            operands.rewind(start);
            let first = operands.constant_in(0, u32::MAX.into())?;
            let word = if operands.eat(b',') {
                operands.constant_in(0, u32::MAX.into())?
            } else {
                first
            };
            operands
                .chunk()
                .data(crate::isa::instruction_length(word as u16), word);
            return Ok(());
        }
        format => {
            return Err(operands.error_at(
                start,
                format!(
                    "the `.insn` format `{}` is not supported",
                    format.escape_ascii()
                ),
            ));
        }
    };
    let mut word = 0;
    for (index, &field) in fields.iter().enumerate() {
        if index > 0 {
            operands.expect(b',')?;
        }
        word |= match field {
            Number { position, width } => {
                (operands.constant_in(0, (1 << width) - 1)? as u32) << position
            }
            Register(position) => {
                u32::from(float_register(operands).or_else(|_| register(operands))?) << position
            }
            Source(layout) => {
                let source = register(operands)
                    .ok()
                    .map(|source| operands.expect(b',').map(|()| source))
                    .transpose()?;
                let constant = layout.scatter(operands.constant_in(-2048, 2047)? as i32);
                constant | u32::from(source.map_or_else(|| base(operands), Ok)?) << 15
            }
        };
    }
    operands.chunk().data(4, i64::from(word));
    Ok(())
}
