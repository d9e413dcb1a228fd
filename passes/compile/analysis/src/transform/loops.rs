//! Puts loops in the shapes that loop passes want.

use callpipe_ir::analysis::{Loop, User};
use callpipe_ir::{Block, Builder, Edge, Function, Op, Terminator, Value};
use cranelift_entity::SecondaryMap;

use super::{BlockMap, Cloner, read_through_variable};

/// Gives each loop a [preheader](Function::preheader). `simplify-cfg` removes those that stay empty.
///
/// ```
/// let mut function = callpipe_ir::Function::parse(
///     "function @f(i32 %c) {
///        branch %c, b1, b2
///      b1:
///        branch %c, b1, b2
///      b2:
///        return
///      }",
/// )?;
/// callpipe_analysis::transform::add_preheaders(&mut function);
/// assert!(function.loops().all().all(|each| function.preheader(each).is_some()));
/// # Ok::<(), callpipe_core::Error>(())
/// ```
pub fn add_preheaders(function: &mut Function) {
    let lacking: Vec<_> = function
        .loops()
        .all()
        .filter(|&each| function.preheader(each).is_none())
        .collect();
    insert_preheaders(function, &lacking);
}

/// The preheader of one loop, which is added if need be. Then `each` is no longer good.
pub fn add_preheader(function: &mut Function, each: Loop) -> Block {
    function
        .preheader(each)
        .unwrap_or_else(|| insert_preheaders(function, &[each])[0])
}

fn insert_preheaders(function: &mut Function, lacking: &[Loop]) -> Vec<Block> {
    if lacking.is_empty() {
        return Vec::new();
    }
    let loops = function.loops();
    let plans: Vec<(_, Vec<_>)> = lacking
        .iter()
        .map(|&each| (loops.header(each), function.entries(each).collect()))
        .collect();
    let mut added = SecondaryMap::<Block, Option<Block>>::new();
    for (header, entries) in &plans {
        let preheader = *added[*header].insert(function.reserve_block());
        let origin = function.terminator(entries[0].0).origin;
        let args = if let [(from, edge)] = entries[..] {
            std::mem::take(function.edge_args_mut(from, edge as usize))
        } else {
            let parameters = function.parameters(*header).to_vec().into_iter();
            parameters
                .map(|old| function.add_parameter(preheader, function.type_of(old)))
                .collect()
        };
        function.set_terminator(
            preheader,
            Terminator::jump(Edge::new(*header, args)).at(origin),
        );
        for &(from, edge) in entries {
            function.terminator_mut(from).edges[edge as usize].block = preheader;
        }
    }
    let order = function
        .blocks()
        .iter()
        .flat_map(|&block| added[block].into_iter().chain([block]));
    function.set_blocks(order.collect());
    plans
        .iter()
        .filter_map(|&(header, _)| added[header])
        .collect()
}

/// Gives a loop a parameter that is `start` in the first iteration. `step` adds the code that makes
/// its next value. Returns the parameter and that value.
///
/// ```
/// use callpipe_ir::{Function, Op};
///
/// let mut function = Function::parse(
///     "function @f(i32 %c) {
///        jump b1
///      b1:
///        branch %c, b1, b2
///      b2:
///        return
///      }",
/// )?;
/// let (each, start) = (function.loops().all().next().unwrap(), function.parameters(function.entry())[0]);
/// callpipe_analysis::transform::add_induction_variable(&mut function, each, start, |code, value| {
///     code.binary_with(Op::Add, value, 4)
/// });
/// assert_eq!(callpipe_analysis::InductionVariable::all_of(&function, each)[0].step, 4);
/// # Ok::<(), callpipe_core::Error>(())
/// ```
pub fn add_induction_variable(
    function: &mut Function,
    each: Loop,
    start: Value,
    step: impl FnOnce(&mut Builder, Value) -> Value,
) -> (Value, Value) {
    let (loops, last_common) = (function.loops(), function.last_common_block(each));
    let value = function.add_parameter(loops.header(each), function.type_of(start));
    // As late as possible, so that both can share a register.
    let next = step(&mut function.at_end(last_common), value);
    for &(from, edge) in function.control_flow().predecessors(loops.header(each)) {
        let arg = if loops.contains(each, from) {
            next
        } else {
            start
        };
        function.edge_args_mut(from, edge as usize).push(arg);
    }
    (value, next)
}

