//! Link-time optimisation.
//!
//! | Module | Does |
//! |---|---|
//! | `embed` | The pass `embed-ir`: puts a copy of a file's IR into its object, beside the code |
//! | `recompile` | At the link, compiles the IR of the objects that are needed as one module |
//! | `internalize` | The pass `internalize`: makes private what only that module uses |
//!
//! The objects are *fat*: each also has ordinary code. So `ar`, `nm` and other linkers need no
//! plug-in, and the usual resolution of symbols tells which members of an archive take part.

mod embed;
mod internalize;
mod recompile;

pub use embed::EMBED_IR;
pub use internalize::{INTERNALIZE, internalize_all_but};
