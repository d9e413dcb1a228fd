//! The passes that reorder loop nests: `skew`, `fuse`, `pack`, `interchange`, `distribute`,
//! `tile` and `unroll-and-jam`. They use only what `callpipe-ir` and `callpipe-analysis` export.
//!
//! All of them work on one model. [`driver`] finds the nests of a function and takes each through
//! these steps:
//!
//! | Step | Module |
//! |---|---|
//! | Make a [`tree`] of counted loops, whose bounds and addresses are each a [`sum`] | [`lift`], [`read`], [`invariants`] |
//! | Split each address into rows and columns | [`subscripts`] |
//! | Choose an edit, and make it | The pass, with [`locality`], [`reshape`] and [`expand`] |
//! | See that each element is still accessed in the same order | [`order`], [`solver`] |
//! | Work out what must be checked at run time | [`checks`] |
//! | Turn the tree into IR, beside the original nest | [`write`](mod@write) |
//!
//! No operation is regrouped, so floating-point results stay the same to the bit.

#![allow(rustdoc::private_intra_doc_links)]

mod checks;
mod distribute;
mod driver;
mod expand;
mod fuse;
mod interchange;
mod invariants;
mod lift;
mod locality;
mod order;
mod pack;
mod read;
mod reshape;
mod skew;
mod solver;
mod subscripts;
mod sum;
mod tile;
mod tree;
mod unroll_and_jam;
mod write;
