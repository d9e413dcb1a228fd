//! The pass `y86-pass2`, and the listing that it makes: the object file of Y86-64.
//!
//! ```text
//! 0x000: 30f40002000000000000 |   irmovq stack, %rsp
//!                             | # a comment
//! ```

use std::fmt::{self, Write};

use callpipe_core::{
    About, AnyArtifact, Artifact, Context, Diagnostic, Error, FileFormat, Json, NoOptions, Origin,
    Pass, Printer, Registration, Result, Session, SourceFile, register,
};
use serde_json::json;

use crate::instruction::Instruction;
use crate::layout::{Layout, MOST_ERRORS};
use crate::source::lines;
use crate::syntax::{Statement, Value};

pub struct Listing(pub Vec<Entry>);

pub struct Entry {
    pub address: u64,
    /// `None` for a line with at most a comment.
    pub bytes: Option<Vec<u8>>,
    pub text: Vec<u8>,
    pub origin: Origin,
}

struct Pass2;

register!(Registration::pass::<Pass2>());

impl Pass for Pass2 {
    const ABOUT: About = About::new(
        "y86-pass2",
        "Encodes Y86-64 assembly, and lists the bytes beside it",
    )
    .only_for(crate::FAMILY);
    type In = Layout;
    type Out = Listing;
    type Options = NoOptions;

    fn run(layout: Layout, _: &NoOptions, cx: &Context) -> Result<Listing> {
        let number = |value: &Value| match value {
            Value::Number(number) => *number,
            Value::Label(name, _) if let Some(&(address, _)) = layout.symbols.get(name) => address,
            Value::Label(name, origin) => {
                if cx.error_count() < MOST_ERRORS {
                    let error =
                        Diagnostic::error(*origin, format!("the label `{name}` is not defined"));
                    cx.report(error.suggest(name, layout.symbols.keys().map(String::as_str)));
                }
                0
            }
        };
        let entries =
            lines(&layout.file)
                .zip(&layout.lines)
                .map(|((origin, text), (address, line))| {
                    let bytes = match &line.statement {
                        None if line.labels.is_empty() => None,
                        Some(Statement::Data(width, value)) => {
                            Some(number(value).to_le_bytes()[..usize::from(*width)].into())
                        }
                        Some(Statement::Instruction(instruction, value)) => Some(
                            Instruction {
                                number: number(value),
                                ..*instruction
                            }
                            .encode(),
                        ),
                        _ => Some(Vec::new()),
                    };
                    Entry {
                        address: *address,
                        bytes,
                        text: text.into(),
                        origin,
                    }
                });
        Ok(Listing(entries.collect()))
    }
}

register!(FileFormat {
    kind: Listing::KIND,
    extensions: &["yo"],
    magic: None,
    read: |file, _| Listing::read(&file).map(AnyArtifact::new),
});

impl Listing {
    fn read(file: &SourceFile) -> Result<Self> {
        let entries = lines(file).map(|(origin, line)| {
            let bar = line.iter().position(|&byte| byte == b'|');
            let (code, text) = bar.map_or((line, &[][..]), |bar| (&line[..bar], &line[bar + 1..]));
            let text = text.strip_prefix(b" ").unwrap_or(text).into();
            let (address, bytes) = match code.trim_ascii() {
                [b'0', b'x' | b'X', rest @ ..] => {
                    let malformed = || {
                        Error::at(
                            origin,
                            "expected an address, `:` and pairs of hexadecimal digits",
                        )
                    };
                    let (address, bytes) = address_and_bytes(rest).ok_or_else(malformed)?;
                    (address, Some(bytes))
                }
                _ => (0, None),
            };
            Ok(Entry {
                address,
                bytes,
                text,
                origin,
            })
        });
        entries.collect::<Result<_>>().map(Self)
    }
}

fn address_and_bytes(text: &[u8]) -> Option<(u64, Vec<u8>)> {
    let (address, digits) = str::from_utf8(text).ok()?.split_once(':')?;
    let digits = digits.trim_ascii();
    let pairs = (0..digits.len())
        .step_by(2)
        .map(|start| u8::from_str_radix(digits.get(start..start + 2)?, 16).ok());
    Some((
        u64::from_str_radix(address.trim_ascii(), 16).ok()?,
        pairs.collect::<Option<_>>()?,
    ))
}

pub fn hexadecimal(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

impl Artifact for Listing {
    const KIND: &'static str = "y86-listing";
    const EXTENSION: &'static str = "yo";

    fn print(&self, out: &mut Printer) -> fmt::Result {
        for entry in &self.0 {
            let address = format!("{:#05x}:", entry.address);
            out.mark(entry.origin);
            match &entry.bytes {
                Some(bytes) => write!(out, "{address} {:20} | ", hexadecimal(bytes))?,
                None => write!(out, "{:1$} | ", "", address.len() + 21)?,
            }
            out.write_bytes(&entry.text);
            writeln!(out)?;
        }
        Ok(())
    }

    fn to_json(&self, _: &Session) -> Json {
        let entry = |entry: &Entry| {
            let bytes = hexadecimal(entry.bytes.as_ref()?);
            Some(
                json!({ "address": entry.address, "bytes": bytes, "text": String::from_utf8_lossy(&entry.text) }),
            )
        };
        self.0.iter().filter_map(entry).collect()
    }

    fn statistics(&self, into: &mut callpipe_core::Statistics) {
        let bytes: usize = self
            .0
            .iter()
            .flat_map(|entry| &entry.bytes)
            .map(Vec::len)
            .sum();
        into.insert("text_bytes".into(), bytes.into());
    }
}
