import io
import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse

from src.storage import tables
from src.storage.matrices import open_matrices, read_matrix, write_matrix, write_results
from src.storage.results import WRITERS
from src.utils import UserError

A = np.array([[1.5, -2.25, 3], [4, 1234.5, -6], [0.125, 8, 9.75]])
CSV = "1.5,-2.25,3\n4,1234.5,-6\n0.125,8,9.75\n"
STACK = np.random.default_rng(0).normal(size=(4, 3, 3)) * [1e-200, 1, 1e200]
NAMES = ["sun", "rain", "snow"]


@pytest.fixture
def text(tmp_path):
    def save(content, name="m.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


def read(path, **options):
    return [matrix.tolist() for chunk in open_matrices(path, **options).batches for matrix in chunk]


def saved(array, **options):
    np.savetxt(file := io.StringIO(), array, **options)
    return file.getvalue()


SPELLINGS = {
    "plain": CSV,
    "byte-order mark": "\ufeff" + CSV.replace("\n", "\r\n"),
    "no last newline": CSV.strip(),
    "double spaced": CSV.replace("\n", "\r\r\n"),
    "stray blank line": CSV.replace("\n", "\n,,\n", 1),
    "trailing commas": CSV.replace("\n", ",\n"),
    "inline comments": CSV.replace("\n", " # a row\n"),
    "quoted decimal commas": '"1,5","-2,25",3\n4,"1234,5",-6\n"0,125",8,"9,75"\n',
    "German": "sep=;\nÜbergang;;\n\na;b;c\n1,5;-2,25;3\n4;1.234,5;-6\n0,125;8;9,75\n".encode("cp1252"),
    "decimal commas and blanks": CSV.replace(",", " ").replace(".", ","),
    "decimal commas and tabs": CSV.replace(",", "\t").replace(".", ","),
    "spreadsheet formats": '150%,\u22122.25,3\n4,"1,234.5",-6\n1/8,8,0.975D+01\n',
    "titles": "3x3 matrix,,\nExported,2024\n,,\n" + CSV + "\nSource: a survey,,\n",
    "indented title": ",Rates,Annual\n" + CSV,
    "title of three words": "Row stochastic matrix\n" + saved(A),
    "totals": "k,a,b,c,Total\na,1.5,-2.25,3,2.25\nb,4,1234.5,-6,1232.5\nc,0.125,8,9.75,17.875\nTotal,1,2,3,4\n",
    "remarks": "a,b,c,note\n1.5,-2.25,3,first\n4,1234.5,-6,\n0.125,8,9.75,last\n",
    "savetxt": saved(A),
    "savetxt header": saved(A, header="matrix 1"),
    "savetxt names": saved(A, delimiter=",", header="a,b,c"),
    "pandas": pd.DataFrame(A).to_csv(),
    "pandas under a title": "Rates,,,\n" + pd.DataFrame(A).to_csv(),
    "pandas without index": pd.DataFrame(A).to_csv(index=False),
    "pandas without header": pd.DataFrame(A).to_csv(header=False),
    "pandas names": pd.DataFrame(A, NAMES, NAMES).to_csv(),
    "pandas named index": pd.DataFrame(A, NAMES, NAMES).to_csv(index_label="state"),
    "pandas named rows": pd.DataFrame(A, NAMES).to_csv(),
    "pandas years": pd.DataFrame(A, [2019, 2020, 2021], [2019, 2020, 2021]).to_csv(),
    "pandas dates": pd.DataFrame(A, pd.date_range("2020", periods=3), NAMES).to_csv(),
    "pandas slice": pd.DataFrame(A, [7, 2, 40]).to_csv(),
    "pandas German": pd.DataFrame(A).to_csv(sep=";", decimal=","),
    "pandas printed": pd.DataFrame(A).to_string(),
    "pandas printed names": pd.DataFrame(A, columns=NAMES).to_string(),
    "NumPy printed": str(A),
    "NumPy's repr": repr(A),
    "NumPy wrapped": np.array2string(A, max_line_width=24),
    "nested lists": str(A.tolist()),
    "MATLAB literal": "A = [1.5 -2.25 3; 4, 1234.5, -6;\n 0.125 8 9.75];",
    "bracketed rows": "\n".join(map(str, A.tolist())),
    "Markdown": pd.DataFrame(A, NAMES, NAMES).to_markdown(),
    "R write.table": '"V1" "V2" "V3"\n"1" 1.5 -2.25 3\n"2" 4 1234.5 -6\n"3" 0.125 8 9.75\n',
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_text_as_programs_and_people_write_it(text, name):
    path = text(SPELLINGS[name])
    assert read(path) == [A.tolist()]
    assert open_matrices(path).single
    assert read_matrix(path).tolist() == A.tolist()


@pytest.mark.parametrize(
    "matrix",
    [
        [[0, 1, 2], [3, 4, 5], [6, 7, 8]],
        [[0, 1, 2], [1, 0, 1], [2, 1, 0]],
        [[0, 1], [0.5, 0.5]],
        [[0, 1, 2], [3, 4, 5]],
        [[1, 2, 3], [2, 5, 6]],
        [[1, 234], [5, 678]],
        [[7]],
    ],
)
@pytest.mark.parametrize("delimiter", ", ;\t")
def test_entries_that_look_like_labels_are_kept(text, matrix, delimiter):
    assert read(text(saved(matrix, fmt="%g", delimiter=delimiter))) == [matrix]


@pytest.mark.parametrize("content", ["0,1\n2,3\n4,5\n", "0,1,2\n1.5,2.5,3.5\n4.5,5.5,7.5\n"])
def test_a_first_row_that_may_be_labels_is_asked_about(text, content):
    rows = np.loadtxt(content.splitlines(), delimiter=",").tolist()
    with pytest.raises(UserError, match="--labels header or none"):
        read(text(content))
    assert read(text(content), labels="none") == [rows] and read(text(content), labels="header") == [rows[1:]]


def test_printed_stacks_and_complex_numbers(text):
    x = np.arange(8).reshape(2, 2, 2) * (0.5 - 2j)
    assert read(text(str(x)), allow_complex=True) == x.tolist()


@pytest.mark.parametrize("name", ["empty_struct", "handle", "string"])
def test_a_workspace_with_odd_things_beside_the_matrix(root, name):
    if not (path := root.parent / f"shared/inputs/beside_{name}.mat").exists():
        pytest.skip("the MATLAB workspaces are absent")
    assert read(path) == [[[1, 2], [3, 4]]] and read_matrix(path).tolist() == [[1, 2], [3, 4]]


def test_a_stack_that_numpy_may_have_saved_is_asked_about(tmp_path):
    scipy.io.savemat(path := tmp_path / "x.mat", {"x": STACK, "nothing": {}})
    with pytest.raises(UserError, match="--shape 3,3 or --shape 4,3"):
        read(path)
    assert np.shape(read(path, shape=(4, 3))) == (3, 4, 3)


def test_an_open_reading_is_announced_and_can_be_overruled(text, caplog):
    assert read(text("9,8,7\n6,1,2\n5,3,4\n"), labels="both") == [[[1, 2], [3, 4]]]
    read(text(",b,a\na,1,2\nb,3,4\n"))
    assert "different orders" in caplog.text
    read(text("a,1\nb,3,4\nc,5,6\n"))
    assert "for titles" in caplog.text


def test_thousands_or_decimals_is_asked(text):
    path = text("1.234;2\n3;4\n")
    with pytest.raises(UserError, match=r"1\.234.*--decimal"):
        read(path)
    assert read(path, decimal="point") == [[[1.234, 2], [3, 4]]]
    assert read(path, decimal="comma") == [[[1234, 2], [3, 4]]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1,2\n3,4\n\n5,6\n7,nan\n", "matrix 2, row 2, column 2: the entry is NaN"),
        ("1 2\n-Inf 4\n", "matrix 1, row 2, column 1: the entry is infinite"),
        ("1,2\n3,4+2i\n", "matrix 1, row 2, column 2: the entry is complex"),
        ("1,2\n3,4\n\n1,2,3\n4,5\n", "matrix 2, line 5: ragged"),
        ("1 2\n3 4 5\n6 7 8\n", "matrix 1, line 1.*ragged"),
        ("a,1,2\nb,3,4,5\nc,5,6,7\n", "line 1: ragged"),
        ("1;2\n3;4\n\n" * 1000 + "1.234;2\n3;4\n", "matrix 1001.*--decimal"),
        (",2,3\n4,5,6\n7,8,9\n", "line 1, column 1: the cell is empty"),
        (",1,2\n3,4,5\n6,7,8\n", "line 1, column 1: the cell is empty"),
        ("#DIV/0!,2\n3,4\n", "'#DIV/0!' is not a number"),
        ("x,2\n3,4\n", "'x' is not a number"),
        ("NA,NA\n3,4\n", "'NA' is not a number"),
        ("1 kg,2\n3 kg,4\n", "'1 kg' is not a number"),
        ("1,NA\n3,NA\n", "'NA' is not a number"),
        ("1,5;2.5\n3;4\n", "'2.5' is not a number"),
        ("1_0,2\n3,4\n", "'1_0' is not a number"),
        ("A =\n\n 1.0e+03 *\n\n 1.0 2.0\n 3.0 4.0\n", "line 3, column 2"),
        (" Columns 1 and 2:\n\n 1 2\n 4 5\n\n Column 3:\n\n 3\n 6\n", "wrapped printout"),
        ("Columns 1 through 4\n 1 2 3 4\n", "wrapped printout"),
        ("[[1. 2.]\n [3. 4.]", "brackets"),
        ("[[1. 2. ... 5.]\n [3. 4. ... 6.]]", "is not a number"),
        ("[1 2; 3]", "ragged"),
        ("a,b\n", "no matrix"),
        ("", "no matrix"),
        (CSV.encode("utf-16"), "not UTF-8"),
    ],
    ids=lambda value: repr(value[:30]),
)
def test_bad_text_is_located(text, content, message):
    with pytest.raises(UserError, match=message):
        read(text(content))


@pytest.mark.parametrize("gap", ["\n", "\n\n", "# next\n", ",,\n", "Matrix 2\n", "\nx,y\n"])
def test_several_shapes_in_one_text(text, gap):
    path = text(gap.join([CSV, CSV, "1,2\n3,4\n", CSV]))
    assert read(path) == [A.tolist(), A.tolist(), [[1, 2], [3, 4]], A.tolist()]
    assert not open_matrices(path).single


@pytest.mark.parametrize("width", [3, 9])
@pytest.mark.parametrize(
    "options", [{}, {"index": False}, {"index": False, "header": False}, {"sep": ";", "decimal": ","}]
)
def test_shape_cuts_long_tables(text, monkeypatch, width, options):
    monkeypatch.setattr(tables, "CHUNK_ENTRIES", 400)
    x = np.random.default_rng(1).normal(size=(50, 3, 3))
    assert read(text(pd.DataFrame(x.reshape(-1, width)).to_csv(**options)), shape=(3, 3)) == x.tolist()


def test_shape_faults(text, tmp_path, monkeypatch):
    with pytest.raises(UserError, match="matrix 2 has only 1 of the 3 rows"):
        read(text(CSV + "1,2,3\n"), shape=(3, 3))
    with pytest.raises(UserError, match="rows of 4 numbers"):
        read(text(CSV), shape=(2, 2))
    with pytest.raises(UserError, match="matrix 2, line 6"):
        read(text(CSV + CSV.replace("9.75", "?")), shape=(3, 3))
    with pytest.raises(UserError, match="positive"):
        read(text(CSV), shape=(0, 3))
    np.save(tmp_path / "x.npy", STACK)
    with pytest.raises(UserError, match="--shape says"):
        read(tmp_path / "x.npy", shape=(2, 2))
    monkeypatch.setattr(tables, "MAX_LINES", 5)
    with pytest.raises(UserError, match="--shape"):
        read(text(CSV * 2))


@pytest.mark.parametrize("array", [STACK, np.asfortranarray(STACK), STACK.astype(">f8"), STACK > 0, STACK + 0j])
def test_numpy_layouts(tmp_path, array):
    np.save(tmp_path / "x.npy", array)
    np.savez_compressed(tmp_path / "x.npz", x=array, seed=1, weights=np.ones(4))
    np.save(tmp_path / "flat.npy", array.reshape(4, 9))
    for chunks in (
        open_matrices(tmp_path / "x.npy").batches,
        open_matrices(tmp_path / "x.npz").batches,
        open_matrices(tmp_path / "flat.npy", shape=(3, 3)).batches,
    ):
        (chunk,) = chunks
        assert chunk.dtype == np.float64 and chunk.flags.writeable and np.array_equal(chunk, array)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.array([{}, []], dtype=object), "pickled"),
        (np.ones(9), r"shape \(9,\)"),
        (np.ones((2, 2, 2, 2)), "3-D stack"),
        (np.ones((0, 3, 3)), "no matrix"),
        (np.ones((3, 0)), "empty"),
        (np.array([["1"]]), "not numbers"),
        (np.concatenate([np.ones((40_000, 3, 3)), np.full((1, 3, 3), np.nan)]), "matrix 40001, row 1"),
    ],
)
def test_bad_arrays(tmp_path, array, message):
    np.save(tmp_path / "x.npy", array)
    with pytest.raises(UserError, match=message):
        list(open_matrices(tmp_path / "x.npy").batches)


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".mat", ".mtx", ".json", ".jsonl"])
@pytest.mark.parametrize("share", [0, 0.05, 0.4, 0.8])
def test_a_file_cut_short_is_refused(tmp_path, suffix, share):
    write_matrix(path := tmp_path / f"x{suffix}", STACK[0])
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(UserError, match=path.name):
        read(path)


