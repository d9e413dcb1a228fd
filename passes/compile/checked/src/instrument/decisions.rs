//! Which values decide something, and which can be unset at all.

use callpipe_core::{Name, Origin};
use callpipe_ir::undefined::Spread;
use callpipe_ir::{
    Attribute, Constant, Contents, Effect, Exit, Function, Header, Inst, Op, Parameter, Shape,
    Terminator, Value,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::InstrumentOptions;
use super::accesses::touches;
use super::arithmetic::arithmetic_of;
use super::runtime;
use super::unset::Declared;

/// What a value is needed for.
#[derive(Clone, Copy)]
pub enum Purpose {
    Branch,
    Address,
    Index,
    Size,
    Divisor,
    Callee,
    Argument(Option<Name>),
    Status,
}

impl Purpose {
    /// The end of a sentence whose subject is the value.
    pub fn describe(self) -> String {
        match self {
            Purpose::Branch => "decides which way the program goes".into(),
            Purpose::Address => "decides which address is used".into(),
            Purpose::Index => "is used as an index".into(),
            Purpose::Size => "is used as a size".into(),
            Purpose::Divisor => "is used as a divisor".into(),
            Purpose::Callee => "decides which function is called".into(),
            Purpose::Argument(Some(callee)) => format!("is passed to `{callee}`"),
            Purpose::Argument(None) => "is passed as a variadic argument".into(),
            Purpose::Status => "becomes the exit status".into(),
        }
    }
}

/// Whether `inst` calls the C library by name.
pub fn calls_library(function: &Function, header: &Header, inst: Inst) -> bool {
    let symbol = (function.callee(inst)).and_then(|name| header.symbols.get(&name));
    symbol.is_some_and(|it| it.is(Attribute::Library) && matches!(it.contents, Contents::Declared))
}

/// The operands of `inst` that must be set.
pub fn decided_by(
    function: &Function,
    header: &Header,
    options: &InstrumentOptions,
    inst: Inst,
) -> Vec<(Value, Purpose)> {
    let (instruction, mut decided) = (&function[inst], Vec::new());
    let args = &instruction.args;
    for touch in touches(function, instruction) {
        decided.push((args[touch.operand], Purpose::Address));
    }
    match (instruction.op, instruction.signature()) {
        _ if runtime::is_called_by(function, inst) => {}
        (_, Some(signature)) => {
            decided.push((args[0], Purpose::Callee));
            let is_library = calls_library(function, header, inst);
            let first = if is_library { Some(0) } else { signature.fixed };
            if let Some(first) = first.filter(|_| !options.trust_own) {
                let purpose = Purpose::Argument(function.callee(inst));
                for (parameter, &arg) in signature.parameters.iter().zip(&args[1..]).skip(first) {
                    if matches!(parameter, Parameter::Scalar(_)) {
                        decided.push((arg, purpose));
                    }
                }
            }
        }
        (Op::MemCopy | Op::MemSet, _) => decided.push((args[2], Purpose::Size)),
        (Op::Alloca, _) => decided.push((args[0], Purpose::Size)),
        (Op::Select, _) => decided.push((args[0], Purpose::Branch)),
        (Op::Bound, _) if function.as_number(args[3]) != Some(0) => {
            decided.push((args[0], Purpose::Index));
        }
        (op, _) if op.effect() == Effect::Traps => decided.push((args[1], Purpose::Divisor)),
        _ => {}
    }
    decided
}

/// The same for a terminator.
pub fn decided_by_exit(function: &Function, terminator: &Terminator) -> Option<(Value, Purpose)> {
    let purpose = match terminator.exit {
        Exit::Return if function.name.as_str() == "main" => Purpose::Status,
        Exit::Return => return None,
        _ => Purpose::Branch,
    };
    Some((terminator.operand?, purpose))
}

/// Whether the result of `op` is computed from its operands alone, and is unset where they are.
pub fn derives(op: Op) -> bool {
    op.effect() <= Effect::Traps
        && op != Op::Freeze
        && !matches!(op.shape(), Shape::Pointers { .. })
}

/// Whether any unset bit of an operand leaves one in the result.
pub fn keeps_unset(function: &Function, inst: Inst) -> bool {
    let op = function[inst].op;
    let loses = |spread| {
        matches!(
            spread,
            Spread::UnlessMasked | Spread::Shifted | Spread::Moved
        )
    };
    derives(op)
        && op != Op::Select
        && (op == Op::ZExt || !loses(arithmetic_of(function, inst).spread()))
}

#[derive(Default)]
pub struct Decisions {
    /// The values that are sure to decide something before the next call, with where and what.
    /// Such a value is tested in the cold code that finds it unset, and is set from then on.
    pub certain: FxHashMap<Value, (Origin, Purpose)>,
    /// The values that some unset one may flow into.
    pub doubtful: FxHashSet<Value>,
}

impl Decisions {
    pub fn new(
        function: &Function,
        header: &Header,
        options: &InstrumentOptions,
        declared: &Declared,
    ) -> Decisions {
        let mut decisions = Decisions::default();
        if options.unset {
            decisions.find_certain(function, header, options);
            decisions.find_doubtful(function, declared);
        }
        decisions
    }

    fn find_certain(&mut self, function: &Function, header: &Header, options: &InstrumentOptions) {
        for &block in function.blocks() {
            let (mut needed, terminator) = (FxHashMap::default(), function.terminator(block));
            if let Some((value, purpose)) = decided_by_exit(function, terminator) {
                needed.insert(value, (terminator.origin, purpose));
            }
            for inst in std::iter::successors(function.last(block), |&it| function.previous(it)) {
                let instruction = &function[inst];
                if let Some((result, need)) =
                    instruction.result.and_then(|it| needed.remove_entry(&it))
                {
                    if keeps_unset(function, inst) {
                        needed.extend(instruction.args.iter().map(|&arg| (arg, need)));
                    } else if !derives(instruction.op) {
                        self.certain.insert(result, need);
                    }
                }
                if instruction.op == Op::Call {
                    needed = FxHashMap::default();
                }
                for (value, purpose) in decided_by(function, header, options, inst) {
                    needed.insert(value, (instruction.origin, purpose));
                }
            }
            if block == function.entry() {
                let parameters = function.parameters(block).iter();
                (self.certain).extend(parameters.filter_map(|it| needed.remove_entry(it)));
            }
        }
    }

    fn find_doubtful(&mut self, function: &Function, declared: &Declared) {
        let mut flows = FxHashMap::<Value, Vec<Value>>::default();
        let mut waiting = function.parameters(function.entry()).to_vec();
        for inst in function.all_insts() {
            let instruction = &function[inst];
            let Some(result) = instruction.result else {
                continue;
            };
            if declared.contains_key(&inst)
                || instruction.op == Op::Call
                || instruction.access().is_some()
            {
                waiting.push(result);
            } else if derives(instruction.op) {
                for &arg in instruction
                    .args
                    .iter()
                    .filter(|&&arg| !function.is_constant(arg))
                {
                    flows.entry(arg).or_default().push(result);
                }
            }
        }
        for &block in function.blocks() {
            for edge in &function.terminator(block).edges {
                for (&arg, &parameter) in edge.args.iter().zip(function.parameters(edge.block)) {
                    flows.entry(arg).or_default().push(parameter);
                }
            }
        }
        while let Some(value) = waiting.pop() {
            if !self.certain.contains_key(&value) && self.doubtful.insert(value) {
                waiting.extend(flows.remove(&value).into_iter().flatten());
            }
        }
    }
}

/// Whether `value` is the constant `undef`.
pub fn is_undefined(function: &Function, value: Value) -> bool {
    function.as_constant(value) == Some(Constant::Undefined)
}
