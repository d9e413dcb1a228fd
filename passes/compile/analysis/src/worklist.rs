//! A worklist that follows a function's edits, so that a pass looks only at what may have changed.

use callpipe_ir::analysis::User;
use callpipe_ir::{Block, Function, Header, Inst};
use cranelift_entity::{EntityRef, EntitySet};
use fixedbitset::FixedBitSet;

/// The instructions that a pass has still to look at: at first all of them, and from then on those
/// that anyone has edited, with their users. It outlasts a run of the pass, as a bookmark.
///
/// ```
/// use callpipe_analysis::Worklist;
/// use callpipe_ir::{Function, Header, Op};
///
/// let mut function = Function::parse(
///     "function @f(i32 %x) -> i32 {
///        %1: i32 = add %x, 1
///        %2: i32 = mul %x, %x
///        %3: i32 = add %2, %1
///        return %3
///      }",
/// )?;
/// let (header, insts) = (Header::default(), function.all_insts().collect::<Vec<_>>());
/// let mut first = Worklist::new("mine", &mut function, &header);
/// assert!(insts.iter().all(|&inst| first.take_inst(inst)));
///
/// function.instruction_mut(insts[1]).op = Op::Sub;
/// let mut second = Worklist::new("mine", &mut function, &header);
/// let waiting: Vec<_> = insts.iter().map(|&inst| second.take_inst(inst)).collect();
/// assert_eq!(waiting, [false, true, true]);
/// # Ok::<(), callpipe_core::Error>(())
/// ```
pub struct Worklist<'a> {
    name: &'static str,
    header: &'a Header,
    insts: FixedBitSet,
    /// Those whose terminator, or one of whose instructions, is waiting.
    blocks: EntitySet<Block>,
}

impl<'a> Worklist<'a> {
    /// Starts from where the last worklist of this name ended.
    pub fn new(name: &'static str, function: &mut Function, header: &'a Header) -> Self {
        let mut worklist = Self {
            name,
            header,
            insts: FixedBitSet::with_capacity(function.inst_bound()),
            blocks: EntitySet::with_capacity(function.block_bound()),
        };
        worklist.follow_edits(function);
        worklist
    }

    /// Adds what has been edited since the last call.
    pub fn follow_edits(&mut self, function: &mut Function) {
        if function.is_at_bookmark(self.name, self.header) {
            return;
        }
        self.insts.grow(function.inst_bound());
        match function.edits_since(self.name, self.header) {
            Some(edits) => {
                for edited in edits {
                    let is_new = self.add(function, edited);
                    // A rule that starts at a user may match now.
                    if let (true, User::Inst(inst)) = (is_new, edited)
                        && let Some(result) = function[inst].result
                    {
                        for user in function.users(result) {
                            self.add(function, user);
                        }
                    }
                }
            }
            None => {
                self.blocks.extend(function.blocks().iter().copied());
                self.insts.insert_range(..);
            }
        }
        function.set_bookmark(self.name, self.header);
    }

    fn add(&mut self, function: &Function, user: User) -> bool {
        self.blocks.insert(user.block(function));
        matches!(user, User::Inst(inst) if !self.insts.put(inst.index()))
    }

    /// Whether anything in `block` is waiting, its terminator included. Then it no longer is.
    pub fn take_block(&mut self, block: Block) -> bool {
        self.blocks.remove(block)
    }

    /// Whether `inst` is waiting. Then it no longer is.
    pub fn take_inst(&mut self, inst: Inst) -> bool {
        let is_waiting = self.insts.contains(inst.index());
        if is_waiting {
            self.insts.remove(inst.index());
        }
        is_waiting
    }
}
