//! The table of encodings, which the build script derives from `iced-x86`, and the choice among them.

use std::ops::Range;

use callpipe_asm::Value;
use iced_x86::{Code, Mnemonic, OpKind, Register};

use super::class::*;
use super::{Address, Operand};

/// How an encoding reaches the registers that x86-64 added.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Extension {
    /// With one more byte, a REX prefix.
    MayNeedRex,
    /// It has that prefix anyway, to say that it works on 64 bits.
    HasRex,
    /// With a VEX prefix of two or three bytes.
    Vex,
}

/// One encoding of an instruction.
pub(super) struct Form {
    pub code: Code,
    pub mnemonic: Mnemonic,
    /// The index in `NAMES` of the spelling that is printed.
    name: u16,
    /// The [class](super::class) of each operand, in AT&T's order.
    pub accepts: [u32; 4],
    /// Where iced has each of those.
    pub positions: [u8; 4],
    /// iced's operands, among them those that are never written.
    pub template: [(OpKind, Register); 4],
    pub memory_bytes: u8,
    /// The length with the lowest registers, and memory as plain as `(%rax)`.
    pub length: u8,
    /// How many bytes follow the displacement.
    pub trailing_bytes: u8,
    pub extension: Extension,
}

/// A mnemonic as it may be written.
pub(super) struct Name {
    text: [u8; 16],
    /// The part of `NAMED` that lists its forms.
    forms: Range<u16>,
}

// `FORMS` is sorted by mnemonic and then by preference, and `STARTS` has where each mnemonic's forms
// start. `NAMES` is sorted, and `NAMED` holds indices of forms.
include!(concat!(env!("OUT_DIR"), "/forms.rs"));

/// The instruction of AVX that does what one of SSE does. Any other stands for itself.
#[inline]
pub fn vex_twin(mnemonic: Mnemonic) -> Mnemonic {
    VEX_TWINS[mnemonic as usize]
}

/// The instruction that is written so.
pub fn mnemonic_named(name: &str) -> Option<Mnemonic> {
    Some(Name::find(name.as_bytes())?.forms().next()?.mnemonic)
}

/// Whether an instruction takes these operands, which come in AT&T's order.
pub fn has_form(mnemonic: Mnemonic, operands: &[Operand]) -> bool {
    let classes = classes_of(operands);
    Form::of(mnemonic).iter().any(|form| form.takes(classes))
}

/// A name in lower case as the tables hold it, unless it is too long for them.
#[inline]
pub(super) fn pad<const LENGTH: usize>(name: &[u8]) -> Option<[u8; LENGTH]> {
    let mut padded = [0; LENGTH];
    for (byte, letter) in padded.get_mut(..name.len())?.iter_mut().zip(name) {
        *byte = letter.to_ascii_lowercase();
    }
    Some(padded)
}

pub(super) fn unpad(padded: &'static [u8]) -> &'static str {
    let text = str::from_utf8(padded).expect("names are ASCII");
    text.trim_end_matches('\0')
}

impl Name {
    pub fn find(text: &[u8]) -> Option<&'static Name> {
        let key = u128::from_be_bytes(pad(text)?);
        let found = NAMES.binary_search_by_key(&key, |name| u128::from_be_bytes(name.text));
        Some(&NAMES[found.ok()?])
    }

    pub fn all() -> impl Iterator<Item = &'static str> {
        NAMES.iter().map(Name::text)
    }

    pub fn text(&'static self) -> &'static str {
        unpad(&self.text)
    }

    pub fn forms(&self) -> impl Iterator<Item = &'static Form> + Clone + use<> {
        let numbers = &NAMED[self.forms.start.into()..self.forms.end.into()];
        numbers.iter().map(|&number| Form::numbered(number))
    }
}

