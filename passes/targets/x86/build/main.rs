//! Makes the assembler's tables from those of `iced-x86`.
//!
//! iced can describe and spell each of its encodings, but takes milliseconds to build the tables
//! for that: as long as a small file takes to compile. So they are read here, and written out as
//! constants without pointers, which cost a running program nothing. `src/syntax/forms.rs` includes
//! the result and says what its fields mean.

#[path = "../src/syntax/class.rs"]
mod class;
mod forms;
mod names;

use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::path::Path;

use iced_x86::{Mnemonic, Register};

use forms::Form;

/// A name as the number that is compared when it is looked up.
fn padded(name: &str, length: usize) -> String {
    format!("*b\"{name}{}\"", "\\0".repeat(length - name.len()))
}

fn write_forms(forms: &[Form], out: &mut String) -> fmt::Result {
    let mut by_name = BTreeMap::<String, Vec<usize>>::new();
    for (index, form) in forms.iter().enumerate() {
        for name in names::accepted(form) {
            by_name.entry(name).or_default().push(index);
        }
    }
    for members in by_name.values_mut() {
        members.sort_by_key(|&index| forms[index].preference());
    }
    let numbers: BTreeMap<_, _> = by_name.keys().zip(0..).collect();

    writeln!(out, "static FORMS: [Form; {}] = [", forms.len())?;
    for form in forms {
        let (mut accepts, mut positions) = ([class::ABSENT; 4], [0; 4]);
        for (index, &(position, class)) in form.written.iter().enumerate() {
            (positions[index], accepts[index]) = (position, class);
        }
        let template = [0, 1, 2, 3].map(|index| {
            let (kind, register) = (form.sample.op_kind(index), form.sample.op_register(index));
            format!("(OpKind::{kind:?}, Register::{register:?})")
        });
        writeln!(
            out,
            "Form {{ code: Code::{:?}, mnemonic: Mnemonic::{:?}, name: {}, accepts: {accepts:?}, \
             positions: {positions:?}, template: [{}], memory_bytes: {}, length: {}, \
             trailing_bytes: {}, extension: Extension::{} }},",
            form.sample.code(),
            form.mnemonic,
            numbers[&names::printed(form)],
            template.join(", "),
            form.memory_bytes,
            form.length,
            form.trailing_bytes,
            form.extension,
        )?;
    }
    writeln!(out, "];")?;

    let start = |mnemonic| forms.partition_point(|form| form.mnemonic < mnemonic);
    let starts = Vec::from_iter(Mnemonic::values().map(start).chain([forms.len()]));
    writeln!(out, "static STARTS: [u16; {}] = {starts:?};", starts.len())?;

    let mut listed = Vec::<usize>::new();
    writeln!(out, "static NAMES: [Name; {}] = [", by_name.len())?;
    for (name, members) in &by_name {
        let (text, start) = (padded(name, names::LONGEST), listed.len());
        listed.extend(members);
        let end = listed.len();
        writeln!(out, "Name {{ text: {text}, forms: {start}..{end} }},")?;
    }
    writeln!(out, "];")?;
    writeln!(out, "static NAMED: [u16; {}] = {listed:?};", listed.len())
}

/// AVX has each instruction of SSE again, with a `v` before its name.
fn write_vex_twins(forms: &[Form], out: &mut String) -> fmt::Result {
    let name = |mnemonic: Mnemonic| format!("{mnemonic:?}").to_lowercase();
    let with_vex = forms.iter().filter(|form| form.extension == "Vex");
    let by_name = BTreeMap::from_iter(with_vex.map(|form| (name(form.mnemonic), form.mnemonic)));
    let count = Mnemonic::values().len();
    writeln!(out, "static VEX_TWINS: [Mnemonic; {count}] = [")?;
    for mnemonic in Mnemonic::values() {
        let twin = by_name.get(&format!("v{}", name(mnemonic)));
        writeln!(out, "Mnemonic::{:?},", twin.unwrap_or(&mnemonic))?;
    }
    writeln!(out, "];")
}

fn write_registers(out: &mut String) -> fmt::Result {
    let names = Vec::from_iter(Register::values().map(names::of_register));
    writeln!(out, "static NAMES: [[u8; 8]; {}] = [", names.len())?;
    for name in &names {
        writeln!(out, "{},", padded(name, 8))?;
    }
    let mut sorted = Vec::from_iter(Register::values());
    sorted.retain(|&register| !names[register as usize].is_empty());
    sorted.sort_by_key(|&register| &names[register as usize]);
    writeln!(out, "];\nstatic SORTED: [Register; {}] = [", sorted.len())?;
    for register in sorted {
        writeln!(out, "Register::{register:?},")?;
    }
    writeln!(out, "];")
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = std::env::var("OUT_DIR")?;
    let (mut forms, mut registers) = (String::new(), String::new());
    let all = forms::all();
    write_forms(&all, &mut forms)?;
    write_vex_twins(&all, &mut forms)?;
    write_registers(&mut registers)?;
    std::fs::write(Path::new(&folder).join("forms.rs"), forms)?;
    std::fs::write(Path::new(&folder).join("registers.rs"), registers)?;
    println!("cargo::rerun-if-changed=build");
    Ok(())
}
