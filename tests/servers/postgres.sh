# Source this to start PostgreSQL on loopback, with TLS, until the shell exits. It sets POSTGRES_URL and ODBC_URL.
pg_home=$(mktemp -d)
pg_bin=$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -1)
pg_port=$(python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')
export PGPASSWORD="p@ss/$RANDOM:word"

# The server refuses to run as root.
as_owner() { (cd "$pg_home" && if [ "$(id -u)" = 0 ]; then runuser -u nobody -- "$@"; else "$@"; fi); }
[ "$(id -u)" != 0 ] || chown nobody "$pg_home"
trap 'as_owner "$pg_bin/pg_ctl" -s -D data -m immediate stop; rm -rf "$pg_home"' EXIT

echo "$PGPASSWORD" >"$pg_home/password"
as_owner "$pg_bin/initdb" -D data -U etl --pwfile password -A scram-sha-256 -E UTF8 --locale C.UTF-8 --no-sync >/dev/null
as_owner openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=test -addext subjectAltName=IP:127.0.0.1 \
    -addext basicConstraints=critical,CA:FALSE -keyout data/server.key -out data/server.crt 2>/dev/null
as_owner "$pg_bin/pg_ctl" -s -w -D data -l log start \
    -o "-p $pg_port -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c ssl=on -c fsync=off"

export POSTGRES_URL="postgres://etl@127.0.0.1:$pg_port/postgres?sslmode=disable"
export POSTGRES_CERTIFICATE="$pg_home/data/server.crt"
export ODBC_URL="odbc:Driver={PostgreSQL Unicode};Server=127.0.0.1;Port=$pg_port;Database=postgres;UID=etl;PWD=\${PGPASSWORD};SSLmode=disable"
