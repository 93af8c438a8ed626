//! Statics that each schedule makes on first use, and drops after its body.

use std::any::Any;
use std::cell::RefCell;
use std::fmt;
use std::rc::Rc;

pub use crate::thread::{panicking, yield_now, AccessError};

use crate::running_model;
use selvedge_engine::sim::sync::OnceLock;

/// Each static's address, and a `OnceLock` of its value. `None` once they have been dropped.
type Statics = Option<Vec<(usize, Rc<dyn Any>)>>;

std::thread_local! {
    /// All the threads of a schedule run on one OS thread.
    static STATICS: RefCell<Statics> = const { RefCell::new(None) };
}

/// Runs a model's body, with statics of its own.
pub(crate) fn with_statics(body: impl FnOnce()) {
    // A schedule that failed may have left some, whose threads never finished with them.
    std::mem::forget(STATICS.replace(Some(Vec::new())));
    body();
    if STATICS.with_borrow(|statics| statics.iter().flatten().next().is_some()) {
        running_model().await_others(std::panic::Location::caller());
    }
    drop(STATICS.take());
}

pub struct Lazy<T> {
    #[doc(hidden)]
    pub init: fn() -> T,
}

impl<T: 'static> Lazy<T> {
    #[track_caller]
    pub fn get(&'static self) -> &'static T {
        running_model();
        let (key, unused) = (std::ptr::from_ref(self).addr(), OnceLock::<T>::new());
        let once = STATICS.with_borrow_mut(|statics| {
            let statics = statics.as_mut().expect("a lazy static is used after the model's end");
            let index = statics.iter().position(|(known, _)| *known == key).unwrap_or_else(|| {
                statics.push((key, Rc::new(unused)));
                statics.len() - 1
            });
            Rc::as_ptr(&statics[index].1).cast::<OnceLock<T>>()
        });
        // SAFETY: a static has one type. As in loom, the reference must not be used once the
        // body has returned and every other thread has finished or blocked.
        #[expect(unsafe_code, reason = "loom lends it for ever")]
        unsafe { &*once }.get_or_init(self.init)
    }
}

impl<T> fmt::Debug for Lazy<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lazy").finish_non_exhaustive()
    }
}

#[macro_export]
macro_rules! lazy_static {
    ($($(#[$attribute:meta])* $visibility:vis static ref $name:ident: $type:ty = $make:expr;)*) => {$(
        $(#[$attribute])*
        #[allow(non_camel_case_types)]
        $visibility struct $name {}

        $visibility static $name: $name = $name {};

        impl ::core::ops::Deref for $name {
            type Target = $type;

            #[track_caller]
            fn deref(&self) -> &$type {
                static __SELVEDGE_LAZY: $crate::lazy_static::Lazy<$type> =
                    $crate::lazy_static::Lazy { init: || $make };
                __SELVEDGE_LAZY.get()
            }
        }
    )*};
}
