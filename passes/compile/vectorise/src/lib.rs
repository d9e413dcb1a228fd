//! The passes that make vector code: `vectorise` for loops, and `slp` for straight-line code.
//!
//! Both first describe the work of one lane as a [graph](graph::Graph). That is where `select`s
//! become minima and saturating sums, and where each value gets the narrowest lanes that hold it.
//! They then [write it out](widen) as vector IR, and keep that if its [price] beats the scalar code's.
//! They use only what `callpipe-ir` and `callpipe-analysis` export.

mod addresses;
mod expansions;
mod graph;
mod idioms;
mod interleave;
mod loops;
mod price;
mod slp;
mod widen;
