//! Where each value is used.

use cranelift_entity::SecondaryMap;
use smallvec::SmallVec;

use crate::{Block, Function, Inst, Value};

/// Something that has operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum User {
    /// An instruction.
    Inst(Inst),
    /// The terminator of this block, by its operand or by an argument of an edge.
    Terminator(Block),
}

impl User {
    /// The block in which the use happens.
    pub fn block(self, function: &Function) -> Block {
        match self {
            Self::Inst(inst) => function.block_of(inst),
            Self::Terminator(block) => block,
        }
    }

    /// Makes this user take `new` wherever it takes `old`.
    pub fn replace(self, function: &mut Function, old: Value, new: Value) {
        let map = |value| if value == old { new } else { value };
        match self {
            Self::Inst(inst) => function.map_args(inst, map),
            Self::Terminator(block) => function.map_terminator_uses(block, map),
        }
    }
}

/// The users of each value, when the lists were made. Edits do not update them, as they do
/// [`Function::users`].
///
/// ```
/// use callpipe_ir::analysis::{UseLists, User};
///
/// let mut function = callpipe_ir::Function::parse(
///     "function @square(i32 %x, i32 %y) -> i32 {
///        %1: i32 = mul %x, %x
///        return %1
///      }",
/// )?;
/// let &[x, y] = function.parameters(function.entry()) else { panic!() };
/// let uses = UseLists::new(&function);
/// assert!(matches!(uses.of(x), [User::Inst(_)]));
/// assert!(uses.of(y).is_empty());
///
/// for user in uses.of(x) {
///     user.replace(&mut function, x, y);
/// }
/// assert!(function.to_string().contains("mul %y, %y"));
/// # Ok::<(), callpipe_core::Error>(())
/// ```
pub struct UseLists(SecondaryMap<Value, SmallVec<[User; 2]>>);

impl UseLists {
    /// Lists the uses in instructions and terminators.
    pub fn new(function: &Function) -> Self {
        let mut lists = SecondaryMap::<Value, SmallVec<_>>::with_capacity(function.value_bound());
        let mut add = |value: Value, user| {
            if lists[value].last() != Some(&user) {
                lists[value].push(user);
            }
        };
        for &block in function.blocks() {
            for inst in function.insts(block) {
                function[inst]
                    .args
                    .iter()
                    .for_each(|&value| add(value, User::Inst(inst)));
            }
            function
                .terminator(block)
                .uses()
                .for_each(|value| add(value, User::Terminator(block)));
        }
        Self(lists)
    }

    /// The users of `value` in layout order, each once.
    pub fn of(&self, value: Value) -> &[User] {
        &self.0[value]
    }
}
