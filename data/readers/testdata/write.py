"""Writes this folder's TFRecord files with TensorFlow itself. tfrecord_test.cc says what they must hold.

usage: python3 data/readers/testdata/write.py
"""

import importlib
import pathlib
from typing import Any

# Imported by name, so that type checks pass where it is not installed.
tf: Any = importlib.import_module("tensorflow")


def strings(*values: bytes) -> Any:
    return tf.train.Feature(bytes_list=tf.train.BytesList(value=values))


def floats(*values: float) -> Any:
    return tf.train.Feature(float_list=tf.train.FloatList(value=values))


def integers(*values: int) -> Any:
    return tf.train.Feature(int64_list=tf.train.Int64List(value=values))


def example(n: int) -> Any:
    pixels = [[[50 * n + 20 * y + 5 * x + c for c in range(3)] for x in range(3)] for y in range(2)]
    image = tf.constant(pixels, tf.uint8)
    plain_colour = tf.constant([[[100 * n, 100, 50]] * 8] * 8, tf.uint8)
    features = {
        "png": strings(tf.io.encode_png(image).numpy()),
        "jpeg": strings(tf.io.encode_jpeg(plain_colour, optimize_size=True).numpy()),
        "planes": strings(tf.transpose(image, [2, 0, 1]).numpy().tobytes()),
        "raw_floats": strings(tf.cast(image, tf.float32).numpy().tobytes()),
        "pair": floats(n, 0.5),
        "count": integers(n - 1),
        "town": strings(["Köln", "Oslo"][n % 2].encode()),
        "tokens": integers(*range(300, 300 + n)),
        "label": integers(n),
    }
    if n == 1:
        features["sometimes"] = floats(8)
    return tf.train.Example(features=tf.train.Features(feature=features))


def main() -> None:
    for name, compression in [("plain", ""), ("gzip", "GZIP"), ("zlib", "ZLIB")]:
        with tf.io.TFRecordWriter(str(pathlib.Path(__file__).with_name(f"{name}.tfrecord")), compression) as writer:
            for n in range(3):
                writer.write(example(n).SerializeToString(deterministic=True))


if __name__ == "__main__":
    main()
