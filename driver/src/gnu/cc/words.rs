//! Reads the options of `cc`, one at a time.

use std::path::Path;

use callpipe_core::{Error, FileFormat, Result, Sources};

use crate::gnu::arguments::{Arguments, is_among, is_option, unsupported};
use crate::gnu::assembler::take_assembler_option;
use crate::gnu::extensions::x86_extensions;
use crate::gnu::file::File;
use crate::{Flag, Profiling, Role};

use super::{CcOptions, Goal, assume_no_library};

/// These ask for what happens anyway.
const ALWAYS_SO: &str =
    "-pipe -shared-libgcc -fplt -fsigned-bitfields -fno-short-enums -fno-delete-null-pointer-checks
    -fno-stack-clash-protection -fcf-protection=none
    -fsigned-zeros -ftrapping-math -fstrict-flex-arrays=0 -fexcess-precision=* -fno-ident -fprofile-correction -fprofile-update=single";
/// So do these, but each on only one kind of processor.
pub(super) const SO_ON_RISCV: &str =
    "-mlittle-endian -mno-save-restore -misa-spec=* -mexplicit-relocs -mno-explicit-relocs";
pub(super) const SO_ON_X86: &str = "-mcmodel=small -mmmx -msse -msse2
    -mfpmath=sse -mvzeroupper -mno-avx5* -mno-avxvnni -mno-sse4a -mno-fma4 -mfxsr -mpreferred-stack-boundary=4";
/// These are obeyed, and only RISC-V has them.
pub(super) const FOR_RISCV: &str =
    "-mcmodel=medlow -mcmodel=medany -msmall-data-limit=* -mstrict-align -mno-strict-align";
/// These permit or tune an optimisation or a message, which no correct program can tell.
const ADVICE: &str = "-fno-trapping-math -ffinite-math-only
    -flto-* -fuse-linker-plugin -ffat-lto-objects -fno-fat-lto-objects -funroll-* -fno-unroll-*
    -finline-* -falign-* -ftree-* -fno-tree-* -fmerge-* -fno-gcse -fno-crossjumping -fno-strength-reduce
    -fpeel-loops -fno-peel-loops -funswitch-loops -fno-unswitch-loops -fvect-cost-model=* -fipa-* -fno-ipa-*
    -freorder-blocks* -fno-reorder-blocks* -fno-guess-branch-probability -fschedule-insns* -fno-schedule-insns*
    -frename-registers -fweb -ftracer -fprefetch-loop-arrays -fno-partial-inlining -fno-signed-zeros
    --param=max-* --param=inline-* --param=large-* -mprefer-vector-width=* -mbranch-cost=*
    -fno-plt -ftls-model=* -mtune=* -pedantic -fdiagnostics-* -fno-diagnostics-* -fmessage-length=* -fmax-errors=*";
/// These have the names of such options, but ask for a result that some tool would wait for.
const NOT_ADVICE: &str =
    "-fdiagnostics-format=json* -fdiagnostics-format=sarif* -fdiagnostics-generate-patch
    -fdiagnostics-parseable-fixits -ftree-parallelize-loops=*";
/// A program does the same without these, so they get a warning instead of an error.
const UNHEEDED: &str = "-pedantic-errors -fverbose-asm";
/// The `-f` options whose meaning depends on others, and so is settled after the last.
const SETTLED_LAST: &str = "associative-math fast-math math-errno unsafe-math-optimizations
    tree-vectorize tree-loop-vectorize tree-slp-vectorize
    builtin freestanding hosted inline jump-tables optimize-sibling-calls strict-aliasing
    exceptions tree-loop-distribute-patterns unwind-tables asynchronous-unwind-tables";
/// These are passed on to the linker as they are.
const FOR_LINKER: &str = "-shared -pie -no-pie -s -r";
const CPP_ENDINGS: &str = "cc cp cxx cpp CPP c++ C ii hh hpp hxx";

impl CcOptions {
    pub(super) fn take_all(&mut self, mut arguments: Arguments, sources: &Sources) -> Result<()> {
        while let Some(word) = arguments.next() {
            if !is_option(&word) {
                self.flush_linker_words(sources)?;
                self.add_file(&word)?;
            } else if !(self.take_switch(&word)
                || self.take_for_other_tool(&word, &mut arguments, sources)?)
            {
                self.take(&word, &mut arguments)?;
            }
        }
        Ok(())
    }

