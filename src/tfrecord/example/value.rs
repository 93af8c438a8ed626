//! The types that features hold.

use std::fmt;

use super::wire;

/// The type of a feature's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// `bytes_list`, read as `&[u8]`.
    Bytes,
    /// `float_list`, read as `f32`.
    Float,
    /// `int64_list`, read as `i64`.
    Int64,
}

impl Kind {
    /// Each kind's field number in a `Feature` is its place here, from 1.
    pub(super) const BY_FIELD: [Self; 3] = [Self::Bytes, Self::Float, Self::Int64];

    pub(super) fn field_number(self) -> u32 {
        self as u32 + 1
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Bytes => "bytes",
            Self::Float => "float",
            Self::Int64 => "int64",
        })
    }
}

/// A type that a feature can hold: `i64`, `f32` or `&[u8]`.
pub trait Value<'a>: sealed::Value<'a> {}

/// A number that [`decode_raw`](super::Example::decode_raw) can read from
/// little-endian bytes: any primitive integer of up to 64 bits, or float.
pub trait RawValue: sealed::RawValue {}

pub(super) mod sealed {
    pub trait Value<'a>: Sized {
        const KIND: super::Kind;

        /// Takes a value off the body of a field that the parser has validated.
        fn take(run: &mut &'a [u8]) -> Option<Self>;
    }

    pub trait RawValue: Sized {
        fn decode(bytes: &[u8]) -> Vec<Self>;
    }
}

impl Value<'_> for i64 {}

impl sealed::Value<'_> for i64 {
    const KIND: Kind = Kind::Int64;

    #[inline]
    fn take(run: &mut &[u8]) -> Option<Self> {
        wire::varint(run).ok().map(u64::cast_signed)
    }
}

impl Value<'_> for f32 {}

impl sealed::Value<'_> for f32 {
    const KIND: Kind = Kind::Float;

    #[inline]
    fn take(run: &mut &[u8]) -> Option<Self> {
        let (bytes, rest) = run.split_first_chunk()?;
        *run = rest;
        Some(Self::from_le_bytes(*bytes))
    }
}

impl<'a> Value<'a> for &'a [u8] {}

impl<'a> sealed::Value<'a> for &'a [u8] {
    const KIND: Kind = Kind::Bytes;

    #[inline]
    fn take(run: &mut &'a [u8]) -> Option<Self> {
        Some(std::mem::take(run))
    }
}

macro_rules! raw_values {
    ($($number:ty),*) => {$(
        impl RawValue for $number {}

        impl sealed::RawValue for $number {
            fn decode(bytes: &[u8]) -> Vec<Self> {
                bytes.as_chunks().0.iter().map(|chunk| Self::from_le_bytes(*chunk)).collect()
            }
        }
    )*};
}

raw_values!(u8, u16, u32, u64, i8, i16, i32, i64, f32, f64);
