//! The explorer: one HTML file that shows every stage of a run, linked through source places.
//!
//! An [`Explorer`] watches a plan. Any artifact gets a pane from its text form and the marks in it;
//! the views of linking, loading and running read the JSON forms of the kinds that have them.
//!
//! | Module | Job |
//! |---|---|
//! | `watch` | Keeps the text of each stage, and what each pass changed |
//! | `text`, `changes` | Cuts a text into functions, and compares two |
//! | `places` | Turns origins into the rows and columns that the page counts in |
//! | `code` | Ties lines to addresses, bits and execution counts |
//! | `listing`, `recording`, `index` | Makes the data that `page/types.d.ts` describes |
//! | `lines` | Writes lines with their places and code in a form that compresses well |
//! | `payload`, `page` | Compresses it all in pieces, and puts it into the front end in `page/` |

mod changes;
mod code;
mod index;
mod lines;
mod listing;
mod page;
mod payload;
mod places;
mod recording;
mod text;
mod watch;

use callpipe_core::plan::Stage;
use callpipe_core::{Plan, Registration, Target};

pub use watch::Explorer;

/// The stages that can count instructions and keep steps, by their options `profile` and `record`.
pub fn recorders<'a>(plan: &'a Plan, target: &Target) -> Vec<&'a Stage> {
    let can_record = |pass: &Registration| {
        let options = pass.options();
        let has = |name| options.iter().any(|option| option.name == name);
        pass.serves(target.family) && has("profile") && has("record")
    };
    let stages = plan.stages().iter();
    let runs = stages.filter(|stage| stage.makes() == "outcome");
    runs.filter(|stage| Registration::named(&stage.name).any(can_record))
        .collect()
}
