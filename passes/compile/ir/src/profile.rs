//! What a training run has measured of a function, besides the weights of its edges.

use serde::{Deserialize, Serialize};

/// Turns a function's block frequencies, which are for one call, into counts for a whole run.
/// Like the weights it is only advice: no pass may assume that a block never runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Profile {
    /// How often the function was called.
    pub calls: u64,
    /// Code that ran at least this often is *hot*: the program spent nearly all its time in such code.
    pub hot: u64,
}