    /// Takes `word` if it is an option without a value.
    fn take_switch(&mut self, word: &str) -> bool {
        let recipe = &mut self.recipe;
        let is_on = !word.starts_with("-fno-");
        match word {
            "-E" => self.goal = Goal::Preprocessed,
            "-fsyntax-only" => self.goal = self.goal.min(Goal::Checked),
            "-S" => self.goal = self.goal.min(Goal::Assembly),
            "-c" => self.goal = self.goal.min(Goal::Object),
            "-P" => self.omits_line_markers = true,
            "-save-temps" | "--save-temps" | "-save-temps=obj" => self.saves_temps = true,
            "--version" | "--help" | "-dumpversion" | "-dumpmachine" => {
                self.question = Some(word.into())
            }
            "-O0" | "-O" | "-O1" | "-Og" | "-O2" | "-O3" | "-O4" | "-Ofast" | "-Os" | "-Oz" => {
                self.is_lightly_optimised = is_among(word, "-O -O1 -Og");
                self.is_ofast = word == "-Ofast";
                recipe.pipeline = match word {
                    "-O0" => "fast",
                    "-Og" => "debug",
                    "-Os" | "-Oz" => "small",
                    "-O3" | "-O4" | "-Ofast" => "peak",
                    _ => "full",
                };
            }
            _ if is_among(word, "-flto -flto=* -fno-lto") => {
                recipe.embeds_ir = is_on;
                recipe.set(Role::Linker, "lto", is_on)
            }
            "--allow-commands" => recipe.allows_commands = true,
            "-ansi" => self.choose_standard("c89"),
            "-w" => recipe.warnings.are_hidden = true,
            "-fpermissive" => recipe.warnings.allow_old_c = true,
            "-fsigned-char" | "-fno-signed-char" | "-funsigned-char" | "-fno-unsigned-char" => {
                recipe.set(
                    Role::Preprocessor,
                    "signed-char",
                    is_on != word.contains("unsigned"),
                )
            }
            "-fcommon" | "-fno-common" => recipe.set(Role::Checker, "common", is_on),
            "-frounding-math" | "-fno-rounding-math" => {
                recipe.set(Role::Checker, "rounding-math", is_on)
            }
            "-fwrapv" | "-fno-wrapv" => recipe.set(Role::Lowering, "wrapv", is_on),
            "-fstrict-overflow" | "-fno-strict-overflow" => {
                recipe.set(Role::Lowering, "wrapv", !is_on)
            }
            "-ffp-contract=on" | "-ffp-contract=fast" => self.contracts = Some(true),
            "-ffp-contract=off" => self.contracts = Some(false),
            "-ffunction-sections" | "-fno-function-sections" => {
                recipe.set(Role::CodeGenerator, "function-sections", is_on)
            }
            "-fdata-sections" | "-fno-data-sections" => {
                recipe.set(Role::CodeGenerator, "data-sections", is_on)
            }
            _ if let Some(name) = word.strip_prefix(if is_on { "-f" } else { "-fno-" })
                && is_among(name, SETTLED_LAST) =>
            {
                self.features.push((name.into(), is_on))
            }
            _ if let Some(value) = word.strip_prefix("-falign-functions=") => {
                // What follows a colon only says when gcc may save the padding.
                let Ok(bytes) = value.split(':').next().unwrap_or(value).parse::<u16>() else {
                    return false;
                };
                recipe.set(Role::CodeGenerator, "function-align", bytes)
            }
            _ if is_among(word, FOR_RISCV) => {
                match word
                    .strip_prefix("-msmall-data-limit=")
                    .map(str::parse::<u64>)
                {
                    Some(Ok(bytes)) => recipe.set(Role::CodeGenerator, "small-data", bytes),
                    Some(Err(_)) => return false,
                    None if word.ends_with("strict-align") => {
                        self.is_strictly_aligned = word == "-mstrict-align"
                    }
                    None => self.is_medany = word == "-mcmodel=medany",
                }
                self.particular.push(word.into())
            }
            "-mred-zone" | "-mno-red-zone" => {
                recipe.set(Role::Pass("frame"), "no-red-zone", word == "-mno-red-zone")
            }
            "-fomit-frame-pointer" | "-fno-omit-frame-pointer" => {
                recipe.add_pass("frame-pointer", !is_on)
            }
            "-fno-stack-protector"
            | "-fstack-protector"
            | "-fstack-protector-strong"
            | "-fstack-protector-all" => {
                recipe.add_pass("stack-protector", is_on);
                recipe.set(Role::Pass("stack-protector"), "all", word.ends_with("-all"));
                self.protector_macro = match word.rsplit('-').next() {
                    _ if !is_on => None,
                    Some("all") => Some("__SSP_ALL__=2"),
                    Some("strong") => Some("__SSP_STRONG__=3"),
                    _ => Some("__SSP__"),
                };
            }
            _ if let Some(extensions) = x86_extensions(word) => {
                recipe.extensions += &extensions;
                self.particular.push(word.into())
            }
            _ if is_among(word, SO_ON_RISCV) || is_among(word, SO_ON_X86) => {
                self.particular.push(word.into())
            }
            // The C library has the functions of threads.
            "-pthread" => self.set_macro(Flag::Define, "_REENTRANT".into()),
            "-fpic" | "-fPIC" | "-fpie" | "-fPIE" => self.position_option = Some(word.into()),
            "-fno-pic" | "-fno-PIC" | "-fno-pie" | "-fno-PIE" => self.position_option = None,
            "-fsemantic-interposition" | "-fno-semantic-interposition" => {
                recipe.set(Role::Lowering, "interposition", is_on)
            }
            "-static" => self.link.is_static = true,
            "-static-libgcc" => self.link.has_static_libgcc = true,
            "-rdynamic" => recipe.set(Role::Linker, "export-dynamic", true),
            "-dM" => recipe.set(Role::Preprocessor, "list-macros", true),
            _ if is_among(word, FOR_LINKER) => self.linker_words.push(word.into()),
            _ if word.starts_with("-print-") || word.starts_with("--print-") => {
                self.question = Some(word.replacen("--", "-", 1))
            }
            "-nostdinc" => self.has_standard_headers = false,
            "-nostartfiles" => self.link.has_start_files = false,
            "-nodefaultlibs" => self.link.has_default_libraries = false,
            "-nostdlib" => {
                (self.link.has_start_files, self.link.has_default_libraries) = (false, false)
            }
            "-g0" => recipe.has_debug_information = false,
            _ if is_among(word, "-g -g1 -g2 -g3 -ggdb* -gdwarf -gdwarf-5") => {
                recipe.has_debug_information = true
            }
            "-gdwarf-2" | "-gdwarf-3" | "-gdwarf-4" => {
                recipe.has_debug_information = true;
                let notice = format!("`{word}` is taken as `-g`: callpipe writes only DWARF 5");
                recipe.warnings.notices.push(notice)
            }
            _ if let Some(name) = word.strip_prefix("-fno-builtin-") => {
                assume_no_library(recipe, name)
            }
            _ if is_among(word, NOT_ADVICE) => return false,
            _ if is_among(word, UNHEEDED) => recipe
                .warnings
                .notices
                .push(format!("`{word}` has no effect")),
            _ => return is_among(word, ALWAYS_SO) || is_among(word, ADVICE),
        }
        true
    }

