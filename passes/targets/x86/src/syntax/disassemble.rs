//! Reads instructions back from their bytes, with iced's decoder.

use std::cell::RefCell;

use callpipe_asm::object::Machine;
use callpipe_asm::{BitField, Disassembled};
use iced_x86::{Decoder, DecoderOptions, Formatter, GasFormatter, Instruction, OpKind};

use super::forms::Form;
use super::register_name;

fn formatter() -> GasFormatter {
    let mut formatter = GasFormatter::new();
    let options = formatter.options_mut();
    options.set_first_operand_char_index(8);
    options.set_space_after_operand_separator(true);
    options.set_uppercase_hex(false);
    options.set_branch_leading_zeros(false);
    options.set_rip_relative_addresses(true);
    options.set_gas_show_mnemonic_size_suffix(true);
    formatter
}

thread_local! {
    static FORMATTER: RefCell<GasFormatter> = RefCell::new(formatter());
}

/// The text, with the mnemonic that printed assembly has.
fn spell(instruction: &Instruction) -> String {
    let (mut name, mut operands) = (String::new(), String::new());
    FORMATTER.with_borrow_mut(|formatter| {
        formatter.format_mnemonic(instruction, &mut name);
        formatter.format_all_operands(instruction, &mut operands);
    });
    let mut forms = Form::of(instruction.mnemonic()).iter();
    if let Some(form) = forms.find(|form| form.code == instruction.code())
        && name[..name.len() - 1].ends_with(form.name().text())
    {
        name.pop();
    }
    format!("{name:<7} {operands}").trim_end().into()
}

/// Bytes as x86's manuals show them: in order, and apart.
pub(crate) fn hexadecimal(bytes: &[u8]) -> String {
    Vec::from_iter(bytes.iter().map(|byte| format!("{byte:02x}"))).join(" ")
}

pub(super) fn disassemble(bytes: &[u8], address: u64, machine: Machine) -> Disassembled {
    let decoded = Decoder::with_ip(64, bytes, address, DecoderOptions::NONE).decode();
    let is_valid = !decoded.is_invalid() && machine.number == object::elf::EM_X86_64.0;
    let (length, text) = match is_valid {
        true => (decoded.len(), spell(&decoded)),
        false => (1, "(not an instruction)".into()),
    };
    let target = match decoded.op0_kind() {
        OpKind::NearBranch64 => Some(decoded.near_branch64()),
        _ => (decoded.is_ip_rel_memory_operand()).then(|| decoded.ip_rel_memory_address()),
    };
    Disassembled {
        length,
        bits: hexadecimal(&bytes[..length]),
        exact_text: text.clone(),
        text,
        target: target.filter(|_| is_valid),
    }
}

/// The parts of an instruction (Intel's manual, volume 2, figure 2-1).
pub(super) fn bit_fields(bits: &str) -> Option<Vec<BitField>> {
    let bytes = bits
        .split(' ')
        .map(|byte| u8::from_str_radix(byte, 16).ok());
    let bytes: Vec<_> = bytes.collect::<Option<_>>()?;
    let mut decoder = Decoder::new(64, &bytes, DecoderOptions::NONE);
    let instruction = Some(decoder.decode()).filter(|decoded| !decoded.is_invalid())?;
    let constants = decoder.get_constant_offsets(&instruction);
    let (displacement, immediate) = (
        constants.displacement_size(),
        constants.immediate_size() + constants.immediate_size2(),
    );

    let mut fields = Vec::new();
    let mut add = |name: &str, width: usize, meaning: &str| {
        fields.extend((width > 0).then(|| BitField {
            name: name.into(),
            width: width as u32,
            meaning: meaning.into(),
        }));
    };
    let is_prefix = |byte: &&u8| b"\x26\x2e\x36\x3e\x64\x65\x66\x67\xf0\xf2\xf3".contains(byte);
    let prefixes = bytes.iter().take_while(is_prefix).count();
    add("prefix", 8 * prefixes, "");
    let rest = bytes.get(prefixes..bytes.len() - displacement - immediate)?;
    let (name, extension) = match rest.first()? {
        0x40..=0x4f => ("REX", 1),
        0xc5 => ("VEX", 2),
        0xc4 => ("VEX", 3),
        0x62 => ("EVEX", 4),
        _ => ("", 0),
    };
    let is_wide = extension == 1 && rest[0] & 8 != 0;
    add(name, 8 * extension, if is_wide { "64 bits" } else { "" });
    let opcode = match rest.get(extension..)? {
        [0x0f, 0x38 | 0x3a, ..] if extension < 2 => 3,
        [0x0f, ..] if extension < 2 => 2,
        _ => 1,
    };
    let text = spell(&instruction);
    add("opcode", 8 * opcode, text.split(' ').next()?);
    if let [operands, after @ ..] = rest.get(extension + opcode..)? {
        let is_memory = operands >> 6 != 3;
        let has_sib = is_memory && operands & 7 == 4 && !after.is_empty();
        let base = register_name(instruction.memory_base());
        add("mod", 2, if is_memory { "memory" } else { "register" });
        add("reg", 3, "");
        add("r/m", 3, if has_sib { "SIB" } else { base });
        if has_sib {
            add("scale", 2, &instruction.memory_index_scale().to_string());
            add("index", 3, register_name(instruction.memory_index()));
            add("base", 3, base);
        }
        add("", 8 * (after.len() - usize::from(has_sib)), "");
    }
    let (before, last) = bytes.split_at(bytes.len() - immediate);
    for (name, field) in [
        ("displacement", &before[before.len() - displacement..]),
        ("immediate", last),
    ] {
        let sign = field.last().map_or(0, |&byte| i64::from(byte as i8) >> 8);
        let number = (field.iter().rev()).fold(sign, |all, &byte| all << 8 | i64::from(byte));
        add(name, 8 * field.len(), &number.to_string());
    }
    Some(fields)
}
