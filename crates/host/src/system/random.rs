//! Random bytes. They depend only on the test, the sample's seed, the thread and its earlier draws.

use std::cell::Cell;

use selvedge_confinement::calls::Call;
use selvedge_engine::exec::{mix, Context};
use selvedge_kernel::Result;

use crate::process::test_number;

thread_local! {
    static DRAWS: Cell<u64> = const { Cell::new(0) };
}

pub(super) fn draw(cx: &Context, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    if length > 0 {
        let seed = mix(mix(test_number(), cx.seed_of_draws()), DRAWS.replace(DRAWS.get() + 1));
        fastrand::Rng::with_seed(seed).fill(&mut bytes);
    }
    bytes
}

/// `getrandom`.
///
/// # Safety
/// The arguments must be valid for the call.
pub(super) unsafe fn perform(cx: &Context, call: Call) -> Result<isize> {
    let bytes = draw(cx, call.word(1));
    if !bytes.is_empty() {
        // SAFETY: the buffer has that many bytes.
        unsafe { call.pointer::<u8>(0).copy_from(bytes.as_ptr(), bytes.len()) };
    }
    Ok(bytes.len() as isize)
}
