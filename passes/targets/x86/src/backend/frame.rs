//! Prologues and epilogues.
//!
//! ```text
//!   pushq %rbp
//!   movq  %rsp, %rbp      # only with a frame pointer
//!   pushq %rbx            # each callee-saved register that the function writes
//!   subq  $24, %rsp       # the slots
//! ```

use callpipe_codegen::{Frame, FrameState, Instruction, Kind};
use iced_x86::Mnemonic;

use super::operation::mnemonic_of;
use super::{Address, Arg, Operation, RBP, RSP, Shape};

/// What the call and the pushes take, from the top of the frame.
fn pushed_bytes(frame: &Frame) -> i64 {
    8 * (1 + frame.saved.len() as i64)
}

fn move_stack_pointer(mnemonic: Mnemonic, frame: &Frame) -> Option<Instruction> {
    let bytes = (frame.size - pushed_bytes(frame)) as i32;
    let operation = Operation::new(Shape::Update, mnemonic, 8, &[RSP.into(), bytes.into()]);
    (bytes > 0).then(|| operation.giving(RSP).pack(Kind::Effect))
}

pub fn prologue(frame: &Frame, out: &mut Vec<Instruction>) {
    for &(register, _) in &frame.saved {
        let push = Operation::new(Shape::Plain, Mnemonic::Push, 8, &[register.into()]);
        out.push(push.pack(Kind::Effect));
        if register == RBP && frame.has_frame_pointer {
            out.push(Instruction::copy(RBP, RSP));
        }
    }
    out.extend(move_stack_pointer(Mnemonic::Sub, frame));
}

pub fn epilogue(frame: &Frame, out: &mut Vec<Instruction>) {
    if frame.has_frame_pointer && frame.saved.len() == 1 {
        return out.push(Operation::new(Shape::Plain, Mnemonic::Leave, 8, &[]).pack(Kind::Effect));
    }
    if frame.has_frame_pointer {
        // `alloca` may have moved the stack pointer by any amount.
        let last_pushed = Address::new(RBP, 16 - pushed_bytes(frame));
        let lea = Operation::new(Shape::Compute, Mnemonic::Lea, 8, &[last_pushed.into()]);
        out.push(lea.giving(RSP).pack(Kind::Effect));
    } else {
        out.extend(move_stack_pointer(Mnemonic::Add, frame));
    }
    for &(register, _) in frame.saved.iter().rev() {
        let pop = Operation::new(Shape::Compute, Mnemonic::Pop, 8, &[]);
        out.push(pop.giving(register).pack(Kind::Effect));
    }
}

/// Recognises the instructions of [`prologue`] and [`epilogue`], wherever they have been put.
pub fn follow(instruction: &Instruction, frame: &Frame, state: &mut FrameState) {
    if instruction.kind == Kind::Move && frame.has_frame_pointer && instruction.register(0) == RBP {
        state.base = RBP;
    }
    use Mnemonic::{Add, Leave, Pop, Push, Sub};
    if instruction.kind != Kind::Effect
        || !matches!(mnemonic_of(instruction), Push | Pop | Leave | Sub | Add)
    {
        return;
    }
    let operation = Operation::unpack(instruction);
    let growth = match (operation.mnemonic, &operation.args[..]) {
        (Mnemonic::Push, &[Arg::Register(register)]) => {
            state.saved.insert(register);
            8
        }
        (Mnemonic::Pop | Mnemonic::Leave, _) => {
            let register = operation.results.first().copied().unwrap_or(RBP);
            state.saved.remove(register);
            if register == state.base {
                state.base = RSP;
            }
            -8
        }
        (Mnemonic::Sub, &[Arg::Register(RSP), Arg::Literal(bytes)]) => bytes,
        (Mnemonic::Add, &[Arg::Register(RSP), Arg::Literal(bytes)]) => -bytes,
        _ => 0,
    };
    if state.base == RSP {
        state.offset += i64::from(growth);
    }
}
