//! Checks a text against patterns that are met in order, much as LLVM's FileCheck does.
//!
//! | Directive | Asks for |
//! |---|---|
//! | `CHECK` | A later line with the pattern |
//! | `CHECK-NEXT` | The pattern on the very next line |
//! | `CHECK-NOT` | No such line between the matches before and after |
//! | `CHECK-COUNT-n` | `n` later lines with the pattern, and no more before the next match |
//!
//! A pattern is plain text in which blanks match any blanks. `{{regex}}` is a regular expression.
//! `[[NAME:regex]]` is one whose match is remembered, and `[[NAME]]` on a later line is that text.

use std::collections::HashMap;

use regex_lite::{Regex, escape};

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Later,
    Next,
    Not,
    Count(usize),
}

pub struct Check<'a> {
    line: usize,
    kind: Kind,
    pattern: &'a str,
}

type Variables = HashMap<String, String>;

impl<'a> Check<'a> {
    pub fn new(line: usize, directive: &str, pattern: &'a str) -> Result<Self, String> {
        let count = directive.strip_prefix("CHECK-COUNT-");
        let kind = match (directive, count.and_then(|digits| digits.parse().ok())) {
            ("CHECK", _) => Kind::Later,
            ("CHECK-NEXT", _) => Kind::Next,
            ("CHECK-NOT", _) => Kind::Not,
            (_, Some(count)) => Kind::Count(count),
            _ => return Err(format!("line {line} has the unknown word `{directive}`")),
        };
        if pattern.is_empty() {
            return Err(format!("line {line} has no pattern"));
        }
        Ok(Self {
            line,
            kind,
            pattern,
        })
    }

    fn complain(&self, what: &str) -> String {
        format!("`{}`, of line {}, {what}", self.pattern, self.line)
    }

    fn regex(&self, variables: &Variables) -> Result<Regex, String> {
        let piece = Regex::new(r"\{\{(.+?)\}\}|\[\[(\w+)(?::(.+?))?\]\]|\s+|.").unwrap();
        let mut regex = String::new();
        for found in piece.captures_iter(self.pattern) {
            regex += &match [1, 2, 3].map(|group| found.get(group).map(|it| it.as_str())) {
                [Some(inner), ..] => format!("(?:{inner})"),
                [_, Some(name), Some(inner)] => format!("(?<{name}>{inner})"),
                [_, Some(name), None] => {
                    let unknown = || self.complain("has a name that is not defined");
                    let text = variables.get(name).ok_or_else(unknown)?;
                    // `%1` must not be found in `%12`.
                    let is_word = text.ends_with(char::is_alphanumeric);
                    escape(text) + if is_word { r"\b" } else { "" }
                }
                _ if found[0].trim().is_empty() => r"\s+".into(),
                _ => escape(&found[0]),
            };
        }
        Regex::new(&regex).map_err(|why| self.complain(&format!("is malformed: {why}")))
    }
}

/// The first of `checks` that `text` does not meet.
pub fn check(checks: &[Check], text: &str) -> Result<(), String> {
    let lines: Vec<_> = text.lines().collect();
    let (mut start, mut variables, mut forbidden) = (0, Variables::new(), Vec::new());
    for check in checks {
        let regex = check.regex(&variables)?;
        let (times, reach) = match check.kind {
            Kind::Later => (1, lines.len()),
            Kind::Next => (1, 1),
            Kind::Not => (0, 0),
            Kind::Count(count) => (count, lines.len()),
        };
        for _ in 0..times {
            let mut candidates = (start..lines.len()).take(reach);
            let found = candidates.find_map(|at| Some((at, regex.captures(lines[at])?)));
            let (at, captures) = found.ok_or_else(|| check.complain("is missing"))?;
            check_absent(&std::mem::take(&mut forbidden), &lines[start..at])?;
            for name in regex.capture_names().flatten() {
                variables.insert(name.into(), captures[name].into());
            }
            start = at + 1;
        }
        if matches!(check.kind, Kind::Not | Kind::Count(_)) {
            forbidden.push((check, regex));
        }
    }
    check_absent(&forbidden, &lines[start..])
}

fn check_absent(forbidden: &[(&Check, Regex)], lines: &[&str]) -> Result<(), String> {
    for (check, regex) in forbidden {
        if let Some(line) = lines.iter().find(|line| regex.is_match(line)) {
            return Err(check.complain(&format!("must not match `{}`", line.trim())));
        }
    }
    Ok(())
}

#[test]
fn each_directive_can_pass_and_fail() {
    let text = "%1 = load  %p\n%12 = load %q\nstore %12\nreturn %1\n";
    let cases = [
        ("CHECK:load %p;CHECK:store", true),
        ("CHECK:store;CHECK:load", false),
        ("CHECK:load %q;CHECK-NEXT:store", true),
        ("CHECK:load %p;CHECK-NEXT:store", false),
        ("CHECK:store;CHECK-NOT:load", true),
        ("CHECK-NOT:store;CHECK:%q", true),
        ("CHECK-NOT:store;CHECK:return", false),
        ("CHECK-COUNT-2:load", true),
        ("CHECK-COUNT-1:load;CHECK:return", false),
        ("CHECK-COUNT-3:load", false),
        ("CHECK:{{load|add}} %q", true),
        (r"CHECK:[[X:%\d+]] = load;CHECK:return [[X]]", true),
        (r"CHECK:[[X:%\d+]] = load;CHECK:store [[X]]", false),
    ];
    for (directives, is_met) in cases {
        let each = directives.split(';').filter_map(|it| it.split_once(':'));
        let checks = each.map(|(word, pattern)| Check::new(1, word, pattern).unwrap());
        let verdict = check(&Vec::from_iter(checks), text);
        assert_eq!(verdict.is_ok(), is_met, "{directives}: {verdict:?}");
    }
}
