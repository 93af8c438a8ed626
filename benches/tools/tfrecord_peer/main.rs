//! Checksums and parses the given files with the `tfrecord` crate.

fn main() {
    let open = |path| tfrecord::ExampleIter::open(path, Default::default()).unwrap();
    let examples = std::env::args().skip(1).flat_map(open);
    println!("{}", examples.map(|example| std::hint::black_box(example.unwrap())).count());
}
