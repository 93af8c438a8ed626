//! std's stdout and stderr. Their locks are the real ones, whose futex calls wait in the model.
//!
//! Taking one is a step only once some thread has held one across another step. Until then no thread
//! can tell in which order they were taken, and printing costs a proof nothing.

use std::cell::Cell;
use std::fmt::{self, Arguments};
use std::io::{self, IoSlice, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::panic::Location;
use std::process::Stdio;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use selvedge_engine::exec::sync::Resource;
use selvedge_engine::exec::Context;

use super::object::{STDERR, STDOUT};

static HOLDS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static OWN_HOLDS: Cell<usize> = const { Cell::new(0) };
}

pub(crate) fn is_held() -> bool {
    HOLDS.load(Relaxed) > 0
}

#[inline]
pub(crate) fn is_held_by_this_thread() -> bool {
    OWN_HOLDS.get() > 0
}

/// It is made before a real lock is taken, and dropped after that is released.
struct Hold;

impl Hold {
    fn begin(stream: usize) -> Self {
        if let Some(cx) = Context::of_caller().filter(|cx| cx.has_output_steps()) {
            let name = if stream == STDOUT { &"stdout().lock()" } else { &"stderr().lock()" };
            Context::pause(|| {
                cx.call_on_kernel(name, &[Resource::Counted(stream)], None, Location::caller())
            });
        }
        HOLDS.fetch_add(1, Relaxed);
        OWN_HOLDS.set(OWN_HOLDS.get() + 1);
        Self
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        HOLDS.fetch_sub(1, Relaxed);
        OWN_HOLDS.set(OWN_HOLDS.get() - 1);
    }
}

/// [`std::io::IsTerminal`], which no other crate can implement.
pub trait IsTerminal {
    fn is_terminal(&self) -> bool;
}

macro_rules! terminals {
    ($($type:ty),*) => {$(
        impl IsTerminal for $type {
            fn is_terminal(&self) -> bool {
                io::IsTerminal::is_terminal(&self.as_fd())
            }
        }
    )*};
}

terminals!(std::fs::File, io::Stdin, io::StdinLock<'_>, BorrowedFd<'_>, OwnedFd);

/// Gives a type the traits of std's, through its field `real`. `$hold` precedes each write.
macro_rules! stream_traits {
    (@write $type:ty, $hold:expr, |$own:ident| $real:expr) => {
        impl Write for $type {
            stream_traits!(
                @methods $hold, |$own| $real, write(&[u8]) usize, write_all(&[u8]) (),
                write_vectored(&[IoSlice<'_>]) usize, write_fmt(Arguments<'_>) ()
            );

            fn flush(&mut self) -> io::Result<()> {
                let (_hold, $own) = ($hold, self);
                $real.flush()
            }
        }
    };
    (@methods $hold:expr, |$own:ident| $real:expr, $($name:ident($argument:ty) $result:ty),*) => {$(
        fn $name(&mut self, argument: $argument) -> io::Result<$result> {
            let (_hold, $own) = ($hold, self);
            $real.$name(argument)
        }
    )*};
    ($type:ty, $hold:expr) => {
        stream_traits!(@write $type, $hold, |own| own.real);
        terminals!($type);

        impl AsFd for $type {
            fn as_fd(&self) -> BorrowedFd<'_> {
                self.real.as_fd()
            }
        }

        impl AsRawFd for $type {
            fn as_raw_fd(&self) -> RawFd {
                self.real.as_raw_fd()
            }
        }

        impl fmt::Debug for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.real.fmt(f)
            }
        }
    };
}

macro_rules! streams {
    ($($object:ident: $function:ident, $stream:ident, $lock:ident, $print:ident;)*) => {$(
        pub struct $stream {
            real: io::$stream,
        }

        #[must_use = "the stream unlocks at once if the guard is not kept"]
        pub struct $lock<'a> {
            real: io::$lock<'a>,
            _hold: Hold,
        }

        #[must_use]
        pub fn $function() -> $stream {
            $stream { real: io::$function() }
        }

        #[doc = concat!("What `", stringify!($print), "!` expands to.")]
        pub fn $print(text: Arguments<'_>) {
            let _hold = Hold::begin($object);
            $print!("{text}");
        }

        impl $stream {
            pub fn lock(&self) -> $lock<'static> {
                let (_hold, real) = (Hold::begin($object), self.real.lock());
                Context::of_caller().inspect(|cx| cx.unscheduled_access($object, Acquire, false));
                $lock { real, _hold }
            }
        }

        impl Drop for $lock<'_> {
            fn drop(&mut self) {
                Context::of_caller().inspect(|cx| cx.unscheduled_access($object, Release, true));
            }
        }

        impl From<$stream> for Stdio {
            fn from(stream: $stream) -> Self {
                stream.real.into()
            }
        }

        stream_traits!($stream, Hold::begin($object));
        stream_traits!(@write &$stream, Hold::begin($object), |own| (&own.real));
        stream_traits!($lock<'_>, ());
    )*};
}

streams! {
    STDOUT: stdout, Stdout, StdoutLock, print;
    STDERR: stderr, Stderr, StderrLock, eprint;
}
