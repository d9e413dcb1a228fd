//! Register allocation. The two passes can stand in for each other.

mod backtracking;
mod fast;
mod homes;
