//! The files of algebraic rules. Each has all the rules of some operations, so that a run reads only
//! the files that its program needs.

use callpipe_core::register;
use callpipe_ir::Op::{self, *};
use callpipe_rules::{PassRules, RuleFile};

macro_rules! files {
    ($($file:ident $name:literal for $operations:pat,)*) => {
        $(static $file: RuleFile =
            RuleFile::new(concat!("<fold>/", $name), include_str!(concat!("rules/", $name)));)*

        register!(PassRules { pass: "fold", files: &[$(&$file),*] });

        /// The file whose rules start with `op`.
        pub fn file_for(op: Op) -> Option<&'static RuleFile> {
            match op {
                $($operations => Some(&$file),)*
                _ => None,
            }
        }
    };
}

files! {
    SUMS "sums.toml" for Add | Sub | PtrAdd,
    PRODUCTS "products.toml" for Mul | SDiv | UDiv | SRem | URem,
    BITWISE "bitwise.toml" for And | Or | Xor,
    SHIFTS "shifts.toml" for Shl | LShr | AShr,
    EQUALITY "equality.toml" for Eq | Ne,
    ORDER "order.toml" for SLt | SLe | SGt | SGe | ULt | ULe | UGt | UGe,
    CONVERSIONS "conversions.toml" for SExt | ZExt | Trunc | SExt8 | SExt16 | ByteSwap,
    FLOATS "floats.toml" for FAdd | FSub | FMul | FDiv | FNeg | FAbs | FConvert | SToF | UToF | FToS | Bitcast
        | FEq | FNe | FLt | FLe | FGt | FGe,
    SELECTS "selects.toml" for Select,
}

#[cfg(test)]
mod tests {
    use callpipe_core::Sources;

    use super::*;

    #[test]
    fn each_rule_is_in_the_file_that_is_asked_and_passes_the_boundary_values() {
        let sources = Sources::default();
        let mut seen: Vec<&RuleFile> = Vec::new();
        for file in Op::ALL.iter().filter_map(|&op| file_for(op)) {
            let is_this = |other: &RuleFile| std::ptr::eq(other, file);
            if seen.iter().any(|other| is_this(other)) {
                continue;
            }
            seen.push(file);
            for rule in file.set().rules() {
                let mut operations = rule.operations();
                assert!(
                    operations.all(|op| file_for(op).is_some_and(is_this)),
                    "{}",
                    rule.label()
                );
            }
            for rule in file.read(&sources).unwrap() {
                if let Some(refutation) = rule.refute().err().and_then(|it| it.into_diagnostic()) {
                    panic!("{}", refutation.render(&sources, false));
                }
            }
        }
    }
}
