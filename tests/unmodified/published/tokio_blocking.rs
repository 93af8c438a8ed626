#[test]
fn a_busy_worker_does_not_count_as_idle() {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(runtime.spawn_blocking(|| ())).unwrap();
    let (tx, rx) = std::sync::mpsc::channel();
    let receiver = runtime.spawn_blocking(move || rx.recv().unwrap());
    let sender = runtime.spawn_blocking(move || tx.send(()).unwrap());
    runtime.block_on(async { receiver.await.and(sender.await) }).unwrap();
}
