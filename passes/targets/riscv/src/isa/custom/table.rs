//! Reads and checks the tables `[instructions.NAME]`.

use callpipe_core::pipeline::{Node, PartTable, TargetPart, Word, unknown_key};
use callpipe_core::{Diagnostic, Error, Name, Origin, Result, Target, register};
use callpipe_ir::{Op as Ir, Type};
use callpipe_rules::{Computation, IMMEDIATE};

use super::{Encoding, OPCODES};
use crate::isa::vector::VectorOp;
use crate::isa::{Field, Op, Xlen, decode};
use crate::target::FAMILY;

/// An instruction's number must fit a byte.
const MOST_INSTRUCTIONS: usize = 250;
const LONGEST_NAME: usize = 32;
const MOST_CYCLES: u32 = 1000;

/// One of the manual's instruction formats, under the name that `.insn` gives it.
struct Format {
    name: &'static str,
    operands: &'static [&'static str],
    /// The key, position and width of each fixed field.
    fixed: &'static [(&'static str, u32, u32)],
}

const OPCODE: (&str, u32, u32) = ("opcode", 0, 7);
const FUNCT3: (&str, u32, u32) = ("funct3", 12, 3);

#[rustfmt::skip]
const FORMATS: [Format; 4] = [
    Format { name: "r",  operands: &["rs1", "rs2"],            fixed: &[OPCODE, FUNCT3, ("funct7", 25, 7)] },
    Format { name: "i",  operands: &["rs1", IMMEDIATE],        fixed: &[OPCODE, FUNCT3] },
    Format { name: "r4", operands: &["rs1", "rs2", "rs3"],     fixed: &[OPCODE, FUNCT3, ("funct2", 25, 2)] },
    Format { name: "s",  operands: &["rs1", "rs2", IMMEDIATE], fixed: &[OPCODE, FUNCT3] },
];

/// One table, read and checked.
pub struct Declaration {
    /// What the instruction does.
    pub computation: Computation,
    pub(super) encoding: Encoding,
    pub(super) cycles: u16,
    origin: Origin,
}

register!(PartTable::of::<Declaration>());

impl TargetPart for Declaration {
    const KEY: &'static str = "instructions";
    const FAMILY: &'static str = FAMILY;

    fn read((name, origin): &Word, table: Node) -> Result<Self> {
        check_name(name, *origin)?;
        let entries = Vec::from_iter(table.entries()?);
        let optional = |key: &str| entries.iter().find(|it| it.0.0 == key).map(|it| it.1);
        let required = |key: &str| {
            optional(key).ok_or_else(|| Error::at(*origin, format!("`{name}` needs `{key} = …`")))
        };
        let (chosen, place) = required("format")?.word()?;
        let Some(format) = FORMATS.iter().find(|format| format.name == chosen) else {
            let error = Diagnostic::error(place, format!("unknown format `{chosen}`"));
            return Err(error.help("the formats are r, i, r4 and s").into());
        };
        let mut keys = vec!["format", "computes", "cycles"];
        keys.extend(format.fixed.iter().map(|field| field.0));
        if let Some((key, _)) = entries.iter().find(|it| !keys.contains(&it.0.0.as_str())) {
            return Err(unknown_key(key, &keys));
        }

        let mut bits = 0;
        for &(key, position, width) in format.fixed {
            bits |= number(key, required(key)?, 0, (1 << width) - 1)? << position;
        }
        check_opcode(bits, required("opcode")?.origin())?;
        let cycles = optional("cycles").map_or(Ok(1), |it| number("cycles", it, 1, MOST_CYCLES))?;
        let computes = required("computes")?;
        let computation = Computation::read(name, computes, format.operands)?;
        let fields =
            (format.fields(&computation)).map_err(|why| Error::at(computes.origin(), why))?;
        let name = Name::new(name);
        Ok(Self {
            computation,
            encoding: Encoding { name, fields, bits },
            cycles: cycles as u16,
            origin: *origin,
        })
    }

