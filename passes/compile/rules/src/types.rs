//! The types of a rule. Most are left open, so each expression has a type variable; those that
//! must be equal are unified into one class, which keeps the set of types that it may still have.

use std::fmt;

use callpipe_ir::{Op, Type};
use smallvec::SmallVec;

/// The ways to choose types grow exponentially with the classes.
pub(crate) const MOST_CLASSES: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct TypeSet(u8);

impl TypeSet {
    pub const EMPTY: Self = Self(0);
    /// The integers that an address can be, and that `clz` and its like take.
    pub const WORDS: Self = Self::of(Type::I32).with(Type::I64);
    pub const INTEGERS: Self = Self::WORDS.with(Type::I128);
    pub const ANY: Self = Self((1 << Type::ALL.len()) - 1);
    pub const FLOATS: Self = Self(Self::ANY.0 & !Self::INTEGERS.0);

    pub const fn of(ty: Type) -> Self {
        Self::EMPTY.with(ty)
    }

    pub const fn with(self, ty: Type) -> Self {
        // The position in `Type::ALL`. No rule takes a vector.
        let position = match ty {
            Type::I32 => 0,
            Type::I64 => 1,
            Type::I128 => 2,
            Type::F32 => 3,
            Type::F64 => 4,
            Type::F80 => 5,
            Type::F128 => 6,
            Type::Vector(_) => return self,
        };
        Self(self.0 | 1 << position)
    }

    pub fn contains(self, ty: Type) -> bool {
        self.0 & Self::of(ty).0 != 0
    }

    pub fn iter(self) -> impl Iterator<Item = Type> {
        let all = Type::ALL.iter().copied();
        all.filter(move |&ty| self.contains(ty))
    }

    pub fn is_open(self) -> bool {
        self.0.count_ones() > 1
    }
}

impl fmt::Display for TypeSet {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::INTEGERS => out.write_str("an integer"),
            Self::FLOATS => out.write_str("a float"),
            _ => out.write_str(&Vec::from_iter(self.iter().map(|ty| ty.to_string())).join(" or ")),
        }
    }
}

/// A type variable, and once a rule is checked, the number of its class.
pub(crate) type Variable = usize;

/// A type for each class.
pub(crate) type Assignment = [Type; MOST_CLASSES];

#[derive(Clone, Copy, Debug)]
pub(crate) struct Class {
    pub types: TypeSet,
    /// Whether it must be the target's type for addresses.
    pub is_pointer: bool,
}

/// A union-find forest of variables.
#[derive(Default)]
pub(crate) struct Inference {
    parents: SmallVec<[Variable; 16]>,
    classes: SmallVec<[Class; 16]>,
}

impl Inference {
    pub fn fresh(&mut self, types: TypeSet) -> Variable {
        self.parents.push(self.parents.len());
        self.classes.push(Class {
            types,
            is_pointer: false,
        });
        self.parents.len() - 1
    }

    pub fn root(&self, mut variable: Variable) -> Variable {
        while self.parents[variable] != variable {
            variable = self.parents[variable];
        }
        variable
    }

    pub fn class(&self, variable: Variable) -> Class {
        self.classes[self.root(variable)]
    }

    pub fn is_open(&self, variable: Variable) -> bool {
        self.class(variable).types.is_open()
    }

    /// Fails with the message for an expression that must be one of `types`, and cannot.
    pub fn restrict(&mut self, variable: Variable, types: TypeSet) -> Result<(), String> {
        let root = self.root(variable);
        let own = &mut self.classes[root].types;
        match TypeSet(own.0 & types.0) {
            TypeSet::EMPTY => return Err(format!("expected {types}, found {own}")),
            both => *own = both,
        }
        Ok(())
    }

    pub fn make_pointer(&mut self, variable: Variable) -> Result<(), String> {
        let root = self.root(variable);
        self.classes[root].is_pointer = true;
        self.restrict(root, TypeSet::WORDS)
    }

    pub fn unify(&mut self, found: Variable, expected: Variable) -> Result<(), String> {
        let (found, expected) = (self.root(found), self.root(expected));
        self.restrict(found, self.classes[expected].types)?;
        self.classes[found].is_pointer |= self.classes[expected].is_pointer;
        self.parents[expected] = found;
        Ok(())
    }
}

/// What a checked rule asks of its types.
#[derive(Clone, Debug, Default)]
pub(crate) struct Typing {
    pub classes: SmallVec<[Class; MOST_CLASSES]>,
    /// Each conversion, with the classes of its operand and of its result.
    pub conversions: Vec<(Op, Variable, Variable)>,
}

impl Typing {
    /// The first type of each class. It is the only one, for those that `from` does not have.
    pub fn first(&self) -> Assignment {
        let mut types = [Type::I32; MOST_CLASSES];
        for (ty, class) in types.iter_mut().zip(&self.classes) {
            *ty = Type::ALL[class.types.0.trailing_zeros() as usize];
        }
        types
    }

    pub fn allows(&self, types: &Assignment, pointer: Type) -> bool {
        let suits = |(class, &ty): (&Class, &Type)| {
            class.types.contains(ty) && (!class.is_pointer || ty == pointer)
        };
        self.classes.iter().zip(types).all(suits)
            && (self.conversions.iter()).all(|&(op, from, to)| op.converts(types[from], types[to]))
    }

    /// Every assignment that it allows.
    pub fn assignments(&self, pointer: Type) -> Vec<Assignment> {
        let mut all = vec![self.first()];
        for (index, class) in self.classes.iter().enumerate() {
            let choices = |mut types: Assignment| {
                class.types.iter().map(move |ty| {
                    types[index] = ty;
                    types
                })
            };
            all = all.into_iter().flat_map(choices).collect();
        }
        all.retain(|types| self.allows(types, pointer));
        all
    }
}
