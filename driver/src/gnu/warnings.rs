//! gcc's `-W` options: which warnings `check` gives, and what becomes of any warning.

use std::collections::BTreeMap;

use callpipe_c::{Habit, Treatment, Warning};
use callpipe_core::{Diagnostic, Origin, Severity};

use crate::Role;

/// What the command line says of warnings.
#[derive(Default)]
pub struct Warnings {
    pub are_hidden: bool,
    pub are_errors: bool,
    pub allow_old_c: bool,
    /// The passes whose warnings alone are hidden, as by the assembler's `-W`.
    pub(super) hidden_in: Vec<Role>,
    /// The same for `--fatal-warnings`, which makes errors of them.
    pub(super) fatal_in: Vec<Role>,
    /// Each name after `-W` or `-Wno-`, in order, with whether it is turned on.
    choices: Vec<(String, bool)>,
    /// The same for `-Werror=` and `-Wno-error=`.
    error_choices: Vec<(String, bool)>,
    /// What the command line asks for in vain. `-Werror` spares these, as the code is not at fault.
    pub notices: Vec<String>,
}

/// The last choice about a warning. One by its own name outweighs those by its groups, in any order.
fn last_choice(choices: &[(String, bool)], warning: Warning) -> Option<bool> {
    let by_name = choices.iter().rfind(|(name, _)| name == warning.name());
    let by_group = || choices.iter().rfind(|(name, _)| warning.is_in(name));
    by_name.or_else(by_group).map(|&(_, is_on)| is_on)
}

impl Warnings {
    /// Takes what follows `-W`.
    pub(super) fn choose(&mut self, option: &str) {
        let (name, is_on) = match option {
            // Two spellings from before there were `-Wextra` and `-Werror=`.
            "" => ("extra", true),
            "error-implicit-function-declaration" => ("error=implicit-function-declaration", true),
            _ => (option.strip_prefix("no-")).map_or((option, true), |name| (name, false)),
        };
        if name == "error" {
            return self.are_errors = is_on;
        }
        let as_error = name.strip_prefix("error=");
        let name = as_error.unwrap_or(name);
        let (name, level) = name.split_once('=').unwrap_or((name, "1"));
        let is_on = is_on && level != "0";
        self.allow_old_c |= !is_on
            && name != "return-type"
            && Warning::covered_by(name).any(|warning| warning.habit() == Habit::OldC);
        if as_error.is_some() {
            self.error_choices.push((name.into(), is_on));
            if !is_on {
                return;
            } else if Warning::covered_by(name).next().is_none()
                && !matches!(name, "coverage-mismatch" | "missing-profile")
            {
                let notice =
                    format!("`-W{option}` has no effect: callpipe never gives that warning");
                self.notices.push(notice);
            }
        }
        self.choices.push((name.into(), is_on));
        if name == "format" && level == "2" {
            self.choices.push(("format-security".into(), is_on));
        }
    }

    /// The value of `check.warnings`.
    pub(super) fn optional(&self) -> Vec<Warning> {
        let is_chosen = |warning| last_choice(&self.choices, warning) == Some(true);
        let is_on = |&warning: &Warning| {
            // As in gcc, `-Wextra` adds unused parameters only to the other unused things.
            let is_named = self.choices.iter().any(|it| it.0 == warning.name());
            let lacks_company = warning == Warning::UnusedParameter
                && !is_named
                && !is_chosen(Warning::UnusedVariable);
            warning.habit() == Habit::Optional && is_chosen(warning) && !lacks_company
        };
        Warning::EACH.iter().copied().filter(is_on).collect()
    }

    /// The value of `preprocess.diagnostics`.
    pub(super) fn treatments(&self) -> BTreeMap<Warning, Treatment> {
        let mut treatments = BTreeMap::new();
        for &warning in Warning::EACH {
            let is_on = last_choice(&self.choices, warning);
            let is_error = last_choice(&self.error_choices, warning);
            let treatment = match (warning.habit(), is_on, is_error) {
                (Habit::Optional, None | Some(false), _) => continue,
                (Habit::OldC, ..) if !self.allow_old_c && is_error != Some(true) => continue,
                (Habit::Optional | Habit::Usual, ..) if self.are_hidden => Treatment::Ignored,
                (_, Some(false), _) => Treatment::Ignored,
                (_, _, Some(true)) => Treatment::Error,
                (_, _, Some(false)) => Treatment::Warning,
                (_, _, None) => continue,
            };
            treatments.insert(warning, treatment);
        }
        treatments
    }

    /// What `profile-use` is to do in the case that gcc's warning `name` is about.
    pub(super) fn response_to(&self, name: &str) -> &'static str {
        let last = |choices: &[(String, bool)]| Some(choices.iter().rfind(|it| it.0 == name)?.1);
        match (last(&self.choices), last(&self.error_choices)) {
            (Some(false), _) => "ignore",
            (_, Some(true)) => "fail",
            _ => "warn",
        }
    }

    /// The notices, unless warnings are hidden.
    pub fn shown_notices(&self) -> impl Iterator<Item = Diagnostic> {
        let shown = if self.are_hidden {
            &[][..]
        } else {
            &self.notices
        };
        shown
            .iter()
            .map(|notice| Diagnostic::warning(Origin::NONE, notice))
    }

    /// What is to be shown for a diagnostic, if anything.
    pub fn apply(&self, mut diagnostic: Diagnostic) -> Option<Diagnostic> {
        if diagnostic.severity == Severity::Warning {
            let comes_from = |roles: &[Role]| {
                let pass = diagnostic.pass.map_or("", |name| name.as_str());
                roles.iter().any(|role| role.is_played_by(pass))
            };
            if self.are_hidden || comes_from(&self.hidden_in) {
                return None;
            }
            if (self.are_errors || comes_from(&self.fatal_in)) && !diagnostic.stays_warning {
                diagnostic.severity = Severity::Error;
                diagnostic = diagnostic.note(Origin::NONE, "warnings are being treated as errors");
            }
        }
        Some(diagnostic)
    }
}
