#!/bin/sh
# Usage: make-certificates.sh FOLDER
# Writes ca.crt, tls.crt and tls.key: one identity, good for a year, for all of one cluster.
set -eu
mkdir -p "${1:?usage: make-certificates.sh FOLDER}"
cd "$1"
if [ -e tls.key ]; then
    echo "$1 already holds a key, which a cluster may be using: choose another folder." >&2
    exit 1
fi
umask 077
certificate() {
    openssl req -x509 -days 365 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 "$@"
}
certificate -subj "/CN=artex authority" -keyout ca.key -out ca.crt \
    -addext "keyUsage=critical,keyCertSign"
certificate -subj "/CN=artex" -keyout tls.key -out tls.crt -CA ca.crt -CAkey ca.key \
    -addext "basicConstraints=critical,CA:FALSE" -addext "extendedKeyUsage=serverAuth,clientAuth"
rm ca.key # so that nobody can sign a second identity
