//! Venus's calls: the number is in `a0`, the arguments start at `a1`, and the result is in `a0`.

use callpipe_machine::Ending;
use callpipe_machine::hart::Hart;
use callpipe_machine::memory::{Memory, MemoryFault};
use callpipe_riscv::isa::{Xlen, reg};
use rustc_hash::FxHashMap;

use super::hex;
use super::simulator::Run;
use crate::host::{Halt, Served, open, result_of, string, word};

const A1: u8 = reg::A0 + 1;
const A2: u8 = reg::A0 + 2;
const A3: u8 = reg::A0 + 3;
const A4: u8 = reg::A0 + 4;
const A6: u8 = reg::A0 + 6;

/// The call that stands for the C library's allocator; `a6` says which function.
const ALLOCATOR: i32 = 0x3cc;

/// The result of any call on a file that fails, and of reading at its end.
const FAILED: u64 = u64::MAX;

/// `fopen`'s modes `r`, `w`, `a`, `r+`, `w+` and `a+`. In Venus every write goes to the end.
const MODES: [u64; 6] = [
    open::READ,
    open::WRITE | open::APPEND | open::CREATE | open::TRUNCATE,
    open::WRITE | open::APPEND | open::CREATE,
    open::READ_WRITE | open::APPEND,
    open::READ_WRITE | open::APPEND | open::CREATE | open::TRUNCATE,
    open::READ_WRITE | open::APPEND | open::CREATE,
];

/// Whether Venus has a call with this number.
pub(crate) fn is_call(number: i64) -> bool {
    matches!(number, 1 | 4 | 5 | 9..=11 | 13..=20 | 34) || number == i64::from(ALLOCATOR)
}

/// The open files, by numbers that start at 3 and are never used again.
#[derive(Default)]
pub(super) struct Files {
    open: FxHashMap<i32, File>,
    opened: i32,
}

#[derive(Clone, Copy)]
struct File {
    /// The kernel's number for it.
    descriptor: u64,
    read_position: u64,
}

