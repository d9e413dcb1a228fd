//! Assembly as JSON: each statement is a label, or a mnemonic or directive with its operands.

use serde_json::{Value as Json, json};

use super::print::Speller;
use super::{Assembly, Operation};
use crate::InstructionSet;

pub(super) fn to_json(assembly: &Assembly, instruction_set: &dyn InstructionSet) -> Json {
    let mut speller = Speller::new(instruction_set);
    let chunks = (0..).zip(assembly.chunks()).map(|(number, chunk)| {
        let mut statements = Vec::new();
        for statement in &chunk.statements {
            let mut text = String::new();
            speller
                .write(&mut text, &statement.operation, chunk, number)
                .expect("writing to a string cannot fail");
            statements.extend(text.lines().map(|line| {
                let (head, operands) = line.trim().split_once(' ').unwrap_or((line.trim(), ""));
                match statement.operation {
                    Operation::Label(_) => json!({ "label": line.trim_end_matches(':') }),
                    Operation::Instruction(_) => {
                        let operands: Vec<_> = operands.trim().split_terminator(", ").collect();
                        json!({ "instruction": head, "operands": operands })
                    }
                    _ => json!({ "directive": head, "operands": operands.trim() }),
                }
            }));
        }
        json!({ "name": chunk.name.as_str(), "statements": statements })
    });
    json!({ "chunks": chunks.collect::<Vec<_>>() })
}
