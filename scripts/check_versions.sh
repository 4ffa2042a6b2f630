#!/bin/sh
# Run the core's tests in .venv-NAME. Usage: check_versions.sh PYTHON NAME REQUIREMENT...
set -eu
cd "$(dirname "$0")/.."
python=$1 venv=.venv-$2
shift 2
"$python" -m venv "$venv"
"$venv/bin/python" -m pip install --quiet --upgrade "$@" --editable '.[test]'
"$venv/bin/python" -c 'import h5py; print(h5py.version.info)'
# What is left out needs PyTorch.
"$venv/bin/python" -m pytest --numprocesses 2 --dist worksteal \
    --ignore tests/adapters --ignore tests/scripts --ignore tests/test_docs.py
