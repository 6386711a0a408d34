#!/bin/sh
# Installs the project and its tools into .venv at the pinned versions, unless that is already done.
# Set PYTHON to choose the interpreter of a new .venv.
set -eu
cd "$(dirname "$0")/.."

stamp=.venv/.installed
wanted="$(pwd -P) $(cat pyproject.toml constraints.txt | cksum)"

fail() {
    echo "$*" >&2
    exit 1
}

is_new_enough() {
    "$1" -c 'import sys; sys.exit(sys.version_info < (3, 12))' >/dev/null 2>&1
}

# The versions that the pins were made for come first. pyenv's shims fail unless selected, so look behind them.
find_python() {
    pyenv_versions="${PYENV_ROOT:-${HOME:-}/.pyenv}/versions"
    if command -v pyenv >/dev/null; then pyenv_versions="$(pyenv root)/versions"; fi
    for candidate in python3.12 python3.13 "$pyenv_versions"/3.1[23]*[0-9]/bin/python3 \
        python3 python python3.14 "$pyenv_versions"/*/bin/python3; do
        if is_new_enough "$candidate"; then
            "$candidate" -c 'import sys; print(sys.executable)'
            return
        fi
    done
}

# uv installs in seconds what takes pip minutes, so a private copy is worth fetching.
find_uv() {
    for candidate in uv .tools/bin/uv; do
        if "$candidate" --version >/dev/null 2>&1; then
            echo "$candidate"
            return
        fi
    done
    for installer in "$python" python3; do
        if "$installer" -m pip install --quiet --upgrade --only-binary :all: --target .tools uv >/dev/null 2>&1; then
            echo .tools/bin/uv
            return
        fi
    done
}

if is_new_enough .venv/bin/python; then
    [ "$(cat "$stamp" 2>/dev/null)" != "$wanted" ] || exit 0
    python=.venv/bin/python
elif [ -e .venv/bin/python ] || [ -L .venv/bin/python ]; then
    fail "The Python in .venv is broken or older than 3.12. Remove .venv and run this again."
elif [ -n "${PYTHON:-}" ]; then
    is_new_enough "$PYTHON" || fail "PYTHON=$PYTHON is not Python 3.12 or newer."
    python=$PYTHON
else
    python=$(find_python)
fi

echo "Installing pplbayes into .venv" >&2
uv=$(find_uv)
if [ ! -e .venv/bin/python ]; then
    if [ -n "$uv" ]; then
        "$uv" venv --quiet --allow-existing --python "${python:-3.12}" .venv
    else
        [ -n "$python" ] && "$python" -m venv .venv
    fi || fail "pplbayes needs Python 3.12 or newer, with its venv module. Install it (from python.org, or with
'pyenv install 3.12') or install uv, which can fetch it; then run this again."
fi

set -- --quiet --constraint constraints.txt --editable '.[dev]'
if [ -z "$uv" ] || ! "$uv" pip install --python .venv/bin/python "$@"; then
    # uv does not read pip's settings, so pip may reach a mirror that uv cannot.
    echo "Installing with pip, which takes a few minutes" >&2
    .venv/bin/python -m ensurepip >/dev/null
    .venv/bin/python -m pip install "$@"
fi
echo "$wanted" >"$stamp"
