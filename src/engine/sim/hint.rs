//! `std::hint`, with a `spin_loop` that the search understands.

pub use std::hint::{
    assert_unchecked, black_box, cold_path, select_unpredictable, unreachable_unchecked,
};

use crate::engine::exec::Context;

/// Inside a check, the same as [`yield_now`](super::thread::yield_now).
#[track_caller]
pub fn spin_loop() {
    match Context::current() {
        Some(cx) => cx.yield_now(std::panic::Location::caller()),
        None => std::hint::spin_loop(),
    }
}
