//! The relaxations of RISC-V (psABI, "Linker Relaxation").
//!
//! | Before | After, if near enough |
//! |---|---|
//! | `auipc ra, f; jalr ra, f(ra)` | `jal f`, or its compressed form |
//! | `lui a0, %hi(x); lw a0, %lo(x)(a0)` | `lw a0, x-gp(gp)` |
//! | `auipc a0, %pcrel_hi(x); lw a0, %pcrel_lo(x)(a0)` | the same |
//! | the most padding that an alignment could need | what it does need |
//!
//! Only instructions that the assembler has marked with `R_RISCV_RELAX` are touched.

use std::ops::Range;

use callpipe_asm::object::{Relocation, Section};
use callpipe_link::{Addresses, Region, RelocationError};
use object::elf::*;
use rustc_hash::FxHashSet;

use super::relocate::{find_upper_part, kind_of};
use crate::isa::{CompressedForm, Decoded, ImmediateLayout as Layout, Op, Xlen, decode, reg};
use crate::syntax::fill_with_nops;

/// How far to look for the first use of the register that `lui` or `auipc` sets.
const LOOKAHEAD: usize = 16;

struct Relaxer<'a> {
    section: &'a mut Section,
    addresses: &'a Addresses<'a>,
    xlen: Xlen,
    deletions: Vec<Range<u32>>,
    deleted: u32,
}

pub(super) fn relax(
    section: &mut Section,
    addresses: &Addresses,
    may_shorten: bool,
) -> Result<Vec<Range<u32>>, RelocationError> {
    let xlen = if addresses.machine.is_64_bit {
        Xlen::Rv64
    } else {
        Xlen::Rv32
    };
    let mut relaxer = Relaxer {
        section,
        addresses,
        xlen,
        deletions: Vec::new(),
        deleted: 0,
    };
    // Deleting from the writable segment would move the data that `gp` has been measured against.
    let may_shorten = may_shorten && addresses.region == Region::Code;
    let needless = match addresses.global_pointer {
        Some(global_pointer) if may_shorten => relaxer.use_global_pointer(global_pointer),
        _ => FxHashSet::default(),
    };
    for index in 0..relaxer.section.relocations.len() {
        let relocation = relaxer.section.relocations[index];
        let deletion = match kind_of(&relocation) {
            R_RISCV_CALL | R_RISCV_CALL_PLT if may_shorten && relaxer.is_marked(index) => {
                relaxer.shorten_call(index)
            }
            R_RISCV_HI20 | R_RISCV_PCREL_HI20 if needless.contains(&index) => {
                relaxer.section.relocations[index].kind = R_RISCV_NONE.0;
                Some(relocation.offset..relocation.offset + 4)
            }
            R_RISCV_ALIGN => {
                Some(
                    relaxer
                        .trim_padding(index)
                        .map_err(|message| RelocationError {
                            index,
                            message: message.into(),
                        })?,
                )
            }
            // Each marker follows its relocation, and has now served its purpose.
            R_RISCV_RELAX => {
                relaxer.section.relocations[index].kind = R_RISCV_NONE.0;
                None
            }
            _ => None,
        };
        if let Some(deletion) = deletion.filter(|deletion| !deletion.is_empty()) {
            if relaxer
                .deletions
                .last()
                .is_some_and(|last| last.end > deletion.start)
            {
                return Err(RelocationError {
                    index,
                    message: "overlaps the one before it".into(),
                });
            }
            relaxer.deleted += deletion.end - deletion.start;
            relaxer.deletions.push(deletion);
        }
    }
    Ok(relaxer.deletions)
}

