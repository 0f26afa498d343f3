#!/usr/bin/env bash
# Runs pytest for Bazel, with the interpreter that ./bazelw has set up.
PYTHONPATH="$PWD/python" exec "${HALYARD_PYTHON:?run the tests with ./bazelw}" -m pytest -q -p no:cacheprovider \
  --basetemp="$TEST_TMPDIR/pytest" --junitxml="$XML_OUTPUT_FILE" "$@"
