//! The way into translated code and out again, and the routines that all regions share.
#![allow(unsafe_code)]

use std::io;

use callpipe_guest::memory::{ADDRESS_SPACE, Mapping, Memory, PAGE_SIZE};
use callpipe_riscv::isa::Xlen;
use callpipe_riscv::isa::vector::{Operand, VectorOp};
use dynasmrt::{DynasmApi, dynasm};
use rustix::mm::MprotectFlags;

use super::code::{self, CodeBuffer, Draft};
use super::frame::{
    BIAS, COUNTER, Constants, DATA, FIRST_FLOAT_HOME, Frame, GUEST_HOMES, MXCSR_FLAGS,
    MXCSR_MASK_SHIFT, RCX, TARGET_ROWS, TARGETS, field, host_rounding,
};
use super::profile::Counters;
use super::signal::{self, Recovery};
use super::state::{CONVENTION, FLOATS, INTEGERS, RegisterMap};
use crate::hart::{Hart, signed};

/// The size of the stack of return addresses. It is only a prediction: when it overflows, because
/// the guest recurses deeply or leaves calls by `longjmp`, it is emptied.
const RETURN_STACK: usize = 1 << 20;

/// What `eax` holds on exit in place of a site's number. `rcx` then holds the detail.
const LEFT_BY_LOOKUP: u32 = u32::MAX;
pub(super) const LEFT_BY_FAULT: u32 = u32::MAX - 1;

/// Why translated code returned.
#[derive(Clone, Copy)]
pub(super) enum Left {
    Site(u32),
    /// An indirect jump to this address found no row in the table of targets.
    Lookup(u64),
    /// The access at this offset in the code faulted.
    Fault(u32),
}

/// The offsets of the shared routines.
#[derive(Clone, Copy)]
pub(super) struct Routines {
    /// Returns to Rust, with the reason in `eax`.
    pub exit: u32,
    /// Goes on with a lookup whose first row did not match.
    pub probe: u32,
    /// Undoes a `ret` that came to the wrong place, and jumps to the guest address in `rax`.
    pub wrong_return: u32,
    /// Brings `hart.flags` up to date, and starts a [`Watch`](super::frame::Watch) if it may.
    pub refresh_flags: u32,
    /// Does the vector instruction that the frame names, with `rax` and `rcx` for its scalars.
    /// Leaves its result in `rax`, and in `ecx` whether it has failed.
    pub vector: u32,
    /// Starts a watch, raises an exception and exits.
    try_watch: u32,
    /// The host address of offset 0.
    pub base: u64,
    /// The end of the routines.
    pub end: u32,
}

pub(super) struct Gateway {
    pub routines: Routines,
    /// A [`Frame`], then the table of targets, then the regions' data.
    frame: Mapping,
    /// The distance of the end of that data.
    pub data_end: i32,
    /// The rows of the table that are in use.
    rows: Vec<usize>,
    /// A guard page, then the stack.
    return_stack: Mapping,
    has_tried_watching: bool,
}

/// Starts the lookup of the guest address in `rax`. If the flags then say "equal", the host
/// address is at `[rbp + rcx * 8 + TARGETS]`; otherwise [`Routines::probe`] goes on.
pub(super) fn begin_lookup(draft: &mut Draft) {
    dynasm!(draft.ops
        ; or rax, 1
        ; movzx ecx, ax
        ; cmp rax, [rbp + rcx * 8 + TARGETS - 8]
    );
}

/// What [`execute_vector`] returns, in `rax` and `rdx`.
#[repr(C)]
struct VectorResult {
    value: u64,
    has_failed: u64,
}

