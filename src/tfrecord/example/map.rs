//! A protobuf map with string keys, in which the last of equal keys wins.

use smallvec::SmallVec;

use super::wire::{self, Malformed, Parser};

/// Up to this many entries live inline and are searched in place. A longer map
/// is sorted, so that look-ups stay fast and duplicates cannot pile up.
const SHORT: usize = 8;

#[derive(Clone)]
pub(super) struct Map<'a, V> {
    /// Keys are valid UTF-8.
    entries: SmallVec<[(&'a [u8], V); SHORT]>,
}

impl<'a, V: Default> Map<'a, V> {
    pub fn new() -> Self {
        Self { entries: SmallVec::new() }
    }

    /// The fast path: adds leading entries that are an ASCII key and then a value
    /// that `usual` accepts. Returns the rest.
    #[inline(always)]
    pub fn merge_usual(
        &mut self,
        mut message: &'a [u8],
        usual: impl Fn(&'a [u8]) -> Option<V>,
    ) -> &'a [u8] {
        let next = |message: &mut &'a [u8]| {
            let mut entry = wire::next_field(message, 1)?;
            let key = wire::next_field(&mut entry, 1).filter(|key| key.is_ascii())?;
            Some((key, usual(wire::only_field(entry, 2)?)?))
        };
        loop {
            let mut rest = message;
            let Some(entry) = next(&mut rest) else { return message };
            self.push(entry);
            message = rest;
        }
    }

    #[inline(always)]
    fn push(&mut self, entry: (&'a [u8], V)) {
        if self.entries.spilled() && self.entries.len() == self.entries.capacity() {
            self.make_room();
        }
        self.entries.push(entry);
    }

    #[cold]
    fn make_room(&mut self) {
        self.seal();
        self.entries.reserve(self.entries.len());
    }

    /// Adds the entries in field 1 of `message`. Call `seal` after the last.
    #[inline]
    pub fn merge(
        &mut self,
        parser: &mut Parser,
        message: &'a [u8],
        merge_value: impl Fn(&mut V, &mut Parser, &'a [u8]) -> Result<(), Malformed>,
    ) -> Result<(), Malformed> {
        parser.fields(message, 1, |parser, entry| {
            self.push((&[], V::default()));
            let (key, value) = self.entries.last_mut().expect("an entry was just pushed");
            parser.fields(entry.delimited()?, 2, |parser, field| {
                let body = field.delimited()?;
                if field.number == 2 {
                    return merge_value(value, parser, body);
                }
                *key = body;
                let is_text = body.is_ascii() || std::str::from_utf8(body).is_ok();
                is_text.then_some(()).ok_or("a feature's name is not UTF-8")
            })
        })
    }

    #[inline]
    pub fn seal(&mut self) {
        if self.entries.len() > SHORT {
            self.entries.reverse();
            self.entries.sort_by_key(|(key, _)| *key);
            self.entries.dedup_by_key(|(key, _)| *key);
        }
    }

    #[inline(always)]
    pub fn get(&self, name: &str) -> Option<&V> {
        let name = name.as_bytes();
        let place = if self.entries.len() > SHORT {
            self.entries.binary_search_by_key(&name, |(key, _)| key).ok()
        } else {
            // Names are short, so a call to memcmp would cost more than it saves.
            self.entries.iter().rposition(|(key, _)| {
                key.len() == name.len() && key.iter().zip(name).all(|(a, b)| a == b)
            })
        };
        place.map(|place| &self.entries[place].1)
    }

    /// In order of name.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&'a str, &V)> {
        let entries = self.entries.iter().rev();
        let mut entries: Vec<_> = entries
            .filter_map(|(key, value)| Some((std::str::from_utf8(key).ok()?, value)))
            .collect();
        entries.sort_by_key(|(key, _)| *key);
        entries.dedup_by_key(|(key, _)| *key);
        entries.into_iter()
    }
}
