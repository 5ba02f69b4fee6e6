import numpy as np
import pytest
import tensorflow_datasets as tfds

import kerax
from kerax.data.inputs import make_source
from kerax.data.request import Loading

tfds.core.utils.gcs_utils._is_gcs_disabled = True
SPLITS = ["train", "train[10%:70%]", "train[17:]", "train+test", "test[3:]+train[:-40]", "all"]


# Unregistered, the class can be defined again, and `load` finds the set by its files.
@tfds.core.registered.skip_registration()
def prepare(folder, file_format, shards=1, rows=8, is_ordered=False):
    class KeraxNumbers(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")
        code_path = pkg_dir_path = tfds.core.Path(folder)

        def _info(self):
            features = tfds.features.FeaturesDict({"id": np.int64, "size": np.float32})
            return tfds.core.DatasetInfo(
                builder=self, features=features, disable_shuffling=is_ordered
            )

        def _split_generators(self, _):
            ids = {"train": range(rows), "test": range(rows, rows + rows // 3 + shards)}
            return {name: self._generate_examples(each) for name, each in ids.items()}

        def _generate_examples(self, ids):
            return ((n, {"id": n, "size": n + 0.25}) for n in ids)

    builder = KeraxNumbers(data_dir=folder, file_format=file_format)
    settings = tfds.download.DownloadConfig(num_shards=shards, try_download_gcs=False)
    builder.download_and_prepare(download_config=settings)
    return builder


def ids(folder, split="train", load=kerax.data.load):
    return np.asarray(
        load("kerax_numbers", split=split, data_dir=folder, download=False, batch_size=-1)["id"]
    ).tolist()


def train_file(folder, shard=0):
    return sorted(folder.rglob("*-train.*-of-*"))[shard]


@pytest.mark.parametrize(
    ("shards", "rows", "is_ordered"),
    [(1, 50, False), (3, 100, False), (19, 19 * 16 + 9, False), (35, 600, False), (4, 90, True)],
)
def test_examples_come_in_the_order_of_tfds(tf, tmp_path, shards, rows, is_ordered):
    for file_format in ("tfrecord", "array_record"):
        prepare(tmp_path / file_format, file_format, shards, rows, is_ordered)
    for split in SPLITS:
        wanted = ids(tmp_path / "tfrecord", split, tfds.load)
        assert ids(tmp_path / "tfrecord", split) == wanted
        assert ids(tmp_path / "array_record", split) == wanted


def test_shards_take_turns_also_in_a_builder_given_to_a_model(tmp_path):
    builder = prepare(tmp_path, "array_record", shards=2, rows=40)
    stored = [row["id"] for row in builder.as_data_source("train")]
    wanted = stored[:16] + stored[20:36] + stored[16:20] + stored[36:]
    assert ids(tmp_path) == wanted
    source = make_source(builder, batch_size=40, loading=Loading(is_training=True))
    assert [batch["id"].tolist() for batch in source.batches(0, 0)] == [wanted]


def test_splits_keep_their_order(tmp_path):
    prepare(tmp_path, "array_record")
    assert list(kerax.data.load("kerax_numbers", data_dir=tmp_path)) == ["train", "test"]
    split = [{"b": "train[:2]", "a": ("test", "train")}]
    (named,) = kerax.data.load("kerax_numbers", data_dir=tmp_path, split=split)
    assert list(named) == ["b", "a"]
    assert [len(rows) for rows in (named["b"], *named["a"])] == [2, 3, 8]


def test_any_changed_byte_of_a_tfrecord_is_an_error(tf, tmp_path):
    prepare(tmp_path, "tfrecord", rows=2)
    path = train_file(tmp_path)
    whole = path.read_bytes()
    for position in range(len(whole)):
        changed = bytearray(whole)
        changed[position] ^= 1
        path.write_bytes(changed)
        with pytest.raises(ValueError, match=f"{path.name} is damaged"):
            ids(tmp_path)
    path.write_bytes(whole * 2)
    with pytest.raises(ValueError, match=f"{path.name} holds 4 records instead of 2"):
        ids(tmp_path)


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-9], lambda data: data[:130] + bytes(40) + data[170:]]
)
def test_a_damaged_array_record_is_named(tmp_path, damage):
    prepare(tmp_path, "array_record", shards=3)
    path = train_file(tmp_path, shard=1)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=f"{path.name} cannot be read"):
        ids(tmp_path)
