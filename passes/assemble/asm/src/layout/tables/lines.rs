//! `.debug_line`: the source line of each instruction (DWARF 5, section 6.2).
//!
//! The table is a program for a small machine whose registers are an address, a file, a line and a
//! column. It has one *sequence* for each section of code, and one *row* for each `.loc`.

use std::collections::BTreeMap;

use callpipe_core::{Error, Origin, Result};
use gimli::constants::*;

use super::{Mark, Writer};
use crate::{Location, Operation, SectionName};

/// A *special opcode* advances both the address and the line, by this range of lines.
const LINE_BASE: i64 = -5;
const LINE_RANGE: u8 = 14;
const FIRST_SPECIAL_OPCODE: u8 = 13;

/// How many operands each of the opcodes before those has.
const OPERAND_COUNTS: [u8; FIRST_SPECIAL_OPCODE as usize - 1] =
    [0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1];

#[derive(PartialEq)]
struct File {
    directory: Vec<u8>,
    name: Vec<u8>,
}

/// The files by their numbers. Only version 5 has a file 0, which is the main one.
type Files = BTreeMap<u32, File>;

/// The label and the location of each row of one section.
type Sequence = Vec<(u32, Location)>;

pub(super) fn write(marks: &[Mark], out: &mut Writer) -> Result<()> {
    let files = gather_files(marks, out)?;
    let sequences = gather_sequences(marks, &files, out)?;
    if out.has_contents(".debug_line") && !sequences.is_empty() {
        let message = "a file cannot have both `.loc` and its own data in `.debug_line`";
        return Err(Error::at(out.origin, message));
    }
    if files.is_empty() || out.has_contents(".debug_line") {
        return Ok(());
    }
    out.enter(SectionName::standard(".debug_line"), 1);
    let (table, length) = (out.here(), out.open_length());
    header(&files, out);
    let mut ranges = Vec::new();
    for (&section, rows) in &sequences {
        let end = out.end_of(section);
        sequence(rows, end, out);
        ranges.push([rows[0].0, end]);
    }
    out.close_length(length);
    if let Some(main) = files.values().next()
        && !ranges.is_empty()
        && !out.has_contents(".debug_info")
    {
        unit(main, table, &ranges, out);
    }
    Ok(())
}

fn gather_files(marks: &[Mark], out: &Writer) -> Result<Files> {
    let (mut files, mut origins) = (Files::new(), BTreeMap::<u32, Origin>::new());
    for mark in marks {
        let Operation::File {
            number,
            directory,
            name,
        } = mark.statement.operation
        else {
            continue;
        };
        let bytes = &out.layout.parts[mark.part].bytes;
        let [directory, name] = [directory, name].map(|span| span.of(bytes).to_vec());
        let (file, origin) = (File { directory, name }, mark.statement.origin);
        if files.get(&number).is_some_and(|other| *other != file) {
            return Err(Error::at(
                origin,
                format!("another file has the number {number}"),
            ));
        }
        files.insert(number, file);
        origins.insert(number, origin);
    }
    let mut numbered = (1..).zip(origins.range(1..));
    match numbered.find(|(expected, (number, _))| expected != *number) {
        Some((missing, (_, &origin))) => Err(Error::at(
            origin,
            format!("no `.file` gives the lower number {missing}"),
        )),
        None => Ok(files),
    }
}

fn gather_sequences(
    marks: &[Mark],
    files: &Files,
    out: &mut Writer,
) -> Result<BTreeMap<usize, Sequence>> {
    let (mut sequences, mut is_statement) = (BTreeMap::<_, Sequence>::new(), Some(true));
    for mark in marks {
        let Operation::Location(mut location) = mark.statement.operation else {
            continue;
        };
        out.origin = mark.statement.origin;
        if !files.contains_key(&location.file) {
            let message = format!("no `.file` gives the number {}", location.file);
            return Err(Error::at(out.origin, message));
        }
        is_statement = location.is_statement.or(is_statement);
        location.is_statement = is_statement;
        let section = out.section_of(mark.label);
        if out.layout.sections[section].name.is_code() {
            (sequences.entry(section).or_default()).push((mark.label, location));
        }
    }
    Ok(sequences)
}

fn header(files: &Files, out: &mut Writer) {
    let main = files.get(&0);
    match main {
        Some(_) => out.bytes(&[5, 0, out.address_size, 0]),
        None => out.bytes(&[4, 0]),
    }
    let length = out.open_length();
    // Addresses count bytes, an instruction is one operation, and rows start as statements.
    out.bytes(&[1, 1, 1, LINE_BASE as u8, LINE_RANGE, FIRST_SPECIAL_OPCODE]);
    out.bytes(&OPERAND_COUNTS);

    // Directory 0 is the one in which the compiler ran. The others follow in order.
    let current = main.map_or(&[][..], |file| &file.directory);
    let others = files.values().map(|file| &file.directory[..]);
    let mut others = Vec::from_iter(others.filter(|&name| !name.is_empty() && name != current));
    others.sort_unstable();
    others.dedup();
    let directory_of = |file: &File| {
        let found = others.binary_search(&&file.directory[..]);
        found.map_or(0, |index| index as u64 + 1)
    };
    if main.is_some() {
        let (path, string) = (DW_LNCT_path.0 as u8, DW_FORM_string.0 as u8);
        out.bytes(&[1, path, string]);
        out.unsigned(others.len() as u64 + 1);
        out.string(if current.is_empty() { b"." } else { current });
        others.iter().for_each(|name| out.string(name));
        let (index, number) = (DW_LNCT_directory_index.0 as u8, DW_FORM_udata.0 as u8);
        out.bytes(&[2, path, string, index, number]);
        out.unsigned(files.len() as u64);
        for file in files.values() {
            out.string(&file.name);
            out.unsigned(directory_of(file));
        }
    } else {
        others.iter().for_each(|name| out.string(name));
        out.bytes(&[0]);
        for file in files.values() {
            out.string(&file.name);
            out.unsigned(directory_of(file));
            // Its time and size are not known.
            out.bytes(&[0, 0]);
        }
        out.bytes(&[0]);
    }
    out.close_length(length);
}

