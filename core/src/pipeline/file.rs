//! Reads one pipeline file.

use super::declared::{Declared, PassTable};
use super::edit::{Action, Edit, Selector};
use super::node::{Node, Word, unknown_key};
use super::parts::{Part, PartTable};
use super::{Group, Setting, Step};
use crate::external::Declaration;
use crate::{Error, Result, SourceFile};

const MAX_ROUNDS: u32 = 1000;

/// What one file says, before `extends` is worked in.
#[derive(Default)]
pub(super) struct PipelineFile {
    pub extends: Vec<Word>,
    pub description: Option<String>,
    pub target: Option<Word>,
    pub march: Option<String>,
    pub abi: Option<String>,
    pub parts: Vec<Part>,
    pub inputs: Option<Vec<String>>,
    pub passes: Option<Vec<Step>>,
    pub groups: Vec<(Word, Group)>,
    pub options: Vec<(Word, Vec<Setting>)>,
    pub externals: Vec<(Word, Declaration)>,
    pub declared: Vec<(Word, Declared)>,
    pub edits: Vec<Edit>,
}

pub(super) fn read(file: &SourceFile) -> Result<PipelineFile> {
    Node::read(file, root)
}

fn root(node: Node) -> Result<PipelineFile> {
    let mut read = PipelineFile::default();
    for (key, node) in node.entries()? {
        match key.0.as_str() {
            "extends" => {
                read.extends = match node.items() {
                    Ok(names) => names.map(Node::word).collect::<Result<_>>()?,
                    Err(_) => vec![node.word()?],
                }
            }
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
            "sources" => {
                for (kind, table) in node.entries()? {
                    super::sources::declare(kind, table)?;
                }
            }
            "edit" => read.edits = node.items()?.map(edit).collect::<Result<_>>()?,
            other if let Some(kind) = PassTable::all().find(|kind| kind.key == other) => {
                for (name, table) in node.entries()? {
                    let pass = kind.declare(&name.0, table)?;
                    read.declared.push((name, pass));
                }
            }
            other if let Some(kind) = PartTable::all().find(|kind| kind.key == other) => {
                for (name, table) in node.entries()? {
                    read.parts.push(kind.declare(name, table)?);
                }
            }
            _ => {
                let mut known = vec![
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
                    "sources",
                    "edit",
                ];
                known.extend(PassTable::all().map(|kind| kind.key));
                known.extend(PartTable::all().map(|kind| kind.key));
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
