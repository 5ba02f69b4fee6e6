"""What the command makes of each form of code."""

import ast
import textwrap

import pytest

from kerax.port.documents import port_script

TF = "import tensorflow as tf\n"
OPS = "from kerax import ops\n"


def port(code):
    """The ported code and the remarks, after checking that a second run agrees."""
    first = port_script(textwrap.dedent(code).lstrip("\n").encode())
    ast.parse(first.content)
    second = port_script(first.content)
    assert second.content == first.content
    messages = [sorted(r.split(":", 2)[2] for r in each.remarks) for each in (first, second)]
    assert [m.split(":")[1:] for m in messages[0]] == [m.split(":")[1:] for m in messages[1]]
    return first.content.decode(), first.remarks


IMPORTS = {
    "import keras": "import kerax as keras",
    "import tf_keras as keras": "import kerax as keras",
    "import keras.layers": "import kerax as keras",
    "from tensorflow import keras  # why": "import kerax as keras  # why",
    "import tensorflow.keras as K": "import kerax as K",
    "import tensorflow.keras.backend as K": "from kerax import backend as K",
    "import os, keras; x = 1": "import os; import kerax as keras; x = 1",
    "from tensorflow.keras import layers,models": "from kerax import layers,models",
    "from tensorflow.keras.layers import *": "from kerax.layers import *",
    "from tensorflow.python.keras.layers import Dense as D": "from kerax.layers import Dense as D",
    "from keras.layers.core import Dense, Dropout": "from kerax.layers import Dense, Dropout",
    "from keras.layers.pooling import MaxPooling2D": "from kerax.layers import MaxPooling2D",
    "from keras.layers.merge import concatenate": "from kerax.layers import concatenate",
    "from keras.src.layers.rnn.lstm import LSTM": "from kerax.layers import LSTM",
    "from keras.api._v2.keras import metrics": "from kerax import metrics",
    "from keras.utils import np_utils": "from kerax import utils as np_utils",
    "from keras.engine.topology import Layer": "from kerax import Layer",
    "from keras.optimizer_v2.adam import Adam": "from kerax.optimizers import Adam",
    "from keras.datasets import mnist": "from kerax.datasets import mnist",
    "from tensorflow.keras.optimizers.legacy import SGD": "from kerax.optimizers.legacy import SGD",
    "from tensorflow.data import Dataset, AUTOTUNE": "from kerax.data import Dataset, AUTOTUNE",
    "from keras.layers import (\n  Dense,  # a\n  GRU,\n)": (
        "from kerax.layers import (\n  Dense,  # a\n  GRU,\n)"
    ),
    "from tensorflow import (\n  keras,  # a\n  nn,  # b\n)": "# a\n# b\nimport kerax as keras",
    "# above\nimport tensorflow as tf  # beside\nx = 1": "# above\n# beside\nx = 1",
    "if x:\n    import tensorflow": "if x:\n    pass",
    "from . import keras": "from . import keras",
    "import tf": "import tf",
}


@pytest.mark.parametrize(("before", "after"), IMPORTS.items())
def test_imports(before, after):
    assert port(before + "\n") == (after + "\n", [])
    if "kerax" in after and "x = 1" not in after:
        exec(after, {})


EXPRESSIONS = {
    "tf.keras.layers.Dense(1, activation=tf.nn.relu)": "kerax.layers.Dense(1, activation=ops.relu)",
    "f(tf.nn.gelu, tf.optimizers.Adam)": "f(kerax.activations.gelu, kerax.optimizers.Adam)",
    "tf.data.experimental.AUTOTUNE": "kerax.data.AUTOTUNE",
    "tf.compat.v2.keras.Model": "kerax.Model",
    "tf.argmax(x)": "ops.argmax(x, axis=0)",
    "tf.reduce_sum(\n    x,  # all\n    axis=1,\n)": "ops.sum(\n    x,  # all\n    axis=1,\n)",
    "tf.reshape(\n    x,\n    s,\n    name='a',\n)": "ops.reshape(\n    x,\n    s,\n)",
    "(tf.abs(\n  x)\n  .T)": "(ops.abs(\n  x)\n  .T)",
    'f"{tf.cast(x, tf.int32).numpy():d}"': "f\"{ops.convert_to_numpy(ops.cast(x, 'int32')):d}\"",
    "(a + b).numpy()": "ops.convert_to_numpy(a + b)[()]",
    "float(m.result().numpy())": "float(ops.convert_to_numpy(m.result()))",
    "print(tf.__version__)": "print(kerax.__version__)",
    "isinstance(x, (tf.Variable, tf.Tensor))": "isinstance(x, (kerax.Variable, jax.Array))",
    "'tf.keras.Model'  # tf.abs(x)": "'tf.keras.Model'  # tf.abs(x)",
}


