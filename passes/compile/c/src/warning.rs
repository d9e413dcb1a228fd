//! The warnings, under gcc's names, and what options and `#pragma GCC diagnostic` make of each.

use std::collections::BTreeMap;

use callpipe_core::{Diagnostic, Origin, Severity};
use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// When a warning is given, if nothing asks for it by name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Habit {
    /// Never.
    Optional,
    /// Always.
    Usual,
    /// It is about what old C allowed. As in gcc 14, that is an error unless `check` is permissive.
    OldC,
}

macro_rules! warnings {
    ($($variant:ident $name:literal $habit:ident [$($group:literal)*] $doc:literal;)*) => {
        /// A kind of warning, named as after gcc's `-W`.
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
        pub enum Warning {
            /// Those that `-Wall` turns on.
            #[serde(rename = "all")]
            All,
            /// Those that `-Wextra` adds.
            #[serde(rename = "extra")]
            Extra,
            $(#[doc = $doc] #[serde(rename = $name)] $variant,)*
        }

        impl Warning {
            /// Every kind of warning, without the groups.
            pub const EACH: &[Warning] = &[$(Self::$variant,)*];

            fn row(self) -> (&'static str, Habit, &'static [&'static str]) {
                match self {
                    Self::All => ("all", Habit::Optional, &[]),
                    Self::Extra => ("extra", Habit::Optional, &[]),
                    $(Self::$variant => ($name, Habit::$habit, &[$($group),*]),)*
                }
            }
        }
    };
}

warnings! {
    Address "address" Optional ["all"] "A pointer is compared with a string literal, where `strcmp` may be meant.";
    EmptyBody "empty-body" Optional ["extra"] "The body of an `if` or `else` is just a `;`.";
    ImplicitFallthrough "implicit-fallthrough" Optional ["extra"] "A `case` runs on into the next, and no comment or attribute says so.";
    MaybeUninitialized "maybe-uninitialized" Optional ["all" "extra" "uninitialized"] "A local variable is read, and one way there gives it no value.";
    MisleadingIndentation "misleading-indentation" Optional ["all"] "A statement is indented as if an `if` or a loop governed it.";
    SignCompare "sign-compare" Optional ["extra"] "A number that may be negative is compared as an unsigned one.";
    TypeLimits "type-limits" Optional ["extra"] "The type of a value decides a comparison, as in `u >= 0`.";
    UnusedFunction "unused-function" Optional ["all" "unused"] "A `static` function is never mentioned.";
    UnusedParameter "unused-parameter" Optional ["extra"] "A parameter is never mentioned.";
    UnusedValue "unused-value" Optional ["all" "unused"] "A statement has no effect.";
    Format "format" Optional ["all"] "The arguments of `printf`, `scanf` or one of their family do not suit its format.";
    FormatSecurity "format-security" Optional [] "Such a function is given only a format, and that is no literal.";
    Parentheses "parentheses" Optional ["all"] "A condition is an assignment, where `==` may be meant.";
    ReturnType "return-type" Optional ["all"] "A function that returns a value can reach its closing brace.";
    UnusedVariable "unused-variable" Optional ["all" "unused"] "A local variable is never mentioned after its declaration.";
    Uninitialized "uninitialized" Optional ["all" "extra"] "A local variable is read before anything gives it a value.";
    Vla "vla" Optional [] "The length of an array is not a constant.";

    Attributes "attributes" Usual [] "An attribute is unknown.";
    AttributeWarning "attribute-warning" Usual [] "A function with the attribute `warning` is called.";
    CompareDistinctPointerTypes "compare-distinct-pointer-types" Usual [] "Pointers to different types are compared.";
    Cpp "cpp" Usual [] "A `#warning` is reached.";
    DiscardedQualifiers "discarded-qualifiers" Usual [] "Converting a pointer loses a qualifier such as `const`.";
    DivByZero "div-by-zero" Usual [] "An integer is divided by the constant 0.";
    Multichar "multichar" Usual [] "A character constant holds more than one byte.";
    Overflow "overflow" Usual [] "A constant does not fit its type, or the one that it is converted to.";
    ReturnLocalAddr "return-local-addr" Usual [] "A function returns the address of a local variable.";
    ShiftCountNegative "shift-count-negative" Usual [] "A shift has a negative count.";
    ShiftCountOverflow "shift-count-overflow" Usual [] "A shift's count is not less than the width.";
    SizeofArrayArgument "sizeof-array-argument" Usual [] "`sizeof` is applied to a parameter that looks like an array, and is a pointer.";

    DeclarationMissingParameterType "declaration-missing-parameter-type" OldC [] "A declaration lists parameters without types.";
    ImplicitFunctionDeclaration "implicit-function-declaration" OldC ["implicit"] "A function is called before it is declared.";
    ImplicitInt "implicit-int" OldC ["implicit"] "A declaration has no type.";
    IncompatiblePointerTypes "incompatible-pointer-types" OldC [] "A pointer becomes one to another type without a cast.";
    IntConversion "int-conversion" OldC [] "A pointer becomes an integer, or the reverse, without a cast.";
    ReturnMismatch "return-mismatch" OldC ["return-type"] "A `return` has a value where it must not, or lacks one.";
}

impl Warning {
    /// What follows `-W`.
    pub fn name(self) -> &'static str {
        self.row().0
    }

    /// When it is given, if nothing asks for it by name.
    pub fn habit(self) -> Habit {
        self.row().1
    }

    /// Whether `-W` with the name `group` covers it among others.
    pub fn is_in(self, group: &str) -> bool {
        self.row().2.contains(&group)
    }

    /// Whether asking for it, which may be a group, asks for `other`.
    pub(crate) fn covers(self, other: Warning) -> bool {
        self == other || matches!(self, Self::All | Self::Extra) && other.is_in(self.name())
    }

    /// The warnings that `-W` with this name covers.
    pub fn covered_by(name: &str) -> impl Iterator<Item = Warning> {
        (Self::EACH.iter().copied()).filter(move |it| it.name() == name || it.is_in(name))
    }
}

/// What becomes of a kind of warning, in the words of `#pragma GCC diagnostic`.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Treatment {
    /// It is not given.
    Ignored,
    /// It is given, and `-Werror` spares it.
    Warning,
    /// It is an error.
    Error,
}