/// # Safety
/// Only translated code may call this, with the frame that [`Gateway::enter`] has given it.
unsafe extern "sysv64" fn execute_vector(frame: *mut Frame, a: u64, b: u64) -> VectorResult {
    // SAFETY: `enter` has both borrowed exclusively, and does not use them while the code runs.
    let (frame, memory) = unsafe { (&mut *frame, &mut *(*frame).vector.memory) };
    let (op, xlen) = (VectorOp(frame.vector.op as u16), frame.hart.xlen);
    // Translated RV32 code works on the low halves alone.
    let a = if op.row().has(Operand::Fs1) {
        a
    } else {
        signed(xlen, a)
    };
    let result = (frame.hart).execute_vector(op, frame.vector.word, [a, signed(xlen, b)], memory);
    VectorResult {
        has_failed: result.is_err().into(),
        value: result.unwrap_or(0),
    }
}

/// Writes the entry routine, at offset 0, and the others.
fn write_routines(draft: &mut Draft) -> Routines {
    let integers = || GUEST_HOMES.into_iter().chain([COUNTER]);
    let integer = |register: u8| field!(integers) + 8 * i32::from(register);
    let float = |register: u8| field!(floats) + 8 * i32::from(register);

    // extern "sysv64" fn(frame: *mut Frame, code: u64) -> u32
    dynasm!(draft.ops
        ; push rbx; push rbp; push r12; push r13; push r14; push r15
        ; lea rbp, [rdi + BIAS]
        ; mov rax, rsi
        ; mov [rbp + field!(host_stack)], rsp
        ; mov rsp, [rbp + field!(return_stack)]
        ; stmxcsr [rbp + field!(host_mxcsr)]
        ; ldmxcsr [rbp + field!(clean_mxcsr)]
    );
    integers().for_each(|r| dynasm!(draft.ops; mov Rq(r), [rbp + integer(r)]));
    (FIRST_FLOAT_HOME..16).for_each(|r| dynasm!(draft.ops; vmovsd Rx(r), QWORD [rbp + float(r)]));
    dynasm!(draft.ops; jmp rax);

    let exit = draft.here();
    integers()
        .chain([RCX])
        .for_each(|r| dynasm!(draft.ops; mov [rbp + integer(r)], Rq(r)));
    (FIRST_FLOAT_HOME..16).for_each(|r| dynasm!(draft.ops; vmovsd QWORD [rbp + float(r)], Rx(r)));
    dynasm!(draft.ops
        ; stmxcsr [rbp + field!(mxcsr)]
        ; ldmxcsr [rbp + field!(host_mxcsr)]
        ; mov [rbp + field!(return_stack)], rsp
        ; mov rsp, [rbp + field!(host_stack)]
        ; pop r15; pop r14; pop r13; pop r12; pop rbp; pop rbx
        ; ret
    );

    let missing = draft.here();
    dynasm!(draft.ops; lea rcx, [rax - 1]; mov eax, LEFT_BY_LOOKUP as i32; jmp DWORD 0);
    draft.aim_last(exit);

    // The table is never full, so the search meets an empty row if it finds nothing.
    let probe = draft.here();
    dynasm!(draft.ops; cmp QWORD [rbp + rcx * 8 + TARGETS - 8], 0; je DWORD 0);
    draft.aim_last(missing);
    dynasm!(draft.ops; add cx, 2; cmp rax, [rbp + rcx * 8 + TARGETS - 8]);
    let compared = draft.here();
    dynasm!(draft.ops; jne DWORD 0);
    draft.aim_last(probe);
    dynasm!(draft.ops; jmp QWORD [rbp + rcx * 8 + TARGETS]);

    let wrong_return = draft.here();
    dynasm!(draft.ops; sub rsp, 8);
    begin_lookup(draft);
    dynasm!(draft.ops; jmp DWORD 0);
    draft.aim_last(compared);

    let refresh_flags = draft.here();
    dynasm!(draft.ops
        ; stmxcsr [rbp + field!(mxcsr)]
        ; mov eax, [rbp + field!(mxcsr)]
        ; and eax, MXCSR_FLAGS as i32
        ; movzx eax, BYTE [rbp + rax + field!(constants.flags)]
        ; or al, [rbp + field!(hart.flags)]
        ; mov [rbp + field!(hart.flags)], al
        ; cmp BYTE [rbp + field!(watch.traps_left)], 0
        ; je DWORD 0
    );
    let may_not_watch = draft.here();
    dynasm!(draft.ops
        ; movzx eax, BYTE [rbp + rax + field!(constants.unraised)]
        ; shl eax, MXCSR_MASK_SHIFT as i8
        ; xor eax, [rbp + field!(clean_mxcsr)]
        ; mov [rbp + field!(mxcsr)], eax
        ; ldmxcsr [rbp + field!(mxcsr)]
        ; mov BYTE [rbp + field!(watch.is_on)], 1
    );
    draft.land(may_not_watch);
    dynasm!(draft.ops; ret);

    // Rust needs its own stack and `mxcsr`, and keeps only some of the registers.
    let vector = draft.here();
    let volatile = || GUEST_HOMES.into_iter().filter(|&register| register < 12);
    volatile().for_each(|r| dynasm!(draft.ops; mov [rbp + integer(r)], Rq(r)));
    (FIRST_FLOAT_HOME..16).for_each(|r| dynasm!(draft.ops; vmovsd QWORD [rbp + float(r)], Rx(r)));
    dynasm!(draft.ops
        ; stmxcsr [rbp + field!(mxcsr)]
        ; ldmxcsr [rbp + field!(host_mxcsr)]
        ; mov rbx, rsp
        ; mov rsp, [rbp + field!(host_stack)]
        ; and rsp, -16
        ; lea rdi, [rbp - BIAS]
        ; mov rsi, rax
        ; mov rdx, rcx
        ; mov rax, QWORD execute_vector as *const () as i64
        ; call rax
        ; mov ecx, edx
        ; mov rsp, rbx
        ; ldmxcsr [rbp + field!(mxcsr)]
    );
    volatile().for_each(|r| dynasm!(draft.ops; mov Rq(r), [rbp + integer(r)]));
    (FIRST_FLOAT_HOME..16).for_each(|r| dynasm!(draft.ops; vmovsd Rx(r), QWORD [rbp + float(r)]));
    dynasm!(draft.ops; ret);

    let try_watch = draft.here();
    dynasm!(draft.ops; call DWORD 0);
    draft.aim_last(refresh_flags);
    dynasm!(draft.ops; vxorps xmm0, xmm0, xmm0; vdivsd xmm0, xmm0, xmm0; xor eax, eax; jmp DWORD 0);
    draft.aim_last(exit);

    Routines {
        exit,
        probe,
        wrong_return,
        refresh_flags,
        vector,
        try_watch,
        base: 0,
        end: 0,
    }
}