@pytest.mark.parametrize(("before", "after"), EXPRESSIONS.items())
def test_expressions(before, after):
    needed = {"jax.": "import jax\n", "kerax.": "import kerax\n", "ops.": OPS}
    imports = "".join(line for name, line in needed.items() if name in after)
    assert port(f"{TF}y = 1\n{before}\n") == (f"{imports}y = 1\n{after}\n", [])


SCRIPTS = {
    "other spellings": (
        "import tensorflow\nfrom tensorflow import nn\nfrom tensorflow.math import log as ln\n"
        "tensorflow.abs(nn.relu(ln(x)))\n",
        OPS + "ops.abs(ops.relu(ops.log(x)))\n",
    ),
    "shadowed": (
        TF + "def f(tf):\n    return tf.abs(1)\ntf.abs(2)\ntf = counts()\ntf.sum()\n",
        OPS + "def f(tf):\n    return tf.abs(1)\nops.abs(2)\ntf = counts()\ntf.sum()\n",
    ),
    "names that are taken": (
        "import random\n" + TF + "def f(ops, kerax):\n    return tf.abs(tf.random.normal(ops))\n",
        "import random\nimport kerax as kerax_\n"
        "def f(ops, kerax):\n    return kerax_.ops.abs(kerax_.random.normal(ops))\n",
    ),
    "ops is there already": (
        TF + "from keras import ops\ntf.abs(x)\n",
        OPS + "ops.abs(x)\n",
    ),
    "keras is an alias": (
        TF + "keras = tf.keras\nkeras.layers.core.Dense(keras.Input(1))\n",
        "import kerax\nkeras = kerax\nkerax.layers.Dense(keras.Input(1))\n",
    ),
    "inside functions": (
        f"def f():\n    {TF}    tf.abs(1)\ndef g():\n    {TF}    tf.exp(1)\n",
        f"def f():\n    {OPS}    ops.abs(1)\ndef g():\n    {OPS}    ops.exp(1)\n",
    ),
    "either of two": (
        "try:\n  from tensorflow import keras\nexcept OSError:\n  import keras\nkeras.Model\n",
        "try:\n  import kerax as keras\nexcept OSError:\n  import kerax as keras\nkeras.Model\n",
    ),
    "optional": (
        f"try:\n    {TF}except ImportError:\n    tf = None\ntf.keras.Model\n",
        "try:\n    import kerax\nexcept ImportError:\n    tf = None\nkerax.Model\n",
    ),
    "strategy": (
        TF + "s = tf.distribute.MirroredStrategy()  # all\nn = 8 * s.num_replicas_in_sync\n"
        "with s.scope():  # here\n    # first\n    a = f(\n        '''x\n    y''',\n    )\n"
        "with open(p) as f, s.scope():\n    b = 1\n"
        "with tf.distribute.get_strategy().scope(): c = 1\n",
        "import jax\n# all\nn = 8 * jax.device_count()\n"
        "# here\n# first\na = f(\n    '''x\n    y''',\n)\nwith open(p) as f:\n    b = 1\nc = 1\n",
    ),
    "watch": (
        TF + "w = tf.Variable(1.0)\ndef slope(x):\n    with tf.GradientTape() as t:\n"
        "        t.watch(x)\n        t.watch(w)\n@tf.function(reduce_retracing=True)\n"
        "def step(x):\n    slope(x)\n",
        "import kerax\nw = kerax.Variable(1.0)\ndef slope(x):\n"
        "    with kerax.GradientTape() as t:\n"
        "        x = t.watch(x)\n        t.watch(w)\n@kerax.function()\n"
        "def step(x):\n    slope(x)\n",
    ),
    "neither library": ("import torch\nx.numpy()  # as in keras\n",) * 2,
}


@pytest.mark.parametrize(("before", "after"), SCRIPTS.values(), ids=SCRIPTS)
def test_scripts(before, after):
    assert port(before) == (after, [])


