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
    /// The first run of values: a packed run, or a single value.
    first: &'a [u8],
    /// Boxed, because most features have one run and an example holds many.
    #[expect(clippy::box_collection)]
    rest: Option<Box<Vec<&'a [u8]>>>,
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
        let rest = self.rest.as_deref().map_or(&[][..], Vec::as_slice);
        (self.kind == Some(T::KIND)).then_some(Values {
            run: Some(self.first),
            rest,
            left: self.len,
            kind: PhantomData,
        })
    }

    /// The values, if they are of type `T` and as many as `len` says.
    #[inline]
    pub(super) fn expect<T: Value<'a>>(
        &self,
        name: &str,
        len: Option<usize>,
    ) -> Result<Values<'_, 'a, T>, Error> {
        let values = match (self.values(), self.kind) {
            (Some(values), _) => values,
            (None, None) => Values::none(),
            (None, Some(found)) => {
                return Err(Error::about(
                    name,
                    ErrorKind::WrongType,
                    format_args!("expected {}, found {found}", T::KIND),
                ));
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
    pub(super) fn merge(
        &mut self,
        parser: &mut Parser,
        message: &'a [u8],
    ) -> Result<(), Malformed> {
        parser.fields(message, 3, |parser, field| {
            let kind = Kind::BY_FIELD[field.number as usize - 1];
            if self.kind != Some(kind) {
                *self = Self { kind: Some(kind), ..Self::default() };
            }
            parser.fields(field.delimited()?, 1, |_, run| {
                match (count(kind, &run)?, self.len) {
                    (0, _) => {}
                    (count, 0) => (self.first, self.len) = (run.body, count),
                    (count, _) => {
                        self.rest.get_or_insert_default().push(run.body);
                        self.len += count;
                    }
                }
                Ok(())
            })
        })
    }

    /// The fast path, for what every writer produces: one list of one run.
    #[inline(always)]
    pub(super) fn from_usual(message: &'a [u8]) -> Option<Self> {
        let number = u32::from(*message.first()? >> 3);
        let kind = *Kind::BY_FIELD.get(number.checked_sub(1)? as usize)?;
        let first = wire::only_field(wire::only_field(message, number)?, 1)?;
        let len = count(kind, &Field { number: 1, wire_type: DELIMITED, body: first }).ok()?;
        Some(Self { kind: Some(kind), len, first, rest: None })
    }
}

/// Validates one field of a list, packed or not.
#[inline(always)]
fn count(kind: Kind, run: &Field<'_>) -> Result<usize, Malformed> {
    match (kind, run.wire_type) {
        (Kind::Bytes, DELIMITED) | (Kind::Float, FIXED_32) | (Kind::Int64, VARINT) => Ok(1),
        (Kind::Float, DELIMITED) if run.body.len().is_multiple_of(4) => Ok(run.body.len() / 4),
        (Kind::Float, DELIMITED) => Err("a float list ends inside a value"),
        // Too short to hold an overlong varint, so counting last bytes is enough.
        (Kind::Int64, DELIMITED) if run.body.len() < 10 && matches!(run.body, [.., 0..0x80]) => {
            Ok(run.body.iter().filter(|&&byte| byte < 0x80).count())
        }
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
        list.entries(
            self.values::<&[u8]>()
                .into_iter()
                .flatten()
                .map(|bytes| bytes.escape_ascii().to_string()),
        );
        list.entries(self.values::<f32>().into_iter().flatten());
        list.entries(self.values::<i64>().into_iter().flatten()).finish()
    }
}

/// The values of a [`Feature`], decoded as they are asked for. Byte strings
/// borrow from the record, `'a`, and may outlive the feature, `'f`.
#[derive(Clone, Debug)]
pub struct Values<'f, 'a, T> {
    run: Option<&'a [u8]>,
    rest: &'f [&'a [u8]],
    left: usize,
    kind: PhantomData<fn() -> T>,
}

impl<T> Values<'_, '_, T> {
    pub(super) fn none() -> Self {
        Self { run: None, rest: &[], left: 0, kind: PhantomData }
    }
}

impl<'a, T: Value<'a>> Iterator for Values<'_, 'a, T> {
    type Item = T;

    #[inline]
    fn next(&mut self) -> Option<T> {
        self.left = self.left.checked_sub(1)?;
        let mut run = self.run.take().or_else(|| self.rest.split_off_first().copied())?;
        let value = T::take(&mut run);
        self.run = Some(run).filter(|run| !run.is_empty());
        value
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl<'a, T: Value<'a>> ExactSizeIterator for Values<'_, 'a, T> {}

impl<'a, T: Value<'a>> FusedIterator for Values<'_, 'a, T> {}