impl Treatment {
    /// What is to be reported in the place of `diagnostic`, if anything.
    pub(crate) fn apply(self, warning: Warning, mut diagnostic: Diagnostic) -> Option<Diagnostic> {
        match self {
            Self::Ignored => return None,
            Self::Warning => {
                diagnostic.severity = Severity::Warning;
                diagnostic.stays_warning = true;
            }
            Self::Error => {
                diagnostic.severity = Severity::Error;
                let note = format!("`-W{}` is being treated as an error", warning.name());
                diagnostic = diagnostic.note(Origin::NONE, note);
            }
        }
        Some(diagnostic)
    }
}

/// The treatment that has been chosen for each kind of warning, if any has.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Choices([Option<Treatment>; Warning::EACH.len() + 2]);

impl Default for Choices {
    fn default() -> Self {
        Self([None; _])
    }
}

/// Follows the pragmas of a unit from its start, to tell what is in force at each token.
#[derive(Clone)]
pub(crate) struct WarningControl {
    /// What the options say, and then what each pragma has made of that.
    states: Vec<Choices>,
    /// Indices of `states`.
    current: usize,
    pushed: Vec<usize>,
    /// The state at each token where a pragma is in force.
    by_token: FxHashMap<Origin, usize>,
}

impl WarningControl {
    pub fn new(options: &BTreeMap<Warning, Treatment>) -> Self {
        let mut choices = Choices::default();
        for (&named, &treatment) in options {
            for &warning in Warning::EACH {
                if named.covers(warning) {
                    choices.0[warning as usize] = Some(treatment);
                }
            }
        }
        Self {
            states: vec![choices],
            current: 0,
            pushed: Vec::new(),
            by_token: FxHashMap::default(),
        }
    }

    /// Carries out `#pragma GCC diagnostic action "option"`. A warning that is never given needs
    /// no treatment.
    pub fn obey(&mut self, action: &str, option: &str) {
        let treatment = match action {
            "push" => return self.pushed.push(self.current),
            // As in gcc, one `pop` too many goes back to the options.
            "pop" => return self.current = self.pushed.pop().unwrap_or(0),
            "ignored" => Treatment::Ignored,
            "warning" => Treatment::Warning,
            "error" => Treatment::Error,
            _ => return,
        };
        let mut choices = self.states[self.current];
        let name = option.strip_prefix("-W").unwrap_or_default();
        for warning in Warning::covered_by(name.split('=').next().unwrap_or_default()) {
            choices.0[warning as usize] = Some(treatment);
        }
        if choices != self.states[self.current] {
            self.current = self.states.len();
            self.states.push(choices);
        }
    }

    /// Records that the pragmas so far govern the tokens with these origins.
    pub fn cover(&mut self, tokens: impl Iterator<Item = Origin>) {
        if self.current != 0 {
            self.by_token
                .extend(tokens.map(|origin| (origin, self.current)));
        }
    }

    /// The treatment after the last pragma that has been obeyed.
    pub fn now(&self, warning: Warning) -> Option<Treatment> {
        self.states[self.current].0[warning as usize]
    }

    /// The treatment at a token that has been covered.
    pub fn at(&self, warning: Warning, token: Origin) -> Option<Treatment> {
        let state = self.by_token.get(&token).copied().unwrap_or(0);
        self.states[state].0[warning as usize]
    }

    /// The warnings that are asked for anywhere, and so are worth looking for.
    pub fn asked_for(&self) -> impl Iterator<Item = Warning> {
        Warning::EACH.iter().copied().filter(|&warning| {
            let mut treatments = self.states.iter().filter_map(|it| it.0[warning as usize]);
            treatments.any(|treatment| treatment != Treatment::Ignored)
        })
    }
}