impl Gateway {
    /// Puts the routines into an empty buffer, which must outlive the gateway's use.
    pub fn new(buffer: &mut CodeBuffer) -> io::Result<Gateway> {
        signal::prepare_thread()?;
        let mut draft = Draft::new(0);
        let routines = write_routines(&mut draft);
        buffer.install(&draft, &[], &[])?;
        let mut gateway = Gateway {
            routines: Routines {
                base: buffer.base(),
                end: buffer.end(),
                ..routines
            },
            data_end: DATA.start,
            frame: Mapping::zeroed((BIAS + DATA.end) as usize)?,
            rows: Vec::new(),
            return_stack: Mapping::zeroed(RETURN_STACK)?,
            has_tried_watching: false,
        };
        gateway
            .return_stack
            .protect(0..PAGE_SIZE as usize, MprotectFlags::empty())?;
        gateway.frame().constants = Constants::new();
        // SAFETY: this is the last word of the stack. A return from there is always a wrong one,
        // which puts the word back, so the stack cannot underflow.
        unsafe {
            gateway
                .stack_bottom()
                .write(buffer.base() + u64::from(routines.wrong_return))
        };
        Ok(gateway)
    }

    fn frame(&mut self) -> &mut Frame {
        // SAFETY: the mapping is large enough and page-aligned, and all zeros is a valid `Frame`.
        unsafe { &mut *self.frame.at(0).cast() }
    }

