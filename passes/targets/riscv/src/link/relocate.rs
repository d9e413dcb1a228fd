//! Applies relocations (psABI, "Relocations").
//!
//! Each type computes a value from the symbol's address and the place's, and stores it in some bits
//! at the place.

use callpipe_asm::object::Relocation;
use callpipe_link::{Addresses, GotEntry, Reference};
use object::elf::*;

use crate::isa::ImmediateLayout as Layout;
use crate::syntax::split_constant;

/// The psABI's `TLS_DTV_OFFSET`.
pub const TLS_OFFSET_BIAS: u64 = 0x800;

#[inline]
pub(super) fn kind_of(relocation: &Relocation) -> RelocationType {
    RelocationType(relocation.kind)
}

fn got_entry(kind: RelocationType) -> Option<GotEntry> {
    match kind {
        R_RISCV_GOT_HI20 | R_RISCV_GOT32_PCREL => Some(GotEntry::Address),
        R_RISCV_TLS_GOT_HI20 => Some(GotEntry::ThreadOffset),
        R_RISCV_TLS_GD_HI20 => Some(GotEntry::ModuleAndOffset),
        _ => None,
    }
}

pub(super) fn reference(kind: RelocationType, is_64_bit: bool) -> Reference {
    match kind {
        _ if let Some(entry) = got_entry(kind) => Reference::Slot(entry),
        R_RISCV_CALL | R_RISCV_CALL_PLT | R_RISCV_PLT32 | R_RISCV_JAL | R_RISCV_BRANCH
        | R_RISCV_RVC_JUMP | R_RISCV_RVC_BRANCH => Reference::Call,
        R_RISCV_64 if is_64_bit => Reference::Pointer,
        R_RISCV_32 if !is_64_bit => Reference::Pointer,
        R_RISCV_32 | R_RISCV_64 | R_RISCV_HI20 | R_RISCV_LO12_I | R_RISCV_LO12_S => {
            Reference::Address
        }
        R_RISCV_PCREL_HI20 | R_RISCV_32_PCREL => Reference::Distance,
        R_RISCV_TPREL_HI20 | R_RISCV_TPREL_LO12_I | R_RISCV_TPREL_LO12_S => Reference::ThreadOffset,
        _ => Reference::Other,
    }
}

/// How many bytes a relocation changes, at the least.
#[inline]
pub(crate) fn relocation_size(kind: RelocationType) -> usize {
    match kind {
        R_RISCV_NONE | R_RISCV_RELAX | R_RISCV_ALIGN | R_RISCV_TPREL_ADD => 0,
        R_RISCV_ADD8 | R_RISCV_SUB8 | R_RISCV_SET8 | R_RISCV_SUB6 | R_RISCV_SET6
        | R_RISCV_SET_ULEB128 | R_RISCV_SUB_ULEB128 => 1,
        R_RISCV_ADD16 | R_RISCV_SUB16 | R_RISCV_SET16 | R_RISCV_RVC_BRANCH | R_RISCV_RVC_JUMP
        | R_RISCV_RVC_LUI => 2,
        R_RISCV_64 | R_RISCV_ADD64 | R_RISCV_SUB64 | R_RISCV_TLS_DTPREL64 | R_RISCV_CALL
        | R_RISCV_CALL_PLT => 8,
        _ => 4,
    }
}

/// The index of the relocation of the `auipc` whose label a `%pcrel_lo` names.
pub(super) fn find_upper_part(
    lower: &Relocation,
    relocations: &[Relocation],
    addresses: &Addresses,
) -> Option<usize> {
    let offset = u32::try_from(addresses.of(lower.symbol).wrapping_sub(addresses.section)).ok()?;
    let first = relocations.partition_point(|relocation| relocation.offset < offset);
    let mut here = relocations[first..]
        .iter()
        .take(4)
        .take_while(|relocation| relocation.offset == offset);
    let position = here.position(|relocation| {
        matches!(
            kind_of(relocation),
            R_RISCV_PCREL_HI20 | R_RISCV_GOT_HI20 | R_RISCV_TLS_GOT_HI20 | R_RISCV_TLS_GD_HI20
        )
    });
    position.map(|position| first + position)
}

