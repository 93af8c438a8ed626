use std::{fs, io};

use selvedge::record::{Compression, ErrorKind, FileWriter, Reader, Writer};

use crate::{data, file};

#[test]
fn plain_output_is_tensorflows_byte_for_byte() {
    let records: Vec<_> = Reader::open(data("intact.tfrecord")).unwrap().flatten().collect();
    assert_eq!(
        file(&Vec::from_iter(records.iter().map(Vec::as_slice)), Compression::None),
        fs::read(data("intact.tfrecord")).unwrap()
    );
}

#[test]
fn a_file_changes_only_at_finish_and_only_when_asked() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("train.tfrecord");
    let start = |writer: Result<FileWriter, _>| {
        writer.and_then(|mut writer| writer.write(&[7; 1 << 20]).map(|()| writer)).unwrap()
    };

    let (dropped, overtaken) = (
        start(FileWriter::create(&path, Compression::None)),
        start(FileWriter::create(&path, Compression::Zlib)),
    );
    assert!(!path.exists());
    fs::write(&path, "theirs").unwrap();
    let error = overtaken.finish().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::AlreadyExists);
    let kept = error.to_string().split("kept in ").nth(1).unwrap().to_owned();
    assert_eq!(Reader::open(&kept).unwrap().flatten().count(), 1);
    drop(dropped);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);

    assert_eq!(
        FileWriter::create(&path, Compression::None).unwrap_err().kind(),
        ErrorKind::AlreadyExists
    );
    let replacement = start(FileWriter::replace(&path, Compression::Gzip));
    assert_eq!(fs::read(&path).unwrap(), b"theirs");
    replacement.finish().unwrap();
    assert_eq!(Reader::open(&path).unwrap().flatten().count(), 1);
    assert!(FileWriter::replace(&folder, Compression::None)
        .unwrap_err()
        .to_string()
        .contains("not a regular file"));
}

#[test]
fn a_disk_that_fills_at_any_byte_is_an_error() {
    for compression in [Compression::None, Compression::Gzip, Compression::Zlib] {
        let size = file(&[b"payload"], compression).len();
        for room in 0..=size {
            let mut disk = vec![0; room];
            let mut writer = Writer::new(&mut disk[..], compression);
            let result = writer.write(b"payload").and_then(|()| writer.finish());
            assert_eq!(
                result.err().map(|error| error.kind()),
                (room < size).then_some(ErrorKind::Io)
            );
        }
    }
    let mut writer = Writer::new(&mut [][..], Compression::None);
    assert!(
        writer.write(&[0; 1 << 20]).is_err()
            && writer.write(&[]).is_err()
            && writer.finish().is_err()
    );
}

#[test]
fn an_abandoned_compressed_stream_reads_as_truncated() {
    let (mut stream, mut rng) = (Vec::new(), fastrand::Rng::with_seed(0));
    let mut writer = Writer::new(&mut stream, Compression::Gzip);
    (0..100_000).for_each(|_| writer.write(&rng.u64(..).to_le_bytes()).unwrap());
    drop(writer);
    assert_eq!(
        Reader::new(&stream[..], "stream").unwrap().find_map(Result::err).unwrap().kind(),
        ErrorKind::Truncated
    );
}

#[test]
fn a_path_that_cannot_become_a_file_is_refused_at_once() {
    let folder = tempfile::tempdir().unwrap();
    let long = "n".repeat(300);
    for (name, phrase) in [
        ("", "folder"),
        ("new/", "folder"),
        ("new/.", "folder"),
        ("..", "folder"),
        (&long, "too long"),
    ] {
        let path = folder.path().join(name);
        for start in [FileWriter::create, FileWriter::replace] {
            let error = start(&path, Compression::None).unwrap_err().to_string();
            assert!(error.contains(phrase) && !error.contains("overwrite"), "{error}");
        }
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}

#[test]
fn every_interrupted_call_is_retried() {
    struct Interrupting(Vec<u8>, bool);

    impl Interrupting {
        fn every_other_call(&mut self) -> io::Result<()> {
            self.1 = !self.1;
            if self.1 {
                Err(io::ErrorKind::Interrupted.into())
            } else {
                Ok(())
            }
        }
    }

    impl io::Write for Interrupting {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.every_other_call().and_then(|()| self.0.write(&bytes[..1]))
        }

        fn flush(&mut self) -> io::Result<()> {
            self.every_other_call()
        }
    }

    for compression in [Compression::None, Compression::Gzip, Compression::Zlib] {
        let mut writer = Writer::new(Interrupting(Vec::new(), false), compression);
        writer.write(b"payload").unwrap();
        assert_eq!(writer.finish().unwrap().0, file(&[b"payload"], compression));
    }
}
