//! One feature: a list of values of one kind.
//!
//! - Validated: parsing checks and counts every value, so reading cannot fail.

use std::fmt;
use std::iter::FusedIterator;
use std::marker::PhantomData;

use super::error::{Error, ErrorKind};
use super::value::{Kind, Value};
use super::wire::{self, Field, Malformed, Parser, DELIMITED, FIXED_32, VARINT};

/// A list of values of one [`Kind`], borrowed from its record.
#[derive(Clone, Default)]
pub struct Feature<'a> {
    kind: Option<Kind>,
    len: usize,
    /// The encoded list message.
    list: &'a [u8],
    /// Further list messages merged into it. Writers almost never make these.
    merged: Vec<&'a [u8]>,
}

impl<'a> Feature<'a> {
    /// The type of the values. `None` if the writer set no list at all.
    pub fn kind(&self) -> Option<Kind> {
        self.kind
    }

    /// How many values there are.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no values.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The values, if they are of type `T`.
    #[inline]
    pub fn values<T: Value<'a>>(&self) -> Option<Values<'_, 'a, T>> {
        (self.kind == Some(T::KIND)).then(|| Values { run: &[], list: self.list, merged: &self.merged, left: self.len, kind: PhantomData })
    }

    /// The values, if they are of type `T` and as many as `len` says.
    #[inline]
    pub(super) fn expect<T: Value<'a>>(&self, name: &str, len: Option<usize>) -> Result<Values<'_, 'a, T>, Error> {
        let values = match (self.values(), self.kind) {
            (Some(values), _) => values,
            (None, None) => Values::none(),
            (None, Some(found)) => {
                return Err(Error::about(name, ErrorKind::WrongType, format_args!("expected {}, found {found}", T::KIND)));
            }
        };
        match len {
            Some(len) if len != self.len => {
                let detail = format_args!("expected length {len}, found length {}", self.len);
                Err(Error::about(name, ErrorKind::WrongLength, detail))
            }
            _ => Ok(values),
        }
    }

    /// Merges in an encoded `Feature`: a list of the same kind is appended, and
    /// one of another kind replaces what came before.
    #[inline]
    pub(super) fn merge(&mut self, parser: &mut Parser, message: &'a [u8]) -> Result<(), Malformed> {
        parser.fields(message, 3, |parser, field| {
            let (kind, list) = (Kind::BY_FIELD[field.number as usize - 1], field.delimited()?);
            if self.kind == Some(kind) {
                self.merged.push(list);
            } else {
                (self.kind, self.len, self.list) = (Some(kind), 0, list);
                self.merged.clear();
            }
            parser.fields(list, 1, |_, run| {
                self.len += count(kind, &run)?;
                Ok(())
            })
        })
    }
}

/// Validates one field of a list, packed or not.
#[inline]
fn count(kind: Kind, run: &Field<'_>) -> Result<usize, Malformed> {
    match (kind, run.wire_type) {
        (Kind::Bytes, DELIMITED) | (Kind::Float, FIXED_32) | (Kind::Int64, VARINT) => Ok(1),
        (Kind::Float, DELIMITED) if run.body.len().is_multiple_of(4) => Ok(run.body.len() / 4),
        (Kind::Float, DELIMITED) => Err("a float list ends inside a value"),
        (Kind::Int64, DELIMITED) => {
            let (mut rest, mut count) = (run.body, 0);
            while !rest.is_empty() {
                wire::varint(&mut rest)?;
                count += 1;
            }
            Ok(count)
        }
        _ => Err(wire::WRONG_WIRE_TYPE),
    }
}

impl fmt::Debug for Feature<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut list = f.debug_list();
        list.entries(self.values::<&[u8]>().into_iter().flatten().map(|bytes| bytes.escape_ascii().to_string()));
        list.entries(self.values::<f32>().into_iter().flatten());
        list.entries(self.values::<i64>().into_iter().flatten()).finish()
    }
}

/// The values of a [`Feature`], decoded as they are asked for. Byte strings
/// borrow from the record, `'a`, and may outlive the feature, `'f`.
#[derive(Clone, Debug)]
pub struct Values<'f, 'a, T> {
    run: &'a [u8],
    list: &'a [u8],
    merged: &'f [&'a [u8]],
    left: usize,
    kind: PhantomData<fn() -> T>,
}

impl<T> Values<'_, '_, T> {
    pub(super) fn none() -> Self {
        Self { run: &[], list: &[], merged: &[], left: 0, kind: PhantomData }
    }
}

impl<'a, T: Value<'a>> Iterator for Values<'_, 'a, T> {
    type Item = T;

    #[inline]
    fn next(&mut self) -> Option<T> {
        self.left = self.left.checked_sub(1)?;
        while self.run.is_empty() {
            while self.list.is_empty() {
                self.list = self.merged.split_off_first()?;
            }
            let field = Field::read(&mut self.list).ok()?;
            if field.number == 1 {
                self.run = field.body;
                // An empty byte string is a value; an empty packed run is none.
                if T::KIND == Kind::Bytes {
                    break;
                }
            }
        }
        T::take(&mut self.run)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl<'a, T: Value<'a>> ExactSizeIterator for Values<'_, 'a, T> {}

impl<'a, T: Value<'a>> FusedIterator for Values<'_, 'a, T> {}
