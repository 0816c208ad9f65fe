import pytest

from src.bilinear import Options, Tensor, search


@pytest.fixture(scope="session")
def exact():
    return search(Tensor.of_product(2, 2, 2), Options(rank=7)).scheme


@pytest.fixture(scope="session")
def border():
    return search(Tensor.of_product(2, 2, 3), Options(rank=10, border=True)).scheme


@pytest.fixture(params=["exact", "border"])
def scheme(request):
    return request.getfixturevalue(request.param)
