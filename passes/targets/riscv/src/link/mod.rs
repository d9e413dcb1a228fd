//! What the linker needs to know about RISC-V: its relocations and its relaxations.

mod explain;
mod plt;
mod relax;
mod relocate;

use std::ops::Range;

use callpipe_asm::object::{Machine, Section};
use callpipe_core::{Service, Target, register};
use callpipe_link::{
    Addresses, Conventions, LinkerService, Plt, Reference, RelocationError, Relocator, SlotKind,
};
use object::elf;

use crate::isa::Isa;
use crate::syntax::{attributes_section, read_attributes};
pub(crate) use explain::explain;
pub use relocate::TLS_OFFSET_BIAS;
pub(crate) use relocate::relocation_size;

struct Linker;

fn service(_: &Target) -> LinkerService {
    LinkerService(Box::new(Linker))
}

register!(Service::new(Some("riscv"), &service));

/// The bits of `e_flags` that must agree: the floating-point convention and RV32E's.
const ABI_FLAGS: u32 = 0xe;

/// The name that `-mabi` has for the calling convention of a file.
pub fn abi_name(machine: Machine) -> String {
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
            plt_sizes: (plt::HEADER_BYTES, plt::STUB_BYTES),
            has_own_loader: true,
            shrinks_code: true,
            reserved_slots: 2,
            unbound_entry: None,
            thread_pointer_is_at_end: false,
        }
    }

    fn merge_machines(&self, program: Machine, object: Machine) -> Result<Machine, String> {
        if object.is_64_bit != program.is_64_bit || (object.flags ^ program.flags) & ABI_FLAGS != 0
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

    fn reference(&self, kind: u32, machine: Machine) -> Reference {
        relocate::reference(elf::RelocationType(kind), machine.is_64_bit)
    }

    fn slot_type(&self, kind: SlotKind, machine: Machine) -> u32 {
        let [narrow, wide] = match kind {
            SlotKind::Address => [elf::R_RISCV_32, elf::R_RISCV_64],
            SlotKind::Relative => [elf::R_RISCV_RELATIVE; 2],
            SlotKind::Call => [elf::R_RISCV_JUMP_SLOT; 2],
            SlotKind::Resolved => [elf::R_RISCV_IRELATIVE; 2],
            SlotKind::Copy => [elf::R_RISCV_COPY; 2],
            SlotKind::ThreadOffset => [elf::R_RISCV_TLS_TPREL32, elf::R_RISCV_TLS_TPREL64],
            SlotKind::Module => [elf::R_RISCV_TLS_DTPMOD32, elf::R_RISCV_TLS_DTPMOD64],
            SlotKind::ModuleOffset => [elf::R_RISCV_TLS_DTPREL32, elf::R_RISCV_TLS_DTPREL64],
        };
        if machine.is_64_bit { wide.0 } else { narrow.0 }
    }

    fn plt(&self, plt: &Plt) -> Vec<u8> {
        plt::write(plt)
    }

    fn system_loader(&self, machine: Machine) -> String {
        let bits = if machine.is_64_bit { 64 } else { 32 };
        format!("/lib/ld-linux-riscv{bits}-{}.so.1", abi_name(machine))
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
