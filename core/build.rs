//! Stops a build for Windows with one message. Every other crate of callpipe waits for this one, so
//! none gets as far as its own errors.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var_os("CARGO_CFG_WINDOWS").is_some() {
        println!(
            "cargo::error=callpipe does not build on Windows. Install WSL with `wsl --install`, \
             and build it there."
        );
    }
}
