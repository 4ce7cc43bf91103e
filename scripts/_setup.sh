# Sourced by the other scripts: installs what is missing, enters the checkout and activates .venv.
# A script that needs fewer servers than Redis and ZooKeeper names them in `servers` first.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

fail() {
    echo "$1" >&2
    exit 1
}

# The system's own comes first: it is an optimized build, and one from pyenv is usually much slower.
find_python() {
    for candidate in /usr/bin/python3 python3 python3.14 python3.13 python3.12 python3.11; do
        if "$candidate" -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$candidate"
            return
        fi
    done
}

install_packages() {
    [ $# -gt 0 ] || return 0
    command -v apt-get >/dev/null ||
        fail "Install these, by their Debian names: $*. ZOOKEEPER_CLASSPATH can name ZooKeeper's jars."
    echo "Installing $*" >&2
    as_root "apt-get update -qq && apt-get install -y -qq --no-install-recommends $*"
}

as_root() {
    if [ "$(id -u)" = 0 ]; then
        DEBIAN_FRONTEND=noninteractive sh -c "$1" >&2
    elif sudo -n true 2>/dev/null; then
        sudo -n env DEBIAN_FRONTEND=noninteractive sh -c "$1" >&2
    else
        fail "Some packages are missing. Run this, then try again:"$'\n'"  sudo sh -c '$1'"
    fi
}

missing=()
for server in ${servers-redis zookeeper}; do
    case $server in
    redis) command -v redis-server >/dev/null || missing+=(redis-server) ;;
    zookeeper)
        command -v java >/dev/null || missing+=(default-jre-headless)
        [ -n "${ZOOKEEPER_CLASSPATH:-}" ] || [ -e /usr/share/java/zookeeper.jar ] || missing+=(zookeeper)
        ;;
    esac
done
[ -n "$(find_python)" ] || missing+=(python3-venv)
install_packages ${missing[@]+"${missing[@]}"}

# The development tools are most of the download, and the demo uses none of them.
package='.[dev]' receipt=.venv/installed-from.toml
if [ "${0##*/}" = demo ] && ! cmp -s pyproject.toml "$receipt"; then
    package=. receipt=.venv/installed-for-demo.toml
fi
if ! cmp -s pyproject.toml "$receipt"; then
    python=$(find_python)
    [ -n "$python" ] || fail "bcs-sync needs Python 3.11 or later, with its venv module."
    echo "Installing bcs-sync into .venv" >&2
    .venv/bin/pip --version >/dev/null 2>&1 || "$python" -m venv --clear .venv
    .venv/bin/pip install --quiet --editable "$package" >&2
    cp pyproject.toml "$receipt"
fi
# The fleet is many short processes, which would each compile it again.
unset PYTHONDONTWRITEBYTECODE
PATH="$PWD/.venv/bin:$PATH"
