//! Reads one pipeline file.
//!
//! The TOML is walked by hand rather than through serde, because every name must keep its place
//! for the errors that the plan finds later.

use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue, ValueDeserializer};

use super::edit::{Action, Edit, Selector};
use super::{Group, Setting, Step};
use crate::external::Declaration;
use crate::{Diagnostic, Error, Origin, Result, SourceFile};

const MAX_ROUNDS: u32 = 1000;

/// A name or other text, with its place.
pub(super) type Word = (String, Origin);

/// What one file says, before `extends` is worked in.
#[derive(Default)]
pub(super) struct PipelineFile {
    pub extends: Option<Word>,
    pub description: Option<String>,
    pub target: Option<Word>,
    pub march: Option<String>,
    pub abi: Option<String>,
    pub inputs: Option<Vec<String>>,
    pub passes: Option<Vec<Step>>,
    pub groups: Vec<(Word, Group)>,
    pub options: Vec<(Word, Vec<Setting>)>,
    pub externals: Vec<(Word, Declaration)>,
    pub edits: Vec<Edit>,
}

/// A TOML value that knows its file.
#[derive(Clone, Copy)]
struct Node<'a> {
    value: &'a Spanned<DeValue<'a>>,
    file: &'a SourceFile,
}

impl<'a> Node<'a> {
    fn origin(self) -> Origin {
        self.file.origin(self.value.span().start)
    }

    fn expected(self, what: &str) -> Error {
        Error::at(
            self.origin(),
            format!("expected {what}, found {}", self.value.get_ref().type_str()),
        )
    }

    fn word(self) -> Result<Word> {
        let text = self
            .value
            .get_ref()
            .as_str()
            .ok_or_else(|| self.expected("a string"))?;
        // The place of the text itself, past its opening quote.
        Ok((text.into(), self.origin().advance(1)))
    }

    fn data<T: Deserialize<'a>>(self) -> Result<T> {
        T::deserialize(ValueDeserializer::from(self.value.clone())).map_err(|why| {
            let origin = why
                .span()
                .map_or(self.origin(), |span| self.file.origin(span.start));
            Error::at(origin, why.message())
        })
    }

    fn items(self) -> Result<impl Iterator<Item = Node<'a>>> {
        let array = self
            .value
            .get_ref()
            .as_array()
            .ok_or_else(|| self.expected("an array"))?;
        Ok(array.iter().map(move |value| Node { value, ..self }))
    }

    fn entries(self) -> Result<impl Iterator<Item = (Word, Node<'a>)>> {
        let table = self
            .value
            .get_ref()
            .as_table()
            .ok_or_else(|| self.expected("a table"))?;
        Ok(table.iter().map(move |(key, value)| {
            (
                (
                    key.get_ref().to_string(),
                    self.file.origin(key.span().start),
                ),
                Node { value, ..self },
            )
        }))
    }
}

fn unknown_key((key, origin): &Word, known: &[&str]) -> Error {
    Diagnostic::error(*origin, format!("unknown key `{key}`"))
        .help(format!("the keys here are {}", known.join(", ")))
        .suggest(key, known.iter().copied())
        .into()
}

pub(super) fn read(file: &SourceFile) -> Result<PipelineFile> {
    let text = String::from_utf8_lossy(file.bytes());
    let table = DeTable::parse(&text).map_err(|why| {
        Error::at(
            file.origin(
                why.span()
                    .map_or(0, |span| span.start.min(file.bytes().len())),
            ),
            why.message(),
        )
    })?;
    let root = Spanned::new(table.span(), DeValue::Table(table.into_inner()));
    let mut read = PipelineFile::default();
    for (key, node) in (Node { value: &root, file }).entries()? {
        match key.0.as_str() {
            "extends" => read.extends = Some(node.word()?),
            "description" => read.description = Some(node.data()?),
            "target" => read.target = Some(node.word()?),
            "march" => read.march = Some(node.data()?),
            "abi" => read.abi = Some(node.data()?),
            "inputs" => read.inputs = Some(node.data()?),
            "passes" => read.passes = Some(steps(node)?),
            "groups" => read.groups = named_tables(node, group)?,
            "options" => {
                read.options = named_tables(node, |table| table.entries()?.map(setting).collect())?
            }
            "external" => read.externals = named_tables(node, external)?,
            "edit" => read.edits = node.items()?.map(edit).collect::<Result<_>>()?,
            _ => {
                let known = [
                    "extends",
                    "description",
                    "target",
                    "march",
                    "abi",
                    "inputs",
                    "passes",
                    "groups",
                    "options",
                    "external",
                    "edit",
                ];
                return Err(unknown_key(&key, &known));
            }
        }
    }
    Ok(read)
}

