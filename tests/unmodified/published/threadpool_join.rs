use std::sync::mpsc::channel;
use std::thread;
use std::time::Duration;

#[test]
fn a_joiner_does_not_wait_for_later_work() {
    let pool = threadpool::ThreadPool::new(1);
    let ((finish, may_finish), (leave, has_left)) = (channel(), channel());
    pool.execute(move || may_finish.recv().unwrap());
    let same_pool = pool.clone();
    let joiner = thread::spawn(move || {
        same_pool.join();
        leave.send(()).unwrap();
    });
    // The bug needs both joiners to be blocked, which only a sleep can arrange from outside.
    thread::spawn(move || {
        thread::sleep(Duration::from_millis(60));
        finish.send(()).unwrap();
    });
    pool.join();
    pool.execute(move || has_left.recv().unwrap());
    joiner.join().unwrap();
}