impl Run<'_> {
    pub(super) fn serve(&mut self, hart: &mut Hart, memory: &mut Memory) -> Served {
        let (number, first) = (word(hart, reg::A0), word(hart, A1));
        let signed = match hart.xlen {
            Xlen::Rv32 => first.into(),
            Xlen::Rv64 => hart.register(A1) as i64,
        };
        let result = match number {
            1 => return self.host.print(signed.to_string()),
            4 => return self.host.print(string(hart, A1, memory)?),
            11 => {
                let letter = char::from_u32((first as u16).into()).unwrap_or('?');
                return self.host.print(letter.encode_utf8(&mut [0; 4]));
            }
            34 => return self.host.print(hex(hart.register(A1))),
            5 => {
                let digits = String::from_utf8_lossy(string(hart, A1, memory)?);
                digits.parse::<i32>().unwrap_or(0) as u64
            }
            9 if first < 0 => return Ok(()),
            9 => match (self.heap).sbrk(first as u64, hart.register(reg::SP), memory)? {
                Some(old) => old,
                None => return self.host.refuse("the heap would grow into the stack"),
            },
            10 => return Err(Halt::End(Ending::Exit(0))),
            17 => {
                (self.host).print(format!("\nExited with error code {signed}\n"))?;
                return Err(Halt::End(Ending::Exit(first as u8)));
            }
            13 => self.open(hart, memory)?.unwrap_or(FAILED),
            14..=16 | 18..=20 => self.use_file(number, hart, memory)?.unwrap_or(FAILED),
            ALLOCATOR => return self.use_allocator(hart, memory),
            _ => return self.invalid("ecall", number, hart),
        };
        hart.set_register(reg::A0, result);
        Ok(())
    }

    /// Venus says so among the program's output, and goes on.
    fn invalid(&mut self, what: &str, number: i32, hart: &Hart) -> Served {
        self.mistake(&format!("Venus has no {what} {number}"), hart);
        self.host.print(format!("Invalid {what} {number}"))
    }

    /// Reports a call that is wrong, but does not end the run. A loop may make many.
    fn mistake(&mut self, what: &str, hart: &Hart) {
        const MAX_REPORTED: u64 = 50;
        self.host.findings += 1;
        if self.host.findings <= MAX_REPORTED || self.checks_memory {
            let line = self.host.place(hart.pc - 4).0;
            self.host.complain(&format!("{line}: error: {what}\n"));
        }
    }

    fn open(&mut self, hart: &Hart, memory: &mut Memory) -> Served<Option<u64>> {
        let Some(&flags) = MODES.get(word(hart, A2) as usize) else {
            return Ok(None);
        };
        let opened = self.host.open(hart.register(A1), flags, memory)?;
        Ok(opened.map(|descriptor| {
            let number = self.files.opened.wrapping_add(3);
            self.files.opened = self.files.opened.wrapping_add(1);
            let file = File {
                descriptor,
                read_position: 0,
            };
            self.files.open.insert(number, file);
            number as u64
        }))
    }

    fn use_file(&mut self, call: i32, hart: &Hart, memory: &mut Memory) -> Served<Option<u64>> {
        let (number, buffer, count) = (word(hart, A1), hart.register(A2), word(hart, A3));
        let Some(&file) = self.files.open.get(&number) else {
            return Ok(None);
        };
        match call {
            14 => {
                let total = self.read(file, buffer, count.max(0) as u64, hart, memory)?;
                let file = self.files.open.get_mut(&number).expect("it is still open");
                file.read_position += total;
                Ok((total > 0).then_some(total))
            }
            15 => {
                let Ok(size) = u64::try_from(count.wrapping_mul(word(hart, A4))) else {
                    return Ok(None);
                };
                self.reach(buffer, size, hart, memory)?;
                let is_written = (self.host).write(file.descriptor, memory.bytes(buffer, size)?)?;
                Ok(is_written.then_some(if size == 0 { 0 } else { count as u64 }))
            }
            16 => {
                self.files.open.remove(&number);
                self.host.close(file.descriptor, memory)
            }
            // Nothing is held back to be flushed, and Venus never sets the other two flags.
            _ => Ok(Some(0)),
        }
    }

    /// Reads in pieces, since only the bytes that the file has need room.
    fn read(
        &mut self,
        file: File,
        buffer: u64,
        size: u64,
        hart: &Hart,
        memory: &mut Memory,
    ) -> Served<u64> {
        let (mut piece, mut total) = (vec![0; size.min(1 << 16) as usize], 0);
        while total < size {
            let wanted = piece.len().min((size - total) as usize);
            let position = Some(file.read_position + total);
            let reply =
                (self.host.kernel).read_bytes(file.descriptor, &mut piece[..wanted], position);
            let Some(count @ 1..) = result_of(reply)? else {
                break;
            };
            let address = buffer.wrapping_add(total);
            self.reach(address, count, hart, memory)?;
            memory.write(address, &piece[..count as usize])?;
            total += count;
        }
        Ok(total)
    }

    /// Treats the bytes that a call uses as a load or a store would.
    fn reach(&mut self, address: u64, size: u64, hart: &Hart, memory: &mut Memory) -> Served {
        if self.checks_memory && size > 0 {
            self.check_access(address, size, hart.pc - 4, hart);
        }
        while let Err(fault @ MemoryFault { address, .. }) = memory.bytes(address, size) {
            if !self.touch(address, hart, memory) {
                return Err(fault.into());
            }
        }
        Ok(())
    }

    fn use_allocator(&mut self, hart: &mut Hart, memory: &mut Memory) -> Served {
        let (old, stack) = (hart.register(A1), hart.register(reg::SP));
        let (function, size) = match word(hart, A6) {
            1 => ("malloc", word(hart, A1)),
            2 => (
                "calloc",
                word(hart, A1).checked_mul(word(hart, A2)).unwrap_or(0),
            ),
            3 => ("realloc", word(hart, A2)),
            4 => ("free", 0),
            5 => {
                hart.set_register(reg::A0, self.heap.live);
                return Ok(());
            }
            other => return self.invalid("clib ecall", other, hart),
        };
        let mut old_size = None;
        if matches!(function, "realloc" | "free") && old != 0 {
            match self.heap.size_of(old) {
                Ok(size) => old_size = Some(size),
                Err(why) => self.mistake(&format!("{function} of {}, which {why}", hex(old)), hart),
            }
        }
        if function != "free" {
            let new = self.heap.allocate(size, stack, memory)?;
            hart.set_register(reg::A0, new);
            self.narrate(&format!("{function}: ptr={} size={size}", hex(new)));
            match (new, old_size) {
                (0, _) if size != 0 => return Ok(()),
                (0, _) => {}
                (_, Some(old_size)) => {
                    let kept = memory.bytes(old, old_size.min(size as u64))?.to_vec();
                    memory.write(new, &kept)?;
                }
                _ if function == "calloc" => memory.bytes_mut(new, size as u64)?.fill(0),
                _ => {}
            }
        }
        if let Some(size) = old_size {
            self.heap.free(old);
            self.narrate(&format!("free: ptr={} size={size}", hex(old)));
        }
        Ok(())
    }
}
