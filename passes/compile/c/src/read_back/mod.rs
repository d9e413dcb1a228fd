//! Reads the tokens or the syntax tree that an external pass has made, as JSON.
//!
//! A tree is [spelled](tree) as tokens and parsed again. So whatever `parse` would refuse is refused
//! here too, and `check` never meets a tree that the grammar cannot make.

mod tokens;
mod tree;

use std::collections::BTreeMap;
use std::sync::Arc;

use callpipe_core::external::{Format, Reader};
use callpipe_core::{
    AnyArtifact, Artifact, Context, Error, NoOptions, Origin, Pass, Places, Result, SourceFile,
    register,
};
use callpipe_ir::Platform;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::arithmetic::DataModel;
use crate::ast::Ast;
use crate::lex::{Lexemes, Tokens};
use crate::parse::Parse;
use crate::preprocess::PpTokens;
use crate::report::{Fallible, Reporter, fail};
use crate::symbol::Symbols;
use crate::token::TokenKind;
use crate::warning::WarningControl;
use tokens::TokenWriter;

register!(Reader {
    kind: Tokens::KIND,
    format: Format::Json,
    read: read_tokens
});

register!(Reader {
    kind: Ast::KIND,
    format: Format::Json,
    read: read_tree
});

/// A token, or a node of the tree.
#[derive(Deserialize)]
struct Item {
    kind: String,
    #[serde(default, alias = "detail")]
    text: String,
    #[serde(rename = "type")]
    ty: Option<String>,
    parent: Option<usize>,
    place: Option<String>,
    #[serde(skip)]
    origin: Origin,
}

fn parse<T: DeserializeOwned>(file: &SourceFile) -> Result<T> {
    serde_json::from_slice(file.bytes())
        .map_err(|why| Error::new(format!("in {}: {why}", file.name())))
}

/// An item without a known place gets its parent's, or else the start of the command's output.
fn find_origins(items: &mut [Item], file: &SourceFile, cx: &Context) {
    let mut places = Places::new(cx.sources());
    for index in 0..items.len() {
        let own = items[index].place.as_ref().and_then(|it| places.origin(it));
        let parent = items[index].parent.and_then(|it| items[..index].get(it));
        items[index].origin = own.or(parent.map(|it| it.origin)).unwrap_or(file.origin(0));
    }
}

fn lexemes_of(artifact: &AnyArtifact) -> Option<&Lexemes> {
    let of_tree = || artifact.downcast_ref::<Ast>().map(|it| &it.lexemes);
    (artifact.downcast_ref::<Tokens>().map(|it| &it.lexemes)).or_else(of_tree)
}

/// A writer with the edition of C and the warnings of what was `sent`.
fn writer_after(sent: &AnyArtifact, cx: &Context) -> Result<TokenWriter> {
    let (standard, model, warnings) = match (sent.downcast_ref::<PpTokens>(), lexemes_of(sent)) {
        (Some(it), _) => (it.standard, it.model, it.warnings.clone()),
        (_, Some(it)) => (it.standard, it.model, it.warnings.clone()),
        _ => (
            Default::default(),
            DataModel::new(cx.target().service::<Platform>()?),
            WarningControl::new(&BTreeMap::new()),
        ),
    };
    let lexemes = Lexemes::new(Symbols::new(), warnings, standard, model);
    Ok(TokenWriter::new(lexemes))
}

fn read_tokens(file: Arc<SourceFile>, sent: &[AnyArtifact], cx: &Context) -> Result<AnyArtifact> {
    #[derive(Deserialize)]
    struct Unit {
        tokens: Vec<Item>,
    }
    let (Unit { mut tokens }, mut writer) = (parse(&file)?, writer_after(&sent[0], cx)?);
    find_origins(&mut tokens, &file, cx);
    let outcome = (tokens.iter()).try_for_each(|it| writer.token(&it.kind, &it.text, it.origin));
    Reporter::new(cx).finish(outcome)?;
    Ok(AnyArtifact::new(writer.finish(file.origin(0))))
}

fn read_tree(file: Arc<SourceFile>, sent: &[AnyArtifact], cx: &Context) -> Result<AnyArtifact> {
    #[derive(Deserialize)]
    struct Unit {
        nodes: Vec<Item>,
    }
    let (Unit { mut nodes }, mut writer) = (parse(&file)?, writer_after(&sent[0], cx)?);
    find_origins(&mut nodes, &file, cx);
    let scratch = writer_after(&sent[0], cx)?;
    let outcome = refuse_pragmas(&sent[0], scratch).and_then(|()| tree::spell(&nodes, &mut writer));
    Reporter::new(cx).finish(outcome)?;
    let mut ast = Parse::run(writer.finish(file.origin(0)), &NoOptions::default(), cx)?;
    // The attribute `optimize` leaves no node.
    if let Some(earlier) = sent[0].downcast_ref::<Ast>() {
        ast.tree.caution = earlier.tree.caution;
    }
    Ok(AnyArtifact::new(ast))
}

/// A tree has no node for a pragma, so one that changes the program would be lost.
fn refuse_pragmas(sent: &AnyArtifact, mut scratch: TokenWriter) -> Fallible<()> {
    if let Some(unit) = sent.downcast_ref::<PpTokens>() {
        for token in unit
            .tokens()
            .iter()
            .filter(|it| it.kind == TokenKind::Pragma)
        {
            scratch.token("pragma", &unit.symbols.text(token.symbol()), token.origin)?;
        }
    }
    let lexemes = lexemes_of(sent).unwrap_or(&scratch.lexemes);
    for &(_, text, origin) in &lexemes.pragmas.obeyed {
        let text = lexemes.symbols.text(text);
        if !text.starts_with("GCC diagnostic") {
            return fail(
                origin,
                format!("a syntax tree from an external pass cannot carry `#pragma {text}`"),
            );
        }
    }
    Ok(())
}
