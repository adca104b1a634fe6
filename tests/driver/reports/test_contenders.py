"""A comparison's plot."""

from types import SimpleNamespace

import numpy as np
import pytest

from raycmax.driver.reports.contenders import figure_of


@pytest.mark.parametrize(
    ("repetitions", "label", "middles"),
    [
        (20, "repetition", np.arange(1, 21)),
        (41, "repetition, in groups of 3", [*range(2, 39, 3), 40.5]),
        (200, "repetition, in groups of 10", np.arange(5.5, 200, 10)),
    ],
)
def test_many_repetitions_are_plotted_in_groups(repetitions, label, middles):
    costs = 1000.0 + np.arange(1, repetitions + 1) + np.array([[-1], [1]])
    reached = np.tile([[True], [False]], repetitions)
    panels = figure_of([SimpleNamespace(label="memory", costs=costs, reached=reached)])
    for panel, means in zip(panels, (1000 + np.array(middles), 0.5), strict=True):
        intervals, line = (layer.strokes for layer in panel.layers)
        points = np.vstack([line[:, 0], line[-1, 1]])
        assert panel.across.name == label
        assert points[:, 0] == pytest.approx(middles)
        assert points[:, 1] == pytest.approx(means)
        assert ((intervals[:, 0, 1] < means) & (means < intervals[:, 1, 1])).all()
    assert intervals[:, 0, 1] == pytest.approx(0.0945, abs=1e-4)  # Wilson's, for one of two seeds
