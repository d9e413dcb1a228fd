//! Blocks, their terminators, and `phi`.

use std::borrow::Cow;

use callpipe_core::{Error, Origin, Result};
use callpipe_ir::{self as ir, Block, Instruction, Op, Terminator};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Body, Typed};
use crate::read::operand::Operand;
use crate::read::scan::{Kind, Token};
use crate::read::types::{Scalar, Type};

/// The blocks of the text.
#[derive(Default)]
pub struct Blocks<'a> {
    all: Vec<SourceBlock<'a>>,
    by_name: FxHashMap<Cow<'a, [u8]>, usize>,
    /// The one that is being translated.
    current: usize,
    /// Each of our blocks that has edges to these, with the one that it is the end of.
    exits: Vec<(Block, usize)>,
}

#[derive(Default)]
struct SourceBlock<'a> {
    /// The position of its first instruction.
    start: usize,
    successors: Vec<Token<'a>>,
    /// Our block at which it begins, if it can be reached.
    block: Option<Block>,
    phis: Vec<Phi<'a>>,
    is_begun: bool,
    /// Whether a loop that need not end comes back to it.
    may_be_endless: bool,
}

struct Phi<'a> {
    ty: Type,
    /// The value from each predecessor.
    incoming: FxHashMap<usize, Operand<'a>>,
    origin: Origin,
}

