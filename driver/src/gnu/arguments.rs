//! Reading a command line word by word, with `@FILE` replaced by the words in that file.

use std::path::Path;

use callpipe_core::{Error, Result, Sources};

/// Response files may name others, and so one another.
const MAX_RESPONSE_FILES: usize = 2000;

/// The words that are still to be read, the next one last.
pub struct Arguments(Vec<String>);

impl Arguments {
    /// Reads the response files among `words`.
    pub fn new(words: &[String], sources: &Sources) -> Result<Self> {
        let (mut unread, mut expanded, mut files) = (words.to_vec(), Vec::new(), 0);
        while let Some(word) = unread.pop() {
            let Some(path) = word.strip_prefix('@') else {
                expanded.push(word);
                continue;
            };
            files += 1;
            if files > MAX_RESPONSE_FILES {
                return Err(Error::new(format!(
                    "there are more than {MAX_RESPONSE_FILES} response files; does `{path}` name itself?"
                )));
            }
            let unreadable = |why: &dyn std::fmt::Display| {
                Error::new(format!("cannot read the response file `{path}`: {why}"))
            };
            let file = sources
                .read(Path::new(path), false)
                .map_err(|why| unreadable(&why))?;
            unread.extend(split(
                str::from_utf8(file.bytes()).map_err(|why| unreadable(&why))?,
            ));
        }
        Ok(Self(expanded))
    }

    /// The value of the option `name`, if `word` is that option. The value may be the next word.
    /// Otherwise it is joined to the name, by `=` if the name is given with one.
    pub fn value(&mut self, word: &str, name: &str) -> Result<Option<String>> {
        if word != name.trim_end_matches('=') {
            return Ok(word.strip_prefix(name).map(String::from));
        }
        let value = self.next();
        value
            .map(Some)
            .ok_or_else(|| Error::new(format!("`{word}` needs a value")))
    }
}

impl Iterator for Arguments {
    type Item = String;

    fn next(&mut self) -> Option<String> {
        self.0.pop()
    }
}

/// Splits as gcc does. Unlike in a shell, a backslash escapes within both kinds of quotes, and `#`
/// starts no comment.
fn split(text: &str) -> Vec<String> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => word.get_or_insert_default().extend(characters.next()),
            _ if quote == Some(character) => quote = None,
            '"' | '\'' if quote.is_none() => {
                quote = Some(character);
                word.get_or_insert_default();
            }
            _ if quote.is_none() && character.is_ascii_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(character),
        }
    }
    words.extend(word);
    words
}

/// Whether `word` is in a list that blanks separate, where a final `*` stands for any ending.
pub fn is_among(word: &str, list: &str) -> bool {
    list.split_whitespace()
        .any(|entry| match entry.strip_suffix('*') {
            Some(start) => word.starts_with(start),
            None => word == entry,
        })
}

/// Whether `word` is an option, and not the name of a file.
pub fn is_option(word: &str) -> bool {
    word.starts_with('-') && word != "-"
}

/// The error for an option that cannot be obeyed.
pub fn unsupported(option: &str) -> Error {
    Error::new(format!("the option `{option}` is not supported"))
}

#[cfg(test)]
mod tests {
    use super::split;

    #[test]
    fn response_files_split_at_blanks_outside_quotes() {
        let words = split("a\\ b\r\n-D'X=\"1 2\"' \"\" #c 'it\\'s'");
        assert_eq!(words, ["a b", "-DX=\"1 2\"", "", "#c", "it's"]);
    }
}