impl Form {
    #[inline]
    pub fn numbered(number: u16) -> &'static Form {
        &FORMS[usize::from(number)]
    }

    #[inline]
    pub fn number(&self) -> u16 {
        FORMS.element_offset(self).expect("it is in the table") as u16
    }

    /// The forms of an instruction, the best first.
    #[inline]
    pub fn of(mnemonic: Mnemonic) -> &'static [Form] {
        &FORMS[STARTS[mnemonic as usize].into()..STARTS[mnemonic as usize + 1].into()]
    }

    pub fn name(&self) -> &'static Name {
        &NAMES[usize::from(self.name)]
    }

    /// Whether its operand is the place that it jumps to.
    pub fn is_direct(&self) -> bool {
        self.accepts[0] & (SHORT | NEAR) != 0
    }

    /// Whether it jumps or calls, directly or not.
    pub fn is_jump(&self) -> bool {
        self.is_direct() || matches!(self.mnemonic, Mnemonic::Call | Mnemonic::Jmp)
    }

    /// Whether it steps through memory at `%rsi`, `%rdi` or both.
    pub fn is_string(&self) -> bool {
        let steps =
            |(kind, _): &(OpKind, _)| matches!(kind, OpKind::MemorySegRSI | OpKind::MemoryESRDI);
        self.template.iter().any(steps)
    }

    /// Whether it takes operands of these classes.
    #[inline]
    pub fn takes(&self, classes: [u32; 4]) -> bool {
        (0..4).fold(true, |all, index| {
            all & (self.accepts[index] & classes[index] != 0)
        })
    }
}

/// The classes of a list of operands. A list that is too long suits no form.
#[inline]
pub(super) fn classes_of(operands: &[Operand]) -> [u32; 4] {
    if operands.len() > 4 {
        return [0; 4];
    }
    let mut classes = [ABSENT; 4];
    for (class, operand) in classes.iter_mut().zip(operands) {
        *class = match operand {
            Operand::Register(register) => REGISTER_CLASSES[*register as usize],
            Operand::Immediate(value, _) => immediate_class(*value),
            Operand::Memory(address) => memory_class(address),
            Operand::Target(..) => SHORT | NEAR,
        };
    }
    classes
}

static REGISTER_CLASSES: [u32; 256] = {
    use Register as R;
    let ranges = [
        (R::AL, R::R15L, R8),
        (R::AX, R::R15W, R16),
        (R::EAX, R::R15D, R32),
        (R::RAX, R::R15, R64),
        (R::ES, R::GS, SEGMENT),
        (R::MM0, R::MM7, MM),
        (R::XMM0, R::XMM15, XMM),
        (R::YMM0, R::YMM15, YMM),
        (R::ST0, R::ST7, ST),
        (R::AL, R::AL, AL),
        (R::CL, R::CL, CL),
        (R::AX, R::AX, AX),
        (R::DX, R::DX, DX),
        (R::EAX, R::EAX, EAX),
        (R::RAX, R::RAX, RAX),
        (R::ST0, R::ST0, ST0),
    ];
    let (mut classes, mut index) = ([0; 256], 0);
    while index < ranges.len() {
        let (first, last, class) = ranges[index];
        let mut register = first as usize;
        while register <= last as usize {
            classes[register] |= class;
            register += 1;
        }
        index += 1;
    }
    classes
};

#[inline]
pub(super) fn register_class(register: Register) -> u32 {
    REGISTER_CLASSES[register as usize]
}

/// A value that is not known yet gets the full width of its instruction.
#[inline]
pub(super) fn immediate_class(value: Value) -> u32 {
    const WIDE: u32 = I16 | I32 | I32_TO_64 | I64;
    const SIGNED_BYTE: u32 = I8 | I8_TO_16 | I8_TO_32 | I8_TO_64 | WIDE;
    match value.as_constant() {
        Some(1) => ONE | SIGNED_BYTE,
        Some(-0x80..=0x7f) => SIGNED_BYTE,
        None | Some(0x80..=0xff) => I8 | WIDE,
        Some(0xff80..=0xffff) => I8_TO_16 | WIDE,
        Some(-0x8000..=0xffff) => WIDE,
        Some(-0x8000_0000..=0x7fff_ffff) => I32 | I32_TO_64 | I64,
        Some(0xffff_ff80..=0xffff_ffff) => I8_TO_32 | I32 | I64,
        Some(0..=0xffff_ffff) => I32 | I64,
        Some(_) => I64,
    }
}

#[inline]
fn memory_class(address: &Address) -> u32 {
    match (address.base, register_class(address.index)) {
        (_, XMM) => GATHER_XMM,
        (_, YMM) => GATHER_YMM,
        (Register::None, 0) if immediate_class(address.displacement) & I32_TO_64 == 0 => ABSOLUTE,
        (Register::None, 0) => ABSOLUTE | MEMORY,
        _ => MEMORY,
    }
}
