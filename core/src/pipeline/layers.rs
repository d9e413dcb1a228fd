//! Builds a [`Pipeline`] from a file and the files that it extends.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::file::{self, PipelineFile};
use super::{BuiltinPipeline, Group, Pipeline, Step};
use crate::external::ExternalPass;
use crate::{Diagnostic, Error, Origin, Registration, Result, SourceFile, Sources};

const MAX_DEPTH: usize = 32;
const MAX_FILES: usize = 256;

/// Groups that use groups multiply, so a short file could otherwise ask for billions of passes.
pub(super) const MAX_STEPS: usize = 10_000;

impl Pipeline {
    /// Reads the built-in pipeline of this name, or else the file at this path.
    pub fn load(name: &Path, sources: &Sources) -> Result<Self> {
        Self::parse(&*open(name, Path::new(""), Origin::NONE, sources)?, sources)
    }

    /// Reads a pipeline from a file that is already open.
    pub fn parse(source: &SourceFile, sources: &Sources) -> Result<Self> {
        let mut layers = Vec::new();
        add_layers(source, sources, 0, &mut layers)?;
        let own = &layers.last().expect("the file itself is one").file;
        let own_options: Vec<_> = own.options.iter().map(|(pass, _)| pass.clone()).collect();

        let mut pipeline = Pipeline::default();
        let (mut passes, mut edits) = (None, Vec::new());
        for Layer {
            file: mut layer,
            folder,
            ..
        } in layers
        {
            if let Some(own) = layer.passes.take() {
                // Inherited edits were made to the list that this one replaces.
                (passes, edits) = (Some(own), Vec::new());
            }
            edits.append(&mut layer.edits);
            pipeline.overlay(layer, &folder)?;
        }
        let passes = passes
            .ok_or_else(|| Error::at(source.origin(0), "a pipeline needs `passes` or `extends`"))?;
        pipeline.steps = pipeline.expand(&passes)?;
        for edit in &edits {
            pipeline.edit(edit)?;
        }
        if let Some((pass, origin)) = own_options.iter().find(|(pass, _)| !pipeline.uses(pass)) {
            let error = Diagnostic::error(
                *origin,
                format!("options for `{pass}`, which the pipeline does not use"),
            );
            return Err(error.suggest(pass, pipeline.names()).into());
        }
        Ok(pipeline)
    }

    fn overlay(&mut self, layer: PipelineFile, folder: &Path) -> Result<()> {
        if let Some(description) = layer.description {
            self.description = description;
        }
        if let Some(inputs) = layer.inputs {
            self.inputs = inputs.iter().map(|input| folder.join(input)).collect();
        }
        if layer.target.is_some() {
            (self.target, self.march, self.abi) = (layer.target, None, None);
        }
        if layer.march.is_some() {
            (self.march, self.abi) = (layer.march, None);
        }
        self.abi = layer.abi.or(self.abi.take());
        for part in layer.parts {
            let key = (part.name.clone(), part.table.key);
            self.parts.insert(key, Arc::new(part));
        }
        for ((name, origin), declaration) in layer.externals {
            // A table replaces an inherited one of its own sort.
            self.externals.remove(&name);
            self.check_unused(&name, origin)?;
            let pass = ExternalPass::new((&name, origin), declaration, folder)?;
            self.externals.insert(name, Arc::new(pass));
        }
        for ((name, origin), pass) in layer.declared {
            self.declared.remove(&name);
            self.check_unused(&name, origin)?;
            self.declared.insert(name, Arc::new(pass));
        }
        for ((name, origin), group) in layer.groups {
            if self.has_pass(&name) {
                return Err(Error::at(
                    origin,
                    format!("the group `{name}` has the name of a pass"),
                ));
            }
            self.groups.insert(name, group);
        }
        for ((pass, origin), settings) in layer.options {
            if self.groups.contains_key(&pass) {
                return Err(Error::at(
                    origin,
                    format!("`{pass}` is a group; only passes have options"),
                ));
            }
            self.options.entry(pass).or_default().extend(settings);
        }
        Ok(())
    }

