//! The spaces that come with code from a web page or a word processor.
//!
//! Both C and assembly take any byte above ASCII to be part of a name. So a pasted space makes one
//! name of two words, and nothing on the screen shows why.

use callpipe_core::{Diagnostic, Origin};

fn description(character: char) -> Option<&'static str> {
    match character {
        '\u{A0}' | '\u{2007}' | '\u{202F}' => Some("a no-break space"),
        '\u{200B}' | '\u{2060}' | '\u{FEFF}' => Some("an invisible space"),
        _ if character.is_whitespace() && !character.is_ascii() => Some("a typographic space"),
        _ => None,
    }
}

/// The error for the first such space in `code`, if it has one. `place` gives a byte's origin.
pub fn pasted_space(code: &[u8], place: impl FnOnce(usize) -> Origin) -> Option<Diagnostic> {
    if code.is_ascii() {
        return None;
    }
    let (offset, character, description) = (code.utf8_chunks().next()?.valid().char_indices())
        .find_map(|(offset, character)| Some((offset, character, description(character)?)))?;
    let number = u32::from(character);
    let message = format!("stray U+{number:04X} in the program: this is {description}");
    let help = "it comes with pasted text; replace it with an ordinary space";
    Some(Diagnostic::error(place(offset), message).help(help))
}
