#!/usr/bin/env bash
# Installs dgcloud for action.yml, in an environment that the rest of the job does not see.
set -euo pipefail

# setup-python's builds find libpython only through this variable, except where GitHub's own runners keep them.
# It is not exported to the job, whose later steps may use another Python.
library_path=${LD_LIBRARY_PATH:-}
if [ "$RUNNER_OS" = Linux ]; then
  library_path=$(dirname "$(dirname "$PYTHON")")/lib${library_path:+:$library_path}
  export LD_LIBRARY_PATH=$library_path
fi

cd "$GITHUB_ACTION_PATH" # `python -m` imports from the working folder, which must not be a pull request's.
"$PYTHON" -m venv "$RUNNER_TEMP/dgcloud-venv"
bin=$RUNNER_TEMP/dgcloud-venv/bin
[ -d "$bin" ] || bin=$RUNNER_TEMP/dgcloud-venv/Scripts
"$bin/python" -m pip install --quiet .

echo "python=$bin/python" >>"$GITHUB_OUTPUT"
echo "library-path=$library_path" >>"$GITHUB_OUTPUT"
