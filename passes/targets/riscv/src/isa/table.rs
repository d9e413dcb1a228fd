//! The instruction table.
//!
//! A row gives an operation's mnemonic, the bits that identify it, the extension and register
//! width that it needs, and its operands in the order in which they are written. Every bit that
//! no operand covers is fixed. The values are those of the unprivileged manual's "RV32/64G
//! Instruction Set Listings"; the pseudo-instructions are those of the assembly programmer's manual.

use super::fields::Format;
use super::{Extension, Field, ImmediateLayout, Isa, Xlen};

/// How an operation relates to what the processor executes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// An instruction of the processor. Only these are decoded.
    Real,
    /// Another name for a real instruction with some operands fixed or swapped.
    Alias,
    /// A pseudo-instruction that the assembler expands into as many instructions as it takes.
    Sequence,
    /// A stand-in for instructions that the [vector table](super::vector) describes.
    Vector,
    /// A stand-in for the instructions that [a pipeline adds](super::custom).
    Custom,
}

/// What the table says about one operation.
#[derive(Debug)]
pub struct Row {
    /// The name in assembly language.
    pub mnemonic: &'static str,
    /// The operands, in the order in which they are written.
    pub fields: &'static [Field],
    /// The extension that provides it.
    pub extension: Extension,
    /// The register width that it is limited to.
    pub only: Option<Xlen>,
    /// Whether it is real or a pseudo-instruction.
    pub class: Class,
    pub(super) format: Format,
    bits: u32,
}

macro_rules! instructions {
    (@width Any) => { None };
    (@width $xlen:ident) => { Some(Xlen::$xlen) };
    ($($class:ident { $($op:ident $mnemonic:literal $bits:literal $extension:ident $width:ident [$($field:ident),*])* })*) => {
        /// An instruction or pseudo-instruction.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(u16)]
        pub enum Op {
            $($(#[doc = concat!("`", $mnemonic, "` with the operands `", stringify!($($field),*), "`")] $op,)*)*
        }

        impl Op {
            /// Every operation, indexed by its number. The real ones come first.
            pub const ALL: &[Op] = &[$($(Op::$op,)*)*];
        }

        static ROWS: [Row; Op::ALL.len()] = [$($(Row {
            mnemonic: $mnemonic,
            fields: &[$(Field::$field),*],
            extension: Extension::$extension,
            only: instructions!(@width $width),
            class: Class::$class,
            format: Format::of(&[$(Field::$field),*]),
            bits: $bits,
        },)*)*];
    };
}

impl Op {
    /// This operation's row of the table.
    #[inline]
    pub fn row(self) -> &'static Row {
        &ROWS[self as usize]
    }

    /// The name in assembly language.
    pub fn mnemonic(self) -> &'static str {
        self.row().mnemonic
    }

    /// Whether the operation exists at that register width.
    #[inline]
    pub fn exists_on(self, xlen: Xlen) -> bool {
        self.row().only.is_none_or(|only| only == xlen)
    }

    /// Whether a processor has the operation.
    #[inline]
    pub fn is_available(self, isa: Isa) -> bool {
        isa.has(self.row().extension) && self.exists_on(isa.xlen)
    }

    /// The layout of its constant, offset or target.
    #[inline]
    pub fn immediate(self, xlen: Xlen) -> &'static ImmediateLayout {
        self.row().format.immediate(xlen)
    }

    /// The instruction with every operand zero.
    #[inline]
    pub fn fixed_bits(self, xlen: Xlen) -> u32 {
        // These two are special cases of wider operations whose encoding depends on the width.
        match (self, xlen) {
            (Op::ZextH, Xlen::Rv32) => 0x0800_4033,
            (Op::Rev8, Xlen::Rv32) => 0x6980_5013,
            _ => self.row().bits,
        }
    }
}

