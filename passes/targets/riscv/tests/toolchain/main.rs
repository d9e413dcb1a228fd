//! Tests of the assembler and the linker, with GNU binutils and QEMU as oracles.

mod assembler;
mod gnu_agreement;
mod linker;

use std::path::Path;
use std::process::{Command, Output};

use callpipe_asm::Object;
use callpipe_core::Target;
use callpipe_core::testing::{Run, run};
use callpipe_riscv as _;

const ASSEMBLE: &str = r#"passes = ["parse-asm", "asm-pass1", "asm-pass2"]"#;

fn target(march: &str) -> Target {
    match march.starts_with("rv32") {
        true => Target::custom("riscv32", "riscv", 32, march, "ilp32d"),
        false => Target::custom("riscv64", "riscv", 64, march, "lp64d"),
    }
}

/// The file form of a run's only output.
fn file_of(run: &Run) -> Vec<u8> {
    let outputs = run
        .outputs
        .as_ref()
        .unwrap_or_else(|| panic!("{}", run.messages));
    outputs[0].to_file(&run.session).unwrap()
}

/// Assembles the text, and reads the object back from its ELF file.
fn assemble(march: &str, text: &str) -> Object {
    Object::from_elf(
        "a.o".into(),
        &file_of(&run(target(march), ASSEMBLE, &[("a.s", text)])),
    )
    .unwrap()
}

fn section<'a>(object: &'a Object, name: &str) -> &'a callpipe_asm::object::Section {
    object
        .sections
        .iter()
        .find(|section| section.name.name.as_str() == name)
        .unwrap()
}

/// Runs a peer in a folder that holds `bytes` as the executable file `input`. Gives what it
/// printed, and the file `output` if it wrote one.
fn run_peer(peer: &Path, arguments: &[&str], bytes: &[u8]) -> (Output, Vec<u8>) {
    let folder = tempfile::tempdir().unwrap();
    callpipe_core::files::write_atomically(&folder.path().join("input"), bytes, true).unwrap();
    let output = Command::new(peer)
        .args(arguments)
        .arg("input")
        .current_dir(&folder)
        .output()
        .unwrap();
    (
        output,
        std::fs::read(folder.path().join("output")).unwrap_or_default(),
    )
}

/// A seeded xorshift generator.
struct Random(u64);

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        (self.0 >> 8) as usize % limit
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}
