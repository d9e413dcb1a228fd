//! The optimisations of callpipe, one to a file. They know the IR, and neither C nor any target.
//!
//! They use only what `callpipe-ir`, `callpipe-analysis` and `callpipe-rules` export, as a pass of
//! your own would.
//! Each file opens with what its pass does and an example. A pass needs only the properties that
//! it declares, so any order that a plan accepts gives right code.

mod accesses;
mod carry_loads;
mod combine_bytes;
mod dce;
mod delete_loops;
mod divide_by_constants;
mod dse;
mod fold;
mod fold_addresses;
mod forward_copies;
mod gvn;
mod if_convert;
mod infer_footprints;
mod infer_purity;
mod inline;
mod library_calls;
mod licm;
mod loop_idioms;
mod merge;
mod merge_branches;
mod narrow;
mod partial_unroll;
mod print_analysis;
mod promote_memory;
mod propagate;
mod reassociate;
mod rebase;
mod remove_unused;
mod reuse_loads;
mod rotate_loops;
mod sccp;
mod simplify_cfg;
mod sink;
mod specialise;
mod split_slots;
mod ssa;
mod strength_reduce;
mod switch;
mod tail_recursion;
mod thread_jumps;
mod thread_states;
mod unroll;
mod unswitch;
