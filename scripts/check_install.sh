#!/bin/sh
# Install the last commit from a wheel and from a git URL, and use each outside the checkout.
# Then install each extra of the formats alone, and use it.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# The README's first example.
awk '/^```python/ { inside = 1; next } /^```/ && inside { exit } inside' "$root/README.md" > example.py

for way in wheel git; do
    "${PYTHON:-python3}" -m venv "$way"
    package="git+file://$root"
    if [ "$way" = wheel ]; then
        "$way/bin/python" -m pip wheel --quiet --no-deps --wheel-dir wheels "$package"
        package=$(echo wheels/*.whl)
    fi
    "$way/bin/python" -m pip install --quiet "$package"
    test -f "$way"/lib/python*/site-packages/streams/py.typed
    export STREAMS_DATA="$scratch/data-$way"
    "$way/bin/streams" preview digits --labeled 100 --picture "$way.png" > /dev/null
    "$way/bin/python" example.py > /dev/null
    echo "Installed from $way: the command and the example work."
done

for extra in filters augment tables zarr audio images remote; do
    "${PYTHON:-python3}" -m venv --clear extra
    extra/bin/python -m pip install --quiet "$(echo wheels/*.whl)[$extra]"
    extra/bin/python "$root/scripts/check_extra.py" "$extra"
    echo "Installed with [$extra] alone: it works."
done
