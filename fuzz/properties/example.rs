//! Any bytes, parsed by us and by prost.

use prost::Message;
use selvedge::example::{Error, Example, Feature, SequenceExample};

use super::oracle::{self, BytesList, FloatList, Int64List, Kind};

fn feature(ours: &Feature<'_>) -> oracle::Feature {
    let bytes = ours
        .values()
        .map(|values| Kind::Bytes(BytesList { value: values.map(<[u8]>::to_vec).collect() }));
    let floats = ours
        .values()
        .map(|values| Kind::Float(FloatList { value: values.map(f32::to_bits).collect() }));
    let ints = ours.values().map(|values| Kind::Int64(Int64List { value: values.collect() }));
    oracle::Feature { kind: bytes.or(floats).or(ints) }
}

fn features(ours: &Example<'_>) -> Option<oracle::Features> {
    assert!(ours.iter().all(|(name, listed)| std::ptr::eq(listed, ours.get(name).unwrap())));
    let feature = ours.iter().map(|(name, ours)| (name.to_owned(), feature(ours))).collect();
    ours.has_features().then_some(oracle::Features { feature })
}

fn sequence(ours: &SequenceExample<'_>) -> oracle::SequenceExample {
    let list = |(name, steps): (&str, &[Feature<'_>])| {
        (name.to_owned(), oracle::FeatureList { feature: steps.iter().map(feature).collect() })
    };
    let lists = oracle::FeatureLists { feature_list: ours.iter().map(list).collect() };
    oracle::SequenceExample {
        context: features(ours.context()),
        feature_lists: ours.has_feature_lists().then_some(lists),
    }
}

fn agree<M: Message + Default + PartialEq + std::fmt::Debug>(input: &[u8], ours: Result<M, Error>) {
    match (ours, M::decode(input)) {
        (Ok(ours), Ok(theirs)) => assert_eq!(ours, theirs),
        (Err(_), Err(_)) => {}
        // prost's depth limit also counts the known messages around a group.
        (Ok(_), Err(error)) if error.to_string().contains("recursion limit") => {}
        (ours, theirs) => panic!("we read {ours:?}, and prost {theirs:?}"),
    }
}

pub fn check(input: &[u8]) {
    agree(input, Example::parse(input).map(|ours| oracle::Example { features: features(&ours) }));
    agree(input, SequenceExample::parse(input).map(|ours| sequence(&ours)));
}
