use std::fs::{self, File};
use std::process::Stdio;

use selvedge::example::ExampleBuilder;
use selvedge::record::{Compression, FileWriter};
use serde_json::{json, Value};

use crate::{output, selvedge};

const DATA: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/records");

fn records(arguments: &[&str]) -> (i32, String, String) {
    output(selvedge().current_dir(DATA).arg("records").args(arguments))
}

/// JSON lines, with numbers narrowed to `f32`.
fn parse(text: &str) -> Vec<Value> {
    fn narrow(value: Value) -> Value {
        match value {
            Value::Number(number) if number.is_f64() => {
                json!((number.as_f64().unwrap() as f32).to_bits())
            }
            Value::Array(values) => values.into_iter().map(narrow).collect(),
            Value::Object(fields) => {
                fields.into_iter().map(|(key, value)| (key, narrow(value))).collect()
            }
            other => other,
        }
    }
    text.lines().map(|line| narrow(serde_json::from_str(line).unwrap())).collect()
}

#[test]
fn cat_prints_the_json_that_protobuf_does() {
    let expected: serde_json::Map<String, Value> =
        serde_json::from_slice(&fs::read(format!("{DATA}/expected.json")).unwrap()).unwrap();
    let with_json: Vec<_> = expected
        .iter()
        .filter_map(|(name, file)| Some((name, file["kind"].as_str()?, file["json"].as_str()?)))
        .collect();
    assert_eq!(with_json.len(), 18);
    for (name, kind, json) in with_json {
        let (code, ours, _) = records(&["cat", "--as", &kind.replace('_', "-"), name]);
        assert_eq!(
            (code, parse(&ours)),
            (0, parse(&fs::read_to_string(format!("{DATA}/{json}")).unwrap())),
            "{name}"
        );
    }
}

#[test]
fn verify_reports_each_file_and_goes_on_after_a_bad_one() {
    let (code, lines, _) =
        records(&["verify", "--json", "huge-length.tfrecord", "missing", "ids.tfrecord.zlib"]);
    let message = "huge-length.tfrecord: record 6 at offset 353: the header claims 1099511627776 bytes, over the record size limit of 1073741824";
    let error = json!({ "kind": "too_large", "record": 6, "offset": 353, "message": message });
    let lines = parse(&lines);
    assert_eq!((code, &lines[1]["error"]["kind"]), (1, &json!("io")));
    assert_eq!(
        lines[0],
        json!({ "path": "huge-length.tfrecord", "compression": "none", "records": 6, "error": error })
    );
    assert_eq!(
        lines[2],
        json!({ "path": "ids.tfrecord.zlib", "compression": "zlib", "records": 123, "error": null })
    );

    let piped = output(
        selvedge()
            .args(["records", "verify", "-"])
            .stdin(File::open(format!("{DATA}/ids.tfrecord.gz")).unwrap()),
    );
    assert_eq!(piped, (0, "ok   -: 123 records, gzip\n".into(), String::new()));
}

#[test]
fn damage_follows_the_good_records_and_salvage_counts_it() {
    let (code, lines, error) = records(&["cat", "--as", "base64", "bit-flip-length.tfrecord"]);
    assert!(
        code == 1 && lines.lines().count() == 6 && error.contains("record 6 at offset 353"),
        "{error}"
    );
    let (code, lines, error) =
        records(&["cat", "--as", "base64", "--salvage", "bit-flip-length.tfrecord"]);
    assert!(
        code == 1
            && lines.lines().count() == 7
            && error.contains("skipped 41 bytes of damage in 1 place"),
        "{error}"
    );
}

#[test]
fn another_kind_of_message_is_never_passed_off_as_an_example() {
    assert!(records(&["cat", "sequence-example.tfrecord"])
        .1
        .contains(": SequenceExample\n  id: int64 [702]\n  frames: 2 steps"));
    assert_eq!(records(&["cat", "intact.tfrecord"]).1.matches("not an Example").count(), 8);
    assert_eq!(
        records(&["cat", "example-unknown-fields.tfrecord"])
            .1
            .matches("has unknown fields")
            .count(),
        5
    );
    assert!(records(&["cat", "--as", "example", "sequence-example.tfrecord"])
        .2
        .contains("unknown fields were left out of 3 records"));
    assert_eq!(records(&["cat", "--as", "example", "intact.tfrecord"]).0, 1);
}

#[test]
fn a_list_of_examples_is_not_taken_for_one() {
    // Wrapped once more, an example's map entry lands where a name belongs.
    let inner = ExampleBuilder::new().bytes("tokens", ["text"]).encode();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("file");
    let mut writer = FileWriter::create(&path, Compression::None).unwrap();
    writer.write(&[&[0x0a, inner.len() as u8], &inner[..]].concat()).unwrap();
    writer.finish().unwrap();
    assert!(records(&["cat", path.to_str().unwrap()]).1.contains("not an Example"));
}

