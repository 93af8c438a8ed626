//! One record on disk, all little-endian: an 8-byte length, its masked CRC-32C,
//! the payload, and the payload's masked CRC-32C.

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
    let (length, rest) = bytes.split_first_chunk()?;
    (checksum(length) == *rest.first_chunk()?).then(|| u64::from_le_bytes(*length))
}

/// The size of a whole record, if its payload is within `limit`.
#[inline]
pub(super) fn size(length: u64, limit: u64) -> Option<usize> {
    usize::try_from(length).ok().filter(|_| length <= limit)?.checked_add(HEADER + FOOTER)
}
