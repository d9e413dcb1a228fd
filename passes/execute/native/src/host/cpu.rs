//! The registers of a stopped process, by the numbers that instructions give them.

use std::io;

use super::tracee::{FloatRegisters, Registers, Tracee};

/// Where the x87's status word says which register is the top of its stack.
const TOP_SHIFT: u16 = 11;

/// The registers. The floating-point ones are fetched only if they are used.
pub struct Cpu<'a> {
    tracee: &'a Tracee,
    general: Registers,
    floats: Option<FloatRegisters>,
}

impl<'a> Cpu<'a> {
    pub(super) fn of(tracee: &'a Tracee) -> io::Result<Self> {
        let (general, floats) = (tracee.registers()?, None);
        Ok(Self {
            tracee,
            general,
            floats,
        })
    }

    pub(super) fn write_back(self) -> io::Result<()> {
        self.tracee.set_registers(&self.general)?;
        (self.floats).map_or(Ok(()), |floats| self.tracee.set_float_registers(&floats))
    }

    /// `%rip`.
    pub fn pc(&self) -> u64 {
        self.general.rip
    }

    /// Sets `%rip`.
    pub fn jump(&mut self, address: u64) {
        self.general.rip = address;
    }

    /// A general register, from 0 for `%rax` to 15 for `%r15`.
    pub fn integer(&mut self, number: u8) -> &mut u64 {
        let Registers {
            rax,
            rcx,
            rdx,
            rbx,
            rsp,
            rbp,
            rsi,
            rdi,
            r8,
            r9,
            r10,
            r11,
            r12,
            r13,
            r14,
            r15,
            ..
        } = &mut self.general;
        let all = [
            rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15,
        ];
        (all.into_iter().nth(number.into())).expect("there are 16 registers")
    }

    fn floats(&mut self) -> &mut FloatRegisters {
        self.floats
            .get_or_insert_with(|| self.tracee.float_registers())
    }

    /// The bits of an SSE register.
    pub fn sse(&mut self, number: u8) -> u128 {
        read(&self.floats().xmm_space, number)
    }

    /// Sets an SSE register.
    pub fn set_sse(&mut self, number: u8, bits: u128) {
        write(&mut self.floats().xmm_space, number, bits);
    }

    /// The bits of `%st(depth)`. The x87's stack is left empty, though each value can still be taken.
    pub fn take_x87(&mut self, depth: u8) -> u128 {
        self.set_x87_depth(0);
        read(&self.floats().st_space, depth)
    }

    /// Puts a value at the bottom of the x87's stack, below the `depth` that it holds.
    pub fn put_x87(&mut self, depth: u8, bits: u128) {
        self.set_x87_depth(depth + 1);
        write(&mut self.floats().st_space, depth, bits);
    }

    /// The stack grows down from register 8, and a tag bit marks each that is in use.
    fn set_x87_depth(&mut self, depth: u8) {
        let floats = self.floats();
        floats.swd = floats.swd & !(7 << TOP_SHIFT) | (u16::from(8 - depth) % 8) << TOP_SHIFT;
        floats.ftw = 0xff00 >> depth & 0xff;
    }
}

fn read(space: &[u32], index: u8) -> u128 {
    let words = &space[4 * usize::from(index)..][..4];
    words
        .iter()
        .rfold(0, |all, &word| all << 32 | u128::from(word))
}

fn write(space: &mut [u32], index: u8, bits: u128) {
    for (position, word) in space[4 * usize::from(index)..][..4].iter_mut().enumerate() {
        *word = (bits >> (32 * position)) as u32;
    }
}
