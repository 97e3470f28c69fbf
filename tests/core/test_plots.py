"""The figures of `molcore.inspection`, with labels in any script."""

import io

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from matplotlib.text import Text
from sklearn.calibration import calibration_curve
from sklearn.metrics import confusion_matrix

from molcore import Cases, JointMOL, MolError
from molcore.inspection import (
    as_written,
    feature_effects,
    plot_calibration,
    plot_confusion,
    plot_effects,
    wrapped,
)

pytestmark = pytest.mark.filterwarnings("error:Glyph")

LABELS = [
    "完好 锈蚀 斷裂",
    "ひび割れ 균열",
    "شرخ عميق ٹوٹا ہے",
    "סדק עמוק",
    "गंभीर क्षति ফাটল",
    "รอยแตกร้าวที่คานน้ำรอยแตกร้าวที่คานน้ำรอยแตกร้าว",
    r"$5 to $\frac{",
    "inadequate and inaccessible handwashing facilities near the kitchen, of type A 🔥",
]
SCALE = ["sound", "轻微", r"$\bad$"]


@pytest.fixture(scope="module")
def fitted():
    rng = np.random.default_rng(0)
    codes = rng.integers(len(LABELS), size=400)
    table = pd.DataFrame({"状态 $a_$": np.array(LABELS)[codes], "b": rng.random(400)})
    cases = Cases.from_wide(table, {"v": list(table)})
    y = np.array(SCALE, object)[np.clip(codes // 3 + rng.integers(-1, 2, 400), 0, 2)]
    yield JointMOL("sparse-linear", scale=SCALE, random_state=0).fit(cases, y), cases, y
    pyplot.close("all")


def texts(artists):
    return [artist.get_text() for artist in artists]


def test_labels_in_any_script_are_drawn_whole_and_apart(fitted):
    figure = plot_effects(feature_effects(*fitted[:2]))
    figure.savefig(io.BytesIO(), format="png")
    labels = figure.axes[0].get_yticklabels()
    assert {"".join(text.split()) for text in texts(labels)} == {"".join(t.split()) for t in LABELS}
    boxes = [label.get_window_extent() for label in labels]
    assert all(box.x0 >= 0 and box.count_overlaps(boxes) == 1 for box in boxes)


def ink(label):
    """The pixels of a text, from its first stroke to its last."""
    figure = Figure((3, 1))
    text = figure.text(0.1, 0.4, label, size=30)
    as_written(figure)
    figure.savefig(saved := io.BytesIO(), format="png")
    dark = pyplot.imread(io.BytesIO(saved.getvalue()))[:, :, 0] < 0.5
    columns = np.flatnonzero(dark.any(axis=0))
    return dark[:, columns[0] : columns[-1] + 1], text


def test_arabic_letters_join_and_hebrew_runs_from_the_right():
    joined, _ = ink("سلم")
    assert joined.any(axis=0).all()
    long_then_short, _ = ink("\N{HEBREW LETTER FINAL NUN}\N{HEBREW LETTER YOD}")
    lowest_row = long_then_short[long_then_short.any(axis=1)][-1]
    assert lowest_row.argmax() > len(lowest_row) / 2


def test_a_plain_label_keeps_its_font():
    assert ink("crack")[1].get_fontfamily() == Text().get_fontfamily()


def test_wrapping_loses_nothing_and_splits_no_letter():
    assert wrapped("the beam\tis cracked", 12) == "the beam is\ncracked"
    assert wrapped("管道断裂。已修复", 10) == "管道断裂。\n已修复"
    assert wrapped("e\u0301" * 5, 3) == "e\u0301" * 3 + "\n" + "e\u0301" * 2


def test_confusion_is_in_the_order_of_the_scale_and_leaves_out_ungraded_cases(fitted):
    model, cases, y = fitted
    axes = Figure().add_subplot()
    figure = plot_confusion(model, cases, [None] * 50 + list(y[50:]), axes)
    figure.savefig(io.BytesIO(), format="png")
    assert figure is axes.figure
    assert texts(axes.get_xticklabels()) == texts(axes.get_yticklabels()) == SCALE
    expected = confusion_matrix(y[50:], model.predict(cases)[50:], labels=SCALE)
    for cell in axes.texts:
        column, row = cell.get_position()
        assert cell.get_text() == str(expected[row, column] or "·")
    red, _, blue = axes.images[0].get_array().transpose(2, 0, 1)
    assert np.array_equal(red > blue, np.tril(expected, -1) > 0)


def test_calibration_is_scikit_learns_over_all_thresholds(fitted):
    model, cases, y = fitted
    (axes,) = plot_calibration(model, cases, [None] * 50 + list(y[50:])).axes
    said = 1 - model.assess(cases).proba[50:, :-1].cumsum(axis=1)
    happened = np.array([SCALE.index(grade) for grade in y[50:]])[:, None] > [0, 1]
    expected = calibration_curve(happened.ravel(), said.ravel(), n_bins=10)
    assert np.allclose(axes.collections[0].get_offsets().T, expected[::-1])


@pytest.mark.parametrize("plot", [plot_calibration, plot_confusion])
def test_grades_that_do_not_fit_are_refused(fitted, plot):
    model, cases, y = fitted
    for wrong in (y[:-1], ["fine"] * len(y), [None] * len(y), pd.Series(y)[::-1]):
        with pytest.raises(MolError):
            plot(model, cases, wrong)
