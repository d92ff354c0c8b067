import numpy as np

from artex_scale.core.window import Window
from artex_scale.model.detail import OPENING, sharpened
from artex_scale.vision.filters import blur
from tests.model.test_mapping import model, unseen


def refined_everywhere(detail, belief, fine, around):
    """The detail stage in float64, with no cell skipped."""
    classifier, centre = detail.classifier, sharpened(fine, around)
    low, high = detail.limits[..., None, None]
    here, nearby = (classifier(each.clip(low, high)).astype(float) for each in (centre, around))
    out = belief * (here + np.exp(-2)) / (nearby + np.exp(-2))
    contrast = np.square(classifier.metric(centre) - classifier.metric(around)).sum(axis=0)
    region, best = belief.argmax(axis=0), here.argmax(axis=0)
    for place in zip(*np.nonzero(contrast > detail.contrasts[region]), strict=True):
        c, k = region[place], best[place]
        if (excess := here[k, *place] / (detail.odds[c, k] * here[c, *place])) > 1:
            out[k, *place] = max(out[k, *place], excess * out[c, *place])
    return out / out.sum(axis=0)


def test_skipping_the_sure_cells_changes_no_class():
    trained, whole = model("widest"), Window(0, 0, 512, 512)
    fine = trained.features(unseen().amplitude[:, *whole.slices].copy(), whole).fine
    classes = unseen().truth[whole.slices][::2, ::2] == np.arange(1, 5)[:, None, None]
    belief = blur(classes.astype(np.float32), 4.0) ** 4
    belief = belief / belief.sum(axis=0) + np.float32(OPENING)
    around, found = blur(fine, 2.5), belief.copy()
    trained.detail(found, fine, around, Window.whole(fine.shape))

    expected = refined_everywhere(trained.detail, belief, fine, around)
    changed = (found != belief).any(axis=0)
    assert 0.01 < changed.mean() < 0.5
    assert (expected.argmax(axis=0) != belief.argmax(axis=0)).sum() > 100
    assert np.array_equal(found.argmax(axis=0), expected.argmax(axis=0))
    shares = found / found.sum(axis=0)
    np.testing.assert_allclose(shares[:, changed], expected[:, changed], atol=1e-4)
