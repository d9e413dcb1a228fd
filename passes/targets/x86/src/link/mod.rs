//! What the linker needs to know about x86-64 (psABI, chapters 4 and 5, and appendix B).

mod direct;
mod explain;
mod plt;
mod relocate;

use callpipe_asm::object::{Machine, Section};
use callpipe_core::{Service, Target, register};
use callpipe_link::{
    Addresses, Conventions, Knowledge, LinkerService, Plt, Reference, RelocationError, Relocator,
    SlotKind,
};
use object::elf::*;

use crate::target::FAMILY;
pub(crate) use explain::explain;
pub(crate) use relocate::relocation_size;

struct Linker;

fn service(_: &Target) -> LinkerService {
    LinkerService(Box::new(Linker))
}

register!(Service::new(Some(FAMILY), &service));

impl Relocator for Linker {
    fn conventions(&self) -> Conventions {
        Conventions {
            base_address: 0x40_0000,
            page_size: 0x1000,
            global_pointer: None,
            tls_offset_bias: 0,
            has_own_loader: false,
            shrinks_code: false,
            plt_sizes: (plt::ENTRY_BYTES, plt::ENTRY_BYTES),
            reserved_slots: 3,
            unbound_entry: Some(plt::UNBOUND_ENTRY),
            thread_pointer_is_at_end: true,
        }
    }

    fn merge_machines(&self, program: Machine, object: Machine) -> Result<Machine, String> {
        match object.is_64_bit {
            true => Ok(program),
            false => Err("its ABI is x32, but the target's has addresses of 64 bits".into()),
        }
    }

    fn merge_attributes(&self, _: &mut dyn Iterator<Item = &Section>) -> Option<Section> {
        None
    }

    fn reference(&self, kind: u32, _: Machine) -> Reference {
        relocate::reference(RelocationType(kind))
    }

    fn slot_type(&self, kind: SlotKind, _: Machine) -> u32 {
        let kind = match kind {
            SlotKind::Address => R_X86_64_64,
            SlotKind::Relative => R_X86_64_RELATIVE,
            SlotKind::Call => R_X86_64_JUMP_SLOT,
            SlotKind::Resolved => R_X86_64_IRELATIVE,
            SlotKind::Copy => R_X86_64_COPY,
            SlotKind::ThreadOffset => R_X86_64_TPOFF64,
            SlotKind::Module => R_X86_64_DTPMOD64,
            SlotKind::ModuleOffset => R_X86_64_DTPOFF64,
        };
        kind.0
    }

    fn plt(&self, plt: &Plt) -> Vec<u8> {
        plt::write(plt)
    }

    fn system_loader(&self, _: Machine) -> String {
        "/lib64/ld-linux-x86-64.so.2".into()
    }

    fn make_direct(
        &self,
        section: &mut Section,
        knowledge: &Knowledge,
    ) -> Result<(), RelocationError> {
        direct::make_direct(section, knowledge)
    }

    fn relocate(
        &self,
        section: &Section,
        bytes: &mut [u8],
        addresses: &Addresses,
    ) -> Result<(), RelocationError> {
        for (index, relocation) in section.relocations.iter().enumerate() {
            relocate::apply(relocation, bytes, addresses)
                .map_err(|message| RelocationError { index, message })?;
        }
        Ok(())
    }
}
