"""Optuna, MLflow and a server of the user's."""

import http.server
import json
import threading
import urllib.parse

import numpy as np
import pytest

from kerax import callbacks, optimizers
from tests.callbacks.runs import X, Y, fit, linear_model, scripted


@pytest.mark.parametrize("direction", ["maximize", "minimize"])
def test_the_worse_trial_is_pruned_whichever_way_the_study_runs(model, direction):
    optuna = pytest.importorskip("optuna")
    pruner = optuna.pruners.MedianPruner(n_startup_trials=1)
    study, ended = optuna.create_study(direction=direction, pruner=pruner), []
    end = callbacks.LambdaCallback(on_train_end=lambda _: ended.append(model.history.epoch))

    def objective(trial):
        pruning = callbacks.OptunaPruning(trial, "score", interval=2)
        fit(model, scripted([[5, 1, 9][trial.number]] * 4), pruning, end, epochs=4)
        return 0

    study.optimize(objective, n_trials=3)
    assert [trial.state.name for trial in study.trials] == ["COMPLETE", "PRUNED", "COMPLETE"]
    assert ended == [[0, 1, 2, 3], [0, 1], [0, 1, 2, 3]]
    assert study.trials[1].intermediate_values == {1: 1 if direction == "maximize" else -1}
    fit(model, callbacks.OptunaPruning(optuna.trial.FixedTrial({}), "loss"))
    with pytest.raises(ValueError, match="2 objectives"):
        callbacks.OptunaPruning(optuna.create_study(directions=[direction] * 2).ask())


@pytest.mark.slow
def test_mlflow_gets_figures_and_settings_from_several_fits(tmp_path, monkeypatch):
    for name in "MLFLOW_DISABLE_TELEMETRY", "DO_NOT_TRACK", "MLFLOW_ALLOW_FILE_STORE":
        monkeypatch.setenv(name, "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "runs").as_uri())
    mlflow, model = pytest.importorskip("mlflow"), linear_model()
    with pytest.raises(ValueError, match="start_run"):
        fit(model, callbacks.MLflowLogger())
    model.compile(optimizers.LossScaleOptimizer(model.optimizer), "mse", metrics=["mae"])
    with mlflow.start_run() as run:
        logger, several = callbacks.MLflowLogger(update_freq=4), scripted([[1, 2]], "f1@k")
        first = fit(model, several, logger, validation_data={"clean": (X, Y)}).history
    model.optimizer.learning_rate = 0.01
    second = fit(model, callbacks.MLflowLogger(run), initial_epoch=1, epochs=2).history
    client, run_id = mlflow.MlflowClient(), run.info.run_id

    def curve(name):
        return [(point.step, point.value) for point in client.get_metric_history(run_id, name)]

    assert curve("loss") == list(enumerate(first["loss"] + second["loss"]))
    assert curve("val_clean_mae") == [(0, first["val_clean_mae"][0])]
    assert (curve("f1_k/1"), curve("batch_loss")[0][0]) == ([(0, 2)], 4)
    rate = client.get_run(run_id).data.params["optimizer_learning_rate"]
    assert float(rate) == pytest.approx(0.05)


@pytest.fixture
def server(monkeypatch):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"])).decode()
            posts.append((self.path, self.headers["Token"], body))
            self.send_response(500 if self.path == "/broken" else 200)
            self.end_headers()

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as listening:
        posts = []
        threading.Thread(target=listening.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{listening.server_port}", posts
        listening.shutdown()


def test_a_server_gets_each_epoch_and_cannot_stop_training(model, server):
    root, posts = server
    monitors = [
        callbacks.RemoteMonitor(root, field="event", headers={"Token": "t"}),
        callbacks.RemoteMonitor(root, "/broken", send_as_json=True),
    ]
    with pytest.warns(UserWarning, match=r"could not post to 127.0.0.1:\d+ \(500\)"):
        history = fit(model, scripted([np.array([1, np.nan])]), *monitors).history
    event = {"epoch": 0, "loss": history["loss"][0], "mae": history["mae"][0], "score": [1, None]}
    (path, token, form), (_, _, body) = posts
    assert (path, token) == ("/publish/epoch/end/", "t")
    assert json.loads(urllib.parse.parse_qs(form)["event"][0]) == json.loads(body) == event
    with pytest.raises(ValueError, match="root must be a URL"):
        callbacks.RemoteMonitor(root.removeprefix("http://"))
