import itertools
import shutil
import sys

import numpy as np
import pytest

import kerax
from kerax import layers, utils
from kerax.utils import drawing
from kerax.utils.diagram import Captions, diagram_of

pytest.importorskip("matplotlib")
AWKWARD = 'a <b> & "c" $\\x$'


@pytest.fixture
def model():
    left, right = kerax.Input((4,), name=AWKWARD), kerax.Input((4,))
    tower = kerax.Sequential([layers.Dense(4, "relu", trainable=False), layers.Dropout(0.1)])
    joined = layers.Concatenate()([tower(left), tower(right), left])
    again = layers.Dense(12)
    return kerax.Model([left, right], [again(again(joined)) + joined, joined])


@pytest.mark.filterwarnings("error")
def test_draws_without_graphviz_or_pyplot(model, tmp_path, monkeypatch):
    from matplotlib import image, pyplot

    monkeypatch.setenv("PATH", "")
    monkeypatch.setitem(sys.modules, "pydot", None)
    figures = pyplot.get_fignums()
    utils.plot_model(model, tmp_path / "down.png", show_layer_names=True, dpi=40)
    utils.plot_model(model, tmp_path / "right.png", rankdir="LR", splines="curved", dpi=40)
    down, right = (image.imread(tmp_path / name) for name in ("down.png", "right.png"))
    assert down.shape[0] > down.shape[1] and right.shape[0] < right.shape[1]
    assert 0.5 < down[..., :3].mean() < 0.99
    assert pyplot.get_fignums() == figures


@pytest.mark.parametrize("rankdir", ["TB", "RL"])
def test_boxes_do_not_overlap_and_hold_their_text(model, rankdir):
    figure = drawing.paint(diagram_of(model, Captions(*[True] * 5), False), rankdir, "ortho", 100)
    figure.draw_without_rendering()
    (axes,) = figure.axes
    boxes = [p.get_window_extent() for p in axes.patches if hasattr(p, "get_boxstyle")]
    assert len(boxes) == 7
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    for text in axes.texts:
        corners = text.get_window_extent().corners()
        assert any(box.count_contains(corners) == 4 for box in boxes)
    assert AWKWARD in [text.get_text() for text in axes.texts]


def test_a_notebook_gets_a_png_whatever_the_file(model, tmp_path):
    pytest.importorskip("IPython.display")
    shown = utils.plot_model(model, tmp_path / "model.svg", expand_nested=True, dpi=30)
    assert shown.data.startswith(b"\x89PNG")
    assert "<svg" in (tmp_path / "model.svg").read_text()


def test_models_without_a_graph_show_their_layers():
    class Pair(kerax.Model):
        def __init__(self):
            super().__init__()
            self.first, self.second = layers.Flatten(), layers.Dense(2)

        def call(self, x):
            return self.second(self.first(x))

    pair, captions = Pair(), Captions(*[True] * 5)
    pair(np.ones((1, 3)))
    (box,) = diagram_of(pair, captions, False).boxes
    assert [each.title for each in box.inner.boxes] == ["Flatten", "Dense"]
    unbuilt = diagram_of(kerax.Sequential([layers.Flatten(), layers.Dense(2)]), captions, False)
    assert [(a.title, b.title) for a, b in unbuilt.arrows] == [("Flatten", "Dense")]


def test_dot_has_every_connection_and_escapes_names(model):
    pydot = pytest.importorskip("pydot")
    options = {"expand_nested": True, "show_trainable": True, "show_layer_activations": True}
    source = utils.model_to_dot(model, show_shapes=True, **options).to_string()
    (parsed,) = pydot.graph_from_dot_data(source)
    assert (len(parsed.get_edges()), len(parsed.get_subgraphs())) == (8, 1)
    for part in ("a &lt;b&gt; &amp; &quot;c&quot;", "frozen", "activation: relu", "(None, 12)"):
        assert part in source


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_graphviz_accepts_the_dot(model):
    pytest.importorskip("pydot")
    svg = utils.model_to_dot(model, expand_nested=True).create(prog="dot", format="svg")
    assert b"a &lt;b&gt; &amp; &quot;c&quot; $\\x$" in svg


def test_bad_arguments_write_nothing(model, tmp_path):
    with pytest.raises(ValueError, match="suffix of to_file"):
        utils.plot_model(model, tmp_path / "model.docx")
    with pytest.raises(TypeError, match="must be a Model"):
        utils.plot_model(layers.Dense(1), tmp_path / "model.png")
    assert not list(tmp_path.iterdir())
