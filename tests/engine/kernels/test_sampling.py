"""The sampler draws from the distribution that its settings describe."""

import numpy as np
import pytest
import torch

from voxtick.engine.kernels.sampling import Draw, SamplingWork, noise_keys, penalize, sample

DRAWS, VOCABULARY = 40_000, 64
LOGITS = 1.5 * torch.randn(VOCABULARY, generator=torch.Generator().manual_seed(0))
COUNTING, CONSTANT = torch.arange(DRAWS), torch.zeros(DRAWS, dtype=torch.long)


def noise(seeds=CONSTANT, steps=COUNTING, stream=0):
    return noise_keys(seeds.int(), steps), stream


def draw(noise, temperature, top_k, top_p):
    keys, stream = noise
    settings = torch.tensor([temperature, top_k, top_p, 1, 1]).expand(DRAWS, -1)
    recent, work = torch.full((1, DRAWS, 1), -1), SamplingWork(VOCABULARY, top_p=True, penalty=True)
    return sample(LOGITS.expand(DRAWS, 1, -1), Draw(settings, keys, recent, stream, VOCABULARY, work), 0)


def expected(temperature, top_k, top_p):
    odds = np.exp(LOGITS.double().numpy() / temperature)
    order = np.argsort(-odds)[:top_k]
    mass_before = (np.cumsum(odds[order]) - odds[order]) / odds[order].sum()
    kept = order[mass_before < top_p]
    probabilities = np.zeros(VOCABULARY)
    probabilities[kept] = odds[kept] / odds[kept].sum()
    return probabilities


def fits(counts, probabilities):
    """Pearson's test, at five standard deviations. Rare outcomes are pooled."""
    mean = probabilities * counts.sum()
    common = mean >= 10
    seen, mean = (
        np.append(counts[common], counts[~common].sum()),
        np.append(mean[common], mean[~common].sum()),
    )
    statistic = ((seen - mean) ** 2 / np.maximum(mean, 1)).sum()
    return statistic < len(mean) + 5 * np.sqrt(2 * len(mean))


@pytest.mark.parametrize(
    "varying", [{"steps": COUNTING}, {"seeds": COUNTING, "steps": CONSTANT}], ids=["steps", "seeds"]
)
@pytest.mark.parametrize(
    "settings", [(1.0, 64, 1.0), (0.6, 10, 1.0), (1.5, 64, 0.7), (0.8, 12, 0.9)], ids=str
)
def test_draws_follow_the_distribution(settings, varying):
    counts = np.bincount(draw(noise(**varying), *settings), minlength=VOCABULARY)
    probabilities = expected(*settings)
    assert counts[probabilities == 0].sum() == 0
    assert fits(counts, probabilities)
    assert not fits(counts, expected(settings[0] * 1.1, *settings[1:])), "the test must be able to tell"


@pytest.mark.parametrize(
    "other",
    [{"steps": COUNTING + 1}, {"stream": 1}, {"seeds": CONSTANT + 1}],
    ids=["step", "codebook", "seed"],
)
def test_neighbouring_steps_codebooks_and_seeds_draw_independently(other):
    pairs = draw(noise(), 2.0, 8, 1.0) * VOCABULARY + draw(noise(**other), 2.0, 8, 1.0)
    single = expected(2.0, 8, 1.0)
    assert fits(np.bincount(pairs, minlength=VOCABULARY**2), np.outer(single, single).ravel())


@pytest.mark.parametrize(
    "settings", [(0.0, 64, 1.0), (0.0, 64, 0.5), (1.0, 1, 1.0), (1.0, 64, 1e-6)], ids=str
)
def test_greedy_settings_pick_the_best_token(settings):
    assert draw(noise(), *settings).unique().tolist() == [LOGITS.argmax().item()]


def test_the_penalty_lowers_recent_tokens_once_whatever_their_sign():
    logits = torch.tensor([[4.0, 4.0, -4.0, -4.0]])
    penalized = penalize(logits, torch.tensor([[1, 1, 2, -1]]), torch.tensor([[2.0]]))
    assert penalized.tolist() == [[4, 2, -8, -4]]
