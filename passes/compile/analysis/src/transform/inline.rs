//! Replaces calls with copies of their callees' bodies.

use callpipe_core::{Context, ExpansionWriter, Inlining, Name, Origin, Target};
use callpipe_ir::{
    Block, Constant, Detail, Edge, Exit, Function, Header, Inst, Instruction, Op, Parameter,
    Platform, Slot, StackSlot, Terminator, Value,
};
use cranelift_entity::SecondaryMap;

use crate::{Aliases, Object};

/// Why the body of `callee` can never stand in another function, if there is a reason.
///
/// One that only [needs its own frame](Function::needs_own_frame) for `alloca` or a frame's address
/// can, but then works on its caller's.
pub fn obstacle_to_copying(callee: &Function, header: &Header) -> Option<&'static str> {
    let is_variadic = callee.signature().fixed.is_some();
    if !callee.labels.is_empty() {
        Some("it takes the address of a label")
    } else if !callee.calls_returning_twice(header).is_empty() {
        Some("it calls `setjmp`")
    } else if is_variadic
        && callee
            .all_insts()
            .any(|inst| callee[inst].op == Op::VaStart)
    {
        Some("it takes a variable number of arguments")
    } else {
        None
    }
}

/// Why `callee` cannot be inlined into the function `caller`, if that is because of their processors.
pub fn obstacle_of_processor(
    caller: Name,
    callee: &Function,
    header: &Header,
    target: &Target,
) -> Option<&'static str> {
    let march =
        |name| (header.symbols.get(&name)?.march.as_deref()).filter(|&it| it != target.march);
    let marches = [march(caller), march(callee.name)];
    if marches[0] == marches[1] {
        return None;
    }
    let [caller, own] = marches.map(|march| march.unwrap_or(&target.march));
    let platform = target.optional_service::<Platform>()?;
    // A processor with wider registers passes such a vector in one.
    let is_wide = |parameter: &Parameter| matches!(parameter, Parameter::Aggregate(it) | Parameter::Result(it) if it.align > platform.max_align);
    let mut calls = (callee.all_insts())
        .filter(|&inst| callee.callee(inst).is_none_or(|name| march(name).is_none()))
        .filter_map(|inst| callee[inst].signature());
    if !platform.extensions?.includes(caller, own) {
        Some("it needs extensions that the caller has not")
    } else if marches[1].is_none() && calls.any(|call| call.parameters.iter().any(is_wide)) {
        Some("the caller's processor would pass its vectors in another way")
    } else {
        None
    }
}

/// Inlines calls. It works before SSA construction too.
///
/// ```
/// use callpipe_analysis::transform::Inliner;
/// use callpipe_ir::{Function, Header};
///
/// let square = Function::parse("function @square(i32 %x) -> i32 {\n %1: i32 = mul %x, %x\n return %1\n }")?;
/// let mut main = Function::parse("function @main() -> i32 {\n %1: i32 = call @square(i32 7)\n return %1\n }")?;
/// let call = main.first(main.entry()).unwrap();
/// Inliner::without_backtraces(&Header::default()).inline(&mut main, &[(call, &square)]);
/// assert!(main.to_string().contains("mul 7, 7"));
/// # Ok::<(), callpipe_core::Error>(())
/// ```
pub struct Inliner<'a> {
    header: &'a Header,
    origins: Option<ExpansionWriter<'a>>,
}

impl<'a> Inliner<'a> {
    /// If the module has debug information, the copies will remember their calls, for backtraces.
    pub fn new(header: &'a Header, cx: &Context<'a>) -> Self {
        let origins = header
            .debug
            .is_some()
            .then(|| cx.sources().expansion_writer());
        Self { header, origins }
    }

    /// The copies will keep the origins that they have in the callee.
    pub fn without_backtraces(header: &'a Header) -> Self {
        Self {
            header,
            origins: None,
        }
    }

