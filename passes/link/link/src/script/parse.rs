//! The commands of a linker script.

use callpipe_core::{Error, Name, Origin, Result, SourceFile};

use super::{
    Command, Expression, Fact, InputPattern, Item, MemoryRegion, OutputDescription, Script,
    Statement, Word, Words,
};

/// The commands and keywords that only GNU ld has. They would otherwise be taken for names.
const UNSUPPORTED: &str =
    "PHDRS OVERLAY INCLUDE INSERT SUBALIGN ONLY_IF_RO ONLY_IF_RW ALIGN_WITH_INPUT
    INPUT_SECTION_FLAGS CREATE_OBJECT_SYMBOLS ASCIZ REVERSE";

const DATA: [(&str, usize); 5] = [
    ("BYTE", 1),
    ("SHORT", 2),
    ("LONG", 4),
    ("QUAD", 8),
    ("SQUAD", 8),
];

pub(super) fn unsupported(word: Word) -> Error {
    Error::at(
        word.origin,
        format!("`{}` is not supported in a linker script", word.text),
    )
}

struct Parser<'a> {
    words: Words<'a>,
    script: &'a mut Script,
}

/// Adds the commands of `file` to `script`.
pub(super) fn parse(file: &SourceFile, script: &mut Script) -> Result<()> {
    let words = Words::of(file, b"(){};,:=+-*/%&|^~!<>?")?;
    let is_unsupported = |word: &Word| UNSUPPORTED.split_whitespace().any(|it| word.is(it));
    if let Some(word) = words.iter().find(is_unsupported) {
        return Err(unsupported(word));
    }
    script.origin.get_or_insert(words.origin());
    let mut parser = Parser { words, script };
    while !parser.words.is_empty() {
        parser.command()?;
    }
    Ok(())
}

