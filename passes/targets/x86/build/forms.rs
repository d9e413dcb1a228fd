//! Chooses the encodings that the assembler offers, and measures each by encoding a sample.

use iced_x86::{
    Code, CpuidFeature, Encoder, EncodingKind, Instruction, Mnemonic, OpCodeOperandKind as Kind,
    OpKind, Register,
};

use crate::class::*;
use crate::names;

#[derive(Clone)]
pub struct Form {
    pub mnemonic: Mnemonic,
    /// An instruction of this form, with memory wherever that is allowed.
    pub sample: Instruction,
    /// The operands in AT&T's order, each as its position in Intel's and its class.
    pub written: Vec<(u32, u32)>,
    pub memory_bytes: u8,
    pub length: usize,
    pub trailing_bytes: u8,
    pub extension: &'static str,
}

/// The class of an operand, or zero if it is not written, and a sample of it. `number` keeps the
/// registers of a sample apart, as the instructions that gather require.
fn describe(kind: Kind, number: u32) -> Option<(u32, OpKind, Register)> {
    use Kind::*;
    let fixed = |class, register| (class, OpKind::Register, register);
    let any = |class, first: Register| fixed(class, first + number % 3 + 1);
    let other = |class, kind| (class, kind, Register::None);
    let memory = |class| other(class | MEMORY, OpKind::Memory);
    Some(match kind {
        mem => memory(0),
        r8_or_mem => memory(R8),
        r16_or_mem => memory(R16),
        r32_or_mem => memory(R32),
        r64_or_mem => memory(R64),
        mm_or_mem => memory(MM),
        xmm_or_mem => memory(XMM),
        ymm_or_mem => memory(YMM),
        mem_offs => other(ABSOLUTE, OpKind::Memory),
        mem_vsib32x | mem_vsib64x => other(GATHER_XMM, OpKind::Memory),
        mem_vsib32y | mem_vsib64y => other(GATHER_YMM, OpKind::Memory),
        r8_reg | r8_opcode => any(R8, Register::AL),
        r16_reg | r16_rm | r16_opcode => any(R16, Register::AX),
        r32_reg | r32_rm | r32_opcode | r32_vvvv => any(R32, Register::EAX),
        r64_reg | r64_rm | r64_opcode | r64_vvvv => any(R64, Register::RAX),
        mm_reg | mm_rm => any(MM, Register::MM0),
        xmm_reg | xmm_rm | xmm_vvvv | xmm_is4 => any(XMM, Register::XMM0),
        ymm_reg | ymm_rm | ymm_vvvv | ymm_is4 => any(YMM, Register::YMM0),
        sti_opcode => any(ST, Register::ST0),
        seg_reg => fixed(SEGMENT, Register::DS),
        al => fixed(AL, Register::AL),
        cl => fixed(CL, Register::CL),
        ax => fixed(AX, Register::AX),
        dx => fixed(DX, Register::DX),
        eax => fixed(EAX, Register::EAX),
        rax => fixed(RAX, Register::RAX),
        st0 => fixed(ST0, Register::ST0),
        imm8_const_1 => other(ONE, OpKind::Immediate8),
        imm8 => other(I8, OpKind::Immediate8),
        imm16 => other(I16, OpKind::Immediate16),
        imm32 => other(I32, OpKind::Immediate32),
        imm64 => other(I64, OpKind::Immediate64),
        imm8sex16 => other(I8_TO_16, OpKind::Immediate8to16),
        imm8sex32 => other(I8_TO_32, OpKind::Immediate8to32),
        imm8sex64 => other(I8_TO_64, OpKind::Immediate8to64),
        imm32sex64 => other(I32_TO_64, OpKind::Immediate32to64),
        br64_1 => other(SHORT, OpKind::NearBranch64),
        br64_4 => other(NEAR, OpKind::NearBranch64),
        seg_rSI => other(0, OpKind::MemorySegRSI),
        es_rDI => other(0, OpKind::MemoryESRDI),
        seg_rDI => other(0, OpKind::MemorySegRDI),
        _ => return Option::None,
    })
}

