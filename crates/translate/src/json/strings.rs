//! Finds and checks the extent of JSON strings, many bytes at a time. They are nearly all of a
//! history.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x16, u8x64};

const BLOCK: usize = 64;

/// How many of the first bytes are surely no quote, backslash or control. Names and most values end
/// within this reach.
#[inline(always)]
pub(super) fn plain_start(bytes: &[u8]) -> usize {
    // The instructions that every processor of its kind has, so that this needs no call.
    dispatch!(Level::baseline(), simd => {
        let mut length = 0;
        for block in bytes.as_chunks::<16>().0.iter().take(2) {
            let marks = specials(simd, block);
            if marks != 0 {
                return length + marks.trailing_zeros() as usize;
            }
            length += 16;
        }
        length
    })
}

/// A word that is the same inside a JSON string as outside.
#[inline]
pub(super) fn is_plain_word(word: &str) -> bool {
    let bytes = word.as_bytes();
    dispatch!(Level::baseline(), simd => {
        let is_plain = |block: &[u8; 16]| specials(simd, block) == 0;
        if let Some(last) = bytes.last_chunk() {
            return is_plain(last) && bytes.as_chunks().0.iter().all(is_plain);
        }
        let Some((first, last)) = bytes.first_chunk::<8>().zip(bytes.last_chunk::<8>()) else {
            return bytes.iter().all(|byte| *byte >= 0x20 && *byte != b'"' && *byte != b'\\');
        };
        let ends = u128::from(u64::from_le_bytes(*first)) << 64 | u128::from(u64::from_le_bytes(*last));
        is_plain(&ends.to_le_bytes())
    })
}

#[inline(always)]
fn specials<S: Simd>(simd: S, block: &[u8; 16]) -> u64 {
    let block = u8x16::from_slice(simd, block);
    (block.simd_eq(b'"') | block.simd_eq(b'\\') | block.simd_le(0x1F)).to_bitmask()
}

#[inline(never)]
pub(super) fn long_string_end(bytes: &[u8], at: usize) -> Option<usize> {
    dispatch!(Level::new(), simd => string_end(simd, bytes, at))
}

/// From inside a string to just past its closing quote. Inlined, to be compiled for each set of
/// instructions.
#[inline(always)]
fn string_end<S: Simd>(simd: S, bytes: &[u8], mut at: usize) -> Option<usize> {
    let (blocks, tail) = bytes.get(at..)?.as_chunks();
    // 1 if the block starts with an escaped byte.
    let mut carry = 0;
    for block in blocks {
        let (stops, rare) = Marks::of(simd, block).notable(&mut carry);
        if stops | rare != 0 {
            check_escapes(&bytes[at..], stops, rare)?;
            if stops != 0 {
                return past_quote(bytes, at, stops);
            }
        }
        at += BLOCK;
    }
    let (stops, rare) = Marks::of(simd, &last_block(tail)).notable(&mut carry);
    check_escapes(tail, stops, rare)?;
    past_quote(bytes, at, stops)
}

/// Those before the first stop.
#[inline(always)]
fn check_escapes(rest: &[u8], stops: u64, escapes: u64) -> Option<()> {
    let mut escapes = escapes & stops.wrapping_sub(1) & !stops;
    while escapes != 0 {
        rest.get(escapes.trailing_zeros() as usize..)
            .filter(|rest| is_escape(rest))?;
        escapes &= escapes - 1;
    }
    Some(())
}

#[inline(always)]
fn past_quote(bytes: &[u8], block_start: usize, stops: u64) -> Option<usize> {
    let stop = block_start + stops.trailing_zeros() as usize;
    (bytes.get(stop) == Some(&b'"')).then_some(stop + 1)
}

/// Filled up with zeros. A zero is a control, and so stops a string that never ends.
#[inline(never)]
fn last_block(rest: &[u8]) -> [u8; BLOCK] {
    let mut block = [0; BLOCK];
    block[..rest.len()].copy_from_slice(rest);
    block
}

/// Whether what follows a backslash is an escape.
#[inline(always)]
fn is_escape(rest: &[u8]) -> bool {
    match rest {
        [b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => true,
        [b'u', rest @ ..] => rest
            .first_chunk::<4>()
            .is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit)),
        _ => false,
    }
}

/// The bytes that a backslash escapes: every second one of a run, counted from the run's start.
#[inline(always)]
fn escaped_by(backslashes: u64) -> u64 {
    const EVEN: u64 = 0x5555_5555_5555_5555;
    let starts = backslashes & !(backslashes << 1);
    // Adding a run's first bit carries through the run, which clears it.
    let even_runs = backslashes & !backslashes.wrapping_add(starts & EVEN);
    ((even_runs & EVEN) | (backslashes & !even_runs & !EVEN)) << 1
}

/// One bit for each byte of a block.
struct Marks {
    /// Quotes, and the controls that no string may hold.
    stops: u64,
    backslashes: u64,
    /// Quotes, backslashes, `n` and `t`.
    usually_escaped: u64,
}

impl Marks {
    #[inline(always)]
    fn of<S: Simd>(simd: S, block: &[u8; BLOCK]) -> Self {
        let bytes = u8x64::from_slice(simd, block);
        let (quotes, backslashes) = (bytes.simd_eq(b'"'), bytes.simd_eq(b'\\'));
        let controls = bytes.simd_le(0x1F);
        Self {
            stops: (quotes | controls).to_bitmask(),
            backslashes: backslashes.to_bitmask(),
            usually_escaped: (quotes | backslashes | bytes.simd_eq(b'n') | bytes.simd_eq(b't'))
                .to_bitmask(),
        }
    }

    /// The stops that are not escaped, and the escaped bytes that need a closer look.
    #[inline(always)]
    fn notable(self, carry: &mut u64) -> (u64, u64) {
        let escaped = escaped_by(self.backslashes & !*carry) | *carry;
        *carry = (self.backslashes & !escaped) >> (BLOCK - 1);
        (self.stops & !escaped, escaped & !self.usually_escaped)
    }
}
