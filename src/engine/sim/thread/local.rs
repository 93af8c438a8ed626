//! Thread-locals. std's would be shared by all the threads of a model.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::fmt;
use std::rc::Rc;

use crate::engine::exec::Context;

/// [`std::thread_local!`], with a value for each model thread in each schedule.
///
/// ```
/// use std::cell::Cell;
/// use selvedge::{check::Check, sim};
///
/// sim::thread_local!(static DEPTH: Cell<u32> = const { Cell::new(0) });
///
/// Check::exhaustive().assert(|| {
///     DEPTH.set(1);
///     sim::thread::spawn(|| assert_eq!(DEPTH.get(), 0));
/// });
/// ```
#[doc(hidden)]
#[macro_export]
macro_rules! __selvedge_thread_local {
    () => {};
    ($(#[$attribute:meta])* $visibility:vis static $name:ident: $type:ty = const $make:block $(; $($rest:tt)*)?) => {
        $crate::__selvedge_thread_local!($(#[$attribute])* $visibility static $name: $type = (const $make) $(; $($rest)*)?);
    };
    ($(#[$attribute:meta])* $visibility:vis static $name:ident: $type:ty = $make:expr $(; $($rest:tt)*)?) => {
        $(#[$attribute])*
        $visibility const $name: $crate::sim::thread::LocalKey<$type> = {
            // Items are not hygienic, so these have names that the initialiser will not use.
            #[allow(unused_parens)]
            fn __selvedge_make() -> $type {
                $make
            }
            $crate::sim::thread::real_thread_local!(static __SELVEDGE_REAL: $type = __selvedge_make());
            static __SELVEDGE_KEY: $crate::sim::thread::LocalDefinition<$type> =
                $crate::sim::thread::LocalDefinition { real: &__SELVEDGE_REAL, make: __selvedge_make };
            $crate::sim::thread::LocalKey::from_macro(&__SELVEDGE_KEY)
        };
        $($crate::__selvedge_thread_local!($($rest)*);)?
    };
}

/// [`std::thread::LocalKey`], made by [`thread_local!`](crate::sim::thread_local).
pub struct LocalKey<T: 'static> {
    definition: &'static LocalDefinition<T>,
}

/// A key is a constant, as std's is, so it has many copies. The address of this identifies it.
#[doc(hidden)]
#[derive(Debug)]
pub struct LocalDefinition<T: 'static> {
    pub real: &'static std::thread::LocalKey<T>,
    pub make: fn() -> T,
}

/// The thread-local has been destroyed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AccessError;

impl<T: 'static> LocalKey<T> {
    #[doc(hidden)]
    pub const fn from_macro(definition: &'static LocalDefinition<T>) -> Self {
        Self { definition }
    }

    /// Lends this thread's value.
    ///
    /// # Panics
    /// If the value has been destroyed.
    pub fn with<F: FnOnce(&T) -> R, R>(&'static self, f: F) -> R {
        self.try_with(f)
            .expect("cannot access a Thread Local Storage value during or after destruction")
    }

    /// Lends this thread's value, unless it has been destroyed.
    pub fn try_with<F: FnOnce(&T) -> R, R>(&'static self, f: F) -> Result<R, AccessError> {
        let Some(cx) = Context::current_even_if_paused() else {
            return self.definition.real.try_with(f).or(Err(AccessError));
        };
        let value = cx
            .local(cx.current_thread(), self.key())
            .unwrap_or_else(|| Some(self.initialise(&cx, (self.definition.make)())));
        value.as_ref().and_then(|value| value.downcast_ref()).map(f).ok_or(AccessError)
    }

    fn key(&'static self) -> usize {
        std::ptr::from_ref(self.definition) as usize
    }

    /// As in std, a value with no destructor stays usable to the end.
    fn initialise(&'static self, cx: &Context, value: T) -> Rc<dyn Any> {
        let value = Rc::new(value);
        cx.set_local(cx.current_thread(), self.key(), value.clone(), std::mem::needs_drop::<T>());
        value
    }
}

macro_rules! cell_methods {
    ($($cell:ident),*) => {$(
        impl<T: 'static> LocalKey<$cell<T>> {
            /// Sets this thread's value. If it has none yet, the initialiser is not run.
            pub fn set(&'static self, value: T) {
                let Some(cx) = Context::current_even_if_paused() else { return self.definition.real.set(value) };
                if cx.local(cx.current_thread(), self.key()).is_none() {
                    self.initialise(&cx, $cell::new(value));
                } else {
                    self.replace(value);
                }
            }

            /// Sets this thread's value, and returns the old one.
            pub fn replace(&'static self, value: T) -> T {
                self.with(|cell| cell.replace(value))
            }

            /// Takes this thread's value, leaving the default.
            pub fn take(&'static self) -> T
            where
                T: Default,
            {
                self.with($cell::take)
            }
        }
    )*};
}

cell_methods!(Cell, RefCell);

impl<T: Copy + 'static> LocalKey<Cell<T>> {
    /// This thread's value.
    pub fn get(&'static self) -> T {
        self.with(Cell::get)
    }
}

impl<T: 'static> LocalKey<RefCell<T>> {
    /// Lends this thread's value.
    pub fn with_borrow<F: FnOnce(&T) -> R, R>(&'static self, f: F) -> R {
        self.with(|cell| f(&cell.borrow()))
    }

    /// Lends this thread's value, mutably.
    pub fn with_borrow_mut<F: FnOnce(&mut T) -> R, R>(&'static self, f: F) -> R {
        self.with(|cell| f(&mut cell.borrow_mut()))
    }
}

impl<T: 'static> fmt::Debug for LocalKey<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LocalKey").finish_non_exhaustive()
    }
}

impl fmt::Display for AccessError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("already destroyed")
    }
}

impl std::error::Error for AccessError {}
