//! What each of GNU as's options means for the pipeline.

use callpipe_core::Result;

use super::arguments::{Arguments, is_among, unsupported};
use super::recipe::Recipe;
use crate::Role;

/// These ask for what happens anyway.
const ALWAYS_SO: &str = "--noexecstack --traditional-format -mlittle-endian -misa-spec=*";

/// The passes that read assembly. The code generator is among them, for `asm` statements.
const ROLES: [Role; 4] = [
    Role::CodeGenerator,
    Role::AssemblyParser,
    Role::Layout,
    Role::Encoder,
];

/// Takes one option of the assembler, whether from its own command line or from `cc -Wa,`.
pub fn take_assembler_option(word: &str, rest: &mut Arguments, recipe: &mut Recipe) -> Result<()> {
    match word {
        "-W" | "--no-warn" => recipe.warnings.hidden_in.extend(ROLES),
        "--fatal-warnings" => recipe.warnings.fatal_in.extend(ROLES),
        "-fpic" | "-fPIC" | "-fno-pic" => recipe.set(Role::Layout, "pic", word != "-fno-pic"),
        _ if is_among(word, "-g --gen-debug --gdwarf* -gdwarf*") => {
            recipe.has_debug_information = true
        }
        _ if is_among(word, ALWAYS_SO) || recipe.take(word, rest)? => {}
        _ => {
            let folder = rest.value(word, "-I")?.ok_or_else(|| unsupported(word))?;
            recipe.append(Role::AssemblyParser, "include", folder);
        }
    }
    Ok(())
}
