//! Damaged record files, and every encoding of an example.

use proptest::collection::vec;
use proptest::prelude::*;
use selvedge::example::{ExampleBuilder, SequenceExampleBuilder};
use selvedge::record::Compression;

use crate::properties::framing::{self, read, write};
use crate::properties::round_trip::{self, check_cut, check_flip, COMPRESSIONS};
use crate::properties::{example, oracle};
use crate::runner::for_all;

fn records() -> impl Strategy<Value = Vec<Vec<u8>>> {
    vec(vec(prop_oneof![Just(0), any::<u8>()], 0..24), 0..4)
}

#[test]
fn every_cut_and_every_flipped_bit_is_an_error_or_harmless() {
    for_all(20, records(), |records| {
        for compression in COMPRESSIONS {
            let file = write(&records, compression);
            (0..file.len()).for_each(|cut| check_cut(&records, compression, &file[..cut]));
            (0..file.len() * 8).for_each(|bit| drop(check_flip(&records, &file, bit)));
        }
    });
}

#[test]
fn what_is_written_reads_back() {
    for_all(200, vec(any::<u8>(), 0..200), |input| round_trip::check(&input));
}

#[test]
fn salvage_keeps_every_record_that_damage_did_not_touch() {
    // Long payloads take the scanner's checkpoint path.
    let sizes = vec(prop_oneof![0..40usize, 1000..4000usize], 2..6);
    for_all(300, (sizes, any::<u64>(), 0..3), |(sizes, seed, damage)| {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut records: Vec<Vec<u8>> =
            sizes.iter().map(|&size| (0..size).map(|_| rng.u8(..)).collect()).collect();
        let mut frames: Vec<_> =
            records.chunks(1).map(|record| write(record, Compression::None)).collect();
        let victim = rng.usize(1..frames.len());
        let place = rng.usize(1..frames[victim].len());
        match damage {
            0 => frames[victim][place] ^= 1 << rng.u8(..8),
            1 => frames[victim].truncate(place.min(sizes[victim] + 12)),
            _ => frames[victim].insert(place, rng.u8(..)),
        }
        let (file, lost) = (frames.concat(), records.remove(victim));
        let (found, error, skipped) = read(&file, true, 1000);
        // An inserted byte can leave the record itself whole.
        let found: Vec<_> =
            found.into_iter().filter(|record| *record != lost || lost.is_empty()).collect();
        assert!(error.is_none() && skipped > 0);
        assert!(found == records || lost.is_empty());
        framing::check(&file);
    });
}

fn field(number: u8, body: &[u8]) -> Vec<u8> {
    let mut field = vec![number << 3 | 2];
    prost::encode_length_delimiter(body.len(), &mut field).unwrap();
    [&field, body].concat()
}

/// Any number of the given fields, with unknown ones mixed in.
fn message(known: impl Strategy<Value = Vec<u8>>, most: usize) -> impl Strategy<Value = Vec<u8>> {
    let unknown = proptest::sample::select(vec![
        vec![0x48, 5],
        vec![0x6b, 8, 1, 0x6c],
        field(9, b"xyz"),
        vec![0x65, 1, 2, 3, 4],
    ]);
    vec(prop_oneof![6 => known, 1 => unknown], 0..most).prop_map(|fields| fields.concat())
}

/// Packed, unpacked, split, repeated and mixed kinds.
fn feature() -> impl Strategy<Value = Vec<u8>> {
    let bytes = vec(any::<u8>(), 0..3).prop_map(|value| field(1, &value));
    let floats = prop_oneof![
        any::<[u8; 8]>().prop_map(|run| field(1, &run)),
        Just(vec![0x0d, 0, 0, 0x80, 0x3f]),
        Just(field(1, &[]))
    ];
    let ints = prop_oneof![
        any::<Vec<i64>>()
            .prop_map(|value| prost::Message::encode_to_vec(&oracle::Int64List { value })),
        Just(vec![8, 0x96, 1])
    ];
    let list = prop_oneof![
        message(bytes, 3).prop_map(|list| field(1, &list)),
        message(floats, 3).prop_map(|list| field(2, &list)),
        message(ints, 3).prop_map(|list| field(3, &list)),
    ];
    message(list, 4)
}

fn map(value: impl Strategy<Value = Vec<u8>>) -> impl Strategy<Value = Vec<u8>> {
    let part = prop_oneof![
        (b'a'..b'm').prop_map(|key| field(1, &[key])),
        value.prop_map(|value| field(2, &value))
    ];
    message(message(part, 4).prop_map(|entry| field(1, &entry)), 24)
}

#[test]
fn every_valid_encoding_parses_as_prost_does() {
    let steps = message(feature().prop_map(|step| field(1, &step)), 3);
    let record = message(
        prop_oneof![
            map(feature()).prop_map(|map| field(1, &map)),
            map(steps).prop_map(|map| field(2, &map))
        ],
        4,
    );
    for_all(500, (record, any::<u64>()), |(mut record, seed)| {
        selvedge::example::SequenceExample::parse(&record).unwrap();
        example::check(&record);
        if !record.is_empty() {
            let mut rng = fastrand::Rng::with_seed(seed);
            let place = rng.usize(..record.len());
            record[place] = rng.u8(..);
            example::check(&record);
        }
    });
}

#[test]
fn builders_write_protobufs_canonical_encoding() {
    for_all(
        200,
        (any::<Vec<i64>>(), vec(any::<f32>(), 0..4), records()),
        |(ints, floats, strings)| {
            let context = ExampleBuilder::new()
                .int64s("i", ints.clone())
                .floats("f", floats.clone())
                .bytes("b", &strings);
            let sequence = SequenceExampleBuilder::new(context)
                .int64_steps("i", [ints])
                .float_steps("f", [floats])
                .bytes_steps("b", [strings]);
            let record = sequence.encode();
            let decoded: oracle::SequenceExample = prost::Message::decode(&record[..]).unwrap();
            assert_eq!(prost::Message::encode_to_vec(&decoded), record);
            let (context, lists) =
                (decoded.context.unwrap().feature, decoded.feature_lists.unwrap().feature_list);
            assert!(
                context.len() == 3
                    && context
                        .iter()
                        .all(|(name, feature)| lists[name].feature == [feature.clone()])
            );
        },
    );
}
