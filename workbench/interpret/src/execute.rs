//! What each instruction and terminator does.

use callpipe_core::Origin;
use callpipe_ir::undefined::{Arithmetic, Hazard, overflows};
use callpipe_ir::{
    Block, Detail, Effect, Exit, Instruction, MemoryType, Op, Terminator, Type, Value,
};
use callpipe_machine::memory::Memory;
use cranelift_entity::EntityRef;
use smallvec::SmallVec;

use crate::Sample;
use crate::code::Step;
use crate::datum::{Datum, Source, compute, with_nan_sign};
use crate::frames::{Frame, Interpreter, Stop, undefined};
use crate::targets::{Cpu, STACK_ALIGN, Variadic};

/// The values of all samples together.
const MAX_SAMPLED_VALUES: usize = 8 << 20;

impl Interpreter<'_> {
    /// Runs the newest frame from `step` until the machine has to go on.
    pub fn execute(
        &mut self,
        mut step: usize,
        cpu: &mut dyn Cpu,
        memory: &mut Memory,
    ) -> Result<(), Stop> {
        loop {
            step = self.hurry(step, memory);
            self.steps += 1;
            let code = self.frame().code;
            step = match code.steps[step] {
                Step::Instruction { instruction, .. } if instruction.op == Op::Call => {
                    self.frame_mut().step = step;
                    if !self.call(instruction, cpu, memory)? {
                        return Ok(());
                    }
                    0
                }
                Step::Instruction { instruction, types } => {
                    let datum = self.instruction(instruction, types, cpu, memory)?;
                    if let Some(result) = instruction.result {
                        self.set(result, datum);
                    }
                    step + 1
                }
                Step::Terminator(block, terminator) => {
                    if self.steps > self.settings.max_steps {
                        return Err(Stop::OutOfSteps);
                    }
                    if code.is_sampled {
                        self.sample(block);
                    }
                    match self.terminator(terminator, cpu, memory)? {
                        Some(next) => next,
                        None => return Ok(()),
                    }
                }
            };
        }
    }

    /// Starts a call, and says whether the interpreter goes on with it rather than the machine.
    fn call(
        &mut self,
        call: &Instruction,
        cpu: &mut dyn Cpu,
        memory: &mut Memory,
    ) -> Result<bool, Stop> {
        let target = self.get(call.args[0]).require("a callee", call.origin)?;
        let target = self.objects.address(target);
        let args: SmallVec<[Datum; 8]> = call.args[1..].iter().map(|&arg| self.get(arg)).collect();
        let signature = call.signature().expect("a call has a signature");
        match self.functions.get(&target) {
            Some(code) if signature.fixed.is_none() && code.function.signature() == signature => {
                self.call_directly(code, &args, call.origin, memory)?;
                Ok(true)
            }
            _ => {
                self.save_registers();
                self.call_machine(target, signature, &args, call.origin, cpu, memory)?;
                Ok(false)
            }
        }
    }

    /// The next step, or `None` if the machine goes on.
    fn terminator(
        &mut self,
        terminator: &Terminator,
        cpu: &mut dyn Cpu,
        memory: &mut Memory,
    ) -> Result<Option<usize>, Stop> {
        let (code, origin) = (self.frame().code, terminator.origin);
        let operand = terminator.operand.map(|operand| self.get(operand));
        let operand = operand.unwrap_or(Datum::undefined(Source::Unknown));
        let edge = match &terminator.exit {
            Exit::Jump => 0,
            Exit::Branch { .. } | Exit::Switch(_) => terminator
                .edge_taken(operand.require("a branch", origin)?)
                .expect("branches and switches take an edge"),
            Exit::IndirectJump(_) => {
                let address = self.objects.address(operand.require("a jump", origin)?);
                let edge = code.label_edges.get(&address).copied();
                edge.ok_or_else(|| undefined(origin, "a jump to what is no label of the function"))?
            }
            Exit::Return if self.frame().machine_caller.is_some() => {
                self.return_to_machine(&operand, origin, cpu, memory)?;
                return Ok(None);
            }
            Exit::Return => {
                self.pop_frame();
                let Frame { code, step, .. } = *self.frame();
                if let Step::Instruction { instruction, .. } = code.steps[step]
                    && let Some(result) = instruction.result
                {
                    self.set(result, operand);
                }
                return Ok(Some(step + 1));
            }
            Exit::Trap => {
                self.leave_for(self.trap_stub, cpu, memory)?;
                return Ok(None);
            }
            Exit::Unreachable => {
                return Err(undefined(origin, "control reaches an unreachable place"));
            }
        };
        let edge = &terminator.edges[edge];
        if !edge.args.is_empty() {
            let args: SmallVec<[Datum; 8]> = edge.args.iter().map(|&arg| self.get(arg)).collect();
            for (&parameter, arg) in code.function.parameters(edge.block).iter().zip(args) {
                self.set(parameter, arg);
            }
        }
        Ok(Some(code.starts[edge.block]))
    }

    #[inline]
    fn instruction(
        &mut self,
        instruction: &Instruction,
        (from, to): (Type, Type),
        cpu: &dyn Cpu,
        memory: &mut Memory,
    ) -> Result<Datum, Stop> {
        let (op, origin) = (instruction.op, instruction.origin);
        let mut args = [Datum::default(); 3];
        for (datum, &arg) in args.iter_mut().zip(&instruction.args) {
            *datum = self.get(arg);
        }
        let [first, second, third] = &args;
        let arithmetic = Arithmetic {
            op,
            no_signed_wrap: instruction.no_signed_wrap,
            from,
            to,
        };
        let refuse = |hazard: Hazard| {
            let detail = arithmetic.explain(hazard, first.bits, second.bits);
            undefined(origin, format!("{}: {detail}", hazard.name()))
        };
        Ok(match (op, instruction.access()) {
            (Op::Copy | Op::Opaque, _) => *first,
            (Op::Freeze, _) if first.undefined != 0 => Datum::number(first.bits),
            (Op::Freeze, _) => *first,
            (Op::Select, _) if first.bits as i64 & !first.undefined != 0 => *second,
            (Op::Select, _) if first.undefined != 0 => Datum::undefined(first.source),
            (Op::Select, _) => *(if first.bits != 0 { second } else { third }),
            (Op::Load, Some(access)) => self.objects.load(access.ty, first, origin, memory)?,
            (Op::Store, Some(access)) => {
                let size = access.ty.bytes();
                self.objects.store(size, first, second, origin, memory)?;
                Datum::default()
            }
            (_, Some(access)) => self.atomic(op, access.ty, &args, origin, memory)?,
            _ if op.effect() == Effect::Pure => {
                let args = &args[..instruction.args.len()];
                let mut result = compute(op, from, to, args, origin);
                if self.nans_have_signs && to.is_float() {
                    result.bits = with_nan_sign(result.bits, op, (from, to), args);
                }
                if !instruction.no_signed_wrap
                    || result.undefined != 0
                    || !overflows(op, first.bits, second.bits, result.bits)
                {
                    result
                } else if self.settings.is_source {
                    return Err(refuse(Hazard::Overflow));
                } else {
                    Datum::undefined(Source::Overflow(origin))
                }
            }
            _ if op.effect() == Effect::Traps => {
                let divisor = second.require("a divisor", origin)?;
                match arithmetic.fault(first.bits, divisor) {
                    Some(hazard) if divisor == 0 || first.undefined == 0 => {
                        return Err(refuse(hazard));
                    }
                    _ => compute(op, from, to, &args[..2], origin),
                }
            }
            _ => self.on_pointers(instruction, &args, to, cpu, memory)?,
        })
    }

    /// There is only one thread, so an atomic operation is a load and a store.
    fn atomic(
        &mut self,
        op: Op,
        ty: MemoryType,
        [pointer, operand, replacement]: &[Datum; 3],
        origin: Origin,
        memory: &mut Memory,
    ) -> Result<Datum, Stop> {
        let old = self.objects.load(ty, pointer, origin, memory)?;
        let whole = ty.value_type();
        let combined = |op| compute(op, whole, whole, &[old, *operand], origin);
        let new = match op {
            Op::AtomicAdd => combined(Op::Add),
            Op::AtomicAnd => combined(Op::And),
            Op::AtomicOr => combined(Op::Or),
            Op::AtomicXor => combined(Op::Xor),
            Op::CompareSwap if old.bits == ty.wrap(operand.bits) => *replacement,
            Op::CompareSwap => old,
            _ => *operand,
        };
        let size = ty.bytes();
        self.objects.store(size, pointer, &new, origin, memory)?;
        Ok(old)
    }

    /// The operations on areas of memory, the stack and `va_list`s.
    fn on_pointers(
        &mut self,
        instruction: &Instruction,
        [first, second, third]: &[Datum; 3],
        result: Type,
        cpu: &dyn Cpu,
        memory: &mut Memory,
    ) -> Result<Datum, Stop> {
        let origin = instruction.origin;
        let pointer = self.objects.pointer;
        let size = |datum: &Datum| {
            let bits = datum.require("a size", origin);
            bits.map(|bits| pointer.unsigned(bits) as u64)
        };
        match (instruction.op, &instruction.detail) {
            (Op::MemCopy, _) => {
                self.objects
                    .copy(first, second, size(third)?, origin, memory)?;
            }
            (Op::MemSet, _) => {
                self.objects
                    .fill(first, second, size(third)?, origin, memory)?;
            }
            (Op::Expire, _) => self.objects.forget_contents(first, memory),
            (Op::Alloca, _) => {
                let align = instruction.alignment().max(STACK_ALIGN);
                return self.allocate(size(first)?, align, None, memory);
            }
            (Op::StackSave, _) => return Ok(self.objects.raw_pointer(self.stack_pointer)),
            (Op::StackRestore, _) => self.restore_stack(size(first)?),
            (Op::FrameAddress, _) => return Ok(self.objects.raw_pointer(self.frame().stack_top)),
            (Op::ReturnAddress, _) => {
                let address = match &self.frame().machine_caller {
                    Some(caller) => caller.return_address,
                    None => self.frames[self.frames.len() - 2].code.address,
                };
                return Ok(self.objects.raw_pointer(address));
            }
            (Op::VaStart, _) => {
                let caller = self.frame().machine_caller.as_ref();
                let words = caller.map(|caller| caller.variadic_arguments.clone());
                for (index, word) in (0..).zip(words.unwrap_or_default()) {
                    let (at, word) = (
                        first.plus(index * self.word),
                        self.objects.raw_pointer(word),
                    );
                    self.objects.store(self.word, &at, &word, origin, memory)?;
                }
            }
            (Op::VaArg, _) => {
                let wanted = Variadic::Scalar(result);
                let argument = cpu.next_variadic(first, wanted, origin, self, memory)?;
                return Ok(self
                    .objects
                    .load(result.into(), &argument, origin, memory)?);
            }
            (Op::VaArgAggregate, Detail::Aggregate(layout)) => {
                if layout.size > 0 {
                    let wanted = Variadic::Aggregate(layout);
                    let from = cpu.next_variadic(first, wanted, origin, self, memory)?;
                    self.objects
                        .copy(second, &from, layout.size, origin, memory)?;
                }
            }
            (op, _) => unreachable!("`{op}` is handled elsewhere"),
        }
        Ok(Datum::default())
    }

    /// Records the running function's values, at visits to `block` that get ever rarer.
    fn sample(&mut self, block: Block) {
        self.visits[block] += 1;
        let (visit, count) = (self.visits[block], self.frame().code.homes.len());
        if visit.is_power_of_two() && self.samples.len() * count < MAX_SAMPLED_VALUES {
            let values = (0..count).map(|index| self.get(Value::new(index)).bits);
            self.samples.push(Sample {
                block,
                visit,
                values: values.collect(),
            });
        }
    }
}