TAPE = "with tf.GradientTape() as t:"
LEFT = {
    "tf.io.FixedLenFeature([], tf.string)": "tf.io.FixedLenFeature: kerax has no",
    "tf.keras.layers.NoSuchLayer()": "NoSuchLayer: kerax has no",
    "tf.keras.layers.CuDNNLSTM(1)": "Use LSTM",
    "tf.data.Dataset.save(d, p)": "tf.data.Dataset.save",
    "tf.gather(x, i, batch_dims=1)": "batch_dims=1",
    "tf.one_hot(i, 3, on_value=0)": "on_value=0",
    "tf.nn.l2_normalize(x, 1, 0.1)": "#3=0.1",
    "tf.random.normal([1], seed=0)": "SeedGenerator",
    "tf.random.uniform([1], 0, 9, dtype=kind)": "randint",
    "tf.split(x, sizes)": "num_or_size_splits=sizes",
    "tf.matmul(a, b, transpose_b=flag)": "transpose_b=flag",
    "tf.matmul(a,  # left\n  b, transpose_b=True)": "comment",
    "tf.image.resize(x, s, 'bicubic')": "bicubic",
    "tf.image.random_flip_up_down(load())": "twice",
    "tf.reduce_sum(*args)": "hides",
    "tf.constant(['a'], dtype='string')": "string",
    "tf.math.top_k(x).indices": "pair",
    "tf.norm(x, ord=1)": "matrix norm",
    "s = tf.shape(x); s[1:3] * 2": "tuple",
    "map(tf.argmax, xs)": "lambda",
    "assert tf.__version__ > '2'": "version",
    "use(tf)": "module itself",
    "tf.function(f, input_signature=[tf.TensorSpec([], tf.int32)])": "input_signature",
    "s = tf.distribute.MirroredStrategy(); s.run(f)": "Remove the strategy",
    "s = tf.distribute.MirroredStrategy(['/gpu:0'])": "Remove the strategy",
    "x.set_shape([1]), tf": "set_shape",
    f"{TAPE} t.watch(x)": "decorate it",
    f"def train_step(x):\n  {TAPE} pass": "decorate it",
    f"class Loop:\n def train_step(self):\n  {TAPE} pass": "decorate it",
    "if c:\n  tf = 1\ntf.abs(x)": "something else",
}


@pytest.mark.parametrize(("code", "remedy"), LEFT.items())
def test_what_cannot_be_ported_is_left_and_listed(code, remedy):
    after, remarks = port(f"{TF}{code}\n")
    assert after == f"{TF}{code}\n"
    assert any(remedy in remark for remark in remarks), remarks


PARTLY = {
    "from keras.engine.topology import Layer, get_nothing\n": (
        "from kerax import Layer\nfrom keras.engine.topology import get_nothing\n",
        ":1: keras.engine.topology.get_nothing:",
    ),
    "from keras.layers import Dense, Nope\n": (
        "from kerax.layers import Dense\nfrom keras.layers import Nope\n",
        ":1: keras.layers.Nope:",
    ),
    "from keras import layers\nlayers.Nope()\n": ("from kerax import layers\n", ":2: layers.Nope:"),
    "from keras.layers import *\nDense(Nope())\n": ("from kerax.layers import *\n", ":2: Nope:"),
    "from common import *\ntf.abs(x)\n": ("from common import *\ntf.abs(x)\n", ":2: tf:"),
    "import tensorflow_hub as hub\n": ("import tensorflow_hub as hub\n", ":1: tensorflow_hub:"),
    "import keras, torch\nx.numpy()\n": ("\nx.numpy()\n", ":2: .numpy():"),
    TF + "tf.abs(x)\ntf.print(x)\n": (f"{OPS}{TF}ops.abs(x)\ntf.print(x)\n", ":3: tf.print:"),
    f"{TF}@tf.function\ndef f():\n  {TAPE}\n    t.watch(x)\n": ("  t.watch(x)", ":5: .watch():"),
    f"{TF}@tf.function\ndef f():\n  {TAPE} pass\n  t.jacobian(y, x)\n": ("t.jac", ":5: .jacobian"),
    f"{TF}@tf.function\ndef f(x):\n  if tf.abs(x) > 1: pass\n": ("ops.abs", ":4: A branch on a"),
}


@pytest.mark.parametrize(("before", "expected"), PARTLY.items())
def test_the_rest_of_a_file_is_still_ported(before, expected):
    after, (remark,) = port(before)
    assert expected[0] in after
    assert remark.startswith(expected[1])


def test_names_are_looked_up_in_the_package(monkeypatch):
    code = TF + "tf.keras.layers.Dense(1)\n"
    monkeypatch.delattr("kerax.layers.Dense")
    after, (remark,) = port(code)
    assert after == code
    assert "Dense" in remark
