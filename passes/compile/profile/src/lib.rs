//! Profile-guided optimisation: `profile-generate` makes a program count its own edges, and
//! `profile-use` gives the counts to a later build as the IR's weights.
//!
//! Both belong straight after `lower`. The control flow is then still that of the source, so a
//! profile serves any pipeline and any target. The optimisations never see the file: they ask
//! [`Frequencies`](callpipe_analysis::Frequencies).

mod apply;
mod file;
mod generate;
mod promote;
mod runtime;
mod sites;

pub use apply::USE;
pub use generate::GENERATE;

/// The name of the profile in a folder.
pub const FILE_NAME: &str = "callpipe.profile";

/// The property of a module that has been through either pass. Each changes the control flow, after
/// which no profile fits it.
const PROFILED: &str = "profiled";
