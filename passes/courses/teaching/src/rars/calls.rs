//! RARS's calls: the number is in `a7`, and arguments and results start at `a0` or `fa0`.

use std::collections::VecDeque;
use std::str::FromStr;
use std::time::Duration;

use callpipe_machine::Ending;
use callpipe_machine::hart::Hart;
use callpipe_machine::memory::Memory;
use callpipe_riscv::isa::reg;
use rustc_hash::FxHashMap;

use super::java::{self, Random};
use super::traps::Cause;
use super::{DATA, Run};
use crate::host::{Halt, Served, linux, open, result_of, string, word};

const A0: u8 = reg::A0;
const A1: u8 = reg::A0 + 1;
const A2: u8 = reg::A0 + 2;
const FA0: usize = 10;

/// The bits above a `float` in its register.
const BOX: u64 = 0xffff_ffff << 32;

const FAILED: u64 = u64::MAX;

/// The longest line of input, and the most streams of random numbers.
const MAX_LINE: usize = 16 << 20;
const MAX_STREAMS: usize = 1 << 16;

/// The calls that need RARS's window or a synthesiser.
const REFUSED: [(i32, &str); 12] = [
    (31, "MidiOut"),
    (33, "MidiOutSync"),
    (50, "ConfirmDialog"),
    (51, "InputDialogInt"),
    (52, "InputDialogFloat"),
    (53, "InputDialogDouble"),
    (54, "InputDialogString"),
    (55, "MessageDialog"),
    (56, "MessageDialogInt"),
    (58, "MessageDialogDouble"),
    (59, "MessageDialogString"),
    (60, "MessageDialogFloat"),
];

/// What the calls remember.
pub(super) struct Services {
    heap_end: u64,
    /// Standard input that has been read ahead.
    input: VecDeque<u8>,
    streams: FxHashMap<i32, Random>,
}

impl Services {
    pub fn new(heap_end: u64) -> Services {
        Services {
            heap_end,
            input: VecDeque::new(),
            streams: FxHashMap::default(),
        }
    }
}