/// Puts a loop in loop-closed SSA form (LCSSA), and returns its exit blocks. Each edge out of the
/// loop gets a block of its own, and what follows uses only their parameters, never a value of the
/// loop itself. `fold` undoes this.
///
/// ```
/// let mut function = callpipe_ir::Function::parse(
///     "function @f(i64 %p) -> i32 {
///        jump b1
///      b1:
///        %x: i32 = load volatile i32 %p
///        branch %x, b2, b1
///      b2:
///        return %x
///      }",
/// )?;
/// let each = function.loops().all().next().unwrap();
/// let exits = callpipe_analysis::transform::close_loop(&mut function, each);
/// let returned = function.terminator(function.blocks()[2]).operand.unwrap();
/// assert_eq!(function.parameters(exits[0]), [returned]);
/// # Ok::<(), callpipe_core::Error>(())
/// ```
pub fn close_loop(function: &mut Function, each: Loop) -> Vec<Block> {
    let (loops, dominators, exits) = (
        function.loops(),
        function.dominators(),
        function.exits(each),
    );
    let values: Vec<_> = loops
        .blocks(each)
        .iter()
        .flat_map(|&block| function.values_defined_in(block))
        .collect();
    let blocks: Vec<_> = exits
        .iter()
        .map(|&(from, edge)| function.split_edge(from, edge as usize))
        .collect();
    for value in values {
        let mut users = function.users(value);
        users.retain(|user: &mut User| !loops.contains(each, user.block(function)));
        if users.is_empty() {
            continue;
        }
        let home = function.defining_block(value).expect("the loop defines it");
        let variable = read_through_variable(function, value, &users);
        for (&(from, edge), &exit) in exits.iter().zip(&blocks) {
            if dominators.dominates(home, from) {
                let parameter = function.add_parameter(exit, function.type_of(value));
                function.edge_args_mut(from, edge as usize).push(value);
                function.at_end(exit).assign(variable, parameter);
            }
        }
    }
    function.remove_variables();
    blocks
}

/// Makes two versions of a loop, each of whose blocks [can be copied](super::can_clone), and returns
/// the copy of each block.
///
/// `condition` adds code before the loop. The original runs if its result is not zero, and the copy
/// otherwise. The result is frozen, since the program may never have tested it.
///
/// ```
/// let mut function = callpipe_ir::Function::parse(
///     "function @f(i32 %c, i32 %which) {
///        jump b1
///      b1:
///        branch %c, b1, b2
///      b2:
///        return
///      }",
/// )?;
/// let (each, which) = (function.loops().all().next().unwrap(), function.parameters(function.entry())[1]);
/// callpipe_analysis::transform::version_loop(&mut function, each, |_| which);
/// function.verify()?;
/// assert_eq!(function.loops().all().len(), 2);
/// # Ok::<(), callpipe_core::Error>(())
/// ```
pub fn version_loop(
    function: &mut Function,
    each: Loop,
    condition: impl FnOnce(&mut Builder) -> Value,
) -> BlockMap {
    let blocks = function.loops().blocks(each).to_vec();
    let preheader = add_preheader(function, each);
    let mut builder = function.at_end(preheader);
    let condition = condition(&mut builder);
    let frozen = builder.op(Op::Freeze, &[condition]);

    let mut cloner = Cloner::new(function, blocks.iter().copied());
    let copies = cloner.copy_all(&blocks, blocks[blocks.len() - 1]);
    let to_original = cloner.terminator(preheader).edges[0].clone();
    let to_copy = Edge::new(copies[&blocks[0]], to_original.args.clone());
    cloner
        .at_end(preheader)
        .terminate(Terminator::branch(frozen, to_original, to_copy));
    cloner.finish();
    copies
}