/// The distance from the place to the symbol, or to its slot in the global offset table.
#[inline]
fn distance(relocation: &Relocation, addresses: &Addresses) -> i64 {
    let target = match got_entry(kind_of(relocation)) {
        Some(entry) => addresses.got_slot(relocation.symbol, entry).unwrap_or(0),
        None => addresses.of(relocation.symbol),
    };
    (target.wrapping_sub(addresses.section + u64::from(relocation.offset)) as i64)
        .wrapping_add(relocation.addend)
}

/// The bytes that one relocation changes.
struct Place<'a>(&'a mut [u8]);

impl Place<'_> {
    #[inline]
    fn load(&self) -> u64 {
        self.0
            .iter()
            .rev()
            .fold(0, |value, &byte| value << 8 | u64::from(byte))
    }

    #[inline]
    fn store(&mut self, value: u64) {
        for (byte, new) in self.0.iter_mut().zip(value.to_le_bytes()) {
            *byte = new;
        }
    }

    #[inline]
    fn set_immediate(&mut self, layout: &Layout, value: i64) -> Result<(), String> {
        if !layout.fits(value) {
            let (least, greatest) = layout.range();
            return Err(match value {
                _ if (least.into()..=greatest.into()).contains(&value) => {
                    format!("is misaligned: it needs the odd offset {value}")
                }
                _ => format!(
                    "is out of reach: it needs {value}, and the instruction holds {least} to {greatest}"
                ),
            });
        }
        self.store(
            self.load() & !u64::from(layout.mask()) | u64::from(layout.scatter(value as i32)),
        );
        Ok(())
    }

    fn set_word(&mut self, value: i64, range: std::ops::RangeInclusive<i64>) -> Result<(), String> {
        self.store(value as u64);
        if range.contains(&value) {
            Ok(())
        } else {
            Err(format!("needs {value}, which does not fit in 32 bits"))
        }
    }
}

/// Changes an unsigned LEB128 number, modulo what its bytes can hold.
fn update_leb128(bytes: &mut [u8], update: impl FnOnce(u64) -> u64) -> Result<(), String> {
    let length = bytes
        .iter()
        .take(10)
        .position(|byte| byte & 0x80 == 0)
        .ok_or("is not at a LEB128 number")?
        + 1;
    let mut value = update(
        bytes[..length]
            .iter()
            .rev()
            .fold(0, |value, byte| value << 7 | u64::from(byte & 0x7f)),
    );
    for byte in &mut bytes[..length] {
        *byte = *byte & 0x80 | value as u8 & 0x7f;
        value >>= 7;
    }
    Ok(())
}

