#!/bin/sh
# Creates or updates .venv/ with uv. The arguments go to `uv sync`. The Makefile runs this.
# PYTHON selects the environment's interpreter in place of .python-version.
set -eu
cd "$(dirname "$0")/.."

UV_VERSION=0.14.1
SUPPORTED_PYTHONS='>=3.12,<3.15'

exit_with_error() {
    echo "$*" >&2
    exit 1
}

has_recent_uv() {
    version=$(uv --version 2>/dev/null | cut -d ' ' -f 2)
    [ "$(printf '%s\n' "$UV_VERSION" "$version" | sort -V | head -n 1)" = "$UV_VERSION" ]
}

install_uv() {
    echo "Installing uv $UV_VERSION into .uv/"
    rm -rf .uv
    if python3 -m pip --version >/dev/null 2>&1; then
        python3 -m pip install --quiet --target .uv "uv==$UV_VERSION"
    else
        python3 -m venv .uv >/dev/null && .uv/bin/pip install --quiet "uv==$UV_VERSION"
    fi
}

find_python() {
    if [ -n "${PYTHON:-}" ]; then
        python=$(uv python find --system "$PYTHON") &&
            "$python" -c 'import sys; sys.exit(not (3, 12) <= sys.version_info < (3, 15))' &&
            echo "$python"
    else
        default=$(cat .python-version)
        uv python find --system "$default" 2>/dev/null ||
            { uv python install --no-bin "$default" >&2 && uv python find --system "$default"; } ||
            uv python find --system "$SUPPORTED_PYTHONS"
    fi
}

if ! has_recent_uv; then
    PATH="$PWD/.uv/bin:$PATH"
    has_recent_uv || install_uv ||
        exit_with_error "Could not install uv with python3's pip. Install uv $UV_VERSION or" \
            "later, or pip (on Debian: apt install python3-pip)."
fi

if [ -z "${PYTHON:-}" ] && [ -f .venv/uv-python ] && [ -x .venv/bin/python ]; then
    PYTHON=$(cat .venv/uv-python)
fi
interpreter=$(find_python) ||
    exit_with_error "MMDetection needs Python 3.12, 3.13 or 3.14, and ${PYTHON:-each one found}" \
        "is not one of these. Install Python $(cat .python-version), and put" \
        "python$(cat .python-version) on the PATH."
uv sync --python "$interpreter" --extra stack --inexact "$@"
echo "$interpreter" >.venv/uv-python
