//! The loader and RISC-V machine of callpipe.
