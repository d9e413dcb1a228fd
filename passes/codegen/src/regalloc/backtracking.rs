//! The `regalloc` pass: the backtracking allocator of the `regalloc2` crate.
//!
//! It splits live ranges and evicts the ones that matter least. This file only describes our
//! function to it, and applies its answer.

use std::cell::RefCell;

use callpipe_core::{
    About, Context, Error, FunctionPass, NoOptions, Registration, Result, register,
};
use callpipe_ir::SSA;
use cranelift_entity::EntityRef;
use regalloc2::{
    Allocation, Edit, Inst, InstOrEdit, InstRange, MachineEnv, OperandConstraint, OperandKind,
    OperandPos, Output, PReg, PRegSet, RegClass, RegallocOptions, VReg,
};

use crate::{
    ALLOCATED, Backend, BackendService, Class, Function, Header, Immediate, Instruction, Kind,
    Module, Operand, Register, RegisterFile, Role,
};

struct Regalloc;

register!(Registration::function_pass::<Regalloc>());

thread_local! {
    /// The allocator's working memory, kept from one function to the next.
    static WORKSPACE: RefCell<regalloc2::Ctx> = RefCell::default();
}

impl FunctionPass for Regalloc {
    const ABOUT: About = About::new(
        "regalloc",
        "Assigns registers well, by splitting and evicting live ranges",
    )
    .requires(&[SSA])
    .forbids(&[ALLOCATED])
    .provides(&[ALLOCATED])
    .removes(&[SSA]);
    type On = Module;
    type Options = NoOptions;

    fn run(function: &mut Function, _: &Header, _: &NoOptions, cx: &Context) -> Result<()> {
        let backend = BackendService::of(cx.target())?;
        // regalloc2 reuses the slot of a dead value, but `longjmp` can bring that value back to life.
        if function.calls_returns_twice || function.blocks.is_empty() {
            return super::fast::allocate(function, backend);
        }
        function.split_critical_edges();
        let (problem, environment) = (
            Problem::new(function, backend.registers()),
            environment(function, backend.registers()),
        );
        WORKSPACE.with_borrow_mut(|workspace| {
            regalloc2::run_with_ctx(
                &problem,
                &environment,
                &RegallocOptions::default(),
                workspace,
            )
            .map(|output| apply(function, &problem, output, backend))
            .map_err(|why| {
                Error::at(
                    function.origin,
                    format!(
                        "cannot allocate the registers of `{}`: {why}",
                        function.name
                    ),
                )
            })
        })?;
        function.skip_empty_blocks();
        Ok(())
    }
}

fn class_of(register: Register) -> RegClass {
    if register.class() == Class::Int {
        RegClass::Int
    } else {
        RegClass::Float
    }
}

fn real(register: Register) -> PReg {
    PReg::new(register.number().into(), class_of(register))
}

fn from_real(register: PReg) -> Register {
    Register::real(
        if register.class() == RegClass::Int {
            Class::Int
        } else {
            Class::Float
        },
        register.hw_enc() as u8,
    )
}

fn environment(function: &Function, registers: &RegisterFile) -> MachineEnv {
    let by_class = |registers: &mut dyn Iterator<Item = Register>| {
        let mut sets = [PRegSet::empty(); 3];
        registers.for_each(|register| sets[register.class() as usize].add(real(register)));
        sets
    };
    MachineEnv {
        preferred_regs_by_class: by_class(&mut registers.caller_saved.iter().copied()),
        non_preferred_regs_by_class: by_class(&mut registers.callee_saved_for(function)),
        scratch_by_class: [None; 3],
        fixed_stack_slots: Vec::new(),
    }
}

#[derive(Default)]
struct BlockFacts {
    instructions: std::ops::Range<usize>,
    predecessors: smallvec::SmallVec<[regalloc2::Block; 4]>,
    successors: smallvec::SmallVec<[regalloc2::Block; 4]>,
    parameters: Vec<VReg>,
    jump_args: Vec<VReg>,
}

struct InstFacts {
    kind: Kind,
    operands: std::ops::Range<usize>,
    clobbers: PRegSet,
}

/// A function in regalloc2's terms.
struct Problem {
    blocks: Vec<BlockFacts>,
    instructions: Vec<InstFacts>,
    operands: Vec<regalloc2::Operand>,
    /// Dense numbers for the registers that are left, since its tables grow with the largest.
    numbers: Vec<Option<VReg>>,
    register_count: usize,
}

impl Problem {
    fn new(function: &Function, registers: &RegisterFile) -> Self {
        let mut problem = Self {
            blocks: function
                .blocks
                .keys()
                .map(|_| BlockFacts::default())
                .collect(),
            instructions: Vec::new(),
            operands: Vec::new(),
            numbers: vec![None; function.register_bound()],
            register_count: 0,
        };
        for (block, data) in &function.blocks {
            let first = problem.instructions.len();
            data.instructions
                .iter()
                .for_each(|instruction| problem.add(instruction, function, registers));
            let parameters = data
                .parameters
                .iter()
                .map(|&register| problem.number(register))
                .collect();
            let jump_args = data
                .successors
                .iter()
                .flat_map(|edge| &edge.args)
                .map(|&register| problem.number(register))
                .collect();
            for edge in &data.successors {
                problem.blocks[block.index()]
                    .successors
                    .push(regalloc2::Block::new(edge.block.index()));
                problem.blocks[edge.block.index()]
                    .predecessors
                    .push(regalloc2::Block::new(block.index()));
            }
            let facts = &mut problem.blocks[block.index()];
            (facts.instructions, facts.parameters, facts.jump_args) =
                (first..problem.instructions.len(), parameters, jump_args);
        }
        problem
    }

