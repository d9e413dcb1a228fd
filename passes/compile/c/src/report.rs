//! How the front end reports several errors in one run.
//!
//! A function that meets an error returns it. A caller that can carry on (at the next line,
//! statement or declaration) hands it to the [`Reporter`] and does so, unless the reporter has
//! had enough.

use callpipe_core::{Context, Diagnostic, Origin, Severity};

use crate::warning::{Treatment, Warning};

/// How deep parentheses, blocks, declarators and macro calls may nest. C17 5.2.4.1 asks for 127.
pub(crate) const MAX_NESTING: usize = 2048;

/// Errors after this many are mostly echoes of the first ones.
const MAX_ERRORS: usize = 20;

/// An error on its way to the nearest point of recovery. It is boxed to keep results small, and
/// empty if it has been reported already.
pub(crate) struct Failure(Option<Box<Diagnostic>>);

impl Failure {
    pub const REPORTED: Self = Self(None);
}

impl From<Diagnostic> for Failure {
    #[cold]
    fn from(diagnostic: Diagnostic) -> Self {
        Self(Some(Box::new(diagnostic)))
    }
}

pub(crate) type Fallible<T> = Result<T, Failure>;

#[cold]
pub(crate) fn fail<T>(origin: Origin, message: impl Into<String>) -> Fallible<T> {
    Err(Diagnostic::error(origin, message.into()).into())
}

pub(crate) struct Reporter<'a> {
    pub context: &'a Context<'a>,
    errors: usize,
    stopped: bool,
}

impl<'a> Reporter<'a> {
    pub fn new(context: &'a Context<'a>) -> Self {
        Self {
            context,
            errors: 0,
            stopped: false,
        }
    }

    pub fn error(&mut self, error: Diagnostic) {
        self.errors += 1;
        if self.errors <= MAX_ERRORS {
            self.context.report(error);
        }
    }

    /// Reports a warning, unless it is about a system header, which the user cannot change.
    pub fn warn(&mut self, warning: Diagnostic) {
        if !self.context.sources().is_system(warning.origin) {
            self.context.report(warning);
        }
    }

    /// Reports a warning of a kind that has a name, as the user has chosen to treat that kind.
    pub fn warn_of(&mut self, kind: Warning, treatment: Option<Treatment>, warning: Diagnostic) {
        if !self.context.sources().is_system(warning.origin) {
            self.treat(kind, treatment, warning);
        }
    }

    /// The same, even in a system header.
    pub fn treat(&mut self, kind: Warning, treatment: Option<Treatment>, warning: Diagnostic) {
        let treated = match treatment {
            Some(treatment) => treatment.apply(kind, warning),
            None => Some(warning),
        };
        match treated {
            Some(error) if error.severity == Severity::Error => self.error(error),
            Some(warning) => self.context.report(warning),
            None => {}
        }
    }

    pub fn error_count(&self) -> usize {
        self.errors
    }

    /// Makes the next failure final.
    pub fn stop(&mut self) {
        self.stopped = true;
    }

    /// Records `failure`, and succeeds if it is worth carrying on.
    pub fn recover(&mut self, failure: Failure) -> Fallible<()> {
        if let Some(error) = failure.0 {
            self.error(*error);
        }
        if self.stopped || self.errors >= MAX_ERRORS {
            Err(Failure::REPORTED)
        } else {
            Ok(())
        }
    }

    /// Ends the pass: it has failed if there was any error.
    pub fn finish(&mut self, outcome: Fallible<()>) -> callpipe_core::Result<()> {
        if let Err(Failure(Some(error))) = outcome {
            self.error(*error);
        }
        if self.errors == 0 {
            Ok(())
        } else {
            Err(callpipe_core::Error::reported())
        }
    }
}

/// "1 argument", "2 arguments".
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
