//! Spells the nodes of a syntax tree as tokens, with only the parentheses that precedence needs.
//!
//! A long sum is a tree as deep as it is long, so each node becomes a list of [pieces](Piece), and
//! those wait on a stack.

use super::Item;
use super::tokens::TokenWriter;
use crate::operator::BinaryOp;
use crate::report::{Fallible, fail};
use crate::token::TokenKind;
use Piece::*;

/// How tightly each sort of expression binds. The binary operators lie between these.
const COMMA: u8 = 0;
const ASSIGNMENT: u8 = 1;
const CONDITIONAL: u8 = 2;
const CAST: u8 = 13;
const UNARY: u8 = 14;
const POSTFIX: u8 = 15;

const UNNAMED: &str = "(unnamed)";

#[derive(Clone, Copy)]
enum Piece<'a> {
    /// Keywords and punctuators, with blanks between them.
    Marks(&'a str),
    /// A token's class and text.
    Token(&'a str, &'a str),
    /// A node, in parentheses if it binds less tightly than this.
    Expression(usize, u8),
    Statement(usize),
    /// A declaration without its `;`.
    Declaration(usize),
    /// Any other node.
    Part(usize),
}

type Pieces<'a> = Option<Vec<Piece<'a>>>;

struct Tree<'a> {
    nodes: &'a [Item],
    children: Vec<Vec<usize>>,
}

pub(super) fn spell(nodes: &[Item], writer: &mut TokenWriter) -> Fallible<()> {
    let (mut children, mut stack) = (vec![Vec::new(); nodes.len()], Vec::new());
    for (index, node) in nodes.iter().enumerate() {
        match node.parent {
            None => stack.push((Statement(index), node.origin)),
            Some(parent) if parent < index => children[parent].push(index),
            Some(_) => return fail(node.origin, format!("node {index} comes before its parent")),
        }
    }
    stack.reverse();
    let tree = Tree { nodes, children };
    while let Some((piece, origin)) = stack.pop() {
        let (index, pieces) = match piece {
            Marks(marks) => {
                for mark in marks.split_whitespace() {
                    let is_keyword = TokenKind::spelled(mark).is_some_and(TokenKind::is_keyword);
                    writer.token(
                        if is_keyword { "keyword" } else { "punctuator" },
                        mark,
                        origin,
                    )?;
                }
                continue;
            }
            Token(class, text) => {
                writer.token(class, text, origin)?;
                continue;
            }
            Expression(index, least) => (index, tree.operand(index, least)),
            Statement(index) => (index, tree.statement(index)),
            Declaration(index) => (index, tree.declaration(index)),
            Part(index) => (index, tree.part(index)),
        };
        let Item { kind, origin, .. } = &nodes[index];
        let Some(pieces) = pieces else {
            let message = format!(
                "node {index}, a `{kind}`, cannot stand there with that detail and those children"
            );
            return fail(*origin, message);
        };
        stack.extend(pieces.into_iter().rev().map(|piece| (piece, *origin)));
    }
    Ok(())
}

fn name(text: &str) -> Piece<'_> {
    Token("identifier", text)
}

fn commas<'a>(items: &[usize], piece: impl Fn(usize) -> Piece<'a>) -> Vec<Piece<'a>> {
    let pairs = items.iter().flat_map(|&item| [Marks(","), piece(item)]);
    pairs.skip(1).collect()
}

fn around<'a>(
    open: &'a str,
    inside: impl IntoIterator<Item = Piece<'a>>,
    close: &'a str,
) -> Vec<Piece<'a>> {
    [Marks(open)]
        .into_iter()
        .chain(inside)
        .chain([Marks(close)])
        .collect()
}

fn argument<'a>(index: usize) -> Piece<'a> {
    Expression(index, ASSIGNMENT)
}

/// An assignment gets parentheses, or it would draw a warning that the source may not have.
fn condition<'a>(index: usize) -> Piece<'a> {
    Expression(index, CONDITIONAL)
}

impl<'a> Tree<'a> {
    fn node(&self, index: usize) -> (&'a str, &'a str, &[usize]) {
        let node = &self.nodes[index];
        (&node.kind, &node.text, &self.children[index])
    }