fn sequence(rows: &Sequence, end: u32, out: &mut Writer) {
    let mut address = rows[0].0;
    let mut state = Location {
        file: 1,
        line: 1,
        is_statement: Some(true),
        ..Location::default()
    };
    set_address(address, out);
    for &(label, row) in rows {
        for (opcode, old, new) in [
            (DW_LNS_set_file, state.file, row.file),
            (DW_LNS_set_column, state.column, row.column),
        ] {
            if old != new {
                out.bytes(&[opcode.0]);
                out.unsigned(new);
            }
        }
        if row.discriminator != 0 {
            let number = gimli::leb128::write::Leb128::unsigned(row.discriminator.into());
            out.bytes(&[0, 1 + number.len() as u8, DW_LNE_set_discriminator.0]);
            out.bytes(number.bytes());
        }
        for (opcode, applies) in [
            (DW_LNS_negate_stmt, state.is_statement != row.is_statement),
            (DW_LNS_set_basic_block, row.starts_block),
            (DW_LNS_set_prologue_end, row.ends_prologue),
            (DW_LNS_set_epilogue_begin, row.starts_epilogue),
        ] {
            if applies {
                out.bytes(&[opcode.0]);
            }
        }
        add_row(
            address,
            label,
            i64::from(row.line) - i64::from(state.line),
            out,
        );
        (address, state) = (label, row);
    }
    advance(address, end, out);
    out.bytes(&[0, 1, DW_LNE_end_sequence.0]);
}

/// Ends with a special opcode, after whatever that cannot do itself.
fn add_row(from: u32, to: u32, mut lines: i64, out: &mut Writer) {
    if !(LINE_BASE..LINE_BASE + i64::from(LINE_RANGE)).contains(&lines) {
        out.bytes(&[DW_LNS_advance_line.0]);
        out.signed(std::mem::take(&mut lines));
    }
    let in_place = FIRST_SPECIAL_OPCODE + (lines - LINE_BASE) as u8;
    let moving = out
        .final_distance(from, to)
        .and_then(|bytes| u8::try_from(u64::from(in_place) + u64::from(LINE_RANGE) * bytes).ok());
    if moving.is_none() {
        advance(from, to, out);
    }
    out.bytes(&[moving.unwrap_or(in_place)]);
}

fn advance(from: u32, to: u32, out: &mut Writer) {
    if let Some(bytes) = out.final_distance(from, to) {
        out.bytes(&[DW_LNS_advance_pc.0]);
        out.unsigned(bytes);
    } else if out.greatest_distance(from, to) <= u16::MAX.into() {
        out.bytes(&[DW_LNS_fixed_advance_pc.0]);
        out.distance(2, from, to);
    } else {
        set_address(to, out);
    }
}

fn set_address(label: u32, out: &mut Writer) {
    out.bytes(&[0, 1 + out.address_size, DW_LNE_set_address.0]);
    out.address(out.address_size, label);
}

/// Debuggers reach a line table through a compilation unit, so a file without one gets the least.
fn unit(main: &File, table: u32, ranges: &[[u32; 2]], out: &mut Writer) {
    const VERSION: u8 = 4;
    let size = out.address_size;
    let no_address = &[0; 8][..size.into()];
    out.enter(SectionName::standard(".debug_ranges"), 1);
    let list = out.here();
    for &label in ranges.as_flattened() {
        out.address(size, label);
    }
    out.bytes(&no_address.repeat(2));

    out.enter(SectionName::standard(".debug_abbrev"), 1);
    let abbreviations = out.here();
    out.bytes(&[1, DW_TAG_compile_unit.0 as u8, DW_CHILDREN_no.0]);
    for (attribute, form) in [
        (DW_AT_stmt_list, DW_FORM_sec_offset),
        (DW_AT_low_pc, DW_FORM_addr),
        (DW_AT_ranges, DW_FORM_sec_offset),
        (DW_AT_name, DW_FORM_string),
        (DW_AT_comp_dir, DW_FORM_string),
        (DW_AT_language, DW_FORM_data2),
    ] {
        out.bytes(&[attribute.0 as u8, form.0 as u8]);
    }
    out.bytes(&[0; 3]);

    out.enter(SectionName::standard(".debug_info"), 1);
    let length = out.open_length();
    out.bytes(&[VERSION, 0]);
    out.address(4, abbreviations);
    out.bytes(&[size, 1]);
    out.address(4, table);
    out.bytes(no_address);
    out.address(4, list);
    out.string(&main.name);
    out.string(&main.directory);
    // The only code that DWARF has for any assembly language.
    out.bytes(&DW_LANG_Mips_Assembler.0.to_le_bytes());
    out.close_length(length);
}
