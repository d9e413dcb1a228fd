//! The procedure linkage table (psABI, "Procedure Linkage Table").
//!
//! A stub jumps to what its slot holds, and leaves its own address in `t1`. An unbound slot leads
//! to the header, which turns that address into the slot's offset and jumps to the loader.

use callpipe_link::Plt;

use crate::isa::{Decoded, Op, Xlen, reg};
use crate::syntax::split_constant;

pub(super) const HEADER_BYTES: u32 = 32;
pub(super) const STUB_BYTES: u32 = 16;

pub(super) fn write(plt: &Plt) -> Vec<u8> {
    const T0: u8 = 5;
    const T1: u8 = 6;
    const T2: u8 = 7;
    const T3: u8 = 28;
    let (xlen, load, word) = if plt.machine.is_64_bit {
        (Xlen::Rv64, Op::Ld, 8)
    } else {
        (Xlen::Rv32, Op::Lw, 4)
    };
    let with = |op, rd, rs1, immediate: i64| Decoded {
        rd,
        rs1,
        imm: immediate as i32,
        ..Decoded::new(op)
    };
    let split = |to: u64, from: u64| split_constant(to.wrapping_sub(from) as i64);

    let (upper, lower) = split(plt.reserved, plt.code);
    let mut code = vec![
        with(Op::Auipc, T2, 0, upper),
        Decoded {
            rs2: T3,
            ..with(Op::Sub, T1, T1, 0)
        },
        with(load, T3, T2, lower),
        with(Op::Addi, T1, T1, -i64::from(HEADER_BYTES + 12)),
        with(Op::Addi, T0, T2, lower),
        with(Op::Srli, T1, T1, (STUB_BYTES / word).ilog2().into()),
        with(load, T0, T0, word.into()),
        with(Op::Jalr, reg::ZERO, T3, 0),
    ];
    for &slot in &plt.slots {
        let (upper, lower) = split(slot, plt.code + 4 * code.len() as u64);
        code.extend([
            with(Op::Auipc, T3, 0, upper),
            with(load, T3, T3, lower),
            with(Op::Jalr, T1, T3, 0),
            with(Op::Addi, reg::ZERO, reg::ZERO, 0),
        ]);
    }
    code.iter()
        .flat_map(|instruction| instruction.encode(xlen).to_le_bytes())
        .collect()
}