impl<'a> Body<'a, '_> {
    /// `numbered` is how many parameters have numbers, and so the number of an unnamed first block.
    pub(super) fn translate_blocks(&mut self, numbered: usize) -> Result<()> {
        self.find_blocks(numbered)?;
        let order = self.reverse_postorder()?;
        let mut reached = order.clone();
        reached.sort_unstable();
        for index in reached {
            self.blocks.all[index].block = Some(match index {
                0 => self.builder.entry(),
                _ => self.builder.add_block(),
            });
        }
        let function = self.global.name;
        for block in self.unit.labels.get(function.text).into_iter().flatten() {
            self.block_named(*block)?;
            let label = self.unit.label(function, block.text)?;
            self.builder.labels.push(label);
        }
        for index in order {
            self.translate_block(index)?;
        }
        self.pass_arguments()?;
        for source in self.blocks.all.iter().filter(|it| it.may_be_endless) {
            let block = source.block.expect("an edge leads to it");
            let first = self.builder.first(block);
            (self.builder).insert(Instruction::new(Op::Endless, &[]), block, first);
        }
        Ok(())
    }

    fn find_blocks(&mut self, numbered: usize) -> Result<()> {
        let (tokens, blocks) = (&self.unit.text.tokens, &mut self.blocks);
        let starting_at = |start| SourceBlock {
            start,
            ..SourceBlock::default()
        };
        if tokens[self.code.body.start].kind != Kind::Label {
            let name = numbered.to_string().into_bytes();
            blocks.by_name.insert(name.into(), 0);
            blocks.all.push(starting_at(self.code.body.start));
        }
        let mut depth = 0;
        for position in self.code.body.clone() {
            let token = tokens[position];
            depth += i64::from(token.is("(")) - i64::from(token.is(")"));
            if token.kind == Kind::Label && depth == 0 {
                let earlier = blocks.by_name.insert(token.text.into(), blocks.all.len());
                if earlier.is_some() {
                    let origin = self.unit.text.origin(token);
                    return Err(Error::at(origin, "this block is defined twice"));
                }
                blocks.all.push(starting_at(position + 1));
            } else if token.is("label")
                && !tokens[position - 1].is("unwind")
                && let Some(last) = blocks.all.last_mut()
            {
                last.successors.push(tokens[position + 1]);
            }
        }
        Ok(())
    }

    fn block_named(&self, name: Token) -> Result<usize> {
        self.blocks.by_name.get(name.text).copied().ok_or_else(|| {
            let message = format!("there is no block `%{}`", name.string());
            Error::at(self.unit.text.origin(name), message)
        })
    }

    fn reverse_postorder(&self) -> Result<Vec<usize>> {
        let all = &self.blocks.all;
        let (mut order, mut is_seen) = (Vec::new(), vec![false; all.len()]);
        let mut stack = vec![(0, all[0].successors.iter())];
        is_seen[0] = true;
        while let Some((index, successors)) = stack.last_mut() {
            let Some(&name) = successors.next_back() else {
                order.push(*index);
                stack.pop();
                continue;
            };
            let next = self.block_named(name)?;
            if !std::mem::replace(&mut is_seen[next], true) {
                stack.push((next, all[next].successors.iter()));
            }
        }
        order.reverse();
        Ok(order)
    }

    pub(super) fn is_in_first_block(&self) -> bool {
        self.blocks.current == 0
    }

    fn translate_block(&mut self, index: usize) -> Result<()> {
        let source = &mut self.blocks.all[index];
        (self.blocks.current, source.is_begun) = (index, true);
        self.cursor.position = source.start;
        self.builder.switch_to(source.block.expect("it is reached"));
        loop {
            self.builder.origin = self.cursor.origin();
            let name = (self.cursor.peek().kind == Kind::Local).then(|| self.cursor.advance());
            if name.is_some() {
                self.cursor.expect("=")?;
            }
            let opcode = self.cursor.take(Kind::Word, "an instruction")?.word();
            let (value, terminator) = match opcode {
                "invoke" => {
                    let result = self.call(true)?;
                    self.cursor.expect("to")?;
                    let next = self.target()?;
                    self.cursor.expect("unwind")?;
                    self.cursor.expect("label")?;
                    self.cursor.advance();
                    (result, Some(Terminator::jump(next)))
                }
                "br" => (Typed::void(), Some(self.branch()?)),
                "switch" => (Typed::void(), Some(self.switch()?)),
                "indirectbr" => (Typed::void(), Some(self.indirect_branch()?)),
                "ret" => (Typed::void(), Some(self.ret()?)),
                "unreachable" => (Typed::void(), Some(Terminator::unreachable())),
                _ => (self.instruction(opcode, name)?, None),
            };
            if let Some(name) = name {
                self.define(name.text.into(), value)?;
            }
            match terminator {
                Some(terminator) => return self.finish_block(terminator),
                None => self.attachments("")?,
            };
        }
    }

    fn finish_block(&mut self, mut terminator: Terminator) -> Result<()> {
        let start = self.cursor;
        if let Some((_, weights)) = self.attachments("prof")?.split_once("\"branch_weights\"") {
            let weight = |text: &str| text.trim_end_matches([',', ' ', '}']).parse().ok();
            let weights = Vec::from_iter(weights.split("i32 ").filter_map(weight));
            if terminator.condition().is_some() && weights.len() == 2 {
                terminator.set_weights(&weights);
            }
        }
        self.cursor = start;
        let properties = self.attachments("llvm.loop")?;
        if self.cursor.position != self.code.body.end && self.cursor.peek().kind != Kind::Label {
            return Err(self.cursor.expected("the label of the next block"));
        }
        let says_it_ends = |name: &str| {
            let node = self.unit.text.metadata.get(name.as_bytes());
            node.is_some_and(|&node| node == "!{!\"llvm.loop.mustprogress\"}")
        };
        let facts = self.global.facts;
        let must_end = facts.must_progress
            || facts.will_return
            || (properties.split(|c: char| !c.is_ascii_digit()).take(256)).any(says_it_ends);
        if !must_end {
            // Every cycle has an edge to a block that is no later in reverse postorder.
            for name in std::mem::take(&mut self.blocks.all[self.blocks.current].successors) {
                let index = self.block_named(name)?;
                let target = &mut self.blocks.all[index];
                target.may_be_endless |= target.is_begun;
            }
        }
        self.leave(terminator);
        Ok(())
    }

    /// Ends our current block with edges that are some of those of LLVM's.
    fn leave(&mut self, terminator: Terminator) {
        let exit = (self.builder.block(), self.blocks.current);
        self.blocks.exits.push(exit);
        self.builder.terminate(terminator);
    }

    /// `label %name`
    fn target(&mut self) -> Result<Block> {
        self.cursor.expect("label")?;
        let name = self.cursor.take(Kind::Local, "a block")?;
        let block = self.blocks.all[self.block_named(name)?].block;
        block.ok_or_else(|| self.error("this is not in a block of its own"))
    }

    fn branch(&mut self) -> Result<Terminator> {
        if self.cursor.peek().is("label") {
            return self.target().map(Terminator::jump);
        }
        let condition = self.single(&Type::Int(1))?;
        self.cursor.expect(",")?;
        let if_true = self.target()?;
        self.cursor.expect(",")?;
        Ok(Terminator::branch(condition, if_true, self.target()?))
    }

    fn switch(&mut self) -> Result<Terminator> {
        let Typed { ty, parts } = self.typed()?;
        let Some(scalar @ Scalar::Int(_)) = ty.scalar() else {
            return Err(self.unsuited("switch", &ty));
        };
        self.cursor.expect(",")?;
        let default = self.target()?;
        self.cursor.expect("[")?;
        let mut cases = Vec::new();
        while !self.cursor.eat("]") {
            let case = self.single(&ty)?;
            let case = self.builder.as_number(case);
            let case = case.ok_or_else(|| self.error("a case must be a number"))?;
            self.cursor.expect(",")?;
            cases.push((case, case, self.target()?));
        }
        if scalar.container() != ir::Type::I128 {
            return Ok(Terminator::switch(
                parts[0],
                scalar.container(),
                cases,
                default,
            ));
        }
        for (case, _, block) in cases {
            let is_it = self.builder.binary_with(Op::Eq, parts[0], case);
            let next = self.builder.add_block();
            self.leave(Terminator::branch(is_it, block, next));
            self.builder.switch_to(next);
        }
        Ok(Terminator::jump(default))
    }

    fn indirect_branch(&mut self) -> Result<Terminator> {
        let address = self.single(&Type::Pointer)?;
        self.cursor.expect(",")?;
        self.cursor.expect("[")?;
        let mut unused = FxHashSet::from_iter(self.builder.labels.iter().copied());
        let mut targets = Vec::new();
        while !self.cursor.eat("]") {
            self.cursor.eat(",");
            let label = (self.unit).label(self.global.name, self.cursor.peek_second().text)?;
            let block = self.target()?;
            if !unused.remove(&label) {
                continue;
            }
            targets.push((label, block));
        }
        Ok(Terminator::indirect_jump(address, targets))
    }

    pub(super) fn phi(&mut self) -> Result<Typed> {
        let ty = self.cursor.ty()?;
        let mut incoming = FxHashMap::default();
        while incoming.is_empty() || self.cursor.eat_comma_before_operand() {
            self.cursor.expect("[")?;
            let operand = self.cursor.operand(&ty)?;
            self.cursor.expect(",")?;
            let from = self.cursor.take(Kind::Local, "a block")?;
            incoming.insert(self.block_named(from)?, operand);
            self.cursor.expect("]")?;
        }
        let (block, origin) = (self.builder.block(), self.builder.origin);
        if self.is_in_first_block() || self.blocks.all[self.blocks.current].block != Some(block) {
            return Err(self.error("a `phi` cannot stand here"));
        }
        let scalars = self.scalars(&ty)?;
        let add = |scalar: Scalar| self.builder.add_parameter(block, scalar.container());
        let value = Typed::new(ty.clone(), scalars.into_iter().map(add));
        let phis = &mut self.blocks.all[self.blocks.current].phis;
        phis.push(Phi {
            ty,
            incoming,
            origin,
        });
        Ok(value)
    }

    /// Gives each edge the values that the `phi`s of its target list for it.
    fn pass_arguments(&mut self) -> Result<()> {
        let phis: FxHashMap<_, _> = (self.blocks.all.iter_mut())
            .filter_map(|source| Some((source.block?, std::mem::take(&mut source.phis))))
            .collect();
        for (block, from) in std::mem::take(&mut self.blocks.exits) {
            self.builder.switch_to(block);
            for edge in 0..self.builder.terminator(block).edges.len() {
                let target = self.builder.terminator(block).edges[edge].block;
                for phi in phis.get(&target).into_iter().flatten() {
                    self.builder.origin = phi.origin;
                    let missing = || self.error("this `phi` has no value for one predecessor");
                    let operand = phi.incoming.get(&from).ok_or_else(missing)?;
                    let parts = self.evaluate(&phi.ty, operand)?.parts;
                    self.builder.edge_args_mut(block, edge).extend(parts);
                }
            }
        }
        Ok(())
    }
}
