//! JSON lines, written as they are made, and examples in protobuf's canonical form.

use std::io::{self, Write};

use base64::display::Base64Display;
use base64::prelude::BASE64_STANDARD;
use selvedge::example::{Example, Feature, SequenceExample};
use selvedge::protocol::text::is_unsafe;
use serde::{Serialize, Serializer};

pub fn write_line(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    value.serialize(&mut serde_json::Serializer::with_formatter(&mut *out, SafeForTerminals))?;
    writeln!(out)
}

/// JSON lets some control characters through raw; a terminal should not get them.
struct SafeForTerminals;

impl serde_json::ser::Formatter for SafeForTerminals {
    fn write_string_fragment<W: ?Sized + Write>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        let mut written = 0;
        for (at, c) in text.char_indices().filter(|&(_, c)| is_unsafe(c)) {
            write!(out, "{}\\u{:04x}", &text[written..at], u32::from(c))?;
            written = at + c.len_utf8();
        }
        out.write_all(&text.as_bytes()[written..])
    }
}

/// A message whose one field is a list, which is left out when it is empty.
struct List<F>(&'static str, F);

/// The same for a map.
struct Map<F>(&'static str, F);

/// What a function yields, as a JSON array.
struct Array<F>(F);

/// The pairs that a function yields, as a JSON object.
struct Object<F>(F);

/// A value, as a JSON string.
struct Text<T>(T);

struct Float(f32);

struct Values<'f, 'a>(&'f Feature<'a>);

impl<F: Fn() -> I, I: ExactSizeIterator<Item: Serialize>> Serialize for List<F> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_map((self.1().len() > 0).then_some((self.0, Array(&self.1))))
    }
}

impl<'a, F: Fn() -> I, I: ExactSizeIterator<Item = (&'a str, V)>, V: Serialize> Serialize
    for Map<F>
{
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_map((self.1().len() > 0).then_some((self.0, Object(&self.1))))
    }
}

impl<F: Fn() -> I, I: Iterator<Item: Serialize>> Serialize for Array<F> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_seq(self.0())
    }
}

impl<'a, F: Fn() -> I, I: Iterator<Item = (&'a str, V)>, V: Serialize> Serialize for Object<F> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_map(self.0())
    }
}

impl<T: std::fmt::Display> Serialize for Text<T> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(&self.0)
    }
}

impl Serialize for Float {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            f32::INFINITY => out.serialize_str("Infinity"),
            f32::NEG_INFINITY => out.serialize_str("-Infinity"),
            value if value.is_nan() => out.serialize_str("NaN"),
            value => {
                // The shortest digits, unless reading them as a double and then
                // narrowing would round twice.
                let short =
                    format!("{value:e}").parse::<f64>().ok().filter(|&short| short as f32 == value);
                out.serialize_f64(short.unwrap_or(value.into()))
            }
        }
    }
}

impl Serialize for Values<'_, '_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let base64 = |bytes| Text(Base64Display::new(bytes, &BASE64_STANDARD));
        if let Some(values) = self.0.values::<&[u8]>() {
            out.collect_map([("bytesList", List("value", || values.clone().map(base64)))])
        } else if let Some(values) = self.0.values::<f32>() {
            out.collect_map([("floatList", List("value", || values.clone().map(Float)))])
        } else {
            let list = self
                .0
                .values::<i64>()
                .map(|values| List("value", move || values.clone().map(Text)));
            out.collect_map(list.map(|list| ("int64List", list)))
        }
    }
}

fn features<'e, 'a>(example: &'e Example<'a>) -> Option<impl Serialize + use<'e, 'a>> {
    let entries = || example.iter().map(|(name, feature)| (name, Values(feature)));
    example.has_features().then_some(Map("feature", entries))
}

pub fn example<'e, 'a>(example: &'e Example<'a>) -> impl Serialize + use<'e, 'a> {
    Object(|| features(example).map(|features| ("features", features)).into_iter())
}

pub fn sequence_example<'e, 'a>(sequence: &'e SequenceExample<'a>) -> impl Serialize + use<'e, 'a> {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Message<C, L> {
        #[serde(skip_serializing_if = "Option::is_none")]
        context: Option<C>,
        #[serde(skip_serializing_if = "Option::is_none")]
        feature_lists: Option<L>,
    }

    let lists = || {
        sequence.iter().map(|(name, steps)| (name, List("feature", || steps.iter().map(Values))))
    };
    Message {
        context: features(sequence.context()),
        feature_lists: sequence.has_feature_lists().then_some(Map("featureList", lists)),
    }
}
