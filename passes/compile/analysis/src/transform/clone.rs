//! Copies blocks within a function, and repairs SSA form afterwards.
//!
//! A value that a copied block defines has two definitions from then on. So first each one that is
//! used elsewhere is also assigned to a variable, and the uses elsewhere read that. SSA construction
//! sorts out the rest.

use std::ops::{Deref, DerefMut};

use callpipe_ir::analysis::User;
use callpipe_ir::{Block, Exit, Function, Op, Value};
use cranelift_entity::EntitySet;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// The copy of each of some blocks.
pub type BlockMap = FxHashMap<Block, Block>;

/// Whether `block` may be copied. Assembly may define a label, and a function has at most one
/// indirect jump.
pub fn can_clone(function: &Function, block: Block) -> bool {
    !matches!(function.terminator(block).exit, Exit::IndirectJump(_))
        && function
            .insts(block)
            .all(|inst| function[inst].op != Op::Asm)
}

/// Makes `users` read `value` through a new variable, which nothing assigns yet. Assign it wherever
/// it gets a value, and then call [`Function::remove_variables`].
pub fn read_through_variable(function: &mut Function, value: Value, users: &[User]) -> Value {
    let variable = function.add_variable(function.type_of(value), function.name_of(value));
    function.forget_value(value);
    for user in users {
        user.replace(function, value, variable);
    }
    variable
}

/// A function in which some blocks are ready to be copied. It dereferences to the function, which
/// is not in SSA form until [`Cloner::finish`].
///
/// ```
/// use callpipe_analysis::transform::Cloner;
///
/// let mut function = callpipe_ir::Function::parse(
///     "function @f(i32 %c) -> i32 {
///        branch %c, b1(1), b1(2)
///      b1(%x: i32):
///        %y: i32 = mul %x, %x
///        jump b2
///      b2:
///        return %y
///      }",
/// )?;
/// let &[entry, shared, last] = function.blocks() else { panic!() };
/// let mut cloner = Cloner::new(&mut function, [shared]);
/// let copy = cloner.copy(shared, shared);
/// cloner.terminator_mut(entry).edges[1].block = copy;
/// cloner.finish();
/// function.verify()?;
/// assert_eq!(function.parameters(last).len(), 1);
/// # Ok::<(), callpipe_core::Error>(())
/// ```
pub struct Cloner<'a> {
    function: &'a mut Function,
    /// The copies that go after each block in the layout.
    followers: FxHashMap<Block, Vec<Block>>,
    copies: FxHashMap<Value, Value>,
}

impl Deref for Cloner<'_> {
    type Target = Function;

    fn deref(&self) -> &Function {
        self.function
    }
}

impl DerefMut for Cloner<'_> {
    fn deref_mut(&mut self) -> &mut Function {
        self.function
    }
}

impl<'a> Cloner<'a> {
    /// Prepares to copy `originals`, each of which [can be](can_clone).
    pub fn new(function: &'a mut Function, originals: impl IntoIterator<Item = Block>) -> Self {
        let mut seen = EntitySet::new();
        let mut shared = Vec::new();
        for home in originals.into_iter().filter(|&block| seen.insert(block)) {
            for value in function.values_defined_in(home) {
                let mut users = function.users(value);
                users.retain(|user| user.block(function) != home);
                if !users.is_empty() {
                    shared.push((home, value, users));
                }
            }
        }
        for (home, value, users) in shared {
            let variable = read_through_variable(function, value, &users);
            function.at_end(home).assign(variable, value);
        }
        Self {
            function,
            followers: FxHashMap::default(),
            copies: FxHashMap::default(),
        }
    }

    /// Copies one of the originals, to follow `after` in the layout. Its edges lead where the
    /// original's do, and none leads to it yet.
    pub fn copy(&mut self, original: Block, after: Block) -> Block {
        let (function, copies) = (&mut *self.function, &mut self.copies);
        let copy = function.reserve_block();
        copies.clear();
        for parameter in SmallVec::<[_; 8]>::from_slice(function.parameters(original)) {
            copies.insert(
                parameter,
                function.add_parameter(copy, function.type_of(parameter)),
            );
        }
        let mut cursor = function.first(original);
        while let Some(inst) = cursor {
            cursor = function.next(inst);
            let mut instruction = function[inst].clone();
            for arg in &mut instruction.args {
                *arg = *copies.get(arg).unwrap_or(arg);
            }
            if let Some(result) = instruction
                .result
                .filter(|&result| !function.is_variable(result))
            {
                let new = function.add_result(function.type_of(result));
                copies.insert(result, *instruction.result.insert(new));
            }
            function.insert(instruction, copy, None);
        }
        copies
            .keys()
            .for_each(|&value| function.forget_value(value));
        let mut terminator = function.terminator(original).clone();
        for used in terminator.uses_mut() {
            *used = *copies.get(used).unwrap_or(used);
        }
        function.set_terminator(copy, terminator);
        self.followers.entry(after).or_default().push(copy);
        copy
    }

    /// Copies several originals, such as the blocks of a loop. An edge from one of them to another
    /// leads, in the copy, to that one's copy.
    pub fn copy_all(&mut self, originals: &[Block], after: Block) -> BlockMap {
        let copies: BlockMap = originals
            .iter()
            .map(|&block| (block, self.copy(block, after)))
            .collect();
        for original in originals {
            for edge in &mut self.terminator_mut(copies[original]).edges {
                edge.block = *copies.get(&edge.block).unwrap_or(&edge.block);
            }
        }
        copies
    }

    /// Places the copies, and restores SSA form. Blocks that cannot be reached are removed.
    pub fn finish(self) {
        let mut order = Vec::with_capacity(self.blocks().len());
        for block in self.blocks() {
            order.push(*block);
            order.extend(self.followers.get(block).into_iter().flatten());
        }
        self.function.set_blocks(order);
        self.function.remove_variables();
    }
}
