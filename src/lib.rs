//! callpipe takes C to a running program.