instructions! {
    Real {
        // RV32I
        Lui          "lui"        0x0000_0037 I        Any  [Rd, Upper]
        Auipc        "auipc"      0x0000_0017 I        Any  [Rd, Upper]
        Jal          "jal"        0x0000_006f I        Any  [Rd, JumpTarget]
        Jalr         "jalr"       0x0000_0067 I        Any  [Rd, LoadAddress]
        Beq          "beq"        0x0000_0063 I        Any  [Rs1, Rs2, BranchTarget]
        Bne          "bne"        0x0000_1063 I        Any  [Rs1, Rs2, BranchTarget]
        Blt          "blt"        0x0000_4063 I        Any  [Rs1, Rs2, BranchTarget]
        Bge          "bge"        0x0000_5063 I        Any  [Rs1, Rs2, BranchTarget]
        Bltu         "bltu"       0x0000_6063 I        Any  [Rs1, Rs2, BranchTarget]
        Bgeu         "bgeu"       0x0000_7063 I        Any  [Rs1, Rs2, BranchTarget]
        Lb           "lb"         0x0000_0003 I        Any  [Rd, LoadAddress]
        Lh           "lh"         0x0000_1003 I        Any  [Rd, LoadAddress]
        Lw           "lw"         0x0000_2003 I        Any  [Rd, LoadAddress]
        Lbu          "lbu"        0x0000_4003 I        Any  [Rd, LoadAddress]
        Lhu          "lhu"        0x0000_5003 I        Any  [Rd, LoadAddress]
        Sb           "sb"         0x0000_0023 I        Any  [Rs2, StoreAddress]
        Sh           "sh"         0x0000_1023 I        Any  [Rs2, StoreAddress]
        Sw           "sw"         0x0000_2023 I        Any  [Rs2, StoreAddress]
        Addi         "addi"       0x0000_0013 I        Any  [Rd, Rs1, Imm]
        Slti         "slti"       0x0000_2013 I        Any  [Rd, Rs1, Imm]
        Sltiu        "sltiu"      0x0000_3013 I        Any  [Rd, Rs1, Imm]
        Xori         "xori"       0x0000_4013 I        Any  [Rd, Rs1, Imm]
        Ori          "ori"        0x0000_6013 I        Any  [Rd, Rs1, Imm]
        Andi         "andi"       0x0000_7013 I        Any  [Rd, Rs1, Imm]
        Slli         "slli"       0x0000_1013 I        Any  [Rd, Rs1, Shift]
        Srli         "srli"       0x0000_5013 I        Any  [Rd, Rs1, Shift]
        Srai         "srai"       0x4000_5013 I        Any  [Rd, Rs1, Shift]
        Add          "add"        0x0000_0033 I        Any  [Rd, Rs1, Rs2]
        Sub          "sub"        0x4000_0033 I        Any  [Rd, Rs1, Rs2]
        Sll          "sll"        0x0000_1033 I        Any  [Rd, Rs1, Rs2]
        Slt          "slt"        0x0000_2033 I        Any  [Rd, Rs1, Rs2]
        Sltu         "sltu"       0x0000_3033 I        Any  [Rd, Rs1, Rs2]
        Xor          "xor"        0x0000_4033 I        Any  [Rd, Rs1, Rs2]
        Srl          "srl"        0x0000_5033 I        Any  [Rd, Rs1, Rs2]
        Sra          "sra"        0x4000_5033 I        Any  [Rd, Rs1, Rs2]
        Or           "or"         0x0000_6033 I        Any  [Rd, Rs1, Rs2]
        And          "and"        0x0000_7033 I        Any  [Rd, Rs1, Rs2]
        Fence        "fence"      0x0000_000f I        Any  [FenceSets]
        FenceTso     "fence.tso"  0x8330_000f I        Any  []
        Ecall        "ecall"      0x0000_0073 I        Any  []
        Ebreak       "ebreak"     0x0010_0073 I        Any  []
        // RV64I
        Lwu          "lwu"        0x0000_6003 I        Rv64 [Rd, LoadAddress]
        Ld           "ld"         0x0000_3003 I        Rv64 [Rd, LoadAddress]
        Sd           "sd"         0x0000_3023 I        Rv64 [Rs2, StoreAddress]
        Addiw        "addiw"      0x0000_001b I        Rv64 [Rd, Rs1, Imm]
        Slliw        "slliw"      0x0000_101b I        Rv64 [Rd, Rs1, WordShift]
        Srliw        "srliw"      0x0000_501b I        Rv64 [Rd, Rs1, WordShift]
        Sraiw        "sraiw"      0x4000_501b I        Rv64 [Rd, Rs1, WordShift]
        Addw         "addw"       0x0000_003b I        Rv64 [Rd, Rs1, Rs2]
        Subw         "subw"       0x4000_003b I        Rv64 [Rd, Rs1, Rs2]
        Sllw         "sllw"       0x0000_103b I        Rv64 [Rd, Rs1, Rs2]
        Srlw         "srlw"       0x0000_503b I        Rv64 [Rd, Rs1, Rs2]
        Sraw         "sraw"       0x4000_503b I        Rv64 [Rd, Rs1, Rs2]
        // Privileged instructions, which start-up code names and user mode may not execute
        Sret         "sret"       0x1020_0073 I        Any  []
        Mret         "mret"       0x3020_0073 I        Any  []
        Wfi          "wfi"        0x1050_0073 I        Any  []
        SfenceVma    "sfence.vma" 0x1200_0073 I        Any  [Rs1, Rs2]
        // Zifencei and Zicsr
        FenceI       "fence.i"    0x0000_100f Zifencei Any  []
        Csrrw        "csrrw"      0x0000_1073 Zicsr    Any  [Rd, Csr, Rs1]
        Csrrs        "csrrs"      0x0000_2073 Zicsr    Any  [Rd, Csr, Rs1]
        Csrrc        "csrrc"      0x0000_3073 Zicsr    Any  [Rd, Csr, Rs1]
        Csrrwi       "csrrwi"     0x0000_5073 Zicsr    Any  [Rd, Csr, CsrImm]
        Csrrsi       "csrrsi"     0x0000_6073 Zicsr    Any  [Rd, Csr, CsrImm]
        Csrrci       "csrrci"     0x0000_7073 Zicsr    Any  [Rd, Csr, CsrImm]
        // M
        Mul          "mul"        0x0200_0033 Zmmul    Any  [Rd, Rs1, Rs2]
        Mulh         "mulh"       0x0200_1033 Zmmul    Any  [Rd, Rs1, Rs2]
        Mulhsu       "mulhsu"     0x0200_2033 Zmmul    Any  [Rd, Rs1, Rs2]
        Mulhu        "mulhu"      0x0200_3033 Zmmul    Any  [Rd, Rs1, Rs2]
        Div          "div"        0x0200_4033 M        Any  [Rd, Rs1, Rs2]
        Divu         "divu"       0x0200_5033 M        Any  [Rd, Rs1, Rs2]
        Rem          "rem"        0x0200_6033 M        Any  [Rd, Rs1, Rs2]
        Remu         "remu"       0x0200_7033 M        Any  [Rd, Rs1, Rs2]
        Mulw         "mulw"       0x0200_003b Zmmul    Rv64 [Rd, Rs1, Rs2]
        Divw         "divw"       0x0200_403b M        Rv64 [Rd, Rs1, Rs2]
        Divuw        "divuw"      0x0200_503b M        Rv64 [Rd, Rs1, Rs2]
        Remw         "remw"       0x0200_603b M        Rv64 [Rd, Rs1, Rs2]
        Remuw        "remuw"      0x0200_703b M        Rv64 [Rd, Rs1, Rs2]
        // A
        LrW          "lr.w"       0x1000_202f A        Any  [Rd, AtomicAddress, Ordering]
        ScW          "sc.w"       0x1800_202f A        Any  [Rd, Rs2, AtomicAddress, Ordering]
        AmoswapW     "amoswap.w"  0x0800_202f A        Any  [Rd, Rs2, AtomicAddress, Ordering]
        AmoaddW      "amoadd.w"   0x0000_202f A        Any  [Rd, Rs2, AtomicAddress, Ordering]
        AmoxorW      "amoxor.w"   0x2000_202f A        Any  [Rd, Rs2, AtomicAddress, Ordering]
        AmoandW      "amoand.w"   0x6000_202f A        Any  [Rd, Rs2, AtomicAddress, Ordering]
        AmoorW       "amoor.w"    0x4000_202f A        Any  [Rd, Rs2, AtomicAddress, Ordering]
        AmominW      "amomin.w"   0x8000_202f A        Any  [Rd, Rs2, AtomicAddress, Ordering]
        AmomaxW      "amomax.w"   0xa000_202f A        Any  [Rd, Rs2, AtomicAddress, Ordering]
        AmominuW     "amominu.w"  0xc000_202f A        Any  [Rd, Rs2, AtomicAddress, Ordering]
        AmomaxuW     "amomaxu.w"  0xe000_202f A        Any  [Rd, Rs2, AtomicAddress, Ordering]
        LrD          "lr.d"       0x1000_302f A        Rv64 [Rd, AtomicAddress, Ordering]
        ScD          "sc.d"       0x1800_302f A        Rv64 [Rd, Rs2, AtomicAddress, Ordering]
        AmoswapD     "amoswap.d"  0x0800_302f A        Rv64 [Rd, Rs2, AtomicAddress, Ordering]
        AmoaddD      "amoadd.d"   0x0000_302f A        Rv64 [Rd, Rs2, AtomicAddress, Ordering]
        AmoxorD      "amoxor.d"   0x2000_302f A        Rv64 [Rd, Rs2, AtomicAddress, Ordering]
        AmoandD      "amoand.d"   0x6000_302f A        Rv64 [Rd, Rs2, AtomicAddress, Ordering]
        AmoorD       "amoor.d"    0x4000_302f A        Rv64 [Rd, Rs2, AtomicAddress, Ordering]
        AmominD      "amomin.d"   0x8000_302f A        Rv64 [Rd, Rs2, AtomicAddress, Ordering]
        AmomaxD      "amomax.d"   0xa000_302f A        Rv64 [Rd, Rs2, AtomicAddress, Ordering]
        AmominuD     "amominu.d"  0xc000_302f A        Rv64 [Rd, Rs2, AtomicAddress, Ordering]
        AmomaxuD     "amomaxu.d"  0xe000_302f A        Rv64 [Rd, Rs2, AtomicAddress, Ordering]
        // F
        Flw          "flw"        0x0000_2007 F        Any  [Fd, LoadAddress]
        Fsw          "fsw"        0x0000_2027 F        Any  [Fs2, StoreAddress]
        FmaddS       "fmadd.s"    0x0000_0043 F        Any  [Fd, Fs1, Fs2, Fs3, Rounding]
        FmsubS       "fmsub.s"    0x0000_0047 F        Any  [Fd, Fs1, Fs2, Fs3, Rounding]
        FnmsubS      "fnmsub.s"   0x0000_004b F        Any  [Fd, Fs1, Fs2, Fs3, Rounding]
        FnmaddS      "fnmadd.s"   0x0000_004f F        Any  [Fd, Fs1, Fs2, Fs3, Rounding]
        FaddS        "fadd.s"     0x0000_0053 F        Any  [Fd, Fs1, Fs2, Rounding]
        FsubS        "fsub.s"     0x0800_0053 F        Any  [Fd, Fs1, Fs2, Rounding]
        FmulS        "fmul.s"     0x1000_0053 F        Any  [Fd, Fs1, Fs2, Rounding]
        FdivS        "fdiv.s"     0x1800_0053 F        Any  [Fd, Fs1, Fs2, Rounding]
        FsqrtS       "fsqrt.s"    0x5800_0053 F        Any  [Fd, Fs1, Rounding]
        FsgnjS       "fsgnj.s"    0x2000_0053 F        Any  [Fd, Fs1, Fs2]
        FsgnjnS      "fsgnjn.s"   0x2000_1053 F        Any  [Fd, Fs1, Fs2]
        FsgnjxS      "fsgnjx.s"   0x2000_2053 F        Any  [Fd, Fs1, Fs2]
        FminS        "fmin.s"     0x2800_0053 F        Any  [Fd, Fs1, Fs2]
        FmaxS        "fmax.s"     0x2800_1053 F        Any  [Fd, Fs1, Fs2]
        FleS         "fle.s"      0xa000_0053 F        Any  [Rd, Fs1, Fs2]
        FltS         "flt.s"      0xa000_1053 F        Any  [Rd, Fs1, Fs2]
        FeqS         "feq.s"      0xa000_2053 F        Any  [Rd, Fs1, Fs2]
        FclassS      "fclass.s"   0xe000_1053 F        Any  [Rd, Fs1]
        FcvtWS       "fcvt.w.s"   0xc000_0053 F        Any  [Rd, Fs1, Rounding]
        FcvtWuS      "fcvt.wu.s"  0xc010_0053 F        Any  [Rd, Fs1, Rounding]
        FcvtLS       "fcvt.l.s"   0xc020_0053 F        Rv64 [Rd, Fs1, Rounding]
        FcvtLuS      "fcvt.lu.s"  0xc030_0053 F        Rv64 [Rd, Fs1, Rounding]
        FcvtSW       "fcvt.s.w"   0xd000_0053 F        Any  [Fd, Rs1, Rounding]
        FcvtSWu      "fcvt.s.wu"  0xd010_0053 F        Any  [Fd, Rs1, Rounding]
        FcvtSL       "fcvt.s.l"   0xd020_0053 F        Rv64 [Fd, Rs1, Rounding]
        FcvtSLu      "fcvt.s.lu"  0xd030_0053 F        Rv64 [Fd, Rs1, Rounding]
        FmvXW        "fmv.x.w"    0xe000_0053 F        Any  [Rd, Fs1]
        FmvWX        "fmv.w.x"    0xf000_0053 F        Any  [Fd, Rs1]
        // D
        Fld          "fld"        0x0000_3007 D        Any  [Fd, LoadAddress]
        Fsd          "fsd"        0x0000_3027 D        Any  [Fs2, StoreAddress]
        FmaddD       "fmadd.d"    0x0200_0043 D        Any  [Fd, Fs1, Fs2, Fs3, Rounding]
        FmsubD       "fmsub.d"    0x0200_0047 D        Any  [Fd, Fs1, Fs2, Fs3, Rounding]
        FnmsubD      "fnmsub.d"   0x0200_004b D        Any  [Fd, Fs1, Fs2, Fs3, Rounding]
        FnmaddD      "fnmadd.d"   0x0200_004f D        Any  [Fd, Fs1, Fs2, Fs3, Rounding]
        FaddD        "fadd.d"     0x0200_0053 D        Any  [Fd, Fs1, Fs2, Rounding]
        FsubD        "fsub.d"     0x0a00_0053 D        Any  [Fd, Fs1, Fs2, Rounding]
        FmulD        "fmul.d"     0x1200_0053 D        Any  [Fd, Fs1, Fs2, Rounding]
        FdivD        "fdiv.d"     0x1a00_0053 D        Any  [Fd, Fs1, Fs2, Rounding]
        FsqrtD       "fsqrt.d"    0x5a00_0053 D        Any  [Fd, Fs1, Rounding]
        FsgnjD       "fsgnj.d"    0x2200_0053 D        Any  [Fd, Fs1, Fs2]
        FsgnjnD      "fsgnjn.d"   0x2200_1053 D        Any  [Fd, Fs1, Fs2]
        FsgnjxD      "fsgnjx.d"   0x2200_2053 D        Any  [Fd, Fs1, Fs2]
        FminD        "fmin.d"     0x2a00_0053 D        Any  [Fd, Fs1, Fs2]
        FmaxD        "fmax.d"     0x2a00_1053 D        Any  [Fd, Fs1, Fs2]
        FleD         "fle.d"      0xa200_0053 D        Any  [Rd, Fs1, Fs2]
        FltD         "flt.d"      0xa200_1053 D        Any  [Rd, Fs1, Fs2]
        FeqD         "feq.d"      0xa200_2053 D        Any  [Rd, Fs1, Fs2]
        FclassD      "fclass.d"   0xe200_1053 D        Any  [Rd, Fs1]
        FcvtWD       "fcvt.w.d"   0xc200_0053 D        Any  [Rd, Fs1, Rounding]
        FcvtWuD      "fcvt.wu.d"  0xc210_0053 D        Any  [Rd, Fs1, Rounding]
        FcvtLD       "fcvt.l.d"   0xc220_0053 D        Rv64 [Rd, Fs1, Rounding]
        FcvtLuD      "fcvt.lu.d"  0xc230_0053 D        Rv64 [Rd, Fs1, Rounding]
        FcvtDW       "fcvt.d.w"   0xd200_0053 D        Any  [Fd, Rs1, ExactRounding]
        FcvtDWu      "fcvt.d.wu"  0xd210_0053 D        Any  [Fd, Rs1, ExactRounding]
        FcvtDL       "fcvt.d.l"   0xd220_0053 D        Rv64 [Fd, Rs1, Rounding]
        FcvtDLu      "fcvt.d.lu"  0xd230_0053 D        Rv64 [Fd, Rs1, Rounding]
        FmvXD        "fmv.x.d"    0xe200_0053 D        Rv64 [Rd, Fs1]
        FmvDX        "fmv.d.x"    0xf200_0053 D        Rv64 [Fd, Rs1]
        FcvtSD       "fcvt.s.d"   0x4010_0053 D        Any  [Fd, Fs1, Rounding]
        FcvtDS       "fcvt.d.s"   0x4200_0053 D        Any  [Fd, Fs1, ExactRounding]
        // Zba
        Sh1add       "sh1add"     0x2000_2033 Zba      Any  [Rd, Rs1, Rs2]
        Sh2add       "sh2add"     0x2000_4033 Zba      Any  [Rd, Rs1, Rs2]
        Sh3add       "sh3add"     0x2000_6033 Zba      Any  [Rd, Rs1, Rs2]
        AddUw        "add.uw"     0x0800_003b Zba      Rv64 [Rd, Rs1, Rs2]
        Sh1addUw     "sh1add.uw"  0x2000_203b Zba      Rv64 [Rd, Rs1, Rs2]
        Sh2addUw     "sh2add.uw"  0x2000_403b Zba      Rv64 [Rd, Rs1, Rs2]
        Sh3addUw     "sh3add.uw"  0x2000_603b Zba      Rv64 [Rd, Rs1, Rs2]
        SlliUw       "slli.uw"    0x0800_101b Zba      Rv64 [Rd, Rs1, Shift]
        // Zbb
        Andn         "andn"       0x4000_7033 Zbb      Any  [Rd, Rs1, Rs2]
        Orn          "orn"        0x4000_6033 Zbb      Any  [Rd, Rs1, Rs2]
        Xnor         "xnor"       0x4000_4033 Zbb      Any  [Rd, Rs1, Rs2]
        Min          "min"        0x0a00_4033 Zbb      Any  [Rd, Rs1, Rs2]
        Minu         "minu"       0x0a00_5033 Zbb      Any  [Rd, Rs1, Rs2]
        Max          "max"        0x0a00_6033 Zbb      Any  [Rd, Rs1, Rs2]
        Maxu         "maxu"       0x0a00_7033 Zbb      Any  [Rd, Rs1, Rs2]
        Rol          "rol"        0x6000_1033 Zbb      Any  [Rd, Rs1, Rs2]
        Ror          "ror"        0x6000_5033 Zbb      Any  [Rd, Rs1, Rs2]
        Rori         "rori"       0x6000_5013 Zbb      Any  [Rd, Rs1, Shift]
        Clz          "clz"        0x6000_1013 Zbb      Any  [Rd, Rs1]
        Ctz          "ctz"        0x6010_1013 Zbb      Any  [Rd, Rs1]
        Cpop         "cpop"       0x6020_1013 Zbb      Any  [Rd, Rs1]
        SextB        "sext.b"     0x6040_1013 Zbb      Any  [Rd, Rs1]
        SextH        "sext.h"     0x6050_1013 Zbb      Any  [Rd, Rs1]
        ZextH        "zext.h"     0x0800_403b Zbb      Any  [Rd, Rs1]
        OrcB         "orc.b"      0x2870_5013 Zbb      Any  [Rd, Rs1]
        Rev8         "rev8"       0x6b80_5013 Zbb      Any  [Rd, Rs1]
        Clzw         "clzw"       0x6000_101b Zbb      Rv64 [Rd, Rs1]
        Ctzw         "ctzw"       0x6010_101b Zbb      Rv64 [Rd, Rs1]
        Cpopw        "cpopw"      0x6020_101b Zbb      Rv64 [Rd, Rs1]
        Rolw         "rolw"       0x6000_103b Zbb      Rv64 [Rd, Rs1, Rs2]
        Rorw         "rorw"       0x6000_503b Zbb      Rv64 [Rd, Rs1, Rs2]
        Roriw        "roriw"      0x6000_501b Zbb      Rv64 [Rd, Rs1, WordShift]
        // Zbs
        Bclr         "bclr"       0x4800_1033 Zbs      Any  [Rd, Rs1, Rs2]
        Bclri        "bclri"      0x4800_1013 Zbs      Any  [Rd, Rs1, Shift]
        Bext         "bext"       0x4800_5033 Zbs      Any  [Rd, Rs1, Rs2]
        Bexti        "bexti"      0x4800_5013 Zbs      Any  [Rd, Rs1, Shift]
        Binv         "binv"       0x6800_1033 Zbs      Any  [Rd, Rs1, Rs2]
        Binvi        "binvi"      0x6800_1013 Zbs      Any  [Rd, Rs1, Shift]
        Bset         "bset"       0x2800_1033 Zbs      Any  [Rd, Rs1, Rs2]
        Bseti        "bseti"      0x2800_1013 Zbs      Any  [Rd, Rs1, Shift]
        // Zicond
        CzeroEqz     "czero.eqz"  0x0e00_5033 Zicond   Any  [Rd, Rs1, Rs2]
        CzeroNez     "czero.nez"  0x0e00_7033 Zicond   Any  [Rd, Rs1, Rs2]
    }
    Alias {
        Nop          "nop"        0x0000_0013 I        Any  []
        Mv           "mv"         0x0000_0013 I        Any  [Rd, Rs1]
        Not          "not"        0xfff0_4013 I        Any  [Rd, Rs1]
        Neg          "neg"        0x4000_0033 I        Any  [Rd, Rs2]
        Negw         "negw"       0x4000_003b I        Rv64 [Rd, Rs2]
        SextW        "sext.w"     0x0000_001b I        Rv64 [Rd, Rs1]
        ZextB        "zext.b"     0x0ff0_7013 I        Any  [Rd, Rs1]
        ZextW        "zext.w"     0x0800_003b Zba      Rv64 [Rd, Rs1]
        Seqz         "seqz"       0x0010_3013 I        Any  [Rd, Rs1]
        Snez         "snez"       0x0000_3033 I        Any  [Rd, Rs2]
        Sltz         "sltz"       0x0000_2033 I        Any  [Rd, Rs1]
        Sgtz         "sgtz"       0x0000_2033 I        Any  [Rd, Rs2]
        Sgt          "sgt"        0x0000_2033 I        Any  [Rd, Rs2, Rs1]
        Sgtu         "sgtu"       0x0000_3033 I        Any  [Rd, Rs2, Rs1]
        Beqz         "beqz"       0x0000_0063 I        Any  [Rs1, BranchTarget]
        Bnez         "bnez"       0x0000_1063 I        Any  [Rs1, BranchTarget]
        Blez         "blez"       0x0000_5063 I        Any  [Rs2, BranchTarget]
        Bgez         "bgez"       0x0000_5063 I        Any  [Rs1, BranchTarget]
        Bltz         "bltz"       0x0000_4063 I        Any  [Rs1, BranchTarget]
        Bgtz         "bgtz"       0x0000_4063 I        Any  [Rs2, BranchTarget]
        Bgt          "bgt"        0x0000_4063 I        Any  [Rs2, Rs1, BranchTarget]
        Ble          "ble"        0x0000_5063 I        Any  [Rs2, Rs1, BranchTarget]
        Bgtu         "bgtu"       0x0000_6063 I        Any  [Rs2, Rs1, BranchTarget]
        Bleu         "bleu"       0x0000_7063 I        Any  [Rs2, Rs1, BranchTarget]
        J            "j"          0x0000_006f I        Any  [JumpTarget]
        JalRa        "jal"        0x0000_00ef I        Any  [JumpTarget]
        Ret          "ret"        0x0000_8067 I        Any  []
        Jr           "jr"         0x0000_0067 I        Any  [Rs1]
        JalrRa       "jalr"       0x0000_00e7 I        Any  [Rs1]
        Pause        "pause"      0x0100_000f I        Any  []
        FenceAll     "fence"      0x0ff0_000f I        Any  []
        SfenceAll    "sfence.vma" 0x1200_0073 I        Any  []
        SfencePage   "sfence.vma" 0x1200_0073 I        Any  [Rs1]
        Unimp        "unimp"      0xc000_1073 I        Any  []
        FmvS         "fmv.s"      0x2000_0053 F        Any  [Fd, FsBoth]
        FnegS        "fneg.s"     0x2000_1053 F        Any  [Fd, FsBoth]
        FabsS        "fabs.s"     0x2000_2053 F        Any  [Fd, FsBoth]
        FgtS         "fgt.s"      0xa000_1053 F        Any  [Rd, Fs2, Fs1]
        FgeS         "fge.s"      0xa000_0053 F        Any  [Rd, Fs2, Fs1]
        FmvD         "fmv.d"      0x2200_0053 D        Any  [Fd, FsBoth]
        FnegD        "fneg.d"     0x2200_1053 D        Any  [Fd, FsBoth]
        FabsD        "fabs.d"     0x2200_2053 D        Any  [Fd, FsBoth]
        FgtD         "fgt.d"      0xa200_1053 D        Any  [Rd, Fs2, Fs1]
        FgeD         "fge.d"      0xa200_0053 D        Any  [Rd, Fs2, Fs1]
        Frcsr        "frcsr"      0x0030_2073 F        Any  [Rd]
        Fscsr        "fscsr"      0x0030_1073 F        Any  [Rs1]
        FscsrSwap    "fscsr"      0x0030_1073 F        Any  [Rd, Rs1]
        Frrm         "frrm"       0x0020_2073 F        Any  [Rd]
        Fsrm         "fsrm"       0x0020_1073 F        Any  [Rs1]
        FsrmSwap     "fsrm"       0x0020_1073 F        Any  [Rd, Rs1]
        Fsrmi        "fsrmi"      0x0020_5073 F        Any  [CsrImm]
        FsrmiSwap    "fsrmi"      0x0020_5073 F        Any  [Rd, CsrImm]
        Frflags      "frflags"    0x0010_2073 F        Any  [Rd]
        Fsflags      "fsflags"    0x0010_1073 F        Any  [Rs1]
        FsflagsSwap  "fsflags"    0x0010_1073 F        Any  [Rd, Rs1]
        Fsflagsi     "fsflagsi"   0x0010_5073 F        Any  [CsrImm]
        FsflagsiSwap "fsflagsi"   0x0010_5073 F        Any  [Rd, CsrImm]
        Rdcycle      "rdcycle"    0xc000_2073 I        Any  [Rd]
        Rdcycleh     "rdcycleh"   0xc800_2073 I        Rv32 [Rd]
        Rdtime       "rdtime"     0xc010_2073 I        Any  [Rd]
        Rdtimeh      "rdtimeh"    0xc810_2073 I        Rv32 [Rd]
        Rdinstret    "rdinstret"  0xc020_2073 I        Any  [Rd]
        Rdinstreth   "rdinstreth" 0xc820_2073 I        Rv32 [Rd]
        Csrr         "csrr"       0x0000_2073 Zicsr    Any  [Rd, Csr]
        Csrw         "csrw"       0x0000_1073 Zicsr    Any  [Csr, Rs1]
        Csrwi        "csrwi"      0x0000_5073 Zicsr    Any  [Csr, CsrImm]
        Csrs         "csrs"       0x0000_2073 Zicsr    Any  [Csr, Rs1]
        Csrsi        "csrsi"      0x0000_6073 Zicsr    Any  [Csr, CsrImm]
        Csrc         "csrc"       0x0000_3073 Zicsr    Any  [Csr, Rs1]
        Csrci        "csrci"      0x0000_7073 Zicsr    Any  [Csr, CsrImm]
    }
    Sequence {
        Li           "li"         0x0000_0000 I        Any  [Rd, Wide]
        La           "la"         0x0000_0000 I        Any  [Rd, Wide]
        Lla          "lla"        0x0000_0000 I        Any  [Rd, Wide]
        Lga          "lga"        0x0000_0000 I        Any  [Rd, Wide]
        LaTlsIe      "la.tls.ie"  0x0000_0000 I        Any  [Rd, Wide]
        LaTlsGd      "la.tls.gd"  0x0000_0000 I        Any  [Rd, Wide]
        Call         "call"       0x0000_0000 I        Any  [Wide]
        CallLinking  "call"       0x0000_0000 I        Any  [Rd, Wide]
        Tail         "tail"       0x0000_0000 I        Any  [Wide]
        Jump         "jump"       0x0000_0000 I        Any  [Wide, Rs1]
    }
    Vector {
        Vector       "(vector)"   0x0000_0000 Zve32x   Any  [Word]
        VmsgeVx      "vmsge.vx"   0x0000_0000 Zve32x   Any  [Word]
        VmsgeuVx     "vmsgeu.vx"  0x0000_0000 Zve32x   Any  [Word]
    }
    Custom {
        Custom       "(custom)"   0x0000_0000 I        Any  []
    }
}
