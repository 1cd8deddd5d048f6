"""The ranking metrics, by sorting. Ties in NDCG are averaged over every order of the documents."""

import itertools
import math
import statistics

import torch
from case import Case, integers, normal, reals


def metric_case(name, op, inputs, terms, **attrs):
    def function(*tensors):
        values = [float(term) for term in terms(*tensors, **attrs)]
        mean = statistics.fmean(values) if values else 0.0
        return torch.tensor(mean, dtype=torch.float32), reals(len(values))

    return Case(name, op, inputs, function, attrs, gradients=[])


def top_k(logits, target, k, ignore_index=-100):
    best = logits.argsort(dim=1, descending=True, stable=True)[:, :k]
    return (best == target.unsqueeze(1)).any(1)[target != ignore_index]


def pairs(label, left, right):
    return (torch.sign(left - right) == torch.sign(label - 0.5))[label != 0.5]


def reciprocal_ranks(positive, negatives):
    scores = torch.cat([negatives, positive.reshape(-1, 1)], 1)  # last, so it loses its ties
    order = scores.argsort(dim=1, descending=True, stable=True)
    return 1 / (order.argmax(1).double() + 1)


def dcg(documents, k):
    ranked = sorted(documents, key=lambda document: -document[0])[:k]
    return sum((2**grade - 1) / math.log2(rank + 2) for rank, (_, grade) in enumerate(ranked))


def ndcgs(scores, relevance, k=10):
    for row, grades in zip(scores.flatten(1).tolist(), relevance.tolist(), strict=True):
        documents = [pair for pair in zip(row, grades, strict=True) if pair[1] >= 0]
        ideal = dcg([(grade, grade) for _, grade in documents], k)
        orders = itertools.permutations(documents) if len(set(row)) < len(row) else [documents]
        if ideal > 0:
            yield statistics.fmean(dcg(order, k) for order in orders) / ideal


def cases():
    for classes, k in [(1, 1), (5, 2), (16, 16), (37, 20)]:
        inputs = [normal(23, classes), integers(23, high=classes)]
        yield metric_case("widths", "top_k_accuracy", inputs, top_k, k=k)
    inputs = [integers(9, 5, 7, high=3).double(), integers(9, 7, low=-1, high=5)]
    yield metric_case("ties", "top_k_accuracy", inputs, top_k, k=2, ignore_index=-1)

    for label in [integers(50, 1, high=5) / 4, integers(50, 1, high=2), torch.full((50, 1), 0.5)]:
        inputs = [label, integers(50, 1, high=4).double(), integers(50, 1, high=4).double()]
        yield metric_case("ties", "pair_accuracy", inputs, pairs)

    yield metric_case("plain", "mrr", [normal(30), normal(30, 5)], reciprocal_ranks)
    inputs = [integers(30, 1, high=3).double(), integers(30, 4, high=3).double()]
    yield metric_case("ties", "mrr", inputs, reciprocal_ranks)
    yield metric_case("empty", "mrr", [normal(0), normal(0, 5)], reciprocal_ranks)

    inputs = [normal(12, 25), integers(12, 25, low=-2, high=5).double()]
    yield metric_case("default", "ndcg", inputs, ndcgs)
    yield metric_case("whole list", "ndcg", inputs, ndcgs, k=2**62)
    yield metric_case("real grades", "ndcg", [normal(5, 8, 1), normal(5, 8)], ndcgs, k=3)
    for k in [1, 3, 10]:
        inputs = [integers(40, 5, high=3).double(), integers(40, 5, low=-2, high=3)]
        yield metric_case("ties", "ndcg", inputs, ndcgs, k=k)
    yield metric_case("nothing relevant", "ndcg", [normal(3, 4), torch.zeros(3, 4)], ndcgs)
    yield metric_case("no documents", "ndcg", [normal(3, 0), torch.zeros(3, 0)], ndcgs)
