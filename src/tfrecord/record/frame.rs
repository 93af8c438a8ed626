//! One record on disk, all little-endian: an 8-byte length, its masked CRC-32C,
//! the payload, and the payload's masked CRC-32C.

use std::sync::LazyLock;

pub(super) const HEADER: usize = 12;
pub(super) const FOOTER: usize = 4;

/// Masked, so that a checksum of data that holds checksums stays well spread.
pub(super) fn mask(crc: u32) -> [u8; 4] {
    crc.rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
}

#[inline]
pub(super) fn checksum(bytes: &[u8]) -> [u8; 4] {
    mask(crc32c::crc32c(bytes))
}

pub(super) fn header(length: usize) -> [u8; HEADER] {
    let length = (length as u64).to_le_bytes();
    let mut header = [0; HEADER];
    header[..8].copy_from_slice(&length);
    header[8..].copy_from_slice(&checksum(&length));
    header
}

/// The payload length in the header that `bytes` begins with, if it is whole
/// and its checksum holds.
#[inline]
pub(super) fn length(bytes: &[u8]) -> Option<u64> {
    // For a small record, working this checksum out costs as much as the payload's.
    static SMALL: LazyLock<Vec<[u8; 4]>> =
        LazyLock::new(|| (0..1024u64).map(|length| checksum(&length.to_le_bytes())).collect());

    let (encoded, rest) = bytes.split_first_chunk()?;
    let length = u64::from_le_bytes(*encoded);
    let known = usize::try_from(length).ok().and_then(|length| SMALL.get(length).copied());
    (known.unwrap_or_else(|| checksum(encoded)) == *rest.first_chunk()?).then_some(length)
}

/// The size of a whole record, if its payload is within `limit`.
#[inline]
pub(super) fn size(length: u64, limit: u64) -> Option<usize> {
    usize::try_from(length).ok().filter(|_| length <= limit)?.checked_add(HEADER + FOOTER)
}

/// Tells the record that `bytes` end with from others: its footer, and the four bytes before that.
/// The footer alone is the same for all payloads of one length that end with their own CRC-32C.
#[inline]
pub(super) fn digest(bytes: &[u8]) -> u32 {
    let last = bytes.last_chunk().copied().map_or(0, u64::from_le_bytes);
    (last >> 32) as u32 ^ last as u32
}