    fn targets(&mut self) -> &mut [[u64; 2]; TARGET_ROWS] {
        // SAFETY: the mapping has room for the table at this aligned offset, after the frame.
        unsafe { &mut *self.frame.at((BIAS + TARGETS) as usize).cast() }
    }

    pub fn has_room_for(&self, data: &[u64]) -> bool {
        size_of_val(data) <= (DATA.end - self.data_end) as usize
    }

    pub fn append_data(&mut self, data: &[u64]) {
        assert!(self.has_room_for(data));
        let end = self.frame.at((BIAS + self.data_end) as usize).cast::<u64>();
        // SAFETY: the mapping has room for it at this aligned offset.
        unsafe { end.copy_from_nonoverlapping(data.as_ptr(), data.len()) };
        self.data_end += size_of_val(data) as i32;
    }

    fn counters_at(&self, distance: i32) -> *mut Counters {
        assert!((DATA.start..=self.data_end - size_of::<Counters>() as i32).contains(&distance));
        self.frame.at((BIAS + distance) as usize).cast()
    }

    pub fn counters(&self, distance: i32) -> Counters {
        // SAFETY: they are within the data, and any bits will do.
        unsafe { self.counters_at(distance).read_unaligned() }
    }

    pub fn set_counters(&mut self, distance: i32, counters: Counters) {
        // SAFETY: they are within the data, to which nothing has a reference.
        unsafe { self.counters_at(distance).write_unaligned(counters) }
    }

    /// The distance of the counters of the jump that has just gone to `pc`, if it is being profiled.
    pub fn jump_to(&mut self, pc: u64) -> Option<i32> {
        let last = &mut self.frame().last_jump;
        let counters = std::mem::take(&mut last.counters);
        (counters != 0 && last.target == pc).then_some(counters)
    }

    fn stack_bottom(&self) -> *mut u64 {
        self.return_stack.at(RETURN_STACK - 8).cast()
    }

    /// Lets the flags be watched, if unmasked exceptions trap: under some emulators they do not.
    pub fn allow_watching(&mut self, memory: &mut Memory) {
        const MAX_TRAPS: u8 = 64;
        if !std::mem::replace(&mut self.has_tried_watching, true) {
            self.frame().watch.traps_left = 1;
            self.load(&mut Hart::new(Xlen::Rv64, 0), &CONVENTION, 0);
            self.enter(self.routines.try_watch, memory);
            let watch = &mut self.frame().watch;
            watch.traps_left = if watch.is_on { 0 } else { MAX_TRAPS };
        }
    }

    /// Drops every host address of a region.
    pub fn forget_code(&mut self) {
        self.forget_targets();
        (self.data_end, self.frame().last_jump.counters) = (DATA.start, 0);
        self.frame().return_stack = self.stack_bottom() as u64;
    }

    fn forget_targets(&mut self) {
        while let Some(row) = self.rows.pop() {
            self.targets()[row] = [0; 2];
        }
    }

    /// Lets indirect jumps find the entry for a guest address.
    pub fn remember_target(&mut self, pc: u64, offset: u32) {
        if self.rows.len() == TARGET_ROWS / 2 {
            self.forget_targets();
        }
        let row = self.row_for(pc);
        if self.targets()[row][0] == 0 {
            self.rows.push(row);
        }
        self.targets()[row] = [pc | 1, self.routines.base + u64::from(offset)];
    }

    /// The same, if they have been finding another.
    pub fn replace_target(&mut self, pc: u64, offset: u32) {
        let row = self.row_for(pc);
        if self.targets()[row][0] != 0 {
            self.targets()[row][1] = self.routines.base + u64::from(offset);
        }
    }

    /// The row that has this address, or else the empty one where it belongs.
    fn row_for(&mut self, pc: u64) -> usize {
        let mut row = (pc / 2) as usize % TARGET_ROWS;
        while ![0, pc | 1].contains(&self.targets()[row][0]) {
            row = (row + 1) % TARGET_ROWS;
        }
        row
    }

