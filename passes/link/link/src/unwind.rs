//! The tables by which debuggers and unwinders find the caller of a function (LSB, "Exception Frames").
//!
//! `.eh_frame` is a list of records. An *FDE* describes one function, and points back to a *CIE*
//! with what several have in common. The linker drops the FDEs of functions that are gone, and adds
//! `.eh_frame_hdr`, in which the rest can be found by binary search.

use callpipe_asm::SectionName;
use callpipe_asm::object::Section;
use callpipe_core::{Error, Name, Result};

use crate::collect::Kept;
use crate::place::Image;
use crate::program::{Edit, Gaps, Program, SectionId};

pub(crate) const RECORDS: &str = ".eh_frame";
pub(crate) const INDEX: &str = ".eh_frame_hdr";

/// A record starts with its length. In an FDE, the distance back to its CIE follows, and then the
/// address of its function.
const CIE_POINTER: u32 = 4;
const FUNCTION: u32 = 8;

/// Version 1, and how the rest is encoded: the address of `.eh_frame` as a distance from here, the
/// count as a number, and the entries as distances from the start of the index, each in four bytes.
const INDEX_HEADER: [u8; 4] = [1, 0x1b, 0x03, 0x3b];

/// The FDEs that remain, each as its section and its offset there.
pub(crate) struct Index {
    records: Vec<(SectionId, u32)>,
}

/// Drops the records of functions that are gone, and makes room for an index of the others.
pub(crate) fn prune(program: &Program, kept: &Kept) -> Result<(Index, Vec<Edit>)> {
    let name = Name::new(RECORDS);
    let (mut records, mut edits) = (Vec::new(), Vec::new());
    for (id, _) in kept
        .sections(program)
        .filter(|(_, section)| section.name.name == name)
    {
        let Some((offsets, edit)) = prune_section(program, kept, id) else {
            let file = program.files[id.0].object.name;
            return Err(Error::new(format!("`{RECORDS}` of `{file}` is damaged")));
        };
        records.extend(offsets.into_iter().map(|offset| (id, offset)));
        edits.push(edit);
    }
    if !records.is_empty() {
        let (name, size) = (
            SectionName::for_data(INDEX, false),
            12 + 8 * records.len() as u32,
        );
        edits.push(Edit::add_section(Section::zeroed(name, size, 4)));
    }
    Ok((Index { records }, edits))
}

/// Gives the new offsets of the FDEs that stay, or `None` if the section is malformed.
fn prune_section(
    program: &Program,
    kept: &Kept,
    id @ (file, _): SectionId,
) -> Option<(Vec<u32>, Edit)> {
    let section = program.section(id);
    let word = |offset: u32| {
        Some(u32::from_le_bytes(
            *section.bytes.get(offset as usize..)?.first_chunk()?,
        ))
    };
    let is_kept = |symbol| {
        let definition = program.definition(file, symbol)?;
        let section = program.symbol(definition).section()?;
        Some(kept.contains((definition.file as usize, section)))
    };
    let (mut staying, mut dropped, mut start) = (Vec::new(), Vec::new(), 0);
    while start < section.size {
        let length = word(start)?;
        let end = length
            .checked_add(start + 4)
            .filter(|&end| end <= section.size && !section.name.is_code())?;
        if length > 0 && word(start + CIE_POINTER)? != 0 {
            let cie = (start + CIE_POINTER)
                .checked_sub(word(start + CIE_POINTER)?)
                .filter(|_| length > FUNCTION)?;
            match program
                .relocation_at(id, start + FUNCTION)
                .and_then(|function| is_kept(function.symbol))
            {
                Some(true) => staying.push((start, cie)),
                _ => dropped.push(start..end),
            }
        }
        start = end;
    }

    let mut section = section.clone();
    // Padding between two sections would read as the end of the list.
    section.alignment = 4;
    section.relocations.retain(|relocation| {
        let after = dropped.partition_point(|range| range.end <= relocation.offset);
        !dropped
            .get(after)
            .is_some_and(|range| range.contains(&relocation.offset))
    });
    let mut gaps = Gaps::new(dropped);
    if !gaps.is_empty() {
        gaps.close(&mut section);
    }
    let mut offsets = Vec::new();
    for (start, cie) in staying {
        let [start, cie] = [start, cie].map(|offset| gaps.moved(offset.into()) as u32);
        let pointer = start + CIE_POINTER;
        section.bytes[pointer as usize..][..4].copy_from_slice(&(pointer - cie).to_le_bytes());
        offsets.push(start);
    }
    Some((offsets, Edit::Rewrite(id, section, gaps)))
}

impl Index {
    /// Writes the index, now that every address is known.
    pub fn contents(&self, program: &Program, image: &Image) -> Result<Option<Edit>> {
        if self.records.is_empty() {
            return Ok(None);
        }
        let start = image.address_of(program.own_section(INDEX));
        let distance = |address: u64, from: u64| {
            let distance = i32::try_from(address.wrapping_sub(from) as i64);
            distance.map_err(|_| Error::new(format!("a function in `{RECORDS}` is out of reach")))
        };
        let mut entries = Vec::new();
        for &(section, offset) in &self.records {
            let function =
                program
                    .relocation_at(section, offset + FUNCTION)
                    .map_or(0, |relocation| {
                        let address = image
                            .locate(program, program.definition(section.0, relocation.symbol))
                            .0;
                        address.wrapping_add_signed(relocation.addend)
                    });
            let record = image.address_of(section) + u64::from(offset);
            entries.push([distance(function, start)?, distance(record, start)?]);
        }
        entries.sort_unstable();
        let records = image
            .output(RECORDS)
            .map_or(0, |output| output.addresses.start);
        let header = [distance(records, start + 4)?, entries.len() as i32];
        let words = header.into_iter().chain(entries.into_iter().flatten());
        let bytes = INDEX_HEADER
            .into_iter()
            .chain(words.flat_map(i32::to_le_bytes));
        Ok(Some(Edit::Fill(INDEX, bytes.collect())))
    }
}
