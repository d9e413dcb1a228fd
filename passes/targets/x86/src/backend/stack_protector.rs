//! The `stack-protector` pass: detects an overflow of a buffer before its function returns.
//!
//! A secret word, the *canary*, goes between the function's objects and its saved registers. Whatever
//! runs over to the return address must change that word first.
//!
//! ```text
//!   movq %fs:40, %rax                  movq 24(%rsp), %rdx
//!   movq %rax, 24(%rsp)       …        cmpq %fs:40, %rdx
//!                                      jne  .Lfail           # call __stack_chk_fail
//! ```

use callpipe_codegen::{
    ALLOCATED, BlockData, Class, Edge, Function, Header, Immediate, Instruction, Kind, Module,
};
use callpipe_core::{About, Context, FunctionPass, Name, Registration, Result, register};
use callpipe_ir::Attribute;
use iced_x86::Mnemonic;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smallvec::smallvec;

use super::{Address, Arg, Operation, Shape, Via};
use crate::target::FAMILY;

/// Where Linux's C libraries keep the canary, from the thread pointer.
const CANARY_OFFSET: i64 = 40;

struct StackProtector;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
struct Options {
    /// Protect every function, not only those with an array, a struct or another object in memory.
    all: bool,
}

register!(Registration::function_pass::<StackProtector>());

impl FunctionPass for StackProtector {
    const ABOUT: About = About::new(
        "stack-protector",
        "Checks before each return that no buffer has overflowed into the return address",
    )
    .only_for(FAMILY)
    .forbids(&[ALLOCATED]);
    type On = Module;
    type Options = Options;

    fn run(
        function: &mut Function,
        header: &Header,
        options: &Options,
        cx: &Context,
    ) -> Result<()> {
        let names_an_object = |instruction: &Instruction| {
            matches!(
                instruction.immediate,
                Immediate::Slot(..) | Immediate::AboveOutgoing
            )
        };
        let is_wanted = options.all || function.instructions().any(names_an_object);
        let is_exempt = header.symbols[&function.name].is(Attribute::NoStackProtector);
        if is_wanted && !is_exempt && !function.blocks.is_empty() && function.guard.is_none() {
            protect(function);
            cx.count("functions", 1);
        }
        Ok(())
    }
}

fn protect(function: &mut Function) {
    let slot = *function.guard.insert(function.slots.push((8, 8)));
    let (guard, canary): (Arg, Arg) = (
        Address::of_slot(slot).into(),
        Address::fixed(CANARY_OFFSET, Via::Thread).into(),
    );
    let load = |function: &mut Function, from| {
        let to = function.new_register(Class::Int);
        let load = Operation::new(Shape::Compute, Mnemonic::Mov, 8, &[from]).giving(to);
        (load.pack(Kind::Effect), Arg::Register(to))
    };
    let (entry, origin) = (function.entry(), function.origin);
    let (read, value) = load(function, canary);
    let write = Operation::new(Shape::Plain, Mnemonic::Mov, 8, &[guard, value]);
    let after_arguments = [read, write.pack(Kind::Effect)].map(|each| each.at(origin));
    function[entry].instructions.splice(1..1, after_arguments);

    let report = Arg::Target(
        Immediate::Symbol(Name::new("__stack_chk_fail"), 0),
        Via::Direct,
    );
    let call = Operation::new(Shape::Plain, Mnemonic::Call, 8, &[report]).pack(Kind::Call);
    for block in function.blocks.keys() {
        let is_return = |last: &mut Instruction| last.kind == Kind::Return;
        let Some(ret) = function[block].instructions.pop_if(is_return) else {
            continue;
        };
        let origin = ret.origin;
        let (read, value) = load(function, guard);
        let check = Operation::new(Shape::Branch, Mnemonic::Cmp, 8, &[value, canary]);
        let failure = [call.clone(), Instruction::new(Kind::Unreachable, 0, &[])];
        let [intact, smashed] =
            [vec![ret], failure.map(|each| each.at(origin)).into()].map(|instructions| Edge {
                block: function.blocks.push(BlockData {
                    instructions,
                    ..BlockData::default()
                }),
                args: smallvec![],
                weight: 1.0,
                is_measured: false,
            });
        let ending = [read, check.pack(Kind::Branch)].map(|each| each.at(origin));
        function[block].instructions.extend(ending);
        function[block].successors = smallvec![intact, smashed];
    }
}
