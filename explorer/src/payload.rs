//! The page's data: blobs that are compressed apart, so that it decodes only what it shows.

use std::sync::Mutex;

use serde::Serialize;
use zlib_rs::{DeflateConfig, ReturnCode};

/// The number of a blob in the payload.
pub type Blob = usize;

pub struct Payload {
    blobs: Mutex<Vec<Vec<u8>>>,
    encode: fn(Vec<u8>) -> Vec<u8>,
}

impl Payload {
    /// For a page that is at hand, and takes its blobs as they are.
    pub fn plain() -> Self {
        Self {
            blobs: Mutex::default(),
            encode: |bytes| bytes,
        }
    }

    /// For a file. Each blob is one line of text, in which nothing means anything to HTML.
    pub fn for_file() -> Self {
        let encode = |bytes: Vec<u8>| {
            let mut room = vec![0; zlib_rs::compress_bound(bytes.len())];
            let (deflated, status) =
                zlib_rs::compress_slice(&mut room, &bytes, DeflateConfig::default());
            assert_eq!(status, ReturnCode::Ok, "there is room for any result");
            base85(deflated)
        };
        Self {
            encode,
            ..Self::plain()
        }
    }

    pub fn add_bytes(&self, bytes: Vec<u8>) -> Blob {
        let encoded = (self.encode)(bytes);
        let mut blobs = self.blobs.lock().unwrap();
        blobs.push(encoded);
        blobs.len() - 1
    }

    /// Adds the JSON of `value`.
    pub fn add(&self, value: &impl Serialize) -> Blob {
        self.add_bytes(serde_json::to_vec(value).expect("the page's data is plain"))
    }

    /// All the blobs. The last is the index, from which the page finds the others.
    pub fn into_blobs(self) -> Vec<Vec<u8>> {
        self.blobs.into_inner().unwrap()
    }
}

/// Base85 with the digits `(` to `}` less `<`, which cannot end a script element. It is a sixteenth
/// shorter than Base64. As in Ascii85, a last group of n bytes has n + 1 digits.
fn base85(bytes: &[u8]) -> Vec<u8> {
    let mut text = Vec::with_capacity(bytes.len() / 4 * 5 + 5);
    for group in bytes.chunks(4) {
        let mut word = [0; 4];
        word[..group.len()].copy_from_slice(group);
        let digits = [4, 3, 2, 1, 0].map(|power| {
            let digit = b'(' + (u32::from_be_bytes(word) / 85u32.pow(power) % 85) as u8;
            digit + u8::from(digit >= b'<')
        });
        text.extend_from_slice(&digits[..=group.len()]);
    }
    text
}
