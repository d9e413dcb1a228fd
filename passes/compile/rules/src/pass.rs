//! The pass that a `[rules.NAME]` table makes.
//!
//! It goes through a function with operands before their users, and rewrites each instruction
//! until no rule applies to it or to what the rules have added for it.

use std::sync::Arc;

use callpipe_analysis::Costs;
use callpipe_core::pipeline::{DeclaredPass, Node, PassTable};
use callpipe_core::{About, Context, Diagnostic, Name, Origin, Result, register};
use callpipe_ir::{Function, Header, Inst, Module, SSA};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Rule, RuleSet, read_rules};

/// An instruction settles in a few rewrites, unless rules undo each other or feed themselves.
const MOST_REWRITES: usize = 100;

/// A pass that is a list of rules.
pub struct RulePass {
    set: RuleSet,
    /// The label of each rule.
    counters: Vec<&'static str>,
}

/// What a pipeline can set for a [`RulePass`].
#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Options {
    /// The labels of the rules to leave out.
    without: Vec<String>,
}

register!(PassTable::of::<RulePass>());

impl DeclaredPass for RulePass {
    const ABOUT: About = About::new("rules", "Rewrite rules").requires(&[SSA]);
    type On = Module;
    type Options = Options;

    fn read(table: Node) -> Result<Self> {
        let rules = read_rules(table)?;
        for (index, rule) in rules.iter().enumerate() {
            if let Some(twin) = rules[..index].iter().find(|it| it.label() == rule.label()) {
                let error = Diagnostic::error(
                    rule.origin(),
                    format!("there is already a rule `{}`", rule.label()),
                );
                return Err(error.note(twin.origin(), "here").into());
            }
            rule.refute()?;
        }
        Ok(Self {
            counters: rules
                .iter()
                .map(|rule| Name::new(rule.label()).as_str())
                .collect(),
            set: RuleSet::new(rules),
        })
    }

    fn check(&self, options: &Options) -> Result<()> {
        match options
            .without
            .iter()
            .find(|label| !self.counters.contains(&label.as_str()))
        {
            Some(label) => {
                let message = format!("`without` names `{label}`, which is no rule of its pass");
                let error = Diagnostic::error(Origin::NONE, message);
                Err(error.suggest(label, self.counters.iter().copied()).into())
            }
            None => Ok(()),
        }
    }

    fn run(
        &self,
        function: &mut Function,
        _: &Arc<Header>,
        options: &Options,
        cx: &Context,
    ) -> Result<()> {
        let costs = cx.target().service()?;
        let is_left_out =
            |&index: &usize| options.without.iter().any(|it| it == self.counters[index]);
        let left_out: Vec<_> = (0..self.counters.len()).filter(is_left_out).collect();
        // Code that never runs may use values that are never defined.
        function.remove_unreachable_blocks();
        for &block in function.control_flow().reverse_postorder() {
            let mut cursor = function.first(block);
            while let Some(inst) = cursor {
                cursor = function.next(inst);
                self.settle(function, inst, costs, &left_out, cx)?;
            }
        }
        Ok(())
    }
}

impl RulePass {
    /// The option whose list of labels turns rules off.
    pub const WITHOUT: &str = "without";

    /// The rules, in the order of the table.
    pub fn rules(&self) -> &[Rule] {
        self.set.rules()
    }

    fn settle(
        &self,
        function: &mut Function,
        inst: Inst,
        costs: &Costs,
        left_out: &[usize],
        cx: &Context,
    ) -> Result<()> {
        let (block, origin) = (function.block_of(inst), function[inst].origin);
        let (end, mut used) = (function.next(inst), Vec::new());
        let mut cursor = Some(inst);
        while let Some(inst) = cursor
            && cursor != end
        {
            let settled = function.previous(inst);
            let Some(index) = self.set.rewrite_with(function, inst, costs, left_out) else {
                cursor = function.next(inst);
                continue;
            };
            let label = self.counters[index];
            cx.changed(origin, label, || format!("applied `{label}`"));
            used.push(index);
            if used.len() == MOST_REWRITES {
                // The first few may only have led into the cycle.
                return Err(self.endless(&used[MOST_REWRITES / 2..], origin).into());
            }
            cursor = settled.map_or(function.first(block), |settled| function.next(settled));
        }
        Ok(())
    }

    fn endless(&self, used: &[usize], origin: Origin) -> Diagnostic {
        let rules = self.rules().iter().enumerate();
        let rules: Vec<_> = rules
            .filter(|(index, _)| used.contains(index))
            .map(|(_, rule)| rule)
            .collect();
        let labels = Vec::from_iter(rules.iter().map(|rule| format!("`{}`", rule.label())));
        let message = match &labels[..] {
            [only] => format!("the rule {only} applies to its own result for ever"),
            _ => format!("the rules {} undo each other", labels.join(" and ")),
        };
        let error = Diagnostic::error(rules[0].origin(), message);
        let error = (rules[1..].iter()).fold(error, |error, rule| {
            error.note(rule.origin(), "with this rule")
        });
        error.note(origin, format!("this was rewritten {MOST_REWRITES} times"))
    }
}
