//! The `reuse-flags` pass: drops a test for zero or for the sign of a value whose own instruction has
//! just set the flags.
//!
//! ```text
//!   subl $1, %edi;  testl %edi, %edi;  jne .L2      =>     subl $1, %edi;  jne .L2
//! ```
//!
//! It needs real registers, since a spill or a move could otherwise still come between the two.

use callpipe_codegen::{FRAMED, Function, Header, Instruction, Kind, Module};
use callpipe_core::{About, Context, FunctionPass, NoOptions, Registration, Result, register};
use iced_x86::Mnemonic;

use super::{Arg, Condition, Operation, Shape};
use crate::target::FAMILY;

struct ReuseFlags;

register!(Registration::function_pass::<ReuseFlags>());

impl FunctionPass for ReuseFlags {
    const ABOUT: About = About::new(
        "reuse-flags",
        "Lets a jump use the condition codes that arithmetic has just set",
    )
    .only_for(FAMILY)
    .requires(&[FRAMED]);
    type On = Module;
    type Options = NoOptions;

    fn run(function: &mut Function, _: &Header, _: &NoOptions, cx: &Context) -> Result<()> {
        for block in function.blocks.values_mut() {
            if let [.., last, branch] = &mut block.instructions[..]
                && branch.kind == Kind::Branch
                && matches!(last.kind, Kind::Pure | Kind::Read)
                && drop_test(&Operation::unpack(last), branch)
            {
                cx.changed(branch.origin, "tests", || {
                    "the flags already answer this test".into()
                });
            }
        }
        Ok(())
    }
}

/// A shift by nothing leaves the flags as they were, and so does any rotation.
fn is_sure_shift(operation: &Operation) -> bool {
    matches!(
        operation.mnemonic,
        Mnemonic::Sal | Mnemonic::Shr | Mnemonic::Sar
    ) && matches!(operation.args[1], Arg::Literal(bits) if bits % (8 * i32::from(operation.bytes)) != 0)
}

/// Says whether it did.
fn drop_test(last: &Operation, branch: &mut Instruction) -> bool {
    use Condition::{Equal, NoSign, NotEqual, Sign};
    use Mnemonic::{Add, And, Cmp, Or, Sub, Xor};
    let mut test = Operation::unpack(branch);
    let [tested, Arg::Literal(0)] = test.args[..] else {
        return false;
    };
    // A sum that goes to another register is made by `lea`, which sets no flags.
    let sets_flags = last.shape == Shape::Update
        && (matches!(last.mnemonic, Add | Sub | And | Or | Xor) || is_sure_shift(last))
        && [last.results[0].into(), last.args[0]] == [tested; 2];
    let is_needless = sets_flags
        && (test.mnemonic, test.source_bytes) == (Cmp, last.bytes)
        && matches!(test.condition, Equal | NotEqual | Sign | NoSign);
    if is_needless {
        test.args.clear();
        *branch = test.pack(Kind::Branch).at(branch.origin);
    }
    is_needless
}