    fn has_pass(&self, name: &str) -> bool {
        Registration::named(name).next().is_some()
            || self.externals.contains_key(name)
            || self.declared.contains_key(name)
    }

    fn check_unused(&self, name: &str, origin: Origin) -> Result<()> {
        if self.has_pass(name) || self.groups.contains_key(name) {
            let message = format!("there is already a pass or group named `{name}`");
            let help = "choose another name, and put it in that one's place with `replace`";
            return Err(Diagnostic::error(origin, message).help(help).into());
        }
        Ok(())
    }

    /// Gives each use of a group its own copy of the group's steps, so that edits can tell them apart.
    pub(super) fn expand(&self, steps: &[Step]) -> Result<Vec<Step>> {
        self.expand_within(steps, 0, &mut 0)
    }

    fn expand_within(&self, steps: &[Step], depth: usize, count: &mut usize) -> Result<Vec<Step>> {
        let mut expanded = steps.to_vec();
        for step in &mut expanded {
            *count += 1;
            if *count > MAX_STEPS {
                return Err(too_long(step.origin));
            }
            let Some(group) = self.groups.get(&step.name) else {
                continue;
            };
            if depth == MAX_DEPTH {
                return Err(Error::at(
                    step.origin,
                    format!("the group `{}` contains itself", step.name),
                ));
            }
            if let Some(setting) = step.settings.first() {
                return Err(Error::at(
                    setting.origin,
                    format!("`{}` is a group; only passes have options", step.name),
                ));
            }
            let steps = self.expand_within(&group.steps, depth + 1, count)?;
            step.group = Some(Group {
                steps,
                rounds: group.rounds,
            });
        }
        Ok(expanded)
    }

    /// The names that a list of passes may use besides those of registered passes.
    pub(crate) fn own_names(&self) -> impl Iterator<Item = &str> {
        self.groups
            .keys()
            .chain(self.externals.keys())
            .chain(self.declared.keys())
            .map(String::as_str)
    }
}

/// One of the files that make a pipeline.
struct Layer {
    name: String,
    file: PipelineFile,
    folder: PathBuf,
}

/// Adds what `source` extends, and then itself. A file that is reached twice counts only the first time.
fn add_layers(
    source: &SourceFile,
    sources: &Sources,
    depth: usize,
    layers: &mut Vec<Layer>,
) -> Result<()> {
    let (file, folder) = (file::read(source)?, folder_of(source));
    for (name, origin) in &file.extends {
        if depth == MAX_DEPTH {
            return Err(Error::at(
                *origin,
                "these pipelines extend each other in a circle",
            ));
        }
        if layers.len() > MAX_FILES {
            return Err(Error::at(
                *origin,
                format!("a pipeline is limited to {MAX_FILES} files"),
            ));
        }
        let parent = open(Path::new(name), &folder, *origin, sources)?;
        if layers.iter().all(|layer| layer.name != parent.name()) {
            add_layers(&parent, sources, depth + 1, layers)?;
        }
    }
    layers.push(Layer {
        name: source.name().into(),
        file,
        folder,
    });
    Ok(())
}

pub(super) fn too_long(origin: Origin) -> Error {
    Error::at(
        origin,
        format!("a pipeline is limited to {MAX_STEPS} passes"),
    )
}

fn folder_of(file: &SourceFile) -> PathBuf {
    Path::new(file.name())
        .parent()
        .map(Path::to_owned)
        .unwrap_or_default()
}

fn open(name: &Path, folder: &Path, origin: Origin, sources: &Sources) -> Result<Arc<SourceFile>> {
    let builtins = BuiltinPipeline::all();
    let builtin = builtins
        .iter()
        .find(|builtin| Path::new(builtin.name) == name);
    let path = builtin.map_or_else(|| folder.join(name), |builtin| builtin.path.into());
    sources.read(&path, false).map_err(|why| {
        let names: Vec<_> = builtins.iter().map(|builtin| builtin.name).collect();
        Diagnostic::error(
            origin,
            format!("cannot read the pipeline `{}`: {why}", path.display()),
        )
        .help(format!("the built-in pipelines are {}", names.join(", ")))
        .suggest(&name.to_string_lossy(), names)
        .into()
    })
}