    /// The offset in the code that the next `ret` will go to.
    pub fn innermost_return(&mut self) -> u32 {
        // SAFETY: the saved stack pointer always points at a word of the stack.
        let address = unsafe { *(self.frame().return_stack as *const u64) };
        (address - self.routines.base) as u32
    }

    /// Pops the stack, whose top must be a region's return address.
    pub fn drop_innermost_return(&mut self) {
        assert!(self.frame().return_stack < self.stack_bottom() as u64);
        self.frame().return_stack += 8;
    }

    /// Sets up the state that the next `enter` starts with. The frame keeps `hart` until `unload`.
    pub fn load(&mut self, hart: &mut Hart, map: &RegisterMap, counter: u64) {
        const ALL_EXCEPTIONS_MASKED: u32 = MXCSR_FLAGS << MXCSR_MASK_SHIFT;
        let frame = self.frame();
        frame.watch.is_on = false;
        map[INTEGERS]
            .pairs()
            .for_each(|(guest, host)| frame.integers[host as usize] = hart.x[guest as usize]);
        map[FLOATS]
            .pairs()
            .for_each(|(guest, host)| frame.floats[host as usize] = hart.f[guest as usize]);
        frame.integers[usize::from(COUNTER)] = counter;
        frame.clean_mxcsr = ALL_EXCEPTIONS_MASKED | u32::from(host_rounding(hart.rounding)) << 13;
        std::mem::swap(hart, &mut frame.hart);
        frame.hart.x[0] = ADDRESS_SPACE;
    }

    /// Reads back the state that the last `enter` ended with, and returns the counter.
    pub fn unload(&mut self, hart: &mut Hart, map: &RegisterMap) -> u64 {
        let frame = self.frame();
        std::mem::swap(hart, &mut frame.hart);
        hart.x[0] = 0;
        map[INTEGERS]
            .pairs()
            .for_each(|(guest, host)| hart.x[guest as usize] = frame.integers[host as usize]);
        map[FLOATS]
            .pairs()
            .for_each(|(guest, host)| hart.f[guest as usize] = frame.floats[host as usize]);
        hart.flags |= frame.constants.flags[(frame.mxcsr & MXCSR_FLAGS) as usize];
        frame.integers[usize::from(COUNTER)]
    }

    /// Runs the code at an entry or a place of resumption, for which the state has been loaded.
    pub fn enter(&mut self, offset: u32, memory: &mut Memory) -> Left {
        let guard = self.return_stack.at(0) as u64;
        let recovery = Recovery {
            code: [
                self.routines.base,
                self.routines.base + u64::from(code::CAPACITY),
            ],
            exit: self.routines.base + u64::from(self.routines.exit),
            stack_guard: [guard, guard + PAGE_SIZE],
            stack_bottom: self.stack_bottom() as u64,
            watch: self.frame.at(std::mem::offset_of!(Frame, watch)).cast(),
        };
        let base = memory.window().base;
        self.frame().vector.memory = memory;
        type Enter = unsafe extern "sysv64" fn(*mut u8, u64) -> u32;
        // SAFETY: offset 0 holds the entry routine, which keeps that calling convention. Regions
        // jump only to code in the buffer and touch only the frame, the return stack and addresses
        // within `REACH` of `gs`. That is the reservation of `memory`, borrowed exclusively here,
        // and a fault in it leads to the exit routine.
        let reason = signal::with_guest(recovery, base, || unsafe {
            let enter = std::mem::transmute::<u64, Enter>(self.routines.base);
            enter(self.frame.at(0), self.routines.base + u64::from(offset))
        });
        let detail = self.frame().integers[usize::from(RCX)];
        match reason {
            LEFT_BY_LOOKUP => Left::Lookup(detail),
            LEFT_BY_FAULT => Left::Fault((detail - self.routines.base) as u32),
            site => Left::Site(site),
        }
    }
}
