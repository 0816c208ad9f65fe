from fractions import Fraction
from pathlib import Path

import pytest

from src.bilinear import read_scheme, verify, write_scheme
from src.utils import UserError

PUBLISHED = Path(__file__).parents[3] / "shared" / "schemes"


@pytest.fixture
def parse(tmp_path):
    def read(text):
        (tmp_path / "scheme").write_text(text)
        return read_scheme(tmp_path / "scheme")

    return read


@pytest.mark.skipif(not PUBLISHED.is_dir(), reason="needs the files of fast-matmul")
@pytest.mark.parametrize(
    ("name", "shape", "rank", "pole", "exponent"),
    [
        ("strassen", (2, 2, 2), 7, 0, 2.8074),
        ("smirnov333-23-139", (3, 3, 3), 23, 0, 2.8540),
        ("grey323-15-89", (3, 2, 3), 15, 0, 2.8108),
        ("bini322-10-52-approx", (3, 2, 2), 10, 1, 2.7799),
        ("smirnov224-13-91-approx", (2, 2, 4), 13, 2, 2.7753),
    ],
)
def test_published_schemes(name, shape, rank, pole, exponent):
    verdict = verify(read_scheme(PUBLISHED / name))
    assert (verdict.proved, verdict.tensor.product, verdict.rank, verdict.pole) == (True, shape, rank, pole)
    assert verdict.exponent == pytest.approx(exponent, abs=1e-4)


def test_round_trip(scheme, tmp_path):
    write_scheme(tmp_path / "scheme", scheme)
    lines = (tmp_path / "scheme").read_text().splitlines()
    assert lines[0] == "# matfun bilinear scheme, format 1"
    assert all(line[0] == "#" or len(line.split()) == scheme.rank for line in lines)
    assert read_scheme(tmp_path / "scheme") == scheme


def test_decimals_as_programs_write_them(parse):
    row = ".5 5.0e-01 -.5x 5E-1 0.05e+01 (5e+0+1.x)"
    values = [list(form.values()) for form in parse("\n#\n".join([row] * 3)).u]
    assert values == [[0.5], [0.5], [-0.5], [0.5], [0.5], [5, 1]]


def test_shared_sums_are_folded_in_and_a_block_of_them_may_be_empty(parse):
    """a11·b11 + a12·b21, by (a11 + a12)·b11 + a12·(b21 - b11), with the sum of the two products named."""
    scheme = parse(
        "# eliminated\n0 0\n0 1\n1 0\n#\n1 -1\n0 1\n#\n0 0 1\n# Substitution information\n1 1\n#\n\n#\n1 1\n"
    )
    assert str(verify(scheme)).startswith("proved for the 1,2,1 product: rank 2, exact")


def test_entries(parse, tmp_path):
    row = "1/8 x -x2 xi -2/3x2i (1+-x3) 11x 0"
    scheme = parse(f"{row}\n#\n{row}\n#\n{row.replace('1/8', '0.125')}\n")
    expected = [{0: Fraction(1, 8)}, {1: 1}, {2: -1}, {-1: 1}, {-2: Fraction(-2, 3)}, {0: 1, 3: -1}, {1: 11}, {}]
    assert [{power: x for (_, power), x in form.items()} for form in scheme.w] == expected
    write_scheme(tmp_path / "again", scheme)
    assert (tmp_path / "again").read_text().splitlines()[-1].split() == row.split()


@pytest.mark.parametrize(
    ("w", "message"),
    [
        ("1 0\n0 1", "rank 2, exact"),
        ("1 0\nx2 1", "border rank 2, error O(λ^2)"),
        ("1 0\n1/2 3", "a11·b11 in c12 is 1/2, not 0 (broken equations: 2)"),
        ("1 xi\n0 1", "λ^-1·a11·b12 in c11 is 1, not 0"),
        ("1 0\n0 1.00000000000000000001", "a11·b12 in c12 is 100000000000000000001/100000000000000000000, not 1"),
        ("1 0\n0 0", "a11·b12 in c12 is 0, not 1"),
    ],
)
def test_verdicts(parse, w, message):
    verdict = verify(parse(f"1 1\n#\n1 0\n0 1\n#\n{w}\n"))
    assert message in str(verdict)
    assert verdict.proved == ("rank" in message)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "0 blocks"),
        ("1\n#\n1\n", "2 blocks"),
        ("1\n#\n1 1\n#\n1\n", "do not agree"),
        ("1\n#\n1\n1 1\n#\n1\n", "line 4: 2 entries"),
        ("1\n#\n1\n#\n1\n#\n1 1\n", "do not agree"),
        ("\x93NUMPY\x01\x00", "not a scheme, which is UTF-8 text"),
        ("1\n#\n1/0\n#\n1\n", "line 3: '1/0'"),
        ("1\n#\n2**3\n#\n1\n", "not an entry"),
        ("1\n#\n()\n#\n1\n", "not an entry"),
        ("# matfun bilinear scheme, format 2\n1\n#\n1\n#\n1\n", "format '2'"),
        ("1\n1\n#\n1\n#\n1\n", "fit no matrix product"),
    ],
)
def test_malformed_files(parse, text, message):
    with pytest.raises(UserError, match=message):
        verify(parse(text))