@pytest.mark.parametrize("suffix", [".npz", ".mat", ".json"])
def test_key_chooses_among_variables(tmp_path, suffix):
    path, variables = tmp_path / f"x{suffix}", {"A": A, "B": A.T}
    if suffix == ".json":
        path.write_text(json.dumps({name: x.tolist() for name, x in variables.items()}))
    else:
        np.savez(path, **variables) if suffix == ".npz" else scipy.io.savemat(path, variables)
    assert read(path, key="B") == [A.T.tolist()]
    with pytest.raises(UserError, match="'A', 'B'.*--key"):
        read(path)
    with pytest.raises(UserError, match="no array named 'C'"):
        read(path, key="C")


def test_options_that_would_be_ignored_are_refused(text):
    with pytest.raises(UserError, match="--key"):
        read(text(CSV), key="A")
    with pytest.raises(UserError, match="text only"):
        read(text("[[1]]", "m.json"), labels="both")


def test_matlab(tmp_path, text):
    path, cell = tmp_path / "x.mat", np.empty(2, dtype=object)
    cell[:] = [A, np.eye(2)]
    scipy.io.savemat(path, {"S": np.dstack(list(STACK)), "n": 4, "name": "run"})
    assert read(path) == STACK.tolist()
    scipy.io.savemat(
        path, {"raw": STACK, "cell": cell, "s": {"A": A}, "sparse": scipy.sparse.csc_array(A), "z": A * 1j}
    )
    assert read(path, key="raw", shape=(3, 3)) == STACK.tolist()
    assert read(path, key="cell") == [A.tolist(), [[1, 0], [0, 1]]]
    assert read(path, key="s.A") == read(path, key="sparse") == [A.tolist()]
    assert read(path, key="z", allow_complex=True) == [(A * 1j).tolist()]
    assert read(text(saved(A), "ascii.mat")) == [A.tolist()]
    with pytest.raises(UserError, match="-v7.3"):
        read(text(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM" + bytes(500), "new.mat"))


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("matrix\n# rows: 2\n# columns: 2\n 1 2\n 3 4", [[[1, 2], [3, 4]]]),
        ("matrix\n# ndims: 3\n 2 2 2\n 1\n 2\n 3\n 4\n 5\n 6\n 7\n 8", [[[1, 3], [2, 4]], [[5, 7], [6, 8]]]),
        ("int32 matrix\n# ndims: 2\n 2 2\n 1\n 2\n 3\n 4", [[[1, 3], [2, 4]]]),
        ("diagonal matrix\n# rows: 2\n# columns: 2\n5\n6", [[[5, 0], [0, 6]]]),
        ("sparse matrix\n# nnz: 1\n# rows: 2\n# columns: 2\n1 2 7", [[[0, 7], [0, 0]]]),
        ("complex matrix\n# rows: 1\n# columns: 2\n (1,2) (3,-4)", [[[1 + 2j, 3 - 4j]]]),
    ],
)
def test_octave_text(text, body, expected):
    content = f"# Created by Octave 9.2.0\n# name: n\n# type: scalar\n2\n\n\n# name: A\n# type: {body}\n\n\n"
    assert read(text(content, "x.mat"), allow_complex=True) == expected


