//! Passes that are wrong on purpose, each in one function. Only this test binary has them.

use callpipe::asm::{self, Assembly};
use callpipe::codegen::{self as machine, Immediate, Kind};
use callpipe::engine::{
    About, Context, FunctionPass, Module, Name, NoOptions, Pass, Registration, Result, register,
};
use callpipe::ir::{self, Contents, Detail, Item, MemoryType, Op};

macro_rules! fault {
    ($name:literal, $module:ty, $victim:literal, $spoil:expr) => {
        const _: () = {
            struct Fault;

            register!(Registration::function_pass::<Fault>());

            impl FunctionPass for Fault {
                const ABOUT: About = About::new($name, "A planted fault");
                type On = $module;
                type Options = NoOptions;

                fn run(
                    function: &mut <$module as Module>::Function,
                    _: &<$module as Module>::Header,
                    _: &NoOptions,
                    _: &Context,
                ) -> Result<()> {
                    let spoil: fn(&mut <$module as Module>::Function) = $spoil;
                    if function.name == Name::new($victim) {
                        spoil(function);
                    }
                    Ok(())
                }
            }
        };
    };
}

/// Changes every instruction that does `op`.
fn change(function: &mut ir::Function, op: Op, spoil: impl Fn(&mut ir::Instruction)) {
    for inst in function.all_insts().collect::<Vec<_>>() {
        if function[inst].op == op {
            spoil(function.instruction_mut(inst));
        }
    }
}

fn instructions(
    function: &mut machine::Function,
) -> impl Iterator<Item = &mut machine::Instruction> {
    function
        .blocks
        .values_mut()
        .flat_map(|block| &mut block.instructions)
}

fault!("commute-sub", ir::Module, "difference", |function| {
    change(function, Op::Sub, |sub| sub.args.swap(0, 1));
});

fault!("forget-sign", ir::Module, "count_below", |function| {
    change(function, Op::SLt, |less| less.op = Op::ULt);
});

fault!("drop-store", ir::Module, "set_pair", |function| {
    let stores = function
        .all_insts()
        .filter(|&inst| function[inst].op == Op::Store);
    if let Some(store) = stores.last() {
        function.remove(store);
    }
});

// It waits for the second round of its group, which the first round's needless edit brings about.
fault!("swap-edges", ir::Module, "parity", |function| {
    let entry = function.entry();
    let terminator = function.terminator_mut(entry);
    match &mut terminator.exit {
        ir::Exit::Branch {
            likely: likely @ None,
        } => *likely = Some(true),
        _ => terminator.edges.reverse(),
    }
});

// The machine code stays right, so only the interpreter can see this one.
fault!("promise-no-wrap", ir::Module, "hash", |function| {
    change(function, Op::Mul, |product| product.no_signed_wrap = true);
});

fault!("load-unsigned", ir::Module, "first_byte", |function| {
    change(function, Op::Load, |load| {
        load.detail = Detail::Access(ir::Access::new(MemoryType::U8))
    });
});

fault!("stall-loop", ir::Module, "triangle", |function| {
    change(function, Op::Add, |sum| sum.op = Op::Mul);
});

fault!("miscount", machine::Module, "add_tax", |function| {
    let taxes = instructions(function).filter(|each| each.immediate == Immediate::Number(17));
    taxes.for_each(|each| each.immediate = Immediate::Number(18));
});

fault!("swap-successors", machine::Module, "larger", |function| {
    let branches = function
        .blocks
        .values_mut()
        .filter(|block| block.terminator().kind == Kind::Branch);
    branches.for_each(|block| block.successors.reverse());
});

fault!("swap-registers", machine::Module, "ratio", |function| {
    let binary = instructions(function).filter(|each| each.operands.len() == 3);
    binary.for_each(|each| each.operands.swap(1, 2));
});

fault!("drop-moves", machine::Module, "ratio", |function| {
    for block in function.blocks.values_mut() {
        block.instructions.retain(|each| each.kind != Kind::Move);
    }
});

fault!("lose-offset", machine::Module, "third", |function| {
    let loads = instructions(function).filter(|each| each.kind == Kind::Read);
    loads.for_each(|load| load.immediate = Immediate::Number(0));
});

fault!("drop-instruction", Assembly, "remainder_of", |chunk| {
    let mut operations = chunk.statements.iter().map(|statement| statement.operation);
    if let Some(first) = operations.position(|each| matches!(each, asm::Operation::Instruction(_)))
    {
        chunk.statements.remove(first);
    }
});

fault!("divide-instead", ir::Module, "luaV_mod", |function| {
    change(function, Op::SRem, |remainder| remainder.op = Op::SDiv);
});

struct SpoilData;

register!(Registration::pass::<SpoilData>());

impl Pass for SpoilData {
    const ABOUT: About = About::new("spoil-data", "A planted fault");
    type In = ir::Module;
    type Out = ir::Module;
    type Options = NoOptions;

    fn run(mut module: ir::Module, _: &NoOptions, _: &Context) -> Result<ir::Module> {
        if let Some(symbol) = module.header.symbols.get_mut(&Name::new("primes"))
            && let Contents::Data(data) = &mut symbol.contents
        {
            data.0 = vec![Item::Zeros(data.size(8))];
        }
        Ok(module)
    }
}

/// Joins files as `merge` does, but lets a weak definition beat a strong one.
struct FirstWins;

register!(Registration::pass::<FirstWins>());

impl Pass for FirstWins {
    const ABOUT: About = About::new("first-wins", "A planted fault");
    type In = Vec<ir::Module>;
    type Out = ir::Module;
    type Options = NoOptions;

    fn run(mut modules: Vec<ir::Module>, _: &NoOptions, _: &Context) -> Result<ir::Module> {
        Ok(modules.swap_remove(0))
    }
}
