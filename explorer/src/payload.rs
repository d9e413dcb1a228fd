//! The page's data: JSON values that are compressed apart, so that it decodes only what it shows.
//!
//! Each is one line of Base64. So nothing that a user wrote is ever seen by the HTML parser.

use std::sync::Mutex;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;

/// A quick level: a large program has over a hundred megabytes to compress.
const COMPRESSION_LEVEL: u8 = 3;

/// The number of a value in the payload.
pub type Blob = usize;

#[derive(Default)]
pub struct Payload(Mutex<Vec<String>>);

impl Payload {
    pub fn add(&self, value: &impl Serialize) -> Blob {
        let json = serde_json::to_vec(value).expect("the page's data is plain");
        let deflated = miniz_oxide::deflate::compress_to_vec_zlib(&json, COMPRESSION_LEVEL);
        let line = BASE64_STANDARD.encode(deflated);
        let mut lines = self.0.lock().unwrap();
        lines.push(line);
        lines.len() - 1
    }

    /// All the lines. The last is `index`, from which the page finds the others.
    pub fn finish(self, index: &impl Serialize) -> String {
        self.add(index);
        self.0.into_inner().unwrap().join("\n")
    }
}