def test_sparse_files(tmp_path, text):
    scipy.io.mmwrite(tmp_path / "x.mtx", scipy.sparse.coo_array(A + A.T))
    scipy.sparse.save_npz(tmp_path / "x.npz", scipy.sparse.csr_array(A + A.T))
    assert read(tmp_path / "x.mtx") == read(tmp_path / "x.npz") == [(A + A.T).tolist()]
    assert read(text("%%MatrixMarket matrix array real general\n2 2\n1\n2\n3\n4 ", "m.txt")) == [[[1, 3], [2, 4]]]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("array real general\n1 1\n1,5", "line 3"),
        ("array integer general\n1 1\n1.5", "line 3"),
        ("array real symmetric\n2 2\n1\n2", "calls for 3"),
        ("coordinate real general\n99999 99999 1\n1 1 1", "limit"),
    ],
)
def test_matrix_market_that_scipy_would_misread(text, body, message):
    with pytest.raises(UserError, match=message):
        read(text(f"%%MatrixMarket matrix {body}\n", "m.mtx"))


@pytest.mark.parametrize("orient", ["columns", "split", "records", "values"])
def test_pandas_json(text, orient):
    assert read(text(pd.DataFrame(A, NAMES, NAMES).to_json(orient=orient), "m.json")) == [A.tolist()]


