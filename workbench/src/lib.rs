//! Tools for judging pipelines. They know no pass but those whose options set limits.
//!
//! A [`Suite`] is a list of programs with their expected behaviour, and a [`Subject`] is a
//! pipeline under test. One program through one pipeline is a [`Trial`], which gives a [`Row`].
//! A [`Batch`] runs many trials on every core; [`comparison`] reports on their rows, and [`tune`]
//! searches with them. [`changes`] and [`snapshot`] watch the artifacts of a single run.

mod batch;
mod behaviour;
pub mod changes;
pub mod comparison;
mod compile_time;
mod default_suite;
mod functions;
mod goal;
mod peer;
mod row;
mod run_time;
mod shard;
pub mod snapshot;
mod strays;
mod subject;
mod suite;
mod times;
mod training;
mod trial;
pub mod tune;

use std::fmt::Display;
use std::path::Path;

use callpipe_core::Error;

pub use batch::Batch;
pub use behaviour::Digest;
pub use callpipe_diff as diff;
pub use functions::FunctionRow;
pub use goal::Goal;
pub use peer::{Peer, PeerOptions};
pub use row::{Row, describe_unchecked};
pub use shard::Shard;
pub use subject::{Limits, Subject};
pub use suite::{Program, Suite};
pub use trial::Trial;

fn cannot(verb: &str, path: &Path, why: impl Display) -> Error {
    Error::new(format!("cannot {verb} `{}`: {why}", path.display()))
}
