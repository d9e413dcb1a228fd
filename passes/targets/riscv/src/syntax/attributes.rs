//! The `.riscv.attributes` section, from which disassemblers learn the extensions in use (psABI,
//! "Attributes").

use callpipe_asm::SectionName;
use callpipe_asm::object::Section;
use object::write::elf::AttributesWriter;
use object::{Endianness, elf};

use crate::isa::Isa;

const TAG_RISCV_ARCH: u8 = 5;

/// The section that records an architecture.
pub fn attributes_section(isa: Isa) -> Section {
    let mut writer = AttributesWriter::new(Endianness::Little);
    writer.start_subsection(b"riscv");
    writer.start_subsubsection(elf::Tag_File);
    writer.write_attribute_tag(TAG_RISCV_ARCH.into());
    writer.write_attribute_string(isa.to_string().as_bytes());
    writer.end_subsubsection();
    writer.end_subsection();
    let name = SectionName {
        kind: elf::SHT_RISCV_ATTRIBUTES.0,
        ..SectionName::standard(".riscv.attributes")
    };
    Section::with_bytes(name, writer.data(), 1)
}

/// The architecture that a section records, if it is an attributes section and all of the
/// extensions are known.
pub fn read_attributes(section: &Section) -> Option<Isa> {
    if section.name.kind != elf::SHT_RISCV_ATTRIBUTES.0 {
        return None;
    }
    let start = section
        .bytes
        .windows(3)
        .position(|window| window == [TAG_RISCV_ARCH, b'r', b'v'])?
        + 1;
    std::ffi::CStr::from_bytes_until_nul(&section.bytes[start..])
        .ok()?
        .to_str()
        .ok()?
        .parse()
        .ok()
}
