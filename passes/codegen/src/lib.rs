//! What all callpipe targets share: machine IR, register allocation and frames.
