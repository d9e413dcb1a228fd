//! Inline assembly, from GNU C's spelling to LLVM's.

use callpipe_core::{Error, Origin, Result};
use callpipe_ir::{AsmOperand, AsmType, InlineAsm, Value};

use super::function::Writer;
use super::spelling::{quoted, type_name};

/// LLVM names the register that each of these letters of x86's stands for.
const X86_REGISTERS: [(char, &str); 8] = [
    ('a', "{ax}"),
    ('b', "{bx}"),
    ('c', "{cx}"),
    ('d', "{dx}"),
    ('S', "{si}"),
    ('D', "{di}"),
    ('t', "{st}"),
    ('u', "{st(1)}"),
];

impl Writer<'_> {
    /// Writes the statement and the stores of its outputs, so no text is left to return.
    pub fn assembly(
        &mut self,
        asm: &InlineAsm,
        args: &[Value],
        origin: Origin,
    ) -> Result<Option<String>> {
        let is_x86 = self.unit.machine.is_x86();
        let (mut constraints, mut inputs, mut outputs) = (Vec::new(), Vec::new(), Vec::new());
        // An output that is also read has an input of its own, after those that the text numbers.
        let mut rereads = Vec::new();
        for (index, (operand, &arg)) in asm.operands.iter().zip(args).enumerate() {
            let is_vector = matches!(operand.ty, AsmType::Vector(_)) && !operand.is_memory();
            if is_vector || operand.is_goto() || operand.is_of_machine() {
                let message =
                    "`machine`, `asm goto` and vectors in `asm` cannot be written as LLVM IR";
                return Err(Error::at(origin, message));
            }
            let (letters, ty) = (letters(operand, is_x86), type_name(operand.ty.scalar()));
            let is_read = operand.constraint.starts_with('+');
            if operand.is_memory() {
                let address = format!("ptr elementtype({ty}) {}", self.pointer(arg));
                constraints.push(format!(
                    "{}*{letters}",
                    if operand.is_output() { "=" } else { "" }
                ));
                if is_read {
                    rereads.push((format!("*{letters}"), address.clone()));
                }
                inputs.push(address);
            } else if operand.is_output() {
                let early = if operand.constraint.contains('&') {
                    "&"
                } else {
                    ""
                };
                let address = self.pointer(arg);
                constraints.push(format!(
                    "={early}{}",
                    match letters.starts_with('{') {
                        true => letters,
                        false => letters.replace(['m', 'o', 'i'], ""),
                    }
                ));
                if is_read {
                    let old = self.temporary(format_args!("load {ty}, ptr {address}, align 1"));
                    rereads.push((index.to_string(), format!("{ty} {old}")));
                }
                outputs.push((ty, address));
            } else {
                constraints.push(letters);
                inputs.push(format!("{ty} {}", self.narrowed(arg, operand.ty.scalar())));
            }
        }
        for (constraint, input) in rereads {
            constraints.push(constraint);
            inputs.push(input);
        }
        let always: &[_] = if is_x86 {
            &["memory", "dirflag", "fpsr", "flags"]
        } else {
            &["memory"]
        };
        let clobbers = asm.clobbers.iter().map(|name| name.trim_start_matches('%'));
        constraints.extend(
            clobbers
                .chain(always.iter().copied())
                .map(|name| format!("~{{{name}}}")),
        );

        let types = Vec::from_iter(outputs.iter().map(|&(ty, _)| ty));
        let result = match types[..] {
            [] => "void".into(),
            [only] => only.into(),
            _ => format!("{{ {} }}", types.join(", ")),
        };
        let text = template(&asm.template, is_x86 && !asm.operands.is_empty());
        let text = text.ok_or_else(|| Error::at(origin, "a `%` in this `asm` names no operand"))?;
        let call = format!(
            "call {result} asm sideeffect {}, {}({})",
            quoted(text.as_bytes()),
            quoted(constraints.join(",").as_bytes()),
            inputs.join(", "),
        );
        if outputs.is_empty() {
            return Ok(Some(call));
        }
        let whole = self.temporary(call);
        for (index, (ty, address)) in outputs.iter().enumerate() {
            let value = match outputs.len() {
                1 => whole.clone(),
                _ => self.temporary(format_args!("extractvalue {result} {whole}, {index}")),
            };
            self.line(format_args!("store {ty} {value}, ptr {address}, align 1"));
        }
        Ok(None)
    }
}

/// Of the alternatives that the letters allow, some that LLVM has a spelling for.
fn letters(operand: &AsmOperand, is_x86: bool) -> String {
    let letters = operand.letters();
    let fixed = X86_REGISTERS.iter().find(|row| letters.contains(row.0));
    match fixed {
        _ if letters == "{rdx:rax}" => "A".into(),
        _ if letters.starts_with('@') => format!("{{{letters}}}"),
        _ if letters.starts_with('{') => letters.replace('%', ""),
        Some((_, register)) if is_x86 => (*register).into(),
        _ => letters.replace('g', "ir").replace(['X', 'p'], "r"),
    }
}

fn template(text: &str, has_dialects: bool) -> Option<String> {
    let (mut out, mut rest) = (String::new(), text.chars().peekable());
    while let Some(next) = rest.next() {
        match next {
            '$' => out += "$$",
            '{' if has_dialects => out += "$(",
            '}' if has_dialects => out += "$)",
            '|' if has_dialects && out.rfind("$(") > out.rfind("$)") => out += "$|",
            '%' if rest.next_if_eq(&'%').is_some() => out.push('%'),
            '%' if rest.next_if_eq(&'=').is_some() => out += "${:uid}",
            '%' => {
                let letter = rest.next_if(char::is_ascii_alphabetic);
                let digits = std::iter::from_fn(|| rest.next_if(char::is_ascii_digit));
                let number: usize = String::from_iter(digits).parse().ok()?;
                out += &match letter {
                    Some(letter) => format!("${{{number}:{letter}}}"),
                    None => format!("${{{number}}}"),
                };
            }
            other => out.push(other),
        }
    }
    Some(out)
}