impl Parser<'_> {
    fn expression(&mut self) -> Result<Expression> {
        Expression::parse(&mut self.words, &mut self.script.used)
    }

    /// `expression )`, if `keyword (` is next.
    fn argument_of(&mut self, keyword: &str) -> Result<Option<Expression>> {
        if !self.words.eat_call(keyword) {
            return Ok(None);
        }
        let argument = self.expression()?;
        self.words.expect(")").map(|()| Some(argument))
    }

    /// The names up to a closing parenthesis.
    fn names(&mut self) -> Result<Vec<Name>> {
        let mut names = Vec::new();
        while !self.words.eat(")") {
            names.push(Name::new(self.words.glued()?.text));
            self.words.eat(",");
        }
        Ok(names)
    }

    fn command(&mut self) -> Result<()> {
        if self.words.eat("SECTIONS") {
            self.script.has_sections = true;
            self.words.expect("{")?;
            while !self.words.eat("}") {
                if !self.common_command()? {
                    let output = Box::new(self.output()?);
                    self.script.commands.push(Command::Output(output));
                }
            }
        } else if self.words.eat("MEMORY") {
            self.words.expect("{")?;
            while !self.words.eat("}") {
                let region = self.region()?;
                self.script.regions.push(region);
            }
        } else if self.words.eat_call("EXTERN") {
            let names = self.names()?;
            self.script.used.extend(names);
        } else if self.words.eat_call("OUTPUT_ARCH") || self.words.eat_call("OUTPUT_FORMAT") {
            // Each file is checked against the target anyway, but the output is always ELF.
            let origin = self.words.origin();
            let names = self.names()?;
            let is_raw = |name: &&Name| matches!(name.as_str(), "binary" | "ihex" | "srec");
            if let Some(name) = names.iter().find(is_raw) {
                let message =
                    format!("the linker writes only ELF, not `{name}`; see `objcopy -O binary`");
                return Err(Error::at(origin, message));
            }
        } else if !self.common_command()? {
            return Err(unsupported(self.words.name()?));
        }
        Ok(())
    }

    /// Takes what may stand both inside and outside `SECTIONS`, if that is next.
    fn common_command(&mut self) -> Result<bool> {
        if self.words.eat_call("ENTRY") {
            self.script.entry = self.names()?.pop();
        } else if let Some(statement) = self.statement()? {
            self.script.commands.push(Command::Statement(statement));
        } else {
            return Ok(self.words.eat(";"));
        }
        Ok(true)
    }

    /// `NAME [(ATTRIBUTES)] : ORIGIN = expression, LENGTH = expression`
    fn region(&mut self) -> Result<MemoryRegion> {
        let name = Name::new(self.words.name()?.text);
        let mut attributes = String::new();
        if self.words.eat("(") {
            attributes.extend(
                self.names()?
                    .iter()
                    .map(|it| it.as_str().to_ascii_lowercase()),
            );
        }
        self.words.expect(":")?;
        let mut field = |spellings: [&str; 3]| {
            if !spellings[1..].iter().any(|it| self.words.eat(it)) {
                self.words.expect(spellings[0])?;
            }
            self.words.expect("=")?;
            let value = self.expression()?;
            self.words.eat(",");
            Ok::<_, Error>(value)
        };
        let (start, length) = (
            field(["ORIGIN", "org", "o"])?,
            field(["LENGTH", "len", "l"])?,
        );
        Ok(MemoryRegion {
            name,
            attributes,
            start,
            length,
        })
    }

    /// An assignment or an `ASSERT`, if one is next.
    fn statement(&mut self) -> Result<Option<Statement>> {
        let origin = self.words.origin();
        if self.words.eat_call("ASSERT") {
            let condition = self.expression()?;
            self.words.expect(",")?;
            let message = self.words.name()?.text.into();
            self.words.expect(")")?;
            return Ok(Some(Statement::Assert(condition, message, origin)));
        }
        // A program with fixed addresses exports nothing unasked, so `HIDDEN` changes nothing.
        let wrappers = ["PROVIDE", "PROVIDE_HIDDEN", "HIDDEN"];
        let wrapper = wrappers.into_iter().find(|it| self.words.eat_call(it));
        let operators = ["+", "-", "*", "/", "&", "|", "<<", ">>", ""];
        let operator = operators
            .into_iter()
            .find(|it| self.words.second_starts_with(&format!("{it}=")));
        let operator = match (operator, wrapper) {
            (None, None) => return Ok(None),
            (operator, _) => operator.unwrap_or(""),
        };
        let symbol = Some(self.words.name()?.text)
            .filter(|&name| name != ".")
            .map(Name::new);
        if !self.words.eat_glued(&format!("{operator}=")) {
            self.words.expect("=")?;
        }
        let mut value = self.expression()?;
        if !operator.is_empty() {
            let old = Expression::Fact(symbol.map_or(Fact::Dot, Fact::Symbol), origin);
            value = Expression::binary(operator, old, value, origin);
        }
        if wrapper.is_some() {
            self.words.expect(")")?;
        } else if !self.words.eat(",") {
            self.words.expect(";")?;
        }
        let is_provided = wrapper.is_some_and(|it| it.starts_with("PROVIDE"));
        Ok(Some(Statement::Assign {
            symbol,
            value,
            is_provided,
            origin,
        }))
    }

    /// `NAME [address] [(NOLOAD)] : [AT(…)] [ALIGN(…)] { item… } [>REGION] [AT>REGION] [=fill]`
    fn output(&mut self) -> Result<OutputDescription> {
        let word = self.words.glued_up_to(":")?;
        let is_noload = |words: &mut Words| words.eat_all(&["(", "NOLOAD", ")"]);
        let (mut address, mut noload) = (None, is_noload(&mut self.words));
        if !noload && !self.words.starts_with(":") {
            address = Some(self.expression()?);
            noload = is_noload(&mut self.words);
        }
        self.words.expect(":")?;
        let (load_address, alignment) = (self.argument_of("AT")?, self.argument_of("ALIGN")?);
        self.words.expect("{")?;
        let mut items = Vec::new();
        while !self.words.eat("}") {
            items.extend(self.item()?);
        }
        let region = self.region_after(&[">"])?;
        let load_region = self.region_after(&["AT", ">"])?;
        if self.words.eat("=") {
            items.insert(0, Item::Fill(self.expression()?));
        }
        self.words.eat(",");
        Ok(OutputDescription {
            name: Name::new(word.text),
            origin: word.origin,
            address,
            is_noload: noload,
            load_address,
            alignment,
            items,
            region,
            load_region,
        })
    }

    fn region_after(&mut self, sign: &[&str]) -> Result<Option<(Name, Origin)>> {
        if !self.words.eat_all(sign) {
            return Ok(None);
        }
        let word = self.words.name()?;
        Ok(Some((Name::new(word.text), word.origin)))
    }

    fn item(&mut self) -> Result<Option<Item>> {
        // `CONSTRUCTORS` means nothing in ELF.
        if self.words.eat(";")
            || self.words.eat("CONSTRUCTORS")
            || self.words.eat_all(&["SORT", "(", "CONSTRUCTORS", ")"])
        {
            return Ok(None);
        }
        for (keyword, size) in DATA {
            if let Some(value) = self.argument_of(keyword)? {
                return Ok(Some(Item::Data(size, value)));
            }
        }
        Ok(Some(match self.argument_of("FILL")? {
            Some(pattern) => Item::Fill(pattern),
            None if let Some(statement) = self.statement()? => Item::Statement(statement),
            None => Item::Inputs(InputPattern::parse(&mut self.words)?),
        }))
    }
}
