"""The promise of a surrogate, against mpmath, and its behaviour as a torch module."""

import json
import pickle
import runpy
import warnings

import mpmath
import numpy as np
import pytest
import scipy.linalg
import torch

from src import UserError, fit_surrogate, load_surrogate
from src.commands import main
from src.surrogate.domains import Interval
from src.surrogate.files import SHIPPED

NAMES = sorted(path.stem for path in SHIPPED.glob("*.json"))
SCALARS = {"log": np.log, "sqrt": np.sqrt, "invsqrt": lambda x: x**-0.5, "sign": np.sign}
MPMATH = {"exp": mpmath.expm, "log": mpmath.logm, "sqrt": mpmath.sqrtm, "sin": mpmath.sinm, "cos": mpmath.cosm}


def hermitian(values, is_complex=False, seed=0):
    """Matrices with these eigenvalues (..., n), and a function that applies f to them exactly."""
    rng = np.random.default_rng(seed)
    shape = (*np.shape(values), np.shape(values)[-1])
    q = np.linalg.qr(rng.normal(size=shape) + (1j * rng.normal(size=shape) if is_complex else 0)).Q

    def apply(f):
        return q * f(np.asarray(values, float))[..., None, :] @ q.mT.conj()

    return apply(lambda x: x), apply


def single(a):
    return a.astype(np.complex64 if np.iscomplexobj(a) else np.float32)


def error(surrogate, answers, truth):
    sizes = np.linalg.norm(truth, 2, axis=(-2, -1))
    units = sizes if surrogate.function.relative else np.maximum(sizes, 1)
    return (np.linalg.norm(answers - truth, 2, axis=(-2, -1)) / units).max()


def hard_matrices():
    """Of norm 1: defective, non-normal, clustered, complex, and multiples of I."""
    rng = np.random.default_rng(0)
    shift = np.eye(4, k=1)
    shapes = [
        shift,
        shift - 3 * np.eye(4),
        np.eye(4),
        -np.eye(4),
        np.diag([-1, -1 + 1e-6, -1 + 2e-6, 1]) + 1e-3 * shift,
    ]
    shapes += [np.triu(rng.normal(size=(4, 4))), rng.normal(size=(4, 4)) + 1j * rng.normal(size=(4, 4)), 1j * np.eye(4)]
    q = np.linalg.qr(rng.normal(size=(4, 4))).Q
    return [q @ a @ q.T / np.linalg.norm(a, 2) for a in shapes]


@pytest.mark.parametrize("name", [name for name in NAMES if name.endswith("disc")])
def test_the_bound_holds_on_the_edge_of_a_disc(name):
    surrogate = load_surrogate(name)
    for unit in hard_matrices():
        a = single(surrogate.domain.center * np.eye(4) + surrogate.domain.radius * unit)
        with mpmath.workdps(30):
            truth = np.array(MPMATH[name.split("-")[0]](mpmath.matrix(a.tolist())).tolist(), complex)
        assert error(surrogate, surrogate(a), truth) <= surrogate.bound <= 1e-4
        assert error(surrogate, surrogate(np.stack([a] * 100)), truth) <= surrogate.bound  # the layout for many


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize(("count", "n"), [(90, 1), (90, 3), (200, 9), (9, 40), (3, 200)])
@pytest.mark.parametrize("name", [name for name in NAMES if not name.endswith("disc")])
def test_the_bound_holds_on_an_interval_at_any_size(name, count, n, is_complex):
    surrogate = load_surrogate(name)
    low, high = surrogate.domain.low, surrogate.domain.high
    rng = np.random.default_rng(n)
    values = np.exp(rng.uniform(np.log(low), np.log(high), (count, n)))
    values[0] = rng.choice([low, high], n)
    values[1] = low * (1 + 1e-7 * np.arange(n))
    a, apply = hermitian(values * (rng.choice([-1, 1], values.shape) if "sign" in name else 1), is_complex)
    answers = surrogate(single(a))
    assert answers.dtype == single(a).dtype
    assert error(surrogate, answers, apply(SCALARS[name.split("-")[0]])) <= surrogate.bound
    assert surrogate.fallbacks == 0


