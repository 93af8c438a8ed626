use selvedge::example::{
    ErrorKind, Example, ExampleBuilder, SequenceExample, SequenceExampleBuilder,
};
use selvedge::record::Reader;

use crate::data;

#[test]
fn typed_access_gives_values_defaults_and_precise_errors() {
    let record = ExampleBuilder::new()
        .int64s("ids", [1, -2])
        .floats("none", [])
        .bytes("raw", [[1, 0, 2, 0]])
        .encode();
    let example = Example::parse(&record).unwrap();
    assert_eq!(example.fixed::<i64>("ids", 2).unwrap(), [1, -2]);
    assert_eq!(example.fixed_or("absent", &[7, 8]).unwrap(), [7, 8]);
    assert_eq!(example.list::<f32>("absent").unwrap().len(), 0);
    assert_eq!(example.decode_raw::<u16>("raw", &[2, 1]).unwrap(), [1, 2]);

    let errors = [
        (
            example.one::<i64>("id").err(),
            ErrorKind::Missing,
            r#"feature "id": expected int64, found nothing; the record has ["ids", "none", "raw"]"#,
        ),
        (
            example.one_or("ids", 0.5).err(),
            ErrorKind::WrongType,
            r#"feature "ids": expected float, found int64"#,
        ),
        (
            example.one_or("none", 0.5).err(),
            ErrorKind::WrongLength,
            r#"feature "none": expected length 1, found length 0"#,
        ),
        (
            example.fixed_or("ids", &[0; 3]).err(),
            ErrorKind::WrongLength,
            r#"feature "ids": expected length 3, found length 2"#,
        ),
        (
            example.decode_raw::<f32>("raw", &[3]).err(),
            ErrorKind::WrongLength,
            r#"feature "raw": expected 12 bytes for shape [3] of f32, found 4"#,
        ),
        (
            Example::parse(&record[..9]).err(),
            ErrorKind::Malformed,
            "not a valid Example: it ends inside a field",
        ),
    ];
    for (error, kind, message) in errors {
        assert_eq!(
            error.map(|error| (error.kind(), error.to_string())),
            Some((kind, message.to_owned()))
        );
    }
    assert!(example.decode_raw::<u8>("raw", &[usize::MAX; 4]).is_err());
}

#[test]
fn a_feature_with_no_kind_counts_as_absent() {
    let record = Reader::open(data("example-no-kind.tfrecord")).unwrap().next().unwrap().unwrap();
    let example = Example::parse(&record).unwrap();
    assert_eq!(
        (example.one_or("v", 5), example.one::<i64>("v").unwrap_err().kind()),
        (Ok(5), ErrorKind::Missing)
    );
}

#[test]
fn a_sequence_error_names_the_step() {
    let record =
        SequenceExampleBuilder::default().int64_steps("tokens", [vec![1], vec![2, 3]]).encode();
    let sequence = SequenceExample::parse(&record).unwrap();
    assert_eq!(sequence.steps::<i64>("tokens").unwrap(), [vec![1], vec![2, 3]]);
    let error = sequence.fixed_steps::<i64>("tokens", 1).unwrap_err();
    assert_eq!(
        error.to_string(),
        r#"feature "tokens": at step 1, expected length 1, found length 2"#
    );
}

#[test]
fn nesting_in_unknown_fields_is_bounded() {
    let groups = |depth| [vec![0x6b; depth], vec![0x6c; depth]].concat();
    assert!(Example::parse(&groups(100)).unwrap().has_unknown_fields());
    assert!(Example::parse(&groups(1_000_000))
        .unwrap_err()
        .to_string()
        .contains("nest more than 100 deep"));
}
