//! Replays traces of TensorFlow's `FIFOQueue` on the real queue, on real threads.
//!
//! Our results are translated into what TensorFlow should have recorded, by the
//! four deliberate differences alone, and then compared exactly.

use std::collections::BTreeMap;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use selvedge::{
    BlockedCall, CallKind, ErrorKind, OwnedCoordinator, Pending, QueueConfig, Receiver, Sender,
};
use serde_json::{json, Value};

const TRACES: &str = include_str!("data/traces.jsonl");
const LOSSY_TRACES: &str = include_str!("data/traces-lossy.jsonl");

/// A call's result in the traces' notation, and the items that left the queue's
/// care: those delivered, or handed back.
type Returned = (Value, Vec<i64>);

fn values(step: &Value) -> Vec<i64> {
    step["values"].as_array().into_iter().flatten().map(|value| value.as_i64().unwrap()).collect()
}

fn call(step: &Value, tx: &Sender<i64>, rx: &Receiver<i64>) -> Returned {
    // Nothing else moves during a timed step, so its length cannot matter.
    let timeout = (step["timeout"] == true).then_some(Duration::from_micros(200));
    let count = step["n"].as_u64().unwrap_or(1) as usize;
    let enqueued = |result: Result<(), (ErrorKind, Vec<i64>)>| match result {
        Ok(()) => (json!({ "ok": null }), Vec::new()),
        Err((ErrorKind::Closed, unsent)) => (json!({ "error": "cancelled" }), unsent),
        Err((ErrorKind::TimedOut, unsent)) => (json!({ "error": "deadline_exceeded" }), unsent),
        Err((kind, _)) => panic!("an enqueue failed with {kind:?}"),
    };
    let out_of_range = |(requested, size)| {
        (
            json!({ "error": "out_of_range", "requested": requested, "current_size": size }),
            Vec::new(),
        )
    };
    let dequeued = |result: Result<Option<Vec<i64>>, selvedge::Error>| match result {
        Ok(Some(items)) => (json!({ "ok": items }), items),
        Ok(None) => out_of_range((count, 0)),
        Err(error) if error.kind() == ErrorKind::TimedOut => {
            (json!({ "error": "deadline_exceeded" }), Vec::new())
        }
        Err(error) => out_of_range(error.shortfall().expect("a short batch")),
    };
    match step["op"].as_str().unwrap() {
        "enqueue" => {
            let item = values(step)[0];
            let result = timeout
                .map_or_else(|| tx.enqueue(item), |timeout| tx.enqueue_timeout(item, timeout));
            enqueued(result.map_err(|refused| (refused.kind(), vec![refused.into_unsent()])))
        }
        "enqueue_many" => {
            let result = timeout.map_or_else(
                || tx.enqueue_many(values(step)),
                |timeout| tx.enqueue_many_timeout(values(step), timeout),
            );
            enqueued(result.map_err(|refused| (refused.kind(), refused.into_unsent())))
        }
        "dequeue" => dequeued(
            timeout
                .map_or_else(|| rx.dequeue(), |timeout| rx.dequeue_timeout(timeout))
                .map(|item| Some(vec![item?])),
        ),
        "dequeue_many" => dequeued(timeout.map_or_else(
            || rx.dequeue_many(count),
            |timeout| rx.dequeue_many_timeout(count, timeout),
        )),
        "dequeue_up_to" => dequeued(timeout.map_or_else(
            || rx.dequeue_up_to(count),
            |timeout| rx.dequeue_up_to_timeout(count, timeout),
        )),
        op @ ("close" | "close_and_cancel") => {
            tx.close(if op == "close" { Pending::Complete } else { Pending::Cancel });
            enqueued(Ok(()))
        }
        "size" => (json!({ "ok": rx.size() }), Vec::new()),
        "is_closed" => (json!({ "ok": rx.is_closed() }), Vec::new()),
        other => panic!("unknown operation {other:?}"),
    }
}

/// What one step did to our queue.
struct Observed {
    done: BTreeMap<usize, Value>,
    is_closed: bool,
    enqueues_wait: bool,
    dequeues_wait: bool,
}

/// Runs each step on its own thread, and checks after each that no item is lost.
fn replay(trace: &Value) -> Vec<Observed> {
    let pipeline = OwnedCoordinator::new();
    let (tx, rx) = pipeline
        .queue(QueueConfig::fifo("trace", trace["capacity"].as_u64().unwrap() as usize))
        .unwrap();
    let mut running: BTreeMap<usize, JoinHandle<Returned>> = BTreeMap::new();
    let (mut submitted, mut returned, mut observed) = (Vec::new(), Vec::new(), Vec::new());
    let ends = std::sync::Arc::new((tx, rx));
    for (index, step) in trace["steps"].as_array().unwrap().iter().enumerate() {
        let (own, ends) = (step.clone(), ends.clone());
        let thread = thread::Builder::new()
            .name(index.to_string())
            .spawn(move || call(&own, &ends.0, &ends.1))
            .unwrap();
        submitted.extend(values(step));
        let is_blocked = |blocked: &[BlockedCall], index: usize| {
            blocked.iter().any(|call| call.thread == index.to_string())
        };
        while !thread.is_finished()
            && (step["timeout"] == true
                || !is_blocked(&pipeline.snapshot().queues[0].blocked, index))
        {
            thread::yield_now();
        }
        running.insert(index, thread);

        let queue = pipeline.snapshot().queues.remove(0);
        let mut done = BTreeMap::new();
        for (index, thread) in
            running.extract_if(.., |&index, _| !is_blocked(&queue.blocked, index))
        {
            let (result, items) = thread.join().unwrap();
            done.insert(index, result);
            returned.extend(items);
        }
        let waiting = |kind| queue.blocked.iter().filter(move |call| call.kind == kind);
        let pending: usize = waiting(CallKind::Enqueue).map(|call| call.items).sum();
        assert_eq!(
            submitted.len(),
            returned.len() + queue.size + pending,
            "{}: step {index} lost an item",
            trace["name"]
        );
        assert!(step["op"] != "size" || done[&index]["ok"] == queue.size);
        observed.push(Observed {
            done,
            is_closed: queue.closed,
            enqueues_wait: pending > 0,
            dequeues_wait: waiting(CallKind::Dequeue).count() > 0,
        });
    }
    returned.extend(ends.1.drain());
    returned.sort_unstable();
    submitted.sort_unstable();
    assert!(
        running.is_empty() && returned == submitted,
        "{}: an item was lost or repeated",
        trace["name"]
    );
    observed
}

