//! Sample passes to copy from. They use only public interfaces, and no built-in pipeline has them.
//!
//! | Pass | Shows |
//! |---|---|
//! | [`PropagateEquality`] | Pattern matching, use lists, dominators, remarks |
//! | [`UnsignedDivision`] | The dataflow solver |
//! | [`MachineCse`] | A pass on machine IR, for any target; it goes after `select` |
//! | `swap-loops` | Trip counts, scalar evolution and dependences |
//! | `python/local_cse.py` | A pass in another language, over JSON |
//!
//! Try one with `callpipe run full FILE --insert-after ssa=NAME --diff=NAME`.

mod machine_cse;
mod propagate_equality;
mod swap_loops;
mod unsigned_division;

pub use machine_cse::MachineCse;
pub use propagate_equality::PropagateEquality;
pub use unsigned_division::UnsignedDivision;
