//! Finds the calls that are under way in a stopped process.
//!
//! A frame is left by knowing where its return address and the caller's `%rbp` are. A file's
//! `.eh_frame` says so, if it has one. Otherwise the function is run *abstractly* from its start,
//! following only `%rsp` and `%rbp`. Where neither tells, the backtrace ends rather than guess.

use callpipe_link::Executable;
use callpipe_load::Symbols;
use gimli::{
    BaseAddresses, CfaRule, EhFrame, LittleEndian, RegisterRule, UnwindContext, UnwindSection,
    X86_64,
};
use iced_x86::{Decoder, FlowControl, Instruction, Mnemonic, OpKind, Register};
use object::{Object, ObjectSection};
use rustc_hash::FxHashMap;

use super::tracee::{Registers, Tracee};

/// The largest function, in bytes, that is analysed.
const MAX_FUNCTION: u64 = 1 << 20;

/// How to leave a frame. Each is a distance from the frame's *base*, the `%rsp` before the call.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Rule {
    rsp: Option<i64>,
    rbp: Option<i64>,
    /// Where the caller's `%rbp` is saved, if it is.
    saved_rbp: Option<i64>,
}

const AT_ENTRY: Rule = Rule {
    rsp: Some(-8),
    rbp: None,
    saved_rbp: None,
};

impl Rule {
    fn after(mut self, instruction: &Instruction) -> Rule {
        let register = |operand| {
            let is_register = operand < instruction.op_count()
                && instruction.op_kind(operand) == OpKind::Register;
            is_register.then(|| instruction.op_register(operand))
        };
        let value = |register| match register {
            Some(Register::RSP) => self.rsp,
            Some(Register::RBP) => self.rbp,
            _ => None,
        };
        let plus = |value: Option<i64>, amount: i64| value?.checked_add(amount);
        let immediate = instruction.try_immediate(1).ok().map(|bits| bits as i64);
        let result = match instruction.mnemonic() {
            Mnemonic::Call | Mnemonic::Cmp | Mnemonic::Test => return self,
            Mnemonic::Leave => {
                let rsp = plus(self.rbp, 8);
                return Rule { rsp, ..AT_ENTRY };
            }
            Mnemonic::Push => {
                self.rsp = plus(self.rsp, -8);
                let saves = register(0) == Some(Register::RBP);
                self.saved_rbp = self.saved_rbp.or(self.rsp.filter(|_| saves));
                return self;
            }
            Mnemonic::Mov => value(register(1)),
            Mnemonic::Add => immediate.and_then(|it| plus(value(register(0)), it)),
            Mnemonic::Sub => immediate.and_then(|it| plus(value(register(0)), it.wrapping_neg())),
            Mnemonic::Lea if instruction.memory_index() == Register::None => plus(
                value(Some(instruction.memory_base())),
                instruction.memory_displacement64() as i64,
            ),
            _ => None,
        };
        self.rsp = plus(self.rsp, instruction.stack_pointer_increment().into());
        match register(0) {
            Some(Register::RSP) => self.rsp = result,
            Some(Register::RBP | Register::EBP) => self.rbp = result,
            _ => {}
        }
        self
    }
}

/// The rule at the instruction that holds `wanted`, in the function whose `code` is at `start`.
fn analyse(code: &[u8], start: u64, wanted: u64) -> Option<Rule> {
    let mut lengths = FxHashMap::default();
    let mut work = vec![(start, AT_ENTRY)];
    // The rule at a jump through a table, and how far the search for its cases has come.
    let (mut at_switch, mut searched) = (None::<Rule>, start);
    loop {
        while let Some((pc, rule)) = work.pop() {
            let rest = code
                .get(pc.wrapping_sub(start) as usize..)
                .unwrap_or_default();
            if rest.is_empty() || lengths.contains_key(&pc) {
                continue;
            }
            let instruction = Decoder::with_ip(64, rest, pc, 0).decode();
            lengths.insert(pc, instruction.len().max(1) as u64);
            if (pc..instruction.next_ip()).contains(&wanted) {
                return Some(rule);
            }
            let (rule, next) = (rule.after(&instruction), instruction.next_ip());
            let target = instruction.near_branch_target();
            match instruction.flow_control() {
                FlowControl::Return | FlowControl::Exception => {}
                FlowControl::UnconditionalBranch => work.push((target, rule)),
                // The target goes first: what follows a call that never returns is another path's.
                FlowControl::ConditionalBranch => work.extend([(next, rule), (target, rule)]),
                // With its frame gone, it may be a tail call.
                FlowControl::IndirectBranch if at_switch.is_some() && rule.rsp == AT_ENTRY.rsp => {}
                FlowControl::IndirectBranch => at_switch = Some(rule),
                _ => work.push((next, rule)),
            }
        }
        // Code that nothing leads to must be a case of such a jump.
        while let Some(length) = lengths.get(&searched) {
            searched += length;
        }
        let rule = at_switch.filter(|_| searched - start < code.len() as u64)?;
        work.push((searched, rule));
    }
}

