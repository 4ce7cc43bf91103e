# Sourced by the other scripts: installs what is missing, enters the checkout and activates .venv.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

fail() {
    echo "$1" >&2
    exit 1
}

find_python() {
    for candidate in python3 python3.14 python3.13 python3.12 python3.11; do
        if "$candidate" -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$candidate"
            return
        fi
    done
}

missing=()
command -v redis-server >/dev/null || missing+=(redis-server)
command -v java >/dev/null || missing+=(default-jre-headless)
[ -n "${ZOOKEEPER_CLASSPATH:-}" ] || [ -e /usr/share/java/zookeeper.jar ] || missing+=(zookeeper)
[ -n "$(find_python)" ] || missing+=(python3-venv)

if [ ${#missing[@]} -gt 0 ]; then
    command -v apt-get >/dev/null ||
        fail "Install these, by their Debian names: ${missing[*]}. ZOOKEEPER_CLASSPATH can name ZooKeeper's jars."
    install="apt-get update -qq && apt-get install -y -qq --no-install-recommends ${missing[*]}"
    if [ "$(id -u)" = 0 ]; then
        as_root=()
    elif sudo -n true 2>/dev/null; then
        as_root=(sudo -n)
    else
        fail "Some packages are missing. Run this, then try again:"$'\n'"  sudo sh -c '$install'"
    fi
    echo "Installing ${missing[*]}" >&2
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive sh -c "$install" >&2
fi

if ! cmp -s pyproject.toml .venv/installed-from.toml; then
    python=$(find_python)
    [ -n "$python" ] || fail "bcs-sync needs Python 3.11 or later, with its venv module."
    echo "Installing bcs-sync into .venv" >&2
    "$python" -m venv .venv
    .venv/bin/pip install --quiet --editable '.[dev]' >&2
    cp pyproject.toml .venv/installed-from.toml
fi
PATH="$PWD/.venv/bin:$PATH"
