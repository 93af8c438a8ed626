//! Examples in protobuf's canonical JSON.

use base64::prelude::{Engine, BASE64_STANDARD};
use selvedge::example::{Example, Feature, SequenceExample};
use serde_json::{json, Map, Value};

use crate::terminal::is_unsafe;

/// JSON lets some control characters through raw; a terminal should not get them.
pub fn escape_unsafe(json: &str) -> String {
    if !json.contains(is_unsafe) {
        return json.to_owned();
    }
    json.chars()
        .map(|c| if is_unsafe(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() })
        .collect()
}

/// An object of the fields that are present.
fn object<const N: usize>(fields: [(&str, Option<Value>); N]) -> Value {
    fields.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

/// A message whose one field repeats, and is left out when empty.
fn repeated(name: &str, values: impl Iterator<Item = Value>) -> Value {
    object([(
        name,
        Some(Vec::from_iter(values)).filter(|values| !values.is_empty()).map(Value::Array),
    )])
}

fn map<'a>(name: &str, entries: impl Iterator<Item = (&'a str, Value)>) -> Value {
    let entries: Map<_, _> = entries.map(|(key, value)| (key.to_owned(), value)).collect();
    object([(name, (!entries.is_empty()).then_some(entries.into()))])
}

fn float(value: f32) -> Value {
    match value {
        f32::INFINITY => json!("Infinity"),
        f32::NEG_INFINITY => json!("-Infinity"),
        _ if value.is_nan() => json!("NaN"),
        _ => {
            // The shortest digits, unless reading them as a double and then
            // narrowing would round twice.
            let short =
                format!("{value:e}").parse::<f64>().ok().filter(|&short| short as f32 == value);
            json!(short.unwrap_or(value.into()))
        }
    }
}

fn feature(feature: &Feature<'_>) -> Value {
    object([
        (
            "bytesList",
            feature.values::<&[u8]>().map(|values| {
                repeated("value", values.map(|bytes| BASE64_STANDARD.encode(bytes).into()))
            }),
        ),
        ("floatList", feature.values().map(|values| repeated("value", values.map(float)))),
        (
            "int64List",
            feature
                .values::<i64>()
                .map(|values| repeated("value", values.map(|value| value.to_string().into()))),
        ),
    ])
}

fn features(example: &Example<'_>) -> Option<Value> {
    example
        .has_features()
        .then(|| map("feature", example.iter().map(|(name, values)| (name, feature(values)))))
}

pub fn example(example: &Example<'_>) -> Value {
    object([("features", features(example))])
}

pub fn sequence_example(sequence: &SequenceExample<'_>) -> Value {
    let lists =
        sequence.iter().map(|(name, steps)| (name, repeated("feature", steps.iter().map(feature))));
    object([
        ("context", features(sequence.context())),
        ("featureLists", sequence.has_feature_lists().then(|| map("featureList", lists))),
    ])
}
