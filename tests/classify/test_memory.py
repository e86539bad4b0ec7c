import math

import pytest
import torch
from torch.distributions import Dirichlet, Normal, kl_divergence

from codeformer_evidential.evidential.memory import Context, Memory, etp_loss
from codeformer_evidential.experiments.classify.classifier import VariationalLinear


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("level", [-3.0, 0.0, 14.0])
def test_the_divergence_agrees_with_torch_up_to_the_largest_logit(level):
    logits, read_out, target = torch.rand(8, 5) + level, torch.randn(8, 5), torch.arange(8) % 5
    added = etp_loss(logits, read_out, target, 1.0) - etp_loss(logits, read_out, target, 0.0)
    expected = kl_divergence(Dirichlet(logits.double().exp()), Dirichlet(read_out.double().exp()))
    torch.testing.assert_close(added, expected.float(), rtol=1e-4, atol=1e-4)


def test_the_risk_of_whole_parameters_is_a_harmonic_sum():
    loss = etp_loss(torch.tensor([2.0, 3.0]).log(), torch.zeros(2), torch.tensor(0), 0.0)
    assert loss.item() == pytest.approx(1 / 2 + 1 / 3 + 1 / 4)


def test_the_rule_writes_the_label_and_the_embeddings_softmax_by_attention():
    memory = Memory(2)
    memory.cells.fill_(0.5)
    # Equal keys get equal attention, and three samples are always all taken.
    torch.nn.init.zeros_(memory.keys.weight)
    memory.write(torch.tensor([[1.0, 3.0]] * 3).log(), torch.tensor([0, 0, 1]))
    expected = [math.tanh(0.99 * 0.5 + 0.01 * total / 20) for total in (2 + 0.75, 1 + 2.25)]
    torch.testing.assert_close(memory.cells, torch.tensor([expected] * 20))


def test_attention_reads_the_cell_that_matches():
    memory = Memory(4)
    memory.keys.load_state_dict({"weight": torch.eye(4), "bias": torch.zeros(4)})
    memory.cells[7, 2] = 1
    logits, read_out = memory(torch.tensor([0, 0, 100.0, 0]).expand(1, 4))
    torch.testing.assert_close(read_out[0], memory.cells[7], atol=0.35, rtol=0)
    assert logits.tolist() == [[0, 0, 15, 0]]


def test_a_context_forgets_all_but_the_last_batch():
    context = Context(3)
    for label in (0, 2):
        context.write(torch.full((5, 3), float(label)), torch.full((5,), label))
    assert context.cells.unique().tolist() == [2]
    assert context.labels.unique(dim=0).tolist() == [[0, 0, 1]]


def test_a_variational_layer_has_the_moments_and_divergence_of_gaussian_weights():
    layer, x = VariationalLinear(3, 2), torch.tensor([1.0, -2.0, 0.5])
    torch.nn.init.normal_(layer.log_variance, -1)
    weights = Normal(layer.weight, (layer.log_variance / 2).exp())
    drawn, expected = layer(x.expand(40_000, 3)), weights.sample((40_000,)) @ x + layer.bias
    torch.testing.assert_close(torch.std_mean(drawn, 0), torch.std_mean(expected, 0), atol=0.05, rtol=0.02)
    torch.testing.assert_close(layer.divergence(), kl_divergence(weights, Normal(0.0, 0.1**0.5)).sum())
