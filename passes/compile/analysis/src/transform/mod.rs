//! The edits that many passes share. Each takes a function in SSA form and leaves it so.
//!
//! To split an edge or a block, see [`Function::split_edge`](callpipe_ir::Function::split_edge) and
//! [`Function::split_after`](callpipe_ir::Function::split_after).

mod blocks;
mod clone;
mod expand;
mod inline;
mod loops;
mod scalarise;

pub use blocks::merge_blocks;
pub use clone::{BlockMap, Cloner, can_clone, read_through_variable};
pub use expand::expand;
pub use inline::{Inliner, obstacle_of_processor, obstacle_to_copying};
pub use loops::{add_induction_variable, add_preheader, add_preheaders, close_loop, version_loop};
pub use scalarise::{lane_by_itself, scalarise, scalarise_fixed, scalarise_instruction};
