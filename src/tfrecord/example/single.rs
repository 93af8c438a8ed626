//! `Example`, and typed access to its features.

use std::fmt;

use super::error::{Error, ErrorKind};
use super::feature::{Feature, Values};
use super::map::Map;
use super::value::{RawValue, Value};
use super::wire::{Malformed, Parser};

/// A parsed `tf.train.Example`: named features, borrowed from the record.
///
/// As in TensorFlow, a feature that is present with no kind counts as absent,
/// and a default never hides a wrong type or length.
///
/// | `parse_single_example` | Here |
/// |---|---|
/// | `FixedLenFeature([], t)` | [`one`](Self::one) |
/// | `FixedLenFeature([], t, default)` | [`one_or`](Self::one_or) |
/// | `FixedLenFeature([n], t)` | [`fixed`](Self::fixed) |
/// | `FixedLenFeature([n], t, default)` | [`fixed_or`](Self::fixed_or) |
/// | `VarLenFeature(t)` | [`list`](Self::list) |
#[derive(Clone)]
#[doc(alias = "parse_single_example")]
pub struct Example<'a> {
    pub(super) features: Map<'a, Feature<'a>>,
    pub(super) has_features: bool,
    pub(super) has_unknown_fields: bool,
}

impl<'a> Example<'a> {
    /// Parses a record.
    ///
    /// # Errors
    /// [`ErrorKind::Malformed`]. Protobuf skips unknown fields, so another kind
    /// of message may also parse: see [`has_unknown_fields`](Self::has_unknown_fields).
    #[inline]
    pub fn parse(record: &'a [u8]) -> Result<Self, Error> {
        let (mut example, mut parser) = (Self::empty(), Parser::default());
        let parsed =
            parser.fields(record, 1, |parser, field| example.merge(parser, field.delimited()?));
        parsed.map_err(|why| Error::malformed("Example", why))?;
        example.features.seal();
        example.has_unknown_fields = parser.saw_unknown_field;
        Ok(example)
    }

    #[inline]
    pub(super) fn empty() -> Self {
        Self { features: Map::new(), has_features: false, has_unknown_fields: false }
    }

    /// Merges in an encoded `Features`.
    #[inline]
    pub(super) fn merge(
        &mut self,
        parser: &mut Parser,
        features: &'a [u8],
    ) -> Result<(), Malformed> {
        self.has_features = true;
        match self.features.merge_usual(features, Feature::from_usual) {
            [] => Ok(()),
            rest => self.features.merge(parser, rest, Feature::merge),
        }
    }

    /// Whether the record held fields that an `Example` does not have. If so, it
    /// is probably another kind of message.
    pub fn has_unknown_fields(&self) -> bool {
        self.has_unknown_fields
    }

    /// Whether the record held a `Features` message, even an empty one.
    pub fn has_features(&self) -> bool {
        self.has_features
    }

    /// The feature of this name, whatever it holds.
    #[inline(always)]
    pub fn get(&self, name: &str) -> Option<&Feature<'a>> {
        self.features.get(name)
    }

    /// Every feature, in order of name.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&'a str, &Feature<'a>)> {
        self.features.iter()
    }

    /// A feature's only value.
    ///
    /// # Errors
    /// It is missing, of another type, or not of length 1.
    #[inline]
    pub fn one<T: Value<'a>>(&self, name: &str) -> Result<T, Error> {
        let value = self.optional(name, Some(1))?.and_then(|mut values| values.next());
        value.ok_or_else(|| self.missing::<T>(name))
    }

    /// [`one`](Self::one), or `default` if the feature is missing.
    #[inline]
    pub fn one_or<T: Value<'a>>(&self, name: &str, default: T) -> Result<T, Error> {
        Ok(self.optional(name, Some(1))?.and_then(|mut values| values.next()).unwrap_or(default))
    }

    /// A feature's `len` values.
    ///
    /// # Errors
    /// It is missing, of another type, or of another length.
    #[doc(alias = "FixedLenFeature")]
    pub fn fixed<T: Value<'a>>(&self, name: &str, len: usize) -> Result<Vec<T>, Error> {
        self.optional(name, Some(len))?
            .map(Iterator::collect)
            .ok_or_else(|| self.missing::<T>(name))
    }

    /// [`fixed`](Self::fixed) at the length of `default`, or `default` if the
    /// feature is missing.
    pub fn fixed_or<T: Value<'a> + Clone>(
        &self,
        name: &str,
        default: &[T],
    ) -> Result<Vec<T>, Error> {
        Ok(self
            .optional(name, Some(default.len()))?
            .map_or_else(|| default.to_vec(), Iterator::collect))
    }

    /// A feature's values, however many. A missing feature has none.
    ///
    /// # Errors
    /// It is of another type.
    #[doc(alias = "VarLenFeature")]
    pub fn list<T: Value<'a>>(&self, name: &str) -> Result<Values<'_, 'a, T>, Error> {
        Ok(self.optional(name, None)?.unwrap_or_else(Values::none))
    }

    /// A feature's one byte string, as the little-endian elements of an array
    /// of this shape.
    ///
    /// # Errors
    /// As for [`one`](Self::one), or the string is not exactly that large.
    pub fn decode_raw<T: RawValue>(&self, name: &str, shape: &[usize]) -> Result<Vec<T>, Error> {
        let bytes: &[u8] = self.one(name)?;
        let expected = shape
            .iter()
            .fold(size_of::<T>() as u128, |size, &side| size.saturating_mul(side as u128));
        if expected != bytes.len() as u128 {
            let element = std::any::type_name::<T>();
            let detail = format_args!(
                "expected {expected} bytes for shape {shape:?} of {element}, found {}",
                bytes.len()
            );
            return Err(Error::about(name, ErrorKind::WrongLength, detail));
        }
        Ok(T::decode(bytes))
    }

    #[inline(always)]
    fn optional<T: Value<'a>>(
        &self,
        name: &str,
        len: Option<usize>,
    ) -> Result<Option<Values<'_, 'a, T>>, Error> {
        let feature = self.get(name).filter(|feature| feature.kind().is_some());
        feature.map(|feature| feature.expect(name, len)).transpose()
    }

    #[cold]
    fn missing<T: Value<'a>>(&self, name: &str) -> Error {
        missing::<T>(
            name,
            self.iter().filter(|(_, feature)| feature.kind().is_some()).map(|(name, _)| name),
        )
    }
}

/// Lists what is there, since the usual cause is a misspelling.
pub(super) fn missing<'a, T: Value<'a>>(
    name: &str,
    mut present: impl Iterator<Item = &'a str>,
) -> Error {
    let shown: Vec<_> = present.by_ref().take(12).collect();
    let more = if present.next().is_some() { " and more" } else { "" };
    Error::about(
        name,
        ErrorKind::Missing,
        format_args!("expected {}, found nothing; the record has {shown:?}{more}", T::KIND),
    )
}

impl fmt::Debug for Example<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}
