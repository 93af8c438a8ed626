//! `SequenceExample`.

use std::fmt;

use super::error::Error;
use super::feature::Feature;
use super::map::Map;
use super::single::{missing, Example};
use super::value::Value;
use super::wire::{Malformed, Parser};

/// A parsed `tf.train.SequenceExample`: a context, and named lists that hold a
/// feature for each step.
///
/// ```
/// use selvedge::example::{ExampleBuilder, SequenceExample, SequenceExampleBuilder};
///
/// let record = SequenceExampleBuilder::new(ExampleBuilder::new().int64s("id", [7]))
///     .float_steps("frames", [[0.5, 1.0], [1.5, 2.0]])
///     .encode();
///
/// let sequence = SequenceExample::parse(&record)?;
/// assert_eq!(sequence.context().one::<i64>("id")?, 7);
/// assert_eq!(sequence.fixed_steps::<f32>("frames", 2)?, [[0.5, 1.0], [1.5, 2.0]]);
/// # Ok::<(), selvedge::example::Error>(())
/// ```
#[derive(Clone)]
#[doc(alias = "parse_single_sequence_example")]
pub struct SequenceExample<'a> {
    context: Example<'a>,
    lists: Map<'a, Vec<Feature<'a>>>,
    has_feature_lists: bool,
}

impl<'a> SequenceExample<'a> {
    /// Parses a record.
    ///
    /// # Errors
    /// [`Malformed`](super::ErrorKind::Malformed).
    pub fn parse(record: &'a [u8]) -> Result<Self, Error> {
        let mut sequence =
            Self { context: Example::empty(), lists: Map::new(), has_feature_lists: false };
        let mut parser = Parser::default();
        let parsed = parser.fields(record, 2, |parser, field| {
            if field.number == 1 {
                return sequence.context.merge(parser, field.delimited()?);
            }
            sequence.has_feature_lists = true;
            sequence.lists.merge(parser, field.delimited()?, merge_steps)
        });
        parsed.map_err(|why| Error::malformed("SequenceExample", why))?;
        sequence.context.features.seal();
        sequence.lists.seal();
        sequence.context.has_unknown_fields = parser.saw_unknown_field;
        Ok(sequence)
    }

    /// Whether the record held fields that a `SequenceExample` does not have.
    pub fn has_unknown_fields(&self) -> bool {
        self.context.has_unknown_fields
    }

    /// Whether the record held a `FeatureLists` message, even an empty one.
    pub fn has_feature_lists(&self) -> bool {
        self.has_feature_lists
    }

    /// The features of the sequence as a whole.
    pub fn context(&self) -> &Example<'a> {
        &self.context
    }

    /// The steps of the list of this name, whatever they hold.
    pub fn get(&self, name: &str) -> Option<&[Feature<'a>]> {
        self.lists.get(name).map(Vec::as_slice)
    }

    /// Every list, in order of name.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&'a str, &[Feature<'a>])> {
        self.lists.iter().map(|(name, steps)| (name, steps.as_slice()))
    }

    /// The values at each step, however many. A missing list has no steps.
    ///
    /// # Errors
    /// A step is of another type.
    pub fn steps<T: Value<'a>>(&self, name: &str) -> Result<Vec<Vec<T>>, Error> {
        collect(name, self.get(name).unwrap_or_default(), None)
    }

    /// The `len` values at each step.
    ///
    /// # Errors
    /// The list is missing, or a step is of another type or length.
    #[doc(alias = "FixedLenSequenceFeature")]
    pub fn fixed_steps<T: Value<'a>>(&self, name: &str, len: usize) -> Result<Vec<Vec<T>>, Error> {
        let steps =
            self.get(name).ok_or_else(|| missing::<T>(name, self.iter().map(|(name, _)| name)))?;
        collect(name, steps, Some(len))
    }
}

fn merge_steps<'a>(
    steps: &mut Vec<Feature<'a>>,
    parser: &mut Parser,
    list: &'a [u8],
) -> Result<(), Malformed> {
    parser.fields(list, 1, |parser, field| {
        let mut step = Feature::default();
        step.merge(parser, field.delimited()?)?;
        steps.push(step);
        Ok(())
    })
}

fn collect<'a, T: Value<'a>>(
    name: &str,
    steps: &[Feature<'a>],
    len: Option<usize>,
) -> Result<Vec<Vec<T>>, Error> {
    let steps = steps.iter().map(|step| step.expect(name, len).map(Iterator::collect));
    steps.enumerate().map(|(index, step)| step.map_err(|error| error.at_step(index))).collect()
}

impl fmt::Debug for SequenceExample<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lists = fmt::from_fn(|f| f.debug_map().entries(self.iter()).finish());
        f.debug_struct("SequenceExample")
            .field("context", &self.context)
            .field("lists", &lists)
            .finish()
    }
}
