//! The text and JSON forms of a tree: one line for each node, indented by depth.
//!
//! A long sum is a tree as deep as it is long, so the walk keeps its own stack, indentation stops
//! growing at some depth, and the JSON is a flat list in which each node names its parent.

use std::fmt::{self, Write};

use callpipe_core::{Json, Origin, Printer, Session};
use serde_json::json;

const MAX_INDENTED_DEPTH: usize = 60;

/// One node as people see it.
pub(crate) struct Line<Node> {
    pub kind: &'static str,
    pub detail: String,
    /// The C type, where the tree knows it.
    pub ty: Option<String>,
    /// The type of a constant, which only programs need to be told.
    pub constant_ty: Option<&'static str>,
    pub origin: Origin,
    pub children: Vec<Node>,
}

impl<Node> Line<Node> {
    pub fn new(kind: &'static str, origin: Origin) -> Self {
        Self {
            kind,
            detail: String::new(),
            ty: None,
            constant_ty: None,
            origin,
            children: Vec::new(),
        }
    }

    pub fn detail(self, detail: impl Into<String>) -> Self {
        Self {
            detail: detail.into(),
            ..self
        }
    }

    pub fn children<Child: Into<Node>>(
        mut self,
        children: impl IntoIterator<Item = Child>,
    ) -> Self {
        self.children.extend(children.into_iter().map(Into::into));
        self
    }
}

pub(crate) trait Outline {
    type Node: Copy;

    fn roots(&self) -> Vec<Self::Node>;

    fn line(&self, node: Self::Node) -> Line<Self::Node>;

    /// Visits `root` and all below it in order, with each line's depth.
    fn walk(&self, root: Self::Node, mut visit: impl FnMut(usize, &Line<Self::Node>)) {
        let mut stack = vec![(0, root)];
        while let Some((depth, node)) = stack.pop() {
            let line = self.line(node);
            visit(depth, &line);
            stack.extend(line.children.iter().rev().map(|&child| (depth + 1, child)));
        }
    }

    fn print_outline(&self, out: &mut Printer) -> fmt::Result {
        let mut outcome = Ok(());
        for root in self.roots() {
            if !(out.folds() && out.sources().is_system(self.line(root).origin)) {
                self.walk(root, |depth, line| {
                    outcome = outcome.and(print_line(depth, line, out))
                });
            }
        }
        outcome
    }

    fn outline_json(&self, session: &Session) -> Json {
        let (mut nodes, mut ancestors) = (Vec::new(), Vec::new());
        for root in self.roots() {
            self.walk(root, |depth, line| {
                ancestors.truncate(depth);
                let place = session.sources().place(line.origin).map(|place| place.to_string());
                let mut node = json!({ "parent": ancestors.last(), "kind": line.kind, "detail": line.detail, "place": place });
                if let Some(ty) = line.ty.as_deref().or(line.constant_ty) {
                    node["type"] = json!(ty);
                }
                ancestors.push(nodes.len());
                nodes.push(node);
            });
        }
        json!({ "nodes": nodes })
    }
}

fn print_line<Node>(depth: usize, line: &Line<Node>, out: &mut Printer) -> fmt::Result {
    if !line.origin.is_none() {
        out.mark(line.origin);
    }
    write!(out, "{:1$}", "", 2 * depth.min(MAX_INDENTED_DEPTH))?;
    if depth > MAX_INDENTED_DEPTH {
        write!(out, "[{depth}] ")?;
    }
    out.write_str(line.kind)?;
    if !line.detail.is_empty() {
        write!(out, " {}", line.detail)?;
    }
    match &line.ty {
        Some(ty) => writeln!(out, " : {ty}"),
        None => writeln!(out),
    }
}
