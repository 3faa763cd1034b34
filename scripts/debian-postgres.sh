#!/usr/bin/env bash
# Prints the bin folder of the newest PostgreSQL server installed from a Debian package, or fails.
set -euo pipefail
server=$(compgen -G '/usr/lib/postgresql/*/bin/postgres' | sort --version-sort | tail -n 1)
dirname "$server"
