//! Plans: a pipeline applied to input files, checked before anything runs.
//!
//! The plan is a graph with a branch for each file. An artifact bypasses the passes that do not
//! take its kind, and branches meet in passes that join them, such as `link`.

mod describe;
mod fuse;
mod graph;
mod observer;
mod replay;
mod reuse;
mod schedule;
mod stage;
mod tally;

use std::path::Path;
use std::sync::Arc;

use petgraph::graph::{DiGraph, NodeIndex};

pub use describe::{lasting_path, pipeline_file};
pub use observer::{Branches, Observation, Observer, Verifier};
pub use reuse::CacheFormat;
pub(crate) use reuse::SharedInfluences;
pub use schedule::{Checkpoint, Finished, Output, PassTime};
pub use stage::Stage;

use crate::pipeline::Selector;
use crate::{
    Context, Diagnostic, Error, FileFormat, Origin, Pipeline, Result, Session, SourceFile, Sources,
    Target,
};

/// A file given to a pipeline.
#[derive(Clone)]
pub struct Input {
    /// The contents.
    pub file: Arc<SourceFile>,
    /// How they become an artifact.
    pub format: &'static FileFormat,
}

impl Input {
    /// Reads the file at `path`.
    pub fn open(path: &Path, sources: &Sources) -> Result<Self> {
        let file = sources.read(path, false);
        Self::new(
            file.map_err(|why| Error::new(format!("cannot read `{}`: {why}", path.display())))?,
        )
    }

    /// Finds the format of a file that is already open.
    pub fn new(file: Arc<SourceFile>) -> Result<Self> {
        let Some(format) = FileFormat::of_file(&file) else {
            let endings = FileFormat::all()
                .into_iter()
                .flat_map(|format| format.extensions);
            let endings: Vec<_> = endings.map(|ending| format!(".{ending}")).collect();
            let message = format!("cannot tell what kind of file `{}` is", file.name());
            let help = format!("the known endings are {}", endings.join(" "));
            return Err(Diagnostic::error(Origin::NONE, message).help(help).into());
        };
        Ok(Self { file, format })
    }

    /// Reads the file, to see what properties it has.
    fn properties(&self, target: &Target) -> Result<Vec<&'static str>> {
        let session = Session::new(Arc::default(), target.keeping_parts(|_| true));
        let cx = Context::new(&session);
        match (self.format.read)(self.file.clone(), &cx) {
            Ok(artifact) => Ok(artifact.properties()),
            Err(error) => {
                let reported = cx.into_diagnostics().into_iter().next();
                Err(reported.map_or(error, Error::from))
            }
        }
    }
}

/// Where a plan ends.
#[derive(Clone, Debug)]
pub enum Stop {
    /// After the pipeline's last pass.
    AtEnd,
    /// After this use of a pass or group (by default its last), or else at the last artifact of
    /// this kind. Inside a repeated group, that is in the first round.
    After(Selector),
}

enum Node {
    Input(Input),
    /// One stage at work on one branch. `form` says which of the passes of that name applies.
    Stage {
        stage: usize,
        form: usize,
    },
}

/// A checked pipeline, ready to run on its input files.
pub struct Plan {
    stages: Vec<Stage>,
    /// Each edge carries the kind of the artifact that moves along it.
    graph: DiGraph<Node, &'static str>,
    outputs: Vec<NodeIndex>,
}

impl Plan {
    /// Looks up the passes, checks their options, kinds and order, and routes each input.
    pub fn new(
        pipeline: &Pipeline,
        inputs: Vec<Input>,
        target: &Target,
        stop: &Stop,
    ) -> Result<Self> {
        if !pipeline.stand_ins(target).is_empty() {
            let mut adapted = pipeline.clone();
            adapted.adapt(target);
            return Self::new(&adapted, inputs, target, stop);
        }
        let stages = stage::resolve(pipeline, target)?;
        graph::check_inputs_exist(&stages, target)?;
        let whole = graph::route(stages, &inputs, target)?;
        whole.check_nothing_is_stranded(target)?;
        match stop {
            Stop::AtEnd => Ok(whole.into_plan(|_| true)),
            Stop::After(selector) => whole.cut(pipeline, selector, &inputs, target),
        }
    }

    /// The stages in order. A repeated group is one stage.
    pub fn stages(&self) -> &[Stage] {
        &self.stages
    }

    /// The input files, in the order of the command line.
    pub fn inputs(&self) -> impl Iterator<Item = &Input> {
        self.graph.node_weights().filter_map(|node| match node {
            Node::Input(input) => Some(input),
            Node::Stage { .. } => None,
        })
    }

    /// How many artifacts the plan ends in.
    pub fn output_count(&self) -> usize {
        self.outputs.len()
    }

    /// The nodes that feed `node`, in the order of the command line.
    fn predecessors(&self, node: NodeIndex) -> Vec<NodeIndex> {
        let mut nodes: Vec<_> = self
            .graph
            .neighbors_directed(node, petgraph::Incoming)
            .collect();
        // petgraph lists the newest edge first.
        nodes.reverse();
        nodes
    }

    /// The longest run of nodes that ends in `last`, of which only the first has no or many inputs.
    fn chain_to(&self, last: NodeIndex) -> Vec<NodeIndex> {
        let mut chain = vec![last];
        while let Node::Stage { stage, form } = self.graph[chain[chain.len() - 1]]
            && !self.stages[stage].forms[form].joins
        {
            chain.push(self.predecessors(chain[chain.len() - 1])[0]);
        }
        chain.reverse();
        chain
    }
}
