"""What kerax leaves out of Keras. Its errors and the manual's list are made from this."""

_ALL_DEVICES = "fit spreads batches over all devices by itself."
_SMALLER = "Train in floats, and quantize an export to ONNX with your runtime's tools."

# By reason, the names that share a remedy. A module stands for all that it holds.
LEFT_OUT = {
    "is for quantization, which is not part of kerax": {
        "Layer.quantize Model.quantize Quantizer quantizers layers.TernaryDense "
        "dtype_policies.AWQDTypePolicy dtype_policies.GPTQDTypePolicy "
        "dtype_policies.Int4DTypePolicy dtype_policies.QuantizedDTypePolicy "
        "dtype_policies.QuantizedFloat8DTypePolicy": _SMALLER,
        "dtype_policies.DTypePolicyMap": "Give each layer its own dtype.",
    },
    "needs PyTorch, which is not part of kerax": {
        "layers.TorchModuleWrapper": "Write the module in Flax, and wrap it in layers.Module.",
    },
    "makes sense only in TensorFlow": {
        "estimator": "Train with model.fit.",
        "dtensor utils.multi_gpu_model": _ALL_DEVICES,
        "export.ExportArchive": "Use model.export.",
        "layers.DenseFeatures": "Use utils.FeatureSpace.",
        "layers.TFSMLayer": "Load a .keras or .h5 file with models.load_model.",
        "layers.CuDNNLSTM layers.CuDNNGRU": "Use LSTM or GRU.",
        "backend.experimental": "Remove the call, and seed with kerax.utils.set_random_seed.",
        "backend.get_session backend.set_session": "Remove the call; clear_session frees memory.",
        "backend.tensorflow_backend": "Use kerax.backend.",
        "backend.gradients": "Use kerax.GradientTape or kerax.value_and_grad.",
        "backend.set_learning_phase": "Call the model with training=True or training=False.",
        "backend.placeholder": "Use kerax.Input.",
    },
    "belongs to Keras's inner workings, and is not part of kerax": {
        "SymbolicScope": "Call the layer on a kerax.Input, or use its compute_output_spec.",
        "legacy utils.legacy": "Use saving.serialize_keras_object and deserialize_keras_object.",
    },
    "is not part of kerax": {
        "RematScope": "In your call method, run the costly layers as kerax.remat(layer)(x).",
        "saving.KerasFileEditor": "Load the model, change its weights, and save it again.",
        "applications.*": "dir(kerax.applications) lists the models that there are. For another, "
        "try applications.from_hub, or wrap a Flax model in layers.Module.",
    },
}
REFUSALS = {
    f"kerax.{name}": f"{name} {reason}. {remedy}"
    for reason, table in LEFT_OUT.items()
    for names, remedy in table.items()
    for name in names.split()
}


def refusal(path: str) -> str | None:
    """Why there is nothing at a dotted name that starts with `kerax`, if that is on purpose."""
    parent, _, name = path.rpartition(".")
    return REFUSALS.get(path) or REFUSALS.get(f"{parent}.*", "").replace("*", name) or None
