//! Tests that pass here, and could fail in a real run. The verdict of each must say why.

#![cfg(test)]

use std::hint::black_box;
use std::io::{Read, Write};
use std::sync::atomic::{AtomicU32, Ordering::*};
use std::sync::{mpsc, Arc};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

const MINUTE: Duration = Duration::from_secs(60);
const STACK: usize = 256 << 10;

extern "C" {
    fn atexit(handler: extern "C" fn()) -> i32;
    fn malloc(size: usize) -> *mut u8;
    fn setenv(name: *const i8, value: *const i8, replaces: i32) -> i32;
}

/// The threads share an atomic, so that a pass can be a proof.
fn both(a: impl FnOnce() + Send, b: impl FnOnce()) {
    let count = AtomicU32::new(0);
    thread::scope(|scope| {
        scope.spawn(|| (count.fetch_add(1, SeqCst), a()).1);
        (count.fetch_add(1, SeqCst), b());
    });
}

#[cfg(feature = "early")]
#[global_allocator]
static ALLOCATOR: std::alloc::System = std::alloc::System;

#[test]
fn nothing() {
    both(|| (), || ());
}

#[test]
fn socket() {
    let (mut near, mut far) = std::net::TcpListener::bind("127.0.0.1:0")
        .and_then(|own| Ok((std::net::TcpStream::connect(own.local_addr()?)?, own.accept()?.0)))
        .unwrap();
    both(|| near.write_all(b"ab").unwrap(), || assert_eq!(far.read(&mut [0; 2]).unwrap(), 2));
}

#[test]
fn listing() {
    both(|| (), || assert!(fs::read_dir("src").unwrap().count() > 0));
}

#[test]
fn count() {
    let own = Arc::new(0);
    let other = own.clone();
    both(move || drop(other), || assert!(Arc::strong_count(&own) <= 2));
}

#[test]
fn environment() {
    both(|| env::set_var("NAME", "value"), || ());
}

#[test]
fn environment_from_c() {
    both(|| _ = unsafe { setenv(c"NAME".as_ptr(), c"value".as_ptr(), 1) }, || ());
}

#[test]
fn exit_handler() {
    extern "C" fn handler() {}
    unsafe { atexit(handler) };
}

fn use_stack<const SIZE: usize>() {
    let work = || _ = black_box(&mut [0u8; SIZE]);
    thread::Builder::new().stack_size(STACK).spawn(work).unwrap().join().unwrap();
}

#[test]
fn half_a_stack() {
    use_stack::<{ STACK / 2 }>();
}

#[test]
fn stack_and_a_little_more() {
    use_stack::<{ STACK + 8192 }>();
}

#[cfg(feature = "early")]
#[used]
#[link_section = ".init_array"]
static AT_START: extern "C" fn() = {
    extern "C" fn allocate() {
        black_box(Box::new(0));
    }
    allocate
};

#[test]
fn malloc_on_one_thread() {
    black_box(unsafe { malloc(1) });
}

/// It sends on each row, and loses those that come after a timeout.
fn feed(rows: mpsc::Receiver<u32>, panics: bool) -> mpsc::Receiver<u32> {
    let (queue, batch) = mpsc::channel();
    thread::spawn(move || loop {
        match rows.recv_timeout(MINUTE) {
            Ok(row) => _ = queue.send(row),
            Err(mpsc::RecvTimeoutError::Timeout) if panics => panic!("too slow"),
            Err(_) => return,
        }
    });
    batch
}

fn rows_fed(panics: bool) -> usize {
    let (source, rows) = mpsc::channel();
    let batch = feed(rows, panics);
    _ = source.send(1);
    drop(source);
    batch.iter().count()
}

#[test]
fn lost_error_after_reading_the_clock() {
    let rows = rows_fed(false);
    black_box(Instant::now());
    assert!(rows == 1, "a row was lost");
}

#[test]
fn lost_error_after_a_panic() {
    assert!(rows_fed(true) == 1, "a row was lost");
}
