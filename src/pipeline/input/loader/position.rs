//! Positions: a stored format. Frozen: a change to it, or to the order, needs a new version.
//!
//! It is one line of words: the name and the version; `files`, `sum` and the settings, each as
//! `name=value`; `at=EPOCH/GROUP/GIVEN`; and `crc=`, with the CRC-32C of what precedes its space, in
//! 8 hexadecimal digits. Version 2 also has `each=`, `shards=` and `read=` before `crc=`, with the
//! checksums of `checksum.rs`.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use super::catalog::Catalog;
use super::checksum::Checksums;
use super::sequence::Place;
use crate::pipeline::error::Error;

const NAME: &str = "selvedge-position";

/// A point between two batches of a [`Loader`](super::Loader), with the files and settings
/// that it belongs to.
///
/// As text it is one line of about 230 bytes, with a version and a checksum. Keep that in your
/// own checkpoint, and `parse` it; or use [`save`](Self::save) and [`load`](Self::load).
#[derive(Clone, Debug, PartialEq, Eq)]
#[doc(alias = "checkpoint")]
pub struct Position {
    /// The words from `files` to the last setting.
    origin: Arc<str>,
    place: Place,
    /// `None` in version 1.
    checksums: Option<Checksums>,
}

impl Position {
    /// The start. `settings` are all that decide the batches, by their names in the API.
    pub(super) fn start(files: usize, checksum: u32, settings: &[(&str, String)]) -> Self {
        let words: String =
            settings.iter().map(|(name, value)| format!(" {name}={value}")).collect();
        let origin = format!("files={files} sum={checksum:08x}{words}").into();
        Self { origin, place: Place::default(), checksums: None }
    }

    pub(super) fn move_to(&mut self, place: Place, checksums: Checksums) {
        (self.place, self.checksums) = (place, Some(checksums));
    }

    pub(super) fn checksums(&self) -> Option<Checksums> {
        self.checksums
    }

    /// Its place, if it belongs to the same files and settings as `start`, which is that of `catalog`.
    pub(super) fn place_after(&self, start: &Self, catalog: &Catalog) -> Result<Place, Error> {
        if self.origin == start.origin {
            return Ok(self.place);
        }
        let pairs = self.origin.split(' ').zip(start.origin.split(' '));
        let (files, settings): (Vec<_>, Vec<_>) = pairs
            .filter(|(saved, own)| saved != own)
            .partition(|(_, own)| own.starts_with("files=") || own.starts_with("sum="));
        let (saved, own): (Vec<_>, Vec<_>) = settings.into_iter().unzip();
        let counts = files
            .first()
            .and_then(|(saved, own)| saved.strip_prefix("files=").zip(own.strip_prefix("files=")));
        Err(Error::invalid(match counts {
            Some((saved, own)) => format!(
                "the position belongs to other files: their number was {saved}, and this loader has {own}"
            ),
            None if !files.is_empty() => {
                let changed = self.checksums.and_then(|own| catalog.only_change_since(own.each));
                format!(
                    "the position belongs to other files: their names, order, sizes or contents differ{}",
                    changed.map(|path| format!(", at {}", path.display())).unwrap_or_default()
                )
            }
            None => format!(
                "the position belongs to other settings: it was taken with {}, and this loader has {}",
                saved.join(" "),
                own.join(" ")
            ),
        }))
    }
}

fn checksum(text: &str) -> String {
    format!("{:08x}", crc32c::crc32c(text.as_bytes()))
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Place { epoch, group, given } = self.place;
        let words = format!("{} at={epoch}/{group}/{given}", self.origin);
        let text = match self.checksums {
            Some(Checksums { each, shards, read }) => {
                format!("{NAME} 2 {words} each={each} shards={shards:08x} read={read}")
            }
            None => format!("{NAME} 1 {words}"),
        };
        write!(f, "{text} crc={}", checksum(&text))
    }
}

impl FromStr for Position {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let damaged = |why: &str| Error::invalid(format!("the position is damaged: {why}"));
        let text = text.trim();
        if text.is_empty() {
            return Err(damaged("it is empty"));
        }
        let version = match text.split(' ').take(2).collect::<Vec<_>>()[..] {
            [NAME, version] => version,
            _ => return Err(damaged(&format!("it does not begin with {NAME:?} and a version"))),
        };
        if !matches!(version, "1" | "2") {
            return Err(Error::invalid(format!(
                "the position has version {version:?}; this selvedge reads versions 1 and 2"
            )));
        }
        let (words, _) = text
            .rsplit_once(" crc=")
            .filter(|(words, crc)| checksum(words) == *crc)
            .ok_or_else(|| damaged("its checksum is missing or wrong"))?;
        let fields = || {
            let (origin, place) = words.splitn(3, ' ').nth(2)?.rsplit_once(" at=")?;
            let (place, checksums) = match (version, &Vec::from_iter(place.split(' '))[..]) {
                ("1", &[place]) => (place, None),
                ("2", &[place, each, shards, read]) => {
                    let each = each.strip_prefix("each=")?.parse().ok()?;
                    let shards = u32::from_str_radix(shards.strip_prefix("shards=")?, 16).ok()?;
                    let read = read.strip_prefix("read=")?.parse().ok()?;
                    (place, Some(Checksums { each, shards, read }))
                }
                _ => return None,
            };
            let [epoch, group, given] = Vec::from_iter(place.split('/'))[..] else { return None };
            let place = Place {
                epoch: epoch.parse().ok()?,
                group: group.parse().ok()?,
                given: given.parse().ok()?,
            };
            Some(Self { origin: origin.into(), place, checksums })
        };
        fields().ok_or_else(|| damaged("its place is malformed"))
    }
}
