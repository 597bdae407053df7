#!/bin/sh
# Demonstrates two runs, a rollback and an erasure on a few invented English and Chinese records.
set -eu
samples=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir incoming

step() {
    printf '\n== %s\n$ sievework' "$1"
    shift
    printf ' %s' "$@"
    printf '\n'
    sievework "$@"
}

cp "$samples/day1.jsonl" incoming
step "What cleaning does to each record" preview incoming
step "Night 1 builds the store" run incoming --store store --mode full
cp "$samples/day2.jsonl" incoming
step "Night 2 reads only the new file" run incoming --store store
step "Why did a record go?" explain tea-again --store store
step "What did night 2 change?" diff 1 2 --store store
step "It let spam in, so undo it" rollback 1 --skip-undone --store store
step "The undone file stays aside" run incoming --store store
step "A near duplicate from night 1" explain river-mirror --store store
step "An erasure request" forget ticket-1 --yes --store store
step "The history" log --store store
step "Is the store sound?" verify --store store
