import csv
import io

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, stats
from sklearn import metrics

from artex_scale.scores.accuracy import Confusion, Reliability, near_boundary
from artex_scale.scores.estimates import Points, estimate_areas
from artex_scale.scores.tables import to_csv
from benchmarks import intervals


def test_scores_agree_with_scikit_learn():
    random = np.random.default_rng(0)
    labelled = random.choice(4, 2000, p=[0.6, 0.3, 0.09, 0.01])
    mapped = np.where(random.random(2000) < 0.7, labelled, random.choice(4, 2000))
    ours, pair = Confusion.of(labelled, mapped, 4), (labelled, mapped)

    assert_array_equal(ours.counts, metrics.confusion_matrix(*pair))
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(*pair)
    assert_allclose(
        [ours.users_accuracy, ours.producers_accuracy, ours.f1], [precision, recall, f1]
    )
    assert ours.error == pytest.approx(1 - metrics.accuracy_score(*pair))
    assert ours.balanced_error == pytest.approx(1 - metrics.balanced_accuracy_score(*pair))
    assert ours.mean_iou == pytest.approx(metrics.jaccard_score(*pair, average="macro"))
    assert ours.kappa == pytest.approx(metrics.cohen_kappa_score(*pair))


def test_a_class_without_labels_is_left_out_of_the_means():
    confusion = Confusion(np.array([[8, 0, 2], [0, 5, 0], [0, 0, 0]]))
    assert confusion.balanced_error == pytest.approx(0.1)
    assert confusion.mean_iou == pytest.approx(0.9)
    assert np.isnan(confusion.producers_accuracy[2])
    assert np.isnan(Confusion(np.array([[7]])).kappa)


def test_calibration_error_is_the_mean_gap_over_ranges_of_confidence():
    confidence = np.repeat([0.55, 1.0], [20, 80])
    correct = np.concatenate([np.arange(20) < 15, np.arange(80) < 72])
    assert Reliability.of(confidence, correct).calibration_error == pytest.approx(
        0.2 * (0.75 - 0.55) + 0.8 * (1.0 - 0.9)
    )


def test_the_boundary_zone_is_that_of_a_distance_transform():
    classes = np.random.default_rng(0).choice([-1, 0, 1, 249], (7, 9)).astype("int16")
    classes = classes.repeat(13, axis=0).repeat(11, axis=1)
    expected = np.zeros(classes.shape, bool)
    for own in (0, 1, 249):
        distance = ndimage.distance_transform_edt((classes == own) | (classes < 0))
        expected |= (classes == own) & (distance <= 5)
    assert_array_equal(near_boundary(classes), expected)


def test_the_worked_example_of_olofsson_and_others():
    """Section 5 of the 2014 paper: deforestation, gain, stable forest and stable non-forest."""
    by_map_class = np.array([[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]])
    hectares = np.array([200_000, 150_000, 3_200_000, 6_450_000]) * 0.09

    mapped, labelled = np.divmod(np.repeat(range(16), by_map_class.ravel()), 4)
    weights = (hectares / by_map_class.sum(axis=1))[mapped]

    found = estimate_areas(Points(mapped, weights, labelled, mapped), hectares)

    assert_allclose(found.area.value, [21_158, 11_686, 285_770, 581_386], atol=0.5)
    assert_allclose(1.96 * found.area.standard_error, [6_158, 3_756, 15_510, 16_282], atol=1)
    assert_allclose(found.accuracy[:2], [0.95, 0.02], atol=0.005)
    assert_allclose(found.users_accuracy.value, [0.88, 0.73, 0.93, 0.96], atol=0.005)
    assert_allclose(1.96 * found.users_accuracy.standard_error, [0.07, 0.1, 0.04, 0.02], atol=0.005)
    assert_allclose(found.producers_accuracy.value, [0.75, 0.85, 0.93, 0.96], atol=0.005)


def test_the_worked_example_of_stehman():
    """That of the 2014 paper, whose strata are not the map's classes."""
    mapped = "AAAAAAABBB ABBBBBBBBB BBCCCCCCBB DDDDDDDDDD"
    labelled = "AAAAACBABC ABBBBBAABB CCCCCDDBBA DDDDDDDCCB"
    labelled, mapped = (
        np.array(["ABCD".index(c) for c in t if c != " "]) for t in (labelled, mapped)
    )
    stratum, weight = np.repeat(range(4), 10), np.repeat([0.04, 0.03, 0.02, 0.01], 10)

    found = estimate_areas(Points(stratum, weight, labelled, mapped), np.bincount(mapped, weight))

    figures = found.area, found.users_accuracy, found.producers_accuracy
    area, users, producers = (np.transpose([each.value, each.standard_error]) for each in figures)
    assert_allclose(area[[0, 2]], [[0.35, 0.082], [0.20, 0.064]], atol=5e-4)
    assert_allclose([found.accuracy.value, found.accuracy.standard_error], [0.63, 0.085], atol=5e-4)
    assert_allclose(users[1], [0.574, 0.125], atol=5e-4)
    # The paper has 0.114, which is what its equation 28 gives without the last stratum's term.
    assert_allclose(producers[1], [0.794, np.hypot(0.114, 0.01 * 0.794 / 0.34)], atol=5e-4)


@pytest.mark.parametrize("wrong", [0, 1, 10])
def test_one_stratum_has_the_mid_p_binomial_interval(wrong):
    zeros = np.zeros(50, int)
    points = Points(zeros, np.full(50, 0.02), 1 * (np.arange(50) < wrong), zeros)
    area = estimate_areas(points, np.array([1, 0])).area
    ends = area.low[1], area.high[1]
    tails = stats.binom.cdf(wrong, 50, ends) - stats.binom.pmf(wrong, 50, ends) / 2
    assert_allclose(tails, [0.975 if wrong else 0.5, 0.025], atol=0.004)


@pytest.mark.parametrize("case", ["4 classes, down to 1%", "4 classes, 100 each of another map"])
def test_the_intervals_hold_the_truth_95_times_in_100(case):
    trials = intervals.trials(intervals.CASES[case], 100, seed=1)
    held, centred, usual, widths = np.hstack([each for trial in trials for each in trial.values()])
    assert 0.93 <= held.mean() <= 0.98
    assert centred.mean() >= 0.93 > usual.mean()
    assert widths.min() > 0


def test_names_stay_text_in_a_spreadsheet():
    content = to_csv([["=1+1", " @home", 'forêt, "vieille"', -3, 0.5]])
    (row,) = csv.reader(io.StringIO(content.decode("utf-8-sig")))
    assert row == ["'=1+1", "' @home", 'forêt, "vieille"', "-3", "0.5"]
    assert content.startswith(b"\xef\xbb\xbf")
