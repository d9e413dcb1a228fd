//! The registers and memory as GDB sees them.
//!
//! GDB learns the list of registers from an XML *target description*, and then reads and writes
//! them all as one string of bytes. So RV32 and RV64 differ only in that list.

use callpipe_guest::memory::PAGE_SIZE;
use callpipe_riscv::isa::{FLOAT_REGISTER_NAMES, REGISTER_NAMES, csr_name, reg, vector};
use callpipe_simulator::hart::Hart;
use callpipe_simulator::hart::vector::csr;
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
    Vector(usize),
    /// A control register of the vector unit, by its number.
    VectorControl(u64),
}

impl Register {
    fn of_processor() -> impl Iterator<Item = Register> {
        (0..32).map(Register::Integer).chain([Register::Pc])
    }

    fn of_float_unit() -> impl Iterator<Item = Register> {
        (0..32).map(Register::Float).chain([Register::FloatStatus])
    }

    fn of_vector_unit() -> impl Iterator<Item = Register> {
        (0..32).map(Register::Vector)
    }

    fn vector_controls() -> impl Iterator<Item = Register> {
        use csr::*;
        // `vcsr` is left out, since writing all at once would let it undo a change to its parts.
        [VSTART, VXSAT, VXRM, VL, VTYPE, VLENB]
            .map(Register::VectorControl)
            .into_iter()
    }

    fn all() -> impl Iterator<Item = Register> {
        (Register::of_processor().chain(Register::of_float_unit()))
            .chain(Register::of_vector_unit())
            .chain(Register::vector_controls())
    }

    fn size(self, hart: &Hart) -> usize {
        match self {
            Register::Integer(_) | Register::Pc | Register::VectorControl(_) => {
                hart.xlen.bits() as usize / 8
            }
            Register::Float(_) => 8,
            Register::FloatStatus => 4,
            Register::Vector(_) => hart.vlen().bytes(),
        }
    }

    fn read(self, hart: &Hart) -> Vec<u8> {
        let size = self.size(hart);
        let value = match self {
            Register::Integer(number) => hart.register(number),
            Register::Pc => hart.pc,
            Register::Float(number) => hart.f[number],
            Register::FloatStatus => hart.float_status(),
            Register::Vector(number) => {
                return hart.vectors().bytes()[number * size..][..size].into();
            }
            Register::VectorControl(number) => {
                hart.vectors().control(number, hart.xlen).unwrap_or(0)
            }
        };
        value.to_le_bytes()[..size].into()
    }

    fn write(self, hart: &mut Hart, bytes: &[u8]) {
        let value = (bytes.iter().rev()).fold(0, |value, &byte| value << 8 | u64::from(byte));
        match self {
            // An idle vector unit stays so.
            _ if bytes == self.read(hart) => {}
            Register::Integer(number) => hart.set_register(number, value),
            Register::Pc => hart.pc = value & !1,
            Register::Float(number) => hart.f[number] = value,
            Register::FloatStatus => hart.set_float_status(value),
            Register::Vector(number) => hart.vectors_mut().bytes_mut()[number * bytes.len()..]
                [..bytes.len()]
                .copy_from_slice(bytes),
            Register::VectorControl(number) => _ = hart.vectors_mut().set_control(number, value),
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
            Register::Vector(number) => (vector::REGISTER_NAMES[number], "vector"),
            Register::VectorControl(number) => (csr_name(number as u16).unwrap_or_default(), "int"),
        };
        format!(
            r#"<reg name="{name}" bitsize="{}" type="{ty}"/>"#,
            8 * self.size(hart)
        )
    }
}

/// The type of a vector register: a union of its views as arrays, each named for its elements.
fn vector_type(hart: &Hart) -> String {
    let views = [
        ("b", "uint8", 1),
        ("s", "uint16", 2),
        ("w", "uint32", 4),
        ("l", "uint64", 8),
        ("f", "ieee_single", 4),
        ("d", "ieee_double", 8),
    ];
    let arrays = views.map(|(name, ty, size)| {
        format!(
            r#"<vector id="vector_{name}" type="{ty}" count="{}"/>"#,
            hart.vlen().bytes() / size
        )
    });
    let fields = views.map(|(name, ..)| format!(r#"<field name="{name}" type="vector_{name}"/>"#));
    format!(
        r#"{}<union id="vector">{}</union>"#,
        arrays.concat(),
        fields.concat()
    )
}

/// The features are those of GDB's manual, "RISC-V Features".
fn target_description(hart: &Hart) -> String {
    let describe = |register: Register| register.describe(hart);
    format!(
        r#"<?xml version="1.0"?><target version="1.0"><architecture>riscv:rv{}</architecture>
        <feature name="org.gnu.gdb.riscv.cpu">{}</feature>
        <feature name="org.gnu.gdb.riscv.fpu">{}</feature>
        <feature name="org.gnu.gdb.riscv.vector">{}{}</feature>
        <feature name="org.gnu.gdb.riscv.csr">{}</feature></target>"#,
        hart.xlen.bits(),
        String::from_iter(Register::of_processor().map(describe)),
        String::from_iter(Register::of_float_unit().map(describe)),
        vector_type(hart),
        String::from_iter(Register::of_vector_unit().map(describe)),
        String::from_iter(Register::vector_controls().map(describe)),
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
        let bytes = |each: Register| each.read(hart);
        (all.pc, all.bytes) = (hart.pc, Register::all().flat_map(bytes).collect());
        Ok(())
    }

    fn write_registers(&mut self, all: &RegisterBytes) -> TargetResult<(), Self> {
        let (hart, mut rest) = (&mut self.machine.hart, &all.bytes[..]);
        for register in Register::all() {
            let bytes = rest
                .split_off(..register.size(hart))
                .ok_or(TargetError::NonFatal)?;
            register.write(hart, bytes);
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
