//! The directives that inform debuggers and other tools.

use callpipe_core::Sources;
use gimli::DW_EH_PE_omit;
use rustc_hash::FxHashMap;

use super::expression::integer_literal;
use super::operands::{Operands, Parsed};
use crate::{Chunk, FILLER_FILE, InstructionSet, Location, Operation, Statement, Unwind, Value};

impl Operands<'_> {
    /// Carries out such a directive, if `directive` is one. `statement` is the whole of its text.
    pub(super) fn debug_directive(
        &mut self,
        directive: &[u8],
        statement: &[u8],
        instruction_set: &dyn InstructionSet,
    ) -> Option<Parsed<()>> {
        Some(match directive {
            b".loc" => self.location(),
            b".file" if self.peek() != Some(b'"') => self.file(),
            b".file" | b".ident" | b".addrsig" | b".addrsig_sym" => {
                self.take_rest();
                self.chunk().annotation(statement.trim_ascii_end());
                Ok(())
            }
            _ => {
                let name = directive.strip_prefix(b".cfi_")?;
                let unwind = self.unwind(name, instruction_set).transpose()?;
                unwind.map(|unwind| self.chunk().unwind(unwind))
            }
        })
    }

    fn unsigned(&mut self) -> Parsed<u32> {
        Ok(self.constant_in(0, u32::MAX.into())? as u32)
    }

    /// file = number directory? name ("md5" checksum)?
    fn file(&mut self) -> Parsed<()> {
        let (number, mut directory, mut name) = (self.unsigned()?, Vec::new(), self.string()?);
        if self.peek() == Some(b'"') {
            directory = std::mem::replace(&mut name, self.string()?);
        }
        if directory.contains(&0) || name.contains(&0) || name.is_empty() {
            return Err(self.error("a file needs a name without null characters"));
        }
        if self
            .keyword(|word| (word == b"md5").then_some(()))
            .is_some()
        {
            self.keyword(integer_literal)
                .ok_or_else(|| self.error("expected a checksum"))?;
        }
        self.chunk().file(number, &directory, &name);
        Ok(())
    }

    /// location = file line column? (flag | option value)*
    fn location(&mut self) -> Parsed<()> {
        let mut location = Location {
            file: self.unsigned()?,
            line: self.unsigned()?,
            ..Location::default()
        };
        if self.peek().is_some_and(|first| first.is_ascii_digit()) {
            self.scope.column = self.unsigned()?;
        }
        location.column = self.scope.column;
        // A view counts the earlier rows with the same address.
        let statements = self.scope.chunk.statements.iter().rev();
        let latest = statements
            .map(|statement| &statement.operation)
            .find(|operation| {
                matches!(
                    operation,
                    Operation::Instruction(_) | Operation::Location(_)
                )
            });
        self.scope.view = match latest {
            Some(Operation::Location(_)) => self.scope.view + 1,
            _ => 0,
        };
        while self.peek().is_some() {
            let start = self.position();
            match self.word() {
                b"basic_block" => location.starts_block = true,
                b"prologue_end" => location.ends_prologue = true,
                b"epilogue_begin" => location.starts_epilogue = true,
                b"is_stmt" => location.is_statement = Some(self.constant_in(0, 1)? == 1),
                b"discriminator" => location.discriminator = self.unsigned()?,
                b"isa" => _ = self.constant_in(0, 0)?,
                b"view" if matches!(self.peek(), Some(b'0' | b'-')) => {
                    self.scope.view = self.constant_in(0, 0)?
                }
                b"view" => {
                    let name = self.name()?;
                    self.scope.assign(name, Value::constant(self.scope.view));
                }
                _ => return Err(self.error_at(start, "expected an option of `.loc`")),
            }
        }
        self.chunk().push(Operation::Location(location));
        Ok(())
    }

    fn frame_offset(&mut self) -> Parsed<i32> {
        Ok(self.constant_in(i32::MIN.into(), i32::MAX.into())? as i32)
    }

    /// handler = encoding ("," expression)?
    fn handler(&mut self) -> Parsed<(u8, Value)> {
        let encoding = self.constant_in(0, 255)? as u8;
        if encoding == DW_EH_PE_omit.0 && self.peek().is_none() {
            return Ok((encoding, Value::default()));
        }
        self.expect(b',')?;
        Ok((encoding, self.expression()?))
    }

    /// Parses the operands of `.cfi_NAME`, if there is such a directive.
    fn unwind(&mut self, name: &[u8], target: &dyn InstructionSet) -> Parsed<Option<Unwind>> {
        let register = |this: &mut Self| {
            this.eat(b'%');
            match this.keyword(|word| target.dwarf_register(word)) {
                Some(number) => Ok(number),
                None => Ok(this.constant_in(0, u16::MAX.into())? as u16),
            }
        };
        let with_offset = |this: &mut Self, rule: fn(u16, i32) -> Unwind| {
            let number = register(this)?;
            this.expect(b',')?;
            Ok(rule(number, this.frame_offset()?))
        };
        // The rule is for each register of a list; the caller appends the last.
        let for_each = |this: &mut Self, rule: fn(u16) -> Unwind| loop {
            let unwind = rule(register(this)?);
            if !this.eat(b',') {
                break Ok(unwind);
            }
            this.chunk().unwind(unwind);
        };
        Ok(Some(match name {
            b"sections" => {
                let (mut eh_frame, mut debug_frame) = (false, false);
                self.list(|this| {
                    let start = this.position();
                    match this.word() {
                        b".eh_frame" => eh_frame = true,
                        b".debug_frame" => debug_frame = true,
                        _ => {
                            return Err(
                                this.error_at(start, "expected `.eh_frame` or `.debug_frame`")
                            );
                        }
                    }
                    Ok(())
                })?;
                Unwind::Sections {
                    eh_frame,
                    debug_frame,
                }
            }
            b"startproc" => Unwind::Start {
                is_simple: (self.keyword(|word| (word == b"simple").then_some(()))).is_some(),
            },
            b"endproc" => Unwind::End,
            b"def_cfa" => with_offset(self, Unwind::Cfa)?,
            b"def_cfa_register" => Unwind::CfaRegister(register(self)?),
            b"def_cfa_offset" => Unwind::CfaOffset(self.frame_offset()?),
            b"adjust_cfa_offset" => Unwind::AdjustCfaOffset(self.frame_offset()?),
            b"offset" => with_offset(self, Unwind::Saved)?,
            b"rel_offset" => with_offset(self, Unwind::SavedRelative)?,
            b"val_offset" => with_offset(self, Unwind::ValueAt)?,
            b"register" => {
                let saved = register(self)?;
                self.expect(b',')?;
                Unwind::InRegister(saved, register(self)?)
            }
            b"restore" => for_each(self, Unwind::Restored)?,
            b"undefined" => for_each(self, Unwind::Undefined)?,
            b"same_value" => for_each(self, Unwind::Unchanged)?,
            b"remember_state" => Unwind::Remember,
            b"restore_state" => Unwind::Recall,
            b"escape" => {
                let mut bytes = vec![self.constant_in(-128, 255)? as u8];
                while self.eat(b',') {
                    bytes.push(self.constant_in(-128, 255)? as u8);
                }
                Unwind::Escape(self.chunk().store(&bytes))
            }
            b"signal_frame" => Unwind::SignalFrame,
            b"return_column" => Unwind::ReturnColumn(register(self)?),
            b"personality" => self
                .handler()
                .map(|(how, value)| Unwind::Personality(how, value))?,
            b"lsda" => self
                .handler()
                .map(|(how, value)| Unwind::HandlerData(how, value))?,
            _ => return Ok(None),
        }))
    }
}

/// Gives each instruction a `.loc` for its own line, unless the text names other source files.
pub(super) fn locate_instructions(chunk: &mut Chunk, directory: &str, sources: &Sources) {
    let names_a_file = |each: &Statement| matches!(each.operation, Operation::File { .. });
    if chunk.statements.iter().any(names_a_file) {
        return;
    }
    let statements = std::mem::take(&mut chunk.statements);
    chunk.file(0, directory.as_bytes(), chunk.name.as_str().as_bytes());
    let mut files = FxHashMap::from_iter([(chunk.name.as_str().into(), 0)]);
    for statement in statements {
        if let Operation::Instruction(_) = statement.operation
            && let Some(place) = sources.place(statement.origin)
        {
            chunk.origin = statement.origin;
            let next = files.len() as u32;
            let file = *files.entry(place.file).or_insert_with_key(|name| {
                chunk.file(next, b"", name.as_bytes());
                next
            });
            chunk.push(Operation::Location(Location {
                file,
                line: place.line,
                ..Location::default()
            }));
        }
        chunk.statements.push(statement);
    }
    if files.len() == 1 {
        chunk.file(1, b"", FILLER_FILE.as_bytes());
    }
}
