//! The rules that all IR obeys: types agree, edges fit their blocks, definitions dominate uses.

mod vector;

use std::sync::Mutex;

use callpipe_core::{Diagnostic, Error, Origin, Result};
use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashSet;

use crate::{
    Block, Constant, Contents, Definition, Detail, Exit, Function, Inst, Instruction, Item, Module,
    Op, Parameter, Shape, Signature, SymbolKind, Terminator, Type, Value,
};

/// A rule that is broken, in words.
type Check<T = ()> = Result<T, String>;

fn require(holds: bool, rule: &str) -> Check {
    if holds { Ok(()) } else { Err(rule.into()) }
}

pub(crate) fn module(module: &Module) -> Result<()> {
    if (module.header.debug.as_ref()).is_some_and(|unit| !unit.is_complete()) {
        return Err(Error::new(
            "the debug information names a file, type or scope that it does not have",
        ));
    }
    let mut bodies = FxHashSet::default();
    for function in &module.functions {
        let symbol = module.header.symbols.get(&function.name);
        if !bodies.insert(function.name)
            || symbol.is_none_or(|symbol| symbol.contents != Contents::Code)
        {
            return Err(Error::at(
                function.origin,
                format!("`{}` must have one body and a symbol for it", function.name),
            ));
        }
        function.verify()?;
    }
    for (name, symbol) in &module.header.symbols {
        let is_function = symbol.kind == SymbolKind::Function;
        let contents = match &symbol.contents {
            Contents::Code => require(
                is_function && bodies.contains(name),
                "code needs a function with a body",
            ),
            Contents::Data(data) => require(
                !is_function && data.0.iter().all(is_well_formed),
                "its data is malformed",
            ),
            Contents::Alias(other) => require(other != name, "it is an alias of itself"),
            Contents::Declared => Ok(()),
        };
        contents
            .and(require(
                symbol.align.is_power_of_two(),
                "an alignment is a power of two",
            ))
            .map_err(|rule| Error::at(symbol.origin, format!("invalid symbol `{name}`: {rule}")))?;
    }
    Ok(())
}

fn is_well_formed(item: &Item) -> bool {
    match item {
        Item::Numbers { width, bytes } => {
            matches!(width, 1 | 2 | 4 | 8) && bytes.len() % usize::from(*width) == 0
        }
        Item::Difference { width, .. } => matches!(width, 4 | 8),
        Item::Zeros(_) | Item::Address(..) => true,
    }
}

/// The type that operand `index` must have, where the rest of the instruction decides it.
/// `type_of` gives the type of the result (for `None`) or of an operand, if that is known.
pub(crate) fn operand_type(
    (op, detail): (Op, &Detail),
    index: usize,
    pointer: Type,
    type_of: impl Fn(Option<usize>) -> Option<Type>,
) -> Option<Type> {
    match (op.shape(), detail) {
        (Shape::Vector, _) => vector::operand_type((op, detail), index, pointer, type_of),
        (Shape::Select, _) if index == 0 => None,
        (Shape::Copy | Shape::Int(_) | Shape::Float(_) | Shape::Select, _) => type_of(None),
        (Shape::IntCompare | Shape::FloatCompare, _) => type_of(Some(index ^ 1)),
        (Shape::Convert, _) => None,
        (Shape::Access { .. }, Detail::Access(access)) if index > 0 => Some(access.ty.value_type()),
        (Shape::Call, Detail::Call(signature)) if index > 0 => signature
            .parameters
            .get(index - 1)
            .map(|parameter| parameter.value_type(pointer)),
        (Shape::Asm, Detail::Asm(asm)) => asm
            .operands
            .get(index)
            .map(|operand| operand.value_type(pointer)),
        _ => Some(pointer),
    }
}

/// The revision at which a function was last found right. Most passes leave most functions alone.
#[derive(Default)]
pub(crate) struct Verified(Mutex<Option<u64>>);

impl Clone for Verified {
    fn clone(&self) -> Self {
        Self(Mutex::new(*self.0.lock().unwrap()))
    }
}

