//! Statements (C17 6.8).

use callpipe_core::{Diagnostic, Origin};

use super::Parser;
use crate::ast::{self, AsmOperand, ExprId, Stmt, StmtId, StmtKind};
use crate::list::List;
use crate::report::{Fallible, fail};
use crate::token::TokenKind::{self, *};

impl Parser<'_> {
    #[inline]
    pub(super) fn stmt(&mut self, kind: StmtKind, origin: Origin) -> StmtId {
        self.tree.stmts.push(Stmt { kind, origin })
    }

    /// block = "{" block-item* "}"; also returns the place of the `}`
    pub(super) fn block(&mut self) -> Fallible<(List<StmtId>, Origin)> {
        let open = self.next.origin;
        self.expect(LeftBrace)?;
        let items = self.tree.stmt_lists.open();
        self.scoped(|parser| {
            while !matches!(parser.next.kind, RightBrace | End) {
                parser.item(Self::block_item)?;
            }
            Ok(())
        })?;
        Ok((self.tree.stmt_lists.close(items), self.close_brace(open)?))
    }

    /// block-item = label | declaration | "__label__" name ("," name)* ";" | statement
    fn block_item(&mut self) -> Fallible<StmtId> {
        if self.at_label() {
            return self.label();
        }
        while self.at(Extension)
            && (self.starts_specifiers(self.peek(1))
                || matches!(self.peek(1).kind, Extension | StaticAssert))
        {
            self.advance();
        }
        if self.at_standard_attributes()
            && !self.starts_specifiers(self.peek(self.standard_attributes_length()))
        {
            self.ignored_attributes()?;
            return self.nested(Self::block_item);
        }
        if self.at_declaration() {
            return self.declaration(false);
        }
        if !self.eat(Label) {
            return self.unlabeled_statement();
        }
        loop {
            let origin = self.next.origin;
            let name = self.identifier("a label")?;
            let declared = self.stmt(StmtKind::LocalLabel(name), origin);
            if !self.eat(Comma) {
                self.expect(Semicolon)?;
                return Ok(declared);
            }
            self.tree.stmt_lists.push(declared);
        }
    }

    fn at_label(&self) -> bool {
        matches!(self.next.kind, Case | Default)
            || self.at(Identifier) && self.peek(1).kind == Colon
    }

    /// label = (name | "case" conditional ("..." conditional)? | "default") ":"
    fn label(&mut self) -> Fallible<StmtId> {
        let token = self.advance();
        let kind = match token.kind {
            Case => StmtKind::Case(
                self.conditional()?,
                if self.eat(Ellipsis) {
                    Some(self.conditional()?)
                } else {
                    None
                },
            ),
            Default => StmtKind::Default,
            _ => StmtKind::Label(token.symbol()),
        };
        self.expect(Colon)?;
        if token.kind == Identifier && self.at(Attribute) {
            self.ignored_attributes()?;
        }
        Ok(self.stmt(kind, token.origin))
    }

    /// statement = label* unlabeled-statement, as the body of another statement
    fn body(&mut self) -> Fallible<StmtId> {
        let origin = self.next.origin;
        let items = self.tree.stmt_lists.open();
        while self.at_label() {
            let label = self.label()?;
            self.tree.stmt_lists.push(label);
        }
        self.ignored_attributes()?;
        if self.at_declaration() {
            let error = Diagnostic::error(
                self.next.origin,
                "a declaration cannot be the body of a statement",
            );
            return Err(error.help("put `{` and `}` around it").into());
        }
        let statement = self.scoped(Self::unlabeled_statement)?;
        if self.tree.stmt_lists.pushed(&items).is_empty() {
            return Ok(statement);
        }
        self.tree.stmt_lists.push(statement);
        let items = self.tree.stmt_lists.close(items);
        Ok(self.stmt(StmtKind::Block(items), origin))
    }

    fn unlabeled_statement(&mut self) -> Fallible<StmtId> {
        let origin = self.next.origin;
        let kind = match self.next.kind {
            LeftBrace => StmtKind::Block(self.nested(Self::block)?.0),
            If | Switch | While | Do | For => {
                let keyword = self.advance().kind;
                self.nested(|parser| parser.scoped(|parser| parser.control_statement(keyword)))?
            }
            Goto | Break | Continue | Return => {
                let kind = match self.advance().kind {
                    Goto if self.eat(Star) => StmtKind::ComputedGoto(self.expression()?),
                    Goto => StmtKind::Goto(self.identifier("a label")?),
                    Break => StmtKind::Break,
                    Continue => StmtKind::Continue,
                    _ => StmtKind::Return(self.expression_before(Semicolon)?),
                };
                self.expect(Semicolon)?;
                kind
            }
            Asm => self.asm()?,
            Else => {
                let error = Diagnostic::error(origin, "this `else` has no `if` just before it");
                return Err(error
                    .help("look for a `;` after the `if`'s condition, or for missing braces")
                    .into());
            }
            _ => {
                let kind = self
                    .expression_before(Semicolon)?
                    .map_or(StmtKind::Empty, StmtKind::Expr);
                self.expect(Semicolon)?;
                kind
            }
        };
        Ok(self.stmt(kind, origin))
    }

    fn expression_before(&mut self, end: TokenKind) -> Fallible<Option<ExprId>> {
        if self.at(end) {
            Ok(None)
        } else {
            self.expression().map(Some)
        }
    }

    /// The selection and iteration statements, after their keyword.
    fn control_statement(&mut self, keyword: TokenKind) -> Fallible<StmtKind> {
        Ok(match keyword {
            If => self.if_chain()?,
            Switch => StmtKind::Switch(self.parenthesized(Self::expression)?, self.body()?),
            While => StmtKind::While(self.parenthesized(Self::expression)?, self.body()?),
            Do => {
                let body = self.body()?;
                self.expect(While)?;
                let condition = self.parenthesized(Self::expression)?;
                self.expect(Semicolon)?;
                StmtKind::DoWhile(body, condition)
            }
            _ => self.for_loop()?,
        })
    }

    /// if-chain = "(" expression ")" statement ("else" "if" if-chain | "else" statement)?
    fn if_chain(&mut self) -> Fallible<StmtKind> {
        let arms = self.tree.arms.open();
        let otherwise = loop {
            let arm = (self.parenthesized(Self::expression)?, self.body()?);
            self.tree.arms.push(arm);
            if !self.eat(Else) {
                break None;
            }
            if !self.eat(If) {
                break Some(self.body()?);
            }
        };
        Ok(StmtKind::If(self.tree.arms.close(arms), otherwise))
    }

    /// for-loop = "(" (declaration | expression? ";") expression? ";" expression? ")" statement
    fn for_loop(&mut self) -> Fallible<StmtKind> {
        self.expect(LeftParen)?;
        let origin = self.next.origin;
        let first = if self.at_declaration() {
            self.declaration(false)?
        } else {
            let kind = self
                .expression_before(Semicolon)?
                .map_or(StmtKind::Empty, StmtKind::Expr);
            self.expect(Semicolon)?;
            self.stmt(kind, origin)
        };
        let condition = self.expression_before(Semicolon)?;
        self.expect(Semicolon)?;
        let step = self.expression_before(RightParen)?;
        self.expect(RightParen)?;
        Ok(StmtKind::For {
            first,
            condition,
            step,
            body: self.body()?,
        })
    }

    /// asm = "asm" qualifier* "(" string (":" operands (":" operands (":" clobbers (":" labels)?)?)?)? ")" ";"
    pub(super) fn asm(&mut self) -> Fallible<StmtKind> {
        self.advance();
        // No `asm` is ever moved or dropped, so `volatile` adds nothing.
        let mut is_goto = false;
        while matches!(self.next.kind, Volatile | Inline | Const | Goto) {
            is_goto |= self.at(Goto);
            self.advance();
        }
        self.expect(LeftParen)?;
        let asm = ast::Asm {
            template: self.string()?,
            is_extended: self.at(Colon),
            outputs: self.asm_section(Self::asm_operand)?,
            inputs: self.asm_section(Self::asm_operand)?,
            clobbers: self.asm_section(Self::string)?,
            labels: self.asm_section(|this| this.identifier("a label"))?,
        };
        if is_goto == asm.labels.is_empty() {
            return fail(
                self.next.origin,
                "`asm goto`, and no other `asm`, lists labels",
            );
        }
        self.expect(RightParen)?;
        self.expect(Semicolon)?;
        Ok(StmtKind::Asm(self.tree.asms.push(asm)))
    }

    fn asm_section<T>(&mut self, rule: fn(&mut Self) -> Fallible<T>) -> Fallible<Vec<T>> {
        let mut items = Vec::new();
        let mut has_more = self.eat(Colon) && !matches!(self.next.kind, Colon | RightParen);
        while has_more {
            items.push(rule(self)?);
            has_more = self.eat(Comma);
        }
        Ok(items)
    }

    /// asm-operand = ("[" name "]")? string "(" expression ")"
    fn asm_operand(&mut self) -> Fallible<AsmOperand> {
        let mut name = None;
        if self.eat(LeftBracket) {
            name = Some(self.identifier("the operand's name")?);
            self.expect(RightBracket)?;
        }
        Ok(AsmOperand {
            name,
            constraint: self.string()?,
            value: self.parenthesized(Self::expression)?,
        })
    }
}