    fn number(&mut self, register: Register) -> VReg {
        *self.numbers[register.index()].get_or_insert_with(|| {
            self.register_count += 1;
            VReg::new(self.register_count - 1, class_of(register))
        })
    }

    fn add(&mut self, instruction: &Instruction, function: &Function, registers: &RegisterFile) {
        let first = self.operands.len();
        let mut clobbers = registers.clobbers(instruction, function);
        for operand in instruction
            .operands
            .iter()
            .filter(|operand| operand.register().is_virtual())
        {
            let (kind, position) = match operand.role() {
                // An `asm` may overwrite a clobbered register before it has read its inputs.
                Role::Use if instruction.kind == Kind::Assembly && operand.fixed().is_none() => {
                    (OperandKind::Use, OperandPos::Late)
                }
                Role::Use => (OperandKind::Use, OperandPos::Early),
                Role::Def => (OperandKind::Def, OperandPos::Late),
                Role::EarlyDef => (OperandKind::Def, OperandPos::Early),
            };
            let constraint = operand.fixed().map_or(OperandConstraint::Reg, |fixed| {
                OperandConstraint::FixedReg(real(fixed))
            });
            operand
                .fixed()
                .filter(|_| !operand.is_use())
                .into_iter()
                .for_each(|fixed| clobbers.remove(fixed));
            let register = self.number(operand.register());
            self.operands.push(regalloc2::Operand::new(
                register, constraint, kind, position,
            ));
        }
        let clobbers = clobbers
            .iter()
            .fold(PRegSet::empty(), |set, register| set.with(real(register)));
        self.instructions.push(InstFacts {
            kind: instruction.kind,
            operands: first..self.operands.len(),
            clobbers,
        });
    }
}

impl regalloc2::Function for Problem {
    fn num_insts(&self) -> usize {
        self.instructions.len()
    }

    fn num_blocks(&self) -> usize {
        self.blocks.len()
    }

    fn entry_block(&self) -> regalloc2::Block {
        regalloc2::Block::new(0)
    }

    fn block_insns(&self, block: regalloc2::Block) -> InstRange {
        let range = &self.blocks[block.index()].instructions;
        InstRange::new(Inst::new(range.start), Inst::new(range.end))
    }

    fn block_succs(&self, block: regalloc2::Block) -> &[regalloc2::Block] {
        &self.blocks[block.index()].successors
    }

    fn block_preds(&self, block: regalloc2::Block) -> &[regalloc2::Block] {
        &self.blocks[block.index()].predecessors
    }

    fn block_params(&self, block: regalloc2::Block) -> &[VReg] {
        &self.blocks[block.index()].parameters
    }

    fn is_ret(&self, inst: Inst) -> bool {
        matches!(
            self.instructions[inst.index()].kind,
            Kind::Return | Kind::Trap | Kind::Unreachable
        )
    }

    fn is_branch(&self, inst: Inst) -> bool {
        matches!(
            self.instructions[inst.index()].kind,
            Kind::Jump | Kind::Branch | Kind::Indirect
        )
    }

    fn branch_blockparams(&self, block: regalloc2::Block, _: Inst, _: usize) -> &[VReg] {
        &self.blocks[block.index()].jump_args
    }

    fn inst_operands(&self, inst: Inst) -> &[regalloc2::Operand] {
        &self.operands[self.instructions[inst.index()].operands.clone()]
    }

    fn inst_clobbers(&self, inst: Inst) -> PRegSet {
        self.instructions[inst.index()].clobbers
    }

    fn num_vregs(&self) -> usize {
        self.register_count
    }

    fn spillslot_size(&self, _: RegClass) -> usize {
        1
    }
}

fn apply(function: &mut Function, problem: &Problem, output: &Output, backend: &dyn Backend) {
    let sizes = [Class::Int, Class::Float].map(|class| backend.registers().slot_for(class));
    let slots: Vec<_> = (0..output.num_spillslots)
        .map(|_| function.slots.push(sizes[0].max(sizes[1])))
        .collect();
    let place = |slot: Allocation| Immediate::Slot(slots[slot.index()], 0);
    for (block, data) in function.blocks.iter_mut() {
        let mut old = std::mem::take(&mut data.instructions)
            .into_iter()
            .peekable();
        data.instructions.reserve(old.len());
        for item in output.block_insts_and_edits(problem, regalloc2::Block::new(block.index())) {
            let origin = old.peek().map(|next| next.origin).unwrap_or_default();
            data.instructions.push(match item {
                InstOrEdit::Edit(&Edit::Move { from, to }) => {
                    match (to.as_reg().map(from_real), from.as_reg().map(from_real)) {
                        (Some(to), Some(from)) => Instruction::copy(to, from).at(origin),
                        (Some(to), None) => backend.reload(to, place(from)).at(origin),
                        (None, Some(from)) => backend.spill(from, place(to)).at(origin),
                        (None, None) => unreachable!("regalloc2 never moves from memory to memory"),
                    }
                }
                InstOrEdit::Inst(inst) => {
                    let mut instruction =
                        old.next().expect("regalloc2 lists each instruction once");
                    let operands = instruction
                        .operands
                        .iter_mut()
                        .filter(|operand| operand.register().is_virtual());
                    let chosen = output
                        .inst_allocs(inst)
                        .iter()
                        .filter_map(|allocation| allocation.as_reg());
                    operands.zip(chosen).for_each(|(operand, register)| {
                        Operand::set_register(operand, from_real(register))
                    });
                    if instruction.kind == Kind::Undefined
                        || instruction.kind == Kind::Move
                            && instruction.register(0) == instruction.register(1)
                    {
                        continue;
                    }
                    instruction
                }
            });
        }
        data.parameters.clear();
        data.successors
            .iter_mut()
            .for_each(|edge| edge.args.clear());
    }
}