impl Function {
    /// Checks the rules that all IR obeys.
    pub fn verify(&self) -> Result<()> {
        let mut verified = self.analyses.verified.0.lock().unwrap();
        // Those two lists can be changed without an edit.
        let has_lists = !self.labels.is_empty() || !self.restricted.is_empty();
        if *verified == Some(self.revision()) && !has_lists {
            return Ok(());
        }
        let found = Verifier::new(self).run();
        *verified = (found.is_ok() && !has_lists).then_some(self.revision());
        found.map_err(|(origin, rule)| {
            let origin = if origin.is_none() {
                self.origin
            } else {
                origin
            };
            Diagnostic::error(origin, format!("invalid IR in `{}`: {rule}", self.name)).into()
        })
    }

    /// Checks the types and the number of the operands of one instruction, and gives the rule that
    /// it breaks.
    pub fn verify_instruction(&self, inst: Inst) -> Result<(), String> {
        Verifier::new(self).instruction(inst)
    }
}

struct Verifier<'a> {
    function: &'a Function,
    is_placed: SecondaryMap<Block, bool>,
    /// The position of each placed instruction, from 1.
    positions: SecondaryMap<Inst, u32>,
}

impl<'a> Verifier<'a> {
    fn new(function: &'a Function) -> Self {
        Self {
            function,
            is_placed: SecondaryMap::new(),
            positions: SecondaryMap::new(),
        }
    }

    fn run(mut self) -> Result<(), (Origin, String)> {
        let function = self.function;
        self.outline().map_err(|rule| (Origin::NONE, rule))?;
        for &block in function.blocks() {
            let terminator = function.terminator(block);
            self.terminator(terminator)
                .map_err(|rule| (terminator.origin, rule))?;
        }
        for &block in function.blocks() {
            for inst in function.insts(block) {
                let instruction = &function[inst];
                let mut uses = instruction.args.iter();
                self.instruction(inst)
                    .and_then(|()| {
                        uses.try_for_each(|&value| {
                            self.is_available(value, block, self.positions[inst])
                        })
                    })
                    .map_err(|rule| {
                        (instruction.origin, format!("`{}`: {rule}", instruction.op))
                    })?;
            }
            let terminator = function.terminator(block);
            let mut uses = terminator.uses();
            uses.try_for_each(|value| self.is_available(value, block, u32::MAX))
                .map_err(|rule| (terminator.origin, rule))?;
        }
        Ok(())
    }

    fn outline(&mut self) -> Check {
        let function = self.function;
        for &block in function.blocks() {
            require(
                !std::mem::replace(&mut self.is_placed[block], true),
                "a block is placed twice",
            )?;
        }
        for (position, inst) in (1..).zip(function.all_insts()) {
            self.positions[inst] = position;
        }
        let is_indirect =
            |&&block: &&Block| matches!(function.terminator(block).exit, Exit::IndirectJump(_));
        require(
            function.blocks().iter().filter(is_indirect).count() <= 1,
            "there is more than one indirect jump",
        )?;
        let is_pointer_parameter = |&value: &Value| {
            function
                .parameter_position(function.entry(), value)
                .is_some()
                && function.type_of(value) == function.pointer_type()
        };
        require(
            function.restricted.iter().all(is_pointer_parameter),
            "only a parameter that holds an address can be `restrict`",
        )?;
        let signature = function.signature();
        check_signature(signature)?;
        require(
            signature
                .fixed
                .is_none_or(|fixed| fixed == signature.parameters.len()),
            "`...` comes last",
        )?;
        let declared = signature
            .parameters
            .iter()
            .map(|parameter| parameter.value_type(function.pointer_type()));
        require(
            self.types(function.parameters(function.entry()))
                .eq(declared),
            "the entry block does not fit the signature",
        )
    }

