//! Which modelled object each descriptor number stands for.

use std::cell::RefCell;
use std::ffi::c_int;
use std::ops::RangeInclusive;
use std::rc::Rc;

use selvedge_engine::exec::Context;
use selvedge_kernel::{Descriptor, Network};

struct Table {
    open: Vec<Option<Rc<dyn Descriptor>>>,
    network: Option<Rc<Network>>,
    /// It changes whenever any number, a file's too, may have come to stand for something else.
    generation: u64,
    is_output_redirected: bool,
}

struct OfSchedule(RefCell<Table>);

// SAFETY: only a holder of the `Context` uses it, and that never leaves the one OS thread on which a
// process's schedule runs. A thread-local would not do, since each model thread has its own.
unsafe impl Sync for OfSchedule {}

fn with<R>(_: &Context, work: impl FnOnce(&mut Table) -> R) -> R {
    static TABLE: OfSchedule = OfSchedule(RefCell::new(Table {
        open: Vec::new(),
        network: None,
        generation: 0,
        is_output_redirected: false,
    }));
    work(&mut TABLE.0.borrow_mut())
}

/// `None` for a real file, or a number that is not open.
pub(super) fn get(cx: &Context, number: c_int) -> Option<Rc<dyn Descriptor>> {
    with(cx, |table| table.open.get(usize::try_from(number).ok()?)?.clone())
}

/// Those of the numbers that stand for a modelled object.
pub(super) fn modelled_among(cx: &Context, numbers: RangeInclusive<c_int>) -> Vec<c_int> {
    let last = with(cx, |table| table.open.len() as c_int).min(*numbers.end());
    (*numbers.start()..=last).filter(|&number| get(cx, number).is_some()).collect()
}

/// Returns what the number stood for.
pub(super) fn set(
    cx: &Context,
    number: c_int,
    descriptor: Option<Rc<dyn Descriptor>>,
) -> Option<Rc<dyn Descriptor>> {
    with(cx, |table| {
        let index = number as usize;
        table.is_output_redirected |= (libc::STDOUT_FILENO..=libc::STDERR_FILENO).contains(&number);
        if descriptor.is_some() && index >= table.open.len() {
            table.open.resize(index + 1, None);
        }
        std::mem::replace(table.open.get_mut(index)?, descriptor)
    })
}

pub(super) fn network(cx: &Context) -> Rc<Network> {
    with(cx, |table| table.network.get_or_insert_default().clone())
}

pub(super) fn generation(cx: &Context) -> u64 {
    with(cx, |table| table.generation)
}

pub(super) fn note_change(cx: &Context) {
    with(cx, |table| table.generation += 1);
}

/// Whether stdout or stderr has been closed or replaced.
pub(super) fn is_output_redirected(cx: &Context) -> bool {
    with(cx, |table| table.is_output_redirected)
}
