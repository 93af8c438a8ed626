//! Finding the next valid record after damage, in linear time.
//!
//! Any offset may hold a valid header, and each may claim a long payload.
//! Checksumming every claim afresh would be quadratic. Instead one running CRC
//! is kept, with checkpoints, and the CRC of any range is derived from the
//! values at its two ends.

use std::collections::VecDeque;
use std::io::Read;

use super::compression::Interruption;
use super::frame::{self, FOOTER, HEADER};
use super::window::Window;

const BLOCK: usize = 256;
/// CRC-32C's polynomial, with its bits reflected.
const POLYNOMIAL: u32 = 0x82f6_3b78;

/// The product of two polynomials, modulo CRC-32C's.
const fn multiply(mut a: u32, mut b: u32) -> u32 {
    let mut product = 0;
    while a != 0 {
        product ^= b * (a >> 31);
        a <<= 1;
        b = (b >> 1) ^ (POLYNOMIAL * (b & 1));
    }
    product
}

/// Entry `k` moves a CRC past 2^k bytes.
const SHIFTS: [u32; 64] = {
    let mut shifts = [1 << 23; 64];
    let mut k = 1;
    while k < 64 {
        shifts[k] = multiply(shifts[k - 1], shifts[k - 1]);
        k += 1;
    }
    shifts
};

/// What `crc` contributes to a CRC that runs on for `bytes` more. The crc32c
/// crate's `combine` does this too, but rebuilds its tables on every call.
fn shift(crc: u32, bytes: u64) -> u32 {
    (0..64).filter(|bit| bytes >> bit & 1 == 1).fold(crc, |crc, bit| multiply(SHIFTS[bit], crc))
}

/// Running CRCs of the file, from an arbitrary starting point. They outlive one
/// search, so that no byte is checksummed for long claims more than once.
#[derive(Default)]
pub(super) struct Scanner {
    /// File offsets, in order, with the running CRC there.
    checkpoints: VecDeque<(u64, u32)>,
}

impl Scanner {
    /// Whether the window begins with a whole, valid record within the limit.
    fn is_at_record<R: Read>(
        &mut self,
        window: &mut Window<R>,
        limit: u64,
    ) -> Result<bool, Interruption> {
        window.fill(HEADER)?;
        let Some(end) = claimed_size(window.bytes(), limit) else {
            return Ok(false);
        };
        if !window.fill(end)? {
            return Ok(false);
        }
        let (bytes, payload_end) = (window.bytes(), end - FOOTER);
        let crc = if end <= 4 * BLOCK {
            crc32c::crc32c(&bytes[HEADER..payload_end])
        } else {
            self.crc_of_payload(&bytes[..payload_end], window.offset())
        };
        Ok(frame::mask(crc) == bytes[payload_end..end])
    }

    /// `record` is a header and a long payload, beginning at `offset`.
    fn crc_of_payload(&mut self, record: &[u8], offset: u64) -> u32 {
        let (start, end) = (offset + HEADER as u64, offset + record.len() as u64);
        let range = |from: u64, to: u64| &record[(from - offset) as usize..(to - offset) as usize];
        while self.checkpoints.pop_front_if(|(at, _)| *at < start).is_some() {}
        if self.checkpoints.is_empty() {
            self.checkpoints.push_back((start, 0));
        }
        while let Some(&(at, crc)) =
            self.checkpoints.back().filter(|(at, _)| at + BLOCK as u64 <= end)
        {
            let next = at + BLOCK as u64;
            self.checkpoints.push_back((next, crc32c::crc32c_append(crc, range(at, next))));
        }
        let (first_at, first_crc) = self.checkpoints[0];
        let (last_at, last_crc) = self.checkpoints[(end - first_at) as usize / BLOCK];
        let to_end = crc32c::crc32c_append(last_crc, range(last_at, end));
        // Swap what precedes the first checkpoint for the payload's own start.
        to_end ^ shift(first_crc ^ crc32c::crc32c(range(start, first_at)), end - first_at)
    }

    /// Skips to the next valid one, or to the end.
    pub fn skip_damage<R: Read>(
        &mut self,
        window: &mut Window<R>,
        limit: u64,
    ) -> Result<(), Interruption> {
        while window.fill(1)? && !self.is_at_record(window, limit)? {
            // If only the payload is damaged, records stored inside it are not ours.
            let step = intact_frame(window, limit)?.unwrap_or(1);
            window.consume(step);
        }
        Ok(())
    }
}

fn claimed_size(bytes: &[u8], limit: u64) -> Option<usize> {
    frame::size(frame::length(bytes)?, limit)
}

/// The size of the record in view, if its header is valid and it is followed by
/// another valid header or by the end of the file.
fn intact_frame<R: Read>(
    window: &mut Window<R>,
    limit: u64,
) -> Result<Option<usize>, Interruption> {
    let Some(end) = claimed_size(window.bytes(), limit) else {
        return Ok(None);
    };
    window.fill(end.saturating_add(HEADER))?;
    let next = window.bytes().get(end..);
    Ok(next.is_some_and(|next| next.is_empty() || frame::length(next).is_some()).then_some(end))
}
