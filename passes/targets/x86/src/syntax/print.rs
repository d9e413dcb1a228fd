//! Instructions as text, spelled as gcc does.

use std::fmt::{self, Write};

use callpipe_asm::{Instruction as Packed, Spelled, Symbol};
use iced_x86::Register;

use super::class::ST;
use super::packed::{Slot, Unpack};
use super::{Modifier, Prefix, register_name};

fn with_prefix(prefix: Prefix, name: &str) -> String {
    let word = Prefix::ALL[prefix as usize].1[0];
    format!("{word} {name}").trim().into()
}

fn write_value(value: Spelled, modifier: Modifier, out: &mut dyn Write) -> fmt::Result {
    let (mut symbol, addend) = (value, value.value.addend);
    symbol.value.addend = 0;
    match value.value.symbol {
        None => return write!(out, "{addend}"),
        // A name that starts with `$` would read as an immediate.
        Some(Symbol::Named(name)) if name.as_str().starts_with('$') => write!(out, "({symbol})")?,
        Some(Symbol::Expression(_)) => write!(out, "({symbol})")?,
        Some(_) => write!(out, "{symbol}")?,
    }
    out.write_str(modifier.suffix())?;
    match addend {
        0 => Ok(()),
        _ => write!(out, "{addend:+}"),
    }
}

fn write_memory(
    instruction: &Packed,
    displacement: Spelled,
    modifier: Modifier,
    out: &mut dyn Write,
) -> fmt::Result {
    let (segment, base, index) = (
        instruction.segment(),
        instruction.base(),
        instruction.index(),
    );
    if segment != Register::None {
        write!(out, "%{}:", register_name(segment))?;
    }
    if displacement.value.as_constant() != Some(0) || base == Register::None {
        write_value(displacement, modifier, out)?;
    }
    let [base, index] = [base, index].map(register_name);
    match (base, index, instruction.scale()) {
        ("", "", _) => Ok(()),
        (_, "", _) => write!(out, "(%{base})"),
        ("", _, scale) => write!(out, "(,%{index},{scale})"),
        (_, _, 1) => write!(out, "(%{base},%{index})"),
        (_, _, scale) => write!(out, "(%{base},%{index},{scale})"),
    }
}

pub(super) fn print(instruction: &Packed, value: Spelled, out: &mut dyn Write) -> fmt::Result {
    let (form, values) = (instruction.form(), value.halves());
    let name = with_prefix(instruction.prefix(), form.name().text());
    out.write_str(&name)?;
    for (position, slot) in instruction.slots().enumerate() {
        match position {
            0 => write!(out, "{:1$}", "", 8usize.saturating_sub(name.len()).max(1))?,
            _ => out.write_str(", ")?,
        }
        if form.is_jump() && !form.is_direct() {
            out.write_char('*')?;
        }
        match slot {
            // `%st` is the implied operand, and `%st(0)` the chosen one.
            Slot::Register(Register::ST0) if form.accepts[position] == ST => {
                out.write_str("%st(0)")?
            }
            Slot::Register(register) => write!(out, "%{}", register_name(register))?,
            Slot::Memory(number) => write_memory(
                instruction,
                values[number],
                instruction.modifier(number),
                out,
            )?,
            Slot::Value(number) => {
                out.write_str(if form.is_direct() { "" } else { "$" })?;
                write_value(values[number], instruction.modifier(number), out)?;
            }
        }
    }
    Ok(())
}
