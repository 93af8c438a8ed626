"""Check that TensorFlow reads and parses what selvedge writes.

Needs `pip install tensorflow-cpu`, so only the weekly job runs it.
"""

import subprocess
import tempfile
from pathlib import Path

import tensorflow as tf

ROOT = Path(__file__).resolve().parent.parent
RECORDS = 1000
FEATURES = {
    "id": tf.io.FixedLenFeature([2], tf.int64),
    "score": tf.io.FixedLenFeature([], tf.float32),
    "text": tf.io.VarLenFeature(tf.string),
}


def check_examples(path: Path, compression: str) -> None:
    records = list(tf.data.TFRecordDataset(str(path), compression))
    assert len(records) == RECORDS
    for index, record in enumerate(records):
        parsed = tf.io.parse_single_example(record, FEATURES)
        assert parsed["id"].numpy().tolist() == [index, -index]
        assert parsed["score"].numpy() == index / 4
        assert parsed["text"].values.numpy().tolist() == [f"row {index}".encode()] * (index % 3)
        message = tf.train.Example.FromString(record.numpy())
        assert message.SerializeToString(deterministic=True) == record.numpy()


def check_sequence(path: Path) -> None:
    (record,) = tf.data.TFRecordDataset(str(path))
    context, lists = tf.io.parse_single_sequence_example(
        record,
        {"id": tf.io.FixedLenFeature([], tf.int64)},
        {"frames": tf.io.FixedLenSequenceFeature([2], tf.float32)},
    )
    assert context["id"].numpy() == 7
    assert lists["frames"].numpy().tolist() == [[0.5, 1.0], [1.5, 2.0]]


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        subprocess.run(["cargo", "run", "--quiet", "--example", "write", name], cwd=ROOT, check=True)
        for suffix, compression in [("none", ""), ("gzip", "GZIP"), ("zlib", "ZLIB")]:
            check_examples(folder / f"examples-{suffix}.tfrecord", compression)
        check_sequence(folder / "sequence.tfrecord")
    print(f"TensorFlow {tf.__version__} read and parsed all four files")


if __name__ == "__main__":
    main()
