"""An encoding of the user's, from its spelling to a trained run."""

import numpy as np
import pytest

import src
from src.envs.tokens import encodings
from src.envs.tokens.vocabulary import END, Vocabulary

DIGITS = "0123456789abcdef"


class Hex(src.PlaceEncoding):
    places = [["+", "-"], DIGITS, DIGITS, [f"p{power}" for power in range(-32, 32)]]

    def write(self, values):
        fractions, powers = np.frexp(abs(values))
        mantissas = np.minimum(np.rint(256 * fractions), 255)
        return values < 0, mantissas // 16, mantissas % 16, powers + 32

    def read(self, negative, high, low, power):
        return (-1) ** negative * np.ldexp((16 * high + low) / 256, power - 32)


class Offset(src.PlaceEncoding):
    """From -8 to 7, so not symmetric."""

    places = [DIGITS]

    def write(self, values):
        return [np.rint(values) + 8]

    def read(self, digit):
        return digit - 8


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setattr(encodings, "ENCODINGS", dict(encodings.ENCODINGS))
    src.register_encoding("hex", Hex())
    src.register_encoding("offset", Offset())


def test_it_writes_and_reads_beside_a_built_in_encoding():
    vocabulary = Vocabulary(encodings.parse_encoding("P10"), Hex(), 3)
    ids = vocabulary.target.write(np.array([[[3.14, -0.5, 0]]]))
    assert vocabulary.text(ids) == ["V1 V3 + c 9 p2 - 8 0 p0 + 0 0 p0"]
    assert vocabulary.target.read(ids, (1, 3)).tolist() == [[[float.fromhex("0.c9p2"), -0.5, 0]]]


@pytest.mark.parametrize("text", ["V1 V1 + c p2", "V1 V1 + c 9 p2 +", "V1 V1 c + 9 p2", "V1 V1 + c 9 E2", "V1 V2"])
def test_a_malformed_sequence_reads_as_nan_and_spares_its_neighbour(text):
    vocabulary = Vocabulary(encodings.parse_encoding("P10"), Hex(), 3)
    ids = np.full((2, 9), END)
    for row, line in enumerate([text, "V1 V1 - c 0 p1"]):
        ids[row, : len(line.split())] = [vocabulary.ids[word] for word in line.split()]
    np.testing.assert_array_equal(vocabulary.target.read(ids, (1, 1)).ravel(), [np.nan, -1.5])
    assert np.isnan(vocabulary.target.read(ids[:1, :5], (1, 1))).all()


def test_what_it_cannot_write_does_not_fit():
    assert Hex().fits(np.array([1, 1e12, np.inf, np.nan])[:, None, None]).tolist() == [True, False, False, False]


def test_codes_rank_its_numbers():
    encoding = Hex()
    assert encoding.top == 128 * 64  # leading bits are 1
    values = np.random.default_rng(0).uniform(0.5, 0.99, 100) * -8
    np.testing.assert_array_equal(encoding.values(encoding.codes(values)), encoding.round(values))


@pytest.mark.parametrize("env", ["numeric", "matrix_function"])
def test_a_model_learns_to_write_it(tiny, env):
    task = {"operation": "transpose", "dimension": 1, "optimizer": "adam,lr=0.01", "precision": "fp32"}
    task["float_tolerance"] = 1  # whole numbers are too coarse for less
    encoding = "offset" if env == "numeric" else "hex"
    model = src.train(**tiny(env, **task, encoding=encoding, max_input_coeff=3, batch_size=32, epoch_size=4000))
    np.testing.assert_allclose(model.predict([[[2.0]], [[-1.0]]], raw=True).ravel(), [2, -1], rtol=0.05)


def test_the_default_model_refuses_an_encoding_that_it_cannot_rank(tiny):
    with pytest.raises(src.UserError, match="use Offset with --env_name numeric"):
        src.train(**tiny(operation="transpose", output_encoding="offset"))


@pytest.mark.parametrize(("name", "encoding"), [("p10", Hex()), ("a,b", Hex()), ("fine", Hex)])
def test_a_bad_registration_is_refused(name, encoding):
    with pytest.raises(src.UserError, match="register"):
        src.register_encoding(name, encoding)


def test_a_token_that_a_data_file_could_not_hold_is_refused():
    encoding = Offset()
    encoding.places = [["a b"]]
    with pytest.raises(src.UserError, match="cannot be a token"):
        Vocabulary(encoding, encoding, 3)