def test_json(text):
    assert read(text('[[[1]], [[1, "2.5"], [3, 4]]]', "m.json")) == [[[1]], [[1, 2.5], [3, 4]]]
    assert read(text('[{"id": 1, "A": [[1, 2]]}, {"id": 2, "A": [[3, 4]]}]', "m.json")) == [[[1, 2]], [[3, 4]]]
    assert read(text("[1, 2, 3, 4]", "m.json"), shape=(2, 2)) == [[[1, 2], [3, 4]]]
    for content, message in {
        "[[[1]], [[1, 2], [3]]]": "matrix 2 is ragged",
        "[[1, null]]": "column 2: null",
        "[1, 2]": "list of rows",
        "[" * 100_000: "cannot read",
    }.items():
        with pytest.raises(UserError, match=message):
            read(text(content, "m.json"))


@pytest.mark.parametrize("suffix", WRITERS)
def test_what_is_written_reads_back_exactly(tmp_path, suffix):
    path = tmp_path / f"x{suffix.upper()}"
    for matrix in STACK[0], np.arange(12).reshape(4, 3), np.array([[0, 2**62 + 1, -1], [1, 0, 0]]), np.ones((1, 1)):
        write_matrix(path, matrix)
        assert read_matrix(path).tolist() == matrix.tolist() and read_matrix(path).dtype == matrix.dtype
    if suffix != ".mtx":
        write_matrix(path, A > 0)
        assert read_matrix(path).dtype == bool and np.array_equal(read_matrix(path), A > 0)
        for stack in STACK, STACK[:, :1], STACK[:, :, :1], STACK[:3, :1], STACK[:, :2] * (1 + 1j):
            write_results(path, [stack[:1], stack[1:]])
            assert read(path, allow_complex=True) == stack.tolist()
    assert [file.name for file in tmp_path.iterdir()] == [path.name]


