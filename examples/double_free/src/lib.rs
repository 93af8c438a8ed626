#[test]
fn first_sends_race_the_receivers_drop() {
    let (tx, rx) = crossbeam_channel::unbounded();
    let senders = [tx.clone(), tx].map(|tx| std::thread::spawn(move || tx.send(Box::new(1))));
    drop(rx);
    senders.into_iter().for_each(|sender| drop(sender.join().unwrap()));
}
