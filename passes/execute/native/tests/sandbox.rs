//! A program that gcc has built, against files, processes and listeners that each test sets up.
#![cfg(all(target_arch = "x86_64", target_os = "linux"))]

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use callpipe_core::testing::peer;
use callpipe_core::{Context, Guest, Session, Target};
use callpipe_guest::Outcome;
use callpipe_link::Executable;
use callpipe_native::{NativeOptions, execute};
use tempfile::TempDir;

/// `probe.c` as a static program without unwinding tables of its own, and as a dynamic one.
fn probes() -> Option<&'static [Vec<u8>; 2]> {
    static BUILT: OnceLock<Option<[Vec<u8>; 2]>> = OnceLock::new();
    let build = |gcc: PathBuf| {
        let folder = tempfile::tempdir().unwrap();
        let output = folder.path().join("probe");
        [
            ["-static", "-fno-asynchronous-unwind-tables"],
            ["-pie", "-g"],
        ]
        .map(|flags| {
            let mut command = Command::new(&gcc);
            command
                .args(flags)
                .args(["-O1", "-w", "tests/probe.c", "-o"]);
            let built = command.arg(&output).output().unwrap();
            assert!(built.status.success(), "{built:?}");
            fs::read(&output).unwrap()
        })
    };
    BUILT.get_or_init(|| peer("gcc").map(build)).as_ref()
}

/// A folder to run in, with another beside it that holds the file `secret`.
struct Setting {
    root: TempDir,
    program: Executable,
    guest: Guest,
    options: NativeOptions,
}

impl Setting {
    /// One for each form of the probe.
    fn each() -> impl Iterator<Item = Setting> {
        probes().into_iter().flatten().map(|bytes| {
            let root = tempfile::tempdir().unwrap();
            for folder in ["work", "other"] {
                fs::create_dir(root.path().join(folder)).unwrap();
            }
            fs::write(root.path().join("other/secret"), "secret").unwrap();
            Setting {
                program: Executable::foreign("probe", bytes.clone()),
                guest: Guest {
                    working_directory: Some(root.path().join("work")),
                    input: Some(b"typed\n".into()),
                    capture_output: true,
                    ..Guest::default()
                },
                options: NativeOptions::default(),
                root,
            }
        })
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    fn run(&self, arguments: &[&str]) -> Outcome {
        let target = Target::custom("x86_64", "x86", 64, "x86-64", "sysv");
        let mut session = Session::new(Default::default(), target);
        session.guest = Guest {
            arguments: arguments.iter().map(Into::into).collect(),
            ..self.guest.clone()
        };
        execute(&self.program, &self.options, &Context::new(&session)).unwrap()
    }

    fn output(&self, arguments: &[&str]) -> String {
        let outcome = self.run(arguments);
        assert_eq!(outcome.problem, None);
        String::from_utf8(outcome.output).unwrap()
    }

    /// The calls on the file at `path` that succeed.
    fn allowed(&self, path: impl AsRef<Path>) -> String {
        let output = self.output(&["file", path.as_ref().to_str().unwrap()]);
        Vec::from_iter(output.lines().filter_map(|line| line.strip_suffix(" ok"))).join(" ")
    }

    /// What would show any change to the secret.
    fn stamp(&self) -> [i64; 4] {
        let data = fs::metadata(self.path("other/secret")).unwrap();
        [
            data.size() as i64,
            data.mode().into(),
            data.ctime(),
            data.ctime_nsec(),
        ]
    }
}

#[test]
fn everyday_calls_work_with_a_private_tmp() {
    for mut setting in Setting::each() {
        setting.guest.environment = vec!["ONLY=this".into()];
        assert_eq!(
            setting.output(&["everyday"]),
            "kept\nrename ok\nmkdir ok\nchdir ok\n/tmp/inner\n4 names\nunlinkat ok\n\
             absolute link EPERM\ntyped\nnull ok\nONLY=this\n"
        );
        let outcome = setting.run(&["signals"]);
        assert_eq!(outcome.output, b"caught 10\ncaught 14\n");
        assert_eq!((outcome.exit_code, outcome.instructions), (7, None));
    }
}

#[test]
fn a_file_that_is_not_granted_does_not_exist() {
    for mut setting in Setting::each() {
        let (secret, before) = (setting.path("other/secret"), setting.stamp());
        symlink(&secret, setting.path("work/absolute")).unwrap();
        symlink("../other", setting.path("work/relative")).unwrap();
        for sysroot in [None, Some("/".into())] {
            setting.guest.sysroot = sysroot;
            for path in [
                &secret,
                Path::new("../other/secret"),
                Path::new("relative/secret"),
            ] {
                assert_eq!(setting.allowed(path), "");
            }
            assert_eq!(
                setting.allowed(format!("/proc/self/root{}", secret.display())),
                ""
            );
        }
        // These two concern the link itself.
        assert_eq!(setting.allowed("absolute"), "link unlink");
        assert_eq!(setting.stamp(), before);
    }
}

#[test]
fn a_granted_file_can_be_changed_but_not_made_privileged() {
    for mut setting in Setting::each() {
        setting.guest.directories = vec![setting.path("other")];
        assert_eq!(
            setting.allowed("../other/secret"),
            "stat read fchmod futimens write empty truncate chmod utime link unlink"
        );
        let data = fs::metadata(setting.path("work/linked")).unwrap();
        assert_eq!(
            (data.mode() & 0o7777, data.mtime(), data.size()),
            (0o755, 1, 1)
        );
    }
}

#[test]
fn a_sysroot_is_read_only() {
    for mut setting in Setting::each().take(1) {
        setting.guest.sysroot = Some(setting.path("other"));
        let before = setting.stamp();
        assert_eq!(setting.allowed("/secret"), "stat read");
        assert_eq!(setting.stamp(), before);
    }
}

#[test]
fn nothing_else_of_the_host_is_in_reach() {
    for setting in Setting::each() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        // Unlike Rust's own descriptors, this one would be inherited.
        let _open = rustix::io::dup(&listener).unwrap();
        let mut bystander = Command::new("sleep").arg("60").spawn().unwrap();
        let numbers = [bystander.id(), listener.local_addr().unwrap().port().into()];
        let [process, port] = numbers.map(|number| number.to_string());
        let output = setting.output(&["reach", &process, &port]);
        let is_alive = bystander.try_wait().unwrap().is_none();
        bystander.kill().and(bystander.wait()).unwrap();
        assert!(is_alive && listener.accept().is_err());
        assert!(
            !output.contains(" ok") && output.ends_with("\n0 inherited\n"),
            "{output}"
        );
        assert_eq!(setting.run(&["i386"]).exit_code / 128, 1);
    }
}