fn named_tables<T>(node: Node, read: impl Fn(Node) -> Result<T>) -> Result<Vec<(Word, T)>> {
    node.entries()?
        .map(|(name, table)| Ok((name, read(table)?)))
        .collect()
}

fn setting(((key, origin), node): (Word, Node)) -> Result<Setting> {
    Ok(Setting {
        key,
        value: node.data()?,
        appends: false,
        origin,
    })
}

fn steps(node: Node) -> Result<Vec<Step>> {
    node.items()?.map(step).collect()
}

/// `"name"` or `{ pass = "name", option = value, … }`
fn step(node: Node) -> Result<Step> {
    if let Ok((name, origin)) = node.word() {
        return Ok(Step::named(&name, origin));
    }
    let entries = node
        .entries()
        .map_err(|_| node.expected("the name of a pass, or a table"))?;
    let (names, options): (Vec<_>, Vec<_>) = entries.partition(|((key, _), _)| key == "pass");
    let Some((_, name)) = names.first() else {
        return Err(Error::at(
            node.origin(),
            "this entry needs `pass = \"NAME\"`",
        ));
    };
    let (name, origin) = name.word()?;
    let settings = options.into_iter().map(setting).collect::<Result<_>>()?;
    Ok(Step {
        settings,
        ..Step::named(&name, origin)
    })
}

fn group(node: Node) -> Result<Group> {
    let (mut passes, mut rounds) = (None, 1);
    for (key, value) in node.entries()? {
        match key.0.as_str() {
            "passes" => passes = Some(steps(value)?),
            "repeat" => {
                rounds = value.data()?;
                if !(1..=MAX_ROUNDS).contains(&rounds) {
                    return Err(Error::at(
                        value.origin(),
                        format!("`repeat` must be from 1 to {MAX_ROUNDS}"),
                    ));
                }
            }
            _ => return Err(unknown_key(&key, &["passes", "repeat"])),
        }
    }
    let steps =
        passes.ok_or_else(|| Error::at(node.origin(), "this group needs `passes = […]`"))?;
    Ok(Group { steps, rounds })
}

fn external(node: Node) -> Result<Declaration> {
    let known = [
        "command", "input", "output", "format", "timeout", "folder", "requires", "provides",
        "removes",
    ];
    match node
        .entries()?
        .find(|((key, _), _)| !known.contains(&key.as_str()))
    {
        Some((key, _)) => Err(unknown_key(&key, &known)),
        None => node.data(),
    }
}

fn edit(node: Node) -> Result<Edit> {
    let (mut action, mut insert) = (None, None);
    for (key, value) in node.entries()? {
        let kind = match key.0.as_str() {
            "after" => Action::InsertAfter,
            "before" => Action::InsertBefore,
            "replace" => Action::Replace,
            "remove" => Action::Remove,
            "insert" => {
                insert = Some(steps(value)?);
                continue;
            }
            _ => {
                return Err(unknown_key(
                    &key,
                    &["after", "before", "replace", "remove", "insert"],
                ));
            }
        };
        let (text, origin) = value.word()?;
        if action
            .replace((kind, Selector::parse_at(&text, origin)?))
            .is_some()
        {
            return Err(Error::at(
                key.1,
                "an edit takes only one of `after`, `before`, `replace` and `remove`",
            ));
        }
    }
    let problem = match (action, insert) {
        (Some((Action::Remove, at)), None) => return Ok(Edit::remove(at)),
        (Some((Action::Remove, _)), Some(_)) => "`remove` inserts nothing; use `replace`",
        (Some((action, at)), Some(steps)) => return Ok(Edit { at, action, steps }),
        (Some(_), None) => "this edit needs `insert = […]`",
        (None, _) => "this edit needs one of `after`, `before`, `replace` and `remove`",
    };
    Err(Error::at(node.origin(), problem))
}