    fn check(target: &Target) -> Result<()> {
        let all = Vec::from_iter(target.parts::<Self>());
        if let Some(extra) = all.get(MOST_INSTRUCTIONS) {
            let message = format!("a pipeline adds at most {MOST_INSTRUCTIONS} instructions");
            return Err(Error::at(extra.origin, message));
        }
        for (index, own) in all.iter().enumerate() {
            own.computation.meaning(Type::int(target.pointer_bits))?;
            let a = &own.encoding;
            let clashes = |b: &Encoding| (a.bits ^ b.bits) & a.mask() & b.mask() == 0;
            if let Some(other) = all[..index].iter().find(|it| clashes(&it.encoding)) {
                let b = &other.encoding;
                let (word, own_name, other_name) = (a.bits | b.bits, a.name, b.name);
                let message =
                    format!("the encoding of `{own_name}` clashes with that of `{other_name}`");
                let error = Diagnostic::error(own.origin, message);
                return Err(error
                    .note(other.origin, format!("{word:#010x} would be this too"))
                    .into());
            }
        }
        Ok(())
    }
}

impl Format {
    /// The operands of an instruction that computes this. A register that it lacks is encoded as 0.
    fn fields(&self, computation: &Computation) -> Result<Vec<Field>, String> {
        for (index, &operand) in self.operands.iter().enumerate() {
            let is_used = match operand {
                IMMEDIATE => computation.has_immediate(),
                _ => computation.reads(index),
            };
            if !is_used && (self.name, operand) != ("r", "rs2") {
                let name = self.name;
                return Err(format!(
                    "the format `{name}` has `{operand}`, which this does not use"
                ));
            }
        }
        let access = computation.access();
        let sources: &[Field] = match (self.name, access) {
            ("s", Some(Ir::Store)) => &[Field::Rs2, Field::StoreAddress],
            ("s", _) => return Err("the format `s` has no `rd`, so this must be a `store`".into()),
            ("i", Some(_)) => &[Field::LoadAddress],
            ("i", None) => &[Field::Rs1, Field::Imm],
            ("r4", _) => &[Field::Rs1, Field::Rs2, Field::Rs3],
            _ if computation.reads(1) => &[Field::Rs1, Field::Rs2],
            _ => &[Field::Rs1],
        };
        let result = (access != Some(Ir::Store)).then_some(&Field::Rd);
        Ok(result.into_iter().chain(sources).copied().collect())
    }
}

fn number(key: &str, value: Node, least: u32, greatest: u32) -> Result<u32> {
    match u32::try_from(value.data::<i64>()?) {
        Ok(number) if (least..=greatest).contains(&number) => Ok(number),
        _ => {
            let message = format!("`{key}` must be from {least} to {greatest}");
            Err(Error::at(value.origin(), message))
        }
    }
}

fn check_name(name: &str, origin: Origin) -> Result<()> {
    let is_allowed = |it: char| matches!(it, 'a'..='z' | '0'..='9' | '.' | '_');
    if !name.starts_with(|it: char| it.is_ascii_lowercase())
        || !name.chars().all(is_allowed)
        || name.len() > LONGEST_NAME
    {
        let help = format!(
            "it is a lower-case letter and then such letters, digits, `.` and `_`, up to {LONGEST_NAME} in all"
        );
        let error = Diagnostic::error(origin, format!("`{name}` cannot be a mnemonic"));
        return Err(error.help(help).into());
    }
    if crate::syntax::is_standard_mnemonic(name.as_bytes()) {
        let message = format!("there is already a standard instruction `{name}`");
        return Err(Error::at(origin, message));
    }
    Ok(())
}

/// The other opcodes are the standard's even where this machine has nothing there.
fn check_opcode(bits: u32, origin: Origin) -> Result<()> {
    let opcode = bits & 0x7f;
    let why = match decode(bits, Xlen::Rv64).map(|decoded| decoded.op) {
        _ if OPCODES.contains(&opcode) => return Ok(()),
        _ if opcode & 3 != 3 => "starts a compressed instruction".into(),
        _ if opcode & 0x1c == 0x1c => "starts an instruction of more than 32 bits".into(),
        Some(op) => {
            let vector = VectorOp::decode(bits).filter(|_| op == Op::Vector);
            let mnemonic = vector.map_or(op.mnemonic(), |it| &it.row().mnemonic);
            format!("makes this clash with the standard instruction `{mnemonic}`")
        }
        None => "is reserved for standard instructions".into(),
    };
    let error = Diagnostic::error(origin, format!("the opcode {opcode:#04x} {why}"));
    Err(error
        .help("the custom opcodes are 0x0b, 0x2b, 0x5b and 0x7b")
        .into())
}
