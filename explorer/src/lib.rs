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
//! | `listing`, `index` | Makes the data that `page/types.d.ts` describes |
//! | `payload`, `page` | Compresses it in pieces, and puts it into the front end in `page/` |

mod changes;
mod code;
mod index;
mod listing;
mod page;
mod payload;
mod places;
mod text;
mod watch;

use callpipe_core::{Plan, Registration, Target};

pub use watch::Explorer;

/// The settings, as `PASS.OPTION=VALUE`, that make the run count instructions and keep its first
/// `steps`. There are none if no pass of the plan can.
pub fn settings(plan: &Plan, target: &Target, steps: u32) -> Vec<String> {
    let can_record = |pass: &Registration| {
        let has = |name| pass.options().iter().any(|option| option.name == name);
        pass.serves(target.family) && has("profile") && has("record")
    };
    let names = plan.stages().iter().map(|stage| &stage.name);
    names
        .filter(|name| Registration::named(name).any(can_record))
        .flat_map(|name| {
            [
                format!("{name}.profile=true"),
                format!("{name}.record={steps}"),
            ]
        })
        .collect()
}