    fn types(&self, values: &'a [Value]) -> impl Iterator<Item = Type> + 'a {
        let function = self.function;
        values.iter().map(|&value| function.type_of(value))
    }

    fn is_available(&self, value: Value, block: Block, position: u32) -> Check {
        let function = self.function;
        let (home, comes_first) = match function.definition(value) {
            Definition::Result(inst) => {
                let exists = self.positions[inst] != 0 && function[inst].result == Some(value);
                require(exists, "an operand's instruction is gone")?;
                (function.block_of(inst), self.positions[inst] < position)
            }
            Definition::Parameter(home) => {
                require(
                    self.is_placed[home] && function.parameter_position(home, value).is_some(),
                    "an operand's parameter is gone",
                )?;
                (home, true)
            }
            Definition::Constant(Constant::Symbol(..) | Constant::Slot(..)) => {
                return require(
                    function.type_of(value) == function.pointer_type(),
                    "an address has the wrong type",
                );
            }
            Definition::Variable | Definition::Constant(_) => return Ok(()),
        };
        let is_dominated = || {
            if home == block {
                comes_first
            } else {
                function.dominators().dominates(home, block)
            }
        };
        require(
            !function.control_flow().is_reachable(block) || is_dominated(),
            "an operand is not defined on every path to its use",
        )
    }

    fn instruction(&self, inst: Inst) -> Check {
        let function = self.function;
        let instruction = &function[inst];
        let Instruction {
            op,
            args,
            detail,
            result,
            ..
        } = instruction;
        if let &Some(result) = result {
            let is_its_own =
                function.is_variable(result) || function.defining_inst(result) == Some(inst);
            require(is_its_own, "its result is defined elsewhere too")?;
        }
        let result = result.map(|result| function.type_of(result));
        let pointer = function.pointer_type();
        if op.shape() == Shape::Vector {
            vector::check(instruction, &self.types(args).collect::<Vec<_>>(), result)?;
        } else {
            let (count, result_fits) = outline_of(instruction, result, pointer)?;
            require(args.len() == count, "it has the wrong number of operands")?;
            require(result_fits, "its result is missing, or has the wrong type")?;
        }
        let type_of = |index: Option<usize>| {
            index.map_or(result, |index| Some(function.type_of(args[index])))
        };
        for (index, found) in self.types(args).enumerate() {
            match operand_type((*op, detail), index, pointer, type_of) {
                Some(expected) if expected != found => {
                    return Err(format!("operand {} is {found}, not {expected}", index + 1));
                }
                _ => {}
            }
        }
        require(
            !instruction.no_signed_wrap || matches!(op, Op::Add | Op::Sub | Op::Mul | Op::Shl),
            "it cannot have `nsw`",
        )?;
        require(
            !instruction.is_strict || op.sees_float_environment(),
            "it cannot be `strict`",
        )?;
        let first = args
            .first()
            .map(|&first| (function.type_of(first), function.as_constant(first)));
        let first_fits = first.is_none_or(|(from, constant)| match op {
            Op::SMulHigh | Op::UMulHigh | Op::Clz | Op::Ctz | Op::Popcount | Op::ByteSwap => {
                from != Type::I128
            }
            Op::PtrAdd => from == pointer,
            Op::Expire => matches!(constant, Some(Constant::Slot(..))),
            Op::ThreadAddress => matches!(constant, Some(Constant::Symbol(..))),
            Op::VaStart => function.signature().fixed.is_some(),
            _ => match op.shape() {
                Shape::IntCompare | Shape::Select => from.is_int(),
                Shape::FloatCompare => from.is_float(),
                Shape::Convert => result.is_some_and(|to| op.converts(from, to)),
                _ => true,
            },
        });
        require(first_fits, "it cannot take that operand")
    }

    fn terminator(
        &self,
        Terminator {
            exit,
            operand,
            edges,
            ..
        }: &'a Terminator,
    ) -> Check {
        let function = self.function;
        for edge in edges {
            require(
                self.is_placed[edge.block],
                "an edge leads to a block that is not in the function",
            )?;
            require(
                edge.block != function.entry(),
                "an edge leads to the entry block",
            )?;
            let fits = self
                .types(&edge.args)
                .eq(self.types(function.parameters(edge.block)));
            require(
                fits,
                "the arguments of an edge do not fit the block's parameters",
            )?;
        }
        let operand = operand.map(|operand| function.type_of(operand));
        let fits = match exit {
            Exit::Jump => operand.is_none() && edges.len() == 1,
            Exit::Branch { .. } => operand.is_some_and(Type::is_int) && edges.len() == 2,
            Exit::Switch(cases) => {
                let holds =
                    |bound: i64| operand.is_some_and(|ty| ty.wrap(bound.into()) == bound.into());
                matches!(operand, Some(Type::I32 | Type::I64))
                    && !edges.is_empty()
                    && cases.iter().all(|case| {
                        case.low <= case.high
                            && holds(case.low)
                            && holds(case.high)
                            && case.edge < edges.len()
                    })
                    && cases.windows(2).all(|pair| pair[0].high < pair[1].low)
            }
            Exit::IndirectJump(labels) => {
                let mut unused: FxHashSet<_> = function.labels.iter().collect();
                operand == Some(function.pointer_type())
                    && labels.len() == edges.len()
                    && labels.iter().all(|label| unused.remove(label))
            }
            Exit::Return => operand == function.signature().result && edges.is_empty(),
            Exit::Trap | Exit::Unreachable => operand.is_none() && edges.is_empty(),
        };
        require(fits, "a terminator has the wrong operand, cases or edges")
    }
}

/// How many operands `instruction` must have, and whether `result` suits it.
fn outline_of(
    instruction: &Instruction,
    result: Option<Type>,
    pointer: Type,
) -> Check<(usize, bool)> {
    use Op::*;
    let Instruction { op, detail, .. } = instruction;
    Ok(match (op.shape(), detail) {
        (Shape::Copy | Shape::Convert, Detail::None) => (1, result.is_some()),
        (Shape::VaArg, Detail::None) => (1, result.is_some_and(|ty| !ty.is_vector())),
        (Shape::Select, Detail::None) => (3, result.is_some()),
        (Shape::Int(count), Detail::None) => (count.into(), result.is_some_and(Type::is_int)),
        (Shape::Float(count), Detail::None) => (count.into(), result.is_some_and(Type::is_float)),
        (Shape::IntCompare | Shape::FloatCompare, Detail::None) => (2, result == Some(Type::I32)),
        (Shape::Access { values, loads }, Detail::Access(access)) => {
            require(
                matches!(op, Load | Store) || !access.ty.value_type().is_float(),
                "it works only on integers",
            )?;
            (
                1 + usize::from(values),
                result == loads.then_some(access.ty.value_type()),
            )
        }
        (Shape::Pointers { count, returns }, _) => {
            let detail_fits = match (op, detail) {
                (MemCopy | MemSet | Alloca, Detail::Align(bytes)) => bytes.is_power_of_two(),
                (VaArgAggregate, Detail::Aggregate(aggregate)) => aggregate.is_well_formed(),
                (_, detail) => *op != VaArgAggregate && *detail == Detail::None,
            };
            require(detail_fits, "it has the wrong detail")?;
            (count.into(), result == returns.then_some(pointer))
        }
        (Shape::Call, Detail::Call(signature)) => {
            check_signature(signature)?;
            (1 + signature.parameters.len(), result == signature.result)
        }
        (Shape::Asm, Detail::Asm(asm)) => (asm.operands.len(), result.is_none()),
        _ => return Err("it has the wrong detail".into()),
    })
}

fn check_signature(signature: &Signature) -> Check {
    require(
        signature
            .fixed
            .is_none_or(|fixed| fixed <= signature.parameters.len()),
        "`...` is out of place",
    )?;
    const NO_VECTORS: &str = "a vector is passed as an aggregate";
    require(!signature.result.is_some_and(Type::is_vector), NO_VECTORS)?;
    signature
        .parameters
        .iter()
        .enumerate()
        .try_for_each(|(index, parameter)| match parameter {
            Parameter::Result(_) if index > 0 || signature.result.is_some() => {
                Err("`result` comes first, and is the only result".into())
            }
            Parameter::Result(aggregate) | Parameter::Aggregate(aggregate) => {
                require(aggregate.is_well_formed(), "an aggregate is malformed")
            }
            Parameter::Scalar(ty) => require(!ty.is_vector(), NO_VECTORS),
        })
}
