//! gcc's `-W` options: which warnings `check` gives, and what becomes of any warning.

use callpipe_core::{Diagnostic, Origin, Severity, Sources};

use super::arguments::is_among;
use crate::console;

/// The optional warnings of `check`, each with gcc's groups that hold it.
const OPTIONAL: [(&str, &str); 5] = [
    ("format", "all"),
    ("parentheses", "all"),
    ("return-type", "all"),
    ("unused-variable", "all unused"),
    ("uninitialized", "all extra"),
];

/// The errors that `check.permissive` turns into warnings.
const OLD_C: &str = "implicit implicit-int implicit-function-declaration int-conversion incompatible-pointer-types return-mismatch";

#[derive(Default)]
pub struct Warnings {
    pub are_hidden: bool,
    pub are_errors: bool,
    pub allow_old_c: bool,
    /// Each name after `-W` or `-Wno-`, in order, with whether it is turned on.
    choices: Vec<(String, bool)>,
    /// What the command line asks for in vain. `-Werror` spares these, as the code is not at fault.
    pub notices: Vec<String>,
}

impl Warnings {
    /// Takes what follows `-W`.
    pub fn choose(&mut self, option: &str) {
        let (name, is_on) = option
            .strip_prefix("no-")
            .map_or((option, true), |name| (name, false));
        let as_error = name.strip_prefix("error=");
        self.allow_old_c |= !is_on && is_among(as_error.unwrap_or(name), OLD_C);
        match as_error {
            None if name == "error" => self.are_errors = is_on,
            None => {
                let (name, level) = name.split_once('=').unwrap_or((name, "1"));
                self.choices.push((name.into(), is_on && level != "0"));
            }
            Some(name)
                if is_on
                    && OPTIONAL
                        .iter()
                        .any(|&(known, groups)| name == known || is_among(name, groups)) =>
            {
                self.choices.push((name.into(), true));
                self.notices.push(format!(
                    "`-W{option}` gives only a warning; `-Werror` makes errors of all"
                ));
            }
            Some(_) => {}
        }
    }

    /// The value of `check.warnings`. A warning's own name outweighs its groups, in any order.
    pub fn optional(&self) -> Vec<&'static str> {
        let last_choice = |names: &str| {
            self.choices
                .iter()
                .rfind(|(name, _)| is_among(name, names))
                .map(|&(_, is_on)| is_on)
        };
        let is_on = |&(name, groups): &(&str, &str)| {
            last_choice(name).or_else(|| last_choice(groups)) == Some(true)
        };
        OPTIONAL
            .into_iter()
            .filter(is_on)
            .map(|(name, _)| name)
            .collect()
    }

    pub fn show_notices(&self, sources: &Sources) {
        for notice in self.notices.iter().filter(|_| !self.are_hidden) {
            console::report(&Diagnostic::warning(Origin::NONE, notice), sources);
        }
    }

    /// What is to be shown for a diagnostic, if anything.
    pub fn apply(&self, mut diagnostic: Diagnostic) -> Option<Diagnostic> {
        if diagnostic.severity == Severity::Warning {
            if self.are_hidden {
                return None;
            }
            if self.are_errors {
                diagnostic.severity = Severity::Error;
                diagnostic = diagnostic.note(Origin::NONE, "warnings are being treated as errors");
            }
        }
        Some(diagnostic)
    }
}