impl Run<'_> {
    pub(super) fn serve(&mut self, hart: &mut Hart, memory: &mut Memory) -> Served {
        let (number, first, real) = (word(hart, reg::A7), word(hart, A0), hart.f[FA0]);
        match number {
            1 => self.host.print(first.to_string()),
            2 if real & BOX != BOX => self.host.print("NaN"),
            2 => self.host.print(java::real(f32::from_bits(real as u32))),
            3 => self.host.print(java::real(f64::from_bits(real))),
            4 => self.host.print(string(hart, A0, memory)?),
            11 => self
                .host
                .print(char::from(first as u8).encode_utf8(&mut [0; 4])),
            34 => self.host.print(format!("{first:#010x}")),
            35 => self.host.print(format!("{first:032b}")),
            36 => self.host.print((first as u32).to_string()),
            5..=8 | 12 => self.read_console(number, hart, memory),
            9 => {
                let old = self.services.heap_end;
                let room = DATA.end.saturating_sub(old);
                match u64::try_from(first).map(|size| size.next_multiple_of(4)) {
                    Ok(size) if size < room => self.services.heap_end += size,
                    _ => {
                        let why = format!("Sbrk cannot give {first} bytes; {room} are left");
                        return self.host.refuse(why);
                    }
                }
                hart.set_register(A0, old);
                Ok(())
            }
            10 => Err(Halt::End(Ending::Exit(0))),
            93 => Err(Halt::End(Ending::Exit(first as u8))),
            30 => {
                let time = self.host.now(hart).as_millis() as u64;
                hart.set_register(A0, time as i32 as u64);
                hart.set_register(A1, time >> 32);
                Ok(())
            }
            32 => {
                let duration = Duration::from_millis(first.max(0) as u64);
                result_of(self.host.kernel.sleep(duration)).map(drop)
            }
            40..=44 => self.draw(number, hart),
            17 | 57 | 62..=64 | 1024 => {
                let result = self.use_file(number, hart, memory)?;
                hart.set_register(A0, result.unwrap_or(FAILED));
                Ok(())
            }
            _ => self.unknown(number, hart),
        }
    }

    fn unknown(&mut self, number: i32, hart: &mut Hart) -> Served {
        if let Some((_, name)) = REFUSED.iter().find(|row| row.0 == number) {
            let why =
                format!("{name} (call {number}) is not supported: there are no dialogs or MIDI");
            return self.host.refuse(why);
        }
        hart.pc -= 4;
        if self.traps.enter(Cause::Call, 0, hart, &self.host.text) {
            return Ok(());
        }
        hart.pc += 4;
        let advice = match number {
            0 => "; if the number is in `a0`, use the pipeline `venus`",
            _ => "",
        };
        (self.host).refuse(format!("RARS has no call {number}{advice}"))
    }

    /// Reads some more of standard input, and says whether there was any.
    fn read_ahead(&mut self) -> Served<bool> {
        let mut piece = [0; 4096];
        let count = result_of(self.host.kernel.read_bytes(0, &mut piece, None))?.unwrap_or(0);
        self.services.input.extend(&piece[..count as usize]);
        Ok(count > 0)
    }

    /// The next line without its ending; `None` at the end of the input.
    fn read_line(&mut self) -> Served<Option<Vec<u8>>> {
        let mut searched = 0;
        let length = loop {
            let mut unseen = self.services.input.range(searched..);
            if let Some(found) = unseen.position(|&byte| byte == b'\n') {
                break searched + found + 1;
            }
            searched = self.services.input.len();
            if searched > MAX_LINE {
                return self.host.refuse("a line of input is longer than 16 MiB");
            } else if !self.read_ahead()? {
                break searched;
            }
        };
        let mut line: Vec<_> = self.services.input.drain(..length).collect();
        for ending in *b"\n\r" {
            line.pop_if(|last| *last == ending);
        }
        Ok((length > 0).then_some(line))
    }

    fn read_value<T>(&mut self, what: &str, parse: impl Fn(&str) -> Option<T>) -> Served<T> {
        let Some(line) = self.read_line()? else {
            return (self.host).refuse(format!("expected {what}, but the input has ended"));
        };
        let line = String::from_utf8_lossy(&line);
        match parse(&line) {
            Some(value) => Ok(value),
            None => {
                let start: String = line.chars().take(40).collect();
                (self.host).refuse(format!(
                    "expected {what}, but the line of input is {start:?}"
                ))
            }
        }
    }

    fn read_number<T: FromStr>(&mut self, what: &str) -> Served<T> {
        self.read_value(what, |line| line.trim().parse().ok())
    }

    /// Each of these calls takes a whole line.
    fn read_console(&mut self, number: i32, hart: &mut Hart, memory: &mut Memory) -> Served {
        match number {
            5 => hart.set_register(A0, self.read_number::<i32>("an integer")? as u64),
            6 => hart.f[FA0] = BOX | u64::from(self.read_number::<f32>("a number")?.to_bits()),
            7 => hart.f[FA0] = self.read_number::<f64>("a number")?.to_bits(),
            12 => {
                let letter = self.read_value("a character", |line| line.chars().next())?;
                hart.set_register(A0, letter.into());
            }
            _ => {
                let mut line = self.read_line()?.unwrap_or_default();
                if let Ok(size @ 1..) = usize::try_from(word(hart, A1)) {
                    line.push(b'\n');
                    line.truncate(size - 1);
                    line.push(0);
                    memory.write(hart.register(A0), &line)?;
                }
            }
        }
        Ok(())
    }

    fn draw(&mut self, number: i32, hart: &mut Hart) -> Served {
        let (id, argument) = (word(hart, A0), word(hart, A1));
        if self.services.streams.len() > MAX_STREAMS {
            // A program that leaves its last result in `a0` names a new stream every time.
            self.services
                .streams
                .retain(|id, _| id.unsigned_abs() < 1 << 10);
        }
        let stream = self.services.streams.entry(id).or_insert_with(|| {
            // Streams that start close in time should not start alike.
            let mut mixer = Random::new(self.host.now(hart).as_nanos() as u64);
            Random::new(mixer.bits(48).reverse_bits() >> 16)
        });
        match number {
            40 => *stream = Random::new(argument as u64),
            41 => hart.set_register(A0, stream.bits(32) as i32 as u64),
            42 if argument > 0 => hart.set_register(A0, stream.below(argument as u64)),
            42 => return (self.host).refuse(format!("no random number is below {argument}")),
            43 => hart.f[FA0] = BOX | u64::from(stream.float().to_bits()),
            _ => hart.f[FA0] = stream.double().to_bits(),
        }
        Ok(())
    }

    /// The new value of `a0`, unless the call fails.
    fn use_file(&mut self, number: i32, hart: &Hart, memory: &mut Memory) -> Served<Option<u64>> {
        let (first, buffer) = (hart.register(A0), hart.register(A1));
        let size = u64::try_from(word(hart, A2)).ok();
        match (number, size) {
            (17, _) => {
                let arguments = [first, buffer, 0, 0, 0, 0];
                let result = result_of(self.host.kernel.call(memory, linux::GETCWD, arguments))?;
                Ok(result.and(Some(first)))
            }
            (1024, _) => {
                let flags = match word(hart, A1) {
                    0 => open::READ,
                    1 => open::WRITE | open::CREATE | open::TRUNCATE,
                    9 => open::WRITE | open::CREATE | open::APPEND,
                    _ => return Ok(None),
                };
                self.host.open(first, flags, memory)
            }
            // Closing has no result, and the standard streams stay open.
            (57, _) if first > 2 => self.host.close(first, memory).map(|_| Some(first)),
            (57, _) => Ok(Some(first)),
            (62, Some(whence)) => {
                result_of((self.host.kernel).seek(first, word(hart, A1).into(), whence))
            }
            (63, Some(size)) if first == 0 && !self.services.input.is_empty() => {
                let count = self.services.input.len().min(size as usize);
                let bytes: Vec<_> = self.services.input.drain(..count).collect();
                memory.write(buffer, &bytes)?;
                Ok(Some(count as u64))
            }
            // Only the bytes that are read need room.
            (63, Some(size)) => {
                let mut bytes = vec![0; size.min(DATA.end - DATA.start) as usize];
                let count = result_of(self.host.kernel.read_bytes(first, &mut bytes, None))?;
                memory.write(buffer, &bytes[..count.unwrap_or(0) as usize])?;
                Ok(count)
            }
            (64, Some(size)) => {
                let is_written = self.host.write(first, memory.bytes(buffer, size)?)?;
                Ok(is_written.then_some(size))
            }
            _ => Ok(None),
        }
    }
}
