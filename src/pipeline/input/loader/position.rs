//! Positions: a stored format. Frozen: a change to it, or to the order, needs a new version.
//!
//! Version 1 is one line of words: the name and the version; `files`, `sum` and the settings,
//! each as `name=value`; `at=EPOCH/GROUP/GIVEN`; and `crc=`, with the CRC-32C of what precedes
//! its space, in 8 hexadecimal digits.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;

use super::sequence::Place;
use crate::pipeline::error::Error;

const NAME: &str = "selvedge-position";
const VERSION: &str = "1";
/// Far more than any position has, so that a wrong path is not read whole.
const MOST_BYTES: u64 = 4096;

/// A point between two batches of a [`Loader`](super::Loader), with the files and settings
/// that it belongs to.
///
/// As text it is one line of about 150 bytes, with a version and a checksum. Keep that in your
/// own checkpoint, and `parse` it; or use [`save`](Self::save) and [`load`](Self::load).
#[derive(Clone, Debug, PartialEq, Eq)]
#[doc(alias = "checkpoint")]
pub struct Position {
    /// The words from `files` to the last setting.
    origin: Arc<str>,
    place: Place,
}

impl Position {
    /// The start. `settings` are all that decide the batches, by their names in the API.
    pub(super) fn start(files: usize, checksum: u32, settings: &[(&str, String)]) -> Self {
        let words: String =
            settings.iter().map(|(name, value)| format!(" {name}={value}")).collect();
        let origin = format!("files={files} sum={checksum:08x}{words}").into();
        Self { origin, place: Place::default() }
    }

    pub(super) fn move_to(&mut self, place: Place) {
        self.place = place;
    }

    /// Its place, if it belongs to the same files and settings as `start`.
    pub(super) fn place_after(&self, start: &Self) -> Result<Place, Error> {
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
            None if !files.is_empty() => "the position belongs to other files: their names, order, \
                                          sizes or contents differ"
                .to_owned(),
            None => format!(
                "the position belongs to other settings: it was taken with {}, and this loader has {}",
                saved.join(" "),
                own.join(" ")
            ),
        }))
    }

    /// Reads what [`save`](Self::save) wrote. It is `None` if there is no such file yet.
    ///
    /// # Errors
    /// [`InvalidConfig`](crate::ErrorKind::InvalidConfig) if the file is damaged or cannot be
    /// read, or if its folder is missing too, since a mistyped path must not restart a run.
    pub fn load(path: impl AsRef<Path>) -> Result<Option<Self>, Error> {
        let (path, mut bytes) = (path.as_ref(), Vec::new());
        let refuse =
            |cause| Error::invalid_because(format!("cannot resume from {}", path.display()), cause);
        let file = check_is_regular(path).and_then(|()| File::open(path));
        match file.and_then(|file| file.take(MOST_BYTES).read_to_end(&mut bytes)) {
            Ok(_) => String::from_utf8_lossy(&bytes)
                .parse()
                .map(Some)
                .map_err(|why: Error| refuse(why.to_string().into())),
            Err(error) if error.kind() != io::ErrorKind::NotFound || path.is_symlink() => {
                Err(refuse(error.into()))
            }
            Err(_) if folder_of(path).is_dir() => Ok(None),
            Err(_) => Err(refuse("its folder does not exist".into())),
        }
    }

    /// Writes it in one step: after a crash, the file has the old position or the new one.
    ///
    /// # Errors
    /// The file's folder cannot be written, or the path is not that of a regular file.
    pub fn save(&self, path: impl AsRef<Path>) -> io::Result<()> {
        let path = path.as_ref();
        let save = || {
            // Through a symbolic link, it is the target that is replaced.
            let path = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
            check_is_regular(&path)?;
            // Opened by hand, to get the usual permissions and not a temporary file's.
            let open = |draft: &Path| File::create_new(draft);
            let mut draft =
                tempfile::Builder::new().prefix(".selvedge-").make_in(folder_of(&path), open)?;
            draft.write_all(format!("{self}\n").as_bytes())?;
            draft.as_file().sync_all()?;
            Ok(draft.persist(path).map(drop)?)
        };
        save().map_err(|error: io::Error| {
            io::Error::new(
                error.kind(),
                format!("cannot save the position to {}: {error}", path.display()),
            )
        })
    }
}

/// Opening a pipe would wait, and a device must not be replaced.
fn check_is_regular(path: &Path) -> io::Result<()> {
    match path.exists() && !path.is_file() {
        true => Err(io::Error::other("it is not a regular file")),
        false => Ok(()),
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn checksum(text: &str) -> String {
    format!("{:08x}", crc32c::crc32c(text.as_bytes()))
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Place { epoch, group, given } = self.place;
        let text = format!("{NAME} {VERSION} {} at={epoch}/{group}/{given}", self.origin);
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
        if version != VERSION {
            return Err(Error::invalid(format!(
                "the position has version {version:?}; this selvedge reads version {VERSION}"
            )));
        }
        let (words, _) = text
            .rsplit_once(" crc=")
            .filter(|(words, crc)| checksum(words) == *crc)
            .ok_or_else(|| damaged("its checksum is missing or wrong"))?;
        let fields = || {
            let (origin, place) = words.splitn(3, ' ').nth(2)?.rsplit_once(" at=")?;
            let [epoch, group, given] = Vec::from_iter(place.split('/'))[..] else { return None };
            let place = Place {
                epoch: epoch.parse().ok()?,
                group: group.parse().ok()?,
                given: given.parse().ok()?,
            };
            Some(Self { origin: origin.into(), place })
        };
        fields().ok_or_else(|| damaged("its place is not three numbers"))
    }
}
