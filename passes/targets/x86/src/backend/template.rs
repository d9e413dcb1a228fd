//! The text of an operand of inline assembly, by the letter that follows its `%`.

use callpipe_codegen::{AssemblyOperand, Class, Immediate, Register};

use super::named;
use crate::syntax::register_name;

/// `None` if the letter means nothing for the operand.
pub fn operand(operand: AssemblyOperand, letter: Option<char>) -> Option<String> {
    use AssemblyOperand::{Constant, Memory, Register as In};
    let asked_bytes = match letter {
        Some('b') => Some(1),
        Some('w') => Some(2),
        Some('k') => Some(4),
        Some('q') => Some(8),
        Some('x') => Some(16),
        Some('t') => Some(32),
        _ => None,
    };
    let is_plain = letter.is_none() || asked_bytes.is_some();
    Some(match (operand, letter) {
        (In(_, bytes) | Memory(.., bytes), Some('z')) => {
            (*["b", "w", "l", "q"].get(bytes.ilog2() as usize)?).into()
        }
        (In(register, _), Some('h')) if register.class() == Class::Int => {
            (*["%ah", "%ch", "%dh", "%bh"].get(usize::from(register.number()))?).into()
        }
        (In(base, _), Some('a')) => memory(Some(base), Immediate::Number(0), 0)?,
        (In(register, _), Some('V')) => register_name(named(register, 8)).into(),
        (In(register, bytes), _) if is_plain || matches!(letter, Some('c' | 'P' | 'p')) => {
            let name = register_name(named(register, asked_bytes.unwrap_or(bytes as u8)));
            format!("%{name}")
        }
        (Memory(base, displacement, _), Some('H')) => memory(base, displacement, 8)?,
        (Memory(None, symbol, _), Some('p' | 'P')) => value(symbol, 0)?,
        (Memory(base, displacement, _), _)
            if is_plain || matches!(letter, Some('c' | 'P' | 'a' | 'h')) =>
        {
            memory(base, displacement, 0)?
        }
        (Constant(symbol @ Immediate::Symbol(..)), Some('a')) => memory(None, symbol, 0)?,
        (Constant(Immediate::Number(number)), Some('n')) => number.wrapping_neg().to_string(),
        (Constant(constant), Some('c' | 'P' | 'p' | 'a')) => value(constant, 0)?,
        (Constant(constant), _) if is_plain => format!("${}", value(constant, 0)?),
        _ => return None,
    })
}

fn value(immediate: Immediate, more: i64) -> Option<String> {
    Some(match immediate {
        Immediate::Number(number) => (number + more).to_string(),
        Immediate::Symbol(name, offset) if offset + more == 0 => name.to_string(),
        Immediate::Symbol(name, offset) => format!("{name}{:+}", offset + more),
        _ => return None,
    })
}

/// A displacement of 0 is left out, since programs write `8%0` to step on from a pointer.
fn memory(base: Option<Register>, displacement: Immediate, more: i64) -> Option<String> {
    let base = base.map_or("rip", |base| register_name(named(base, 8)));
    Some(match value(displacement, more)?.as_str() {
        "0" => format!("(%{base})"),
        displacement => format!("{displacement}(%{base})"),
    })
}
