"""FastMIPL's static step, which needs no GPU to check, and its results on CUDA."""

import gc
import operator
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import planted, quick_mipl, run_python
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import softmax
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from skmil import Bags, FastMIPLClassifier, FastMIPLRegressor
from skmil.datasets import load_digit_bags
from skmil.mipl._engine import replay
from skmil.mipl._engine.trial import Trial

ENCODERS = [
    {},
    {"instance_shape": (2, 3)},
    {"encoder": "identity", "posterior": "full"},
    {"encoder": torch.nn.Linear(6, 4)},
]
VARIANTS = {
    "default": {},
    "bfloat16": {"precision": "bfloat16"},
    "large bags": {"max_batch_instances": 700},
    "no attention": {"attention": False},
    "full posterior": {"encoder": "identity", "posterior": "full"},
    "cnn": {"instance_shape": (2, 3)},
    "multilabel": {"multilabel": True},
    "intervals": {},
}
# These operations move a value between the host and the device, or size their result
# by the values of a tensor.
TRANSFERS = "local_scalar", "item", "lift_fresh", "nonzero", "mcalls_select", "unique"


class OperationRecorder(TorchDispatchMode):
    """Record each operation, with its scalar arguments and its tensors' layouts."""

    def __init__(self):
        super().__init__()
        self.operations = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        layouts = tree_map_only(
            torch.Tensor, lambda t: (t.shape, t.stride(), t.dtype), (args, kwargs)
        )
        self.operations.append((str(operation), layouts))
        return operation(*args, **kwargs or {})


def wrap_method(monkeypatch, name, make_context):
    """Run each call of a method of ``Trial`` inside ``make_context(trial)``."""

    def call_in_context(trial, *arguments):
        with make_context(trial):
            return original(trial, *arguments)

    original = getattr(Trial, name)
    monkeypatch.setattr(Trial, name, call_in_context)


