//! Pass 2: the bytes of an instruction.
//!
//! iced encodes it with zeros for its displacement and its immediates. Those fields are whole bytes
//! at the end, so each then gets its number, or a relocation if only the linker knows that.

use std::cell::RefCell;

use callpipe_asm::{Instruction as Packed, Resolved, Site, Value};
use iced_x86::{Code, Encoder, Mnemonic, OpKind, Register};
use object::elf::*;

use super::class::{self, I32_TO_64, I64, NEAR, ONE, R32, R64, SHORT};
use super::forms::immediate_class;
use super::length::{displacement_bytes, has_narrow_address, has_rex};
use super::packed::{Slot, Unpack};
use super::{Modifier, Prefix};

thread_local! {
    static ENCODER: RefCell<Encoder> = RefCell::new(Encoder::new(64));
}

#[inline]
fn for_iced(instruction: &Packed, displacement_bytes: Option<u8>) -> iced_x86::Instruction {
    let form = instruction.form();
    let mut operands = form.template;
    for (slot, position) in instruction.slots().zip(form.positions) {
        if let Slot::Register(register) = slot {
            operands[usize::from(position) % 4] = (OpKind::Register, register);
        }
    }
    let mut built = iced_x86::Instruction::default();
    built.set_code(form.code);
    for (position, (kind, register)) in (0..).zip(operands) {
        built.set_op_kind(position, kind);
        built.set_op_register(position, register);
    }
    built.set_immediate8(u8::from(form.accepts[0] == ONE));
    if let Some(bytes) = displacement_bytes {
        built.set_segment_prefix(instruction.segment());
        built.set_memory_base(instruction.base());
        built.set_memory_index(instruction.index());
        built.set_memory_index_scale(instruction.scale().into());
        // For iced, the size of a full displacement is that of the address.
        let is_wide = bytes == 4 && !has_narrow_address(instruction);
        built.set_memory_displ_size(if is_wide { 8 } else { bytes.into() });
    }
    built
}

/// Adds the written prefix. GNU as has the segment first, then the address's size, then the
/// operand's, and then that one.
fn order_prefixes(prefix: Prefix, bytes: &mut Vec<u8>) {
    let is_earlier = |byte: &&u8| (0x64..=0x67).contains(*byte);
    let end = bytes.iter().take_while(is_earlier).count();
    bytes[..end].sort_by_key(|&byte| byte == 0x66);
    if prefix != Prefix::None {
        bytes.insert(end, Prefix::ALL[prefix as usize].2);
    }
}

/// Calls `then` with the encoding, whose displacement and immediates are not filled in.
#[inline]
pub(super) fn with_bytes<T>(
    instruction: &Packed,
    displacement_bytes: Option<u8>,
    then: impl FnOnce(&[u8]) -> T,
) -> Result<T, String> {
    ENCODER.with_borrow_mut(|encoder| {
        let encoded = encoder.encode(&for_iced(instruction, displacement_bytes), 0);
        let mut bytes = encoder.take_buffer();
        if instruction.prefix() != Prefix::None || has_narrow_address(instruction) {
            order_prefixes(instruction.prefix(), &mut bytes);
        }
        let result = match encoded {
            Ok(_) => Ok(then(&bytes)),
            Err(why) => Err(format!("this instruction has no encoding: {why}")),
        };
        bytes.clear();
        encoder.set_buffer(bytes);
        result
    })
}

#[inline]
pub(super) fn encode(instruction: &Packed, site: &mut Site) -> Result<(), String> {
    let (form, values) = (instruction.form(), site.halves(instruction.value));
    let displacement = instruction.displacement(values);
    let displacement = displacement.map(|value| displacement_bytes(instruction, value));
    let length = with_bytes(instruction, displacement, |bytes| {
        site.bytes(bytes.len()).copy_from_slice(bytes);
        bytes.len() as u8
    })?;
    let trailing = length - form.trailing_bytes;
    let field = |number: usize, start, size, class| Field {
        instruction,
        length,
        value: values[number],
        modifier: instruction.modifier(number),
        start,
        size,
        class,
    };
    // Relocations go in the order of their places, so the displacement comes first.
    if let Some(size @ 1..) = displacement {
        let number = usize::from(matches!(instruction.slots().next(), Some(Slot::Value(_))));
        let is_narrow = has_narrow_address(instruction) || form.code == Code::Lea_r32_m;
        let class = match (instruction.base(), size) {
            (Register::RIP | Register::EIP, _) => NEAR,
            (_, 8) => I64,
            _ if is_narrow => class::I32,
            _ => I32_TO_64,
        };
        field(number, trailing - size, size, class).fill(false, site)?;
    }
    let mut start = trailing;
    for (slot, class) in instruction.slots().zip(form.accepts) {
        if let Slot::Value(number) = slot
            && let size @ 1.. = class::trailing_bytes(class)
        {
            field(number, start, size, class).fill(class & (SHORT | NEAR) != 0, site)?;
            start += size;
        }
    }
    Ok(())
}

