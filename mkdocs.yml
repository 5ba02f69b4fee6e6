site_name: kerax
theme:
  name: readthedocs
  highlightjs: false
hooks:
  - docs/reference.py
exclude_docs: |
  *.py
  __pycache__/
validation:
  omitted_files: warn
  anchors: warn
nav:
  - Getting started: index.md
  - Coming from elsewhere:
      - porting.md
      - tf.md
      - differences.md
      - flax.md
  - Data:
      - data.md
      - preprocessing.md
      - tables.md
      - utilities.md
  - Training:
      - metrics.md
      - reports.md
      - callbacks.md
      - tuning.md
      - custom-training.md
      - trainer.md
      - checks.md
      - devices.md
      - speed.md
      - applications.md
      - hub.md
      - lora.md
      - bert.md
  - Saving:
      - saving.md
      - resuming.md
      - onnx.md
      - formats.md
  - benchmarks.md
  - architecture.md
  - reference.md
