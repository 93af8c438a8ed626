//! Telling what kind of message a record holds.

use selvedge::example::{Example, SequenceExample};

/// Protobuf skips unknown fields, so nearly anything parses as an empty example.
/// A record counts as one only if nothing was skipped.
pub struct Message<'a> {
    pub kind: &'static str,
    /// An `Example` is the context of a `SequenceExample`, on the wire.
    pub content: Option<SequenceExample<'a>>,
}

impl<'a> Message<'a> {
    pub fn identify(record: &'a [u8]) -> Self {
        let other = Self { kind: "not an Example or SequenceExample", content: None };
        let Ok(sequence) = SequenceExample::parse(record) else {
            // Field 2 may hold something else, beside an example's features.
            let partly = Example::parse(record).is_ok_and(|example| example.iter().len() > 0);
            return if partly {
                Self { kind: "not a whole Example; try --as example", ..other }
            } else {
                other
            };
        };
        let is_empty = sequence.context().iter().len() + sequence.iter().len() == 0;
        let kind = match (sequence.has_unknown_fields(), sequence.has_feature_lists()) {
            _ if record.is_empty() => "empty",
            (false, false) => "Example",
            (false, true) => "SequenceExample",
            (true, _) if is_empty => return other,
            (true, _) => "has unknown fields, not shown, so it may not be an Example",
        };
        Self { kind, content: Some(sequence) }
    }
}
