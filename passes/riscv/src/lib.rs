//! The RISC-V target of callpipe.
