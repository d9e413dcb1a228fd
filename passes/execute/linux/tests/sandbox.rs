//! What a guest can and cannot reach, through the system calls alone.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use callpipe_core::Guest;
use callpipe_guest::memory::{Memory, Permissions};
use callpipe_linux::{Heap, Kernel, Reply};
use tempfile::TempDir;

const CURRENT: u64 = -100_i64 as u64;
const BUFFER: u64 = 0x1_0000;
const CREATE: u64 = 0o102;
const ENOENT: i64 = -2;
const ENOSYS: i64 = -38;

/// A guest that starts in `work` and is granted `granted`. Beside those lies `secret`.
struct Fixture {
    root: PathBuf,
    kernel: Kernel,
    memory: Memory,
    next_string: u64,
    _folder: TempDir,
}

impl Fixture {
    fn new(pointer_bits: u32) -> Fixture {
        let folder = TempDir::new().unwrap();
        let root = folder.path().canonicalize().unwrap();
        for name in ["work", "granted", "secret"] {
            fs::create_dir(root.join(name)).unwrap();
            fs::write(root.join(name).join("file"), name).unwrap();
        }
        let guest = Guest {
            working_directory: Some(root.join("work")),
            directories: vec![root.join("granted")],
            capture_output: true,
            ..Guest::default()
        };
        let heap = Heap {
            start: 0x10_0000,
            mappings_top: 0x4000_0000,
            stack_size: 0,
            limit_stops: false,
        };
        let mut memory = Memory::new(pointer_bits).unwrap();
        memory
            .map(BUFFER..BUFFER + 0x1_0000, Permissions::READ_WRITE)
            .unwrap();
        let kernel = Kernel::new(&guest, pointer_bits, heap).unwrap();
        Fixture {
            root,
            kernel,
            memory,
            next_string: BUFFER + 0x1000,
            _folder: folder,
        }
    }

    /// Puts a path in guest memory; `ROOT` stands for the folder that holds the three.
    fn path(&mut self, path: &str) -> u64 {
        let (path, address) = (
            path.replace("ROOT", self.root.to_str().unwrap()),
            self.next_string,
        );
        self.memory.write(address, path.as_bytes()).unwrap();
        self.next_string += path.len() as u64 + 1;
        address
    }

    fn call(&mut self, number: u64, given: &[u64]) -> i64 {
        let mut arguments = [0; 6];
        arguments[..given.len()].copy_from_slice(given);
        match self.kernel.call(&mut self.memory, number, arguments) {
            Reply::Value(value) => value,
            other => panic!("{other:?}"),
        }
    }

    fn open(&mut self, path: &str, flags: u64) -> i64 {
        let path = self.path(path);
        self.call(56, &[CURRENT, path, flags, 0o644])
    }

    fn read(&mut self, path: &str) -> Result<String, i64> {
        let descriptor = self.open(path, 0);
        let size = self.call(
            63,
            &[
                u64::try_from(descriptor).map_err(|_| descriptor)?,
                BUFFER,
                100,
            ],
        );
        Ok(String::from_utf8_lossy(self.memory.bytes(BUFFER, size as u64).unwrap()).into())
    }
}

#[test]
fn granted_folders_are_reached_by_any_route() {
    let mut guest = Fixture::new(64);
    symlink(guest.root.join("granted"), guest.root.join("work/absolute")).unwrap();
    assert_eq!(guest.read("file").as_deref(), Ok("work"));
    for path in [
        "ROOT/granted/file",
        "../granted/file",
        "absolute/file",
        "absolute/../granted/./file",
    ] {
        assert_eq!(guest.read(path).as_deref(), Ok("granted"), "{path}");
    }
}

