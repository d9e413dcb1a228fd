//! The spellings of each form: the one that is printed, and all that are read.

use iced_x86::{Code, Formatter, GasFormatter, Mnemonic, Register};

use crate::class::{ABSOLUTE, MEMORY, R8, R16, R32, R64, SEGMENT};
use crate::forms::Form;

/// The bytes that a name has in the table.
pub const LONGEST: usize = 16;

/// Each condition as iced spells it, with its other names.
const CONDITIONS: [(&str, &[&str]); 12] = [
    ("b", &["c", "nae"]),
    ("ae", &["nc", "nb"]),
    ("e", &["z"]),
    ("ne", &["nz"]),
    ("be", &["na"]),
    ("a", &["nbe"]),
    ("p", &["pe"]),
    ("np", &["po"]),
    ("l", &["nge"]),
    ("ge", &["nl"]),
    ("le", &["ng"]),
    ("g", &["nle"]),
];

fn intel(form: &Form) -> String {
    format!("{:?}", form.mnemonic).to_lowercase()
}

fn spell(form: &Form, shows_size: bool) -> String {
    let (mut formatter, mut name) = (GasFormatter::new(), String::new());
    let options = formatter.options_mut();
    options.set_gas_show_mnemonic_size_suffix(shows_size);
    options.set_use_pseudo_ops(false);
    formatter.format_mnemonic(&form.sample, &mut name);
    match form.mnemonic {
        Mnemonic::Sal => name.replace("shl", "sal"),
        Mnemonic::Zero_bytes => String::new(),
        _ => name,
    }
}

/// The suffix for the general register that an instruction writes.
fn suffix_of_result(form: &Form) -> &'static str {
    match form.written.last().map(|&(_, class)| class & !MEMORY) {
        Some(R8) => "b",
        Some(R16) => "w",
        Some(R32) => "l",
        Some(R64) => "q",
        _ => "",
    }
}

/// The name as gcc writes it: with a suffix, unless only one size is usual.
pub fn printed(form: &Form) -> String {
    use Mnemonic::*;
    let name = intel(form);
    let is_bare = matches!(form.mnemonic, Call | Jmp | Ret | Leave | Enter | Bswap)
        || form.written.iter().any(|&(_, class)| class == SEGMENT)
        || (form.mnemonic == Nop && form.written.is_empty())
        || ["cmov", "set", "loop"]
            .iter()
            .any(|stem| name.starts_with(stem));
    match form.mnemonic {
        _ if is_bare => name,
        Fild | Fistp | Fisttp if form.memory_bytes == 8 => name + "q",
        _ => spell(form, true),
    }
}

/// Every name by which the form may be asked for.
pub fn accepted(form: &Form) -> Vec<String> {
    use Mnemonic::*;
    let (plain, suffix) = (intel(form), suffix_of_result(form));
    let mut names = vec![printed(form), spell(form, true), spell(form, false)];
    let has = |wanted| form.written.iter().any(|&(_, class)| class & wanted != 0);
    // AT&T swaps the names of some of x87's subtractions and divisions.
    if !(plain.starts_with("fsub") || plain.starts_with("fdiv")) || has(MEMORY) {
        names.push(plain.clone());
    }
    match form.mnemonic {
        Zero_bytes => return vec![String::new()],
        Mov if has(ABSOLUTE) || form.sample.code() == Code::Mov_r64_imm64 => {
            names.extend(["movabs".into(), printed(form).replace("abs", "")]);
        }
        Mov if has(SEGMENT) && has(R32 | R64) => {
            names = vec![
                plain.clone(),
                format!("mov{}", if has(R64) { "q" } else { "l" }),
            ];
        }
        Movq | Vmovq if has(R64) => names.push(plain.replace('q', "d")),
        Movsx | Movzx => names.push(printed(form)[..5].into()),
        Movsxd => names.extend(["movsx".into(), "movsl".into()]),
        Fcomip | Fucomip => names.push(plain.replace("ip", "pi")),
        // Without a suffix these mean the state of 32-bit code, not the shorter one of 16-bit code.
        Fldenv | Fnstenv | Fstenv | Fnsave | Fsave | Frstor
            if matches!(form.memory_bytes, 14 | 94) =>
        {
            names.retain(|name| *name != plain);
        }
        Jmp => names.push("jmpq".into()),
        Wait => names.push("fwait".into()),
        Pushfq | Popfq => names.push(plain.replace('q', "")),
        Cvtsd2si | Cvtss2si | Cvttsd2si | Cvttss2si | Vcvtsd2si | Vcvtss2si | Vcvttsd2si
        | Vcvttss2si | Movnti | Rdrand | Rdseed => names.push(plain.clone() + suffix),
        Crc32 => {
            let suffix = ["b", "w", "l", "q"][form.memory_bytes.ilog2() as usize];
            names.push(plain.clone() + suffix);
        }
        _ => {}
    }
    for stem in ["j", "set", "cmov", "loop"] {
        let condition = plain.strip_prefix(stem);
        let found = CONDITIONS.iter().find(|(own, _)| Some(*own) == condition);
        for other in found.map_or(&[][..], |(_, others)| others) {
            names.extend([format!("{stem}{other}"), format!("{stem}{other}{suffix}")]);
        }
    }
    names.retain(|name| name.len() <= LONGEST);
    names.sort();
    names.dedup();
    names
}

/// The name without its `%`; empty for the registers of AVX-512 and of the operating system.
pub fn of_register(register: Register) -> String {
    use Register::*;
    let ranges = [AL..=XMM15, YMM0..=YMM15, ST0..=MM7];
    match ranges.iter().any(|range| range.contains(&register)) {
        true => GasFormatter::new().format_register(register)[1..].replace("(0)", ""),
        false => String::new(),
    }
}
