//! Finds the end of a short run of bytes without a loop.
//!
//! Lines and words are short, and of every length, so a loop over their bytes ends where the
//! processor did not expect. Testing sixteen bytes at once compiles to a few vector instructions,
//! and leaves nothing to predict.

const STRIDE: usize = 16;

/// How many bytes come before the first that `is_end` accepts; all, if there is none. To be
/// vectorised, `is_end` must be comparisons joined by `|` and `&`.
#[inline(always)]
pub fn length_before(text: &[u8], is_end: impl Fn(u8) -> bool) -> usize {
    let mut length = 0;
    while let Some(bytes) = text[length..].first_chunk::<STRIDE>() {
        let mut marks = [0; STRIDE];
        for (mark, &byte) in marks.iter_mut().zip(bytes) {
            *mark = u8::from(is_end(byte)).wrapping_neg();
        }
        let marks = u128::from_le_bytes(marks);
        if marks != 0 {
            return length + marks.trailing_zeros() as usize / 8;
        }
        length += STRIDE;
    }
    let last = text[length..].iter();
    length + last.take_while(|&&byte| !is_end(byte)).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_first_end_wherever_it_is() {
        for size in 0..50 {
            for end in 0..=size {
                let text = [vec![b'a'; end], vec![b'\n'; size - end]].concat();
                assert_eq!(length_before(&text, |byte| byte == b'\n'), end);
            }
        }
    }
}
