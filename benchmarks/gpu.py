"""FastMIPL on a GPU, beside the CPU of the same machine. Needs no data folder."""

from attention_peer import AttentionPeer
from harness import run_sections, timed
from planted_data import planted
from scale import beside_attention

from skmil import FastMIPLClassifier

SETUPS = {
    "GPU": {"device": "cuda"},
    "GPU, float32": {"device": "cuda", "precision": "float32"},
    "CPU": {"device": "cpu"},
    "auto": {},
}


def _compare(bags, y, batch_size):
    models = {n: FastMIPLClassifier(random_state=0, **p) for n, p in SETUPS.items()}
    models["attention pooling, GPU"] = AttentionPeer(0, "cuda", batch_size)
    return beside_attention(bags, y, len(y) * 4 // 5, models)


def first_fit():
    """Seconds for the first fit of a process, which starts CUDA, and for the second."""
    fit, data = FastMIPLClassifier(device="cuda").fit, planted(200, 40, 32)
    yield {turn: timed(fit, *data)[0] for turn in ("first", "second")}


def small_bags():
    """1,300 bags x 40 instances x 38 features, in 13 classes."""
    return _compare(*planted(1300, 40, 38, n_classes=13), batch_size=32)


def wide_bags():
    """500 bags x 40 instances x 784 features, in 5 classes."""
    return _compare(*planted(500, 40, 784, n_classes=5), batch_size=32)


def slides():
    """200 bags x 4,000 instances x 1,024 features."""
    return _compare(*planted(200, 4000, 1024), batch_size=1)


if __name__ == "__main__":
    run_sections(__doc__, first_fit, small_bags, wide_bags, slides, needs_data=False)
