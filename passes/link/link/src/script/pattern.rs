//! The patterns by which a script picks input sections, such as `KEEP(*(.init_array.*))`.

use callpipe_core::{Error, Result};
use glob::Pattern;

use super::Words;
use crate::SectionOrder;
use crate::constructors::priority;
use crate::program::{Author, Program, SectionId};

pub(crate) struct InputPattern {
    files: Pattern,
    sections: Vec<SectionPattern>,
    /// The outermost order comes first.
    pub orders: Vec<Order>,
    /// Whether its sections stay even if nothing refers to them.
    pub is_kept: bool,
}

struct SectionPattern {
    name: Pattern,
    excluded_files: Vec<Pattern>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Order {
    File,
    Section(SectionOrder),
    Priority,
}

impl From<SectionOrder> for Order {
    fn from(order: SectionOrder) -> Order {
        Order::Section(order)
    }
}

pub(crate) fn sort(inputs: &mut [SectionId], order: impl Into<Order>, program: &Program) {
    let name = |id: &SectionId| program.section(*id).name.name;
    match order.into() {
        Order::File => inputs.sort_by_key(|id| program.files[id.0].object.name.as_str()),
        Order::Section(SectionOrder::Name) => inputs.sort_by_key(|id| name(id).as_str()),
        Order::Section(SectionOrder::Alignment) => {
            inputs.sort_by_key(|&id| std::cmp::Reverse(program.section(id).alignment))
        }
        Order::Priority => inputs.sort_by_cached_key(|id| priority(name(id))),
    }
}

fn pattern(words: &mut Words) -> Result<Pattern> {
    let word = words.glued()?;
    Pattern::new(word.text)
        .map_err(|why| Error::at(word.origin, format!("this pattern is wrong: {}", why.msg)))
}

fn excluded_files(words: &mut Words) -> Result<Vec<Pattern>> {
    let mut files = Vec::new();
    if words.eat_call("EXCLUDE_FILE") {
        while !words.eat(")") {
            files.push(pattern(words)?);
        }
    }
    Ok(files)
}

impl InputPattern {
    /// `[KEEP(] [EXCLUDE_FILE(…)] FILE [( SECTION… )] [)]`
    pub(super) fn parse(words: &mut Words) -> Result<InputPattern> {
        let is_kept = words.eat_call("KEEP");
        let excluded = excluded_files(words)?;
        let sorts_files = words.eat_call("SORT") || words.eat_call("SORT_BY_NAME");
        let mut found = InputPattern {
            files: pattern(words)?,
            sections: Vec::new(),
            orders: Vec::from_iter(sorts_files.then_some(Order::File)),
            is_kept,
        };
        if sorts_files {
            words.expect(")")?;
        }
        if words.eat("(") {
            while !words.eat(")") {
                found.parse_section(words)?;
                words.eat(",");
            }
        } else {
            let name = Pattern::new("*").expect("it is a pattern");
            found.sections.push(SectionPattern {
                name,
                excluded_files: Vec::new(),
            });
        }
        for section in &mut found.sections {
            section.excluded_files.extend(excluded.iter().cloned());
        }
        if is_kept {
            words.expect(")")?;
        }
        Ok(found)
    }

    fn parse_section(&mut self, words: &mut Words) -> Result<()> {
        let sorts = [
            ("SORT", Some(SectionOrder::Name.into())),
            ("SORT_BY_NAME", Some(SectionOrder::Name.into())),
            ("SORT_BY_ALIGNMENT", Some(SectionOrder::Alignment.into())),
            ("SORT_BY_INIT_PRIORITY", Some(Order::Priority)),
            ("SORT_NONE", None),
        ];
        let mut depth = 0;
        while let Some(&(_, order)) = sorts.iter().find(|sort| words.eat_call(sort.0)) {
            self.orders
                .extend(order.filter(|it| !self.orders.contains(it)));
            depth += 1;
        }
        let excluded_files = excluded_files(words)?;
        self.sections.push(SectionPattern {
            name: pattern(words)?,
            excluded_files,
        });
        (0..depth).try_for_each(|_| words.expect(")"))
    }

    pub fn takes(&self, program: &Program, id: SectionId) -> bool {
        let (file, name) = (&program.files[id.0], program.section(id).name.name.as_str());
        // The linker has already made room for common symbols, in sections of its own.
        let is_common = file.author == Author::Linker && name == ".bss";
        self.takes_named(file.object.name.as_str(), name, is_common)
    }

    pub fn takes_named(&self, file: &str, name: &str, is_common: bool) -> bool {
        let is_in = |pattern: &Pattern| names_file(pattern, file);
        let takes_it = |section: &SectionPattern| {
            (section.name.matches(name) || is_common && section.name.matches("COMMON"))
                && !section.excluded_files.iter().any(is_in)
        };
        self.sections.iter().any(takes_it) && is_in(&self.files)
    }
}

/// A member of an archive, `lib.a(member.o)`, goes by either name, or by `lib.a:member.o`.
fn names_file(pattern: &Pattern, file: &str) -> bool {
    match file.strip_suffix(')').and_then(|it| it.rsplit_once('(')) {
        Some((archive, member)) => {
            let names = [
                archive,
                member,
                &format!("{archive}:"),
                &format!("{archive}:{member}"),
            ];
            names.iter().any(|name| pattern.matches(name))
        }
        None => pattern.matches(file),
    }
}
