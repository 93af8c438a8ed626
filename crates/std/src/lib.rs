//! Stands in for `std`: the same, with the simulated threads, locks and atomics.
//!
//! `time` is std's own, since the host defines the C function that it calls. So are thread-locals,
//! since each model thread is a thread to the C library.

pub use ::std::*;
pub use selvedge_core::__support::sim::sync;
pub use selvedge_core::ptr;

pub mod alloc {
    pub use ::std::alloc::*;
    pub use selvedge_host::System;
}

pub mod arch {
    pub use ::std::arch::*;
    pub use selvedge_core::arch::{asm, x86_64};
}

pub mod env {
    pub use ::std::env::*;
    pub use selvedge_host::environment::{
        home_dir, remove_var, set_var, temp_dir, var, var_os, vars, vars_os,
    };
}

pub mod io {
    pub use ::std::io::*;
    pub use selvedge_host::streams::{
        stderr, stdin, stdout, IsTerminal, Stderr, StderrLock, Stdin, StdinLock, Stdout, StdoutLock,
    };
}

#[doc(hidden)]
pub use selvedge_host::streams as __streams;

pub mod hint {
    pub use ::std::hint::*;
    pub use selvedge_engine::sim::hint::spin_loop;
}

pub mod panic {
    pub use ::std::panic::*;
    pub use selvedge_engine::sim::panic::{catch_unwind, resume_unwind};
    pub use selvedge_host::{set_hook, take_hook};
}

pub mod thread {
    pub use ::std::thread::{AccessError, LocalKey};

    pub use selvedge_engine::sim::thread::*;
    pub use selvedge_host::available_parallelism;
}

#[macro_export]
macro_rules! print {
    ($($text:tt)*) => {{
        $crate::__streams::print($crate::format_args!($($text)*));
    }};
}

#[macro_export]
macro_rules! println {
    () => {
        $crate::print!("\n")
    };
    ($($text:tt)*) => {
        $crate::print!("{}\n", $crate::format_args!($($text)*))
    };
}

#[macro_export]
macro_rules! eprint {
    ($($text:tt)*) => {{
        $crate::__streams::eprint($crate::format_args!($($text)*));
    }};
}

#[macro_export]
macro_rules! eprintln {
    () => {
        $crate::eprint!("\n")
    };
    ($($text:tt)*) => {
        $crate::eprint!("{}\n", $crate::format_args!($($text)*))
    };
}

macro_rules! preludes {
    ($($edition:ident)*) => {
        pub mod prelude {$(
            pub mod $edition {
                pub use ::std::prelude::$edition::*;
                pub use selvedge_macros::{global_allocator, test};

                pub use crate::{eprint, eprintln, print, println};
            }
        )*}
    };
}

preludes!(v1 rust_2015 rust_2018 rust_2021 rust_2024);
