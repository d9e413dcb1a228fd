//! Makes a call such as `setjmp` do what the IR promises: at its second return, values are as they
//! were at the first.
//!
//! `longjmp` restores only some registers, and a spill slot may have been used for another value
//! since. So each value that is live across such a call waits in a slot that is that call's alone.

use callpipe_analysis::Liveness;
use callpipe_analysis::transform::read_through_variable;
use callpipe_ir::{Function, Header};
use rustc_hash::FxHashMap;

use super::facts::store_volatile;

pub(super) fn save_live_values(function: &mut Function, header: &Header) {
    let calls = function.calls_returning_twice(header);
    if calls.is_empty() {
        return;
    }
    function.remove_variables();
    let liveness = Liveness::new(function);
    let live: Vec<_> = calls
        .iter()
        .map(|&call| liveness.live_after(function, call))
        .collect();
    let mut variables = FxHashMap::default();
    for (&call, values) in calls.iter().zip(live) {
        for value in values {
            if Some(value) == function[call].result {
                continue;
            }
            let variable = *variables.entry(value).or_insert_with(|| {
                let variable = read_through_variable(function, value, &function.users(value));
                function.after_definition(value).assign(variable, value);
                variable
            });
            let (access, address) = store_volatile(&mut function.before(call), variable);
            let mut builder = function.after(call);
            let reloaded = builder.load(access, address);
            builder.assign(variable, reloaded);
        }
    }
    function.remove_variables();
}