fn is_offered(code: Code) -> bool {
    use Mnemonic::*;
    let info = code.op_code();
    let is_plain = matches!(info.encoding(), EncodingKind::Legacy | EncodingKind::VEX);
    let is_far = matches!(code.mnemonic(), Call | Jmp) && format!("{code:?}").contains("_m16");
    // Nothing has a use for a stack or an instruction pointer of 16 bits.
    let moves_16_bits = info.operand_size() == 16
        && matches!(
            code.mnemonic(),
            Push | Pop | Pushf | Popf | Call | Jmp | Ret | Enter | Leave
        );
    // The operands of these have sizes that no suffix describes, and only a kernel needs them.
    let manages_segments = matches!(
        code.mnemonic(),
        Lfs | Lgs | Lss | Lldt | Lmsw | Ltr | Sldt | Smsw | Str | Verr | Verw | Getsecq
    );
    // GNU as gives the names of the last three sets to their twins in AVX-512.
    let is_other_set = code.cpuid_features().iter().any(|feature| {
        use CpuidFeature::*;
        matches!(
            feature,
            FMA4 | WAITPKG | AVX_VNNI | AVX_IFMA | AVX_NE_CONVERT
        )
    });
    // These have encodings that iced decodes, but that no assembler makes.
    let is_unofficial = info.is_reserved_nop()
        || info.decoder_option() != 0
        || matches!(code.mnemonic(), Sal | Fstpnce | Ud0)
        || matches!(code, Code::Bswap_r16 | Code::Movsxd_r16_rm16)
        || (info.address_size() == 32 && matches!(code.mnemonic(), Loop | Loope | Loopne));
    is_plain
        && info.is_instruction()
        && info.mode64()
        && info.op_count() <= 4
        && !(is_far || moves_16_bits || manages_segments || is_other_set || is_unofficial)
        && format!("{:?}", code.mnemonic()).len() <= names::LONGEST
}

fn form_of(code: Code) -> Option<Form> {
    use Mnemonic::*;
    let (info, mnemonic) = (code.op_code(), code.mnemonic());
    let mut sample = Instruction::default();
    sample.set_code(code);
    let mut written = Vec::new();
    for (position, &kind) in (0..).zip(info.op_kinds()) {
        let (class, mut kind, register) = describe(kind, position)?;
        if mnemonic == Enter && position == 1 {
            kind = OpKind::Immediate8_2nd;
        }
        sample.set_op_kind(position, kind);
        sample.set_op_register(position, register);
        match class {
            ONE => sample.set_immediate8(1),
            ABSOLUTE => sample.set_memory_displ_size(8),
            GATHER_XMM => sample.set_memory_index(Register::XMM7),
            GATHER_YMM => sample.set_memory_index(Register::YMM7),
            _ => {}
        }
        if kind == OpKind::Memory && class != ABSOLUTE {
            sample.set_memory_base(Register::RAX);
        }
        written.push((position, class));
    }
    // `enter` is the one instruction whose operands AT&T does not reverse.
    if mnemonic != Enter {
        written.reverse();
    }
    let is_string = written.iter().any(|&(_, class)| class == 0);
    let hides_top = matches!(mnemonic, Fxch | Fcom | Fcomp | Fucom | Fucomp);
    written.retain(|&(_, class)| match class {
        AL | AX | EAX | RAX | DX => !is_string,
        ST0 => !hides_top,
        _ => class != 0,
    });

    let mut encoder = Encoder::new(64);
    let length = encoder.encode(&sample, 0).ok()?;
    let bytes = encoder.take_buffer();
    let first = bytes
        .iter()
        .find(|byte| !b"\x66\x67\xf2\xf3".contains(byte));
    let is_in_last_byte = |kind: &Kind| matches!(kind, Kind::xmm_is4 | Kind::ymm_is4);
    let immediates = written.iter().map(|&(_, class)| trailing_bytes(class));
    Some(Form {
        mnemonic,
        sample,
        trailing_bytes: immediates.sum::<u8>()
            + u8::from(info.op_kinds().iter().any(is_in_last_byte)),
        written,
        memory_bytes: info.memory_size().size().try_into().unwrap_or(0),
        length,
        extension: match first {
            _ if info.encoding() == EncodingKind::VEX => "Vex",
            Some(0x48) => "HasRex",
            _ => "MayNeedRex",
        },
    })
}

/// The forms in the order of their mnemonics, and of one mnemonic the best first.
pub fn all() -> Vec<Form> {
    let offered = Code::values().filter(|&code| is_offered(code));
    let mut forms = Vec::from_iter(offered.chain([Code::Zero_bytes]).filter_map(form_of));
    let left_shifts = forms.iter().filter(|form| form.mnemonic == Mnemonic::Shl);
    let arithmetic = Vec::from_iter(left_shifts.map(|form| Form {
        mnemonic: Mnemonic::Sal,
        ..form.clone()
    }));
    forms.extend(arithmetic);
    forms.sort_by_key(|form| (form.mnemonic, form.preference()));
    forms
}

impl Form {
    /// GNU as prefers the shortest, then that with the smallest immediate, then the lowest opcode.
    pub fn preference(&self) -> impl Ord + use<> {
        (self.length, self.trailing_bytes, self.sample.code())
    }
}