@pytest.mark.parametrize("copies", [1, 40])
def test_matrices_outside_the_domain_are_solved_exactly_and_counted(copies):
    exp = load_surrogate("exp-disc")
    outside = [
        4.01 * np.eye(3),
        [[0, 30, 0], [0, 0, 30], [0, 0, 0]],
        -9 * np.eye(3),
    ]  # the second has spectral radius 0
    a = np.array([*outside, np.eye(3)] * copies, np.float32)
    with pytest.warns(RuntimeWarning, match="exact solver"):
        assert error(exp, exp(a), scipy.linalg.expm(a.astype(float))) <= exp.bound
    assert exp.fallbacks == 3 * copies
    assert error(exp, exp(a, check=False), scipy.linalg.expm(a.astype(float))) > exp.bound

    log = load_surrogate("log-100")
    not_hermitian = [[0.5, 0.1], [0, 0.5]]
    a = np.array([np.diag([1, 0.009]), not_hermitian, np.diag([1, -0.5]), np.diag([np.nan, 1]), 0 * np.eye(2)] * copies)
    with pytest.warns(RuntimeWarning):
        answers = log(a)
    np.testing.assert_allclose(answers[:2], [np.diag(np.log([1, 0.009])), [[np.log(0.5), 0.2], [0, np.log(0.5)]]])
    assert np.isnan(answers[2:5]).all() and log.fallbacks == 5 * copies

    sign = load_surrogate("sign-10")
    with pytest.warns(RuntimeWarning):
        np.testing.assert_allclose(sign(np.array([np.diag([1, -0.01])] * copies))[0], np.diag([1, -1]))


@pytest.mark.parametrize("name", ["log-100", "invsqrt-100", "log-disc"])
def test_scaling_brings_any_magnitude_into_the_domain(name):
    surrogate = load_surrogate(name)
    a, apply = hermitian(np.array([[1e-9], [0.2], [3e7]]) * np.linspace(1, 8, 12))
    assert error(surrogate, surrogate(single(a)), apply(SCALARS[name.split("-")[0]])) <= surrogate.bound
    assert surrogate.fallbacks == 0


@pytest.mark.parametrize("copies", [1, 60])
def test_gradients_are_right_at_the_identity_and_outside_the_domain(copies):
    log = load_surrogate("log-100")
    a = torch.tensor([1.0, 500.0, 1.0]).repeat(copies)[:, None, None] * torch.eye(3)
    a[2::3, 0, 0] = 1e-9
    direction = torch.arange(9.0).view(3, 3)
    with pytest.warns(RuntimeWarning):
        (gradient,) = torch.autograd.grad((log(a.requires_grad_()) * direction).sum(), a)
    torch.testing.assert_close(gradient[0], direction, rtol=0.01, atol=0)
    torch.testing.assert_close(gradient[1], direction / 500, rtol=0.01, atol=0)
    divided_difference = np.log(1e9)
    torch.testing.assert_close(gradient[2, 1], direction[1] * torch.tensor([divided_difference, 1, 1]).float())


def test_complex_gradients_match_torchs_exponential():
    exp = load_surrogate("exp-disc")
    a = torch.randn(2, 4, 4, dtype=torch.cdouble, generator=torch.Generator().manual_seed(0))
    a = (a * torch.tensor([0.5, 3])[:, None, None]).requires_grad_()
    with pytest.warns(RuntimeWarning):
        ours, theirs = (torch.autograd.grad(f(a).real.triu().sum(), a)[0] for f in (exp, torch.linalg.matrix_exp))
    assert ((ours - theirs).norm(dim=(1, 2)) / theirs.norm(dim=(1, 2))).max() < 1e-2


def test_transforms_give_the_same_answers_and_nan_outside():
    log = load_surrogate("log-100")
    a = torch.from_numpy(single(hermitian([[0.02, 0.3, 1], [0.5, 0.5, 0.6], [0.001, 0.5, 1]])[0]))
    for transformed in (torch.vmap(log), torch.compile(log, fullgraph=True, backend="aot_eager")):
        answers = transformed(a)
        torch.testing.assert_close(answers[:2], log(a[:2]), atol=1e-4, rtol=0)
        assert answers[2].isnan().all()
    torch.testing.assert_close(torch.func.jacrev(log)(torch.eye(2)).view(4, 4), torch.eye(4), atol=0.01, rtol=0)


def test_shapes_types_and_settings():
    exp = pickle.loads(pickle.dumps(load_surrogate("exp-disc"))).half()
    assert exp(torch.zeros(0, 3, 3)).shape == (0, 3, 3)
    assert exp(torch.zeros(2, 1, 3, 3, dtype=torch.bfloat16)).dtype == torch.bfloat16
    assert exp([[1]]).item() == pytest.approx(np.e, rel=1e-4)
    with torch.autocast("cpu"):
        torch.testing.assert_close(exp(torch.eye(40)), torch.e * torch.eye(40), rtol=1e-4, atol=0)
    with pytest.raises(UserError, match="square"):
        exp(np.ones((2, 3)))


@pytest.mark.parametrize("suffix", [".py", ".pt2", ".onnx"])
def test_exports_need_no_matfun_and_take_any_batch(tmp_path, suffix):
    path = tmp_path / f"log{suffix}"
    assert (
        main(["surrogate", "export", "log-100", "--output", str(path), *["--dimension", "3"] * (suffix != ".py")]) == 0
    )
    a, apply = hermitian(np.random.default_rng(0).uniform(0.01, 1, (7, 3)))
    with warnings.catch_warnings(action="ignore"):
        if suffix == ".py":
            assert path.read_text().count("import") == 1
            answers = runpy.run_path(str(path))["surrogate"](single(a))
        elif suffix == ".pt2":
            answers = torch.export.load(path).module()(torch.from_numpy(single(a))).numpy()
        else:
            evaluator = pytest.importorskip("onnx.reference").ReferenceEvaluator(str(path))
            (answers,) = evaluator.run(None, {evaluator.input_names[0]: single(a)})
    np.testing.assert_allclose(answers, apply(np.log), atol=1e-4)


