//! An instruction as it is written, before pass 1 has chosen its encoding.

use callpipe_asm::Value;
use iced_x86::{Mnemonic, Register};

/// What follows a symbol after `@`: which fact about the symbol is meant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Modifier {
    /// Its address.
    #[default]
    None,
    /// `@PLT`: its stub, if it turns out to lie in a shared object.
    Plt,
    /// `@GOTPCREL`: its slot in the global offset table.
    GotPcrel,
    /// `@tpoff`: its distance from the thread pointer.
    Tpoff,
    /// `@gottpoff`: the slot that holds that distance.
    GotTpoff,
    /// `@tlsgd`: the two slots that `__tls_get_addr` takes.
    TlsGd,
    /// `@tlsld`: the two for the start of this file's thread-local variables.
    TlsLd,
    /// `@dtpoff`: its distance from that start.
    Dtpoff,
}

impl Modifier {
    /// Each in order, with its spelling.
    pub(super) const ALL: [(Modifier, &str); 8] = [
        (Modifier::None, ""),
        (Modifier::Plt, "@PLT"),
        (Modifier::GotPcrel, "@GOTPCREL"),
        (Modifier::Tpoff, "@tpoff"),
        (Modifier::GotTpoff, "@gottpoff"),
        (Modifier::TlsGd, "@tlsgd"),
        (Modifier::TlsLd, "@tlsld"),
        (Modifier::Dtpoff, "@dtpoff"),
    ];

    /// How it is written, with its `@`.
    pub fn suffix(self) -> &'static str {
        Modifier::ALL[self as usize].1
    }
}

/// `segment:displacement(base,index,scale)`. A register that is absent is [`Register::None`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    /// `%fs` for thread-local variables.
    pub segment: Register,
    /// The register that is added as it is, which may be `%rip`.
    pub base: Register,
    /// The register that is scaled.
    pub index: Register,
    /// 1, 2, 4 or 8.
    pub scale: u8,
    /// The constant part.
    pub displacement: Value,
    /// What is meant of the symbol in `displacement`.
    pub modifier: Modifier,
}

/// One operand. That of a jump or a call is indirect, and written with `*`, unless it is a `Target`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    /// `%eax`.
    Register(Register),
    /// `$5`.
    Immediate(Value, Modifier),
    /// `8(%rsp)`.
    Memory(Address),
    /// Where a direct jump or call goes.
    Target(Value, Modifier),
}

/// A word before the mnemonic.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Prefix {
    /// There is none.
    #[default]
    None,
    /// `lock`.
    Lock,
    /// `rep`.
    Rep,
    /// `repne`.
    Repne,
    /// `notrack`.
    NoTrack,
    /// `data16`, which pads the call of `__tls_get_addr`.
    Data16,
    /// `rex64`, which does so too.
    Rex64,
    /// `cs`, which pads a `nop`.
    Cs,
}

impl Prefix {
    /// Each in order, with its spellings and its byte.
    pub(super) const ALL: [(Prefix, &[&str], u8); 8] = [
        (Prefix::None, &[""], 0),
        (Prefix::Lock, &["lock"], 0xf0),
        (Prefix::Rep, &["rep", "repe", "repz"], 0xf3),
        (Prefix::Repne, &["repne", "repnz", "bnd"], 0xf2),
        (Prefix::NoTrack, &["notrack"], 0x3e),
        (Prefix::Data16, &["data16"], 0x66),
        (Prefix::Rex64, &["rex64"], 0x48),
        (Prefix::Cs, &["cs"], 0x2e),
    ];
}

/// An instruction with its operands spelled out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instruction<'a> {
    /// What comes before it.
    pub prefix: Prefix,
    /// The name in Intel's manual: `movzx` for `movzbl`, `cdq` for `cltd`.
    pub mnemonic: Mnemonic,
    /// The bytes that its memory operand covers. It decides only what the registers leave open, as
    /// in `movl $0, (%rax)`, `movzbl (%rax), %eax` and `fldt (%rax)`.
    pub memory_bytes: u8,
    /// In AT&T's order: the destination comes last.
    pub operands: &'a [Operand],
}
