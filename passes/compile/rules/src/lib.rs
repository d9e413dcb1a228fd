//! Rewrite rules: algebra on the IR, written as data.
//!
//! ```toml
//! rewrites = [
//!   { from = "(sub (or x y) (and x y))", to = "(xor x y)" },
//!   { from = "(urem x C)", to = "(and x (sub C 1))", if = "(eq (popcount C) 1)" },
//! ]
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Read and check such a table | [`read_rules`], which gives [`Rule`]s |
//! | Apply rules to an instruction | [`RuleSet`] |
//! | Make a pass of a `[rules.NAME]` table | [`RulePass`], which is registered |
//! | Build rules into a pass of your own | [`RuleFile`] |
//! | Prove the rules of a pipeline | [`used_by`] and [`Rule::instances`] |
//! | Say what a machine instruction does, and find uses for it | [`Computation`] and [`Matcher`] |

mod check;
mod computation;
mod embedded;
mod form;
mod instance;
mod matching;
mod pass;
mod predicate;
mod refute;
mod rule;
mod syntax;
mod tree;
mod types;

pub use computation::{
    Computation, Formula, Found, IMMEDIATE, Inputs, Matcher, Meaning, MemoryAccess, Source,
};
pub use embedded::{PassRules, RuleFile, used_by};
pub use instance::{Claim, Instance};
pub use pass::RulePass;
pub use rule::{Rule, read_rules};
pub use tree::RuleSet;