def test_a_fit_is_reproducible_and_a_formula_meets_its_tolerance(tmp_path):
    options = {"function": "1/(1+x**2)", "spectrum": (-1, 2), "tolerance": 1e-3, "progress": False}
    fit_surrogate("matrix_function", **options).save(tmp_path / "a.json")
    fit_surrogate("matrix_function", **options).save(tmp_path / "b.json")
    assert (tmp_path / "a.json").read_bytes() == (tmp_path / "b.json").read_bytes()
    surrogate = load_surrogate(tmp_path / "a.json")
    a, _ = hermitian(np.linspace(-1, 2, 30))
    assert error(surrogate, surrogate(a), np.linalg.inv(np.eye(30) + a @ a)) <= surrogate.bound <= 1e-3


def test_a_wide_exponential_is_squared_and_double_precision_has_more_digits():
    exp = fit_surrogate("matrix_exponential", radius=9, center=-9, tolerance=1e-7, precision="float64", progress=False)
    a = 9 * hard_matrices()[5] - 9 * np.eye(4)
    with mpmath.workdps(30):
        assert error(exp, exp(a), np.array(mpmath.expm(mpmath.matrix(a.tolist())).tolist(), float)) <= exp.bound <= 1e-7


def test_the_domain_comes_from_data(tmp_path, capsys):
    a, apply = hermitian(np.random.default_rng(0).uniform(2, 9, (20, 4)))
    np.save(tmp_path / "a.npy", a)
    files = {name: str(tmp_path / name) for name in ("a.npy", "log.json", "y.npy")}
    fit = ["--operation", "matrix_logarithm", "--data", files["a.npy"], "--tolerance", "1e-3"]
    assert main(["surrogate", "fit", *fit, "--output", files["a.npy"]]) == 2
    assert main(["surrogate", "fit", *fit, "--output", files["log.json"]]) == 0
    assert main(["surrogate", "apply", files["log.json"], files["a.npy"], "--output", files["y.npy"]]) == 0
    assert isinstance(load_surrogate(files["log.json"]).domain, Interval) and "outside" not in capsys.readouterr().err
    np.testing.assert_allclose(np.load(files["y.npy"]), apply(np.log), atol=1e-3)

    np.save(tmp_path / "a.npy", [np.eye(2), -np.eye(2)])
    assert main(["surrogate", "apply", files["log.json"], files["a.npy"]]) == 1
    assert "1 of 2 lay outside" in capsys.readouterr().err
    general = np.random.default_rng(0).uniform(-0.3, 0.3, (20, 3, 3)) + 2 * np.eye(3)
    root = fit_surrogate("matrix_sqrt", data=general, tolerance=1e-3, progress=False)
    np.testing.assert_allclose(root(general) @ root(general), general, atol=0.01)


@pytest.mark.parametrize(
    ("operation", "options", "message"),
    [
        ("matrix_logarithm", {"spectrum": (0, 1)}, "singular at 0"),
        ("matrix_sqrt", {"radius": 1}, "center larger"),
        ("matrix_sign", {"spectrum": (-1, 1)}, "both signs"),
        ("matrix_function", {"function": "1/(x-0.3)", "spectrum": (0, 1)}, "singularity"),
        ("matrix_function", {"function": "1/(1+x**2)", "radius": 2}, "singularity"),
        ("matrix_function", {"function": "sqrt(x)", "spectrum": (-2, -1)}, "not real"),
        ("matrix_exponential", {"radius": 500}, "cannot hold"),
        ("matrix_exponential", {"radius": 0.1, "tolerance": 1e-9}, r"best has \d.\de-0[67].*float64"),
        ("matrix_exponential", {}, "one domain"),
        ("matrix_exponential", {"spectrum": (2, 1)}, "LOW < HIGH"),
        ("matrix_exponential", {"radius": 1, "p": 2}, "no effect"),
        ("eigenvalues", {"radius": 1}, "matrix_exponential"),
    ],
)
def test_what_cannot_be_fitted_is_refused(operation, options, message):
    with pytest.raises(UserError, match=message):
        fit_surrogate(operation, progress=False, **options)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format": 9}, "newer"), ({"output": [1]}, "damaged"), ({"disc": {"center": 0, "radius": 8}}, "fit it again")],
)
def test_an_edited_file_cannot_break_the_promise(tmp_path, change, message):
    (tmp_path / "a.json").write_text(json.dumps(json.loads((SHIPPED / "exp-disc.json").read_text()) | change))
    with pytest.raises(UserError, match=message):
        load_surrogate(tmp_path / "a.json")
