//! Follows the variables of the source through the optimiser, without adding to the code.
//!
//! SSA construction knows which value each variable holds at each instruction, and notes that under
//! the instruction's origin. Origins survive every pass, so from then on only the values need
//! following. One that is replaced hands its role on. One whose definition is copied, as by
//! unrolling, is given up: an origin could no longer tell which copy it means.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use callpipe_core::Origin;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};

use crate::{Block, Constant, Function, Inst, Op, Value};

/// A value as SSA construction made it, whatever stands for it now.
pub type Original = Value;

/// The key of each variable that has a value at some point, with that value; in the order of the keys.
pub type State = Arc<[(u32, Original)]>;

/// What the variables of one function hold.
#[derive(Clone, Default)]
pub struct Values {
    /// Until SSA construction, the key of each variable of the IR that is one of the source.
    pub(crate) keys: Vec<(u32, Value)>,
    states: FxHashMap<Origin, State>,
    /// The originals that each value stands for.
    roles: FxHashMap<Value, SmallVec<[Original; 2]>>,
}

impl Values {
    /// What the variables hold where the code with each origin starts.
    pub fn into_states(self) -> FxHashMap<Origin, State> {
        self.states
    }

    /// Each value that stands for some originals, with those.
    pub fn roles(&self) -> impl Iterator<Item = (Value, &[Original])> {
        self.roles.iter().map(|(&value, roles)| (value, &roles[..]))
    }

    /// Notes a state. If the origin has had another, only what they agree on is left.
    pub(crate) fn record(&mut self, origin: Origin, state: &State) {
        match self.states.entry(origin) {
            Entry::Vacant(entry) => _ = entry.insert(state.clone()),
            Entry::Occupied(mut entry) if !Arc::ptr_eq(entry.get(), state) => {
                let shared = entry
                    .get()
                    .iter()
                    .filter(|it| state.binary_search(it).is_ok());
                *entry.get_mut() = shared.copied().collect();
            }
            Entry::Occupied(_) => {}
        }
    }

    pub(crate) fn follow(&mut self, value: Value) {
        self.roles.entry(value).or_insert_with(|| smallvec![value]);
    }
}

/// Keeping the debugger's view true. A pass needs these only if it changes what a value holds.
impl Function {
    /// Has these variables followed from SSA construction on, and the homes kept through edits.
    pub fn follow_variables(&mut self, keys: Vec<(u32, Value)>) {
        if let Some(bindings) = &mut self.bindings {
            bindings.values = Some(Values {
                keys,
                ..Values::default()
            });
        }
    }

    #[inline]
    pub(crate) fn followed(&mut self) -> Option<&mut Values> {
        self.bindings.as_mut()?.values.as_mut()
    }

    /// Stops showing `value` to a debugger, because it no longer holds what the source computes.
    #[inline]
    pub fn forget_value(&mut self, value: Value) {
        if let Some(values) = self.followed() {
            values.roles.remove(&value);
        }
    }

    /// The same for every value that the function computes, and for all variables in memory.
    pub fn forget_values(&mut self) {
        if let Some(mut bindings) = self.bindings.take() {
            let is_given =
                |value| self.is_constant(value) || self.parameters(self.entry()).contains(&value);
            if let Some(values) = &mut bindings.values {
                values.roles.retain(|&value, _| is_given(value));
                bindings.homes.clear();
            }
            self.bindings = Some(bindings);
        }
    }

    #[inline]
    pub(crate) fn hand_over(&mut self, old: Value, new: Value) {
        if let Some(roles) = self.followed().and_then(|values| values.roles.remove(&old))
            && !self.is_variable(new)
            && let Some(values) = self.followed()
        {
            values.roles.entry(new).or_default().extend(roles);
        }
    }

    /// Without `inst`, a variable in memory may lag behind the source.
    pub(crate) fn note_removal(&mut self, inst: Inst) {
        let has_homes = |it: &super::Bindings| it.values.is_some() && !it.homes.is_empty();
        let writes = matches!(self[inst].op, Op::Store | Op::MemCopy | Op::MemSet);
        if !self.bindings.as_deref().is_some_and(has_homes) || !writes {
            return;
        }
        let mut address = self[inst].args[0];
        while let Some((Op::PtrAdd, &[base, _])) = self.operation(address) {
            address = base;
        }
        let target = self.as_constant(address);
        let homes = &mut self.bindings.as_mut().expect("it has homes").homes;
        homes.retain(|home| match target {
            Some(Constant::Slot(slot, _)) => home.slot != slot,
            Some(Constant::Symbol(..)) => true,
            _ => false,
        });
    }

    /// What `value` stands for. A pass that is about to copy its definition may ask, and then
    /// [split](Function::split_roles) the roles.
    pub fn roles_of(&mut self, value: Value) -> SmallVec<[Original; 2]> {
        let roles = self.followed().and_then(|values| values.roles.get(&value));
        roles.cloned().unwrap_or_default()
    }

    /// Says that for the code now in `blocks`, less that which has an origin in `except`, `new` has
    /// what `roles` had. This is for a pass that has copied their definition, and knows which copy
    /// reaches where.
    pub fn split_roles(
        &mut self,
        roles: &[(Original, Value)],
        blocks: &[Block],
        except: &FxHashSet<Origin>,
    ) {
        if roles.is_empty() {
            return;
        }
        // Each gets a name of its own, since a value can be an original only once.
        let fresh = FxHashMap::from_iter(
            roles
                .iter()
                .map(|&(old, new)| (old, (self.add_result(self.type_of(new)), new))),
        );
        let origins = blocks.iter().flat_map(|&block| {
            let own = self.insts(block).map(|inst| self[inst].origin);
            own.chain([self.terminator(block).origin])
        });
        let origins = FxHashSet::from_iter(origins.filter(|origin| !except.contains(origin)));
        let Some(values) = self.followed() else {
            return;
        };
        for &(name, new) in fresh.values() {
            values.roles.entry(new).or_default().push(name);
        }
        for origin in origins {
            if let Some(state) = values.states.get_mut(&origin) {
                let renamed =
                    |&(key, old): &(u32, Original)| (key, fresh.get(&old).map_or(old, |it| it.0));
                *state = state.iter().map(renamed).collect();
            }
        }
    }
}
