//! `records stats`.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;

use selvedge::example::{Feature, Kind};
use selvedge::protocol::text::{counted, grouped, safe};

use super::message::Message;
use super::scan::{Flow, Input, Scan};
use crate::terminal::columns;

/// Data that uses values as names would otherwise need memory without limit.
const MOST_FEATURES: usize = 10_000;
const LONGEST_NAME: usize = 200;

#[derive(Default)]
struct Spread {
    count: u64,
    total: u64,
    least: u64,
    most: u64,
}

impl Spread {
    fn add(&mut self, value: usize) {
        let value = value as u64;
        self.least = if self.count == 0 { value } else { self.least.min(value) };
        (self.count, self.total, self.most) =
            (self.count + 1, self.total + value, self.most.max(value));
    }

    fn describe(&self) -> String {
        match self.count {
            0 => String::new(),
            _ if self.least == self.most => grouped(self.least),
            count => format!(
                "{} to {}, mean {:.1}",
                grouped(self.least),
                grouped(self.most),
                self.total as f64 / count as f64
            ),
        }
    }
}

#[derive(Default)]
struct Usage {
    records: u64,
    lengths: Spread,
    string_sizes: Spread,
    steps: Spread,
}

#[derive(Default)]
struct Tally {
    sizes: Spread,
    messages: BTreeMap<&'static str, u64>,
    /// By name, then by whether it is a feature list, and kind.
    features: BTreeMap<String, BTreeMap<(bool, Option<Kind>), Usage>>,
    has_more_features: bool,
}

impl Tally {
    fn add(&mut self, record: &[u8]) {
        let Message { kind, content } = Message::identify(record);
        self.sizes.add(record.len());
        *self.messages.entry(kind).or_default() += 1;
        let Some(sequence) = content else { return };
        for (name, feature) in sequence.context().iter() {
            self.add_feature(name, false, std::slice::from_ref(feature));
        }
        for (name, steps) in sequence.iter() {
            self.add_feature(name, true, steps);
        }
    }

    fn add_feature(&mut self, name: &str, is_list: bool, steps: &[Feature<'_>]) {
        let name = &*shortened(name);
        if self.features.len() >= MOST_FEATURES && !self.features.contains_key(name) {
            self.has_more_features = true;
            return;
        }
        let kind = steps.iter().find_map(Feature::kind);
        let usage =
            self.features.entry(name.to_owned()).or_default().entry((is_list, kind)).or_default();
        usage.records += 1;
        if is_list {
            usage.steps.add(steps.len());
        }
        for step in steps {
            usage.lengths.add(step.len());
            step.values::<&[u8]>()
                .into_iter()
                .flatten()
                .for_each(|bytes| usage.string_sizes.add(bytes.len()));
        }
    }

    fn render(&self, scan: &Scan) -> String {
        let mut text = safe(&format!("{}: {}", scan.path.display(), scan.contents())) + "\n";
        if scan.records > 0 {
            text += &format!(
                "payloads: {} in all; each {}\n",
                counted(self.sizes.total, "byte"),
                self.sizes.describe()
            );
        }
        text.extend(
            self.messages
                .iter()
                .map(|(kind, &count)| format!("{}: {kind}\n", counted(count, "record"))),
        );
        let mut rows =
            vec![["feature", "type", "records", "length", "bytes per value", "steps"]
                .map(str::to_owned)];
        for (name, usages) in &self.features {
            rows.extend(usages.iter().map(|((_, kind), usage)| {
                let kind = kind.map_or("no kind".to_owned(), |kind| kind.to_string());
                [
                    name.clone(),
                    kind,
                    grouped(usage.records),
                    usage.lengths.describe(),
                    usage.string_sizes.describe(),
                    usage.steps.describe(),
                ]
            }));
        }
        if rows.len() > 1 {
            text += &columns(&rows, &[2]);
        }
        if self.has_more_features {
            text += &format!(
                "only the first {} feature names are listed\n",
                grouped(MOST_FEATURES as u64)
            );
        }
        text
    }
}

/// A long name's start, with its length and checksum to keep it distinct.
fn shortened(name: &str) -> Cow<'_, str> {
    if name.len() <= LONGEST_NAME {
        return name.into();
    }
    let start = &name[..name.floor_char_boundary(LONGEST_NAME / 4)];
    let (size, checksum) = (counted(name.len() as u64, "byte"), crc32c::crc32c(name.as_bytes()));
    format!("{start}... ({size}, {checksum:08x})").into()
}

pub fn run(input: &Input, path: &Path, out: &mut impl Write) -> (Scan, io::Result<()>) {
    let mut tally = Tally::default();
    let scan = input.scan(path, true, |record, _| {
        tally.add(record);
        Flow::Continue(())
    });
    let has_nothing_to_say = scan.records == 0 && scan.error.is_some();
    let printed =
        if has_nothing_to_say { Ok(()) } else { writeln!(out, "{}", tally.render(&scan)) };
    (scan, printed)
}
