//! Register allocation. The two passes can stand in for each other.

mod fast;
mod homes;
mod moves;
mod priority;
