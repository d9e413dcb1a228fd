//! Diagnostics as text, with source excerpts.

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use crate::{Diagnostic, Origin, Severity, Sources};

/// More nested macros than this bury the message.
const MAX_TRAIL: usize = 6;

impl Diagnostic {
    /// The text to show: the message, `FILE:LINE:COLUMN`, the line, and the macros on the way.
    pub fn render(&self, sources: &Sources, colour: bool) -> String {
        let level = match self.severity {
            Severity::Remark => Level::INFO.with_name("remark"),
            Severity::Warning => Level::WARNING,
            Severity::Fault | Severity::Error => Level::ERROR,
        };
        let title = Group::with_title(level.primary_title(self.message.as_str()));
        let mut groups = vec![with_excerpt(title, self.origin, sources)];
        groups.extend(macro_trail(self.origin, sources));
        for note in &self.notes {
            let title = Group::with_title(Level::NOTE.primary_title(note.message.as_str()));
            groups.push(with_excerpt(title, note.origin, sources));
        }
        groups.extend(
            self.help
                .as_deref()
                .map(|help| Group::with_title(Level::HELP.primary_title(help))),
        );
        if colour {
            Renderer::styled()
        } else {
            Renderer::plain()
        }
        .render(&groups)
    }
}

/// One note for each macro between the user's line and the token, outermost first.
fn macro_trail<'a>(mut origin: Origin, sources: &Sources) -> Vec<Group<'a>> {
    let mut trail = Vec::new();
    while let Some(expansion) = sources.expansion(origin) {
        origin = expansion.call_site;
        if trail.len() == MAX_TRAIL || expansion.spelling.is_none() {
            continue;
        }
        let name_origin = sources
            .expansion(origin)
            .map_or(origin, |outer| outer.spelling);
        let name = sources
            .locate(name_origin)
            .map_or_else(String::new, |(file, offset)| {
                let rest = &file.bytes()[offset..];
                String::from_utf8_lossy(&rest[..word_length(rest)]).into_owned()
            });
        let title = Level::NOTE.primary_title(format!("expanded from the macro `{name}`"));
        trail.push(with_excerpt(
            Group::with_title(title),
            expansion.spelling,
            sources,
        ));
    }
    trail.reverse();
    trail
}

fn with_excerpt<'a>(group: Group<'a>, origin: Origin, sources: &Sources) -> Group<'a> {
    let Some((file, offset)) = sources.locate(origin) else {
        return group;
    };
    let place = file.place(offset);
    let line = file.line_text(offset);
    let (before, rest) = line.split_at((place.column as usize - 1).min(line.len()));
    let mut text = String::from_utf8_lossy(before).into_owned();
    let start = text.len();
    text.push_str(&String::from_utf8_lossy(rest));
    let span = start..start + word_length(rest);
    let snippet = Snippet::source(text)
        .line_start(place.line as usize)
        .path(place.file.to_string());
    group.element(snippet.annotation(AnnotationKind::Primary.span(span)))
}

/// Origins have no length, so an excerpt underlines the word that starts there.
fn word_length(text: &[u8]) -> usize {
    text.iter()
        .take_while(|&&byte| byte.is_ascii_alphanumeric() || byte == b'_')
        .count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shows_the_place_and_the_macro() {
        let sources = Sources::default();
        let file = sources
            .add(
                "a.c",
                &b"#define BAD oops\r\n/* \xD6\xD0 */ BAD;"[..],
                false,
            )
            .unwrap();
        let origin = sources
            .expansion_writer()
            .expand(file.origin(12), file.origin(27));
        let text = Diagnostic::error(origin, "no `oops`").render(&sources, false);
        for expected in [
            "error: no `oops`",
            "a.c:2:10",
            "the macro `BAD`",
            "a.c:1:13",
            "^^^^",
        ] {
            assert!(
                text.contains(expected),
                "{expected} is missing from\n{text}"
            );
        }
    }

    #[test]
    fn points_at_the_end_of_an_empty_file() {
        let sources = Sources::default();
        let file = sources.add("a.c", Vec::new(), false).unwrap();
        let text = Diagnostic::error(file.origin(0), "empty").render(&sources, false);
        assert!(text.contains("a.c:1:1"), "{text}");
    }
}
