import csv
import io

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from sklearn import metrics

from artex_scale.scores.accuracy import Confusion, Reliability, near_boundary
from artex_scale.scores.estimates import estimate_areas
from artex_scale.scores.tables import to_csv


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

    estimates = estimate_areas(Confusion(by_map_class.T), hectares)

    assert_allclose(estimates.area.value, [21_158, 11_686, 285_770, 581_386], atol=0.5)
    assert_allclose(estimates.area.margin, [6_158, 3_756, 15_510, 16_282], atol=1)
    assert_allclose(estimates.accuracy, [0.95, 0.02], atol=0.005)
    assert_allclose(estimates.users_accuracy.value, [0.88, 0.73, 0.93, 0.96], atol=0.005)
    assert_allclose(estimates.users_accuracy.margin, [0.07, 0.10, 0.04, 0.02], atol=0.005)
    assert_allclose(estimates.producers_accuracy.value, [0.75, 0.85, 0.93, 0.96], atol=0.005)


def test_the_intervals_hold_the_truth_95_times_in_100():
    true_area = np.array([[900.0, 150, 50], [60, 3000, 400], [140, 250, 5000]])
    mapped_area, random = true_area.sum(axis=0), np.random.default_rng(0)
    truths = true_area.sum(axis=1), true_area.diagonal() / true_area.sum(axis=1)
    held = []
    for _ in range(2000):
        sample = random.multinomial([300, 600, 900], (true_area / mapped_area).T).T
        estimates = estimate_areas(Confusion(sample), mapped_area)
        pairs = zip((estimates.area, estimates.producers_accuracy), truths, strict=True)
        held.append([abs(value - truth) <= margin for (value, margin), truth in pairs])
    assert_allclose(np.mean(held, axis=0), 0.95, atol=0.02)


def test_names_stay_text_in_a_spreadsheet():
    content = to_csv([["=1+1", " @home", 'forêt, "vieille"', -3, 0.5]])
    (row,) = csv.reader(io.StringIO(content.decode("utf-8-sig")))
    assert row == ["'=1+1", "' @home", 'forêt, "vieille"', "-3", "0.5"]
    assert content.startswith(b"\xef\xbb\xbf")
