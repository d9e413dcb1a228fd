//! The sandbox's files as Landlock rules, which the kernel itself enforces.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use callpipe_linux::Reach;
use landlock::{
    ABI, Access, AccessFs, AccessNet, PathBeneath, PathFd, Ruleset, RulesetAttr,
    RulesetCreatedAttr, RulesetError, Scope, make_bitflags,
};

/// The rights of this version are denied wherever the kernel knows them. Those that came after the
/// first (truncating, `ioctl`, sockets, signals) are also guarded by the filter, so any will do.
const NEWEST: ABI = ABI::V6;

/// A rule set that allows just `roots`, and running `interpreter`; `None` without Landlock.
pub fn rule_set(
    roots: &[(PathBuf, Reach)],
    interpreter: Option<&Path>,
) -> Result<Option<OwnedFd>, RulesetError> {
    let mut rules = Ruleset::default()
        .handle_access(AccessFs::from_all(NEWEST))?
        .handle_access(AccessNet::from_all(NEWEST))?
        .scope(Scope::from_all(NEWEST))?
        .create()?;
    let rights = |reach| match reach {
        Reach::Writable => make_bitflags!(AccessFs::{
            ReadFile | ReadDir | WriteFile | Truncate | MakeReg | MakeDir | MakeSym | RemoveFile
                | RemoveDir | Refer | Execute
        }),
        Reach::Device => make_bitflags!(AccessFs::{ReadFile | WriteFile | Truncate}),
        _ => make_bitflags!(AccessFs::{ReadFile | ReadDir | Execute}),
    };
    let granted = roots.iter().map(|(path, reach)| (&**path, rights(*reach)));
    let loader = interpreter.map(|path| (path, make_bitflags!(AccessFs::{ReadFile | Execute})));
    for (path, rights) in granted.chain(loader) {
        // What cannot be opened gets no rule, and so stays out of reach.
        if let Ok(opened) = PathFd::new(path) {
            rules = rules.add_rule(PathBeneath::new(opened, rights))?;
        }
    }
    Ok(rules.into())
}
