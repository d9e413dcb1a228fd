//! Padding within code.

/// The instructions of each length that do nothing, as GNU as chooses them.
const NOPS: [&[u8]; 11] = [
    b"\x90",
    b"\x66\x90",
    b"\x0f\x1f\x00",
    b"\x0f\x1f\x40\x00",
    b"\x0f\x1f\x44\x00\x00",
    b"\x66\x0f\x1f\x44\x00\x00",
    b"\x0f\x1f\x80\x00\x00\x00\x00",
    b"\x0f\x1f\x84\x00\x00\x00\x00\x00",
    b"\x66\x0f\x1f\x84\x00\x00\x00\x00\x00",
    b"\x66\x2e\x0f\x1f\x84\x00\x00\x00\x00\x00",
    b"\x66\x66\x2e\x0f\x1f\x84\x00\x00\x00\x00\x00",
];

/// Uses as few instructions as it can, since the processor may have to run through them.
pub(super) fn fill_with_nops(bytes: &mut [u8]) {
    for piece in bytes.chunks_mut(NOPS.len()) {
        piece.copy_from_slice(NOPS[piece.len() - 1]);
    }
}