@pytest.mark.parametrize("suffix", [".csv", ".json", ".jsonl"])
def test_big_integers_and_mixed_shapes(tmp_path, suffix):
    path = tmp_path / f"x{suffix}"
    for matrix in [[2**63 + 1, -1], [0, 1]], [[10**400 + 1, 2], [3, 4]]:
        write_matrix(path, np.array(matrix, dtype=object))
        assert read_matrix(path).tolist() == matrix
    write_results(path, [A[None, :1], A[None, 1:]])
    assert read(path) == [A[:1].tolist(), A[1:].tolist()]
    with pytest.raises(UserError, match="several matrices"):
        read_matrix(path)


def test_other_programs_read_the_results(tmp_path):
    x = STACK.copy()
    x[1] = np.nan
    for suffix in ".npy", ".npz", ".mat", ".json", ".csv":
        write_results(tmp_path / f"x{suffix}", [x[:3], x[3:]])
    np.testing.assert_array_equal(np.load(tmp_path / "x.npy"), x)
    np.testing.assert_array_equal(np.load(tmp_path / "x.npz")["result"], x)
    np.testing.assert_array_equal(scipy.io.loadmat(tmp_path / "x.mat", spmatrix=False)["result"], np.dstack(list(x)))
    np.testing.assert_array_equal(np.loadtxt(tmp_path / "x.csv", delimiter=","), x.reshape(12, 3))
    assert json.loads((tmp_path / "x.json").read_text())[1] == [[None] * 3] * 3


