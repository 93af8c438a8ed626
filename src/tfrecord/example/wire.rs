//! The protobuf wire format, as far as examples need it.

/// Groups in unknown fields may nest this deep, protobuf's usual limit.
const MAX_DEPTH: usize = 100;

pub(super) const VARINT: u32 = 0;
const FIXED_64: u32 = 1;
pub(super) const DELIMITED: u32 = 2;
const GROUP_START: u32 = 3;
const GROUP_END: u32 = 4;
pub(super) const FIXED_32: u32 = 5;

/// Why some bytes are not a message.
pub(super) type Malformed = &'static str;

pub(super) const WRONG_WIRE_TYPE: Malformed = "a field has the wrong wire type";
const CUT_SHORT: Malformed = "it ends inside a field";

#[inline(always)]
pub(super) fn varint(bytes: &mut &[u8]) -> Result<u64, Malformed> {
    if let [first @ 0..0x80, rest @ ..] = *bytes {
        *bytes = rest;
        return Ok(u64::from(*first));
    }
    let mut value = 0;
    for (index, &byte) in bytes.iter().enumerate().take(10) {
        if index == 9 && byte > 1 {
            return Err("a varint is longer than 64 bits");
        }
        value |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            *bytes = &bytes[index + 1..];
            return Ok(value);
        }
    }
    Err(CUT_SHORT)
}

#[inline]
fn take<'a>(bytes: &mut &'a [u8], count: u64) -> Result<&'a [u8], Malformed> {
    usize::try_from(count).ok().and_then(|count| bytes.split_off(..count)).ok_or(CUT_SHORT)
}

#[inline]
fn key(bytes: &mut &[u8]) -> Result<(u32, u32), Malformed> {
    let key = u32::try_from(varint(bytes)?).ok().filter(|key| key >> 3 != 0);
    key.map(|key| (key >> 3, key & 7)).ok_or("a field number is out of range")
}

pub(super) struct Field<'a> {
    pub number: u32,
    pub wire_type: u32,
    /// The encoded value, without its key or length.
    pub body: &'a [u8],
}

impl<'a> Field<'a> {
    /// Takes the first field off `bytes`.
    #[inline]
    pub fn read(bytes: &mut &'a [u8]) -> Result<Self, Malformed> {
        let (number, wire_type) = key(bytes)?;
        let body = if wire_type == DELIMITED {
            let length = varint(bytes)?;
            take(bytes, length)?
        } else {
            let start = *bytes;
            skip(bytes, number, wire_type, MAX_DEPTH)?;
            &start[..start.len() - bytes.len()]
        };
        Ok(Self { number, wire_type, body })
    }

    #[inline]
    pub fn delimited(&self) -> Result<&'a [u8], Malformed> {
        if self.wire_type == DELIMITED {
            Ok(self.body)
        } else {
            Err(WRONG_WIRE_TYPE)
        }
    }
}

/// Takes a length-delimited field off `bytes`, if it is next and has this
/// number, which must be below 16.
#[inline(always)]
pub(super) fn next_field<'a>(bytes: &mut &'a [u8], number: u32) -> Option<&'a [u8]> {
    let mut rest = bytes.strip_prefix(&[(number << 3 | DELIMITED) as u8])?;
    let length = varint(&mut rest).ok()?;
    let body = take(&mut rest, length).ok()?;
    *bytes = rest;
    Some(body)
}

/// [`next_field`], if nothing follows it.
#[inline(always)]
pub(super) fn only_field(mut bytes: &[u8], number: u32) -> Option<&[u8]> {
    next_field(&mut bytes, number).filter(|_| bytes.is_empty())
}

fn skip(
    bytes: &mut &[u8],
    number: u32,
    wire_type: u32,
    depth_left: usize,
) -> Result<(), Malformed> {
    let length = match wire_type {
        VARINT => return varint(bytes).map(drop),
        FIXED_64 => 8,
        FIXED_32 => 4,
        DELIMITED => varint(bytes)?,
        GROUP_START => loop {
            let depth_left =
                depth_left.checked_sub(1).ok_or("unknown fields nest more than 100 deep")?;
            match key(bytes)? {
                (end, GROUP_END) if end == number => return Ok(()),
                (inner, wire_type) => skip(bytes, inner, wire_type, depth_left)?,
            }
        },
        GROUP_END => return Err("a group ends that never began"),
        _ => return Err("a field has an unknown wire type"),
    };
    take(bytes, length).map(drop)
}

/// Walks messages, and remembers whether it skipped anything.
#[derive(Default)]
pub(super) struct Parser {
    pub saw_unknown_field: bool,
}

impl Parser {
    /// Visits the fields numbered up to `known`, and skips the rest.
    #[inline]
    pub fn fields<'a>(
        &mut self,
        mut message: &'a [u8],
        known: u32,
        mut visit: impl FnMut(&mut Self, Field<'a>) -> Result<(), Malformed>,
    ) -> Result<(), Malformed> {
        while !message.is_empty() {
            match Field::read(&mut message)? {
                field if field.number <= known => visit(self, field)?,
                _ => self.saw_unknown_field = true,
            }
        }
        Ok(())
    }
}

pub(super) fn put_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

pub(super) fn put_delimited(out: &mut Vec<u8>, number: u32, body: &[u8]) {
    put_varint(out, u64::from(number << 3 | DELIMITED));
    put_varint(out, body.len() as u64);
    out.extend_from_slice(body);
}
