//! Catching up with a position.
//!
//! It goes through the position's run again with the records unparsed, and then parses those
//! that are left in the shuffle buffer.
//!
//! - Exact: if those records are not the ones that the position was taken after, it is refused.

use std::collections::btree_map::{BTreeMap, Entry};
use std::collections::BTreeSet;
use std::sync::Arc;

use super::checksum::Checksum;
use super::part_file::{parse_copy, Parse, PartFile};
use super::plan::{Plan, Visit};
use super::sequence::{Place, Sequence, Step};
use crate::pipeline::backend::Backend;
use crate::pipeline::error::{BoxError, Error};
use crate::pipeline::input::record_file::{names_of, Opener};
use crate::tfrecord::record;

/// By part, the files that are partly read.
pub(super) type OpenFiles = BTreeMap<usize, PartFile>;

struct Unparsed {
    bytes: Vec<u8>,
    part: usize,
    position: record::Position,
}

/// `expected` is of the records that the run had read. A position of version 1 has none.
pub(super) fn catch_up<T, B: Backend>(
    plan: &Arc<Plan>,
    place: Place,
    expected: Option<Checksum>,
    opener: &Opener,
    parse: &Parse<T>,
) -> Result<(Sequence<T>, OpenFiles), Error> {
    let (mut sequence, mut files) = (Sequence::before(plan.clone(), place), OpenFiles::new());
    let (mut spare, mut visited) = (Vec::new(), BTreeSet::new());
    for _ in 0..place.given {
        let step = sequence.next(|Visit { part, .. }| -> Result<_, BoxError> {
            let file = match files.entry(part) {
                Entry::Occupied(open) => open.into_mut(),
                Entry::Vacant(closed) => {
                    visited.insert(part);
                    closed.insert(PartFile::open(&plan.parts[part], opener)?)
                }
            };
            let mut bytes: Vec<u8> = std::mem::take(&mut spare);
            let copy = |record: &[u8]| {
                record.clone_into(&mut bytes);
                Ok(())
            };
            if file.read(copy)?.is_none() {
                files.remove(&part);
                return Ok(None);
            }
            let (position, checksum) = (file.file().position(), file.file().checksum());
            Ok(Some((Unparsed { bytes, part, position }, checksum)))
        });
        match step.map_err(|cause| Error::failed(None, cause))? {
            Step::Item(skipped) if sequence.is_in_run_of(place) => spare = skipped.bytes,
            _ => return Err(refusal(plan, visited, "too few records to reach it")),
        }
    }
    if let Some(expected) = expected.filter(|&expected| expected != sequence.checksum()) {
        let (found, all) = (sequence.checksum(), visited.iter().copied());
        let alone = BTreeSet::from_iter(all.filter(|&part| expected.could_differ_by(found, part)));
        let suspects = if alone.is_empty() { visited } else { alone };
        return Err(refusal(plan, suspects, "other records than were read before it"));
    }
    let parse = |Unparsed { bytes, part, position }| {
        parse_copy::<T, B>(parse, &bytes, &plan.parts[part], position)
            .map_err(|cause| Error::failed(None, cause))
    };
    Ok((sequence.try_map(parse)?, files))
}

fn refusal(plan: &Plan, suspects: BTreeSet<usize>, what: &str) -> Error {
    let which =
        if suspects.len() == 1 { "this file has" } else { "one or more of these files have" };
    let names = names_of(suspects.into_iter().map(|part| &plan.parts[part].entry.path));
    Error::invalid(format!("the position belongs to other files: {which} {what}: {names}"))
}