    fn kind(&self, index: usize) -> &'a str {
        &self.nodes[index].kind
    }

    /// The one child of a node that only says what part that child plays.
    fn inside(&self, index: usize, kind: &str) -> Option<usize> {
        match self.node(index) {
            (own, _, &[child]) if own == kind => Some(child),
            _ => None,
        }
    }

    /// Takes the nodes of these kinds from the start of `rest`.
    fn take<'b>(&self, rest: &mut &'b [usize], kinds: &[&str]) -> &'b [usize] {
        let count = rest
            .iter()
            .take_while(|&&it| kinds.contains(&self.kind(it)))
            .count();
        rest.split_off(..count).unwrap_or_default()
    }

    fn operand(&self, index: usize, least: u8) -> Pieces<'a> {
        let (own, pieces) = self.expression(index)?;
        Some(if own < least {
            around("(", pieces, ")")
        } else {
            pieces
        })
    }

    fn expression(&self, index: usize) -> Option<(u8, Vec<Piece<'a>>)> {
        let builtin =
            |word, args: Vec<Piece<'a>>| [vec![Marks(word)], around("(", args, ")")].concat();
        let pieces = match self.node(index) {
            ("binary", ",", &[a, b]) => {
                return Some((COMMA, vec![Expression(a, COMMA), Marks(","), argument(b)]));
            }
            ("assign", op, &[a, b])
                if op == "=" || BinaryOp::of_assignment(TokenKind::spelled(op)?).is_some() =>
            {
                return Some((
                    ASSIGNMENT,
                    vec![Expression(a, UNARY), Marks(op), argument(b)],
                ));
            }
            ("binary", "?:", &[a, b]) => {
                return Some((
                    CONDITIONAL,
                    vec![Expression(a, CONDITIONAL + 1), Marks("? :"), condition(b)],
                ));
            }
            ("conditional", _, &[a, b, c]) => {
                let pieces = vec![
                    Expression(a, CONDITIONAL + 1),
                    Marks("?"),
                    argument(b),
                    Marks(":"),
                    condition(c),
                ];
                return Some((CONDITIONAL, pieces));
            }
            ("binary", op, &[a, b]) => {
                let own = CONDITIONAL + BinaryOp::with_precedence(TokenKind::spelled(op)?)?.1;
                return Some((
                    own,
                    vec![Expression(a, own), Marks(op), Expression(b, own + 1)],
                ));
            }
            ("cast", _, &[ty, a]) => {
                return Some((
                    CAST,
                    vec![Marks("("), Declaration(ty), Marks(")"), Expression(a, CAST)],
                ));
            }
            ("compound-literal", _, &[ty, list]) => {
                return Some((
                    CAST,
                    vec![Marks("("), Declaration(ty), Marks(")"), argument(list)],
                ));
            }
            ("unary", op @ ("+" | "-" | "~" | "!" | "&" | "*" | "__real__" | "__imag__"), &[a]) => {
                return Some((UNARY, vec![Marks(op), Expression(a, CAST)]));
            }
            ("unary", op @ ("++" | "--" | "sizeof" | "_Alignof"), &[a]) => {
                return Some((UNARY, vec![Marks(op), Expression(a, UNARY)]));
            }
            ("sizeof", _, &[ty]) => return Some((UNARY, builtin("sizeof", vec![Declaration(ty)]))),
            ("alignof", _, &[ty]) => {
                return Some((UNARY, builtin("_Alignof", vec![Declaration(ty)])));
            }
            ("label-address", label, []) => return Some((UNARY, vec![Marks("&&"), name(label)])),
            ("name", text, []) => vec![name(text)],
            ("constant", word @ ("true" | "false" | "nullptr"), []) => vec![Marks(word)],
            ("constant", text, []) => vec![Token(
                self.nodes[index].ty.as_deref().unwrap_or("constant"),
                text,
            )],
            ("string", text, []) => vec![Token("string", text)],
            ("postfix", op @ ("++" | "--"), &[a]) => vec![Expression(a, POSTFIX), Marks(op)],
            ("call", _, &[callee, ref args @ ..]) => [
                vec![Expression(callee, POSTFIX)],
                around("(", commas(args, argument), ")"),
            ]
            .concat(),
            ("index", _, &[a, b]) => vec![
                Expression(a, POSTFIX),
                Marks("["),
                Expression(b, COMMA),
                Marks("]"),
            ],
            ("member", text, &[a]) => {
                let (op, member) =
                    text.split_at_checked(if text.starts_with("->") { 2 } else { 1 })?;
                vec![
                    Expression(a, POSTFIX),
                    Marks(Some(op).filter(|&it| it == "." || it == "->")?),
                    name(member),
                ]
            }
            ("braces", _, items) => around("{", commas(items, argument), "}"),
            ("designated", _, &[ref path @ .., value]) => (path
                .iter()
                .copied()
                .map(Part)
                .chain([Marks("="), argument(value)]))
            .collect(),
            ("generic", _, &[value, ref cases @ ..]) => builtin(
                "_Generic",
                [vec![argument(value), Marks(",")], commas(cases, Part)].concat(),
            ),
            ("statement-expression", _, items) => {
                around("( {", items.iter().copied().map(Statement), "} )")
            }
            ("va-arg", _, &[a, ty]) => builtin(
                "__builtin_va_arg",
                vec![argument(a), Marks(","), Declaration(ty)],
            ),
            ("convert-vector", _, &[a, ty]) => builtin(
                "__builtin_convertvector",
                vec![argument(a), Marks(","), Declaration(ty)],
            ),
            ("offsetof", _, &[ty, first, ref path @ ..])
                if let ("at-member", member, []) = self.node(first) =>
            {
                let start = [Declaration(ty), Marks(","), name(member)].into_iter();
                builtin(
                    "__builtin_offsetof",
                    start.chain(path.iter().copied().map(Part)).collect(),
                )
            }
            ("types-compatible", _, types) => {
                builtin("__builtin_types_compatible_p", commas(types, Declaration))
            }
            ("choose", _, args) => builtin("__builtin_choose_expr", commas(args, argument)),
            _ => return None,
        };
        Some((POSTFIX, pieces))
    }

    fn statement(&self, index: usize) -> Pieces<'a> {
        Some(match self.node(index) {
            ("empty", _, []) => vec![Marks(";")],
            ("declaration", ..) => vec![Declaration(index), Marks(";")],
            ("function", ..) => vec![Declaration(index)],
            ("static-assert", _, &[test]) => around("_Static_assert (", [argument(test)], ") ;"),
            ("static-assert", _, &[test, message]) => around(
                "_Static_assert (",
                [argument(test), Marks(","), Part(message)],
                ") ;",
            ),
            ("block", _, items) => around("{", items.iter().copied().map(Statement), "}"),
            ("if", _, parts) => self.if_statement(parts)?,
            (word @ ("switch" | "while"), _, &[test, body]) => {
                vec![
                    Marks(word),
                    Marks("("),
                    condition(test),
                    Marks(")"),
                    Statement(body),
                ]
            }
            ("do", _, &[body, test]) => {
                vec![
                    Marks("do"),
                    Statement(body),
                    Marks("while ("),
                    condition(self.inside(test, "while")?),
                    Marks(") ;"),
                ]
            }
            ("for", _, &[first, ref middle @ .., body]) => {
                let [test, step] = ["while", "step"]
                    .map(|kind| middle.iter().find_map(|&it| self.inside(it, kind)));
                if middle.len() != test.iter().chain(&step).count() {
                    return None;
                }
                let mut pieces = vec![Marks("for ("), Statement(first)];
                pieces.extend(test.map(condition).into_iter().chain([Marks(";")]));
                pieces.extend(
                    step.map(|it| Expression(it, COMMA))
                        .into_iter()
                        .chain([Marks(")"), Statement(body)]),
                );
                pieces
            }
            ("label", label, []) => vec![name(label), Marks(":")],
            ("case", _, &[value]) => vec![Marks("case"), condition(value), Marks(":")],
            ("case", _, &[low, high]) => vec![
                Marks("case"),
                condition(low),
                Marks("..."),
                condition(high),
                Marks(":"),
            ],
            ("default", _, []) => vec![Marks("default :")],
            ("local-label", label, []) => vec![Marks("__label__"), name(label), Marks(";")],
            ("goto", label, []) => vec![Marks("goto"), name(label), Marks(";")],
            ("goto", "", &[target]) => vec![Marks("goto *"), Expression(target, CAST), Marks(";")],
            (word @ ("break" | "continue" | "return"), _, []) => vec![Marks(word), Marks(";")],
            ("return", _, &[value]) => vec![Marks("return"), Expression(value, COMMA), Marks(";")],
            ("asm", template, mut parts) => {
                let mut pieces = vec![Marks("asm ("), Token("string", template)];
                for kind in ["output", "input", "clobber"]
                    .into_iter()
                    .take(3 * parts.len().min(1))
                {
                    pieces.push(Marks(":"));
                    pieces.extend(commas(self.take(&mut parts, &[kind]), Part));
                }
                if let labels @ [_, ..] = self.take(&mut parts, &["target"]) {
                    pieces[0] = Marks("asm goto (");
                    pieces.push(Marks(":"));
                    pieces.extend(commas(labels, Part));
                }
                self.take(&mut parts, &["extended"]);
                pieces.push(parts.is_empty().then_some(Marks(") ;"))?);
                pieces
            }
            _ => vec![Expression(index, COMMA), Marks(";")],
        })
    }

    fn if_statement(&self, parts: &[usize]) -> Pieces<'a> {
        let (mut pieces, (arms, last)) = (Vec::new(), parts.as_chunks());
        for (position, &[test, then]) in arms.iter().enumerate() {
            let test = if position == 0 {
                test
            } else {
                self.inside(test, "else-if")?
            };
            pieces.extend([
                Marks(if position == 0 { "if (" } else { "else if (" }),
                condition(test),
                Marks(")"),
            ]);
            let body = self.inside(then, "then")?;
            // An `if` at the end of the body would take the `else` that follows.
            match self.kind(body) {
                "if" | "while" | "for" | "switch" if 2 * position + 2 < parts.len() => {
                    pieces.extend(around("{", [Statement(body)], "}"))
                }
                _ => pieces.push(Statement(body)),
            }
        }
        if let &[otherwise] = last {
            pieces.extend([Marks("else"), Statement(self.inside(otherwise, "else")?)]);
        }
        (!arms.is_empty()).then_some(pieces)
    }

    /// Its detail has the specifiers, and then the name if there is just one declarator.
    fn declaration(&self, index: usize) -> Pieces<'a> {
        let (kind @ ("declaration" | "function" | "parameter" | "type"), detail, mut rest) =
            self.node(index)
        else {
            return None;
        };
        let (mut specifiers, mut words) = (Vec::new(), detail.split_whitespace().peekable());
        let (mut has_base, mut declared) = (false, None);
        while let Some(word) = words.next() {
            match word {
                "(no" => _ = words.next_if_eq(&"type)")?,
                "struct" | "union" | "enum" => {
                    let body = self.take(&mut rest, &["members", "enumerators", "no-members"]);
                    specifiers.extend(self.tag(word, words.next()?, body)?);
                }
                "typeof" | "typeof_unqual" | "_BitInt" | "_Atomic"
                    if word != "_Atomic"
                        || rest.first().is_some_and(|&it| self.kind(it) == "type")
                            && words
                                .peek()
                                .is_none_or(|it| !it.starts_with("typeof") && *it != word) =>
                {
                    let of = *rest.split_off_first()?;
                    let of = if self.kind(of) == "type" {
                        Declaration(of)
                    } else {
                        Expression(of, COMMA)
                    };
                    specifiers.extend([Marks(word), Marks("("), of, Marks(")")]);
                }
                "typedef" | "extern" | "static" | "auto" | "register" | "_Thread_local"
                | "constexpr" | "inline" | "_Noreturn" | "const" | "volatile" | "restrict"
                | "_Atomic"
                    if !has_base =>
                {
                    specifiers.push(Marks(word));
                    continue;
                }
                "void" | "_Bool" | "char" | "short" | "int" | "long" | "signed" | "unsigned"
                | "__int128" | "float" | "double" | "_Complex" | "__auto_type" => {
                    specifiers.push(Marks(word))
                }
                _ if word.starts_with("_Float") && TokenKind::spelled(word).is_some() => {
                    specifiers.push(Marks(word))
                }
                _ if !has_base => specifiers.push(name(word)),
                _ => declared = words.peek().is_none().then_some(Some(word))?,
            }
            has_base = true;
        }
        // After the body of a struct, they would be taken for its own.
        let mut pieces = Vec::from_iter(
            self.take(&mut rest, &["attribute"])
                .iter()
                .copied()
                .map(Part),
        );
        pieces.extend(specifiers);
        let is_member = self.nodes[index]
            .parent
            .is_some_and(|it| self.kind(it) == "members");
        let several = self.take(&mut rest, &["declarator"]);
        for (position, &each) in several.iter().enumerate() {
            let (_, text, mut parts) = self.node(each);
            pieces.extend((position > 0).then_some(Marks(",")));
            pieces.extend(self.declarator(
                Some(text).filter(|&it| it != UNNAMED),
                &mut parts,
                is_member,
            )?);
            parts.is_empty().then_some(())?;
        }
        if several.is_empty() {
            pieces.extend(self.declarator(declared, &mut rest, is_member)?);
        }
        if kind == "function" {
            pieces.extend(
                self.take(&mut rest, &["declaration", "block"])
                    .iter()
                    .copied()
                    .map(Statement),
            );
        }
        rest.is_empty().then_some(pieces)
    }

    fn tag(&self, keyword: &'a str, tag: &'a str, body: &[usize]) -> Pieces<'a> {
        let (kind, _, mut rest) = match *body {
            [] => ("no-members", "", &[][..]),
            [body] => self.node(body),
            _ => return None,
        };
        let mut pieces = vec![Marks(keyword)];
        pieces.extend(
            self.take(&mut rest, &["attribute"])
                .iter()
                .copied()
                .map(Part),
        );
        pieces.extend((tag != UNNAMED).then_some(name(tag)));
        pieces.extend(
            (self.take(&mut rest, &["type"]).iter()).flat_map(|&it| [Marks(":"), Declaration(it)]),
        );
        match kind {
            "members" => pieces.extend(around("{", rest.iter().copied().map(Statement), "}")),
            "enumerators" => pieces.extend(around("{", commas(rest, Part), "}")),
            _ => rest.is_empty().then_some(())?,
        }
        Some(pieces)
    }

    /// The derivations go from the name outwards, so what is written before it is gathered backwards.
    fn declarator(
        &self,
        declared: Option<&'a str>,
        rest: &mut &[usize],
        is_member: bool,
    ) -> Pieces<'a> {
        let (mut before, mut after, mut is_pointer) =
            (Vec::new(), Vec::from_iter(declared.map(name)), false);
        for &each in self.take(rest, &["pointer", "array", "parameters"]) {
            let was_pointer = std::mem::replace(&mut is_pointer, self.kind(each) == "pointer");
            if is_pointer {
                before.push(Part(each));
                continue;
            } else if was_pointer {
                before.push(Marks("("));
                after.push(Marks(")"));
            }
            after.push(Part(each));
        }
        let mut pieces = Vec::from_iter(before.into_iter().rev().chain(after));
        let attributes = self
            .take(rest, &["asm-label", "attribute"])
            .iter()
            .copied()
            .map(Part);
        match (self.take(rest, &["value"]), is_member) {
            ([], _) => pieces.extend(attributes),
            (&[width], true) => pieces.extend(
                [Marks(":"), condition(self.inside(width, "value")?)]
                    .into_iter()
                    .chain(attributes),
            ),
            (&[value], false) => pieces
                .extend(attributes.chain([Marks("="), argument(self.inside(value, "value")?)])),
            _ => return None,
        }
        Some(pieces)
    }

    fn part(&self, index: usize) -> Pieces<'a> {
        Some(match self.node(index) {
            ("pointer", qualifiers, []) => vec![Marks("*"), Marks(qualifiers)],
            ("array", words, []) => around("[", [Marks(words)], "]"),
            ("array", words, &[length]) => around("[", [Marks(words), argument(length)], "]"),
            ("parameters", "", all) => around("(", commas(all, Declaration), ")"),
            ("parameters", "and ...", []) => vec![Marks("( ... )")],
            ("parameters", "and ...", all) => around("(", commas(all, Declaration), ", ... )"),
            ("attribute", "_Alignas", &[bytes]) => around("_Alignas (", [condition(bytes)], ")"),
            ("attribute", word, []) => around("__attribute__ ( (", [name(word)], ") )"),
            ("attribute", word, args) => around(
                "__attribute__ ( (",
                [vec![name(word)], around("(", commas(args, argument), ")")].concat(),
                ") )",
            ),
            ("asm-label", text, []) => around("asm (", [Token("string", text)], ")"),
            ("target", label, []) => vec![name(label)],
            ("message" | "clobber", text, []) => vec![Token("string", text)],
            ("output" | "input", text, &[value]) => {
                let named = text.strip_prefix('[').and_then(|it| it.split_once("] "));
                let mut pieces =
                    named.map_or(Vec::new(), |(word, _)| around("[", [name(word)], "]"));
                pieces.push(Token("string", named.map_or(text, |it| it.1)));
                [pieces, around("(", [Expression(value, COMMA)], ")")].concat()
            }
            ("enumerator", text, mut parts) => self
                .declarator(Some(text), &mut parts, false)
                .filter(|_| parts.is_empty())?,
            ("at-member", member, []) => vec![Marks("."), name(member)],
            ("at-index", _, &[at]) => around("[", [condition(at)], "]"),
            ("at-range", _, &[low, high]) => {
                around("[", [condition(low), Marks("..."), condition(high)], "]")
            }
            ("association", _, &[value]) => vec![Marks("default :"), argument(value)],
            ("association", _, &[ty, value]) => vec![Declaration(ty), Marks(":"), argument(value)],
            _ => return None,
        })
    }
}
