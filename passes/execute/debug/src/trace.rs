//! `--trace`: each instruction as it runs, under its source line, with what it did.
//!
//! ```text
//! sum.c:4 in sum: total += values[i];
//!   0x100e8  4398      lw      a4, 0(a5)             a4 = 7, from [0x11150]
//! ```

use std::io::{self, Write};
use std::ops::ControlFlow;

use callpipe_core::Sources;
use callpipe_guest::SourceLine;
use callpipe_guest::memory::Memory;
use callpipe_load::{Process, SourceMap, Symbols};
use callpipe_riscv::isa::{FLOAT_REGISTER_NAMES, REGISTER_NAMES};
use callpipe_simulator::hart::{Hart, signed};
use callpipe_simulator::stepping::{Class, Register, Step, Watcher};

/// Writes the trace. It pauses the program only if it cannot.
pub struct Trace<'a, W: Write> {
    out: W,
    symbols: Symbols<'a>,
    lines: SourceMap<'a>,
    /// The function and line of the last instruction.
    heading: Option<(Option<&'a str>, Option<SourceLine>)>,
}

impl<'a, W: Write> Trace<'a, W> {
    pub fn new(out: W, process: &'a Process, sources: &'a Sources) -> Self {
        Trace {
            out,
            symbols: Symbols::of(process),
            lines: SourceMap::new(process, sources),
            heading: None,
        }
    }

    fn write_heading(&mut self, address: u64) -> io::Result<()> {
        let heading = (self.symbols.name_at(address), self.lines.line_at(address));
        if self.heading.as_ref() == Some(&heading) {
            return Ok(());
        }
        let (function, line) = self.heading.insert(heading);
        if let Some(line) = line {
            write!(self.out, "{line} ")?;
        }
        write!(self.out, "in {}", function.unwrap_or("?"))?;
        match self.lines.text_at(address) {
            Some(text) => writeln!(self.out, ": {text}"),
            None => writeln!(self.out),
        }
    }

    fn write(&mut self, step: &Step, hart: &Hart, memory: &Memory) -> io::Result<()> {
        self.write_heading(step.address)?;
        let bits = format!("{:01$x}", step.word, 2 * usize::from(step.decoded.length));
        let text = hart
            .custom
            .disassemble(&step.decoded, step.address, hart.xlen);
        let effects = effects(step, hart, memory).join(", ");
        let line = format!("  {:#x}  {bits:<8}  {text:<28}  {effects}", step.address);
        writeln!(self.out, "{}", line.trim_end())
    }
}

fn effects(step: &Step, hart: &Hart, memory: &Memory) -> Vec<String> {
    let mut effects = Vec::from_iter(step.writes.map(|register| assignment(register, hart)));
    if let Some(access) = step.access {
        let address = access.address;
        effects.push(match memory.load(address, access.size.into()) {
            Ok(value) if access.writes => format!("[{address:#x}] = {value:#x}"),
            _ => format!("from [{address:#x}]"),
        });
    }
    if let Some(work) = step.vector_work(hart) {
        effects.extend(vector_assignment(work.makes_floats, hart));
        if let [first, ..] = &work.accesses[..] {
            let (way, address) = (if first.writes { "to" } else { "from" }, first.address);
            effects.push(format!(
                "{} elements {way} [{address:#x}]",
                work.accesses.len()
            ));
        }
    }
    if hart.pc != step.next() {
        effects.push(format!("pc = {:#x}", hart.pc));
    }
    effects
}

fn assignment(register: Register, hart: &Hart) -> String {
    /// Larger numbers are mostly addresses, whose decimal form helps nobody.
    const SMALL: u64 = 1 << 16;
    let bits = register.value(hart);
    match register {
        Register::Integer(number) => {
            let (name, value) = (
                REGISTER_NAMES[usize::from(number)],
                signed(hart.xlen, bits) as i64,
            );
            match value.unsigned_abs() {
                ..SMALL => format!("{name} = {value}"),
                _ => format!("{name} = {bits:#x}"),
            }
        }
        Register::Float(number) => {
            let name = FLOAT_REGISTER_NAMES[usize::from(number)];
            match (bits >> 32) as u32 {
                u32::MAX => format!("{name} = {:?}", f32::from_bits(bits as u32)),
                _ => format!("{name} = {:?}", f64::from_bits(bits)),
            }
        }
    }
}

/// The first elements of a vector instruction's result.
fn vector_assignment(is_float: bool, hart: &Hart) -> Option<String> {
    const SHOWN: usize = 16;
    let (register, width, elements) = hart.vectors().result()?;
    let shown = elements.iter().take(SHOWN).map(|&bits| match width {
        32 if is_float => format!("{:?}", f32::from_bits(bits as u32)),
        64 if is_float => format!("{:?}", f64::from_bits(bits)),
        _ if bits < 10 => bits.to_string(),
        _ => format!("{bits:#x}"),
    });
    let more = if elements.len() > SHOWN { " …" } else { "" };
    Some(format!(
        "v{register} = [{}{more}]",
        Vec::from_iter(shown).join(" ")
    ))
}

fn flow(result: io::Result<()>) -> ControlFlow<()> {
    result.map_or(ControlFlow::Break(()), ControlFlow::Continue)
}

impl<W: Write> Watcher for Trace<'_, W> {
    /// What the program writes belongs after the instructions that led up to it.
    #[inline(never)]
    fn before(&mut self, step: &Step, _: &Hart, _: &Memory) -> ControlFlow<()> {
        match step.class {
            Class::EnvironmentCall => flow(self.out.flush()),
            _ => ControlFlow::Continue(()),
        }
    }

    #[inline(never)]
    fn retired(&mut self, step: &Step, hart: &Hart, memory: &Memory) -> ControlFlow<()> {
        flow(self.write(step, hart, memory))
    }
}
