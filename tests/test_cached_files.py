import numpy as np
import pandas as pd

from connectomebench.core.workspace.cached_files import FileCache, load_arrays, map_table, save_arrays, save_table


def test_arrays_come_back_as_they_were_or_not_at_all(tmp_path):
    path = tmp_path / "a.npz"
    assert load_arrays(path) is None
    save_arrays(path, {"ids": np.array([2**64 - 1], np.uint64)})
    whole = path.read_bytes()
    assert load_arrays(path)["ids"].tolist() == [2**64 - 1]
    for end in range(len(whole)):
        path.write_bytes(whole[:end])
        assert load_arrays(path) is None
    path.write_bytes(whole.replace(8 * b"\xff" + b"PK", 8 * b"\xfe" + b"PK"))
    assert load_arrays(path) is None


def test_a_table_is_mapped_and_one_that_is_cut_short_is_absent(tmp_path):
    table = pd.DataFrame({"grey": [np.nan, 0.5], "id": np.array([1, 2**64 - 1], np.uint64), "merged": [True, False]})
    for rows in (table[:0], table):
        save_table(path := tmp_path / "t.arrow", rows)
        pd.testing.assert_frame_equal(map_table(path), rows)
    assert not map_table(path).id.to_numpy().flags.writeable, "it was copied"
    whole = path.read_bytes()
    for end in range(0, len(whole), 7):
        path.write_bytes(whole[:end])
        assert map_table(path) is None


def test_a_damaged_download_is_fetched_again(tmp_path):
    cache = FileCache(tmp_path)
    assert [cache.remember(lambda n=n: n, "key") for n in (1, 2)] == [1, 1]
    (path,) = tmp_path.glob("*/*")
    path.write_bytes(path.read_bytes()[:-1] + b"7")
    assert cache.remember(lambda: 3, "key") == 3
