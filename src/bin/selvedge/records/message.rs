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
        let (context, lists) = (sequence.context().iter(), sequence.iter());
        let entries: Vec<_> = context
            .map(|(name, feature)| (name, std::slice::from_ref(feature)))
            .chain(lists)
            .collect();
        let has_values =
            entries.iter().flat_map(|(_, steps)| *steps).any(|step| step.kind().is_some());
        // Another message's nested fields can pass for names.
        let has_odd_names = entries.iter().any(|(name, _)| name.contains(char::is_control));
        let kind = match (sequence.has_unknown_fields(), sequence.has_feature_lists()) {
            _ if record.is_empty() => "empty",
            (has_unknown, _) if !has_values && (has_unknown || has_odd_names) => return other,
            (true, _) => "has unknown fields, not shown, so it may not be an Example",
            _ if !has_values => "has no values, so it may not be an Example",
            (false, false) => "Example",
            (false, true) => "SequenceExample",
        };
        Self { kind, content: Some(sequence) }
    }
}
