//! The three printed forms of a plan.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path;

use petgraph::dot::Dot;
use petgraph::graph::NodeIndex;
use petgraph::visit::{Dfs, Reversed, Walker};

use super::stage::{Form, Stage, Work};
use super::{Node, Plan};
use crate::{Json, Target};

impl Plan {
    /// Each branch with its stages, their kinds and their options, for people.
    pub fn to_text(&self) -> String {
        let mut text = String::new();
        for &output in &self.outputs {
            self.write_branch(output, &mut text);
        }
        text
    }

    fn write_branch(&self, last: NodeIndex, text: &mut String) {
        let chain = self.chain_to(last);
        let joined = self.predecessors(chain[0]);
        for &branch in &joined {
            self.write_branch(branch, text);
        }
        if !joined.is_empty() {
            text.push_str("all together\n");
        }
        for node in chain {
            match &self.graph[node] {
                Node::Input(input) => drop(writeln!(
                    text,
                    "{} ({})",
                    input.file.name(),
                    input.format.kind
                )),
                &Node::Stage { stage, form } => write_stage(&self.stages[stage], form, 2, text),
            }
        }
    }

    /// The graph in Graphviz's language.
    pub fn to_dot(&self) -> String {
        let backwards = Reversed(&self.graph);
        let mut is_used = vec![false; self.graph.node_count()];
        for &output in &self.outputs {
            for node in Dfs::new(backwards, output).iter(backwards) {
                is_used[node.index()] = true;
            }
        }
        let label = |index: NodeIndex, node: &Node| {
            is_used[index.index()].then(|| match node {
                Node::Input(input) => input.file.name().to_owned(),
                Node::Stage { stage, .. } => self.stages[*stage].label.clone(),
            })
        };
        Dot::new(&self.graph.filter_map(label, |_, kind| Some(*kind))).to_string()
    }

    /// A pipeline file that replays this plan from any folder, with every option spelled out.
    pub fn to_toml(&self, target: &Target) -> String {
        let inputs = self.inputs().map(|input| lasting_path(input.file.name()));
        let stages: Vec<_> = self.stages.iter().collect();
        pipeline_file(&stages, inputs.collect(), target)
    }
}

/// A pipeline file that takes `inputs` through `stages`, with every option spelled out.
pub fn pipeline_file(stages: &[&Stage], inputs: Vec<String>, target: &Target) -> String {
    let mut text = String::new();
    for (key, value) in [
        ("target", target.name),
        ("march", &target.march),
        ("abi", &target.abi),
    ] {
        let _ = writeln!(text, "{key} = {}", toml::Value::from(value));
    }
    let _ = writeln!(text, "inputs = {}", toml::Value::from(inputs));
    write_passes(stages, &mut text);
    write_externals(stages, &mut text);
    write_declared(stages, &mut text);
    text + &target.parts_to_toml()
}

/// A path that means the same in a file saved anywhere. Embedded files have one already.
pub fn lasting_path(name: &str) -> String {
    let absolute = path::absolute(name).ok().filter(|path| path.exists());
    absolute.map_or_else(|| name.into(), |path| path.to_string_lossy().into_owned())
}

/// The options that have a value. TOML has no null, so an unset option is left out.
fn set_options(form: &Form) -> Vec<String> {
    let Work::Pass { pass, .. } = &form.work else {
        return Vec::new();
    };
    let options = pass.options.as_object().into_iter().flatten();
    options
        .filter_map(|(key, value)| Some(format!("{key} = {}", to_toml_value(value)?)))
        .collect()
}

fn to_toml_value(value: &Json) -> Option<toml::Value> {
    toml::Value::try_from(value).ok()
}

fn write_stage(stage: &Stage, form: usize, indent: usize, text: &mut String) {
    let form = &stage.forms[form];
    let name = format!("{:indent$}{}", "", stage.label);
    let kinds = format!("{} -> {}", form.takes.join(", "), form.makes);
    let detail = match &form.work {
        Work::Repeat { rounds, .. } => format!("until nothing changes, at most {rounds} rounds"),
        Work::Pass { .. } => set_options(form).join(", "),
    };
    let _ = writeln!(
        text,
        "{}",
        format!("{name:22} {kinds:26} {detail}").trim_end()
    );
    for inner in stage.inner() {
        write_stage(inner, 0, indent + 2, text);
    }
}

fn write_passes(stages: &[&Stage], text: &mut String) {
    // Edits may have made the uses of a group differ, so each gets a definition of its own.
    let name_of = |stage: &Stage| {
        toml::Value::from(if stage.is_group() {
            stage.label.replace('#', "-")
        } else {
            stage.name.clone()
        })
    };
    text.push_str("passes = [\n");
    for stage in stages {
        let _ = match set_options(&stage.forms[0]).join(", ").as_str() {
            "" => writeln!(text, "  {},", name_of(stage)),
            options => writeln!(text, "  {{ pass = {}, {options} }},", name_of(stage)),
        };
    }
    text.push_str("]\n");
    for stage in stages {
        if let Work::Repeat { stages, rounds } = &stage.forms[0].work {
            let _ = writeln!(text, "\n[groups.{}]\nrepeat = {rounds}", name_of(stage));
            write_passes(&stages.iter().collect::<Vec<_>>(), text);
        }
    }
}

fn write_externals(stages: &[&Stage], text: &mut String) {
    let mut externals = BTreeMap::new();
    for stage in stages {
        stage.walk(&mut |stage| {
            externals.extend(stage.external.as_ref().map(|pass| (&stage.name, pass)))
        });
    }
    let kinds = externals
        .values()
        .flat_map(|pass| pass.takes.iter().copied().chain([pass.makes]));
    crate::pipeline::sources::write_tables(&Vec::from_iter(kinds), text);
    for (name, pass) in externals {
        let table = toml::to_string(&pass.declaration).unwrap_or_default();
        let _ = write!(
            text,
            "\n[external.{}]\n{table}",
            toml::Value::from(name.as_str())
        );
    }
}

fn write_declared(stages: &[&Stage], text: &mut String) {
    let mut tables = BTreeMap::new();
    for stage in stages {
        stage.walk(&mut |stage| {
            tables.extend(stage.declared.as_ref().map(|pass| (&stage.name, pass)))
        });
    }
    for pass in tables.values() {
        let _ = write!(text, "\n{}", pass.toml);
    }
}