    /// Takes `word` if it is meant for the preprocessor, the assembler or the linker.
    fn take_for_other_tool(
        &mut self,
        word: &str,
        rest: &mut Arguments,
        sources: &Sources,
    ) -> Result<bool> {
        let split = |list: &str| list.split(',').map(String::from).collect::<Vec<_>>();
        match word {
            _ if let Some(list) = word.strip_prefix("-Wl,") => {
                self.linker_words.extend(split(list))
            }
            _ if let Some(value) = rest.value(word, "-Xlinker=")? => self.linker_words.push(value),
            "-undef" => return Err(unsupported(word)),
            _ if let Some(option) = word.get(..2).filter(|it| is_among(it, "-l -L -u -z"))
                && let Some(value) = rest.value(word, option)? =>
            {
                self.linker_words.extend([option.into(), value])
            }
            _ if let Some(symbol) = rest.value(word, "-e=")? => {
                self.linker_words.extend(["-e".into(), symbol])
            }
            _ if is_among(word, "-T -Ttext -Tdata -Tbss -soname -rpath")
                && let Some(value) = rest.value(word, word)? =>
            {
                self.linker_words.extend([word.into(), value])
            }
            _ if word.starts_with("-T") => self.linker_words.push(word.into()),
            _ if let Some(list) = word.strip_prefix("-Wa,") => {
                let mut arguments = Arguments::new(&split(list), sources)?;
                while let Some(word) = arguments.next() {
                    take_assembler_option(&word, &mut arguments, &mut self.recipe)?;
                }
            }
            _ if let Some(list) = word.strip_prefix("-Wp,") => {
                let mut words = split(list);
                // The preprocessor's own `-MD` is followed by the file to write.
                if is_among(&words[0], "-MD -MMD") {
                    words.insert(1, "-MF".into());
                }
                self.take_all(Arguments::new(&words, sources)?, sources)?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn take(&mut self, word: &str, rest: &mut Arguments) -> Result<()> {
        match word {
            _ if let Some(folder) = rest.value(word, "-isystem")? => {
                self.recipe
                    .append(Role::Preprocessor, "system-include", folder)
            }
            _ if let Some(folder) = rest.value(word, "-iquote")? => {
                self.recipe
                    .append(Role::Preprocessor, "quote-include", folder)
            }
            _ if let Some(path) = rest.value(word, "-include")? => {
                self.recipe
                    .append(Role::Preprocessor, "force-include", path)
            }
            _ if let Some(folder) = rest.value(word, "-I")? => {
                self.recipe
                    .append(Role::AssemblyParser, "include", folder.as_str());
                self.recipe.add_flag(Flag::Include, &folder)
            }
            _ if let Some(visibility) = word.strip_prefix("-fvisibility=") => self.recipe.set(
                Role::Lowering,
                "visibility",
                visibility.replace("internal", "hidden"),
            ),
            _ if let Some(profiling) = profiling(word) => {
                let earlier = self.recipe.profiling.replace(profiling.clone());
                if earlier.is_some_and(|earlier| earlier.pass() != profiling.pass()) {
                    let message = "`-fprofile-generate` and `-fprofile-use` exclude each other";
                    return Err(Error::new(message));
                }
            }
            _ if let Some(pass) = word.strip_prefix("-fno-")
                && is_among(pass, "profile-generate profile-use") =>
            {
                self.recipe.profiling.take_if(|it| it.pass() == pass);
            }
            _ if is_among(word, "-std=c++* -std=gnu++*") => return Err(not_cpp(word)),
            _ if let Some(name) = word.strip_prefix("-std=") => self.choose_standard(name),
            _ if let Some(name) = word.strip_prefix("-W") => self.recipe.warnings.choose(name),
            _ if let Some(item) = rest.value(word, "-D")? => self.set_macro(Flag::Define, item),
            _ if let Some(item) = rest.value(word, "-U")? => self.set_macro(Flag::Undefine, item),
            _ if let Some(folder) = rest.value(word, "-idirafter")? => {
                self.last_header_folders.push(folder)
            }
            _ if let Some(folder) = rest.value(word, "--sysroot=")? => {
                self.link.sysroot = Some(folder.into())
            }
            _ if let Some(path) = rest.value(word, "--pipeline=")? => {
                self.recipe.own_pipeline = Some(path.into())
            }
            _ if let Some(path) = rest.value(word, "--stats=")? => {
                self.recipe.statistics = Some(path.into())
            }
            _ if let Some(name) = rest.value(word, "-x")? => self.language = language(&name)?,
            _ if self.dependencies.take(word, rest)? || self.recipe.take(word, rest)? => {}
            _ => return Err(unsupported(word)),
        }
        Ok(())
    }

    fn choose_standard(&mut self, name: &str) {
        self.recipe.add_flag(Flag::Standard, name);
        self.is_iso = !name.starts_with("gnu");
    }

    pub(super) fn flush_linker_words(&mut self, sources: &Sources) -> Result<()> {
        let mut arguments = Arguments::new(&std::mem::take(&mut self.linker_words), sources)?;
        while let Some(word) = arguments.next() {
            self.link.take(&word, &mut arguments, &mut self.recipe)?;
        }
        Ok(())
    }

    fn add_file(&mut self, name: &str) -> Result<()> {
        let path = Path::new(name);
        let ending = path.extension().unwrap_or_default().to_string_lossy();
        let format = match self.language {
            None if is_among(&ending, CPP_ENDINGS) => return Err(not_cpp(name)),
            None if ending == "h" || name == "-" => FileFormat::of_kind("c-source"),
            language => language.or_else(|| FileFormat::of_path(path)),
        };
        self.link.add_file(File {
            path: path.into(),
            format,
        });
        Ok(())
    }
}

/// What `word` asks for, if it is `-fprofile-generate` or `-fprofile-use`.
fn profiling(word: &str) -> Option<Profiling> {
    let (option, path) = word.split_once('=').unwrap_or((word, "."));
    match option {
        "-fprofile-generate" => Some(Profiling::Generate(path.into())),
        "-fprofile-use" => Some(Profiling::Use(path.into())),
        _ => None,
    }
}

/// The format that `-x` names.
fn language(name: &str) -> Result<Option<&'static FileFormat>> {
    Ok(FileFormat::of_kind(match name {
        "none" => return Ok(None),
        "c" | "cpp-output" => "c-source",
        "ir" => "llvm-source",
        "assembler" => "asm-source",
        "assembler-with-cpp" => "asm-cpp-source",
        _ if name.contains("c++") => return Err(not_cpp(&format!("-x {name}"))),
        _ => return Err(unsupported(&format!("-x {name}"))),
    }))
}

fn not_cpp(word: &str) -> Error {
    Error::new(format!("`{word}` means C++, and callpipe compiles only C"))
}
