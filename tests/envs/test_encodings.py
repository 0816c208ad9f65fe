import hashlib
import json

import numpy as np
import pytest

from src.envs.tokens.encodings import parse_encoding
from src.envs.tokens.vocabulary import END, Vocabulary
from src.utils import UserError

NAMES = ["P10", "P1000", "B1999", "FP15", "float,5,1000", "float,2,2", "float,0,10", "floatsymbol,3", "FP15,1,5"]


def vocabulary(name):
    return Vocabulary(parse_encoding(name), parse_encoding(name), 100)


def spelled(vocab, value):
    return vocab.text(vocab.target.write(np.array([[[value]]])))[0].removeprefix("V1 V1 ")


@pytest.mark.parametrize(
    ("name", "text"), [("P10", "+ 3 1 4 E-2"), ("P1000", "+ 314 E-2"), ("B1999", "N314 E-2"), ("FP15", "N314e7")]
)
def test_the_published_spelling_of_pi(name, text):
    assert spelled(vocabulary(name), np.pi) == text


def test_tokens_and_vocabularies_are_lawts(lawt):
    for entry in json.loads((lawt / "tokens.json").read_text()).values():
        vocab = vocabulary(entry["spec"])
        assert hashlib.sha256("\n".join(vocab.words).encode()).hexdigest() == entry["vocabulary_sha256"]
        assert [spelled(vocab, value) for value, _ in entry["numbers"]] == [text for _, text in entry["numbers"]]


@pytest.mark.parametrize("precision", [0, 2, 5, 11, 14])
def test_rounding_is_that_of_percent_e(precision):
    rng = np.random.default_rng(precision)
    ties = (rng.integers(10**precision, 10 ** (precision + 1), 500) + 0.5) / 10**precision
    values = np.concatenate(
        [rng.normal(size=2000) * 10.0 ** rng.integers(-60, 60, 2000), ties, 10.0 ** np.arange(-20, 20)]
    )
    expected = [float(f"{value:.{precision}e}") for value in values]
    np.testing.assert_allclose(parse_encoding(f"float,{precision},10").round(values), expected, rtol=4e-16)


@pytest.mark.parametrize("name", NAMES)
def test_matrices_survive_writing_and_reading(name):
    rng, vocab = np.random.default_rng(0), vocabulary(name)
    matrices = (
        rng.uniform(-9, 9, (200, 2, 3)) * 10.0 ** rng.integers(-3, 2, (200, 2, 3)) * (rng.random((200, 2, 3)) > 0.2)
    )
    read = vocab.target.read(vocab.target.write(matrices, "E"), (2, 3), "E")
    np.testing.assert_array_equal(read, parse_encoding(name).round(matrices))


@pytest.mark.parametrize("name", NAMES)
def test_codes_rank_the_numbers(name):
    encoding = parse_encoding(name)
    codes = np.unique(
        np.concatenate([np.arange(-300, 300), np.linspace(-encoding.top, encoding.top, 5000).astype(int)])
    )
    assert (np.diff(encoding.values(codes)) > 0).all()
    np.testing.assert_array_equal(encoding.codes(encoding.values(codes)), codes)
    assert np.isnan(encoding.round(np.array([1.0001 * encoding.limit, np.inf, np.nan]))).all()
    assert np.isfinite(encoding.round(np.array([0.9999999 * encoding.limit])))


@pytest.mark.parametrize(
    "text",
    [
        "V1 V2 + 1 E0",
        "V2 V1 + 1 E0 + 1 E0",
        "V1 V2 + 1 E0 1 E0",
        "V1 V2 + E0 + 1 E0",
        "V1 V2 + 1 E0 + 1 E0 +",
        "V1 V2",
        "",
        "V1 V2 + 1 E0 + 1 E0 + 1 E0",
        "V1 V2 + 1 E0 + V1 E0",
    ],
)
def test_a_malformed_sequence_reads_as_nan_and_spares_its_neighbour(text):
    vocab = vocabulary("P10")
    ids = np.full((2, 14), END)
    for row, line in enumerate([text, "V1 V2 - 1 5 E-1 + 0 E0"]):
        ids[row, : len(line.split())] = [vocab.ids[word] for word in line.split()]
    np.testing.assert_array_equal(vocab.target.read(ids, (1, 2)), [[[np.nan, np.nan]], [[-1.5, 0]]])


@pytest.mark.parametrize("name", ["P11", "float,2", "float,2,1", "FP15,2,15", "float,40,10", "float,x,10", ""])
def test_a_bad_encoding_is_refused(name):
    with pytest.raises(UserError, match="encoding"):
        parse_encoding(name)


@pytest.mark.parametrize("name", NAMES)
def test_a_neighbourhood_reaches_half_way_to_the_next_numbers(name):
    encoding = parse_encoding(name)
    landmarks = np.concatenate([[0, 1], encoding.codes(np.array([0.01, 1, 3.14])), [9 * 10**encoding.precision + 1]])
    codes = (np.concatenate([landmarks, -landmarks])[:, None] + np.arange(-2, 3)).ravel()
    before, values, after = (encoding.values(codes + step) for step in (-1, 0, 1))
    expected = values, (values - before) / 2, (after - values) / 2
    np.testing.assert_allclose(encoding.neighbourhoods(codes), expected, rtol=1e-8)
