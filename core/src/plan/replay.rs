//! Warnings as the cache keeps them, so that a file that is not compiled again still gets its own.
//!
//! A warning may point into a built-in header or a pasted token, which a later run never opens. So
//! each place is kept with the text of its line, and comes back as a file of that one line.

use serde::{Deserialize, Serialize};

use crate::{Diagnostic, Name, Origin, Sources};

#[derive(Serialize, Deserialize)]
pub(super) struct KeptWarning {
    trail: Trail,
    message: String,
    notes: Vec<(Trail, String)>,
    help: Option<String>,
    stays_warning: bool,
    pass: Option<Name>,
}

/// The user's line, and then where each macro on the way spells the token.
#[derive(Serialize, Deserialize)]
struct Trail(Vec<Option<Excerpt>>);

#[derive(Serialize, Deserialize)]
struct Excerpt {
    file: String,
    line: u32,
    column: u32,
    is_system: bool,
    text: Vec<u8>,
}

impl KeptWarning {
    pub fn new(warning: &Diagnostic, sources: &Sources) -> Self {
        let notes = warning.notes.iter();
        KeptWarning {
            trail: Trail::new(warning.origin, sources),
            message: warning.message.clone(),
            notes: Vec::from_iter(
                notes.map(|it| (Trail::new(it.origin, sources), it.message.clone())),
            ),
            help: warning.help.clone(),
            stays_warning: warning.stays_warning,
            pass: warning.pass,
        }
    }

    pub fn restore(&self, sources: &Sources) -> Diagnostic {
        let warning = Diagnostic {
            help: self.help.clone(),
            stays_warning: self.stays_warning,
            pass: self.pass,
            ..Diagnostic::warning(self.trail.restore(sources), &self.message)
        };
        (self.notes.iter()).fold(warning, |it, (trail, message)| {
            it.note(trail.restore(sources), message)
        })
    }
}

impl Trail {
    fn new(mut origin: Origin, sources: &Sources) -> Self {
        let mut origins = Vec::new();
        while let Some(expansion) = sources.expansion(origin) {
            origins.push(expansion.spelling);
            origin = expansion.call_site;
        }
        origins.push(origin);
        let excerpt = |origin| {
            let (file, offset) = sources.locate(origin)?;
            let place = file.place(offset);
            Some(Excerpt {
                file: place.file.to_string(),
                line: place.line,
                column: place.column,
                is_system: place.is_system,
                text: file.line_text(offset).into(),
            })
        };
        Trail(origins.into_iter().rev().map(excerpt).collect())
    }

    fn restore(&self, sources: &Sources) -> Origin {
        let origin = |excerpt: &Excerpt| {
            let file = sources
                .add(&excerpt.file, excerpt.text.clone(), excerpt.is_system)
                .ok()?;
            file.set_line(0, &excerpt.file, excerpt.line, excerpt.is_system);
            Some(file.origin((excerpt.column as usize - 1).min(file.bytes().len())))
        };
        let origins = self
            .0
            .iter()
            .map(|it| it.as_ref().and_then(origin).unwrap_or(Origin::NONE));
        let mut writer = sources.expansion_writer();
        let restored = origins.reduce(|call_site, spelling| writer.expand(spelling, call_site));
        restored.unwrap_or(Origin::NONE)
    }
}