#[test]
fn stats_lists_features_with_types_and_lengths() {
    let text = records(&["stats", "images.tfrecord.gz"])
        .1
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    assert!(
        text.starts_with("images.tfrecord.gz: 3 records, gzip")
            && text.ends_with("img_row bytes 3 1 49,152 label int64 3 1"),
        "{text}"
    );
}

#[test]
fn control_characters_never_reach_the_terminal() {
    let (folder, hostile) = (tempfile::tempdir().unwrap(), "\u{1b}[2J\u{9b}\u{7f}\u{202e}\r");
    let path = folder.path().join("file");
    let mut writer = FileWriter::create(&path, Compression::None).unwrap();
    writer.write(&ExampleBuilder::new().bytes(hostile, [hostile]).encode()).unwrap();
    writer.write(hostile.as_bytes()).unwrap();
    writer.finish().unwrap();
    for command in
        [&["cat"][..], &["cat", "--as", "example"], &["stats"], &["verify"], &["verify", "--json"]]
    {
        let (_, out, err) = records(&[command, &[path.to_str().unwrap(), hostile]].concat());
        assert!(
            !(out + &err).contains(['\u{1b}', '\u{9b}', '\u{7f}', '\u{202e}', '\r']),
            "{command:?}"
        );
    }
}

#[test]
fn a_closed_pipe_is_a_quiet_exit() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = selvedge();
    command
        .current_dir(DATA)
        .args(["records", "cat", "--as", "base64", "images.tfrecord"])
        .stdout(Stdio::from(writer));
    assert_eq!(output(&mut command), (0, String::new(), String::new()));
}

#[test]
fn a_closed_pipe_does_not_hide_a_bad_file() {
    for name in ["verify", "stats"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = selvedge();
        command.current_dir(DATA).args([
            "records",
            name,
            "intact.tfrecord",
            "huge-length.tfrecord",
        ]);
        let (code, _, error) = output(command.stdout(Stdio::from(writer)));
        assert!(code == 1 && error.contains("huge-length.tfrecord: record 6"), "{error}");
    }
}

fn file_of(record: &[u8]) -> (tempfile::TempDir, String) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("file");
    let mut writer = FileWriter::create(&path, Compression::None).unwrap();
    writer.write(record).unwrap();
    writer.finish().unwrap();
    (folder, path.to_str().unwrap().to_owned())
}

#[test]
fn one_long_name_does_not_widen_every_row_and_wide_characters_line_up() {
    let long = |end| "n".repeat(30_000) + end;
    let names = [long("a"), long("b"), "名前".to_owned(), "name".to_owned()];
    let example =
        names.iter().fold(ExampleBuilder::new(), |example, name| example.int64s(name, [1]));
    let (_folder, path) = file_of(&example.encode());
    let text = records(&["stats", &path]).1;
    assert!(text.len() < 2_000 && text.matches("30,001 bytes").count() == 2, "{text}");
    let rest = |name| text.lines().find_map(|line| line.strip_prefix(name)).unwrap();
    assert_eq!(rest("名前"), rest("name"));
}

#[test]
fn memory_stays_near_the_size_of_one_record() {
    const MEGABYTES: usize = 64;
    let values = [vec![7; MEGABYTES << 20]];
    let example =
        ExampleBuilder::new().bytes("large", values).int64s("many", (0..500_000).map(|_| 1));
    let (_folder, path) = file_of(&example.encode());
    // The limit is on the heap, in KiB.
    let script = format!("ulimit -d {}; exec \"$0\" records \"$@\"", (MEGABYTES + 12) << 10);
    for command in
        [&["verify"][..], &["stats"], &["cat"], &["cat", "--as=example"], &["cat", "--as=base64"]]
    {
        let mut shell = std::process::Command::new("sh");
        shell.args(["-c", &script, env!("CARGO_BIN_EXE_selvedge")]).args(command).arg(&path);
        assert!(shell.stdout(Stdio::null()).status().unwrap().success(), "{command:?}");
    }
}

#[test]
fn an_expected_count_shows_a_cut_between_records() {
    let verify = |count: usize| {
        let (count, cut) = (count.to_string(), "truncated-at-boundary.tfrecord");
        records(&["verify", "--expect-records", &count, cut, "ids.tfrecord.gz"])
    };
    let lines = records(&["cat", "--as", "base64", "truncated-at-boundary.tfrecord"]).1;
    let present = 123 + lines.lines().count();
    assert_eq!(verify(present).0, 0);
    let (code, _, errors) = verify(present + 1);
    let message = format!("expected {} records, and found {present}", present + 1);
    assert!(code == 1 && errors.contains(&message), "{errors}");
}