#[inline]
pub(super) fn apply(
    relocation: &Relocation,
    all: &[Relocation],
    bytes: &mut [u8],
    addresses: &Addresses,
) -> Result<(), String> {
    let kind = kind_of(relocation);
    let rest = &mut bytes[relocation.offset as usize..];
    let address = addresses
        .of(relocation.symbol)
        .wrapping_add_signed(relocation.addend);
    match kind {
        R_RISCV_NONE | R_RISCV_RELAX | R_RISCV_TPREL_ADD => return Ok(()),
        R_RISCV_SET_ULEB128 => return update_leb128(rest, |_| address),
        R_RISCV_SUB_ULEB128 => return update_leb128(rest, |old| old.wrapping_sub(address)),
        _ => {}
    }
    let mut place = Place(
        rest.get_mut(..relocation_size(kind))
            .ok_or("runs past the end of the section")?,
    );
    let from = |base: u64| address.wrapping_sub(base) as i64;
    let thread_offset = from(addresses.thread_local_start);
    // On RV32 addresses wrap around, so `lui` and `auipc` reach all of them.
    let upper = |value| match split_constant(value).0 {
        upper if addresses.machine.is_64_bit => upper,
        upper => i64::from(upper as i32),
    };
    let lower = |value| split_constant(value).1;
    let lower_layout = match kind {
        R_RISCV_LO12_S | R_RISCV_PCREL_LO12_S | R_RISCV_TPREL_LO12_S | R_RISCV_GPREL_S => {
            &Layout::S
        }
        _ => &Layout::I,
    };
    match kind {
        R_RISCV_BRANCH => place.set_immediate(&Layout::B, distance(relocation, addresses))?,
        R_RISCV_JAL => place.set_immediate(&Layout::J, distance(relocation, addresses))?,
        R_RISCV_RVC_BRANCH => place.set_immediate(&Layout::CB, distance(relocation, addresses))?,
        R_RISCV_RVC_JUMP => place.set_immediate(&Layout::CJ, distance(relocation, addresses))?,
        R_RISCV_CALL | R_RISCV_CALL_PLT => {
            let (auipc, jalr) = place.0.split_at_mut(4);
            let distance = distance(relocation, addresses);
            Place(auipc).set_immediate(&Layout::U, upper(distance))?;
            Place(jalr).set_immediate(&Layout::I, lower(distance))?;
        }
        R_RISCV_PCREL_HI20 | R_RISCV_GOT_HI20 | R_RISCV_TLS_GOT_HI20 | R_RISCV_TLS_GD_HI20 => {
            place.set_immediate(&Layout::U, upper(distance(relocation, addresses)))?;
        }
        R_RISCV_PCREL_LO12_I | R_RISCV_PCREL_LO12_S => {
            let auipc = find_upper_part(relocation, all, addresses)
                .ok_or("must name the label of an `auipc` with `%pcrel_hi` in the same section")?;
            place.set_immediate(
                lower_layout,
                lower(distance(&all[auipc], addresses)).wrapping_add(relocation.addend),
            )?;
        }
        R_RISCV_HI20 => place.set_immediate(&Layout::U, upper(address as i64))?,
        R_RISCV_LO12_I | R_RISCV_LO12_S => {
            place.set_immediate(lower_layout, lower(address as i64))?
        }
        R_RISCV_TPREL_HI20 => place.set_immediate(&Layout::U, upper(thread_offset))?,
        R_RISCV_TPREL_LO12_I | R_RISCV_TPREL_LO12_S => {
            place.set_immediate(lower_layout, lower(thread_offset))?
        }
        R_RISCV_GPREL_I | R_RISCV_GPREL_S => {
            place.set_immediate(
                lower_layout,
                from(
                    addresses
                        .global_pointer
                        .ok_or("needs `__global_pointer$`")?,
                ),
            )?;
        }
        R_RISCV_32 => place.set_word(address as i64, i32::MIN.into()..=u32::MAX.into())?,
        R_RISCV_32_PCREL | R_RISCV_PLT32 | R_RISCV_GOT32_PCREL => place.set_word(
            distance(relocation, addresses),
            i32::MIN.into()..=i32::MAX.into(),
        )?,
        R_RISCV_64 | R_RISCV_SET8 | R_RISCV_SET16 | R_RISCV_SET32 => place.store(address),
        R_RISCV_TLS_DTPREL32 | R_RISCV_TLS_DTPREL64 => {
            place.store((thread_offset as u64).wrapping_sub(TLS_OFFSET_BIAS))
        }
        R_RISCV_ADD8 | R_RISCV_ADD16 | R_RISCV_ADD32 | R_RISCV_ADD64 => {
            place.store(place.load().wrapping_add(address))
        }
        R_RISCV_SUB8 | R_RISCV_SUB16 | R_RISCV_SUB32 | R_RISCV_SUB64 => {
            place.store(place.load().wrapping_sub(address))
        }
        R_RISCV_SET6 => place.store(place.load() & 0xc0 | address & 0x3f),
        R_RISCV_SUB6 => {
            place.store(place.load() & 0xc0 | place.load().wrapping_sub(address) & 0x3f)
        }
        _ => {
            let name = NAMES_R_RISCV
                .name(kind)
                .map_or_else(|| kind.0.to_string(), String::from);
            return Err(format!("has the type {name}, which is not supported"));
        }
    }
    Ok(())
}
