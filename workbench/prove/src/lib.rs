//! Proves that what an IR pass did to a function is right for every input, or finds an input for
//! which it is not. This is *translation validation* (Pnueli and others, 1998; Necula, 2000), with
//! the refinement of poison and undefined behaviour that Alive2 checks (Lopes and others, 2021).
//!
//! | Module | Job |
//! |---|---|
//! | `watch`, `report` | Find the changes in a run of a pipeline, and sum up the verdicts |
//! | `rules` | Makes a pair of functions of each rewrite rule |
//! | `prepare`, `splice`, `aggregates` | Spell out calls, so that a change can be judged by itself |
//! | `check`, `proof` | Try induction, then unrolling, then tests |
//! | `term`, `value` | Formulas, and the meaning of each operation as one |
//! | `encoder`, `call`, `state`, `shape`, `segment` | Run one version on formulas |
//! | `align`, `product` | Keep the two versions in step |
//! | `invariant`, `bounds` | Find what holds at the head of each loop |
//! | `obligation`, `decide`, `slice`, `solver` | Show what is left to show |
//! | `counterexample` | Replays a solver's answer in [the interpreter](callpipe_interpret::isolated) |

mod aggregates;
mod align;
mod bounds;
mod call;
mod check;
mod counterexample;
mod decide;
mod encoder;
mod invariant;
mod obligation;
mod prepare;
mod product;
mod proof;
mod report;
mod rules;
mod segment;
mod shape;
mod slice;
mod solver;
mod splice;
mod state;
mod term;
#[cfg(test)]
mod tests;
mod value;
mod watch;

pub use check::{Prover, Verdict};
pub use report::{Change, Finding, Report};
pub use rules::check_rules;
pub use solver::Solver;
pub use watch::{CASE_FILE, Options, Watch};
