from types import SimpleNamespace

import numpy as np
from PIL import Image

from mmsiou.visualization import plots


def build_result(name, values, lam=None, reported_ap=None):
    return SimpleNamespace(
        name=name, title=name, lam=lam, reported_ap=reported_ap, get_values=lambda _: values
    )


def get_line_points(figure):
    return [line.get_xydata().tolist() for line in figure.axes[0].lines]


def test_a_confusion_matrix_omits_unused_classes_and_is_normalized_by_row():
    counts = np.array([[3, 0, 1], [0, 0, 0], [2, 0, 0]])
    (axes,) = plots.plot_confusion_matrix(counts, ["ship", "car"], "Title").axes
    assert [label.get_text() for label in axes.get_yticklabels()] == ["ship", "(background)"]
    assert axes.images[0].get_array().tolist() == [[0.75, 0.25], [1, 0]]


def test_a_sweep_plots_the_mean_and_the_runs_against_lam():
    results = [build_result("a", [50], lam=1.0), build_result("a", [30, 40], lam=0.5)]
    mean_line, *runs = get_line_points(plots.plot_experiment_results(results, "AP"))
    assert mean_line == [[0.5, 35], [1, 50]]
    assert runs == [[[0.5, 30], [0.5, 40]], [[1, 50]]]


def test_a_table_plots_the_runs_and_the_reported_ap_and_omits_failed_configs():
    results = [
        build_result("a", [30, 40]),
        build_result("b", []),
        build_result("c", [5], reported_ap=6),
    ]
    runs, reported = get_line_points(plots.plot_experiment_results(results, "AP"))
    assert runs == [[30, 0], [40, 0], [5, 1]]
    assert reported == [[6, 1]]


def test_a_figure_is_saved_in_a_new_directory_and_names_are_not_parsed_as_math(tmp_path):
    path = tmp_path / "charts/confusion.png"
    plots.save_figure(plots.plot_confusion_matrix(np.ones((2, 2), int), ["$x^$"], "Title"), path)
    assert list(path.parent.iterdir()) == [path]
    assert Image.open(path).format == "PNG"