impl Relaxer<'_> {
    fn is_marked(&self, index: usize) -> bool {
        matches!(&self.section.relocations[index..], [first, next, ..] if kind_of(next) == R_RISCV_RELAX && next.offset == first.offset)
    }

    fn word_at(&self, offset: u32) -> Option<u32> {
        self.section
            .bytes
            .get(offset as usize..)?
            .first_chunk()
            .copied()
            .map(u32::from_le_bytes)
    }

    fn write(&mut self, offset: u32, bytes: &[u8]) {
        self.section.bytes[offset as usize..][..bytes.len()].copy_from_slice(bytes);
    }

    fn target_of(&self, relocation: &Relocation) -> u64 {
        self.addresses
            .of(relocation.symbol)
            .wrapping_add_signed(relocation.addend)
    }

    fn shorten_call(&mut self, index: usize) -> Option<Range<u32>> {
        let call = self.section.relocations[index];
        let distance =
            self.target_of(&call)
                .wrapping_sub(self.addresses.section + u64::from(call.offset)) as i64;
        let farthest =
            distance.saturating_add(distance.signum() * self.addresses.slack.max(2) as i64);
        if self.addresses.region_of(call.symbol) != Region::Code || !Layout::J.fits(farthest) {
            return None;
        }
        let jalr = decode(self.word_at(call.offset + 4)?, self.xlen)?;
        let jump = Decoded {
            rd: jalr.rd,
            ..Decoded::new(Op::Jal)
        };
        let may_compress =
            self.addresses.machine.flags & EF_RISCV_RVC.0 != 0 && Layout::CJ.fits(farthest);
        let (kind, length) = match may_compress
            .then(|| CompressedForm::find(&jump, self.xlen))
            .flatten()
        {
            Some(form) => {
                self.write(call.offset, &form.encode(&jump).to_le_bytes());
                (R_RISCV_RVC_JUMP, 2)
            }
            None => {
                self.write(call.offset, &jump.encode(self.xlen).to_le_bytes());
                (R_RISCV_JAL, 4)
            }
        };
        self.section.relocations[index].kind = kind.0;
        Some(call.offset + length..call.offset + 8)
    }

    fn trim_padding(&mut self, index: usize) -> Result<Range<u32>, &'static str> {
        let Relocation { offset, addend, .. } = self.section.relocations[index];
        let reserved = u32::try_from(addend)
            .ok()
            .filter(|&reserved| reserved <= self.section.size - offset)
            .ok_or("runs past the end of the section")?;
        let alignment = (reserved + 1).next_power_of_two();
        // The section is at least as aligned, so offsets will do for addresses.
        let needed = offset.wrapping_sub(self.deleted).wrapping_neg() & (alignment - 1);
        if needed > reserved || alignment > self.section.alignment {
            return Err("asks for an alignment that its padding or its section cannot give");
        }
        fill_with_nops(&mut self.section.bytes[offset as usize..][..needed as usize]);
        self.section.relocations[index].kind = R_RISCV_NONE.0;
        Ok(offset + needed..offset + reserved)
    }

    /// Whether the first instruction to read the result of a `lui` or `auipc` is one of its lower
    /// parts. People also write `lui t0, %hi(x); add t0, t0, a0; lw a0, %lo(x)(t0)`, which needs it.
    fn feeds_only_lower_parts(&self, index: usize) -> bool {
        let relocations = &self.section.relocations[index..];
        let mut offset = relocations[0].offset;
        let Some(upper) = self
            .word_at(offset)
            .and_then(|word| decode(word, self.xlen))
            .filter(|upper| upper.length == 4)
        else {
            return false;
        };
        offset += 4;
        for _ in 0..LOOKAHEAD {
            let Some(next) = self
                .word_at(offset)
                .and_then(|word| decode(word, self.xlen))
            else {
                break;
            };
            if next.rs1 == upper.rd || next.rs2 == upper.rd {
                let mut here = relocations
                    .iter()
                    .take(4 * LOOKAHEAD)
                    .filter(|relocation| relocation.offset == offset);
                return here.any(|relocation| lower_part(kind_of(relocation)).is_some());
            }
            offset += u32::from(next.length);
        }
        true
    }

    /// Makes the accesses to data near the global pointer relative to it. Gives the indices of the
    /// upper parts that nothing needs any more.
    fn use_global_pointer(&mut self, global_pointer: u64) -> FxHashSet<usize> {
        let relocations = &self.section.relocations;
        let is_near = |relocation: &Relocation| {
            self.addresses.region_of(relocation.symbol) == Region::Data
                && Layout::I.fits(self.target_of(relocation).wrapping_sub(global_pointer) as i64)
        };
        // An upper part and its lower parts change together or not at all. Absolute ones are tied
        // by their symbol, and relative ones by the `auipc`.
        #[derive(Clone, Copy, PartialEq, Eq, Hash)]
        enum Tie {
            Symbol(u32),
            Auipc(usize),
        }
        let mut parts = Vec::new();
        let mut refused = FxHashSet::default();
        for (index, relocation) in relocations.iter().enumerate() {
            let (tie, is_possible) = match kind_of(relocation) {
                R_RISCV_HI20 => (
                    Tie::Symbol(relocation.symbol),
                    is_near(relocation) && self.feeds_only_lower_parts(index),
                ),
                R_RISCV_LO12_I | R_RISCV_LO12_S => {
                    (Tie::Symbol(relocation.symbol), is_near(relocation))
                }
                R_RISCV_PCREL_HI20 if is_near(relocation) => {
                    (Tie::Auipc(index), self.feeds_only_lower_parts(index))
                }
                R_RISCV_PCREL_LO12_I | R_RISCV_PCREL_LO12_S => {
                    match find_upper_part(relocation, relocations, self.addresses) {
                        Some(upper)
                            if kind_of(&relocations[upper]) == R_RISCV_PCREL_HI20
                                && is_near(&relocations[upper]) =>
                        {
                            (Tie::Auipc(upper), relocation.addend == 0)
                        }
                        _ => continue,
                    }
                }
                _ => continue,
            };
            if is_possible && self.is_marked(index) && self.word_at(relocation.offset).is_some() {
                parts.push((index, tie));
            } else {
                refused.insert(tie);
            }
        }

        let mut needless = FxHashSet::default();
        for (index, tie) in parts.into_iter().filter(|(_, tie)| !refused.contains(tie)) {
            let part = self.section.relocations[index];
            let (Some(kind), Some(word)) = (lower_part(kind_of(&part)), self.word_at(part.offset))
            else {
                needless.insert(index);
                continue;
            };
            let target = match tie {
                Tie::Symbol(_) => part,
                Tie::Auipc(upper) => self.section.relocations[upper],
            };
            self.section.relocations[index] = Relocation {
                offset: part.offset,
                kind: kind.0,
                ..target
            };
            self.write(
                part.offset,
                &(word & !(31 << 15) | u32::from(reg::GP) << 15).to_le_bytes(),
            );
        }
        needless
    }
}

/// For the lower part of an address, the type that it has relative to the global pointer.
fn lower_part(kind: RelocationType) -> Option<RelocationType> {
    match kind {
        R_RISCV_LO12_I | R_RISCV_PCREL_LO12_I => Some(R_RISCV_GPREL_I),
        R_RISCV_LO12_S | R_RISCV_PCREL_LO12_S => Some(R_RISCV_GPREL_S),
        _ => None,
    }
}
