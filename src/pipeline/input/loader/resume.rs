//! Catching up with a position.
//!
//! It goes through the position's run again with the records unparsed, and then parses those
//! that are left in the shuffle buffer.

use std::collections::btree_map::{BTreeMap, Entry};
use std::sync::Arc;

use super::part_file::{parse_copy, Parse, PartFile};
use super::plan::{Plan, Visit};
use super::sequence::{Place, Sequence, Step};
use crate::pipeline::backend::Backend;
use crate::pipeline::error::{BoxError, Error};
use crate::pipeline::input::record_file::Opener;
use crate::record;

/// By part, the files that are partly read.
pub(super) type OpenFiles = BTreeMap<usize, PartFile>;

struct Unparsed {
    bytes: Vec<u8>,
    part: usize,
    position: record::Position,
}

pub(super) fn catch_up<T, B: Backend>(
    plan: &Arc<Plan>,
    place: Place,
    opener: &Opener,
    parse: &Parse<T>,
) -> Result<(Sequence<T>, OpenFiles), Error> {
    let (mut sequence, mut files) = (Sequence::before(plan.clone(), place), OpenFiles::new());
    let mut spare = Vec::new();
    for _ in 0..place.given {
        let step = sequence.next(|Visit { part, .. }| -> Result<_, BoxError> {
            let file = match files.entry(part) {
                Entry::Occupied(open) => open.into_mut(),
                Entry::Vacant(closed) => closed.insert(PartFile::open(&plan.parts[part], opener)?),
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
            Ok(Some(Unparsed { bytes, part, position: file.file().position() }))
        });
        match step.map_err(|cause| Error::failed(None, cause))? {
            Step::Item(skipped) if sequence.is_in_run_of(place) => spare = skipped.bytes,
            _ => {
                return Err(Error::invalid(
                    "the position belongs to other files: these have too few records to reach it",
                ))
            }
        }
    }
    let parse = |Unparsed { bytes, part, position }| {
        parse_copy::<T, B>(parse, &bytes, &plan.parts[part], position)
            .map_err(|cause| Error::failed(None, cause))
    };
    Ok((sequence.try_map(parse)?, files))
}
