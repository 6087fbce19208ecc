import pytest

import eqreg
from eqreg.testing import check_laws
from tests.support import findings, verdict

datasets = pytest.importorskip("datasets")

ROWS = {"uid": ["p", "q", "r"], "label": [0, 1, 0], "chat": [[{"role": "user"}], [], None]}


def dataset(**changed):
    return datasets.Dataset.from_dict(ROWS | changed)


def labelled(*names):
    return dataset().cast_column("label", datasets.ClassLabel(names=list(names)))


def test_rows_features_and_format_are_data():
    check_laws(
        [
            dataset(),
            dataset(label=[0, 1, 1]),
            dataset().select([2, 1, 0]),
            dataset().select([0, 1]),
            dataset().cast_column("label", datasets.Value("int32")),
            labelled("good", "bad"),
            labelled("bad", "good"),
            dataset().with_format("numpy"),
            dataset().with_format(columns=["uid"]),
            datasets.DatasetDict(train=dataset()),
            datasets.DatasetDict(test=dataset()),
        ],
        plugin="tables",
    )
    assert not verdict(dataset(), dataset().with_transform(lambda batch: {"uid": batch["label"]}))


def test_the_cache_and_the_index_mapping_are_storage(tmp_path):
    dataset().save_to_disk(tmp_path / "saved")
    twins = [
        datasets.load_from_disk(tmp_path / "saved"),
        dataset().shuffle(seed=1).sort("uid"),
        dataset().map(lambda row: row),
        datasets.concatenate_datasets(
            [dataset().select([0]), dataset().select([2, 1]).sort("uid")]
        ),
    ]
    for twin in twins:
        assert verdict(dataset(), twin)
        assert eqreg.fingerprint(dataset()) == eqreg.fingerprint(twin)


def test_a_description_counts_only_with_check_private():
    described = dataset()
    described.info.description = "Three chats"
    assert verdict(dataset(), described)
    assert verdict(dataset(), dataset(), check_private=True)
    assert not verdict(dataset(), described, check_private=True)


def test_a_path_names_split_column_row_and_field():
    other = dataset(chat=[[{"role": "tool"}], [], None]).select([2, 0, 1])
    a, b = (datasets.DatasetDict(train=each) for each in (dataset(), other))
    assert findings(a, b, at={"train": {"align_by": "uid"}}) == [("train.chat[0][0].role", "value")]
    assert verdict(dataset(), dataset().select([2, 0, 1]), unordered=True)


def test_the_names_of_classes_are_data_in_a_file_too(tmp_path):
    def stored(value, name):
        value.to_parquet(tmp_path / name)
        return eqreg.load(tmp_path / name)

    good = stored(labelled("good", "bad"), "a.parquet")
    assert verdict(good, stored(labelled("good", "bad").shuffle(seed=0).sort("uid"), "b.parquet"))
    assert findings(good, stored(labelled("bad", "good"), "c.parquet")) == [("label", "meta")]
    assert verdict(good, labelled("good", "bad"), check_types=False)


def test_a_column_is_its_cells_alone():
    assert verdict(dataset()["uid"], dataset(label=[1, 1, 1])["uid"])
    assert findings(dataset()["label"], dataset(label=[0, 1, 1])["label"]) == [("[2]", "value")]
    assert eqreg.fingerprint(dataset()["uid"]) != eqreg.fingerprint(dataset()["label"])


def test_a_column_has_its_feature():
    narrow = dataset().cast_column("label", datasets.Value("int8"))
    check_laws(
        [each["label"] for each in (dataset(), narrow, labelled("x", "y"), labelled("y", "x"))]
    )
    assert verdict(dataset()["label"], narrow["label"], check_dtype=False)
    assert verdict(labelled("x", "y")["label"], ROWS["label"], check_types=False)
