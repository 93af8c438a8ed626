//! Async tests, for `selvedge test` to run. Each module is named for what it should say.

#![cfg(test)]

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::Notify;

static LOG: Mutex<Vec<&str>> = Mutex::new(Vec::new());

#[derive(Default)]
struct Pool {
    is_stopping: AtomicBool,
    wake: Notify,
}

async fn worker(pool: Arc<Pool>) {
    // LOG
    while !pool.is_stopping.load(SeqCst) {
        pool.wake.notified().await; // It may miss the wake-up.
    }
}

async fn stop_workers() {
    let pool = Arc::<Pool>::default();
    let workers = [(); 2].map(|()| tokio::spawn(worker(pool.clone())));
    tokio::task::yield_now().await;
    // LOG
    pool.is_stopping.store(true, SeqCst);
    pool.wake.notify_waiters();
    for worker in workers {
        worker.await.unwrap();
    }
}

async fn buy(stock: Arc<Mutex<i32>>) {
    if *stock.lock().unwrap() > 0 {
        *stock.lock().unwrap() -= 1;
    }
}

async fn buy_twice() {
    let stock = Arc::new(Mutex::new(1));
    for buyer in [(); 2].map(|()| tokio::spawn(buy(stock.clone()))) {
        buyer.await.unwrap();
    }
    assert_eq!(*stock.lock().unwrap(), 0);
}

async fn wait_for_ever() {
    std::future::pending::<()>().await // Nothing ends this.
}

mod failed {
    use super::*;

    #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
    async fn shutdown() {
        stop_workers().await
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
    async fn last_item() {
        buy_twice().await
    }

    #[tokio::test]
    async fn behind_a_watchdog() {
        let tasks = Vec::from_iter((0..30).map(|_| tokio::spawn(Box::pin(wait_for_ever()))));
        let cancelled = tokio::spawn(async { std::future::pending::<u8>().await });
        tokio::task::yield_now().await;
        cancelled.abort();
        tokio::time::timeout(Duration::from_secs(5), tasks.into_iter().next().unwrap()).await.unwrap().unwrap();
    }

    #[test]
    fn on_another_executor() {
        let executor = async_executor::Executor::new();
        futures_lite::future::block_on(async { executor.run(executor.spawn(wait_for_ever())).await });
    }

    #[test]
    fn with_a_missing_file_and_markup() {
        println!("::error::<script>alert(1)</script> ]]> \x1b[31m \0 \u{ffff} 100%");
        std::fs::File::open("<b>absent").expect("</pre><img src=x> & \x07");
    }
}

mod warned {
    #[tokio::test]
    async fn of_a_task_that_nobody_awaits() {
        (0..300).for_each(|_| drop(std::panic::catch_unwind(|| panic!("caught"))));
        tokio::spawn(async { panic!("unheard") });
        tokio::task::yield_now().await;
    }

    #[tokio::test]
    async fn of_a_handle_that_is_dropped_later() {
        let task = tokio::spawn(async { panic!("unheard") });
        tokio::task::yield_now().await;
        assert!(task.is_finished());
    }
}

mod passed {
    use super::*;

    #[tokio::test]
    async fn with_a_panic_that_is_awaited() {
        assert!(tokio::spawn(async { panic!("heard") }).await.unwrap_err().is_panic());
        assert!(std::panic::catch_unwind(|| panic!("caught")).is_err());
    }

    #[tokio::test]
    async fn with_no_task() {
        assert!(cfg!(selvedge));
        LOG.lock().unwrap().push("started");
    }

    #[tokio::test]
    async fn only_on_one_thread() {
        buy_twice().await
    }

    #[tokio::test(flavor = "current_thread")]
    async fn on_the_one_thread_that_it_asks_for() {
        buy_twice().await
    }

    #[tokio::test]
    async fn with_time_paused() {
        tokio::time::pause();
        buy_twice().await
    }
}