/// The relocations for an address and for a distance in that many bytes.
pub(super) fn plain_relocations(size: u8) -> (RelocationType, RelocationType) {
    match size {
        1 => (R_X86_64_8, R_X86_64_PC8),
        2 => (R_X86_64_16, R_X86_64_PC16),
        4 => (R_X86_64_32, R_X86_64_PC32),
        _ => (R_X86_64_64, R_X86_64_PC64),
    }
}

/// The bytes of an instruction that hold one value.
struct Field<'a> {
    instruction: &'a Packed,
    length: u8,
    value: Value,
    modifier: Modifier,
    start: u8,
    size: u8,
    /// How the processor reads it. `SHORT` and `NEAR` count from the next instruction.
    class: u32,
}

impl Field<'_> {
    #[inline]
    fn fill(&self, is_target: bool, site: &mut Site) -> Result<(), String> {
        let resolved = match self.value.as_constant() {
            Some(number) => Resolved::Constant(number),
            None => site.resolve(self.value)?,
        };
        let number = match resolved {
            Resolved::Constant(_) if self.modifier != Modifier::None => {
                return Err("expected a symbol before the `@`".into());
            }
            Resolved::Constant(address) if is_target => self.relocate(true, 0, address, site)?,
            Resolved::Constant(number) => number,
            Resolved::Address {
                symbol,
                distance: Some(distance),
                ..
            } if self.may_use_distance(is_target, site.is_local(symbol)) => {
                distance.wrapping_sub(self.length.into())
            }
            Resolved::Address { symbol, addend, .. } => {
                self.relocate(is_target, symbol, addend, site)?
            }
        };
        let class = match self.class {
            SHORT => class::I8_TO_64,
            NEAR => I32_TO_64,
            class => class,
        };
        if immediate_class(number.into()) & class == 0 {
            return Err(format!("{number} does not fit in {} bits", 8 * self.size));
        }
        let (start, size) = (usize::from(self.start), usize::from(self.size));
        site.bytes(start + size)[start..].copy_from_slice(&number.to_le_bytes()[..size]);
        Ok(())
    }

    /// Whether the distance to a symbol in the same section is final. As in GNU as, a plain jump
    /// goes to this file's definition even if another could replace it.
    fn may_use_distance(&self, is_target: bool, is_local: bool) -> bool {
        let is_jump = is_target && self.instruction.form().mnemonic != Mnemonic::Call;
        self.class & (SHORT | NEAR) != 0
            && match self.modifier {
                Modifier::None => is_local || is_jump,
                Modifier::Plt => is_local,
                _ => false,
            }
    }

    /// Leaves the field to the linker, and gives what it holds until then.
    fn relocate(
        &self,
        is_target: bool,
        symbol: u32,
        addend: i64,
        site: &mut Site,
    ) -> Result<i64, String> {
        let is_relative = self.class & (SHORT | NEAR) != 0;
        let (absolute, relative) = plain_relocations(self.size);
        let is_call = is_target && self.size == 4 && addend == 0 && !site.is_local(symbol);
        let kind = match (self.modifier, self.class) {
            (Modifier::None, _) if is_call => R_X86_64_PLT32,
            (Modifier::None, _) if is_relative => relative,
            (Modifier::None, I32_TO_64) => R_X86_64_32S,
            (Modifier::None, _) => absolute,
            (Modifier::Plt, NEAR) => R_X86_64_PLT32,
            (Modifier::GotPcrel, NEAR) if !is_target => self.got_relocation(),
            (Modifier::GotTpoff, NEAR) if !is_target => R_X86_64_GOTTPOFF,
            (Modifier::TlsGd, NEAR) if !is_target => R_X86_64_TLSGD,
            (Modifier::TlsLd, NEAR) if !is_target => R_X86_64_TLSLD,
            (Modifier::Tpoff, class::I32 | I32_TO_64) => R_X86_64_TPOFF32,
            (Modifier::Tpoff, I64) => R_X86_64_TPOFF64,
            (Modifier::Dtpoff, class::I32 | I32_TO_64) => R_X86_64_DTPOFF32,
            (Modifier::Dtpoff, I64) => R_X86_64_DTPOFF64,
            (modifier, _) => {
                return Err(format!("`{}` cannot be used here", modifier.suffix()));
            }
        };
        // The linker counts from the field, and the processor from the end of the instruction.
        let rest = if is_relative {
            self.length - self.start
        } else {
            0
        };
        site.relocate_field(self.start, kind.0, symbol, addend.wrapping_sub(rest.into()));
        Ok(0)
    }

    /// The type tells the linker which instructions it may rewrite (psABI, appendix B.2).
    fn got_relocation(&self) -> RelocationType {
        use Mnemonic::*;
        let form = self.instruction.form();
        let may_be_rewritten = match form.mnemonic {
            Call | Jmp => true,
            Test => matches!(form.accepts[0], R32 | R64),
            Mov | Adc | Add | And | Cmp | Or | Sbb | Sub | Xor => {
                matches!(form.accepts[1], R32 | R64)
            }
            _ => false,
        };
        match (may_be_rewritten, has_rex(self.instruction)) {
            (false, _) => R_X86_64_GOTPCREL,
            (true, false) => R_X86_64_GOTPCRELX,
            (true, true) => R_X86_64_REX_GOTPCRELX,
        }
    }
}