def make_uneven_bags(n_bags=80):
    """Return float32 bags of 2 to 3,000 instances, and their labels."""
    bags, y = planted(n_bags, n_classes=3, sizes=(2, 60))
    tables = [bags[0].repeat(3000 // bags.sizes[0], axis=0), *bags[1:]]
    return Bags([table.astype(np.float32) for table in tables]), y


def fit_variant(name, **parameters):
    """Fit one of ``VARIANTS`` to the uneven bags, and return the model."""
    (bags, y), parameters = make_uneven_bags(), {"max_iter": 20} | parameters
    if name == "intervals":
        bounds = pd.DataFrame({"lower": y, "upper": np.where(y > 1, np.inf, y)})
        return FastMIPLRegressor(random_state=0, **parameters).fit(bags, bounds)
    labels = y[:, None] == np.arange(3) if name == "multilabel" else y
    return quick_mipl(**VARIANTS[name] | parameters).fit(bags, labels)


@pytest.mark.parametrize("variant", VARIANTS)
def test_all_steps_dispatch_identical_operations_and_shapes(monkeypatch, variant):
    @contextmanager
    def record_step(trial):
        with OperationRecorder() as recorder:
            yield
        steps_by_trial.setdefault(trial, []).append(recorder.operations)

    steps_by_trial = {}
    wrap_method(monkeypatch, "step", record_step)
    fit_variant(variant, device="cpu")
    assert max(map(len, steps_by_trial.values())) == 20
    for first, *others in steps_by_trial.values():
        assert len(first) > 50
        assert all(operations == first for operations in others)


@pytest.mark.parametrize("variant", VARIANTS)
def test_steps_read_nothing_back_and_upload_nothing(monkeypatch, variant):
    @contextmanager
    def forbid_transfers(trial):
        with monkeypatch.context() as patch, OperationRecorder() as recorder:
            for owner, name in (
                (torch, "from_numpy"),
                (torch.Tensor, "numpy"),
                (torch.Tensor, "tolist"),
                (Bags, "instances"),
            ):
                patch.setattr(owner, name, None)
            yield
        names.update(name for name, _ in recorder.operations)

    names = set()
    wrap_method(monkeypatch, "train", forbid_transfers)
    fit_variant(variant, device="cpu")
    assert any("index_select" in name for name in names)
    assert [name for name in names if any(word in name for word in TRANSFERS)] == []


class EmulatedGraph(TorchDispatchMode):
    """A CUDA graph's semantics on a CPU: fixed operations on fixed tensors."""

    def capture_begin(self, pool, capture_error_mode):
        self.calls, self.overwritten = [], []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        parameters = operation._schema.arguments
        values = dict(zip((p.name for p in parameters), args, strict=False)) | kwargs
        for parameter in parameters:
            if parameter.alias_info and parameter.alias_info.is_write:
                tensor = values[parameter.name].detach()
                self.overwritten.append((tensor, tensor.clone()))
        result = operation(*args, **kwargs)
        self.calls.append((operation, args, kwargs, result))
        return result

    def capture_end(self):
        pass

    @torch.no_grad()
    def __exit__(self, *exception):
        super().__exit__(*exception)
        for tensor, original in reversed(self.overwritten):  # A capture runs nothing.
            tensor.data.copy_(original)

    @torch.no_grad()
    def replay(self):
        for operation, args, kwargs, result in self.calls:
            outputs = tree_leaves(operation(*args, **kwargs))
            for buffer, output in zip(tree_leaves(result), outputs, strict=True):
                if buffer is not None and buffer.data_ptr() != output.data_ptr():
                    buffer.data.copy_(output)

    def pool(self):
        return None


@pytest.mark.parametrize("variant", VARIANTS)
def test_emulated_replay_equals_eager_steps(monkeypatch, variant):
    def make_graph():
        graphs.append(EmulatedGraph())
        return graphs[-1]

    graphs, eager = [], fit_variant(variant, device="cpu")
    monkeypatch.setattr(replay, "get_capture_stream", lambda device: object())
    monkeypatch.setattr(torch.cuda, "stream", lambda stream: graphs[-1])
    monkeypatch.setattr(torch.cuda, "CUDAGraph", make_graph)
    replayed = fit_variant(variant, device="cpu")
    assert len(graphs) == len(replayed.kind_weights_)
    assert_allclose(replayed.loss_curve_, eager.loss_curve_, rtol=1e-4)


def test_a_fit_frees_its_trials_without_the_garbage_collector(monkeypatch):
    def track_trial(trial):
        trials.add(trial)
        return nullcontext()

    trials = weakref.WeakSet()
    wrap_method(monkeypatch, "train", track_trial)
    gc.disable()
    try:
        model = fit_variant("large bags")
        assert (model.n_iter_, len(trials)) == (20, 0)
    finally:
        gc.enable()


@pytest.mark.parametrize("max_iter", [16, 128])
def test_the_host_reads_resident_slides_three_times_whatever_the_steps(
    monkeypatch, max_iter
):
    """It checks that they are finite, hashes a few columns, and uploads them."""

    def count_rows(bags, *arguments):
        table = read_instances(bags, *arguments)
        row_counts.append(len(table))
        return table

    row_counts, read_instances = [], Bags.instances
    bags, y = planted(40, n_features=20, sizes=(300, 400), n_witnesses=3)
    monkeypatch.setattr(Bags, "instances", count_rows)
    quick_mipl(max_batch_instances=1024, max_iter=max_iter).fit(bags, y)
    assert sum(row_counts) == 3 * bags.n_instances


def test_a_model_for_a_missing_gpu_predicts_on_the_cpu(mipl, partial):
    moved = pickle.loads(pickle.dumps(mipl)).set_params(device="cuda:99")
    assert_allclose(moved.predict_proba(partial[0]), mipl.predict_proba(partial[0]))


def test_auto_leaves_only_light_work_to_the_cpu(mipl, monkeypatch):
    def is_available():
        calls.append(None)
        return False

    def requests_gpu(method, *arguments):
        calls.clear()
        method(*arguments)
        return bool(calls)

    calls = []
    monkeypatch.setattr(torch.cuda, "is_available", is_available)
    assert not requests_gpu(mipl.predict, np.ones((1, 10, 6)))
    assert requests_gpu(mipl.predict, np.ones((1, 10_000, 6)))
    fit = quick_mipl(kinds="linear").fit
    assert not requests_gpu(fit, *planted(60))
    assert requests_gpu(fit, *planted(60, sizes=(100, 120)))


@pytest.mark.cuda
@pytest.mark.filterwarnings("ignore:Synchronization debug mode is a prototype")
@pytest.mark.parametrize("is_resident", [True, False])
@pytest.mark.parametrize("parameters", ENCODERS)
def test_a_gpu_learns_and_no_step_synchronizes(
    partial, monkeypatch, parameters, is_resident
):
    @contextmanager
    def forbid_synchronization(trial):
        torch.cuda.set_sync_debug_mode("error")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode("default")

    wrap_method(monkeypatch, "train", forbid_synchronization)
    if not is_resident:
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (0, 0))
    model = FastMIPLClassifier(device="cuda", random_state=0, **parameters)
    assert model.fit(*partial[:2]).score(partial[0], partial[2]) > 0.9
    assert model.resolved_params_["device"] == "cuda"


@pytest.mark.cuda
@pytest.mark.filterwarnings("ignore::skmil.exceptions.NoSignalWarning")
@pytest.mark.parametrize("variant", VARIANTS)
def test_replayed_steps_equal_eager_steps(monkeypatch, variant):
    def count_replay(graph):
        replays.append(None)
        replay_graph(graph)

    replays, replay_graph = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", count_replay)
    parameters = {"device": "cuda", "max_iter": 8}
    if variant != "bfloat16":
        parameters["precision"] = "float32"
    replayed = fit_variant(variant, **parameters)
    n_steps = replayed.search_results_["n_steps"]
    monkeypatch.setattr(replay.GraphPool, "run_step", staticmethod(operator.call))
    eager = fit_variant(variant, **parameters)
    assert len(replays) == (n_steps - 1).sum()
    # The static buffers are aligned, so cuBLAS may choose kernels that round otherwise.
    assert_allclose(replayed.loss_curve_, eager.loss_curve_, rtol=1e-3)


@pytest.mark.cuda
def test_a_step_that_cannot_be_captured_runs_eagerly(monkeypatch):
    @contextmanager
    def refuse_capture(trial):
        yield
        if torch.cuda.is_current_stream_capturing():
            raise RuntimeError("This operation cannot be captured.")

    expected = fit_variant("default", device="cuda", kinds="linear").loss_curve_
    with monkeypatch.context() as patch:
        wrap_method(patch, "step", refuse_capture)
        with pytest.warns(RuntimeWarning, match="runs eagerly"):
            model = fit_variant("default", device="cuda", kinds="linear")
    assert_allclose(model.loss_curve_, expected, rtol=1e-2)
    assert torch.rand(1, device="cuda").item() < 1  # The global generator still works.
    assert_array_equal(
        fit_variant("default", device="cuda", kinds="linear").loss_curve_, expected
    )


@pytest.mark.cuda
def test_a_gpu_learns_from_wide_sparse_bags(binary):
    bags, y = binary
    table = sparse.hstack(
        [bags.instances(), sparse.csr_array((bags.n_instances, 3000))]
    )
    bags = bags.with_instances(table.tocsr())
    assert quick_mipl(device="cuda").fit(bags, y).score(bags, y) > 0.95


@pytest.mark.cuda
def test_models_from_a_gpu_predict_the_same_without_one(tmp_path, monkeypatch):
    bags, y = make_uneven_bags()
    digits, candidates, _ = load_digit_bags("train")
    digits = digits.with_instances(digits.instances().astype(np.float32))
    fits = [(quick_mipl(device="cuda", **p).fit(bags, y), bags) for p in ENCODERS]
    cnn = quick_mipl(device="cuda", instance_shape=(8, 8))
    fits.append((cnn.fit(digits, candidates), digits))
    (tmp_path / "fits.pkl").write_bytes(pickle.dumps(fits))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    code = (
        "import pickle, numpy; fits = pickle.load(open('fits.pkl', 'rb'));"
        "numpy.savez('out', *(model.predict_proba(X) for model, X in fits))"
    )
    run_python(code, cwd=tmp_path)
    with np.load(tmp_path / "out.npz") as on_cpu:
        for (model, X), expected in zip(fits, on_cpu.values(), strict=True):
            assert_allclose(model.predict_proba(X), expected, atol=1e-5)
            scores = [
                e.baseline + e.contributions.sum(axis=0) for e in model.explain(X)
            ]
            assert_allclose(softmax(scores, axis=1), expected, atol=1e-5)
            assert 0 < model.predict_uncertainty(X).max() <= 0.5


@pytest.mark.cuda
@pytest.mark.parametrize("parameters", ENCODERS)
def test_a_seed_repeats_on_a_gpu(monkeypatch, parameters):
    def compute_outputs():
        model = quick_mipl(device="cuda", **parameters).fit(bags, y)
        return np.r_[model.loss_curve_, model.predict_proba(bags).ravel()]

    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    bags, y = make_uneven_bags()
    assert_array_equal(compute_outputs(), compute_outputs())


@pytest.mark.cuda
def test_threads_can_fit_on_one_gpu():
    def fit_losses(seed):
        return (
            quick_mipl(device="cuda", random_state=seed)
            .fit(*make_uneven_bags())
            .loss_curve_
        )

    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(fit_losses, range(8)))
    assert_array_equal(together, list(map(fit_losses, range(8))))


@pytest.mark.cuda
def test_fits_leave_nothing_on_the_gpu():
    models, in_use = [], []
    for _ in range(5):
        models.append(quick_mipl(device="cuda").fit(*make_uneven_bags()))
        in_use.append((torch.cuda.memory_allocated(), torch.cuda.memory_reserved()))
    assert np.less_equal(in_use[-1], in_use[1]).all()
