//! The kit that optimisations are written with. It knows the IR, and neither C nor any target.
//!
//! | Question | Ask |
//! |---|---|
//! | Who uses this value? | [`Function::users`](callpipe_ir::Function::users) |
//! | What has changed since I last looked? | [`Worklist`] |
//! | What must run after this block? | [`PostDominators`] |
//! | Who calls whom? | [`CallGraph`] |
//! | Is this a call of the C library? | [`LibraryFunction`] |
//! | Which values are still needed here? | [`Liveness`] |
//! | How often does this block run? | [`Frequencies`] |
//! | Can these two accesses overlap? | [`Aliases`] |
//! | What last wrote this memory? | [`MemorySsa`] |
//! | Which bits are zero, and which matter? | [`KnownBitsMap`], [`DemandedBits`] |
//! | How large can this integer be? | [`Ranges`] |
//! | How does it change from one iteration to the next? | [`InductionVariable`], [`ScalarEvolution`] |
//! | How often does this loop run? | [`TripCount`] |
//! | Which iterations must stay in order? | [`Dependence`] |
//! | What would constant arguments fold away? | [`Savings`] |
//! | What does this instruction cost? | [`Costs`] |
//!
//! All of them take a function in SSA form with no unreachable blocks. Each describes the function
//! as it was when asked, so ask again after an edit that could change the answer. The limits that
//! keep them near linear are in [`budget`], and [`annotate`] prints any of them beside the IR.
//!
//! [`transform`] has the edits that many passes share, and [`ssa_pass!`] declares a pass.

mod addresses;
mod alias;
mod bits;
pub mod budget;
mod call_graph;
mod costs;
mod dependence;
mod evaluate;
mod frequencies;
mod induction;
mod library;
mod liveness;
mod memory_ssa;
mod pass;
mod polynomial;
mod post_dominators;
mod print;
mod range;
mod ranges;
mod savings;
mod scalar_evolution;
pub mod transform;
mod trip_count;
mod vector_unit;
mod worklist;

pub use addresses::address_users;
pub use alias::{Aliases, Location, Object};
pub use bits::{DemandedBits, KnownBitsMap};
pub use call_graph::CallGraph;
pub use callpipe_ir::analysis::*;
pub use costs::Costs;
pub use dependence::{Dependence, Order};
pub use evaluate::evaluate_in_block;
pub use frequencies::{Frequencies, WeightedGraph};
pub use induction::{ExitTest, InductionVariable};
pub use library::{LibraryFunction, LibraryKind};
pub use liveness::Liveness;
pub use memory_ssa::{MemorySsa, MemoryState};
pub use pass::PassContext;
pub use polynomial::{Factor, Polynomial, Term};
pub use post_dominators::PostDominators;
pub use print::{Analysis, annotate};
pub use range::Range;
pub use ranges::{Comparison, Operand, Ranges};
pub use savings::Savings;
pub use scalar_evolution::ScalarEvolution;
pub use trip_count::{SimulatedTripCount, TripCount};
pub use vector_unit::{VectorOperation, VectorUnit};
pub use worklist::Worklist;

#[doc(hidden)]
pub mod for_macros {
    pub use {callpipe_core as engine, callpipe_ir as ir, schemars, serde};
}
