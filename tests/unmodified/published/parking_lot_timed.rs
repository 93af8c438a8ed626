use std::thread;
use std::time::Duration;

#[test]
fn a_writer_times_out_as_the_last_reader_leaves() {
    let (lock, brief) = (parking_lot::RwLock::new(()), Duration::from_micros(50));
    thread::scope(|scope| {
        let _reading = lock.read();
        scope.spawn(|| drop(lock.try_write_for(brief)));
        thread::sleep(brief);
    });
    assert!(lock.try_write().is_some(), "a free lock cannot be taken");
}
