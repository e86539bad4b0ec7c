import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from codeformer_evidential.evidential import ACTIVATIONS, Opinion, blend_codes, log_evidence
from codeformer_evidential.evidential.sampling import draw_classes

FORMULAS = {
    "relu": lambda o: max(o, 0.0),
    "softplus": lambda o: math.log1p(math.exp(o)),
    "exp": math.exp,
    "selu": lambda o: o + 1 if o > 0 else math.exp(o),
}
CODEBOOK = torch.tensor([[1.0, 0.0], [0.0, 1.0], [-1.0, -1.0], [5.0, 5.0]])


def opinion_of(*amounts):
    return Opinion.from_logits(torch.tensor([amounts]), "relu")


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_activations_follow_their_formulas(activation):
    logits = [-60.0, -3.0, 0.0, 0.5, 12.0]
    expected = torch.tensor([FORMULAS[activation](o) for o in logits], dtype=torch.float64)
    assert_close(
        log_evidence(torch.tensor(logits, dtype=torch.float64), activation).exp(), expected, atol=0, rtol=1e-9
    )


def test_belief_vacuity_and_probability_by_hand():
    opinion = opinion_of(3.0, 1.0, 0.0, 0.0)
    assert_close(opinion.vacuity, torch.tensor([4 / 8]))
    assert_close(opinion.belief, torch.tensor([[3, 1, 0, 0]]) / 8)
    assert_close(opinion.probability, torch.tensor([[4, 2, 1, 1]]) / 8)


@given(st.integers(0, 999), st.sampled_from(ACTIVATIONS), st.sampled_from([0.1, 5, 300]))
def test_belief_and_vacuity_sum_to_one_at_any_scale(seed, activation, scale):
    logits = scale * torch.randn(3, 1024, generator=torch.Generator().manual_seed(seed))
    opinion = Opinion.from_logits(logits.bfloat16(), activation)
    assert_close(opinion.belief.sum(-1) + opinion.vacuity, torch.ones(3), atol=1e-4, rtol=0)
    assert ((opinion.dissonance() >= 0) & (opinion.dissonance() <= 1.0001)).all()


@given(st.lists(st.floats(0.01, 50), min_size=2, max_size=8))
def test_dissonance_equals_the_double_sum(amounts):
    belief = [e / (sum(amounts) + len(amounts)) for e in amounts]
    expected = 0
    for k, own in enumerate(belief):
        others = belief[:k] + belief[k + 1 :]
        expected += own * sum(b * (1 - abs(b - own) / (b + own)) for b in others) / sum(others)
    assert opinion_of(*amounts).dissonance().item() == pytest.approx(expected, abs=1e-5)


def test_one_believed_code_has_no_dissonance():
    assert opinion_of(9.0, 0.0, 0.0).dissonance().item() == 0


@pytest.mark.parametrize(
    ("top_t", "threshold", "expected"),
    [
        (1, 0.0, [1, 0]),
        (2, 0.0, [5 / 7, 2 / 7]),
        (99, 0.3, [4 / 8, 1 / 8]),
        (3, 0.34, [1, 0]),
        (3, 1.0, [1, 0]),
    ],
)
def test_blending_by_hand(top_t, threshold, expected):
    """The vacuity here is 4 / 12."""
    blended = blend_codes(opinion_of(5.0, 2.0, 1.0, 0.0), CODEBOOK, top_t, threshold)
    assert blended[0].tolist() == pytest.approx(expected, abs=1e-6)


def test_softmax_logits_blend_by_probability_and_are_marked_untrained():
    logits = torch.tensor([[2.0, 1.0, 0.0, -1.0]])
    opinion = Opinion.from_logits(logits + 100, "softmax")
    assert not opinion.trained
    assert_close(blend_codes(opinion, CODEBOOK, 4, 0.0), logits.softmax(-1) @ CODEBOOK)


def test_drawn_classes_follow_the_evidence():
    drawn = draw_classes(opinion_of(6.0, 3.0, 1.0, 0.0), 4000, seed=0)
    shares = torch.bincount(drawn.ravel(), minlength=4) / 4000
    assert shares.tolist() == pytest.approx([0.6, 0.3, 0.1, 0], abs=0.025)
