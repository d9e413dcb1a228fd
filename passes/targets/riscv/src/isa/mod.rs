//! The RISC-V instruction set: RV32 and RV64 with IMAFDC, Zicsr, Zifencei, Zba, Zbb, Zbs and Zicond,
//! and the [`vector`] extension.
//!
//! Each instruction is one row of a table (see [`Op`]): its mnemonic, its fixed bits and its
//! operand [`Field`]s. Encoding, decoding, parsing and printing all read that row, so a new
//! instruction is a new row and nothing else. A second table describes each 16-bit
//! [`CompressedForm`] as a restriction of a 32-bit instruction. A pipeline file may add
//! [`custom`] instructions.

mod anatomy;
mod compressed;
pub mod custom;
mod decode;
mod disassemble;
mod extensions;
mod fields;
mod names;
mod table;
pub mod vector;

pub use anatomy::bit_fields;
pub use compressed::CompressedForm;
pub use decode::{Decoded, decode, instruction_length};
pub use disassemble::{disassemble, disassemble_exactly, write_instruction};
pub use extensions::{Extension, Isa, Xlen};
pub use fields::{Field, ImmediateLayout};
pub use names::{
    DYNAMIC_ROUNDING, FLOAT_REGISTER_NAMES, ORDERING_SUFFIXES, REGISTER_NAMES, csr_name, parse_csr,
    parse_float_register, parse_register, parse_rounding_mode, reg,
};
pub use table::{Class, Op, Row};
