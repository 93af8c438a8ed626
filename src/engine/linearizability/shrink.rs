//! Looks for a smaller program that fails in the same way.

use std::collections::BTreeSet;

use super::draws::{Draw, Source};
use super::program::Place;
use super::Model;

/// An argument of 64 bits takes as many steps to halve.
const MOST_STEPS_PER_CALL: usize = 140;

/// Returns the last program for which `fails` was true, or else `draws`.
pub(super) fn shrink<M: Model>(
    source: &Source<'_, M>,
    mut draws: Vec<Draw>,
    fails: &mut dyn FnMut(&[Draw]) -> bool,
) -> Vec<Draw> {
    let has_roles = source.generator.has_roles;
    let restructure = |draws: &mut Vec<Draw>, fails: &mut dyn FnMut(&[Draw]) -> bool| {
        while let Some(smaller) = smaller_than(draws, has_roles).into_iter().find(|own| fails(own))
        {
            *draws = smaller;
        }
    };
    restructure(&mut draws, fails);
    for index in 0..draws.len() {
        simplify(source, &mut draws, index, fails);
    }
    restructure(&mut draws, fails);
    draws
}

/// Those that lack one call or two, have one more among those that come first, or have two
/// threads' calls in one.
fn smaller_than(draws: &[Draw], has_roles: bool) -> Vec<Vec<Draw>> {
    let without = |removed: [usize; 2]| {
        let kept = draws.iter().enumerate().filter(|(index, _)| !removed.contains(index));
        kept.map(|(_, draw)| draw.clone()).collect()
    };
    let singles = (0..draws.len()).rev().map(|index| [index; 2]);
    let pairs = (0..draws.len()).flat_map(|second| (0..second).map(move |first| [first, second]));
    let mut smaller: Vec<Vec<Draw>> = singles.chain(pairs).map(without).collect();
    let first_calls = draws.iter().filter(|draw| draw.place == Place::First).count();
    for (index, draw) in draws.iter().enumerate() {
        let may_move = matches!(draw.place, Place::Thread(own) if own == 0 || !has_roles);
        if may_move && draws[..index].iter().all(|earlier| earlier.place != draw.place) {
            let mut moved: Vec<Draw> = without([index; 2]);
            moved.insert(first_calls, Draw { place: Place::First, ..draw.clone() });
            smaller.push(moved);
        }
    }
    let threads = draws.iter().map(|draw| draw.place);
    let threads = BTreeSet::from_iter(threads.filter(|own| matches!(own, Place::Thread(_))));
    for &earlier in threads.iter().filter(|_| !has_roles) {
        for &later in threads.iter().filter(|&&later| later != earlier) {
            let mut merged = draws.to_vec();
            merged.sort_by_key(|draw| draw.place == later);
            let own = merged.iter_mut().filter(|draw| [earlier, later].contains(&draw.place));
            own.for_each(|draw| draw.place = earlier.min(later));
            smaller.push(merged);
        }
    }
    smaller
}

/// Shrinks one operation as proptest would.
fn simplify<M: Model>(
    source: &Source<'_, M>,
    draws: &mut [Draw],
    index: usize,
    fails: &mut dyn FnMut(&[Draw]) -> bool,
) {
    if draws[index].place == Place::Last {
        return;
    }
    let (mut tried, mut has_failed) = (draws.to_vec(), true);
    for _ in 0..MOST_STEPS_PER_CALL {
        tried[index] = tried[index].then(has_failed);
        if !matches!(source.op(&tried[index]), Ok(Some(_))) {
            return;
        }
        has_failed = fails(&tried);
        if has_failed {
            draws[index] = tried[index].clone();
        }
    }
}
