//! The registers and memory as GDB sees them.
//!
//! GDB learns the list of registers from an XML *target description*, and then reads and writes
//! them all as one string of bytes. So RV32 and RV64 differ only in that list.

use callpipe_guest::memory::PAGE_SIZE;
use callpipe_riscv::isa::{FLOAT_REGISTER_NAMES, REGISTER_NAMES, reg};
use callpipe_simulator::hart::Hart;
use callpipe_simulator::stepping::Watcher;
use gdbstub::arch::{Arch, Registers};
use gdbstub::target::ext::base::singlethread::{SingleThreadBase, SingleThreadResumeOps};
use gdbstub::target::ext::target_description_xml_override::TargetDescriptionXmlOverride;
use gdbstub::target::{TargetError, TargetResult};

use super::{Debuggee, copy_piece};

pub enum RiscV {}

impl Arch for RiscV {
    type Usize = u64;
    type Registers = RegisterBytes;
    type BreakpointKind = usize;
    type RegId = ();
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RegisterBytes {
    pc: u64,
    bytes: Vec<u8>,
}

impl Registers for RegisterBytes {
    type ProgramCounter = u64;

    fn pc(&self) -> u64 {
        self.pc
    }

    fn gdb_serialize(&self, write_byte: impl FnMut(Option<u8>)) {
        self.bytes.iter().copied().map(Some).for_each(write_byte);
    }

    fn gdb_deserialize(&mut self, bytes: &[u8]) -> Result<(), ()> {
        self.bytes = bytes.to_vec();
        Ok(())
    }
}

#[derive(Clone, Copy)]
enum Register {
    Integer(u8),
    Pc,
    Float(usize),
    FloatStatus,
}

impl Register {
    fn of_processor() -> impl Iterator<Item = Register> {
        (0..32).map(Register::Integer).chain([Register::Pc])
    }

    fn of_float_unit() -> impl Iterator<Item = Register> {
        (0..32).map(Register::Float).chain([Register::FloatStatus])
    }

    fn all() -> impl Iterator<Item = Register> {
        Register::of_processor().chain(Register::of_float_unit())
    }

    fn size(self, hart: &Hart) -> usize {
        match self {
            Register::Integer(_) | Register::Pc => hart.xlen.bits() as usize / 8,
            Register::Float(_) => 8,
            Register::FloatStatus => 4,
        }
    }

    fn read(self, hart: &Hart) -> u64 {
        match self {
            Register::Integer(number) => hart.register(number),
            Register::Pc => hart.pc,
            Register::Float(number) => hart.f[number],
            Register::FloatStatus => hart.float_status(),
        }
    }

    fn write(self, hart: &mut Hart, value: u64) {
        match self {
            Register::Integer(number) => hart.set_register(number, value),
            Register::Pc => hart.pc = value & !1,
            Register::Float(number) => hart.f[number] = value,
            Register::FloatStatus => hart.set_float_status(value),
        }
    }

    fn describe(self, hart: &Hart) -> String {
        let (name, ty) = match self {
            Register::Integer(number) => match (REGISTER_NAMES[usize::from(number)], number) {
                (name, reg::RA) => (name, "code_ptr"),
                (name, reg::SP) => (name, "data_ptr"),
                (name, _) => (name, "int"),
            },
            Register::Pc => ("pc", "code_ptr"),
            Register::Float(number) => (FLOAT_REGISTER_NAMES[number], "ieee_double"),
            Register::FloatStatus => ("fcsr", "int"),
        };
        format!(
            r#"<reg name="{name}" bitsize="{}" type="{ty}"/>"#,
            8 * self.size(hart)
        )
    }
}

/// The features are those of GDB's manual, "RISC-V Features".
fn target_description(hart: &Hart) -> String {
    let describe = |register: Register| register.describe(hart);
    format!(
        r#"<?xml version="1.0"?><target version="1.0"><architecture>riscv:rv{}</architecture>
        <feature name="org.gnu.gdb.riscv.cpu">{}</feature>
        <feature name="org.gnu.gdb.riscv.fpu">{}</feature></target>"#,
        hart.xlen.bits(),
        String::from_iter(Register::of_processor().map(describe)),
        String::from_iter(Register::of_float_unit().map(describe)),
    )
}

impl<W: Watcher> TargetDescriptionXmlOverride for Debuggee<'_, W> {
    fn target_description_xml(
        &self,
        _: &[u8],
        offset: u64,
        length: usize,
        out: &mut [u8],
    ) -> TargetResult<usize, Self> {
        let description = target_description(&self.machine.hart);
        Ok(copy_piece(description.as_bytes(), offset, length, out))
    }
}

impl<W: Watcher> SingleThreadBase for Debuggee<'_, W> {
    fn read_registers(&mut self, all: &mut RegisterBytes) -> TargetResult<(), Self> {
        let hart = &self.machine.hart;
        let bytes = |each: Register| {
            each.read(hart)
                .to_le_bytes()
                .into_iter()
                .take(each.size(hart))
        };
        (all.pc, all.bytes) = (hart.pc, Register::all().flat_map(bytes).collect());
        Ok(())
    }

    fn write_registers(&mut self, all: &RegisterBytes) -> TargetResult<(), Self> {
        let (hart, mut rest) = (&mut self.machine.hart, &all.bytes[..]);
        for register in Register::all() {
            let bytes = rest
                .split_off(..register.size(hart))
                .ok_or(TargetError::NonFatal)?;
            let value = (bytes.iter().rev()).fold(0, |value, &byte| value << 8 | u64::from(byte));
            register.write(hart, value);
        }
        Ok(())
    }

    /// Reads to the end of the page at most. GDB asks again for the rest.
    fn read_addrs(&mut self, address: u64, out: &mut [u8]) -> TargetResult<usize, Self> {
        let size = (PAGE_SIZE - address % PAGE_SIZE).min(out.len() as u64);
        let bytes = self
            .machine
            .memory
            .bytes(address, size)
            .map_err(|_| TargetError::NonFatal)?;
        Ok(copy_piece(bytes, 0, out.len(), out))
    }

    fn write_addrs(&mut self, address: u64, bytes: &[u8]) -> TargetResult<(), Self> {
        let memory = &mut self.machine.memory;
        memory.invalidate_code();
        memory
            .write(address, bytes)
            .map_err(|_| TargetError::NonFatal)
    }

    fn support_resume(&mut self) -> Option<SingleThreadResumeOps<'_, Self>> {
        Some(self)
    }
}