def test_printed_results_read_back(text, capsys):
    write_results(None, [STACK[:1], STACK[1:]])
    assert read(text(capsys.readouterr().out)) == STACK.tolist()


@pytest.mark.parametrize("name", ["x.xlsx", "x", "missing/x.npy"])
def test_a_bad_destination_is_refused_before_any_work(tmp_path, name):
    chunks = iter([STACK])
    with pytest.raises(UserError, match="cannot write"):
        write_results(tmp_path / name, chunks)
    assert next(chunks) is STACK


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".mat", ".mtx"])
def test_a_failed_write_keeps_the_old_file(text, suffix):
    path = text("old", f"x{suffix}")
    with pytest.raises(UserError, match="write .*json"):
        write_results(path, [STACK, np.ones((1, 2, 2))])
    with pytest.raises(UserError, match="64 bits"):
        write_matrix(path, np.array([[10**30]], dtype=object))
    assert path.read_text() == "old" and list(path.parent.iterdir()) == [path]


def peak_bytes_of_copying(source, target):
    tracemalloc.start()
    try:
        write_results(target, open_matrices(source).batches)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_million_matrices_stream(tmp_path):
    x = np.arange(9e6).reshape(-1, 3, 3)
    np.save(tmp_path / "x.npy", x)
    assert peak_bytes_of_copying(tmp_path / "x.npy", tmp_path / "y.npy") < x.nbytes / 4
    assert np.array_equal(np.load(tmp_path / "y.npy"), x)


def test_memory_does_not_grow_with_a_text_file(tmp_path, text, monkeypatch):
    monkeypatch.setattr(tables, "CHUNK_ENTRIES", 4000)
    small, large = (peak_bytes_of_copying(text((CSV + "\n") * n), tmp_path / "y.npy") for n in (5000, 15_000))
    assert large < 1.5 * small
    assert np.array_equal(np.load(tmp_path / "y.npy"), np.tile(A, (15_000, 1, 1)))


@pytest.mark.parametrize("content", [b"Octave-1-L\0\1\0\0\0A" + bytes(90), b"\x1f\x8b\x08\0" + bytes(range(1, 200))])
def test_octaves_own_binary_formats_are_refused_with_the_way_out(tmp_path, content):
    (tmp_path / "a.mat").write_bytes(content)
    with pytest.raises(UserError, match="save it with -v7"):
        open_matrices(tmp_path / "a.mat")
