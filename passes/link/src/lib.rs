//! The linker of callpipe.
