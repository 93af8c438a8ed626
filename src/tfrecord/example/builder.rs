//! Writing examples, in protobuf's deterministic encoding.

use std::collections::BTreeMap;

use super::value::Kind;
use super::wire::{put_delimited, put_varint};

/// Builds a `tf.train.Example`. Setting a name again replaces its values.
///
/// The module's documentation has an example.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct ExampleBuilder(Entries);

/// Builds a `tf.train.SequenceExample`. Setting a name again replaces its steps.
///
/// [`SequenceExample`](super::SequenceExample) has an example.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct SequenceExampleBuilder {
    context: ExampleBuilder,
    lists: Entries,
}

/// Names, each with its encoded value.
type Entries = BTreeMap<String, Vec<u8>>;

impl ExampleBuilder {
    /// An example with no features.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets an `int64_list`.
    pub fn int64s(self, name: impl Into<String>, values: impl IntoIterator<Item = i64>) -> Self {
        self.with(name, int64_feature(values))
    }

    /// Sets a `float_list`.
    pub fn floats(self, name: impl Into<String>, values: impl IntoIterator<Item = f32>) -> Self {
        self.with(name, float_feature(values))
    }

    /// Sets a `bytes_list`. Each value is a whole byte string.
    pub fn bytes(
        self,
        name: impl Into<String>,
        values: impl IntoIterator<Item: AsRef<[u8]>>,
    ) -> Self {
        self.with(name, bytes_feature(values))
    }

    /// The record's payload.
    #[must_use]
    pub fn encode(&self) -> Vec<u8> {
        delimited(1, &encode_map(&self.0))
    }

    fn with(mut self, name: impl Into<String>, feature: Vec<u8>) -> Self {
        self.0.insert(name.into(), feature);
        self
    }
}

impl SequenceExampleBuilder {
    /// A sequence with this context, and no lists.
    pub fn new(context: ExampleBuilder) -> Self {
        Self { context, lists: Entries::new() }
    }

    /// Sets a list with an `int64_list` at each step.
    pub fn int64_steps(
        self,
        name: impl Into<String>,
        steps: impl IntoIterator<Item: IntoIterator<Item = i64>>,
    ) -> Self {
        self.with(name, steps.into_iter().map(int64_feature))
    }

    /// Sets a list with a `float_list` at each step.
    pub fn float_steps(
        self,
        name: impl Into<String>,
        steps: impl IntoIterator<Item: IntoIterator<Item = f32>>,
    ) -> Self {
        self.with(name, steps.into_iter().map(float_feature))
    }

    /// Sets a list with a `bytes_list` at each step.
    pub fn bytes_steps(
        self,
        name: impl Into<String>,
        steps: impl IntoIterator<Item: IntoIterator<Item: AsRef<[u8]>>>,
    ) -> Self {
        self.with(name, steps.into_iter().map(bytes_feature))
    }

    /// The record's payload.
    #[must_use]
    pub fn encode(&self) -> Vec<u8> {
        let mut record = self.context.encode();
        put_delimited(&mut record, 2, &encode_map(&self.lists));
        record
    }

    fn with(mut self, name: impl Into<String>, steps: impl Iterator<Item = Vec<u8>>) -> Self {
        self.lists.insert(name.into(), repeated(steps));
        self
    }
}

fn delimited(number: u32, body: &[u8]) -> Vec<u8> {
    let mut field = Vec::new();
    put_delimited(&mut field, number, body);
    field
}

/// A message whose field 1 repeats.
fn repeated(bodies: impl IntoIterator<Item: AsRef<[u8]>>) -> Vec<u8> {
    let mut message = Vec::new();
    bodies.into_iter().for_each(|body| put_delimited(&mut message, 1, body.as_ref()));
    message
}

fn encode_map(entries: &Entries) -> Vec<u8> {
    repeated(entries.iter().map(|(name, value)| {
        let mut entry = delimited(1, name.as_bytes());
        put_delimited(&mut entry, 2, value);
        entry
    }))
}

fn packed_feature(kind: Kind, run: Vec<u8>) -> Vec<u8> {
    delimited(kind.field_number(), &repeated(Some(run).filter(|run| !run.is_empty())))
}

fn int64_feature(values: impl IntoIterator<Item = i64>) -> Vec<u8> {
    let mut run = Vec::new();
    values.into_iter().for_each(|value| put_varint(&mut run, value.cast_unsigned()));
    packed_feature(Kind::Int64, run)
}

fn float_feature(values: impl IntoIterator<Item = f32>) -> Vec<u8> {
    packed_feature(Kind::Float, values.into_iter().flat_map(f32::to_le_bytes).collect())
}

fn bytes_feature(values: impl IntoIterator<Item: AsRef<[u8]>>) -> Vec<u8> {
    delimited(Kind::Bytes.field_number(), &repeated(values))
}