#[test]
fn other_folders_can_be_neither_read_nor_changed() {
    let mut guest = Fixture::new(64);
    symlink(guest.root.join("secret"), guest.root.join("work/absolute")).unwrap();
    symlink("../secret", guest.root.join("work/relative")).unwrap();
    symlink("../secret/file", guest.root.join("work/last")).unwrap();
    for name in [
        "ROOT/secret/file",
        "../secret/file",
        "absolute/file",
        "relative/file",
        "last",
    ] {
        assert_eq!(guest.read(name), Err(ENOENT), "{name}");
        assert_eq!(guest.open(name, CREATE | 0o1000), ENOENT, "{name}");
        let (path, inside) = (guest.path(name), guest.path("copy"));
        assert_eq!(
            guest.call(291, &[CURRENT, path, 0, 0, BUFFER]),
            ENOENT,
            "statx {name}"
        );
        assert_eq!(guest.call(53, &[CURRENT, path, 0]), ENOENT, "chmod {name}");
        assert_eq!(
            guest.call(37, &[CURRENT, path, CURRENT, inside, 0x400]),
            ENOENT,
            "link {name}"
        );
        if name != "last" {
            assert_eq!(
                guest.call(276, &[CURRENT, path, CURRENT, inside, 0]),
                ENOENT,
                "rename {name}"
            );
            assert_eq!(guest.call(35, &[CURRENT, path, 0]), ENOENT, "unlink {name}");
        }
    }
    guest.open("../new", CREATE);
    assert!(!guest.root.join("new").exists());
    assert_eq!(fs::read(guest.root.join("secret/file")).unwrap(), b"secret");

    let parent = guest.open("..", 0) as u64;
    let size = guest.call(61, &[parent, BUFFER, 1000]) as u64;
    let listing = String::from_utf8_lossy(guest.memory.bytes(BUFFER, size).unwrap());
    assert!(listing.contains("granted") && !listing.contains("secret"));
}

#[test]
fn each_guest_has_its_own_tmp() {
    let (mut first, mut second) = (Fixture::new(64), Fixture::new(64));
    let name = format!("/tmp/own-{}", first.root.file_name().unwrap().display());
    let descriptor = first.open(&name, CREATE) as u64;
    let text = first.path("mine");
    assert_eq!(first.call(64, &[descriptor, text, 4]), 4);
    assert_eq!(first.read(&name).as_deref(), Ok("mine"));
    assert_eq!(second.read(&name), Err(ENOENT));
    assert!(!fs::exists(name).unwrap());
}

#[test]
fn sockets_and_new_name_spaces_are_refused_by_name() {
    let mut guest = Fixture::new(64);
    assert_eq!(guest.call(198, &[2]), ENOSYS);
    assert_eq!(guest.call(220, &[0x1000_0011]), -22);
    let names = [
        "a socket (system call 198)",
        "`clone` with the flags 0x10000011",
    ];
    assert_eq!(guest.kernel.refusals(), names);
}

#[test]
fn a_32_bit_guest_passes_offsets_in_halves() {
    let mut guest = Fixture::new(32);
    let (file, text) = (guest.open("large", CREATE) as u64, guest.path("x"));
    assert_eq!(guest.call(68, &[file, text, 1, 0x2000, 1]), 1);
    assert_eq!(
        guest.call(62, &[file, u32::MAX.into(), -2_i64 as u64, BUFFER, 2]),
        0
    );
    assert_eq!(guest.memory.load(BUFFER, 8), Ok(0x1_0000_1fff));
    let mapped = guest.call(222, &[0, 1, 1, 2, file, 0x10_0002]) as u64;
    assert_eq!(guest.memory.bytes(mapped, 2), Ok(&b"x\0"[..]));
    assert_eq!(guest.call(46, &[file, 7, 0]), 0);
    let empty = guest.path("");
    assert_eq!(guest.call(291, &[file, empty, 0x1000, 0x7ff, BUFFER]), 0);
    assert_eq!(guest.memory.load(BUFFER + 40, 8), Ok(7));
    assert_eq!(
        [403, 113, 80].map(|number| guest.call(number, &[0, BUFFER])),
        [0, ENOSYS, ENOSYS]
    );
}
