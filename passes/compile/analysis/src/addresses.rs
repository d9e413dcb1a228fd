//! Follows an address forwards, to all that is done with it.

use callpipe_ir::analysis::User;
use callpipe_ir::{Function, Op, Value};

/// What uses `root`, or an address that `ptradd`s make from it, each with the address that it uses.
/// Those `ptradd`s are not among them.
///
/// ```
/// let function = callpipe_ir::Function::parse(
///     "function @f(i64 %p, i64 %i) {
///        %1: i64 = ptradd %p, %i
///        store i32 %1, 0
///        store i32 %p, 1
///        return
///      }",
/// )?;
/// let p = function.parameters(function.entry())[0];
/// assert_eq!(callpipe_analysis::address_users(&function, p).count(), 2);
/// # Ok::<(), callpipe_core::Error>(())
/// ```
pub fn address_users(function: &Function, root: Value) -> impl Iterator<Item = (User, Value)> + '_ {
    let users_of = |address| (function.users(address).into_iter()).map(move |user| (user, address));
    let mut work: Vec<_> = users_of(root).collect();
    std::iter::from_fn(move || {
        loop {
            match work.pop()? {
                (User::Inst(inst), address)
                    if function[inst].op == Op::PtrAdd && function[inst].args[1] != address =>
                {
                    work.extend(function[inst].result.into_iter().flat_map(users_of))
                }
                found => return Some(found),
            }
        }
    })
}