fn compare(trace: &Value) -> Result<(), String> {
    let cancelled = json!({ "error": "cancelled" });
    // Calls that return at once here, but that TensorFlow queues behind enqueues.
    let mut held: Vec<(usize, Value)> = Vec::new();
    let mut was_closed = false;
    for (index, (step, ours)) in
        trace["steps"].as_array().unwrap().iter().zip(replay(trace)).enumerate()
    {
        let Observed { mut done, is_closed, enqueues_wait, dequeues_wait } = ours;
        match step["op"].as_str().unwrap() {
            // Difference 1: a plain close waits its turn, and fails when repeated.
            "close" => held.extend(
                done.remove(&index)
                    .map(|ok| (index, if was_closed { cancelled.clone() } else { ok })),
            ),
            "close_and_cancel" => {
                held.iter_mut().for_each(|(_, result)| result.clone_from(&cancelled))
            }
            // Difference 2: until then the queue counts as open, and new enqueues wait.
            "is_closed" if enqueues_wait && done[&index]["ok"] == true => {
                _ = done.insert(index, json!({ "ok": false }))
            }
            "enqueue" | "enqueue_many"
                if was_closed && enqueues_wait && done.get(&index) == Some(&cancelled) =>
            {
                if step["timeout"] == true {
                    done.insert(index, json!({ "error": "deadline_exceeded" }));
                } else {
                    held.extend(done.remove_entry(&index));
                }
            }
            // Difference 3: a waiting dequeue holds every item, and `size` leaves them out.
            "size" if dequeues_wait => _ = done.insert(index, json!({ "ok": 0 })),
            _ => {}
        }
        was_closed = is_closed;
        if !enqueues_wait {
            done.extend(held.drain(..));
        }
        // Difference 4: both counts of an out-of-range error may leave out held items.
        for (call, result) in
            done.iter_mut().filter(|(_, result)| result["error"] == "out_of_range")
        {
            let (requested, size) =
                (result["requested"].as_u64().unwrap(), result["current_size"].as_u64().unwrap());
            let theirs = step["done"][call.to_string()]["current_size"].as_u64();
            let held = theirs.and_then(|theirs| size.checked_sub(theirs)).unwrap_or(0);
            (result["requested"], result["current_size"]) =
                ((requested - held).into(), (size - held).into());
        }
        if json!(done) != step["done"] {
            return Err(format!(
                "{}, step {index}: TensorFlow recorded {}, and we expect {}",
                trace["name"],
                step["done"],
                json!(done)
            ));
        }
    }
    Ok(())
}

fn parse(text: &str) -> Vec<Value> {
    let lines = text
        .trim_start_matches('\u{feff}')
        .lines()
        .enumerate()
        .filter(|(_, line)| !line.trim().is_empty());
    let traces: Vec<Value> = lines
        .map(|(index, line)| {
            serde_json::from_str(line).unwrap_or_else(|error| panic!("line {}: {error}", index + 1))
        })
        .collect();
    assert!(!traces.is_empty(), "the file holds no traces");
    traces
}

#[test]
fn tensorflow_traces() {
    let read = |path| {
        std::fs::read_to_string(&path)
            .unwrap_or_else(|error| panic!("SELVEDGE_TRACES: {path:?}: {error}"))
    };
    let given = std::env::var_os("SELVEDGE_TRACES").filter(|path| !path.is_empty()).map(read);
    let traces = parse(given.as_deref().unwrap_or(TRACES));
    assert!(given.is_some() || traces.len() == 300);
    let mismatches: Vec<_> = traces.iter().filter_map(|trace| compare(trace).err()).collect();
    assert!(mismatches.is_empty(), "{}", mismatches.join("\n"));
}

#[test]
fn traces_where_tensorflow_destroys_items_lose_nothing() {
    let traces = parse(LOSSY_TRACES);
    assert_eq!(traces.len(), 20);
    // `replay` does the accounting; differing from TensorFlow is the point.
    assert!(traces.iter().all(|trace| compare(trace).is_err()));
}

#[test]
fn any_one_wrong_value_in_a_trace_is_noticed() {
    let mut tried = 0;
    for trace in &parse(TRACES)[..20] {
        for (index, step) in trace["steps"].as_array().unwrap().iter().enumerate() {
            for (call, result) in step["done"].as_object().unwrap() {
                for (key, value) in result.as_object().unwrap() {
                    let mut wrong = trace.clone();
                    wrong["steps"][index]["done"][call][key] = match value {
                        Value::Number(number) => json!(number.as_u64().unwrap() + 1),
                        Value::Bool(value) => json!(!value),
                        _ => json!([999]),
                    };
                    assert!(
                        compare(&wrong).is_err(),
                        "{}: step {index}, call {call}, {key}",
                        trace["name"]
                    );
                    tried += 1;
                }
            }
        }
    }
    assert!(tried > 200);
}
