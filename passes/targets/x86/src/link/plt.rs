//! The procedure linkage table (psABI 5.2).
//!
//! A stub jumps to what its slot holds. Until the slot is bound, that is the stub's own next
//! instruction, which pushes the slot's number and goes to the header. The header pushes the
//! loader's name for this file, and jumps to the loader.

use callpipe_link::Plt;

/// The size of the header, and of each stub.
pub(super) const ENTRY_BYTES: u32 = 16;

/// Where a stub's `push` is.
pub(super) const UNBOUND_ENTRY: u32 = 6;

const PUSH_SLOT: &[u8] = &[0xff, 0x35];
const JUMP_THROUGH_SLOT: &[u8] = &[0xff, 0x25];
const PUSH_NUMBER: u8 = 0x68;
const JUMP: &[u8] = &[0xe9];
const FOUR_BYTE_NOP: [u8; 4] = [0x0f, 0x1f, 0x40, 0x00];

pub(super) fn write(plt: &Plt) -> Vec<u8> {
    let reach = |code: &mut Vec<u8>, opcode: &[u8], target: u64| {
        code.extend(opcode);
        let next = plt.code + code.len() as u64 + 4;
        // The slots follow at most 1 GiB of code and constants.
        code.extend((target.wrapping_sub(next) as u32).to_le_bytes());
    };
    let mut code = Vec::new();
    reach(&mut code, PUSH_SLOT, plt.reserved + 8);
    reach(&mut code, JUMP_THROUGH_SLOT, plt.reserved + 16);
    code.extend(FOUR_BYTE_NOP);
    for (number, &slot) in (0u32..).zip(&plt.slots) {
        reach(&mut code, JUMP_THROUGH_SLOT, slot);
        code.push(PUSH_NUMBER);
        code.extend(number.to_le_bytes());
        reach(&mut code, JUMP, plt.code);
    }
    code
}
