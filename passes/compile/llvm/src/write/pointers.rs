//! Chooses which of our integers become LLVM's `ptr`.
//!
//! Any choice is right, since a use that wants the other type converts. But LLVM can say little of an
//! address that has been an integer, so those that are made or used as addresses are pointers.

use callpipe_ir::{Definition, Exit, Function, Op, Parameter, Value};
use rustc_hash::FxHashSet;

pub fn find_pointers(function: &Function) -> FxHashSet<Value> {
    let (mut pointers, mut wanted) = (FxHashSet::default(), Vec::new());
    let parameters = function.parameters(function.entry());
    for (&value, parameter) in parameters.iter().zip(&function.signature().parameters) {
        if !matches!(parameter, Parameter::Scalar(_)) {
            pointers.insert(value);
        }
    }
    for inst in function.all_insts() {
        let instruction = &function[inst];
        use Op::*;
        if let PtrAdd | Alloca | StackSave | FrameAddress | ReturnAddress | ThreadAddress =
            instruction.op
        {
            pointers.extend(instruction.result);
        }
        let addresses = match instruction.op {
            MemCopy => 2,
            PtrAdd | MemSet | Call | StackRestore | VaStart => 1,
            _ => instruction.access().iter().len(),
        };
        wanted.extend_from_slice(&instruction.args[..addresses]);
    }
    for &block in function.blocks() {
        let terminator = function.terminator(block);
        if let Exit::IndirectJump(_) = terminator.exit {
            wanted.extend(terminator.operand);
        }
    }
    while let Some(value) = wanted.pop() {
        match function.definition(value) {
            Definition::Parameter(block) if block != function.entry() && pointers.insert(value) => {
                wanted.extend(function.passed_to(block, value));
            }
            Definition::Result(inst) => match (function[inst].op, &function[inst].args[..]) {
                (Op::Load, _) => _ = pointers.insert(value),
                (Op::Copy | Op::Freeze | Op::Opaque, chosen) | (Op::Select, [_, chosen @ ..])
                    if pointers.insert(value) =>
                {
                    wanted.extend_from_slice(chosen);
                }
                _ => {}
            },
            _ => {}
        }
    }
    pointers
}
