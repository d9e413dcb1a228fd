//! The three-address code of callpipe: types, builder, text form, verifier and analyses.