    /// Replaces each call, given in layout order, with the body beside it. That must take the same
    /// parameters, and have no [obstacle](obstacle_to_copying).
    pub fn inline(&mut self, caller: &mut Function, calls: &[(Inst, &Function)]) {
        let mut followers = SecondaryMap::<Block, Vec<Vec<Block>>>::new();
        // Last first, so that splitting a block never moves the same instruction twice.
        for &(call, callee) in calls.iter().rev() {
            let block = caller.block_of(call);
            let inlining = Inlining {
                function: callee.name,
                call: caller[call].origin,
            };
            let mut copied = self
                .origins
                .as_mut()
                .map(|origins| origins.inline(inlining));
            let mut splice = Splice {
                is_strict: caller[call].is_strict,
                caller,
                callee,
                origin_of_copy: &mut |origin| {
                    copied.as_mut().map_or(origin, |copied| copied(origin))
                },
                restrict: restrict_numbers(callee, self.header),
                values: SecondaryMap::new(),
                slots: SecondaryMap::new(),
                blocks: SecondaryMap::new(),
            };
            splice.values.resize(callee.value_bound());
            splice.blocks.resize(callee.block_bound());
            followers[block].push(splice.run(call));
        }
        let with_followers = |&block: &Block| {
            std::iter::once(block).chain(followers[block].iter().rev().flatten().copied())
        };
        caller.set_blocks(caller.blocks().iter().flat_map(with_followers).collect());
        caller.remove_unreachable_blocks();
    }
}

/// The [`restrict`](callpipe_ir::Access::restrict) number of each access of `callee`, which is how
/// the promises of its parameters outlive them. Only a loop gains more from them than the
/// `restrict_scope`s around it lose.
fn restrict_numbers(callee: &Function, header: &Header) -> Option<SecondaryMap<Inst, u8>> {
    const THROUGH_NONE: u8 = 1;
    if callee.restricted.is_empty() || !callee.control_flow().has_cycle() || callee.has_variables()
    {
        return None;
    }
    let aliases = Aliases::new(callee, header);
    let mut numbers = SecondaryMap::new();
    for inst in callee
        .all_insts()
        .filter(|&inst| callee[inst].access().is_some())
    {
        numbers[inst] = match aliases.object_of(callee, callee[inst].args[0]) {
            Some(Object::Restrict(parameter)) => {
                let mut numbered = (THROUGH_NONE + 1..u8::MAX).zip(&callee.restricted);
                numbered
                    .find(|&(_, &each)| each == parameter)
                    .map_or(0, |(number, _)| number)
            }
            Some(_) => THROUGH_NONE,
            None => 0,
        };
    }
    Some(numbers)
}

/// The tables say what stands in the caller for each thing of the callee.
struct Splice<'a> {
    caller: &'a mut Function,
    callee: &'a Function,
    origin_of_copy: &'a mut dyn FnMut(Origin) -> Origin,
    /// Code that runs where the rounding mode may have been changed must stay there.
    is_strict: bool,
    restrict: Option<SecondaryMap<Inst, u8>>,
    values: SecondaryMap<Value, Option<Value>>,
    slots: SecondaryMap<Slot, Option<Slot>>,
    blocks: SecondaryMap<Block, Option<Block>>,
}

