#!/usr/bin/env bash
# Brings job.schema.json up to date. Run it as ./bazelw run //tools:write_schema.
set -euo pipefail
cat "$1" >"$BUILD_WORKSPACE_DIRECTORY/job.schema.json"
