//! The two-pass assembler of callpipe.