impl Splice<'_> {
    /// Returns the new blocks in order, ending with the one for what followed the call.
    fn run(mut self, call: Inst) -> Vec<Block> {
        let (callee, before) = (self.callee, self.caller.block_of(call));
        let after = self.caller.split_after(call);
        self.pass_arguments(call);
        self.caller.remove(call);
        let Instruction { result, origin, .. } = self.caller[call];
        let at_call = |op, args: &[Value]| Instruction {
            origin,
            ..Instruction::new(op, args)
        };
        match result {
            Some(variable) if self.caller.is_variable(variable) => {
                let returned = self
                    .caller
                    .add_parameter(after, self.caller.type_of(variable));
                let assignment = Instruction {
                    result,
                    ..at_call(Op::Copy, &[returned])
                };
                self.caller
                    .insert(assignment, after, self.caller.first(after));
            }
            Some(result) => self.caller.attach_parameter(after, result),
            None => {}
        }
        if self.restrict.is_some() {
            self.caller
                .insert(at_call(Op::RestrictScope, &[]), before, None);
            self.caller.insert(
                at_call(Op::RestrictScope, &[]),
                after,
                self.caller.first(after),
            );
        }
        let entry = self.block(callee.entry());
        self.caller
            .set_terminator(before, Terminator::jump(entry).at(origin));

        let mut order: Vec<_> = callee
            .blocks()
            .iter()
            .map(|&block| self.copy_block(block, after))
            .collect();
        let first = self.caller.first(after);
        for slot in self.slots.values().flatten() {
            let expire = at_call(Op::Expire, &[self.caller.slot_address(*slot)]);
            self.caller.insert(expire, after, first);
        }
        order.push(after);
        order
    }

    fn pass_arguments(&mut self, call: Inst) {
        let callee = self.callee;
        for (index, (parameter, &value)) in callee
            .signature()
            .parameters
            .iter()
            .zip(callee.parameters(callee.entry()))
            .enumerate()
        {
            let mut arg = self.caller[call].args[1 + index];
            if let Parameter::Aggregate(layout) = parameter {
                let slot = StackSlot {
                    size: layout.size,
                    align: layout.align,
                    name: callee.name_of(value),
                    origin: callee.origin,
                };
                let slot = self.caller.add_slot(slot);
                let copy = self.caller.slot_address(slot);
                self.caller
                    .before(call)
                    .copy_memory(copy, arg, layout.size, 1);
                arg = copy;
            }
            self.values[value] = Some(arg);
        }
    }

    fn block(&mut self, block: Block) -> Block {
        *self.blocks[block].get_or_insert_with(|| self.caller.reserve_block())
    }

    fn value(&mut self, value: Value) -> Value {
        let (caller, callee) = (&mut *self.caller, self.callee);
        *self.values[value].get_or_insert_with(|| {
            match (callee.type_of(value), callee.as_constant(value)) {
                (ty, Some(Constant::Slot(slot, offset))) => {
                    let slot =
                        *self.slots[slot].get_or_insert_with(|| caller.add_slot(callee[slot]));
                    caller.constant(ty, Constant::Slot(slot, offset))
                }
                (ty, Some(constant)) => caller.constant(ty, constant),
                (ty, None) if callee.is_variable(value) => {
                    caller.add_variable(ty, callee.name_of(value))
                }
                // Its definition is copied in its own turn, which may be later.
                (ty, None) => {
                    let copy = caller.add_result(ty);
                    caller.set_name(copy, callee.name_of(value));
                    copy
                }
            }
        })
    }

    fn copy_block(&mut self, block: Block, after: Block) -> Block {
        let (callee, copy) = (self.callee, self.block(block));
        if block != callee.entry() {
            for &parameter in callee.parameters(block) {
                let parameter = self.value(parameter);
                self.caller.attach_parameter(copy, parameter);
            }
        }
        for inst in callee.insts(block) {
            let mut instruction = callee[inst].clone();
            instruction.origin = (self.origin_of_copy)(instruction.origin);
            instruction.is_strict |= self.is_strict && instruction.op.sees_float_environment();
            if let (Detail::Access(access), Some(numbers)) =
                (&mut instruction.detail, &self.restrict)
                && access.restrict == 0
            {
                access.restrict = numbers[inst];
            }
            for value in instruction.args.iter_mut().chain(&mut instruction.result) {
                *value = self.value(*value);
            }
            self.caller.insert(instruction, copy, None);
        }
        let mut terminator = callee.terminator(block).clone();
        terminator.origin = (self.origin_of_copy)(terminator.origin);
        for value in terminator.uses_mut() {
            *value = self.value(*value);
        }
        for edge in &mut terminator.edges {
            edge.block = self.block(edge.block);
        }
        if terminator.exit == Exit::Return {
            terminator =
                Terminator::jump(Edge::new(after, terminator.operand)).at(terminator.origin);
        }
        self.caller.set_terminator(copy, terminator);
        copy
    }
}
