//! Rewrites code that takes a way round to one of the output's own symbols (psABI, appendix B, and
//! Drepper's "ELF Handling For Thread-Local Storage", section 5.5).
//!
//! | Before | After |
//! |---|---|
//! | `movq x@GOTPCREL(%rip), %rax` | `leaq x(%rip), %rax` |
//! | `call *f@GOTPCREL(%rip)`, or `jmp` | `call f`, or `jmp`, padded to the same length |
//! | `leaq x@tlsgd(%rip), %rdi; call __tls_get_addr` | `movq %fs:0, %rax; leaq x@tpoff(%rax), %rax` |
//! | `leaq x@tlsld(%rip), %rdi; call __tls_get_addr` | `movq %fs:0, %rax` |
//!
//! A static program must have the last two, because glibc has no `__tls_get_addr` for it.

use callpipe_asm::object::{Relocation, Section};
use callpipe_link::{Knowledge, RelocationError};
use object::elf::*;

const LOAD_THREAD_POINTER: [u8; 9] = [0x64, 0x48, 0x8b, 0x04, 0x25, 0, 0, 0, 0];
const ADD_TO_RAX: [u8; 7] = [0x48, 0x8d, 0x80, 0, 0, 0, 0];
const ARGUMENT_IN_RDI: [u8; 3] = [0x48, 0x8d, 0x3d];

/// Changes nothing in the instructions that are padded with it.
const PADDING: u8 = 0x66;

pub(super) fn make_direct(
    section: &mut Section,
    knowledge: &Knowledge,
) -> Result<(), RelocationError> {
    let Section {
        bytes, relocations, ..
    } = section;
    for index in 0..relocations.len() {
        let relocation = &mut relocations[index];
        match RelocationType(relocation.kind) {
            R_X86_64_GOTPCRELX | R_X86_64_REX_GOTPCRELX
                if knowledge.may_improve && (knowledge.is_own)(relocation.symbol) =>
            {
                skip_slot(relocation, bytes);
            }
            R_X86_64_TLSGD | R_X86_64_TLSLD if knowledge.is_static => {
                skip_loader(&mut relocations[index..], bytes).ok_or_else(|| RelocationError {
                    index,
                    message: "is not part of the usual call of `__tls_get_addr`".into(),
                })?;
            }
            // What they are added to has become the thread pointer.
            R_X86_64_DTPOFF32 if knowledge.is_static => relocation.kind = R_X86_64_TPOFF32.0,
            R_X86_64_DTPOFF64 if knowledge.is_static => relocation.kind = R_X86_64_TPOFF64.0,
            _ => {}
        }
    }
    Ok(())
}

fn skip_slot(relocation: &mut Relocation, bytes: &mut [u8]) {
    // With another addend the instruction reads part of the slot.
    let before = &mut bytes[..relocation.offset as usize];
    let Some(opcode) = before.last_chunk_mut().filter(|_| relocation.addend == -4) else {
        return;
    };
    *opcode = match *opcode {
        [0x8b, operands] => [0x8d, operands],
        // `addr32 call`, and `nop; jmp`.
        [0xff, 0x15] => [0x67, 0xe8],
        [0xff, 0x25] => [0x90, 0xe9],
        _ => return,
    };
    relocation.kind = R_X86_64_PC32.0;
}

/// The first relocation is that of the argument, and the second that of the call.
fn skip_loader(relocations: &mut [Relocation], bytes: &mut [u8]) -> Option<()> {
    let [argument, call] = relocations.first_chunk_mut()?;
    let is_general = argument.kind == R_X86_64_TLSGD.0;
    let start = (argument.offset as usize).checked_sub(3 + usize::from(is_general))?;
    let code = bytes.get_mut(start..call.offset as usize + 4)?;
    let (first, second) = code.split_at_checked(7 + usize::from(is_general))?;
    let is_call = match second[..second.len().checked_sub(4)?] {
        [0xe8] | [0xff, 0x15] => !is_general,
        [PADDING, PADDING, 0x48, 0xe8] | [PADDING, 0x48, 0xff, 0x15] => is_general,
        _ => false,
    };
    if !is_call || !first[usize::from(is_general)..].starts_with(&ARGUMENT_IN_RDI) {
        return None;
    }
    let unused = |offset| Relocation {
        offset,
        kind: R_X86_64_NONE.0,
        symbol: 0,
        addend: 0,
    };
    if is_general {
        code.copy_from_slice(&[&LOAD_THREAD_POINTER[..], &ADD_TO_RAX].concat());
        *call = Relocation {
            offset: call.offset,
            kind: R_X86_64_TPOFF32.0,
            symbol: argument.symbol,
            addend: argument.addend.wrapping_add(4),
        };
    } else {
        code.fill(PADDING);
        *code.last_chunk_mut()? = LOAD_THREAD_POINTER;
        *call = unused(call.offset);
    }
    *argument = unused(argument.offset);
    Some(())
}
