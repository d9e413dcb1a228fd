//! What the linker needs to know about RISC-V: its relocations and its relaxations.

mod relax;
mod relocate;

use std::ops::Range;

use callpipe_asm::object::{Machine, Section};
use callpipe_core::{Service, Target, register};
use callpipe_link::{Addresses, Conventions, GotEntry, LinkerService, RelocationError, Relocator};
use object::elf;

use crate::isa::Isa;
use crate::syntax::{attributes_section, read_attributes};
pub(crate) use relocate::{TLS_OFFSET_BIAS, relocation_size};

struct Linker;

fn service(_: &Target) -> LinkerService {
    LinkerService(Box::new(Linker))
}

register!(Service::new(Some("riscv"), &service));

/// The bits of `e_flags` that must agree: the floating-point convention and RV32E's.
const ABI_FLAGS: u32 = 0xe;

fn abi_name(machine: Machine) -> String {
    let suffix =
        ["", "f", "d", "q", "e", "fe", "de", "qe"][(machine.flags & ABI_FLAGS) as usize >> 1];
    format!(
        "{}{suffix}",
        if machine.is_64_bit { "lp64" } else { "ilp32" }
    )
}

impl Relocator for Linker {
    fn conventions(&self) -> Conventions {
        Conventions {
            base_address: 0x10000,
            page_size: 0x1000,
            global_pointer: Some(("__global_pointer$", 0x800)),
            tls_offset_bias: TLS_OFFSET_BIAS,
        }
    }

    fn merge_machines(&self, program: Machine, object: Machine) -> Result<Machine, String> {
        if object.number != program.number {
            Err("it is not for RISC-V".into())
        } else if object.is_64_bit != program.is_64_bit
            || (object.flags ^ program.flags) & ABI_FLAGS != 0
        {
            Err(format!(
                "its ABI is `{}`, but the target's is `{}`",
                abi_name(object),
                abi_name(program)
            ))
        } else {
            Ok(Machine {
                flags: program.flags | object.flags,
                ..program
            })
        }
    }

    fn merge_attributes(&self, sections: &mut dyn Iterator<Item = &Section>) -> Option<Section> {
        let mut sections: Vec<_> = sections
            .filter(|section| section.name.kind == elf::SHT_RISCV_ATTRIBUTES.0)
            .collect();
        sections.dedup_by_key(|section| &section.bytes);
        let union = sections
            .into_iter()
            .filter_map(read_attributes)
            .reduce(|all, more| more.extensions().fold(all, Isa::with));
        union.map(attributes_section)
    }

    fn got_entry(&self, kind: u32) -> Option<GotEntry> {
        relocate::got_entry(elf::RelocationType(kind))
    }

    fn relax(
        &self,
        section: &mut Section,
        addresses: &Addresses,
        may_shorten: bool,
    ) -> Result<Vec<Range<u32>>, RelocationError> {
        relax::relax(section, addresses, may_shorten)
    }

    fn relocate(
        &self,
        section: &Section,
        bytes: &mut [u8],
        addresses: &Addresses,
    ) -> Result<(), RelocationError> {
        section
            .relocations
            .iter()
            .enumerate()
            .try_for_each(|(index, relocation)| {
                relocate::apply(relocation, &section.relocations, bytes, addresses)
                    .map_err(|message| RelocationError { index, message })
            })
    }
}
