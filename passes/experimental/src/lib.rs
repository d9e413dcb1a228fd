//! Sample passes to copy from. They use only public interfaces, and no built-in pipeline has them.
//!
//! | Pass | Shows |
//! |---|---|
//! | [`PropagateEquality`] | Pattern matching, use lists, dominators, remarks |
//! | [`UnsignedDivision`] | The dataflow solver |
//! | `python/local_cse.py` | A pass in another language, over JSON |
//!
//! Try one with `callpipe run full FILE --insert-after ssa=NAME --diff=NAME`.

mod propagate_equality;
mod unsigned_division;

pub use propagate_equality::PropagateEquality;
pub use unsigned_division::UnsignedDivision;
