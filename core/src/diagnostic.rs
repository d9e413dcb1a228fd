//! What callpipe tells people about their input.

use crate::{Name, Origin};

/// How serious a [`Diagnostic`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// A pass explains a decision.
    Remark,
    /// The input is suspect, but the run goes on.
    Warning,
    /// The guest program went wrong. The pass still makes its artifact, which records how.
    Fault,
    /// The input is wrong, and the pass that says so fails.
    Error,
}

/// A second place or fact that explains a [`Diagnostic`].
#[derive(Clone, Debug)]
pub struct Note {
    /// The place, or [`Origin::NONE`].
    pub origin: Origin,
    /// What to know about it.
    pub message: String,
}

/// A message with its place.
#[derive(Clone, Debug)]
pub struct Diagnostic {
    /// How serious it is.
    pub severity: Severity,
    /// The place, or [`Origin::NONE`].
    pub origin: Origin,
    /// What is wrong, in lower case and without a full stop.
    pub message: String,
    /// Further places and facts.
    pub notes: Vec<Note>,
    /// What to do about it.
    pub help: Option<String>,
    /// Whether it stays a warning even if the user has asked for all warnings to be errors.
    pub stays_warning: bool,
    /// The pass that has reported it. The scheduler fills this in.
    pub pass: Option<Name>,
}

impl Diagnostic {
    /// A diagnostic of any severity.
    pub fn new(severity: Severity, origin: Origin, message: impl Into<String>) -> Self {
        Self {
            severity,
            origin,
            message: message.into(),
            notes: Vec::new(),
            help: None,
            stays_warning: false,
            pass: None,
        }
    }

    /// An error in the input.
    pub fn error(origin: Origin, message: impl Into<String>) -> Self {
        Self::new(Severity::Error, origin, message)
    }

    /// A warning about the input.
    pub fn warning(origin: Origin, message: impl Into<String>) -> Self {
        Self::new(Severity::Warning, origin, message)
    }

    /// A crash of the guest program.
    pub fn fault(origin: Origin, message: impl Into<String>) -> Self {
        Self::new(Severity::Fault, origin, message)
    }

    /// Adds a second place, or with [`Origin::NONE`] a plain fact.
    #[must_use]
    pub fn note(mut self, origin: Origin, message: impl Into<String>) -> Self {
        self.notes.push(Note {
            origin,
            message: message.into(),
        });
        self
    }

    /// Says what to do.
    #[must_use]
    pub fn help(mut self, message: impl Into<String>) -> Self {
        self.help = Some(message.into());
        self
    }

    /// Asks "did you mean" if one of `candidates` is close to `wrong`.
    #[must_use]
    pub fn suggest<'a>(self, wrong: &str, candidates: impl IntoIterator<Item = &'a str>) -> Self {
        match nearest(wrong, candidates) {
            Some(right) => self.help(format!("did you mean `{right}`?")),
            None => self,
        }
    }
}

/// The candidate that `wrong` is most likely a misspelling of.
pub fn nearest<'a>(wrong: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let allowed = wrong.len().div_ceil(3).min(wrong.len().saturating_sub(1));
    candidates
        .into_iter()
        .filter(|candidate| candidate.len().abs_diff(wrong.len()) <= allowed)
        .map(|candidate| (strsim::osa_distance(wrong, candidate), candidate))
        .filter(|&(distance, _)| distance <= allowed)
        .min()
        .map(|(_, candidate)| candidate)
}

/// Why work stopped. It is one pointer wide, so that `Result` costs little in inner loops.
#[derive(Debug)]
pub struct Error(Option<Box<Diagnostic>>);

impl Error {
    /// An error that has no place.
    pub fn new(message: impl Into<String>) -> Self {
        Self::at(Origin::NONE, message)
    }

    /// An error at `origin`.
    pub fn at(origin: Origin, message: impl Into<String>) -> Self {
        Diagnostic::error(origin, message).into()
    }

    /// Stops work whose errors have all gone through [`Context::report`](crate::Context::report).
    pub fn reported() -> Self {
        Self(None)
    }

    /// The diagnostic that is still to be shown, if there is one.
    pub fn into_diagnostic(self) -> Option<Diagnostic> {
        self.0.map(|diagnostic| *diagnostic)
    }
}

impl From<Diagnostic> for Error {
    fn from(diagnostic: Diagnostic) -> Self {
        Self(Some(Box::new(diagnostic)))
    }
}

/// The result of anything that can meet bad input.
pub type Result<T, E = Error> = std::result::Result<T, E>;
