//! The directives about sections and symbols.

use callpipe_core::Name;
use object::elf;

use super::operands::{Operands, Parsed};
use crate::assembly::section::{FLAG_LETTERS, KIND_WORDS};
use crate::{Attribute, Binding, Operation, SectionName, SymbolKind, Visibility};

impl Operands<'_> {
    /// Parses `item (, item)*`, or nothing.
    pub(super) fn list(&mut self, mut item: impl FnMut(&mut Self) -> Parsed<()>) -> Parsed<()> {
        if self.peek().is_none() {
            return Ok(());
        }
        item(self)?;
        while self.eat(b',') {
            item(self)?;
        }
        Ok(())
    }

    /// Carries out a directive about sections, if `directive` is one.
    pub(super) fn section_directive(&mut self, directive: &[u8]) -> Option<Parsed<()>> {
        Some(match directive {
            b".text" | b".data" | b".bss" | b".rodata" => {
                self.scope
                    .enter(SectionName::standard(&String::from_utf8_lossy(directive)));
                self.subsection()
            }
            b".subsection" => self.subsection(),
            b".section" => self.section().map(|section| self.scope.enter(section)),
            b".pushsection" => self.section().map(|section| {
                self.scope
                    .saved_sections
                    .push((self.scope.section, self.scope.previous_section));
                self.scope.enter(section);
            }),
            b".popsection" => match self.scope.saved_sections.pop() {
                Some((section, previous)) => {
                    self.scope.enter(section);
                    self.scope.previous_section = previous;
                    Ok(())
                }
                None => Err(self.error("`.popsection` has no `.pushsection` before it")),
            },
            b".previous" => {
                self.scope.enter(self.scope.previous_section);
                Ok(())
            }
            _ => return None,
        })
    }

    /// `.symver name, public@VERSION` gives a definition a second name, which the linker takes apart.
    fn symbol_version(&mut self) -> Parsed<()> {
        let name = self.name_and_comma()?;
        self.peek();
        let rest = self.rest().trim_ascii_end();
        let signs = rest.iter().filter(|&&byte| byte == b'@').count();
        if !(1..=2).contains(&signs) || rest.iter().any(|byte| b", \t".contains(byte)) {
            return Err(self.error("expected `name@VERSION` or `name@@VERSION`, and nothing more"));
        }
        let versioned = self.intern(rest)?;
        self.advance(rest.len());
        self.chunk().binding(versioned, Binding::Global);
        self.chunk().alias(versioned, name);
        Ok(())
    }

    fn subsection(&mut self) -> Parsed<()> {
        let start = self.position();
        if self.peek().is_some() && self.constant()? != 0 {
            return Err(self.error_at(start, "numbered subsections are not supported"));
        }
        Ok(())
    }

    /// section = name ("," flags ("," type ("," entry size)? ("," group ",comdat")? (",unique," n)?)?)?
    fn section(&mut self) -> Parsed<SectionName> {
        let name = if self.peek() == Some(b'"') {
            self.name()?
        } else {
            let rest = self.rest();
            let length = rest
                .iter()
                .position(|&byte| byte == b',' || byte.is_ascii_whitespace())
                .unwrap_or(rest.len());
            let name = self.intern(&rest[..length])?;
            self.advance(length);
            name
        };
        let mut section = SectionName::standard(name.as_str());
        if !self.eat(b',') {
            return Ok(section);
        }
        let start = self.position();
        for letter in self.string()? {
            let Some((_, flag)) = FLAG_LETTERS
                .iter()
                .find(|&&(known, _)| known == letter as char)
            else {
                return Err(self.error_at(
                    start,
                    format!(
                        "the section flag `{}` is not supported",
                        letter.escape_ascii()
                    ),
                ));
            };
            section.flags |= flag;
        }
        if self.eat(b',') {
            section.kind = self.section_kind()?;
        }
        if u64::from(section.flags) & elf::SHF_MERGE.0 != 0 {
            self.expect(b',')?;
            section.entry_size = self.constant_in(1, u16::MAX.into())? as u16;
        }
        if u64::from(section.flags) & elf::SHF_GROUP.0 != 0 {
            self.expect(b',')?;
            section.group = Some(self.name()?);
            if !self.eat(b',') || self.word() != b"comdat" {
                return Err(self.error("only `comdat` section groups are supported"));
            }
        }
        if self.eat(b',') {
            self.keyword(|word| (word == b"unique").then_some(()))
                .ok_or_else(|| self.error("expected `unique`"))?;
            self.expect(b',')?;
            section.unique = self.constant_in(0, i64::from(u16::MAX) - 1)? as u16 + 1;
        }
        Ok(section)
    }

    fn section_kind(&mut self) -> Parsed<u32> {
        let _ = self.eat(b'@') || self.eat(b'%');
        if self.peek().is_some_and(|first| first.is_ascii_digit()) {
            return Ok(self.constant_in(0, u32::MAX.into())? as u32);
        }
        let kind = self.keyword(|word| {
            KIND_WORDS
                .iter()
                .find(|(known, _)| known.as_bytes() == word)
        });
        kind.map(|&(_, kind)| kind)
            .ok_or_else(|| self.error("expected a section type such as `@progbits`"))
    }

    /// Carries out a directive about symbols, if `directive` is one.
    pub(super) fn symbol_directive(&mut self, directive: &[u8]) -> Option<Parsed<()>> {
        Some(match directive {
            b".type" => self.symbol_kind(),
            b".size" => self.name_and_comma().and_then(|name| {
                let size = self.expression()?;
                self.chunk().size(name, size);
                Ok(())
            }),
            b".symver" => self.symbol_version(),
            b".globl" | b".global" => self.declare(Attribute::Binding(Binding::Global)),
            b".weak" => self.declare(Attribute::Binding(Binding::Weak)),
            b".local" => self.declare(Attribute::Binding(Binding::Local)),
            b".hidden" => self.declare(Attribute::Visibility(Visibility::Hidden)),
            b".protected" => self.declare(Attribute::Visibility(Visibility::Protected)),
            b".internal" => self.declare(Attribute::Visibility(Visibility::Internal)),
            // A symbol that is not defined is external anyway.
            b".extern" => self.list(|operands| operands.name().map(drop)),
            b".set" | b".equ" => self.name_and_comma().and_then(|name| self.assignment(name)),
            b".equiv" => self
                .name_and_comma()
                .and_then(|name| match self.scope.is_defined(name) {
                    true => Err(self.error(format!("`{name}` is already defined"))),
                    false => self.assignment(name),
                }),
            b".weakref" => self.name_and_comma().and_then(|alias| {
                let target = self.name()?;
                self.scope.assign(alias, target.into());
                self.scope.weak_references.push(target);
                Ok(())
            }),
            b".comm" | b".common" => self.common(false),
            b".lcomm" => self.common(true),
            _ => return None,
        })
    }

    fn name_and_comma(&mut self) -> Parsed<Name> {
        let name = self.name()?;
        self.expect(b',')?;
        Ok(name)
    }

    /// Parses the value that `name` is given.
    pub(super) fn assignment(&mut self, name: Name) -> Parsed<()> {
        let value = self.expression()?;
        if name.as_str() == "." {
            self.chunk().push(Operation::Org {
                position: value,
                byte: 0,
            });
        } else {
            self.scope.assign(name, value);
        }
        Ok(())
    }

    fn declare(&mut self, attribute: Attribute) -> Parsed<()> {
        self.list(|operands| {
            let name = operands.name()?;
            if attribute == Attribute::Binding(Binding::Local) {
                operands.scope.declared_local.insert(name);
            }
            operands.chunk().push(Operation::Declare(name, attribute));
            Ok(())
        })
    }

    fn symbol_kind(&mut self) -> Parsed<()> {
        let name = self.name()?;
        self.eat(b',');
        let _ = self.eat(b'@') || self.eat(b'%');
        let start = self.position();
        let word = if self.peek() == Some(b'"') {
            self.string()?
        } else {
            self.word().to_vec()
        };
        let kind = match &word[..] {
            b"function" | b"STT_FUNC" => SymbolKind::Function,
            b"object" | b"STT_OBJECT" => SymbolKind::Object,
            b"tls_object" | b"STT_TLS" => SymbolKind::ThreadLocal,
            b"notype" | b"STT_NOTYPE" => SymbolKind::Unknown,
            b"gnu_indirect_function" | b"STT_GNU_IFUNC" => SymbolKind::IndirectFunction,
            _ => {
                return Err(self.error_at(
                    start,
                    format!("the symbol type `{}` is not supported", word.escape_ascii()),
                ));
            }
        };
        self.chunk().kind(name, kind);
        Ok(())
    }

    /// common = name "," size ("," alignment)?
    fn common(&mut self, is_local: bool) -> Parsed<()> {
        let name = self.name_and_comma()?;
        let size = self.constant_in(0, u32::MAX.into())? as u32;
        let natural = u64::from(size)
            .next_power_of_two()
            .min(if is_local { 8 } else { 16 });
        let alignment = if self.eat(b',') {
            1 << self.alignment_in_bytes()?
        } else {
            natural
        };
        if !is_local && !self.scope.declared_local.contains(&name) {
            self.chunk().common(name, size, alignment);
            return Ok(());
        }
        let section = self.scope.section;
        self.chunk().section(SectionName::standard(".bss"));
        self.chunk().align(alignment);
        self.scope.define_label(name.into());
        let chunk = self.chunk();
        chunk.zeros(size.into());
        chunk.kind(name, SymbolKind::Object);
        chunk.size(name, i64::from(size));
        chunk.section(section);
        Ok(())
    }
}
