//! Warnings about statements that do not do what their layout suggests.

use callpipe_core::{Diagnostic, Origin};
use cranelift_entity::EntitySet;

use crate::ast;
use crate::check::Checker;
use crate::typed::{LabelId, StmtId, StmtKind};
use crate::warning::Warning;

/// How far before a `case` a comment is looked for, in bytes.
const COMMENT_REACH: usize = 2000;

/// Where a statement starts.
struct Start {
    line: u32,
    /// The blanks that begin the line.
    indentation: Vec<u8>,
    /// Whether only those come before it.
    is_first: bool,
}

impl Checker<'_> {
    pub(in crate::check) fn check_for_empty_body(&mut self, body: ast::StmtId, keyword: &str) {
        if let ast::Stmt {
            kind: ast::StmtKind::Empty,
            origin,
        } = self.ast.stmts[body]
            && self.warns_of(Warning::EmptyBody)
        {
            let warning = Diagnostic::warning(
                origin,
                format!("this `;` is the whole body of the `{keyword}`"),
            );
            self.report(
                Warning::EmptyBody,
                warning.help("remove it, or write `{}` if that is meant"),
            );
        }
    }

    /// Nothing is known of the layout of what a macro makes.
    fn start_of(&self, statement: ast::StmtId) -> Option<Start> {
        let origin = Some(self.ast.stmts[statement].origin).filter(|it| !it.is_expansion())?;
        let (file, offset) = self.reporter.context.sources().locate(origin)?;
        let (place, text) = (file.place(offset), file.line_text(offset));
        let blanks = text
            .iter()
            .take_while(|it| it.is_ascii_whitespace())
            .count();
        Some(Start {
            line: place.line,
            indentation: text[..blanks].into(),
            is_first: place.column as usize == blanks + 1,
        })
    }

    /// Looks at each statement of a block beside the one that follows it.
    pub(in crate::check) fn check_indentation(&mut self, items: &[ast::StmtId]) {
        if !self.warns_of(Warning::MisleadingIndentation) {
            return;
        }
        for &[guard, next] in items.array_windows() {
            if let Some(keyword) = self.seems_to_govern(guard, next) {
                let message = format!(
                    "this is indented as if it were part of the `{keyword}`, and it is not"
                );
                let warning = Diagnostic::warning(self.ast.stmts[next].origin, message);
                let warning = warning.note(
                    self.ast.stmts[guard].origin,
                    "that governs just one statement",
                );
                self.report(Warning::MisleadingIndentation, warning);
            }
        }
    }

    fn seems_to_govern(&self, guard: ast::StmtId, next: ast::StmtId) -> Option<&'static str> {
        use ast::StmtKind::*;
        let (keyword, body) = match self.ast.stmts[guard].kind {
            If(_, Some(otherwise)) => ("else", otherwise),
            If(arms, None) => ("if", self.ast.arms[arms].last()?.1),
            While(_, body) => ("while", body),
            For { body, .. } => ("for", body),
            _ => return None,
        };
        let (body_kind, next_kind) = (self.ast.stmts[body].kind, self.ast.stmts[next].kind);
        if matches!(body_kind, Block(_))
            || matches!(next_kind, Empty | Label(_) | Case(..) | Default)
        {
            return None;
        }
        let [guard, body, next] = [
            self.start_of(guard)?,
            self.start_of(body)?,
            self.start_of(next)?,
        ];
        let is_deeper = next.indentation.len() > guard.indentation.len()
            && next.indentation.starts_with(&guard.indentation);
        let misleads = match body_kind {
            Empty => body.line == guard.line && is_deeper,
            _ => body.is_first && body.indentation == next.indentation && is_deeper,
        };
        // Lines in between may be directives, which make any indentation right for some build.
        (misleads && guard.is_first && next.is_first && next.line == body.line + 1)
            .then_some(keyword)
    }

    /// `intended` are the labels that an empty statement, perhaps with an attribute, comes just before.
    pub(in crate::check) fn check_for_fall_through(&mut self, body: StmtId, intended: &[LabelId]) {
        let (StmtKind::Block(items), true) = (
            self.unit.stmts[body].kind,
            self.warns_of(Warning::ImplicitFallthrough),
        ) else {
            return;
        };
        let items = self.unit.stmt_lists[items].to_vec();
        let (mut is_reached, mut last) = (false, None);
        for (index, &item) in items.iter().enumerate() {
            let statement = self.unit.stmts[item];
            if let (StmtKind::Case(label, ..) | StmtKind::Default(label), Some(last)) =
                (statement.kind, last)
                && is_reached
                && !intended.contains(&label)
                && !self.only_leaves(&items[index..])
                && !self.says_so(last, statement.origin)
            {
                let warning =
                    Diagnostic::warning(statement.origin, "the code above runs on into this case");
                let help = "add a `break`, or the comment `// fall through` if that is meant";
                self.report(Warning::ImplicitFallthrough, warning.help(help));
            }
            is_reached = self.completes(item, is_reached, &mut EntitySet::new());
            last = match statement.kind {
                StmtKind::Case(..) | StmtKind::Default(_) | StmtKind::Label(_) => None,
                StmtKind::Declare(_) => last,
                _ => Some(statement.origin),
            };
        }
    }

    /// Whether the cases at the start of `items` do nothing before they jump away.
    fn only_leaves(&self, items: &[StmtId]) -> bool {
        let mut kinds = items.iter().map(|&it| self.unit.stmts[it].kind);
        let first = kinds.find(|it| !matches!(it, StmtKind::Case(..) | StmtKind::Default(_)));
        first.is_none_or(|it| {
            matches!(
                it,
                StmtKind::Break(_)
                    | StmtKind::Continue(_)
                    | StmtKind::Goto(_)
                    | StmtKind::Return(None)
                    | StmtKind::Label(_)
            )
        })
    }

    /// Whether the text from a statement up to a label speaks of falling, as a comment or a macro may.
    fn says_so(&self, statement: Origin, label: Origin) -> bool {
        let [from, to] = [statement, label].map(|it| self.reporter.context.sources().locate(it));
        let text = from.zip(to).and_then(|((file, from), (other, to))| {
            let text = file
                .bytes()
                .get(from.max(to.saturating_sub(COMMENT_REACH))..to)?;
            (file.name() == other.name()).then(|| text.to_ascii_lowercase())
        });
        text.is_none_or(|text| {
            [&b"fall"[..], b"no break"]
                .iter()
                .any(|it| memchr::memmem::find(&text, it).is_some())
        })
    }
}
