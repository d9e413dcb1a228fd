//! The registers, numbered as instructions encode them, and their uses (psABI figure 3.4).

use callpipe_codegen::{Class, Register, RegisterFile};
use iced_x86::Register as Named;

use crate::target::STACK_ALIGN;

const fn general(number: u8) -> Register {
    Register::real(Class::Int, number)
}

pub const fn xmm(number: u8) -> Register {
    Register::real(Class::Float, number)
}

pub const RAX: Register = general(0);
pub const RCX: Register = general(1);
pub const RDX: Register = general(2);
pub const RBX: Register = general(3);
pub const RSP: Register = general(4);
pub const RBP: Register = general(5);
pub const RSI: Register = general(6);
pub const RDI: Register = general(7);
pub const R8: Register = general(8);
pub const R9: Register = general(9);
pub const R10: Register = general(10);

/// Never allocated: it carries a spilled value, or one that a shift cannot hold in `%rcx`.
pub const R11: Register = general(11);

/// Never allocated. With two, one differs from any input that a subtraction must keep.
pub const FLOAT_SCRATCH: [Register; 2] = [xmm(14), xmm(15)];

pub fn register_file() -> RegisterFile {
    let integers = [RAX, RDX, RCX, RSI, RDI, R8, R9, R10];
    RegisterFile {
        caller_saved: integers.into_iter().chain((0..14).map(xmm)).collect(),
        callee_saved: [3, 5, 12, 13, 14, 15].map(general).into(),
        scratch: [vec![R11], FLOAT_SCRATCH.into()],
        stack_pointer: RSP,
        frame_pointer: RBP,
        frame_pointer_depth: 16,
        return_address: None,
        bytes: [8, 8],
        stack_align: STACK_ALIGN,
        red_zone: 128,
    }
}

/// The low `bytes` of a real register. An SSE register has one name for all sizes up to 16.
pub fn named(register: Register, bytes: u8) -> Named {
    let number = u32::from(register.number());
    match (register.class(), bytes) {
        (Class::Float, 32) => Named::YMM0 + number,
        (Class::Float, _) => Named::XMM0 + number,
        // `%ah` to `%bh` come after the first four.
        (_, 1) if number >= 4 => Named::AL + (number + 4),
        (_, 1) => Named::AL + number,
        (_, 2) => Named::AX + number,
        (_, 4) => Named::EAX + number,
        _ => Named::RAX + number,
    }
}

/// The register that `name` is a part of, if compiled code uses that.
pub fn containing(name: Named) -> Option<Register> {
    let sizes = |register| [1, 2, 4, 8, 32].map(|bytes| named(register, bytes));
    let mut all = (0..16).map(general).chain((0..16).map(xmm));
    all.find(|&register| sizes(register).contains(&name))
}