/// The rule that a file's tables give for one of its own addresses.
fn look_up(file: &Executable, address: u64) -> Option<Rule> {
    let file = object::File::parse(&file.bytes[..]).ok()?;
    let section = file.section_by_name(".eh_frame")?;
    let bases = BaseAddresses::default().set_eh_frame(section.address());
    let table = EhFrame::new(section.data().ok()?, LittleEndian);
    let mut context = UnwindContext::new();
    let row =
        table.unwind_info_for_address(&bases, &mut context, address, EhFrame::cie_from_offset);
    let row = row.ok()?;
    let &CfaRule::RegisterAndOffset { register, offset } = row.cfa() else {
        return None;
    };
    Some(Rule {
        rsp: (register == X86_64::RSP).then_some(offset.wrapping_neg()),
        rbp: (register == X86_64::RBP).then_some(offset.wrapping_neg()),
        saved_rbp: match row.register(X86_64::RBP) {
            Some(RegisterRule::Offset(offset)) => Some(offset),
            _ => None,
        },
    })
}

pub struct Unwinder<'a> {
    tracee: &'a Tracee,
    files: &'a [(&'a Executable, u64)],
    symbols: &'a Symbols<'a>,
}

impl<'a> Unwinder<'a> {
    pub fn new(
        tracee: &'a Tracee,
        files: &'a [(&'a Executable, u64)],
        symbols: &'a Symbols<'a>,
    ) -> Self {
        Self {
            tracee,
            files,
            symbols,
        }
    }

    fn rule_at(&self, address: u64) -> Option<Rule> {
        let in_table =
            |&(file, bias): &(&Executable, u64)| look_up(file, address.wrapping_sub(bias));
        self.files.iter().find_map(in_table).or_else(|| {
            let (function, _) = self.symbols.function_at(address)?;
            let mut code = vec![0; (function.end - function.start).min(MAX_FUNCTION) as usize];
            self.tracee.read(function.start, &mut code);
            analyse(&code, function.start, address)
        })
    }

    /// An address in the instruction that is running, and then in each call.
    pub fn addresses(&self, registers: &Registers) -> Vec<u64> {
        /// Enough for the whole stack of a runaway recursion.
        const MAX_FRAMES: usize = 1 << 20;
        let Registers {
            rip,
            mut rsp,
            mut rbp,
            ..
        } = *registers;
        // After a system call, `%rip` is past it and perhaps past the function.
        let in_call = registers.orig_rax as i64 >= 0;
        let mut addresses = vec![rip.wrapping_sub(in_call.into())];
        let mut rules = FxHashMap::default();
        if self.tracee.read_word(rip).is_none() {
            // A call through a bad pointer has done nothing but push its return address.
            rules.insert(addresses[0], Some(AT_ENTRY));
        }
        let mut caller = |address: u64| {
            let rule = (*rules
                .entry(address)
                .or_insert_with(|| self.rule_at(address)))?;
            let base = match (rule.rbp, rule.rsp) {
                (_, Some(distance)) => rsp.wrapping_sub(distance as u64),
                (Some(distance), _) => rbp.wrapping_sub(distance as u64),
                _ => return None,
            };
            if let Some(distance) = rule.saved_rbp {
                rbp = self.tracee.read_word(base.wrapping_add_signed(distance))?;
            }
            let return_address = self.tracee.read_word(base.wrapping_sub(8))?;
            (std::mem::replace(&mut rsp, base) < base).then_some(())?;
            self.follows_call(return_address)
                .then(|| return_address - 1)
        };
        while addresses.len() < MAX_FRAMES
            && let Some(address) = caller(addresses[addresses.len() - 1])
        {
            addresses.push(address);
        }
        addresses
    }

    fn follows_call(&self, address: u64) -> bool {
        let before = self.tracee.read_word(address.wrapping_sub(8));
        let before = before.unwrap_or(0).to_le_bytes();
        (2..=before.len()).any(|length| {
            let instruction = Decoder::new(64, &before[before.len() - length..], 0).decode();
            instruction.mnemonic() == Mnemonic::Call && instruction.len() == length
        })
    }
}