#[test]
fn a_fault_is_named_with_its_callers() {
    for setting in Setting::each() {
        for (what, status, words, callers) in [
            (
                "null",
                139,
                "through a null pointer",
                &["measure", "main"][..],
            ),
            ("constant", 139, "which is not writable", &["main"]),
            (
                "recurse",
                139,
                "stack overflow",
                &["recurse", "recurse", "main"],
            ),
            ("divide", 136, "division by zero", &["main"]),
            ("abort", 134, "SIGABRT", &["abort", "main"]),
        ] {
            let outcome = setting.run(&[what]);
            assert_eq!(outcome.exit_code, status);
            assert!(
                outcome.problem.as_ref().unwrap().contains(words),
                "{outcome:?}"
            );
            let frames = outcome.backtrace.iter();
            let names = Vec::from_iter(frames.map(|it| it.function.as_deref().unwrap_or("")));
            assert!(
                names.windows(callers.len()).any(|run| run == callers),
                "{what}: {names:?}"
            );
        }
        assert_eq!(fs::read_dir(setting.path("work")).unwrap().count(), 0);
    }
}

#[test]
fn limits_stop_the_program() {
    for mut setting in Setting::each() {
        assert_eq!(setting.output(&["allocate", "5000000000"]), "none\n");
        setting.options.max_memory = Some(50_000_000);
        assert_eq!(setting.output(&["allocate", "1000000"]), "got\n");
        let outcome = setting.run(&["allocate", "100000000"]);
        assert!(outcome.exit_code == 124 && outcome.problem.unwrap().contains("max-memory"));
        setting.options.max_seconds = Some(0.1);
        for what in ["spin", "wait"] {
            let outcome = setting.run(&[what]);
            assert!(outcome.exit_code == 124 && outcome.problem.unwrap().contains("max-seconds"));
        }
    }
}

#[test]
fn a_repeatable_run_repeats() {
    for mut setting in Setting::each() {
        setting.guest.repeatable = true;
        let first = setting.output(&["world"]);
        assert!(first.starts_with("1735690600 1000 "), "{first}");
        assert_eq!(setting.output(&["world"]), first);
        assert_eq!(setting.run(&["abort"]).exit_code, 134);
    }
}
