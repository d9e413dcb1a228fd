//! Operations as the text form of machine IR shows them: AT&T's order, with the results in front.
//!
//! ```text
//!   v3 = addl $1, v2
//!   v5 = cmovlq v3, v4 after cmpq v1, 8(v2)
//! ```

use callpipe_codegen::{Instruction, Register};
use iced_x86::Mnemonic;

use super::emit::testing;
use super::{Address, Arg, Condition, Operation, Shape, Via, YMM};

fn spelling(mnemonic: Mnemonic) -> String {
    format!("{mnemonic:?}").to_lowercase()
}

fn suffix(bytes: u8) -> &'static str {
    match bytes {
        1 => "b",
        2 => "w",
        4 => "l",
        8 => "q",
        _ => "t",
    }
}

/// The mnemonic with a letter for its size, since a virtual register's name has none.
fn sized(operation: &Operation, bytes: u8) -> String {
    use Mnemonic::*;
    let (name, source) = (spelling(operation.mnemonic), operation.source_bytes);
    let is_x87 = name.starts_with('f');
    match operation.mnemonic {
        Movzx => format!("movz{}{}", suffix(source), suffix(bytes)),
        Movsx | Movsxd => format!("movs{}{}", suffix(source), suffix(bytes)),
        Cvtsi2ss | Cvtsi2sd => name + suffix(source),
        Fld | Fstp | Fadd | Fsub if bytes < 10 => name + if bytes == 4 { "s" } else { "l" },
        Call | Jmp | Ret | Movd | Movq | Fnstcw | Fldcw => name,
        _ if bytes.max(source) == YMM => name + ".256",
        _ if bytes.max(source) == 16 => name,
        Prefetchnta | Prefetcht0 | Prefetcht1 | Prefetcht2 => name,
        _ if operation.args.is_empty() && operation.mnemonic != Pop => name,
        _ if !is_x87 && ["ss", "sd", "ps"].iter().any(|end| name.ends_with(end)) => name,
        _ => name + suffix(bytes),
    }
}

pub fn instruction(instruction: &Instruction, operands: &[String], immediate: &str) -> String {
    let operation = Operation::unpack(instruction);
    let mut operands = operands.iter().map(String::as_str);
    let results: Vec<_> = operands.by_ref().take(operation.results.len()).collect();
    let args: Vec<_> = (operation.args.iter())
        .map(|&arg| text(arg, &mut operands, immediate))
        .collect();
    let line = |mnemonic: String, args: &[String]| {
        let reversed: Vec<_> = args.iter().rev().map(String::as_str).collect();
        format!("{mnemonic} {}", reversed.join(", "))
            .trim_end()
            .to_owned()
    };
    let tested = |which: usize, size: &str| {
        let is_float = matches!(
            operation.condition,
            Condition::FloatEqual | Condition::FloatNotEqual
        );
        let mnemonic = spelling(testing(operation.condition)[which]) + size;
        let mnemonic = if is_float {
            mnemonic + ".float"
        } else {
            mnemonic
        };
        let (compared, chosen) = args.split_at(args.len().min(2));
        let chosen: Vec<_> = chosen.iter().rev().cloned().collect();
        let comparison = line(sized(&operation, operation.source_bytes), compared);
        match (operation.shape, compared) {
            (Shape::Branch, []) => mnemonic,
            _ => format!("{} after {comparison}", line(mnemonic, &chosen)),
        }
    };
    let own = || line(sized(&operation, operation.bytes), &args);
    let mut text = match operation.shape {
        Shape::Branch => tested(0, ""),
        Shape::Set => tested(1, ""),
        Shape::Choose => tested(2, suffix(operation.bytes)),
        Shape::Locked | Shape::Exchange => format!("lock {}", own()),
        Shape::FindThreadLocal => format!("call __tls_get_addr for {immediate}"),
        _ => own(),
    };
    if !results.is_empty() {
        text = format!("{} = {text}", results.join(", "));
    }
    // The arguments and results of a call are there only for the allocator.
    match operands.collect::<Vec<_>>() {
        hidden if hidden.is_empty() => text,
        hidden => format!("{text} [{}]", hidden.join(", ")),
    }
}

fn text<'a>(arg: Arg, names: &mut impl Iterator<Item = &'a str>, immediate: &str) -> String {
    let symbol = |via| match via {
        Via::Direct => immediate.into(),
        Via::Stub => format!("{immediate}@PLT"),
        Via::Slot => format!("{immediate}@GOTPCREL"),
        Via::Thread => format!("fs:{immediate}"),
        Via::ThreadOffset => format!("{immediate}@tpoff"),
        Via::ThreadOffsetSlot => format!("{immediate}@gottpoff"),
    };
    let mut name = |register: Option<Register>| register.and_then(|_| names.next());
    match arg {
        Arg::Register(register) => name(Some(register)).unwrap_or_default().into(),
        Arg::Literal(number) => format!("${number}"),
        Arg::Constant(_) => format!("${immediate}"),
        Arg::Target(_, via) => symbol(via),
        Arg::Memory(Address {
            base,
            index,
            scale,
            via,
            ..
        }) => {
            let displacement = Some(symbol(via)).filter(|text| text != "0");
            let displacement = displacement.unwrap_or_default();
            match (name(base), name(index)) {
                (None, None) if via == Via::Thread => displacement,
                (base, None) => format!("{displacement}({})", base.unwrap_or("rip")),
                (base, Some(index)) => {
                    format!("{displacement}({},{index},{scale})", base.unwrap_or(""))
                }
            }
        }
    }
}
