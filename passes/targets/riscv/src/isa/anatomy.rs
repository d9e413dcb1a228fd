//! Takes an instruction apart into its bit fields, for people.
//!
//! The tables say how operands are put into a word, not what each bit is. So the encoder is asked:
//! the bits that change when an operand does are that operand's, and the rest name the operation.

use callpipe_asm::BitField;

use super::vector::VectorOp;
use super::{
    CompressedForm, Decoded, FLOAT_REGISTER_NAMES, Field, Op, REGISTER_NAMES, Xlen, decode,
};

/// What one bit of an instruction holds.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// Part of this field of the base formats, with a value that the operation fixes.
    Fixed(&'static str),
    /// Part of one of [`OPERANDS`].
    Operand(usize),
    /// This bit of the immediate.
    Immediate(u32),
}

type Operand = (&'static str, fn(&mut Decoded) -> &mut u8, &'static [Field]);

/// Each operand but the immediate, with the fields that make it a floating-point register.
const OPERANDS: [Operand; 5] = [
    ("rd", |it| &mut it.rd, &[Field::Fd]),
    ("rs1", |it| &mut it.rs1, &[Field::Fs1]),
    ("rs2", |it| &mut it.rs2, &[Field::Fs2]),
    ("rs3", |it| &mut it.rs3, &[Field::Fs3]),
    ("rm", |it| &mut it.rm, &[]),
];

fn fixed_name(bit: u32, is_compressed: bool) -> &'static str {
    match (is_compressed, bit) {
        (true, 0..2) | (false, 0..7) => "opcode",
        (true, 13..) | (false, 12..15) => "funct3",
        (false, 25..) => "funct7",
        _ => "funct",
    }
}

/// The role of each bit, from the lowest.
fn roles(decoded: &Decoded, encode: impl Fn(&Decoded) -> u32) -> Vec<Role> {
    let blank = Decoded::new(decoded.op);
    let bits = 0..8 * u32::from(decoded.length);
    let mut roles =
        Vec::from_iter(bits.map(|bit| Role::Fixed(fixed_name(bit, decoded.length == 2))));
    let mut claim = |probe: Decoded, role| {
        let changed = encode(&probe) ^ encode(&blank);
        for (bit, known) in roles.iter_mut().enumerate() {
            if changed >> bit & 1 == 1 && matches!(known, Role::Fixed(_)) {
                *known = role;
            }
        }
    };
    for (index, (_, place, _)) in OPERANDS.iter().enumerate() {
        let mut probe = blank;
        *place(&mut probe) = 31;
        claim(probe, Role::Operand(index));
    }
    for bit in 0..32 {
        let imm = 1 << bit;
        claim(Decoded { imm, ..blank }, Role::Immediate(bit));
    }
    roles
}

fn describe_operand(index: usize, mut decoded: Decoded) -> (String, String) {
    let (name, place, float_fields) = OPERANDS[index];
    let number = usize::from(*place(&mut decoded));
    let has = |field| decoded.op.row().fields.contains(field);
    let (name, meaning) = match name {
        "rm" if has(&Field::Ordering) => ("aq, rl", number.to_string()),
        "rm" => (name, number.to_string()),
        "rs1" if has(&Field::CsrImm) => ("uimm", number.to_string()),
        _ if float_fields.iter().any(has) => (name, FLOAT_REGISTER_NAMES[number].into()),
        _ => (name, REGISTER_NAMES[number].into()),
    };
    (name.into(), meaning)
}

fn vector_fields(word: u32, op: VectorOp) -> Vec<BitField> {
    let row = op.row();
    let roles = Vec::from_iter((0..32).map(|bit| {
        let owner = row.operands.iter().find(|operand| {
            let (position, width) = operand.place();
            (position..position + width).contains(&bit)
        });
        owner.ok_or(match bit {
            25 => "vm",
            26.. => "funct6",
            _ => fixed_name(bit, false),
        })
    }));
    let fields = roles.chunk_by(|a, b| a == b).rev().map(|run| {
        let (name, meaning) = match run[0] {
            Ok(operand) => (
                format!("{operand:?}").to_lowercase(),
                operand.text(operand.extract(word)).unwrap_or_default(),
            ),
            Err("opcode") => ("opcode".into(), row.mnemonic.clone()),
            Err(name) => (name.into(), String::new()),
        };
        BitField {
            name,
            width: run.len() as u32,
            meaning,
        }
    });
    fields.collect()
}

