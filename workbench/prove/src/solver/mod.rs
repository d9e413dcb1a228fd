//! Asks whether some truth values can all hold.

mod blast;
mod smtlib;

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Mutex;

use callpipe_core::files::write_atomically;
use rustc_hash::FxHashMap;

use crate::term::{Term, Terms};

/// The value of each term of a query.
pub type Model = FxHashMap<Term, u128>;

/// A question in SMT-LIB's logic `QF_BV`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Query {
    /// Sorted, each with whether it is computed from its operands. The others are unknowns.
    pub terms: Vec<(Term, bool)>,
    pub assertions: Vec<Term>,
}

#[derive(Debug)]
pub enum Answer {
    Satisfiable(Model),
    Unsatisfiable,
    Unknown,
}

/// What answers the queries.
#[derive(Default)]
pub struct Solver {
    /// A program that reads SMT-LIB from the file that is added to these words. With none, the
    /// embedded solver answers.
    pub command: Vec<OsString>,
    /// Where to write each query, with the answer that it got.
    pub folder: Option<PathBuf>,
    /// The first thing that went wrong with either.
    failure: Mutex<Option<String>>,
}

impl Solver {
    /// A solver with that `command` and `folder`.
    pub fn new(command: Vec<OsString>, folder: Option<PathBuf>) -> Self {
        Self {
            command,
            folder,
            failure: Mutex::default(),
        }
    }

    /// Why the command or the folder cannot be used, once that has shown.
    pub fn failure(&self) -> Option<String> {
        self.failure.lock().unwrap().clone()
    }

    fn fail(&self, why: String) {
        self.failure.lock().unwrap().get_or_insert(why);
    }

    /// The answer, and how much of the `limit` on work it took.
    pub(crate) fn solve(&self, terms: &Terms, query: &Query, limit: u64) -> (Answer, u64) {
        let (answer, work) = match &self.command[..] {
            [] => blast::solve(terms, query, limit),
            _ if self.failure().is_some() => (Answer::Unknown, limit),
            command => smtlib::solve(command, terms, query, limit).unwrap_or_else(|why| {
                self.fail(format!("the solver `{}` {why}", command[0].display()));
                (Answer::Unknown, limit)
            }),
        };
        if let Some(folder) = &self.folder {
            let script = smtlib::script(terms, query, &answer);
            let path = folder.join(format!(
                "{}.smt2",
                &blake3::hash(script.as_bytes()).to_hex()[..20]
            ));
            if let Err(why) = write_atomically(&path, script.as_bytes(), false) {
                self.fail(format!("cannot write `{}`: {why}", path.display()));
            }
        }
        (answer, work)
    }
}
