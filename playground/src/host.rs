//! The calls between the module and its worker.
//!
//! Bytes go out as an address and a size. For bytes that come in, the worker first tells their
//! size, and copies them when `take` says where to.
#![allow(unsafe_code)]

use std::path::Path;
use std::time::Duration;

use callpipe_core::host::Host;
use callpipe_core::register;
use callpipe_machine::Interrupts;

#[link(wasm_import_module = "host")]
unsafe extern "C" {
    safe fn milliseconds() -> f64;
    fn random(start: *mut u8, size: usize);
    fn take(start: *mut u8);
    /// The file's size, or -1.
    fn find_file(name: *const u8, name_size: usize) -> isize;
    fn write_file(name: *const u8, name_size: usize, start: *const u8, size: usize);
    /// How many bytes it has given, or -1 if the run is to end here for want of them.
    fn read_input(start: *mut u8, size: usize) -> isize;
    fn write_output(descriptor: u8, start: *const u8, size: usize);
    fn reply(start: *const u8, size: usize);
}

unsafe extern "C" {
    /// The linker's function that runs each `register!`.
    fn __wasm_call_ctors();
}

/// # Safety
/// `size` must be what the worker has last told.
unsafe fn receive(size: usize) -> Vec<u8> {
    let mut bytes = vec![0; size];
    // SAFETY: the worker writes that many bytes.
    unsafe { take(bytes.as_mut_ptr()) };
    bytes
}

fn read_file(path: &Path) -> Option<Vec<u8>> {
    let name = path.as_os_str().as_encoded_bytes();
    // SAFETY: the worker only reads the name, and tells the size of what it has found.
    unsafe {
        Some(receive(
            find_file(name.as_ptr(), name.len()).try_into().ok()?,
        ))
    }
}

fn store_file(path: &Path, bytes: &[u8]) {
    let name = path.as_os_str().as_encoded_bytes();
    // SAFETY: the worker only reads the two slices.
    unsafe { write_file(name.as_ptr(), name.len(), bytes.as_ptr(), bytes.len()) }
}

fn fill_random(buffer: &mut [u8]) {
    // SAFETY: the worker writes only within the slice.
    unsafe { random(buffer.as_mut_ptr(), buffer.len()) }
}

fn read(buffer: &mut [u8]) -> usize {
    // SAFETY: the worker writes only within the slice.
    let count = unsafe { read_input(buffer.as_mut_ptr(), buffer.len()) };
    count.try_into().unwrap_or_else(|_| {
        Interrupts::kill();
        0
    })
}

fn write(descriptor: u8, bytes: &[u8]) {
    // SAFETY: the worker only reads the slice.
    unsafe { write_output(descriptor, bytes.as_ptr(), bytes.len()) }
}

fn answer(value: serde_json::Value) {
    let text = value.to_string();
    // SAFETY: the worker only reads the slice.
    unsafe { reply(text.as_ptr(), text.len()) }
}

register!(Host {
    now: || Duration::from_secs_f64(milliseconds() / 1e3),
    random: fill_random,
    read_file,
    write_file: store_file,
    read_input: read,
    write_output: write,
});

/// Must be called once, before anything else.
#[unsafe(no_mangle)]
unsafe extern "C" fn start() {
    // SAFETY: nothing has run yet.
    unsafe { __wasm_call_ctors() };
    std::panic::set_hook(Box::new(|panic| {
        answer(serde_json::json!({ "failure": format!("callpipe has a fault: it {panic}") }));
    }));
}

/// Answers the request, of `size` bytes of JSON, that the worker has ready.
#[unsafe(no_mangle)]
unsafe extern "C" fn serve(size: usize) {
    // SAFETY: the worker has just told the size.
    let request = unsafe { receive(size) };
    answer(match serde_json::from_slice(&request) {
        Ok(request) => crate::request::serve(&request),
        Err(why) => serde_json::json!({ "failure": format!("the request is wrong: {why}") }),
    });
}