/// The fields of the instruction in the low bits of `word`, the highest first; none if it is illegal.
///
/// ```
/// use callpipe_riscv::isa::{Xlen, bit_fields};
/// let names = |word| Vec::from_iter(bit_fields(word, Xlen::Rv64).into_iter().map(|it| it.name));
/// // sd a0, 8(sp)
/// assert_eq!(names(0x00a13423), ["imm[11:5]", "rs2", "rs1", "funct3", "imm[4:0]", "opcode"]);
/// // c.lw a5, 0(a5)
/// assert_eq!(names(0x439c), ["funct3", "imm[5:3]", "rs1", "imm[2]", "imm[6]", "rd", "opcode"]);
/// ```
pub fn bit_fields(word: u32, xlen: Xlen) -> Vec<BitField> {
    let Some(decoded) = decode(word, xlen) else {
        return Vec::new();
    };
    if decoded.op == Op::Vector {
        return VectorOp::decode(word).map_or_else(Vec::new, |op| vector_fields(word, op));
    }
    let form = CompressedForm::all().find(|form| {
        (decoded.length, form.op()) == (2, decoded.op)
            && form.exists_on(xlen)
            && form.accepts(&decoded, xlen)
            && form.encode(&decoded) == word as u16
    });
    let mnemonic = form.map_or(decoded.op.mnemonic(), CompressedForm::mnemonic);
    fields_of(decoded, mnemonic, |probe| {
        form.map_or_else(|| probe.encode(xlen), |form| form.encode(probe).into())
    })
}

pub(super) fn fields_of(
    decoded: Decoded,
    mnemonic: &str,
    encode: impl Fn(&Decoded) -> u32,
) -> Vec<BitField> {
    let roles = roles(&decoded, encode);
    let runs = roles.chunk_by(|lower, higher| match (*lower, *higher) {
        (Role::Immediate(lower), Role::Immediate(higher)) => lower + 1 == higher,
        (lower, higher) => lower == higher,
    });
    let pieces = runs
        .clone()
        .filter(|run| matches!(run[0], Role::Immediate(_)));
    let widest = pieces.map(<[Role]>::len).max().unwrap_or(0);
    let mut immediate = Some(match decoded.op.row().fields.contains(&Field::Upper) {
        true => format!("imm = {:#x}", decoded.imm),
        false => format!("imm = {}", decoded.imm),
    });
    let fields = runs.rev().map(|run| {
        let width = run.len() as u32;
        let (name, meaning) = match run[0] {
            Role::Fixed("opcode") => ("opcode".into(), mnemonic.into()),
            Role::Fixed("funct7") if width < 7 => ("funct".into(), String::new()),
            Role::Fixed(name) => (name.into(), String::new()),
            Role::Operand(index) => describe_operand(index, decoded),
            Role::Immediate(low) => {
                let name = match width {
                    1 => format!("imm[{low}]"),
                    _ => format!("imm[{}:{low}]", low + width - 1),
                };
                // The value is that of all the pieces together, so it is given once.
                (
                    name,
                    immediate
                        .take_if(|_| run.len() == widest)
                        .unwrap_or_default(),
                )
            }
        };
        BitField {
            name,
            width,
            meaning,
        }
    });
    fields.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Reads the immediate back from the fields by their names alone, as a student would.
    #[test]
    fn fields_cover_each_instruction_and_spell_its_immediate() {
        let scattered = (0..1u32 << 16).map(|number| number.wrapping_mul(0x9e37_79b9) | 3);
        let mut checked = 0;
        for word in (0..1 << 16).filter(|half| half & 3 != 3).chain(scattered) {
            let Some(decoded) = decode(word, Xlen::Rv64) else {
                continue;
            };
            let (mut position, mut value, mut mask) = (8 * u32::from(decoded.length), 0, 0);
            for BitField { name, width, .. } in bit_fields(word, Xlen::Rv64) {
                position -= width;
                if let Some(range) = name.strip_prefix("imm[") {
                    let low = range.trim_end_matches(']').rsplit(':').next().unwrap();
                    let (low, ones) = (low.parse::<u32>().unwrap(), (1 << width) - 1);
                    value |= (word >> position & ones) << low;
                    mask |= ones << low;
                }
            }
            if decoded.op == Op::Vector {
                assert_eq!(position, 0, "{word:#x}");
                continue;
            }
            assert_eq!(
                (position, value),
                (0, decoded.imm as u32 & mask),
                "{word:#x}"
            );
            assert!(decoded.imm == 0 || value != 0, "{word:#x}");
            checked += 1;
        }
        assert!(checked > 50_000);
    }
}
