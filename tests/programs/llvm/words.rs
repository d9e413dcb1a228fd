//! Traits, iterators, collections and formatting, with the C library for memory and output.
#![no_std]
#![no_main]

extern crate alloc;

use alloc::{boxed::Box, collections::BTreeMap, string::String, vec::Vec};
use core::alloc::{GlobalAlloc, Layout};
use core::fmt::{self, Write};
use core::hint::black_box;
use core::sync::atomic::{AtomicUsize, Ordering};

unsafe extern "C" {
    fn aligned_alloc(align: usize, size: usize) -> *mut u8;
    fn free(memory: *mut u8);
    safe fn putchar(byte: i32) -> i32;
    safe fn abort() -> !;
}

struct Heap(AtomicUsize);

#[global_allocator]
static HEAP: Heap = Heap(AtomicUsize::new(0));

unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.0.fetch_max(layout.size(), Ordering::Relaxed);
        let align = layout.align().max(16);
        unsafe { aligned_alloc(align, layout.size().next_multiple_of(align)) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, _: Layout) {
        unsafe { free(memory) }
    }
}

struct Output;

impl Write for Output {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        text.bytes().for_each(|byte| _ = putchar(byte.into()));
        Ok(())
    }
}

#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    _ = writeln!(Output, "{info}");
    abort()
}

#[derive(Debug)]
enum Token {
    Number(f64),
    Word(String),
}

fn report() -> fmt::Result {
    let text = black_box("the cat saw 2.5 cats and the dog saw -1e3 é");
    let token = |word: &str| word.parse().map_or(Token::Word(word.into()), Token::Number);
    let tokens: Vec<_> = text.split(' ').map(token).collect();
    let (mut counts, mut sum) = (BTreeMap::new(), 0.0);
    for token in &tokens {
        match token {
            Token::Number(number) => sum += number,
            Token::Word(word) => *counts.entry(word.to_uppercase()).or_insert(0u8) += 1,
        }
    }
    writeln!(Output, "{counts:?} {sum:.2} {:?}", &tokens[2..4])?;
    let steps: [Box<dyn Fn(u64) -> u64>; 2] = [
        Box::new(|x| x.rotate_left(17).wrapping_mul(0x9e37_79b9_7f4a_7c15)),
        Box::new(|x| x.reverse_bits() ^ u64::from(x.leading_zeros())),
    ];
    let mut numbers = Vec::from_iter((1..200).map(|n| steps.iter().fold(n, |x, step| step(x))));
    numbers.sort();
    let product = numbers[..3].iter().try_fold(1u128, |all, &n| all.checked_mul(n.into()));
    let square = i128::from(numbers[199 / 2]).checked_mul(-i128::from(numbers[0]));
    writeln!(Output, "{:#x} {product:?} {square:?}", numbers[7])?;
    let (large, bytes) = black_box((1e20f32, [200u8, 100]));
    writeln!(Output, "{} {} {}", large as i32, -large as u8, bytes[0].saturating_add(bytes[1]))
}

#[unsafe(no_mangle)]
extern "C" fn main() -> i32 {
    report().is_err().into()
}
